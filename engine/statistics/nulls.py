"""One set of relabellings, under which any number of statistics can be scored at once.

Rows are first summed into at most a few thousand cells, so the cost of a relabelling doesn't grow with the table.
Every array of scores has a line for the true labels, followed by one for each relabelling.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from crossedge.statistics import between
from crossedge.statistics.units import Units
from crossedge.trees.tree import Tree

CELLS, MAX_CELLS, MIN_CELLS = 1000, 4000, 30  # the last is for each class
MAX_SKEW, MIN_ROWS = 10, 1500  # a class is thinned to this many times the second largest, but not below so many rows


class Null(ABC):
    rows: np.ndarray  # those that are used, in an order in which any `first` few are a fair sample
    cell: np.ndarray  # of each of them
    cells: int
    classes: int
    least_pvalue: float  # one over the number of relabellings that exist

    def first(self, limit: int) -> int:
        """How many of the rows to use, for at most about so many."""
        return min(limit, len(self.rows))

    def totals(self, features: np.ndarray) -> np.ndarray:
        """Cells × features: the centred sums of features of the first rows."""
        count = len(features)
        member = csr_array((np.ones(count, np.float32), self.cell[:count], np.arange(count + 1)), (count, self.cells))
        return member.T @ (features - features.mean(axis=0, dtype=np.float64).astype(features.dtype))

    def level_totals(self, codes: np.ndarray) -> np.ndarray:
        """The same for the indicators of levels."""
        levels = int(codes.max()) + 1
        counts = np.bincount(self.cell[: len(codes)] * levels + codes, minlength=self.cells * levels).reshape(
            -1, levels
        )
        return counts - np.outer(counts.sum(axis=1), counts.sum(axis=0) / len(codes))

    @abstractmethod
    def scores(self, totals: np.ndarray) -> np.ndarray:
        """Contrasts × relabellings × features. Their squares add up, over the contrasts, to about a χ² of K − 1.

        Two classes have one contrast, which is positive if the second has the greater mean.
        """

    @abstractmethod
    def edges(self, graph: Tree, rows: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """The excess of edges within classes. `rows` are where the first rows stand among the graph's."""


class Permutations(Null):
    """For independent rows. Cells are equally large, and each holds rows of one class, so they are exchangeable."""

    def __init__(self, labels: np.ndarray, order: np.ndarray, count: int, seed: int) -> None:
        sizes = np.bincount(labels[order])
        kept = sizes.clip(max=max(MAX_SKEW * np.sort(sizes)[-2], MIN_ROWS))
        size = int(np.clip(math.ceil(kept.sum() / CELLS), 1, max(1, sizes.min() // MIN_CELLS)))
        cells = (kept // size).clip(max=MAX_CELLS // len(sizes) if kept.sum() > MAX_CELLS * size else None)
        starts, by_class = sizes.cumsum() - sizes, order[np.argsort(labels[order], kind="stable")]
        parts = [
            by_class[start : start + size * own].reshape(size, own) for start, own in zip(starts, cells, strict=True)
        ]
        rng, self.cells, self.classes = np.random.default_rng(seed), int(cells.sum()), len(sizes)
        mixed = rng.permutation(self.cells)
        self.rows, self.cell = np.hstack(parts)[:, mixed].ravel(), np.tile(np.arange(self.cells), size)
        own = np.repeat(np.arange(len(sizes), dtype=np.int16), cells)[mixed]
        self._labels = np.vstack([own, rng.permuted(np.tile(own, (count, 1)), axis=1)])
        self._shares = cells / self.cells
        self.least_pvalue = math.exp(
            max(-690, sum(math.lgamma(one + 1) for one in cells) - math.lgamma(self.cells + 1))
        )

    def first(self, limit: int) -> int:
        return min(max(1, limit // self.cells) * self.cells, len(self.rows))

    @cached_property
    def _contrasts(self) -> np.ndarray:
        used = np.arange(self.classes)[self.classes == 2 :]
        shares = self._shares[used, None, None].astype(np.float32)
        return ((self._labels == used[:, None, None]) - shares) / np.sqrt(shares * (1 - shares * (self.classes == 2)))

    def scores(self, totals: np.ndarray) -> np.ndarray:
        return self._contrasts @ _normalised(totals, np.sum(totals**2, axis=0))

    def edges(self, graph: Tree, rows: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        point = graph.point[rows]
        shares = csr_array((1 / graph.copies[point], (point, self.cell[: len(rows)])), (graph.points, self.cells))
        matrix = (
            (shares.T.tocsr() @ between.row_adjacency(graph, weights) @ shares).toarray().round(6).astype(np.float32)
        )
        np.fill_diagonal(matrix, 0)
        return np.einsum("kij,kij->i", self._contrasts @ matrix, self._contrasts)


class SignFlips(Null):
    """For rows that belong together: the wild bootstrap of `between`, whose cells are bins of units by class."""

    def __init__(self, labels: np.ndarray, units: Units, order: np.ndarray, count: int, seed: int) -> None:
        self.rows, self.classes = units.spread(order), int(labels.max()) + 1
        self._labels, self._units = labels[self.rows], units.take(self.rows)
        bins = between.bins_of(self._units)
        self.cell, self.cells = bins * self.classes + self._labels, (int(bins.max()) + 1) * self.classes
        self._signs = np.random.default_rng(seed).choice(np.array([-1, 1], np.float32), (count + 1, bins.max() + 1))
        self._signs[0], self.least_pvalue = units.inflation**-0.5, 0.5 ** (len(np.unique(bins)) - 1)

    def scores(self, totals: np.ndarray) -> np.ndarray:
        cells, shares = totals.reshape(-1, self.classes, totals.shape[1]), np.bincount(self._labels) / len(self._labels)
        contrasts = ((cells - shares[:, None] * cells.sum(axis=1, keepdims=True)) / np.sqrt(shares)[:, None]).swapaxes(
            0, 1
        )
        contrasts = contrasts[int(self.classes == 2) :]
        return self._signs @ _normalised(contrasts, np.sum(contrasts**2, axis=(0, 1)) / (self.classes - 1))

    def edges(self, graph: Tree, rows: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        place = np.argsort(rows)  # every row of the graph must be among the first rows
        matrix = between.excess_by_bins(graph, self._labels[place], self._units.take(place), weights)[0]
        signs = self._signs[:, : len(matrix)]
        return np.sum(signs @ matrix.astype(np.float32) * signs, axis=1)


def _normalised(values: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """A feature that is constant, but for rounding, scores 0."""
    return (values / np.sqrt(np.where(variances > 1e-8, variances, np.inf))).astype(np.float32)


def null_for(labels: np.ndarray, units: Units, order: np.ndarray, count: int, seed: int) -> Null:
    """`order` has the rows shuffled."""
    return Permutations(labels, order, count, seed) if units.are_rows else SignFlips(labels, units, order, count, seed)


def surprise(null: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
    """−log of each value's p-value, by default of the null's own. Large values are the extreme ones.

    Beyond the top twentieth, ranks are too coarse. An exponential tail takes over, which is right for a χ² and
    cautious for a normal. It is fitted to quantiles, so no one value, not even the observed one, can bend it.
    """
    null = null.astype(np.float64)
    ordered, values = np.sort(null), null if values is None else values.astype(np.float64)
    slack, count = 1e-4 * (ordered[-2] - ordered[0]), len(ordered)  # equal statistics differ in their rounding
    by_rank = -np.log((count - ordered.searchsorted(values - slack)).clip(min=1) / count)
    if count < 100:
        return by_rank
    start, far = ordered[-count // 20], ordered[-max(2, count // 200)]
    scale = max((far - start) / math.log(count // 20 / max(2, count // 200)), (ordered[-2] - start) / math.log(count))
    if scale <= slack:
        return by_rank
    return np.where(values > start + slack, math.log(20) + (values - start) / scale, by_rank.clip(max=math.log(20)))
