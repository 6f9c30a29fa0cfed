"""What a large catalogue does differently, brought down to a small one, against what a small one does."""

import random
import threading
from contextlib import contextmanager

import numpy as np
import pytest

from app.data import selection
from app.models.ranker import group_scorer, scorer, shortlists
from app.numerics.buffers import SPARE, Buffers
from app.serving import attribute_store, search_index
from app.serving.forecasts import WANTED_SECONDS, Forecasts
from app.serving.search_index import SearchIndex, plain
from app.serving.state import CandidateOrder
from tests.exporter.test_lists import exported
from tests.harness import DAY, event, ids

COUNT = 400


@pytest.fixture
def large(service, monkeypatch):
    for module in (selection, scorer):
        monkeypatch.setattr(module, "LEAST_TO_RETRIEVE", 100)
    monkeypatch.setattr(group_scorer, "LEAST_WORK", 100)
    monkeypatch.setattr(group_scorer, "GROUP_FINALISTS", 100)
    monkeypatch.setattr(shortlists, "LEAST_REACHED", 0)
    monkeypatch.setattr(selection, "LEADERS", 30)
    draw = random.Random(0)
    service.send(
        event(
            "project",
            id=f"p{n}",
            title=f"Café {n}",
            category=f"c{n % 7}",
            creator_id=f"b{n % 50}",
            launched_at=service.time(-DAY * (1 + n % 20)),
            attributes={"part": n % 40},
        )
        for n in range(COUNT)
    )
    service.send(
        event("pledge", project_id=f"p{int(COUNT * draw.random() ** 2)}", backer_id=f"b{n % 300}")
        for n in range(900)
    )
    service.slice()
    renew(service)
    assert state_of(service).selector.retrieves
    return service


def state_of(service):
    return service.updater.view.catalogue.state


def renew(service, lock=None):
    service.now += 2
    service.updater.view.catalogue.renew(service.deployment.clock, lock or threading.Lock())


@contextmanager
def scoring_all(service):
    (selector := state_of(service).selector).retrieves = False
    yield
    selector.retrieves = True


def test_shortlists_give_the_lists_that_scoring_all_gives(large, tmp_path):
    large.put("shelves", "boosted", rules=[{"type": "boost", "factor": 30, "where": ["part=39"]}])
    large.put("shelves", "pinned", rules=[{"type": "pin", "project_id": "p399"}], new_share=0.2)
    large.put("shelves", "rare", where=["part=3"])
    large.put("backers", "b1", "dismissals", ids(large.list_for("b1"))[0])
    options = [
        {},
        {"limit": 150},
        {"where": "part=7", "limit": 20},
        {"max_per_category": 1},
        {"reasons": True},
    ]
    options += [{"exclude": ["p0", "p1"]}, {"shelf": "boosted"}, {"shelf": "pinned"}]

    def everything():
        lists = []
        for backer_id, model in (
            ("b1", "default"),
            ("b77", "default"),
            ("nobody", "default"),
            ("b1", "trending"),
        ):
            lists += [large.list_for(backer_id, model=model, **one) for one in options]
            lists.append(large.list_for(backer_id, model=model, cursor=lists[-len(options)]["next_cursor"]))
            lists.append(large.post("rerank", backer_id=backer_id, model=model, project_ids=["p398", "p2"]))
        lists += large.post("pages", backer_id="b2", shelves=["rare", "boosted", "rare"], exclude=["p3"])[
            "lists"
        ]
        for more in ({}, {"where": ["part=7"]}, {"model": "trending"}, {"exclude_backed": "any"}):
            lists.append(large.post("groups", "recommendations", members=[f"b{n}" for n in range(5)], **more))
        lists.append(large.post("visitors", "recommendations", viewed=["p5"]))
        return [[(item["project_id"], item["source"]) for item in listed["items"]] for listed in lists]

    with scoring_all(large):
        exact = everything()
    assert everything() == exact
    backer_ids = ["b1", "b2", "nobody"]
    lists = exported(large, tmp_path / "out.parquet", ids=backer_ids)
    assert [lists[name] for name in backer_ids] == [large.list_for(name)["items"] for name in backer_ids]


def test_a_write_shows_at_once_with_no_rebuild(large, monkeypatch):
    monkeypatch.setattr(attribute_store, "LEAST_GARBAGE", 0)
    large.put("projects", "later", state="draft")
    renew(large)
    before, (first, second) = state_of(large), ids(large.get("trending"))[:2]
    large.put(
        "projects", "new", title="Zoë\u2019s boat", category="boats", creator_id="b9", attributes={"part": 99}
    )
    large.put("projects", "later", category="boats", launched_at=large.time(0.5))
    large.put("projects", first, state="suspended")
    large.put("projects", second, category="boats")
    large.pledge("b3", "new")
    large.send([event("interaction", backer_id="b4", project_id="new", kind="view")])

    def seen():
        lists = [large.get("projects", q="zoe's"), large.get("projects", q="boats")]
        found = [sorted(item["id"] for item in one["items"]) for one in lists]
        for model in ("default", "trending", "personalrank"):
            lists = [
                large.list_for(name, model=model, category="boats", reasons=True)
                for name in ("b3", "b4", "b9")
            ]
            lists.append(
                large.post("groups", "recommendations", members=["b3", "b4"], model=model, where=["part=99"])
            )
            lists.append(large.list_for("b5", model=model, limit=1_000))
            found += [sorted(ids(one)) for one in lists]
            assert first not in ids(large.list_for("b6", model=model))
        return [*found, sorted(ids(large.get("projects", "new", "similar", category="boats")))]

    assert "later" not in ids(large.get("trending", category="boats"))
    large.now += 0.6
    amended = seen()
    assert amended[:2] == [["new"], sorted(["later", "new", second])]
    assert state_of(large).scorers is before.scorers
    assert len(before.candidates) == COUNT and before.candidates.is_open.all()
    large.send(
        event("project", id=f"p{n}", attributes={"part": -n})
        for n in range(COUNT)
        if f"p{n}" not in (first, second)
    )
    large.send(event("project", id=f"p{n}", attributes={"part": -n - 1}) for n in range(300, 350))
    assert ids(large.get("trending", where="part=-301")) == ["p300"]
    amended = seen()
    renew(large)
    assert state_of(large).scorers is not before.scorers and seen() == amended


def test_a_write_during_a_rebuild_is_kept(large):
    class Lock:
        ids = iter(["during", "after"])

        def __enter__(self):
            pass

        def __exit__(self, *_):
            large.put("projects", next(self.ids), category="boats")

    before = state_of(large)
    renew(large, Lock())
    assert state_of(large).scorers is not before.scorers
    assert sorted(ids(large.get("trending", category="boats"))) == ["after", "during"]


def test_chances_that_were_asked_for_stay_ready_and_right_through_writes_and_rebuilds(large):
    def kept_and_counted():
        forecasts = (state := state_of(large)).columns.forecasts
        return forecasts._probability, Forecasts(
            forecasts.model, state.candidates, state.columns.funded
        ).probability

    def put(name, days):
        large.put("projects", name, goal=100, launched_at=large.time(-DAY), deadline=large.time(days * DAY))

    put("p1", 5)
    assert kept_and_counted()[0] is None
    large.get("projects", order="probability")
    for change in (lambda: put("new", 1), lambda: put("p1", 30), lambda: renew(large)):
        change()
        np.testing.assert_allclose(*kept_and_counted())
    assert [one["id"] for one in large.get("projects", order="probability", limit=2)["items"]] == [
        "p1",
        "new",
    ]
    large.now += WANTED_SECONDS
    renew(large)
    assert kept_and_counted()[0] is None


@pytest.mark.parametrize("order", ["momentum", "backers", "deadline", "funded"])
def test_the_pages_of_a_search_follow_one_order(large, order):
    whole = large.get("projects", q="CAFE 1", order=order, limit=1_000)
    pages = [large.get("projects", q="cafe 1", order=order, offset=at, limit=70) for at in (0, 70, 140)]
    assert [item for page in pages for item in page["items"]] == whole["items"]
    assert whole["total"] == sum("1" in f"{n}{n % 7}" for n in range(COUNT))
    if order == "backers":
        keys = [(-item["status"]["backers"], item["id"]) for item in whole["items"]]
        assert keys == sorted(keys)


@pytest.mark.parametrize(
    ("query", "title", "is_found"),
    [
        ("cafe", "Le Café", True),
        ("CAFÉ", "cafe\u0301s", True),
        ("joe's", "Joe\u2019s", True),
        ("joe\u2019s joes", "Joe's", True),
        ("lodz strasse", "Łódź Straße", True),
        ("東京", "新東京駅", True),
        ("か", "が", False),
        ("ec", "Le Café", False),
    ],
)
def test_a_search_ignores_case_accents_and_apostrophes(query, title, is_found):
    (index := SearchIndex()).put(0, [title])
    assert index.matching(query, 1).tolist() == [is_found]


def test_the_search_index_finds_what_reading_every_text_finds(monkeypatch):
    monkeypatch.setattr(search_index, "MOST_UNINDEXED", 5)
    draw, index, texts = random.Random(0), SearchIndex(), [""] * 40

    def write():
        for row in draw.sample(range(40), 4):
            texts[row] = "".join(draw.choices("abé東 ", k=draw.randrange(20)))
            index.put(row, [texts[row]])

    for _ in range(150):
        write()
        build = index.reindexing()
        write()
        build()()
        query = "a" * draw.randrange(2) + "".join(draw.choices("abe東 ", k=draw.randrange(5))) + " b"
        expected = [all(word in plain(text) for word in plain(query).split()) for text in texts]
        assert index.matching(query, 40).tolist() == expected


def test_newer_candidates_take_their_places_among_the_ids():
    names = [str(number) for number in random.Random(0).sample(range(1_000), 60)]
    order = CandidateOrder(np.arange(40, dtype=np.int32), names.__getitem__)
    for newer in ([], range(40, 60), range(45, 50)):
        index = order.index(np.array(newer, np.int32))
        assert index.ids == [names[row] for row in index.project_rows]
        assert index.id_order.tolist() == list(map(sorted(index.ids).index, index.ids))


def test_an_array_is_appended_to_in_place_and_never_changes_under_a_reader():
    buffers = Buffers()
    first = buffers.updated("a", np.arange(3.0), 3)
    second = buffers.updated("a", first, 5, [1, 4], [1, 9], missing=-1)
    third = buffers.updated("a", second, 5, [0], [7])
    fourth, branch = buffers.updated("a", third, 6 + SPARE), buffers.updated("a", first, 4, [3], [8])
    assert np.shares_memory(first, second)
    assert [one.tolist() for one in (first, second, third, fourth[:5], branch)] == [
        [0, 1, 2],
        [0, 1, 2, -1, 9],
        *[[7, 1, 2, -1, 9]] * 2,
        [0, 1, 2, 8],
    ]
