"""Whole `crowdrec train` and `crowdrec export` commands against implicit's ALS, on every core.

The commands are timed from process start to exit, with their reading of SQL and writing of files. ALS is
handed its matrix in memory, and is timed for `fit` or `recommend` alone.
"""

import time
from functools import partial

import numpy as np
import scipy.sparse as sp
from implicit.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from app.data.dataset import Dataset
from app.exporter.recipients import all_backers
from app.services.deployment import Deployment
from app.serving.batch import BatchContext, Block, lists_of
from app.serving.history_store import NO_ROWS
from app.serving.view import load_serving_snapshot, open_view
from app.settings import Settings
from benchmarks.common import PAPER, Ratio, open_candidates, platform, print_ratios, seconds
from benchmarks.deployed import SEED, compile_kernels, generated, timed

EXPORT_TARGETS = {"personalrank": 4, "default": 4}
ALS_BATCH = 10_000


def als_seconds(dataset: Dataset) -> tuple[float, float]:
    """To fit, and to recommend ten open projects to every backer."""
    edges, open_rows = dataset.backed, open_candidates(dataset).project_rows
    ones = np.ones(len(edges.project_rows), np.float32)
    graph = sp.csr_matrix((ones, edges.project_rows, edges.indptr), (len(edges), len(dataset.projects)))
    with threadpool_limits(1, "blas"):  # as implicit asks: it runs its own threads
        model = AlternatingLeastSquares(factors=64, iterations=15, random_state=SEED)
        start = time.perf_counter()
        model.fit(graph, show_progress=False)
        fitting = time.perf_counter() - start

    model.item_factors, backed = model.item_factors[open_rows], graph[:, open_rows]

    def recommend(blas_threads: int | None) -> None:
        with threadpool_limits(blas_threads, "blas"):
            for first in range(0, len(edges), ALS_BATCH):
                stop = min(first + ALS_BATCH, len(edges))
                model.recommend(np.arange(first, stop), backed[first:stop], N=10)

    return fitting, min(seconds(partial(recommend, 1), partial(recommend, None), rounds=1, warm_up=False))


def lists_in_memory(deployment: Deployment, model: str) -> float:
    """The export's own work from a loaded snapshot to arrays of lists, which is all that ALS is timed for."""
    at = open_view(deployment, *load_serving_snapshot(deployment)).at(deployment.clock())
    shared, is_open = (
        BatchContext(at.state.scorers, at.state.selector),
        at.state.selector.eligible(at.now, NO_ROWS),
    )

    def run() -> None:
        found = (
            at.view.backer_store.look_up(ids, at.state, dismissals=True) for ids in all_backers(at, 30_000)
        )
        blocks = (Block(model, *backers, is_open, 10, {}) for backers in found)
        assert (
            sum(len(lists.placed) for lists in deployment.runner().map(lists_of, shared, blocks))
            >= PAPER.backers
        )

    return seconds(run, rounds=3)[0]


def main() -> None:
    compile_kernels()
    fit, recommend = als_seconds(platform(PAPER, SEED))
    with generated(PAPER) as product:
        product.run("import", "files")
        train = timed(product, "train")
        ratios = [
            Ratio("Whole `crowdrec train`", train.seconds, "implicit ALS fit", fit, 2),
            Ratio("Its peak memory", train.gigabytes, "the limit", 4, 1, "GB"),
        ]
        deployment = Deployment.open(Settings(data_dir=product.folder / "data"))
        peer = "implicit batch recommend"
        for model, target in EXPORT_TARGETS.items():
            whole = timed(product, "export", "lists.parquet", "--model", model).seconds
            ratios.append(
                Ratio(
                    f"Export, {model}: lists in memory",
                    lists_in_memory(deployment, model),
                    peer,
                    recommend,
                    target,
                )
            )
            ratios.append(
                Ratio(f"Export, {model}: whole command, to Parquet", whole, peer, recommend, target)
            )
    print_ratios("Training and export", ratios)


if __name__ == "__main__":
    main()
