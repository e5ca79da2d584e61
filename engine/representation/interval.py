"""An interval for the Bayes error, from held-out evidence."""

import math
from typing import Any, NamedTuple

import numpy as np

from crossedge.representation.evidence import PROCEDURES, Procedure, Rows, Trial, risks
from crossedge.runtime import serial_blas
from crossedge.statistics.bounds import lower_bound
from crossedge.statistics.neighbours import votes
from crossedge.trees.tree import Tree

Z = 1.645  # each end is one-sided at 95%
MOST_ROWS = 20_000  # that the rules see
MOST_SCORES = 2_000_000  # rows × classes, for each rule
CONTENDERS = 1.15  # a rule whose risk is within this factor of the least might overtake it with more rows
FEW_ROWS = 400  # the lower end gives up a share FEW_ROWS/N of the risk, for structure too fine to show in N rows


class Bound(NamedTuple):
    value: float
    evidence: str


class Findings(NamedTuple):
    """Every rule's held-out scores, and the procedure that made it."""

    rows: Rows
    trials: dict[str, Trial]
    makers: dict[str, Procedure]
    risks: dict[str, np.ndarray]

    def risk(self, name: str) -> float:
        return float(self.risks[name].mean())


def most_rows(classes: int) -> int:
    return min(MOST_ROWS, MOST_SCORES // classes)


def search(rows: Rows) -> Findings:
    trials, makers = {}, {}
    with serial_blas:
        for procedure in PROCEDURES:
            found = procedure(rows)
            trials |= found
            makers |= dict.fromkeys(found, procedure)
    return Findings(rows, trials, makers, {name: risks(trial.scores, rows.labels) for name, trial in trials.items()})


def wilson(error: float, rows: int, z: float = Z) -> float:
    """The upper end of Wilson's interval for a proportion."""
    k = z * z / rows
    return (error + k / 2 + math.sqrt(k * error * (1 - error) + k * k / 4)) / (1 + k)


def best_rule(findings: Findings) -> tuple[str, float, float]:
    """The rule with the least held-out error, that error, and the same allowing for the choice among rules.

    The allowance is a bootstrap's: how much better a resample's winner looks in that resample than in the data.
    """
    rows = findings.rows
    wrong = np.array([trial.scores.argmax(axis=1) != rows.labels for trial in findings.trials.values()], np.float32)
    errors = wrong.mean(axis=1, dtype=np.float64)
    spread = np.atleast_2d(np.cov(wrong)) / len(rows.labels)
    values, vectors = np.linalg.eigh(spread)
    noise = np.random.default_rng(rows.seed).normal(size=(2000, len(errors))) @ (
        vectors * np.sqrt(values.clip(min=0)) @ vectors.T
    )
    optimism = -noise[np.arange(len(noise)), (errors + noise).argmin(axis=1)].mean()
    best = int(errors.argmin())
    return list(findings.trials)[best], float(errors[best]), min(1.0, float(errors[best] + max(0.0, optimism)))


def upper_end(findings: Findings, tree: Tree, labels: np.ndarray) -> tuple[Bound, float]:
    """The least upper confidence bound, and the held-out error behind it."""
    classes, seen = findings.rows.classes, len(findings.rows.labels)
    name, error, allowed = best_rule(findings)
    bounds = [(Bound(wilson(allowed, seen), f"{name} errs on {error:.2%} of {seen:,} held-out rows"), error)]
    # These use all the rows. They stand outside the bootstrap, so they are held to 97.5%.
    others = {"always naming the largest class": 1 - np.bincount(labels).max() / len(labels)}
    if len(labels) * classes <= 10**8:
        others["the vote of tree neighbours"] = np.mean(
            votes(tree, labels, classes, nearness=2).argmax(axis=1) != labels
        )
    for name, error in others.items():
        evidence = f"{name} errs on {error:.2%} of {len(labels):,} rows"
        bounds.append((Bound(min(wilson(float(error), len(labels), 1.96), 1 - 1 / classes), evidence), float(error)))
    return min(bounds)[0], min(error for _, error in bounds)


def lower_end(findings: Findings, tree_rate: float, least_error: float) -> tuple[Bound, list[dict[str, Any]]]:
    """The HP lower bound at the least risk that more rows could plausibly bring, and the curve that it rests on.

    Each contending rule is refitted on a quarter and a sixteenth of the rows. A parametric rule is allowed to fall
    again by as much as it fell over the last quadrupling. A rule that must resolve k dimensions converges as N^(−1/k)
    at worst, and is allowed 1.5/(4^(1/k) − 1) times that fall, with k from 2 to 8.
    """
    rows, classes, count = findings.rows, findings.rows.classes, len(findings.rows.labels)
    leader = min(findings.trials, key=findings.risk)
    contenders = [name for name in findings.trials if findings.risk(name) <= CONTENDERS * findings.risk(leader)]
    leaders = {
        (findings.makers[name], findings.trials[name].dimension > 0): name
        for name in sorted(contenders, key=findings.risk, reverse=True)
    }
    with serial_blas:
        quarter = (
            {maker: maker(rows.first(count // 4)) for maker in {maker for maker, _ in leaders}} if count >= 80 else {}
        )
        sixteenth = findings.makers[leader](rows.first(count // 16)) if count >= 320 else {}
    curve = [
        {"rows": len(trial.scores), "rule": leader, "risk": float(risks(trial.scores, rows.labels[: len(trial.scores)]).mean()),
         "error": float(np.mean(trial.scores.argmax(axis=1) != rows.labels[: len(trial.scores)]))}
        for trials in (sixteenth, quarter.get(findings.makers[leader], {}), findings.trials)
        if (trial := trials.get(leader))
    ]  # fmt: skip
    if count <= FEW_ROWS:
        return Bound(0.0, f"{count} rows are too few to support a lower end"), curve
    spread = Z * float(findings.risks[leader].std()) / math.sqrt(count)
    chance = 1 - float(np.sum((np.bincount(rows.labels) / count) ** 2))
    if findings.risk(leader) > 0.95 * chance - spread and count ** (1 / rows.raw.shape[1]) < 30:
        return Bound(0.0, "no rule found a pattern, and the rows are too sparse to rule one out"), curve

    limits = {}
    for (maker, _), name in leaders.items():
        early = quarter[maker].get(name) or min(
            quarter[maker].values(), key=lambda trial: risks(trial.scores, rows.labels[: count // 4]).mean()
        )
        falls = risks(early.scores, rows.labels[: count // 4]) - findings.risks[name][: count // 4]
        fall = max(0.0, float(falls.mean())) + float(falls.std()) / math.sqrt(len(falls))
        dimension = findings.trials[name].dimension
        limits[name] = findings.risk(name) - fall * (
            1.5 / (4 ** (1 / min(max(dimension, 2), 8)) - 1) if dimension else 1
        )
    name = min(limits, key=limits.__getitem__)
    rates = [trial.tree_rate for trial in findings.trials.values() if trial.tree_rate is not None]
    of_error = 2 * least_error - least_error**2 * classes / (classes - 1)
    limit = min(limits[name], tree_rate, of_error, *rates) - spread - findings.risk(leader) * FEW_ROWS / count
    if limit <= 0:
        return Bound(0.0, f"the risk of {name} is too small, or still falling too fast, to rule out 0"), curve
    evidence = (
        f"the HP bound at risk {limit:.4f}: that of {name}, {findings.risk(name):.4f}, less what more rows may remove"
    )
    return Bound(lower_bound(limit, classes), evidence), curve
