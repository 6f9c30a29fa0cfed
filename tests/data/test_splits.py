from dataclasses import replace

import numpy as np

from app.data.splits import split_at, split_off
from app.data.status import StatusParams
from tests.models.crowdrec.platforms import dataset_of, rows


def cases(found):
    return [(case.row, case.eligible.tolist(), case.relevant.tolist()) for case in found]


def test_a_split_in_time_holds_out_only_new_projects_of_known_backers():
    pledges = {(0, 0): 1, (1, 1): np.nan, (0, 1): 10, (0, 0, -1): 11, (2, 2): 12, (1, 2): 20}
    dataset = dataset_of(pledges, 3, 3)
    dataset = replace(dataset, pledges=replace(dataset.pledges, time=np.array(list(pledges.values()))))
    split = split_at(dataset, rows(0, 1, 2), 10.0, 20.0, StatusParams())
    assert split.candidates.backers.tolist() == [1, 1, 0]
    assert cases(split.backer_cases()) == [(0, [False, True, True], [1])]


def test_a_held_out_choice_is_a_case_for_its_group():
    dataset = dataset_of([(-1, 0, 0), (-1, 2, 0), (0, 1), (1, 1)], 4, 2, groups=[(0, 1)])
    split = split_off(dataset, rows(0, 1, 2, 3), 0.0, np.array([False, True, False, False]), StatusParams())
    assert cases(split.group_cases()) == [(0, [False, False, True, True], [2])]
