"""One transaction on the database."""

import contextlib
import functools
import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import duckdb
import sqlalchemy as sa
from sqlalchemy.engine.default import DefaultDialect

from crossedge.runtime import thread_count
from crossedge.storage.names import literal
from crossedge.storage.schema import TABLES, R

DIALECT = DefaultDialect()  # these statements are standard SQL, and DuckDB's own dialect is slow to import
BULK = 2**19  # values that are worth starting DuckDB's threads for


def as_json(value: object) -> str:
    """Canonical JSON; NumPy values and paths count as what they stand for."""
    return json.dumps(value, sort_keys=True, default=lambda one: one.tolist() if hasattr(one, "tolist") else str(one))


def digest(*parts: object) -> str:
    return hashlib.sha256(as_json(parts).encode()).hexdigest()[:32]


@functools.cache
def _template(verb: str, table: sa.Table, assigned: tuple[str, ...], tested: tuple[str, ...]) -> str:
    """A statement with a numbered gap for each value. Compiling one takes longer than running it."""
    gaps: list[sa.ColumnElement[object]] = [sa.literal_column(f"{{{at}}}") for at in range(len(assigned) + len(tested))]
    tests = [table.c[name].is_not_distinct_from(gap) for name, gap in zip(tested, gaps[len(assigned) :], strict=True)]
    statement = getattr(table, verb)()
    statement = statement.values(dict(zip(assigned, gaps, strict=False))) if assigned else statement
    return str((statement.where(*tests) if tests else statement).compile(dialect=DIALECT))


def _written(value: object) -> str:
    return "NULL" if value is None else literal(value)


class Session:
    def __init__(self, driver: duckdb.DuckDBPyConnection) -> None:
        self.driver = driver
        self._is_threaded = False

    def enable_threads(self, values: float = BULK) -> None:
        """Use every core from here on, if so many values are to be handled. Threads only slow small statements."""
        if values >= BULK and not self._is_threaded:
            self._is_threaded = True
            self.run(f"SET threads = {thread_count()}")

    def run(self, statement: str | sa.ClauseElement) -> duckdb.DuckDBPyConnection:
        """Values are written into the text, because DuckDB imports pandas, for half a second, to bind even one."""
        if not isinstance(statement, str):
            statement = str(statement.compile(dialect=DIALECT, compile_kwargs={"literal_binds": True}))
        return self.driver.execute(statement)

    def row(self, statement: str | sa.ClauseElement) -> tuple[Any, ...]:
        """The first row; empty if there is none."""
        return self.run(statement).fetchone() or ()

    def value(self, statement: str | sa.ClauseElement) -> Any:
        return next(iter(self.row(statement)), None)

    def _on(self, verb: str, kind: type, values: Mapping[str, object], equal: Mapping[str, object]) -> str:
        template = _template(verb, TABLES[kind], tuple(values), tuple(equal))
        return template.format(*map(_written, [*values.values(), *equal.values()]))

    def find(self, kind: type[R], /, **equal: object) -> list[R]:
        """The records with these values."""
        return list(map(kind._make, self.run(self._on("select", kind, {}, equal)).fetchall()))

    def insert(self, kind: type[R], /, **values: object) -> int:
        """Add a record; if its table has a key, return the record's. The file has one writer, so max + 1 is free."""
        number = 0
        for key in TABLES[kind].primary_key:
            number = values[key.name] = (self.value(f"SELECT max({key.name}) FROM {key.table.name}") or 0) + 1
        self.run(self._on("insert", kind, values, {}))
        return number

    def update(self, kind: type[R], chosen: int | Mapping[str, object], /, **values: object) -> None:
        """Change the record that has a key, or the records that have some values."""
        equal = {kind._fields[0]: chosen} if isinstance(chosen, int) else chosen
        self.run(self._on("update", kind, values, equal))

    def delete(self, kind: type[R], /, **equal: object) -> int:
        return self.value(self._on("delete", kind, {}, equal))

    @contextlib.contextmanager
    def holding(self, data: object, name: str = "_ce_given") -> Iterator[str]:
        """Let SQL read an Arrow table, or a dict of NumPy arrays, under a name."""
        self.driver.register(name, data)
        yield name
        self.driver.unregister(name)

    def insert_many(self, table: sa.Table, columns: object, **constants: int | None) -> None:
        """Add the rows of what `holding` takes."""
        fixed = "".join(f"{_written(value)} AS {name}, " for name, value in constants.items())
        with self.holding(columns) as given:
            self.run(f"INSERT INTO {table.name} BY NAME SELECT {fixed}* FROM {given}")

    def types(self, relation: str) -> dict[str, str]:
        """The columns of a table or parenthesised query, with their SQL types."""
        return {name: str(kind) for name, kind, *_ in self.run(f"SELECT * FROM {relation} LIMIT 0").description}

    def table_names(self) -> set[str]:
        return {name.casefold() for (name,) in self.run("SHOW TABLES").fetchall()}
