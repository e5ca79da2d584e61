"""Adding or correcting a dataset's label column."""

import json

from crossedge.errors import find_name, require
from crossedge.spelling import fold
from crossedge.storage import guard, rebuilding
from crossedge.storage.catalogue import appending, datasets, inputs
from crossedge.storage.catalogue.appending import NEW, Spelled, lost_value
from crossedge.storage.catalogue.conventions import Conventions
from crossedge.storage.catalogue.inputs import Incoming
from crossedge.storage.names import ROW_ID, column_names, kind_of, quoted
from crossedge.storage.schema import DatasetRecord
from crossedge.storage.session import Session, as_json


def relabel(session: Session, name: str, column: str, expression: str) -> DatasetRecord:
    """Set a column to the value of a user's SQL expression."""
    dataset = datasets.adopt_edits(session, name)
    return _set_column(session, dataset, column, guard.expression(session, expression), quoted(dataset.table_name))


def relabel_from(session: Session, name: str, column: str, incoming: Incoming, key: str) -> tuple[DatasetRecord, int]:
    """Set a column from the incoming column of the same name, joined on a key. Other rows keep their value."""
    dataset = datasets.adopt_edits(session, name)
    table, types = quoted(dataset.table_name), datasets.columns(session, dataset)
    session.enable_threads(dataset.rows * len(types))
    session.run(f"CREATE TEMP TABLE {NEW} AS {inputs.union(incoming.parts)}")
    given = session.types(NEW)
    key = find_name(key, [ROW_ID, *types], "column")
    their_key, their_column = (find_name(column_names([one])[0], given, "column in the file") for one in (key, column))
    theirs = f"{NEW}.{quoted(their_key)}"
    twice = session.value(f"SELECT {theirs}::VARCHAR FROM {NEW} GROUP BY {theirs} HAVING count(*) > 1 LIMIT 1")
    require(twice is None, f"The key {twice!r} occurs twice in the file; give each key one label.")
    keys = Spelled(f"{table}.{quoted(key)}", types.get(key, "BIGINT")), Spelled(theirs, given[their_key])
    as_text = [one.kind for one in keys].count("VARCHAR") == 1 and "number" in (kind_of(one.kind) for one in keys)
    on = " = ".join(one.as_text() if as_text else one.value for one in keys)
    matched = session.value(f"SELECT count(*) FROM {table} JOIN {NEW} ON {on}")
    require(matched, f"No {key!r} in the file matches one in {dataset.name!r}; check the key.")
    new = Spelled(f"{NEW}.{quoted(their_column)}", given[their_column], incoming.spellings.get(their_column) or ())
    value = new.value
    if stored := _stored_name(types, column):
        conventions = Conventions.from_json(dataset.conventions)
        old = Spelled(f"{table}.{quoted(stored)}", types[stored], conventions.padded.get(stored) or ())
        twins = stored in appending.twin_columns(session, table, {stored: old.kind}, conventions, incoming)
        keeps_type = not twins and _meet(session, table, old, new)
        before, after = (old.value, new.value) if keeps_type else (old.as_text(), new.as_text())
        value = f"CASE WHEN {theirs} IS NULL THEN {before} ELSE {after} END"
    for part in incoming.parts:
        inputs.record(session, dataset, part)
    return _set_column(session, dataset, column, value, f"{table} LEFT JOIN {NEW} ON {on}"), matched


def _stored_name(types: dict[str, str], column: str) -> str | None:
    return next((one for one in types if fold(one) == fold(column)), None)


def _meet(session: Session, table: str, old: Spelled, new: Spelled) -> bool:
    """Whether DuckDB has one type that holds both columns' values."""
    if not all(one.kind == "BOOLEAN" or kind_of(one.kind) == "number" for one in (old, new)):
        return old.kind == new.kind
    (both,) = session.types(f"(SELECT coalesce(NULL::{new.kind}, NULL::{old.kind}))").values()
    return not any(lost_value(session, rows, one.value, one.kind, both) for rows, one in ((table, old), (NEW, new)))


def _set_column(session: Session, dataset: DatasetRecord, column: str, value: str, relation: str) -> DatasetRecord:
    table, exclusions = quoted(dataset.table_name), json.loads(dataset.default_exclusions)
    if stored := _stored_name(datasets.columns(session, dataset), column):
        selection = f"{table}.* REPLACE ({value} AS {quoted(stored)})"
    else:
        require(column_names([column]) == [column], f"{column!r} can't name a column; choose another name.")
        selection, exclusions = f"{table}.*, {value} AS {quoted(column)}", exclusions | {column: "label"}
    inputs.before_change(session, dataset)
    query = f"SELECT {selection} FROM {relation} ORDER BY {table}.{ROW_ID}"
    rows = rebuilding.rewrite(session, dataset.table_name, query)
    require(rows == dataset.rows, "The expression must give one value for each row; correct it.")
    return datasets.new_version(session, dataset, only=stored or column, default_exclusions=as_json(exclusions))
