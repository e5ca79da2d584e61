"""What `compare` and `shift` share: the `auto` test of some groups, its columns, and the size of the difference."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crossedge.errors import listed
from crossedge.options import Record
from crossedge.prepare import Column, Levels, PreparedData
from crossedge.prepare.columns import as_values, missing
from crossedge.statistics.edgetests import PERMUTATIONS, Outcome
from crossedge.statistics.units import Units
from crossedge.trees.tree import Tree

if TYPE_CHECKING:
    from crossedge.heldout.contrast import Size
    from crossedge.statistics.margins import Margin
    from crossedge.statistics.views import Change

MANY_GROUPS, FEW_PERMUTATIONS = 10, 199  # a relabelling costs as much again for each group
MAX_NAMED = 4  # columns in a sentence
_WORDS = {
    "location": ("lower", "higher"),
    "spread": ("narrower", "wider"),
    "skew": ("more skewed to the left", "more skewed to the right"),
    "tails": ("lighter tails", "heavier tails"),
    "nulls": ("fewer nulls", "more nulls"),
}


class Difference(NamedTuple):
    pvalue: float
    permutation_pvalue: float
    permutations: int
    found_by: str | None
    columns: list[Record]


def compared_columns(data: PreparedData) -> dict[str, Column]:
    """The features as the question sees them: a representation's coordinates, or under cosine a row's direction."""
    if data.space.map:
        return {f"z{at}": axis for at, axis in enumerate(data.points.T)}
    axes = enumerate(data.space.axes() if data.space.metric == "cosine" else ())
    numbers = {axis.feature: at for at, axis in axes if axis.part is None}
    return data.columns | {
        name: np.where(missing(data.columns[name]), np.nan, data.points[:, at]) for name, at in numbers.items()
    }


def margins_of(columns: dict[str, Column]) -> "list[Margin]":
    from crossedge.statistics.margins import Margin

    return [Margin(as_values(one), isinstance(one, Levels)) for one in columns.values()]


def find_difference(
    tree: Tree, data: PreparedData, labels: np.ndarray, units: Units, order: np.ndarray, permutations: int | None = None
) -> Difference:
    """The `auto` test of the rows in `order`, which are shuffled."""
    from crossedge.statistics.nulls import null_for
    from crossedge.statistics.views import auto_test

    columns, classes = compared_columns(data), int(labels.max()) + 1
    count = permutations or (FEW_PERMUTATIONS if classes > MANY_GROUPS else PERMUTATIONS)
    found = auto_test(tree, data.points, margins_of(columns), null_for(labels, units, order, count, data.plan.seed))
    records = column_records(columns, found.changes, classes)
    return Difference(found.pvalue, found.by_rank, count, found.found_by if found.pvalue <= 0.05 else None, records)


def column_records(columns: dict[str, Column], changes: "list[Change]", classes: int) -> list[Record]:
    """Strongest first."""
    ranked = sorted(zip(columns, changes, strict=True), key=lambda pair: (pair[1].pvalue, -abs(pair[1].sign)))
    return [
        {"column": name, "adjusted_pvalue": one.pvalue, "how": one.how, "change": _words(one, name, columns, classes)}
        for name, one in ranked
    ]


def _words(change: "Change", name: str, columns: dict[str, Column], classes: int) -> str:
    """The change from the first group to the second. Among more groups it has no direction."""
    if change.how == "dependence":
        return f"its relation to {list(columns)[int(change.other)]!r}"
    if change.how == "value":
        amount = "its" if classes > 2 else "more" if change.sign > 0 else "fewer"
        return f"{amount} rows at {change.other + 0:.10g}"
    if classes == 2 and change.how in _WORDS:
        return _WORDS[change.how][change.sign > 0]
    if classes == 2 and isinstance(column := columns[name], Levels):
        return f"more {listed([column.names[int(change.other)]])}" if change.other >= 0 else "more of its rare levels"
    return f"its {change.how}"


def size_of(by_tree: Outcome, data: PreparedData, labels: np.ndarray, units: Units, order: np.ndarray) -> "Size":
    from crossedge.heldout.contrast import honest_divergence

    return honest_divergence(by_tree, data.points, margins_of(compared_columns(data)), labels, units, order)


def moved(columns: list[Record]) -> list[Record]:
    return [one for one in columns if one["adjusted_pvalue"] <= 0.05]


def named(columns: list[Record]) -> str:
    """The columns that moved, each with its change, for a sentence."""
    found = [f"{one['column']!r} ({one['change']})" for one in moved(columns)]
    return ", ".join(found[:MAX_NAMED]) + (f" and {len(found) - MAX_NAMED} more" if found[MAX_NAMED:] else "")
