"""Large-sample bounds on the Bayes error from the cross rate r = R/N of one tree."""

import math

import numpy as np


def lower_bound(rate: float, classes: int) -> float:
    """(K − 1)/K · (1 − √(1 − Kr/(K − 1))). For two classes this is ½ − ½√u, with u = 1 − 2r."""
    chance = (classes - 1) / classes
    return chance * (1 - math.sqrt(1 - min(1.0, max(0.0, rate / chance))))


def both(rate: float, classes: int) -> tuple[float, float]:
    """The lower bound, and the upper one, which is r itself."""
    return lower_bound(rate, classes), min(rate, (classes - 1) / classes)


def overlap(matrix: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each two classes, their cross edges over the 2mn/(m + n) expected if they were alike: 0 apart, 1 mixed."""
    shares = (matrix * np.add.outer(sizes, sizes) / (2.0 * np.outer(sizes, sizes))).clip(max=1)
    np.fill_diagonal(shares, 1)
    return shares


def guessing_risk(labels: np.ndarray) -> float:
    """1 − Σ P(y)²: the cross rate, and the risk, of knowing only the class sizes."""
    return 1 - float(np.sum((np.bincount(labels) / len(labels)) ** 2))
