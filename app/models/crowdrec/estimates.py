"""The estimates of Eq. 5.9 that all backers share. A backer's own come from their tokens at request time."""

from dataclasses import dataclass

import numpy as np

from app.models.arrays import Doubles, Floats, Offsets, Rows, kernel
from app.models.crowdrec.tokens import Tokens, Topics


@dataclass(frozen=True)
class Estimates:
    """Counts are expectations over the last draw of d, which are less noisy than the draw itself."""

    psi: Doubles  # (projects,) Eq. 5.9c
    topic_tokens: Doubles  # (topics,) n[k, .]
    topic_followers: Doubles  # (topics,) m[k, .]
    room: Floats  # (topics,) 1 / (n[k, .] + B eta), the denominator of Eq. 5.9a
    project_starts: Offsets  # (projects + 1,) into the next two, which hold m[k, v] where it is not 0
    project_topics: Topics
    project_followers: Floats
    ratios: Floats  # (topics + 1, candidates) m[k, v] / m[k, .]: Eq. 5.9d without psi; then their sum


@kernel()
def _count_followers(project_rows: Rows, topics: Topics, personal: Floats, followers: Floats) -> None:
    for token in range(len(topics)):
        followers[project_rows[token], topics[token]] += 1 - personal[token]


def estimate(tokens: Tokens, topic_count: int, sigma: Doubles, candidate_rows: Rows, eta: float) -> Estimates:
    followers = np.zeros((len(sigma), topic_count), np.float32)
    _count_followers(tokens.project_rows, tokens.topics, tokens.personal, followers)
    topic_followers = followers.sum(axis=0, dtype=np.float64)
    topic_tokens = np.bincount(tokens.topics, minlength=topic_count).astype(np.float64)
    backers = max(np.count_nonzero(np.diff(tokens.starts)), 1)
    ratios = np.empty((topic_count + 1, len(candidate_rows)), np.float32)
    ratios[:-1] = followers[candidate_rows].T / np.where(topic_followers > 0, topic_followers, 1)[:, None]
    ratios[-1] = ratios[:-1].sum(axis=0)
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
    )
