"""Loading data files into the database."""
