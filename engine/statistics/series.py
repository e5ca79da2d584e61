"""Rows in time order, and the sums of the `auto` test's features over short runs of them, which a scan adds up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from crossedge.statistics.features import kernel_features, whitened
from crossedge.statistics.margins import (
    BINS,
    MAX_VALUES,
    MIN_LEVEL_ROWS,
    MOMENTS,
    Inflation,
    Margin,
    mid_scores,
    moment_basis,
    plain_axes,
)
from crossedge.trees.tree import Tree

RUNS = 256
SAMPLE, MAX_LEVELS = 4096, 128  # rows that set a column's bins; and levels that are followed one by one
JOINT_ROWS, JOINT_VALUES, MAX_PAIRED, LANDMARKS = 8000, 1_500_000, 40, 64
_QUANTILES = ndtr(np.linspace(-3.5, 3.5, 41))


class Sums(NamedTuple):
    """Features of one kind, each with a mean of 0 and a variance of 1 over the rows."""

    how: str  # what they see
    totals: np.ndarray  # features × runs, over the root of the number of rows
    peaks: np.ndarray  # the most that a row, or a clump of rows, adds to each feature's total
    inflation: np.ndarray  # of each feature
    levels: np.ndarray = np.empty(0)  # that a category's features stand for


@dataclass(frozen=True)
class Series:
    margins: Sequence[Margin]
    rows: np.ndarray  # where each row stands in the table
    points: Callable[[np.ndarray], np.ndarray]  # the coordinates of some rows of the table
    moments: np.ndarray  # the positions at which the time moves on, from 0 to the number of rows
    graphs: Sequence[np.ndarray] = ()  # each 2 × edges, between positions
    inflation: Sequence[Inflation] = ()  # of each column; empty if the rows are independent

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, start: int, stop: int) -> Self:
        """A stretch that begins and ends with a moment."""
        moments = self.moments[self.moments.searchsorted(start) : self.moments.searchsorted(stop, "right")] - start
        graphs = [one[:, (one[0] >= start) & (one[1] < stop)] - start for one in self.graphs]
        margins = [one.take(slice(start, stop)) for one in self.margins]
        return replace(self, margins=margins, rows=self.rows[start:stop], moments=moments, graphs=graphs)

    def take(self, positions: np.ndarray) -> Self:
        """Some whole moments, closed up."""
        new = np.full(len(self) + 1, -1, np.int32)
        new[positions], new[-1] = np.arange(len(positions)), len(positions)
        graphs = [ends[:, ends.min(axis=0) >= 0] for ends in (new[one] for one in self.graphs)]
        margins, moments = [one.take(positions) for one in self.margins], new[self.moments]
        return replace(self, margins=margins, rows=self.rows[positions], moments=moments[moments >= 0], graphs=graphs)

    def pair(self, first: np.ndarray, second: np.ndarray) -> Self:
        """Two sets of positions, as a series of two moments."""
        both = np.append(first, second)
        margins, moments = [one.take(both) for one in self.margins], np.array([0, len(first), len(both)])
        return replace(self, margins=margins, rows=self.rows[both], moments=moments, graphs=())

    def parted(self, position: int) -> Self:
        """As two moments."""
        return replace(self, moments=np.array([0, position, len(self)]))

    def only(self, columns: Sequence[int], position: int) -> Series:
        """Some columns, whose normal scores are then the coordinates. One that changes heap there is just its heap."""
        margins, inflations, sides = [], [], np.arange(len(self)) >= position
        for margin, own in ((self.margins[at], self.inflations()[at]) for at in columns):
            if own.heap and changes_heap(margin, sides):
                margin, own = Margin(_heaps(margin).astype(np.int64), True), Inflation(own.heap)
            margins.append(margin)
            inflations.append(own)

        def points(rows: np.ndarray) -> np.ndarray:
            return np.column_stack([plain_axes([one.take(rows) for one in margins], 40)[0], np.zeros(len(rows))])

        return Series(margins, np.arange(len(self)), points, self.moments, (), inflations)

    def inflations(self, share: float = 1.0) -> list[Inflation]:
        """Those among an evenly spread share of the rows."""
        return [one.thinned(share) for one in self.inflation] or [Inflation()] * len(self.margins)

    def most_inflation(self, share: float = 1.0) -> float:
        return max(max(one.values, one.nulls) for one in self.inflations(share))

    def nearest_moments(self, positions: np.ndarray) -> np.ndarray:
        return nearest(self.moments, positions)

    def runs(self) -> np.ndarray:
        """The bounds of runs of about equal length. They part a moment only if it is longer than a run."""
        even = np.linspace(0, len(self), min(RUNS, len(self)) + 1)
        snapped = self.nearest_moments(even)
        return np.unique(np.where(np.abs(snapped - even) <= 0.6 * even[1], snapped, even.round())).astype(np.int64)


def nearest(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    after = ordered.searchsorted(values).clip(1, len(ordered) - 1)
    return np.where(values - ordered[after - 1] <= ordered[after] - values, ordered[after - 1], ordered[after])


def thinned(start: int, stop: int, limit: int) -> np.ndarray:
    """At most so many positions, one from each of as many equal stretches. Equal steps could fall in with a cycle."""
    if stop - start <= limit:
        return np.arange(start, stop)
    bounds = np.arange(limit + 1) * (stop - start) // limit
    return start + np.random.default_rng(0).integers(bounds[:-1], bounds[1:])


def edges_in_time(tree: Tree, positions: np.ndarray) -> np.ndarray:
    """The edges between the rows' positions, the earlier first. A row at −1 has no position, and loses its edges.

    A point's copies form a chain in random order, and each edge ends on any one of them.
    """
    order, rng = np.argsort(positions), np.random.default_rng(0)
    if tree.points == len(positions):
        ends = positions[tree.first_rows][np.array([tree.first, tree.second])]
    else:
        order = order[rng.permutation(len(order))]
        order = order[np.argsort(tree.point[order], kind="stable")]
        # Sorted, so that the draws don't depend on how the tree was got.
        keys = np.sort(np.minimum(tree.first, tree.second).astype(np.int64) << 32 | np.maximum(tree.first, tree.second))
        points = np.array([keys >> 32, keys & 0xFFFFFFFF])
        links = np.flatnonzero(np.diff(tree.point[order]) == 0)
        drawn = (tree.copies.cumsum() - tree.copies)[points] + rng.integers(tree.copies[points])
        ends = positions[order[np.hstack([drawn, [links, links + 1]])]]
    ends = np.array([ends.min(axis=0), ends.max(axis=0)], np.int32)
    return ends[:, ends[0] >= 0]


class Coded(NamedTuple):
    """A column as levels or narrow bins."""

    codes: np.ndarray
    null: int  # the code of a null, which is the last
    singles: np.ndarray  # of a number, the codes that hold one value; of a category, the level of each code
    gap: int = 0  # the first code above the `widest_gap`


def coded(margin: Margin) -> Coded:
    values = margin.values
    if margin.is_category:
        counts = np.bincount(values + 1, minlength=2)[1:]
        common = np.argsort(-counts, kind="stable")[: min(MAX_LEVELS, np.count_nonzero(counts >= MIN_LEVEL_ROWS))]
        place = np.append(np.full(len(counts), len(common)), len(common) + 1)
        place[common] = np.arange(len(common))
        return Coded(place[values], len(common) + 1, np.append(common, -1))
    sample = _sample(values)
    starts = np.flatnonzero(np.append(True, sample[1:] != sample[:-1]))[: len(sample)]
    counts = np.diff(starts, append=len(sample))
    often = np.argsort(-counts, kind="stable")[: min(MAX_VALUES, np.count_nonzero(counts >= MIN_LEVEL_ROWS))]
    common, gap = sample[starts[often]], widest_gap(sample)
    spaced = sample[(_QUANTILES * len(sample)).astype(np.int64)] if len(sample) else sample
    edges = np.unique(np.concatenate([spaced, common, np.nextafter(common, np.inf), [gap, np.inf]]))
    singles, above = edges.searchsorted(common, "right"), int(edges.searchsorted(gap, "right"))
    return Coded(edges.searchsorted(values, "right"), len(edges), singles, above)


def _sample(values: np.ndarray) -> np.ndarray:
    sample = np.sort(values[thinned(0, len(values), SAMPLE)].astype(np.float64))
    return sample[~np.isnan(sample)]


def widest_gap(ordered: np.ndarray) -> float:
    """A value between two far-apart heaps, or else infinity. A change of unit leaves them, and ranks hide them."""
    if len(ordered) < 50:
        return np.inf
    at = 4 + int(np.diff(np.arcsinh(ordered[4:-4] * 1e3)).argmax())
    # A heap of one value, as a sentinel makes, is judged by the other's width.
    widths = [width for width in (ordered[at] - ordered[2], ordered[-3] - ordered[at + 1]) if width]
    is_wide = ordered[at + 1] - ordered[at] > max(3 * min(widths, default=np.inf), max(widths, default=0) / 10)
    return float(ordered[at] / 2 + ordered[at + 1] / 2) if is_wide else np.inf


def _heaps(margin: Margin) -> np.ndarray:
    return margin.values >= widest_gap(_sample(margin.values))


def changes_heap(margin: Margin, labels: np.ndarray) -> int:
    """1 if a column's rows of the second label are in a higher heap than nearly all the first's, −1 if in a lower."""
    is_above = _heaps(margin)
    return int((is_above[labels == 1].mean() - is_above[labels == 0].mean()) / 0.6)


def histogram(codes: np.ndarray, null: int, bounds: np.ndarray) -> np.ndarray:
    """Codes × runs."""
    cells = np.repeat(np.arange(len(bounds) - 1) * (null + 1), np.diff(bounds)) + codes
    return np.bincount(cells, minlength=(len(bounds) - 1) * (null + 1)).reshape(-1, null + 1).T


def column_sums(margin: Margin, bounds: np.ndarray, inflation: Inflation) -> list[Sums]:
    """A column's features, over the runs with these bounds. A null counts as typical in all but its own."""
    codes, null, singles, gap = coded(margin)
    table = histogram(codes, null, bounds)
    counts, every = table.sum(axis=1), np.arange(null + 1)
    present = counts * (every < null)
    features = {"levels": every[:-1, None] == every} if margin.is_category else {}
    if not margin.is_category and (distinct := np.count_nonzero(present)) > 1:
        basis = moment_basis(mid_scores(present), present).T
        features = {"location": basis[:1], "spread": basis[1:2], "shape": basis[2:]}
        features |= {"value": singles[:, None] == every, "heap": (every >= gap)[None]}
        if distinct > len(MOMENTS) + 1:
            bins = (present.cumsum() - present / 2) * BINS // present.sum()
            features["shape"] = np.vstack([basis[2:], bins == np.arange(BINS)[:, None]])
    features["nulls"] = (every == null)[None]
    found = []
    for how, lines in features.items():
        among = counts if how == "nulls" else present
        centred = (lines - (lines @ among / max(1, among.sum()))[:, None]) * (among > 0)
        norms = np.sqrt(centred**2 @ among)
        if len(used := np.flatnonzero(norms > 1e-6)):
            scaled, levels = centred[used] / norms[used, None], singles[used] if how == "levels" else used
            own = np.array([inflation.of(how, level) for level in levels.tolist()])
            clump = together(inflation.values) if how in ("levels", "value", "shape") else 1
            found.append(Sums(how, scaled @ table, np.abs(scaled).max(axis=1) * clump, own, levels))
    return found


def together(inflation: float) -> float:
    """How many rows may come alike, as in a group's booking. Such clumps differ in size, and this allows for that."""
    return 2 * inflation - 1


def column_divergences(margin: Margin, bounds: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """One column's divergence between each run and the marked rows, from a few wide bins, less what chance adds."""
    codes, null, *_ = coded(margin)
    if not margin.is_category:
        present = np.bincount(codes, minlength=null + 1)[:null]
        codes = np.append((present.cumsum() - present / 2) * 10 // (present.sum() + 1), null := 10).astype(int)[codes]
    own, other = histogram(codes, null, bounds), np.bincount(codes[reference], minlength=null + 1)[:, None]
    p, q = own / own.sum(axis=0), other / other.sum()
    by_chance = p * (1 - p) / (own.sum(axis=0) - 1).clip(min=1) + q * (1 - q) / (other.sum() - 1)
    return np.sum(((p - q) ** 2 - by_chance) / (2 * (p + q)).clip(min=1e-12), axis=0).clip(0, 1)


def joint_sums(series: Series, bounds: np.ndarray) -> list[Sums]:
    """The features of several columns at once, from as many rows as are quick."""
    width = min(len(series.margins), MAX_PAIRED)
    some = thinned(0, len(series), min(JOINT_ROWS, 2 * JOINT_VALUES // width**2))
    points = series.points(series.rows[some]).astype(np.float64)
    axes, owners = plain_axes([one.take(some) for one in series.margins[:MAX_PAIRED]], levels=3)
    a, b = np.nonzero(owners[:MAX_PAIRED, None] < owners[:MAX_PAIRED])
    mixed = np.random.default_rng(0).permutation(len(some))  # the first rows are the landmarks
    narrow, wide = (one[np.argsort(mixed)] for one in kernel_features(points[mixed], LANDMARKS, (0.03, 0.3)))
    white = whitened(axes if axes.size else points)
    features = {"correlations": axes[:, a] * axes[:, b], "direction": white, "dense": narrow, "kernels": wide}
    features["radius"] = np.log1p(np.sum(white**2, axis=1, keepdims=True))
    inflation, ends, found = series.most_inflation(len(some) / len(series)), some.searchsorted(bounds), []
    for how, matrix in features.items():
        matrix -= matrix.mean(axis=0, dtype=np.float64).astype(np.float32)
        norms = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
        if (varies := norms > 1e-3).any():
            totals = np.add.reduceat(matrix, ends[:-1].clip(max=len(some) - 1)) * (np.diff(ends) > 0)[:, None]
            peaks = np.maximum(matrix.max(axis=0), -matrix.min(axis=0))[varies] / norms[varies] * together(inflation)
            found.append(Sums(how, (totals[:, varies] / norms[varies]).T, peaks, np.full(len(peaks), inflation)))
    return found


def without_bursts(totals: np.ndarray, peaks: np.ndarray, inflation: np.ndarray) -> np.ndarray:
    """Each feature's totals, with any drawn in that lies far beyond both the other runs and what a few rows can add."""
    deviations = totals - np.median(totals, axis=1, keepdims=True)
    usual = np.maximum(np.quantile(np.abs(deviations), 0.9, axis=1), 1.5 / np.sqrt(totals.shape[1]))
    limits = (usual * np.where(inflation > 1, 6, 3.3) + 5 * peaks)[:, None]
    tame = deviations.clip(-limits, limits)
    return tame - tame.mean(axis=1, keepdims=True)
