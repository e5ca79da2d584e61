"""What the rules predict. A row's targets are the indicators of its class, or one standardised number."""

import numpy as np


def chances_of(scores: np.ndarray) -> np.ndarray:
    """Rows × classes: the probabilities that have these logarithms, but for a constant. A number stands as it is."""
    if scores.shape[1] == 1:
        return scores
    # NumPy reduces a short last axis slowly, so the classes go first.
    odds = np.exp((lines := np.ascontiguousarray(scores.T)) - lines.max(axis=0))
    return np.ascontiguousarray((odds / odds.sum(axis=0)).T)


def scores_of(chances: np.ndarray, floor: float) -> np.ndarray:
    """The inverse, for shares of votes, which may be 0."""
    return chances if chances.shape[1] == 1 else np.log(chances.clip(min=0) + floor)


def risks(chances: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Each row's squared error, times its weight. For classes that is the Brier score, whose least possible mean is
    the risk E[1 − Σ P(y|x)²] that a tree's cross rate tends to.

    The probabilities are recalibrated if that does better, by regressing mistakes on their margin. Where a share e of
    similar rows are mistakes, the Brier score of predicting that share is 2e − e²K/(K − 1).
    """
    from scipy.optimize import isotonic_regression

    weights = np.ones(len(targets)) if weights is None else weights
    brier, classes = np.einsum("ij,ij->i", errors := chances - targets, errors) * weights, targets.shape[1]
    if classes == 1:
        return brier
    top = np.sort(chances, axis=1)
    order = np.argsort(top[:, -2] - top[:, -1], kind="stable")
    wrong, chance = chances.argmax(axis=1) != targets.argmax(axis=1), np.empty(len(targets))
    chance[order] = isotonic_regression(wrong[order].astype(np.float64), weights=weights[order] + 1e-12).x
    spread = classes / (classes - 1)
    chance = chance.clip(max=1 / spread)  # cap the error at that of guessing; copies with other labels can exceed it
    calibrated = (spread * chance**2 + 2 * wrong * (1 - spread * chance)) * weights
    return calibrated if calibrated.mean() < brier.mean() else brier
