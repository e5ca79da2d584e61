"""Datasets: a table each, and every change to one."""

import datetime
import hashlib
import json
import re

import duckdb

from crossedge.errors import InputError, find_name, option, require
from crossedge.options import Record
from crossedge.storage import guard, rebuilding
from crossedge.storage.catalogue import inputs, trees
from crossedge.storage.catalogue.inputs import Incoming
from crossedge.storage.names import ROW_ID, check_width, kind_of, quoted, unused
from crossedge.storage.schema import DatasetRecord, InputRecord, JobRecord, SpaceRecord, StepRecord, TreeRecord
from crossedge.storage.session import Session, as_json

NO_ROWS = "The data has no rows; check the file."
# DuckDB may change its hash function in any release. The hash of these values tells whether it has.
_HASH_PROBE = """SELECT hash(hash(1::TINYINT, -2::SMALLINT, -3, -4::BIGINT, 5::HUGEINT, 0.1::FLOAT, 0.1::DOUBLE, 0.1,
    true, NULL, 'é', 'text too long to be stored in place', DATE '2020-02-02', TIMESTAMP '2020-02-02 03:04:05',
    INTERVAL '1 day', [1, 2], {'a': 1}), 6)::VARCHAR"""


def now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC).replace(tzinfo=None)


def catalogue(session: Session) -> dict[str, DatasetRecord]:
    return {one.name: one for one in sorted(session.find(DatasetRecord), key=lambda one: one.name)}


def named(session: Session, name: str) -> DatasetRecord:
    known = catalogue(session)
    return known[find_name(name, known, "dataset")]


def still_exists(session: Session, dataset: DatasetRecord) -> bool:
    """Another process may have dropped it since it was read, and given its id and name to a new one."""
    found = session.find(DatasetRecord, dataset_id=dataset.dataset_id, name=dataset.name)
    return any(one.version > dataset.version or one.updated == dataset.updated for one in found)


def columns(session: Session, dataset: DatasetRecord) -> dict[str, str]:
    """The dataset's own columns and their SQL types, as its table has them now."""
    try:
        return {name: kind for name, kind in session.types(quoted(dataset.table_name)).items() if name != ROW_ID}
    except duckdb.CatalogException:
        cause = f"The table of dataset {dataset.name!r} was dropped from outside"
        raise InputError(f"{cause}; `drop` the dataset and import it again.") from None


def checksum(session: Session, relation: str, types: dict[str, str]) -> int:
    """A sum over the rows of a hash of their id, values and layout. Rows that come or go add or subtract theirs."""
    layout = hashlib.sha1(as_json(list(types.items())).encode()).hexdigest()[:12]
    # DuckDB gives the 128-bit numbers 0 and −1 the same hash, so those types are hashed as text.
    casts = {name: "::TEXT" for name, kind in types.items() if re.search(r"HUGEINT|DECIMAL\((19|[23]\d)", kind)}
    values = ", ".join(quoted(name) + casts.get(name, "") for name in [ROW_ID, *types])
    return int(session.value(f"SELECT sum(hash(hash({values}, {int(layout, 16)}))) FROM {relation}") or 0)


def is_current(session: Session, dataset: DatasetRecord) -> bool:
    """Whether the table is as crossedge left it. Any client may have edited it, so only its content can tell."""
    table, types = quoted(dataset.table_name), columns(session, dataset)
    session.enable_threads(dataset.rows * len(types))
    return session.types(table).get(ROW_ID) == "BIGINT" and str(checksum(session, table, types)) == dataset.fingerprint


def new_version(
    session: Session, dataset: DatasetRecord, fingerprint: int | None = None, only: str = "", **values: object
) -> DatasetRecord:
    """Record a new version of the dataset, and return it.

    If rows have only come or gone, give the `fingerprint` and the counts. Name a column as `only` if no other changed.
    """
    table = quoted(dataset.table_name)
    if fingerprint is None:
        session.enable_threads()
        values["rows"], end = session.row(f"SELECT count(*), coalesce(max({ROW_ID}) + 1, 0) FROM {table}")
        values |= {"next_row": max(dataset.next_row, end), "hash_probe": session.value(_HASH_PROBE)}
        fingerprint = checksum(session, table, columns(session, dataset))
    earlier = json.loads(dataset.column_fingerprints) if only else {}
    values |= {"fingerprint": str(fingerprint), "column_fingerprints": as_json(earlier | {only: str(fingerprint)})}
    values = {"version": dataset.version + 1, "edited": True, "updated": now()} | values
    session.update(DatasetRecord, dataset.dataset_id, **values)
    return dataset._replace(**values)  # type: ignore[arg-type]


def adopt_edits(session: Session, name: str) -> DatasetRecord:
    """Take edits made by another client as a new version, giving an id to each row that has none of its own."""
    dataset = named(session, name)
    if is_current(session, dataset):
        return dataset
    table = quoted(dataset.table_name)
    if (id_type := session.types(table).get(ROW_ID)) != "BIGINT":
        ids = f"* REPLACE (try_cast({ROW_ID} AS BIGINT) AS {ROW_ID})" if id_type else f"*, NULL::BIGINT AS {ROW_ID}"
        rebuilding.rewrite(session, dataset.table_name, f"SELECT {ids} FROM {table}")
    start = max(dataset.next_row, session.value(f"SELECT coalesce(max({ROW_ID}), -1) + 1 FROM {table}"))
    session.run(
        f"""UPDATE {table} SET {ROW_ID} = _ce_fresh.id FROM (
            SELECT physical, {start} + row_number() OVER (ORDER BY physical) - 1 AS id FROM (
                SELECT rowid AS physical FROM {table}
                QUALIFY {ROW_ID} IS NULL OR {ROW_ID} < 0
                    OR row_number() OVER (PARTITION BY {ROW_ID} ORDER BY rowid) > 1)
        ) _ce_fresh WHERE {table}.rowid = _ce_fresh.physical"""
    )
    if dataset.hash_probe in (None, session.value(_HASH_PROBE)):
        return new_version(session, dataset)
    # DuckDB's hash changed, so an edit can't be ruled out. Keep the version, but don't let the file replace the rows.
    return new_version(session, dataset, version=dataset.version, edited=dataset.edited, follows=False)


def count_refit(session: Session, dataset: DatasetRecord) -> None:
    session.update(DatasetRecord, dataset.dataset_id, refits=dataset.refits + 1)


def for_change(session: Session, name: str) -> DatasetRecord:
    """Look up a dataset for an append or delete. Its row ids and row count are verified, but not its checksum.

    The change is added to the fingerprint, so any other edit leaves it wrong, and the next question sees that.
    """
    dataset = named(session, name)
    if columns(session, dataset) and session.types(table := quoted(dataset.table_name)).get(ROW_ID) == "BIGINT":
        counts = session.row(f"SELECT count(*), count(*) FILTER ({ROW_ID} < {dataset.next_row}) FROM {table}")
        if set(counts) == {dataset.rows}:
            return dataset
    return adopt_edits(session, name)


def store(
    session: Session,
    name: str,
    incoming: Incoming,
    replace: bool,
    options: Record,
    *,
    follows: bool = False,
    again: bool = False,
) -> DatasetRecord:
    """Make a dataset. One that is replaced keeps its trees, as starting points, and its history.

    `options` are those that its file was read with. A dataset that `follows` its file is replaced when that changes.
    """
    require(name.strip() and name.isprintable(), f"{name!r} can't name a dataset; give another {option('name')}.")
    dataset = next((one for one in catalogue(session).values() if one.name.casefold() == name.casefold()), None)
    ways = f"{option('replace', True)}, `append`, or another name"
    require(not dataset or replace, f"There is already a dataset {name!r}; use {ways}.")
    if not dataset:
        taken = session.table_names() | {one.table_name.casefold() for one in catalogue(session).values()}
        table_name = unused(re.sub("(?i)^_ce_", "ce_", name), taken)
        number = session.insert(DatasetRecord, name=name, table_name=table_name, version=0, next_row=0, refits=0)
        dataset = session.find(DatasetRecord, dataset_id=number)[0]
    table = quoted(dataset.table_name)
    types = session.types(incoming.parts[0].relation)
    check_width(len(types))
    is_usable = any(kind_of(kind) != "other" for kind in types.values())
    require(is_usable, "The data holds only nested values; give one flat record for each row.")
    if dataset.version:
        rebuilding.require_unreferenced(session, dataset.table_name)
        session.delete(InputRecord, dataset_id=dataset.dataset_id)
    dataset = dataset._replace(next_row=0)
    select = inputs.union(inputs.admit(session, dataset, incoming.parts, again))
    # Numbering the rows afterwards lets the query run on every core.
    rows = session.value(f"CREATE OR REPLACE TABLE {table} AS SELECT 0::BIGINT AS {ROW_ID}, * FROM ({select})")
    require(rows, NO_ROWS)
    session.run(f"UPDATE {table} SET {ROW_ID} = rowid - {session.value(f'SELECT rowid FROM {table} LIMIT 1')}")
    file = incoming.parts[0]
    source = file.path if len(incoming.parts) == 1 else None
    state = {"digest": file.digest, "stamps": file.stamps, "options": options, "outline": incoming.outline}
    origin: Record = {"source": source and inputs.path_text(source), "source_state": as_json(state if source else {})}
    origin["conventions"] = incoming.conventions.with_spellings(incoming.spellings).to_json()
    origin["default_exclusions"] = as_json(incoming.default_exclusions)
    return new_version(session, dataset, **origin, follows=follows, edited=False)


def delete(session: Session, name: str, where: str) -> tuple[DatasetRecord, int]:
    dataset = for_change(session, name)
    table, types = quoted(dataset.table_name), columns(session, dataset)
    session.enable_threads(dataset.rows * len(types))
    condition = guard.condition(session, where, table)
    session.run(f"CREATE TEMP TABLE _ce_unwanted AS SELECT rowid AS physical FROM {table} WHERE {condition}")
    inputs.before_change(session, dataset)
    unwanted = f"{table} WHERE rowid IN (FROM _ce_unwanted)"
    fingerprint = int(dataset.fingerprint) - checksum(session, unwanted, types)
    removed = session.value(f"DELETE FROM {unwanted}")
    return (new_version(session, dataset, fingerprint, rows=dataset.rows - removed) if removed else dataset), removed


def drop(session: Session, name: str) -> DatasetRecord:
    """Remove a dataset, with every tree and result that involves it."""
    dataset = named(session, name)
    for role in {"dataset_id": dataset.dataset_id}, {"other_id": dataset.dataset_id}:
        trees.drop(session, session.find(TreeRecord, **role))
        session.delete(JobRecord, **role)
    session.run("DELETE FROM _ce_results WHERE job_id NOT IN (SELECT job_id FROM _ce_jobs)")
    for kind in StepRecord, SpaceRecord, InputRecord, DatasetRecord:
        session.delete(kind, dataset_id=dataset.dataset_id)
    rebuilding.require_unreferenced(session, dataset.table_name)
    session.run(f"DROP TABLE IF EXISTS {quoted(dataset.table_name)}")
    return dataset


def describe(session: Session, dataset: DatasetRecord, notes: dict[str, str]) -> Record:
    """What a dataset holds. `notes` say why columns are no features."""
    types = columns(session, dataset)
    counts = ", ".join(f"count({quoted(name)})" for name in types)
    rows, *present = session.row(f"SELECT count(*), {counts} FROM {quoted(dataset.table_name)}")
    described = [
        {"name": name, "type": kind, "missing": rows - count, "note": notes.get(name)}
        for (name, kind), count in zip(types.items(), present, strict=True)
    ]
    names = {"name": dataset.name, "table": dataset.table_name}
    return names | {"rows": rows, "version": dataset.version, "source": dataset.source, "columns": described}
