"""Whether a new fit may replace the active one.

Two snapshots' validation figures come from different cases, so they cannot tell bad data from harder days.
The gate tests the new pledges instead, with the walk as a cheap model: real ones follow a pattern.
"""

from typing import NamedTuple

import numpy as np

from app.data.dataset import Dataset, Edges, RowMaps
from app.data.history import Histories
from app.data.vocabulary import Names
from app.models.personalrank.walk import WalkSystem, sum_rows
from app.models.registry import Models
from app.models.snapshot import Snapshot
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Mask, Offsets, Rows, offsets_of, owners_of, spans
from app.numerics.ranking_metrics import standard_error

LEAST_NEW_SHARE = 0.1  # of all pledges; fewer do little harm, and are not tested
LEAST_CASES, MOST_CASES = 50, 384
HELD_OUT_OWNERS = 0.5  # at most, so that the others still link the projects
DAMPING, TOLERANCE = 0.5, 1e-2  # a short walk, roughly solved, takes two or three passes
CLEAR_ERRORS = 2.0
# The new pledges' concordance as a share of the earlier ones'. Interests drift, so the second is lower.
LEAST_AMONG_ALL, LEAST_FROM_EARLIER = 0.45, 0.25
LEAST_SPREAD = 0.02  # the same for the spread of popularity
SPREAD_PROJECTS, SPREAD_PLEDGES = 50, 5  # it takes this many projects, with this many new pledges on average
OWNERS_AT_ONCE = 4_096
STANDING_SHARE = 0.9  # a refusal stands while this share of the refused pledges is still stored

REMEDY = (
    "If an import was wrong, send its pledges again with state canceled, or restore a backup, and refit. "
    "If they are real, activate this snapshot (POST /v1/snapshots/{id}/activate). "
    "Until then the active snapshot serves, and refits are refused"
)


class _Cases(NamedTuple):
    """One held-out project for each of some backers."""

    backer_rows: Rows
    project_rows: Rows


def _is_in(edges: Edges, others: Edges) -> Mask:
    """Which edges are among the others, which have the same owners."""
    found = np.empty(len(edges.project_rows), bool)
    for first in range(0, len(edges), OWNERS_AT_ONCE):
        keys, theirs = _keys(edges, first), _keys(others, first)
        found[edges.indptr[first] :][: len(keys)] = (
            np.append(theirs, -1)[np.searchsorted(theirs, keys)] == keys
        )
    return found


def _keys(edges: Edges, first: int) -> Offsets:
    """One ascending number for each edge of some owners."""
    indptr = edges.indptr[first : first + OWNERS_AT_ONCE + 1]
    owners = owners_of(indptr)
    return owners << 32 | edges.project_rows[indptr[0] : indptr[-1]]


def _hold_out(edges: Edges, allowed: Mask, random: np.random.Generator) -> _Cases:
    """Allowed edges of backers who have another. Backers are drawn by their number of such edges."""
    owners, has_several = edges.owner_rows(), np.diff(edges.indptr) > 1
    pool = np.flatnonzero(allowed & has_several[owners])
    drawn = random.choice(pool, min(len(pool), 8 * MOST_CASES), replace=False)
    firsts = np.sort(np.unique(owners[drawn], return_index=True)[1])
    picked = drawn[firsts[: min(MOST_CASES, int(HELD_OUT_OWNERS * has_several.sum()))]]
    return _Cases(owners[picked], edges.project_rows[picked])


def _walk_scores(edges: Edges, projects: int, cases: _Cases, column_rows: Rows) -> Floats:
    """Fitted without the cases; shape (cases, columns). NaN for the rest of a backer's own projects."""
    held, owners = np.full(len(edges), UNKNOWN, np.int32), edges.owner_rows()
    held[cases.backer_rows] = cases.project_rows
    keep = held[owners] != edges.project_rows
    rest = Edges(offsets_of(owners[keep], len(edges)), edges.project_rows[keep], edges.times[keep])
    lengths, theirs = np.diff(rest.indptr)[cases.backer_rows], spans(rest.indptr, cases.backer_rows)
    rows, indptr = rest.project_rows[theirs], np.append(0, np.cumsum(lengths))
    histories = Histories(cases.backer_rows, indptr, rows, rest.times[theirs], cases.backer_rows)
    system = WalkSystem.of(rest, projects, DAMPING, TOLERANCE)
    # Where the walk does not reach, popularity stands in.
    scores = sum_rows(system, histories, column_rows)
    scores += (1e-6 * system.degree[column_rows] / system.degree.sum()).astype(np.float32)
    own = np.isin(rows, column_rows)
    scores[np.repeat(np.arange(len(lengths)), lengths)[own], np.searchsorted(column_rows, rows[own])] = np.nan
    return scores


def concordance(scores: Floats, targets: Offsets) -> Doubles:
    """For each case, how much more often than not it and another fit their own projects than each other's.

    Popularity cancels, so the mean is 0 if backers and projects were paired at random, and 1 at most.
    Two cases of one project say nothing, and a case that is comparable with few others is left out.
    """
    logs = np.log(scores[:, targets].astype(np.float64))
    gains = np.diag(logs)[:, None] - logs
    margins = gains + gains.T
    comparable = (targets != targets[:, None]) & ~np.isnan(margins)
    wins = np.where(comparable & (np.abs(margins) > 1e-4), np.sign(margins), 0.0).sum(axis=1)
    pairs = comparable.sum(axis=1)
    return np.asarray((wins / np.maximum(pairs, 1))[2 * pairs >= len(targets)])


class _Estimate(NamedTuple):
    mean: float
    margin: float

    def is_below(self, share: float, other: "_Estimate") -> bool:
        return self.mean + self.margin < share * max(other.mean - other.margin, 0.0)


def _predictability(edges: Edges, projects: int, cases: _Cases) -> _Estimate:
    """The cases' concordance under a walk over `edges`. With too few of them it could be anything."""
    if len(cases.backer_rows) >= LEAST_CASES:
        columns, targets = np.unique(cases.project_rows, return_inverse=True)
        values = concordance(_walk_scores(edges, projects, cases, columns), targets)
        if len(values) >= LEAST_CASES:  # each pair counts in two cases, which doubles the error
            return _Estimate(float(values.mean()), CLEAR_ERRORS * 2 * standard_error(values))
    return _Estimate(0.0, np.inf)


def _is_flat(added: Offsets, earlier: Offsets) -> bool:
    """Whether projects got equal numbers of new pledges but for chance, though their earlier ones differ."""
    both = (added > 0) & (earlier > 0)
    if both.sum() < SPREAD_PROJECTS or added[both].mean() < SPREAD_PLEDGES:
        return False
    new, old = ((one.var() - one.mean()) / one.mean() ** 2 for one in (added[both], earlier[both]))
    return bool(old > 0.5 and new < LEAST_SPREAD * old)


def fault_in_pledges(before: Edges, after: Edges, projects: int) -> str | None:
    """What is wrong with the edges that `after` adds. Both have the same rows."""
    is_new, random = ~_is_in(after, before), np.random.default_rng(0)
    if not is_new.any() or is_new.mean() < LEAST_NEW_SHARE:
        return None
    subject = f"the {is_new.sum():,} pledges since the active snapshot ({is_new.mean():.0%} of all)"
    earlier = np.bincount(before.project_rows, minlength=projects)
    usual = _predictability(before, projects, _hold_out(before, np.ones(len(before.times), bool), random))
    is_known = (earlier[after.project_rows] > 0) & (np.diff(before.indptr)[after.owner_rows()] > 0)
    for edges, allowed, share, fault in (
        (after, is_new, LEAST_AMONG_ALL, "pair backers with projects as if at random"),
        (before, is_new & is_known, LEAST_FROM_EARLIER, "do not fit their backers, as if ids were mixed up"),
    ):
        if usual.mean > usual.margin:
            found = _predictability(edges, projects, _hold_out(after, allowed, random))
            if found.is_below(share, usual):
                figures = f"{found.mean:.2f}, where chance is 0 and the earlier ones have {usual.mean:.2f}"
                return f"{subject} {fault}: their concordance is {figures}"
    if _is_flat(np.bincount(after.project_rows[is_new], minlength=projects), earlier):
        return f"{subject} are spread evenly over the projects, as if drawn at random"
    return None


def _edges_in(snapshot: Snapshot, rows: RowMaps, names: Names) -> Edges:
    """Its edges in the rows of `names`."""
    backed = snapshot.backed
    projects, owners = rows.projects[backed.project_rows], np.repeat(rows.backers, np.diff(backed.indptr))
    owners[projects == UNKNOWN] = UNKNOWN
    return Edges.of(owners, projects, backed.times, len(names.backers))


def fault_in_models(models: Models) -> str | None:
    ranker = models.ranker
    tables = (
        models.walk,
        ranker.groups.peer_walk,
        ranker.fitted.cooccurrence,
        ranker.fitted.group_cooccurrence,
    )
    weights = [sum(theirs.values()) for theirs in (*ranker.weights.values(), models.audience.weights)]
    is_finite = np.isfinite([table.values.sum() for table in tables] + weights).all()
    return None if is_finite else "its tables or weights have values that are not finite"


def regression(
    dataset: Dataset, names: Names, active: Snapshot, rows: RowMaps, refused: Snapshot | None
) -> str | None:
    """Why a fit to `dataset` must not replace the active snapshot, whose `rows` in it are given.

    `refused` is the latest snapshot if its pledges were refused. Later real pledges must not dilute them.
    """
    before = _edges_in(active, rows, names)
    fault = fault_in_pledges(before, dataset.backed, len(dataset.projects))
    if refused and not fault:
        theirs = _edges_in(refused, refused.rows_in(names), names)
        is_old = _is_in(theirs, before)
        stored = _is_in(theirs, dataset.backed)[~is_old].sum()
        if stored > STANDING_SHARE * (len(refused.backed.times) - is_old.sum()):
            fault = "the pledges for which the last refit was refused are still stored"
    return fault and f"{fault}. {REMEDY}"
