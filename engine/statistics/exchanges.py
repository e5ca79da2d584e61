"""The null of independence: one set of exchanges of Y among the rows, under which every view is scored.

Every array of scores has a line for the true pairing, followed by one for each exchange. With `strata`, rows are
exchanged only within them, which is the null of independence given whatever they share.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from crossedge.statistics import between
from crossedge.statistics.sides import Side, smoother
from crossedge.statistics.units import Units
from crossedge.trees.compiled import U, kernel

MAX_SHUFFLED, BINS = 3000, 128  # rows; and the bins whose signs are flipped beyond that
CHUNK = 1_000_000  # values that are held at once
SKEWED, LUMPY = 0.15, 0.06


class Exchanges(ABC):
    least_pvalue: float

    def __init__(self, units: Units, seed: int, strata: np.ndarray | None, inflation: float) -> None:
        """The true pairing's sums have `inflation` times the variance that the exchanges show."""
        self.rows, self.seed, self.strata, self.inflation = units.rows, seed, strata, inflation * units.inflation
        self._drawn: dict[int, np.ndarray] = {}

    def draws(self, count: int) -> np.ndarray:
        if count not in self._drawn:  # all the pairs of a table share them
            self._drawn[count] = self._draw(np.random.default_rng([self.seed, count]), count)
        return self._drawn[count]

    @abstractmethod
    def _draw(self, rng: np.random.Generator, count: int) -> np.ndarray: ...

    @abstractmethod
    def squares(self, x: Side, y: Side, count: int) -> Iterator[np.ndarray]:
        """Some lines at a time, × x's features × y's: the square of each product's sum, which is about a χ² of 1."""

    @abstractmethod
    def along_edges(self, x: Side, y: Side, count: int) -> np.ndarray:
        """For each line, how alike in y the rows are that are near in x."""


class Shuffles(Exchanges):
    """Permutations, which are exact."""

    def __init__(self, units: Units, seed: int, strata: np.ndarray | None, inflation: float) -> None:
        super().__init__(units, seed, strata, inflation)
        self.least_pvalue = math.exp(-min(690, math.lgamma(self.rows + 1)))

    def _draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        strata = np.zeros(self.rows, np.int64) if self.strata is None else self.strata
        return np.vstack([np.arange(self.rows), lenders_within(strata, rng, count)])

    def squares(self, x: Side, y: Side, count: int) -> Iterator[np.ndarray]:
        lenders, scale = self.draws(count), np.float32(self.rows**-0.5)
        first, second = (x.functions, y.functions) if x.is_tabled and y.is_tabled else (x.features, y.features)
        size = max(1, CHUNK // (second.shape[1] * max(len(second), first.shape[1])))
        for start in range(0, count + 1, size):
            some = lenders[start : start + size]
            if x.is_tabled and y.is_tabled:
                scores = (first.T * scale) @ (_tables(x, y, some) @ second)
            else:
                scores = (first.T * scale) @ second.take(some, axis=0)
            if self.strata is not None and not start:
                # Rows that are noisy in both x and y make the sums vary more than the exchanges show.
                own = (x.features**2).T @ y.features**2 / self.rows
                scores[0] /= np.sqrt(self.inflation * np.maximum(1, own / _variances(x, y, self.strata)))
            yield _tamed(scores, x, y)

    def along_edges(self, x: Side, y: Side, count: int) -> np.ndarray:
        cells = y.cells.take(self.draws(count))
        _count_pairs(cells, cells, *x.edges, tables := np.zeros((count + 1, *[len(y.counts)] * 2), np.float32))
        return tables.reshape(count + 1, -1) @ y.likeness.ravel()

    def clumping(self, x: Side, y: Side, count: int) -> list[np.ndarray]:
        """How empty the gaps in two numbers' scatter are, and how full its clumps. Squares see less with few rows."""
        tables, by_chance = (
            _tables(x, y, self.draws(count)),
            np.outer(x.counts, y.counts / self.rows).astype(np.float32),
        )

        def smooth(table: np.ndarray, width: float) -> np.ndarray:
            return smoother(len(x.counts), x.ordered, width) @ table @ smoother(len(y.counts), y.ordered, width)

        gaps = np.sqrt(smooth(tables, 0.02)) * (by_chance / np.sqrt(smooth(by_chance, 0.02)))
        clumps = tables * np.log((smooth(tables, 0.045) - 0.9).clip(min=0.1) / smooth(by_chance, 0.045))
        return [self.rows - gaps.sum(axis=(1, 2)), clumps.sum(axis=(1, 2))]


class Flips(Exchanges):
    """The wild bootstrap: the signs of the sums over bins of rows are flipped. It suits units, and long tables."""

    def __init__(self, units: Units, seed: int, strata: np.ndarray | None, inflation: float) -> None:
        super().__init__(units, seed, strata, inflation)
        own = strata if strata is not None and strata.max() > 2 * BINS else np.arange(self.rows)
        self._bins = own % BINS if units.are_rows else between.bins_of(units)
        self._order, self._ends = np.argsort(self._bins, kind="stable"), np.bincount(self._bins).cumsum()
        self._gap, used = int(units.beside is not None), len(np.unique(self._bins))
        self._are_rows, self._is_plain = units.are_rows, units.are_rows and strata is None
        self.inflation *= used / (used - 1)
        self.least_pvalue = 1e-300 if units.are_rows else 0.5 ** (used - 1)

    def _draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        signs = rng.choice(np.array([-1, 1], np.float32), (count + 1, len(self._ends)))
        signs[0] = self.inflation**-0.5
        return signs

    def squares(self, x: Side, y: Side, count: int) -> Iterator[np.ndarray]:
        first, second = x.rows(self._order), y.rows(self._order)
        sums = np.array([first[a:b].T @ second[a:b] for a, b in itertools.pairwise([0, *self._ends.tolist()])])
        total, shape = sums.sum(axis=0), sums.shape[1:]
        if self._is_plain:
            sums -= sums.mean(axis=0)
        own, plain = np.sum(sums**2, axis=0) + 1e-6, self.rows * _variances(x, y, self.strata)
        # A rare feature's own variance is far too low if it has no hit, so that of independent rows is the least.
        variances = plain if self._is_plain else self.inflation * np.maximum(own, plain)
        yield _tamed((total / np.sqrt(variances, dtype=np.float32))[None], x, y)
        sums, size = (sums / np.sqrt(own)).reshape(len(sums), -1), max(1, CHUNK // total.size)
        # A rare feature's sum comes from a few bins, whose flips have no tail. Normal weights give it that of a χ².
        is_lumpy = (np.sum(np.square(sums * sums), axis=0) > LUMPY) & self._are_rows
        for start in range(1, count + 1, size):
            scores = (signs := self.draws(count)[start : start + size]) @ sums
            if is_lumpy.any():
                weights = np.random.default_rng([self.seed, start]).standard_normal(signs.shape, np.float32)
                scores[:, is_lumpy] = weights @ sums[:, is_lumpy]
            yield np.square(scores).reshape(-1, *shape)

    def along_edges(self, x: Side, y: Side, count: int) -> np.ndarray:
        size, signs = len(self._ends), self.draws(count)
        _add_by_bins(*x.edges, self._bins, y.cells, y.likeness, sums := np.zeros((size, size)))
        sums *= np.abs(np.arange(size)[:, None] - np.arange(size)) > self._gap
        return np.sum(signs @ sums.astype(np.float32) * signs, axis=1)


def exchanges_for(units: Units, seed: int, strata: np.ndarray | None = None, inflation: float = 1.0) -> Exchanges:
    return (Shuffles if units.are_rows and units.rows <= MAX_SHUFFLED else Flips)(units, seed, strata, inflation)


def lenders_within(strata: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
    """So many random permutations, each of which keeps every row in its stratum."""
    shuffled = np.argsort(strata + rng.random((count, len(strata))), axis=1)
    return shuffled.take(np.argsort(np.argsort(strata, kind="stable")), axis=1)


def others_within(strata: np.ndarray, rng: np.random.Generator, count: int) -> list[np.ndarray]:
    """So many times, each row takes another of its stratum, if there is one: the next in a random circle."""
    order = np.argsort(strata, kind="stable")
    starts, following = np.flatnonzero(np.diff(strata[order], prepend=-1)), np.arange(1, len(order) + 1)
    following[np.append(starts[1:], len(order)) - 1] = starts
    return [line[following][np.argsort(line)] for line in lenders_within(strata, rng, count)[:, order]]


def stratum_means(matrix: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """For each row, those of its stratum."""
    return (_stratum_sums(matrix, strata) / np.bincount(strata).astype(matrix.dtype)[:, None]).take(strata, axis=0)


def _stratum_sums(matrix: np.ndarray, strata: np.ndarray) -> np.ndarray:
    from scipy.sparse import csc_array

    return csc_array((np.ones(len(strata), matrix.dtype), strata, np.arange(len(strata) + 1))) @ matrix


def _tables(x: Side, y: Side, lenders: np.ndarray) -> np.ndarray:
    """For each line of lenders, x's cells × y's."""
    tables, rows = np.zeros((len(lenders), len(x.counts), len(y.counts)), np.float32), np.arange(len(x.cells))
    _count_pairs(np.tile(x.cells, (len(lenders), 1)), y.cells.take(lenders), rows, rows, tables)
    return tables


def _variances(x: Side, y: Side, strata: np.ndarray | None) -> np.ndarray | float:
    """Of each product's sum under the exchanges, over the number of rows. Features are centred in their strata."""
    if strata is None:
        return 1.0
    first, second = (_stratum_sums(one.features**2, strata) for one in (x, y))
    return (first.T / (np.bincount(strata) - 1).clip(min=1)) @ second / len(strata) + 1e-9


def _tamed(scores: np.ndarray, x: Side, y: Side) -> np.ndarray:
    """The squares. Two rare levels that meet once give a huge score, so skewed ones take a Poisson count's deviance."""
    squares, skews = scores * scores, np.outer(x.skews, y.skews).astype(np.float32) / len(x.cells) ** 0.5
    if (is_skewed := skews > SKEWED).any():
        excess = np.abs(scores[:, is_skewed]) * (own := skews[is_skewed])
        squares[:, is_skewed] = 2 * ((1 + excess) * np.log1p(excess) - excess) / own**2
    return squares


@kernel
def _count_pairs(
    first: np.ndarray, second: np.ndarray, first_rows: np.ndarray, second_rows: np.ndarray, tables: np.ndarray
) -> None:
    """For each line of cells, count the pairs of cells that these pairs of rows have."""
    for line in range(len(tables)):
        for at in range(len(first_rows)):
            tables[line, first[line, U(first_rows[at])], second[line, U(second_rows[at])]] += 1


@kernel
def _add_by_bins(
    first: np.ndarray, second: np.ndarray, bins: np.ndarray, cells: np.ndarray, likeness: np.ndarray, sums: np.ndarray
) -> None:
    """Add the likeness of each edge's two cells to the pair of its bins."""
    for edge in range(len(first)):
        a, b = U(first[edge]), U(second[edge])
        sums[U(bins[a]), U(bins[b])] += likeness[cells[a], cells[b]]
