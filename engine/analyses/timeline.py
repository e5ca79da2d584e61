"""The timeline of `changes`: each period against a reference, as a whole and column by column."""

import numpy as np

from crossedge.analyses.chronicle import Chronicle
from crossedge.analyses.differences import compared_columns
from crossedge.analyses.sources import Checkpoints
from crossedge.errors import option, require
from crossedge.heldout.boundary import divergence_of
from crossedge.options import Record
from crossedge.prepare.times import CALENDAR, period_starts
from crossedge.runtime import parallel
from crossedge.statistics.edgetests import holm
from crossedge.statistics.scan import MIN_ROWS, scan
from crossedge.statistics.series import column_divergences
from crossedge.trees.digests import column_digests

MAX_PERIODS, FEW_PERIODS = 2000, 64  # the last is the most that `auto` makes
STRIPS, MAX_DRAWN = 80, 30  # the heat map's, across and down


def periods(chronicle: Chronicle, every: str) -> tuple[np.ndarray, np.ndarray, str]:
    """The position and the time at which each period starts, and what `auto` stands for."""
    series, times, has_dates = chronicle.series, chronicle.times, chronicle.data.plan.time_kind == "dates"
    moments = series.moments[:-1]
    if every == "auto":
        most = max(2, min(FEW_PERIODS, len(series) // 40))
        counts = ((one, len(np.unique(period_starts(times[moments], one)))) for one in CALENDAR if has_dates)
        every = next((one for one, count in counts if most / 8 < count <= most), str(-(-len(series) // most)))
    if every in CALENDAR:
        cause = f"{option('every', every)} needs a {option('time')} column of dates"
        require(has_dates, f"{cause}; give one, or a number of rows for each period.")
        starts, firsts = np.unique(period_starts(times[moments], every), return_index=True)
        positions = moments[firsts]
    else:  # a period runs on to the end of its last moment
        positions = np.unique(series.moments[series.moments.searchsorted(np.arange(0, len(series), int(every)))])
        starts = times[positions := positions[positions < len(series)]]
    counted = f"{option('every', every)} makes {len(positions):,} period"
    require(len(positions) <= MAX_PERIODS, f"{counted}s, above the limit of {MAX_PERIODS:,}; give longer ones.")
    require(len(positions) > 1, f"{counted}, which leaves nothing to compare; give shorter ones.")
    return positions, starts, every


def timeline(
    chronicle: Chronicle,
    positions: np.ndarray,
    starts: np.ndarray,
    reference: np.ndarray,
    changes: list[Record],
    checkpoints: Checkpoints,
) -> list[Record]:
    """`reference` marks rows in time order. A period is compared by those of its rows that aren't marked."""
    series, seed, names = chronicle.series, chronicle.data.plan.seed, list(compared_columns(chronicle.data))
    base, stops = np.flatnonzero(reference), np.append(positions[1:], len(series))
    own = [start + np.flatnonzero(~reference[start:stop]) for start, stop in zip(positions, stops, strict=True)]
    tested = [at for at, rows in enumerate(own) if len(rows) >= MIN_ROWS]

    def step(number: int) -> list[float]:
        pair = series.pair(base, own[number >> 20])
        pvalue = scan(pair, 0.05, seed).pvalue
        moved = [one for one in chronicle.moved(pair) if one["adjusted_pvalue"] <= 0.05] if pvalue <= 0.05 else []
        return [divergence_of(pair, seed), pvalue, *(names.index(one["column"]) for one in moved)]

    found: dict[int, list[float]] = {}
    if tested:
        # A step's number holds the period's, and a digest of its rows. So a period that hasn't changed is found stored.
        contents, space = chronicle.data.contents[series.rows], chronicle.data.space
        digests = [int(column_digests([contents[rows], np.arange(len(rows))]).sum()) for rows in (base, *own)]
        key = [digests[0], names, space.scale, space.metric, space.fitted, space.map, series.inflations(), seed]
        numbers = [at << 20 | digests[at + 1] % 2**20 for at in tested]
        found = dict(zip(tested, checkpoints.each(key, numbers, step, "Comparing periods"), strict=True))
    for change in changes[-1:] if tested else ():
        # The scan has the whole series to judge a fault by, where a period has only the reference.
        divergence, pvalue = found[tested[-1]][:2]
        if (
            change["point"] >= positions[tested[-1]]
            and divergence > change["divergence"] / 2
            and pvalue > change["pvalue"]
        ):
            found[tested[-1]] = [divergence, change["pvalue"], *map(names.index, change["columns"])]
    # The newest period has half of the level to itself, so that monitoring keeps its power as the history grows.
    pvalues = np.array([values[1] for values in found.values()]) * min(2, len(found))
    adjusted = dict(zip(found, np.append(holm(pvalues[:-1]), pvalues[-1:].clip(max=1)).tolist(), strict=True))
    records = []
    for at, (start, end) in enumerate(zip(*map(chronicle.written, (starts, chronicle.times[stops - 1])), strict=True)):
        record: Record = {"start": start, "end": end, "rows": int(stops[at] - positions[at])}
        record |= {"is_reference": not len(own[at]), "divergence": None, "pvalue": None, "adjusted_pvalue": None}
        if values := found.get(at):
            record |= {"divergence": values[0], "pvalue": values[1], "adjusted_pvalue": adjusted[at]}
        is_different = values and adjusted[at] <= 0.05
        records.append(record | {"columns": [names[int(one)] for one in found[at][2:]] if is_different else []})
    return records


def heat_map(chronicle: Chronicle, positions: np.ndarray | None, reference: np.ndarray, first: list[str]) -> Record:
    """The columns that moved most, `first` among them, by period; or without periods, by short stretches."""
    series = chronicle.series
    if positions is None:
        even = np.linspace(0, len(series), max(2, min(STRIPS, len(series) // 30)), endpoint=False)
        positions = np.unique(series.nearest_moments(even).clip(max=series.moments[-2]))
    bounds, names = np.append(positions, len(series)), list(compared_columns(chronicle.data))
    values = np.array(parallel(lambda one: column_divergences(one, bounds, reference), series.margins))
    order = np.lexsort((-values.max(axis=1), ~np.isin(names, first)))[:MAX_DRAWN]
    order = order[np.argsort(-values[order].max(axis=1), kind="stable")]
    edges = chronicle.written(chronicle.times[bounds.clip(max=len(series) - 1)])
    return {"columns": [names[at] for at in order], "edges": edges, "values": values[order].round(3).tolist()}
