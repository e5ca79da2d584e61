"""One set of relabellings, under which any number of statistics can be scored at once.

Rows are first summed into at most a few thousand cells, so the cost of a relabelling doesn't grow with the table.
Every array of scores has a line for the true labels, followed by one for each relabelling.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, triu

from crossedge.statistics import between
from crossedge.statistics.units import MIN_UNITS, Units, turns
from crossedge.trees.tree import Tree

CELLS, MAX_CELLS, MIN_CELLS = 1000, 4000, 30  # the last is for each class
MAX_SKEW, MIN_ROWS = 10, 1500  # a class is thinned to this many times the second largest, but not below so many units
MIN_SHARE = 0.35  # of the rows; flips of sign suit a smaller class less well


class Null(ABC):
    rows: np.ndarray  # those that are used, in an order in which any `first` few are a fair sample
    cell: np.ndarray  # of each of them
    cells: int
    classes: int
    fewest: int  # independent cells that hold the smallest class
    least_pvalue: float  # one over the number of relabellings that exist

    def first(self, limit: int) -> int:
        """How many of the rows to use, for at most about so many."""
        return min(limit, len(self.rows))

    def weights(self, count: int) -> np.ndarray:
        """Of the first rows."""
        return np.ones(count, np.float32)

    def totals(self, features: np.ndarray) -> np.ndarray:
        """Cells × features: the centred sums of features of the first rows."""
        count, weights = len(features), self.weights(len(features))
        member = csr_array((weights, self.cell[:count], np.arange(count + 1)), (count, self.cells))
        return self._centred(member.T @ (features - features[0]), weights)

    def level_totals(self, codes: np.ndarray) -> np.ndarray:
        """The same for the indicators of levels."""
        levels, weights = int(codes.max()) + 1, self.weights(len(codes))
        counts = np.bincount(self.cell[: len(codes)] * levels + codes, weights, self.cells * levels)
        return self._centred(counts.reshape(-1, levels), weights)

    def _centred(self, sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
        sizes = np.bincount(self.cell[: len(weights)], weights, self.cells)
        return sums - np.outer(sizes / sizes.sum(), sums.sum(axis=0, dtype=np.float64)).astype(sums.dtype)

    @abstractmethod
    def scores(self, totals: np.ndarray) -> np.ndarray:
        """Contrasts × relabellings × features. Their squares add up, over the contrasts, to about a χ² of K − 1.

        Two classes have one contrast, which is positive if the second has the greater mean.
        """

    @abstractmethod
    def edges(self, graph: Tree, rows: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """The excess of edges within classes. `rows` are where the first rows stand among the graph's."""


class Permutations(Null):
    """For units of one label each. A cell holds a fixed number of units of one class, so cells are exchangeable.

    Each unit weighs the same, however many rows it has.
    """

    def __init__(self, labels: np.ndarray, units: Units, order: np.ndarray, count: int, seed: int) -> None:
        order = units.spread(order)
        self._units, rng = units, np.random.default_rng(seed)
        heads = order[: units.take(order).count]  # a row of each unit
        sizes = np.bincount(labels[heads])
        kept = sizes.clip(max=max(MAX_SKEW * np.sort(sizes)[-2], MIN_ROWS))
        size = max(1, min(math.ceil(kept.sum() / CELLS), int(sizes.min()) // MIN_CELLS))
        cells = (kept // size).clip(max=MAX_CELLS // len(sizes) if kept.sum() > MAX_CELLS * size else None)
        by_class = np.split(heads[np.argsort(labels[heads], kind="stable")], sizes.cumsum()[:-1])
        parts = [own[: size * number] for own, number in zip(by_class, cells, strict=True)]
        if units.beside is not None:  # a cell takes blocks that follow one another
            parts = [own[np.argsort(units.codes[own])] for own in parts]
        self.cells, self.classes, self._shares = int(cells.sum()), len(sizes), cells / cells.sum()
        self.fewest, mixed = int(cells.min()), rng.permutation(self.cells)
        self._members = np.concatenate(parts).reshape(self.cells, size)[mixed]
        self.rows, self.cell = self._members.T.ravel(), np.tile(np.arange(self.cells), size)
        if not units.are_rows:
            cell = np.full(units.count, -1)
            cell[units.codes[self.rows]] = self.cell
            # Where one class has larger units, their rows would shape the views. So units are cut to a common size.
            most = min(np.quantile(units.sizes[units.codes[own]], 0.75, method="lower") for own in parts if len(own))
            turn = turns(units.codes[order])
            others = order[(turn > 0) & (turn < most) & (cell[units.codes[order]] >= 0)]
            self.rows, self.cell = np.append(self.rows, others), np.append(self.cell, cell[units.codes[others]])
        own = np.repeat(np.arange(len(sizes), dtype=np.int16), cells)[mixed]
        self._labels = np.vstack([own, rng.permuted(np.tile(own, (count, 1)), axis=1)])
        ways = math.lgamma(self.cells + 1) - sum(math.lgamma(one + 1) for one in cells)
        self.least_pvalue = math.exp(-min(ways, 690))

    def first(self, limit: int) -> int:
        return min(max(1, limit // self.cells) * self.cells, len(self.rows))

    def weights(self, count: int) -> np.ndarray:
        if self._units.are_rows:
            return super().weights(count)
        codes = self._units.codes[self.rows[:count]]
        return (1 / np.bincount(codes)[codes]).astype(np.float32)

    @cached_property
    def _contrasts(self) -> np.ndarray:
        used = np.arange(self.classes)[self.classes == 2 :]
        shares = self._shares[used, None, None].astype(np.float32)
        marks = np.ascontiguousarray(self._labels.T) == used[:, None, None]  # by cell, as sparse products want it
        contrasts = (marks - shares) / np.sqrt(shares * (1 - shares * (self.classes == 2)))
        # Most features forget sooner than the columns' means do, for which the inflation is reckoned.
        contrasts[:, :, 0] /= max(1.0, self._units.inflation / 1.05) ** 0.5
        return contrasts.swapaxes(1, 2)

    def scores(self, totals: np.ndarray) -> np.ndarray:
        return self._contrasts @ _normalised(totals, np.sum(totals**2, axis=0))

    def edges(self, graph: Tree, rows: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        point = graph.point[rows]
        shares = csr_array((1 / graph.copies[point], (point, self.cell[: len(rows)])), (graph.points, self.cells))
        matrix = triu(shares.T.tocsr() @ between.row_adjacency(graph, weights) @ shares, 1, "csr")
        matrix.sort_indices()  # with the rounding, so that the order of the rows changes no bit
        matrix.data = matrix.data.round(6).astype(np.float32)
        if not self._units.are_rows:
            matrix = self._beyond_chance((matrix + matrix.T).toarray())
        elif matrix.nnz > self.cells**2 / 20:
            matrix = matrix.toarray()
        return np.sum([np.einsum("ij,ij->j", matrix @ one.T, one.T) for one in self._contrasts], axis=0)

    def _beyond_chance(self, matrix: np.ndarray) -> np.ndarray:
        """The edges between independent cells, less those that their degrees bring, since units may differ in size."""
        apart = ~np.eye(self.cells, dtype=bool)
        if self._units.unit is not None and self._units.beside is not None:
            blocks = self._units.unit[self._members]
            apart = (follows := blocks[:, :1] > blocks[:, -1] + 1) | follows.T
        degrees = np.sum(matrix := matrix * apart, axis=1)
        by_chance = np.outer(degrees, degrees) * apart
        return matrix - by_chance * (matrix.sum() / (by_chance.sum() or 1))


class SignFlips(Null):
    """For units with several labels: the wild bootstrap of `between`, whose cells are bins of units by class."""

    def __init__(self, labels: np.ndarray, units: Units, order: np.ndarray, count: int, seed: int) -> None:
        self.rows, self.classes = units.spread(order), int(labels.max()) + 1
        self._labels, self._units = labels[self.rows], units.take(self.rows)
        bins = between.bins_of(self._units)
        self.cell, self.cells = bins * self.classes + self._labels, (int(bins.max()) + 1) * self.classes
        self._signs = np.random.default_rng(seed).choice(np.array([-1, 1], np.float32), (count + 1, bins.max() + 1))
        self.fewest = used = len(np.unique(bins))
        self._signs[0], self.least_pvalue = (units.inflation * used / (used - 1)) ** -0.5, 0.5 ** (used - 1)

    def totals(self, features: np.ndarray) -> np.ndarray:
        """With a last line for the root of each feature's sum of squares."""
        return np.vstack([super().totals(features), features.std(axis=0) * len(features) ** 0.5])

    def level_totals(self, codes: np.ndarray) -> np.ndarray:
        counts = np.bincount(codes)
        return np.vstack([super().level_totals(codes), np.sqrt(counts * (1 - counts / len(codes)))])

    def scores(self, totals: np.ndarray) -> np.ndarray:
        cells = totals[:-1].reshape(self.cells // self.classes, self.classes, totals.shape[1])
        shares = np.bincount(self._labels) / len(self._labels)
        contrasts = (cells - shares[:, None] * cells.sum(axis=1, keepdims=True)) / np.sqrt(shares)[:, None]
        contrasts = contrasts.swapaxes(0, 1)[int(self.classes == 2) :]
        variances = np.sum(contrasts**2, axis=(0, 1)) / (self.classes - 1)
        found = self._signs @ _normalised(contrasts, variances)
        if shares.min() < MIN_SHARE:
            # A small class can miss a rare feature's few hits, and its own variance is then far too low. The true
            # labels' score is held to the variance that independent rows would have.
            pooled = totals[-1] ** 2 * (shares[0] if self.classes == 2 else 1)
            found[:, 0] *= np.sqrt(variances / np.maximum(variances, pooled).clip(min=1e-30))
        return found

    def edges(self, graph: Tree, rows: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        place = np.argsort(rows)  # every row of the graph must be among the first rows
        matrix = between.excess_by_bins(graph, self._labels[place], self._units.take(place), weights)[0]
        signs = self._signs[:, : len(matrix)]
        return np.sum(signs @ matrix.astype(np.float32) * signs, axis=1)


def _normalised(values: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """A feature that is constant, but for rounding, scores 0."""
    return (values / np.sqrt(np.where(variances > 1e-8, variances, np.inf))).astype(np.float32)


def null_for(labels: np.ndarray, units: Units, order: np.ndarray, count: int, seed: int) -> Null:
    """`order` has the rows shuffled. If most units have one label, the few rows that don't follow it are left out."""
    if units.are_rows:
        return Permutations(labels, units, order, count, seed)
    _, cell, sizes = np.unique(units.codes * (int(labels.max()) + 1) + labels, return_inverse=True, return_counts=True)
    is_usual = sizes[cell] > 0.6 * units.sizes[units.codes]
    holders = np.bincount(labels, is_usual / sizes[cell])
    if np.all(np.bincount(labels, is_usual) >= 0.7 * np.bincount(labels)) and np.sort(holders)[-2] > MIN_UNITS - 0.5:
        return Permutations(labels, units, order[is_usual[order]], count, seed)
    return SignFlips(labels, units, order, count, seed)


def surprise(null: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
    """−log of each value's p-value, by default of the null's own. Large values are extreme. Each line is a null.

    Beyond the top twentieth, ranks are too coarse. An exponential tail takes over, which is right for a χ² and
    cautious for a normal. It is fitted to quantiles, so no one value, not even the observed one, can bend it.
    """
    null = null.astype(np.float64)
    ordered, values, count = np.sort(null), null if values is None else values.astype(np.float64), null.shape[-1]
    least, middle, start, far, last = (
        ordered[..., at, None] for at in (0, count // 2, -count // 20, -max(2, count // 200), -2)
    )
    slack = 1e-4 * (last - least) + 1e-5 * abs(middle)  # equal statistics differ in their rounding
    below = np.array(list(map(np.searchsorted, np.atleast_2d(ordered), np.atleast_2d(values - slack), strict=True)))
    by_rank = np.log(count / np.arange(count, -1, -1).clip(min=1))[below.reshape(values.shape)]
    if count < 100:
        return by_rank
    scale = np.maximum((far - start) / math.log(count // 20 / max(2, count // 200)), (last - start) / math.log(count))
    tail = math.log(20) + (values - start) / scale.clip(min=1e-200)
    return np.where(scale <= slack, by_rank, np.where(values > start + slack, tail, by_rank.clip(max=math.log(20))))
