"""A private DuckDB that keeps to a memory limit, spills to a scratch folder and never uses the network."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from app.domain.errors import UnavailableError
from app.numerics.parallel import usable_cores
from app.store.scratch import scratch_folder

MEMORY_LIMIT = "700MB"
MOST_THREADS = 2  # each needs its own buffers within the limit

Column = Sequence[Any] | NDArray[Any]


@dataclass(frozen=True)
class Engine:
    connection: duckdb.DuckDBPyConnection
    scratch: Path
    copy_path: Path  # for the text of the file being read

    def run(self, sql: str) -> list[Any]:
        return self.connection.execute(sql).fetchall()

    def columns(self, query: str) -> list[list[Any]]:
        """A result column by column, which is several times quicker than row by row."""
        return [column.tolist() for column in self.connection.execute(query).fetchnumpy().values()]

    def append(self, table: str, columns: Mapping[str, Column]) -> None:
        """Add rows, given as equally long columns in the table's order. None and NaN are null."""
        arrays = {
            name: values if isinstance(values, np.ndarray) else np.fromiter(values, object, len(values))
            for name, values in columns.items()
        }
        if any(map(len, arrays.values())):
            self.connection.register("appended", arrays)
            self.run(f"INSERT INTO {table} FROM appended")
            self.connection.unregister("appended")


@contextmanager
def _unlinked_file(folder: Path) -> Iterator[Path]:
    """The path of a file that goes with the process. Where there is no /proc, it keeps its name."""
    with (named := folder / "source").open("wb") as file:
        if (held := Path(f"/proc/self/fd/{file.fileno()}")).exists():
            named.unlink()
        yield held if held.exists() else named


@contextmanager
def open_engine() -> Iterator[Engine]:
    # DuckDB spills only to named files, and cannot encrypt them without an extension that it would download.
    with scratch_folder() as scratch, _unlinked_file(scratch) as copy_path:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": MEMORY_LIMIT,
            "threads": min(MOST_THREADS, usable_cores()),
            "temp_directory": str(scratch),
            "python_enable_replacements": False,
            "pandas_analyze_sample": 2**40,  # a list's type comes from all of its values
        }
        with closing(duckdb.connect(config=config)) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            try:
                yield Engine(connection, scratch, copy_path)
            except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
                raise UnavailableError(first_line(error)) from error
            except RuntimeError as error:
                if isinstance(error.__cause__, KeyboardInterrupt):  # how DuckDB passes on Ctrl-C
                    raise error.__cause__ from None
                raise


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def iso_text(timestamp: str) -> str:
    """SQL for a timestamp in ISO 8601, with no offset and with a fraction only where it has one."""
    return f"replace(CAST(CAST({timestamp} AS TIMESTAMP) AS VARCHAR), ' ', 'T')"


def file_pattern(path: Path) -> str:
    """DuckDB takes a path as a glob, and a relative one might look like a URL."""
    return literal(glob.escape(str(path.absolute())))


def parquet_scan(path: Path) -> str:
    return f"read_parquet({file_pattern(path)}, hive_partitioning = false)"
