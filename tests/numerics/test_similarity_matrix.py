import numpy as np
import pytest

from app.numerics.similarity_matrix import MatrixWriter, SimilarityMatrix, sum_of_rows


@pytest.mark.parametrize("max_bytes", [1 << 20, 400])
def test_the_sum_of_rows_skips_those_newer_than_the_fit(max_bytes):
    random, matrix = np.random.default_rng(0), SimilarityMatrix.zeros(12, 20, max_bytes)
    MatrixWriter(matrix).put_block(np.arange(20, dtype=np.int32), random.random((12, 20), np.float32))
    for count in range(12):
        rows, sums = np.sort(random.permutation(15)[:count]).astype(np.int32), np.ones(23, np.float32)
        sum_of_rows(matrix.values, matrix.indices, rows, sums)
        assert sums == pytest.approx(matrix.entries(rows, np.arange(23, dtype=np.int32)).sum(axis=0))
