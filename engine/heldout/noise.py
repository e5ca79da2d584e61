"""Which labels are wrong, and how many, from held-out predictions."""

import numpy as np

MIN_SURE = 0.2  # of the rows, among which the rate of wrong labels is measured
FAR = 4  # robust standard deviations, beyond which a number is taken to be wrong


def wrong_share(chances: np.ndarray, labels: np.ndarray) -> float:
    """The rate of mistakes on the rows that the rule is surest of, where few but wrong labels cause any.

    It is too high by the overlap of the classes that remains there.
    """
    wrong = (chances.argmax(axis=1) != labels)[np.argsort(-chances.max(axis=1), kind="stable")]
    counts, seen = wrong.cumsum(), np.arange(1, len(wrong) + 1)
    best = int(np.where(seen >= MIN_SURE * len(seen), (counts + 2 + 2 * np.sqrt(counts + 1)) / seen, np.inf).argmin())
    return float(counts[best] + 0.5) / (best + 1)


def chances_of_wrong(own: np.ndarray, share: float, classes: int) -> np.ndarray:
    """From each row's chance of its own label, if a `share` of labels were replaced by any other at random."""
    floor = share / (classes - 1)
    clean = ((own - floor) / max(1e-9, 1 - share - floor)).clip(0, 1)
    return (floor * (1 - clean) / own.clip(min=1e-12)).clip(max=1)


def beats_chance(risk: float, targets: np.ndarray, units: int) -> bool:
    """With nothing to learn, a held-out squared error is below that of guessing by a few units' worth at most."""
    return bool(risk < np.sum(targets.var(axis=0)) * (1 - 8 / units))


def surprises(residuals: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Each residual in robust standard deviations of those with a like prediction, since large values vary more."""
    sizes, order = np.abs(residuals), np.argsort(predicted, kind="stable")
    parts = np.array_split(order, max(1, min(20, len(order) // 100)))
    middles, spreads = np.array([(np.median(predicted[one]), np.quantile(sizes[one], 0.8) / 1.2816) for one in parts]).T
    return sizes / np.interp(predicted, middles, spreads).clip(min=1e-3)
