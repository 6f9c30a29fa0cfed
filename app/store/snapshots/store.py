"""Snapshots as folders on a disk."""

import shutil
from collections.abc import Collection
from pathlib import Path

from app.models.snapshot import Snapshot
from app.store.scratch import scratch_folder
from app.store.snapshots.array_files import Tree, check_tree, load_tree, save_tree

FOLDER_NAMES = "????????T??????-*"  # nothing else is ever removed


class SnapshotStore:
    """The snapshot folders, on a disk that every process can reach."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def save(self, folder: str, snapshot: Snapshot) -> None:
        save_tree(snapshot, self._root / folder)

    def load(self, folder: str) -> Snapshot:
        """Check every file, then map it. Raises DamagedError."""
        return load_tree(Snapshot, self._root / folder)

    def spilled(self, tree: Tree) -> Tree:
        """A copy that is mapped from files with no name, which takes no memory until it is read."""
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with scratch_folder(self._root) as scratch:
            save_tree(tree, scratch / "part")
            return load_tree(type(tree), scratch / "part")

    def check(self, folder: str) -> None:
        """A quick check of the format and of which files are there. Raises DamagedError."""
        check_tree(self._root / folder, "sizes")

    def folders(self) -> set[str]:
        return {path.name for path in self._root.glob(FOLDER_NAMES)}

    def remove(self, folders: Collection[str]) -> None:
        """A process that has a folder mapped keeps its pages until it lets go."""
        for folder in folders:
            shutil.rmtree(self._root / folder, ignore_errors=True)
