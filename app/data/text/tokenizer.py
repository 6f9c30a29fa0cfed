"""Text in any language to hashed terms: words, or character n-grams in scripts that have no spaces."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import orjson

from app.data.text.markup import visible_text
from app.numerics.arrays import Offsets, Rows, kernel

MOST_SOURCE_CHARACTERS = 60_000  # of a description, markup included
MOST_CHARACTERS = 10_000  # of what a reader sees of it
MOST_HEADING_CHARACTERS = 500  # of the title and the tags together
HEADING_COUNT = 2  # a term there counts as this many in the description
STEM = 7  # a word's first letters stand for it, which joins most inflections in most languages

# A term is a hash, and then how long its word is: short words are the common ones in every language.
TERM_BITS, LENGTH_BITS = 20, 2
_LENGTH_CLASSES = np.array([0, 0, 0, 1, 2, 3], np.int32)

# How a character is read. 2 and 3 are also the length of its script's n-grams.
_SEPARATOR, _LETTER, _BIGRAM, _TRIGRAM, _IGNORED = range(5)
_KIND_BITS, _LAST_CODE = 3, 0x1FFFF  # above it are only ideographs, and tags that do not print
_UNSPACED = {
    _BIGRAM: (  # Han, kana and Hangul
        (0x3005, 0x3007), (0x3040, 0x30FF), (0x3400, 0x9FFF), (0xAC00, 0xD7AF), (0xF900, 0xFAFF),
    ),
    _TRIGRAM: (  # Thai, Lao, Tibetan, Myanmar, Khmer and others of South-East Asia
        (0x0E00, 0x109F), (0x1780, 0x17FF), (0x1950, 0x19DF), (0x1A20, 0x1AAF), (0xA980, 0xA9DF),
    ),
}  # fmt: skip
# Accents, Hebrew and Arabic vowel signs, the Arabic elongation mark and variation selectors are optional.
_OPTIONAL_MARKS = (0x0300, 0x036F), (0x0591, 0x05C7), (0x064B, 0x065F), (0x0640, 0x0640), (0xFE00, 0xFE0F)


class ProjectText(NamedTuple):
    """As stored: `tags` and `embedding` are JSON."""

    title: str | None = None
    description: str | None = None
    tags: str | None = None
    embedding: str | None = None


class TermCounts(NamedTuple):
    """One entry for each text and term, ascending by both."""

    texts: Offsets
    terms: Offsets
    counts: Offsets


@cache
def _characters() -> Rows:
    """For each code point, the letter that it stands for, shifted left, and its kind."""
    categories = np.array([unicodedata.category(chr(code)) for code in range(_LAST_CODE + 1)])
    kinds = np.where(np.isin(categories.astype("U1"), ("L", "M", "N")), _LETTER, _SEPARATOR)
    for kind, ranges in (*_UNSPACED.items(), (_IGNORED, _OPTIONAL_MARKS)):
        for first, last in ranges:
            kinds[first : last + 1] *= kind
    kinds[categories == "Cf"] = _IGNORED
    letters = np.arange(len(kinds))
    for code in (*range(0xC0, 0x500), *range(0x1E00, 0x2000)):  # Latin, Greek and Cyrillic lose their accents
        letters[code] = ord(unicodedata.normalize("NFD", chr(code))[0])
    return np.asarray(letters << _KIND_BITS | kinds, np.int32)


@kernel()
def _term(letters: Rows, first: int, stop: int, length: int) -> int:
    hashed = 0
    for at in range(first, stop):
        hashed = (hashed + letters[at]) * 0x2C1B3C6D & 0xFFFFFFFF
        hashed ^= hashed >> 15
    hashed = (hashed * 0x297A2D39 & 0xFFFFFFFF) >> 32 - TERM_BITS + LENGTH_BITS
    return int(hashed << LENGTH_BITS | _LENGTH_CLASSES[min(length, len(_LENGTH_CLASSES) - 1)])


@kernel()
def _find_terms(codes: Rows, characters: Rows, found: Offsets) -> int:
    """Each text ends with NUL. Fills `found` with the text's number, shifted left, and the term."""
    letters, run, run_kind, text, count = np.empty(len(codes), np.int32), 0, _SEPARATOR, 0, 0
    for code in codes:
        entry = characters[code] if code <= _LAST_CODE else code << _KIND_BITS | _BIGRAM
        kind = entry & (1 << _KIND_BITS) - 1
        if kind == _IGNORED or code >= 0x40000:
            continue
        if kind != run_kind and run:
            if run_kind == _LETTER and run > 1:
                found[count] = text << TERM_BITS | _term(letters, 0, min(run, STEM), run)
                count += 1
            for first in range(0 if run_kind == _LETTER else max(run - run_kind + 1, 1)):
                found[count] = text << TERM_BITS | _term(letters, first, min(first + run_kind, run), STEM)
                count += 1
            run = 0
        if kind != _SEPARATOR:
            letters[run] = entry >> _KIND_BITS
            run += 1
        run_kind, text = kind, text + (code == 0)
    return count


def _folded(text: str, most: int) -> str:
    """Runs of white space, as in indented markup, do not count toward `most`."""
    text = " ".join(text.split()) if len(text) > most else text
    return unicodedata.normalize("NFKC", text[:most]).casefold()[:most]


def _joined(text: ProjectText) -> str:
    heading = " ".join((text.title or "", *orjson.loads(text.tags or "[]")))
    description = visible_text((text.description or "")[:MOST_SOURCE_CHARACTERS])
    parts = (
        *[_folded(heading, MOST_HEADING_CHARACTERS)] * HEADING_COUNT,
        _folded(description, MOST_CHARACTERS),
    )
    return " ".join(parts).replace("\0", " ") + "\0"


def count_terms(texts: Sequence[ProjectText]) -> TermCounts:
    codes = np.frombuffer(bytearray("".join(map(_joined, texts)), "utf-32-le"), np.int32)
    found = np.empty(len(codes), np.int64)
    pairs, counts = np.unique(found[: _find_terms(codes, _characters(), found)], return_counts=True)
    return TermCounts(pairs >> TERM_BITS, pairs & (1 << TERM_BITS) - 1, counts)
