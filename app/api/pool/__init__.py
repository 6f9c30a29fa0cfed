"""`--workers N`: a parent that holds the port, and the API processes that serve it as one."""
