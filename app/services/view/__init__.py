"""What an API process holds in memory: a mapped snapshot, the changes since, and the latest status."""
