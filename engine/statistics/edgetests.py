"""The edge-count tests of whether groups share one distribution.

original     Z = (R − E R)/sd R; few cross edges reject. Friedman and Rafsky (1979).
generalized  S, the Mahalanobis form of the counts within groups; χ² with a degree for each. Chen and Friedman (2017).
weighted     Zw, the standardised Σ R_k/n_k; large values reject. Chen, Chen and Su (2018).
max          M = max(1.14 Zw, |Zd|), where Zd standardises R₁ − R₂. Chu and Chen (2019).
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from crossedge.statistics import divergence
from crossedge.statistics.counts import crossing, mixing, null_moments, total_edges
from crossedge.trees.tree import Tree

Test = Literal["auto", "original", "generalized", "weighted", "max"]
KAPPA = 1.14
PERMUTATIONS = 999


class Outcome(NamedTuple):
    cross_edges: float
    expected: float
    variance: float
    statistic: float
    normal_pvalue: float
    permutation_pvalue: float | None
    permutations: int

    @property
    def pvalue(self) -> float:
        return self.normal_pvalue if self.permutation_pvalue is None else self.permutation_pvalue

    @property
    def unclipped(self) -> float:
        """The divergence that these counts give."""
        return divergence.estimate(self.cross_edges, self.expected)


def upper_tail(z: float) -> float:
    """P(Z > z) for a standard normal Z, accurate far into the tail."""
    return 0.5 * math.erfc(z / math.sqrt(2))


def normal_pvalue(test: str, extremity: float, groups: int) -> float:
    """The p-value of a test's statistic, signed so that large values reject, if the counts are normal."""
    if test == "generalized":
        from scipy.special import chdtrc

        return float(chdtrc(groups, extremity))
    if test == "max":  # 1 − (1 − a)(1 − b), written so that nothing cancels
        a, b = upper_tail(extremity / KAPPA), 2 * upper_tail(extremity)
        return a + b - a * b
    return upper_tail(extremity)


def default_permutations(sizes: np.ndarray, points: int | None = None) -> int:
    """Relabel where the normal approximation is poor: small or very unequal groups, or few distinct points."""
    smallest, rows = sizes.min(), sizes.sum()
    unequal = smallest < 500 and smallest * len(sizes) < 0.2 * rows
    discrete = points is not None and points < min(500, 0.9 * rows)
    return PERMUTATIONS if smallest < 30 or unequal or discrete else 0


def edge_test(
    tree: Tree, labels: np.ndarray, test: str = "original", permutations: int | None = 0, seed: int = 0
) -> Outcome:
    """Test on a tree or k-MST. With `permutations` None, relabel only where the normal approximation is poor."""
    sizes = np.bincount(labels)
    matrix = mixing(tree, labels, len(sizes))
    means, covariance = null_moments(tree, sizes)
    # R's gTests weights by the sizes, less one where rows repeat.
    weights = 1 / np.maximum(sizes - (tree.points < len(labels)), 1)

    def standard(within: np.ndarray, direction: np.ndarray) -> np.ndarray:
        variance = direction @ covariance @ direction
        constant = variance < 1e-12 * (direction**2 @ np.maximum(covariance.diagonal(), 1))
        return (within - means) @ direction / (np.inf if constant else np.sqrt(variance))

    def extremity(within: np.ndarray) -> np.ndarray:
        if test == "generalized":
            return np.sum((within - means) @ np.linalg.pinv(covariance, rcond=1e-12) * (within - means), axis=-1)
        if test == "max":
            return np.maximum(KAPPA * standard(within, weights), np.abs(standard(within, np.array([1.0, -1.0]))))
        return standard(within, weights if test == "weighted" else np.ones(len(sizes)))

    observed = float(extremity(matrix.diagonal()))
    normal = normal_pvalue(test, observed, len(sizes))
    if permutations is None:
        permutations = default_permutations(sizes, tree.points)
    relabelled = None
    if permutations:
        from crossedge.statistics.relabelling import within_counts

        extreme = np.count_nonzero(extremity(within_counts(tree, sizes, permutations, seed)) >= observed - 1e-6)
        relabelled = (int(extreme) + 1) / (permutations + 1)
    statistic = 0.0 - observed if test in ("auto", "original") else observed
    expected, variance = total_edges(tree) - float(means.sum()), max(0.0, float(covariance.sum()))
    return Outcome(crossing(matrix), expected, variance, statistic, normal, relabelled, permutations)


def within_pvalues(tree: Tree, sizes: np.ndarray, within: np.ndarray) -> np.ndarray:
    """The chance of so many edges within each group. Those of a small group are about a Poisson count."""
    from scipy.special import gammainc

    means, covariance = null_moments(tree, sizes)
    scales = (covariance.diagonal() / means.clip(min=1e-12)).clip(min=1)
    return np.where(within > means, gammainc(within.clip(min=1e-9) / scales, means / scales), 1.0)


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Holm's adjusted p-values, which control the chance of any false rejection."""
    order = np.argsort(pvalues, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)
