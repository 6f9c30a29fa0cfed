"""The three user priors (Eqs. 5.12 and 5.13), kept factored so that nothing is backers x projects.

For a backer b and a project v:

- category share: the part of b's history that is in v's category;
- creator share: the part of b's history that v's creator made;
- local share: if b and v have the same known place, the part of the backings in v's category that are local.

gamma[b, v] is their sum, scaled to a set mass over v. Where all three are 0 for every v, it is uniform.
"""

from dataclasses import dataclass

import numpy as np

from app.data.candidates import Candidates
from app.data.dataset import Dataset
from app.numerics.arrays import Doubles, Floats, Offsets, Rows, kernel

CATEGORY, CREATOR, PLACE = range(3)
PSEUDO_BACKINGS = 10.0  # pulls the local share of a thinly backed category to the platform's


@dataclass(frozen=True)
class Priors:
    """All that the priors learn from a dataset. The rest comes from the live history."""

    local_share: Floats  # (categories + 1,) the last is the platform's, for unknown and newer categories

    def local_share_of(self, categories: Rows) -> Floats:
        return self.local_share[np.minimum(categories, len(self.local_share) - 1)]


def fit_priors(dataset: Dataset) -> Priors:
    projects, backed = dataset.projects, dataset.backed
    home = np.repeat(dataset.backer_location, np.diff(backed.indptr))
    place = projects.location[backed.project_rows]
    count = len(projects)
    # By project first, which spares a look-up of the category for each backing.
    outcomes = np.bincount(backed.project_rows * 3 + (home >= 0) + (home == place), minlength=3 * count)
    away, at_home = outcomes.reshape(count, 3).T[1:] * (projects.location >= 0)
    overall = at_home.sum() / max((away + at_home).sum(), 1)
    local, total = (_sums_by_code(projects.category, part, 0)[:-1] for part in (at_home, away + at_home))
    shares = (local + PSEUDO_BACKINGS * overall) / (total + PSEUDO_BACKINGS)
    return Priors(np.append(shares, overall).astype(np.float32))


@kernel()
def first_at_least(ascending: Rows, code: int, low: int, high: int) -> int:
    """Bisect from `low` up to `high`, with no slice and little to compile."""
    while low < high:
        middle = (low + high) >> 1
        if ascending[middle] < code:
            low = middle + 1
        else:
            high = middle
    return low


@kernel()
def _first_of(code_index: Rows, code: int) -> int:
    """Where `code` starts, or would start, in one kind's index."""
    return first_at_least(code_index[0], code, 0, code_index.shape[1] - 1)


@kernel()
def add_shares(out: Floats, code_index: Rows, codes: Rows, history_rows: Rows, tally: Rows) -> None:
    """Add the category (or creator) share to `out`.

    `code_index` is `BoundPriors.code_index[CATEGORY]` (or `[CREATOR]`), and `codes` is the matching column of
    `candidates.projects`. `tally` is scratch: candidates + 1 zeros, which are zeros again on return.
    """
    for project_row in history_rows:
        if codes[project_row] >= 0:
            first = _first_of(code_index, codes[project_row])
            tally[first] += code_index[0, first] == codes[project_row]
    for project_row in history_rows:
        if codes[project_row] < 0:
            continue
        first = _first_of(code_index, codes[project_row])
        if tally[first] and code_index[0, first] == codes[project_row]:
            share = np.float32(tally[first] / len(history_rows))
            stop = _first_of(code_index, codes[project_row] + 1)
            for index in code_index[1, first:stop]:
                out[np.uint32(index)] += share
            tally[first] = 0


@kernel()
def add_local(out: Floats, code_index: Rows, local: Floats, location: int) -> None:
    """Add the local share to `out`. `code_index` is `BoundPriors.code_index[PLACE]`."""
    if location >= 0:
        first, stop = _first_of(code_index, location), _first_of(code_index, location + 1)
        for index in code_index[1, first:stop]:
            out[index] += local[index]


class BoundPriors:
    """What `add_shares` and `add_local` need of the candidates. Each costs only those it touches."""

    def __init__(self, priors: Priors, candidates: Candidates) -> None:
        projects, rows = candidates.projects, candidates.project_rows
        self.local = priors.local_share_of(projects.category[rows])
        # For each kind: the codes in ascending order, and the candidate of each.
        self.code_index = np.full((3, 2, len(candidates) + 1), -1, np.int32)
        for code_index, codes in zip(
            self.code_index, (projects.category, projects.creator, projects.location), strict=True
        ):
            order = np.argsort(codes[rows])
            code_index[0, :-1], code_index[1, :-1] = codes[rows[order]], order


@kernel()
def _add_shares_of_others(indptr: Offsets, codes: Rows, sizes: Offsets, own: Floats, total: Floats) -> None:
    """For each edge: the share of its code in the rest of the history, and the shares' sum over projects."""
    tally = np.zeros(len(sizes), np.int32)
    for backer_row in range(len(indptr) - 1):
        start, stop = indptr[backer_row], indptr[backer_row + 1]
        if stop - start < 2:
            continue
        reach = 0
        for code in codes[start:stop]:
            tally[code] += 1
            reach += sizes[code]
        for edge in range(start, stop):
            if codes[edge] >= 0:
                own[edge] += (tally[codes[edge]] - 1) / (stop - start - 1)
            total[edge] += (reach - sizes[codes[edge]]) / (stop - start - 1)
        for code in codes[start:stop]:
            tally[code] = 0


def _sums_by_code(codes: Rows, weights: Floats | None, count: int) -> Doubles:
    """Shape (count + 1,), with a 0 at the end for UNKNOWN to read."""
    return np.append(np.bincount(codes + 1, weights, count + 1)[1:], 0.0)


def gamma_of_backings(priors: Priors, dataset: Dataset, indptr: Offsets, project_rows: Rows) -> Floats:
    """gamma[b, v] / gamma[b, .] over all projects, for each entry of some histories, laid out as in `Edges`.

    A backing is left out of its own prior. Otherwise every one would look like loyalty to its creator.
    """
    projects = dataset.projects
    local = priors.local_share_of(projects.category)
    home = np.repeat(dataset.backer_location, np.diff(indptr))
    is_local = (home >= 0) & (home == projects.location[project_rows])
    own = local[project_rows] * is_local
    places = int(max(home.max(initial=-1), projects.location.max(initial=-1))) + 1
    total = _sums_by_code(projects.location, local, places).astype(np.float32)[home]
    for codes in (projects.category, projects.creator):
        sizes = _sums_by_code(codes, None, 0).astype(np.int64)
        _add_shares_of_others(indptr, codes[project_rows], sizes, own, total)
    gamma = np.full(len(own), 1 / max(len(projects), 1), np.float32)
    np.divide(own, total, out=gamma, where=total > 0)
    return gamma
