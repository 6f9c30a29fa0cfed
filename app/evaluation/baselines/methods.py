"""Every method by name, with its tasks and its requirements."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from itertools import product
from typing import Literal

import numpy as np

from app.data.dataset import Dataset
from app.data.status import TRENDING_HALF_LIVES
from app.data.text.table import TERMS
from app.evaluation.baselines import served, simrank
from app.evaluation.baselines.aggregation import least_misery, relevance_disagreement
from app.evaluation.baselines.als import Als
from app.evaluation.baselines.content import Content, features_of
from app.evaluation.baselines.ease import Ease
from app.evaluation.baselines.fit_context import FitContext
from app.evaluation.baselines.item_cf import cosine_cf, graph_cf
from app.evaluation.baselines.latest_viewed import LatestViewed
from app.evaluation.baselines.non_personalised import HOUR, Popularity, RandomScorer, TunedTrending
from app.evaluation.baselines.recent_walk import RecentWalk
from app.evaluation.baselines.tf_idf import TfIdf
from app.evaluation.baselines.user_cf import UserKNN
from app.evaluation.baselines.walks import ChoiceWalk, FilledChoiceWalk, PlaceWalk
from app.models.scorer import Scorer
from app.numerics.arrays import DAY, UNKNOWN

Task = Literal["first-visits", "backers", "next-pledges", "audience", "groups", "co-backers"]
Setting = dict[str, float]
"""Keyword arguments of a method's `fit`."""

FOR_BACKERS: tuple[Task, ...] = ("backers", "next-pledges")
WITH_AUDIENCE: tuple[Task, ...] = (*FOR_BACKERS, "audience")
FOR_GROUPS: tuple[Task, ...] = ("groups", "co-backers")
WITH_HISTORY = WITH_AUDIENCE + FOR_GROUPS
ALL_TASKS: tuple[Task, ...] = ("first-visits", *WITH_HISTORY)
LOGGED = "logged"  # the platform's own lists, which come from a file


@dataclass(frozen=True)
class Requirement:
    met: Callable[[Dataset], bool | np.bool_]
    message: str  # shown when it is not met


@dataclass(frozen=True)
class Method:
    summary: str
    # For the "audience" task, its scorer also has `audience(index)`, which gives scores by backer row.
    fit: Callable[..., Scorer]
    tasks: tuple[Task, ...]
    requires: Requirement | None = None
    on_request: bool = False  # it takes a slow fit of its own
    # The values to try on validation data. With no such data, the first of each stands.
    grid: Mapping[str, Sequence[float]] = field(default_factory=dict)
    is_live: bool = False  # `fit` reads the status, and so is called at each moment
    is_peer: bool = True  # a platform could run it without this product's models

    def scorer(self, context: FitContext, setting: Setting) -> Scorer:
        return (context.live if self.is_live else context.cached)(self.fit, **setting)

    def settings(self, neighbours: int | None = None) -> list[Setting]:
        """Every combination in the grid. `neighbours` fixes K of an item-based method."""
        grid = dict(self.grid)
        if neighbours is not None and "neighbours" in grid:
            grid["neighbours"] = [neighbours]
        return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]

    def skip_reason(self, dataset: Dataset) -> str | None:
        """Why it cannot run on this data, if it cannot."""
        return None if self.requires is None or self.requires.met(dataset) else self.requires.message


TIMES = Requirement(lambda data: np.isfinite(data.pledges.time).any(), "it needs the times that a replay has")
METADATA = Requirement(
    lambda data: (features_of(data.projects) != UNKNOWN).any(),
    "no project has a category, creator, location or goal",
)
INTERACTIONS = Requirement(lambda data: bool(data.interactions), "it needs a replay with interactions")
WORDS = Requirement(
    lambda data: data.texts is not None and data.texts.table[:, TERMS].any(),
    "no project has a title, description or tags",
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


_served = partial(Method, is_live=True, is_peer=False)
_item_based = partial(Method, grid={"neighbours": (40, 10, 200, 0)})
_user_based = partial(Method, grid={"backers": (100, 30, 300, 1_000)})
_HALF_LIVES = [one / HOUR for one in dict.fromkeys([DAY, *TRENDING_HALF_LIVES]) if one < np.inf]

METHODS = {
    "default": _served("What the API serves when no model is named", served.default, ALL_TASKS),
    "personalrank": _served("The walk on the backer-project graph", served.personalrank, WITH_HISTORY),
    "crowdrec": _served("The topic model with live status", served.crowdrec, FOR_BACKERS + FOR_GROUPS),
    "crowdrec-static": _served(
        "CrowdRec with psi from all-time counts", served.static_status, FOR_GROUPS, TIMES
    ),
    "crowdrec-no-status": _served("CrowdRec without psi", served.no_status, FOR_GROUPS, on_request=True),
    "crowdrec-no-priors": _served(
        "CrowdRec without the category, creator and place priors",
        served.no_priors,
        FOR_GROUPS,
        METADATA,
        True,
    ),
    "crowdrec-printed-sigma": _served(
        "CrowdRec with sigma as its paper prints it", served.printed_sigma, FOR_GROUPS, FUNDING, True
    ),
    "choice-walk": Method("Plain PersonalRank on the groups' own choices", ChoiceWalk, ("groups",)),
    "choice-walk-filled": Method("That walk, then popularity among groups", FilledChoiceWalk, ("groups",)),
    "cf-average": _user_based("User-based CF, the members' mean", UserKNN, FOR_GROUPS),
    "cf-least-misery": _user_based(
        "User-based CF, the members' lowest score", partial(UserKNN, aggregate=least_misery), FOR_GROUPS
    ),
    "cf-disagreement": _user_based(
        "User-based CF, relevance less disagreement",
        partial(UserKNN, aggregate=relevance_disagreement),
        FOR_GROUPS,
    ),
    "graph-cf": _item_based("Item-based CF with the walk as its similarity", graph_cf, WITH_AUDIENCE),
    "cosine-cf": _item_based("Item-based CF with cosine similarity", cosine_cf, WITH_AUDIENCE),
    "user-cf": _user_based("User-based CF with cosine similarity", UserKNN, FOR_BACKERS),
    "content": Method("Shared category, creator, place and size of goal", Content, WITH_AUDIENCE, METADATA),
    "tf-idf": Method("Shared words in the title, description and tags", TfIdf, WITH_AUDIENCE, WORDS),
    "place-walk": Method("PersonalRank with locations in the graph", PlaceWalk, FOR_BACKERS, PLACES, True),
    "simrank": _item_based(
        "Item-based CF with SimRank", simrank.simrank_cf, WITH_AUDIENCE, FEW_PROJECTS, True
    ),
    "als": Method(
        "Matrix factorisation from the implicit package",
        Als,
        WITH_HISTORY,
        IMPLICIT,
        True,
        {"regularisation": (50, 10, 2, 300), "confidence": (5, 40, 150)},
    ),
    "ease": Method(
        "A linear model from project to project",
        Ease,
        FOR_BACKERS + FOR_GROUPS,
        grid={"regularisation": (300, 10, 50, 2_000)},
    ),
    "recent-walk": Method(
        "What the backers of the same projects backed lately",
        RecentWalk,
        FOR_BACKERS + FOR_GROUPS,
        TIMES,
        grid={"half_life_hours": (168, 6, 24, 1_440)},
    ),
    "latest-viewed": Method(
        "What they viewed last, then trending",
        LatestViewed,
        ("first-visits", *FOR_BACKERS),
        INTERACTIONS,
        grid={"checkout_hours": (24, 0, 1)},
        is_live=True,
    ),
    "trending": Method("The most backing lately, as served", served.trending, ALL_TASKS, TIMES, is_live=True),
    "tuned-trending": Method(
        "The most backing lately, with the best half-life for each task",
        TunedTrending,
        ALL_TASKS,
        TIMES,
        grid={"half_life_hours": _HALF_LIVES},
        is_live=True,
    ),
    "popularity": Method("The most backing ever", Popularity, ALL_TASKS, is_live=True),
    "random": Method("A seeded shuffle: chance", RandomScorer, ALL_TASKS, is_live=True),
}
