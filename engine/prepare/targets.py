"""A label as something to predict: classes, or a number."""

from typing import NamedTuple

import numpy as np

from crossedge.prepare.columns import MISSING, Column, Levels
from crossedge.prepare.scaling import moments

FEW_VALUES, MANY_VALUES = 5, 12
QUANTILES = 4  # the parts of a number that stand in for classes
WILD = 10  # times as far from the median as nine tenths of the values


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

    def tamed(self) -> Target:
        """With any wild values drawn in, so that a few typing errors don't hide the rest."""
        if self.values is None:
            return self
        distances = np.abs(self.values - (middle := np.median(self.values)))
        if distances.max() <= (reach := WILD * np.quantile(distances[distances > 0], 0.9, method="lower")):
            return self
        centre, spread = moments(np.sort(values := self.values.clip(middle - reach, middle + reach)))
        return Target(
            self.codes, self.names, (values - centre) / spread, self.centre + self.spread * centre, self.spread * spread
        )

    def classes(self) -> Levels:
        return Levels(self.codes, self.names)


def is_continuous(column: Column) -> bool:
    """Whether it holds fractions, or many whole numbers that aren't codes. A few values of either kind are classes."""
    if isinstance(column, Levels):
        return False
    values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    if len(values) > max(2, counts.sum() / 2):  # too many for classes
        return True
    return len(values) > (FEW_VALUES if np.any(values % 1) else MANY_VALUES) and not are_codes(column)


def are_codes(column: np.ndarray, rarest: float = 0.1) -> bool:
    """Whether its values count up from 0 or 1 and are about equally common, as the numbers of classes do.

    The `rarest` value may have that share of the mean count.
    """
    values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    return bool(values[0] in (0, 1) and np.all(np.diff(values) == 1) and counts.min() >= max(2, counts.mean() * rarest))


def quantiles(values: np.ndarray, count: int = QUANTILES) -> Levels:
    """At most so many parts of about equal size, named by their ranges. Equal values stay together."""
    distinct, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    counts = counts[: np.count_nonzero(~np.isnan(distinct))]
    _, firsts, parts = np.unique((counts.cumsum() - counts / 2) * count // counts.sum(), True, True)
    lasts = np.append(firsts[1:], len(counts)) - 1
    names = [f"{distinct[a]:.6g} to {distinct[b]:.6g}" for a, b in zip(firsts, lasts, strict=True)]
    return Levels(np.append(parts, MISSING).astype(np.int32)[which], names)
