"""Which few dimensions should be kept?"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from crossedge.analyses.columns import MISSING
from crossedge.analyses.sample import Sample
from crossedge.analyses.table import MemoryTable, Table, Values
from crossedge.errors import find_name, require, require_whole
from crossedge.results import Representation
from crossedge.storage.names import SIDE


def represent(
    table: Table,
    *,
    label: str,
    family: str = "linear",
    dimension: int | None = None,
    max_dimension: int | None = None,
    penalty: float | None = None,
    name: str | None = None,
    **options: Any,
) -> Representation:
    """Find the minimum-probability-of-error representation in a family.

    label: the column of classes.
    family: `linear`, `lda`, `subset`, `quantizer`, or `all` to choose among them.
    dimension: keep this many, in place of the number that cross-validation would choose.
    max_dimension: the largest cost to try. By default 30 for `linear`, 15 for `subset` and 256 cells for `quantizer`.
    penalty: λ, to choose the cost by −information + λ·cost.
    name: to store it under; by default the dataset's name and the family's, as in `wdbc_linear`.
    """
    from crossedge.representation.families import FAMILIES, Problem
    from crossedge.representation.selection import select
    from crossedge.statistics.draws import shuffled

    family, transfers = find_name(family, [*FAMILIES, "all"], "family"), SIDE in table.kinds
    require(
        not transfers or family == "subset", "Only columns can be chosen to transfer to a domain; add --family subset."
    )
    require_whole(dimension, "dimension", 1)
    require_whole(max_dimension, "max_dimension", 1)
    require(penalty is None or penalty >= 0, f"The penalty is {penalty}; give 0 or more.")
    require(not options.get("representation"), "A representation can't be built on another; leave that option out.")
    sample = Sample(table, options, [SIDE], carry=[label]) if transfers else Sample(table, options, [label])
    require(
        sample.space.scale != "rank",
        "Ranks belong to the rows at hand, so they can't apply to new data; use --scale robust.",
    )
    classes, seed = sample.classes(int(transfers)), sample.options.seed
    inside, points, domain = classes.codes != MISSING, sample.points.astype(np.float64, copy=False), None
    if transfers:
        abroad = sample.classes(0).codes == 1
        inside, domain = inside & ~abroad, points[abroad][shuffled(points[abroad], seed)]
    order = np.flatnonzero(inside)[shuffled(points[inside], seed, classes.codes[inside])]
    problem = Problem(points[order], classes.codes[order], len(classes.names), max_dimension, domain)
    rows = sample.digest(classes.codes, *([abroad] if transfers else []))

    def steps(key: list[Any], count: int, fold: Callable[[int], Values]) -> np.ndarray:
        return table.steps(["folds", rows, seed, *key], count, fold, "Cross-validating")

    member, point, curve = select(family, problem, penalty, dimension, seed, steps)
    table.work = "built" if family in ("subset", "all") else "reused"  # the other families use no tree
    if dimension and member.cost != dimension:
        sample.notes.append(
            f"These features and classes allow no member of dimension {dimension}, so this one has {member.cost}."
        )
    owners = sample.space.owners()
    return Representation(
        **sample.common(),
        family=point["family"],
        dimension=member.cost,
        cv_error=point["cv_error"],
        information=point["information"],
        columns=list(dict.fromkeys(owners[at] for at in member.fitted.get("columns", []))),
        curve=curve,
        name=name,
        space=dataclasses.replace(sample.space, map=member.fitted, label=sample.label_names[-1]).to_dict(),
    )


def transform(space: dict[str, Any], data: Any) -> np.ndarray:
    """Apply a fitted space to an array, whose columns are the features in order, or to a frame."""
    from crossedge.storage.frames import as_matrix

    table = MemoryTable.of(data)
    if as_matrix(data) is not None:
        count = len(space["features"])
        require(
            len(table.columns) == count,
            f"The array has {len(table.columns)} columns; give the {count} that were fitted.",
        )
        table = MemoryTable(dict(zip(space["features"], table.columns.values(), strict=True)), {})
    return transform_table(space, table)[1]


def transform_table(space: dict[str, Any], table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Every row's id and representation, with NaNs for the rows that miss a value."""
    ids = table.read([])[0]
    spelled = {name: find_name(name, table.kinds, "column") for name in space["features"]}
    respelled = {part: {spelled[name]: value for name, value in space[part].items()} for part in ("levels", "fitted")}
    sample = Sample(table, {"representation": space | respelled | {"features": list(spelled.values())}}, least=1)
    out = np.full((len(ids), sample.points.shape[1]), np.nan)
    out[np.isin(ids, sample.ids)] = sample.points
    return ids, out
