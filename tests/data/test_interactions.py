import numpy as np
import pytest

from app.data import interactions
from app.data.interactions import (
    ATTENTION,
    FAMILY_OF,
    FOLLOW,
    MOST_KEPT,
    MOST_VOTES,
    UNFOLLOW,
    VIEW,
    InteractionIndex,
    events_of,
)

NOW, PROJECTS = 1_800_000_000, 300
EVERY = np.arange(PROJECTS, dtype=np.int32)


def random_log(random, count=3_000):
    people = np.minimum(random.geometric(0.4, count), 8).tolist()
    times = (NOW - random.integers(0, 200, count) * 3_000) * 10**6
    return people, events_of(times, random.integers(PROJECTS, size=count), random.integers(6, size=count))


def slowly_kept(people, events, person):
    theirs = sorted({event for owner, event in zip(people, events.tolist(), strict=True) if owner == person})
    families = ([event for event in theirs if FAMILY_OF[event[2]] == family] for family in range(3))
    return sorted(event for kept, most in zip(families, MOST_KEPT, strict=True) for event in kept[-most:])


def slow_attention(histories, now):
    counts = np.zeros((len(ATTENTION), PROJECTS))
    for row, (family, half_life) in enumerate(ATTENTION.values()):
        for history in histories:
            latest = {
                project: (time / 1e6, kind) for time, project, kind in history if FAMILY_OF[kind] == family
            }
            times = {project: time for project, (time, kind) in latest.items() if kind != UNFOLLOW}
            total = sum(2 ** ((time - max(times.values())) / half_life) for time in times.values())
            for project, time in times.items():
                counts[row, project] += min(MOST_VOTES / total, 1) * 2 ** ((time - now) / half_life)
    return counts


@pytest.mark.parametrize("seed", range(3))
def test_the_index_is_the_slow_one_in_any_order_and_with_repeats(seed):
    random = np.random.default_rng(seed)
    people, events = random_log(random)
    index = InteractionIndex(NOW)
    for step, part in enumerate(np.array_split(random.permutation(2 * len(events)) % len(events), 9)):
        index.add([people[at] for at in part], events[part], NOW + 2_000 * step)
    index.drop([2, "nobody"], NOW + 20_000)
    kept = {person: slowly_kept(people, events, person) for person in set(people) - {2}}
    assert {person: index.events(person).tolist() for person in index.people} == kept
    assert len(kept[1]) < people.count(1)
    expected = slow_attention(kept.values(), NOW + 30_000)
    np.testing.assert_allclose(index.attention(EVERY, NOW + 30_000), expected, atol=2e-6)
    assert index.size == sum(16 * len(theirs) + interactions.BYTES_A_PERSON for theirs in kept.values())


def test_a_crawler_counts_for_a_few_people_and_its_views_push_out_no_follow():
    index = InteractionIndex(NOW)
    index.add(["crawler"], events_of([(NOW - 9_000) * 10**6], 7, FOLLOW), NOW)
    times = (NOW - np.arange(5_000)) * 10**6
    index.add(["crawler"] * 5_000, events_of(times, np.arange(5_000) % PROJECTS, VIEW), NOW)
    views = index.attention(EVERY, NOW)[:3]
    assert views.sum(axis=1).max() <= MOST_VOTES + 1e-6
    assert views.max() < 0.06
    assert index.events("crawler")["kind"].tolist() == [FOLLOW] + [VIEW] * MOST_KEPT[0]
