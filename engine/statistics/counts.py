"""Edge counts on a tree, and their exact moments when the labels are shuffled.

Repeated rows follow Chen and Zhang's averaged statistic, the mean over every way of wiring the copies. It is a count
on a weighted graph of the rows: two of the t copies of a point are joined with weight 2/t, and copies of the ends of
an edge with weight 1/(t_u t_v).
"""

from fractions import Fraction
from math import perm
from typing import Any

import numpy as np

from crossedge.trees.tree import Tree, gather


def mixing(tree: Tree, labels: np.ndarray, classes: int) -> np.ndarray:
    """The symmetric matrix of the number of edges between each two classes, and within each on its diagonal."""
    if tree.points == len(labels):
        label: np.ndarray = np.empty(len(labels), np.int16 if classes < 128 else np.int32)
        label[tree.point] = labels
        pairs = gather(label, tree.first) * classes + gather(label, tree.second)
        ordered = np.bincount(pairs, minlength=classes**2).reshape(classes, classes).astype(np.float64)
    else:
        if tree.points * classes < 10**7 and classes < 32:
            counts: Any = class_counts(tree, labels, classes)
        else:
            from scipy.sparse import csr_array

            counts = csr_array((np.ones(len(labels)), (tree.point, labels)), shape=(tree.points, classes))
        shares = counts / tree.copies[:, None]
        shares = shares.tocsr() if hasattr(shares, "tocsr") else shares
        ordered = shares.T @ counts + shares[tree.first].T @ shares[tree.second] - np.diag(shares.sum(axis=0))
    # Rounding removes the last bits, which depend on the order of the edges.
    return np.round(ordered + ordered.T - np.diag(ordered.diagonal()), 7 if len(labels) > 10_000 else 10)


def class_counts(tree: Tree, labels: np.ndarray, classes: int) -> np.ndarray:
    """How many rows of each class each point holds."""
    cells = tree.point.astype(np.int64) * classes + labels
    return np.bincount(cells, minlength=tree.points * classes).reshape(-1, classes)


def cross_edges(tree: Tree, labels: np.ndarray, classes: int) -> float:
    """R, the number of edges that join different classes."""
    return crossing(mixing(tree, labels, classes))


def crossing(matrix: np.ndarray) -> float:
    return float(np.triu(matrix, 1).sum())


def total_edges(tree: Tree) -> int:
    return len(tree.first) + len(tree.point) - tree.points


def _total(terms: np.ndarray) -> float:
    """Summed in ascending order, so that the order of the points and edges changes no bit."""
    return float(np.sort(terms).sum())


def null_moments(tree: Tree, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of the counts within each class, over all relabellings with these class sizes."""
    rows, total = len(tree.point), total_edges(tree)
    degrees = tree.degrees()
    if tree.points == rows:
        same, touching = Fraction(total), Fraction(int(degrees @ degrees))
    else:
        t = tree.copies.astype(np.float64)
        same = Fraction(_total(2 * (t - 1) / t) + _total(1 / (t[tree.first] * t[tree.second])))
        # Σ t·(weighted degree)² = 4N + a small remainder; summing only the remainder keeps its precision.
        touching = 4 * rows + 4 * int(np.sum(degrees - 2)) + Fraction(_total((degrees - 2) ** 2 / t))
    # Ordered pairs of edges are the same edge, share one row, or are disjoint. Fractions avoid the cancellation.
    adjacent = touching - 2 * same
    disjoint = total * total - same - adjacent

    def chance(ways: int, drawn: int) -> Fraction:
        return Fraction(ways, perm(rows, drawn)) if ways else Fraction(0)

    counts = [int(size) for size in sizes]
    pairs = np.array([perm(size, 2) for size in counts], np.float64)
    covariance = np.outer(pairs, pairs) * float(disjoint * chance(rows > 3, 4) - (total * chance(1, 2)) ** 2)
    means = [total * chance(perm(size, 2), 2) for size in counts]
    for at, size in enumerate(counts):
        second = sum(weight * chance(perm(size, k), k) for k, weight in ((2, same), (3, adjacent), (4, disjoint)))
        covariance[at, at] = second - means[at] ** 2
    return np.array(means, np.float64), covariance
