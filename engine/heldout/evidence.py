"""Held-out evidence on the Bayes error.

No representation lowers the Bayes error, so a classifier's error on unseen rows bounds it from above. Likewise its
Brier score, and the cross rate of a tree on such rows, bound the *risk* r = E[1 − Σ P(y|x)²] that R/N tends to, from
which the HP lower bound is computed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crossedge.heldout import classifiers, gaussian, subset
from crossedge.runtime import executor, parallel
from crossedge.statistics.counts import cross_edges
from crossedge.statistics.units import Units
from crossedge.trees.exact import tree_of

MAX_BOOSTED_CLASSES = 50  # each class has its own trees
MAX_COMPONENTS = 160  # wider data reaches the linear classifiers through its leading principal components


class LabelledRows(NamedTuple):
    """Labelled rows in random order, so that any first few are a fair subsample of as many units as can be."""

    scaled: np.ndarray
    raw: np.ndarray
    labels: np.ndarray
    units: Units
    classes: int
    seed: int
    native: np.ndarray  # a column for each feature, with codes and NaNs; no columns if all are complete numbers
    categorical: list[bool]  # of those columns
    positions: np.ndarray  # of the rows in their table
    share: float = 1.0  # of the rows that the full search has

    def take(self, rows: np.ndarray) -> "LabelledRows":
        some = {name: getattr(self, name)[rows] for name in ("scaled", "raw", "labels", "native", "positions")}
        return self._replace(**some, units=self.units.take(rows), share=len(rows) / len(self.labels))


class Trial(NamedTuple):
    """One classifier's held-out class scores for every row."""

    scores: np.ndarray
    dimension: int  # of the space that it searches for neighbours; 0 if it is parametric
    tree_rate: float | None = None  # of the held-out rows' trees in the classifier's representation


Procedure = Callable[[LabelledRows], dict[str, Trial]]


def _cross_fit(rows: LabelledRows, matrix: np.ndarray, fit: Callable[..., dict[str, Trial]]) -> dict[str, Trial]:
    """Join the folds' trials, for the classifiers that every fold produced."""
    splits, labels = rows.units.folds(rows.labels), rows.labels
    found = executor().map(
        lambda at: fit(matrix[at[0]], labels[at[0]], matrix[at[1]], labels[at[1]]), splits, classifiers.STAGE
    )
    back = np.argsort(np.concatenate([test for _, test in splits]))
    joined = {}
    for name in (name for name in found[0] if all(name in fold for fold in found)):
        parts = [fold[name] for fold in found]
        rates = [part.tree_rate for part in parts if part.tree_rate is not None and rows.units.are_rows]
        scores = np.vstack([part.scores for part in parts], dtype=np.float32)[back]
        joined[name] = Trial(scores, max(part.dimension for part in parts), float(np.mean(rates)) if rates else None)
    return joined


def _local(
    name: str, train: np.ndarray, labels: np.ndarray, test: np.ndarray, truth: np.ndarray, classes: int
) -> dict[str, Trial]:
    """Nearest-row classifiers in a representation, with the cross rate of the held-out rows' tree there."""
    rate = cross_edges(tree_of(test), truth, classes) / max(1, len(test) - 1)
    counts = [3, 11, 41]
    votes = zip(counts, classifiers.nearest(train, labels, test, classes, counts), strict=True)
    return {f"the vote of {k} nearest rows in {name}": Trial(scores, train.shape[1], rate) for k, scores in votes}


def leading_components(matrix: np.ndarray, limit: int = MAX_COMPONENTS) -> np.ndarray:
    """The matrix, or its first principal components if it has more columns. No label is used."""
    if matrix.shape[1] <= limit:
        return matrix
    centred = matrix - matrix.mean(axis=0)
    values, vectors = gaussian.principal(centred[:5000])
    return centred @ vectors[:, np.argsort(-values)[:limit]]


def projections(rows: LabelledRows) -> dict[str, Trial]:
    classes = rows.classes

    def fit(train: np.ndarray, labels: np.ndarray, test: np.ndarray, truth: np.ndarray) -> dict[str, Trial]:
        model = gaussian.Model(train, labels, shrink=len(train) < 30 * train.shape[1])
        fisher = model.columns_of(model.discriminants()[0]).T
        linear = gaussian.plug_in(train @ fisher, labels, test @ fisher, classes, shared=True)
        logistic = classifiers.logistic(train, labels, test, classes)
        trials = {"Fisher's linear discriminant": Trial(linear, 0), "logistic regression": Trial(logistic, 0)}
        for projection, _ in model.projections([1, 2, 3, 5, 8, 12, 20], steps=12):
            columns, name = model.columns_of(projection).T, f"a {len(projection)}-d linear representation"
            scores = gaussian.plug_in(train @ columns, labels, test @ columns, classes)
            trials[f"the Gaussian classifier in {name}"] = Trial(scores, 0)
            if len(projection) <= 3:
                trials |= _local(name, train @ columns, labels, test @ columns, truth, classes)
        return trials

    return _cross_fit(rows, leading_components(rows.scaled), fit)


def subsets(rows: LabelledRows) -> dict[str, Trial]:
    def fit(train: np.ndarray, labels: np.ndarray, test: np.ndarray, truth: np.ndarray) -> dict[str, Trial]:
        path = subset.forward(train, labels, limit=6, rows=rows.units.few_rows(1000), shortlist=8, patience=2)
        best = min(path, key=lambda step: step[1] * (1 + 0.03 * len(step[0])))[0]
        sets = {"the best columns": best, "the best two columns": path[:2][-1][0]}
        trials: dict[str, Trial] = {}
        for name, chosen in sets.items():
            trials |= _local(name, train[:, chosen], labels, test[:, chosen], truth, rows.classes)
        return trials

    return _cross_fit(rows, rows.scaled, fit)


def kernels(rows: LabelledRows) -> dict[str, Trial]:
    anchors = max(2, round(min(3000, len(rows.labels) / rows.share) * rows.share))
    settings = {
        "a smooth kernel classifier": (rows.scaled, 0.5, 0.3),
        "a sharp kernel classifier": (rows.scaled, 2.0, 0.03),
        "a kernel classifier on the unscaled columns": (rows.raw, 1.0, 0.03),
    }

    def held_out(setting: tuple[np.ndarray, float, float]) -> np.ndarray:
        matrix, *shape = setting
        if rows.units.are_rows:
            return classifiers.kernel_ridge(matrix, rows.labels, rows.classes, anchors, *shape)
        scores = np.empty((len(matrix), rows.classes), np.float32)
        for train, test in rows.units.folds(rows.labels):  # leaving out one row would leave in the rest of its unit
            fitted = train[: anchors * 2 // 3]
            both = matrix[np.concatenate([fitted, test])], rows.labels[fitted]
            scores[test] = classifiers.kernel_ridge(*both, rows.classes, len(fitted), *shape)[len(fitted) :]
        return scores

    scores = parallel(held_out, list(settings.values()))
    return {name: Trial(found, rows.raw.shape[1]) for name, found in zip(settings, scores, strict=True)}


def forest(rows: LabelledRows) -> dict[str, Trial]:
    effort = len(rows.labels) / rows.share * (np.sqrt(rows.raw.shape[1]) + 2)
    trees = int(np.clip(1.6e7 / effort, 48, 200))
    scores = classifiers.extra_trees(rows.scaled, rows.labels, rows.units, rows.classes, trees, rows.seed)
    return {"a forest of extra trees": Trial(scores, rows.raw.shape[1])}


def boosted(rows: LabelledRows) -> dict[str, Trial]:
    """Boosted trees split on sets of levels and learn where missing values go, for tables that have either."""

    def fit(train: np.ndarray, labels: np.ndarray, test: np.ndarray, truth: np.ndarray) -> dict[str, Trial]:
        stages = classifiers.boosted_trees(train, labels, test, rows.classes, rows.categorical, rows.seed)
        return {f"a sum of {count} boosted trees": Trial(scores, train.shape[1]) for count, scores in stages.items()}

    return _cross_fit(rows, rows.native, fit) if rows.categorical and rows.classes <= MAX_BOOSTED_CLASSES else {}


PROCEDURES: list[Procedure] = [projections, subsets, kernels, forest, boosted]


def risks(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's Brier score, as it stands or recalibrated, whichever has the smaller mean.

    Recalibration regresses mistakes on the classifier's margin. Where a share e of similar rows are mistakes, the
    Brier score of predicting that share is 2e − e²K/(K − 1).
    """
    from scipy.optimize import isotonic_regression

    classes = scores.shape[1]
    brier = np.einsum("ij,ij->i", scores, scores) - 2 * scores[np.arange(len(labels)), labels] + 1
    top = np.partition(scores, -2, axis=1)
    order = np.argsort(top[:, -2] - top[:, -1], kind="stable")
    wrong, chance = scores.argmax(axis=1) != labels, np.empty(len(labels))
    chance[order] = isotonic_regression(wrong[order].astype(np.float64)).x
    spread = classes / (classes - 1)
    chance = chance.clip(max=1 / spread)  # cap the error at that of guessing; copies with other labels can exceed it
    calibrated = spread * chance**2 + 2 * wrong * (1 - spread * chance)
    return calibrated if calibrated.mean() < brier.mean() else brier
