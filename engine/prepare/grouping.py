"""Finding a question's units: from its `group` or `time`, or else from the copies and the order of its rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crossedge.errors import counted, option
from crossedge.prepare.columns import Column, Levels, as_levels, as_values
from crossedge.prepare.data import PreparedData
from crossedge.prepare.times import is_named_like_a_clock
from crossedge.statistics import copies, sequences
from crossedge.statistics.units import Units
from crossedge.trees.tree import Tree

MAX_TREE = 50_000  # rows of a tree that is built only to look for copies
MAX_SERIES = 8  # columns whose memory is measured

Groups = Sequence[Sequence[str]]  # of features whose dependence is in question


def find_units(
    data: PreparedData, labels: np.ndarray | None = None, tree: Tree | None = None, groups: Groups = ()
) -> Units:
    """The units for a question about `labels`, or else about the dependence of `groups`, by default all features."""
    plan, rows = data.plan, len(data.ids)
    if not (plan.group or plan.time or plan.checks_units):
        return Units(rows)
    # Where the units are known, copies are sought only to name the rows that two tables share.
    found, matter = _find_copies(data, labels, tree) if data.sides or not (plan.group or plan.time) else (None, False)
    if plan.group or plan.time or not (found and matter):
        units = _subjects(data, plan.group, labels) if plan.group else blocks(data, labels, groups)
        return replace(units, copies=found.sets if found else None)
    _, first, sets = np.unique(found.sets, return_index=True, return_inverse=True)
    ordered = blocks(data, labels, groups, np.sort(first))
    if not ordered.are_rows:  # each copy joins the block of the first row that it copies
        return replace(ordered.take(np.argsort(np.argsort(first))[sets]), copies=sets)
    kind = "exact or near copies" if found.reach else "copies"
    text = f"{len(first):,} distinct rows, as the other {rows - len(first):,} are {kind} of those"
    doubt = f"Give {option('independent')} if such rows are separate cases, or else name their {option('group')}."
    return Units(rows, _by_content(data, sets, labels), None, text, None if found.are_sure else doubt, sets)


def _find_copies(data: PreparedData, labels: np.ndarray | None, tree: Tree | None) -> tuple[copies.Copies | None, bool]:
    """The copies, if there are any, and whether they could sway the answer."""
    columns = data.measured()
    if tree is None:
        from crossedge.trees.exact import tree_of

        if len(data.ids) > MAX_TREE:  # a slab holds whole sets of copies, where a random sample would part them
            heights = data.coded.matrix @ np.random.default_rng(0).normal(size=data.coded.matrix.shape[1])
            slab = heights <= np.partition(heights, MAX_TREE)[MAX_TREE]
            if not copies.find_copies(tree_of(data.coded[slab]), [one[slab] for one in columns]):
                return None, False
        tree = tree_of(data.coded)
    candidates = copies.find_copies(tree := tree.layers(1), columns)
    for found in candidates:
        if copies.could_sway(found, tree, labels):
            return found, True
    return next((one for one in candidates if one.are_sure), None), False


def _by_content(data: PreparedData, sets: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """The sets, numbered in an order that doesn't depend on the rows'."""
    least = np.full(sets.max() + 1, len(sets))
    np.minimum.at(least, sets, np.argsort(data.shuffled(labels)))
    return np.argsort(np.argsort(least))[sets]


def _subjects(data: PreparedData, name: str, labels: np.ndarray | None) -> Units:
    """A row without a value is a unit of its own."""
    levels = as_levels(data.unit_columns[name])
    unit = levels.codes.astype(np.int64)
    if (alone := unit < 0).any():
        unit[data.shuffled(labels, np.flatnonzero(alone))] = len(levels.names) + np.arange(alone.sum())
    if unit.max() + 1 == len(unit):
        return Units(len(unit))
    doubt = f"Give {option('group', name)} if it names subjects, or {option('independent')} if it is only a category."
    text = f"{counted(int(unit.max()) + 1, 'group')} by {name!r}"
    return Units(len(unit), unit, None, text, doubt if data.plan.is_unsure else None)


def blocks(
    data: PreparedData, labels: np.ndarray | None, groups: Groups = (), among: np.ndarray | None = None
) -> Units:
    """Blocks in order of `time`; or without one, of the table, if its rows, or those `among`, form a sequence."""
    time, rows = data.plan.time, len(data.ids if among is None else among)
    names = [name for group in groups for name in group] or list(data.columns)
    if time:
        times = np.nan_to_num(as_values(data.unit_columns[time]).astype(np.float64), nan=np.inf)
        shuffled = data.shuffled(labels)
        among = shuffled[np.argsort(times[shuffled], kind="stable")]
    chosen = slice(None) if among is None else among
    columns = {name: _unordered(data.columns[name])[chosen] for name in names}
    labels, kinds = None if labels is None else labels[chosen], np.array([_kind(data, name) for name in names])
    smooth = [names[at] for at in sequences.smooth_columns(list(columns.values()), kinds, labels)]
    memory = _memory(columns, smooth or names, labels, groups) if smooth or time else sequences.Memory()
    if memory.block == 1 and not time:
        return Units(rows)
    count, position = max(1, round(rows / memory.block)), np.arange(rows) + 0.5
    if time:  # rows of one moment stay together
        position = (times[among].searchsorted(times) + times[among].searchsorted(times, "right")) / 2
    position *= count / rows
    occupied, unit = np.unique(position.astype(np.int64), return_inverse=True)
    if len(occupied) == rows:
        return Units(rows)
    order = f"order of {time!r}" if time else "the table's order, which is a sequence"
    text = f"{counted(len(occupied), 'block')} of about {counted(round(rows / len(occupied)), 'row')} in {order}"
    advice = f"Give {option('time')} if that order is one of time, or {option('independent')} if it is only a sorting."
    doubt = advice if memory.is_faint and memory.inflation > 1.5 and not time else None
    return Units(
        rows,
        unit,
        unit + np.where(position % 1 < 0.5, -1, 1),
        text,
        doubt,
        blocks=len(occupied),
        inflation=memory.inflation,
    )


def _unordered(column: Column) -> np.ndarray:
    """Its values. Many levels get random codes, since names such as t1, t2, … would look like a smooth series."""
    if isinstance(column, Levels) and len(column.names) > 20:
        return np.random.default_rng(0).permutation(len(column.names) + 1)[column.codes]
    return as_values(column)


def _kind(data: PreparedData, name: str) -> str:
    if name in data.plan.times or is_named_like_a_clock(name):
        return "clock"
    return "number" if name in data.plan.numeric else "category"


def _memory(
    columns: dict[str, np.ndarray], smooth: Sequence[str], labels: np.ndarray | None, groups: Groups
) -> sequences.Memory:
    def matrix(names: Sequence[str]) -> np.ndarray:
        return np.array([columns[name] for name in names[:: len(names) // MAX_SERIES + 1]], np.float64)

    if labels is not None:
        return sequences.label_memory(matrix(smooth), labels)
    # A label of periods isn't smooth, but has a memory that a smooth column can share.
    steps = [name for name, one in columns.items() if np.count_nonzero(np.diff(one)) < len(one) / 20]
    lasting = list(dict.fromkeys([*smooth, *steps]))
    groups = groups or [[name] for name in lasting[: sequences.SCREENED]]
    held = [matrix(own) for group in groups if (own := [name for name in group if name in lasting])]
    return sequences.joint_memory(held) if len(held) > 1 else sequences.Memory()
