"""The recommenders. They take arrays, and have no I/O and no clock."""
