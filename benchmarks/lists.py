"""Lists in process, against implicit's ALS and igraph, on a synthetic platform of the paper's size.

`python -m benchmarks.lists scale` instead fits every model at full size and at a tenth of it, which takes
several minutes.
"""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import igraph
import numpy as np
import orjson
import scipy.sparse as sp
from implicit.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from app.data.candidates import Candidates
from app.data.dataset import Dataset
from app.data.history import GroupQuery, Histories, History
from app.data.selection import Selector
from app.data.splits import history_of
from app.data.synthetic import SIZES, PlatformSize, project_niches
from app.data.synthetic_text import project_texts
from app.data.text.encoder import Texts
from app.data.text.tokenizer import ProjectText
from app.models.personalrank.walk import WalkSystem, fit_walk, sum_rows
from app.models.ranker.model import fit_ranker
from app.models.registry import ModelParams, Models, fit_models
from app.models.scorer import Scorer
from app.numerics.arrays import UNKNOWN, Floats
from benchmarks.common import (
    FULL,
    NOW,
    PAPER,
    Ratio,
    open_candidates,
    peak_gigabytes,
    platform,
    print_ratios,
    scaled,
    seconds,
)

SEED, LIMIT, BACKERS = 11, 10, 5_000
PARAMS = ModelParams()


def with_text(size: PlatformSize) -> Dataset:
    """Each project has a title, two sentences and tags, as `crowdrec generate` gives it."""
    fields = project_texts(project_niches(size, SEED), SEED)
    columns = zip(fields["title"], fields["description"], fields["tags"], strict=True)
    texts = [ProjectText(title, story, orjson.dumps(tags).decode()) for title, story, tags in columns]
    return replace(platform(size, SEED), texts=Texts.of(texts))


def each(work: Callable[[Any], object], items: Sequence[Any]) -> Callable[[], None]:
    def run() -> None:
        for item in items:
            work(item)

    return run


def list_for(scorer: Scorer, selector: Selector, fallback: Floats, history: History) -> object:
    return selector.best(
        scorer.backer(history), scorer.floor, fallback, selector.eligible(NOW, history.project_rows), LIMIT
    )


def als_lister(dataset: Dataset, candidates: Candidates, histories: list[History]) -> Callable[[], None]:
    """ALS at its fastest: it holds only the open projects, and each backer's row is sliced beforehand."""
    edges = dataset.backed
    ones = np.ones(len(edges.project_rows), np.float32)
    graph = sp.csr_matrix((ones, edges.project_rows, edges.indptr), (len(edges), len(dataset.projects)))
    graph = graph[:, candidates.project_rows]
    # The number of iterations does not change the cost of `recommend`.
    model = AlternatingLeastSquares(factors=64, iterations=2, random_state=SEED)
    model.fit(graph, show_progress=False)
    queries = [(history.backer_row, graph[history.backer_row]) for history in histories]
    return each(lambda one: model.recommend(*one, N=LIMIT), queries)


def igraph_seconds(dataset: Dataset, histories: list[History]) -> float:
    edges, projects = dataset.backed, len(dataset.projects)
    graph = igraph.Graph(
        projects + len(edges), np.column_stack((edges.project_rows, projects + edges.owner_rows()))
    )
    starts = [projects + history.backer_row for history in histories]
    walks = each(
        lambda start: graph.personalized_pagerank(damping=PARAMS.damping, reset_vertices=start), starts
    )
    return seconds(walks, rounds=1, warm_up=False)[0] / len(starts)


def against_peers(
    dataset: Dataset, candidates: Candidates, models: Models, histories: list[History]
) -> list[Ratio]:
    scorers, selector = models.bind(candidates), Selector(candidates)
    lists = [
        each(partial(list_for, scorers[name], selector, scorers.fallback(name).scores), histories)
        for name in ("personalrank", "default")
    ]
    walk, default, als = (
        taken / len(histories) for taken in seconds(*lists, als_lister(dataset, candidates, histories))
    )
    return [
        Ratio("PersonalRank list", walk, "implicit ALS recommend", als, 3),
        Ratio("Default list", default, "implicit ALS recommend", als, 2),
        Ratio(
            "PersonalRank list",
            walk,
            "igraph personalised PageRank",
            igraph_seconds(dataset, histories[:3]),
            1_000,
        ),
    ]


def large_requests(candidates: Candidates, models: Models, histories: list[History]) -> list[Ratio]:
    """Large requests against as many small ones as hold the same pledges. The ratio should be near 1x."""
    nothing = np.zeros(0, np.int32), np.zeros(0)
    tens = [GroupQuery(histories[first : first + 10], *nothing) for first in range(0, len(histories), 10)]
    heavy = History(UNKNOWN, np.arange(5_000, dtype=np.int32), np.full(5_000, NOW), UNKNOWN)
    enough = int(np.searchsorted(np.cumsum([len(history.project_rows) for history in histories]), 5_000))
    ratios = []
    for name in ("personalrank", "default"):
        scorer = models.bind(candidates)[name]
        backers, groups, large_group, many, one = seconds(
            each(scorer.backer, histories),
            each(scorer.group, tens),
            partial(scorer.group, GroupQuery(histories, *nothing)),
            each(scorer.backer, histories[:enough]),
            partial(scorer.backer, heavy),
        )
        ratios += [
            Ratio(f"{name}: group of 10", groups / len(tens), "10 backers", backers / len(tens)),
            Ratio(f"{name}: group of {len(histories):,}", large_group, "as many backers", backers),
            Ratio(f"{name}: backer of 5,000", one, "backers of 5,000 in all", many),
        ]
    return ratios


def compile_kernels() -> None:
    small = with_text(SIZES["demo"])
    fit_models(small, open_candidates(small), PARAMS)
    fit_walk(
        small.backed,
        len(small.projects),
        open_candidates(small).project_rows,
        PARAMS.damping,
        max_bytes=1 << 16,
    )


def lists() -> None:
    dataset = with_text(PAPER)
    candidates = open_candidates(dataset)
    models = fit_models(dataset, candidates, PARAMS)
    rows = np.random.default_rng(SEED).choice(dataset.backer_count, BACKERS, replace=False)
    histories = [history_of(dataset, row) for row in rows.tolist()]
    with threadpool_limits(1, "blas"):
        print_ratios(
            "Lists in process: scores, eligibility, top 10",
            against_peers(dataset, candidates, models, histories),
        )
    print_ratios("Scores of large requests", large_requests(candidates, models, histories))
    walk, ranker, bind = seconds(
        partial(fit_walk, dataset.backed, len(dataset.projects), candidates.project_rows, PARAMS.damping),
        partial(fit_ranker, dataset, candidates, PARAMS.damping, SEED),
        partial(models.bind, candidates),
        rounds=1,
        warm_up=False,
    )
    print(f"\nFitting: walk {walk:.1f} s, ranker {ranker:.1f} s. Binding every model: {bind * 1e3:.1f} ms.")


def top_recall(dataset: Dataset, candidates: Candidates, models: Models, count: int = 20) -> float:
    """The share of the exact top `count` that the pruned similarity matrix finds, for a sample of backers."""
    rows = np.random.default_rng(SEED).choice(dataset.backer_count, 256, replace=False)
    histories = [history_of(dataset, row) for row in rows.tolist()]
    system = WalkSystem.of(dataset.backed, len(dataset.projects), PARAMS.damping)
    scorer, selector, found = models.bind(candidates)["personalrank"], Selector(candidates), []
    for history, exact in zip(
        histories, sum_rows(system, Histories.of(histories), candidates.project_rows), strict=True
    ):
        eligible = selector.eligible(NOW, history.project_rows)
        ours, best = (
            selector.best(scores, 0.0, candidates.psi.astype(np.float32), eligible, count)[0]
            for scores in (scorer.backer(history), exact)
        )
        found.append(np.isin(best, ours).mean())
    return float(np.mean(found))


def fit_at(size: PlatformSize) -> tuple[float, float]:
    """Seconds, and the process's peak so far, which includes the data and its generation."""
    dataset = platform(size, SEED)
    candidates, start = open_candidates(dataset), time.perf_counter()
    models = fit_models(dataset, candidates, PARAMS)
    cost = time.perf_counter() - start, peak_gigabytes()
    found = top_recall(dataset, candidates, models)
    print(f"{size}: {cost[0]:.0f} s, {cost[1]:.2f} GB, {found:.2%} of the exact top 20")
    return cost


def scale() -> None:
    """The walk's work is pledges times open projects, so a tenth is measured with 500 and 5,000 open."""
    tenth = scaled(FULL, 0.1)
    sizes = {"a tenth": tenth, "a tenth with 5,000 open": replace(tenth, open_projects=FULL.open_projects)}
    small = {name: fit_at(size) for name, size in sizes.items()}
    full = fit_at(FULL)
    ratios = [Ratio("Memory at full size", full[1], "the limit", 8.0, 1, "GB")]
    for name, costs in small.items():
        for work, unit, ours, cost in zip(("Time", "Memory"), ("s", "GB"), full, costs, strict=True):
            ratios.append(Ratio(f"{work} at full size", ours, f"12 x {name}", 12 * cost, 1, unit))
    print_ratios("Fitting every model", ratios)


def main() -> None:
    compile_kernels()
    (scale if sys.argv[1:] == ["scale"] else lists)()


if __name__ == "__main__":
    main()
