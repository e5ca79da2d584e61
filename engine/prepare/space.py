"""A space: which columns make a row's point, and the fitted transform that they go through.

A number is one axis. Two levels of a category are √2 apart, which is the root mean square difference of two
standardised numbers. A missing number sits at its column's centre, and at 1 on an indicator axis of its own.

Trees take a category as one axis of codes (`Space.coded`). Fitted rules take an indicator for each of its levels
(`Space.points`).
"""

import dataclasses
import hashlib
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crossedge.errors import find_name, require
from crossedge.options import Record
from crossedge.prepare.columns import Column, Levels, missing
from crossedge.prepare.scaling import drawn_in, location
from crossedge.representation import maps
from crossedge.runtime import in_chunks, parallel
from crossedge.trees.limits import check_memory
from crossedge.trees.tree import Coded

MAX_WIDTH = 100_000
MAX_INDICATORS = 128  # a category with more levels gets this many axes, on which each level has random signs
STRIP = 16  # columns are transposed this many at a time, so that they fit the processor's cache
GAP = ""  # stands for the missing value among a column's levels, none of which is blank
CODE = -1


class Axis(NamedTuple):
    feature: str
    part: str | int | None = None  # None for a number; otherwise a level, GAP, the position of a sign, or CODE


@dataclass(frozen=True)
class Space:
    features: list[str]
    scale: str
    metric: str
    levels: dict[str, list[str]]  # of each categorical feature; empty if there are too many for indicators
    fitted: dict[str, list[float]]  # each numeric feature's `scaling.location`, under the standard and robust scales
    map: Record | None = None  # a representation, applied last
    label: str | None = None  # that the representation was fitted to
    missing: str | None = None  # `keep` or `drop`; None in a space that version 0.1.0 stored
    holes: list[str] = field(default_factory=list)  # the features that have missing values
    fills: dict[str, float] = field(default_factory=dict)  # without a scale, the medians that stand in for those
    hashed: list[str] = field(default_factory=list)  # the categories that get random signs

    def axes(self) -> list[Axis]:
        """The coordinates, before any representation."""
        axes, holes = [], set(self.holes)
        for name in self.features:
            parts = range(MAX_INDICATORS) if name in self.hashed else self.levels.get(name, [None])
            axes += [Axis(name, part) for part in parts] + ([Axis(name, GAP)] if name in holes else [])
        return axes

    def has_indicators(self) -> bool:
        return not self.map and bool(self.levels or self.holes)

    def owners(self) -> list[str]:
        """The feature behind each coordinate."""
        return [axis.feature for axis in self.axes()]

    def _categories(self) -> list[str]:
        return [] if self.map or self.missing is None else [name for name in self.features if name in self.levels]

    def coded_axes(self) -> list[Axis]:
        """The axes of `coded`. If there are only categories, an axis of zeros stands for the numbers."""
        categories = self._categories()
        numbers = [axis for axis in self.axes() if axis.feature not in categories] or [Axis(categories[0], GAP)]
        return numbers + [Axis(name, CODE) for name in categories]

    def coded(self, columns: Mapping[str, Column]) -> Coded:
        """Its keys are such that a new level or a first missing value changes no other row's digest."""
        if not self.has_indicators():
            return Coded(self.points(columns))
        categories, axes, numbers = self._categories(), self.coded_axes(), itertools.count(1)
        plain = [name for name in self.features if name not in categories]
        values = [one for name in plain for one in self._values(name, columns[name])]
        named: list[Axis] = list(axes)
        for name in categories:
            codes, levels = columns[name]
            values.append(codes + (len(named) + 1))
            named += [Axis(name, level) for level in (GAP, *levels)]
        keys = [next(numbers) if axis.part is None else -1 - _hash(repr(tuple(axis))) % 2**62 for axis in named]
        matrix = self._matrix(axes, values if plain else [np.zeros_like(values[0]), *values])
        return Coded(matrix, len(categories), 2 * self._weight(axes) ** 2, np.array(keys, np.int64))

    def spelled_as(self, names: Collection[str]) -> Space:
        """The same space for a table that may spell the features in another letter case."""
        new = {name: find_name(name, names, "column") for name in self.features}
        changes: Record = {part: [new[name] for name in vars(self)[part]] for part in ("features", "holes", "hashed")}
        for part in "levels", "fitted", "fills":
            changes[part] = {new[name]: value for name, value in vars(self)[part].items()}
        return dataclasses.replace(self, **changes)

    def with_fills(self, columns: Mapping[str, Column], names: Collection[str]) -> Space:
        """With a stand-in for the missing values of some features, where the scale gives none."""
        numeric = {name: one for name in names if self.scale == "none" and isinstance(one := columns[name], np.ndarray)}
        present = {name: one[~np.isnan(one)] for name, one in numeric.items()}
        fills = {name: float(np.median(one)) if len(one) else 0.0 for name, one in present.items()}
        return dataclasses.replace(self, fills=fills)

    def unscaled(self, columns: Mapping[str, Column]) -> np.ndarray:
        """The coordinates in the columns' own units, with wild values clipped."""
        ranges = {name: fitted[2:] for name, fitted in self.fitted.items() if fitted[2:]}
        columns = {
            **columns,
            **{name: np.asarray(columns[name]).clip(low, high) for name, (low, high) in ranges.items()},
        }
        plain = dataclasses.replace(self, scale="none", metric="euclidean", fitted={}, map=None)
        return plain.with_fills(columns, self.holes).points(columns)

    def _values(self, name: str, column: Column) -> Iterator[np.ndarray]:
        """A feature's values on each of its axes, before scaling."""
        if name in self.hashed and isinstance(column, Levels):
            yield from _signs(column.names).take(column.codes, axis=1)
        elif isinstance(column, Levels):
            code = {level: at for at, level in enumerate(column.names)}
            yield from (column.codes == code.get(level, -2) for level in self.levels[name])
        else:
            yield self._numbers(name, column)
        if name in self.holes:
            yield missing(column)

    def _numbers(self, name: str, values: np.ndarray) -> np.ndarray:
        fitted = self.fitted.get(name, [self.fills.get(name, 0.0)])
        if self.scale == "rank":
            from scipy.stats import rankdata

            ranks = rankdata(values, nan_policy="omit").astype(np.float64)
            return np.nan_to_num(ranks / (np.count_nonzero(~np.isnan(ranks)) + 1), nan=0.5)
        # A representation is also applied to new rows, which may have holes where its own had none.
        if (name in self.holes or self.map) and (gaps := np.isnan(values)).any():
            values = np.where(gaps, fitted[0], values.astype(np.float64))
        return drawn_in(values, *fitted[1:]) if fitted[2:] else values

    def points(self, columns: Mapping[str, Column]) -> np.ndarray:
        values = (one for name in self.features for one in self._values(name, columns[name]))
        matrix = self._matrix(self.axes(), values)
        return maps.apply(self.map, matrix) if self.map else matrix

    def _weight(self, axes: Sequence[Axis]) -> float:
        """An indicator has the weight of one scaled number's standard deviation."""
        if self.metric == "cosine" and self.missing:
            return float(max(1, sum(axis.part is None for axis in axes)) ** -0.5)
        return math.sqrt(1 / 12) if self.scale == "rank" else 1.0

    def _matrix(self, axes: Sequence[Axis], coming: Iterable[np.ndarray]) -> np.ndarray:
        values = [next(coming := iter(coming))]
        count, width, weight = len(values[0]), len(axes), self._weight(axes)
        require(width <= MAX_WIDTH, f"The features make {width:,} coordinates, over {MAX_WIDTH:,}; name fewer.")
        check_memory(count, width, copies=2)
        values += coming
        numeric = np.array([axis.part is None or self.missing is None for axis in axes])
        centres, spreads = np.array([self._location(axis, weight) for axis in axes], np.float64).T
        is_scaled = bool(self.fitted) or (spreads != 1).any()
        narrow = not is_scaled and self.metric == "euclidean" and all(one.dtype == np.float32 for one in values)
        matrix = np.empty((count, width), np.float32 if narrow else np.float64)

        def fill(start: int, stop: int) -> None:
            rows = matrix[start:stop]
            for first in range(0, width, STRIP):
                some = slice(first, first + STRIP)
                block = np.stack([one[start:stop] for one in values[some]], dtype=matrix.dtype)
                if is_scaled:
                    block -= centres[some, None]
                    block /= spreads[some, None]
                rows[:, some] = block.T
            if self.metric == "cosine":
                lengths = np.linalg.norm(rows if numeric.all() else rows.compress(numeric, axis=1), axis=1)[:, None]
                zeros = "A row of zeros has no direction for the cosine metric; filter it out."
                require(lengths.all() or not numeric.all(), zeros)
                np.divide(rows, lengths, out=rows, where=numeric.all() or numeric & (lengths > 0))

        in_chunks(fill, count, 130_000 // min(width, STRIP))
        return matrix

    def _location(self, axis: Axis, weight: float) -> Sequence[float]:
        """What is subtracted from an axis, and what it is then divided by."""
        if axis.part is None:
            centre, spread = self.fitted.get(axis.feature, (0, 1))[:2]
            return centre, spread or 1
        if axis.part == CODE:
            return 0, 1
        return 0, (math.sqrt(MAX_INDICATORS) if isinstance(axis.part, int) else 1) / weight


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=MAX_INDICATORS // 8).digest())


def _signs(levels: Sequence[str]) -> np.ndarray:
    """Axes × levels of ±1, from each level's name alone, with zeros last for a missing value."""
    packed = np.frombuffer(b"".join(_hash(level).to_bytes(MAX_INDICATORS // 8) for level in levels), np.uint8)
    signs = 2 * np.unpackbits(packed).reshape(-1, MAX_INDICATORS).astype(np.int8) - 1
    return np.column_stack([signs.T, np.zeros(MAX_INDICATORS, np.int8)])


class SpaceSpec(NamedTuple):
    """The features, scale and metric that a question asks for, before they are fitted to any rows."""

    features: list[str]
    scale: str
    metric: str
    missing: str
    representation: Space | None  # a whole fitted space, in place of the scale and metric

    @property
    def fits_scale(self) -> bool:
        return not self.representation and self.scale in ("standard", "robust")

    def describes(self, space: Space) -> bool:
        if self.representation:
            return space == self.representation
        return (space.features, space.scale, space.metric, space.missing or self.missing, space.map) == self

    def fit(self, columns: Mapping[str, Column], holes: list[str]) -> Space:
        if self.representation:
            return self.representation
        levels = {name: column.names for name, column in columns.items() if isinstance(column, Levels)}
        hashed = [name for name in levels if len(levels[name]) > MAX_INDICATORS]
        numeric = {name: one for name, one in columns.items() if isinstance(one, np.ndarray) and self.fits_scale}
        # Several threads gain only on long columns.
        each: Callable = parallel if any(len(one) > 5000 for one in numeric.values()) else map
        fitted = dict(zip(numeric, each(lambda one: location(one, self.scale), list(numeric.values())), strict=True))
        levels |= {name: [] for name in hashed}
        space = Space(
            self.features, self.scale, self.metric, levels, fitted, None, None, self.missing, holes, {}, hashed
        )
        return space.with_fills(columns, holes)


def is_close(old: Space, new: Space, tolerance: float) -> bool:
    """Whether two fits treat the same values as wild, and have spreads within a relative tolerance."""

    def holds(name: str) -> bool:
        (centre, spread, *tame), (new_centre, new_spread, *new_tame) = old.fitted[name], new.fitted[name]
        # Only the cosine metric and missing values depend on the centre.
        uses_centre = new.metric == "cosine" or name in new.holes
        centred = not uses_centre or abs(new_centre - centre) <= tolerance * new_spread
        return centred and tame == new_tame and abs(new_spread - spread) <= tolerance * min(spread, new_spread)

    return old.fitted.keys() == new.fitted.keys() and all(map(holds, new.fitted))
