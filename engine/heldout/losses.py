"""What a mistake costs: any table of costs between classes, of which the error is one, or the squared error."""

import math
from dataclasses import dataclass

import numpy as np

from crossedge.heldout.targets import risks
from crossedge.statistics.bounds import lower_bound
from crossedge.statistics.units import Units


@dataclass(frozen=True)
class Squared:
    """Its risk is the loss itself. Both are in units of the target's variance."""

    def of(self, chances: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each row's loss, given what is predicted for it."""
        return (chances[:, 0] - targets[:, 0].astype(np.float64)) ** 2

    def of_guessing(self, targets: np.ndarray) -> np.ndarray:
        return self.of(np.zeros_like(targets), targets)

    def risks(self, chances: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.of(chances, targets)

    def least(self, risk: float) -> float:
        """The least loss that such a risk allows."""
        return max(0.0, risk)


@dataclass(frozen=True)
class Costs:
    """Costs above those of the right answer.

    If every mistake on class k costs at least c_k, the loss is at least the error of a problem whose classes have
    shares in proportion to c_k P(k). So the risk is that problem's, and gives the HP lower bound.
    """

    matrix: np.ndarray  # true class × predicted class
    shares: np.ndarray  # of the classes in the table
    thinning: np.ndarray  # for each class, its share in the table over that among the rows that are scored

    def of(self, chances: np.ndarray, targets: np.ndarray) -> np.ndarray:
        weighted = self.matrix * self.thinning[:, None]
        return weighted[targets.argmax(axis=1), (chances @ weighted).argmin(axis=1)]

    def of_guessing(self, targets: np.ndarray) -> np.ndarray:
        return self.of(np.broadcast_to(self.shares / self.thinning, targets.shape), targets)

    def stakes(self) -> np.ndarray:
        """The cheapest mistake on each class."""
        return (self.matrix + np.diag(np.full(len(self.matrix), np.inf))).min(axis=1)

    def risks(self, chances: np.ndarray, targets: np.ndarray) -> np.ndarray:
        weights = self.stakes() * self.thinning / (self.stakes() @ self.shares or 1)
        tilted = chances * weights + 1e-300
        return risks(tilted / tilted.sum(axis=1, keepdims=True), targets, targets @ weights)

    def least(self, risk: float) -> float:
        return float(self.stakes() @ self.shares) * lower_bound(risk, len(self.matrix))


Loss = Squared | Costs


def upper_limit(losses: np.ndarray, guessing: float, units: Units, z: float, worst: float = 1.0) -> float:
    """The upper end of Wilson's interval for a cross-validated loss, taken as a count of mistakes of its typical size.

    One mistake of the `worst` size is allowed for. Rows help to predict one another, so their losses are correlated.
    That doubles the variance for a rule that does no better than `guessing`, and adds nothing for a perfect one.
    """
    size = float((losses @ losses + worst**2) / (losses.sum() + worst)) if worst else 1.0
    share = float(losses.mean()) / size
    k = z * z / units.effective_rows(losses / size) * (2 if share * size >= guessing else 1 + share * size / guessing)
    return size * (share + k / 2 + math.sqrt(max(0.0, k * share * (1 - share)) + k * k / 4)) / (1 + k)


def auc(scores: np.ndarray, labels: np.ndarray) -> float:
    """The chance that a row of the second class scores above one of the first."""
    from scipy.stats import rankdata

    ones = int(labels.sum())
    return float(rankdata(scores)[labels == 1].sum() - ones * (ones + 1) / 2) / max(1, ones * (len(labels) - ones))
