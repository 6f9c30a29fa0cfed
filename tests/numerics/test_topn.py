import numpy as np
import pytest

from app.numerics.topn import rounded, top


@pytest.mark.parametrize("seed", range(60))
def test_top_equals_a_full_sort(seed):
    random = np.random.default_rng(seed)
    count = int(random.choice([0, 1, 5, 63, 64, 65, 700]))
    pool = np.append(random.normal(size=random.choice([2, 1000])), [0.0, np.nan, -np.inf])
    scores = (random.choice(pool, count) * (1 + 1e-7 * random.normal(size=count))).astype(np.float32)
    mask, floor = random.random(count) < random.choice([0.05, 0.9]), random.choice([0.0, -np.inf])
    id_order = random.permutation(count).astype(np.int32)
    compared = rounded(scores, np.arange(count, dtype=np.int32))
    expected = sorted(np.flatnonzero(mask & (scores > floor)), key=lambda at: (-compared[at], id_order[at]))
    for limit in (0, 1, 10, 64, 1000):
        found = top(scores, floor, mask, id_order, np.argsort(id_order).astype(np.int32), limit)
        assert found.tolist() == expected[:limit]
