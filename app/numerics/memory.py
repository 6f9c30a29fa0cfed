"""When memory is freed: fewer collections, and handing it back between the steps of a large fit."""

import ctypes
import gc
import mmap
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any

GC_OBJECTS = 50_000  # at the default of 700, collecting takes twice as long as parsing a batch of events


def collect_rarely() -> None:
    """For a process of CrowdRec's own. What it has imported so far is never walked again."""
    gc.set_threshold(GC_OBJECTS)
    gc.freeze()


def evict(*trees: Any) -> None:
    """Let go of the pages of their mapped arrays, which must be unchanged. The pages come back when read."""
    for tree in trees:
        if is_dataclass(tree):
            evict(*(getattr(tree, field.name) for field in fields(tree)))
        elif isinstance(tree, dict):
            evict(*tree.values())
        elif isinstance(tree, mmap.mmap):
            tree.madvise(mmap.MADV_DONTNEED)
        elif hasattr(tree, "base"):  # an array, which may be a view of a mapping
            evict(tree.base)


def trim_heap() -> None:
    """glibc keeps freed arrays of up to 32 MB, which add up to most of a gigabyte."""
    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)
