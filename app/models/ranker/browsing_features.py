"""The features that a person's interactions give: of the projects concerned, and of those like them."""

import numpy as np

from app.data.dataset import Edges
from app.data.history import History
from app.data.interactions import (
    CHECKOUT,
    FAMILY_OF,
    FOLLOW,
    IMPRESSION,
    INTENTS,
    UNFOLLOW,
    Events,
    InteractionLog,
)
from app.data.visits import VISIT_GAP
from app.models.ranker.feature import Feature
from app.models.ranker.history_features import HISTORY_FEATURES
from app.numerics.arrays import DAY, UNKNOWN, Doubles, Floats, Rows, kernel


def _same(prior: float) -> tuple[float, float, float]:
    return prior, prior, prior


# Whatever the data says, a view, a follow and a checkout raise a project, and being ignored lowers it.
OWN_FEATURES = (
    Feature("opened", "viewed", _same(0.7), 0.3),  # times the log of the number of candidates
    Feature("opened_among", "viewed", _same(-0.75)),  # times the log of how much they browse
    Feature("opened_rank", "viewed", _same(-0.35)),
    Feature("opened_age", "viewed", _same(-0.1)),
    Feature("opened_just_now", "viewed", _same(0.8)),
    Feature("opened_this_visit", "viewed", _same(1.1)),
    Feature("opened_often", "viewed", _same(0.0)),
    Feature("passed_over", "viewed", _same(-1.5)),  # they have pledged to another since
    Feature("followed", "followed", _same(2.0), 1.0),
    Feature("checkout", "checkout", _same(1.2), 0.5),
    Feature("checkout_last", "checkout", _same(0.9), 0.0),
    Feature("ignored", "viewed", _same(0.5), 0.3),
)
OWN = len(OWN_FEATURES)
OPENED, AMONG, RANK, AGE, JUST_NOW, THIS_VISIT, OFTEN, PASSED, FOLLOWED, BEGUN, BEGUN_LAST, IGNORED = range(
    OWN
)

ALIKE_FEATURES = [
    Feature(f"viewed_{name}", "like_viewed", _same(0.5 * priors[1]), 0.5 * least)
    for name, _, priors, least in HISTORY_FEATURES
]
"""The latest projects that they opened are read as a history of pledges is."""
BROWSING_FEATURES = [*OWN_FEATURES, *ALIKE_FEATURES]

MOST_ALIKE = 8
FREE_IMPRESSIONS, MOST_IGNORED, IGNORED_HALF_LIFE = 2.0, 15.0, 7 * DAY
SESSION_PROJECTS = 8  # a longer session is cut up, so that views close in time link

_UNSEEN, _OPENED, _DROPPED = range(3)


@kernel()
def _own_features(
    events: Events, now: float, backed: Rows, times: Doubles, index_of: Rows, count: int
) -> tuple[Rows, Floats, Rows, Doubles]:
    """The candidates concerned with their features; and the latest opened project rows with their times."""
    rows = np.unique(events["project"])
    values, latest = np.zeros((len(rows), OWN), np.float32), np.full(len(rows), -np.inf)
    states, has_follow = np.full(len(rows), _UNSEEN), np.zeros(len(rows), np.bool_)
    pledged_at, opened, rank, alike = -np.inf, 0, 0, np.zeros(len(rows), np.bool_)
    for time in times:
        pledged_at = time if pledged_at < time <= now else pledged_at
    visit_start = np.inf
    for at in range(len(events) - 1, -1, -1):
        row, kind, time = events[at].project, events[at].kind, events[at].micros / 1e6
        slot, age = np.searchsorted(rows, row), max(now - time, 0.0)
        own = values[slot]
        if kind == IMPRESSION:  # only those since they last opened it
            own[IGNORED] += np.exp2(-age / IGNORED_HALF_LIFE) * (states[slot] != _OPENED)
            continue
        opened += 1
        visit_start = time if opened == 1 or visit_start - time < VISIT_GAP else visit_start
        if kind in (FOLLOW, UNFOLLOW) and not has_follow[slot]:
            has_follow[slot], own[FOLLOWED] = True, kind == FOLLOW
        if states[slot] == _UNSEEN:
            place = np.searchsorted(backed, row)
            is_backed = place < len(backed) and backed[place] == row
            states[slot] = _DROPPED if is_backed or kind == UNFOLLOW else _OPENED
            if states[slot] == _OPENED:
                own[OPENED], own[RANK], own[AGE] = np.log(count + 1), np.log1p(rank), np.log1p(age / 600)
                own[JUST_NOW], own[THIS_VISIT] = np.exp(-age / 180), visit_start == time
                own[PASSED], own[BEGUN_LAST] = time < pledged_at, kind == CHECKOUT
                latest[slot], alike[slot], rank = time, rank < MOST_ALIKE, rank + 1
        if states[slot] == _OPENED:
            own[OFTEN] += FAMILY_OF[kind] != INTENTS
            own[BEGUN] = max(own[BEGUN], kind == CHECKOUT)
    for slot in range(len(rows)):
        own = values[slot]
        own[AMONG], own[OFTEN] = np.log1p(opened) * (states[slot] == _OPENED), np.log(max(own[OFTEN], 1))
        own[IGNORED] = -min(max(own[IGNORED] - FREE_IMPRESSIONS, 0), MOST_IGNORED)
    kept = np.flatnonzero(index_of[rows] >= 0)
    return index_of[rows[kept]], values[kept], rows[alike], latest[alike]


def own_features(history: History, index_of: Rows, count: int) -> tuple[Rows, Floats, History]:
    """Candidate indices, their `OWN_FEATURES`, and what the person opened as a history. It has browsing."""
    assert history.browsing
    (events, now), backed = history.browsing, (history.project_rows, history.times)
    indices, values, rows, times = _own_features(events, now, *backed, index_of, count)
    return indices, values, History(UNKNOWN, rows, times, UNKNOWN)


def session_edges(log: InteractionLog) -> Edges:
    """What was opened together. A person's project counts once, however often they return to it."""
    kept = ~np.isin(log.events["kind"], (IMPRESSION, UNFOLLOW))
    people, events = log.person_rows[kept], log.events[kept]
    firsts = np.unique(people.astype(np.int64) << 32 | events["project"], return_index=True)[1]
    order = firsts[np.lexsort((firsts, people[firsts]))]
    people, rows, times = people[order], events["project"][order], events["micros"][order] / 1e6
    is_start = (np.diff(people, prepend=UNKNOWN) != 0) | (np.diff(times, prepend=0.0) >= VISIT_GAP)
    places = np.arange(len(rows)) - np.flatnonzero(is_start)[np.cumsum(is_start) - 1]
    sessions = (np.cumsum(places % SESSION_PROJECTS == 0) - 1).astype(np.int32)
    return Edges.of(sessions, rows, times, int(sessions.max(initial=-1)) + 1)
