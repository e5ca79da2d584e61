"""Labels that are given as SQL expressions, such as `age > 50`."""

import json
from typing import TYPE_CHECKING

import duckdb

from crossedge.errors import InputError, require
from crossedge.spelling import fold
from crossedge.storage import guard
from crossedge.storage.failures import first_line
from crossedge.storage.names import literal
from crossedge.storage.session import Session

if TYPE_CHECKING:
    import pyarrow as pa

ONE_VALUE = "A label's expression must give one value for each row; correct it."


def columns_in(session: Session, text: str) -> set[str]:
    """The folded names of the columns that an expression reads."""
    parsed = json.loads(session.value(f"SELECT json_serialize_sql({literal(f'SELECT {text}')})"))
    return {fold(node["column_names"][-1]) for node in guard.nodes(parsed) if node.get("type") == "COLUMN_REF"}


def evaluate(text: str, table: "pa.Table") -> "tuple[pa.ChunkedArray, set[str]]":
    """An expression's values on a table in memory, and the columns that it reads. It has no access to files."""
    with duckdb.connect(config={"enable_external_access": False, "python_enable_replacements": False}) as connection:
        session = Session(connection)
        with session.holding(table) as name:
            try:
                query = f"SELECT {guard.expression(session, text)} FROM (FROM {name})"
                values = session.run(query).to_arrow_table().column(0)
            except duckdb.Error as error:
                raise InputError(f"The SQL failed: {first_line(error)}; correct it.") from error
        require(len(values) == len(table), ONE_VALUE)
        return values, columns_in(session, text)
