from sqlalchemy import select

from app.domain.records import Backer, Group, Pledge, Project
from app.domain.rows import ProjectRow, RewardRow
from app.store.sql import groups, records, tables
from app.store.sql.merge import Arrival
from app.store.sql.writers import writer_of
from app.store.sql.writes import begin_write

NOW = 1_800_000_000_000_000
HOUR = 3_600_000_000


def pledge(pledge_id="p", **fields):
    return Pledge(**{"project_id": "v", "backer_id": "b", **fields}).row(pledge_id)


def put(database, function, *rows, now=NOW, saved_at=None):
    with begin_write(database, now, saved_at and Arrival(now, saved_at)) as write:
        return function(write, rows)


def put_project(database, **fields):
    return put(database, records.put_whole_projects, Project(**fields).row("v"))[0]


def read(database, function, key):
    with database.reading() as connection:
        return function(connection, key)


def counted_at(database):
    with database.reading() as connection:
        return dict(connection.execute(select(tables.pledges.c.id, tables.pledges.c.counted_at)).all())


def test_each_write_says_what_it_was(database):
    old, new = pledge(updated_at="2026-01-01"), pledge(state="canceled", updated_at="2026-01-02")
    assert put(database, records.put_pledges, old, old, new, old) == [
        "created",
        "duplicate",
        "updated",
        "stale",
    ]
    assert put(database, records.put_pledges, new, old) == ["duplicate", "stale"]
    assert read(database, records.get_pledge, "p") == new


def test_a_tie_goes_the_same_way_in_either_order(database):
    for pledge_id, states in (("x", ("active", "canceled")), ("y", ("canceled", "active"))):
        for state in states:
            put(database, records.put_pledges, pledge(pledge_id, state=state, updated_at="2026-01-01"))
        assert read(database, records.get_pledge, pledge_id).state == "canceled"


def test_undated_writes_win_by_arrival_even_when_the_clock_steps_back(database):
    put(database, records.put_pledges, pledge(amount=9))
    assert (
        put(database, records.put_pledges, pledge(amount=5), pledge(amount=1), now=NOW - HOUR)
        == ["updated"] * 2
    )
    assert read(database, records.get_pledge, "p").amount == "1"


def test_money_is_exact(database):
    put(database, records.put_pledges, pledge(amount="123456789012345678.000000000000000001"))
    assert read(database, records.get_pledge, "p").amount == "123456789012345678.000000000000000001"


def test_an_undated_file_row_never_undoes_a_live_write_made_after_the_file(database):
    put(database, records.put_pledges, pledge(amount=5))
    assert put(database, records.put_pledges, pledge(), now=NOW + HOUR, saved_at=NOW - HOUR) == ["stale"]
    assert put(database, records.put_pledges, pledge(), now=NOW + HOUR, saved_at=NOW + 1) == ["updated"]


def test_momentum_time_is_never_invented_for_files_and_never_in_the_future(database):
    put(database, records.put_pledges, pledge("file"), saved_at=1)
    put(database, records.put_pledges, pledge("live"), pledge("early", created_at="2999-01-01"))
    put(database, records.put_pledges, pledge("file", amount=2), pledge("live", amount=2), now=NOW + HOUR)
    assert counted_at(database) == {"file": None, "live": NOW + 1, "early": NOW + 1}


def test_rewards_are_part_of_a_json_project_and_apart_in_files(database):
    assert put_project(database, rewards=[{"id": "a", "limit": 5}, {"id": "b"}]) == "created"
    assert put_project(database, rewards=[{"id": "b"}, {"id": "a", "limit": 5}]) == "duplicate"
    assert put_project(database, rewards=[{"id": "a", "limit": 6}]) == "updated"
    later = {"now": NOW + HOUR, "saved_at": NOW + HOUR}
    put(database, records.put_projects, ProjectRow("v", title="New", state="live"), **later)
    tiers = RewardRow("v", "a", 7, None, None), RewardRow("v", "c", 1, 1, None)
    assert put(database, records.put_rewards, *tiers, **later) == ["updated", "created"]
    assert [tier[1:4] for tier in read(database, records.get_rewards, ["v"])["v"]] == [
        ("a", 7, None),
        ("c", 1, 1),
    ]


def test_backers_and_groups_exist_once_named(database):
    put(database, records.put_pledges, pledge(backer_id="007", group_id="g"))
    assert read(database, records.get_backer, "007") == ("007", None, None, None)
    assert read(database, records.get_backer, "7") is None
    assert read(database, groups.get_group, "g").members == []
    row = Backer(location="Oslo", social=True).row("007")
    assert [put(database, writer_of(tables.backers).put, row) for _ in "12"] == [["created"], ["duplicate"]]


def test_a_group_write_replaces_and_a_file_row_adds(database):
    put(database, groups.put_groups, Group(members=["b", "a", "a"]).row("g"))
    put(database, groups.put_groups, Group(members=["c", "a"]).row("g"))
    rows = ("g", "a", None), ("g", "b", None)
    assert put(database, groups.add_memberships, *rows, now=NOW + HOUR, saved_at=1) == ["duplicate", "stale"]
    assert put(database, groups.add_memberships, *rows, now=NOW + HOUR, saved_at=NOW + HOUR)[1] == "created"
    assert read(database, groups.get_group, "g").members == ("a", "b", "c")
