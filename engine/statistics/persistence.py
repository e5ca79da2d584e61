"""How much more a column's sums vary than those of independent rows would, told apart from its changes.

Steps make a series look autocorrelated, and autocorrelation looks like steps. So both are fitted at once, and
Schwarz's criterion decides how many steps there are. What they leave is the column's memory.
"""

import math
from typing import NamedTuple

import numpy as np

from crossedge.runtime import parallel
from crossedge.statistics.margins import Inflation, plain_axes
from crossedge.statistics.sequences import autocorrelations, memories
from crossedge.statistics.series import RUNS, Series, column_sums, nearest, without_bursts
from crossedge.trees.compiled import inlined, kernel

MIN_RUNS, MIN_DAYS, FEW_STEPS, MAX_STEPS = 16, 24, 4, 40
LEVELS, MAX_LEVELS = 3, 20  # of a category: those that are always looked at, and the most
STEP_COST, LINE_COST = 1.05, 1.5  # of its place, times the logarithm of the number of runs; and of each height


class Line(NamedTuple):
    """One feature of one column."""

    column: int
    how: str
    level: int
    has_bursts: bool


def inflation_of(series: Series, days: np.ndarray | None, subjects: np.ndarray | None) -> list[Inflation]:
    """Each column's. It is 1 unless there is evidence of more, and otherwise rounded up.

    `days` are the positions at which days begin. Runs of whole days show how one day usually differs from the next.
    """
    grids = [series.moments]
    if days is not None and MIN_DAYS <= len(days) < len(series.moments) - 1:
        grids = [*grids[: len(days) < RUNS // 2], np.append(days, len(series))]  # few days show no slow wander
    found: dict[Line, float] = {}
    for cuts in grids:
        for line, value in _measured(series, np.unique(nearest(cuts, np.linspace(0, len(series), RUNS + 1)))).items():
            found[line] = max(found.get(line, 1.0), value)
    least = np.ones(len(series.margins)) if subjects is None else _by_subjects(series, subjects)
    found = {line: 2 ** (math.ceil(4 * math.log2(max(value, least[line.column]))) / 4) for line, value in found.items()}

    def of_column(at: int) -> Inflation:
        own = {line: value for line, value in found.items() if line.column == at}
        kinds = {line.how: value for line, value in own.items()}
        bursty = {line.level for line in own if line.has_bursts}
        levels = tuple((line.level, own[line]) for line in own if line.how == "levels" and line.level not in bursty)
        values = max([value for line, value in own.items() if line.how != "nulls"], default=float(least[at]))
        return Inflation(values, kinds.get("nulls", 1.0), kinds.get("heap"), levels)

    return [of_column(at) for at in range(len(series.margins))]


def _measured(series: Series, bounds: np.ndarray) -> dict[Line, float]:
    sizes, lines, totals, peaks = np.diff(bounds), [], [], []
    for at, sums in enumerate(parallel(lambda one: column_sums(one, bounds, Inflation()), series.margins)):
        for one in (one for one in sums if one.how in ("location", "spread", "levels", "nulls", "heap")):
            # A level's own memory shows only if its rows are spread over many runs.
            runs = np.sum(one.totals / sizes > 1e-12 + np.min(one.totals / sizes, axis=1, keepdims=True), axis=1)
            for own in np.flatnonzero((np.arange(len(runs)) < LEVELS) | (runs >= MIN_RUNS))[:MAX_LEVELS]:
                lines.append((at, one.how, int(one.levels[own])))
                totals.append(one.totals[own])
                peaks.append(one.peaks[own])
    if not lines or len(sizes) < MIN_RUNS:
        return {}
    tame = without_bursts(np.array(totals), np.array(peaks), np.ones(len(lines)))
    bursts = np.ptp(np.array(totals) - tame, axis=1) > 1e-9
    is_plain = np.array([how in ("location", "levels") for _, how, _ in lines])
    # Each run's total is scaled to a variance of 1, were the rows independent.
    found = _long_run_variances(tame * np.sqrt(len(series) / sizes), np.sqrt(sizes), is_plain)
    return {Line(*line, bool(own)): float(value) for line, own, value in zip(lines, bursts, found, strict=True)}


def _by_subjects(series: Series, subjects: np.ndarray) -> np.ndarray:
    """The inflation that the sums over each subject show. One that stays for long is on both sides of a cut."""
    subjects = np.where(subjects < 0, subjects.max() + 1 + np.arange(len(series)), subjects)
    sizes, inflation = np.bincount(subjects), np.ones(len(series.margins))
    times = np.arange(len(series)) / len(series)
    wander = times - (np.bincount(subjects, times) / sizes.clip(min=1))[subjects]
    axes, owners = plain_axes(series.margins, LEVELS)
    for axis, at in zip(axes.T, owners, strict=True):
        excess = np.sum(np.bincount(subjects, axis) ** 2) / len(series) - 1
        inflation[at] = max(inflation[at], 1 + excess * max(0.0, 1 - 1.1 * wander.var() / times.var()))
    return inflation


def _long_run_variances(scores: np.ndarray, roots: np.ndarray, is_plain: np.ndarray) -> np.ndarray:
    """`roots` are those of the runs' sizes. The lines that are `is_plain` are means, and not spreads or nulls."""
    runs, residuals = scores.shape[1], scores.copy()
    # Steps that several columns share show where those of no one column would.
    if (is_moving := autocorrelations(_levelled(scores, roots), 2)[:, 1] > runs**-0.5).sum() > 1:
        residuals[is_moving] = _without_steps(scores[is_moving], roots)
    for at in np.flatnonzero(autocorrelations(_levelled(residuals, roots), 2)[:, 1] > runs**-0.5):
        residuals[at] = _without_steps(residuals[[at]], roots)
    correlations = autocorrelations(_levelled(residuals, roots), runs // 2 + 1)
    first = correlations[:, 1] + (1 + 3 * correlations[:, 1].clip(min=0)) / runs  # the sample's runs low
    # The steps also took their share of the rows' own variance.
    within = 1 - np.sum(scores**2 - residuals**2, axis=1) / (roots @ roots)
    squares = residuals**2 / within.clip(min=0.1)[:, None]
    variances = np.average(squares, axis=1, weights=roots**2)
    errors = squares.std(axis=1) / (variances * runs**0.5 + 1e-9)  # of the variances, as a share of them
    limit = 1 + math.sqrt(1.2 * math.log(len(scores) + 2))  # which few independent columns reach
    is_lasting, is_wide = first > limit * runs**-0.5, variances > 1 + (limit + 1) * errors
    variances *= 1 + errors * (is_wide & ~is_lasting)
    # Columns may share a memory too faint to show in any one of them.
    shared = float(first[is_plain & ~is_lasting].mean()) if (count := np.sum(is_plain & ~is_lasting)) else 0.0
    shared *= shared * math.sqrt(count * runs) > 2
    cautious = first + 0.7 * np.sqrt((1 - first**2).clip(min=0) / runs)
    first = np.where(is_lasting, cautious, shared).clip(max=1 - 1 / runs)
    times = np.maximum((1 + first) / (1 - first), memories(correlations) * is_lasting)
    return np.where(is_lasting | is_wide | (first > 0), variances.clip(min=1) * times, 1.0)


def _without_steps(scores: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """The residuals from as many steps as pay for themselves beside an autoregression."""
    runs, fits = scores.shape[1], []
    # Columns that move together would count several times.
    values, vectors = np.linalg.eigh((steps := np.diff(_levelled(scores, roots))) @ steps.T / runs)
    used = slice(-max(1, min(runs // 8, np.count_nonzero(values > 0.02 * values[-1]))), None)
    white = (vectors[:, used] / np.sqrt(values[used] + 1e-9)).T @ scores
    order, cost = np.empty(runs - 1, np.int64), STEP_COST * math.log(runs) + LINE_COST * len(white)
    _merge(np.ascontiguousarray((white * roots).T), roots**2, np.arange(runs), np.empty(runs), order)
    for count in range(min(MAX_STEPS, runs // 6) + 1):
        residuals = _levelled(_residuals(white, roots, order[:count]), roots)
        before, after = residuals[:, :-1], residuals[:, 1:]
        slopes = (np.sum(before * after, axis=1) / (np.sum(before**2, axis=1) + 1e-9)).clip(0, 1)
        unexplained = np.sum((after - slopes[:, None] * before) ** 2, axis=1) + 1e-9
        # The steps of a wandering series differ in size, so its largest must do more to count as changes.
        fits.append(
            (runs / 2 * np.log(unexplained).sum() + cost * count * (1 + 6 * max(0, slopes.mean() - 0.7)), count)
        )
        if count > min(fits)[1] + 12:
            break

    def left_by(steps: np.ndarray) -> np.ndarray:
        residuals, squares = _residuals(scores, roots, steps), np.sum(_residuals(white, roots, steps) ** 2, axis=0)
        if roots.max() > 1:  # a step falls within a run, which then fits neither side
            residuals[:, steps - (squares[steps - 1] > squares[steps])] = 0
        return residuals * math.sqrt(runs / (runs - 2 * len(steps)))

    # Many steps are changes only if the rows between them look independent. Spells and walks leave no such noise.
    residuals = left_by(steps := order[: min(fits)[1]])
    within = 1 - np.sum(scores**2 - _residuals(scores, roots, steps) ** 2, axis=1) / (roots @ roots)
    is_noise = 0.4 < np.median(np.mean(residuals**2, axis=1) / within.clip(min=0.005)) < 2
    return residuals if is_noise else left_by(order[: min(fits[: FEW_STEPS + 1])[1]])


def _levelled(scores: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """As the runs' means, which a smooth series keeps smooth where runs differ in size. Very short runs count less."""
    return scores * np.minimum(1, 0.7 * np.median(roots) / roots)


def _residuals(scores: np.ndarray, roots: np.ndarray, steps: np.ndarray) -> np.ndarray:
    starts = np.sort(np.append(0, steps))
    means = np.add.reduceat(scores * roots, starts, axis=1) / np.add.reduceat(roots**2, starts)
    return scores - roots * np.repeat(means, np.diff(starts, append=len(roots)), axis=1)


@inlined
def _cost_of_joining(totals: np.ndarray, sizes: np.ndarray, a: int, b: int) -> float:
    cost = 0.0
    for line in range(totals.shape[1]):
        cost += (totals[a, line] / sizes[a] - totals[b, line] / sizes[b]) ** 2
    return cost * sizes[a] * sizes[b] / (sizes[a] + sizes[b])


@kernel
def _merge(totals: np.ndarray, sizes: np.ndarray, starts: np.ndarray, costs: np.ndarray, order: np.ndarray) -> None:
    """Join the two neighbouring stretches that are most alike, until one is left. The last step to go comes first."""
    for at in range(len(order)):
        costs[at] = _cost_of_joining(totals, sizes, at, at + 1)
    for left in range(len(order), 0, -1):
        best = 0
        for at in range(left):
            best = at if costs[at] < costs[best] else best
        order[left - 1] = gone = starts[best + 1]
        sizes[starts[best]] += sizes[gone]
        for line in range(totals.shape[1]):
            totals[starts[best], line] += totals[gone, line]
        for at in range(best + 1, left):
            starts[at], costs[at] = starts[at + 1], costs[at + 1]
        for at in range(max(0, best - 1), min(best + 1, left - 1)):
            costs[at] = _cost_of_joining(totals, sizes, starts[at], starts[at + 1])
