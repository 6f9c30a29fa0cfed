"""What the forecast knows of a campaign at one moment."""

from dataclasses import dataclass, field

import numpy as np

from app.data.dataset import Projects
from app.data.funding import Funding, FundingHistory, lengths_of, stages_of
from app.data.status import REACHED
from app.numerics.arrays import DAY, Doubles, Rows

FEATURES = (
    "constant",
    "pace",
    "reached",
    "funded",
    "root_funded",
    "backers",
    "few_backers",
    "recent_share",
    "goal",
    "length",
    "funded_by_goal",
    "funded_by_backers",
    "recent_by_backers",
    "creator_backers",
    "creator_failures",
)
KNOTS = np.array([0.0, 0.05, 0.3, 1.0])  # each weight is linear in the stage between these
PIVOT = 0.3  # the knot at which a weight is stated; the others are reached by changes
MOST_CODES = 20  # categories, and locations, that have a weight of their own


@dataclass(frozen=True)
class Platform:
    """What features are measured against, as of the fit."""

    usual_goal: float | None = None
    categories: Rows = field(default_factory=lambda: np.empty(0, np.int32))  # ascending
    locations: Rows = field(default_factory=lambda: np.empty(0, np.int32))
    # By creator code: the most backers of one of their ended campaigns, and how many of those failed.
    creator_records: Doubles = field(default_factory=lambda: np.empty((2, 0)))

    def records_of(self, creators: Rows) -> Doubles:
        """Shape (2, creators); zeros for one who is new or unknown."""
        known, records = (
            (creators >= 0) & (creators < self.creator_records.shape[1]),
            np.zeros((2, len(creators))),
        )
        records[:, known] = self.creator_records[:, creators[known]]
        return records

    def columns_of(self, projects: Projects, rows: Rows) -> Rows:
        """Which weight each one's category has, and which its location; shape (2, rows)."""
        categories = _places_in(self.categories, projects.category[rows])
        return np.array([categories, MOST_CODES + 1 + _places_in(self.locations, projects.location[rows])])


def _places_in(common: Rows, codes: Rows) -> Rows:
    """Rare and unknown codes share the last place."""
    places = np.searchsorted(common, codes)
    return np.where(np.append(common, -2)[places] == codes, places, MOST_CODES).astype(np.int32)


def _most_common(codes: Rows) -> Rows:
    distinct, counts = np.unique(codes[codes >= 0], return_counts=True)
    return np.sort(distinct[np.argsort(-counts, kind="stable")[:MOST_CODES]])


def fit_platform(history: FundingHistory, rows: Rows, now: float) -> Platform:
    projects = history.projects
    ended = history.ended(now)
    ended = ended[projects.creator[ended] >= 0]
    creators = projects.creator[ended]
    records = np.zeros((2, creators.max(initial=-1) + 1))
    np.maximum.at(records[0], creators, history.final_backers[ended])
    np.add.at(records[1], creators, ~history.succeeded[ended])
    common = _most_common(projects.category[rows]), _most_common(projects.location[rows])
    return Platform(float(np.median(projects.goal[rows])), *common, records)


def past_records(history: FundingHistory, funding: Funding) -> Doubles:
    """As `Platform.records_of`, but from the campaigns that had ended by each moment."""
    projects = history.projects
    ended, creators = history.ended(funding.time.max(initial=-np.inf)), projects.creator[funding.project_rows]
    ended = ended[projects.creator[ended] >= 0]
    # Ends and moments in one order, by creator and then time, so that running totals answer each moment.
    owners = np.append(projects.creator[ended], creators)
    order = np.lexsort((np.append(projects.closes[ended], funding.time), owners))
    values = np.pad([history.final_backers[ended], ~history.succeeded[ended]], ((0, 0), (0, len(funding))))
    (backers, failed), owners = values[:, order], owners[order]
    raised_by = owners * (backers.max(initial=0.0) + 1)  # lifts each creator above all those before
    failures = np.cumsum(failed)
    records = np.empty_like(values)
    records[0, order] = np.maximum.accumulate(backers + raised_by) - raised_by
    records[1, order] = failures - (failures - failed)[np.searchsorted(owners, owners)]
    return records[:, len(ended) :]


def steepness(stages: Doubles) -> Doubles:
    """The same lead decides more as the time left, and with it the spread of the money to come, shrinks."""
    return np.asarray(1 / np.sqrt(1.03 - stages))


@dataclass(frozen=True)
class Features:
    stages: Doubles
    values: Doubles  # (FEATURES, campaigns), each of about unit scale
    columns: Rows  # see `Platform.columns_of`

    @classmethod
    def of(cls, projects: Projects, funding: Funding, platform: Platform, records: Doubles) -> "Features":
        rows, funded = funding.project_rows, np.minimum(funding.funded, 1.0)
        stage, goals = stages_of(projects, rows, funding.time), projects.goal[rows]
        share, backers = np.log(funded + 0.01) + 2, np.log1p(funding.backers) - 2.5
        goal = np.clip(np.log(goals / (platform.usual_goal or goals)), -4, 4)
        recent = 3 * (funding.momentum + 0.5) / (funding.backers + 0.5) - 1.5
        values = {
            "constant": np.ones(len(rows)),
            "pace": np.log((funded + 0.02) / ((stage + stage**10) / 2 + 0.02)) * steepness(stage),
            "reached": funded >= REACHED,
            "funded": share,
            "root_funded": 3 * np.sqrt(funded) - 1,
            "backers": backers,
            "few_backers": 3 / (funding.backers + 1),
            "recent_share": recent,
            "goal": goal,
            "length": np.clip(2 * np.log(lengths_of(projects, rows) / (45 * DAY)), -3, 3),
            "funded_by_goal": share * goal / 2,
            "funded_by_backers": share * backers / 2,
            "recent_by_backers": recent * backers / 2,
            "creator_backers": np.log1p(records[0]) / 3,
            "creator_failures": np.log1p(records[1]),
        }
        return cls(stage, np.array([values[name] for name in FEATURES]), platform.columns_of(projects, rows))

    def _stage_terms(self) -> Doubles:
        starts, ends = KNOTS[:-1, None], KNOTS[1:, None]
        ramps = np.clip((self.stages - starts) / (ends - starts), 0, 1) - (ends <= PIVOT)
        return np.vstack((np.ones(len(self.stages)), ramps))

    def _code_term(self) -> Doubles:
        """A category's or location's weight is for how campaigns go on from a given start, so it fades in."""
        return np.asarray(np.minimum(self.stages / KNOTS[1], 1.0))

    def matrix(self) -> Doubles:
        """Shape (campaigns, weights): the features by stage term, the categories and the locations."""
        by_stage = (self._stage_terms()[:, None] * self.values).reshape(len(KNOTS) * len(FEATURES), -1)
        by_code = np.zeros((len(self.stages), 2 * (MOST_CODES + 1)))
        by_code[np.arange(len(by_code)), self.columns] = self._code_term()
        return np.hstack((by_stage.T, by_code))

    def dot(self, weights: Doubles) -> Doubles:
        """`matrix() @ weights`, without the matrix."""
        by_stage, by_code = np.split(weights, [len(KNOTS) * len(FEATURES)])
        sums = (by_stage.reshape(len(KNOTS), -1) @ self.values * self._stage_terms()).sum(axis=0)
        return np.asarray(sums + by_code[self.columns].sum(axis=0) * self._code_term())


def weight_vector(
    constant: float = 0.0,
    feature: float = 0.0,
    change: float = 0.0,
    category: float = 0.0,
    location: float = 0.0,
    **named: float,
) -> Doubles:
    """One value for each column of `Features.matrix`. `feature` is for those that are not named."""
    at_pivot = [constant, *(named.get(name, feature) for name in FEATURES[1:])]
    counts = (len(KNOTS) - 1) * len(FEATURES), MOST_CODES + 1, MOST_CODES + 1
    return np.append(at_pivot, np.repeat([change, category, location], counts))
