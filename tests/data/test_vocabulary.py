import random

import numpy as np
import pytest

from app.data.id_encoder import IdEncoder, decimals
from app.data.vocabulary import GrowingVocabulary, Vocabulary, as_text


def test_a_vocabulary_finds_exactly_its_names_and_grows():
    names = [*map(str, range(3000)), "007", "é", "a b"]
    growing = GrowingVocabulary(Vocabulary.of(names))
    assert [growing.row(name) for name in names] == list(range(len(names)))
    assert [growing.row(name) for name in ("", "07", "e", "3000")] == [-1] * 4
    assert (growing.add("new"), growing.add("7"), growing.id(len(names))) == (len(names), 7, "new")
    without = Vocabulary.of(names).without(np.array([7]))
    assert (without.row("7"), without.row("8"), without.ids(6, 9)) == (-1, 8, ["6", "", "8"])


@pytest.mark.parametrize("seed", range(10))
def test_the_encoder_numbers_names_as_a_sorted_list_would(seed):
    generator, encoder = random.Random(seed), IdEncoder()
    stems = ["", "a", "é", "😀", "user-0000", "user-0000-long-shared-start-", "\n"]
    batches = [
        [generator.choice(stems) + str(generator.randrange(size + 1))[1:] for _ in range(size)]
        for size in (0, 1, 900, 30)
    ]
    codes = [encoder.encode(batch) for batch in batches]
    vocabulary, rows = encoder.finish()
    expected = sorted({name for batch in batches for name in batch} - {""})
    assert vocabulary.ids() == expected
    for batch, coded in zip(batches, codes, strict=True):
        assert rows[coded].tolist() == [expected.index(name) if name else -1 for name in batch]
        assert rows[coded].tolist() == [vocabulary.row(name) for name in batch]
    assert Vocabulary.of([expected[3], "absent", ""]).rows_in(vocabulary).tolist() == [3, -1, -1]


def test_decimals_read_as_floats_do():
    texts = ["0", "25", "", "0.001", "1234.5", "-86400000000", "1800000000123456", "9" * 60]
    np.testing.assert_allclose(decimals(as_text(texts)), [float(text or "nan") for text in texts], 1e-14)
