"""Answering from memory: a mapped snapshot, the changes since, and the latest status."""
