"""The topics' lift at the projects that a group's members backed; see `own_projects.py`."""

import numpy as np

from app.models.crowdrec.estimates import EVEN_SHARE
from app.models.crowdrec.folding import Folding, add_project, soft_counts, token_range
from app.models.priors import first_at_least
from app.numerics.arrays import UNKNOWN, Floats, Offsets, Rows, kernel

MOST_REFOLDED = 16  # samples; in a larger group, those who did not back the project keep their topics


@kernel(fastmath=True)
def _lift(counts: Floats, weights: Floats, room: Floats, prior: Floats, kept: Floats, lifts: Floats) -> float:
    """theta . lifts, with these samples folded in beside the soft counts in `kept`; 1 with neither."""
    totals, term, total = soft_counts(counts, weights, room, prior)[1], np.float32(0), np.float32(0)
    for topic in range(len(lifts)):
        term += (totals[topic] + kept[topic]) * lifts[topic]
        total += totals[topic] + kept[topic]
    return float(term / total) if total > 1e-6 else 1.0


@kernel(fastmath=True)
def leave_own_out(
    fit: Folding,
    backer_rows: Rows,
    indptr: Offsets,
    histories: Rows,
    counts: Floats,
    weights: Floats,
    shares: Floats,
    index_of: Rows,
    topical: Floats,
) -> None:
    """Lower `topical` at each project that a member backed, by folding the group in twice more.

    Once leaves out the pledges to it. The other leaves out their backers, whose other tokens were fitted
    beside those pledges. In both, the topics that their tokens are expected to have come out of m[k, v].
    """
    (samples, topics), room, project_topics = counts.shape, fit.room, fit.project_topics
    # The entries of one project are chained, from `latest` through `earlier`.
    latest, earlier = np.full(len(topical), UNKNOWN, np.int32), np.empty(indptr[-1] - indptr[0], np.int32)
    owners = np.empty(len(earlier), np.int32)
    for member in range(len(backer_rows)):
        for entry in range(indptr[member] - indptr[0], indptr[member + 1] - indptr[0]):
            index, owners[entry] = index_of[histories[indptr[0] + entry]], member
            if index >= 0:
                earlier[entry], latest[index] = latest[index], entry
    everyone, refolds = np.zeros(topics, np.float32), samples <= MOST_REFOLDED
    for sample in range(0 if refolds else samples):
        for topic in range(topics):
            everyone[topic] += shares[sample, topic]
    new_counts, new_weights = np.empty((samples, topics), np.float32), np.empty(samples, np.float32)
    backed, kept = np.full(samples, UNKNOWN, np.int32), np.empty(topics, np.float32)
    prior, lifts = np.empty(topics, np.float32), np.empty(topics, np.float32)
    for index in range(len(topical)):
        entry = latest[index]
        if entry < 0 or histories[indptr[0] + entry] >= len(project_topics):
            continue
        project, count = histories[indptr[0] + entry], 0
        for topic in range(topics):
            kept[topic], lifts[topic] = everyone[topic], project_topics[project, topic]
        while entry >= 0:
            member, entry, total = owners[entry], earlier[entry], np.float32(1e-30)
            backed[member], rest = index, indptr[member + 1] - indptr[member] - 1
            for topic in range(topics):
                new_counts[count, topic] = counts[member, topic]
                kept[topic] = max(kept[topic] - shares[member, topic], np.float32(0))
                total += counts[member, topic] * project_topics[project, topic]
            first, stop = token_range(fit.indptr, backer_rows[member])
            first = first_at_least(fit.project_rows, project, first, stop)
            expected = np.float32(first_at_least(fit.project_rows, project + 1, first, stop) - first) / total
            for topic in range(topics):
                lifts[topic] -= expected * (counts[member, topic] * project_topics[project, topic])
            if rest:
                add_project(new_counts, count, project_topics, fit.project_followers, project, -1.0)
                new_weights[count] = rest**fit.member_exponent
                count += 1
        backers = count
        for sample in range(samples if refolds else 0):
            if backed[sample] != index:
                for topic in range(topics):
                    new_counts[count, topic] = counts[sample, topic]
                new_weights[count] = weights[sample]
                count += 1
        popularity, even = fit.popularity[project], np.float32(fit.even)
        scale = np.float32(1 / ((1 - EVEN_SHARE) * popularity + even))
        for topic in range(topics):
            lifts[topic] = ((max(lifts[topic], np.float32(0)) + popularity) * fit.slope[topic] + even) * scale
            prior[topic] = kept[topic] + np.float32(fit.alpha)
        for start in range(0, backers + 1, max(backers, 1)):
            lift = _lift(new_counts[start:count], new_weights[start:count], room, prior, kept, lifts)
            topical[index] = min(topical[index], lift)
