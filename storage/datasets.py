"""Datasets: a table each, and every change to one."""

import datetime
import hashlib
import json
import re
from types import SimpleNamespace
from typing import Any

import duckdb
import sqlalchemy as sa

from crossedge.errors import InputError, find_name, require
from crossedge.storage import guard, inputs, rebuilding, schema, trees
from crossedge.storage.inputs import Incoming
from crossedge.storage.names import ROW_ID, check_width, is_counter, is_index, kind_of, quoted, unused
from crossedge.storage.session import Session, as_json

NO_ROWS = "The data has no rows; check the file."
# DuckDB may change its hash function in any release. The hash of these values tells whether it has.
_HASH_PROBE = """SELECT hash(hash(1::TINYINT, -2::SMALLINT, -3, -4::BIGINT, 5::HUGEINT, 0.1::FLOAT, 0.1::DOUBLE, 0.1,
    true, NULL, 'é', 'text too long to be stored in place', DATE '2020-02-02', TIMESTAMP '2020-02-02 03:04:05',
    INTERVAL '1 day', [1, 2], {'a': 1}), 6)::VARCHAR"""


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
    """Whether the table is as crossedge left it, and its fingerprint is what DuckDB would compute today."""
    return is_sealed(session, dataset) or matches_checksum(session, dataset)


def is_sealed(session: Session, dataset: Any) -> bool:
    return dataset.seal == session.seal and dataset.hash_probe == _hash_probe(session)


def _hash_probe(session: Session) -> str:
    if "hash probe" not in session.memory:
        session.memory["hash probe"] = session.value(_HASH_PROBE)
    return str(session.memory["hash probe"])


def matches_checksum(session: Session, dataset: Any) -> bool:
    table, types = quoted(dataset.table_name), columns(session, dataset)
    session.expect(dataset.rows * len(types))
    return session.types(table).get(ROW_ID) == "BIGINT" and str(checksum(session, table, types)) == dataset.fingerprint


def new_version(session: Session, dataset: Any, fingerprint: int | None = None, only: str = "", **values: Any) -> Any:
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
        "hash_probe": _hash_probe(session),
        "updated": now(),
    } | values
    session.update(schema.datasets, dataset.dataset_id, **values)
    return SimpleNamespace(**vars(dataset) | values)


def adopt_edits(session: Session, name: str) -> Any:
    """Take edits made by another client as a new version, giving an id to each row that has none of its own."""
    dataset = named(session, name)
    if is_sealed(session, dataset):
        return dataset
    table, types = quoted(dataset.table_name), columns(session, dataset)
    if dataset.seal == session.seal or matches_checksum(session, dataset):
        standing = {"seal": session.seal, "hash_probe": _hash_probe(session)}
        if dataset.seal == session.seal:  # the rows are as they were, and only the hash function is new
            standing["fingerprint"] = str(checksum(session, table, types))
        session.update(schema.datasets, dataset.dataset_id, **standing)
        return named(session, name)
    if (id_type := session.types(table).get(ROW_ID)) != "BIGINT":
        ids = f"* REPLACE (try_cast({ROW_ID} AS BIGINT) AS {ROW_ID})" if id_type else f"*, NULL::BIGINT AS {ROW_ID}"
        rebuilding.rewrite(session, dataset.table_name, f"SELECT {ids} FROM {table}")
    start = max(dataset.next_row, session.value(f"SELECT coalesce(max({ROW_ID}), -1) + 1 FROM {table}"))
    session.run(
        f"""UPDATE {table} SET {ROW_ID} = _ce_fresh.id FROM (
            SELECT place, {start} + row_number() OVER (ORDER BY place) - 1 AS id FROM (
                SELECT rowid AS place FROM {table}
                QUALIFY {ROW_ID} IS NULL OR {ROW_ID} < 0
                    OR row_number() OVER (PARTITION BY {ROW_ID} ORDER BY rowid) > 1)
        ) _ce_fresh WHERE {table}.rowid = _ce_fresh.place"""
    )
    return new_version(session, dataset)


def store(
    session: Session,
    name: str,
    incoming: Incoming,
    replace: bool,
    options: dict[str, Any],
    *,
    follows: bool = False,
    again: bool = False,
) -> Any:
    """Make a dataset. One that is replaced keeps its trees, as starting points, and its history.

    `options` are those that its file was read with. A dataset that `follows` its file is replaced when that changes.
    """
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
    types = session.types(incoming.parts[0].relation)
    check_width(len(types))
    require(
        any(kind_of(kind) != "other" for kind in types.values()),
        "The data holds only nested values; give one flat record for each row.",
    )
    if dataset.version:
        rebuilding.require_unreferenced(session, dataset.table_name)
        session.delete(schema.inputs, dataset_id=dataset.dataset_id)
    dataset.next_row = 0
    select = inputs.union(inputs.admit(session, dataset, incoming.parts, again))
    # Numbering the rows afterwards lets the query run on every core.
    require(
        session.value(f"CREATE OR REPLACE TABLE {table} AS SELECT 0::BIGINT AS {ROW_ID}, * FROM ({select})"), NO_ROWS
    )
    session.run(f"UPDATE {table} SET {ROW_ID} = rowid - {session.value(f'SELECT rowid FROM {table} LIMIT 1')}")
    file = incoming.parts[0]
    source = file.path if len(incoming.parts) == 1 else None
    state = {"digest": file.digest, "stamps": file.stamps, "options": options, "outline": incoming.outline}
    return new_version(
        session,
        dataset,
        aside=as_json(incoming.aside | counters(session, table, columns(session, dataset))),
        source=source and inputs.path_text(source),
        source_state=as_json(state if source else {}),
        conventions=incoming.conventions.with_spellings(incoming.spellings).to_json(),
        follows=follows,
        edited=False,
    )


def counters(session: Session, table: str, types: dict[str, str]) -> dict[str, str]:
    numeric = [name for name, kind in types.items() if kind_of(kind) == "number"]
    if not numeric or len(types) == 1:
        return {}
    # A fraction or a repeat among the first rows settles most columns, without a pass over the table.
    first_rows = session.run(f"SELECT {', '.join(map(quoted, numeric))} FROM {table} LIMIT 200").fetchall()
    numeric = [
        name
        for name, cells in zip(numeric, zip(*first_rows, strict=True), strict=True)
        if all(cell is None or cell % 1 == 0 for cell in cells) and (is_index(name) or len(set(cells)) == len(cells))
    ]
    spans = "".join(f", max({name})::DOUBLE - min({name})::DOUBLE" for name in map(quoted, numeric))
    rows, *found = session.run(f"SELECT count(*){spans} FROM {table}").fetchone()

    def distinct(name: str) -> int:
        step = f"{quoted(name)}::DOUBLE - {ROW_ID}"
        if session.value(f"SELECT min({step}) = max({step}) AND count({step}) = count(*) FROM {table}"):
            return int(rows)  # as with most counters, which run in step with the rows
        return session.value(f"SELECT count(DISTINCT {quoted(name)}) FROM {table} WHERE {quoted(name)} % 1 = 0")

    pairs = zip(numeric, found, strict=True)
    return {name: "row counter" for name, span in pairs if span is not None and is_counter(name, rows, span, distinct)}


def delete(session: Session, name: str, where: str) -> tuple[Any, int]:
    dataset = adopt_edits(session, name)
    table, types = quoted(dataset.table_name), columns(session, dataset)
    session.expect(dataset.rows * len(types))
    session.run(
        f"CREATE TEMP TABLE _ce_doomed AS SELECT rowid AS place FROM {table} WHERE"
        f" {guard.condition(session, where, table)}"
    )
    inputs.before_change(session, dataset)
    doomed = f"{table} WHERE rowid IN (FROM _ce_doomed)"
    fingerprint = int(dataset.fingerprint) - checksum(session, doomed, types)
    removed = session.value(f"DELETE FROM {doomed}")
    return (new_version(session, dataset, fingerprint, rows=dataset.rows - removed) if removed else dataset), removed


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
    for table in schema.steps, schema.spaces, schema.inputs, schema.datasets:
        session.delete(table, dataset_id=number)
    rebuilding.require_unreferenced(session, dataset.table_name)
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
