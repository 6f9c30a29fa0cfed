"""An evaluation as terminal tables, as JSON, and as one self-contained HTML page."""
