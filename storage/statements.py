"""The catalogue's tables in SQLAlchemy, which writes the statements that change them.

It is slow to import, so it loads with the first change.
"""

import functools
from datetime import datetime
from typing import get_args

import sqlalchemy as sa
from sqlalchemy.engine.default import DefaultDialect

from crossedge.storage.schema import Big, Key, Small, table_name

_DIALECT = DefaultDialect()  # these statements are standard SQL, and DuckDB's own dialect is slow to import
_TYPES: dict[object, type] = {Key: sa.Integer, int: sa.Integer, Big: sa.BigInteger, Small: sa.SmallInteger}
_TYPES |= {str: sa.Text, float: sa.Double, bool: sa.Boolean, datetime: sa.DateTime}


@functools.cache
def table(kind: type) -> sa.Table:
    types = {name: _TYPES.get(one) or _TYPES[get_args(one)[0]] for name, one in kind.__annotations__.items()}
    return sa.Table(table_name(kind), sa.MetaData(), *map(sa.Column, types, types.values(), strict=True))


@functools.cache
def template(verb: str, kind: type, assigned: tuple[str, ...], tested: tuple[str, ...]) -> str:
    """A statement with a `{n}` placeholder for each value. Compiling one takes longer than running it."""
    gaps: list[sa.ColumnElement[object]] = [sa.literal_column(f"{{{at}}}") for at in range(len(assigned + tested))]
    columns = table(kind).c
    tests = [columns[name].is_not_distinct_from(gaps[at]) for at, name in enumerate(tested, len(assigned))]
    statement = getattr(table(kind), verb)()
    statement = statement.values(dict(zip(assigned, gaps, strict=False))) if assigned else statement
    return str((statement.where(*tests) if tests else statement).compile(dialect=_DIALECT))
