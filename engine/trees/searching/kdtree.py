"""Building a k-d tree. Nodes are cut at a whole number of leaves, unless that would part many equal values."""

import functools
from typing import Any, NamedTuple

import numpy as np

from crossedge.runtime import in_chunks, parallel, thread_count
from crossedge.trees.compiled import U, inlined, kernel
from crossedge.trees.lanes import WIDTH, aligned, bit_count, bits, least, load, pick, spread, summed, where
from crossedge.trees.points import DIFFERENT, SAME, Points, partition, penalty, read_only

LEAF = 2 * WIDTH
MIN_SIDE = 8  # points on the smaller side of a cut between values, which also holds at least 1/32 of its node
DEEPEST = 768  # more levels than such cuts can make of 2³¹ points
SAMPLE = 32  # points looked at to choose a node's axis
CACHED = 2**17  # a subtree of this many coordinates fits the processor's cache, and is one task


class KdTree(NamedTuple):
    """Nodes are numbered in preorder, so a node's left child is the next node."""

    columns: np.ndarray  # flat: from its first place × the dimension, a leaf's coordinates, axis after axis
    nodes: np.ndarray  # per node: first place, end, right child (0 in a leaf), axis
    boxes: np.ndarray  # per node: the least coordinates, then the greatest
    penalties: np.ndarray  # as in `Points`


START, STOP, RIGHT, AXIS = range(4)


def build(points: Points) -> tuple[KdTree, np.ndarray, Points]:
    """Return the tree, the point at each of its places, and a copy of the points in that order."""
    count, dimension = len(points.rows), points.data.shape[1]
    values = np.empty(count)
    # How far apart two levels are, for choosing the axis of a cut.
    steps = np.sqrt(points.penalties[:, DIFFERENT] - points.penalties[:, SAME])
    flat = [aligned(count * dimension + LEAF, points.data.dtype) for _ in range(2)]
    first, second = (one[:-LEAF].reshape(count, dimension) for one in flat)
    order, local = (np.arange(count, dtype=np.int32) for _ in range(2))
    # Sizes aren't known beforehand, so each subtree first has room for the most nodes that it could need.
    room = np.zeros((2 * (count // MIN_SIDE + 1), 4), np.int32)
    room[0, STOP] = count
    large, level, upper, tasks = max(8192, min(CACHED // 4 // dimension, count // thread_count() + LEAF)), [0], [], []
    if count > large:
        in_chunks(lambda start, stop: _gather(points.data, points.rows, first, start, stop), count, CACHED)
    while level:
        tasks += [node for node in level if room[node, STOP] - room[node, START] <= large]
        level = [node for node in level if room[node, STOP] - room[node, START] > large]
        parallel(lambda node: _split(read_only(first), steps, order, values, np.empty(WIDTH), room, node, False), level)
        upper += level
        level = [child for node in level for child in (node + 1, int(room[node, RIGHT]))]
    source = (read_only(first), order) if upper else (points.data, points.rows)
    in_chunks(lambda start, stop: _gather(*source, second, start, stop), count, CACHED)

    def finish(node: int) -> None:
        """A task's points now lie together, and stay in the cache while it splits them."""
        start, stop = room[node, :2].tolist()
        _split(read_only(second), steps, local, values, np.empty(WIDTH), room, node, True)
        _gather(read_only(second), local, first, start, stop)
        order[start:stop] = order.take(local[start:stop])

    parallel(finish, tasks)
    number = np.empty(len(room), np.int32)
    nodes = room[: _close_up(room, number)].copy()
    flat[1][-LEAF:] = 0  # a scan reads a whole leaf's worth
    tree, laid_out = KdTree(flat[1], nodes, np.empty((len(nodes), 2, dimension)), points.penalties), read_only(first)
    parallel(functools.partial(_enclose, laid_out, tree, True), number[tasks].tolist())
    for node in number[upper[::-1]]:
        _enclose(laid_out, tree, False, node)
    return tree, order, points.holding(laid_out)


@inlined
def to_box(tree: KdTree, node: int, coordinates: np.ndarray, first: int) -> Any:
    """The squared distances to a node's box from WIDTH points, whose lanes lie axis after axis from `first` on.

    Rounding is monotone and the sum runs as in `points.squared_distance`, so no point in a box is nearer than the box.
    """
    boxes, total = tree.boxes, spread(0.0)
    numbers = boxes.shape[2] - len(tree.penalties)
    for axis in range(U(numbers)):
        value = load(coordinates, first + axis * WIDTH)
        low, high = spread(boxes[node, 0, axis]), spread(boxes[node, 1, axis])
        inside = where(value < low, low, value)
        gap = value - where(high < inside, high, inside)
        total = total + gap * gap
    for axis in range(U(numbers), U(boxes.shape[2])):
        code = load(coordinates, first + axis * WIDTH)
        is_inside = (spread(boxes[node, 0, axis]) <= code) & (code <= boxes[node, 1, axis])
        total = total + penalty(tree.penalties, axis - numbers, is_inside)
    return total


@inlined
def to_leaf(tree: KdTree, start: int, size: int, coordinates: np.ndarray, first: int) -> Any:
    """The squared distances to both halves of a leaf from one lane of flat `coordinates`, laid out as for `to_box`."""
    columns, dimension = tree.columns, tree.boxes.shape[2]
    numbers = dimension - len(tree.penalties)
    front = back = spread(0.0)
    for axis in range(numbers):
        value, at = spread(coordinates[U(first + axis * WIDTH)]), start * dimension + axis * size
        gap, other = value - load(columns, at), value - load(columns, at + WIDTH)
        front, back = front + gap * gap, back + other * other
    for axis in range(numbers, dimension):
        code, at = spread(coordinates[U(first + axis * WIDTH)]), start * dimension + axis * size
        front = front + penalty(tree.penalties, axis - numbers, code == load(columns, at))
        back = back + penalty(tree.penalties, axis - numbers, code == load(columns, at + WIDTH))
    return front, back


@kernel
def _gather(data: np.ndarray, rows: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    for at in range(U(start), U(stop)):
        row = U(rows[at])
        for axis in range(data.shape[1]):
            out[at, axis] = data[row, axis]


@inlined
def _widest_axis(data: np.ndarray, steps: np.ndarray, order: np.ndarray, start: int, stop: int) -> int:
    """The axis on which a sample of the node's points lie farthest from one another."""
    half = (stop - start) // 2
    step = half // (SAMPLE // 2) + 1
    widest, most, numbers = 0, -1.0, data.shape[1] - len(steps)
    for axis in range(data.shape[1]):
        total, longest = 0.0, np.inf if axis < numbers else 1.0
        for at in range(start, start + half, step):
            total += min(abs(data[order[at], axis] - data[order[at + half], axis]), longest)
            total += min(abs(data[order[at], axis] - data[order[at + 1], axis]), longest)
        if axis >= numbers and total:
            total *= steps[axis - numbers]
        if total > most:
            widest, most = axis, total
    return widest


@inlined
def _below_centre(values: np.ndarray, start: int, stop: int) -> int:
    """About how many values lie below the point halfway between their mean and their midrange."""
    total, vectors = spread(0.0), (stop - start) // WIDTH
    low = high = load(values, stop - WIDTH)
    for at in range(start, start + vectors * WIDTH, WIDTH):
        some = load(values, at)
        total, low, high = total + some, where(some < low, some, low), where(high < some, some, high)
    centre, below = summed(total) / (2 * vectors * WIDTH) + (least(low) - least(high * -1.0)) / 4, 0
    for at in range(start, start + vectors * WIDTH, WIDTH):
        below += bit_count(bits(load(values, at) < centre))
    return below


@inlined
def _pivot(values: np.ndarray, sample: np.ndarray, low: int, middle: int, high: int) -> float:
    """Of WIDTH values from all over a range, the one whose rank should leave `middle` just inside the smaller part."""
    size = high - low
    for at in range(WIDTH):
        sample[at] = values[U(low + at * size // WIDTH)]
    rank = (middle - low) * WIDTH // size
    rank += (size > 4 * WIDTH) * ((rank < 5) - (rank > 10))
    pivot, lanes = -np.inf, load(sample, 0)
    for at in range(WIDTH):
        pivot = max(pivot, pick(bit_count(bits(lanes < sample[at])) <= rank, sample[at], -np.inf))
    return pivot


@inlined
def _select(
    values: np.ndarray, order: np.ndarray, sample: np.ndarray, start: int, middle: int, stop: int, are_codes: bool
) -> int:
    """Quickselect. Returns where to cut: at `middle`, or at the nearer end of a long run of equal values there.

    Boxes that share a value can't be told apart by it, and in a column of few values that would end all pruning.
    Of a category's codes, any run counts as long.
    """
    low, high, fewest = start, stop, max(MIN_SIDE, (stop - start) // 32)
    while low < middle < high:
        pivot = _pivot(values, sample, low, middle, high)
        cut = partition(values, order, low, high, pivot)
        if cut == low:  # the pivot is the least value: set its copies apart
            cut = partition(values, order, low, high, np.nextafter(pivot, np.inf))
            if cut > middle:
                end = low if low - start > stop - cut else cut
                is_long = are_codes or 8 * (cut - low) > stop - start
                return end if is_long and min(end - start, stop - end) >= fewest else middle
        if cut <= middle:
            low = cut
        else:
            high = cut
    return middle


@kernel
def _split(
    data: np.ndarray,
    steps: np.ndarray,
    order: np.ndarray,
    values: np.ndarray,
    sample: np.ndarray,
    room: np.ndarray,
    root: int,
    whole: bool,
) -> None:
    """Cut a node in two, and with `whole` all that is below it. A subtree of m points has 2⌊m/LEAST⌋ − 1 rows."""
    end = root + max(1, 2 * ((room[root, STOP] - room[root, START]) // MIN_SIDE) - 1) if whole else root + 1
    for node in range(root, end):
        start, stop = np.int64(room[node, START]), np.int64(room[node, STOP])
        if stop - start <= LEAF:
            continue
        axis = _widest_axis(data, steps, order, start, stop)
        for at in range(start, stop):
            values[U(at)] = data[U(order[U(at)]), U(axis)]
        # On skewed data the median leaves long thin boxes. In a few dimensions those cost less than a deeper tree.
        leaves = (stop - start + LEAF - 1) // LEAF
        left = leaves // 2 if data.shape[1] <= 3 else (_below_centre(values, start, stop) + LEAF // 2) // LEAF
        left = min(max(left, leaves // 16 + 1), leaves - leaves // 16 - 1)
        middle, are_codes = min(start + left * LEAF, stop - MIN_SIDE), axis >= data.shape[1] - len(steps)
        middle = _select(values, order, sample, start, middle, stop, are_codes)
        right = node + 2 * ((middle - start) // MIN_SIDE)
        room[node, RIGHT], room[node, AXIS] = right, axis
        room[node + 1, START], room[node + 1, STOP] = start, middle
        room[right, START], room[right, STOP] = middle, stop


@kernel
def _close_up(room: np.ndarray, number: np.ndarray) -> int:
    """Move the nodes to the front and note each one's new number; return their count."""
    count = 0
    for node in range(len(room)):
        number[node] = count
        for field in range(4):
            room[count, field] = room[node, field]
        count += room[node, STOP] > 0
    for node in range(count):
        room[node, RIGHT] = number[room[node, RIGHT]]
    return count


@kernel
def _enclose(data: np.ndarray, tree: KdTree, whole: bool, root: int) -> None:
    """Fit a node's box. With `whole`, first fill the leaves below it and fit their boxes, children before parents."""
    columns, nodes, boxes, _ = tree
    dimension, last = data.shape[1], root
    while whole and nodes[last, RIGHT]:
        last = nodes[last, RIGHT]
    for node in range(last, root - 1, -1):
        start, stop, right = np.uint64(nodes[node, START]), np.uint64(nodes[node, STOP]), nodes[node, RIGHT]
        for axis in range(dimension):
            if right:
                low = min(boxes[node + 1, 0, axis], boxes[right, 0, axis])
                high = max(boxes[node + 1, 1, axis], boxes[right, 1, axis])
            else:
                low, high = np.inf, -np.inf
                offset = start * np.uint64(dimension - 1) + np.uint64(axis) * (stop - start)
                for at in range(start, stop):
                    value = columns[offset + at] = data[at, axis]
                    low, high = min(low, value), max(high, value)
            boxes[node, 0, axis], boxes[node, 1, axis] = low, high
