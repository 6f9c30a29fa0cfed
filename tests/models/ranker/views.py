"""Synthetic interactions."""

from dataclasses import replace

import numpy as np

from app.data.interactions import (
    VIEW,
    InteractionLog,
    events_of,
)


def with_views(dataset, before, project_rows, every=1):
    """A view of these projects some seconds before each pledge."""
    pledges = dataset.pledges
    order = np.argsort(pledges.time)
    order = order[pledges.backer_row[order] >= 0][::every]
    events = events_of((pledges.time[order] - before) * 1e6, project_rows[order], VIEW)
    return replace(dataset, interactions=InteractionLog(pledges.backer_row[order], events))
