"""Lengths of time in microseconds, the unit of stored times."""

SECOND = 10**6
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
