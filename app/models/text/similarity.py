"""One project's similarity by content to the candidates, or to every project."""

import numpy as np

from app.data.candidates import Candidates
from app.data.text import table as layout
from app.data.text.index import TextIndex, contents, entry_of
from app.data.text.table import FULL_COORDINATE, FULL_WEIGHT, LENGTH, TERMS, WEIGHT_BITS
from app.data.text.tokenizer import TERM_BITS
from app.models.text.matching import EMBEDDING, IS_COMPARABLE, WORDS, match
from app.numerics.arrays import Floats, Mask, Rows, kernel

LEAST_COSINE = 0.03  # any two texts share this much by chance


def _blend(words: Floats, embeddings: Floats, is_comparable: Mask) -> Floats:
    """Some models give any two texts a high cosine, so an embedding counts by its excess over the mean."""
    if is_comparable.any():
        mean = np.clip((embeddings[is_comparable].sum() - 1) / is_comparable.sum(), 0.0, 0.99)
        excess = np.where(is_comparable, (embeddings - mean) / (1 - mean), 0.0).clip(0.0, 1.0)
        words = 1 - (1 - words.clip(max=1.0)) * (1 - excess**2)
    return np.asarray(words * (words >= LEAST_COSINE), np.float32)


def to_candidates(candidates: Candidates, project_row: int) -> Floats:
    """From 0 to 1."""
    count, rows = len(candidates), np.array([project_row], np.int32)
    if candidates.texts is None:
        return np.zeros(count, np.float32)
    found, _, embeddings = match(candidates.texts, rows, candidates.index_of, count, False, False)
    is_comparable = found[IS_COMPARABLE, : count if embeddings else 0] > 0
    return _blend(np.sqrt(found[WORDS, :count]), found[EMBEDDING, :count], is_comparable)


@kernel()
def _cosines(table: Rows, terms: Rows) -> Floats:
    weights, out = np.zeros(1 << TERM_BITS, np.int16), np.empty(len(table), np.float32)
    for entry in terms:
        weights[entry >> WEIGHT_BITS] |= entry & FULL_WEIGHT
    for at in range(len(table)):
        product = 0
        for entry in table[at, TERMS:]:
            if not entry:
                break
            product += weights[np.uint32(entry >> WEIGHT_BITS)] * (entry & FULL_WEIGHT)
        out[at] = product / FULL_WEIGHT**2
    return out


def to_projects(index: TextIndex | None, count: int, project_row: int) -> tuple[Floats, Mask]:
    """The same by project row, in one pass over the tables, and which have anything to compare."""
    words, embeddings = np.zeros((2, count), np.float32)
    has_words, is_comparable = np.zeros((2, count), bool)
    if index is None or not len(entry := entry_of(index, project_row)):
        return words, has_words
    vector = layout.embeddings_of(entry[None])[0].astype(np.int32)
    for rows, table in map(contents, index):
        words[rows], has_words[rows] = (
            _cosines(table, entry[TERMS:]),
            (table[:, TERMS] != 0) & bool(entry[TERMS]),
        )
        if entry[LENGTH]:
            is_comparable[rows] = table[:, LENGTH] == entry[LENGTH]
            embeddings[rows] = np.einsum("pd,d->p", layout.embeddings_of(table), vector) / FULL_COORDINATE**2
    return _blend(words, embeddings, is_comparable), has_words | is_comparable
