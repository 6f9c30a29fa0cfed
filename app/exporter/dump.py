"""Writing all stored data to a folder that `import_paths` reads back, into either database."""

from pathlib import Path

from app.domain.errors import ConflictError
from app.exporter.dump_queries import layout_of, stored_batches
from app.importer.kinds import KINDS
from app.numerics.parallel import Progress, silent
from app.services.deployment import Deployment
from app.store.files.writer import DUMP_MARK, FileFormat, Layout, write_file
from app.store.scratch import scratch_folder


def dump(
    deployment: Deployment, folder: Path, file_format: FileFormat = "parquet", progress: Progress = silent
) -> dict[Path, int]:
    """The data as of one moment, while writes go on. Gives each file's number of rows."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(not path.name.startswith(".") for path in folder.iterdir()):
        raise ConflictError(f"{folder} is not empty, and a dump must not mix with other files")
    written = {}
    # The files show only once all are written: half a dump would pass for a whole one.
    with scratch_folder(folder) as drafts:
        with deployment.database.reading() as connection:
            for done, kind in enumerate(KINDS):
                progress(f"writing {kind}", done / len(KINDS))
                name = f"{kind}.{file_format}"
                layout: Layout = {**layout_of(kind), DUMP_MARK: "integer"}
                batches = (
                    {**batch, DUMP_MARK: [1] * len(next(iter(batch.values())))}
                    for batch in stored_batches(connection, kind)
                )
                written[name] = write_file(drafts / name, layout, batches, formula_safe=True, private=True)
        for name in written:
            (drafts / name).replace(folder / name)
    return {folder / name: rows for name, rows in written.items()}
