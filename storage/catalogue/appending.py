"""Adding rows to a dataset, as if they had been imported with it."""

import json
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from crossedge.errors import listed, option, require
from crossedge.options import Record
from crossedge.spelling import fold
from crossedge.storage import rebuilding
from crossedge.storage.catalogue import datasets, inputs
from crossedge.storage.catalogue.conventions import Conventions, fractions
from crossedge.storage.catalogue.inputs import Incoming
from crossedge.storage.names import (
    MAX_LABEL_LENGTH,
    MAX_SPELLINGS,
    ROW_ID,
    column_names,
    is_integer,
    kind_of,
    literal,
    quoted,
)
from crossedge.storage.schema import DatasetRecord
from crossedge.storage.session import Session

NEW = "_ce_new"
FEW_LABELS = 20
_PARSED = re.compile(r"DATE|TIMESTAMP(_\w+)?|BOOLEAN")  # the types that the reader gives cells, besides numbers


def reading_context(session: Session, name: str) -> tuple[Conventions, list[str]]:
    """How files for a dataset are to be read: its conventions, and the columns whose cells must stay as typed."""
    dataset = datasets.named(session, name)
    conventions = Conventions.from_json(dataset.conventions)
    types = datasets.columns(session, dataset).items()
    typed = [column for column, kind in types if kind_of(kind) in ("text", "time") and not _PARSED.fullmatch(kind)]
    return conventions, [column for column in typed if column not in conventions.empty]


def append(session: Session, name: str, incoming: Incoming, again: bool = False) -> tuple[DatasetRecord, Record]:
    """Add rows, matching columns by name. Returns the dataset, and the rows `added` and the files `skipped`."""
    dataset = datasets.for_change(session, name)
    table, types = quoted(dataset.table_name), datasets.columns(session, dataset)
    names = _match_names(dataset, types, session.types(incoming.parts[0].relation))
    conventions = Conventions.from_json(dataset.conventions)
    labels = twin_columns(session, table, types, conventions, incoming)
    # As numbers, the labels 1.10 and 1.1 are equal, so such a file can't be recognised as a repeat by its rows.
    parts = inputs.admit(session, dataset, incoming.parts, again, by_rows=not labels)
    skipped = [part.name for part in incoming.parts if part not in parts]
    if not parts:
        return dataset, {"added": 0, "skipped": skipped}
    renamed = ", ".join(f"{quoted(theirs)} AS {quoted(ours)}" for theirs, ours in names.items())
    rows = f"(SELECT {renamed} FROM ({inputs.union(parts)}))"
    given = session.types(rows)
    _check_units(conventions, incoming.conventions)
    retyped = {}
    if unlike := [column for column, kind in given.items() if kind != types[column] or column in labels]:
        session.run(f"CREATE TEMP TABLE {NEW} AS FROM {rows}")
        values = {}
        for column in unlike:
            old = Spelled(quoted(column), types[column], conventions.padded.get(column) or ())
            new = Spelled(quoted(column), given[column], incoming.spellings.get(column) or ())
            wider = "VARCHAR" if column in labels else _wider_type(session, table, column, old.kind, new.kind)
            if wider != old.kind:
                retyped[column] = old.as_text() if wider == "VARCHAR" else f"{old.value}::{wider}"
            if wider == "VARCHAR":
                values[column] = new.as_text()
        rows = f"(SELECT {_replacing(values)} FROM {NEW})"
    if retyped:
        session.enable_threads()
        dataset = datasets.adopt_edits(session, name)  # since the fingerprint is about to be taken afresh
        rebuilding.rewrite(session, dataset.table_name, f"SELECT {_replacing(retyped)} FROM {table}")
    first = dataset.next_row
    ids = f"{first} + row_number() OVER () - 1 AS {ROW_ID}"
    added = session.value(f"INSERT INTO {table} BY NAME SELECT {ids}, * FROM {rows}")
    require(added, datasets.NO_ROWS)
    new_rows = f"{table} WHERE {ROW_ID} >= {first}"
    fingerprint = None if retyped else int(dataset.fingerprint) + datasets.checksum(session, new_rows, types)
    dataset = datasets.new_version(session, dataset, fingerprint, rows=dataset.rows + added, next_row=first + added)
    remember(session, dataset, conventions, incoming)
    return dataset, {"added": added, "skipped": skipped}


def remember(session: Session, dataset: DatasetRecord, conventions: Conventions, incoming: Incoming) -> None:
    """Add what new rows show to a dataset's conventions. Spellings that were never known stay unknown."""
    tracked = {*conventions.padded, *conventions.empty}
    known = {name: cells for name, cells in incoming.spellings.items() if name in tracked}
    merged = conventions.followed_by(incoming.conventions).with_spellings(known)
    if merged != conventions:
        session.update(DatasetRecord, dataset.dataset_id, conventions=merged.to_json())


def _replacing(values: dict[str, str]) -> str:
    pairs = ", ".join(f"{value} AS {quoted(column)}" for column, value in values.items())
    return f"* REPLACE ({pairs})" if pairs else "*"


def _match_names(dataset: DatasetRecord, types: dict[str, str], given: Collection[str]) -> dict[str, str]:
    """For each of the new rows' columns, the dataset's. Rows that were read from a dataset get new ids."""
    ours = {fold(column): column for column in types}
    names = {column: ours[fold(column)] for column in given if fold(column) in ours}
    optional = [column for column, reason in json.loads(dataset.default_exclusions).items() if reason == "label"]
    lacking = types.keys() - {*names.values(), *optional}
    extra = set(given) - {*names, *column_names([ROW_ID])}
    problems = [f"{what} {listed(sorted(some))}" for what, some in (("lack", lacking), ("add", extra)) if some]
    header = f"if their first row is a header, give {option('header', True)}"
    fix = header if "column1" in extra else f"give them the columns of {dataset.name!r}"
    require(not problems, f"The new rows {' and '.join(problems)}; {fix}.")
    return names


def _check_units(old: Conventions, new: Conventions) -> None:
    for column, unit in new.units.items():
        known = old.units.get(column, "")
        # A unit that is left off changes nothing, but a percent sign changes the value.
        agrees = unit == known or column in old.empty or not ((unit and known) or "%" in (unit, known))
        was, now = known or "plain numbers", unit or "plain numbers"
        require(agrees, f"Column {column!r} is in {was}, and the new rows are in {now}; convert them.")


class Spelled(NamedTuple):
    """A column in SQL, with the spellings that its numbers were read from."""

    value: str
    kind: str
    spellings: Collection[str] = ()

    def as_text(self) -> str:
        """The column as labels. A real whose spelling isn't known takes the shortest: 1.0 is 1."""
        if kind_of(self.kind) != "number" or is_integer(self.kind):
            return f"{self.value}::VARCHAR"
        shortest = rf"regexp_replace({self.value}::VARCHAR, '\.0$', '')"
        cases = " ".join(f"WHEN {literal(one)}::DOUBLE THEN {literal(one)}" for one in sorted(self.spellings))
        return f"CASE {self.value} {cases} ELSE {shortest} END" if cases else shortest


def twin_columns(
    session: Session, table: str, types: dict[str, str], conventions: Conventions, incoming: Incoming
) -> list[str]:
    """The numeric columns in which a new label, such as 1.10, would be merged with a stored one, such as 1.1."""
    respelled = dict(_respelled(types, conventions, incoming))
    if not respelled:
        return []
    session.enable_threads()
    fractions_of = "list(DISTINCT {0}::VARCHAR) FILTER ({0} % 1 <> 0)[:{1}]".format
    lists = ", ".join(fractions_of(quoted(name), MAX_SPELLINGS + 1) for name in respelled)
    for relation in f"(FROM {table} LIMIT 20000)", table:  # the first rows show most columns to be no labels
        stored = [values or [] for values in session.row(f"SELECT {lists} FROM {relation}")]
        few = {
            column: values
            for column, values in zip(respelled, stored, strict=True)
            if len(values) <= MAX_SPELLINGS and all(len(one) <= MAX_LABEL_LENGTH for one in values)
        }
        if not few:
            return []

    def has_twins(column: str) -> bool:
        twins = [spelling for spelling, shortest in respelled[column].items() if shortest in few[column]]
        if column in conventions.padded or not twins:
            return bool(twins)
        # The stored spellings aren't known. They are measurements, padded alike, if they are many, if some are as
        # long, or if several would be twins.
        is_longest = all(_decimals(one) < _decimals(twins[0]) for one in few[column])
        return len(twins) == 1 and len(few[column]) <= FEW_LABELS and is_longest

    return list(filter(has_twins, few))


def _decimals(number: str) -> int:
    return len(number.partition(".")[2])


def _respelled(
    types: dict[str, str], conventions: Conventions, incoming: Incoming
) -> Iterator[tuple[str, dict[str, str]]]:
    """The columns with new fractions that would have been spelled otherwise, had they been among the stored ones."""
    for column, spellings in incoming.spellings.items():
        padded = conventions.padded.get(column, [])
        if spellings and padded is not None and types.get(column) in ("DOUBLE", "FLOAT"):
            before = {shortest: spelling for spelling, shortest in fractions(padded).items()}
            if odd := {one: short for one, short in fractions(spellings).items() if before.get(short, short) != one}:
                yield column, odd


def lost_value(session: Session, relation: str, value: str, kind: str, other: str) -> str | None:
    """A value that wouldn't come back unchanged from another type."""
    changed = f"try_cast(try_cast({value} AS {other}) AS {kind}) IS DISTINCT FROM {value}"
    return session.value(f"SELECT {value}::VARCHAR FROM {relation} WHERE {changed} LIMIT 1")


def _wider_type(session: Session, table: str, column: str, ours: str, theirs: str) -> str:
    """The type that holds a column's old and new values exactly."""
    name = quoted(column)
    if not session.value(f"SELECT count({name}) FROM {NEW}"):
        return ours
    if ours == "VARCHAR":  # a column that was empty takes the type of its first values
        return ours if session.value(f"SELECT true FROM {table} WHERE {name} IS NOT NULL LIMIT 1") else theirs

    def first(condition: str) -> str | None:
        return session.value(f"SELECT {name}::VARCHAR FROM {NEW} WHERE {name} IS NOT NULL AND ({condition}) LIMIT 1")

    # Text is judged by what it says; any other value must come back unchanged from the column's type.
    said = theirs
    if theirs == "VARCHAR":
        said = {"DATE": "TIMESTAMP"}.get(ours, "DOUBLE" if kind_of(ours) == "number" else ours)
    numbers = kind_of(ours) == "number" == kind_of(said)
    # DuckDB would take 01/02/24 for a day in the year 1.
    not_iso = rf" OR NOT regexp_matches({name}, '^\d{{4}}')" if theirs == "VARCHAR" and "TIMESTAMP" in said else ""
    unreadable = first(f"try_cast({name} AS {said}) IS NULL{not_iso}")
    if unreadable and theirs == "VARCHAR" and _PARSED.fullmatch(ours) and not re.search(r"\d", unreadable):
        return "VARCHAR"  # a word such as "unknown" among dates or booleans
    changed = first(f"try_cast(try_cast({name} AS {ours}) AS {said}) IS DISTINCT FROM try_cast({name} AS {said})")
    finer = ours in ("DATE", "TIMESTAMP") and said in ("TIMESTAMP", "TIMESTAMP_NS")
    bad = unreadable or (not numbers and not finer and changed)
    require(not bad, f"Column {column!r} is of type {ours}, but the new rows hold {bad!r}; correct them.")
    if numbers and theirs == "VARCHAR":
        wider = "VARCHAR"  # numbers that were kept as typed, such as 01
    elif not changed:
        return ours
    else:
        wider = said if finer else "BIGINT" if is_integer(ours) and is_integer(theirs) else "DOUBLE"
    session.enable_threads()
    for relation, kind in (table, ours), (NEW, theirs):
        lost = kind != "VARCHAR" and lost_value(session, relation, name, kind, wider)
        cause = f"Column {column!r} would need the type {wider}, which can't hold {lost}"
        require(not lost, f"{cause}; make it text with `relabel`.")
    return wider
