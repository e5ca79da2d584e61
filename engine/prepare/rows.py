"""Reading the rows that a plan asks for: all of them, or a random sample of the usable ones."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from crossedge.errors import option, require
from crossedge.prepare.columns import Column, Levels, as_levels, as_reals, as_values, missing
from crossedge.prepare.features import FeatureChooser
from crossedge.prepare.keys import find_key
from crossedge.prepare.parsing import as_numbers
from crossedge.prepare.plan import Plan
from crossedge.prepare.table import Rows, Table
from crossedge.prepare.targets import is_continuous, quantiles
from crossedge.prepare.times import TimeKind, clocks
from crossedge.trees.limits import check_memory


class RowReader:
    """The labels are read at once, and the features on request, since a stored tree may make them unnecessary.

    Finding a column of subjects takes the features too, and may change the `plan`.
    """

    def __init__(self, table: Table, plan: Plan) -> None:
        self.table, self.plan, self.sides = table, plan, table.sides
        self._among, self.dropped = self._draw_sample(plan.sample) if plan.sample else (None, 0)
        self.ids, self.labels = table.read([*plan.required_labels, *plan.optional_labels], self._among)
        for name in plan.numeric.intersection(self.labels):  # the x and y of `mi`, given other columns
            if isinstance(text := self.labels[name], Levels):
                self.labels[name] = as_numbers(name, text, self.ids, name in plan.times)
        self.shown = table.read(plan.shown, self._among).columns if plan.shown else {}
        self._features: dict[str, Column] = {}
        self.unit_columns = self._read([plan.group] if plan.group else [])
        if plan.time:
            self.unit_columns[plan.time], kind = self._read_times(plan.time)
            self.plan = dataclasses.replace(plan, time_kind=kind)
        for name, column in self.unit_columns.items():
            is_empty = len(self.ids) and missing(column).all()
            require(not is_empty, f"Column {name!r} is empty, so it ties no rows together; name another.")
        if plan.drops_clocks and len(self.ids):
            times = as_values(self.unit_columns[plan.time]) if plan.time else None
            for name in clocks(self.features(), times, self.plan.time_kind):
                self._adopt(self.plan.without(name, "moves with the time"))
        if plan.checks_units:
            self._look_for_key()

    def _read(self, names: Sequence[str]) -> dict[str, Column]:
        return self.table.read(names, self._among).columns if names else {}

    def _read_times(self, name: str) -> tuple[np.ndarray, TimeKind]:
        if self.table.kinds[name] != "number" and (days := self.table.read_days(name, self._among)) is not None:
            return days, "dates"
        if not isinstance(times := self._read([name])[name], Levels):
            return times, "numbers"
        if not FeatureChooser(self.table).is_time(name):
            return as_numbers(name, times, self.ids), "numbers"
        are_dates = self.table.kinds[name] == "text" or any(one[4:5] == "-" for one in times.names[:1])
        return as_numbers(name, times, self.ids, are_times=True), "dates" if are_dates else "durations"

    def _adopt(self, plan: Plan) -> None:
        """Take up a plan that may have fewer features."""
        self.plan, self._features = plan, {name: self._features[name] for name in plan.spec.features}

    def _look_for_key(self) -> None:
        """Make a column that names subjects the plan's `group`."""
        plan, features = self.plan, self.features()
        named = self._read([name for name in plan.key_names if name not in features])
        named |= {name: features[name] for name in plan.key_names if name in features}
        labels: list[Column | None] = [
            quantiles(as_values(one)) if is_continuous(one) else one for one in self.labels.values()
        ] or [None]
        keys = (find_key(named, features, label, plan.feature_groups) for label in labels[:2])
        if not (key := max(filter(None, keys), key=lambda one: one.fixes_label, default=None)):
            return
        self.unit_columns = {key.name: (features | named)[key.name]}
        plan = dataclasses.replace(plan, group=key.name, is_unsure=not key.is_sure)
        self._adopt(plan.without(key.name, "names subjects") if key.fixes_label else plan)

    def needed(self) -> list[str]:
        """The columns that a row must have a value in."""
        return [*self.plan.required_labels, *(self.plan.spec.features if self.plan.spec.missing == "drop" else ())]

    def labels_that_select(self) -> list[str]:
        """The required labels that affect which rows are used: those with missing values, or all when sampling."""
        return [name for name in self.plan.required_labels if self.plan.sample or missing(self.labels[name]).any()]

    def features(self) -> dict[str, Column]:
        if self._features:
            return self._features
        check_memory(len(self.ids), len(self.plan.spec.features), copies=3)
        rows = self.table.read(self.plan.spec.features, self._among)
        is_repeatable = np.array_equal(rows.ids, self.ids)
        require(is_repeatable, f"The filter picks other rows each time; for random rows use {option('sample')}.")
        self._features = self._parsed(rows)
        return self._features

    def _parsed(self, rows: Rows) -> dict[str, Column]:
        """Each feature as numbers or as levels, whatever it is stored as."""
        columns = dict(rows.columns)
        for name in self.plan.spec.features:
            if name not in self.plan.numeric:
                columns[name] = as_levels(columns[name])
            elif isinstance(text := columns[name], Levels):
                columns[name] = as_numbers(name, text, rows.ids, name in self.plan.times)
        return columns

    def _draw_sample(self, size: int) -> tuple[np.ndarray | None, int]:
        """Return the sampled row ids (None for all rows) and the number of incomplete rows that were skipped.

        It depends on the seed and on the rows' content, and not on their order.
        """
        from crossedge.statistics.draws import digest_keys
        from crossedge.trees.digests import row_digests

        ids, digests, dropped = [np.empty(0, np.int64)], [np.empty(0, np.int64)], 0
        for batch in self.table.batches([*self.plan.spec.features, *self.plan.required_labels]):
            columns = self._parsed(batch)
            complete = is_complete([columns[name] for name in self.needed()], len(batch.ids))
            ids.append(batch.ids[complete])
            digests.append(row_digests(np.column_stack(list(map(as_reals, columns.values()))))[complete])
            dropped += len(complete) - len(ids[-1])
        if sum(map(len, ids)) <= size:
            return None, 0
        return np.concatenate(ids)[np.argsort(digest_keys(np.concatenate(digests), self.plan.seed))[:size]], dropped


def is_complete(columns: Iterable[Column], rows: int) -> np.ndarray:
    complete = np.ones(rows, bool)
    for column in columns:
        if isinstance(column, Levels) or column.dtype.kind == "f":
            complete &= ~missing(column)
    return complete
