"""The kernel that turns histories into scores. Training, lists, exports and reasons all go through it."""

import numpy as np

from app.models.ranker.campaign_features import ABSENCES, LEAST_SHARE
from app.models.ranker.weights import CATEGORY, HOME, STEPS, UNSEEN, WALK
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Mask, Offsets, Rows, kernel
from app.numerics.similarity_matrix import add_row, fetch_rows

KINDS = 3  # of code: category, creator and place
# The rows of `columns`, which has a column for each position.
WALK_SHARE, STEP_SHARE, COLD, LOCAL, CODE_SHARES = range(5)
UNSEEN_SHARES = CODE_SHARES + KINDS
PSEUDO_PLEDGES = 3.0  # how many pledges of a history it takes to outweigh the platform's mix of a code
LOG_ABSENCES = np.log(ABSENCES)

# Both tables, `columns`, what `index_codes` fills, the three codes and the position of each project row,
# the pseudo-count of steps, and the time.
Bound = tuple[Floats, Rows, Floats, Rows, Floats, Rows, Rows, Rows, Rows, Rows, Rows, float, float]


@kernel(inline="always")
def _log_ratio(above: np.float32, below: np.float32) -> np.float32:
    """log(above / below) to 1e-5, with one division and in a form that vectorises."""
    bits = np.float32(below).view(np.int32)
    twos = np.int32(np.int32(np.float32(above).view(np.int32) - bits + (1 << 22)) >> 23)
    near = np.int32(bits + (twos << 23)).view(np.float32)
    ratio = (above - near) / (above + near)
    square = ratio * ratio
    series = np.float32(2) + square * (np.float32(2 / 3) + square * np.float32(2 / 5))
    return ratio * series + np.float32(twos) * np.float32(0.6931471805599453)


@kernel()
def index_codes(codes: Rows, mass: Doubles, order: Rows, firsts: Rows, shares: Floats) -> None:
    """Sort positions by code into `order`, those with none first, and mark each code's start in `firsts`.

    `shares` receives the part of the coded positions' `mass` that each position's code holds.
    """
    totals, coded = np.zeros(len(firsts)), 1e-30
    for index, code in enumerate(codes):
        firsts[code + 1] += 1
        totals[code + 1] += mass[index]
        coded += mass[index] if code >= 0 else 0.0
    placed = 0
    for slot in range(len(firsts)):
        placed, firsts[slot] = placed + firsts[slot], placed
    for index, code in enumerate(codes):
        order[firsts[code + 1]] = index
        firsts[code + 1] += 1
        shares[index] = totals[code + 1] / coded


@kernel(inline="always")
def kin_lift(held: int, coded: int, usual: float) -> float:
    """The log of how much more of a code a history holds than the platform does, if more."""
    times_usual = (held / usual + PSEUDO_PLEDGES) / (coded + PSEUDO_PLEDGES)
    return float(np.log(times_usual)) if times_usual > 1.001 else 0.0


@kernel(fastmath=True)
def _add_kin(
    out: Floats,
    weight: float,
    codes: Rows,
    history: Rows,
    kind: int,
    code_index: Rows,
    firsts: Rows,
    columns: Floats,
    tally: Rows,
) -> float:
    """Add the `kin_lift` of each position's code.

    Returns the mean of that over the coded positions, which the others receive: so having metadata
    is worth nothing by itself. `tally` is scratch, all zeros before and after.
    """
    coded, mean, last = 0, 0.0, firsts.shape[1] - 1
    for row in history:
        code = codes[row]
        coded += code >= 0
        if 0 <= code < last and firsts[kind, code] < firsts[kind, code + 1]:
            tally[firsts[kind, code]] += 1
    for row in history:
        code = codes[row]
        if 0 <= code < last and firsts[kind, code] < firsts[kind, code + 1] and tally[firsts[kind, code]]:
            first, stop = np.uint32(firsts[kind, code]), np.uint32(firsts[kind, code + 1])
            usual = columns[CODE_SHARES + kind, code_index[kind, first]]
            lift = np.float32(weight * kin_lift(tally[first], coded, usual))
            tally[first] = 0
            if lift:
                mean += lift * usual
                for at in range(first, stop):
                    index = np.uint32(code_index[kind, at])
                    out[index] += lift * columns[COLD, index]
    for at in range(firsts[kind, 0] if mean else 0):
        out[np.uint32(code_index[kind, at])] += np.float32(mean)
    return mean


@kernel(fastmath=True)
def _scale(visits: Floats, columns: Floats, share_row: int, history: Rows, index_of: Rows) -> np.float32:
    """What scales the visits to positions not yet backed to their usual share; 0 with no such visit."""
    usual = np.float32(1)
    for row in history:
        if index_of[row] >= 0:
            visits[index_of[row]] = 0.0
            usual -= columns[share_row, index_of[row]]
    total = np.float32(0)
    for index in range(len(visits)):
        total += visits[index]
    return max(usual, np.float32(1e-3)) / total if total > 1e-12 else np.float32(0)


@kernel()
def absence_of(now: float, times: Doubles, left_out: int) -> tuple[int, float, float]:
    """The time since the latest pledge, as shares of two neighbouring `ABSENCES` and the first of them."""
    away = np.inf
    for entry, time in enumerate(times):
        away = now - time if now - time < away and entry != left_out else away
    if away == np.inf:
        return 0, 0.0, 0.0
    logged, at = np.log(min(max(away, ABSENCES[0]), ABSENCES[-1])), 0
    while at < len(ABSENCES) - 2 and logged > LOG_ABSENCES[at + 1]:
        at += 1
    part = (logged - LOG_ABSENCES[at]) / (LOG_ABSENCES[at + 1] - LOG_ABSENCES[at])
    return at, 1.0 - part, part


@kernel(fastmath={"contract"})
def score_many(
    bound: Bound,
    blend: Floats,
    indptr: Offsets,
    project_rows: Rows,
    times: Doubles,
    locations: Rows,
    solved: Floats,
    out: Floats,
) -> Mask:
    """Scores for histories in CSR form, and for which of them a personal signal spoke.

    `blend` is a score for each position to start from, followed by the weights of `TASTE`. If `solved`
    has rows, they are the histories' walks, found without a table.
    """
    (
        walk,
        walk_at,
        steps,
        steps_at,
        columns,
        code_index,
        firsts,
        categories,
        creators,
        places,
        index_of,
        pseudo,
        now,
    ) = bound
    count = out.shape[1]
    known, tally = np.zeros(len(out), np.bool_), np.zeros(count, np.int32)
    visits, recent = np.empty(count, np.float32), np.empty(count, np.float32)
    for backer in range(len(out)):
        history, scores = project_rows[indptr[backer] : indptr[backer + 1]], out[backer]
        fetch_rows(walk, walk_at, history)
        fetch_rows(steps, steps_at, history)
        for index in range(count):
            visits[index] = recent[index] = scores[index] = 0.0
        for index in range(count if len(solved) else 0):
            visits[index] = solved[backer, index]
        for row in history:
            if row < len(walk) and blend[count + WALK]:
                add_row(walk, walk_at, row, 1.0, visits)
            if row < len(steps) and blend[count + STEPS]:
                add_row(steps, steps_at, row, 1.0, recent)
        walk_scale = _scale(visits, columns, WALK_SHARE, history, index_of)
        step_scale = _scale(recent, columns, STEP_SHARE, history, index_of)
        by_walk = blend[count + WALK] if walk_scale else np.float32(0)
        by_steps = blend[count + STEPS] if step_scale else np.float32(0)

        centre = 0.0
        for kind in range(KINDS):
            codes = categories if kind == 0 else creators if kind == 1 else places
            weight = blend[count + CATEGORY + kind]
            if weight:
                centre += _add_kin(scores, weight, codes, history, kind, code_index, firsts, columns, tally)
        known[backer] = by_walk > 0 or by_steps > 0 or centre > 0
        home = locations[backer]
        if 0 <= home < firsts.shape[1] - 1 and blend[count + HOME]:
            for at in range(firsts[KINDS - 1, home], firsts[KINDS - 1, home + 1]):
                index = code_index[KINDS - 1, at]
                scores[index] += blend[count + HOME] * columns[LOCAL, index] * columns[COLD, index]
                known[backer] = True

        absence, of_shorter, of_longer = absence_of(now, times[indptr[backer] : indptr[backer + 1]], UNKNOWN)
        by_shorter = np.float32(blend[count + UNSEEN] * of_shorter)
        by_longer = np.float32(blend[count + UNSEEN] * of_longer)
        shorter, longer = columns[UNSEEN_SHARES + absence], columns[UNSEEN_SHARES + absence + 1]
        walk_share, step_share = columns[WALK_SHARE], columns[STEP_SHARE]
        walk_floor, step_floor = (
            np.float32(LEAST_SHARE / max(count, 1)),
            np.float32(pseudo * step_scale + 1e-12),
        )
        for index in range(count):
            walked = _log_ratio(visits[index] * walk_scale + walk_floor, walk_share[index] + walk_floor)
            stepped = _log_ratio(recent[index] * step_scale + step_floor, step_share[index] + step_floor)
            unseen = by_shorter * shorter[index] + by_longer * longer[index]
            scores[index] += (
                blend[index] - np.float32(centre) + unseen + by_walk * walked + by_steps * stepped
            )
        # A pledge says nothing about its own project, so training cannot learn from that.
        for row in history:
            if index_of[row] >= 0:
                scores[index_of[row]] = blend[index_of[row]]
    return known


@kernel()
def score_one(
    bound: Bound, blend: Floats, project_rows: Rows, times: Doubles, location: int, scores: Floats
) -> bool:
    indptr, locations, out = np.zeros(2, np.int64), np.zeros(1, np.int32), scores.reshape(1, len(scores))
    indptr[1], locations[0] = len(project_rows), location
    return bool(score_many(bound, blend, indptr, project_rows, times, locations, out[:0], out)[0])
