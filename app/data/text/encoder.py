"""TF-IDF vectors and reduced embeddings. Given the last refit's encoder, each project is encoded alone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
import orjson

from app.data.text import table
from app.data.text.table import EMBEDDING_DIMENSIONS, FULL_COORDINATE, FULL_WEIGHT, MOST_TERMS, WEIGHT_BITS
from app.data.text.tokenizer import LENGTH_BITS, TERM_BITS, ProjectText, count_terms
from app.numerics.arrays import Doubles, Floats, Rows

MOST_REPEATS = 8  # of one term that count
# Before any text is counted, a word of up to 2, 3, 4 or more letters is taken to be in this share of them.
PRIOR_SHARES, PRIOR_TEXTS = np.array([0.8, 0.5, 0.2, 0.04]), 3.0
# A term is kept if its squared weight is this much of the share of texts that hold it. The others add next
# to nothing to a cosine, and would be most of a request's work.
LEAST_WORTH = 0.05
MOST_FITTED_EMBEDDINGS = 2_000
LEAST_TO_CENTRE, LEAST_TO_REDUCE = 30, 4 * EMBEDDING_DIMENSIONS  # embeddings


def unit(vectors: Doubles) -> Doubles:
    """Along the last axis. Zeros stay."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-150))


@lru_cache(maxsize=4)
def _unfitted_basis(length: int) -> Doubles:
    """A random projection, which keeps cosines to about 0.1. A short embedding is kept as it is."""
    if length <= EMBEDDING_DIMENSIONS:
        return np.eye(length, EMBEDDING_DIMENSIONS)
    return np.random.default_rng(length).integers(2, size=(length, EMBEDDING_DIMENSIONS)) * 2.0 - 1.0


@dataclass(frozen=True)
class TextEncoder:
    """With no arguments, what serves before any training."""

    texts: int = 0  # how many were counted
    terms: Rows = field(default_factory=lambda: np.zeros(0, np.int32))
    frequencies: Rows = field(default_factory=lambda: np.zeros(0, np.int32))  # how many hold each term
    # The mean and the principal components of the embeddings of the most common length.
    centre: Doubles = field(default_factory=lambda: np.zeros(0))
    basis: Doubles = field(default_factory=lambda: np.zeros((0, EMBEDDING_DIMENSIONS)))

    def _shares(self, terms: Rows) -> Doubles:
        """Of the texts that hold each term, smoothed."""
        known, frequencies = self._padded
        at = np.searchsorted(known, terms)
        prior = PRIOR_TEXTS * PRIOR_SHARES[terms & (1 << LENGTH_BITS) - 1]
        return np.asarray((frequencies[at] * (known[at] == terms) + prior) / (self.texts + PRIOR_TEXTS))

    @cached_property
    def _padded(self) -> tuple[Rows, Rows]:
        return np.append(self.terms, np.int32(1 << TERM_BITS)), np.append(self.frequencies, np.int32(0))

    def encode(self, texts: Sequence[ProjectText]) -> Rows:
        """A table with their terms and embeddings."""
        encoded = table.blank(len(texts))
        self._put_terms(texts, encoded[:, table.TERMS :])
        for at, text in enumerate(texts):
            if text.embedding and (vector := _parsed(text.embedding)).any():
                fitted = len(vector) == len(self.centre)
                reduced = (
                    (vector - self.centre) @ self.basis if fitted else vector @ _unfitted_basis(len(vector))
                )
                encoded[at, table.LENGTH] = len(vector)
                table.embeddings_of(encoded)[at] = np.rint(unit(reduced) * FULL_COORDINATE)
        return encoded

    def _put_terms(self, texts: Sequence[ProjectText], out: Rows) -> None:
        owners, terms, counts = count_terms(texts)
        shares = self._shares(terms.astype(np.int32))
        # As if one more text held each term, or names and typos would outweigh all else.
        idf = 1.0 - np.log(np.minimum(shares + 1 / (self.texts + 30), 1.0))
        weights = (1.0 + np.log(np.minimum(counts, MOST_REPEATS))) * idf
        weights /= np.sqrt(np.bincount(owners, weights**2))[owners]
        kept = weights**2 >= LEAST_WORTH * shares
        lightness = FULL_WEIGHT - np.maximum(np.rint(weights[kept] * FULL_WEIGHT), 1).astype(np.int64)
        keys = np.sort((owners[kept] << WEIGHT_BITS | lightness) << TERM_BITS | terms[kept])
        owners = owners[kept]
        ranks = np.arange(len(keys)) - np.searchsorted(owners, np.arange(len(texts)))[owners]
        entries = (keys & (1 << TERM_BITS) - 1) << WEIGHT_BITS | FULL_WEIGHT - (
            keys >> TERM_BITS & FULL_WEIGHT
        )
        out[owners[ranks < MOST_TERMS], ranks[ranks < MOST_TERMS]] = entries[ranks < MOST_TERMS]


def _parsed(embedding: str) -> Doubles:
    return unit(np.array(orjson.loads(embedding), float))


def _principal_components(centred: Floats) -> Doubles:
    """By subspace iteration. Cosines depend only on the subspace, not on its axes."""
    basis = _unfitted_basis(centred.shape[1]).astype(np.float32)
    for _ in range(3):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    return basis.astype(np.float64)


def fit_encoder(batches: Iterable[Sequence[ProjectText]], count: int) -> TextEncoder:
    """From a sample of about `count` projects."""
    frequencies, counted = np.zeros(1 << TERM_BITS, np.int32), 0
    vectors, stride = list[Floats](), count // MOST_FITTED_EMBEDDINGS + 1
    for texts in batches:
        owners, terms, _ = count_terms(texts)
        np.add.at(frequencies, terms, np.int32(1))
        counted += len(np.unique(owners))
        vectors += [_parsed(text.embedding).astype(np.float32) for text in texts[::stride] if text.embedding]
    seen = np.flatnonzero(frequencies).astype(np.int32)
    length, found = max(Counter(map(len, vectors)).items(), key=lambda item: item[::-1], default=(0, 0))
    if found < LEAST_TO_CENTRE:
        return TextEncoder(counted, seen, frequencies[seen])
    sample = np.array([vector for vector in vectors if len(vector) == length])
    centre = sample.mean(axis=0)
    can_reduce = found >= LEAST_TO_REDUCE and length > EMBEDDING_DIMENSIONS
    basis = _principal_components(sample - centre) if can_reduce else _unfitted_basis(length)
    return TextEncoder(counted, seen, frequencies[seen], centre.astype(np.float64), basis)


@dataclass(frozen=True)
class Texts:
    """Of a dataset's projects."""

    encoder: TextEncoder
    table: Rows  # by project row

    @classmethod
    def of(cls, texts: Sequence[ProjectText]) -> "Texts":
        encoder = fit_encoder([texts], len(texts))
        return cls(encoder, encoder.encode(texts))
