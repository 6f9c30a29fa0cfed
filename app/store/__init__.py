"""All input and output: SQL, Redis, snapshot folders and data files."""
