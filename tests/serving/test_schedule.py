from itertools import product

from app.serving.campaigns import counted_status
from app.store.sql.extract import read_extract
from app.store.sql.status_queries import open_projects
from tests.harness import HOUR, event, ids

STATES = ("draft", "live", "successful", "suspended")


def test_every_part_agrees_on_what_is_open(service):
    times = {"none": None, "past": service.time(-HOUR), "now": service.time(), "later": service.time(HOUR)}
    projects = {
        f"{state} {launch} {deadline}": {
            "state": state,
            "launched_at": times[launch],
            "deadline": times[deadline],
        }
        for state, launch, deadline in product(STATES, times, times)
    }
    # A stop holds at once, even if the platform's clock is a little ahead.
    service.send(
        event("project", id=key, updated_at=service.time(60), **data) for key, data in projects.items()
    )
    expected = {f"live {launch} {end}" for launch, end in product(("none", "past", "now"), ("none", "later"))}
    service.slice()
    assert set(ids(service.get("trending", limit=100))) == expected
    assert service.updater.view.catalogue.statuses.keys() == expected
    assert {key for key in projects if counted_status(service.deployment, key)[0]} == expected
    with service.deployment.database.reading() as connection:
        assert open_projects(connection, service.deployment.now()) == expected
        extract = read_extract(connection)
    row = extract.names.projects.row
    assert {key for key in projects if extract.projects.is_open(row(key), service.now)} == expected
    ended = row("successful past later")
    was_open = [extract.dataset.projects.is_open(ended, service.now + at) for at in (-2 * HOUR, 0, 60)]
    assert was_open == [False, True, False]
