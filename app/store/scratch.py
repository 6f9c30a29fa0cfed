"""Folders for data that must not outlive the process, however it ends."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir, mkdtemp

PREFIX = ".crowdrec-scratch-"

# `read` returns when our end of its pipe closes, which even SIGKILL brings about.
_REMOVE_AFTER_US = 'read _; rm -rf -- "$1/files" "$1"'


def _remove(folder: Path) -> None:
    for part in (folder / "files", folder):  # the lock goes last, so a removal that is cut short is resumed
        shutil.rmtree(part, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.getuid() and not folder.is_symlink():
                with (folder / "lock").open("r+b") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove(folder)


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """An empty folder that only this user can enter, by default under TMPDIR.

    If the process is killed, a watching shell removes the folder at once. If both die, as with their
    container or machine, the next call for the same parent does: only a living owner holds the lock.
    """
    parent = (parent or Path(gettempdir())).absolute()
    _remove_abandoned(parent)
    folder = Path(mkdtemp(prefix=PREFIX, dir=parent))
    try:
        with (
            (folder / "unlocked").open("wb") as lock,
            subprocess.Popen(
                ["/bin/sh", "-c", _REMOVE_AFTER_US, "crowdrec-scratch", folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"PATH": os.defpath},
                start_new_session=True,  # out of reach of a signal to our process group
            ),
        ):
            with suppress(OSError):  # on a file system with no locks, other runs leave the folder alone
                fcntl.flock(lock, fcntl.LOCK_EX)
                (folder / "unlocked").rename(folder / "lock")
            (folder / "files").mkdir(mode=0o700)
            yield folder / "files"
    finally:
        _remove(folder)
