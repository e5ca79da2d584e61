"""Embeddings in Parquet and JSON: a column of equally long lists of numbers becomes a column for each position."""

import duckdb

from crossedge.storage.names import check_width, column_names, kind_of, quoted
from crossedge.storage.reading import frames
from crossedge.storage.session import Session


def spread_lists(
    connection: duckdb.DuckDBPyConnection, relation: str, names: dict[str, str] | None = None
) -> tuple[str, list[str]]:
    """A query with the lists spread out, and its columns' names. `names` picks, orders and renames the columns."""
    types = Session(connection).types(relation)
    names = names or {column: column for column in types}
    check_width(len(names))
    lengths = {}
    for column, name in names.items():
        inner, is_list, _ = types[column].rpartition("[")
        if is_list and kind_of(inner) == "number":
            length = f"len({quoted(column)})"
            shortest, longest = Session(connection).row(f"SELECT min({length}), max({length}) FROM {relation}")
            if shortest != longest:
                frames.note_uneven(name)
            lengths[column] = longest if shortest == longest and longest else 0
    check_width(len(names) - len(lengths) + sum(lengths.values()))
    values = []
    for column, name in names.items():
        items = [(f"{quoted(column)}[{at + 1}]", f"{name}_{at}") for at in range(lengths.get(column, 0))]
        values += items if column in lengths else [(quoted(column), name)]
    spread = column_names(name for _, name in values)
    frames.require_columns(spread)
    selected = ", ".join(f"{value} AS {quoted(name)}" for (value, _), name in zip(values, spread, strict=True))
    return f"SELECT {selected} FROM {relation}", spread
