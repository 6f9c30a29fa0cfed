"""Writing files: lists for digests, dumps and synthetic platforms."""
