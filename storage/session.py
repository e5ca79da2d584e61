"""One transaction on the database."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import duckdb

from crossedge.runtime import thread_count
from crossedge.storage.names import literal, quoted
from crossedge.storage.schema import Key, table_name

BULK = 2**19  # a statement that handles at least this many values runs on several threads


def as_json(value: object) -> str:
    """Canonical JSON; NumPy values and paths count as what they stand for."""
    return json.dumps(value, sort_keys=True, default=lambda one: one.tolist() if hasattr(one, "tolist") else str(one))


def digest(*parts: object) -> str:
    return hashlib.sha256(as_json(parts).encode()).hexdigest()[:32]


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

    def run(self, statement: str) -> duckdb.DuckDBPyConnection:
        """Values are written into the text, because DuckDB imports pandas, for half a second, to bind even one."""
        return self.driver.execute(statement)

    def row(self, statement: str) -> tuple[Any, ...]:
        """The first row; empty if there is none."""
        return self.run(statement).fetchone() or ()

    def value(self, statement: str) -> Any:
        return next(iter(self.row(statement)), None)

    def find[R: NamedTuple](self, kind: type[R], /, **equal: object) -> list[R]:
        """The records with these values."""
        tests = "".join(f" AND {quoted(name)} IS NOT DISTINCT FROM {_written(value)}" for name, value in equal.items())
        query = f"SELECT {', '.join(map(quoted, kind._fields))} FROM {table_name(kind)} WHERE true{tests}"
        return list(map(kind._make, self.run(query).fetchall()))

    def _change(self, verb: str, kind: type, values: Mapping[str, object], equal: Mapping[str, object]) -> int:
        from crossedge.storage.statements import template

        statement = template(verb, kind, tuple(values), tuple(equal))
        return self.value(statement.format(*map(_written, [*values.values(), *equal.values()])))

    def insert(self, kind: type[NamedTuple], /, **values: object) -> int:
        """Add a record; if its table has a key, return the record's. The file has one writer, so max + 1 is free."""
        number, key = 0, kind._fields[0]
        if kind.__annotations__[key] is Key:
            number = values[key] = (self.value(f"SELECT max({key}) FROM {table_name(kind)}") or 0) + 1
        self._change("insert", kind, values, {})
        return number

    def update(self, kind: type[NamedTuple], chosen: int | Mapping[str, object], /, **values: object) -> None:
        """Change the record that has a key, or the records that have some values."""
        self._change("update", kind, values, {kind._fields[0]: chosen} if isinstance(chosen, int) else chosen)

    def delete(self, kind: type[NamedTuple], /, **equal: object) -> int:
        return self._change("delete", kind, {}, equal)

    @contextlib.contextmanager
    def holding(self, data: object, name: str = "_ce_given") -> Iterator[str]:
        """Let SQL read an Arrow table, or a dict of NumPy arrays, under a name."""
        self.driver.register(name, data)
        yield name
        self.driver.unregister(name)

    def insert_many(self, kind: type, columns: object, **constants: int | None) -> None:
        """Add the rows of what `holding` takes."""
        fixed = "".join(f"{_written(value)} AS {name}, " for name, value in constants.items())
        with self.holding(columns) as given:
            self.run(f"INSERT INTO {table_name(kind)} BY NAME SELECT {fixed}* FROM {given}")

    def types(self, relation: str) -> dict[str, str]:
        """The columns of a table or parenthesised query, with their SQL types."""
        return {name: str(kind) for name, kind, *_ in self.run(f"SELECT * FROM {relation} LIMIT 0").description}

    def table_names(self) -> set[str]:
        return {name.casefold() for (name,) in self.run("SHOW TABLES").fetchall()}
