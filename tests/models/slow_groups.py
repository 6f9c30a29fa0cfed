"""Slow, obvious versions of the rules for the projects that a group's members backed."""

import numpy as np


def own_indices(candidates, history):
    return np.flatnonzero(np.isin(candidates.project_rows, history.project_rows))


def without(history, project_row):
    kept = history.project_rows != project_row
    return history._replace(project_rows=history.project_rows[kept], times=history.times[kept])


def capped(candidates, history, scores):
    """One member's scores, no higher at their own projects than their median at eight of like size."""
    own, scores = own_indices(candidates, history), np.array(scores, float)
    by_size = sorted(range(len(candidates)), key=lambda at: (candidates.backers[at], candidates.id_order[at]))
    open_by_size = [at for at in by_size if candidates.is_open[at]]
    for index in own:
        place = candidates.is_open[by_size[: by_size.index(index)]].sum()
        nearest = sorted(enumerate(open_by_size), key=lambda pair: (abs(pair[0] - place), pair[0]))
        peers = [at for _, at in nearest if at not in own][:8]
        scores[index] = min(scores[index], np.median(scores[peers]) if peers else 0)
    return scores


def mean_of(scores, lone):
    """Both have shape (members, positions). A lone member counts only where that lowers the mean."""
    others = np.ma.masked_array(scores, lone).mean(axis=0).filled(np.inf)
    return np.minimum(np.mean(scores, axis=0), others)


def log_score(logs, lone, aggregation):
    if aggregation == "least_misery":
        return np.min(logs, axis=0)
    return mean_of(logs, lone) if aggregation == "product" else np.log(mean_of(np.exp(logs), lone))
