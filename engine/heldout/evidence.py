"""Held-out evidence: a blend of the best rules, scored on rows that it never saw, after training on more and more.

No rule has less loss than the Bayes rule, so this bounds that loss from above, whichever loss it is.
"""

import warnings
from typing import NamedTuple

import numpy as np

from crossedge.heldout.blend import fit_blend
from crossedge.heldout.rules import FAMILIES, Family, Fit, LabelledRows
from crossedge.heldout.targets import chances_of, risks
from crossedge.runtime import executor, parallel, serial_blas
from crossedge.statistics.units import Split

VERSION = 1  # of the rules and the search; raising it makes stored evidence stale
MAX_ROWS, MAX_SCORES, BLEND_SCORES = 20_000, 600_000, 40_000  # rows × classes, in all and to fit a blend
DIVISORS = (16, 4)  # of the training rows, for the learning curve
MIN_TRAINING = 15  # units, for a point of the curve
CONTENDERS = 1.1  # a family goes on if its risk may come within this factor of the least


class Evidence(NamedTuple):
    scores: np.ndarray  # training sizes × rows × targets, from the fewest rows to the most
    sizes: np.ndarray  # those numbers of rows
    leader: str  # the family that does best alone; a parametric one wins a close call
    flexibility: float  # the share by which the blend's risk is below that of the parametric rules alone

    def packed(self) -> list[float]:
        leader = [one.name for one in FAMILIES].index(self.leader)
        return [leader, self.flexibility, len(self.sizes), *self.sizes.tolist(), *self.scores.ravel().tolist()]

    @classmethod
    def unpacked(cls, values: list[float], rows: int) -> Evidence:
        sizes = np.array(values[3 : 3 + int(values[2])], np.int64)
        scores = np.array(values[3 + len(sizes) :]).reshape(len(sizes), rows, -1)
        return cls(scores, sizes, FAMILIES[int(values[0])].name, values[1])


def max_rows(classes: int) -> int:
    return min(MAX_ROWS, max(2000, MAX_SCORES // classes))


def search(rows: LabelledRows) -> Evidence:
    """Every family is tried on few rows, and those that are winning on all of them."""
    folds = rows.units.dealt_folds(rows.labels)
    smaller = [rows.units.smaller(folds, divisor) for divisor in DIVISORS if len(folds) > 2]
    stages = [one for one in smaller if min(rows.units.take(train).count for train, _ in one) >= MIN_TRAINING] + [folds]
    seen = np.arange(len(rows.labels)) if rows.units.unseen is None else np.flatnonzero(~rows.units.unseen)
    blends = []
    history: list[dict[Family, float]] = []
    with serial_blas, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a fit that stops early, or has few rows for its classes, is still a rule
        prepared = zip(FAMILIES, parallel(lambda family: family.prepare(rows), FAMILIES), strict=True)
        fits = {family: fit for family, fit in prepared if fit}
        for splits in stages:
            if splits is folds and history:
                tried = rows.units.take(stages[-2][0][0]).count
                fits = {one: fit for one, fit in fits.items() if tried < one.fair_trial or _qualifies(one, history)}
            found = _held_out(fits, splits)
            history.append({family: _least_risk(own[:, seen], rows.targets[seen]) for family, own in found.items()})
            blends.append(blended(np.concatenate(list(found.values())), rows))
        parametric = [own for family, own in found.items() if family.is_parametric]
        plain = blended(np.concatenate(parametric or [np.zeros((1, *rows.targets.shape))]), rows)
    risk, plain_risk = (risks(chances_of(one[seen]), rows.targets[seen]).mean() for one in (blends[-1], plain))
    sizes = np.array([round(np.mean([len(train) for train, _ in splits])) for splits in stages])
    leader = min(history[-1], key=lambda one: history[-1][one] * (0.98 if one.is_parametric else 1)).name
    # They are rounded, so that they can be stored as they are.
    return Evidence(np.array(blends).round(4), sizes, leader, round(float(1 - risk / max(plain_risk, 1e-12)), 4))


def _held_out(fits: dict[Family, Fit], splits: list[Split]) -> dict[Family, np.ndarray]:
    """Variants × rows × targets, for each family."""
    tasks = [(fit, *split) for fit in fits.values() for split in splits]
    found = iter(executor().map(lambda task: np.array(task[0](*task[1:]), np.float32), tasks, "Fitting rules"))
    back = np.argsort(np.concatenate([test for _, test in splits]))
    return {family: np.nan_to_num(np.hstack([next(found) for _ in splits])[:, back]).clip(-99, 99) for family in fits}


def _least_risk(variants: np.ndarray, targets: np.ndarray) -> float:
    rows = slice(BLEND_SCORES // 4)
    return min(float(risks(chances_of(one[rows]), targets[rows]).mean()) for one in variants)


def _qualifies(family: Family, history: list[dict[Family, float]]) -> bool:
    early, late = history[0][family], history[-1][family]
    return late - 0.3 * max(0.0, early - late) <= CONTENDERS * min(history[-1].values())


def blended(scores: np.ndarray, rows: LabelledRows) -> np.ndarray:
    """The blend of rules × rows × targets. Each row's is by weights that were fitted without its unit."""
    found, limit = np.empty(scores.shape[1:]), max(2000, BLEND_SCORES // rows.classes)

    def fill(split: Split) -> None:
        train, test = split[0][:limit], split[1]
        found[test] = fit_blend(scores[:, train], rows.targets[train]).scores(scores[:, test])

    # A rule may fail in one fold alone, and the weights must see that.
    parallel(fill, rows.units.dealt_folds(rows.labels, across=True))
    return found - found[:, :1] * (rows.classes > 1)
