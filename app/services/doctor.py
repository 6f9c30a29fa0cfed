"""Checks of a deployment that change nothing in it."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from app.domain.errors import CrowdRecError
from app.domain.values import to_iso
from app.numerics.kernel_cache import cache_folder
from app.services.access import KEY_FILE
from app.services.deployment import Deployment
from app.services.health import LOCKED, WriteLockWatch, worker_health
from app.services.preview import count_open, why_none_is_open
from app.services.redis_checks import check_redis
from app.services.snapshots import active_row, stored_snapshots
from app.settings import Settings
from app.store.snapshots.array_files import OutdatedError
from app.store.sql.database import SQLITE_FILE
from app.store.sql.schema import check_encoding, check_integrity, check_not_newer, stored_version
from app.store.sql.tables import SCHEMA_VERSION

LOW_DISK_BYTES = 1 << 30
QUIET_SLICES = 5

Verdict = tuple[Literal["ok", "warning", "failed"], str]


class Finding(NamedTuple):
    subject: str
    level: str
    detail: str


def _folder(deployment: Deployment) -> Verdict:
    folder = deployment.settings.data_dir.resolve()
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        return "failed", f"{existing} is not a folder that this user may write to"
    free = shutil.disk_usage(existing).free
    return "ok" if free >= LOW_DISK_BYTES else "warning", f"{folder}, with {free / 1e9:.1f} GB free"


def _key(deployment: Deployment) -> Verdict:
    path = deployment.settings.data_dir / KEY_FILE
    if deployment.settings.api_key is not None:
        return "ok", "from CROWDREC_API_KEY"
    if not path.exists():
        return "ok", "the first start will generate one"
    if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        return "failed", f"others can read {path}: run chmod 600 on it"
    return "ok", f"in {path}"


def _kernels(_: Deployment) -> Verdict:
    if cache_folder():
        return "ok", "compiled kernels are cached"
    return "warning", "every start compiles afresh: set NUMBA_CACHE_DIR to a writable folder"


def _database(deployment: Deployment) -> Verdict:
    settings = deployment.settings
    if settings.database_url is None and not (settings.data_dir / SQLITE_FILE).exists():
        return "warning", "there is none yet: `crowdrec import` or `crowdrec serve` makes it"
    with deployment.database.reading() as connection:
        check_not_newer(version := stored_version(connection))
        check_encoding(connection)
        check_integrity(connection)
    if version != SCHEMA_VERSION:
        return "warning", f"the schema is not {SCHEMA_VERSION} yet: run `crowdrec migrate`"
    return "ok", f"{'SQLite' if deployment.database.is_sqlite else 'PostgreSQL'}, schema {version}, intact"


def _writes(deployment: Deployment) -> Verdict:
    return ("failed", LOCKED) if WriteLockWatch().is_locked(deployment) else ("ok", "the write lock is free")


def _clock(deployment: Deployment) -> Verdict:
    if deployment.manual_clock is None:
        return "ok", "real"
    return "ok", f"manual, at {to_iso(deployment.read_clock())}: no refit starts by itself"


def _redis(deployment: Deployment) -> Verdict:
    if deployment.settings.redis_url is None:
        return "ok", "unset: status travels through SQL"
    check_redis(deployment)
    return "ok", "takes writes"


def _projects(deployment: Deployment) -> Verdict:
    if count := count_open(deployment):
        return "ok", f"{count:,} open"
    return "warning", why_none_is_open(deployment) or "none is stored, so every list is empty"


def _snapshot(deployment: Deployment) -> Verdict:
    head, rows = stored_snapshots(deployment)
    if (row := active_row(head, rows)) is None:
        return "warning", "none is active: run `crowdrec train`"
    try:
        deployment.snapshot_store.load(row.folder)
    except OutdatedError as error:
        return "warning", f"{error}. A worker refits it by itself, and so does `crowdrec train`"
    return "ok", f"{row.id} passes its checksums{', and is pinned' if head.pinned else ''}"


def _worker(deployment: Deployment) -> Verdict:
    worker = worker_health(deployment)
    age = worker.heartbeat_age_seconds
    if not worker.running or age is None or age > QUIET_SLICES * max(deployment.settings.slice_seconds, 1.0):
        return "warning", "none is making slices: run `crowdrec serve` or `crowdrec worker`"
    if worker.last_refit_state not in (None, "succeeded"):
        return "warning", f"the last refit's state is {worker.last_refit_state}: {worker.last_refit_detail}"
    return "ok", f"the last slice is {age:.1f} s old"


_CHECKS: dict[str, Callable[[Deployment], Verdict]] = {
    "data folder": _folder,
    "admin key": _key,
    "numba": _kernels,
    "database": _database,
    "writes": _writes,  # those after these two need them
    "clock": _clock,
    "Redis": _redis,
    "projects": _projects,
    "snapshot": _snapshot,
    "worker": _worker,
}


def examine(settings: Settings) -> Iterator[Finding]:
    deployment = Deployment(settings)
    for subject, check in _CHECKS.items():
        try:
            level, detail = check(deployment)
        except (CrowdRecError, OSError) as error:
            level, detail = "failed", str(error)
        yield Finding(subject, level, detail)
        if check in (_database, _writes) and level != "ok":
            return
