"""The topic term at the projects that a group's members backed; see `own_projects.py`."""

import numpy as np

from app.models.crowdrec.folding import BACKER_ROW, HISTORY_LENGTH, FittedArrays, soft_counts
from app.models.priors import first_at_least
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Rows, kernel

MOST_REFOLDED = 16  # samples; in a larger group, those who did not back the project keep their topics


@kernel(fastmath=True)
def _take_out(
    arrays: FittedArrays, backer_row: int, project: int, room: Floats, fitted: Floats, followers: Floats
) -> None:
    """Take one pledge out of its backer's phi1, undoing `count_topics`, and out of its project's m[k, v]."""
    indptr, project_rows, _, topics, personal, project_indptr, project_topics, counts = arrays
    is_fitted = 0 <= backer_row < len(indptr) - 1
    first, stop = (indptr[backer_row], indptr[backer_row + 1]) if is_fitted else (0, 0)
    token = first = first_at_least(project_rows, project, first, stop)
    while token < stop and project_rows[token] == project:
        fitted[topics[token]] -= room[topics[token]]
        followers[topics[token]] -= 1 - personal[token]
        token += 1
    if token == first and project < len(project_indptr) - 1:
        total = np.float32(0)
        for cell in range(project_indptr[project], project_indptr[project + 1]):
            total += counts[cell]
        for cell in range(project_indptr[project], project_indptr[project + 1]):
            fitted[project_topics[cell]] -= room[project_topics[cell]] * counts[cell] / total


@kernel(fastmath=True)
def _term(fitted: Floats, prior: Floats, ratios: Floats) -> float:
    """theta . ratios, after folding these samples in."""
    shares, term, total = soft_counts(fitted, prior), np.float32(0), np.float32(len(fitted))
    for topic in range(len(prior)):
        term += prior[topic] * ratios[topic]
        total += prior[topic]
    for sample in range(len(shares)):
        for topic in range(len(prior)):
            term += shares[sample, topic] * ratios[topic]
    return float(term / total)


@kernel(fastmath=True)
def leave_own_out(
    arrays: FittedArrays,
    members: Rows,
    histories: Rows,
    fitted: Floats,
    shares: Floats,
    alpha: float,
    room: Floats,
    topic_followers: Doubles,
    scale: float,
    psi: Floats,
    index_of: Rows,
    topical: Floats,
) -> None:
    """Lower `topical` at each project that a member backed, by folding the group in twice more.

    Once leaves out the pledges to it. The other leaves out their backers, whose other tokens were fitted
    beside those pledges. `fitted` and `shares` are what `soft_counts` took and gave, members first.
    """
    samples, topics = fitted.shape
    # The entries of one project are chained, from `latest` through `earlier`.
    latest, earlier = np.full(len(topical), UNKNOWN, np.int32), np.empty(len(histories), np.int32)
    owners, entry = np.empty(len(histories), np.int32), 0
    for member in range(len(members)):
        for _ in range(members[member, HISTORY_LENGTH]):
            index, owners[entry] = index_of[histories[entry]], member
            if index >= 0:
                earlier[entry], latest[index] = latest[index], entry
            entry += 1
    everyone, refolds = np.full(topics, alpha, np.float32), samples <= MOST_REFOLDED
    for sample in range(0 if refolds else samples):
        for topic in range(topics):
            everyone[topic] += shares[sample, topic]
    refolded, backed = np.empty((samples, topics), np.float32), np.full(samples, UNKNOWN, np.int32)
    prior, ratios = np.empty(topics, np.float32), np.empty(topics, np.float32)
    for index in range(len(topical)):
        entry = latest[index]
        if entry < 0:
            continue
        project, count = histories[entry], 0
        for topic in range(topics):
            prior[topic], ratios[topic] = everyone[topic], 0.0
        if project < len(arrays.project_indptr) - 1:
            for cell in range(arrays.project_indptr[project], arrays.project_indptr[project + 1]):
                ratios[arrays.project_topics[cell]] = arrays.project_followers[cell]
        while entry >= 0:
            member, entry = owners[entry], earlier[entry]
            backed[member] = index
            for topic in range(topics):
                refolded[count, topic] = fitted[member, topic]
                prior[topic] = max(prior[topic] - shares[member, topic], np.float32(alpha))
            _take_out(arrays, members[member, BACKER_ROW], project, room, refolded[count], ratios)
            count += members[member, HISTORY_LENGTH] > 1
        backers = count
        for sample in range(samples if refolds else 0):
            if backed[sample] != index:
                for topic in range(topics):
                    refolded[count, topic] = fitted[sample, topic]
                count += 1
        for topic in range(topics):
            followers = topic_followers[topic]
            ratios[topic] = scale * max(ratios[topic], 0.0) / followers if followers > 0 else psi[index]
        term = _term(refolded[backers:count], prior, ratios)
        if backers:
            term = min(term, _term(refolded[:count], prior, ratios))
        topical[index] = min(topical[index], term)
