"""Nearest rows, kernels and forests. Each is fitted to some rows, and predicts the targets of others."""

import numpy as np
from scipy.linalg import lapack
from scipy.spatial import KDTree

from crossedge.runtime import in_chunks
from crossedge.trees.searching.kdsearch import nearest_rows

FEW_COLUMNS = 6  # in which rows are often equal; SciPy's search is then the quicker, since it breaks no ties


def nearest(train: np.ndarray, targets: np.ndarray, test: np.ndarray, counts: list[int]) -> list[np.ndarray]:
    """The mean targets of each test row's nearest training rows, for each number of them."""
    most = min(max(counts), len(train))
    if train.shape[1] > FEW_COLUMNS:
        found = nearest_rows(train, test, most)
    else:
        found = KDTree(train).query(test, k=np.arange(1, most + 1), eps=0.5 if train.shape[1] > 3 else 0)[1]
    return [np.sum([targets[one] for one in found.T[:k]], axis=0) / min(k, most) for k in counts]


def kernel_ridge(
    train: np.ndarray, targets: np.ndarray, test: np.ndarray, sharpness: float, ridge: float
) -> np.ndarray:
    """Gaussian-kernel ridge regression."""
    centre, scale = train.mean(axis=0), np.sqrt(sharpness / (train.var(axis=0).sum() or 1))
    anchors, mean = ((train - centre) * scale).astype(np.float32), targets.mean(axis=0)
    norms = np.einsum("ij,ij->i", anchors, anchors)

    def similarity(rows: np.ndarray) -> np.ndarray:
        points = ((rows - centre) * scale).astype(np.float32)
        block = points @ (2 * anchors.T)
        block -= np.einsum("ij,ij->i", points, points)[:, None]
        block -= norms
        return np.exp(block.clip(-20, 0, out=block), out=block)  # clipping keeps subnormal numbers out of LAPACK

    np.fill_diagonal(gram := similarity(train), 1 + ridge)
    _, weights, failed = lapack.sposv(gram.T, targets - mean, lower=True, overwrite_a=True)
    weights = np.zeros_like(weights) if failed else weights
    return np.vstack(in_chunks(lambda start, stop: similarity(test[start:stop]) @ weights, len(test), 512)) + mean


def extra_trees(train: np.ndarray, targets: np.ndarray, test: np.ndarray, trees: int, seed: int) -> np.ndarray:
    """The mean targets in the leaves of extremely randomised trees."""
    from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

    centre, found = np.median(train[:1000], axis=0), np.zeros((len(test), targets.shape[1]), np.float32)
    columns, points = np.asfortranarray(train - centre, np.float32), np.ascontiguousarray(test - centre, np.float32)
    labels, width = targets.argmax(axis=1), max(2, round(np.sqrt(train.shape[1])))
    for state in np.random.default_rng(seed).integers(2**32, size=trees).tolist():
        if targets.shape[1] == 1:
            tree = ExtraTreeRegressor(random_state=state, max_features=0.5, min_samples_leaf=2)
            found[:, 0] += tree.fit(columns, targets[:, 0], check_input=False).predict(points, check_input=False)
        else:
            tree = ExtraTreeClassifier(random_state=state, max_features=width).fit(columns, labels, check_input=False)
            found[:, tree.classes_] += tree.predict_proba(points, check_input=False)
    return found / trees


def smooth_forest(train: np.ndarray, labels: np.ndarray, test: np.ndarray, classes: int, seed: int) -> np.ndarray:
    """Extremely randomised trees with leaves large enough to estimate probabilities."""
    from sklearn.ensemble import ExtraTreesClassifier

    leaf, scores = max(1, round(len(train) ** 0.5 / 8)), np.zeros((len(test), classes))
    forest = ExtraTreesClassifier(60, min_samples_leaf=leaf, max_features=0.5, random_state=seed % 2**32)
    scores[:, np.unique(labels)] = forest.fit(train, labels).predict_proba(test)
    return scores
