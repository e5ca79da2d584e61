"""The HP mutual information and the test of each pair of columns."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.stats import false_discovery_control

from crossedge.analyses.exchanged import Shuffled
from crossedge.analyses.mi import MIN_ROWS
from crossedge.analyses.sources import Checkpoints, build_tree
from crossedge.options import Record
from crossedge.prepare import PreparedData, grouping
from crossedge.prepare.columns import missing
from crossedge.prepare.space import GAP
from crossedge.statistics import information
from crossedge.statistics.draws import row_keys
from crossedge.statistics.exchanges import exchanges_for
from crossedge.statistics.independence import NAMES
from crossedge.statistics.sides import column_side
from crossedge.statistics.units import Units
from crossedge.trees.tree import Coded

MAX_REPLICATES, ENOUGH_ROWS = 10, 40_000  # over all of a pair's replicates
GLANCE_ROWS, GLANCE_MARGIN = 2500, 0.02
STRONG = {"a trend": 0.6, "near neighbours": -1}  # estimates above which the cells may be too coarse


class Measured(NamedTuple):
    records: list[Record]
    undecided: int  # pairs with too few units
    replicates: int  # the most that one pair got
    on_rows: set[tuple[str, str]]  # the pairs for which single rows are independent


def measure_pairs(
    data: PreparedData,
    table: Shuffled,
    units: Units,
    proportion: float,
    permutations: int | None,
    checkpoints: Checkpoints,
) -> Measured:
    """Two features are compared on the rows that have both. Beside a target, a feature's null is a value."""
    names, targets = data.plan.feature_groups
    pairs = list(itertools.product(names, targets) if targets else itertools.combinations(names, 2))
    coded, axes = data.coded, data.space.coded_axes()
    own_axis = {axis.feature: coded.matrix[:, at].copy() for at, axis in enumerate(axes) if axis.part != GAP}
    gaps, seed = {name: missing(data.columns[name]) for name in data.space.holes}, data.plan.seed
    sides = {name: column_side(one) for name, one in table.margins.items() if len(table.rows) >= MIN_ROWS}
    exchanges = exchanges_for(table.units, seed)

    def by_tree(pair: tuple[str, str], own: Units, rows: np.ndarray, count: int) -> information.Estimate:
        for name in (name for name in pair if name in gaps):
            rows = rows[~gaps[name][rows]]
        (x, y), own = (own_axis[name][rows] for name in pair), own.take(rows)
        if len(x) < MIN_ROWS or own.shortage() or (x == x[0]).all() or (y == y[0]).all():
            return information.NOTHING
        is_coded = np.array([name in data.space.levels for name in pair])
        # Numbers come before codes, and there must be one.
        columns = [np.zeros(len(x)), x, y] if is_coded.all() else [y, x] if is_coded[0] else [x, y]
        both = Coded(np.column_stack(columns), int(is_coded.sum()), coded.mismatch)
        keys, kept = row_keys(both.matrix, seed), information.kept_rows(len(x), proportion)
        is_y = np.array([one is y for one in columns])
        draws = (information.split_and_permute(both, is_y, keys, kept, own, at) for at in range(count))
        measures = [information.measure(own, build_tree(points), partner) for points, partner in draws]
        return information.combine(np.array(measures), proportion)

    def step(number: int) -> list[float]:
        pair, own, rows = pairs[number], units, table
        holed = [name for name in pair if name in gaps and not targets]
        if holed or units.beside is not None:
            # How long a sequence's memory is, if it has any, depends on the pair.
            own = units if units.beside is None else grouping.blocks(data, None, [[name] for name in pair])
            margins = {name: table.margins[name] for name in pair}
            rows = table._replace(margins=margins, units=own.take(table.rows)).complete(holed)
        count = len(data.ids) - int(np.any([gaps[one] for one in holed], axis=0).sum())
        if len(rows.rows) < MIN_ROWS or rows.units.shortage():
            return [0.0, 1.0, -1, count, 0, 0, len(rows.rows) >= MIN_ROWS, False]
        x, y = map(column_side, rows.of(pair)) if holed else (sides[name] for name in pair)
        evidence = rows.of_sides(x, y, proportion, exchanges if rows is table else None)
        found = evidence.headline()
        # The tree has no place for a null, so it may see fewer rows.
        is_rival = found["pvalue"] <= 0.05 and not (targets and pair[0] in gaps)
        tree, replicates = information.NOTHING, permutations
        if not replicates:  # a glance shows whether the tree may see more than the held-out rules do
            tree, replicates = by_tree(pair, own, rows.rows[:GLANCE_ROWS], 1), 1
            is_fine = found["estimate"] > STRONG.get(found["found_by"], 0.25)
            if is_rival and (is_fine or tree.estimate + tree.interval[0] > 2 * found["estimate"] + GLANCE_MARGIN):
                replicates = int(np.clip(math.ceil(ENOUGH_ROWS / count), 2, MAX_REPLICATES))
        if permutations or replicates > 1:
            tree = by_tree(pair, own, np.arange(len(data.ids)), replicates)
        else:
            is_rival = False
        estimate = evidence.headline(tree)["estimate"] if is_rival else found["estimate"]
        view = NAMES.index(found["found_by"]) if found["found_by"] else -1
        return [estimate, found["pvalue"], view, count, tree.unclipped, replicates, False, own.are_rows]

    key = [data.digest(*units.columns()), data.space.features, bool(targets), proportion, permutations, seed]
    values = checkpoints.run(key, len(pairs), step, "Pairs of columns")
    records = [
        {"x": x, "y": y, "estimate": estimate, "pvalue": pvalue, "adjusted_pvalue": adjusted}
        | {"found_by": [*NAMES, None][int(view)], "rows": int(rows), "tree_estimate": max(0.0, tree), "unclipped": tree}
        for (x, y), (estimate, pvalue, view, rows, tree, *_), adjusted in zip(
            pairs, values.tolist(), false_discovery_control(values[:, 1]).tolist(), strict=True
        )
    ]
    on_rows = {pair for pair, are_rows in zip(pairs, values[:, 7], strict=True) if are_rows}
    return Measured(records, int(values[:, 6].sum()), int(values[:, 5].max()), on_rows)
