import numpy as np
import pytest

from app.data.synthetic import PlatformSize, generate_platform
from app.models.ranker import ease


def test_iterating_gives_the_columns_of_the_dense_inverse(monkeypatch):
    edges = generate_platform(PlatformSize(900, 300, 100, 3_000, 0), 0, 1.8e9).backed
    found = []
    for cost in (0, np.inf):
        monkeypatch.setattr(ease, "ITERATED_COST", cost)
        found.append(ease.fit_ease(edges, 300, np.arange(0, 300, 2, dtype=np.int32)).values)
    assert found[0].max() > 0.01 and not np.array_equal(*found)
    assert found[0] == pytest.approx(found[1], abs=1e-5)
