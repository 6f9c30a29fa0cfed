from dataclasses import replace

import numpy as np
import pytest

from app.models.crowdrec.model import TopicModel, TopicParams
from app.models.crowdrec.validation import sample_of, validation_of
from app.store.snapshots.array_files import load_tree, save_tree
from tests.models.crowdrec.platforms import NOW, candidates_for, dataset_of, fit, planted, same_rows


def teams(follow_members):
    """Each team chooses within one block of 12 projects: that of its members' pledges, or another."""
    random, pledges = np.random.default_rng(0), []
    for group, (block, other) in enumerate(random.integers(10, size=(800, 2))):
        for backer in range(3 * group, 3 * group + 3):
            pledges += [(backer, 12 * block + one) for one in random.choice(12, 3, replace=False)]
        chosen = 12 * (block if follow_members else other) + random.choice(12, 2, replace=False)
        pledges += [(-1, project, group) for project in chosen]
    return dataset_of(pledges, 120, 2_400, [range(3 * group, 3 * group + 3) for group in range(800)])


def test_own_choices_weigh_more_only_where_they_say_more_than_the_members():
    apart, along = (fit(teams(follows), tune=True, topics=16) for follows in (False, True))
    assert apart.params.choice_weight > 1 >= along.params.choice_weight
    assert apart.tuning.ndcg_after > apart.tuning.ndcg_before + 0.03
    assert apart.tuning.stored_cases == apart.tuning.cases >= 100


def test_the_choice_is_stored_and_kept_until_the_data_has_changed_much(generated, tmp_path):
    def refit(share, **settings):
        part = generated.where(np.arange(len(generated.pledges)) < share * len(generated.pledges))
        return fit(part, model and (model, same_rows(generated)), tune=True, **settings)

    model = None
    save_tree(refit(0.55), tmp_path / "model")
    model = load_tree(TopicModel, tmp_path / "model")
    assert not model.params.tune and model.tuning.start == TopicParams()
    kept = refit(0.6)
    assert (kept.params, kept.tuning, kept.is_warm) == (model.params, model.tuning, True)
    assert refit(1.0).tuning.pledges == len(generated.pledges)
    assert refit(0.55, seed=1).tuning.start.seed == 1


def test_with_too_little_to_hold_out_the_settings_stay():
    model = fit(planted(), tune=True, eta=0.2)
    assert (model.tuning, model.params) == (None, TopicParams(eta=0.2, tune=False))


def test_timed_pledges_are_held_out_by_time_and_no_case_sees_its_future(generated):
    validation = validation_of(generated, candidates_for(generated), TopicParams())
    moments = [candidates.now for candidates, _ in validation.windows]
    assert validation.training.pledges.time.max() < moments[0] < moments[-1] < NOW
    assert 0 < validation.stored_cases < validation.cases()
    for candidates, cases in validation.windows:
        for query, rivals, wanted in cases:
            assert candidates.is_open[wanted].all() and not rivals[wanted].any()
            for known in (query, *query.members):
                assert (known.times < candidates.now).all()
                assert not np.isin(known.project_rows, candidates.project_rows[wanted]).any()


@pytest.mark.parametrize("stored", [True, False])
def test_untimed_cases_are_missing_from_the_training_data(stored):
    dataset = teams(True)
    dataset = replace(dataset, pledges=replace(dataset.pledges, time=dataset.pledges.time * np.nan))
    dataset = dataset if stored else dataset.where(dataset.pledges.backer_row >= 0)
    dataset = replace(dataset, pledges=dataset.pledges.where(np.tile(np.arange(len(dataset.pledges)), 2)))
    validation = validation_of(dataset, candidates_for(dataset), TopicParams())
    training, ((_, cases),) = validation.training, validation.windows
    assert validation.stored_cases == stored * len(cases)
    for query, _, wanted in cases:
        for member in query.members:
            assert not np.isin(wanted, training.backed.row(member.backer_row)[0]).any()
            assert not stored or not np.isin(wanted, training.chosen.row(member.backer_row // 3)[0]).any()


def test_a_sample_has_whole_histories_and_whole_groups(generated):
    sample = sample_of(generated, 8_000, 0)
    lengths, choosers = (
        np.diff(sample.backed.indptr),
        np.unique(sample.pledges.group_row[sample.pledges.backer_row < 0]),
    )
    assert len(sample.pledges) == pytest.approx(8_000, rel=0.05)
    assert np.array_equal(lengths[lengths > 0], np.diff(generated.backed.indptr)[lengths > 0])
    assert len(choosers) > 5
    assert all(np.array_equal(sample.members.row(row), generated.members.row(row)) for row in choosers)
