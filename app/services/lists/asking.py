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
from app.services.view.catalogue import Frame
from app.services.view.histories import NO_ROWS, NO_TIMES
from app.services.view.people import Person
from app.services.view.view import View


class Scored(NamedTuple):
    view: View
    frame: Frame
    now: float
    model: str
    scores: Floats | None  # None: the model knows nothing of the caller
    floor: float
    eligible: Mask  # the request's own copy
    explain: Callable[[Rows], list[list[Reason]]]
    members: tuple[int, int] | None = None  # how many there are, and how many had a history


def rows_of(view: View, frame: Frame, project_ids: Iterable[str]) -> Rows:
    """Of those that the frame knows; distinct and ascending."""
    rows = np.unique(np.fromiter(map(view.catalogue.ids.row, project_ids), np.int32))
    return rows[(rows != UNKNOWN) & (rows < len(frame.board.projects))]


def bar(frame: Frame, eligible: Mask, project_rows: Rows) -> None:
    position_of = frame.selector.position_of
    positions = position_of[project_rows[project_rows < len(position_of)]]
    eligible[positions[positions != UNKNOWN]] = False


def _eligible_for(view: View, frame: Frame, now: float, backer_id: str, person: Person) -> Mask:
    eligible = frame.selector.eligible(now, person.backed_rows, person.creator)
    if (dismissed := view.people.dismissed.get(backer_id)) is not None:
        bar(frame, eligible, dismissed)
    return eligible


def for_taste(view: View, frame: Frame, now: float, model: str, taste: Taste, eligible: Mask) -> Scored:
    scorer = frame.scorers[model]
    explain = partial(scorer.backer_reasons, taste)
    return Scored(view, frame, now, model, scorer.backer(taste), scorer.floor, eligible, explain)


def for_backer(view: View, frame: Frame, now: float, model: str, backer_id: str) -> Scored:
    person = view.people.person(backer_id, frame)
    return for_taste(view, frame, now, model, person.taste, _eligible_for(view, frame, now, backer_id, person))


def for_visitor(view: View, frame: Frame, now: float, model: str, viewed: Collection[str], place: str | None) -> Scored:
    """What they viewed stands in for pledges made just now, and is left out likewise."""
    rows = rows_of(view, frame, viewed)
    home = UNKNOWN if place is None else view.catalogue.places.row(place)
    taste = Taste(UNKNOWN, rows, np.full(len(rows), frame.board.now), home)
    return for_taste(view, frame, now, model, taste, frame.selector.eligible(now, rows))


def for_group(
    view: View,
    frame: Frame,
    now: float,
    model: str,
    group: str | Collection[str],
    aggregation: Aggregation = "product",
    exclude_backed: ExcludeBacked = "all",
) -> Scored:
    """`group` is a stored group's id, or the members' ids."""
    member_ids, chosen, times = view.people.group(group, frame) if isinstance(group, str) else (group, NO_ROWS, NO_TIMES)
    people = [view.people.person(member_id, frame) for member_id in sorted(set(member_ids))]
    barred = [(person.backed_rows, person.creator) for person in people]
    eligible = frame.selector.eligible_for_group(now, chosen, barred, exclude_backed)
    party = Party([person.taste for person in people if len(person.taste.project_rows)], chosen, times, aggregation)
    scorer = frame.scorers[model]
    scores = scorer.group(party) if party.members or len(chosen) or model == "trending" else None
    explain = partial(scorer.group_reasons, party)
    return Scored(view, frame, now, model, scores, scorer.floor, eligible, explain, (len(people), len(party.members)))


def project_row(view: View, frame: Frame, project_id: str) -> int:
    row = view.catalogue.ids.row(project_id)
    if not 0 <= row < len(frame.board.projects):
        raise NotFoundError("no project has this id")
    return row


def for_project(view: View, frame: Frame, now: float, project_id: str, viewer_id: str | None) -> Scored:
    """Open campaigns like this one. A viewer changes what is eligible, not the order."""
    row, models = project_row(view, frame, project_id), view.snapshot.models
    likeness = Likeness(models and models.walk, frame.board, row)
    if viewer_id is None:
        eligible = frame.selector.eligible(now, NO_ROWS)
    else:
        eligible = _eligible_for(view, frame, now, viewer_id, view.people.person(viewer_id, frame))
    bar(frame, eligible, np.array([row], np.int32))
    return Scored(view, frame, now, "similar", likeness.scores, 0.0, eligible, likeness.reasons)
