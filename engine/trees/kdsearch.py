"""Neighbour search for low intrinsic dimension: sixteen nearby queries walk a k-d tree together, one in each lane."""

import copy
from typing import Any, NamedTuple

import numpy as np

from crossedge.runtime import in_chunks
from crossedge.trees import kdtree
from crossedge.trees.compiled import inlined, kernel
from crossedge.trees.kdtree import AXIS, LEAF, RIGHT, START, STOP, KdTree
from crossedge.trees.lanes import WIDTH, bits, load, lowest_bit, spread, store, where
from crossedge.trees.points import Points
from crossedge.trees.search import NONE, Lists, Rules

MIXED = -1  # the owner of a node whose points lie in several components
EMPTY = np.iinfo(np.int64).max  # the tag of an unused slot, which loses every tie
PLACE = 0xFFFFFFFF  # a tag holds the point's number above its place, so that tags compare as numbers do
SPAN = 1024  # queries farther apart in the layout than this share too little of their walks


class Packet(NamedTuple):
    """Working memory for WIDTH queries; the last axis is the lane."""

    coordinates: np.ndarray
    names: np.ndarray  # each query's place, then its component
    squares: np.ndarray  # the nearest found so far, ascending; an unused slot holds the query's bound
    tags: np.ndarray
    leaf: np.ndarray  # squared distances to the points of the leaf in hand
    stack: np.ndarray


class KdSearch:
    def __init__(self, points: Points) -> None:
        self.tree, self.order = kdtree.build(points)
        self.coordinates = self.tree.coordinates
        self.tags = self.order.astype(np.int64) << 32 | np.arange(len(self.order))
        self.width = 6
        self.leaves_scanned = 0

    def among(self, places: np.ndarray) -> "KdSearch":
        search = copy.copy(self)
        search.tree, chosen = kdtree.build(Points(self.coordinates, places))
        search.tags = self.tags[places[chosen]]
        return search

    def neighbours(self, width: int) -> Lists:
        rules = Rules.others(len(self.order))
        return self.query(rules.component, np.full(len(self.order), np.inf), width, rules)

    def query(self, queries: np.ndarray, bounds: np.ndarray, width: int, rules: Rules) -> Lists:
        found = Lists.blank(len(queries), width)
        dimension = self.coordinates.shape[1]
        owners = np.empty(len(self.tree.nodes), np.int32)
        _find_owners(self.tree.nodes, self.tags, rules.component, owners)

        def walk(start: int, stop: int) -> int:
            packet = Packet(
                np.empty((dimension, WIDTH)),
                np.empty((2, WIDTH), np.int32),
                np.empty((width, WIDTH)),
                np.empty((width, WIDTH), np.int64),
                np.empty((LEAF, WIDTH)),
                np.empty(64, np.int32),
            )
            return _query(self.tree, self.tags, owners, self.coordinates, queries, bounds, rules, packet, found, start, stop)

        # A chunk stays short of a second even if nothing can be pruned, so that Ctrl-C is seen.
        size = max(1, min(256 if dimension < 5 else 32, 2**28 // self.tree.coordinates.size, len(queries) // 128 + 32)) * WIDTH
        self.leaves_scanned = sum(in_chunks(walk, len(queries), size, "Finding neighbours"))
        return found


@kernel
def _find_owners(nodes: np.ndarray, tags: np.ndarray, component: np.ndarray, owners: np.ndarray) -> None:
    """Give each node the component that holds all its points, or MIXED."""
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node, RIGHT]:
            owners[node] = owners[node + 1] if owners[node + 1] == owners[nodes[node, RIGHT]] else MIXED
            continue
        owners[node] = component[tags[nodes[node, START]] & PLACE]
        for at in range(nodes[node, START] + 1, nodes[node, STOP]):
            if component[tags[at] & PLACE] != owners[node]:
                owners[node] = MIXED
                break


@kernel
def _query(
    tree: KdTree,
    tags: np.ndarray,
    owners: np.ndarray,
    coordinates: np.ndarray,
    queries: np.ndarray,
    bounds: np.ndarray,
    rules: Rules,
    packet: Packet,
    found: Lists,
    start: int,
    stop: int,
) -> int:
    """Answer a range of the queries, a packet at a time; return the number of leaves scanned."""
    width, scanned = len(packet.squares), 0
    while start < stop:
        count = 1
        while count < WIDTH and start + count < stop and queries[start + count] - queries[start] < SPAN:
            count += 1
        for lane in range(WIDTH):
            place = queries[start + min(lane, count - 1)]
            packet.names[0, lane], packet.names[1, lane] = place, rules.component[place]
            packet.squares[0, lane] = bounds[start + lane] if lane < count else -1.0  # a spare lane wants nothing
            for axis in range(coordinates.shape[1]):
                packet.coordinates[axis, lane] = coordinates[place, axis]
        for slot in range(width):
            store(packet.squares, slot * WIDTH, load(packet.squares, 0))
            store(packet.tags, slot * WIDTH, EMPTY)
        scanned += _walk(tree, tags, owners, rules, packet)
        for lane in range(count):
            for slot in range(width):
                tag = packet.tags[slot, lane]
                found.places[start + lane, slot] = NONE if tag == EMPTY else tag & PLACE
                found.squares[start + lane, slot] = packet.squares[slot, lane]
            found.floors[start + lane] = packet.squares[width - 1, lane]
        start += count
    return scanned


@inlined
def _walk(tree: KdTree, tags: np.ndarray, owners: np.ndarray, rules: Rules, packet: Packet) -> int:
    nodes, boxes, stack = tree.nodes, tree.boxes, packet.stack
    last = (len(packet.squares) - 1) * WIDTH
    components = load(packet.names, WIDTH)
    stack[0], top, scanned = 0, 1, 0
    while top:
        top -= 1
        node = np.uint32(stack[top])
        # Rounding is monotone and the sum runs as in `points.square`, so no point in a box is nearer than the box.
        total = spread(0.0)
        for axis in range(boxes.shape[2]):
            value = load(packet.coordinates, axis * WIDTH)
            low, high = spread(boxes[node, 0, axis]), spread(boxes[node, 1, axis])
            inside = where(value < low, low, value)
            gap = value - where(high < inside, high, inside)
            total = total + gap * gap
        # A query skips a box beyond its last slot (an equal distance may still win the tie), and a node that lies
        # wholly in its own component.
        wanted = bits((total <= load(packet.squares, last)) & (components != owners[node]))
        if not wanted:
            continue
        right = nodes[node, RIGHT]
        if right:
            axis = nodes[node, AXIS]
            value = packet.coordinates[axis, lowest_bit(wanted)]
            left_first = value - boxes[node + 1, 1, axis] < boxes[right, 0, axis] - value
            stack[top] = right if left_first else node + 1
            stack[top + 1] = node + 1 if left_first else right
            top += 2
        else:
            scanned += 1
            _scan(tree.coordinates, tags, nodes[node, START], nodes[node, STOP], rules, packet)
    return scanned


@inlined
def _scan(coordinates: np.ndarray, tags: np.ndarray, start: int, stop: int, rules: Rules, packet: Packet) -> None:
    """Offer a leaf's points to every query."""
    last = (len(packet.squares) - 1) * WIDTH
    worst = load(packet.squares, last)
    near = 0
    for offset in range(0, LEAF, 4):  # four sums at once hide each addition's latency
        a, b = np.uint32(min(start + offset, stop - 1)), np.uint32(min(start + offset + 1, stop - 1))
        c, d = np.uint32(min(start + offset + 2, stop - 1)), np.uint32(min(start + offset + 3, stop - 1))
        to_a = to_b = to_c = to_d = spread(0.0)
        for axis in range(coordinates.shape[1]):
            value = load(packet.coordinates, axis * WIDTH)
            gap_a, gap_b = value - coordinates[a, axis], value - coordinates[b, axis]
            gap_c, gap_d = value - coordinates[c, axis], value - coordinates[d, axis]
            to_a, to_b = to_a + gap_a * gap_a, to_b + gap_b * gap_b
            to_c, to_d = to_c + gap_c * gap_c, to_d + gap_d * gap_d
        near |= _keep(packet.leaf, offset, to_a, worst) | _keep(packet.leaf, offset + 1, to_b, worst)
        near |= _keep(packet.leaf, offset + 2, to_c, worst) | _keep(packet.leaf, offset + 3, to_d, worst)
    near &= (1 << (stop - start)) - 1
    while near:
        offset = lowest_bit(near)
        near &= near - 1
        tag = tags[start + offset]
        place = tag & PLACE
        eligible = load(packet.names, WIDTH) != rules.component[place]
        if len(rules.starts):
            for at in range(rules.starts[place], rules.starts[place + 1]):
                eligible = eligible & (load(packet.names, 0) != rules.barred[at])
        # The newcomer sinks through each lane's sorted slots, carrying on with whichever of the two is farther.
        carried, carried_tag = where(eligible, load(packet.leaf, offset * WIDTH), spread(np.inf)), spread(tag)
        carried_tag = where(eligible, carried_tag, spread(EMPTY))
        for slot in range(0, last + 1, WIDTH):
            held, held_tag = load(packet.squares, slot), load(packet.tags, slot)
            wins = (carried < held) | ((carried == held) & (carried_tag < held_tag))
            store(packet.squares, slot, where(wins, carried, held))
            store(packet.tags, slot, where(wins, carried_tag, held_tag))
            carried, carried_tag = where(wins, held, carried), where(wins, held_tag, carried_tag)


@inlined
def _keep(leaf: np.ndarray, offset: int, squares: Any, worst: Any) -> int:
    """Save one point's squared distances; return its bit if it is near enough for any query."""
    store(leaf, offset * WIDTH, squares)
    return (bits(squares <= worst) != 0) << offset
