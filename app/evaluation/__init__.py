"""Offline evaluation: hold out some pledges, fit every method on the rest, and measure how it ranks them."""
