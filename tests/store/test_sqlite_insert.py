import sqlalchemy as sa

from app.store.sql.sqlite_insert import ROWS_IN_A_STATEMENT, insert_columns


def test_the_rows_come_back_as_they_were_given():
    numbers = list(range(2 * ROWS_IN_A_STATEMENT + 1))
    gaps = [None if n % 3 else n for n in numbers]
    columns = {
        "id": numbers,
        "gaps": gaps,
        "same_gaps": list(gaps),
        "empty_or_null": [("", None, "x")[n % 3] for n in numbers],
        "constant": ["c"] * len(numbers),
        "null": [None] * len(numbers),
    }
    table = sa.Table("t", sa.MetaData(), *(sa.Column(name, sa.Integer) for name in columns))
    engine = sa.create_engine("sqlite://")
    with engine.begin() as connection:
        table.create(connection)
        insert_columns(connection, table, columns)
        assert connection.execute(sa.select(table)).all() == list(zip(*columns.values(), strict=True))
    engine.dispose()
