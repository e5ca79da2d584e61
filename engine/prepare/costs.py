"""A table of what each mistake costs."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crossedge.errors import InputError, listed, require
from crossedge.options import Record
from crossedge.spelling import plain_text

FORM = "give a row for each true class and a column for each predicted one, with their names first"
ANY = "*"  # stands for every other class
BLANK = ("", "-", "–", "—")


def read_costs(given: Any) -> Record:
    """From a file, a frame, a square array or a dict, to each true class's cost of each prediction.

    The lines of an array are under "", since its classes are known only by position.
    """
    if isinstance(given, str | Path):
        given = _from_rows(_rows_of(Path(given)))
    elif hasattr(given, "iter_rows"):  # Polars
        given = _from_rows([given.columns, *map(list, given.iter_rows())])
    elif hasattr(given, "to_dict"):
        given = given.to_dict("index") if given.ndim == 2 else given.to_dict()
    if not isinstance(given, Mapping) or "" in given:
        square = np.array(given[""] if isinstance(given, Mapping) else given, object)
        require(square.ndim == 2, f"The costs are no table; {FORM}.")
        return {"": [list(map(_cost, line)) for line in square]}
    lines = {true: line if isinstance(line, Mapping) else {ANY: line} for true, line in given.items()}
    return {
        str(true): {str(said): _cost(cost) for said, cost in line.items() if str(cost).strip() not in BLANK}
        for true, line in lines.items()
    }


def _rows_of(path: Path) -> list[list[str]]:
    import clevercsv

    require(path.is_file(), f"There is no file {path}; check its path.")
    try:
        rows = [row for row in clevercsv.read_table(str(path)) if sum(map(bool, row)) > 1]
    except (clevercsv.Error, UnicodeError) as error:
        raise InputError(f"{path} is no CSV table of costs; {FORM}.") from error
    while rows and not any(row[-1] for row in rows):
        rows = [row[:-1] for row in rows]
    return rows


def _from_rows(rows: list[list[Any]]) -> Record:
    require(len(rows) > 1 and len({len(row) for row in rows[1:]}) == 1, f"The costs are no table; {FORM}.")
    header, *body = rows
    if len(body[0]) == 2:  # a class, and the cost of missing it
        header, body = [ANY], rows if re.fullmatch(r"[\d.,]+", header[-1]) else body
    require(len(header) >= len(body[0]) - 1, f"The costs' columns aren't all named; {FORM}.")
    names = header[1 - len(body[0]) :]
    require(len({row[0] for row in body}) == len(body), "A class has two rows of costs; keep one.")
    if len(header) > len(names) and re.fullmatch(r"(?i)pred\w*( \w+)?", header[0]):  # the predictions run down
        return {name: {row[0]: row[at] for row in body} for at, name in enumerate(names, 1)}
    return {row[0]: dict(zip(names, row[1:], strict=True)) for row in body}


def _cost(value: Any) -> float:
    is_ambiguous = isinstance(value, str) and re.fullmatch(r"\s*-?[1-9]\d{0,2},\d{3}\s*", value)
    require(not is_ambiguous, f"The comma in the cost {value!r} may mark thousands or decimals; write it without.")
    try:
        cost = float(value.replace(",", ".") if isinstance(value, str) else value)
    except TypeError, ValueError:
        cost = math.nan
    require(math.isfinite(cost), f"The cost {value!r} is no plain number; {FORM}.")
    return cost


def _key(name: str) -> str:
    """One spelling for the ways in which a class may be written."""
    folded = re.sub(r"^(-?\d+)\.0+$", r"\1", plain_text(name).strip().casefold())
    return {"true": "1", "false": "0"}.get(folded, folded)


def cost_matrix(costs: Record, classes: Sequence[str]) -> np.ndarray:
    """True class × predicted class. A right answer costs nothing unless it is given a cost."""
    if "" in costs:
        cause = f"The costs must be {len(classes)} × {len(classes)}"
        require(np.shape(costs[""]) == (len(classes),) * 2, f"{cause}; give them for {listed(classes)}, in that order.")
        matrix = np.array(costs[""], np.float64)
    else:  # classes that these rows lack are passed over
        lines = {_key(true): {_key(said): cost for said, cost in line.items()} for true, line in costs.items()}
        keys = list(map(_key, classes))
        own = [lines.get(true, {}) for true in keys]
        matrix = np.array(
            [
                [line.get(said, 0 if said == true else line.get(ANY, np.nan)) for said in keys]
                for true, line in zip(keys, own, strict=True)
            ],
            np.float64,
        )
    for a, b in np.argwhere(np.isnan(matrix) | (matrix < matrix.diagonal()[:, None]))[:1]:
        cause = "has no cost" if np.isnan(matrix[a, b]) else "costs less than the right answer"
        raise InputError(f"Calling a {classes[a]!r} a {classes[b]!r} {cause}; {FORM}.")
    require(np.ptp(matrix, axis=1).any(), "No mistake costs more than the right answer; give some that do.")
    return matrix
