"""An interval for the Bayes error, from held-out evidence."""

import math
from typing import Any, NamedTuple

import numpy as np

from crossedge.heldout.evidence import PROCEDURES, LabelledRows, Procedure, Trial, risks
from crossedge.runtime import serial_blas
from crossedge.statistics.between import unit_mixing
from crossedge.statistics.bounds import guessing_risk, lower_bound
from crossedge.statistics.counts import crossing
from crossedge.statistics.neighbours import votes
from crossedge.statistics.units import Units
from crossedge.trees.exact import tree_of
from crossedge.trees.tree import Tree

Z = 1.645  # each end is one-sided at 95%
MAX_ROWS = 20_000  # that the classifiers see
MAX_SCORES = 2_000_000  # rows × classes, for each classifier
CONTENDERS = 1.15  # a classifier whose risk is within this factor of the least might overtake it with more rows
FEW_ROWS = 400  # the lower end gives up a share (FEW_ROWS/N)^1.5 of the risk, for structure too fine to show


class Bound(NamedTuple):
    value: float
    evidence: str


class Findings(NamedTuple):
    """Every classifier's held-out scores, and the procedure that made it."""

    rows: LabelledRows
    trials: dict[str, Trial]
    makers: dict[str, Procedure]
    risks: dict[str, np.ndarray]

    def risk(self, name: str) -> float:
        return float(self.risks[name].mean())

    def shows_pattern(self, share: float) -> bool:
        """Whether some classifier's risk is significantly below this share of the risk of guessing."""
        chance, error_of = guessing_risk(self.rows.labels), self.rows.units.standard_error
        return any(own.mean() + Z * error_of(own) < share * chance for own in self.risks.values())


def max_rows(classes: int) -> int:
    return min(MAX_ROWS, MAX_SCORES // classes)


def search(rows: LabelledRows) -> Findings:
    trials: dict[str, Trial] = {}
    makers: dict[str, Procedure] = {}
    with serial_blas:
        for procedure in PROCEDURES:
            found = procedure(rows)
            trials |= found
            makers |= dict.fromkeys(found, procedure)
    return Findings(rows, trials, makers, {name: risks(trial.scores, rows.labels) for name, trial in trials.items()})


def upper_limit(wrong: np.ndarray, labels: np.ndarray, units: Units, z: float) -> float:
    """The upper end of Wilson's interval for a cross-validated error.

    Rows help to classify one another, so their mistakes are correlated. That doubles the variance for a classifier that
    fits only noise, and adds nothing for a perfect one; in between, the factor follows the error.
    """
    guessing, error = guessing_risk(labels), float(wrong.mean())
    k = z * z / units.effective_rows(wrong) * (2 if error >= guessing else 1 + error / guessing)
    return (error + k / 2 + math.sqrt(k * error * (1 - error) + k * k / 4)) / (1 + k)


def best_classifier(findings: Findings) -> tuple[str, float, float]:
    """The classifier with the least held-out error, that error, and an upper bound that allows for the choice.

    Those within two standard errors of the best could have won as well, so the bound holds for them all at once: its
    z is the 95% point of the greatest of their standardised errors, which are jointly normal.
    """
    rows = findings.rows
    wrong = np.array([trial.scores.argmax(axis=1) != rows.labels for trial in findings.trials.values()], np.float64)
    errors = wrong.mean(axis=1)
    best, z = int(errors.argmin()), Z
    close = errors - errors[best] <= 2 * np.array([rows.units.standard_error(one - wrong[best]) for one in wrong])
    if errors[best] and len(rivals := wrong[close & (errors < 1)]) > 1:
        values, vectors = np.linalg.eigh(np.corrcoef(rivals))
        root = vectors * np.sqrt(values.clip(min=0)) @ vectors.T
        greatest = (np.random.default_rng(rows.seed).normal(size=(4000, len(root))) @ root).max(axis=1)
        z = max(Z, round(float(np.quantile(greatest, 0.95)), 3))
    return list(findings.trials)[best], float(errors[best]), upper_limit(wrong[best], rows.labels, rows.units, z)


def upper_end(findings: Findings, tree: Tree, labels: np.ndarray, units: Units) -> tuple[Bound, float]:
    """The least upper confidence bound, and the held-out error behind it."""
    classes, seen = findings.rows.classes, len(findings.rows.labels)
    name, error, upper = best_classifier(findings)
    if not findings.shows_pattern(0.99):  # on pure noise, the best of many classifiers looks good by chance
        upper = 1.0
    bounds = [(Bound(upper, f"{name} errs on {error:.2%} of {seen:,} held-out rows"), error)]
    # These use all the rows. The correction for multiple classifiers omits them, so their bounds are at 99%.
    others = {"always naming the largest class": labels != np.bincount(labels).argmax()}
    if len(labels) * classes <= 10**8:
        others["the vote of tree neighbours"] = votes(tree, labels, classes, units, nearness=2).argmax(axis=1) != labels
    for name, wrong in others.items():
        error, upper = float(wrong.mean()), upper_limit(wrong, labels, units, 2.33)
        evidence = f"{name} errs on {error:.2%} of {len(labels):,} rows"
        bounds.append((Bound(min(upper, 1 - 1 / classes), evidence), error))
    return min(bounds)[0], min(error for _, error in bounds)


def leading_classifier(findings: Findings) -> str:
    """Of the classifiers whose risk is not significantly above the least, the one that resolves fewest dimensions."""
    lowest = findings.risks[min(findings.trials, key=findings.risk)]
    excess = {name: own - lowest for name, own in findings.risks.items()}
    close = [name for name, one in excess.items() if one.mean() <= Z * findings.rows.units.standard_error(one)]
    return min(close, key=lambda name: (findings.trials[name].dimension, findings.risk(name)))


def _cross_rate(rows: LabelledRows) -> float:
    return crossing(unit_mixing(tree_of(rows.scaled), rows.labels, rows.classes, rows.units)) / len(rows.labels)


def lower_end(
    findings: Findings, tree_rate: float, total: int, least_error: float
) -> tuple[Bound, list[dict[str, Any]]]:
    """The HP lower bound at the least risk that more rows could plausibly bring, and the curve that it rests on.

    `tree_rate` is the cross rate of all the `total` rows.

    Classifiers are refitted on a quarter of the units. With 1/N convergence, a parametric one has a third of its last
    fall still to come. A local one in k dimensions converges as N^(−1/k) where classes meet sharply, and is allowed
    1.5/(4^(1/k) − 1) times its fall, with k from 2 to 8. A close rival of another kind is allowed half its fall.
    """
    rows, classes, count = findings.rows, findings.rows.classes, findings.rows.units.count
    leader = leading_classifier(findings)
    ranked = sorted(findings.trials, key=findings.risk)
    contenders = [name for name in ranked if findings.risk(name) <= CONTENDERS * findings.risk(leader)]
    local = [name for name in reversed(contenders) if findings.trials[name].dimension and count > FEW_ROWS]
    rivals = {findings.makers[name]: name for name in local}
    own = findings.makers[leader]
    parts = {divisor: rows.units.part(divisor) for divisor in (16, 4, 1)}
    with serial_blas:
        quarter = {maker: maker(rows.take(parts[4])) for maker in {own, *rivals}} if count >= 80 else {}
        sixteenth = own(rows.take(parts[16])) if count >= 800 else {}
    curve = []
    for part, trials in zip(parts.values(), (sixteenth, quarter.get(own, {}), findings.trials), strict=True):
        if trial := trials.get(leader):
            labels, rate = rows.labels[part], _cross_rate(rows.take(part)) if len(part) < total else tree_rate
            risk, error = risks(trial.scores, labels).mean(), np.mean(trial.scores.argmax(axis=1) != labels)
            point = {"rows": len(labels), "rule": leader, "risk": float(risk), "error": float(error)}
            curve.append(point | {"cross_rate": rate})
    if count <= FEW_ROWS:
        few = f"{count} {'rows' if rows.units.are_rows else 'units'}"
        return Bound(0.0, f"{few} are too few to support a lower end"), curve
    spread = Z * rows.units.standard_error(findings.risks[leader])
    if not findings.shows_pattern(0.95) and count ** (1 / rows.raw.shape[1]) < 30:
        return Bound(0.0, "no classifier found a pattern, and the rows are too sparse to exclude one"), curve

    def fall(name: str) -> float:
        """How far a classifier's risk fell over the last quadrupling, on the same rows, plus a standard error."""
        early = quarter[findings.makers[name]].get(name)
        if early is None:  # the classifier needs more rows than a quarter has
            return math.inf
        falls = risks(early.scores, rows.labels[parts[4]]) - findings.risks[name][parts[4]]
        return max(0.0, float(falls.mean())) + rows.units.take(parts[4]).standard_error(falls)

    dimension = findings.trials[leader].dimension
    limits = {name: findings.risk(name) - fall(name) / 2 for maker, name in rivals.items() if maker is not own}
    still_to_come = 1.5 / (4 ** (1 / min(max(dimension, 2), 8)) - 1) if dimension else 1 / 3
    limits[leader] = findings.risk(leader) - fall(leader) * still_to_come
    name = min(limits, key=limits.__getitem__)
    rates = [trial.tree_rate for trial in findings.trials.values() if trial.tree_rate is not None]
    of_error = 2 * least_error - least_error**2 * classes / (classes - 1)
    limit = min(limits[name], tree_rate, of_error, *rates) - spread - findings.risk(leader) * (FEW_ROWS / count) ** 1.5
    if limit <= 0:
        return Bound(0.0, f"the risk of {name} is too small, or still falling too fast, to rule out 0"), curve
    evidence = f"the HP bound at risk {limit:.4f}: that of {name}, {findings.risk(name):.4f}, less its likely fall"
    return Bound(lower_bound(limit, classes), evidence), curve
