"""The `Table` interface, and its implementation in memory. `jobs.stored_table` implements it for a dataset."""

import copy
import numbers
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from crossedge.errors import find_name, require
from crossedge.prepare.columns import Column, as_days, from_arrow, kind_of
from crossedge.spelling import fold
from crossedge.storage.names import IN_LABEL, Kind, is_expression, unused
from crossedge.storage.reading import frames
from crossedge.storage.reading.frames import Arrow, Data

if TYPE_CHECKING:
    import pandas as pd


class Rows(NamedTuple):
    ids: np.ndarray
    columns: dict[str, Column]


class LevelCounts(NamedTuple):
    filled: int
    levels: int
    unique: int  # levels that one row alone has

    def repeat(self) -> bool:
        """Whether the levels recur as a category's do."""
        return self.filled >= 5 * self.levels + 5 and self.unique <= self.filled / 10


class Table(ABC):
    """Named columns that can be read. Choosing among them is left to `FeatureChooser`."""

    kinds: dict[str, Kind]
    default_exclusions: dict[str, str]  # columns declared to be no features, with the reason
    with_units: Collection[str] = ()  # numbers that were read from cells such as $3.50
    sides: Sequence[str] = ()  # the names of two pooled tables

    @abstractmethod
    def read(self, names: Sequence[str], among: np.ndarray | None = None, limit: int | None = None) -> Rows:
        """The named columns, in the table's order: of all rows, those `among` some ids, or the first few."""

    @abstractmethod
    def count_matches(self, name: str, patterns: Sequence[str]) -> np.ndarray:
        """For each regular expression, the number of a column's cells whose text it matches."""

    @abstractmethod
    def count_levels(self, name: str) -> LevelCounts:
        """How a column's cells are shared among its distinct values."""

    def read_days(self, name: str, among: np.ndarray | None) -> np.ndarray | None:
        """A column of dates as days since 1970, if that can be had without reading each cell in Python."""
        return None

    def indexes(self) -> "dict[str | None, pd.Index]":
        """The index of each pandas frame behind the table, by its side's name."""
        return {}

    def with_column(self, name: str, values: Data) -> tuple[Table, str]:
        """This table with a column that is given by name, as SQL or by value, and its name there."""
        raise NotImplementedError  # a stored table gets its columns from the database

    def batches(self, names: Sequence[str]) -> Iterator[Rows]:
        """As `read`, but in parts that fit in memory, and in any order."""
        yield self.read(names)

    def parts(self) -> Sequence[Table]:
        """The one or two tables that these rows come from."""
        return [self]

    def unfiltered(self) -> Table:
        return self


class MemoryTable(Table):
    """An array, whose columns are named x0, x1, …, or a frame. Columns are converted only if they are used."""

    def __init__(self, data: Data, prefix: str = "x") -> None:
        self.values: dict[str, np.ndarray | Arrow]
        if (matrix := frames.as_matrix(data)) is not None:
            self.values = {f"{prefix}{at}": column for at, column in enumerate(matrix.T)}
            self.default_exclusions, self.is_named, self.rows = {}, False, len(matrix)
        else:
            table = frames.to_arrow(data, prefix)
            self.values, self.rows = dict(zip(table.column_names, table.columns, strict=True)), len(table)
            self.default_exclusions = frames.declared_exclusions(table.schema)
            self.is_named = table.column_names != [f"{prefix}{at}" for at in range(table.num_columns)]
        self.kinds = {name: kind_of(values) for name, values in self.values.items()}
        self._origin, self._index = self, getattr(data, "index") if frames.is_pandas(data) else None  # noqa: B009

    def read(self, names: Sequence[str], among: np.ndarray | None = None, limit: int | None = None) -> Rows:
        def column(values: np.ndarray | Arrow) -> Column:
            values = values[:limit] if among is None else values.take(ids)
            return values if isinstance(values, np.ndarray) else from_arrow(values)

        ids = np.arange(min(self.rows, limit or self.rows)) if among is None else np.sort(among)
        return Rows(ids, {name: column(self.values[name]) for name in names})

    def read_days(self, name: str, among: np.ndarray | None) -> np.ndarray | None:
        return as_days(self.values[name] if among is None else self.values[name].take(np.sort(among)))

    def count_matches(self, name: str, patterns: Sequence[str]) -> np.ndarray:
        import pyarrow.compute as pc

        cells = self._texts(name).drop_null().value_counts()
        texts, counts = cells.field("values"), cells.field("counts")
        return np.array([pc.sum(counts.filter(pc.match_substring_regex(texts, one))).as_py() or 0 for one in patterns])

    def count_levels(self, name: str) -> LevelCounts:
        counts = self._texts(name).drop_null().value_counts().field("counts").to_numpy()
        return LevelCounts(int(counts.sum()), len(counts), int(np.count_nonzero(counts == 1)))

    def _texts(self, name: str) -> Arrow:
        import pyarrow as pa

        values = self.values[name]
        values = pa.array(values, from_pandas=True) if isinstance(values, np.ndarray) else values
        return pa.nulls(len(values), pa.string()) if values.null_count == len(values) else values.cast("large_string")

    def indexes(self) -> "dict[str | None, pd.Index]":
        return {} if self._index is None else {None: self._index}

    def parts(self) -> Sequence[Table]:
        return [self._origin]

    def renamed(self, names: Sequence[str]) -> Self:
        table, new = copy.copy(self), dict(zip(self.kinds, names, strict=True))
        table.values = {new[name]: values for name, values in self.values.items()}
        table.kinds = {new[name]: kind for name, kind in self.kinds.items()}
        table.default_exclusions = {new[name]: reason for name, reason in self.default_exclusions.items()}
        table._origin = table
        return table

    def beside(self, other: MemoryTable) -> tuple[Self, list[str]]:
        """This table with another's columns added, and the names that they go by there."""
        require(self.rows == other.rows, f"The inputs have {self.rows} and {other.rows} rows; give the same rows.")
        names: list[str] = []
        for name in other.kinds:
            names.append(unused(name, {*map(fold, self.kinds), *map(fold, names)}))
        table, other = copy.copy(self), other.renamed(names)
        table.values, table.kinds = self.values | other.values, self.kinds | other.kinds
        table.default_exclusions = self.default_exclusions | other.default_exclusions
        return table, names

    def labelled(self, labels: Data) -> tuple[Self, str]:
        """This table with its label column, which is given by name, by value or as SQL."""
        if isinstance(labels, str) and is_expression(labels, self.kinds):
            return self._with_expression(labels)
        if isinstance(labels, str | numbers.Integral):
            return self, find_name(str(labels), self.kinds, "column")
        column = MemoryTable(labels, "y")
        require(len(column.kinds) == 1, f"The labels have {len(column.kinds)} columns; give one.")
        table, (name,) = self.beside(column)
        if column.is_named:  # a column of that name in the frame would give the label away
            table.default_exclusions |= dict.fromkeys(column.kinds.keys() & self.kinds.keys(), IN_LABEL)
        return table, name

    def with_column(self, name: str, values: Data) -> tuple[Table, str]:
        table, own = self.labelled(values)
        if own in self.kinds or isinstance(values, str):
            return table, own
        return table._renaming(own, f"({name})"), f"({name})"

    def _renaming(self, old: str, new: str) -> Self:
        table = self.renamed([new if name == old else name for name in self.kinds])
        table._origin = self._origin
        return table

    def _with_expression(self, text: str) -> tuple[Self, str]:
        import pyarrow as pa

        from crossedge.storage.expressions import evaluate

        columns = {
            name: pa.array(one, from_pandas=True) if isinstance(one, np.ndarray) else one
            for name, one in self.values.items()
        }
        values, used = evaluate(text, pa.table(columns))
        table, (name,) = self.beside(MemoryTable({text: values}))
        table.default_exclusions |= {own: IN_LABEL for own in self.kinds if fold(own) in used}
        return table, name

    def aligned(self, data: Data) -> MemoryTable:
        """`data` as a second table. Frames' columns are matched by name; arrays and single columns by position."""
        other = MemoryTable(data)
        widths = len(self.kinds), len(other.kinds)
        if self.is_named and other.is_named and widths != (1, 1):
            return other
        if other.is_named and "x0" in self.kinds.keys() & other.kinds.keys():
            return other
        require(widths[0] == widths[1], "The samples have {} and {} columns; give the same in both.".format(*widths))
        return other.renamed(list(self.kinds))
