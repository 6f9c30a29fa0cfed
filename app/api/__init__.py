"""The HTTP interface: routes parse, delegate to a service, and render."""
