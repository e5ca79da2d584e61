"""Building a balanced k-d tree whose leaves are full."""

from typing import NamedTuple

import numpy as np

from crossedge.runtime import in_chunks, parallel, thread_count
from crossedge.trees.compiled import inlined, kernel
from crossedge.trees.lanes import WIDTH, aligned
from crossedge.trees.points import Points, frozen, partition, pivot_of

LEAF = 2 * WIDTH
SAMPLE = 32  # points looked at to choose a node's axis
CACHED = 2**17  # a subtree of this many coordinates fits the processor's cache, and is one task


class KdTree(NamedTuple):
    """Nodes are numbered in preorder, so a node's left child is the next node."""

    tiles: np.ndarray  # place p is at [p // WIDTH, :, p % WIDTH]; copies of the last point fill the last leaf
    nodes: np.ndarray  # per node: first point, end, right child (0 in a leaf), axis
    boxes: np.ndarray  # per node: the least coordinates, then the greatest


START, STOP, RIGHT, AXIS = range(4)


def build(points: Points) -> tuple[KdTree, np.ndarray]:
    """Return the tree, and the point at each of its places."""
    count, dimension = len(points.rows), points.data.shape[1]
    nodes = np.empty((2 * -(-count // LEAF) - 1, 4), np.int32)
    nodes[0, :2] = 0, count
    boxes = np.empty((len(nodes), 2, dimension))
    order = np.arange(count, dtype=np.int32)
    tiles = aligned((len(nodes) + 1) // 2 * LEAF * dimension, points.data.dtype).reshape(-1, dimension, WIDTH)
    tree = KdTree(tiles, nodes, boxes)
    values = np.empty(count)
    ordered = np.empty((count, dimension), points.data.dtype)
    in_chunks(lambda start, stop: _gather(points.data, points.rows, ordered, start, stop), count, CACHED)
    source = frozen(ordered)

    def finish(node: int) -> None:
        start, stop = nodes[node, :2]
        end = node + 2 * -(-(stop - start) // LEAF) - 1
        _split(source, order, values, nodes, node, end)
        _enclose(source, order, tree, node, end)

    level, upper = [0], []
    while count // len(level) > max(2048, min(CACHED // dimension, count // thread_count())):
        parallel(lambda node: _split(source, order, values, nodes, node, node + 1), level)
        upper += level
        level = [child for node in level for child in (node + 1, int(nodes[node, RIGHT]))]
    parallel(finish, level)
    for node in reversed(upper):
        _enclose(source, order, tree, node, node + 1)
    return tree, order


@kernel
def _gather(data: np.ndarray, rows: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    for at in range(start, stop):
        for axis in range(data.shape[1]):
            out[at, axis] = data[rows[at], axis]


@inlined
def _widest_axis(data: np.ndarray, order: np.ndarray, start: int, stop: int) -> int:
    """The axis on which a sample of the node's points lie farthest from one another."""
    half = (stop - start) // 2
    step = half // (SAMPLE // 2) + 1
    widest, most = 0, -1.0
    for axis in range(data.shape[1]):
        total = 0.0
        for at in range(start, start + half, step):
            total += abs(data[order[at], axis] - data[order[at + half], axis])
            total += abs(data[order[at], axis] - data[order[at + 1], axis])
        if total > most:
            widest, most = axis, total
    return widest


@kernel
def _split(data: np.ndarray, order: np.ndarray, values: np.ndarray, nodes: np.ndarray, first: int, end: int) -> None:
    """Halve each node of a range, by quickselect, at a whole number of leaves."""
    for node in range(first, end):
        start, stop = np.int64(nodes[node, START]), np.int64(nodes[node, STOP])
        nodes[node, RIGHT] = 0
        if stop - start <= LEAF:
            continue
        axis = _widest_axis(data, order, start, stop)
        for at in range(start, stop):
            values[np.uint32(at)] = data[np.uint32(order[np.uint32(at)]), np.uint32(axis)]
        leaves = (stop - start + LEAF - 1) // LEAF // 2
        middle = start + leaves * LEAF
        low, high = start, stop
        while low < middle < high:
            pivot = pivot_of(values, low, high)
            cut = partition(values, order, low, high, pivot)
            if cut == low:  # the pivot is the least value: set its copies apart
                cut = min(middle, partition(values, order, low, high, np.nextafter(pivot, np.inf)))
            if cut <= middle:
                low = cut
            else:
                high = cut
        right = node + 2 * leaves
        nodes[node, RIGHT], nodes[node, AXIS] = right, axis
        nodes[node + 1, START], nodes[node + 1, STOP] = start, middle
        nodes[right, START], nodes[right, STOP] = middle, stop


@kernel
def _enclose(data: np.ndarray, order: np.ndarray, tree: KdTree, first: int, end: int) -> None:
    """Fill the leaves of a range of nodes and fit their boxes, children before parents."""
    tiles, nodes, boxes = tree
    for node in range(end - 1, first - 1, -1):
        start, right = np.int64(nodes[node, START]), nodes[node, RIGHT]
        for axis in range(data.shape[1]):
            if right:
                low = min(boxes[node + 1, 0, axis], boxes[right, 0, axis])
                high = max(boxes[node + 1, 1, axis], boxes[right, 1, axis])
            else:
                low, high = np.inf, -np.inf
                for at in range(start, start + LEAF):
                    value = data[np.uint32(order[min(at, len(order) - 1)]), axis]
                    tiles[at // WIDTH, axis, at % WIDTH] = value
                    low, high = min(low, value), max(high, value)
            boxes[node, 0, axis], boxes[node, 1, axis] = low, high
