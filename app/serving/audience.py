"""The backers most likely to back a project."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from app.data.dataset import Edges
from app.domain.rows import ERASED_PREFIX
from app.models.audience import AudienceModel
from app.numerics.arrays import UNKNOWN, Floats, joined
from app.serving.history_store import NO_ROWS
from app.serving.scoring import project_row
from app.serving.view import RequestContext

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


def audience(context: RequestContext, project_id: str, limit: int) -> tuple[str, list[Prospect]]:
    """The source, and the best backers: none who backed, own or dismissed it, opted out or were erased."""
    view, state, _ = context
    row, backer_store, snapshot = project_row(context, project_id), view.backer_store, view.snapshot
    projects, fitted = state.candidates.projects, len(snapshot.backed)
    changed, opted_out = sorted(backer_store.backed.changes.copy()), backer_store.opted_out.copy()
    changed_rows = [snapshot.names.backers.row(backer_id) for backer_id in changed]
    # A changed history stands in for the snapshot's. One who opted out says nothing about others either.
    hidden = np.zeros(fitted + 1, bool)  # the last entry is for UNKNOWN
    hidden[[*changed_rows, *map(snapshot.names.backers.row, opted_out)]] = True
    parts = [(snapshot.backed, hidden[:fitted])]
    if changed:
        pairs = zip(changed, changed_rows, strict=True)
        rows, times = zip(*(backer_store.backed.of(*pair, len(projects)) for pair in pairs), strict=True)
        refusals = np.array([backer_id in opted_out for backer_id in changed])
        parts.append((Edges(*joined(rows), np.concatenate(times)), refusals))
    model = snapshot.models.audience if snapshot.models else AudienceModel()
    source, scores = model.scores(parts, projects, row, context.now, state.candidates.texts)

    def is_eligible(backer_id: str) -> bool:
        creator = view.catalogue.creators.row(backer_id)
        owns = creator != UNKNOWN and creator == projects.creator[row]
        dismissed = row in backer_store.dismissed.get(backer_id, NO_ROWS)
        return not (owns or dismissed or backer_id.startswith(ERASED_PREFIX))

    def id_at(index: int) -> str:
        return snapshot.names.backers.id(index) if index < fitted else changed[index - fitted]

    ranked = (Prospect(id_at(index), float(scores[index])) for index in _best_first(scores))
    return source, list(islice((one for one in ranked if is_eligible(one.backer_id)), limit))


class AudienceSummary(NamedTuple):
    source: str
    size: int
    categories: dict[str, int]
    locations: dict[str, int]


def audience_summary(context: RequestContext, project_id: str) -> AudienceSummary:
    """Where the best prospects live and what they back, with nobody named."""
    view, state, _ = context
    source, prospects = audience(context, project_id, SUMMARISED)
    categories, places = Counter[int](), Counter[int]()
    for prospect in prospects:
        history = view.backer_store.profile(prospect.backer_id, state).history
        categories.update(set(state.candidates.projects.category[history.project_rows].tolist()))
        places[history.location] += 1

    def largest(counts: Counter[int], vocabulary: str) -> dict[str, int]:
        name, top = view.catalogue.vocabularies[vocabulary].id, counts.most_common(10)
        return {name(code): count for code, count in top if code != UNKNOWN and count >= SMALLEST_SEGMENT}

    segments = largest(categories, "categories"), largest(places, "places")
    return AudienceSummary(source, len(prospects), *segments)
