"""What says that a backer will back one project soon: how often they come, how much they pick, and the fit.

All of it is counted from the histories when it is asked for, so the latest pledges count, and a project
needs no place in any fitted matrix.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.data.dataset import Edges, Projects
from app.data.text.index import TextIndex
from app.data.visits import VISIT_GAP
from app.models.ranker.text_features import CHANCE
from app.models.similar import CLOSE_COSINE, METADATA_WEIGHTS, TEXT_WEIGHT, shared_metadata
from app.models.text.similarity import to_projects
from app.numerics.arrays import Doubles, Floats, Mask, Offsets, Rows, kernel, spans


class AudienceFeature(NamedTuple):
    name: str
    prior: float  # learning is regularised toward it
    untimed_prior: float  # where pledges have no times
    least: float = -np.inf  # whatever the data says


FEATURES = (
    # The log of the backer's decayed visits at each of HALF_LIVES, each counting as size^SIZE_POWER.
    AudienceFeature("activity_short", 0.1, 0.0),
    AudienceFeature("activity_medium", 1.1, 0.0, 0.0),
    AudienceFeature("activity_long", 0.15, 0.0, 0.0),
    AudienceFeature("visits", 0.1, 0.0),  # the same at the middle half-life, whatever their sizes
    AudienceFeature("last_visit_size", 0.15, 0.0),
    AudienceFeature("in_visit", 0.3, 0.0),  # 1 just after a pledge, and halved by each VISIT_GAP
    # The log of the share of its backers who came since their last visit.
    AudienceFeature("unseen", 0.1, 0.0),
    AudienceFeature("history_size", 0.0, 0.8),
    AudienceFeature("mainstream", -0.1, 0.0),  # the mean log of their projects' numbers of backers
    AudienceFeature("co_backing", 0.3, 1.0, 0.0),  # the log of their projects' mean lift
    AudienceFeature("recent_co_backing", 0.1, 0.0, 0.0),  # the same, with their latest projects counting most
    # The logs of the mean lifts by shared metadata.
    *(AudienceFeature(kind, 0.05, 0.3, 0.0) for kind in METADATA_WEIGHTS),
    AudienceFeature("text", 0.2, 0.4, 0.1),  # and by the squared cosine of their content
)
HALF_LIVES = (1 / 8, 1.0, 16.0)  # in units of the platform's time scale
SIZE_POWER = 0.6  # one huge visit promises less than as many pledges over several
IDLE_WEIGHT = 0.1  # of a long-idle backer, where one fresh visit weighs 1
PSEUDO_BACKERS = 3.0  # added to a project's, so that chance is no evidence
LEAST_LIFT = 0.1
NO_AGE = 2.0**33  # seconds; it stands for a pledge with no time
MOST_BACKERS = 5_000  # of the project, whose other pledges are counted


@kernel()
def _add_counts(project_rows: Rows, counts: Doubles) -> None:
    """As `np.bincount`, without its copy of the rows."""
    for row in project_rows:
        counts[np.uint32(row)] += 1.0


def _count_backers(histories: Edges, hidden: Mask, project_row: int, counts: Doubles) -> Doubles:
    """Add each project's backers to counts[0], and the walk's step from `project_row` to counts[1].

    Gives the times at which that project was backed.
    """
    indptr, rows, projects = histories.indptr, histories.project_rows, counts.shape[1]
    _add_counts(rows, counts[0])
    counts[0] -= np.bincount(rows[spans(indptr, np.flatnonzero(hidden).astype(np.int32))], minlength=projects)
    found = np.flatnonzero(rows == project_row)
    found = found[:: (stride := len(found) // MOST_BACKERS + 1)]
    owners = (np.searchsorted(indptr, found, side="right") - 1).astype(np.int32)
    found, owners = found[~hidden[owners]], owners[~hidden[owners]]
    sizes = indptr[owners + 1] - indptr[owners]
    counts[1] += np.bincount(rows[spans(indptr, owners)], np.repeat(stride / sizes, sizes), projects)
    return histories.times[found]


class Affinity(NamedTuple):
    """What each project in a history says about backing one project. A lift of 1 is what chance gives."""

    project_row: int
    has_walk: bool  # some backer of the project has backed another
    table: Floats  # (projects, 6): the log of its backers; its lift by co-backing, each metadata and text
    rough: Floats  # (projects,) one weight for all that, for choosing a shortlist
    times: Doubles  # ascending: when the project was backed

    @classmethod
    def of(
        cls,
        parts: Sequence[tuple[Edges, Mask]],
        projects: Projects,
        project_row: int,
        texts: TextIndex | None = None,
    ) -> "Affinity":
        """`parts` are the histories, each with a mask of the backers who are not to count."""
        backers, steps = counts = np.zeros((2, len(projects)))
        times = np.concatenate([_count_backers(*part, project_row, counts) for part in parts])
        steps[project_row], total = 0.0, max(backers.sum(), 1.0)
        table, linked = np.empty((len(projects), 3 + len(METADATA_WEIGHTS)), np.float32), steps.sum()
        table[:, 0] = np.log1p(backers)
        # With few links to go on, every lift is near 1.
        table[:, 1] = (steps * total / (backers + PSEUDO_BACKERS) + 0.5) / (linked + 0.5)
        related = np.zeros(len(projects), np.float32)
        for column, shared in enumerate(shared_metadata(projects, project_row, slice(None)).values(), 2):
            share = backers[same := shared > 0].sum() / total
            table[:, column] = same / np.float32(max(share, 0.01)) if share else 1.0
            related += shared
        table[:, -1], (cosines, is_compared) = 1.0, to_projects(texts, len(projects), project_row)
        cosines[project_row] = 0.0
        if usual := backers @ cosines**2 / max(float(backers @ is_compared), 1.0):
            table[is_compared, -1] = (cosines[is_compared] ** 2 + CHANCE) / (usual + CHANCE)
            nearest = cosines.max(initial=CLOSE_COSINE, where=backers > 0)
            related += TEXT_WEIGHT * np.minimum(cosines / nearest, 1) ** 2
        if linked:
            rough = table[:, 1] + related + np.float32(0.3)
        else:  # only those who backed something like it, if anybody did
            rough = (
                related if backers @ related > backers[project_row] * related[project_row] else related + 1
            )
        return cls(project_row, bool(linked), table, rough, np.sort(times[~np.isnan(times)]))


@kernel()
def _rough_scores(
    indptr: Offsets, project_rows: Rows, times: Doubles, weights: Floats, now: float, time_scale: float
) -> Floats:
    scores = np.zeros(len(indptr) - 1, np.float32)
    for owner in range(len(scores)):
        total, latest = np.float32(0), -np.inf
        for edge in range(np.uint64(indptr[owner]), np.uint64(indptr[owner + 1])):
            total += weights[np.uint32(project_rows[edge])]
            latest = times[edge] if times[edge] > latest else latest
        idle = max(now - latest, 0.0) / time_scale
        scores[owner] = total * (0.3 * IDLE_WEIGHT + 1 / (1 + idle)) if total > 0 else 0.0
    return scores


def rough_scores(
    histories: Edges, weights: Floats, project_row: int, now: float, time_scale: float
) -> Floats:
    """Each history's sum of weights, falling with the time since its last pledge. 0 if it has the project."""
    weights = weights.copy()
    weights[project_row] = -np.inf
    return _rough_scores(histories.indptr, histories.project_rows, histories.times, weights, now, time_scale)


@kernel()
def _visit_sums(indptr: Offsets, ages: Doubles, time_scale: float, out: Doubles) -> None:
    """Each owner's activity at each half-life, visits, and last visit's size. Their ages are ascending."""
    for owner in range(len(out)):
        first, stop = indptr[owner], indptr[owner + 1]
        for edge in range(indptr[owner], stop):
            if ages[edge] < NO_AGE and (edge + 1 == stop or ages[edge + 1] - ages[edge] >= VISIT_GAP):
                size, age = edge + 1.0 - first, ages[first] / time_scale
                worth = size**SIZE_POWER if size > 1 else 1.0
                for scale in range(len(HALF_LIVES)):
                    if age < 20 * HALF_LIVES[scale]:
                        out[owner, scale] += worth * np.exp2(-age / HALF_LIVES[scale])
                out[owner, -2] += np.exp2(-age) if age < 20 else 0.0
                out[owner, -1] = size if first == indptr[owner] else out[owner, -1]
                first = edge + 1


@kernel()
def _lift_sums(
    indptr: Offsets, project_rows: Rows, ages: Doubles, idle: Doubles, table: Floats, out: Doubles
) -> None:
    """Each owner's sums of the table's columns, of recency weights, and of co-backing lift by those."""
    for owner in range(len(out)):
        for edge in range(indptr[owner], indptr[owner + 1]):
            for column in range(table.shape[1]):
                out[owner, column] += table[project_rows[edge], column]
            if not np.isnan(ages[edge]):
                weight = 1 / (1 + ages[edge] - idle[owner])
                out[owner, -2] += weight
                out[owner, -1] += weight * table[project_rows[edge], 1]


def audience_features(
    histories: Edges, owner_rows: Rows, affinity: Affinity, now: float, time_scale: float
) -> Floats:
    """Shape (owners, FEATURES). Each of these owners must have a history."""
    sizes = histories.indptr[owner_rows + 1] - histories.indptr[owner_rows]
    edges, indptr = spans(histories.indptr, owner_rows.astype(np.int32)), np.append(0, np.cumsum(sizes))
    ages = np.clip(now - histories.times[edges], 0.0, NO_AGE)
    apart = np.repeat(np.arange(len(sizes)) * 2 * NO_AGE, sizes)  # so that one sort orders each owner's ages
    ascending = np.sort(np.fmin(ages, NO_AGE) + apart) - apart
    idle, table = ascending[indptr[:-1]], affinity.table
    visits, sums = np.zeros((len(sizes), len(HALF_LIVES) + 2)), np.zeros((len(sizes), table.shape[1] + 2))
    _visit_sums(indptr, ascending, time_scale, visits)
    _lift_sums(indptr, histories.project_rows[edges], ages / time_scale, idle / time_scale, table, sums)
    log_backers, co_backing, *metadata, recent_size, recent_co_backing = sums.T
    unseen = len(affinity.times) - np.searchsorted(affinity.times, now - idle - 0.01)  # despite rounding

    def log_mean(lifts: Doubles, count: Doubles | Offsets) -> Doubles:
        return np.asarray(np.log((lifts + 1) / (count + 1) + LEAST_LIFT))

    columns = (
        np.log(visits[:, :-1] + IDLE_WEIGHT),
        np.log(np.maximum(visits[:, -1], 1.0)),
        np.exp2(-idle / VISIT_GAP),
        np.log((unseen + 1) / (len(affinity.times) + 1)),
        np.log(sizes),
        log_backers / sizes,
        log_mean(co_backing, sizes),
        log_mean(recent_co_backing, recent_size),
        *(log_mean(lifts, sizes) for lifts in metadata),
    )
    return np.column_stack(columns).astype(np.float32)
