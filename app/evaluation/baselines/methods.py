"""Every method by name, with what it can rank and what it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Literal

import numpy as np

from app.data.dataset import Dataset
from app.evaluation.baselines import aggregation, served, simrank
from app.evaluation.baselines.als import Als
from app.evaluation.baselines.content import Content, features_of
from app.evaluation.baselines.fit_context import FitContext
from app.evaluation.baselines.item_cf import cosine_cf, graph_cf
from app.evaluation.baselines.non_personalised import Popularity, RandomScorer
from app.evaluation.baselines.user_cf import UserNeighbours
from app.evaluation.baselines.walks import ChoiceWalk, FilledChoiceWalk, PlaceWalk
from app.models.scorer import Scorer
from app.numerics.arrays import UNKNOWN

Task = Literal["backers", "audience", "groups", "co-backers"]

FOR_BACKERS: tuple[Task, ...] = ("backers",)
BOTH_WAYS: tuple[Task, ...] = ("backers", "audience")
FOR_GROUPS: tuple[Task, ...] = ("groups", "co-backers")
EVERY_TASK = BOTH_WAYS + FOR_GROUPS


@dataclass(frozen=True)
class Need:
    met: Callable[[Dataset], bool]
    otherwise: str


@dataclass(frozen=True)
class Method:
    summary: str
    # For the "audience" task, its scorer also has `audience(position)`, which gives scores by backer row.
    fit: Callable[[FitContext], Scorer]
    tasks: tuple[Task, ...]
    need: Need | None = None
    on_request: bool = False  # it takes a slow fit of its own

    def obstacle(self, dataset: Dataset) -> str | None:
        """Why it cannot run on this data, if it cannot."""
        return None if self.need is None or self.need.met(dataset) else self.need.otherwise


TIMES = Need(lambda data: bool(np.isfinite(data.pledges.time).any()), "it needs the times that a replay has")
METADATA = Need(
    lambda data: bool((features_of(data.projects) != UNKNOWN).any()),
    "no project has a category, creator, location or goal",
)
PLACES = Need(
    lambda data: bool((data.projects.location >= 0).any() or (data.backer_location >= 0).any()),
    "no project or backer has a location",
)
FUNDING = Need(
    lambda data: bool(np.isfinite(data.projects.goal[data.rewards.project_row]).any()),
    "no project has both a goal and a limited reward",
)
FEW_PROJECTS = Need(
    lambda data: len(data.projects) <= simrank.MOST_PROJECTS,
    f"it takes at most {simrank.MOST_PROJECTS:,} projects",
)
IMPLICIT = Need(
    lambda data: find_spec("implicit") is not None,
    "the implicit package is not installed; run `pip install implicit`",
)


def _group_cf(consensus: aggregation.Consensus, context: FitContext) -> Scorer:
    return aggregation.Aggregated(context.once(UserNeighbours), consensus)


METHODS = {
    "default": Method("What the API serves when no model is named", served.default, EVERY_TASK),
    "personalrank": Method("The walk on the backer-project graph", served.personalrank, EVERY_TASK),
    "crowdrec": Method("The topic model with live status", served.crowdrec, FOR_BACKERS + FOR_GROUPS),
    "crowdrec-static": Method(
        "CrowdRec with psi from all-time counts", served.static_status, FOR_GROUPS, TIMES
    ),
    "crowdrec-no-status": Method("CrowdRec without psi", served.no_status, FOR_GROUPS, on_request=True),
    "crowdrec-no-priors": Method(
        "CrowdRec without the category, creator and place priors",
        served.no_priors,
        FOR_GROUPS,
        METADATA,
        True,
    ),
    "crowdrec-printed-sigma": Method(
        "CrowdRec with sigma as its paper prints it", served.printed_sigma, FOR_GROUPS, FUNDING, True
    ),
    "choice-walk": Method("Plain PersonalRank on the groups' own choices", ChoiceWalk, ("groups",)),
    "choice-walk-filled": Method("That walk, then popularity among groups", FilledChoiceWalk, ("groups",)),
    "cf-average": Method(
        "User-based CF, the members' mean", partial(_group_cf, aggregation.average), FOR_GROUPS
    ),
    "cf-least-misery": Method(
        "User-based CF, the members' lowest score", partial(_group_cf, aggregation.least_misery), FOR_GROUPS
    ),
    "cf-disagreement": Method(
        "User-based CF, relevance less disagreement",
        partial(_group_cf, aggregation.relevance_disagreement),
        FOR_GROUPS,
    ),
    "graph-cf": Method("Item-based CF with the walk as its similarity", graph_cf, BOTH_WAYS),
    "cosine-cf": Method("Item-based CF with cosine similarity", cosine_cf, BOTH_WAYS),
    "user-cf": Method("User-based CF with cosine similarity", UserNeighbours, FOR_BACKERS),
    "content": Method("Shared category, creator, place and size of goal", Content, BOTH_WAYS, METADATA),
    "place-walk": Method("PersonalRank with locations in the graph", PlaceWalk, FOR_BACKERS, PLACES, True),
    "simrank": Method("Item-based CF with SimRank", simrank.simrank_cf, BOTH_WAYS, FEW_PROJECTS, True),
    "als": Method("Matrix factorisation from the implicit package", Als, EVERY_TASK, IMPLICIT, True),
    "trending": Method("The most backing lately", served.trending, EVERY_TASK, TIMES),
    "popularity": Method("The most backing ever", Popularity, EVERY_TASK),
    "random": Method("A seeded shuffle: chance", RandomScorer, EVERY_TASK),
}
