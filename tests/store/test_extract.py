import numpy as np

from app.store.sql import column_reader, extract
from tests.harness import event


def test_the_dataset_says_what_the_records_do(either_service, monkeypatch):
    monkeypatch.setattr(column_reader, "ROWS_AT_ONCE", 1)
    service, place = either_service, "Två\nlines ÿ"
    service.put(
        "projects", "p", location=place, currency="EUR", creator_id="b", rewards=[{"id": "r", "limit": 3}]
    )
    service.send([event("backer", id="c"), event("backer", id="b", location=place, social=True)])
    service.pledge("b", "q", amount="2.5", created_at=service.time(-60))
    service.pledge("a", "p", amount="7", reward_id="r")
    service.pledge("c", "p", amount="9", currency="USD")
    service.pledge("gone", "p", state="canceled")
    service.pledge(None, "q", group_id="g", amount="4", state="refunded")
    service.put("groups", "g", members=["c", "a"])
    with service.deployment.database.reading() as connection:
        found = extract.read_extract(connection)
    dataset, names = found.dataset, found.names
    assert (names.backers.ids(), names.projects.ids(), names.places.ids()) == (
        list("abc"),
        list("pq"),
        [place],
    )
    pledges = dataset.pledges
    columns = pledges.backer_row, pledges.group_row, pledges.project_row, pledges.reward_row, pledges.amount
    assert np.transpose(columns).tolist() == [
        [-1, 0, 1, -1, 0],
        [0, -1, 0, 0, 7],
        [1, -1, 1, -1, 2.5],
        [2, -1, 0, -1, 0],
    ]
    assert (pledges.time - service.now).round(3).tolist() == [0, 0, -60, 0]
    assert dataset.backer_location.tolist() == dataset.backer_creator.tolist() == [-1, 0, -1]
    assert (dataset.backer_social.tolist(), dataset.members.row(0).tolist()) == ([False, True, False], [0, 2])
