"""The rows of one dataset that a question is about, as SQL and as Arrow tables."""

import contextlib
import json
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from crossedge.errors import require
from crossedge.spelling import fold
from crossedge.storage import expressions, guard
from crossedge.storage.catalogue import datasets
from crossedge.storage.names import ROW_ID, SIDE, is_expression, kind_of, literal, quoted
from crossedge.storage.schema import DatasetRecord
from crossedge.storage.session import Session, digest

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa


class Selection:
    def __init__(
        self,
        session: Session,
        dataset: DatasetRecord,
        where: str | None = None,
        beside: Collection[str] = (),
        labels: Collection[str] = (),
    ) -> None:
        """A label that is an expression becomes a column. SQL may name the columns `beside`, those of another table."""
        self.session, self.dataset, self.where = session, dataset, where
        self.types, self.relation = datasets.columns(session, dataset), quoted(dataset.table_name)
        self.spelling = {fold(name): name for name in self.types}
        self.expressions = [text for text in labels if is_expression(text, [*self.types, *beside, SIDE])]
        self.is_computed = bool(where or self.expressions)  # then the dataset's fingerprint doesn't settle its content
        if self.is_computed and (values := {n: self.spelling.get(fold(n)) for n in beside if n not in self.types}):
            more = ", ".join(f"{quoted(own) if own else 'NULL'} AS {quoted(name)}" for name, own in values.items())
            self.relation = f"(SELECT *, {more} FROM {self.relation})"
        if where:
            self.relation = f"(FROM {self.relation} WHERE {guard.condition(session, where, self.relation)})"
        self.in_labels: set[str] = set()
        for text in self.expressions:
            labelled = f"(SELECT *, {guard.expression(session, text)} AS {quoted(text)} FROM {self.relation})"
            before, after = (session.value(f"SELECT count(*) FROM {rows}") for rows in (self.relation, labelled))
            require(before == after, expressions.ONE_VALUE)
            self.relation, self.types[text], self.spelling[fold(text)] = labelled, session.types(labelled)[text], text
            self.in_labels |= expressions.columns_in(session, text)

    def fingerprint(self, names: Sequence[str] | None = None) -> str:
        """Changes whenever the selected rows do, in the named columns or in any."""
        own = self.types if names is None else [self.spelling[key] for key in map(fold, names) if key in self.spelling]
        if self.where or set(own) & set(self.expressions):
            return str(datasets.checksum(self.session, self.relation, {name: self.types[name] for name in own}))
        known = json.loads(self.dataset.column_fingerprints)
        return digest([known.get(name, known[""]) for name in own])

    def read(self, names: Sequence[str], among: "np.ndarray | None" = None, limit: int | None = None) -> "pa.Table":
        """The ids and the named columns, in the table's order: of all rows, those `among`, or the first few."""
        query, rows = self._query(names), min(self.dataset.rows, limit or self.dataset.rows)
        with contextlib.ExitStack() as stack:
            if among is not None:
                query += f" WHERE {ROW_ID} IN (FROM {stack.enter_context(self.session.holding({ROW_ID: among}))})"
            if limit:
                query += f" LIMIT {limit}"
            elif self.is_computed or among is not None:  # a join or a window may shuffle the rows
                query += f" ORDER BY {ROW_ID}"
            # DuckDB reserves a whole batch for each column at once, so a batch is no longer than it must be.
            return self.session.run(query).to_arrow_table(max(1, min(rows, 2**24 // (len(names) + 1))))

    def batches(self, names: Sequence[str]) -> "Iterator[pa.Table]":
        """As `read`, but some rows at a time and in any order."""
        import pyarrow as pa

        size = max(1, min(self.dataset.rows, 2**22 // (len(names) + 1)))
        return (pa.table(batch) for batch in self.session.run(self._query(names)).to_arrow_reader(size))

    def count_matches(self, name: str, patterns: Sequence[str]) -> tuple[int, ...]:
        counts = (f"coalesce(sum(n) FILTER (regexp_matches(cell, {literal(one)})), 0)::BIGINT" for one in patterns)
        return self.session.row(f"SELECT {', '.join(counts)} FROM {self._levels(name)}")

    def count_levels(self, name: str) -> tuple[int, ...]:
        counts = "coalesce(sum(n), 0)::BIGINT, count(*), count(*) FILTER (n = 1)"
        return self.session.row(f"SELECT {counts} FROM {self._levels(name)}")

    def _levels(self, name: str) -> str:
        cells = f"SELECT {quoted(name)}::VARCHAR AS cell FROM {self.relation}"
        return f"(SELECT cell, count(*) AS n FROM ({cells}) WHERE cell IS NOT NULL GROUP BY cell)"

    def _query(self, names: Sequence[str]) -> str:
        def value(name: str, kind: str) -> str:
            if kind in ("BLOB", "INTERVAL", "TIMESTAMP WITH TIME ZONE"):  # spelled by the code that frames go through
                return name
            if kind_of(kind) != "number":
                return f"{name}::VARCHAR"
            return f"{name}::DOUBLE" if kind.startswith("DECIMAL") or "HUGE" in kind else name

        values = "".join(f", {value(quoted(name), self.types[name])} AS {quoted(name)}" for name in names)
        return f"SELECT {ROW_ID}{values} FROM {self.relation}"
