"""A weighted sum of several rules' held-out scores, which also calibrates them."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize


class Blend(NamedTuple):
    shares: np.ndarray  # each rule's weight, were its scores standardised
    weights: np.ndarray
    offsets: np.ndarray  # of the classes

    def scores(self, scores: np.ndarray) -> np.ndarray:
        """From rules × rows × targets."""
        return np.tensordot(self.weights, scores, 1) + self.offsets


def fit_blend(scores: np.ndarray, targets: np.ndarray, steps: int = 40) -> Blend:
    """By logistic regression, or for a number by least squares.

    No weight is negative, since where there is nothing to learn a rule's held-out scores lean against the targets.
    """
    rules, rows, width = scores.shape
    centred = scores.transpose(0, 2, 1).astype(np.float64, order="C")
    centred -= centred.mean(axis=1, keepdims=True) * (width > 1)
    means = centred.mean(axis=2)
    flat = (centred - means[..., None]).reshape(rules, -1)
    spreads = np.sqrt(np.einsum("ij,ij->i", flat, flat) / flat.shape[1])
    flat /= (spreads := np.where(spreads > 1e-7, spreads, np.inf))[:, None]
    truth = np.ascontiguousarray(targets.T, np.float64)
    start = np.log(truth.sum(axis=1) + 0.01) if width > 1 else truth.mean(axis=1)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = (values[:rules] @ flat).reshape(width, rows) + (values[rules:] + start)[:, None]
        if width == 1:
            total = 2 * np.sum((errors := fitted - truth) ** 2)
            errors *= 4
        else:
            fitted -= fitted.max(axis=0)
            sums = (odds := np.exp(fitted)).sum(axis=0)
            total, errors = np.log(sums).sum() - np.vdot(fitted, truth), odds / sums - truth
        slopes = np.append(flat @ errors.ravel(), errors.sum(axis=1))
        return (values @ values / 20 + total) / rows, (slopes + values / 10) / rows

    bounds, limits = [(0, None)] * rules + [(None, None)] * width, {"maxiter": steps, "ftol": 1e-6}
    best = minimize(loss, np.zeros(rules + width), jac=True, method="L-BFGS-B", bounds=bounds, options=limits).x
    weights = best[:rules] / spreads
    return Blend(best[:rules], weights, best[rules:] + start - weights @ means)
