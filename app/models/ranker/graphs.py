"""What the ranker keeps of a graph: PersonalRank's table, and a short walk over time-decayed edges."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from app.models.arrays import DAY, Doubles, Floats, Offsets, Rows, kernel, offsets_of
from app.models.crowdrec.groups import spans
from app.models.dataset import Dataset, Edges
from app.models.parallel import Progress, Runner, silent
from app.models.tables import Table, fill_table

HALF_LIFE = 60 * DAY  # of an edge; momentum already covers the last days
KEPT = 256  # entries in a row of the ranker's own tables, once they are too large to be dense
DENSE_BYTES = 32 << 20
LARGEST_CIRCLE = 100  # members; sharing a larger group says little about two people


def table_bytes(projects: int) -> int:
    return max(DENSE_BYTES, projects * KEPT * 8)


@dataclass(frozen=True)
class Steps(Table):
    """How much each position was backed lately by the backers of each project."""

    sums: Doubles  # (fitted positions,) of each column


@dataclass(frozen=True)
class _StepSystem:
    starts: Offsets  # the histories
    project_rows: Rows
    arrivals: Offsets  # (projects + 1,) into the next two, which hold the edges that end at a candidate
    owners: Rows
    weights: Floats


@kernel()
def _count_steps(
    starts: Offsets, project_rows: Rows, arrivals: Offsets, owners: Rows, weights: Floats, columns: Rows
) -> Floats:
    block = np.zeros((len(arrivals) - 1, len(columns)), np.float32)
    for column, target in enumerate(columns):
        for arrival in range(arrivals[target], arrivals[target + 1]):
            for edge in range(starts[owners[arrival]], starts[owners[arrival] + 1]):
                block[project_rows[edge], column] += weights[arrival]
        block[target, column] = 0.0
    return block


def _step_columns(system: _StepSystem, column_rows: Rows) -> Floats:
    arrivals = system.arrivals, system.owners, system.weights
    return _count_steps(system.starts, system.project_rows, *arrivals, column_rows)


def edges_to(edges: Edges, projects: int, column_rows: Rows) -> tuple[Rows, Rows, Doubles]:
    """The owner, position and time of each edge that ends at a candidate."""
    position_of = np.full(projects, -1, np.int32)
    position_of[column_rows] = np.arange(len(column_rows))
    positions = position_of[edges.project_rows]
    picked = np.flatnonzero(positions >= 0)
    return edges.owner_rows()[picked], positions[picked], edges.times[picked]


def fit_steps(
    edges: Edges,
    projects: int,
    column_rows: Rows,
    now: float,
    runner: Runner | None = None,
    progress: Progress = silent,
) -> Steps:
    """Entry (i, v) sums decay(b, v) / degree(b) over the owners b of both. An edge with no time counts fully."""
    owners, positions, times = edges_to(edges, projects, column_rows)
    # Ages count from the latest pledge, so that a platform that went quiet keeps what it learnt.
    latest = min(now, np.nanmax(times, initial=-np.inf))
    ages = np.fmax(latest - times, 0.0)
    weights = (np.exp2(-ages / HALF_LIFE) / np.diff(edges.starts)[owners]).astype(np.float32)
    targets = column_rows[positions]
    order = np.argsort(targets, kind="stable")
    arrivals = offsets_of(targets, projects), owners[order], weights[order]
    system = _StepSystem(edges.starts, edges.project_rows, *arrivals)
    report = partial(progress, "ranker: recent walk")
    table = fill_table(_step_columns, system, projects, column_rows, table_bytes(projects), runner, report)
    return Steps(table.values, table.positions, table.width, table.column_sums())


def circle_edges(dataset: Dataset) -> Edges:
    """Each member of several groups, with all that those groups chose. Such people link groups' tastes."""
    members, chosen = dataset.members, dataset.chosen
    sizes = np.diff(members.starts)
    group_rows = np.repeat(np.arange(len(members), dtype=np.int32), sizes)
    small = sizes[group_rows] <= LARGEST_CIRCLE
    _, people, memberships = np.unique(members.backer_rows[small], return_inverse=True, return_counts=True)
    links = memberships[people] > 1
    group_rows = group_rows[small][links]
    picks = spans(chosen.starts, group_rows)
    owners = np.repeat(people[links], np.diff(chosen.starts)[group_rows]).astype(np.int32)
    return Edges.of(owners, chosen.project_rows[picks], chosen.times[picks], len(memberships))
