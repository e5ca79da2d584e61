"""Splitting rows for cross-validation."""

import warnings

import numpy as np

FOLDS = 5


def folds(labels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and test rows of each fold, stratified where the classes allow. The rows are already shuffled."""
    from sklearn.model_selection import KFold, StratifiedKFold

    count = min(FOLDS, len(labels))
    splitter = StratifiedKFold(count) if np.bincount(labels).max() >= count else KFold(count)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a class with fewer rows than folds is fine
        return list(splitter.split(labels, labels))
