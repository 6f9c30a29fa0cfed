"""A tree of dataclasses as a folder of .npy files and a manifest. No pickle."""

import errno
import hashlib
import io
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

from app.domain.errors import ConflictError, CrowdRecError, UnavailableError
from app.numerics.memory import evict
from app.numerics.parallel import Threads

FORMAT_VERSION = 4
MANIFEST = "manifest.json"
FILES_AT_ONCE = 4

# These say nothing about the files: the process is short of something, or a network disk is away.
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
_OUTAGES = (*_SHORTAGES, errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN, errno.EHOSTDOWN)

Tree = TypeVar("Tree")


class DamagedError(ConflictError):
    """The folder is missing, incomplete, altered, or of a format that this version does not know."""


class OutdatedError(DamagedError):
    """The folder is intact, but an earlier version wrote it. Snapshots are refitted, never converted."""


def _refusal(folder: Path, error: Exception, cause: str) -> CrowdRecError:
    if isinstance(error, OSError) and error.errno in _OUTAGES:
        return UnavailableError(f"cannot read snapshot {folder.name} just now: {error.strerror}")
    return DamagedError(f"snapshot {folder.name} is refused: {cause}")


def _checksum(folder: Path, name: str) -> str:
    with (folder / name).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _content_checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _flatten(value: Any, name: str, arrays: dict[str, NDArray[Any]]) -> Any:
    """The tree as JSON values, with each array left in `arrays` under its file's name."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _flatten(part, f"{name}.{key}" if name else key, arrays) for key, part in value.items()}
    if not isinstance(value, np.ndarray):
        return value.item() if isinstance(value, np.generic) else value
    arrays[f"{name}.npy"] = value
    return {"$array": f"{name}.npy"}


def _write(path: Path, array: NDArray[Any]) -> dict[str, Any]:
    """The checksum is taken from memory, which spares reading the file back."""
    array, header = np.asarray(array, order="C"), io.BytesIO()
    if array.dtype.hasobject:
        raise TypeError(f"{path.name} holds objects")
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
    checksum = hashlib.sha256()
    with path.open("wb") as file:
        for part in (header.getvalue(), array.reshape(-1).view(np.uint8).data):
            file.write(part)
            checksum.update(part)
    evict(array)
    sync(path)
    return {"bytes": path.stat().st_size, "sha256": checksum.hexdigest()}


def save_tree(tree: Any, folder: Path) -> None:
    """The folder appears whole or not at all."""
    draft = folder.with_name(f"{folder.name}.partial")
    try:
        draft.mkdir(mode=0o700, parents=True)
        arrays: dict[str, NDArray[Any]] = {}
        flattened = _flatten(tree, "", arrays)
        with ThreadPoolExecutor(FILES_AT_ONCE) as pool:
            written = pool.map(_write, (draft / name for name in arrays), arrays.values())
            content = {"tree": flattened, "files": dict(zip(arrays, written, strict=True))}
        checksum = _content_checksum(content)
        manifest = {"format_version": FORMAT_VERSION, "sha256": checksum, "content": content}
        (draft / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")
        for path in (draft / MANIFEST, draft):
            sync(path)
        draft.rename(folder)
        sync(folder.parent)
    except OSError as error:
        cause = error.strerror or error
        raise UnavailableError(f"cannot write a snapshot in {folder.parent}: {cause}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def check_tree(folder: Path, depth: Literal["manifest", "sizes", "checksums"]) -> Any:
    """The manifest's tree, once the folder has passed the checks up to `depth`."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if (version := manifest["format_version"]) < FORMAT_VERSION:
            raise OutdatedError(f"snapshot {folder.name} is outdated: an earlier version of CrowdRec made it")
        if version > FORMAT_VERSION:
            raise ValueError(f"its format is {version}, newer than this version's {FORMAT_VERSION}")
        if manifest["sha256"] != _content_checksum(manifest["content"]):
            raise ValueError(f"{MANIFEST} fails its checksum")
        files = manifest["content"]["files"] if depth != "manifest" else {}
        for name, expected in files.items():
            if (size := (folder / name).stat().st_size) != expected["bytes"]:
                raise ValueError(f"{name} has {size} bytes, not {expected['bytes']}")
        found = Threads().map(_checksum, folder, files) if depth == "checksums" else ()
        for name, checksum in zip(files, found, strict=False):
            if checksum != files[name]["sha256"]:
                raise ValueError(f"{name} fails its checksum")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _refusal(folder, error, str(error)) from error
    return manifest["content"]["tree"]


def _load(saved: Any, hint: Any, folder: Path) -> Any:
    if not isinstance(saved, dict):
        return saved
    if "$array" in saved:
        # Copy-on-write pages are shared like read-only ones, and spare numba a second compilation.
        return np.asarray(np.load(folder / saved["$array"], mmap_mode="c"))
    kind: Any = next((option for option in (hint, *get_args(hint)) if is_dataclass(option)), None)
    if kind is None:
        return {key: _load(part, None, folder) for key, part in saved.items()}
    hints = get_type_hints(kind)
    return kind(**{name: _load(part, hints[name], folder) for name, part in saved.items()})


def load_tree(kind: type[Tree], folder: Path) -> Tree:
    saved = check_tree(folder, "checksums")
    try:
        tree: Tree = _load(saved, kind, folder)
    except (OSError, KeyError, TypeError) as error:
        raise _refusal(folder, error, repr(error)) from error
    return tree
