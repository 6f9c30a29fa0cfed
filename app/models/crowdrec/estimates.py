"""The estimates of Eq. 5.9 that all backers share. A backer's own come from their tokens at request time."""

from dataclasses import dataclass

import numpy as np

from app.models.crowdrec.sweep import AHEAD
from app.models.crowdrec.tokens import Tokens, Topics
from app.numerics.arrays import Doubles, Floats, Offsets, Rows, kernel
from app.numerics.intrinsics import prefetch


@dataclass(frozen=True)
class Estimates:
    """Counts are expectations over the last draw of d, which are less noisy than the draw itself."""

    psi: Doubles  # (projects,) Eq. 5.9c
    topic_tokens: Doubles  # (topics,) n[k, .]
    topic_followers: Doubles  # (topics,) m[k, .]
    room: Floats  # (topics,) 1 / (n[k, .] + B eta), the denominator of Eq. 5.9a
    project_indptr: Offsets  # (projects + 1,) into the next two, which hold m[k, v] where it is not 0
    project_topics: Topics
    project_followers: Floats
    ratios: Floats  # (topics, candidates) scale m[k, v] / m[k, .]: Eq. 5.9d without psi
    # The live psi and gamma spread over open projects alone, while m[k, .] counts years of ended ones.
    scale: float = 1.0  # all followers over those of candidates, which puts the ratios on the same footing


@kernel()
def _count(project_rows: Rows, topics: Topics, personal: Floats, followers: Floats) -> None:
    for token in range(len(topics)):
        coming = min(token + AHEAD, len(topics) - 1)
        prefetch(followers, project_rows[coming], topics[coming])
        followers[project_rows[token], topics[token]] += 1 - personal[token]


def estimate(tokens: Tokens, topic_count: int, sigma: Doubles, candidate_rows: Rows, eta: float) -> Estimates:
    followers = np.zeros((len(sigma), topic_count), np.float32)
    _count(tokens.project_rows, tokens.topics, tokens.personal, followers)
    topic_tokens = np.bincount(tokens.topics, minlength=topic_count).astype(np.float64)
    topic_followers = followers.sum(axis=0, dtype=np.float64)
    backers = max(int(np.count_nonzero(np.diff(tokens.indptr))), 1)
    ratios = followers[candidate_rows].T.copy()
    extra = max(len(candidate_rows), 1)  # one more follower each, so that a few pledges cannot hold it all
    scale = float((topic_followers.sum() + extra) / (ratios.sum(dtype=np.float64) + extra))
    ratios *= scale / np.where(topic_followers > 0, topic_followers, 1)[:, None]
    cells = np.flatnonzero(followers > 0)
    return Estimates(
        (np.bincount(tokens.project_rows, minlength=len(sigma)) + sigma) / (len(tokens) + sigma.sum()),
        topic_tokens,
        topic_followers,
        (1 / (topic_tokens + backers * eta)).astype(np.float32),
        np.searchsorted(cells, np.arange(len(sigma) + 1) * topic_count),
        (cells % topic_count).astype(np.int16),
        followers.ravel()[cells],
        ratios,
        scale,
    )
