"""Reading the latest interactions for a fit, as arrays."""

from collections.abc import Iterator

import numpy as np
from sqlalchemy import Connection, Text, cast

from app.data.id_encoder import IdEncoder, decimals
from app.data.interactions import InteractionLog, events_of
from app.data.vocabulary import Bytes, Names
from app.numerics.arrays import UNKNOWN
from app.store.sql import interactions, tables
from app.store.sql.column_reader import decode_batches, text_batch

ENOUGH = 2_000_000  # whole days are read, the latest first, until there are this many

_row = tables.interactions.c


def _days(connection: Connection) -> Iterator[list[Bytes]]:
    columns = _row.backer_id, _row.project_id, cast(_row.created_at, Text), cast(_row.kind, Text)
    count = 0
    for day in reversed(interactions.stored_days(connection)):
        rows, texts = text_batch(connection, columns, _row.day == day, interactions.IS_USABLE)
        yield from [texts] if rows else []
        if (count := count + rows) >= ENOUGH:
            return


def read_interaction_log(connection: Connection, names: Names) -> InteractionLog | None:
    """Those of known projects, and of people who have not opted out."""
    people, projects = IdEncoder(), IdEncoder()
    decoders = people.encode_text, projects.encode_text, decimals, decimals
    person_codes, project_codes, micros, kinds = decode_batches(_days(connection), decoders)
    (person_ids, by_id), (project_ids, project_order) = people.finish(), projects.finish()
    rows = project_ids.rows_in(names.projects)[project_order[project_codes]]
    backer_rows = person_ids.rows_in(names.backers)
    others = len(names.backers) + np.arange(len(backer_rows), dtype=np.int32)
    person_rows = np.where(backer_rows == UNKNOWN, others, backer_rows)[by_id[person_codes]]
    order = np.lexsort((kinds, rows, person_rows, micros))
    order = order[rows[order] != UNKNOWN]
    return InteractionLog(person_rows[order], events_of(micros, rows, kinds)[order]) if len(order) else None
