"""New points meet the points of a k-d tree: they go down it all together, so a leaf is fetched once for many.

A new point passes over a node only if the box is beyond its own floor, and beyond every old floor inside.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crossedge.runtime import in_chunks
from crossedge.trees.compiled import U, inlined, kernel
from crossedge.trees.kdtree import AXIS, DEEPEST, LEAF, RIGHT, START, STOP, KdTree, to_box, to_leaf
from crossedge.trees.lanes import WIDTH, aligned, bit_count, bits, load, lowest_bit, pick, store
from crossedge.trees.ranking import GONE, OLD, Ranking, in_turns, introduce
from crossedge.trees.search import NONE

BATCH = 2**18  # coordinates of the new points that go down together
SHARES = 32  # subtrees that the threads share, unless they would be too large for Ctrl-C to be seen


class Field(NamedTuple):
    """A tree, with how far its old points' lists reach."""

    tree: KdTree
    places: np.ndarray  # of each point in the tree; NONE if it can't be found
    floors: np.ndarray  # of each, or -1 unless it is old
    reach: np.ndarray  # of each node: the greatest of its floors


class Batch(NamedTuple):
    """New points, WIDTH to a packet, and the memory for their way down."""

    places: np.ndarray
    coordinates: np.ndarray  # packet × axis × lane; NaN in a spare lane
    floors: np.ndarray
    squares: np.ndarray  # from one of them to a leaf
    active: np.ndarray  # for each node on the way: the packets that want it, each number above its lanes' bits
    stack: np.ndarray  # of nodes, each with its parent's range in `active`


def meet(trees: list[tuple[KdTree, np.ndarray]], ranking: Ranking) -> None:
    """See `Resumed.meet`. Each tree comes with its places."""
    fields = [Field(tree, places, np.empty(len(places) + LEAF), np.empty(len(tree.nodes))) for tree, places in trees]
    news, count = np.empty(len(ranking.squares) + 1, np.int32), 0
    for field in fields:
        count += _survey(field, ranking, news[count:])

    def prime(start: int, stop: int) -> None:
        batch = _seated(news[start:stop], ranking)
        for field in fields:
            _prime(field, ranking, batch)

    def prepare(some: np.ndarray, ranking: Ranking) -> Callable[[tuple[Field, int]], None]:
        batch = _seated(some, ranking)
        return lambda share: _sweep(*share, ranking, batch)

    in_chunks(prime, count, 1024)
    shares = [(field, root) for field in fields for root in _subtrees(field.tree)]
    in_turns(prepare, news[:count], max(WIDTH, BATCH // ranking.points.data.shape[1]), shares, ranking)


def _subtrees(tree: KdTree) -> list[int]:
    """The roots of about SHARES subtrees that hold all the points."""
    sizes = tree.nodes[:, STOP] - tree.nodes[:, START]
    large = sizes > min(max(sizes[0] // SHARES, 16 * LEAF), 2**21 // tree.boxes.shape[2] + LEAF)
    below = np.sort(np.concatenate([np.flatnonzero(large) + 1, tree.nodes[large, RIGHT]]))
    return below[~large[below]].tolist() or [0]


def _seated(news: np.ndarray, ranking: Ranking) -> Batch:
    packets = -(-len(news) // WIDTH)
    lanes = aligned((packets * (ranking.points.data.shape[1] + 1) + 2) * WIDTH)
    squares, floors, coordinates = lanes[:LEAF], lanes[LEAF:][: packets * WIDTH], lanes[LEAF + packets * WIDTH :]
    active, stack = np.empty(packets * DEEPEST, np.int64), np.empty((DEEPEST, 3), np.int64)
    _seat(ranking, batch := Batch(news, coordinates, floors, squares, active, stack))
    return batch


@kernel
def _survey(field: Field, ranking: Ranking, news: np.ndarray) -> int:
    """Fill in the field, and list the new places in the tree's order; return their number."""
    nodes, count = field.tree.nodes, 0
    for at in range(len(field.places)):
        place = field.places[at]
        seat = GONE if place == NONE else ranking.seats[U(place)]
        field.floors[at], news[count] = ranking.floors[U(place)] if seat == OLD else -1.0, place
        count += seat >= 0
    for node in range(len(nodes) - 1, -1, -1):
        right = nodes[node, RIGHT]
        if right:
            field.reach[node] = max(field.reach[node + 1], field.reach[right])
        else:
            reach = -1.0
            for at in range(U(nodes[node, START]), U(nodes[node, STOP])):
                reach = max(reach, field.floors[at])
            field.reach[node] = reach
    return count


@kernel
def _prime(field: Field, ranking: Ranking, batch: Batch) -> None:
    """Lower each new point's floor to where the leaf that it falls in would fill its list. Any floor is right."""
    nodes, boxes, rank = field.tree.nodes, field.tree.boxes, ranking.places.shape[1] + 1
    for at in range(len(batch.places)):
        node, seat = 0, at // WIDTH * boxes.shape[2] * WIDTH + at % WIDTH
        while nodes[node, RIGHT]:
            right, axis = nodes[node, RIGHT], nodes[node, AXIS]
            cut = (boxes[node + 1, 1, axis] + boxes[right, 0, axis]) / 2
            node = node + 1 if batch.coordinates[seat + axis * WIDTH] < cut else right
        size, floor = nodes[node, STOP] - nodes[node, START], batch.floors[at]
        front, back = to_leaf(field.tree, nodes[node, START], size, batch.coordinates, seat)
        store(batch.squares, 0, front)
        store(batch.squares, WIDTH, back)
        for value in batch.squares[:size]:
            within = (bits(front <= value) | bits(back <= value) << WIDTH) & ((1 << size) - 1)
            floor = min(floor, pick(bit_count(within) > rank, value, np.inf))
        ranking.floors[U(batch.places[at])] = batch.floors[at] = floor


@kernel
def _sweep(field: Field, root: int, ranking: Ranking, batch: Batch) -> None:
    nodes, stack = field.tree.nodes, batch.stack
    stack[0, 0], stack[0, 1], stack[0, 2], top = root, 0, len(batch.floors) // WIDTH, 1
    while top:
        top -= 1
        node, start, stop = stack[top, 0], stack[top, 1], stack[top, 2]
        right = nodes[node, RIGHT]
        # Just above the leaves, a test would spare less than it costs.
        if not right or nodes[node, STOP] - nodes[node, START] > 4 * LEAF:
            start, stop = stop, _filter(field, node, batch, start, stop)
        if start == stop:
            continue
        if right:
            stack[top, 0], stack[top, 1], stack[top, 2] = right, start, stop
            stack[top + 1, 0], stack[top + 1, 1], stack[top + 1, 2] = node + 1, start, stop
            top += 2
        else:
            _scan(field, nodes[node, START], nodes[node, STOP], ranking, batch, start, stop)


@inlined
def _filter(field: Field, node: int, batch: Batch, start: int, stop: int) -> int:
    """After a range of active packets, list those that want a node; return where they end."""
    boxes, end, reach = field.tree.boxes, stop, field.reach[node]
    for at in range(U(start), U(stop)):
        packet = batch.active[at] >> WIDTH
        total = to_box(boxes, U(node), batch.coordinates, packet * boxes.shape[2] * WIDTH)
        wanted = bits((total <= reach) | (total <= load(batch.floors, packet * WIDTH)))
        batch.active[U(end)] = packet << WIDTH | wanted
        end += wanted != 0
    return end


@kernel
def _seat(ranking: Ranking, batch: Batch) -> None:
    data, rows = ranking.points
    for at in range(len(batch.floors)):
        packet, lane, spare = at // WIDTH, at % WIDTH, at >= len(batch.places)
        place = U(batch.places[min(at, len(batch.places) - 1)])
        batch.floors[at], batch.active[packet] = ranking.floors[place], packet << WIDTH
        for axis in range(data.shape[1]):
            value = np.nan if spare else data[U(rows[place]), axis]
            batch.coordinates[U((packet * data.shape[1] + axis) * WIDTH + lane)] = value


@inlined
def _scan(field: Field, start: int, stop: int, ranking: Ranking, batch: Batch, first: int, end: int) -> None:
    """A leaf meets the new points that want it."""
    dimension, size = field.tree.boxes.shape[2], stop - start
    front_floors, back_floors = load(field.floors, start), load(field.floors, start + WIDTH)
    for entry in batch.active[first:end]:
        packet, wanted = entry >> WIDTH, entry & (2**WIDTH - 1)
        while wanted:
            lane = lowest_bit(wanted)
            wanted &= wanted - 1
            at, seat = U(packet * WIDTH + lane), packet * dimension * WIDTH + lane
            front, back = to_leaf(field.tree, start, size, batch.coordinates, seat)
            near = bits((front <= front_floors) | (front <= batch.floors[at]))
            near |= bits((back <= back_floors) | (back <= batch.floors[at])) << WIDTH
            near &= (1 << size) - 1
            while near:
                store(batch.squares, 0, front)
                store(batch.squares, WIDTH, back)
                offset = lowest_bit(near)
                near &= near - 1
                new, other = batch.places[at], field.places[start + offset]
                if other != NONE and other != new:
                    introduce(ranking, new, other, batch.squares[offset])
                    batch.floors[at] = ranking.floors[U(new)]
