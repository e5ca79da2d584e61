"""The copula form of HP mutual information: the divergence of the rows' ranks from uniform points in the cube."""

import functools
import math

import numpy as np

from crossedge.statistics import divergence
from crossedge.statistics.counts import cross_edges
from crossedge.statistics.information import Estimate
from crossedge.trees.exact import tree_of


def random_ranks(matrix: np.ndarray, seed: int) -> np.ndarray:
    """Each column's ranks over N + 1, with ties broken at random and separately for each column."""
    from scipy.stats import rankdata

    ordered = matrix[np.lexsort(matrix.T[::-1])]
    rng, ranks = np.random.default_rng([seed, 0]), np.empty(matrix.shape)
    for axis, column in enumerate(ordered.T):
        shuffle = rng.permutation(len(column))
        ranks[shuffle, axis] = rankdata(column[shuffle], "ordinal")
    return ranks / (len(matrix) + 1)


def uniform_rows(rows: int, proportion: float) -> int:
    return max(2, round(rows * (1 - proportion) / proportion))


def raw_estimate(ranks: np.ndarray, others: int, seed: int, replicate: int) -> float:
    """The divergence from one draw of `others` uniform points."""
    rows = len(ranks)
    points = np.vstack([ranks, np.random.default_rng([seed, 1, replicate]).random((others, ranks.shape[1]))])
    cross = cross_edges(tree_of(points), np.repeat([0, 1], [rows, others]), 2)
    return divergence.estimate(cross, 2 * rows * others / (rows + others))


@functools.lru_cache(20_000)  # it depends on no data, so one process simulates it once
def null_estimate(shape: tuple[int, int], others: int, seed: int, replicates: int, simulation: int) -> float:
    """The mean raw estimate for independent ranks, against the same uniform points that the data meet."""
    grid = np.arange(1, shape[0] + 1) / (shape[0] + 1)
    ranks = np.random.default_rng([seed, 2, simulation]).permuted(np.tile(grid[:, None], shape[1]), axis=0)
    return float(np.mean([raw_estimate(ranks, others, seed, replicate) for replicate in range(replicates)]))


def default_simulations(rows: int) -> int:
    return min(1000, max(20, 200_000 // rows))


def calibrate(raw: np.ndarray, null: np.ndarray, rows: int, others: int) -> Estimate:
    """Remove the null's bias, which like R itself comes only from the overlap, and test against the null's spread.

    The p-value is that of a new draw from a Gaussian fitted to the simulations: Student's t. One null serves many
    tests, so its error doesn't average out; the statistic gives up one standard error of the 5% critical value.
    """
    from scipy.special import stdtr

    bias, spread, count = float(null.mean()), max(float(null.std(ddof=1)), 1e-12), len(null)
    unclipped = (float(raw.mean()) - bias) / (1 - bias)
    t = (float(raw.mean()) - bias) / spread - math.sqrt((1 + 1.645**2 / 2) / count)
    expected = 2 * rows * others / (rows + others)
    interval = divergence.interval(unclipped, expected, (spread * expected) ** 2 * (1 + 1 / count))
    return Estimate(divergence.clip(unclipped), unclipped, interval, float(stdtr(count - 1, -t)))


def implied_bounds(information: float, proportion: float) -> tuple[float, float]:
    """Pearson's φ² ≥ I/(p(1 − I)), and the Rényi information of order q ≤ −log(1 − I)/p."""
    rest = max(1 - information, 1e-12)
    return information / (proportion * rest), -math.log(rest) / proportion + 0.0
