"""A group's features: its members' combined, and those of its own choices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from app.data.history import Aggregation, Histories, History
from app.models.own_projects import TOTAL, Sizes, add_member, cap_at_neutral, take_mean
from app.models.ranker.ease import add_ease
from app.models.ranker.feature import Feature
from app.models.ranker.history_features import (
    COOCCURRENCE,
    COUNT,
    HISTORY_FEATURES,
    WALK,
    Inputs,
    add_history_features,
)
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Offsets, Rows, kernel
from app.numerics.intrinsics import borrowed

MOST_LEFT_OUT = 8  # of a member's own open projects, the latest; each takes one more scoring

# EASE fits a pledge too closely to be read from the choices: through them it would raise a member's project.
MEMBER, EASE = "member_", Feature("ease", "backed", (0.0, 0.7, 0.0), 0.0)
MEMBER_FEATURES = [feature.scaled(MEMBER, 0.5) for feature in (*HISTORY_FEATURES, EASE)]
CHOICE_FEATURES = [feature.scaled("choice_", 1.0) for feature in HISTORY_FEATURES]
# The choices are read on three graphs: the backers', the groups' and `joint_edges`. Each use names the
# history features that it takes, by their index.
CHOICE_USES = (
    dict(enumerate(CHOICE_FEATURES)),
    {
        WALK: Feature("peer_walk", "group_taste", (0.0, 0.3, 0.0), 0.0),
        COOCCURRENCE: Feature("peer_cooccurrence", "group_taste", (0.0, 0.7, 0.0), 0.0),
    },
    {WALK: Feature("joint_walk", "group_taste", (0.0, 0.4, 0.0), 0.0)},
)
CHOSEN = Feature("chosen", "group_taste", (0.0, 0.6, 0.0), 0.0)  # by how many groups
TOPICS = Feature("topics", "group_taste", (0.0, 0.5, 0.0), 0.0)  # the folded-in group's log lift

Graph = tuple[Inputs, Floats, Rows]
"""A backer's inputs, and the values and indices of EASE's matrix."""


@kernel()
def add_member_features(
    graph: Graph,
    weights: Floats,
    history: Rows,
    times: Doubles,
    home: int,
    walk_rows: Rows,
    out: Floats,
    counts: Rows,
) -> bool:
    """`add_history_features`, and then EASE, which has the last weight and the last row."""
    inputs, values, indices = borrowed(graph)
    known = add_history_features(inputs, weights, history, times, home, walk_rows, out, counts)
    if weights[COUNT] and len(values):
        known |= add_ease(out[-1], weights[COUNT], values, indices, history, inputs[-3])
    return known


@kernel(inline="always")
def _leave_own_out(
    graph: Graph, weights: Floats, history: Rows, times: Doubles, home: int, scores: Floats, counts: Rows
) -> int:
    """Score each of a member's own projects by the rest of their history; see `own_projects.py`.

    Returns the one without which nothing is known of them, if any.
    """
    index_of, lone = graph[0][-3], UNKNOWN
    rest, rest_times = np.empty(len(history) - 1, np.int32), np.empty(len(history) - 1)
    for entry, row in enumerate(history):
        own = index_of[row]
        if own < 0:
            continue
        scores[own], later = 0.0, 0
        for other in range(len(history)):
            is_later = times[other] > times[entry] or (other > entry and not times[other] < times[entry])
            later += is_later and index_of[history[other]] >= 0
            if other != entry:
                rest[other - (other > entry)], rest_times[other - (other > entry)] = (
                    history[other],
                    times[other],
                )
            if later == MOST_LEFT_OUT:
                break
        if later < MOST_LEFT_OUT:
            without = np.zeros((1, len(scores) if len(rest) else 0), np.float32)
            if len(rest) and add_member_features(
                graph, weights, rest, rest_times, home, rest, without, counts
            ):
                scores[own] = without[0, own]
            else:
                lone = own
    return lone


@kernel()
def _add_members(
    graph: Graph,
    weights: Floats,
    members: tuple[Offsets, Rows, Doubles, Rows],
    sizes: Sizes,
    average: bool,
    least: bool,
    sums: Floats,
) -> int:
    """Add the known members' scores to `sums`, and count them."""
    graph, members, sizes, sums = borrowed((graph, members, sizes, sums))
    (indptr, project_rows, all_times, homes), count, known = members, sums.shape[1], 0
    out, counts, backed = (
        np.empty((1, count), np.float32),
        np.zeros(count, np.int32),
        np.zeros(count, np.bool_),
    )
    for member in range(len(homes)):
        edges, scores = slice(indptr[member], indptr[member + 1]), out[0]
        history, times = project_rows[edges], all_times[edges]
        home: Any = np.int64(homes[member])  # the type that Python passes, or all is compiled twice
        for index in range(count):
            scores[index] = 0.0
        if not add_member_features(graph, weights, history, times, home, history, out, counts):
            continue
        lone = (
            _leave_own_out(graph, weights, history, times, home, scores, counts) if len(history) else UNKNOWN
        )
        cap_at_neutral(scores, history, sizes, backed)
        for index in range(count if average else 0):
            scores[index] = np.exp(min(max(scores[index], np.float32(-60)), np.float32(60)))
        add_member(sums, scores, lone, least, known == 0)
        known += 1
    return known


@kernel()
def cap_linked(scores: Floats, indptr: Offsets, project_rows: Rows, choices: Rows, sizes: Sizes) -> None:
    """Lower `scores` to neutral at the projects of each member who backed one of the group's choices."""
    backed = np.zeros(len(scores), np.bool_)
    for member in range(len(indptr) - 1):
        history = project_rows[indptr[member] : indptr[member + 1]]
        for row in history:
            at = np.searchsorted(choices, row)
            if at < len(choices) and choices[at] == row:
                cap_at_neutral(scores, history, sizes, backed)
                break


def members_score(
    graph: Graph, weights: Floats, members: Sequence[History], sizes: Sizes, aggregation: Aggregation
) -> Floats | None:
    """The log of the geometric mean, the mean or the least of the known members' odds."""
    if not members:
        return None
    block, sums = Histories.of(members), np.zeros((3, len(sizes.place)), np.float32)
    arrays, least = (
        (block.indptr, block.project_rows, block.times, block.locations),
        aggregation == "least_misery",
    )
    if not (count := _add_members(graph, weights, arrays, sizes, aggregation == "average", least, sums)):
        return None
    if not least:
        take_mean(sums, count)
    return np.asarray(np.log(sums[TOTAL]) if aggregation == "average" else sums[TOTAL])
