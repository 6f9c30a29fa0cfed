"""Whole `crowdrec train` and `crowdrec export` commands against implicit's ALS, on every core.

The commands are timed from process start to exit, with their reading of SQL and writing of files. ALS is
handed its matrix in memory, and is timed for `fit` or `recommend` alone. The two take turns.
"""

import shutil
import time
from collections import defaultdict
from contextlib import closing
from functools import partial
from pathlib import Path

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
from benchmarks.common import PAPER, Ratio, of_rounds, open_candidates, platform, print_ratios, seconds
from benchmarks.deployed import SEED, compile_kernels, generated, timed

MODELS = "personalrank", "default"
ROUNDS, ALS_BATCH = 5, 10_000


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


def lists_in_memory(data: Path, model: str) -> float:
    """The export's own work from a loaded snapshot to arrays of lists, which is all that ALS is timed for."""
    deployment = Deployment.open(Settings(data_dir=data))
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

    with closing(deployment.database):
        return seconds(run, rounds=1)[0]


def main() -> None:
    compile_kernels()
    dataset, fits, recommends, trains = platform(PAPER, SEED), [], [], []
    exports: defaultdict[str, list[float]] = defaultdict(list)
    with generated(PAPER) as product:
        product.run("import", "files")
        data, imported = product.folder / "data", product.folder / "imported"
        data.rename(imported)
        for _ in range(ROUNDS):
            shutil.rmtree(data, ignore_errors=True)
            shutil.copytree(imported, data)
            fit, recommend = als_seconds(dataset)
            fits.append(fit)
            recommends.append(recommend)
            trains.append(timed(product, "train"))
            for model in MODELS:
                whole = timed(product, "export", "lists.parquet", "--model", model).seconds
                exports[f"{model}: whole command, to Parquet"].append(whole)
                exports[f"{model}: lists in memory"].append(lists_in_memory(data, model))
    ratios = [
        of_rounds("Whole `crowdrec train`", [one.seconds for one in trains], "implicit ALS fit", fits, 2),
        Ratio("Its peak memory", max(one.gigabytes for one in trains), "the limit", 4, 1, "GB"),
        *(
            of_rounds(f"Export, {work}", ours, "implicit batch recommend", recommends, 4)
            for work, ours in exports.items()
        ),
    ]
    print_ratios("Training and export", ratios)


if __name__ == "__main__":
    main()
