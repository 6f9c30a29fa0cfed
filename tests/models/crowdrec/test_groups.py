from itertools import combinations

import numpy as np
import pytest

from app.domain.errors import InvalidError
from app.models.crowdrec.groups import LEAST_PEARSON, co_backer_groups
from tests.models.crowdrec.platforms import dataset_of, same_fields


@pytest.mark.parametrize(("least", "most"), [(5, 5), (2, 10)])
def test_groups_are_disjoint_share_a_project_and_correlate(generated, least, most):
    groups, backed = co_backer_groups(generated, least=least, most=most), generated.backed
    histories = np.zeros((generated.backer_count, len(generated.projects)))
    histories[backed.owner_rows(), backed.project_rows] = 1
    assert len(groups) > 100
    assert len(set(groups.backer_rows)) == len(groups.backer_rows)
    for members in map(groups.row, range(len(groups))):
        assert least <= len(members) <= most
        assert (np.diff(members) > 0).all()
        assert histories[members].all(axis=0).any()
        assert histories[members].sum(axis=1).min() >= 2
        pearson = np.corrcoef(histories[members])
        assert (
            np.mean([pearson[pair] for pair in combinations(range(len(members)), 2)]) >= LEAST_PEARSON - 1e-9
        )


def test_a_seed_decides_the_groups(generated):
    first, again, other = (co_backer_groups(generated, seed=seed) for seed in (1, 1, 2))
    assert same_fields(first, again)
    assert not same_fields(first, other)


def test_only_allowed_backers_take_part(generated):
    groups = co_backer_groups(generated, among=np.arange(generated.backer_count) % 2 == 0)
    assert set(groups.backer_rows % 2) == {0}


@pytest.mark.parametrize(
    "histories",
    [[], [range(40), range(40)], [range(10), range(9, 19)]],
    ids=["nobody", "backed everything", "too unlike"],
)
def test_no_group_forms(histories):
    pledges = [(backer, project) for backer, history in enumerate(histories) for project in history]
    assert len(co_backer_groups(dataset_of(pledges, 40, len(histories)), least=2)) == 0


def test_impossible_sizes_are_refused(generated):
    with pytest.raises(InvalidError, match="6 and 5"):
        co_backer_groups(generated, least=6)
