"""Exact and near copies, as the tree shows them, told apart from rows that are equal or close by chance."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crossedge.trees.tree import Tree

MIN_SETS = 5  # fewer sets of equal rows are special values, such as a stuck sensor's, and too few to sway a test
MAX_SET, MANY_SETS = 20, 30  # larger sets of close rows are clusters of the distribution, unless there are many
SURPRISE = 5.0  # −log of Hoeffding's bound on a chance; the chance itself is about 1 in 1,000
SAMPLED = 300  # edges or points whose columns are looked at


class Copies(NamedTuple):
    sets: np.ndarray  # each row's set of copies, or its own
    are_sure: bool  # from the features alone; otherwise only the labels can confirm them
    reach: float  # the squared length of the longest edge to a near copy


def near_copies(tree: Tree, columns: Sequence[np.ndarray]) -> Copies | None:
    """The sets of near copies, with the exact ones, if there are any. Categories are given as codes.

    By chance, the number of edges shorter than r grows as r^D in D dimensions. Near copies are a heap of short edges
    far above that curve, as it is drawn back from the next longer ones.
    """
    squares = np.sort(tree.squares)
    if len(squares) < 20 or not squares[0]:
        return None
    half = len(squares) // 2
    steps = np.unique(np.geomspace(1, half, 100).astype(int))
    # Where most rows are copies, the heap ends among the longest edges, as a gap before some outliers also does.
    for counts in len(squares) - steps[steps >= 12][::-1], steps:
        count, by_chance = _end_of_heap(squares, counts)
        if by_chance <= 0.5 and _is_closer_in_every_way(tree, columns, squares, count):
            sizes = np.bincount(sets := joined(tree, reach := float(squares[count - 1])))
            typical, several = np.median(sizes[sets][sizes[sets] > 1]), np.count_nonzero(sizes > 1)
            if typical <= MAX_SET or (several >= MANY_SETS and typical <= 3 * np.median(sizes[sizes > 1])):
                return Copies(sets[tree.point], bool(by_chance <= 0.1 and typical <= MAX_SET), reach)
    return None


def _end_of_heap(squares: np.ndarray, counts: np.ndarray) -> tuple[int, float]:
    """The best number of edges to take as copies, near one of the `counts`, and the share that chance explains."""
    if not len(counts) or (gains := counts - 2 * _expected(squares, counts)).max() <= 0:
        return 0, 1.0
    best = int(gains.argmax())
    counts = np.arange(counts[max(best - 1, 0)], counts[min(best + 1, len(counts) - 1)] + 1)
    expected = _expected(squares, counts)
    best = int(np.argmax(counts - 2 * expected))
    return int(counts[best]), float(expected[best] / counts[best])


def _expected(squares: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How many edges chance would put among the shortest `counts`, if those were all copies."""
    rest = len(squares) - counts
    following = np.minimum(np.maximum(counts, 20), rest // 4)
    last, reference, lower, middle = np.log(
        squares[counts - 1 + np.array([0 * rest, following, rest // 10 + 1, rest // 2])]
    )
    # Dense regions have fewer dimensions than the whole, so only three quarters of the measured D are trusted.
    half_dimension = np.clip(0.75 * math.log(5) / np.maximum(middle - lower, 1e-9), 0.5, 8)
    share = np.exp(half_dimension * (last - reference))
    return np.where(share < 0.3, following * share / (1 - share.clip(max=0.3)) + 0.01, np.inf)  # no gap, no heap


def _is_closer_in_every_way(tree: Tree, columns: Sequence[np.ndarray], squares: np.ndarray, count: int) -> bool:
    """Whether the next longer edges are longer in the very columns that the short ones vary in.

    Otherwise they only step to another category or value, and the short ones are ordinary neighbours.
    """
    beyond = squares[min(len(squares) - 1, 2 * count + 20)]
    is_short = tree.squares <= squares[count - 1]
    if not (is_next := ~is_short & (tree.squares <= beyond)).any():
        return False
    short, following = (np.abs(_steps(tree, columns, edges)).mean(axis=1) for edges in (is_short, is_next))
    return bool(short.any() and np.median(following[short > 0] / short[short > 0]) > 1.5)


def _steps(tree: Tree, columns: Sequence[np.ndarray], is_wanted: np.ndarray) -> np.ndarray:
    """Columns × edges: the differences between the ends of some of the wanted edges."""
    edges = np.flatnonzero(is_wanted)
    edges = edges[np.argsort(tree.squares[edges], kind="stable")][:: len(edges) // SAMPLED + 1]
    ends = tree.first_rows[tree.first[edges]], tree.first_rows[tree.second[edges]]
    return np.nan_to_num([one[ends[0]].astype(np.float64) - one[ends[1]] for one in columns])


def _is_coarse(tree: Tree, columns: Sequence[np.ndarray], repeated: int) -> bool:
    """Whether the values are so coarse that rows could be equal by chance.

    Then the shortest edges are steps of a lattice: their lengths recur, or they leave most columns as they are.
    """
    if (count := min(max(repeated, 20), SAMPLED, len(tree.squares))) < 2:
        return True
    shortest = np.sort(np.partition(tree.squares, count - 1)[:count])
    recur = np.mean(np.diff(shortest) <= 1e-5 * shortest[1:])
    unchanged = np.mean(_steps(tree, columns, tree.squares <= shortest[-1]) == 0, axis=0)
    return bool(recur > 0.2 or np.mean(unchanged >= 0.75) > 0.5)


def _fill_a_grid(columns: Sequence[np.ndarray], rows: np.ndarray) -> bool:
    """Whether these rows take up a good part of all the combinations that their columns' steps allow."""
    cells = 1.0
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
    repeated = tree.first_rows[tree.copies > 1]
    return (len(repeated) >= MIN_SETS and _fill_a_grid(columns, repeated)) or _is_coarse(tree, columns, len(repeated))


def find_copies(tree: Tree, columns: Sequence[np.ndarray]) -> list[Copies]:
    """What may be copies: the near ones with the exact ones, and then the exact ones alone."""
    found = [near] if (near := near_copies(tree, columns)) else []
    if tree.points < len(tree.point) and len(repeated := tree.first_rows[tree.copies > 1]) >= MIN_SETS:
        if not repeat_by_chance(tree, columns):
            found.append(Copies(tree.point, True, 0.0))
        elif 5 * tree.points > len(tree.point) and not _fill_a_grid(columns, repeated):
            found.append(Copies(tree.point, False, 0.0))
    return [one for one in map(_without_special_values, found) if np.sum(np.bincount(one.sets) > 1) >= MIN_SETS]


def _without_special_values(copies: Copies) -> Copies:
    """A set far larger than the others is a value that many rows have, and each of those rows counts."""
    sizes = np.bincount(copies.sets)
    is_special = (sizes > 10 * np.median(sizes[sizes > 1]))[copies.sets]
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


def follow_labels(copies: Copies, tree: Tree, labels: np.ndarray) -> bool:
    """Whether the labels go with the copies, or against them. If not, relabelling single rows is exact as it is.

    Copies that aren't sure must also agree more, or less, than they do with their neighbours.
    """
    observed, count = agreement(copies.sets, labels)
    if not is_surprising(observed, (np.bincount(labels) / len(labels)) ** 2, count):
        return False
    if copies.are_sure:
        return True
    from scipy.sparse import csr_array

    shares = csr_array((1 / tree.copies[tree.point], (tree.point, labels)))
    own = copies.sets[tree.first_rows]
    is_copied = np.bincount(copies.sets)[own] > 1
    leaving = (own[tree.first] != own[tree.second]) & (is_copied[tree.first] | is_copied[tree.second])
    around = (shares[tree.first[leaving]] * shares[tree.second[leaving]]).sum(axis=0) / max(1, leaving.sum())
    # Edges lead to other classes than the copies' own, so the classes' shares of them mean little.
    return is_surprising(observed.sum(keepdims=True), around.sum(keepdims=True), count)
