"""The families of rules that are tried on labelled rows. Each prepares its columns once, without the labels."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crossedge.heldout import boosting, classifiers, gaussian, linear, subset
from crossedge.heldout.details import details
from crossedge.heldout.network import network
from crossedge.heldout.targets import scores_of
from crossedge.statistics.margins import normal_scores
from crossedge.statistics.units import Units

MAX_COMPONENTS, MAX_WHITENED, MAX_INPUTS = 160, 600, 600  # wider rows go by their leading principal components
ANCHORS = 2500  # rows that a kernel is fitted to


class LabelledRows(NamedTuple):
    """Labelled rows in random order, so that any first few are a fair subsample of as many units as can be."""

    scaled: np.ndarray
    raw: np.ndarray
    native: np.ndarray  # a column for each feature, with NaNs, and with levels numbered by falling frequency
    categorical: list[bool]  # of those columns
    labels: np.ndarray  # each row's class; for a numeric target, its quantile
    targets: np.ndarray  # see `targets`
    units: Units
    seed: int
    positions: np.ndarray  # of the rows in their table

    @property
    def classes(self) -> int:
        """1 for a numeric target."""
        return self.targets.shape[1]

    def take(self, rows: np.ndarray) -> LabelledRows:
        names = "scaled", "raw", "native", "labels", "targets", "positions"
        return self._replace(**{name: getattr(self, name)[rows] for name in names}, units=self.units.take(rows))


#: From the positions of training rows and of test rows, to the latter's scores under a fixed number of variants.
Fit = Callable[[np.ndarray, np.ndarray], list[np.ndarray]]


class Family(NamedTuple):
    name: str
    prepare: Callable[[LabelledRows], Fit | None]  # None if it doesn't suit the rows
    is_parametric: bool = False
    fair_trial: float = 150  # training units, on which losing rules it out; some find nothing until they have many


def leading_components(matrix: np.ndarray, limit: int = MAX_COMPONENTS) -> np.ndarray:
    """The matrix, or its first principal components if it has more columns. No label is used."""
    if matrix.shape[1] <= limit:
        return matrix
    centred = matrix - matrix.mean(axis=0)
    values, vectors = gaussian.principal(centred[:5000])
    return centred @ vectors[:, np.argsort(-values)[:limit]]


def tamed(matrix: np.ndarray) -> np.ndarray:
    """With normal scores in place of the skewed and heavy-tailed columns, unless those are mostly one value."""
    found = np.array(matrix - matrix.mean(axis=0), np.float32)
    squares = found[:5000].astype(np.float64) ** 2
    for at in np.flatnonzero(np.mean(squares**2, axis=0) > 4.5 * np.mean(squares, axis=0) ** 2):
        scores, counts, which = normal_scores(matrix[:, at])
        found[:, at] = scores[which] if counts.max() < len(matrix) / 2 else found[:, at].clip(-6, 6)
    return found


def _linear(rows: LabelledRows) -> Fit:
    scaled, ranks = rows.scaled.astype(np.float32), tamed(rows.scaled)
    centred = rows.scaled - rows.scaled.mean(axis=0)
    values, vectors = gaussian.principal(centred[:5000])
    kept = np.argsort(-values)[: min(MAX_WHITENED, max(1, np.count_nonzero(values > 1e-9 * values.max())))]
    white = (centred @ (vectors[:, kept] * np.sqrt(len(centred[:5000]) / values[kept].clip(min=1e-9)))).astype(
        np.float32
    )
    width = scaled.shape[1]

    def fit(train: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
        targets = rows.targets[train]
        order, ratios = linear.forward(ranks[train].astype(np.float64), targets, 100, np.arange(width))
        # The columns that are clear among so many, and those that pay for themselves.
        ends = (np.flatnonzero(ratios > least)[-1:].sum() + 1 for least in (2 * math.log(width + 1), 5))
        settings = [(scaled, 1.0), (white, 1.0), (ranks, 1.0 + width), *((ranks[:, order[:end]], 1.0) for end in ends)]
        return [linear.linear_rule(matrix[train], targets, matrix[test], ridge) for matrix, ridge in settings]

    return fit


def _products(rows: LabelledRows) -> Fit:
    """A linear rule with the products of columns that tell. No greedy or gradient search is sure to find them."""
    ranks = tamed(rows.scaled)
    ranks = (ranks / ranks.std(axis=0).clip(min=1e-6)).clip(-4, 4)

    def fit(train: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
        terms = linear.telling_products(ranks[train], rows.targets[train])
        matrix = np.column_stack([ranks, *(ranks[:, term].prod(axis=1) for term in terms)])
        return [linear.linear_rule(matrix[train], rows.targets[train], matrix[test], 1.0 + ranks.shape[1] / 10)]

    return fit


def _boosted(depth: int, bins: int, rounds: tuple[int, ...]) -> Callable[[LabelledRows], Fit]:
    def prepare(rows: LabelledRows) -> Fit:
        table = boosting.binned(rows.native, rows.categorical, bins)

        def fit(train: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
            # Few rows are soon learned. With many classes a round costs more, and does more.
            share = min(1, max(0.3, (len(train) / 3000) ** 0.5)) / (1 + (rows.classes > 4))
            own = [round(share * one) for one in rounds]
            return boosting.boost(table, rows.targets, train, test, depth, own, rows.seed)

        return fit

    return prepare


def _details(rows: LabelledRows) -> Fit:
    fine, coarse = (boosting.binned(rows.native, [False] * rows.native.shape[1], bins, False) for bins in (255, 10))
    plain = leading_components(tamed(rows.scaled), 50)

    def fit(train: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
        rest = linear.residuals(plain[train], rows.targets[train])
        columns = zip(fine.codes, coarse.codes, strict=True)
        return list(
            np.sum([details(narrow[train], wide[train], rest)[:, narrow[test]] for narrow, wide in columns], axis=0)
        )

    return fit


def _network(sparsity: float, effort: float) -> Callable[[LabelledRows], Fit]:
    def prepare(rows: LabelledRows) -> Fit:
        inputs = tamed(rows.scaled)
        if inputs.shape[1] > MAX_INPUTS:
            inputs = leading_components(inputs).astype(np.float32)
            inputs /= inputs.std() or 1

        def fit(train: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
            steps = round(effort * min(2500, 25 * len(train) ** 0.5))
            return network(inputs[train], rows.targets[train], inputs[test], max(20, steps), sparsity, rows.seed)

        return fit

    return prepare


def _votes(train: np.ndarray, targets: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
    found = classifiers.nearest(train, targets, test, counts := [4, 12, 40])
    return [
        scores_of(shares, 0.5 / count / targets.shape[1] ** 0.5) for count, shares in zip(counts, found, strict=True)
    ]


def _projections(rows: LabelledRows) -> Fit | None:
    matrix = leading_components(rows.scaled)

    def fit(train: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
        labels, known, held = rows.labels[train], matrix[train], matrix[test]
        model = gaussian.Model(known, labels, shrink=len(train) < 30 * matrix.shape[1])
        maps = [model.columns_of(one).T for one, _ in model.projections([1, 2, 3, 5, 8, 12, 20], steps=12)]
        maps += maps[-1:] * (7 - len(maps))
        fisher = model.columns_of(model.discriminants()[0]).T
        settings = [(fisher, True), *((one, False) for one in maps[1:])]
        found = [gaussian.plug_in(known @ one, labels, held @ one, rows.classes, shared) for one, shared in settings]
        return [scores_of(one, 1e-6) for one in found]

    return fit if rows.classes > 1 else None


def _subsets(rows: LabelledRows) -> Fit:
    def fit(train: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
        known, few = rows.scaled[train], rows.units.take(train).few_rows(1000)
        path = subset.forward(known, rows.labels[train], limit=6, rows=few, shortlist=6, patience=1)
        best = min(path, key=lambda step: step[1] * (1 + 0.03 * len(step[0])))[0]
        sets = best, path[:2][-1][0]
        return [one for own in sets for one in _votes(known[:, own], rows.targets[train], rows.scaled[test][:, own])]

    return fit


def _kernel(sharpness: float, ridge: float, is_raw: bool = False) -> Callable[[LabelledRows], Fit | None]:
    def prepare(rows: LabelledRows) -> Fit | None:
        matrix = rows.raw if is_raw else rows.scaled

        def fit(train: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
            # Its rows grow with the training rows, or the learning curve would look flat.
            train = train[: max(200, math.ceil(len(train) * ANCHORS / (0.8 * len(matrix))))]
            found = classifiers.kernel_ridge(matrix[train], rows.targets[train], matrix[test], sharpness, ridge)
            return [found, scores_of(found, 0.03)]

        spreads = rows.raw.std(axis=0)
        return None if is_raw and spreads.max() <= 1.5 * spreads.min() else fit

    return prepare


def _forest(rows: LabelledRows) -> Fit:
    trees = int(np.clip(4e6 / len(rows.labels) / (np.sqrt(rows.scaled.shape[1]) + 2), 16, 40))

    def fit(train: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
        own = min(trees, 10 + len(train) // 20)
        found = classifiers.extra_trees(rows.scaled[train], rows.targets[train], rows.scaled[test], own, rows.seed)
        return [found, scores_of(found, 1 / own)]

    return fit


# The slowest come first, so that the threads finish together.
FAMILIES = [
    Family("Gaussians in a linear representation", _projections, is_parametric=True),
    Family("deep boosted trees", _boosted(8, 100, (20, 60, 150))),
    Family("a sparse neural network", _network(4, 1), fair_trial=math.inf),
    Family("shallow boosted trees", _boosted(3, 255, (40, 120, 360)), fair_trial=2000),
    Family("a forest of extra trees", _forest),
    Family("a smooth kernel", _kernel(0.5, 0.3)),
    Family("a sharp kernel", _kernel(2, 0.03)),
    Family("a kernel on the unscaled columns", _kernel(1, 0.03, is_raw=True)),
    Family("a neural network", _network(0.5, 0.6)),
    Family("nearest rows in the best columns", _subsets, fair_trial=2000),
    Family("products of columns", _products, fair_trial=3000),
    Family("the details of single columns", _details, fair_trial=math.inf),
    Family("a linear rule", _linear, is_parametric=True, fair_trial=2000),
]
