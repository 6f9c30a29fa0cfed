"""What is evaluated is what the API serves."""

import numpy as np

from app.models.baselines.methods import METHODS
from app.models.replay import taste_of
from app.models.selection import Selector
from app.store.extract import read_extract
from tests.harness import ids
from tests.models.evaluation.platforms import lesson_of


def test_lists_and_audiences_are_those_of_the_api(trained):
    with trained.deployment.database.reading() as connection:
        extract = read_extract(connection)
    data, names = extract.learnable(), extract.names
    lesson = lesson_of(data, trained.now)
    selector, project_rows = Selector(lesson.board), lesson.board.project_rows

    for name in ("default", "personalrank", "trending"):
        scorer = lesson.once(METHODS[name].fit)
        for row in np.flatnonzero(np.diff(data.backed.starts) > 2)[:5].tolist():
            taste = taste_of(data, row)
            eligible = selector.eligible(trained.now, taste.project_rows, int(data.backer_creator[row]))
            best = selector.best(scorer.backer(taste), scorer.floor, eligible, 5)[0]
            served = trained.list_for(names.backers.id(row), model=name, limit=5)
            assert ids(served) == [names.projects.id(one) for one in project_rows[best]], name

    # The project with the fewest backers has no walk to go by.
    for position in np.argsort(lesson.board.backers)[[0, -1]].tolist():
        scores = lesson.once(METHODS["default"].fit).audience(position)
        served = trained.get("projects", names.projects.id(project_rows[position]), "audience", limit=20)
        listed = [names.backers.row(item["backer_id"]) for item in served["items"]]
        np.testing.assert_allclose(scores[listed], np.sort(scores)[::-1][:20], rtol=1e-4)
