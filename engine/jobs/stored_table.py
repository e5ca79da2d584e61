"""A stored dataset's rows, as a table that can be prepared."""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from crossedge.prepare import Rows, Table
from crossedge.prepare.columns import as_days, from_arrow
from crossedge.prepare.pooling import PooledTable
from crossedge.prepare.table import LevelCounts
from crossedge.spelling import fold
from crossedge.storage.catalogue.conventions import Conventions
from crossedge.storage.catalogue.selection import Selection
from crossedge.storage.names import IN_LABEL, ROW_ID, kind_of

if TYPE_CHECKING:
    import pyarrow as pa


class StoredTable(Table):
    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.kinds = {name: kind_of(kind) for name, kind in selection.types.items()}
        self.default_exclusions = json.loads(selection.dataset.default_exclusions)
        self.default_exclusions |= {name: IN_LABEL for name in self.kinds if fold(name) in selection.in_labels}
        units = Conventions.from_json(selection.dataset.conventions).units
        self.with_units = {name for name, unit in units.items() if unit}

    def read(self, names: Sequence[str], among: np.ndarray | None = None, limit: int | None = None) -> Rows:
        return _rows(self.selection.read(names, among, limit), names)

    def read_days(self, name: str, among: np.ndarray | None) -> np.ndarray | None:
        return as_days(self.selection.read([name], among)[name])

    def batches(self, names: Sequence[str]) -> Iterator[Rows]:
        return (_rows(batch, names) for batch in self.selection.batches(names))

    def count_matches(self, name: str, patterns: Sequence[str]) -> np.ndarray:
        return np.array(self.selection.count_matches(name, patterns))

    def count_levels(self, name: str) -> LevelCounts:
        return LevelCounts(*self.selection.count_levels(name))

    def unfiltered(self) -> Table:
        selection = self.selection
        return StoredTable(Selection(selection.session, selection.dataset)) if selection.where else self


def _rows(table: "pa.Table", names: Sequence[str]) -> Rows:
    return Rows(table[ROW_ID].to_numpy(), {name: from_arrow(table[name]) for name in names})


def table_of(selections: Sequence[Selection]) -> Table:
    """One dataset's table, or two pooled."""
    if len(selections) == 1:
        return StoredTable(selections[0])
    a, b = (one.dataset.name for one in selections)
    return PooledTable(StoredTable(selections[0]), StoredTable(selections[1]), (a, f"{b} (again)" if a == b else b))
