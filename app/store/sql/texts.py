"""Reading projects' titles, descriptions, tags and embeddings, a few at a time."""

from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, func, or_, select

from app.data.text import table
from app.data.text.encoder import Texts, fit_encoder
from app.data.text.tokenizer import MOST_SOURCE_CHARACTERS, ProjectText
from app.data.vocabulary import Vocabulary
from app.store.sql import tables
from app.store.sql.database import among

TEXTS_AT_ONCE = 250
MOST_COUNTED = 20_000  # projects, spread over all, from which the encoder is fitted

_project = tables.projects.c
_TEXTS = select(
    _project.id,
    _project.title,
    func.substr(_project.description, 1, MOST_SOURCE_CHARACTERS),
    _project.tags,
    _project.embedding,
)
_HAS_TEXT = or_(*(_project[name].is_not(None) for name in ProjectText._fields))


def texts_of(connection: Connection, ids: Sequence[str]) -> Iterator[list[ProjectText]]:
    """In batches, in the order of the ids."""
    for first in range(0, len(ids), TEXTS_AT_ONCE):
        some = ids[first : first + TEXTS_AT_ONCE]
        rows = connection.execute(_TEXTS.where(among(connection, _project.id, some)))
        found = {row[0]: ProjectText._make(row[1:]) for row in rows}
        yield [found.get(project_id, ProjectText()) for project_id in some]


def read_texts(connection: Connection, projects: Vocabulary) -> Texts | None:
    """By project row. None if no project has any. Only encoded text is kept, so memory follows the rows."""
    ids = sorted(connection.scalars(select(_project.id).where(_HAS_TEXT)))
    counted = ids[:: len(ids) // MOST_COUNTED + 1]
    encoder, encoded, done = (
        fit_encoder(texts_of(connection, counted), len(counted)),
        table.blank(len(projects)),
        0,
    )
    for texts in texts_of(connection, ids):
        encoded[list(map(projects.row, ids[done : done + len(texts)]))] = encoder.encode(texts)
        done += len(texts)
    return Texts(encoder, encoded) if table.has_content(encoded).any() else None
