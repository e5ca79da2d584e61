"""Gaussian class models: the most informative projections, the plug-in classifier, and the classical bounds."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.covariance import ledoit_wolf_shrinkage

POOL = 40  # the directions, besides Fisher's, among which `linear` searches


def _shrunk(centred: np.ndarray, minimum: float) -> np.ndarray:
    """The covariance, drawn towards a multiple of the identity by at least `minimum`.

    Ledoit and Wolf's amount would flatten the few telling directions along with the noise, so it applies in full
    only where rows are fewer than twice the columns.
    """
    covariance = centred.T @ centred / len(centred)
    amount = ledoit_wolf_shrinkage(centred, assume_centered=True) if len(centred) > 2 else 1.0
    amount = min(1.0, max(amount * min(1, 2 * len(covariance) / len(centred)), minimum))
    return (1 - amount) * covariance + amount * np.trace(covariance) / len(covariance) * np.eye(len(covariance))


class Model:
    """Class means and covariances, in coordinates where the pooled covariance is the identity."""

    def __init__(self, matrix: np.ndarray, labels: np.ndarray, shrink: bool = False) -> None:
        self.classes, self.labels, self.sizes = np.unique(labels, return_inverse=True, return_counts=True)
        self.priors, self.centre = self.sizes / len(labels), matrix.mean(axis=0)
        units = matrix.std(axis=0)
        units[np.ptp(matrix, axis=0) == 0] = np.inf
        scaled = (matrix - self.centre) / units
        spread, basis = principal(scaled)
        basis = basis[:, spread > 1e-10 * spread.max()] if spread.max() > 0 else basis[:, -1:]
        scaled = scaled @ basis
        means = np.array([scaled[self.labels == at].mean(axis=0) for at in range(len(self.sizes))])
        residuals = scaled - means[self.labels]
        values, vectors = np.linalg.eigh(residuals.T @ residuals / len(residuals))
        if shrink or len(labels) - len(means) < 3 * len(values) or values[0] <= 1e-10 * values[-1]:
            values, vectors = np.linalg.eigh(_shrunk(residuals, 1e-4))
        whiten = vectors / np.sqrt(values.clip(min=1e-10))
        self.basis = basis @ whiten / units[:, None]  # from centred columns to these coordinates
        self.means, self.residuals = means @ whiten, residuals @ whiten
        self.between = self.means.T * self.priors @ self.means

    def covariances(self) -> np.ndarray:
        """Each class's shrunk covariance. A class with few rows leans on the pooled one."""
        size = self.residuals.shape[1]
        lean = 0.01 + 0.99 * 2 / (self.sizes + 1)
        own = np.array([_shrunk(self.residuals[self.labels == at], 0) for at in range(len(self.sizes))])
        return (1 - lean)[:, None, None] * own + lean[:, None, None] * np.eye(size)

    def discriminants(self) -> tuple[np.ndarray, np.ndarray]:
        """Fisher's directions as rows, best first, and the information ½ log(1 + λ) that each adds."""
        _, singular, directions = np.linalg.svd(self.means * np.sqrt(self.priors)[:, None], full_matrices=False)
        count = max(1, min(len(self.sizes) - 1, len(singular)))
        return directions[:count], 0.5 * np.log1p(singular[:count] ** 2)

    def projections(self, dimensions: Sequence[int], steps: int = 60) -> list[tuple[np.ndarray, float]]:
        """For each k, the k × d matrix A that maximises ½[log|AΣAᵀ| − Σ P(y) log|AΣ_yAᵀ|], and that information.

        Each k starts from the last answer plus the best further directions, so the information never falls.
        """
        covariances = self.covariances()
        pooled = np.tensordot(self.priors, covariances, 1)
        unlike = np.tensordot(self.priors, (covariances - pooled) @ (covariances - pooled), 1)
        candidates = np.vstack([self.discriminants()[0], np.linalg.eigh(unlike)[1].T[::-1][: max(POOL, *dimensions)]])
        pool = np.linalg.qr(candidates.T)[0]
        stack = pool.T @ np.concatenate([[pooled + self.between], covariances]) @ pool
        weights, candidates = np.append(0.5, -0.5 * self.priors), np.vstack([candidates @ pool, np.eye(pool.shape[1])])

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            rows = flat.reshape(-1, pool.shape[1])
            half = rows @ stack
            inner = half @ rows.T
            gradient = np.tensordot(weights, np.linalg.inv(inner) @ half, 1)
            return -float(weights @ np.linalg.slogdet(inner)[1]), -2 * gradient.ravel()

        found, rows = [], np.empty((0, pool.shape[1]))
        for dimension in (k for k in dimensions if k <= pool.shape[1]):
            while len(rows) < dimension:
                fresh = candidates - candidates @ rows.T @ rows
                fresh = fresh[np.linalg.norm(fresh, axis=1) > 1e-3]
                half = rows @ stack  # a direction's gain is the objective on its variances given the rows so far
                given = stack - half.transpose(0, 2, 1) @ np.linalg.solve(half @ rows.T, half)
                best = fresh[np.argmax(weights @ np.log(np.sum(fresh @ given * fresh, axis=2)))]
                rows = np.vstack([rows, best / np.linalg.norm(best)])
            result = minimize(loss, rows.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": steps, "ftol": 1e-6})
            rows = np.linalg.qr(result.x.reshape(rows.shape).T)[0].T
            found.append((rows @ pool.T, max(0.0, -result.fun)))
        return found

    def columns_of(self, rows: np.ndarray) -> np.ndarray:
        """A projection of these coordinates as one of the centred columns."""
        return rows @ self.basis.T


def principal(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sums of squares along the principal axes, and those axes as columns, in no set order."""
    if len(centred) < centred.shape[1]:
        _, singular, directions = np.linalg.svd(centred, full_matrices=False)
        return singular**2, directions.T
    return np.linalg.eigh(centred.T @ centred)


def plug_in(train: np.ndarray, labels: np.ndarray, test: np.ndarray, classes: int, shared: bool = False) -> np.ndarray:
    """The class probabilities of `test` under Gaussians fitted to `train`, with one covariance if `shared`."""
    size, present = train.shape[1], np.unique(labels)
    groups = [train[labels == label] for label in present]
    scatters = [(group - group.mean(axis=0)).T @ (group - group.mean(axis=0)) for group in groups]
    pooled = np.sum(scatters, axis=0) / max(1, len(train) - len(groups))
    pooled += (1e-6 * train.var(axis=0).mean() + 1e-300) * np.eye(size)
    scores = np.full((len(test), classes), -np.inf)
    for label, group, scatter in zip(present, groups, scatters, strict=True):
        lean = 1 + size / 4  # the pooled covariance's weight, in rows; it keeps each class's invertible
        factor = np.linalg.cholesky(pooled if shared else (scatter + lean * pooled) / (len(group) - 1 + lean))
        standard = (test - group.mean(axis=0)) @ np.linalg.inv(factor).T
        mahalanobis = np.einsum("ij,ij->i", standard, standard)
        scores[:, label] = np.log(len(group)) - np.log(factor.diagonal()).sum() - 0.5 * mahalanobis
    return softmax(scores, axis=1)


def estimation_error(
    sizes: np.ndarray, dimension: int, shared: bool, rng: np.random.Generator, draws: int = 200
) -> float:
    """Σ P(y) √(2 KL(P̂_y ‖ P_y)) by parametric bootstrap, and at most 1.

    KL is affine invariant, so the truth can be N(0, I); Bartlett's decomposition then draws the sample covariance.
    """
    total = 0.0
    for size in sizes:
        degrees = sizes.sum() - len(sizes) if shared else size - 1
        if degrees < dimension:
            return 1.0
        diagonal = rng.chisquare(degrees - np.arange(dimension), (draws, dimension)) / degrees
        rest = rng.gamma(dimension * (dimension - 1) / 4, 2, draws) / degrees + rng.chisquare(dimension, draws) / size
        total += size / sizes.sum() * np.sqrt((diagonal - np.log(diagonal) - 1).sum(axis=1) + rest).mean()
    return min(1.0, float(total))


def classical_bounds(model: Model) -> dict[str, float]:
    """The Bhattacharyya, Chernoff and Mahalanobis upper bounds, summed over the pairs of classes."""
    covariances, totals, s = model.covariances(), np.zeros(3), np.linspace(0.02, 0.98, 49)[:, None]
    roots = np.linalg.inv(np.linalg.cholesky(covariances))
    for a, b in itertools.combinations(range(len(model.priors)), 2):
        # In the basis where class a's covariance is the identity and class b's is diagonal, everything is a sum.
        ratios, vectors = np.linalg.eigh(roots[a] @ covariances[b] @ roots[a].T)
        gaps, p, q = (vectors.T @ roots[a] @ (model.means[a] - model.means[b])) ** 2, model.priors[a], model.priors[b]
        blend = 1 - s + s * ratios
        exponent = (s * (1 - s) * gaps / blend + np.log(blend) - s * np.log(ratios)).sum(axis=1) / 2
        chernoff = p ** s[:, 0] * q ** (1 - s[:, 0]) * np.exp(-exponent)
        share = p * q / (p + q) ** 2
        distance = np.sum(gaps * (p + q) / (p + q * ratios))
        totals += chernoff[24], chernoff.min(), (p + q) * 2 * share / (1 + share * distance)
    return dict(zip(("bhattacharyya", "chernoff", "mahalanobis"), totals.clip(max=1).tolist(), strict=True))
