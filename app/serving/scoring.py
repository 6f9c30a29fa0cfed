"""Scores and eligibility for a backer, visitor, group or project. `postprocess.py` makes them a list."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from app.data.history import Aggregation, GroupQuery, History
from app.data.selection import DEPTHS, Selector
from app.domain.errors import NotFoundError
from app.domain.options import ExcludeBacked
from app.models.scorer import Reason
from app.models.similar import SimilarProjects
from app.numerics.arrays import DAY, UNKNOWN, Floats, Mask, Rows
from app.serving.amendments import known_group, known_history
from app.serving.backer_store import NOBODY, BackerProfile
from app.serving.history_store import NO_ROWS, NO_TIMES
from app.serving.shortlisting import shortlisted
from app.serving.view import RequestContext

FOLLOWED = "followed"


class Caller(NamedTuple):
    """Whom a list is for: a backer, a group, or else a visitor."""

    backer_id: str | None = None
    group: str | Collection[str] | None = None  # a stored group's id, or the members' ids
    viewed: Collection[str] = ()
    home: str | None = None
    similar_to: str | None = None  # the project whose neighbours they want, in place of their own list


ANYONE = Caller()


class Shortlisted(NamedTuple):
    """Says that a `Scored`'s arrays cover only a shortlist."""

    selector: Selector
    bar: float  # what the other candidates may score
    again: Callable[[int], "Scored"]  # at that attempt


class Scored(NamedTuple):
    context: RequestContext
    model: str
    scores: Floats | None  # None: the model knows nothing of the caller
    floor: float
    eligible: Mask  # the request's own copy
    explain: Callable[[Rows], list[list[Reason]]]
    members: tuple[int, int] | None = None  # how many there are, and how many had a history
    adjusted_fallback: Floats | None = None
    boosted: Mask | None = None
    shortlisted: Shortlisted | None = None

    @property
    def selector(self) -> Selector:
        return self.context.state.selector if self.shortlisted is None else self.shortlisted.selector

    def at(self, attempt: int) -> "Scored":
        """After the first, with a longer shortlist, or in the end with every candidate."""
        return self.shortlisted.again(attempt) if attempt and self.shortlisted else self

    def whole(self) -> "Scored":
        return self.at(len(DEPTHS))

    def fallback(self) -> Floats:
        if self.adjusted_fallback is not None:
            return self.adjusted_fallback
        scores = (state := self.context.state).scorers.fallback(self.model).scores
        return state.padded(scores) if state.is_amended else scores

    def among(self, mask: Mask) -> "Scored":
        """`mask` covers every candidate."""
        eligible = self.eligible & self.selector.take(mask)
        return self._restricted(eligible, Scored.among, mask)

    def without(self, project_rows: Rows) -> "Scored":
        self.selector.exclude(eligible := self.eligible.copy(), project_rows)
        return self._restricted(eligible, Scored.without, project_rows)

    def _restricted(self, eligible: Mask, how: Callable[["Scored", Any], "Scored"], by: object) -> "Scored":
        if (some := self.shortlisted) is not None:
            again = some.again
            some = some._replace(again=lambda attempt: how(again(attempt), by))
        return Scored(*self[:4], eligible, *self[5:-1], some)

    def best(self, mask: Mask, limit: int) -> tuple[Rows, Floats, int]:
        return self.selector.best(self.scores, self.floor, self.fallback(), mask, limit)


def rows_of(context: RequestContext, project_ids: Iterable[str]) -> Rows:
    """Of those that the request's state knows; distinct and ascending."""
    rows = set(map(context.view.catalogue.ids.row, set(project_ids) - context.view.deleted_projects))
    known = len(context.state.candidates.projects)
    return np.array(sorted(row for row in rows if 0 <= row < known), np.int32)


def project_row(context: RequestContext, project_id: str) -> int:
    if not len(rows := rows_of(context, [project_id])):
        raise NotFoundError("no project has this id")
    return int(rows[0])


def eligible_for(context: RequestContext, profile: BackerProfile = NOBODY) -> Mask:
    return context.state.selector.eligible(context.now, profile.excluded_rows, profile.creator)


def for_history(
    context: RequestContext, model: str, history: History, excluded_rows: Rows, creator: int, attempt: int = 0
) -> Scored:
    _, state, now = context
    scorer, selector = state.scorers[model], state.selector
    history = known_history(state, history) if state.is_amended else history
    explain = partial(scorer.backer_reasons, history)
    if selector.retrieves and (found := shortlisted(state.scorers, selector, model, history, attempt)):
        selector, scores, fallback, bar = found
        again = partial(for_history, context, model, history, excluded_rows, creator)
        eligible, some = selector.eligible(now, excluded_rows, creator), Shortlisted(selector, bar, again)
        return Scored(context, model, scores, scorer.floor, eligible, explain, None, fallback, None, some)
    eligible, scores = selector.eligible(now, excluded_rows, creator), scorer.backer(history)
    if state.is_amended and scores is not None:
        scores = state.padded(scores, scorer.floor)
    return Scored(context, model, scores, scorer.floor, eligible, explain)


def for_backer(context: RequestContext, model: str, backer_id: str) -> Scored:
    view, state, now = context
    history = (profile := view.backer_store.profile(backer_id, state)).history
    if browsing := view.interactions.of(backer_id, len(state.selector.index_of), now):
        history = history._replace(browsing=browsing)
    return for_history(context, model, history, profile.excluded_rows, profile.creator)


def for_follower(context: RequestContext, backer_id: str, followed_rows: Rows) -> Scored:
    """Only what they follow, the nearest deadline first."""
    view, state, now = context
    eligible = eligible_for(context, view.backer_store.profile(backer_id, state))
    indices = np.flatnonzero(eligible := eligible & state.selector.mask_of(followed_rows))
    scores, closes = np.zeros(len(eligible), np.float32), state.candidates.projects.closes
    scores[indices] = DAY / (DAY + closes[state.candidates.project_rows[indices]] - now)
    return Scored(context, FOLLOWED, scores, 0.0, eligible, lambda indices: [[] for _ in indices])


def for_visitor(context: RequestContext, model: str, viewed: Collection[str], place: str | None) -> Scored:
    """What they viewed stands in for pledges made just now, and is left out likewise."""
    rows = rows_of(context, viewed)
    home = UNKNOWN if place is None else context.view.catalogue.places.row(place)
    history = History(UNKNOWN, rows, np.full(len(rows), context.state.candidates.now), home)
    return for_history(context, model, history, rows, UNKNOWN)


def for_group(
    context: RequestContext,
    model: str,
    group: str | Collection[str],
    aggregation: Aggregation = "product",
    exclude_backed: ExcludeBacked = "all",
    attempt: int = 0,
) -> Scored:
    """`group` is a stored group's id, or the members' ids."""
    store, state = context.view.backer_store, context.state
    member_ids, chosen, times = (
        store.group(group, state) if isinstance(group, str) else (group, NO_ROWS, NO_TIMES)
    )
    histories, members = store.look_up(store.distinct(member_ids), state, dismissals=False)
    eligible = state.selector.eligible_for_group(context.now, chosen, members, exclude_backed)
    query = GroupQuery(histories.with_history(), chosen, times, aggregation)
    scorer, query = state.scorers[model], known_group(state, query) if state.is_amended else query
    explain, counts = partial(scorer.group_reasons, query), (len(histories), len(query.members))
    is_known = len(query.members) or len(query.project_rows)
    if (
        is_known
        and state.selector.retrieves
        and (found := shortlisted(state.scorers, state.selector, model, query, attempt))
    ):
        selector, scores, fallback, bar = found
        again = partial(for_group, context, model, group, aggregation, exclude_backed)
        eligible, some = selector.take(eligible), Shortlisted(selector, bar, again)
        return Scored(context, model, scores, scorer.floor, eligible, explain, counts, fallback, None, some)
    scores = scorer.group(query) if is_known else None
    if state.is_amended and scores is not None:
        scores = state.padded(scores, scorer.floor)
    return Scored(context, model, scores, scorer.floor, eligible, explain, counts)


def for_project(context: RequestContext, project_id: str, viewer_id: str | None) -> Scored:
    """Open campaigns like this one. A viewer changes what is eligible, not the order."""
    row, state = project_row(context, project_id), context.state
    similar = SimilarProjects(context.view.snapshot.walk, state.candidates, row)
    viewer = NOBODY if viewer_id is None else context.view.backer_store.profile(viewer_id, state)
    eligible = eligible_for(context, viewer)
    state.selector.exclude(eligible, np.array([row], np.int32))
    return Scored(context, "similar", similar.scores, 0.0, eligible, similar.reasons)
