"""The rows that an analysis works on: complete, checked, and placed in a space."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from crossedge.errors import InputError, listed, option, require
from crossedge.options import Record
from crossedge.prepare.columns import Column, Levels, as_levels, missing, take
from crossedge.prepare.features import row_name
from crossedge.prepare.plan import Plan
from crossedge.prepare.rows import RowReader, is_complete
from crossedge.prepare.space import Space
from crossedge.storage.names import SIDE
from crossedge.trees.limits import check_memory

MAX_CLASSES = 1000
MAX_LEVELS = 5000
DISTANCES = "The table looks like a distance matrix, but its rows were taken as points; give the points themselves."


@dataclass(frozen=True)
class PreparedData:
    plan: Plan
    ids: np.ndarray
    labels: dict[str, Column]
    columns: dict[str, Column]  # the features; empty if the analysis needs only the stored tree
    space: Space
    dropped: int
    sides: Sequence[str]
    _classes: dict[str, Levels] = field(default_factory=dict)

    @cached_property
    def points(self) -> np.ndarray:
        return self.space.points(self.columns)

    def classes(self, name: str | None = None) -> Levels:
        """A label column, by default the first, checked to hold classes."""
        name = name or self.plan.required_labels[0]
        if name not in self._classes:
            self._classes[name] = _checked_classes(name, as_levels(self.labels[name]), self.sides)
        return self._classes[name]

    def shuffled(self, labels: np.ndarray | None = None, among: np.ndarray | None = None) -> np.ndarray:
        """The positions of all the rows, or of those `among`, in a random order that depends only on their content."""
        from crossedge.statistics.draws import shuffled

        if among is None:
            return shuffled(self.points, self.plan.seed, labels)
        return among[shuffled(self.points[among], self.plan.seed, None if labels is None else labels[among])]

    def digest(self, *labels: np.ndarray) -> str:
        """Identifies the points, each with its labels, whatever their order."""
        from crossedge.trees.digests import column_digests, row_digests

        return f"{self.points.shape}{column_digests([row_digests(self.points), *labels]).sum()}"

    def result_fields(self, work: str, notes: Sequence[str] = ()) -> Record:
        """The fields that every result has."""
        own = [DISTANCES] if self._holds_distances() else []
        if self.space.label in self.labels:
            fitted = f"The representation was fitted to {self.space.label!r}."
            own.append(f"{fitted} On the rows that it was fitted on, the classes look farther apart than they are.")
        counts = {"rows": len(self.ids), "dropped_rows": self.dropped, "work": work, "notes": [*own, *notes]}
        return counts | {"features": self.plan.spec.features, "left_out": self.plan.left_out}

    def _holds_distances(self) -> bool:
        if not could_be_distances(len(self.ids), len(self.columns)) or self.space.levels:
            return False
        matrix = self.space.unscaled(self.columns)
        return is_distance_matrix(matrix[self.ids >= 0]) or is_distance_matrix(matrix[self.ids < 0])


def could_be_distances(rows: int, columns: int) -> bool:
    return rows in (columns, 2 * columns)


def is_distance_matrix(matrix: np.ndarray) -> bool:
    is_square = len(matrix) == matrix.shape[1] > 2
    return is_square and np.allclose(matrix.diagonal(), 0, atol=1e-6 * matrix.max()) and np.allclose(matrix, matrix.T)


def prepare(
    rows: RowReader, features: dict[str, Column], fit: Callable[[dict[str, Column]], Space] | None = None
) -> PreparedData:
    """Drop the incomplete rows, check the rest, and fit the space. `fit` may return a stored one instead."""
    plan, fitted = rows.plan, rows.plan.spec.representation
    needed = {name: rows.labels[name] for name in plan.required_labels} | features
    # One pass finds the few columns that have a gap or an infinity.
    irregular = {name: one for name, one in needed.items() if isinstance(one, Levels) or not np.isfinite(one).all()}
    for name, column in irregular.items():
        if name in features and isinstance(column, np.ndarray) and len(found := np.flatnonzero(np.isinf(column))):
            row = row_name(rows.ids[found[0]])
            raise InputError(f"Column {name!r} is infinite in {row}; correct it or filter it out.")
    complete = is_complete(irregular.values(), len(rows.ids))
    count = int(complete.sum())
    if count < plan.min_rows:
        gaps = {name: int(missing(column).sum()) for name, column in needed.items()}
        worst = max(gaps, key=gaps.__getitem__)
        fix = f"column {worst!r} is missing in {gaps[worst]:,} rows, so leave it out with {option('exclude')}"
        fix = fix if gaps[worst] else "give more rows"
        raise InputError(f"There are {count} usable rows, and this needs at least {plan.min_rows}; {fix}.")
    columns = _complete_rows(features, complete)
    for name in columns.keys() - plan.numeric:
        levels = columns[name] = as_levels(columns[name])
        _check_levels(name, levels, is_fitted=bool(fitted))
    return dataclasses.replace(labels_only(rows, complete, (fit or plan.spec.fit)(columns)), columns=columns)


def labels_only(rows: RowReader, complete: np.ndarray, space: Space) -> PreparedData:
    """The data without its features, given which rows are complete."""
    ids = rows.ids if complete.all() else rows.ids[complete]
    dropped = rows.dropped + len(complete) - len(ids)
    return PreparedData(rows.plan, ids, _complete_rows(rows.labels, complete), {}, space, dropped, rows.sides)


def _complete_rows(columns: dict[str, Column], complete: np.ndarray) -> dict[str, Column]:
    return dict(columns) if complete.all() else {name: take(one, complete) for name, one in columns.items()}


def _check_levels(name: str, levels: Levels, is_fitted: bool) -> None:
    count, rows = len(levels.names), len(levels.codes)
    require(count <= MAX_LEVELS, f"Column {name!r} has {count:,} levels, above the limit of {MAX_LEVELS:,}; omit it.")
    repeats = is_fitted or count <= max(20, rows / 2)
    require(repeats, f"Column {name!r} is text that is nearly all distinct; omit it, or `relabel` it as a number.")
    _check_spellings(name, levels)
    check_memory(rows, count, copies=2)


def _checked_classes(name: str, levels: Levels, sides: Sequence[str]) -> Levels:
    count, rows = len(levels.names), len(levels.codes)
    if name == SIDE:
        require(count == 2, "One of the two tables has no usable row; check their columns and the filter.")
        return levels._replace(names=list(sides))
    require(count > 1, f"Column {name!r} holds one class, {listed(levels.names)}; choose a column or rows with more.")
    counted = f"Column {name!r} has {count:,} distinct values in {rows:,} rows"
    require(count <= max(2, rows / 2), f"{counted}, so it is no class label; choose another, or bin it with `relabel`.")
    require(count <= MAX_CLASSES, f"{counted}, above the limit of {MAX_CLASSES:,} classes; merge some with `relabel`.")
    _check_spellings(name, levels)
    return levels


def _check_spellings(name: str, levels: Levels) -> None:
    spellings: dict[str, str] = {}
    for level in levels.names:
        twin = spellings.setdefault(level.casefold(), level)
        cause = f"Column {name!r} holds both {twin!r} and {level!r}, which differ only in letter case"
        require(twin == level, f"{cause}; use `relabel` to merge them or to tell them apart.")
