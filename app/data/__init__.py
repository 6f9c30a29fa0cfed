"""A platform as arrays: its records, ids, candidates and their status."""
