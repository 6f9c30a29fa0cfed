"""Folding in (Eq. 5.10): the topics of a group that the fit never saw."""

from typing import NamedTuple

import numpy as np

from app.models.crowdrec.tokens import Topics
from app.numerics.arrays import Doubles, Floats, Mask, Offsets, Rows, kernel

BACKER_ROW, HISTORY_LENGTH, LOCATION = range(3)  # the columns of a table of members
ROUNDS = 4  # more come no closer to the exact posterior, and an odd number overshoots it


class FittedArrays(NamedTuple):
    """The fitted arrays that folding in reads; `Tokens` and `Estimates` describe them."""

    indptr: Offsets
    project_rows: Rows
    inherited: Mask
    topics: Topics
    personal: Floats
    project_indptr: Offsets
    project_topics: Topics
    project_followers: Floats


@kernel(fastmath=True)
def count_topics(
    arrays: FittedArrays, members: Rows, histories: Rows, counts: Floats, by_pledge: bool
) -> tuple[Doubles, Rows, Floats]:
    """Set each member's tokens beside their live history, adding n[k, b] to their row of `counts`.

    A token whose pledge has been canceled is dropped. A pledge that has no token is spread over the
    topics of its project. Returns (members, 3) of s[b, 1], s[b, .] and the end of the member's stretch
    in the other two results, which are the projects and the values of p[b, v].

    With `by_pledge` and one member, `counts` has a row for each pledge, and a last one for inherited tokens.
    """
    indptr, project_rows, inherited, topics, personal, project_indptr, project_topics, followers = arrays
    capacity = 0
    for member in range(len(members)):
        row = members[member, BACKER_ROW]
        capacity += indptr[row + 1] - indptr[row] if 0 <= row < len(indptr) - 1 else 0
    totals = np.zeros((len(members), 3))
    picked_rows, picks = np.empty(capacity, np.int32), np.empty(capacity, np.float32)
    entry = kept = 0
    for member in range(len(members)):
        row, last_entry = members[member, BACKER_ROW], entry + members[member, HISTORY_LENGTH]
        token, last_token = (indptr[row], indptr[row + 1]) if 0 <= row < len(indptr) - 1 else (0, 0)
        matched = -1
        while token < last_token or entry < last_entry:
            if token < last_token and (entry == last_entry or project_rows[token] <= histories[entry]):
                pledged = entry < last_entry and project_rows[token] == histories[entry]
                if pledged or inherited[token]:
                    counts[(entry if pledged else last_entry) if by_pledge else member, topics[token]] += 1
                    totals[member, 0] += personal[token]
                    totals[member, 1] += 1
                    matched = project_rows[token]
                    picked_rows[kept], picks[kept] = matched, personal[token]
                    kept += 1
                token += 1
                continue
            project = histories[entry]
            entry += 1
            if project != matched and project < len(project_indptr) - 1:
                total = np.float32(0)
                for cell in range(project_indptr[project], project_indptr[project + 1]):
                    total += followers[cell]
                sample = entry - 1 if by_pledge else member
                for cell in range(project_indptr[project], project_indptr[project + 1]):
                    counts[sample, project_topics[cell]] += followers[cell] / total
        totals[member, 2] = kept
    return totals, picked_rows, picks


@kernel(fastmath=True)
def soft_counts(fitted: Floats, prior: Floats) -> Floats:
    """Each sample's topics, given its likelihood of every one; both have shape (rows, topics).

    All rows are updated at once from the others' counts and the prior counts. That needs no
    random numbers, does not depend on the order of the rows, and is exact for one or two of them.
    """
    samples, count = fitted.shape
    shares = np.zeros((samples, count), np.float32)
    totals, updated = np.zeros(count, np.float32), np.zeros(count, np.float32)
    for _ in range(min(samples, ROUNDS)):
        for sample in range(samples):
            total = np.float32(0)
            for topic in range(count):
                others = max(totals[topic] - shares[sample, topic], np.float32(0))
                shares[sample, topic] = fitted[sample, topic] * (others + prior[topic])
                total += shares[sample, topic]
            scale = np.float32(1) / total
            for topic in range(count):
                shares[sample, topic] *= scale
                updated[topic] += shares[sample, topic]
        for topic in range(count):
            totals[topic], updated[topic] = updated[topic], 0
    return shares


@kernel(fastmath=True)
def fold_in(fitted: Floats, alpha: float) -> tuple[Doubles, Floats]:
    """theta, and the soft counts that it sums."""
    samples, count = fitted.shape
    shares, theta = soft_counts(fitted, np.full(count, alpha, np.float32)), np.zeros(count)
    for sample in range(samples):
        for topic in range(count):
            theta[topic] += shares[sample, topic]
    for topic in range(count):
        theta[topic] = (theta[topic] + alpha) / (samples + count * alpha)
    return theta, shares
