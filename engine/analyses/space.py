"""A space: which columns make a row's point, and the fitted transform that they go through."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from crossedge.analyses.columns import Column, Levels
from crossedge.errors import require
from crossedge.runtime import in_chunks, parallel

SCALES = ("standard", "robust", "rank", "none")
METRICS = ("euclidean", "cosine")
MOST_WIDTH = 100_000
STRIP = 16  # columns that are turned into rows at a time, for the cache's sake


class Request(NamedTuple):
    """What a question says of its space, before any fitting."""

    features: list[str]
    scale: str
    metric: str
    representation: dict[str, Any] | None  # a whole fitted space, in place of the three above
    guards: list[str]  # label columns whose missing values drop rows

    def fit(self, columns: dict[str, Column]) -> "Space":
        if self.representation:
            return Space(**self.representation)
        levels = {name: column.names for name, column in columns.items() if isinstance(column, Levels)}
        numeric = {name: column for name, column in columns.items() if isinstance(column, np.ndarray)}
        # Sorting first makes the sums, to their last bit, independent of row order.
        located = _by_column(
            lambda name: _location(np.sort(numeric[name]), self.scale), numeric if self.scale in SCALES[:2] else {}
        )
        return Space(self.features, self.scale, self.metric, levels, located)


def _by_column(function: Callable[[str], Any], columns: Mapping[str, Column]) -> dict[str, Any]:
    """A value for each column, on several threads if the columns are long enough to gain."""
    long = any(len(column) > 5000 for column in columns.values())
    return dict(zip(columns, parallel(function, list(columns)) if long else map(function, columns), strict=True))


def _location(values: np.ndarray, scale: str) -> list[float]:
    """A column's centre and spread. The spread of a constant column is 0."""
    low, high = float(values.min()), float(values.max())
    if low == high:
        return [low, 0.0]
    if scale == "robust":
        first, median, third = np.quantile(values.astype(np.float64), [0.25, 0.5, 0.75]).tolist()
        if third > first:
            return [median, (third - first) / 1.3489795003921634]  # the standard deviation, if the column is normal
    unit = (
        2.0 ** math.frexp(max(high, -low))[1] / 2 if not 1e-100 < max(high, -low) < 1e100 else 1.0
    )  # keeps squares in range
    values = values / unit if unit != 1 else values
    return [float(values.mean(dtype=np.float64)) * unit, float(values.std(dtype=np.float64)) * unit]


def _ranks(values: np.ndarray) -> np.ndarray:
    """Mid-ranks over N + 1."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((counts.cumsum() - (counts - 1) / 2) / (len(values) + 1))[inverse]


@dataclass(frozen=True)
class Space:
    features: list[str]
    scale: str
    metric: str
    levels: dict[str, list[str]]  # of each text column, which becomes one indicator for each
    fitted: dict[str, list[float]]  # each numeric column's centre and spread, under the standard and robust scales
    map: dict[str, Any] | None = None  # a representation, applied last
    label: str | None = None  # that the representation was fitted to

    def to_dict(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in dataclasses.fields(self)}

    def owners(self) -> list[str]:
        """The feature behind each coordinate, before any representation."""
        return [name for name in self.features for _ in self.levels.get(name, [name])]

    def suits(self, columns: dict[str, Column], margin: float) -> bool:
        """Whether no column has other levels, or a spread that has moved by more than the factor `margin`."""

        def holds(name: str) -> bool:
            column = columns[name]
            if isinstance(column, Levels) or name in self.levels:
                return isinstance(column, Levels) and column.names == self.levels.get(name)
            if name not in self.fitted:
                return True
            (centre, spread), (new_centre, new_spread) = self.fitted[name], _location(column, self.scale)
            centred = self.metric != "cosine" or abs(new_centre - centre) <= (margin - 1) * spread
            return centred and (new_spread == 0 or spread / margin <= new_spread <= spread * margin)

        return self.map is not None or all(_by_column(holds, columns).values())

    def unscaled(self, columns: dict[str, Column]) -> np.ndarray:
        """The coordinates as they were read."""
        return Space(self.features, "none", "euclidean", self.levels, {}).points(columns)

    def points(self, columns: dict[str, Column]) -> np.ndarray:
        width = len(self.owners())
        require(
            width <= MOST_WIDTH,
            f"The features make {width:,} coordinates, above the limit of {MOST_WIDTH:,}; name fewer.",
        )
        axes: list[np.ndarray] = []
        for name in self.features:
            column = columns[name]
            if isinstance(column, Levels):
                code = {level: at for at, level in enumerate(column.names)}
                axes += [column.codes == code.get(level, -2) for level in self.levels[name]]
            else:
                axes.append(_ranks(column) if self.scale == "rank" else column)
        narrow = not self.fitted and self.metric == "euclidean" and all(axis.dtype == np.float32 for axis in axes)
        matrix = np.empty((len(axes[0]), width), np.float32 if narrow else np.float64)
        centres, spreads = np.array([self.fitted.get(name, [0, 1]) for name in self.owners()], np.float64).T
        spreads[spreads == 0] = 1

        def fill(start: int, stop: int) -> None:
            rows = matrix[start:stop]
            for first in range(0, width, STRIP):
                some = slice(first, first + STRIP)
                block = np.stack([axis[start:stop] for axis in axes[some]], dtype=matrix.dtype)
                if self.fitted:
                    block -= centres[some, None]
                    block /= spreads[some, None]
                rows[:, some] = block.T
            if self.metric == "cosine":
                lengths = np.linalg.norm(rows, axis=1, keepdims=True)
                require(
                    lengths.all(), "A row is all zeros, so it has no direction for the cosine metric; filter it out."
                )
                rows /= lengths

        in_chunks(fill, len(matrix), 130_000 // min(width, STRIP))
        if self.map:
            from crossedge.representation.maps import apply

            return apply(self.map, matrix)
        return matrix
