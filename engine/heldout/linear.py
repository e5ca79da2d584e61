"""Linear rules, and the forward selection of their columns."""

import numpy as np
from scipy.linalg import solve

MAX_PAIRED, MAX_TRIPLED, MAX_TERMS = 200, 50, 40  # columns whose products are looked at, and those kept
NEAR_COPY, TELLING = 0.95, 25  # a correlation; and the F that shows such a column to be more than a copy


def linear_rule(train: np.ndarray, targets: np.ndarray, test: np.ndarray, ridge: float) -> np.ndarray:
    """The scores of logistic regression, or for a number those of ridge regression."""
    from sklearn.linear_model import LogisticRegression

    if targets.shape[1] == 1:
        centred, mean = train - (centre := train.mean(axis=0, dtype=np.float64)), targets.mean()
        gram = centred.T @ centred + ridge * np.eye(train.shape[1])
        return (test - centre) @ solve(gram, centred.T @ (targets - mean), assume_a="pos") + mean
    scores, labels = np.full((len(test), targets.shape[1]), -12.0), targets.argmax(axis=1)
    if len(present := np.unique(labels)) > 1:
        model = LogisticRegression(C=1 / ridge, max_iter=40, tol=3e-4).fit(train, labels)
        found = (test @ model.coef_.T + model.intercept_).clip(-30, 30)
        scores[:, present] = np.hstack([-found / 2, found / 2]) if len(present) == 2 else found
    return scores


def residuals(matrix: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """What a least-squares fit on centred, standardised columns leaves."""
    gram = (matrix.T @ matrix).astype(np.float64) + np.eye(matrix.shape[1]) * (1 + len(matrix) / 1000)
    return (centred := targets - targets.mean(axis=0)) - matrix @ np.linalg.solve(gram, matrix.T @ centred)


def telling_products(matrix: np.ndarray, targets: np.ndarray) -> list[list[int]]:
    """The twos and threes of standardised columns whose product goes with what a linear fit leaves, beyond chance."""
    centred = targets[:, np.argsort(-targets.var(axis=0), kind="stable")[: 1 if targets.shape[1] <= 2 else 3]]
    centred = centred - centred.mean(axis=0)
    # The columns that go most with the targets, by themselves or by their squares, come first.
    merits = np.sum((centred.T @ matrix) ** 2 + (centred.T @ matrix**2) ** 2 / 2, axis=0)
    matrix = matrix[:, order := np.argsort(-merits, kind="stable")[:MAX_PAIRED]]
    few, found = matrix[:, :MAX_TRIPLED], {}
    limits = [2 * np.log(part.shape[1] ** power + 10) + 4 for part, power in ((matrix, 2), (few, 3))]
    for rest in residuals(matrix, centred).T.astype(np.float32):
        for first in range(-1, few.shape[1]):  # −1 stands for no third column
            part, weights = (matrix, rest) if first < 0 else (few[:, first:], rest * few[:, first])
            squares = ((part.T * weights) @ part) ** 2 / ((part.T * weights) ** 2 @ part**2 + 1e-6)
            for a, b in np.argwhere(np.triu(squares > limits[first >= 0])).tolist():
                found[(a, b) if first < 0 else (first, first + a, first + b)] = squares[a, b]
    return [order[list(term)].tolist() for term in sorted(found, key=found.__getitem__, reverse=True)[:MAX_TERMS]]


def forward(matrix: np.ndarray, targets: np.ndarray, limit: int, owners: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The `owners` of columns in the order in which they explain most of the targets, and each one's F to enter.

    The columns' correlations are shrunk by as much as chance makes them, so where rows are few the order is nearly
    that of the columns taken singly. A near copy of a chosen column is passed over.
    """
    rows, width = matrix.shape
    centred, rest = matrix - matrix.mean(axis=0), targets - targets.mean(axis=0, dtype=np.float64)
    centred /= np.sqrt(np.einsum("ij,ij->j", centred, centred)).clip(min=1e-9)
    if rest.shape[1] > 1:  # a rare class counts for more than its variance
        rest /= targets.std(axis=0).clip(min=1e-3) ** 0.5
    ridge = min(20.0, (width / rows) ** 2)
    cross, left, unexplained = centred.T @ rest, np.full(width, 1 + ridge), float(np.sum(rest**2)) + 1e-12
    factors, nearest = np.empty((0, width)), np.zeros(width)
    sizes, degrees, ratios = np.bincount(owners), max(1, rest.shape[1] - 1), []
    chosen: list[int] = []
    while len(chosen) < limit:
        noise = max(unexplained, 1e-9) / rows / degrees / (1 + ridge)
        ratio = np.sum(cross**2, axis=1) / left.clip(min=1e-6) / noise / degrees
        ratio[(nearest > NEAR_COPY) & (ratio < TELLING)] = -np.inf
        # A category is as good as its levels together, less what so many would bring by chance.
        merits = np.bincount(owners, ratio.clip(min=0) - 1) / np.sqrt(sizes.clip(min=1)) + 1
        merits[chosen] = merits[np.bincount(owners, np.isfinite(ratio)) == 0] = -np.inf
        if merits.max() == -np.inf:
            break
        chosen.append(best := int(merits.argmax()))
        ratios.append(merits[best])
        for column in np.flatnonzero(owners == best):
            correlations = centred[:, column] @ centred
            nearest = np.maximum(nearest, np.abs(correlations))
            if left[column] > 1e-6:  # a step of Cholesky's factorisation
                line = (correlations - factors[:, column] @ factors) / np.sqrt(left[column])
                step = cross[column] / np.sqrt(left[column])
                cross, left, unexplained = cross - np.outer(line, step), left - line**2, unexplained - step @ step
                factors = np.vstack([factors, line])
    return chosen, np.array(ratios)
