"""Records, their rules, and the errors that every layer shares."""
