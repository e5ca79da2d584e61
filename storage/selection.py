"""The rows that a question is about: one dataset or two pooled, after any filter or sampling."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from crossedge.errors import require
from crossedge.spelling import fold
from crossedge.storage import datasets, guard
from crossedge.storage.conventions import Conventions
from crossedge.storage.names import ROW_ID, SIDE, kind_of, one_sided, quoted
from crossedge.storage.session import Session, as_json, digest

MOST_REMEMBERED = 2**30  # bytes of the last columns read, which spare the next question reading them again


class Selection:
    """In a pooled pair, the second dataset's row r has the id −1 − r.

    A sample is drawn only when rows are to be read, by `keep`, so that a stored answer needs none.
    """

    def __init__(
        self, session: Session, names: Sequence[str], where: str | None = None, sample: int | None = None, seed: int = 0
    ) -> None:
        self.session = session
        self.datasets = [datasets.named(session, name) for name in names]
        layouts = [datasets.columns(session, dataset) for dataset in self.datasets]
        self.aside: dict[str, str] = json.loads(self.datasets[-1].aside) | json.loads(self.datasets[0].aside)
        self.types, self.relation = layouts[0], quoted(self.datasets[0].table_name)
        self.filters: dict[str, Any] = {"where": where, "sample": [sample, seed] if sample else None}
        self.filtered = bool(where or sample)
        self.rows = sum(dataset.rows for dataset in self.datasets)
        session.expect(self.filtered * self.rows * len(self.types))
        self._unlike: dict[str, list[tuple[Any, str, str]]] = {}  # each table's own name and type for a pooled column
        if len(names) == 2:
            spelling = {fold(name): name for name in layouts[0]}
            shared = [{name: spelling.get(fold(name), name) for name in layout} for layout in layouts]
            self.aside = {shared[1].get(name, name): reason for name, reason in self.aside.items()}
            self.aside |= one_sided(layouts[0], shared[1].values(), (names[0], names[1]))
            self._unlike = {
                common: [(self.datasets[0], common, layouts[0][common]), (self.datasets[1], own, layouts[1][own])]
                for own, common in shared[1].items()
                if layouts[0].get(common, layouts[1][own]) != layouts[1][own]
            }
            # DuckDB would meet an integer with a FLOAT in FLOAT, and lose digits.
            a, b = (
                ", ".join(
                    f"{quoted(name)}{'::DOUBLE' if types[name] == 'FLOAT' and common in self._unlike else ''}"
                    f" AS {quoted(common)}"
                    for name, common in renamed.items()
                )
                for types, renamed in zip(layouts, shared, strict=True)
            )
            self.relation = (
                f"(SELECT {ROW_ID}, {a}, 0 AS {quoted(SIDE)} FROM {self.relation} UNION ALL BY NAME"
                f" SELECT {ROW_ID}, {b},"
                f" 1 AS {quoted(SIDE)} FROM {quoted(self.datasets[1].table_name)})"
            )
            self.types = {name: kind for name, kind in session.types(self.relation).items() if name != ROW_ID}
        if where:
            self.relation = f"(FROM {self.relation} WHERE {guard.condition(session, where, self.relation)})"
        if len(names) == 2:
            renumbered = f"CASE {quoted(SIDE)} WHEN 0 THEN {ROW_ID} ELSE -1 - {ROW_ID} END AS {ROW_ID}"
            self.relation = f"(SELECT * REPLACE ({renumbered}) FROM {self.relation})"

    def keep(self, ids: Any) -> None:
        """Narrow the selection to the rows that were drawn for its sample."""
        with self.session.holding({ROW_ID: ids}) as given:
            self.session.run(f"CREATE TEMP TABLE _ce_sample AS FROM {given}")
        self.relation = f"(FROM {self.relation} WHERE {ROW_ID} IN (FROM _ce_sample))"

    def edited(self) -> list[str]:
        """The datasets that another client has changed since crossedge last looked."""
        return [one.name for one in self.datasets if not datasets.is_current(self.session, one)]

    def fingerprint(self, names: Sequence[str] | None = None) -> str:
        """Changes whenever the selected rows do, in the named columns or in any."""
        if names is None and not self.filters["where"]:
            return " ".join(dataset.fingerprint for dataset in self.datasets)
        if names is not None and not self.filtered:
            marks = [{fold(name): mark for name, mark in json.loads(one.marks).items()} for one in self.datasets]
            return digest([[name, *(own.get(fold(name), own[""]) for own in marks)] for name in names])
        return str(
            datasets.checksum(self.session, self.relation, self.types if names is None else dict.fromkeys(names, ""))
        )

    def scope(self, guards: Sequence[str] = ()) -> str:
        """What chose the rows, as text; empty if they are all the complete rows of one dataset."""
        parts = self.filters | {"with": self.datasets[1].name if self.datasets[1:] else None, "having": list(guards)}
        return as_json(given) if (given := {name: part for name, part in parts.items() if part}) else ""

    def _value(self, name: str) -> str:
        kind = self.types[name]
        if kind_of(kind) != "number":
            return f"{quoted(name)}::VARCHAR"
        return f"{quoted(name)}::DOUBLE" if kind.startswith("DECIMAL") or "HUGE" in kind else quoted(name)

    def read(self, names: Sequence[str]) -> Any:
        """An Arrow table of the ids and the named columns, in the order of the tables' rows."""
        for name in self._unlike.keys() & set(names):
            self._check_comparable(name)
        query, dataset, memory = self._query(names), self.datasets[0], self.session.memory
        if self.filtered or self.datasets[1:]:
            order = f"ORDER BY {ROW_ID} < 0, abs({ROW_ID})" * self.filtered  # a join in a filter may shuffle the rows
            return self._fetch(f"{query} {order}", self.rows, len(names))
        owner, held = memory.get("rows", (None, None))
        own = owner and owner.dataset_id == dataset.dataset_id
        if own and set(names) <= set(held.column_names):
            table = held.select([ROW_ID, *names])
            if owner.version != dataset.version:
                table = self._caught_up(table, query, owner.next_row)
        else:
            table = self._fetch(query, self.rows, len(names))
        if table.nbytes <= MOST_REMEMBERED and (not own or table.num_columns >= held.num_columns):
            memory["rows"] = dataset, table
        return table

    def _check_comparable(self, name: str) -> None:
        """Refuse a column that was parsed in one table and kept as text in the other, so that no cell would match."""
        (parsed, column, kind), (kept, text, text_kind) = sorted(
            self._unlike[name], key=lambda one: one[2] == "VARCHAR"
        )
        has_unit = Conventions.from_json(parsed.conventions).units.get(column)
        if text_kind == "VARCHAR" and (has_unit or kind.startswith(("DATE", "TIMESTAMP"))):
            cell = quoted(text)
            unmatched = self.session.value(
                f"SELECT {cell} FROM {quoted(kept.table_name)} WHERE regexp_matches({cell}, '[0-9]')"
                f" AND try_cast({cell} AS {kind})::VARCHAR IS DISTINCT FROM {cell} LIMIT 1"
            )
            require(
                unmatched is None,
                f"Column {name!r} is {kind} in {parsed.name!r}, but text such as {unmatched!r} in {kept.name!r};"
                " leave it out, or import both files as one dataset and use --by.",
            )

    def batches(self, names: Sequence[str]) -> Iterator[Any]:
        """As `read`, but some rows at a time and in any order."""
        import pyarrow as pa

        for batch in self.session.run(self._query(names)).to_arrow_reader(max(1, min(self.rows, 2**22 // len(names)))):
            yield pa.Table.from_batches([batch])

    def _query(self, names: Sequence[str]) -> str:
        values = "".join(f", {self._value(name)} AS {quoted(name)}" for name in names)
        return f"SELECT {ROW_ID}{values} FROM {self.relation}"

    def _fetch(self, query: str, rows: int, columns: int) -> Any:
        """DuckDB reserves a whole batch for each column at once, so a batch is no longer than it must be."""
        self.session.expect(rows * columns)
        return self.session.run(query).to_arrow_table(max(1, min(rows, 2**24 // (columns + 1))))

    def _caught_up(self, earlier: Any, query: str, first: int) -> Any:
        """Rows that were read before, less those deleted since, and with those from the id `first` on."""
        import numpy as np
        import pyarrow as pa

        table = earlier
        if added := self.datasets[0].next_row - first:
            table = pa.concat_tables(
                [table, self._fetch(f"{query} WHERE {ROW_ID} >= {first}", added, table.num_columns)]
            )
        if len(table) != self.datasets[0].rows:
            present = self.session.run(f"SELECT {ROW_ID} FROM {self.relation}").to_arrow_table()[ROW_ID]
            table = table.filter(np.isin(table[ROW_ID].to_numpy(), present.to_numpy()))
        return table.combine_chunks(pa.system_memory_pool())

    def peek(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Up to a thousand values of each column, from all over the table."""
        self.session.expect(self.rows * len(names))
        step = self.rows // 1000 + 1
        lists = ", ".join(f"list(left({self._value(name)}, 64)) FILTER ({quoted(name)} IS NOT NULL)" for name in names)
        # Scattering the ids first keeps the step from falling in with any period of the rows.
        sparse = "" if self.filtered else f"WHERE {ROW_ID} % 1000003 * 618034 % 1000003 % {step} = 0"
        found = (
            self.session.run(f"SELECT {lists} FROM (FROM {self.relation} {sparse} LIMIT 4000)").fetchone()
            if names
            else []
        )
        return {name: values or [] for name, values in zip(names, found, strict=True)}
