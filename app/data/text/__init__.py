"""Titles, descriptions, tags and embeddings as arrays."""
