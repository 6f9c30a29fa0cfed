"""From who is asking to scores and eligibility. `cutting.py` turns those into a list."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from app.domain.errors import NotFoundError
from app.models.arrays import UNKNOWN, Floats, Mask, Rows
from app.models.neighbours import Likeness
from app.models.scoring import Aggregation, Party, Reason, Taste
from app.models.selection import ExcludeBacked
from app.services.view.histories import NO_ROWS, NO_TIMES
from app.services.view.view import Moment


class Scored(NamedTuple):
    at: Moment
    model: str
    scores: Floats | None  # None: the model knows nothing of the caller
    floor: float
    eligible: Mask  # the request's own copy
    explain: Callable[[Rows], list[list[Reason]]]
    members: tuple[int, int] | None = None  # how many there are, and how many had a history


def rows_of(at: Moment, project_ids: Iterable[str]) -> Rows:
    """Of those that the frame knows; distinct and ascending."""
    rows = set(map(at.view.catalogue.ids.row, project_ids))
    known = len(at.frame.board.projects)
    return np.array(sorted(row for row in rows if 0 <= row < known), np.int32)


def project_row(at: Moment, project_id: str) -> int:
    if not len(rows := rows_of(at, [project_id])):
        raise NotFoundError("no project has this id")
    return int(rows[0])


def for_taste(at: Moment, model: str, taste: Taste, eligible: Mask) -> Scored:
    scorer = at.frame.scorers[model]
    return Scored(
        at, model, scorer.backer(taste), scorer.floor, eligible, partial(scorer.backer_reasons, taste)
    )


def for_backer(at: Moment, model: str, backer_id: str) -> Scored:
    person = at.view.people.person(backer_id, at.frame)
    return for_taste(
        at, model, person.taste, at.frame.selector.eligible(at.now, person.barred_rows, person.creator)
    )


def for_visitor(at: Moment, model: str, viewed: Collection[str], place: str | None) -> Scored:
    """What they viewed stands in for pledges made just now, and is left out likewise."""
    rows = rows_of(at, viewed)
    home = UNKNOWN if place is None else at.view.catalogue.places.row(place)
    taste = Taste(UNKNOWN, rows, np.full(len(rows), at.frame.board.now), home)
    return for_taste(at, model, taste, at.frame.selector.eligible(at.now, rows))


def for_group(
    at: Moment,
    model: str,
    group: str | Collection[str],
    aggregation: Aggregation = "product",
    exclude_backed: ExcludeBacked = "all",
) -> Scored:
    """`group` is a stored group's id, or the members' ids."""
    known, frame = at.view.people, at.frame
    member_ids, chosen, times = (
        known.group(group, frame) if isinstance(group, str) else (group, NO_ROWS, NO_TIMES)
    )
    tastes, members = known.crowd(sorted(set(member_ids)), frame, dismissals=False)
    eligible = frame.selector.eligible_for_group(at.now, chosen, members, exclude_backed)
    party = Party(tastes.with_history(), chosen, times, aggregation)
    scorer = frame.scorers[model]
    scores = scorer.group(party) if party.members or len(chosen) else None
    explain = partial(scorer.group_reasons, party)
    return Scored(at, model, scores, scorer.floor, eligible, explain, (len(tastes), len(party.members)))


def for_project(at: Moment, project_id: str, viewer_id: str | None) -> Scored:
    """Open campaigns like this one. A viewer changes what is eligible, not the order."""
    row, frame = project_row(at, project_id), at.frame
    likeness = Likeness(at.view.snapshot.walk, frame.board, row)
    if viewer_id is None:
        eligible = frame.selector.eligible(at.now, NO_ROWS)
    else:
        viewer = at.view.people.person(viewer_id, frame)
        eligible = frame.selector.eligible(at.now, viewer.barred_rows, viewer.creator)
    frame.selector.strike(eligible, np.array([row], np.int32))
    return Scored(at, "similar", likeness.scores, 0.0, eligible, likeness.reasons)
