"""Importing synthetic pledges from CSV, against each database's bare bulk load into the same table.

The bare load is handed finished rows, writes them in one transaction, and is timed for that alone. The
import is timed from the file to its last commit. Each run has a fresh process, an empty database and the
same page cache.
"""

import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from app.exporter.generate import generate
from app.importer.run import import_paths
from app.importer.throttle import SQLITE_LARGE_CACHE
from app.services.deployment import Deployment
from app.settings import Settings
from app.store.files.engine import file_pattern, literal, open_engine
from benchmarks.common import NOW, PAPER, Ratio, peak_gigabytes, print_ratios, scaled
from tests.servers import Postgres

MAX_GIGABYTES = 2.0

_FILLED = "id, project_id, backer_id, group_id, amount, reward_id, created_at, counted_at"
_CONSTANT, _CONSTANTS = "state, updated_at, revision", f"'active', {int(NOW * 1e6)}, 1"
_FINISHED = "* EXCLUDE created_at, epoch_us(created_at::TIMESTAMPTZ) AS time, time AS again"


def _import(settings: Settings, pledges: Path) -> tuple[float, float]:
    deployment = Deployment.open(settings)
    start = time.perf_counter()
    summary = import_paths(deployment, [pledges])
    assert summary.files[0].new and not summary.rejected
    return time.perf_counter() - start, peak_gigabytes()


def _bare_load(settings: Settings, pledges: Path) -> float:
    database, preparing = Deployment.open(settings).database, 0.0
    with open_engine() as engine:
        finished = f"SELECT {_FINISHED} FROM read_csv({file_pattern(pledges)}, all_varchar = true)"
        ready = engine.scratch / "ready.csv"
        if database.is_sqlite:
            engine.connection.execute(finished)
        else:
            engine.run(f"COPY (SELECT *, {_CONSTANTS} FROM ({finished})) TO {literal(ready)} (HEADER false)")
        start = time.perf_counter()
        with database.writing() as connection:
            cursor: Any = connection.connection.cursor()
            if database.is_sqlite:
                cursor.execute(SQLITE_LARGE_CACHE)
            while database.is_sqlite:
                paused = time.perf_counter()
                rows = engine.connection.fetchmany(100_000)
                preparing += time.perf_counter() - paused
                if not rows:
                    break
                values = f"{', '.join('?' * len(rows[0]))}, {_CONSTANTS}"
                cursor.executemany(f"INSERT INTO pledges ({_FILLED}, {_CONSTANT}) VALUES ({values})", rows)
            else:
                statement = f"COPY pledges ({_FILLED}, {_CONSTANT}) FROM STDIN (FORMAT csv)"
                with cursor.copy(statement) as copy, ready.open("rb") as file:
                    while block := file.read(1 << 20):
                        copy.write(block)
        return time.perf_counter() - start - preparing


def _in_subprocess(work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def _ratios(name: str, new_url: Callable[[], str | None], small: Path, large: Path) -> Iterator[Ratio]:
    def run(work: Callable[[Settings, Path], Any], pledges: Path) -> Any:
        with TemporaryDirectory() as folder:
            return _in_subprocess(work, Settings(data_dir=Path(folder), database_url=new_url()), pledges)

    (tenth, _), (whole, peak), bare = run(_import, small), run(_import, large), run(_bare_load, large)
    yield Ratio(f"{name}: import", whole, "executemany" if name == "SQLite" else "COPY", bare, 0.5)
    yield Ratio(f"{name}: growth", whole, "12 times a tenth of the rows", 12 * tenth, 1)
    yield Ratio(f"{name}: peak memory", peak, "the limit", MAX_GIGABYTES, 1, "GB")


def main() -> None:
    """An argument scales the size: 9 gives 22.5 million pledges."""
    size = scaled(PAPER, float(sys.argv[1]) if sys.argv[1:] else 1)
    with TemporaryDirectory() as folder, Postgres(durable=True) as postgres:
        small, large = Path(folder, "small"), Path(folder, "large")
        _in_subprocess(generate, small, scaled(size, 0.1), 0, NOW)
        _in_subprocess(generate, large, size, 0, NOW)
        files = small / "pledges.csv", large / "pledges.csv"
        ratios = [
            *_ratios("SQLite", lambda: None, *files),
            *_ratios("PostgreSQL", postgres.new_database, *files),
        ]
    print_ratios(f"Importing {size.pledges:,} synthetic pledges", ratios)


if __name__ == "__main__":
    main()
