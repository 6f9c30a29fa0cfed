"""The database, which is the source of truth."""
