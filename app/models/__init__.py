"""The mathematics: arrays in, arrays out. No SQL, Redis, HTTP, files or clock."""
