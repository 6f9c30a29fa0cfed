"""Writing a synthetic platform as files in the import layout."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from app.data.dataset import Dataset
from app.data.synthetic import SIZES, PlatformSize, generate_platform, project_niches
from app.data.synthetic_text import PRODUCTS, project_texts
from app.domain.errors import InvalidError
from app.exporter.dump import schema_of
from app.importer.sources import is_data_file
from app.numerics.arrays import UNKNOWN, Doubles, Rows, owners_of
from app.numerics.parallel import Progress, silent
from app.store.files.writer import Batch, FileFormat, Schema, write_file

ROWS_AT_ONCE = 500_000

_TOWNS = ("Sample", "Demo", "Mock", "Fable", "Sketch", "Model", "Proto", "Figment")
_PLACES = [town + end for end in ("ville", "ton", "ford", " Bay", " Falls") for town in _TOWNS]

Names = NDArray[Any]


def sized(name: str, counts: Mapping[str, int]) -> PlatformSize:
    """A named size with some counts replaced. The people's counts follow each other, as do the projects'."""
    if name not in SIZES:
        raise InvalidError(f"the size is one of {', '.join(SIZES)}")
    size = asdict(SIZES[name])
    for related in (("pledges", "backers", "groups"), ("projects", "open_projects")):
        leader = next((count for count in related[:2] if count in counts), None)
        factor = counts[leader] / size[leader] if leader else 1
        size |= {count: max(round(size[count] * factor), 1) for count in related}
    size.update(counts)
    return PlatformSize(**size)


def files_in_the_way(folder: Path) -> list[Path]:
    """Files that would be overwritten, or imported along with the synthetic ones."""
    return sorted(filter(is_data_file, folder.iterdir())) if folder.is_dir() else []


def generate(
    folder: Path,
    size: PlatformSize | str,
    seed: int,
    now: float,
    file_format: FileFormat = "csv",
    progress: Progress = silent,
) -> dict[Path, int]:
    """Write the platform as it stands at `now`, in epoch seconds. Gives each file's number of rows.

    Projects are p1, p2, ...; backers b1, ...; groups g1, ...; creators who back nothing c1, ...
    """
    progress("generating", 0.0)
    size = sized(size, {}) if isinstance(size, str) else size
    platform = _Platform(generate_platform(size, seed, now), now)
    files = {
        "projects": platform.projects(project_texts(project_niches(size, seed), seed)),
        "rewards": platform.rewards(),
        "backers": platform.backers(),
        "memberships": platform.memberships(),
        "pledges": platform.pledges(progress),
    }
    written = {}
    for kind, batches in files.items():
        first, stored, path = next(batches), schema_of(kind), folder / f"{kind}.{file_format}"
        # The synthetic amounts are whole numbers.
        schema: Schema = {name: "integer" if name in ("goal", "amount") else stored[name] for name in first}
        written[path] = write_file(path, schema, chain([first], batches))
    return written


def _ids(prefix: str, rows: NDArray[Any]) -> Names:
    ids = np.full(len(rows), None, object)
    known = rows != UNKNOWN
    ids[known] = [f"{prefix}{number}" for number in (rows[known] + 1).tolist()]
    return ids


def _places(codes: Rows) -> Names:
    return np.array([*_PLACES, None], object)[codes]  # UNKNOWN reads the last


def _micros(seconds: Doubles) -> NDArray[Any] | list[int | None]:
    if np.isfinite(seconds).all():
        return seconds.astype(np.int64) * 1_000_000
    return [int(one) * 1_000_000 if one < np.inf else None for one in seconds.tolist()]


def _row_batches(count: int) -> Iterator[NDArray[Any]]:
    return (np.arange(start, min(start + ROWS_AT_ONCE, count)) for start in range(0, count, ROWS_AT_ONCE))


@dataclass(frozen=True)
class _Platform:
    dataset: Dataset
    now: float

    def projects(self, texts: Mapping[str, list[Any]]) -> Iterator[Batch]:
        projects, pledges, owned = self.dataset.projects, self.dataset.pledges, self.dataset.backer_creator
        categories = np.array(list(PRODUCTS), object)[projects.category]
        creators = _ids("c", np.arange(projects.creator.max() + 1))
        owners = np.flatnonzero(owned != UNKNOWN)
        creators[owned[owners]] = _ids("b", owners)
        funded = ~(np.bincount(pledges.project_row, pledges.amount, len(projects)) < projects.goal)
        ending = np.where(funded, "successful", "failed")
        yield {
            "id": _ids("p", np.arange(len(projects))),
            "title": texts["title"],
            "description": texts["description"],
            "category": categories,
            "creator_id": creators[projects.creator],
            "location": _places(projects.location),
            "goal": projects.goal,
            "currency": ["USD"] * len(projects),
            "state": np.where(projects.closes > self.now, "live", ending).tolist(),
            "launched_at": _micros(projects.opens),
            "deadline": _micros(projects.closes),
            **{name: [orjson.dumps(one).decode() for one in texts[name]] for name in ("tags", "attributes")},
        }

    def rewards(self) -> Iterator[Batch]:
        rewards = self.dataset.rewards
        ids = _ids("r", np.arange(len(rewards.limit)))
        yield {"id": ids, "project_id": _ids("p", rewards.project_row), "limit": rewards.limit}

    def backers(self) -> Iterator[Batch]:
        dataset = self.dataset
        for rows in _row_batches(dataset.backer_count):
            location, social = _places(dataset.backer_location[rows]), dataset.backer_social[rows]
            yield {"id": _ids("b", rows), "location": location, "social": social}

    def memberships(self) -> Iterator[Batch]:
        members = self.dataset.members
        group_rows = owners_of(members.indptr)
        yield {"group_id": _ids("g", group_rows), "backer_id": _ids("b", members.backer_rows)}

    def pledges(self, progress: Progress) -> Iterator[Batch]:
        pledges = self.dataset.pledges
        project_ids = _ids("p", np.arange(len(self.dataset.projects)))
        for rows in _row_batches(len(pledges)):
            progress("writing pledges", rows[0] / len(pledges))
            yield {
                "id": _ids("x", rows),
                "project_id": project_ids[pledges.project_row[rows]],
                "backer_id": _ids("b", pledges.backer_row[rows]),
                "group_id": _ids("g", pledges.group_row[rows]),
                "amount": pledges.amount[rows],
                "reward_id": _ids("r", pledges.reward_row[rows]),
                "created_at": _micros(pledges.time[rows]),
            }
