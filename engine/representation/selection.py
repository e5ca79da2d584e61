"""Choosing a family's member: by the cross-validated error of its plug-in classifier, or by −I + λ·cost."""

from collections.abc import Callable
from typing import Any

import numpy as np

from crossedge.representation.families import FAMILIES, Member, Problem, estimation_error, predict
from crossedge.runtime import executor, serial_blas

MAX_ROWS = 50_000

#: Runs the numbered folds. The first argument is what they depend on besides the rows.
Steps = Callable[[list[Any], int, Callable[[int], list[float]]], np.ndarray]


def _at_once(_: list[Any], count: int, fold: Callable[[int], list[float]]) -> np.ndarray:
    return np.array(executor().map(fold, range(count)))


def curve(family: str, problem: Problem, seed: int, steps: Steps) -> tuple[list[Member], list[dict[str, Any]]]:
    """A family's members fitted on all the rows, and each one's information, error and estimation-error term."""
    with serial_blas:
        members = FAMILIES[family](problem)

    splits = problem.units.folds(problem.labels)

    def mistakes(number: int) -> list[float]:
        fold = splits[number]
        part = problem.take(fold[0])
        with serial_blas:
            own = FAMILIES[family](part)
            nearest = [[member for member in own if member.cost <= wanted.cost][-1] for wanted in members]
            test, truth = problem.matrix[fold[1]], problem.labels[fold[1]]
            return [float(np.sum(predict(family, member, part, test) != truth)) for member in nearest]

    counts = steps([family, problem.limit, [one.cost for one in members]], len(splits), mistakes)
    errors = counts.sum(axis=0) / len(problem.labels)
    points = []
    for member, error in zip(members, errors.tolist(), strict=True):
        point = {"family": family, "dimension": member.cost, "information": float(member.information)}
        point |= {"cv_error": error, "estimation_error": estimation_error(family, member, problem, seed)}
        points.append(point if problem.domain is None else point | {"shift": member.fitted["shift"]})
    return members, points


def select(
    family: str, problem: Problem, penalty: float | None, dimension: int | None, seed: int, steps: Steps = _at_once
) -> tuple[Member, dict[str, Any], list[dict[str, Any]]]:
    """Return the chosen member, its point of the curve, and the whole curve.

    Cross-validation takes the least cost whose error is within half a standard error of the best.
    """
    problem = problem.take(problem.units.spread(np.arange(min(len(problem.labels), MAX_ROWS))))
    members: list[Member] = []
    points: list[dict[str, Any]] = []

    def add(name: str) -> None:
        found = curve(name, problem._replace(limit=problem.limit or dimension), seed, steps)
        members.extend(found[0])
        points.extend(found[1])

    for name in FAMILIES if family == "all" else [family]:
        add(name)
    # A level or a value that is rare in one class looks like a great difference in spread, which misleads `linear`.
    # Fisher's directions are linear too, and look only at the means.
    guessing = 1 - np.bincount(problem.labels).max() / len(problem.labels)
    if family == "linear" and (problem.has_indicators or min(point["cv_error"] for point in points) > guessing):
        add("lda")
    cost = np.array([member.cost for member in members])
    errors = np.array([point["cv_error"] + point.get("shift", 0) for point in points])
    if dimension:
        eligible = cost == cost[cost <= dimension].max()
    elif penalty is not None:  # information is comparable only within a family, so their winners meet on error
        merit = np.array([member.information for member in members]) - penalty * cost
        names = np.array([point["family"] for point in points])
        winners = [np.where(names == name, merit, -np.inf).argmax() for name in set(names)]
        eligible = np.isin(np.arange(len(cost)), winners)
    else:
        lowest = min(errors.min(), 1.0)
        close = errors <= errors.min() + 0.5 * np.sqrt(lowest * (1 - lowest) / problem.units.count)
        eligible = close & (cost == cost[close].min())
    best = int(np.where(eligible, errors, np.inf).argmin())
    return members[best], points[best], points
