"""Classifiers other than the Gaussian ones. Each returns class scores for rows whose own label it hasn't used."""

import warnings

import numpy as np
from scipy.linalg import lapack
from scipy.spatial import KDTree

from crossedge.runtime import in_chunks, parallel
from crossedge.statistics.units import Units

STAGE = "Fitting classifiers"


def nearest(
    train: np.ndarray, labels: np.ndarray, test: np.ndarray, classes: int, counts: list[int]
) -> list[np.ndarray]:
    """The class shares among each test row's nearest training rows, for each number of them."""
    ranks = np.arange(1, min(max(counts), len(train)) + 1)
    found = KDTree(train).query(test, k=ranks, eps=0.5 if train.shape[1] > 3 else 0)[1]
    bins = labels[found] + classes * np.arange(len(test))[:, None]
    tallies = [np.bincount(bins[:, :k].ravel(), minlength=classes * len(test)).reshape(-1, classes) for k in counts]
    return [tally / tally.sum(axis=1, keepdims=True) for tally in tallies]


def kernel_ridge(
    matrix: np.ndarray, labels: np.ndarray, classes: int, anchors: int, sharpness: float, ridge: float
) -> np.ndarray:
    """Gaussian-kernel ridge regression on the class indicators of the first rows.

    Those rows get their leave-one-out scores, in closed form; the others were never fitted.
    """
    centred = matrix - matrix.mean(axis=0)
    points = (centred * np.sqrt(sharpness / (centred.var(axis=0).sum() or 1))).astype(np.float32)
    norms, anchors = np.einsum("ij,ij->i", points, points), min(anchors, len(points))

    def similarity(start: int, stop: int) -> np.ndarray:
        block = points[start:stop] @ (2 * points[:anchors].T)
        block -= norms[start:stop, None]
        block -= norms[:anchors]
        return np.exp(block.clip(-20, 0, out=block), out=block)  # clipping keeps subnormal numbers out of LAPACK

    indicators = np.eye(classes, dtype=np.float32)[labels[:anchors]] - np.float32(1 / classes)
    gram = similarity(0, anchors)
    np.fill_diagonal(gram, 1 + ridge)
    factor, failed = lapack.spotrf(gram.T, lower=True, overwrite_a=True)
    if failed:
        return np.full((len(points), classes), 1 / classes)
    inverse = lapack.strtri(factor, lower=True, overwrite_c=True)[0]
    weights = inverse.T @ (inverse @ indicators)
    left_out = indicators - weights / np.einsum("ij,ij->j", inverse, inverse)[:, None]
    others = in_chunks(lambda a, b: similarity(anchors + a, anchors + b) @ weights, len(points) - anchors, 512)
    return np.vstack([left_out, *others]) + 1 / classes


def extra_trees(
    matrix: np.ndarray, labels: np.ndarray, units: Units, classes: int, trees: int, seed: int
) -> np.ndarray:
    """Extremely randomised trees. Each leaves out one of four random folds, and votes on that fold alone."""
    from sklearn.tree import ExtraTreeClassifier

    points = np.ascontiguousarray(matrix - np.median(matrix[:1000], axis=0), np.float32)
    columns, scores = np.asfortranarray(points), np.zeros((len(points), classes), np.float32)
    present = np.unique(labels)

    def vote(number: int) -> tuple[np.ndarray, np.ndarray]:
        (train, held), weights = units.bag(labels, seed, number), np.zeros(len(points))
        weights[train] = 1
        width = max(2, round(np.sqrt(points.shape[1])))
        tree = ExtraTreeClassifier(random_state=(seed + number) % 2**32, max_features=width)
        tree.fit(columns, labels, sample_weight=weights, check_input=False)
        return held, tree.predict_proba(points[held], check_input=False).astype(np.float32)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # many classes, few rows: still a classifier
        votes = parallel(vote, range(trees // 4 * 4), STAGE)
    for rows, shares in votes:
        scores[np.ix_(rows, present)] += shares
    return scores / (trees // 4)


def logistic(train: np.ndarray, labels: np.ndarray, test: np.ndarray, classes: int) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression

    scores, present = np.zeros((len(test), classes)), np.unique(labels)
    if len(present) == 1:
        scores[:, present] = 1
        return scores
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a fit that stops early is still a classifier
        scores[:, present] = LogisticRegression(max_iter=60, tol=1e-3).fit(train, labels).predict_proba(test)
    return scores


def smooth_forest(train: np.ndarray, labels: np.ndarray, test: np.ndarray, classes: int, seed: int) -> np.ndarray:
    """Extremely randomised trees with leaves large enough to estimate probabilities."""
    from sklearn.ensemble import ExtraTreesClassifier

    leaf, scores = max(1, round(len(train) ** 0.5 / 8)), np.zeros((len(test), classes))
    forest = ExtraTreesClassifier(60, min_samples_leaf=leaf, max_features=0.5, random_state=seed % 2**32)
    scores[:, np.unique(labels)] = forest.fit(train, labels).predict_proba(test)
    return scores


def boosted_trees(
    train: np.ndarray, labels: np.ndarray, test: np.ndarray, classes: int, categorical: list[bool], seed: int
) -> dict[int, np.ndarray]:
    """The class probabilities after some numbers of rounds of gradient boosting, of which noise favours fewer."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits

    present, used, found = np.unique(labels), ~np.isnan(train).all(axis=0), {}
    if len(present) < 2 or not used.any():
        return {}
    rounds = (25, 100) if classes <= 10 else (10, 30)
    model = HistGradientBoostingClassifier(
        max_iter=rounds[-1],
        early_stopping=False,
        categorical_features=np.array(categorical)[used],
        random_state=seed % 2**32,
    )
    with threadpool_limits(1, "openmp"), warnings.catch_warnings():  # the folds already have a thread each
        warnings.filterwarnings("ignore", "The number of unique classes")
        for count, shares in enumerate(model.fit(train[:, used], labels).staged_predict_proba(test[:, used]), 1):
            if count in rounds:
                found[count] = np.zeros((len(test), classes))
                found[count][:, present] = shares
    return found
