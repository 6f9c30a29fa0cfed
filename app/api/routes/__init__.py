"""The endpoints, by subject. They parse, delegate and shape the reply."""
