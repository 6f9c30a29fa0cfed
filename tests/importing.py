"""Importing text as a file, and looking at what was stored."""

from contextlib import closing

from sqlalchemy import delete, select

from app.importer.run import ImportOptions, import_paths
from app.services.deployment import Deployment
from app.store.sql import tables
from app.store.sql.writes import begin_write
from tests.harness import START

BOOKKEEPING = ("updated_at", "received_at", "revision", "last_dated_at", "counted_at", "total_at")


class Importer:
    def __init__(self, settings, folder):
        self.now, self.folder = START, folder
        self.deployment = Deployment.open(settings, lambda: self.now)
        self.database = self.deployment.database

    def close(self):
        self.database.close()

    def save(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def run(self, *paths, **options):
        self.now += 1
        return import_paths(self.deployment, paths, ImportOptions(**options))

    def load(self, name, content, **options):
        return self.run(self.save(name, content), **options)

    def write(self):
        """A live write."""
        self.now += 1
        return begin_write(self.database, self.deployment.now())

    def rows(self, name, *columns):
        """Sorted. With no columns named, all but the bookkeeping."""
        table = tables.metadata.tables[name]
        chosen = columns or [column.name for column in table.c if column.name not in BOOKKEEPING]
        with self.database.reading() as connection:
            query = select(*(table.c[name] for name in chosen)).order_by(*table.primary_key)
            return [row[0] if len(chosen) == 1 else tuple(row) for row in connection.execute(query)]

    def clear(self):
        with self.database.writing() as connection:
            for name in (
                "projects",
                "rewards",
                "pledges",
                "backers",
                "groups",
                "memberships",
                "interactions",
            ):
                connection.execute(delete(tables.metadata.tables[name]))


def opened(settings, folder):
    return closing(Importer(settings, folder))


def counts(summary):
    """Of the last file: new, updated, unchanged, stale and rejected."""
    file = summary.files[-1]
    return file.new, file.updated, file.unchanged, file.stale, file.rejected


def causes(summary):
    return {rejection.line: rejection.cause for rejection in summary.first_rejections}
