"""The served models as an evaluation asks them, and CrowdRec with one part changed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from app.models.arrays import Floats
from app.models.audiences import Affinity, history_sums
from app.models.baselines.lesson import Lesson, served_models, served_scorers
from app.models.board import funding_of, make_board
from app.models.crowdrec.model import LEAST_SIGMA, TopicParams, fit_topics
from app.models.scoring import Board, Party, Scorer, Taste
from app.models.status import DAILY, decay

FAINT_STATUS = 1e-3  # the betas must be positive


@dataclass(frozen=True)
class Served:
    """A served model, and the way that goes with it of ranking backers for a project."""

    scorer: Scorer
    audience: Callable[[int], Floats]
    fallback: Scorer | None = None  # answers where the model does not

    @property
    def floor(self) -> float:
        return self.scorer.floor

    def backer(self, taste: Taste) -> Floats | None:
        scores = self.scorer.backer(taste)
        return self.fallback.backer(taste) if scores is None and self.fallback else scores

    def group(self, party: Party) -> Floats | None:
        scores = self.scorer.group(party)
        return self.fallback.group(party) if scores is None and self.fallback else scores


def _audience(lesson: Lesson, position: int) -> Floats:
    board, walk = lesson.board, lesson.once(served_models).walk
    affinity = Affinity.of(walk, board.projects, int(board.project_rows[position]), position)
    return affinity.scores(lesson.past.backed, board.now)


def _walk_audience(lesson: Lesson, position: int) -> Floats:
    column = lesson.once(served_models).walk.column(position)
    return history_sums(lesson.past.backed, column, int(lesson.board.project_rows[position]))


def default(lesson: Lesson) -> Served:
    """Where trending validated better, the default gives no answer and so leaves the list to it."""
    scorers = lesson.once(served_scorers)
    return Served(scorers["default"], partial(_audience, lesson), scorers["trending"])


def personalrank(lesson: Lesson) -> Served:
    scorer = lesson.once(served_scorers)["personalrank"]
    return Served(scorer, partial(_walk_audience, lesson))


def trending(lesson: Lesson) -> Served:
    """Its audience is the backers with the most recent pledges."""
    backed = lesson.past.backed
    activity = np.bincount(backed.owner_rows(), decay(backed.times, lesson.board.now)[DAILY], len(backed))
    return Served(lesson.once(served_scorers)["trending"], lambda position: activity.astype(np.float32))


def crowdrec(lesson: Lesson) -> Scorer:
    return lesson.once(served_scorers)["crowdrec"]


def static_status(lesson: Lesson) -> Scorer:
    topics = lesson.once(served_models).topics
    return topics.bind(topics.with_static_psi(lesson.board))


def _refitted(lesson: Lesson, board: Board, params: TopicParams) -> Scorer:
    return fit_topics(lesson.past, board, params).bind(board)


def no_status(lesson: Lesson) -> Scorer:
    board = replace(lesson.board, psi=np.full(len(lesson.board), 1 / len(lesson.board)))
    params = replace(lesson.params.topics, group_status=FAINT_STATUS, personal_status=FAINT_STATUS)
    return _refitted(lesson, board, replace(params, status_weight=0.0))


def no_priors(lesson: Lesson) -> Scorer:
    return _refitted(lesson, lesson.board, replace(lesson.params.topics, user_priors=False))


def with_printed_sigma(lesson: Lesson) -> Board:
    """The board under Eq. 5.16: the sold-out share times pledged/goal, and 0 where either is undefined."""
    board = lesson.board
    funded, sold_out = funding_of(lesson.past)
    sigmas = np.fmax(funded * sold_out, LEAST_SIGMA)[board.project_rows]
    unchanged = board.now, board.projects, board.project_rows, board.id_order
    return make_board(*unchanged, sigmas, board.backers, board.weighted_backers, board.momentum, board.params)


def printed_sigma(lesson: Lesson) -> Scorer:
    return _refitted(lesson, with_printed_sigma(lesson), lesson.params.topics)
