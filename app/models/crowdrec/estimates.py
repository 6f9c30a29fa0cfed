"""The estimates of Eq. 5.9 that all backers share, averaged over samples of the chain.

phi2 is kept as a lift: how many times likelier a project is in a topic than on the whole platform. Times
the live psi, that is a phi2 over the projects that are open now, with no column needed for a new one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from app.data.dataset import Dataset
from app.models.crowdrec.params import TopicParams
from app.models.crowdrec.sampler import Chain
from app.models.crowdrec.tokens import Tokens
from app.models.priors import Priors, gamma_of_backings
from app.numerics.arrays import Doubles, Floats, Offsets, Rows
from app.numerics.memory import evict
from app.numerics.parallel import Progress, silent

EVEN_SHARE = 0.1  # spread evenly over both sides of a lift, so a project with few backers has one near 1
MOST_SAMPLES = 16


class Schedule(NamedTuple):
    burn_in: int  # sweeps before the first sample
    sweeps: int  # all of them


@dataclass(frozen=True)
class Estimates:
    """lift[k, v] = ((m[k, v] + popularity[v]) slope[k] + even) / ((1 - EVEN_SHARE) popularity[v] + even).

    So each topic has one more follower, who is like the platform, and an empty topic's lifts are 1.
    """

    project_topics: Floats  # (projects, topics) m[k, v]
    project_followers: Floats  # (projects,) m[., v]
    popularity: Floats  # (projects,) the share of all backings
    topic_tokens: Doubles  # (topics,) n[k, .]
    room: Floats  # (topics,) 1 / (n[k, .] + B eta), the denominator of Eq. 5.9a
    slope: Floats  # (topics,) (1 - EVEN_SHARE) / (m[k, .] + 1)
    even: float

    def lifts(self, project_rows: Rows) -> Floats:
        """Shape (topics, rows); 1 for a project newer than the fit."""
        known = project_rows < len(self.popularity)
        popularity = self.popularity[project_rows[known], None]
        lifts = np.ones((len(project_rows), len(self.room)), np.float32)
        in_topic = (self.project_topics[project_rows[known]] + popularity) * self.slope
        lifts[known] = (in_topic + self.even) / ((1 - EVEN_SHARE) * popularity + self.even)
        return np.ascontiguousarray(lifts.T)


def gamma_of_tokens(priors: Priors, dataset: Dataset, tokens: Tokens, params: TopicParams) -> Floats:
    if not params.user_priors:
        return np.full(len(tokens), 1 / max(len(dataset.projects), 1), np.float32)
    distinct = ~tokens.repeats()
    before: Offsets = np.append(0, np.cumsum(distinct))
    gamma = gamma_of_backings(priors, dataset, before[tokens.indptr], tokens.project_rows[distinct])
    return gamma.take(before[1:] - 1)


def _popularity(dataset: Dataset) -> Floats:
    choices = dataset.pledges.project_row[dataset.pledges.backer_row < 0]
    backings = np.bincount(np.append(dataset.backed.project_rows, choices), minlength=len(dataset.projects))
    return np.asarray(backings / max(backings.sum(), 1), np.float32)


def estimate(
    dataset: Dataset,
    tokens: Tokens,
    gamma: Floats,
    sigma: Doubles,
    params: TopicParams,
    schedule: Schedule,
    threads: int = 1,
    progress: Progress = silent,
) -> tuple[Estimates, list[float]]:
    """Run a chain from the tokens' state and leave its last one there. Also gives each sweep's likelihood."""
    count, trace = params.topics_for(len(tokens), len(sigma)), []
    project_topics, topic_tokens = np.zeros((len(sigma), count), np.float32), np.zeros(count)
    popularity = _popularity(dataset)
    evict(dataset)  # the chain sets the peak memory of a large fit
    if len(tokens):
        chain, switches = Chain(tokens, gamma, sigma, params, count, threads), np.zeros(len(tokens), np.uint8)
        step = -((schedule.burn_in - schedule.sweeps) // MOST_SAMPLES)
        sampled = range(schedule.sweeps - 1, schedule.burn_in - 1, -step)
        for done in range(schedule.sweeps):
            progress("topics: sweeps", done / schedule.sweeps)
            trace.append(chain.sweep())
            if done in sampled:
                project_topics += chain.totals.project_topics[:, :count]
                topic_tokens += chain.totals.tokens / len(sampled)
                switches += chain.state.switches
        project_topics /= len(sampled)
        tokens.topics[chain.order], tokens.personal[chain.order] = chain.state.topics, switches / len(sampled)
    backers = max(int(np.count_nonzero(np.diff(tokens.indptr))), 1)
    room = 1 / (topic_tokens + backers * params.eta)
    slope = (1 - EVEN_SHARE) / (project_topics.sum(axis=0, dtype=np.float64) + 1)
    by_project = project_topics, project_topics.sum(axis=1), popularity
    even = EVEN_SHARE / max(len(sigma), 1)
    return Estimates(
        *by_project, topic_tokens, room.astype(np.float32), slope.astype(np.float32), even
    ), trace
