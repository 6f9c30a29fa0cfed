"""Serving 100,000 open campaigns against 3,000, on synthetic donation platforms. It takes several minutes."""

import random
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from statistics import fmean
from typing import Any

import numpy as np
import psutil

from app.api.routes.records import put_project
from app.domain.options import ListOptions
from app.domain.records import Project
from app.services.access import Keyring
from app.services.deployment import Deployment
from app.serving.campaigns import search
from app.serving.postprocess import top_n
from app.serving.scoring import Scored, for_backer, for_group, for_project, for_visitor
from app.serving.updater import ViewUpdater
from app.serving.view import RequestContext
from app.settings import Settings
from benchmarks.common import Ratio, donation, print_ratios
from benchmarks.deployed import SEED, trained
from benchmarks.serving import ROUNDS, Target, compare, load
from tests.processes import KEY, Product

SMALL, LARGE, MOST_TIMES, MOST_SECONDS = 3_000, 100_000, 5, 0.005
Score = Callable[[RequestContext, Any], Scored]


def cpu_seconds(work: Callable[[Any], object], items: Sequence[Any], rounds: int = 3) -> float:
    """The mean over the items, in the quickest round."""
    taken = []
    for _ in range(rounds):
        start = time.thread_time()
        for item in items:
            work(item)
        taken.append(time.thread_time() - start)
    return min(taken) / len(items)


def updater_of(product: Product) -> ViewUpdater:
    deployment = Deployment.open(Settings(data_dir=product.settings["data_dir"]))
    return ViewUpdater(deployment, Keyring(KEY, deployment.clock), lambda _: None)


def list_seconds(context: RequestContext) -> dict[str, float]:
    draw, names = random.Random(SEED), context.view.snapshot.names
    everyone = names.backers.ids()
    backers, projects = draw.sample(everyone, 1_000), draw.sample(context.state.index.ids, 200)
    tens = [backers[first : first + 10] for first in range(0, 100, 10)]
    kinds: dict[str, tuple[Score, Sequence[Any]]] = {
        "Backer": (lambda at, one: for_backer(at, "default", one), backers),
        "Visitor who viewed one": (lambda at, one: for_visitor(at, "default", [one], None), projects),
        "Trending": (lambda at, one: for_backer(at, "trending", one), backers),
        "PersonalRank": (lambda at, one: for_backer(at, "personalrank", one), backers),
        "Similar projects": (lambda at, one: for_project(at, one, None), projects[:30]),
        "Group of 3": (lambda at, one: for_group(at, "default", one), [ten[:3] for ten in tens]),
        "Group of 10": (lambda at, one: for_group(at, "default", one), tens),
        "Group of 5,000": (lambda at, one: for_group(at, "default", one), [draw.sample(everyone, 5_000)]),
    }

    def one_list(score: Score, item: Any, options: ListOptions = ListOptions()) -> None:  # noqa: B008
        top_n(score(context, item), options)

    return {name: cpu_seconds(partial(one_list, score), items) for name, (score, items) in kinds.items()}


def recall(context: RequestContext) -> dict[str, float]:
    """The share of the top 20 of scoring every candidate that each kind of caller is served."""
    draw, options = random.Random(SEED + 1), ListOptions(limit=20)
    ids = draw.sample(context.view.snapshot.names.backers.ids(), 1_000)
    viewed = draw.sample(context.state.index.ids, 1_000)
    kinds = {
        "backers": (for_backer(context, "default", one) for one in ids),
        "visitors": (for_visitor(context, "default", [one], None) for one in viewed),
        "groups of 10": (for_group(context, "default", ids[at : at + 10]) for at in range(0, 1_000, 10)),
    }

    def found(scored: Scored) -> float:
        return float(np.isin(top_n(scored.whole(), options).indices, top_n(scored, options).indices).mean())

    return {kind: fmean(map(found, lists)) for kind, lists in kinds.items()}


def other_work(updater: ViewUpdater) -> list[Ratio]:
    context, numbers, capped = updater.context(), count(), ListOptions(limit=20, max_per_category=1)
    project = Project(title="A boat for the club", description="We row every day", category="Games")
    backers = random.Random(SEED).sample(context.view.snapshot.names.backers.ids(), 30)

    def write(_: object) -> None:
        put_project(updater, f"new{next(numbers)}", project)

    def write_and_read(backer_id: str) -> None:
        write(None)
        top_n(for_backer(updater.context(), "default", backer_id), ListOptions())

    first_page = partial(search, updater.deployment, context, page=slice(0, 25))
    taken = {
        "max_per_category=1": cpu_seconds(
            lambda one: top_n(for_backer(context, "default", one), capped), backers
        ),
        **{
            f"Search for {text!r}": cpu_seconds(first_page, [text] * 5) for text in ("", "e", "games", "p123")
        },
        "A new project": cpu_seconds(write, backers),
        "A new project and the next list": cpu_seconds(write_and_read, backers),
    }
    later = count(int(context.now) + 60, 60)
    rebuild = cpu_seconds(lambda _: updater.view.catalogue.publish(next(later)), [None])
    print(f"A rebuild of the scoring state takes {rebuild * 1e3:.0f} ms of CPU.")
    return [Ratio(work, seconds, "the limit", MOST_SECONDS, 1) for work, seconds in taken.items()]


def in_process(small: Product, large: Product) -> None:
    updater = updater_of(large)
    ours, theirs = list_seconds(updater.context()), list_seconds(updater_of(small).context())
    against = f"the same among {SMALL:,}"
    ratios = [Ratio(kind, ours[kind], against, theirs[kind], 1 / MOST_TIMES) for kind in ours]
    print("Of the exact top 20:", *(f"{kind} {one:.2%};" for kind, one in recall(updater.context()).items()))
    print_ratios(f"{LARGE:,} open campaigns, CPU in process", ratios + other_work(updater))


def over_http(small: Product, large: Product) -> None:
    loads = []
    for product, campaigns in (large, LARGE), (small, SMALL):
        server, backer = product.start("api").ready(), f"math.random({donation(campaigns).backers})"
        request = f'return wrk.format("GET", "/v1/backers/b" .. {backer} .. "/recommendations")'
        loads.append(
            partial(load, product.folder, Target(server.url, psutil.Process(server.popen.pid)), request)
        )
    rounds = [[one() for one in loads] for _ in range(ROUNDS)]
    ratio = compare("Backer, CPU per request", rounds, "cpu_seconds", 1 / MOST_TIMES, f"among {SMALL:,}")
    print_ratios(f"{LARGE:,} open campaigns over HTTP", [ratio])


def main() -> None:
    with trained(donation(SMALL)) as small, trained(donation(LARGE)) as large:
        over_http(small, large)
        in_process(small, large)


if __name__ == "__main__":
    main()
