"""Every method by name, with its tasks and its requirements."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Literal

import numpy as np

from app.data.dataset import Dataset
from app.evaluation.baselines import served, simrank
from app.evaluation.baselines.aggregation import least_misery, relevance_disagreement
from app.evaluation.baselines.als import Als
from app.evaluation.baselines.content import Content, features_of
from app.evaluation.baselines.fit_context import FitContext
from app.evaluation.baselines.item_cf import cosine_cf, graph_cf
from app.evaluation.baselines.non_personalised import Popularity, RandomScorer
from app.evaluation.baselines.user_cf import UserKNN
from app.evaluation.baselines.walks import ChoiceWalk, FilledChoiceWalk, PlaceWalk
from app.models.scorer import Scorer
from app.numerics.arrays import UNKNOWN

Task = Literal["backers", "audience", "groups", "co-backers"]

FOR_BACKERS: tuple[Task, ...] = ("backers",)
WITH_AUDIENCE: tuple[Task, ...] = ("backers", "audience")
FOR_GROUPS: tuple[Task, ...] = ("groups", "co-backers")
ALL_TASKS = WITH_AUDIENCE + FOR_GROUPS


@dataclass(frozen=True)
class Requirement:
    met: Callable[[Dataset], bool | np.bool_]
    message: str  # shown when it is not met


@dataclass(frozen=True)
class Method:
    summary: str
    # For the "audience" task, its scorer also has `audience(index)`, which gives scores by backer row.
    fit: Callable[[FitContext], Scorer]
    tasks: tuple[Task, ...]
    requires: Requirement | None = None
    on_request: bool = False  # it takes a slow fit of its own

    def skip_reason(self, dataset: Dataset) -> str | None:
        """Why it cannot run on this data, if it cannot."""
        return None if self.requires is None or self.requires.met(dataset) else self.requires.message


TIMES = Requirement(lambda data: np.isfinite(data.pledges.time).any(), "it needs the times that a replay has")
METADATA = Requirement(
    lambda data: (features_of(data.projects) != UNKNOWN).any(),
    "no project has a category, creator, location or goal",
)
PLACES = Requirement(
    lambda data: (data.projects.location >= 0).any() or (data.backer_location >= 0).any(),
    "no project or backer has a location",
)
FUNDING = Requirement(
    lambda data: np.isfinite(data.projects.goal[data.rewards.project_row]).any(),
    "no project has both a goal and a limited reward",
)
FEW_PROJECTS = Requirement(
    lambda data: len(data.projects) <= simrank.MAX_PROJECTS,
    f"it takes at most {simrank.MAX_PROJECTS:,} projects",
)
IMPLICIT = Requirement(
    lambda data: find_spec("implicit") is not None,
    "the implicit package is not installed; run `pip install implicit`",
)


METHODS = {
    "default": Method("What the API serves when no model is named", served.default, ALL_TASKS),
    "personalrank": Method("The walk on the backer-project graph", served.personalrank, ALL_TASKS),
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
    "cf-average": Method("User-based CF, the members' mean", UserKNN, FOR_GROUPS),
    "cf-least-misery": Method(
        "User-based CF, the members' lowest score", partial(UserKNN, aggregate=least_misery), FOR_GROUPS
    ),
    "cf-disagreement": Method(
        "User-based CF, relevance less disagreement",
        partial(UserKNN, aggregate=relevance_disagreement),
        FOR_GROUPS,
    ),
    "graph-cf": Method("Item-based CF with the walk as its similarity", graph_cf, WITH_AUDIENCE),
    "cosine-cf": Method("Item-based CF with cosine similarity", cosine_cf, WITH_AUDIENCE),
    "user-cf": Method("User-based CF with cosine similarity", UserKNN, FOR_BACKERS),
    "content": Method("Shared category, creator, place and size of goal", Content, WITH_AUDIENCE, METADATA),
    "place-walk": Method("PersonalRank with locations in the graph", PlaceWalk, FOR_BACKERS, PLACES, True),
    "simrank": Method("Item-based CF with SimRank", simrank.simrank_cf, WITH_AUDIENCE, FEW_PROJECTS, True),
    "als": Method("Matrix factorisation from the implicit package", Als, ALL_TASKS, IMPLICIT, True),
    "trending": Method("The most backing lately", served.trending, ALL_TASKS, TIMES),
    "popularity": Method("The most backing ever", Popularity, ALL_TASKS),
    "random": Method("A seeded shuffle: chance", RandomScorer, ALL_TASKS),
}
