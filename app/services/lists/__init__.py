"""Answering for a list from a view. Every route and the export share one scoring path."""
