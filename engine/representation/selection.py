"""Choosing a family's member: by cross-validation, by its Bayes and estimation errors, or by −I + λ·cost."""

import warnings
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from crossedge.heldout.noise import beats_chance
from crossedge.options import Record
from crossedge.representation.families import (
    FAMILIES,
    LINEAR_SUBSET,
    SEARCHES,
    Member,
    Problem,
    estimation_error,
    predict,
)
from crossedge.runtime import executor, serial_blas

MAX_ROWS, FITTED_ROWS = 50_000, 5000  # the last are those on which a member's own error is measured

Choice = Literal["cv", "bound"]
#: Runs the numbered folds. The first argument is what they depend on besides the rows.
Steps = Callable[[list[Any], int, Callable[[int], list[float]]], np.ndarray]


class Candidate(NamedTuple):
    member: Member
    point: Record  # of the curve
    risk: float  # the cross-validated squared error of its predictions


class Selection(NamedTuple):
    member: Member
    point: Record
    curve: list[Record]
    guessing: float  # the error without any feature
    beats_chance: bool


def _at_once(_: list[Any], count: int, fold: Callable[[int], list[float]]) -> np.ndarray:
    return np.array(executor().map(fold, range(count)))


def _losses(predicted: np.ndarray, tested: Problem) -> list[float]:
    """The sums of the rows' errors and squared errors."""
    squares = float(np.sum((predicted - tested.targets()) ** 2))
    return [float(np.sum(predicted.argmax(axis=1) != tested.labels)) if tested.values is None else squares, squares]


def candidates(search: str, problem: Problem, seed: int, steps: Steps) -> list[Candidate]:
    """The members fitted on all the rows, and each one's information, errors and estimation-error term."""
    members, splits = SEARCHES[search](problem), problem.units.folds(problem.labels)

    def losses(number: int) -> list[float]:
        part, tested = map(problem.take, splits[number])
        with serial_blas:
            own = SEARCHES[search](part)
            nearest = [[member for member in own if member.cost <= wanted.cost][-1] for wanted in members]
            return [one for member in nearest for one in _losses(predict(search, member, part, tested.matrix), tested)]

    totals = steps([search, problem.limit, [one.cost for one in members]], len(splits), losses).sum(axis=0)
    found, some = [], problem.take(np.arange(min(len(problem.labels), FITTED_ROWS)))
    for member, (error, risk) in zip(members, (totals.reshape(-1, 2) / len(problem.labels)).tolist(), strict=True):
        point = {
            "family": search.removeprefix("linear "),
            "dimension": member.cost,
            "information": float(member.information),
        }
        point |= {
            "cv_error": error,
            "bayes_error": _losses(predict(search, member, problem, some.matrix), some)[0] / len(some.labels),
        }
        point |= {"estimation_error": estimation_error(search, member, problem, seed)}
        found.append(
            Candidate(member, point if problem.domain is None else point | {"shift": member.fitted["shift"]}, risk)
        )
    return found


def select(
    family: str,
    problem: Problem,
    penalty: float | None,
    dimension: int | None,
    seed: int,
    steps: Steps = _at_once,
    choice: Choice = "cv",
) -> Selection:
    """Cross-validation takes the least cost whose error is within half a standard error of the best."""
    problem = problem.take(problem.units.spread(np.arange(min(len(problem.labels), MAX_ROWS))))
    problem, targets = problem._replace(limit=problem.limit or dimension), problem.targets()
    guessing = float(targets.var()) if problem.values is not None else 1 - float(targets.mean(axis=0).max())

    def spread(error: float) -> float:
        """The standard error of such a mean."""
        variance = min(error, 1) * (1 - min(error, 1)) if problem.values is None else 2 * error**2
        return (variance / problem.units.count) ** 0.5

    def scores(some: list[Candidate], by_risk: bool) -> np.ndarray:
        return np.array([(one.risk if by_risk else one.point["cv_error"]) + one.point.get("shift", 0) for one in some])

    def errs_as_guessing(some: list[Candidate]) -> bool:
        """Then, as with a rare class, only the squared error tells the members apart."""
        return min(one.point["cv_error"] for one in some) > guessing - 2 * spread(guessing)

    found: list[Candidate] = []
    with serial_blas, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a fit that stops early is still a rule
        for name in FAMILIES if family == "all" else [family]:
            own = candidates(name, problem, seed, steps)
            if name == "subset" and problem.domain is None:
                other = candidates(LINEAR_SUBSET, problem, seed, steps)
                ours, theirs = (
                    scores(one, errs_as_guessing(own + other))[-1 if dimension else 0 :].min() for one in (own, other)
                )
                own = own if ours < theirs - 0.5 * spread(theirs) else other
            found += own
        # A level or a value that is rare in one class looks like a great difference in spread, which misleads `linear`.
        # Fisher's directions are linear too, and look only at the means.
        if family == "linear" and (problem.has_indicators or problem.values is not None or errs_as_guessing(found)):
            found += candidates("lda", problem, seed, steps)
    cost, by_risk = np.array([one.member.cost for one in found]), errs_as_guessing(found)
    errors = scores(found, by_risk)
    if dimension:
        eligible = cost == cost[cost <= dimension].max()
    elif penalty is not None:  # information is comparable only within a family, so their winners meet on error
        merit = np.array([one.member.information for one in found]) - penalty * cost
        names = np.array([one.point["family"] for one in found])
        eligible = np.isin(
            np.arange(len(cost)), [np.where(names == name, merit, -np.inf).argmax() for name in set(names)]
        )
    elif choice == "bound":  # Eq. 7 of Silva and Narayanan
        totals = np.array([one.point["bayes_error"] + one.point["estimation_error"] for one in found])
        eligible = totals == totals.min()
    else:
        # A rare class's rows bring nearly all the squared error, and the same rows for every member.
        close = errors <= errors.min() + (0.1 if by_risk else 0.5) * spread(errors.min())
        eligible = close & (cost == cost[close].min())
    member, point, _ = found[int(np.where(eligible, errors, np.inf).argmin())]
    tells = not by_risk or beats_chance(min(one.risk for one in found), targets, problem.units.count)
    return Selection(member, point, [one.point for one in found], guessing, tells)
