"""Datasets: a table each, and every change to one."""

import datetime
import hashlib
import itertools
import json
import re
from collections.abc import Collection
from types import SimpleNamespace
from typing import Any

import duckdb
import sqlalchemy as sa

from crossedge.errors import InputError, find_name, listed, require
from crossedge.storage import guard, schema, trees
from crossedge.storage.names import ROW_ID, check_width, column_names, is_counter, quoted, unused
from crossedge.storage.session import Session, as_json

_EMPTY = "The data has no rows; check the file."
_INTEGER = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT)")
_REAL = re.compile(r"FLOAT|DOUBLE|U?HUGEINT|DECIMAL\(\d+,\d+\)")


def kind_of(sql_type: str) -> str:
    if _INTEGER.fullmatch(sql_type) or _REAL.fullmatch(sql_type):
        return "number"
    return "other" if sql_type.endswith("]") or sql_type.startswith(("STRUCT", "MAP", "UNION", "BLOB")) else "text"


def now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC).replace(tzinfo=None)


def catalogue(session: Session) -> dict[str, Any]:
    return {one.name: one for one in sorted(session.find(schema.datasets), key=lambda one: one.name)}


def named(session: Session, name: str) -> Any:
    known = catalogue(session)
    return known[find_name(name, known, "dataset")]


def columns(session: Session, dataset: Any) -> dict[str, str]:
    """The dataset's own columns and their SQL types, as its table has them now."""
    try:
        return {name: kind for name, kind in session.types(quoted(dataset.table_name)).items() if name != ROW_ID}
    except duckdb.CatalogException:
        raise InputError(
            f"The table of dataset {dataset.name!r} was dropped from outside; `drop` the dataset and import it again."
        ) from None


def checksum(session: Session, relation: str, types: dict[str, str]) -> int:
    """A sum over the rows of a hash of their id, values and layout. Rows that come or go add or subtract theirs."""
    layout = hashlib.sha1(as_json(list(types.items())).encode()).hexdigest()[:12]
    return int(
        session.value(
            f"SELECT sum(hash(hash({', '.join(map(quoted, [ROW_ID, *types]))}, {int(layout, 16)}))) FROM {relation}"
        )
        or 0
    )


def is_current(session: Session, dataset: Any) -> bool:
    """Whether the table is as crossedge left it."""
    return dataset.seal == session.seal or matches_checksum(session, dataset)


def matches_checksum(session: Session, dataset: Any) -> bool:
    table, types = quoted(dataset.table_name), columns(session, dataset)
    session.expect(dataset.rows * len(types))
    return session.types(table).get(ROW_ID) == "BIGINT" and str(checksum(session, table, types)) == dataset.fingerprint


def _changed(session: Session, dataset: Any, fingerprint: int | None = None, only: str = "", **values: Any) -> Any:
    """Record a new version of the dataset, and return it.

    If rows have only come or gone, give the `fingerprint` and the counts. Name a column as `only` if no other changed.
    """
    table = quoted(dataset.table_name)
    if fingerprint is None:
        session.expect()
        values["rows"], end = session.run(f"SELECT count(*), coalesce(max({ROW_ID}) + 1, 0) FROM {table}").fetchone()
        values["next_row"] = max(dataset.next_row, end)
        fingerprint, values["seal"] = checksum(session, table, columns(session, dataset)), session.seal
        session.memory.pop("rows", None)
    values["marks"] = as_json((json.loads(dataset.marks) if only else {}) | {only: str(fingerprint)})
    values = {
        "version": dataset.version + 1,
        "edited": True,
        "fingerprint": str(fingerprint),
        "updated": now(),
    } | values
    session.update(schema.datasets, dataset.dataset_id, **values)
    return SimpleNamespace(**vars(dataset) | values)


def adopt_edits(session: Session, name: str) -> Any:
    """Take edits made by another client as a new version, giving an id to each row that has none of its own."""
    dataset = named(session, name)
    if is_current(session, dataset):
        if dataset.seal != session.seal:
            session.update(schema.datasets, dataset.dataset_id, seal=session.seal)
        return dataset
    table = quoted(dataset.table_name)
    session.run(f"ALTER TABLE {table} ADD COLUMN IF NOT EXISTS {ROW_ID} BIGINT")
    session.run(f"ALTER TABLE {table} ALTER {ROW_ID} TYPE BIGINT USING try_cast({ROW_ID} AS BIGINT)")
    start = max(dataset.next_row, session.value(f"SELECT coalesce(max({ROW_ID}), -1) + 1 FROM {table}"))
    session.run(
        f"""UPDATE {table} SET {ROW_ID} = _ce_fresh.id FROM (
            SELECT place, {start} + row_number() OVER (ORDER BY place) - 1 AS id FROM (
                SELECT rowid AS place FROM {table}
                QUALIFY {ROW_ID} IS NULL OR {ROW_ID} < 0
                    OR row_number() OVER (PARTITION BY {ROW_ID} ORDER BY rowid) > 1)
        ) _ce_fresh WHERE {table}.rowid = _ce_fresh.place"""
    )
    return _changed(session, dataset)


def store(
    session: Session,
    name: str,
    select: str,
    replace: bool,
    source: str | None,
    source_state: dict[str, Any],
    aside: dict[str, str],
) -> Any:
    """Make a dataset of a query's rows. One that is replaced keeps its trees, as starting points, and its history."""
    require(name.strip() and name.isprintable(), f"{name!r} can't name a dataset; give a name with --name.")
    dataset = next((one for one in catalogue(session).values() if one.name.casefold() == name.casefold()), None)
    require(not dataset or replace, f"There is already a dataset {name!r}; use --replace, `append`, or another --name.")
    if not dataset:
        table_name = unused(
            re.sub("(?i)^_ce_", "ce_", name),
            session.table_names() | {one.table_name.casefold() for one in catalogue(session).values()},
        )
        number = session.insert(schema.datasets, name=name, table_name=table_name, version=0, next_row=0, refits=0)
        dataset = session.find(schema.datasets, dataset_id=number)[0]
    table = quoted(dataset.table_name)
    check_width(len(session.types(f"({select})")))
    # Numbering the rows afterwards lets the query run on every core.
    require(
        session.value(f"CREATE OR REPLACE TABLE {table} AS SELECT 0::BIGINT AS {ROW_ID}, * FROM ({select})"), _EMPTY
    )
    session.run(f"UPDATE {table} SET {ROW_ID} = rowid - {session.value(f'SELECT rowid FROM {table} LIMIT 1')}")
    dataset.next_row = 0
    aside = aside | _counters(session, table, columns(session, dataset))
    return _changed(
        session, dataset, aside=as_json(aside), source=source, source_state=as_json(source_state), edited=False
    )


def _counters(session: Session, table: str, types: dict[str, str]) -> dict[str, str]:
    numeric = [name for name, kind in types.items() if kind_of(kind) == "number"]
    if not numeric or len(types) == 1:
        return {}
    # A fraction among the first rows settles most columns, without a pass over the table.
    wholes = ", ".join(f"bool_and({name} % 1 = 0)" for name in map(quoted, numeric))
    numeric = list(
        itertools.compress(numeric, session.run(f"SELECT {wholes} FROM (FROM {table} LIMIT 200)").fetchone())
    )
    spans = "".join(f", max({name})::DOUBLE - min({name})::DOUBLE" for name in map(quoted, numeric))
    rows, *found = session.run(f"SELECT count(*){spans} FROM {table}").fetchone()

    def distinct(name: str) -> int:
        return session.value(f"SELECT count(DISTINCT {quoted(name)}) FROM {table} WHERE {quoted(name)} % 1 = 0")

    pairs = zip(numeric, found, strict=True)
    return {name: "row counter" for name, span in pairs if span is not None and is_counter(name, rows, span, distinct)}


def append(session: Session, name: str, select: str) -> tuple[Any, int]:
    """Add a query's rows, matching columns by name. Returns the dataset and the number of rows added."""
    dataset = adopt_edits(session, name)
    table, types = quoted(dataset.table_name), columns(session, dataset)
    given = session.types(f"({select})")
    if (own_ids := column_names([ROW_ID])[0]) in given.keys() - types.keys():  # rows read from a dataset get new ids
        select = f"SELECT * EXCLUDE ({own_ids}) FROM ({select})"
        del given[own_ids]
    spelling = {column.casefold(): column for column in given}
    optional = [column for column, reason in json.loads(dataset.aside).items() if reason == "label"]
    lacking = [column for column in types if column.casefold() not in spelling and column not in optional]
    extra = [spelling[column] for column in spelling.keys() - {column.casefold() for column in types}]
    problems = [f"{what} {listed(sorted(some))}" for what, some in (("lack", lacking), ("add", extra)) if some]
    require(not problems, f"The new rows {' and '.join(problems)}; give them the columns of {dataset.name!r}.")
    unlike = {
        column: (kind, spelling[column.casefold()])
        for column, kind in types.items()
        if given.get(spelling.get(column.casefold(), ""), kind) != kind
    }
    if unlike:
        session.run(f"CREATE TEMP TABLE _ce_new AS {select}")
        select = "FROM _ce_new"
    widened = [_widen(session, table, column, kind, theirs, given[theirs]) for column, (kind, theirs) in unlike.items()]
    if texts := [
        f"{_as_text(quoted(theirs), given[theirs])} AS {quoted(theirs)}"
        for kind, theirs in unlike.values()
        if kind == "VARCHAR"
    ]:
        select = f"SELECT * REPLACE ({', '.join(texts)}) {select}"
    first = dataset.next_row
    numbered = f"SELECT {first} + row_number() OVER () - 1 AS {ROW_ID}, * FROM ({select})"
    added = session.value(f"INSERT INTO {table} BY NAME {numbered}")
    require(added, _EMPTY)
    new = f"{table} WHERE {ROW_ID} >= {first}"
    fingerprint = None if any(widened) else int(dataset.fingerprint) + checksum(session, new, types)
    aside = json.loads(dataset.aside)
    if dataset.rows < 100:  # too few rows may have shown no counter; one that was seen stays one, gaps and all
        aside = _counters(session, table, columns(session, dataset)) | aside
    counts = {"rows": dataset.rows + added, "next_row": first + added}
    return _changed(session, dataset, fingerprint, aside=as_json(aside), **counts), added


def _as_text(value: str, kind: str) -> str:
    """A value as a label: the real 1.0 is 1."""
    return rf"regexp_replace({value}::VARCHAR, '\.0$', '')" if _REAL.fullmatch(kind) else f"{value}::VARCHAR"


def _lost(session: Session, relation: str, value: str, kind: str, other: str) -> str | None:
    """A value that wouldn't come back unchanged from another type."""
    changed = f"try_cast(try_cast({value} AS {other}) AS {kind}) IS DISTINCT FROM {value}"
    return session.value(f"SELECT {value}::VARCHAR FROM {relation} WHERE {changed} LIMIT 1")


def _widen(session: Session, table: str, column: str, ours: str, name: str, theirs: str) -> bool:
    """Change a column's type if it must hold new values exactly; return whether it changed."""
    new = quoted(name)
    if ours == "VARCHAR" or not session.value(f"SELECT count({new}) FROM _ce_new"):
        return False

    def first(condition: str) -> str | None:
        return session.value(f"SELECT {new}::VARCHAR FROM _ce_new WHERE {new} IS NOT NULL AND {condition} LIMIT 1")

    # Text is judged by what it says; any other value must come back unchanged from the column's type.
    said = (
        {"DATE": "TIMESTAMP"}.get(ours, "DOUBLE" if kind_of(ours) == "number" else ours)
        if theirs == "VARCHAR"
        else theirs
    )
    numbers = kind_of(ours) == "number" == kind_of(said)
    unreadable = first(f"try_cast({new} AS {said}) IS NULL")
    changed = first(f"try_cast(try_cast({new} AS {ours}) AS {said}) IS DISTINCT FROM try_cast({new} AS {said})")
    wider = {(True, False): "DOUBLE", (False, True): "TIMESTAMP"}.get((numbers, ours == "DATE" and said == "TIMESTAMP"))
    bad = unreadable or (not wider and changed)
    require(not bad, f"Column {column!r} is of type {ours}, but the new rows hold {bad!r}; correct them.")
    if numbers and theirs == "VARCHAR":
        wider = "VARCHAR"  # numbers that were kept as typed, such as 01
    elif not changed:
        return False
    elif _INTEGER.fullmatch(ours) and _INTEGER.fullmatch(theirs):
        wider = "BIGINT"
    session.expect()
    for relation, value, kind in (table, quoted(column), ours), ("_ce_new", new, theirs):
        lost = kind != "VARCHAR" and _lost(session, relation, value, kind, str(wider))
        require(
            not lost,
            f"Column {column!r} would need the type {wider}, which can't hold {lost}; make it text with `relabel`.",
        )
    session.run(f"ALTER TABLE {table} ALTER {quoted(column)} TYPE {wider}")
    return True


def delete(session: Session, name: str, where: str) -> tuple[Any, int]:
    dataset = adopt_edits(session, name)
    table, types = quoted(dataset.table_name), columns(session, dataset)
    session.expect(dataset.rows * len(types))
    session.run(
        f"CREATE TEMP TABLE _ce_doomed AS SELECT rowid AS place FROM {table} WHERE"
        f" {guard.condition(session, where, table)}"
    )
    doomed = f"{table} WHERE rowid IN (FROM _ce_doomed)"
    fingerprint = int(dataset.fingerprint) - checksum(session, doomed, types)
    removed = session.value(f"DELETE FROM {doomed}")
    return (_changed(session, dataset, fingerprint, rows=dataset.rows - removed) if removed else dataset), removed


def relabel(session: Session, name: str, column: str, expression: str) -> Any:
    """Set a column to the value of a user's SQL expression."""
    dataset = adopt_edits(session, name)
    return _set_column(session, dataset, column, guard.expression(session, expression), quoted(dataset.table_name))


def relabel_from(session: Session, name: str, column: str, select: str, key: str) -> tuple[Any, int]:
    """Set a column from a query's column of the same name, joined on a key. Other rows keep their value."""
    dataset = adopt_edits(session, name)
    table, types = quoted(dataset.table_name), columns(session, dataset)
    session.expect(dataset.rows * len(types))
    session.run(f"CREATE TEMP TABLE _ce_new AS {select}")
    given = session.types("_ce_new")
    key = find_name(key, [ROW_ID, *types], "column")
    theirs, value = (quoted(find_name(column_names([one])[0], given, "column in the file")) for one in (key, column))
    twice = session.value(f"SELECT {theirs}::VARCHAR FROM _ce_new GROUP BY {theirs} HAVING count(*) > 1 LIMIT 1")
    require(twice is None, f"The key {twice!r} occurs twice in the file; give each key one label.")
    on = f"{table}.{quoted(key)} = _ce_new.{theirs}"
    matched = session.value(f"SELECT count(*) FROM {table} JOIN _ce_new ON {on}")
    require(matched, f"No {key!r} in the file matches one in {dataset.name!r}; check the key.")
    value = f"_ce_new.{value}"
    if old := next((one for one in types if one.casefold() == column.casefold()), None):
        before, kind = f"{table}.{quoted(old)}", given[find_name(column, given, "column")]
        numbers = all(one == "BOOLEAN" or kind_of(one) == "number" for one in (kind, types[old]))
        if numbers:  # they meet in one type, which must hold them all
            (both,) = session.types(f"(SELECT coalesce(NULL::{kind}, NULL::{types[old]}))").values()
            numbers = not (
                _lost(session, table, before, types[old], both) or _lost(session, "_ce_new", value, kind, both)
            )
        if not numbers:
            before, value = _as_text(before, types[old]), _as_text(value, kind)
        value = f"CASE WHEN _ce_new.{theirs} IS NULL THEN {before} ELSE {value} END"
    return _set_column(session, dataset, column, value, f"{table} LEFT JOIN _ce_new ON {on}"), matched


def _set_column(session: Session, dataset: Any, column: str, value: str, relation: str) -> Any:
    require(column_names([column]) == [column], f"{column!r} can't name a column; choose another name.")
    table, aside = quoted(dataset.table_name), json.loads(dataset.aside)
    if old := next((one for one in columns(session, dataset) if one.casefold() == column.casefold()), None):
        selection = f"{table}.* REPLACE ({value} AS {quoted(old)})"
    else:
        selection, aside = f"{table}.*, {value} AS {quoted(column)}", aside | {column: "label"}
    rows = session.value(
        f"CREATE OR REPLACE TABLE {table} AS SELECT {selection} FROM {relation} ORDER BY {table}.{ROW_ID}"
    )
    require(rows == dataset.rows, "The expression must give one value for each row; correct it.")
    return _changed(session, dataset, only=old or column, aside=as_json(aside))


def drop(session: Session, name: str) -> Any:
    """Remove a dataset, with every tree and result that involves it."""
    dataset = named(session, name)
    number, jobs = dataset.dataset_id, schema.jobs
    trees.drop(
        session,
        [tree.tree_id for role in ("dataset_id", "other_id") for tree in session.find(schema.trees, **{role: number})],
    )
    involved = sa.or_(jobs.c.dataset_id == number, jobs.c.other_id == number)
    session.run(schema.results.delete().where(schema.results.c.job_id.in_(sa.select(jobs.c.job_id).where(involved))))
    session.run(jobs.delete().where(involved))
    for table in schema.steps, schema.spaces, schema.datasets:
        session.delete(table, dataset_id=number)
    session.drop(dataset.table_name)
    session.memory.clear()
    return dataset


def describe(session: Session, dataset: Any) -> dict[str, Any]:
    """What a dataset holds."""
    types, aside = columns(session, dataset), json.loads(dataset.aside)
    counts = ", ".join(f"count({quoted(name)})" for name in types)
    rows, *present = session.run(f"SELECT count(*), {counts} FROM {quoted(dataset.table_name)}").fetchone()
    described = [
        {"name": name, "type": kind, "missing": rows - count, "note": aside.get(name)}
        for (name, kind), count in zip(types.items(), present, strict=True)
    ]
    return {
        "name": dataset.name,
        "table": dataset.table_name,
        "rows": rows,
        "version": dataset.version,
        "source": dataset.source,
        "columns": described,
    }


def text_columns(session: Session, name: str) -> Collection[str]:
    return {column.casefold() for column, kind in columns(session, named(session, name)).items() if kind == "VARCHAR"}
