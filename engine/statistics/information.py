"""HP mutual information by split and permute: I_p = D_p(joint distribution, product of the margins)."""

import math
from typing import NamedTuple

import numpy as np

from crossedge.statistics import divergence
from crossedge.statistics.between import unit_test
from crossedge.statistics.units import Units
from crossedge.trees.tree import Coded, Tree


class Estimate(NamedTuple):
    estimate: float
    unclipped: float
    interval: list[float]
    pvalue: float


NOTHING = Estimate(0.0, 0.0, [0.0, 0.0], 1.0)  # the result when a column is constant
UNDECIDED = Estimate(0.0, 0.0, [0.0, 1.0], 1.0)  # and when there are too few units


def kept_rows(rows: int, proportion: float) -> int:
    return min(rows - 2, max(2, round(rows * proportion)))


def split_and_permute(
    rows: Coded, is_y: np.ndarray, keys: np.ndarray, kept: int, units: Units, replicate: int
) -> tuple[Coded, np.ndarray]:
    """Return one replicate's points, and the row that lends each row its values on the axes of Y.

    Rows are shuffled by their keys. The first `kept` keep their own Y, and each of the others takes the next one's.
    A new row therefore changes few of the pairs.
    """
    from crossedge.trees.digests import salted

    partner = units.partners(salted(keys, replicate), kept)
    return exchanged(rows, is_y, partner), partner


def exchanged(rows: Coded, is_y: np.ndarray, partner: np.ndarray) -> Coded:
    matrix = rows.matrix.take(partner, axis=0)
    for axis in np.flatnonzero(~is_y):
        matrix[:, axis] = rows.matrix[:, axis]
    return rows.holding(matrix)


def measure(units: Units, tree: Tree, partner: np.ndarray) -> list[float]:
    """A replicate's cross count between kept and permuted rows, its null mean and variance, and its points."""
    outcome = unit_test(tree, (partner != np.arange(len(partner))).astype(np.int8), units)
    return [outcome.cross_edges, outcome.expected, outcome.variance, min(tree.points, units.count)]


def combine(replicates: np.ndarray, proportion: float) -> Estimate:
    """Average the replicates' measures, allowing for the rows that they share.

    Under independence, two replicates' contrasts of kept with permuted rows correlate by pq, and their counts, which
    are quadratic in those contrasts, by about (pq)². The p-value allows the most, 1/16. It takes the tail of a χ²
    with a degree for every four points, since few points make the count skewed. Under dependence the kept rows carry
    a linear term, which replicates share by p; the interval allows max(p, ½).
    """
    from scipy.special import chdtrc

    cross, expected, variance, points = replicates.mean(axis=0).tolist()
    unclipped = divergence.estimate(cross, expected)
    if variance < 1e-12:
        return NOTHING

    def share(correlation: float) -> float:
        return correlation + (1 - correlation) / len(replicates)

    z = (expected - cross - 0.5 / len(replicates) * (points > expected)) / math.sqrt(variance * share(1 / 16))
    degrees = max(1.0, (points - 1) / 4)
    pvalue = float(chdtrc(degrees, max(0.0, degrees + z * math.sqrt(2 * degrees))))
    interval = divergence.interval(unclipped, expected, variance, share(max(proportion, 0.5)))
    return Estimate(divergence.clip(unclipped), unclipped, interval, pvalue)
