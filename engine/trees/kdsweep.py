"""New points meet the points of a k-d tree: they go down it all together, so each leaf is fetched once.

A new point passes over a node only if the box is beyond its own floor, and beyond every old floor inside.
"""

from typing import NamedTuple

import numpy as np

from crossedge.runtime import in_chunks
from crossedge.trees.compiled import U, inlined, kernel
from crossedge.trees.kdtree import AXIS, DEEPEST, LEAF, RIGHT, START, STOP, KdTree, to_box, to_leaf
from crossedge.trees.lanes import WIDTH, aligned, bits, load, lowest_bit
from crossedge.trees.points import square
from crossedge.trees.ranking import Ranking, enlist, in_turns, introduce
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
    active: np.ndarray  # for each node on the way: the packets that want it, each number above its lanes' bits
    stack: np.ndarray  # of nodes, each with its parent's range in `active`


def meet(tree: KdTree, places: np.ndarray, roots: list[int], ranking: Ranking) -> None:
    """See `Search.meet`. `roots` are the nodes that were built as trees of their own."""
    field = Field(tree, places, np.empty(len(places) + LEAF), np.empty(len(tree.nodes)))
    news = np.empty(len(places), np.int32)
    news = news[: _survey(field, ranking, news)]
    for root in roots:
        in_chunks(lambda a, b, root=root: _prime(field, root, ranking, news[a:b]), len(news), 512)  # type: ignore[misc]
    nodes, dimension = tree.nodes, tree.boxes.shape[2]
    large = nodes[:, STOP] - nodes[:, START] > min(max(len(places) // SHARES, 64 * LEAF), 2**21 // dimension + LEAF)
    below = np.sort(np.concatenate([np.flatnonzero(large) + 1, nodes[large, RIGHT]]))
    shares, size = below[~large[below]].tolist() or [0], max(1, BATCH // dimension // WIDTH) * WIDTH

    def sweep(group: np.ndarray, root: int) -> None:
        for start in range(0, len(group), size):
            some = group[start : start + size]
            packets = -(-len(some) // WIDTH)
            lanes = aligned(packets * (dimension + 1) * WIDTH)
            active, stack = np.empty(packets * DEEPEST, np.int64), np.empty((DEEPEST, 3), np.int64)
            batch = Batch(some, lanes[packets * WIDTH :], lanes[: packets * WIDTH], active, stack)
            _sweep(field, root, ranking, batch)

    in_turns(sweep, news, shares, WIDTH)


@kernel
def _survey(field: Field, ranking: Ranking, news: np.ndarray) -> int:
    """Fill in the field, and list the new places in the tree's order; return their number."""
    nodes, count = field.tree.nodes, 0
    for at in range(len(field.places)):
        place = field.places[at]
        old = place != NONE and ranking.old[U(place)]
        field.floors[at], news[count] = ranking.floors[U(place)] if old else -1.0, place
        count += place != NONE and not old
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
def _prime(field: Field, root: int, ranking: Ranking, news: np.ndarray) -> None:
    """Start each new point's list from the leaf that it falls in, so that it has a floor before the sweep."""
    nodes, boxes, (data, rows) = field.tree.nodes, field.tree.boxes, ranking.points
    for new in news:
        node = root
        while nodes[node, RIGHT]:
            right, axis = nodes[node, RIGHT], nodes[node, AXIS]
            node = node + 1 if 2 * data[rows[new], axis] < boxes[node + 1, 1, axis] + boxes[right, 0, axis] else right
        for other in field.places[nodes[node, START] : nodes[node, STOP]]:
            if other != NONE and other != new:
                enlist(ranking, new, other, square(data, U(rows[U(new)]), U(rows[U(other)])))


@kernel
def _sweep(field: Field, root: int, ranking: Ranking, batch: Batch) -> None:
    nodes, boxes, active, stack = field.tree.nodes, field.tree.boxes, batch.active, batch.stack
    dimension, packets = boxes.shape[2], len(batch.floors) // WIDTH
    _seat(ranking, batch)
    stack[0, 0], stack[0, 1], stack[0, 2], top = root, 0, packets, 1
    while top:
        top -= 1
        node, start, stop = stack[top, 0], stack[top, 1], stack[top, 2]
        end, reach = stop, field.reach[node]
        for at in range(U(start), U(stop)):
            packet = active[at] >> WIDTH
            total = to_box(boxes, U(node), batch.coordinates, packet * dimension * WIDTH)
            wanted = bits((total <= reach) | (total <= load(batch.floors, packet * WIDTH)))
            active[U(end)] = packet << WIDTH | wanted
            end += wanted != 0
        if end == stop:
            continue
        right = nodes[node, RIGHT]
        if right:
            stack[top, 0], stack[top, 1], stack[top, 2] = right, stop, end
            stack[top + 1, 0], stack[top + 1, 1], stack[top + 1, 2] = node + 1, stop, end
            top += 2
        else:
            _scan(field, nodes[node, START], nodes[node, STOP], ranking, batch, stop, end)


@inlined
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
            front, back = to_leaf(field.tree.columns, start, size, dimension, batch.coordinates, seat)
            near = bits((front <= front_floors) | (front <= batch.floors[at]))
            near |= bits((back <= back_floors) | (back <= batch.floors[at])) << WIDTH
            near &= (1 << size) - 1
            while near:
                new, other = batch.places[at], field.places[start + lowest_bit(near)]
                near &= near - 1
                if other != NONE and other != new:
                    introduce(ranking, new, other)
                    batch.floors[at] = ranking.floors[U(new)]
