"""The features that a history gives each candidate. Training, lists, exports and reasons share one kernel."""

import numpy as np

from app.data.status import HALF_LIVES
from app.data.text.index import SLOT_ROWS, TextIndex, is_empty, part
from app.data.visits import VISIT_GAP
from app.models.ranker.campaign_features import LEAST_SHARE
from app.models.ranker.feature import Feature
from app.models.ranker.metadata import add_code_lift
from app.models.ranker.neighbours import VOTES, Neighbourhood, neighbour_votes
from app.models.ranker.text_features import TEXT_FEATURES, add_text_features
from app.models.text.matching import fetch_text
from app.numerics.arrays import DAY, UNKNOWN, Doubles, Floats, Mask, Offsets, Rows, kernel
from app.numerics.boxes import Box
from app.numerics.intrinsics import aligned_empty, borrowed, log_ratio, prefetch
from app.numerics.similarity_matrix import PREFETCH_ROWS, fetch_rows, sum_of_rows

HISTORY_FEATURES: list[Feature] = []


def _declare(*features: Feature) -> int:
    """The index of the first, by which the kernel finds its weight."""
    HISTORY_FEATURES.extend(features)
    return len(HISTORY_FEATURES) - len(features)


WALK = _declare(Feature("walk", "backed", (0.0, 0.65, 0.55), 0.0))
COOCCURRENCE = _declare(Feature("cooccurrence", "backed", (0.0, 0.8, 0.6), 0.0))
NEIGHBOURS = _declare(  # in the order of their votes
    Feature("same_visit", "backed", (0.0, 0.4, 0.3), 0.0),
    Feature("overlap", "backed", (0.0, 0.2, 0.0), 0.0),
    Feature("recent_walk", "backed", (0.0, 0.35, 0.2), 0.0),
    Feature("this_visit", "backed", (0.0, 0.0, 0.65), 0.0),
    Feature("this_visit_recent", "backed", (0.0, 0.0, 0.3), 0.0),
)
UNSEEN = _declare(Feature("unseen", "momentum", (0.0, 0.45, 0.25), 0.0))
# Whatever the data says, a new campaign reaches the backers of those like it.
CODES = _declare(
    Feature("category", "category", (0.0, 0.2, 0.2), 0.05),
    Feature("creator", "creator", (0.0, 0.25, 0.25), 0.1),
    Feature("place", "place", (0.0, 0.15, 0.2), 0.02),
)
HOME = _declare(Feature("home", "place", (0.0, 1.0, 1.0), 0.1))
TEXT = _declare(*TEXT_FEATURES)
AFTER_TEXT = TEXT + len(TEXT_FEATURES)
COUNT = len(HISTORY_FEATURES)

CODE_KINDS = 3
MOST_FETCHED = 128  # projects of a history, whose short rows then fit the processor's cache
PSEUDO_VOTES, EVEN_CANDIDATES = 0.3, 100.0  # chance gives a candidate that many votes, and a popular one more
# Absences at which the unseen shares are known: a few minutes, the mean age of each momentum, and a season.
ABSENCES = np.array([0.01 * DAY, *HALF_LIVES / np.log(2), 90 * DAY])
LOG_ABSENCES = np.log(ABSENCES)

# The rows of `columns`, which has a column for each candidate.
WALK_SHARE, COOCCURRENCE_SHARE, VOTE_SHARE, COLDNESS, COLD_GAIN, LOCAL_SHARE, CODE_SHARES = range(7)
UNSEEN_SHARES = CODE_SHARES + CODE_KINDS

Inputs = tuple[
    Floats,
    Rows,
    Floats,
    Rows,
    float,
    Floats,
    Rows,
    Rows,
    Rows,
    TextIndex,
    Rows,
    Rows,
    Rows,
    Rows,
    Neighbourhood,
    float,
]
"""The walk's matrix, the co-occurrence matrix and its pseudo-count, `columns`, what `index_codes` fills, the
slots, the texts, the three codes and the candidate index of each project row, the visits, and the time. A
plain tuple is the quickest to pass to a kernel.

The slots are empty unless the rest is narrowed to some candidates, as in `retrieval.py`. They then have the
new index of each column of the matrices, and the first segment of texts is a sample of the catalogue. A
candidate in a history that has no slot has the index NO_SLOT less its column."""
NO_SLOT = -2


@kernel()
def _add_to_slots(
    values: Floats, indices: Rows, history: Rows, index_of: Rows, slots: Rows, sums: Floats
) -> np.float32:
    """Add pruned rows to `sums`. Returns what they give the candidates with no slot, but for their own."""
    elsewhere = np.float32(0)
    for row in history:
        if index_of[row] <= NO_SLOT:
            slots[NO_SLOT - index_of[row]] = NO_SLOT
    for row in history:
        for entry in range(values.shape[1] if row < len(values) else 0):
            slot = slots[np.uint32(indices[row, entry])]
            if slot >= 0:
                sums[np.uint32(slot)] += values[row, entry]
            elif slot == UNKNOWN:
                elsewhere += values[row, entry]
    for row in history:
        if index_of[row] <= NO_SLOT:
            slots[NO_SLOT - index_of[row]] = UNKNOWN
    return elsewhere


@kernel(fastmath={"contract", "reassoc"})
def _add_lift(
    out: Floats,
    weight: float,
    values: Floats,
    indices: Rows,
    rows: Rows,
    shares: Floats,
    pseudo: float,
    history: Rows,
    index_of: Rows,
    slots: Rows,
    sums: Floats,
) -> bool:
    """Add the log of the sum of a matrix's rows over each candidate's usual share, if the rows reach any."""
    sum_of_rows(values, indices, rows[: 0 if len(slots) else len(rows)], sums)
    usual, total = np.float32(1), np.float32(0)
    if len(slots):
        total = _add_to_slots(values, indices, history, index_of, slots, sums)
    for row in history:
        if index_of[row] >= 0:
            sums[index_of[row]] = 0.0
            usual -= shares[index_of[row]]
    for index in range(len(sums)):
        total += sums[index]
    if not total > 1e-12:
        return False
    scale, factor = max(usual, np.float32(1e-3)) / total, np.float32(weight)
    floor = np.float32(pseudo * scale + 1e-12 if pseudo else LEAST_SHARE / max(len(sums), len(slots)))
    for index in range(len(sums)):
        out[index] += factor * log_ratio(sums[index] * scale + floor, shares[index] + floor)
    return True


@kernel(fastmath={"contract"})
def _add_votes(out: Floats, weight: float, indices: Rows, votes: Floats, kind: int, shares: Floats) -> bool:
    """Add the log of a candidate's votes over what chance would give it. With no votes that is 0."""
    total = np.float32(0)
    for slot in range(len(indices)):
        total += votes[slot, kind]
    per_share = np.float32(PSEUDO_VOTES * EVEN_CANDIDATES) + total
    for slot, index in enumerate(indices):
        chance = np.float32(PSEUDO_VOTES) + per_share * shares[index]
        out[index] += np.float32(weight) * log_ratio(votes[slot, kind] + chance, chance)
    return bool(total > 0)


@kernel(fastmath={"contract"})
def _add_unseen(out: Floats, weight: float, columns: Floats, times: Doubles, now: float) -> None:
    """Add the part of each candidate's support that came since the last visit. They passed over the rest."""
    away = np.inf
    for time in times:
        away = now - time if VISIT_GAP <= now - time < away else away
    if away == np.inf:
        return
    logged, at = np.log(min(away, ABSENCES[-1])), 0
    while at < len(ABSENCES) - 2 and logged > LOG_ABSENCES[at + 1]:
        at += 1
    of_longer = np.float32(weight * (logged - LOG_ABSENCES[at]) / (LOG_ABSENCES[at + 1] - LOG_ABSENCES[at]))
    of_shorter = np.float32(weight) - of_longer
    shorter, longer = columns[UNSEEN_SHARES + at], columns[UNSEEN_SHARES + at + 1]
    for index in range(len(out)):
        out[index] += of_shorter * shorter[index] + of_longer * longer[index]


@kernel()
def _add_of_projects(
    inputs: Inputs, weights: Floats, history: Rows, times: Doubles, walk_rows: Rows, out: Floats, counts: Rows
) -> bool:
    """All but `add_of_backer`. Of a single pledge's time, it reads only whether that is within a visit."""
    inputs, weights, history, times, out, counts = borrowed((inputs, weights, history, times, out, counts))
    walk, walk_indices, matrix, matrix_indices, pseudo, columns, orders, firsts = inputs[:8]
    slots, texts, categories, creators, places, index_of, visits, now = inputs[8:]
    step, sums, known = int(len(out) > 1), aligned_empty(out.shape[1]), False
    for row in history[:PREFETCH_ROWS]:
        for by_project in categories, creators, places, index_of:
            prefetch(by_project[None], 0, row)
        prefetch(visits[5][None], 0, row)
        fetch_text(texts, row)
    fetch_rows(walk, walk_indices, walk_rows)
    fetch_rows(matrix, matrix_indices, history)
    for row in history[:PREFETCH_ROWS]:  # the votes come late, so that their links have arrived
        prefetch(visits[6][None], 0, visits[5][min(row, len(visits[5]) - 1)])
    for kind, codes in enumerate((categories, creators, places)):
        weight = weights[CODES + kind]
        if weight:
            of_kind = codes, orders[kind], firsts[kind], columns[CODE_SHARES + kind], columns[COLD_GAIN]
            known |= add_code_lift(out[(CODES + kind) * step], weight, *of_kind, history, counts)
    weight = weights[WALK]
    if weight:
        rows = walk, walk_indices, walk_rows, columns[WALK_SHARE], 0.0
        known |= _add_lift(out[WALK * step], weight, *rows, history, index_of, slots, sums)
    weight = weights[COOCCURRENCE]
    if weight:
        for first in range(
            PREFETCH_ROWS, min(len(history), MOST_FETCHED if len(matrix_indices) else 0), PREFETCH_ROWS
        ):
            fetch_rows(matrix, matrix_indices, history[first:])
        rows = matrix, matrix_indices, history, columns[COOCCURRENCE_SHARE], pseudo
        known |= _add_lift(out[COOCCURRENCE * step], weight, *rows, history, index_of, slots, sums)
    if weights[NEIGHBOURS : NEIGHBOURS + VOTES].any():
        indices, votes = neighbour_votes(visits, history, times, now, index_of, counts)
        for kind in range(VOTES):
            weight = weights[NEIGHBOURS + kind]
            if weight:
                known |= _add_votes(
                    out[(NEIGHBOURS + kind) * step], weight, indices, votes, kind, columns[VOTE_SHARE]
                )
    if len(history) and not is_empty(texts) and weights[TEXT:AFTER_TEXT].any():
        theirs, coldness = out[TEXT * step : AFTER_TEXT], columns[COLDNESS]
        basis = len(part(texts[0], SLOT_ROWS)) if len(slots) else len(coldness)
        known |= add_text_features(
            texts, weights[TEXT:AFTER_TEXT], history, times, index_of, coldness, basis, theirs
        )
    return known


@kernel()
def add_of_backer(
    columns: Floats,
    order: Rows,
    firsts: Rows,
    now: float,
    weights: Floats,
    times: Doubles,
    home: int | np.int64,
    out: Floats,
) -> bool:
    """What differs between backers of the same projects. `order` and `firsts` index candidates by place."""
    columns, order, firsts, weights, times, out = borrowed((columns, order, firsts, weights, times, out))
    step = int(len(out) > 1)
    if weights[UNSEEN]:
        _add_unseen(out[UNSEEN * step], weights[UNSEEN], columns, times, now)
    if not (0 <= home < len(firsts) - 1 and weights[HOME]):
        return False
    for index in order[firsts[home] : firsts[home + 1]]:
        out[HOME * step, index] += weights[HOME] * columns[LOCAL_SHARE, index] * columns[COLD_GAIN, index]
    return bool(firsts[home] < firsts[home + 1])


def most_of_backer(columns: Floats, weights: Floats) -> Floats:
    """The most that `add_of_backer` gives each candidate."""
    unseen = (weights[UNSEEN] * columns[UNSEEN_SHARES:]).max(axis=0, initial=0.0)
    return np.asarray(unseen + (weights[HOME] * columns[LOCAL_SHARE] * columns[COLD_GAIN]).clip(0.0))


@kernel(inline="always")
def _add_of_backer(inputs: Inputs, weights: Floats, times: Doubles, home: int, out: Floats) -> bool:
    columns, order, firsts, now = inputs[5], inputs[6][-1], inputs[7][-1], inputs[-1]
    return add_of_backer(columns, order, firsts, now, weights, times, np.int64(home), out)


@kernel(inline="always")
def add_history_features(
    inputs: Inputs,
    weights: Floats,
    history: Rows,
    times: Doubles,
    home: int,
    walk_rows: Rows,
    out: Floats,
    counts: Rows,
) -> bool:
    """Add the weighted features to `out`, and say whether any of them was personal.

    `out` has one row for their sum, or a row for each. `walk_rows` is the history, unless the walk's matrix
    holds solved histories. `counts` is scratch over the candidates, all zeros before and after.
    """
    known = _add_of_projects(inputs, weights, history, times, walk_rows, out, counts)
    return _add_of_backer(inputs, weights, times, home, out) or known


def is_at_home(inputs: Inputs, weights: Floats, home: int) -> bool:
    """Whether the home alone gives a personal feature."""
    firsts = inputs[7][-1]
    return bool(0 <= home < len(firsts) - 1 and weights[HOME] and firsts[home] < firsts[home + 1])


@kernel()
def is_within_visit(times: Doubles, now: float) -> bool:
    within = False
    for time in times:
        within |= now - time < VISIT_GAP
    return within


@kernel()
def _copy(source: Floats, target: Floats) -> None:
    for index in range(len(target)):
        target[index] = source[index]


@kernel()
def score_backers(
    inputs: Inputs,
    blends: Floats,
    indptr: Offsets,
    project_rows: Rows,
    times: Doubles,
    homes: Rows,
    out: Floats,
) -> Mask:
    """Scores for histories in CSR form, and which of them had any personal feature.

    A row of `blends` is a score for each candidate to start from, and then the features' weights. The last
    row is for backers who are within a visit. Neighbours whose one pledge is to the same project share most
    of the work.
    """
    inputs, blends, project_rows, times, out = borrowed((inputs, blends, project_rows, times, out))
    count, known = out.shape[1], np.zeros(len(out), np.bool_)
    counts, shared = np.zeros(count, np.int32), aligned_empty(count)
    held, is_known = (UNKNOWN, 0), False  # the project and the blend that `shared` is for
    for backer in range(len(out)):
        edges, scores = slice(indptr[backer], indptr[backer + 1]), out[backer : backer + 1]
        history, audience = project_rows[edges], -int(is_within_visit(times[edges], inputs[-1]))
        blend, key = blends[audience], (history[0] + 0 if len(history) == 1 else UNKNOWN, audience)
        if key[0] != UNKNOWN and key == held:
            _copy(shared, scores[0])
        else:
            _copy(blend, scores[0])
            is_known = _add_of_projects(inputs, blend[count:], history, times[edges], history, scores, counts)
            held = key
            if key[0] != UNKNOWN:
                _copy(scores[0], shared)
        known[backer] = _add_of_backer(inputs, blend[count:], times[edges], homes[backer], scores) or is_known
    return known


@kernel()
def score_backer(box: Box, history: Rows, times: Doubles, home: int) -> tuple[Floats, bool]:
    """`score_backers` for one. The box holds the inputs and the blends."""
    (inputs, blends), history, times = borrowed((box.value, history, times))
    prefetch(history[None], 0, 0)
    blend, count = blends[-int(is_within_visit(times, inputs[-1]))], blends.shape[1] - COUNT
    scores, counts = aligned_empty(count), np.zeros(count, np.int32)
    _copy(blend, scores)
    out = scores.reshape(1, count)
    return scores, add_history_features(inputs, blend[count:], history, times, home, history, out, counts)
