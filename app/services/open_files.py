"""The limit on open files. A mapped snapshot holds one for each array, and a swap holds two snapshots."""

import resource
from contextlib import suppress

WANTED = 65_536


def raise_open_file_limit() -> None:
    """As far as the hard limit allows. Child processes inherit it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # the system has a lower ceiling of its own
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, WANTED)), hard))
