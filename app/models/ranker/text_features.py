"""The history features that come from content. A candidate with none gets 0, the mean of those with some."""

import numpy as np

from app.data.text.index import TextIndex
from app.models.ranker.feature import Feature
from app.models.text.matching import COVER, EMBEDDING, IS_COMPARABLE, TASTE, WORDS, latest_rows, match
from app.numerics.arrays import Doubles, Floats, Rows, kernel
from app.numerics.intrinsics import borrowed, log_ratio

# Whatever the data says, a new campaign reaches the backers of those like it.
TEXT_FEATURES = (
    Feature("words", "text", (0.0, 0.2, 0.2), 0.05),
    Feature("cold_words", "text", (0.0, 0.4, 0.4), 0.15),
    Feature("cold_taste", "text", (0.0, 0.6, 0.6), 0.0),
    Feature("embedding", "text", (0.0, 0.1, 0.1), 0.02),
    Feature("cold_embedding", "text", (0.0, 0.3, 0.3), 0.1),
)
_WORDS, _COLD_WORDS, _COLD_TASTE, _EMBEDDING, _COLD_EMBEDDING = range(len(TEXT_FEATURES))

CHANCE = 1e-4  # a squared cosine that is no evidence
PSEUDO_PLEDGES, TASTE_SCALE = 1.0, 6.0  # the latter brings a taste near the size of the other features
LEAST_DEVIATION = 0.05  # of the embeddings' cosines


@kernel(fastmath={"contract"})
def _add(out: Floats, plain: np.float32, cold: np.float32, values: Floats, coldness: Floats) -> None:
    for index in range(len(out)):
        out[index] += (plain + cold * coldness[index]) * values[index]


@kernel()
def _add_pair(out: Floats, weights: Floats, first: int, values: Floats, coldness: Floats) -> None:
    """A feature and its cold twin, which comes next."""
    if len(out) == 1:
        _add(out[0], weights[first], weights[first + 1], values, coldness)
    else:
        _add(out[first], weights[first], np.float32(0), values, coldness)
        _add(out[first + 1], np.float32(0), weights[first + 1], values, coldness)


@kernel(fastmath={"contract", "reassoc"})
def _to_log_lifts(words: Floats, cover: Floats, basis: int) -> bool:
    """The log of 1 plus each sum over the mean one, halved. What a text does not cover counts as the mean.

    Over all backers, no text then has a higher mean lift than having none gives.
    """
    total, covered = np.float32(0), np.float32(0)
    for index in range(basis):
        total, covered = total + words[index], covered + cover[index]
    if not total > 0 and not words[basis:].any():
        return False
    mean = total / max(covered, np.float32(1e-30))
    usual = np.float32(2) * (mean + np.float32(CHANCE))
    for index in range(len(words)):
        words[index] = log_ratio(usual + words[index] - mean * cover[index], usual)
    return True


@kernel(fastmath={"contract", "reassoc"})
def _standardise(cosines: Floats, is_comparable: Floats, basis: int) -> bool:
    count, total, squares = np.float32(0), np.float32(0), np.float32(0)
    for index in range(basis):
        count, total = count + is_comparable[index], total + cosines[index]
        squares += cosines[index] * cosines[index]
    if count < 2:
        return False
    mean = total / count
    scale = np.float32((abs(squares / count - mean * mean) + LEAST_DEVIATION**2) ** -0.5)
    for index in range(len(cosines)):
        cosines[index] = (cosines[index] - mean) * scale * is_comparable[index]
    return True


@kernel()
def add_text_features(
    texts: TextIndex,
    weights: Floats,
    history: Rows,
    times: Doubles,
    index_of: Rows,
    coldness: Floats,
    basis: int,
    out: Floats,
) -> bool:
    """As `add_history_features`, with the weights and any rows of `TEXT_FEATURES`.

    Means and deviations are taken over the first `basis` candidates. If those are not all, they are a sample,
    and the segments' slots are the candidates in order.
    """
    texts, weights, history, coldness, out = borrowed((texts, weights, history, coldness, out))
    count, step, known = out.shape[1], int(len(out) > 1), False
    found, tastes, embeddings = match(
        texts, latest_rows(history, times), index_of, count, basis < count, True
    )
    for row in history:  # a project is most like itself
        for measure in range(len(found) if index_of[row] >= 0 else 0):
            found[measure, index_of[row]] = 0.0
    values = found[WORDS, :count]
    if (weights[_WORDS] or weights[_COLD_WORDS]) and _to_log_lifts(values, found[COVER, :count], basis):
        _add_pair(out, weights, int(_WORDS), values, coldness)
        known = True
    if tastes and weights[_COLD_TASTE]:
        weight = np.float32(weights[_COLD_TASTE] * TASTE_SCALE / (tastes + PSEUDO_PLEDGES))
        _add(out[_COLD_TASTE * step], np.float32(0), weight, found[TASTE], coldness)
        known = True
    values, plain, cold = found[EMBEDDING, :count], weights[_EMBEDDING], weights[_COLD_EMBEDDING]
    if embeddings and (plain or cold) and _standardise(values, found[IS_COMPARABLE, :count], basis):
        _add_pair(out, weights, int(_EMBEDDING), values, coldness)
        known = True
    return known
