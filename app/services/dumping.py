"""Writing all stored data to a folder that `import_paths` reads back, into either database."""

from pathlib import Path
from tempfile import TemporaryDirectory

from app.domain.errors import ConflictError
from app.models.parallel import Progress, silent
from app.services.deployment import Deployment
from app.store.files.dumps import layout_of, stored_batches
from app.store.files.kinds import KINDS
from app.store.files.writer import FileFormat, write_file


def dump(
    deployment: Deployment, folder: Path, file_format: FileFormat = "parquet", progress: Progress = silent
) -> dict[Path, int]:
    """The data as of one moment, while writes go on. Gives each file's number of rows."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(not path.name.startswith(".") for path in folder.iterdir()):
        raise ConflictError(f"{folder} is not empty, and a dump must not mix with other files")
    written = {}
    # The files show only once all are written: half a dump would pass for a whole one.
    with TemporaryDirectory(prefix=".partial-", dir=folder) as drafts:
        with deployment.database.reading() as connection:
            for done, kind in enumerate(KINDS):
                progress(f"writing {kind}", done / len(KINDS))
                name = f"{kind}.{file_format}"
                written[name] = write_file(
                    Path(drafts, name), layout_of(kind), stored_batches(connection, kind)
                )
        for name in written:
            Path(drafts, name).replace(folder / name)
    return {folder / name: rows for name, rows in written.items()}
