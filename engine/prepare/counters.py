"""Columns that only number the rows. In a sorted table they would give the label away."""

import re
from collections.abc import Collection

import numpy as np

from crossedge.prepare.columns import Column, Levels
from crossedge.prepare.table import Table
from crossedge.spelling import fold
from crossedge.storage.names import is_identifier, is_index

FIRST_ROWS = 200  # reading this many rows rules out most columns, so few are read in full
MIN_EXPECTED_REPEATS = 10  # a column with no ties, where chance would give this many, is taken for a counter
MIN_DISTINCT = 0.9  # of the rows; a few repeated or missing ids don't make a counter a measurement


def row_counters(table: Table, names: Collection[str]) -> set[str]:
    """The folded names of the columns that count the rows of some table, and that repeat in none.

    A filter leaves gaps in a counter, so the unfiltered table is judged too. An array's x0, x1, … are always data.
    """
    wanted, counters, repeating = {fold(name) for name in names if not re.fullmatch(r"x\d+", name)}, set(), set()
    for part in table.parts():
        numeric = [name for name, kind in part.kinds.items() if kind == "number" and fold(name) in wanted]
        for name, first in part.read(numeric, limit=FIRST_ROWS).columns.items() if len(part.kinds) > 1 else ():
            if not _might_count(name, first, 0.5) or not _might_count(name, own := part.read([name]).columns[name]):
                repeating.add(fold(name))
            elif _counts_rows(name, own) or _counts_rows(name, part.unfiltered().read([name]).columns[name]):
                counters.add(fold(name))
    return counters - repeating


def _might_count(name: str, values: Column, share: float = MIN_DISTINCT) -> bool:
    """Whole numbers that are nearly all distinct, or that are named like an id and rise by one, as in stacked files."""
    if isinstance(values, Levels) or (values.dtype.kind == "f" and (values[np.isfinite(values)] % 1).any()):
        return False
    if is_index(name) or (is_identifier(name) and np.count_nonzero(np.diff(values) == 1) >= share * len(values)):
        return True
    is_narrow = len(values) and float(values.max()) - float(values.min()) + 1 < share * len(values)  # spares a sort
    return not is_narrow and len(_distinct(values)) >= share * len(values)


def _counts_rows(name: str, values: Column) -> bool:
    """An unnamed index, or numbers that are named like an id or lie too close together to be so distinct by chance."""
    if isinstance(values, Levels) or not _might_count(name, values) or len(distinct := _distinct(values)) < 4:
        return is_index(name)
    count, span = len(distinct), float(distinct[-1]) - float(distinct[0])
    # Deleted rows leave gaps, but some numbers stay adjacent, or nearly so.
    has_gaps = count**2 / 2 / span >= MIN_EXPECTED_REPEATS * (1 + len(values) - count) and np.diff(distinct).min() <= 2
    return bool(is_index(name) or is_identifier(name) or span < 1.2 * count or has_gaps)


def _distinct(values: np.ndarray) -> np.ndarray:
    return values if (values[1:] > values[:-1]).all() else np.unique(values[np.isfinite(values)])
