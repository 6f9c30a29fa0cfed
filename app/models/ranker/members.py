"""The ranker's scores at the projects that a group's members backed; see `own_projects.py`."""

import numpy as np

from app.models.own_projects import Sizes, add_member, cap_at_neutral
from app.models.ranker.campaign_features import LEAST_SHARE
from app.models.ranker.kernels import (
    CODE_SHARES,
    COLD,
    KINDS,
    LOCAL,
    STEP_SHARE,
    UNSEEN_SHARES,
    WALK_SHARE,
    Bound,
    absence_of,
    kin_lift,
)
from app.models.ranker.weights import CATEGORY, HOME, STEPS, UNSEEN, WALK
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Mask, Offsets, Rows, kernel
from app.numerics.similarity_matrix import add_row_to_others, dot_row

ROUNDING = 1e-5  # a smaller part of a float32 sum is what subtraction left of nothing


@kernel(fastmath=True)
def _add_walk(
    scores: Floats,
    spoke: Mask,
    weight: float,
    values: Floats,
    indices: Rows,
    shares: Floats,
    pseudo: float,
    history: Rows,
    index_of: Rows,
    unbacked: Floats,
    visits: Floats,
) -> None:
    """One table's signal at each of a history's projects, from the other ones. `visits` is scratch."""
    usual, total = 1.0, np.float32(0)
    for index in range(len(visits)):
        visits[index] = 0.0
    for row in history:
        usual -= shares[index_of[row]] if index_of[row] >= 0 else 0.0
        if row < len(values):
            add_row_to_others(values, indices, row, 1.0, visits, index_of[row])
    for index in range(len(visits)):
        total += visits[index] * unbacked[index]
    for entry, row in enumerate(history):
        own = index_of[row]
        if own < 0:
            continue
        rest = total + visits[own] - (dot_row(values, indices, row, unbacked) if row < len(values) else 0.0)
        if rest > max(ROUNDING * total, 1e-12):
            scale = max(usual + shares[own], 1e-3) / rest
            floor = pseudo * scale + 1e-12 if pseudo else LEAST_SHARE / len(visits)
            scores[own] += weight * np.log((visits[own] * scale + floor) / (shares[own] + floor))
            spoke[entry] = True


@kernel(fastmath=True)
def _add_kin(
    scores: Floats,
    spoke: Mask,
    weight: float,
    codes: Rows,
    code_index: Rows,
    firsts: Rows,
    usual: Floats,
    cold: Floats,
    history: Rows,
    index_of: Rows,
    tally: Rows,
) -> None:
    """The same for one kind of code. `tally` is scratch, all zeros before and after."""
    coded, leaders = 0, np.empty(len(history), np.int32)  # a code is counted at its first position
    for entry, row in enumerate(history):
        code = codes[row]
        coded += code >= 0
        listed = 0 <= code < len(firsts) - 1 and firsts[code] < firsts[code + 1]
        leaders[entry] = code_index[firsts[code]] if listed else UNKNOWN
        if listed:
            tally[leaders[entry]] += 1
    mean = mean_less_one = 0.0
    for leader in leaders:
        if leader >= 0:
            part = usual[leader] / tally[leader]
            mean += part * kin_lift(tally[leader], coded, usual[leader])
            mean_less_one += part * kin_lift(tally[leader], coded - 1, usual[leader])
    for entry, row in enumerate(history):
        own, leader, centre = index_of[row], leaders[entry], mean
        if own >= 0 and leader >= 0:
            lift = kin_lift(tally[leader] - 1, coded - 1, usual[own])
            centre = mean_less_one + usual[own] * (lift - kin_lift(tally[leader], coded - 1, usual[own]))
            scores[own] += weight * (lift * cold[own] - centre)
        spoke[entry] |= centre > ROUNDING * mean_less_one
    for leader in leaders:
        if leader >= 0:
            tally[leader] = 0


@kernel()
def leave_own_out(
    bound: Bound,
    weights: Floats,
    indptr: Offsets,
    project_rows: Rows,
    times: Doubles,
    locations: Rows,
    sizes: Sizes,
    logs: Floats,
) -> Rows:
    """Fill in the members' own projects, where `score_many` left 0, and return their lone positions."""
    walk, walk_at, steps, steps_at, columns, code_index, firsts = bound[:7]
    categories, creators, places, index_of, pseudo, now = bound[7:]
    count, lone = logs.shape[1], np.full(len(logs), UNKNOWN, np.int32)
    unbacked, visits = np.full(count, 1.0, np.float32), np.empty(count, np.float32)
    tally, backed = np.zeros(count, np.int32), np.zeros(count, np.bool_)
    for member in range(len(logs)):
        history, scores, listed = project_rows[indptr[member] : indptr[member + 1]], logs[member], False
        for row in history:
            if index_of[row] >= 0:
                unbacked[index_of[row]], listed = 0.0, True
        if not listed:
            continue
        spoke, home = np.zeros(len(history), np.bool_), locations[member]
        for feature in range(WALK, STEPS + 1 if len(history) > 1 else 0):
            table = (walk, walk_at, columns[WALK_SHARE], 0.0)
            if feature == STEPS:
                table = (steps, steps_at, columns[STEP_SHARE], pseudo)
            if weights[feature]:
                _add_walk(scores, spoke, weights[feature], *table, history, index_of, unbacked, visits)
        for kind in range(KINDS if len(history) > 1 else 0):
            codes = categories if kind == 0 else creators if kind == 1 else places
            of_kind = codes, code_index[kind], firsts[kind], columns[CODE_SHARES + kind], columns[COLD]
            if weights[CATEGORY + kind]:
                _add_kin(scores, spoke, weights[CATEGORY + kind], *of_kind, history, index_of, tally)
        near = firsts[KINDS - 1]
        has_home = weights[HOME] > 0 and 0 <= home < len(near) - 1 and near[home] < near[home + 1]
        for entry, row in enumerate(history):
            own = index_of[row]
            if own < 0:
                continue
            unbacked[own] = 1.0
            if len(history) == 1 or not (spoke[entry] or has_home):
                lone[member] = own
                continue
            at, shorter, longer = absence_of(now, times[indptr[member] : indptr[member + 1]], entry)
            unseen = columns[UNSEEN_SHARES + at :, own]
            scores[own] += weights[UNSEEN] * (shorter * unseen[0] + longer * unseen[1])
            if has_home and places[row] == home:
                scores[own] += weights[HOME] * columns[LOCAL, own] * columns[COLD, own]
        cap_at_neutral(scores, history, sizes, backed)
    return lone


@kernel()
def add_members(sums: Floats, scores: Floats, known: Mask, lone: Rows, least: bool, count: int) -> int:
    """Add the known members to the `count` that `sums` holds, and return the new count."""
    for member in range(len(scores)):
        if known[member]:
            add_member(sums, scores[member], lone[member], least, count == 0)
            count += 1
    return count
