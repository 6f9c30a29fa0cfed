"""What weights are learned from, and when a refit may keep them. Tables are always fitted to everything.

Learning replays history, which is most of a fit's work, and a few more pledges barely move its result.
"""

import hashlib
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np

from app.data.candidates import Candidates
from app.data.dataset import Dataset
from app.data.text import table as layout
from app.models import audience_features
from app.models.crowdrec.validation import sample_of
from app.models.ranker.weights import FEATURES
from app.numerics.arrays import DAY

LEARNED_PLEDGES = 4_000_000
LATEST_PLEDGES = 25_000  # the cases are among these, so their backers keep their whole histories
MOST_AGE = DAY
MOST_WRITTEN = 0.02  # pledges that were added, changed or deleted, as a share of those learned from
MOST_CHANGE = 0.1  # of any other count, such as the projects that have a text


def is_large(dataset: Dataset) -> bool:
    """Then memory is scarcer than cores, and weights are learned from a part of the pledges."""
    return len(dataset.pledges) > LEARNED_PLEDGES


def recent_history(dataset: Dataset, candidates: Candidates) -> Dataset:
    """A large platform's latest pledges, with the older ones that its cases and its status depend on.

    Where too few have times, it is the whole histories of some backers.
    """
    pledges = dataset.pledges
    if not is_large(dataset):
        return dataset
    if len(times := pledges.time[pledges.time <= candidates.now]) <= LEARNED_PLEDGES:
        return sample_of(dataset, LEARNED_PLEDGES, 0) if len(times) < LATEST_PLEDGES else dataset
    times.partition(places := [-LEARNED_PLEDGES, -LATEST_PLEDGES])
    start, latest = times[places]
    is_whole = np.zeros(dataset.backer_count + 1, bool)  # the last entry is for groups' own choices
    is_whole[pledges.backer_row[pledges.time >= latest]] = is_whole[dataset.members.backer_rows] = True
    is_needed = is_whole[pledges.backer_row] | (candidates.index_of >= 0)[pledges.project_row]
    return dataset.where((pledges.time >= start) | is_needed | (pledges.group_row >= 0))


@dataclass(frozen=True)
class LearnedFrom:
    """The state of the platform when weights were learned. It names nobody."""

    time: float
    pledge_writes: int
    pledges: int
    counts: list[int]
    digest: str  # of all that must not change at all

    @classmethod
    def of(
        cls, dataset: Dataset, candidates: Candidates, pledge_writes: int, *unchanged: object
    ) -> "LearnedFrom":
        """`unchanged` are the settings, and whatever tells that somebody was erased or opted out."""
        projects, pledges, texts = dataset.projects, dataset.pledges, dataset.texts
        codes = projects.category, projects.creator, projects.location, dataset.backer_location
        present = [
            *(column >= 0 for column in (*codes, pledges.group_row)),
            *map(np.isfinite, (pledges.time, projects.goal, projects.opens, projects.deadline)),
            candidates.is_open,
            *(texts.table if texts else layout.blank(0))[:, [layout.TERMS, layout.LENGTH]].T,
        ]
        sizes = (
            len(dataset.members.backer_rows),
            len(dataset.interactions.events) if dataset.interactions else 0,
        )
        fixed = repr((version("crowdrec"), FEATURES, audience_features.FEATURES, unchanged))
        counts = [*(int(np.count_nonzero(one)) for one in present), *sizes]
        return cls(
            candidates.now, pledge_writes, len(pledges), counts, hashlib.sha256(fixed.encode()).hexdigest()
        )

    def stands_for(self, later: "LearnedFrom") -> bool:
        written = later.pledge_writes - self.pledge_writes
        return (
            later.digest == self.digest
            and 0 <= later.time - self.time < MOST_AGE
            and written >= 0
            and max(written, abs(later.pledges - self.pledges)) <= MOST_WRITTEN * self.pledges
            and all(
                abs(new - old) <= MOST_CHANGE * old
                for old, new in zip(self.counts, later.counts, strict=True)
            )
        )
