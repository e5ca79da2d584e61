"""Fisher information from the divergences between samples drawn at nearby parameter values.

For a small step u, D_p ≈ pq·uᵀJu. A step that small is lost in the noise, so D is first turned into the squared shift
δ² of two unit normals with that divergence. To first order δ² = D/(pq) for every family, and for a normal mean
δ² = uᵀJu at any step.
"""

import numpy as np
from scipy.optimize import least_squares

from crossedge.statistics import divergence

_SHIFTS = np.linspace(0, 8, 161)
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(101)


def normal_shift(value: float, expected: float, null_variance: float, proportion: float) -> tuple[float, float]:
    """Return δ² for an estimated divergence, and its standard error."""
    ratio = np.exp(np.outer(_SHIFTS, _NODES) - _SHIFTS[:, None] ** 2 / 2)
    curve = 1 - (ratio / (proportion + (1 - proportion) * ratio)) @ _WEIGHTS / _WEIGHTS.sum()
    slope = float(np.interp(value, curve, np.gradient(_SHIFTS**2, curve)))
    squared = value * slope if value < 0 else float(np.interp(value, curve, _SHIFTS**2))
    near = min(divergence.clip(value), 1 - 1 / expected)
    # The second term discounts long steps, where the approximation and the tree are both least exact.
    error = slope * np.sqrt(divergence.variance(near, expected, null_variance))
    return squared, float(np.hypot(error, 0.02 * squared**2))


def design(steps: np.ndarray) -> np.ndarray:
    """The matrix that takes J, flattened, to uᵀJu for each step."""
    return (steps[:, :, None] * steps[:, None, :]).reshape(len(steps), -1)


def fit(steps: np.ndarray, squared: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The positive semidefinite J = LLᵀ that fits δ² = uᵀJu by weighted least squares."""
    size, units = steps.shape[1], np.abs(steps).max(axis=0)
    steps = steps / units
    free = np.linalg.lstsq(design(steps) / errors[:, None], squared / errors)[0].reshape(size, size)
    values, vectors = np.linalg.eigh(free)
    start = vectors * np.sqrt(values.clip(min=1e-6))

    def residuals(factor: np.ndarray) -> np.ndarray:
        return (np.square(steps @ factor.reshape(size, size)).sum(axis=1) - squared) / errors

    factor = least_squares(residuals, start.ravel()).x.reshape(size, size)
    return factor @ factor.T / np.outer(units, units)
