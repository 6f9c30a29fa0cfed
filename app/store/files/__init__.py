"""Data files in and out, through DuckDB."""
