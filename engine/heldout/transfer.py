"""How the source's best classifier fares in a target domain, and whether the labelling rule is the same there."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from crossedge.heldout.evidence import search
from crossedge.heldout.interval import Z
from crossedge.heldout.losses import upper_limit
from crossedge.heldout.rules import LabelledRows
from crossedge.heldout.targets import chances_of
from crossedge.statistics.bounds import guessing_risk
from crossedge.statistics.units import Units

LEVEL = 0.01  # of the tests that tell the kinds of shift apart
MIN_CHANGE = 0.03  # in a class's probability; an imperfect model of the domains can feign a smaller one
MAX_AXES = 20
MAX_RATIO, MAX_UNCOVERED = 30, 0.1  # of the densities; and the share of the target that may lie beyond it


class Transfer(NamedTuple):
    """The best classifier of the source, on held-out rows of both domains."""

    name: str
    error: float  # on the source
    upper: float  # a 95% bound on that
    scores: np.ndarray


def transfer(rows: LabelledRows, in_target: np.ndarray) -> Transfer:
    """The labels of the target's rows are never used."""
    evidence, source = search(rows._replace(units=rows.units.with_unseen(in_target))), np.flatnonzero(~in_target)
    chances = chances_of(evidence.scores[-1])
    wrong = chances.argmax(axis=1) != rows.labels
    upper = error_limit(wrong[source], rows.take(source), Z)
    return Transfer(f"a blend led by {evidence.leader}", float(wrong[source].mean()), upper, chances)


def error_limit(wrong: np.ndarray, rows: LabelledRows, z: float) -> float:
    return upper_limit(wrong.astype(np.float64), guessing_risk(rows.labels), rows.units, z)


def covers(chances: np.ndarray, share: float) -> bool:
    """Whether the source has rows like nearly all the target's, given those rows' chances of being the target's."""
    return bool(np.mean(chances * (1 - share) > MAX_RATIO * share * (1 - chances)) <= MAX_UNCOVERED)


def weighted_error(wrong: np.ndarray, chances: np.ndarray) -> float:
    """The error on source rows, each weighted by its odds of being the target's: the target's, if only X has moved."""
    odds = chances / (1 - chances).clip(min=1e-9)
    # The few rows that look most like the target would otherwise decide it alone.
    return float(np.average(wrong, weights=odds.clip(max=odds.mean() * len(odds) ** 0.5) + 1e-300))


def _goes_with_domain(
    values: np.ndarray, in_target: np.ndarray, chances: np.ndarray, units: Units, least: float
) -> bool:
    """Whether some column of values differs between the domains, by at least so much, among rows of like features.

    `chances` are each row's of being the target's, given its features. This is Shah and Peters's generalised
    covariance measure. It holds if either those chances or the values' own centring are right.
    """
    odds = chances.clip(1e-6) / (1 - chances).clip(1e-6)
    for _ in range(30):  # only the labelled rows are here, so the domains' shares may be other than the table's
        odds *= in_target.sum() / np.sum(odds / (1 + odds)) * np.sum(1 / (1 + odds)) / np.sum(~in_target)
    surplus = in_target - odds / (1 + odds)
    terms = np.array([np.bincount(units.codes, surplus * one) for one in (values - values.mean(axis=0)).T])
    limit = NormalDist().inv_cdf(1 - LEVEL / 2 / len(terms)) * np.sqrt(units.inflation * np.sum(terms**2, axis=1))
    return bool(np.any(np.abs(terms.sum(axis=1)) > np.maximum(limit, least * (surplus @ surplus))))


def shares_have_changed(rows: LabelledRows, in_target: np.ndarray) -> bool:
    marks, even = np.eye(rows.classes)[rows.labels], np.full(len(in_target), 0.5)
    return _goes_with_domain(marks, in_target, even, rows.units, 0.0)


def rule_has_changed(rows: LabelledRows, scores: np.ndarray, in_target: np.ndarray, chances: np.ndarray) -> bool:
    """Whether the classifier's residuals differ: by class, along its own scores, or along the leading columns."""
    scores = scores.clip(0, 1)
    residuals = np.eye(rows.classes)[rows.labels] - scores
    leaning = np.sum(residuals * (scores - scores.mean(axis=0)), axis=1)
    axes = rows.scaled[:, :MAX_AXES] - rows.scaled[:, :MAX_AXES].mean(axis=0)
    along = residuals[:, [np.bincount(rows.labels).argmax()]] * np.tanh(axes / axes.std(axis=0).clip(min=1e-12))
    return _goes_with_domain(np.column_stack([residuals, leaning, along]), in_target, chances, rows.units, MIN_CHANGE)
