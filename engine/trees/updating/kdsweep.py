"""Finding new points' neighbours in a k-d tree. They go down it together, so a leaf is fetched once for many.

A new point skips a node only if the box is beyond its own list's lower bound, and that of every old point inside.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crossedge.runtime import in_chunks
from crossedge.trees.compiled import U, inlined, kernel
from crossedge.trees.lanes import WIDTH, aligned, bit_count, bits, load, lowest_bit, pick, store
from crossedge.trees.searching.kdtree import AXIS, DEEPEST, LEAF, RIGHT, START, STOP, KdTree, to_box, to_leaf
from crossedge.trees.searching.neighbour_update import GONE, OLD, NeighbourUpdate, in_turns, offer_pair
from crossedge.trees.searching.search import NONE

BATCH = 2**18  # coordinates of the new points that go down together
SHARES = 32  # subtrees that the threads share, unless they would be too large for Ctrl-C to be seen


class SweepIndex(NamedTuple):
    """A tree, with how far its old points' lists reach."""

    tree: KdTree
    places: np.ndarray  # of each point in the tree; NONE if it can't be found
    lower_bounds: np.ndarray  # of each, or -1 unless it is old
    reach: np.ndarray  # of each node: the greatest of its lower bounds


class Batch(NamedTuple):
    """New points, WIDTH to a packet, and the memory for their way down."""

    places: np.ndarray
    coordinates: np.ndarray  # packet × axis × lane; NaN in a spare lane
    lower_bounds: np.ndarray
    squares: np.ndarray  # from one of them to a leaf
    active: np.ndarray  # for each node on the way: the packets that want it, each number above its lanes' bits
    stack: np.ndarray  # of nodes, each with its parent's range in `active`


def add_new_points(trees: list[tuple[KdTree, np.ndarray]], update: NeighbourUpdate) -> None:
    """See `UpdateSearch.add_new_points`. Each tree comes with its places."""
    indexes = [SweepIndex(tree, own, np.empty(len(own) + LEAF), np.empty(len(tree.nodes))) for tree, own in trees]
    new_places, count = np.empty(len(update.squares) + 1, np.int32), 0
    for index in indexes:
        count += _fill_index(index, update, new_places[count:])

    def tighten(start: int, stop: int) -> None:
        batch = _batch_of(new_places[start:stop], update)
        for index in indexes:
            _tighten(index, update, batch)

    def prepare(some: np.ndarray, update: NeighbourUpdate) -> Callable[[tuple[SweepIndex, int]], None]:
        batch = _batch_of(some, update)
        return lambda share: _sweep(*share, update, batch)

    in_chunks(tighten, count, 1024)
    shares = [(index, root) for index in indexes for root in _subtrees(index.tree)]
    in_turns(prepare, new_places[:count], max(WIDTH, BATCH // update.points.data.shape[1]), shares, update)


def _subtrees(tree: KdTree) -> list[int]:
    """The roots of about SHARES subtrees that hold all the points."""
    sizes = tree.nodes[:, STOP] - tree.nodes[:, START]
    large = sizes > min(max(sizes[0] // SHARES, 16 * LEAF), 2**21 // tree.boxes.shape[2] + LEAF)
    below = np.sort(np.concatenate([np.flatnonzero(large) + 1, tree.nodes[large, RIGHT]]))
    return below[~large[below]].tolist() or [0]


def _batch_of(new_places: np.ndarray, update: NeighbourUpdate) -> Batch:
    packets = -(-len(new_places) // WIDTH)
    lanes = aligned((packets * (update.points.data.shape[1] + 1) + 2) * WIDTH)
    squares, lower_bounds, coordinates = lanes[:LEAF], lanes[LEAF:][: packets * WIDTH], lanes[LEAF + packets * WIDTH :]
    active, stack = np.empty(packets * DEEPEST, np.int64), np.empty((DEEPEST, 3), np.int64)
    _fill_batch(update, batch := Batch(new_places, coordinates, lower_bounds, squares, active, stack))
    return batch


@kernel
def _fill_index(index: SweepIndex, update: NeighbourUpdate, new_places: np.ndarray) -> int:
    """Fill in the index, and list the new places in the tree's order; return their number."""
    nodes, count = index.tree.nodes, 0
    for at in range(len(index.places)):
        place = index.places[at]
        status = GONE if place == NONE else update.status[U(place)]
        index.lower_bounds[at], new_places[count] = update.lower_bounds[U(place)] if status == OLD else -1.0, place
        count += status >= 0
    for node in range(len(nodes) - 1, -1, -1):
        right = nodes[node, RIGHT]
        if right:
            index.reach[node] = max(index.reach[node + 1], index.reach[right])
        else:
            reach = -1.0
            for at in range(U(nodes[node, START]), U(nodes[node, STOP])):
                reach = max(reach, index.lower_bounds[at])
            index.reach[node] = reach
    return count


@kernel
def _tighten(index: SweepIndex, update: NeighbourUpdate, batch: Batch) -> None:
    """Shrink each new point's search radius to what its own leaf needs to fill its list. Any radius is correct."""
    nodes, boxes, rank = index.tree.nodes, index.tree.boxes, update.places.shape[1] + 1
    for at in range(len(batch.places)):
        node, lane_start = 0, at // WIDTH * boxes.shape[2] * WIDTH + at % WIDTH
        while nodes[node, RIGHT]:
            right, axis = nodes[node, RIGHT], nodes[node, AXIS]
            cut = (boxes[node + 1, 1, axis] + boxes[right, 0, axis]) / 2
            node = node + 1 if batch.coordinates[lane_start + axis * WIDTH] < cut else right
        size, lower_bound = nodes[node, STOP] - nodes[node, START], batch.lower_bounds[at]
        front, back = to_leaf(index.tree, nodes[node, START], size, batch.coordinates, lane_start)
        store(batch.squares, 0, front)
        store(batch.squares, WIDTH, back)
        for value in batch.squares[:size]:
            within = (bits(front <= value) | bits(back <= value) << WIDTH) & ((1 << size) - 1)
            lower_bound = min(lower_bound, pick(bit_count(within) > rank, value, np.inf))
        update.lower_bounds[U(batch.places[at])] = batch.lower_bounds[at] = lower_bound


@kernel
def _sweep(index: SweepIndex, root: int, update: NeighbourUpdate, batch: Batch) -> None:
    nodes, stack = index.tree.nodes, batch.stack
    stack[0, 0], stack[0, 1], stack[0, 2], top = root, 0, len(batch.lower_bounds) // WIDTH, 1
    while top:
        top -= 1
        node, start, stop = stack[top, 0], stack[top, 1], stack[top, 2]
        right = nodes[node, RIGHT]
        # Just above the leaves, a test would spare less than it costs.
        if not right or nodes[node, STOP] - nodes[node, START] > 4 * LEAF:
            start, stop = stop, _filter(index, node, batch, start, stop)
        if start == stop:
            continue
        if right:
            stack[top, 0], stack[top, 1], stack[top, 2] = right, start, stop
            stack[top + 1, 0], stack[top + 1, 1], stack[top + 1, 2] = node + 1, start, stop
            top += 2
        else:
            _scan(index, nodes[node, START], nodes[node, STOP], update, batch, start, stop)


@inlined
def _filter(index: SweepIndex, node: int, batch: Batch, start: int, stop: int) -> int:
    """After a range of active packets, list those that want a node; return where they end."""
    boxes, end, reach = index.tree.boxes, stop, index.reach[node]
    for at in range(U(start), U(stop)):
        packet = batch.active[at] >> WIDTH
        total = to_box(index.tree, U(node), batch.coordinates, packet * boxes.shape[2] * WIDTH)
        wanted = bits((total <= reach) | (total <= load(batch.lower_bounds, packet * WIDTH)))
        batch.active[U(end)] = packet << WIDTH | wanted
        end += wanted != 0
    return end


@kernel
def _fill_batch(update: NeighbourUpdate, batch: Batch) -> None:
    data, rows, _ = update.points
    for at in range(len(batch.lower_bounds)):
        packet, lane, spare = at // WIDTH, at % WIDTH, at >= len(batch.places)
        place = U(batch.places[min(at, len(batch.places) - 1)])
        batch.lower_bounds[at], batch.active[packet] = update.lower_bounds[place], packet << WIDTH
        for axis in range(data.shape[1]):
            value = np.nan if spare else data[U(rows[place]), axis]
            batch.coordinates[U((packet * data.shape[1] + axis) * WIDTH + lane)] = value


@inlined
def _scan(
    index: SweepIndex, start: int, stop: int, update: NeighbourUpdate, batch: Batch, first: int, end: int
) -> None:
    """Compare a leaf's points with the new points whose search has reached that leaf."""
    dimension, size = index.tree.boxes.shape[2], stop - start
    front_bounds, back_bounds = load(index.lower_bounds, start), load(index.lower_bounds, start + WIDTH)
    for entry in batch.active[first:end]:
        packet, wanted = entry >> WIDTH, entry & (2**WIDTH - 1)
        while wanted:
            lane = lowest_bit(wanted)
            wanted &= wanted - 1
            at, lane_start = U(packet * WIDTH + lane), packet * dimension * WIDTH + lane
            front, back = to_leaf(index.tree, start, size, batch.coordinates, lane_start)
            near = bits((front <= front_bounds) | (front <= batch.lower_bounds[at]))
            near |= bits((back <= back_bounds) | (back <= batch.lower_bounds[at])) << WIDTH
            near &= (1 << size) - 1
            while near:
                store(batch.squares, 0, front)
                store(batch.squares, WIDTH, back)
                offset = lowest_bit(near)
                near &= near - 1
                new, other = batch.places[at], index.places[start + offset]
                if other != NONE and other != new:
                    offer_pair(update, new, other, batch.squares[offset])
                    batch.lower_bounds[at] = update.lower_bounds[U(new)]
