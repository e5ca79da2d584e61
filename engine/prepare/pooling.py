"""Two tables as one. The second table's row r gets the id −1 − r, and the column SIDE tells the two apart."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from crossedge.errors import listed, require
from crossedge.prepare.columns import Column, Levels, as_levels, joined
from crossedge.prepare.table import LevelCounts, MemoryTable, Rows, Table
from crossedge.spelling import fold
from crossedge.storage.names import CATEGORIES, SIDE, Kind, is_expression
from crossedge.storage.reading.frames import Data

if TYPE_CHECKING:
    import pandas as pd

# How a parsed date, and a parsed number, are written as text.
_DATE, _NUMBER = r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d+)?)?", r"-?\d+(\.\d+)?"


class PooledTable(Table):
    def __init__(self, first: Table, second: Table, sides: Sequence[str] = ("a", "b")) -> None:
        self._tables, self.sides = (first, second), sides
        spelling = {fold(name): name for part in (second, first) for name in part.kinds}
        # For each table, its own spelling of each pooled column that it has.
        self._own = [{spelling[fold(name)]: name for name in part.kinds} for part in self._tables]
        self.kinds, self.default_exclusions = {}, {}
        for name in self._own[0] | self._own[1]:
            holders = self._holders(name)
            self.kinds[name] = _common_kind({part.kinds[own] for _, part, own in holders})
            if len(holders) == 1:
                self.default_exclusions[name] = f"only in {holders[0][0]}"
            elif reasons := [reason for _, part, own in holders if (reason := part.default_exclusions.get(own))]:
                self.default_exclusions[name] = max(reasons, key=lambda reason: reason != CATEGORIES)
        self.kinds[SIDE] = "text"

    def _holders(self, name: str) -> list[tuple[str, Table, str]]:
        """The tables that have a column, each with its name and its spelling of the column."""
        every = zip(self.sides, self._tables, self._own, strict=True)
        return [(side, part, own[name]) for side, part, own in every if name in own]

    def _own_names(self, side: int, names: Sequence[str]) -> list[str]:
        return [self._own[side][name] for name in names if name in self._own[side]]

    def read(self, names: Sequence[str], among: np.ndarray | None = None, limit: int | None = None) -> Rows:
        wanted = (None, None) if among is None else (among[among >= 0], -1 - among[among < 0])
        own = [part.read(self._own_names(side, names), wanted[side], limit) for side, part in enumerate(self._tables)]
        a, b = (self._as_pooled(side, rows, names) for side, rows in enumerate(own))
        for name in names if limit is None else ():
            self._check_comparable(name, (a.columns[name], b.columns[name]))
        return Rows(np.concatenate([a.ids, b.ids]), {name: joined(a.columns[name], b.columns[name]) for name in names})

    def batches(self, names: Sequence[str]) -> Iterator[Rows]:
        for side, part in enumerate(self._tables):
            yield from (self._as_pooled(side, rows, names) for rows in part.batches(self._own_names(side, names)))

    def count_matches(self, name: str, patterns: Sequence[str]) -> np.ndarray:
        return np.sum([part.count_matches(own, patterns) for _, part, own in self._holders(name)], axis=0)

    def count_levels(self, name: str) -> LevelCounts:
        """Those of a table in which the column is a category, which may have broken in the other.

        Otherwise those of the fuller table, since a small batch of any category has many rows alone at their level.
        """
        counts = [part.count_levels(own) for _, part, own in self._holders(name)]
        return max([one for one in counts if one.repeat()], key=lambda one: one.levels, default=max(counts))

    def indexes(self) -> "dict[str | None, pd.Index]":
        return {
            side: one for side, part in zip(self.sides, self._tables, strict=True) for one in part.indexes().values()
        }

    def with_column(self, name: str, values: Any) -> tuple[Table, str]:
        """Values are a pair of arrays, or one for the first table's rows and then the second's."""
        if isinstance(values, str) and not is_expression(values, self.kinds):
            return self, values
        if isinstance(values, str):
            values = values, values
        elif not (isinstance(values, tuple | list) and len(values) == 2):
            rows = len(self._tables[0].read([]).ids)
            values = getattr(values, "iloc", values)[:rows], getattr(values, "iloc", values)[rows:]
        (first, own), (second, _) = (one.with_column(name, its) for one, its in zip(self._tables, values, strict=True))
        return PooledTable(first, second, self.sides), own

    def parts(self) -> Sequence[Table]:
        return [part for table in self._tables for part in table.parts()]

    def _as_pooled(self, side: int, rows: Rows, names: Sequence[str]) -> Rows:
        """One table's rows, with each column in the form that both tables share."""

        def column(name: str) -> Column:
            if name == SIDE:
                return Levels(np.full(len(rows.ids), side, np.int32), ["0", "1"])
            own = rows.columns[self._own[side][name]] if name in self._own[side] else np.full(len(rows.ids), np.nan)
            if self.kinds[name] == "number":
                if isinstance(own, Levels) and set(own.names) <= {"true", "false"}:
                    return np.array([*(one == "true" for one in own.names), np.nan])[own.codes]
                return own
            levels = as_levels(own)
            if self.kinds[name] == "time":  # a date equals its midnight
                return levels._replace(names=[one.removesuffix(" 00:00:00") for one in levels.names])
            return levels

        return Rows(-1 - rows.ids if side else rows.ids, {name: column(name) for name in names})

    def _check_comparable(self, name: str, columns: Sequence[Column]) -> None:
        """Refuse a column that was parsed in one table and kept as text in the other, so that no cell would match."""
        holders = self._holders(name)
        for (side, part, own), (text_side, other, its), texts in zip(
            holders, holders[::-1], columns[::-1], strict=False
        ):
            if other.kinds[its] == "text" and (part.kinds[own] == "time" or own in part.with_units):
                what, form = ("dates", _DATE) if part.kinds[own] == "time" else ("numbers", _NUMBER)
                odd = [one for one in as_levels(texts).names if re.search(r"\d", one) and not re.fullmatch(form, one)]
                cause = f"Column {name!r} holds {what} in {side!r}, but text such as {listed(odd[:1])} in {text_side!r}"
                require(not odd, f"{cause}; leave it out, or import both files as one dataset.")


def _common_kind(kinds: set[Kind]) -> Kind:
    if len(kinds) == 1:
        return kinds.pop()
    return "number" if kinds == {"number", "boolean"} else "other" if "other" in kinds else "text"


def one_or_two(a: Data, b: Data | None) -> Table:
    return MemoryTable(a) if b is None else PooledTable(first := MemoryTable(a), first.aligned(b))


def domains(source: Data, y: Data | None, target: Data, target_y: Data | None = None) -> tuple[Table, str | None]:
    """A source and a target as one table, and the name of its label column."""
    first, label = MemoryTable(source), None
    second = first.aligned(target)
    if y is not None:
        first, label = first.labelled(y)
        if target_y is not None:
            second, own = second.labelled(target_y)
            second = second.renamed([label if name == own else own if name == label else name for name in second.kinds])
    return PooledTable(first, second, ("the source", "the target")), label
