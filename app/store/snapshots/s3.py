"""Snapshots in an S3-compatible store, so that replicas share no disk."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from fnmatch import fnmatch
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from app.domain.errors import UnavailableError
from app.models.snapshot import Snapshot
from app.store.scratch import scratch_folder
from app.store.snapshots.array_files import MANIFEST, DamagedError, check_tree
from app.store.snapshots.store import FOLDER_NAMES, SnapshotStore

_TRANSFERS = 8  # at once: most of a snapshot's files are small, so their time is that of a round trip
_CAUSES = {
    "InvalidAccessKeyId": "it does not know the access key; check AWS_ACCESS_KEY_ID",
    "SignatureDoesNotMatch": "the secret key is wrong; check AWS_SECRET_ACCESS_KEY",
    "ExpiredToken": "the credentials have expired; renew AWS_SESSION_TOKEN",
    "AccessDenied": "the credentials may not list, read, write and delete there",
    "NoSuchBucket": "the bucket does not exist; create it, or check CROWDREC_SNAPSHOT_URL",
    "AuthorizationHeaderMalformed": "the bucket may be in another region; check AWS_REGION",
}


def _cause(error: Exception) -> str:
    """obstore has it only as text, beside a URL and the store's answer, either of which may hold secrets."""
    text = str(error)
    if not (request := re.search(r"Error performing [A-Z]+ \w+://(?:[^/\s]*@)?([^/?\s]+)", text)):
        return re.sub(r"(?<=://)[^/\s]*@", "", text.partition("\n")[0])
    if status := re.search(r"status code: (\d+[\w ]*)", text):
        code = next(iter(re.findall(r"<Code>(\w+)</Code>", text)), "")
        answer = f"{request[1]} answered {status[1].strip()}" + (f" ({code})" if code else "")
        return f"{answer}: {_CAUSES[code]}" if code in _CAUSES else answer
    if "HTTP error" not in text:  # such as a redirect to another region
        return f"{request[1]}: " + text.partition("\n")[0].rpartition(" - ")[2]
    # The innermost error comes last: "Connection refused", a failed look-up, a bad certificate.
    reasons = re.findall(r'(?:message|error): "([^"]+)"|\b(TimedOut|Invalid(?:Certificate|Message))\b', text)
    reason = "".join(reasons[-1]) if reasons else "the connection failed"
    return f"{request[1]} cannot be reached ({reason}); check AWS_ENDPOINT_URL and the network"


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        raise UnavailableError(f"the snapshot store is unavailable: {_cause(error)}") from error


def _transfer(move: Callable[[str], object], names: Iterable[str]) -> None:
    with ThreadPoolExecutor(_TRANSFERS) as pool:
        list(pool.map(move, names))


class S3SnapshotStore(SnapshotStore):
    """Files only pass through the disk: a mapped file can be removed, and its reader keeps the pages."""

    def __init__(self, root: Path, url: str) -> None:
        """Credentials, region and endpoint come from the usual AWS_* variables."""
        super().__init__(root)
        with _translated():
            self._store = S3Store.from_url(
                url,
                # Plain HTTP is used only where the operator gave an http:// endpoint.
                client_options={"timeout": timedelta(minutes=10), "allow_http": True},
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=20)},
            )

    @contextmanager
    def _staging(self) -> Iterator[Path]:
        with _translated():
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            with scratch_folder(self._root) as staging:
                yield staging

    def _names(self, folder: str) -> list[str]:
        return [entry["path"].rpartition("/")[2] for entry in self._store.list(folder).collect()]

    def save(self, folder: str, snapshot: Snapshot) -> None:
        with self._staging() as staging:

            def upload(name: str) -> None:
                self._store.put(f"{folder}/{name}", staging / folder / name)

            SnapshotStore(staging).save(folder, snapshot)
            _transfer(upload, {path.name for path in (staging / folder).iterdir()} - {MANIFEST})
            upload(MANIFEST)  # last, since it says that the snapshot is whole

    @contextmanager
    def _downloaded(self, folder: str, only: str | None = None) -> Iterator[Path]:
        with self._staging() as staging:

            def download(name: str) -> None:
                with (staging / folder / name).open("wb") as file:
                    file.writelines(self._store.get(f"{folder}/{name}").stream())

            (staging / folder).mkdir()
            _transfer(download, [name for name in self._names(folder) if only in (None, name)])
            yield staging

    def load(self, folder: str) -> Snapshot:
        self.check(folder)  # an outdated one is not worth downloading
        with self._downloaded(folder) as staging:
            return SnapshotStore(staging).load(folder)

    def check(self, folder: str) -> None:
        with self._downloaded(folder, MANIFEST) as staging:
            if not (staging / folder / MANIFEST).exists():
                raise DamagedError(f"snapshot {folder} is refused: it is not in the snapshot store")
            check_tree(staging / folder, "manifest")

    def folders(self) -> set[str]:
        with _translated():
            prefixes = self._store.list_with_delimiter()["common_prefixes"]
        return {name for name in prefixes if fnmatch(name, FOLDER_NAMES)}

    def remove(self, folders: Collection[str]) -> None:
        with _translated():
            for folder in folders:
                self._store.delete([f"{folder}/{name}" for name in self._names(folder)])
