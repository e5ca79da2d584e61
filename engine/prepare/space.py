"""A space: which columns make a row's point, and the fitted transform that they go through."""

import dataclasses
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from crossedge.errors import find_name, require
from crossedge.options import Record
from crossedge.prepare.columns import Column, Levels
from crossedge.representation import maps
from crossedge.runtime import in_chunks, parallel

T = TypeVar("T")

MAX_WIDTH = 100_000
STRIP = 16  # columns are transposed this many at a time, so that they fit the processor's cache


def _by_column(function: Callable[[str], T], columns: Mapping[str, Column]) -> dict[str, T]:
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
    extent = max(high, -low)
    unit = 1.0 if 1e-100 < extent < 1e100 else 2.0 ** math.frexp(extent)[1] / 2  # keeps the squares in range
    values = values / unit if unit != 1 else values
    return [float(values.mean(dtype=np.float64)) * unit, float(values.std(dtype=np.float64)) * unit]


@dataclass(frozen=True)
class Space:
    features: list[str]
    scale: str
    metric: str
    levels: dict[str, list[str]]  # of each text column, which becomes one indicator for each
    fitted: dict[str, list[float]]  # each numeric column's centre and spread, under the standard and robust scales
    map: Record | None = None  # a representation, applied last
    label: str | None = None  # that the representation was fitted to

    def owners(self) -> list[str]:
        """The feature behind each coordinate, before any representation."""
        return [name for name in self.features for _ in self.levels.get(name, [name])]

    def spelled_as(self, names: Collection[str]) -> "Space":
        """The same space for a table that may spell the features in another letter case."""
        new = {name: find_name(name, names, "column") for name in self.features}
        levels = {new[name]: value for name, value in self.levels.items()}
        fitted = {new[name]: value for name, value in self.fitted.items()}
        return dataclasses.replace(self, features=list(new.values()), levels=levels, fitted=fitted)

    def is_close(self, columns: dict[str, Column], tolerance: float) -> bool:
        """Whether fitting these columns would give the same levels, and spreads within a relative tolerance."""

        def holds(name: str) -> bool:
            column = columns[name]
            if isinstance(column, Levels) or name in self.levels:
                return isinstance(column, Levels) and column.names == self.levels.get(name)
            if name not in self.fitted:
                return True
            (centre, spread), (new_centre, new_spread) = self.fitted[name], _location(column, self.scale)
            # Only the cosine metric depends on the centre.
            centred = self.metric != "cosine" or abs(new_centre - centre) <= tolerance * new_spread
            return centred and abs(new_spread - spread) <= tolerance * min(spread, new_spread)

        return self.map is not None or all(_by_column(holds, columns).values())

    def unscaled(self, columns: dict[str, Column]) -> np.ndarray:
        """The coordinates as they were read."""
        return Space(self.features, "none", "euclidean", self.levels, {}).points(columns)

    def points(self, columns: dict[str, Column]) -> np.ndarray:
        width = len(self.owners())
        require(width <= MAX_WIDTH, f"The features make {width:,} coordinates, over {MAX_WIDTH:,}; name fewer.")
        axes: list[np.ndarray] = []
        for name in self.features:
            column = columns[name]
            if isinstance(column, Levels):
                code = {level: at for at, level in enumerate(column.names)}
                axes += [column.codes == code.get(level, -2) for level in self.levels[name]]
            elif self.scale == "rank":
                from scipy.stats import rankdata

                axes.append(rankdata(column).astype(np.float64) / (len(column) + 1))
            else:
                axes.append(column)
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
                require(lengths.all(), "A row of zeros has no direction for the cosine metric; filter it out.")
                rows /= lengths

        in_chunks(fill, len(matrix), 130_000 // min(width, STRIP))
        return maps.apply(self.map, matrix) if self.map else matrix


class SpaceSpec(NamedTuple):
    """The features, scale and metric that a question asks for, before they are fitted to any rows."""

    features: list[str]
    scale: str
    metric: str
    representation: Space | None  # a whole fitted space, in place of the scale and metric

    @property
    def fits_scale(self) -> bool:
        return not self.representation and self.scale in ("standard", "robust")

    def describes(self, space: Space) -> bool:
        if self.representation:
            return space == self.representation
        return (space.features, space.scale, space.metric, space.map) == self

    def fit(self, columns: dict[str, Column]) -> Space:
        levels = {name: column.names for name, column in columns.items() if isinstance(column, Levels)}
        numeric = {name: one for name, one in columns.items() if isinstance(one, np.ndarray) and self.fits_scale}
        # Sorting first makes the sums, to their last bit, independent of row order.
        fitted = _by_column(lambda name: _location(np.sort(numeric[name]), self.scale), numeric)
        return self.representation or Space(self.features, self.scale, self.metric, levels, fitted)
