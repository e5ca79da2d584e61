"""The rows that an analysis works on: checked, and placed in a space."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from crossedge.errors import InputError, listed, option, require
from crossedge.options import Record
from crossedge.prepare.columns import Column, Levels, as_levels, as_reals, as_values, missing, take, value_at
from crossedge.prepare.leaks import gives_away, restates
from crossedge.prepare.parsing import as_numbers, row_name
from crossedge.prepare.plan import Plan
from crossedge.prepare.rows import RowReader, is_complete
from crossedge.prepare.scaling import moments
from crossedge.prepare.space import Space, is_close
from crossedge.prepare.targets import Target, are_codes, is_continuous, quantiles
from crossedge.statistics.units import Units
from crossedge.storage.names import SIDE, unused
from crossedge.storage.reading import patterns
from crossedge.trees.tree import Coded

MAX_CLASSES = 1000
MIN_REFERENCE, MAX_BATCH = 2000, 0.25  # rows; and as a share of them, or of a spread
DISTANCES = "The table looks like a distance matrix, but its rows were taken as points; give the points themselves."


@dataclass(frozen=True)
class PreparedData:
    plan: Plan
    ids: np.ndarray
    labels: dict[str, Column]
    shown: dict[str, Column]
    unit_columns: dict[str, Column]  # the plan's `group` and `time`
    columns: dict[str, Column]  # the features; empty if the analysis needs only the stored tree
    space: Space
    dropped: int
    sides: Sequence[str]
    _classes: dict[str, Levels] = field(default_factory=dict)

    @cached_property
    def points(self) -> np.ndarray:
        return self.space.points(self.columns) if self.space.levels and not self.space.map else self.coded.matrix

    @cached_property
    def coded(self) -> Coded:
        return self.space.coded(self.columns)

    def classes(self, name: str | None = None) -> Levels:
        """A label column, by default the first, checked to hold classes."""
        name = name or self.plan.required_labels[0]
        if name not in self._classes:
            levels = as_levels(self.labels[name])
            if len(levels.names) < 2 and self.dropped and self.plan.spec.missing == "drop":
                cause = f"Dropping {self.dropped:,} rows with a missing value leaves one group"
                raise InputError(f"{cause}; keep them, or leave out the columns that have the gaps.")
            self._classes[name] = _checked_classes(name, levels, self.sides)
        return self._classes[name]

    def target(self, name: str | None = None, is_number: bool | None = None) -> Target:
        """A label column as classes or as a number; by default, as whichever it holds."""
        name = name or self.plan.required_labels[0]
        column = self.labels[name]
        if not (is_continuous(column) if is_number is None else is_number):
            return Target(*self.classes(name))
        is_text = isinstance(column, Levels) and not all(map(patterns.is_number, column.names))
        require(not is_text, f"Column {name!r} holds text, which has no squared error; leave out {option('loss')}.")
        values = (as_numbers(name, column, self.ids) if isinstance(column, Levels) else column).astype(np.float64)
        require(not np.isinf(values).any(), f"Column {name!r} is infinite in some rows; filter them out.")
        centre, spread = moments(np.sort(values[~np.isnan(values)]))
        require(spread > 1e-14 * abs(centre), f"Column {name!r} holds one value; choose a column or rows with more.")
        return Target(*quantiles(values), (values - centre) / spread, centre, spread)

    def target_notes(self, target: Target, name: str | None = None) -> list[str]:
        """A note if numbers that may be a quantity were taken as classes."""
        column = self.labels[name := name or self.plan.required_labels[0]]
        if target.values is not None or isinstance(column, Levels) or target.width <= 3 or are_codes(column, 0.5):
            return []
        return [f"{name!r} was taken as {target.width} classes. If it is a quantity, give {option('loss', 'squared')}."]

    def take(self, rows: np.ndarray) -> PreparedData:
        """Some of the rows, in the same space."""
        parts = "labels", "shown", "unit_columns", "columns"
        taken: Record = {part: {name: take(one, rows) for name, one in vars(self)[part].items()} for part in parts}
        return replace(self, ids=self.ids[rows], _classes={}, **taken)

    def with_features(self, names: Sequence[str]) -> PreparedData:
        """With some complete labels as the first features, in a space that is fitted anew."""
        columns = {
            name: self.labels[name] if name in self.plan.numeric else as_levels(self.labels[name]) for name in names
        }
        _refuse_infinities(columns, self.ids)
        spec = self.plan.spec._replace(features=[*names, *self.columns])
        space = spec.fit(columns := columns | self.columns, self.space.holes)
        return replace(self, plan=replace(self.plan, spec=spec), columns=columns, space=space)

    def shuffled(self, labels: np.ndarray | None = None, among: np.ndarray | None = None) -> np.ndarray:
        """The positions of all the rows, or of those `among`, in a random order that depends only on their content."""
        from crossedge.statistics.draws import shuffled

        if among is None:
            return shuffled(self.coded, self.plan.seed, labels)
        return among[shuffled(self.coded[among], self.plan.seed, None if labels is None else labels[among])]

    def digest(self, *labels: np.ndarray) -> str:
        """Identifies the points, each with its labels, whatever their order."""
        from crossedge.trees.digests import column_digests, row_digests

        return f"{self.coded.matrix.shape}{column_digests([row_digests(self.coded), *labels]).sum()}"

    @cached_property
    def contents(self) -> np.ndarray:
        """A digest of each row's own values, which no scale and no other row affects."""
        from crossedge.trees.digests import row_digests

        return row_digests(np.column_stack(list(map(as_reals, self.columns.values()))))

    def measured(self) -> list[np.ndarray]:
        """The columns in which rows are near or far: the features, with categories as codes, unless those are mixed."""
        is_mixed = self.space.map or self.space.metric == "cosine"
        return list(self.coded.matrix.T) if is_mixed else [as_values(one) for one in self.columns.values()]

    def owners(self) -> np.ndarray:
        """For each coordinate, the position of its feature. Under a representation, each coordinate is its own."""
        position = {name: at for at, name in enumerate(self.space.features)}
        return (
            np.arange(self.points.shape[1]) if self.space.map else np.array([position[n] for n in self.space.owners()])
        )

    def leaks(self, label: str | None = None, numbers_too: bool = False, values: np.ndarray | None = None) -> list[str]:
        """The features that give a label away, or its `values` if it is a number.

        Beside classes, numbers are looked at on request, since that takes a sort of each.
        """
        if values is not None:
            numbers = {name: one for name, one in self.columns.items() if not isinstance(one, Levels)}
            return [name for name, one in numbers.items() if restates(one, values)]
        codes = self.classes(label).codes
        rows = slice(None) if codes.min() >= 0 else codes >= 0
        wanted = {name: one for name, one in self.columns.items() if numbers_too or isinstance(one, Levels)}
        return [name for name, one in wanted.items() if gives_away(take(one, rows), codes[rows])]

    def identify(self, row: int, **fields: object) -> Record:
        """A row's record: its id in its own table, which table that is, the fields, and the columns to show."""
        row_id = int(self.ids[row])
        record: Record = {"row_id": row_id if row_id >= 0 else -1 - row_id}
        record |= ({"table": self.sides[row_id < 0]} if self.sides else {}) | fields
        for name, column in self.shown.items():
            record[unused(name, record)] = value_at(column, row)
        return record

    def result_fields(
        self,
        work: str,
        notes: Sequence[str] = (),
        leaks: Sequence[str] = (),
        units: Units | None = None,
        doubt: str | None = None,
    ) -> Record:
        """The fields that every result has."""
        own = [DISTANCES] if self._holds_distances() else []
        if self.space.label in self.labels:
            fitted = f"The representation was fitted to {self.space.label!r}."
            own.append(f"{fitted} On the rows that it was fitted on, the label looks easier to predict than it is.")
        if wild := [name for name, fitted in self.space.fitted.items() if fitted[2:]]:
            own.append(f"A few wild values in {listed(wild)} were drawn in, and the other values set the scale.")
        twins = filter(None, (_twins(name, levels) for name, levels in self.space.levels.items()))
        own += [f"{sentence}; they count as two levels." for sentence in twins]
        counts = {"rows": len(self.ids), "dropped_rows": self.dropped, "work": work, "notes": [*own, *notes]}
        counts |= {"units": (units or Units(0)).text, "doubt": doubt}
        return counts | {"features": self.plan.spec.features, "left_out": self.plan.left_out, "leaks": list(leaks)}

    def _holds_distances(self) -> bool:
        if not could_be_distances(len(self.ids), len(self.columns)) or self.space.levels or self.space.holes:
            return False
        matrix = self.space.unscaled(self.columns)
        return is_distance_matrix(matrix[self.ids >= 0]) or is_distance_matrix(matrix[self.ids < 0])


def could_be_distances(rows: int, columns: int) -> bool:
    return rows in (columns, 2 * columns)


def is_distance_matrix(matrix: np.ndarray) -> bool:
    is_square = len(matrix) == matrix.shape[1] > 2
    return is_square and np.allclose(matrix.diagonal(), 0, atol=1e-6 * matrix.max()) and np.allclose(matrix, matrix.T)


def prepare(
    rows: RowReader, features: dict[str, Column], adjust: Callable[[Space, dict[str, Column]], Space] | None = None
) -> PreparedData:
    """Drop the rows that lack a needed value, and fit the space. `adjust` may put a stored scale into it."""
    plan, every = rows.plan, rows.labels | features
    # One pass finds the few columns that have a gap or an infinity.
    irregular = {name for name, one in every.items() if isinstance(one, Levels) or not np.isfinite(one).all()}
    _refuse_infinities({name: one for name, one in features.items() if name in irregular}, rows.ids)
    complete = is_complete([every[name] for name in rows.needed() if name in irregular], len(rows.ids))
    if (count := int(complete.sum())) < plan.min_rows:
        gaps, worst = max(((int(missing(every[name]).sum()), name) for name in rows.needed()), default=(0, ""))
        fix = f"column {worst!r} is missing in {gaps:,} rows, so do without it" if gaps else "give more rows"
        raise InputError(f"There are {count} usable rows, and this needs at least {plan.min_rows}; {fix}.")
    columns = complete_features(plan, features, complete)
    space = plan.spec.fit(columns, [name for name in columns if name in irregular and missing(columns[name]).any()])
    if plan.takes_batches and rows.sides and plan.spec.fits_scale:
        space = _in_reference_scale(space, plan, columns, rows.ids[complete] >= 0)
    return assemble(rows, complete, adjust(space, columns) if adjust else space, columns)


def _refuse_infinities(columns: dict[str, Column], ids: np.ndarray) -> None:
    for name, column in columns.items():
        if isinstance(column, np.ndarray) and len(found := np.flatnonzero(np.isinf(column))):
            raise InputError(f"Column {name!r} is infinite in {row_name(ids[found[0]])}; correct it or filter it out.")


def _in_reference_scale(pooled: Space, plan: Plan, columns: dict[str, Column], is_first: np.ndarray) -> Space:
    """A batch is scaled as its much larger reference is, unless it is far off. The reference's tree then serves."""
    if (count := int(is_first.sum())) <= MIN_REFERENCE or len(is_first) - count > MAX_BATCH * count:
        return pooled
    own = plan.spec.fit({name: take(columns[name], slice(count)) for name in pooled.fitted}, [])
    space = replace(pooled, fitted=own.fitted)
    return space if is_close(space, pooled, MAX_BATCH) else pooled


def complete_features(plan: Plan, features: dict[str, Column], complete: np.ndarray) -> dict[str, Column]:
    columns = _complete_rows(features, complete)
    return columns | {name: as_levels(columns[name]) for name in columns.keys() - plan.numeric}


def assemble(rows: RowReader, complete: np.ndarray, space: Space, columns: dict[str, Column]) -> PreparedData:
    """The data, given which rows are used, and their space and features."""
    ids, dropped = rows.ids if complete.all() else rows.ids[complete], rows.dropped + int(np.count_nonzero(~complete))
    labels, shown, units = (_complete_rows(some, complete) for some in (rows.labels, rows.shown, rows.unit_columns))
    return PreparedData(rows.plan, ids, labels, shown, units, columns, space, dropped, rows.sides)


def _complete_rows(columns: dict[str, Column], complete: np.ndarray) -> dict[str, Column]:
    return dict(columns) if complete.all() else {name: take(one, complete) for name, one in columns.items()}


def _checked_classes(name: str, levels: Levels, sides: Sequence[str]) -> Levels:
    count, rows = len(levels.names), len(levels.codes)
    if name == SIDE:
        require(count == 2, "One of the two tables has no usable row; check their columns and the filter.")
        return levels._replace(names=list(sides))
    require(count > 1, f"Column {name!r} holds one class, {listed(levels.names)}; choose a column or rows with more.")
    counted = f"Column {name!r} has {count:,} distinct values in {rows:,} rows"
    require(count <= max(2, rows / 2), f"{counted}, so it is no class label; choose another, or bin it with `relabel`.")
    require(count <= MAX_CLASSES, f"{counted}, above the limit of {MAX_CLASSES:,} classes; merge some with `relabel`.")
    if twins := _twins(name, levels.names):
        raise InputError(f"{twins}; use `relabel` to merge them or to tell them apart.")
    return levels


def _twins(name: str, levels: Sequence[str]) -> str | None:
    """A sentence on two levels that differ only in letter case, if there are any."""
    spellings: dict[str, str] = {}
    for level in levels:
        if (twin := spellings.setdefault(level.casefold(), level)) != level:
            return f"Column {name!r} holds both {twin!r} and {level!r}, which differ only in letter case"
    return None
