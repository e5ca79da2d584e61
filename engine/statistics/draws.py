"""Random draws made from the seed and the rows' content, so that row order changes nothing."""

import numpy as np

from crossedge.trees.digests import row_digests, salted
from crossedge.trees.tree import Coded


def row_keys(matrix: Coded | np.ndarray, seed: int, labels: np.ndarray | None = None) -> np.ndarray:
    """A random key for each row. Copies get different keys, and no row's key changes when other rows come or go."""
    return digest_keys(row_digests(matrix) if labels is None else salted(row_digests(matrix), labels), seed)


def digest_keys(digests: np.ndarray, seed: int) -> np.ndarray:
    order = np.argsort(digests, kind="stable")
    positions = np.arange(len(order))
    starts = np.append(True, np.diff(digests[order]) != 0)
    copy = np.empty_like(order)
    copy[order] = positions - np.maximum.accumulate(positions * starts)
    return salted(salted(digests, copy), seed)


def shuffled(matrix: Coded | np.ndarray, seed: int, labels: np.ndarray | None = None) -> np.ndarray:
    """The rows in a random order."""
    return np.argsort(row_keys(matrix, seed, labels))
