"""Lists for everyone, written to one file."""
