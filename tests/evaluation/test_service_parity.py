"""A replay scores the lists that the running service gave at the same moments."""

from collections import Counter

import numpy as np

from app.evaluation.baselines.fit_context import FitContext
from app.evaluation.cases import cases_of
from app.evaluation.folds import rank
from app.evaluation.metrics import CaseMetrics
from app.evaluation.options import Options
from app.evaluation.plan import make_plan
from app.evaluation.splits import fold_of
from app.settings import Settings
from app.store.sql.extract import read_extract
from tests.harness import DAY, HOUR, Service, event, ids

MIDNIGHT, PROJECTS = 20_000 * DAY, 30
MODELS = ("default", "personalrank", "crowdrec", "trending")


def visits(random, count, backers, start, end):
    """Of one to three pledges, minutes apart. Each backer leans to a third of the projects."""
    for time in random.choice(range(start, end, 3), count, replace=False).tolist():  # no two pledges at once
        backer = int(random.integers(backers))
        chances = np.where(np.arange(PROJECTS) % 3 == backer % 3, 6, 1) / np.arange(3, PROJECTS + 3)
        for step, project in enumerate(
            random.choice(PROJECTS, random.integers(1, 4), False, chances / chances.sum())
        ):
            yield time + 400 * step, f"b{backer:03}", f"p{project:02}"


def play(service):
    """What the service listed before each pledge of the last day, by time, backer and model."""
    random, served = np.random.default_rng(0), {}

    def at(time):
        return service.time(time - service.now)

    def project(number, **changes):
        launch = MIDNIGHT + 3 * HOUR if number == 1 else MIDNIGHT - 9 * DAY
        details = {"goal": 900 + 70 * number, "category": f"c{number % 3}", "launched_at": at(launch)}
        deadline = at(MIDNIGHT + (number + 1) * DAY)
        return event("project", id=f"p{number:02}", title="A", deadline=deadline, **details | changes)

    def pledge(time, backer, project):
        return event("pledge", backer_id=backer, project_id=project, amount=20, created_at=at(time))

    service.send([*map(project, range(PROJECTS)), *(event("backer", id=f"b{one:03}") for one in range(300))])
    service.send(
        pledge(*one)
        for one in visits(random, 400, 170, MIDNIGHT - 4 * DAY, MIDNIGHT - HOUR)
        if one[2] != "p01"
    )
    service.train()
    today = sorted(visits(random, 30, 300, MIDNIGHT + 2 * HOUR, MIDNIGHT + 5 * HOUR))
    for number, (time, backer, project_id) in enumerate(today):
        if number == len(today) // 2:
            service.send([project(0, state="canceled", updated_at=service.time())])
        service.now = time - 1e-3
        service.slice()
        for model in MODELS:
            served["before", time, backer, model] = ids(service.list_for(backer, model=model))
        service.now = time
        service.send([pledge(time, backer, project_id)])
        service.updater.refresh()
        for model in MODELS:
            served["after", time, backer, model] = ids(service.list_for(backer, model=model))
    return served


def test_a_replay_scores_what_the_api_served(tmp_path):
    with Service(Settings(data_dir=tmp_path), now=MIDNIGHT) as service:
        served = play(service)
        with service.deployment.database.reading() as connection:
            extract = read_extract(connection)
        plan = make_plan(extract.learnable(), service.deployment.model_params(), Options(methods=MODELS))
    fold, names, compared = (
        fold_of(plan.dataset, "replay", MIDNIGHT // DAY, plan.params),
        extract.names,
        Counter(),
    )
    context = FitContext(fold.split.past, fold.split.candidates, plan.params)
    for task, case in cases_of(fold, ["first-visits", "backers", "next-pledges"], plan.options, [0]):
        metrics, rows = CaseMetrics(case, case.candidates.backers, plan.options), case.candidates.project_rows
        when = "after" if task == "next-pledges" else "before"
        for model in plan.methods[task]:
            _, listed = metrics.measure(*rank(plan, context.at(case.candidates), task, case, model, {}))
            expected = served[when, round(case.candidates.now), names.backers.id(case.subject), model]
            assert [names.projects.id(row) for row in rows[listed]] == expected, (task, model, compared)
        compared[task] += 1
    assert len(compared) == 3
    assert min(compared.values()) >= 5
