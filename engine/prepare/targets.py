"""A label as something to predict: classes, or a number."""

from typing import NamedTuple

import numpy as np

from crossedge.prepare.columns import MISSING, Column, Levels

MAX_VALUES, QUANTILES = 20, 4  # of numbers that are classes in any case; and the parts that stand in for classes


class Target(NamedTuple):
    codes: np.ndarray  # each row's class; for a number, its quartile
    names: list[str]
    values: np.ndarray | None = None  # the number, standardised
    centre: float = 0.0
    spread: float = 1.0

    @property
    def width(self) -> int:
        return len(self.names) if self.values is None else 1

    def matrix(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The rows' indicators of the classes, or their values."""
        if self.values is None:
            return np.eye(self.width, dtype=np.float32)[self.codes[rows]]
        return self.values[rows, None].astype(np.float32)

    def identity(self) -> np.ndarray:
        """Whole numbers that tell apart any two rows whose targets differ."""
        return self.codes if self.values is None else self.values.astype(np.float32).view(np.int32)

    def classes(self) -> Levels:
        return Levels(self.codes, self.names)


def is_continuous(column: Column) -> bool:
    """Whether it has many numbers that aren't codes of classes, which count up from 0 or 1 and are about as common."""
    if isinstance(column, Levels):
        return False
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(values) > counts.sum() / 2 and np.any(values % 1):
        return len(values) > 2
    are_codes = (
        len(values)
        and values[0] in (0, 1)
        and np.all(np.diff(values) == 1)
        and counts.min() >= max(2, counts.mean() / 10)
    )
    return len(values) > MAX_VALUES and not are_codes


def quantiles(values: np.ndarray, count: int = QUANTILES) -> Levels:
    """At most so many parts of about equal size, named by their ranges. Equal values stay together."""
    distinct, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    counts = counts[: np.count_nonzero(~np.isnan(distinct))]
    _, firsts, parts = np.unique((counts.cumsum() - counts / 2) * count // counts.sum(), True, True)
    lasts = np.append(firsts[1:], len(counts)) - 1
    names = [f"{distinct[a]:.6g} to {distinct[b]:.6g}" for a, b in zip(firsts, lasts, strict=True)]
    return Levels(np.append(parts, MISSING).astype(np.int32)[which], names)
