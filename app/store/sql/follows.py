"""Who follows a project. SQL has them all, whereas a process holds only the latest interactions."""

from collections.abc import Collection

from sqlalchemy import Connection, case, func, select

from app.data.interactions import FOLLOW, UNFOLLOW
from app.domain.values import Micros
from app.store.sql import tables
from app.store.sql.database import among


def follows_of(
    connection: Connection, project_ids: Collection[str], since: Micros, until: Micros
) -> list[tuple[str, str]]:
    """Backer and project, by backer, where the latest word between these times is a follow."""
    row = tables.interactions.c
    followed, unfollowed = (
        func.max(case((row.kind == kind, row.created_at), else_=since - 1)) for kind in (FOLLOW, UNFOLLOW)
    )
    wanted = row.kind.in_((FOLLOW, UNFOLLOW)), among(connection, row.project_id, project_ids)
    query = select(row.backer_id, row.project_id).where(*wanted, row.created_at.between(since, until))
    pairs = row.backer_id, row.project_id
    return list(connection.execute(query.group_by(*pairs).having(followed > unfollowed).order_by(*pairs)))
