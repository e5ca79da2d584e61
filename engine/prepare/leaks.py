"""Columns that give the label away by themselves, as a copy or a consequence of it would."""

import numpy as np

from crossedge.prepare.columns import Column, Levels

MAX_MISSES = 0.01  # as a share of the rows outside the largest class
MIN_MINORITY = 10  # such rows; with fewer, a column can separate them by chance
SCREENED_ROWS = 2000


def gives_away(column: Column, labels: np.ndarray) -> bool:
    """Whether the column determines the label; or, if it is a category, the label determines it."""
    if isinstance(column, Levels):
        return _determines(column.codes, labels, False) or _determines(labels, column.codes + 1, False)
    some = slice(None, None, len(labels) // SCREENED_ROWS + 1)
    misses, minority = _misses(column[some], labels[some], True)
    return misses <= 0.1 * minority + 5 and _determines(column, labels, True)


def _determines(values: np.ndarray, labels: np.ndarray, ordered: bool) -> bool:
    misses, minority = _misses(values, labels, ordered)
    return minority >= MIN_MINORITY and misses <= round(MAX_MISSES * minority)


def _misses(values: np.ndarray, labels: np.ndarray, ordered: bool) -> tuple[int, int]:
    """How many labels are missed by predicting from the same or the next value, and how many by guessing."""
    sizes, value = np.bincount(labels), np.unique(values, return_inverse=True)[1]
    cells, counts = np.unique(value * len(sizes) + labels, return_counts=True)
    order = np.lexsort((counts, cells // len(sizes)))
    commonest = order[np.append(np.diff(cells[order] // len(sizes)) > 0, True)]  # for each value, its likeliest label
    changes = np.count_nonzero(np.diff(cells[commonest] % len(sizes))) - (np.count_nonzero(sizes) - 1)
    unsupported = max(0, changes) if ordered else np.count_nonzero(np.bincount(value) == 1)
    return int(len(labels) - counts[commonest].sum() + unsupported), int(len(labels) - sizes.max())


def restates(values: np.ndarray, target: np.ndarray) -> bool:
    """Whether a number is in the same order as a numeric label, or the reverse, as a copy in other units is."""
    both = np.flatnonzero(~np.isnan(values) & ~np.isnan(target))
    steps = np.diff(values[both[np.lexsort((values[both], target[both]))]].astype(np.float64))
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(
        rises + falls >= max(10, len(np.unique(target[both])) / 2) and min(rises, falls) <= (rises + falls) / 100
    )
