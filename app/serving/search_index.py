"""Finding the projects whose names hold some words, as parts of words too."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from threading import Lock
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from app.data.vocabulary import GrowingVocabulary
from app.domain.clauses import folded
from app.numerics.arrays import UNKNOWN, Mask, Offsets, Rows, offsets_of
from app.services.deployment import Deployment
from app.store.sql.names import names_written_since

MOST_UNINDEXED = 512  # projects, which a search reads one by one
BLOCK_BITS = 3  # each text fills whole blocks of bytes, so that a position's block tells its project

_APOSTROPHES = "'`\u00b4\u02bc\u2018\u2019\u2032\uff07"
_PLAIN = str.maketrans("\u00f8\u0142\u0111\u0131", "oldi", _APOSTROPHES)  # with no accent to come off
_ACCENTS = re.compile("[\u0300-\u036f]")


def plain(text: str) -> bytes:
    """Without letter case, accents or apostrophes."""
    if text.isascii():
        return text.encode().lower().translate(None, b"'`")
    bare = _ACCENTS.sub("", normalize("NFD", folded(text.translate(_PLAIN))))
    return normalize("NFC", bare.translate(_PLAIN)).encode()


class _Pairs(NamedTuple):
    """Where each pair of bytes stands in the joined texts."""

    text: NDArray[np.uint8]
    indptr: Offsets  # by pair
    positions: Rows
    rows: Rows  # by block

    @classmethod
    def of(cls, texts: dict[int, bytes]) -> "_Pairs":
        blocks = [(len(text) >> BLOCK_BITS) + 1 for text in texts.values()]
        padded = (text.ljust(count << BLOCK_BITS) for text, count in zip(texts.values(), blocks, strict=True))
        text = np.frombuffer(b"".join(padded) + b" ", np.uint8)
        starts = np.flatnonzero(text != ord(" ")).astype(np.int32)
        pairs = text[starts].astype(np.uint16) << 8 | text[starts + 1]
        rows = np.repeat(np.fromiter(texts, np.int32, len(texts)), blocks)
        return cls(text, offsets_of(pairs, 1 << 16), starts[pairs.argsort(kind="stable")], rows)

    def holding(self, word: bytes) -> Rows:
        """Project rows, with repeats. The rarest pair gives the places, and the other bytes are checked."""
        spans = [(pair := first << 8 | second, pair + 1) for first, second in pairwise(word)]
        spans = spans or [(word[0] << 8, word[0] + 1 << 8)]
        at = min(range(len(spans)), key=lambda at: self.indptr[spans[at][1]] - self.indptr[spans[at][0]])
        found = self.positions[self.indptr[spans[at][0]] : self.indptr[spans[at][1]]].astype(np.intp)
        for offset, byte in enumerate(word):
            if offset not in (at, at + 1) and len(found):
                found = found[self.text.take(found + (offset - at), mode="wrap") == byte]
        return self.rows.take(found >> BLOCK_BITS)


class SearchIndex:
    """One thread at a time changes it; any may search."""

    def __init__(self) -> None:
        self._texts: dict[int, bytes] = {}  # by project row
        self._held = _Pairs.of({}), dict[int, bytes]()  # the index, and the texts that changed since

    def put(self, row: int, names: Iterable[str | None]) -> None:
        if (text := plain(" ".join(filter(None, names)))) != self._texts.get(row, b""):
            self._texts[row] = self._held[1][row] = text

    def reindexing(self) -> Callable[[], Callable[[], None]]:
        """Two further steps. The first is slow, and may run beside changes. The second is a change itself."""
        if len(self._held[1]) <= MOST_UNINDEXED:
            return lambda: lambda: None
        texts = self._texts.copy()

        def install(pairs: _Pairs) -> None:
            self._held = (
                pairs,
                {row: text for row, text in self._held[1].items() if texts.get(row) is not text},
            )

        return lambda: partial(install, _Pairs.of(texts))

    def matching(self, text: str, projects: int) -> Mask | None:
        """By project row, below `projects`: which have every word of the text. None if it has no words."""
        if not (words := set(plain(" ".join(text.split())).split())):
            return None
        pairs, unindexed = self._held
        newer = unindexed.copy()
        has_all = np.ones(max(projects, pairs.rows.max(initial=0) + 1, max(newer, default=0) + 1), bool)
        for word in words:
            has_word = np.zeros(len(has_all), bool)
            has_word.put(pairs.holding(word), True)
            has_all &= has_word
        for row, theirs in newer.items():
            has_all[row] = all(word in theirs for word in words)
        return has_all[:projects]


class FullIndex:
    """Of all of a view's projects, however long ago they ended. It is empty until someone searches it."""

    def __init__(self, ids: GrowingVocabulary) -> None:
        self._ids, self._index, self._revision, self._lock = ids, SearchIndex(), -1, Lock()

    def as_of(self, deployment: Deployment, revision: int) -> SearchIndex:
        """`revision` is the view's. Any thread may call it."""
        with self._lock:
            if self._revision < revision:
                with deployment.database.reading() as connection:
                    for batch in names_written_since(connection, self._revision):
                        for names in batch:
                            if (row := self._ids.row(names[0])) != UNKNOWN:
                                self._index.put(row, names)
                self._index.reindexing()()()
                self._revision = revision
        return self._index
