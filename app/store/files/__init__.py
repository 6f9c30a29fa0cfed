"""The file engine and writer that imports and exports share."""
