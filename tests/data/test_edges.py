import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from app.data.dataset import Edges

PLEDGE = st.tuples(st.integers(-1, 3), st.integers(0, 3), st.sampled_from([np.nan, 1.0, 2.0, 3.0]))


@settings(max_examples=60)
@given(st.lists(PLEDGE, max_size=20), st.booleans())
def test_edges_hold_each_pairs_latest_time_in_whatever_order_pledges_come(pledges, in_order):
    pledges, latest = sorted(pledges, key=lambda one: one[:2]) if in_order else pledges, {}
    for owner, project, time in pledges:
        if owner >= 0:
            latest[owner, project] = np.fmax(latest.get((owner, project), np.nan), time)
    owners, projects, times = np.array(pledges).reshape(-1, 3).T
    edges = Edges.of(owners.astype(np.int32), projects.astype(np.int32), times, 4)
    assert list(zip(edges.owner_rows(), edges.project_rows, strict=True)) == sorted(latest)
    assert np.array_equal(edges.times, [latest[pair] for pair in sorted(latest)], equal_nan=True)
