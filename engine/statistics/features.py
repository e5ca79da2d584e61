"""Features of the pooled rows that are made without their labels."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

MAX_AXES = 100


def standardised(matrix: np.ndarray, limit: float | None = 8) -> np.ndarray:
    """A column that is constant, but for rounding, becomes 0. Values beyond the `limit` are clipped."""
    centred = matrix - matrix.mean(axis=0)
    spreads = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(matrix))
    scaled = (centred / np.where(spreads > 1e-6 * spreads.max() + 1e-300, spreads, np.inf)).astype(np.float32)
    return scaled.clip(-limit, limit) if limit else scaled


def whitened(points: np.ndarray) -> np.ndarray:
    """The leading principal components, each with a variance of 1, from the least of them to the greatest."""
    centred = points - points.mean(axis=0, dtype=np.float64)
    centred /= np.abs(centred).max() or 1.0  # so that no square overflows
    if centred.shape[1] > 4 * MAX_AXES:  # a random sketch of the rows' span holds most of the leading components
        sketch = np.random.default_rng(0).normal(size=(min(len(centred), 5000), 2 * MAX_AXES))
        centred = centred @ np.linalg.qr(centred[:5000].T @ sketch)[0]
    values, vectors = np.linalg.eigh(centred.T @ centred / len(centred))
    kept = slice(-min(MAX_AXES, max(1, len(points) // 5), max(1, int(np.sum(values > 1e-9 * values[-1])))), None)
    return (centred @ (vectors[:, kept] / np.sqrt(values[kept].clip(min=1e-20)))).astype(np.float32)


def kernel_features(points: np.ndarray, landmarks: int, shares: Sequence[float]) -> Iterator[np.ndarray]:
    """Each row's likeness to the first few, by Gaussian kernels so wide that they hold about a share of the rows."""
    centred = points - points[:landmarks].mean(axis=0)
    centred = (centred / max(float(np.abs(centred[:landmarks]).max()), 1e-300)).astype(np.float32)
    norms, own = np.einsum("ij,ij->i", centred, centred), np.arange(min(landmarks, len(points)))
    squares = centred @ (-2 * centred[own].T)
    squares += norms[:, None]
    squares += norms[own]
    squares[own, own] = np.inf
    ordered = np.sort(squares[:1000].T, axis=1)
    squares -= ordered[:, 0]  # in many dimensions all distances are long, and only their differences tell
    squares[own, own] = 0  # a landmark is as near to itself as its nearest row is
    squares.clip(min=0, out=squares)
    for share in shares:
        widths = ordered[:, min(ordered.shape[1] - 2, math.ceil(share * ordered.shape[1]))] - ordered[:, 0]
        yield np.exp((squares * (-1 / widths.clip(min=1e-5))).clip(min=-20))
