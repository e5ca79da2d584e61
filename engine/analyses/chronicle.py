"""What `changes` and its timeline share: prepared rows as a series, and the columns in which two parts of it differ."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossedge.analyses.differences import column_records, compared_columns, margins_of
from crossedge.analyses.sources import TreeSource, build_tree
from crossedge.errors import listed, option, require
from crossedge.heldout.boundary import divergence_of
from crossedge.options import Record
from crossedge.prepare import PreparedData
from crossedge.prepare.columns import as_levels, as_values
from crossedge.prepare.times import written
from crossedge.statistics.draws import digest_keys
from crossedge.statistics.nulls import Permutations
from crossedge.statistics.onsets import Onset
from crossedge.statistics.persistence import inflation_of
from crossedge.statistics.scan import MIN_ROWS
from crossedge.statistics.series import Series, changes_heap, edges_in_time, thinned
from crossedge.statistics.units import Units
from crossedge.statistics.views import Change, column_test
from crossedge.trees.digests import salted

DEEP_ROWS, LAYERS = 5000, 5  # a small table also gets a deeper graph
FEW_AXES, MAX_WORK = 16, 2e12  # beyond both, in axes and in rows² × axes, a tree would take minutes and add little
MIN_SPELLS = 8  # independent visits to a heap, on each side
NAMING_ROWS, PERMUTATIONS = (1500, 50_000), 199  # on each side; the more are read if the fewer show nothing


class Chronicle(NamedTuple):
    data: PreparedData
    series: Series
    times: np.ndarray  # in order; without a `time`, the rows' ids

    def written(self, times: np.ndarray) -> list[str | float]:
        return written(times, self.data.plan.time_kind)

    def moved(self, pair: Series) -> list[Record]:
        """As the `columns` of `compare`, between the two moments of a series."""
        middle, seed = int(pair.moments[1]), self.data.plan.seed
        for limit in NAMING_ROWS:
            rows = np.append(thinned(0, middle, limit), thinned(middle, len(pair), limit))
            order, labels = np.random.default_rng(seed).permutation(len(rows)), (rows >= middle).astype(np.int64)
            null = Permutations(labels, Units(len(rows)), order, PERMUTATIONS, seed)
            share = max(min(1, limit / middle), min(1, limit / (len(pair) - middle)))
            changes = column_test([one.take(rows) for one in pair.margins], null, pair.inflations(share))
            if len(rows) == len(pair) or min(one.pvalue for one in changes) <= 0.01:
                break
        # A column that has left one heap for another has moved, however slowly it wanders within each.
        for at, one in enumerate(pair.margins):
            spells = min(middle, len(pair) - middle) / (pair.inflations()[at].heap or np.inf)
            if changes[at].pvalue > 0.05 and spells >= MIN_SPELLS and (sign := changes_heap(one.take(rows), labels)):
                changes[at] = Change(0.01, "location", sign)
        return column_records(compared_columns(self.data), changes, 2)

    def add_onset(self, records: list[Record], onset: Onset) -> None:
        """Add a new level to the changes: to one that falls at its start, or else as a change of its own."""
        name, column = list(compared_columns(self.data).items())[onset.column]
        how, cut = f"{name!r} (more {listed([as_levels(column).names[onset.level]])})", onset.cut
        for one in records:
            if cut.low - MIN_ROWS < one["point"] < 2 * cut.high - cut.low + MIN_ROWS:
                if name not in one["columns"]:
                    one |= {"columns": [name, *one["columns"]], "how": ", ".join(filter(None, [how, one["how"]]))}
                return
        points = np.sort([0, len(self.series), *(one["point"] for one in records)])
        start, stop = points[(at := points.searchsorted(cut.position)) - 1 : at + 1].tolist()
        size = divergence_of(self.series.part(start, stop).parted(cut.position - start), self.data.plan.seed)
        time, *interval = self.written(self.times[list(cut)])
        found = {"time": time, "interval": interval, "point": cut.position, "pvalue": onset.pvalue}
        records.append(found | {"divergence": size, "columns": [name], "how": how})


def chronicle_of(data: PreparedData, trees: TreeSource, independent: bool) -> Chronicle:
    """Rows without a time are left out."""
    rows, times = _in_order(data)
    moments = np.concatenate([[0], np.flatnonzero(times[1:] != times[:-1]) + 1, [len(rows)]])
    enough = f"There are {len(rows)} rows with a time, and this needs at least {2 * MIN_ROWS}; give more."
    require(len(rows) >= 2 * MIN_ROWS, enough)
    require(len(moments) > 2, f"Column {data.plan.time!r} holds one time; give {option('time')} one that moves on.")
    axes, is_table = len(data.space.axes()), np.array_equal(rows, np.arange(len(data.ids)))
    margins = [one if is_table else one.take(rows) for one in margins_of(compared_columns(data))]
    if has_tree := axes <= FEW_AXES or len(data.ids) ** 2 * axes <= MAX_WORK:
        positions = np.full(len(data.ids), -1, np.int32)
        positions[rows] = np.arange(len(rows))
        series = Series(margins, rows, data.points.__getitem__, moments, [edges_in_time(trees.tree(data), positions)])
    else:
        series = Series(margins, rows, lambda some: data.take(some).points, moments)
        trees.work = "built"
    if not has_tree or len(rows) <= DEEP_ROWS:
        some = thinned(0, len(series), DEEP_ROWS)
        deep = build_tree(series.points(rows[some]), min(LAYERS, (len(some) - 1) // 2))
        series = replace(series, graphs=[*series.graphs, edges_in_time(deep, some)])
    if not independent:
        subjects = as_levels(data.unit_columns[data.plan.group]).codes[rows] if data.plan.group else None
        days = np.flatnonzero(np.diff(times // 1, prepend=-np.inf)) if data.plan.time_kind == "dates" else None
        series = replace(series, inflation=inflation_of(series, days, subjects))
    return Chronicle(data, series, times)


def _in_order(data: PreparedData) -> tuple[np.ndarray, np.ndarray]:
    """The rows in time order, and their times. Within a moment the order is random, and the table's doesn't count."""
    if not data.plan.time:
        return np.arange(len(data.ids)), data.ids
    times = as_values(data.unit_columns[data.plan.time])
    rows = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
    require(np.isfinite(times[rows]).all(), f"Column {data.plan.time!r} holds an infinite time; filter it out.")
    if np.any(times[rows[1:]] == times[rows[:-1]]):
        contents = salted(data.contents[rows], times[rows].astype(np.float64).view(np.int64))
        mixed = rows[np.argsort(digest_keys(contents, data.plan.seed))]
        rows = mixed[np.argsort(times[mixed], kind="stable")]
    return rows, times[rows]
