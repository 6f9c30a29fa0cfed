"""The backers most likely to back a project."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from app.domain.rows import ERASED_PREFIX
from app.models.arrays import UNKNOWN, Floats, joined
from app.models.audiences import Affinity
from app.models.dataset import Edges
from app.services.lists.asking import project_row
from app.services.view.histories import NO_ROWS
from app.services.view.view import Moment

SUMMARISED = 1_000
SMALLEST_SEGMENT = 5  # fewer backers than this could be recognised


class Prospect(NamedTuple):
    backer_id: str
    score: float


def _best_first(scores: Floats) -> Iterator[int]:
    """Sorts only as many of the positive scores as are asked for."""
    ceiling, size = np.inf, 2 * SUMMARISED
    while len(rest := scores[(scores > 0) & (scores < ceiling)]):
        floor = np.partition(rest, -size)[-size] if len(rest) > size else rest.min()
        band = np.flatnonzero((scores >= floor) & (scores < ceiling))
        yield from band[np.argsort(-scores[band], kind="stable")].tolist()
        ceiling, size = floor, size * 4


def audience(at: Moment, project_id: str, limit: int) -> tuple[str, list[Prospect]]:
    """The source, and the best backers: none who backed, own or dismissed it, opted out or were erased."""
    view, frame, _ = at
    row, people, snapshot = project_row(at, project_id), view.people, view.snapshot
    affinity = Affinity.of(snapshot.walk, frame.board.projects, row, int(frame.selector.position_of[row]))
    scores = fitted = affinity.scores(snapshot.backed, at.now)
    if changed := sorted(people.backed.changes.copy()):
        changed_rows = np.array([snapshot.names.backers.row(backer_id) for backer_id in changed], np.int32)
        fitted[changed_rows[changed_rows != UNKNOWN]] = 0.0
        pairs = zip(changed, changed_rows.tolist(), strict=True)
        rows, times = zip(*(people.backed.of(*pair, len(affinity.weights)) for pair in pairs), strict=True)
        scores = np.append(fitted, affinity.scores(Edges(*joined(rows), np.concatenate(times)), at.now))

    def may_ask(backer_id: str) -> bool:
        creator = view.catalogue.creators.row(backer_id)
        owns = creator != UNKNOWN and creator == frame.board.projects.creator[row]
        refuses = backer_id in people.opted_out or row in people.dismissed.get(backer_id, NO_ROWS)
        return not (owns or refuses or backer_id.startswith(ERASED_PREFIX))

    ranked = (
        Prospect(
            snapshot.names.backers.id(place) if place < len(fitted) else changed[place - len(fitted)],
            float(scores[place]),
        )
        for place in _best_first(scores)
    )
    return affinity.source, list(
        islice((prospect for prospect in ranked if may_ask(prospect.backer_id)), limit)
    )


class AudienceSummary(NamedTuple):
    source: str
    size: int
    categories: dict[str, int]
    locations: dict[str, int]


def audience_summary(at: Moment, project_id: str) -> AudienceSummary:
    """Where the best prospects live and what they back, with nobody named."""
    view, frame, _ = at
    source, prospects = audience(at, project_id, SUMMARISED)
    categories, places = Counter[int](), Counter[int]()
    for prospect in prospects:
        taste = view.people.person(prospect.backer_id, frame).taste
        categories.update(set(frame.board.projects.category[taste.project_rows].tolist()))
        places[taste.location] += 1
    named = [
        {
            names.id(code): count
            for code, count in counts.most_common(10)
            if code != UNKNOWN and count >= SMALLEST_SEGMENT
        }
        for counts, names in ((categories, view.catalogue.categories), (places, view.catalogue.places))
    ]
    return AudienceSummary(source, len(prospects), *named)
