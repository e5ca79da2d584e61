"""Whether some window of a series differs from the rest, in any view.

A feature's sum over a window is a difference of two cumulative sums, and so is a graph's count of edges within it
(Chen and Zhang 2015; Chu and Chen 2019). Each view's greatest statistic is ranked among those of the runs in random
order, and the views are combined by Σ weight/p, as in the `auto` test.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from crossedge.runtime import parallel
from crossedge.statistics.series import Series, Sums, column_sums, joint_sums, nearest, without_bursts
from crossedge.trees.compiled import kernel

MIN_ROWS = 5  # on each side of a change
BATCHES, ENOUGH, DECISIVE = (32, 64, 160, 512), 6, 20  # of orders; those that outdo the true one; and a claim
LENGTHS = np.array([1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128])  # of episodes, in runs
# The weights of a view's strongest feature, and of all its features together.
WEIGHTS = {
    "location": (4, 4),
    "levels": (2.5, 1),
    "nulls": (2, 0.3),
    "spread": (1.5, 1),
    "shape": (0.7, 0.7),
    "value": (1, 0.2),
    "heap": (0.5, 0.1),
    "correlations": (1, 1),
    "direction": (0.3, 1.5),
    "dense": (0.5, 0.7),
    "kernels": (0.1, 1),
    "radius": (0.3, 0.3),
    "degrees": (0.2, 0.2),
}
GRAPH_WEIGHT = 1.2
# Short windows are noisier than long ones, so each kind is ranked apart: those that reach an end and are long or short,
# and long, middling and short episodes.
KIND_WEIGHTS = np.array([0.55, 0.1, 0.19, 0.09, 0.07])


class Cut(NamedTuple):
    position: int  # of the first row after a change
    low: int  # the range that it may be in
    high: int

    def moved(self, offset: int) -> Cut:
        return Cut(*(one + offset for one in self))


class Scan(NamedTuple):
    pvalue: float
    cuts: list[Cut]  # one, or both ends of an episode; none if the p-value is above the level


class View(NamedTuple):
    weights: tuple[float, ...]
    # From windows and orders to lines × windows × orders. Without orders, of the true one.
    statistics: Callable[[np.ndarray, np.ndarray | None], np.ndarray]


def scan(series: Series, level: float, seed: int, episodes: bool = True) -> Scan:
    """Orders are drawn until it is clear whether the p-value is below the level."""
    bounds = series.runs()
    allowed = np.flatnonzero(np.isin(bounds, series.moments))
    windows, kinds = _windows(bounds, allowed, episodes)
    if not len(kinds) or not (views := list(_views(series, bounds))):
        return Scan(1.0, [])
    used, firsts = np.unique(kinds, return_index=True)
    weights = np.outer([weight for view in views for weight in view.weights], KIND_WEIGHTS[used])
    weights, rng = np.log(weights / weights.sum())[..., None], np.random.default_rng(seed)

    def greatest(orders: np.ndarray) -> np.ndarray:
        lines = parallel(lambda view: np.maximum.reduceat(view.statistics(windows, orders), firsts, axis=1), views)
        return np.concatenate(lines)

    observed = np.concatenate([view.statistics(windows, None) for view in views])
    maxima = np.maximum.reduceat(observed, firsts, axis=1)
    for batch in BATCHES:
        orders = rng.permuted(np.tile(np.arange(len(bounds) - 1, dtype=np.uint32)[:, None], batch), axis=0)
        maxima = np.concatenate([maxima, greatest(orders)], axis=2)
        middles, scales = _tails(maxima)
        claims = ((maxima - middles) / scales).clip(min=0) + math.log(2) + weights
        total, best = np.logaddexp.reduce(claims.reshape(-1, maxima.shape[2])), float(claims[..., 0].max())
        pvalue = (outdone := int(np.sum(total >= total[0] - 1e-6))) / len(total)
        if outdone == 1:  # beyond every order, the views' own tails speak, by Bonferroni's bound
            pvalue = min(pvalue, math.exp(-best))
        is_clear = best > DECISIVE if outdone == 1 else outdone >= ENOUGH and pvalue > 2 * level
        if is_clear or (len(total) > 200 and not level < pvalue < ENOUGH / len(total)):
            break
    if pvalue > level:
        return Scan(pvalue, [])
    kind = used.searchsorted(kinds)
    claims = (observed - middles[:, kind]) / scales[:, kind] + weights[:, kind]
    line, window = np.unravel_index(claims.argmax(), claims.shape[:2])
    view, own = [(view, at) for view in views for at in range(len(view.weights))][line]
    slack = 6 * float(scales[line, kind[window], 0])
    return Scan(
        pvalue, _cuts(lambda one: view.statistics(one, None)[own, :, 0], windows[:, window], bounds, allowed, slack)
    )


def _tails(maxima: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median of each line's maxima, and the scale of an exponential tail above it, which no one value can bend."""
    ordered, count = np.sort(maxima, axis=2).astype(np.float64), maxima.shape[2]
    middle, far, second = (ordered[..., [at]] for at in (count // 2, -count // 10, -2))
    scales = np.maximum((far - middle) / math.log(5), (second - middle) / math.log(count / 3))
    return middle, np.maximum(scales, 0.04 * np.abs(middle) + 0.2)  # rare features take few values


def _windows(bounds: np.ndarray, allowed: np.ndarray, episodes: bool) -> tuple[np.ndarray, np.ndarray]:
    """Their first and last bounds, which are among those `allowed`, and their kinds, in order."""
    runs = len(bounds) - 1
    ends = [np.array([0 * allowed, allowed])]
    for length in LENGTHS[runs / 2 >= LENGTHS] if episodes else ():
        starts = np.arange(1, runs - length, -(-length // 3))
        inner = nearest(allowed, np.array([starts, starts + length]))
        ends.append(inner[:, inner[1] < runs])
    start, stop = np.divmod(np.unique(np.hstack(ends).T @ [runs + 1, 1]), runs + 1)
    rows = bounds[stop] - bounds[start]
    is_usable = (np.minimum(rows, bounds[-1] - bounds[stop]) >= MIN_ROWS) & ((start == 0) | (bounds[start] >= MIN_ROWS))
    lengths = np.minimum(stop - start, runs - stop + start)
    kinds = np.where(start == 0, lengths < runs / 16, np.where(lengths >= runs / 16, 2, np.where(lengths >= 4, 3, 4)))
    order = np.flatnonzero(is_usable)[np.argsort(kinds[is_usable], kind="stable")]
    return np.array([start[order], stop[order]]), kinds[order]


def _cuts(
    statistics: Callable[[np.ndarray], np.ndarray],
    window: np.ndarray,
    bounds: np.ndarray,
    allowed: np.ndarray,
    slack: float,
) -> list[Cut]:
    """Move each end of the best window to where it does best. An end that is near the series' own may be no change."""
    ends, cuts = window.copy(), {}
    for side in (0, 1, 0) if window[0] else (1,):
        rows, other = bounds[allowed], bounds[ends[1 - side]]
        is_usable = (np.minimum(rows, bounds[-1] - rows) >= MIN_ROWS) & ((rows - other) * (2 * side - 1) >= MIN_ROWS)
        tried = np.repeat(ends[:, None], is_usable.sum(), axis=1)
        tried[side] = allowed[is_usable]
        profile = statistics(tried)
        ends[side], near = tried[side, profile.argmax()], tried[side, profile >= profile.max() - slack]
        # The change may lie within the next run, unless that is within a moment.
        low, high = (at + step * (at + step in allowed) for at, step in ((near[0], -1), (near[-1], 1)))
        cuts[side] = Cut(*bounds[[ends[side], low, high]].tolist())
    outside = ends[0], len(bounds) - 1 - ends[1]
    is_episode = min(outside) >= (ends[1] - ends[0]) / 2
    return [cuts[0], cuts[1]] if is_episode else [cuts[int(not window[0] or outside[1] > outside[0])]]


def _views(series: Series, bounds: np.ndarray) -> Iterator[View]:
    columns = zip(series.margins, series.inflations(), strict=True)
    tasks = [partial(joint_sums, series, bounds)]
    tasks += [partial(column_sums, margin, bounds, own) for margin, own in columns]
    sums = [one for found in parallel(lambda task: task(), tasks) for one in found]
    runs, inflation = len(bounds) - 1, series.most_inflation()
    run = np.repeat(np.arange(runs, dtype=np.int32), np.diff(bounds))
    for edges in series.graphs if runs > 8 else ():
        counts = np.bincount(run[edges[0]] * runs + run[edges[1]], minlength=runs**2).reshape(runs, runs)
        counts, degrees = counts + counts.T, np.bincount(edges.ravel(), minlength=len(series))
        if spread := degrees.std() * len(series) ** 0.5:
            totals, peak = np.bincount(run, degrees - degrees.mean()) / spread, np.ptp(degrees) / spread
            sums.append(Sums("degrees", totals[None], np.array([peak]), np.array([inflation])))
            yield _graph_view(counts, inflation, inflation * runs / len(series))
    for how, weights in WEIGHTS.items():
        if own := [one[1:4] for one in sums if one.how == how]:
            yield _feature_view(weights, *map(np.concatenate, zip(*own, strict=True)))


def _feature_view(weights: tuple[float, ...], totals: np.ndarray, peaks: np.ndarray, inflation: np.ndarray) -> View:
    """No order of the runs would hide a burst within one or two, so those in random order have theirs drawn in."""
    tame = without_bursts(totals, peaks, inflation)
    variances = np.sum(tame**2, axis=1).clip(min=0.5)  # a balanced design's runs hardly vary
    null = np.ascontiguousarray(tame / np.sqrt(variances)[:, None], np.float32)
    true = totals / np.sqrt(np.maximum(variances, inflation * (inflation > 1)))[:, None]
    true, runs = np.ascontiguousarray(true - true.mean(axis=1, keepdims=True), np.float32), totals.shape[1]

    def statistics(windows: np.ndarray, orders: np.ndarray | None) -> np.ndarray:
        values, orders = (true, np.arange(runs, dtype=np.uint32)[:, None]) if orders is None else (null, orders)
        found = np.zeros((2, windows.shape[1], orders.shape[1]), np.float32)
        running = np.zeros((runs + 1, orders.shape[1]), np.float32)
        _window_squares(values, orders, np.ascontiguousarray(windows, np.uint32), running, found[0], found[1])
        shares = (windows[1] - windows[0]) / runs
        return found / (shares * (1 - shares)).astype(np.float32)[:, None]

    return View(weights, statistics)


@kernel
def _window_squares(
    totals: np.ndarray,
    orders: np.ndarray,
    windows: np.ndarray,
    running: np.ndarray,
    most: np.ndarray,
    added: np.ndarray,
) -> None:
    """For each window and order, the greatest square of a feature's sum, and the total of those squares."""
    for feature in range(len(totals)):
        for run in range(len(orders)):
            for order in range(orders.shape[1]):
                running[run + 1, order] = running[run, order] + totals[feature, orders[run, order]]
        for window in range(windows.shape[1]):
            start, stop = windows[0, window], windows[1, window]
            for order in range(orders.shape[1]):
                square = (running[stop, order] - running[start, order]) ** 2
                most[window, order] = square if square > most[window, order] else most[window, order]
                added[window, order] += square


def _graph_view(counts: np.ndarray, inflation: float, memory: float) -> View:
    """The weighted edge count. Edges between runs that are within a few `memory` of each other don't count."""
    runs = len(counts)
    apart = np.abs(np.arange(runs)[:, None] - np.arange(runs)) > (math.ceil(2 * memory) if inflation > 1 else 0)
    degrees = np.sum(counts * apart, axis=1)
    by_chance = np.outer(degrees, degrees) * apart
    excess = counts * apart - by_chance * (degrees.sum() / (by_chance.sum() or 1))
    excess = (excess / (np.sqrt(2 * np.sum(excess**2)) or 1)).astype(np.float32)
    # The runs' own variation has the rest of the inflation.
    doubt = max(1.0, min(inflation, 2 * memory)) if inflation > 1 else 1.0

    def statistics(windows: np.ndarray, orders: np.ndarray | None) -> np.ndarray:
        lines = np.arange(runs, dtype=np.uint32)[None] if orders is None else np.ascontiguousarray(orders.T)
        found, running = (
            np.empty((len(lines), windows.shape[1]), np.float32),
            np.zeros((runs + 1, runs + 1), np.float32),
        )
        _window_edges(excess, lines, np.ascontiguousarray(windows, np.uint32), running, found)
        shares = (windows[1] - windows[0]) / runs
        return (found / (shares * (1 - shares) * (doubt if orders is None else 1)).astype(np.float32)).T[None]

    return View((GRAPH_WEIGHT,), statistics)


@kernel
def _window_edges(
    excess: np.ndarray, orders: np.ndarray, windows: np.ndarray, running: np.ndarray, found: np.ndarray
) -> None:
    """`running[b, a]` comes to hold the sum over the pairs of runs from a up to b."""
    for at in range(len(orders)):
        order = orders[at]
        for last in range(len(order)):
            line, total = excess[order[last]], np.float32(0)
            for first in range(last - 1, -1, -1):
                total += line[order[first]]
                running[last + 1, first] = running[last, first] + total
        for window in range(windows.shape[1]):
            found[at, window] = 2 * running[windows[1, window], windows[0, window]]
