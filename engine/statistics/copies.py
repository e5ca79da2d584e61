"""Exact and near copies, as the tree shows them, told apart from rows that are equal or close by chance.

The columns that are passed here have categories as codes.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crossedge.statistics.bounds import guessing_risk
from crossedge.statistics.heaps import find_heaps, recur
from crossedge.trees.tree import Tree

MIN_SETS = 5  # fewer sets of equal rows are special values, such as a stuck sensor's, and too few to sway a test
MAX_SET, MANY_SETS = 20, 30  # larger sets of close rows are clusters of the distribution, unless there are many
SURPRISE = 5.0  # −log of Hoeffding's bound on a chance; the chance itself is about 1 in 1,000
SAMPLED = 300  # edges or points whose columns are looked at


class Copies(NamedTuple):
    sets: np.ndarray  # each row's set of copies, or its own
    are_sure: bool  # from the features alone; otherwise only the labels can confirm them
    reach: float  # the squared length of the longest edge to a near copy


def near_copies(tree: Tree, columns: Sequence[np.ndarray], by_chance: float = 0.5) -> Copies | None:
    """The sets of near copies, with the exact ones, if chance explains at most that share of them."""
    for heap in find_heaps(squares := tree.sorted_squares):
        if heap.by_chance <= by_chance and _is_closer_in_every_way(tree, columns, squares, heap.edges):
            sizes = np.bincount(sets := joined(tree, reach := float(squares[heap.edges - 1])))
            typical, several = np.median(sizes[sets][sizes[sets] > 1]), np.count_nonzero(sizes > 1)
            if typical <= MAX_SET or (several >= MANY_SETS and typical <= 3 * np.median(sizes[sizes > 1])):
                return Copies(sets[tree.point], bool(heap.by_chance <= 0.15 and typical <= MAX_SET), reach)
    return None


def _is_closer_in_every_way(tree: Tree, columns: Sequence[np.ndarray], squares: np.ndarray, count: int) -> bool:
    """Whether the next longer edges are longer in the very columns that the short ones vary in.

    Otherwise they only step to another category or value, and the short ones are ordinary neighbours.
    """
    beyond = squares[min(len(squares) - 1, 2 * count + 20)]
    is_short = tree.squares <= squares[count - 1]
    if not (is_next := ~is_short & (tree.squares <= beyond)).any():
        return False
    short, following = (np.abs(_steps(tree, columns, edges)) for edges in (is_short, is_next))
    if not (varies := short.any(axis=1)).any():
        return False
    spreads = np.array([_spread(columns[at]) for at in np.flatnonzero(varies).tolist()])[:, None]
    before, after = (np.median(np.linalg.norm(steps[varies] / spreads, axis=0)) for steps in (short, following))
    usual = np.median(short, axis=1)[:, None]
    on_lattice = (np.isclose(short, usual, atol=0) & (usual > 0)).sum(axis=1).max() > max(2, short.shape[1] / 3)
    jump = following[~varies].any(axis=0).mean() > 0.5
    return bool(after > (5 if on_lattice or jump else 1.3) * before)


def _spread(column: np.ndarray) -> float:
    """The mean absolute deviation, which has no squares to overflow."""
    return float(np.nanmean(np.abs(column - np.nanmean(column, dtype=np.float64))))


def _steps(tree: Tree, columns: Sequence[np.ndarray], is_wanted: np.ndarray) -> np.ndarray:
    """Columns × edges: the differences between the ends of some of the wanted edges."""
    edges = np.flatnonzero(is_wanted)
    edges = edges[np.argsort(tree.squares[edges], kind="stable")][:: len(edges) // SAMPLED + 1]
    ends = tree.first_rows[tree.first[edges]], tree.first_rows[tree.second[edges]]
    return np.nan_to_num([one[ends[0]].astype(np.float64) - one[ends[1]] for one in columns])


def _is_coarse(tree: Tree, columns: Sequence[np.ndarray]) -> bool:
    """Whether the values are so coarse that rows could be equal by chance.

    Then the shortest edges are steps of a lattice: their lengths recur, or they leave most columns as they are.
    """
    count = min(max(int(np.sum(tree.copies > 1)), 20), SAMPLED, len(tree.squares))
    shortest = np.sort(np.partition(tree.squares, count - 1)[:count])
    unchanged = np.mean(_steps(tree, columns, tree.squares <= shortest[-1]) == 0, axis=0)
    return recur(shortest) or bool(np.mean(unchanged >= 0.75) > 0.5)


def _fill_a_grid(tree: Tree, columns: Sequence[np.ndarray]) -> bool:
    """Whether the repeated points take up a good part of all the combinations that their columns' steps allow."""
    cells, rows = 1.0, tree.first_rows[tree.copies > 1]
    if len(rows) < MIN_SETS:
        return False
    for column in columns:
        gaps = np.diff(values := np.unique(np.nan_to_num(column[rows].astype(np.float64))))
        if len(values) <= max(2, len(rows) / 2):
            cells *= len(values)
        elif np.count_nonzero(gaps <= gaps.min() * 1.0001) > len(gaps) / 4:
            cells *= gaps.sum() / gaps.min() + 1
        else:
            return False
        if cells > 30 * len(rows):
            return False
    return True


def joined(tree: Tree, reach: float) -> np.ndarray:
    """Each point's set, when the edges of up to this squared length are kept."""
    if not reach:
        return np.arange(tree.points)
    import igraph

    short = tree.squares <= reach
    graph = igraph.Graph(tree.points, np.column_stack([tree.first[short], tree.second[short]]))
    return np.array(graph.connected_components().membership)


def repeat_by_chance(tree: Tree, columns: Sequence[np.ndarray]) -> bool:
    """Whether a tree's equal rows could have come about by chance."""
    if tree.points < MANY_SETS or _is_coarse(tree, columns) or _fill_a_grid(tree, columns):
        return True
    return any(_decides_rows(one[tree.first_rows]) for one in columns[:16])


def _decides_rows(values: np.ndarray) -> bool:
    """Whether a column on a lattice tells the points apart, as it does if the other columns are functions of it."""
    gaps = np.diff(np.sort(values.astype(np.float64)))
    return bool(gaps.min() > 0 and np.mean(gaps <= gaps.min() * 1.0001) > 0.1)


def find_copies(tree: Tree, columns: Sequence[np.ndarray]) -> list[Copies]:
    """What may be copies: the near ones with the exact ones, and then the exact ones alone."""
    found = [near] if (near := near_copies(tree, columns)) else []
    if tree.points < len(tree.point):
        if not repeat_by_chance(tree, columns):
            found.append(Copies(tree.point, True, 0.0))
        elif 3 * tree.points > len(tree.point) and not _fill_a_grid(tree, columns):
            found.append(Copies(tree.point, False, 0.0))
    return list(map(_without_special_values, found))


def _without_special_values(copies: Copies) -> Copies:
    """A set far larger than the others is a value that many rows have, and each of those rows counts."""
    sizes = np.bincount(copies.sets)
    is_special = (sizes > (10 * np.median(sizes[sizes > 1]) if np.sum(sizes > 1) >= MIN_SETS else 3))[copies.sets]
    return copies._replace(sets=np.where(is_special, len(sizes) + np.arange(len(is_special)), copies.sets))


def agreement(sets: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, int]:
    """For each class, the chance that two rows of a set both have it; and the number of sets of several rows."""
    sizes, classes = np.bincount(sets).astype(np.float64), int(labels.max()) + 1
    several = sizes[sets] > 1
    cells, counts = np.unique(sets[several].astype(np.int64) * classes + labels[several], return_counts=True)
    own, count = sizes[cells // classes], int(np.count_nonzero(sizes > 1))
    return np.bincount(cells % classes, counts * (counts - 1) / (own * (own - 1)), classes) / max(count, 1), count


def is_surprising(observed: np.ndarray, expected: np.ndarray, count: int) -> bool:
    """Whether the agreement of so many sets, in any class or in all, is well off what was expected."""
    seen, usual = (np.append(one, one.sum()).clip(1e-12, 1 - 1e-12) for one in (observed, expected))
    surprise = count * (seen * np.log(seen / usual) + (1 - seen) * np.log((1 - seen) / (1 - usual)))
    return bool(np.any((surprise >= SURPRISE) & (np.abs(seen - usual) >= 0.05 * usual)))


def could_sway(copies: Copies, tree: Tree, labels: np.ndarray | None) -> bool:
    """Whether there are enough to move a test by a fifth of a standard deviation, and the labels go with them.

    If labels neither follow the copies nor avoid them, relabelling single rows is exact as it is. Copies that aren't
    sure must also agree more, or less, than their neighbours, which shows nothing if those mostly agree too.
    """
    sizes = np.array([len(copies.sets) / 2]) if labels is None else np.bincount(labels)
    extra = np.bincount(copies.sets) - 1
    if np.sum(extra > 0) < MIN_SETS or extra[extra > 0].sum() < 0.2 * math.sqrt(2 * sizes[sizes > 0].min()):
        return False
    if labels is None:
        return copies.are_sure or bool(copies.reach and extra.max() < MAX_SET)
    observed, count = agreement(copies.sets, labels)
    if not is_surprising(observed, (sizes / len(labels)) ** 2, count):
        return False
    if copies.are_sure:
        return True
    from scipy.sparse import csr_array

    shares = csr_array((1 / tree.copies[tree.point], (tree.point, labels)))
    own = copies.sets[tree.first_rows]
    is_copied = np.bincount(copies.sets)[own] > 1
    leaving = (own[tree.first] != own[tree.second]) & (is_copied[tree.first] | is_copied[tree.second])
    around = (shares[tree.first[leaving]] * shares[tree.second[leaving]]).sum(axis=0) / max(1, leaving.sum())
    are_mixed = 1 - around.sum() >= guessing_risk(labels) / 3
    return bool(are_mixed) and is_surprising(observed.sum(keepdims=True), around.sum(keepdims=True), count)
