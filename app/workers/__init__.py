"""The background process: status slices, refits and housekeeping."""
