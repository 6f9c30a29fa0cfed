"""Offline evaluation: hide some pledges, fit every method on the rest, and see where it ranks them."""
