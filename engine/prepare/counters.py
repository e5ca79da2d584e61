"""Columns that only number the rows. In a sorted table they would give the label away."""

import re
from collections.abc import Collection

import numpy as np

from crossedge.prepare.table import Table
from crossedge.spelling import fold
from crossedge.storage.names import is_identifier, is_index

FIRST_ROWS = 200  # enough to settle most columns without reading them whole
MIN_EXPECTED_REPEATS = 10  # measurements that should have had so many repeats, and have none, are no measurements


def row_counters(table: Table, names: Collection[str]) -> set[str]:
    """The folded names of the row counters among some columns.

    Each whole table is judged, before any filter or pooling, since those leave gaps and repeats in a counter.
    The columns of a bare array, named x0, x1, …, are all taken to be data.
    """
    wanted, found = {fold(name) for name in names if not re.fullmatch(r"x\d+", name)}, set()
    for origin in table.origins():
        numeric = [name for name, kind in origin.kinds.items() if kind == "number" and fold(name) in wanted]
        if numeric and len(origin.kinds) > 1:
            first = origin.read(numeric, limit=FIRST_ROWS).columns
            for name in numeric:
                if _might_count(name, first[name]) and _counts_rows(name, origin.read([name]).columns[name]):
                    found.add(fold(name))
    return found


def _might_count(name: str, values: object) -> bool:
    if not isinstance(values, np.ndarray) or not len(values) or not np.isfinite(values).all() or (values % 1).any():
        return False
    return is_index(name) or bool(np.diff(np.sort(values)).all())


def _counts_rows(name: str, values: object) -> bool:
    """An unnamed index, or distinct whole numbers that are named like an id or lie too close together for chance."""
    if not isinstance(values, np.ndarray) or not _might_count(name, values):
        return False
    rows, span = len(values), float(values.max()) - float(values.min())
    if is_index(name) or (rows >= 4 and (span < 1.2 * rows or is_identifier(name))):
        return True
    # Deleted rows leave gaps, but some numbers stay adjacent, or nearly so.
    return rows > 1 and rows * (rows - 1) / 2 >= MIN_EXPECTED_REPEATS * span and np.diff(np.sort(values)).min() <= 2
