"""A table of what each mistake costs."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crossedge.errors import InputError, find_name, listed, require
from crossedge.options import Record
from crossedge.spelling import plain_text

FORM = "give a row for each true class and a column for each predicted one, with their names first"
ANY = "*"  # stands for every other class


def read_costs(given: Any) -> Record:
    """From a file, a frame, a square array or a dict, to each true class's cost of each prediction.

    The classes of an array are under "", since they are known only by position.
    """
    if isinstance(given, str | Path):
        given = _from_file(Path(given))
    elif hasattr(given, "to_dict"):
        given = given.to_dict("index") if given.ndim == 2 else given.to_dict()
    if not isinstance(given, Mapping) or "" in given:
        return {
            "": [list(map(_cost, np.atleast_1d(line))) for line in (given[""] if isinstance(given, Mapping) else given)]
        }
    lines = {true: line if isinstance(line, Mapping) else {ANY: line} for true, line in given.items()}
    return {_name(true): {_name(said): _cost(cost) for said, cost in line.items()} for true, line in lines.items()}


def _from_file(path: Path) -> Record:
    import clevercsv

    require(path.is_file(), f"There is no file {path}; check its path.")
    try:
        rows = [row for row in clevercsv.read_table(str(path)) if sum(map(bool, row)) > 1]
    except (clevercsv.Error, UnicodeError) as error:
        raise InputError(f"{path} is no CSV table of costs; {FORM}.") from error
    require(len(rows) > 2 and len({len(row) for row in rows[1:]}) == 1, f"{path} is no table of costs; {FORM}.")
    names = rows[0][1 - len(rows[1]) :] if len(rows[1]) > 2 else [ANY]
    require(len(names) == len(rows[1]) - 1, f"{path} doesn't name all its columns; {FORM}.")
    return {row[0]: dict(zip(names, row[1:], strict=True)) for row in rows[1:]}


def _name(value: object) -> str:
    return plain_text(str(value)).strip() if isinstance(value, str) else str(value).removesuffix(".0")


def _cost(value: Any) -> float:
    try:
        cost = float(value.replace(",", ".") or 0) if isinstance(value, str) else float(value)
    except (TypeError, ValueError):
        cost = math.nan
    require(math.isfinite(cost), f"The cost {value!r} is no number; {FORM}.")
    return cost


def cost_matrix(costs: Record, classes: Sequence[str]) -> np.ndarray:
    """True class × predicted class. A right answer costs nothing unless it is given a cost."""
    if "" in costs:
        is_square = [len(line) for line in costs[""]] == [len(classes)] * len(classes)
        require(
            is_square,
            f"The costs must be {len(classes)} × {len(classes)}; give them for {listed(classes)}, in that order.",
        )
        matrix = np.array(costs[""], np.float64)
    else:
        matrix = np.where(np.eye(len(classes)), 0, np.nan)
        for true, line in costs.items():
            at = classes.index(find_name(true, classes, "class"))
            for said, cost in line.items():
                own = np.arange(len(classes)) != at if said == ANY else classes.index(find_name(said, classes, "class"))
                matrix[at, own] = cost
    for a, b in np.argwhere(np.isnan(matrix) | (matrix < matrix.diagonal()[:, None]))[:1]:
        cause = "has no cost" if np.isnan(matrix[a, b]) else "costs less than the right answer"
        raise InputError(f"Calling a {classes[a]!r} a {classes[b]!r} {cause}; {FORM}.")
    require(np.ptp(matrix, axis=1).any(), "No mistake costs more than the right answer; give some that do.")
    return matrix
