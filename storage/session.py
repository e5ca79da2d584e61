"""One transaction on the database."""

import contextlib
import copy
import functools
import hashlib
import json
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine.default import DefaultDialect

from crossedge.runtime import thread_count
from crossedge.storage import schema
from crossedge.storage.names import literal, quoted

DIALECT = DefaultDialect()  # these statements are standard SQL, and DuckDB's own dialect is slow to import
BULK = 2**19  # values that are worth starting DuckDB's threads for
REMEMBERED = {schema.datasets.name, schema.spaces.name, schema.trees.name}  # tables that every question looks into
MOST_ROWS = 200  # of one that is remembered


def as_json(value: Any) -> str:
    """Canonical JSON; NumPy values and paths count as what they stand for."""
    return json.dumps(value, sort_keys=True, default=lambda one: one.tolist() if hasattr(one, "tolist") else str(one))


def digest(*parts: Any) -> str:
    return hashlib.sha256(as_json(parts).encode()).hexdigest()[:32]


@functools.cache
def _template(verb: str, table: sa.Table, assigned: tuple[str, ...], tested: tuple[str, ...]) -> str:
    """A statement with a numbered gap for each value. Compiling one takes longer than running it."""
    gaps: list[Any] = [sa.literal_column(f"{{{at}}}") for at in range(len(assigned) + len(tested))]
    tests = [table.c[name].is_not_distinct_from(gap) for name, gap in zip(tested, gaps[len(assigned) :], strict=True)]
    statement = getattr(table, verb)()
    statement = statement.values(dict(zip(assigned, gaps, strict=False))) if assigned else statement
    return str((statement.where(*tests) if tests else statement).compile(dialect=DIALECT))


def _written(value: Any) -> str:
    return "NULL" if value is None else literal(value)


class Session:
    def __init__(self, driver: Any) -> None:
        self.driver = driver
        self.seal = 0  # the file's time stamp when it was opened; see `store`
        self.memory: dict[str, Any] = {}  # what earlier sessions left, if no other client has written since
        self.threaded = False

    def expect(self, values: float = BULK) -> None:
        """Use every core from here on, if so many values are to be handled. Threads only slow small statements."""
        if values >= BULK and not self.threaded:
            self.threaded = True
            self.run(f"SET threads = {thread_count()}")

    def run(self, statement: Any) -> Any:
        """Run SQL text or a SQLAlchemy statement. Text that changes a REMEMBERED table must mend the memory itself.

        Values are written into the text, because DuckDB imports pandas, for half a second, to bind even one.
        """
        if not isinstance(statement, str):
            if statement.is_dml:
                self.memory.pop(statement.table.name, None)
            statement = str(statement.compile(dialect=DIALECT, compile_kwargs={"literal_binds": True}))
        return self.driver.execute(statement)

    def rows(self, statement: Any) -> list[Any]:
        """The rows, with the columns as attributes."""
        cursor = self.run(statement)
        names = [column[0] for column in cursor.description]
        return [SimpleNamespace(**dict(zip(names, row, strict=True))) for row in cursor.fetchall()]

    def find(self, table: sa.Table, **equal: Any) -> list[Any]:
        """A table's rows with these values."""
        if table.name in REMEMBERED and table.name not in self.memory:
            rows = self.rows(f"FROM {table.name} LIMIT {MOST_ROWS + 1}")
            self.memory[table.name] = rows if len(rows) <= MOST_ROWS else None
        if self.memory.get(table.name) is not None:
            return [copy.copy(row) for row in self._remembered(table, equal)]
        return self.rows(_template("select", table, (), tuple(equal)).format(*map(_written, equal.values())))

    def _remembered(self, table: sa.Table, equal: dict[str, Any]) -> list[Any]:
        return [row for row in self.memory.get(table.name) or () if equal.items() <= vars(row).items()]

    def value(self, statement: Any) -> Any:
        row = self.run(statement).fetchone()
        return row and row[0]

    def insert(self, table: sa.Table, **values: Any) -> int:
        """Add a row; if the table has a key, return the row's. The file has one writer, so max + 1 is free."""
        number = 0
        for key in table.primary_key:
            number = values[key.name] = (self.value(f"SELECT max({key.name}) FROM {table.name}") or 0) + 1
        self.run(_template("insert", table, tuple(values), ()).format(*map(_written, values.values())))
        if (rows := self.memory.get(table.name)) is not None:
            rows.append(SimpleNamespace(**dict.fromkeys(table.c.keys()) | values))
        return number

    def update(self, table: sa.Table, chosen: int | dict[str, Any], **values: Any) -> None:
        """Change the row that has a key, or the rows that have some values."""
        equal = chosen if isinstance(chosen, dict) else {key.name: chosen for key in table.primary_key}
        template = _template("update", table, tuple(values), tuple(equal))
        self.run(template.format(*map(_written, [*values.values(), *equal.values()])))
        for row in self._remembered(table, equal):
            vars(row).update(values)

    def delete(self, table: sa.Table, **equal: Any) -> None:
        self.run(table.delete().filter_by(**equal))

    @contextlib.contextmanager
    def holding(self, data: Any, name: str = "_ce_given") -> Iterator[str]:
        """Let SQL read an Arrow table, or a dict of NumPy arrays, under a name."""
        self.driver.register(name, data)
        yield name
        self.driver.unregister(name)

    def insert_many(self, table: sa.Table, columns: Any, **constants: int | None) -> None:
        """Add the rows of what `holding` takes."""
        fixed = "".join(f"{_written(value)} AS {name}, " for name, value in constants.items())
        with self.holding(columns) as given:
            self.run(f"INSERT INTO {table.name} BY NAME SELECT {fixed}* FROM {given}")

    def types(self, relation: str) -> dict[str, str]:
        """The columns of a table or parenthesised query, with their SQL types."""
        return {name: str(kind) for name, kind, *_ in self.run(f"SELECT * FROM {relation} LIMIT 0").description}

    def table_names(self) -> set[str]:
        return {name.casefold() for (name,) in self.run("SHOW TABLES").fetchall()}

    def drop(self, table_name: str) -> None:
        self.run(f"DROP TABLE IF EXISTS {quoted(table_name)}")
