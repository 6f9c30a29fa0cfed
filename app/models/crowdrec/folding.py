"""Folding in (Eq. 5.10): the topics of a group, from its members' live histories and its own choices.

Each member is one weighted sample of the group's topics, and so is each choice.
"""

from typing import NamedTuple

import numpy as np

from app.models.crowdrec.estimates import Estimates
from app.models.crowdrec.params import TopicParams
from app.models.crowdrec.tokens import Tokens
from app.numerics.arrays import Floats, Mask, Offsets, Rows, kernel

ROUNDS = 4  # more come no closer to the exact posterior, and an odd number overshoots it


class Folding(NamedTuple):
    """All that the kernels read of a fit; `Tokens`, `Estimates` and `TopicParams` describe the fields."""

    indptr: Offsets
    project_rows: Rows
    inherited: Mask
    personal: Floats
    project_topics: Floats
    project_followers: Floats
    popularity: Floats
    room: Floats
    slope: Floats
    even: float
    eta: float
    alpha: float
    member_exponent: float
    choice_weight: float
    rho0: float
    rho1: float

    @classmethod
    def of(cls, tokens: Tokens, fit: Estimates, params: TopicParams) -> "Folding":
        by_token = tokens.indptr, tokens.project_rows, tokens.inherited, tokens.personal
        tables = fit.project_topics, fit.project_followers, fit.popularity, fit.room, fit.slope
        weights = params.folding_alpha, params.member_exponent, params.choice_weight
        numbers = fit.even, params.eta, *weights, params.rho_group, params.rho_personal
        return cls(*by_token, *tables, *map(float, numbers))


@kernel(inline="always")
def token_range(indptr: Offsets, backer_row: int) -> tuple[int, int]:
    return (indptr[backer_row], indptr[backer_row + 1]) if 0 <= backer_row < len(indptr) - 1 else (0, 0)


@kernel(fastmath=True)
def add_project(
    counts: Floats, row: int, project_topics: Floats, followers: Floats, project: int, times: float
) -> None:
    """Spread a backing over its project's topics."""
    if project < len(followers) and followers[project] > 0:
        weight = np.float32(times) / followers[project]
        for topic in range(counts.shape[1]):
            counts[row, topic] += weight * project_topics[project, topic]


@kernel(fastmath=True)
def samples_of(
    fit: Folding, backer_rows: Rows, indptr: Offsets, histories: Rows, choices: Rows
) -> tuple[Floats, Floats, Floats]:
    """n[k, b] + eta and the weight of each member and then each choice, and each member's lambda.

    A member's n[k, b] covers their history and the choices of the stored groups that they are in.
    """
    members, tables = len(backer_rows), (fit.project_topics, fit.project_followers)
    counts = np.full((members + len(choices), len(fit.room)), fit.eta, np.float32)
    weights, alone = np.full(len(counts), fit.choice_weight, np.float32), np.empty(members, np.float32)
    for member in range(members):
        for entry in range(indptr[member], indptr[member + 1]):
            add_project(counts, member, *tables, histories[entry], 1.0)
        (first, stop), picked = token_range(fit.indptr, backer_rows[member]), 0.0
        for token in range(first, stop):
            picked += fit.personal[token]
            if fit.inherited[token]:
                add_project(counts, member, *tables, fit.project_rows[token], 1.0)
        weights[member] = (indptr[member + 1] - indptr[member]) ** fit.member_exponent
        alone[member] = (picked + fit.rho1) / (stop - first + fit.rho0 + fit.rho1)
    for choice in range(len(choices)):
        add_project(counts, members + choice, *tables, choices[choice], 1.0)
    return counts, weights, alone


@kernel(fastmath=True)
def soft_counts(counts: Floats, weights: Floats, room: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """What each sample adds to n[g, k], and the sum of that. Its phi1 is `counts` times `room`.

    All samples are updated at once from the others' counts and the prior counts. That needs no random
    numbers, does not depend on their order, and is exact for one or two of weight 1.
    """
    samples, count = counts.shape
    shares = np.zeros((samples, count), np.float32)
    totals, updated = np.zeros(count, np.float32), np.zeros(count, np.float32)
    for _ in range(min(samples, ROUNDS)):
        for sample in range(samples):
            total = np.float32(0)
            for topic in range(count):
                others = max(totals[topic] - shares[sample, topic], np.float32(0))
                shares[sample, topic] = counts[sample, topic] * room[topic] * (others + prior[topic])
                total += shares[sample, topic]
            scale = weights[sample] / total
            for topic in range(count):
                shares[sample, topic] *= scale
                updated[topic] += shares[sample, topic]
        for topic in range(count):
            totals[topic], updated[topic] = updated[topic], 0
    return shares, totals


@kernel(fastmath=True)
def fold_in(fit: Folding, counts: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """theta, and the soft counts that it is in proportion to."""
    shares, theta = soft_counts(counts, weights, fit.room, np.full(len(fit.room), fit.alpha, np.float32))
    total = np.float32(0)
    for weight in weights:
        total += weight
    for topic in range(len(theta)):
        theta[topic] /= total
    return theta, shares
