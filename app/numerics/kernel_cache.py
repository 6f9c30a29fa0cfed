"""numba's disk cache, keyed on all the source that a kernel can reach.

numba compiles helpers, intrinsics and constants into their caller, but looks only at the caller's own file
to tell whether an entry is stale. Here a module's kernels are kept in a folder named after a digest of that
module and of all that it imports from its package, so versions can share a cache directory.
"""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Self

import numba
from numba.core import caching
from numba.misc.appdirs import AppDirs

UNUSED_SECONDS = 14 * 86_400  # a folder unused for this long is deleted at the next compilation

# Parsing the files instead would add a tenth of a second to every start.
_IMPORT = re.compile(r"^[ \t]*(?:from +([\w.]+) +)?import +(\((?:#.*|[^)])*\)|(?:\\\n|.)*)", re.MULTILINE)


def _imported(source: str, package: str) -> Iterator[str]:
    """Every name that might be a module which the source imports."""
    for origin, names in _IMPORT.findall(source):
        prefix = f"{resolve_name(origin, package)}." if origin else ""
        yield from (prefix + name for name in ("*", *re.findall(r"[\w.]+", names)))


@cache
def _read(base: Path, module: str) -> tuple[bytes, frozenset[str]]:
    """A digest of the module's source, and the names that it may depend on within its top package."""
    stem, parent = base.joinpath(*module.split(".")), module.rpartition(".")[0]
    for path, package in ((f"{stem}.py", parent), (f"{stem}/__init__.py", module)):
        if os.path.isfile(path):
            source, top = Path(path).read_bytes(), module.partition(".")[0]
            names = {parent, *_imported(source.decode(), package)}
            ours = frozenset(name for name in names if name.partition(".")[0] == top)
            return hashlib.sha256(module.encode() + source).digest(), ours
    return b"", frozenset([parent] if parent else [])


def _digest(base: Path, module: str) -> str:
    reached, pending = {module}, [module]
    while pending:
        found = _read(base, pending.pop())[1] - reached
        reached |= found
        pending += found
    compiler = f"{numba.__version__} {bool(numba.config.BOUNDSCHECK)}".encode()
    return hashlib.sha256(b"".join([compiler, *sorted(_read(base, name)[0] for name in reached)])).hexdigest()


@cache
def cache_folder() -> Path | None:
    """The first of numba's usual cache locations that is writable."""
    own, users = Path(__file__).with_name("__pycache__"), AppDirs("numba", appauthor=False).user_cache_dir
    for place in filter(None, (numba.config.CACHE_DIR, own, users)):
        with suppress(OSError):
            (folder := Path(place, "crowdrec-kernels")).mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
            return folder
    return None


@cache
def _folder_of(root: Path, module: str, file: str) -> Path:
    base = Path(file).parents[module.count(".") + (Path(file).stem == "__init__")]
    folder = root / f"{module}-{_digest(base, module)[:24]}"
    with suppress(OSError):
        os.utime(folder)  # it is in use
    return folder


class _Locator:
    """Implements numba's cache locator interface."""

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        self._folder, self._py_file = folder, function.__code__.co_filename
        self._line = function.__code__.co_firstlineno

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> Self | None:
        root, module = cache_folder(), function.__module__
        if root is None or Path(file).stem not in (module.rpartition(".")[2], "__init__"):
            return None  # a script's imports cannot be followed from its name
        return cls(_folder_of(root, module, file), function) if os.path.isfile(file) else None

    def get_cache_path(self) -> str:
        return str(self._folder)

    def get_source_stamp(self) -> str:
        return self._folder.name

    def get_disambiguator(self) -> str:
        return str(self._line)

    def ensure_cache_path(self) -> None:
        """Called before each entry is saved, so a start that compiles nothing pays nothing for pruning."""
        for folder in self._folder.parent.glob("*"):
            with suppress(OSError):
                if time.time() - folder.stat().st_mtime > UNUSED_SECONDS:
                    shutil.rmtree(folder)
        self._folder.mkdir(parents=True, exist_ok=True)


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheImpl


def cache_on_disk(dispatcher: Any, function: Callable[..., Any]) -> None:
    with suppress(RuntimeError):  # there is no locator for it
        dispatcher._cache = _Cache(function)
