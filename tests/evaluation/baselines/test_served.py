"""What is evaluated is what the API serves."""

import numpy as np

from app.data.selection import Selector
from app.data.splits import history_of
from app.evaluation.baselines.methods import METHODS
from app.store.sql.extract import read_extract
from tests.evaluation.platforms import context_of
from tests.harness import ids


def test_lists_and_audiences_are_those_of_the_api(trained):
    with trained.deployment.database.reading() as connection:
        extract = read_extract(connection)
    data, names = extract.learnable(), extract.names
    context = context_of(data, trained.now)
    selector, project_rows = Selector(context.candidates), context.candidates.project_rows

    for name in ("default", "personalrank", "trending"):
        scorer = context.cached(METHODS[name].fit)
        for row in np.flatnonzero(np.diff(data.backed.indptr) > 2)[:5].tolist():
            history = history_of(data, row)
            eligible = selector.eligible(trained.now, history.project_rows, int(data.backer_creator[row]))
            best = selector.best(
                scorer.backer(history), scorer.floor, context.candidates.psi.astype(np.float32), eligible, 5
            )[0]
            served = trained.list_for(names.backers.id(row), model=name, limit=5)
            assert ids(served) == [names.projects.id(one) for one in project_rows[best]], name

    # The project with the fewest backers has no walk to go by.
    for index in np.argsort(context.candidates.backers)[[0, -1]].tolist():
        scores = context.cached(METHODS["default"].fit).audience(index)
        served = trained.get("projects", names.projects.id(project_rows[index]), "audience", limit=20)
        listed = [names.backers.row(item["backer_id"]) for item in served["items"]]
        np.testing.assert_allclose(scores[listed], np.sort(scores)[::-1][:20], rtol=1e-4)
