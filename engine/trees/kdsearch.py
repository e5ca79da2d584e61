"""Neighbour search for low intrinsic dimension: sixteen nearby queries walk a k-d tree together, one in each lane."""

import copy
from typing import NamedTuple

import numpy as np

from crossedge.runtime import in_chunks
from crossedge.trees import kdtree
from crossedge.trees.compiled import inlined, kernel
from crossedge.trees.kdtree import AXIS, RIGHT, START, STOP, KdTree
from crossedge.trees.lanes import WIDTH, aligned, bits, load, lowest_bit, spread, store, where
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
    clear: np.ndarray  # the squared distance to the nearest box that might hold an eligible point
    stack: np.ndarray


class KdSearch:
    def __init__(self, points: Points) -> None:
        self.tree, self.order = kdtree.build(points)
        self.points, self.tiles = points, self.tree.tiles
        self.tags = self.order.astype(np.int64) << 32 | np.arange(len(self.order))
        self.width = 8 if points.data.shape[1] <= 3 else 6
        self.leaves_scanned = 0

    def among(self, places: np.ndarray) -> "KdSearch":
        search = copy.copy(self)
        search.tree, chosen = kdtree.build(self.points.subset(self.order[places]))
        search.tags = self.tags[places[chosen]]
        return search

    def neighbours(self, width: int) -> Lists:
        rules = Rules.others(len(self.order))
        return self.query(rules.component, np.full(len(self.order), np.inf), width, rules)

    def query(self, queries: np.ndarray, bounds: np.ndarray, width: int, rules: Rules) -> Lists:
        found = Lists.blank(len(queries), width)
        dimension = self.tiles.shape[1]
        owners = np.empty(len(self.tree.nodes), np.int32)
        _find_owners(self.tree.nodes, self.tags, rules.component, owners)

        def walk(start: int, stop: int) -> int:
            memory = aligned((dimension + 2 * width + 4) * WIDTH).reshape(-1, WIDTH)
            words, slots = memory[-3:].view(np.int32).reshape(-1, WIDTH), memory[dimension:-4]
            tags = slots[width:].view(np.int64)
            packet = Packet(memory[:dimension], words[:2], slots[:width], tags, memory[-4], words[2:].ravel())
            return _query(self.tree, self.tags, owners, self.tiles, queries, bounds, rules, packet, found, start, stop)

        # A chunk stays short of a second even if nothing can be pruned, so that Ctrl-C is seen.
        size = (
            max(1, min(256 if dimension < 5 else 32, 2**28 // self.tree.tiles.size, len(queries) // 128 + 32)) * WIDTH
        )
        self.leaves_scanned += sum(in_chunks(walk, len(queries), size, "Finding neighbours"))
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
    tiles: np.ndarray,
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
            for axis in range(tiles.shape[1]):
                packet.coordinates[axis, lane] = tiles[place // WIDTH, axis, place % WIDTH]
        for slot in range(width):
            store(packet.squares, slot * WIDTH, load(packet.squares, 0))
            store(packet.tags, slot * WIDTH, EMPTY)
        scanned += _walk(tree, tags, owners, rules, packet)
        for lane in range(count):
            for slot in range(width):
                tag = packet.tags[slot, lane]
                found.places[start + lane, slot] = NONE if tag == EMPTY else tag & PLACE
                found.squares[start + lane, slot] = packet.squares[slot, lane]
            # A list that didn't fill may be clear far beyond its bound, which spares the query in later rounds.
            found.floors[start + lane] = max(packet.squares[width - 1, lane], packet.clear[lane])
        start += count
    return scanned


@inlined
def _walk(tree: KdTree, tags: np.ndarray, owners: np.ndarray, rules: Rules, packet: Packet) -> int:
    nodes, boxes, stack = tree.nodes, tree.boxes, packet.stack
    last = (len(packet.squares) - 1) * WIDTH
    components = load(packet.names, WIDTH)
    stack[0], top, scanned, clear = 0, 1, 0, spread(np.inf)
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
        foreign, right = components != owners[node], nodes[node, RIGHT]
        wanted = bits((total <= load(packet.squares, last)) & foreign)
        if not wanted or not right:
            clear = where(foreign & (total < clear), total, clear)
        if not wanted:
            continue
        if right:
            axis = nodes[node, AXIS]
            value = packet.coordinates[axis, lowest_bit(wanted)]
            left_first = value - boxes[node + 1, 1, axis] < boxes[right, 0, axis] - value
            stack[top] = right if left_first else node + 1
            stack[top + 1] = node + 1 if left_first else right
            top += 2
        else:
            scanned += 1
            _scan(tree.tiles, tags, nodes[node, START], nodes[node, STOP], wanted, rules, packet)
    store(packet.clear, 0, clear)
    return scanned


@inlined
def _scan(
    tiles: np.ndarray, tags: np.ndarray, start: int, stop: int, wanted: int, rules: Rules, packet: Packet
) -> None:
    """Offer a leaf's points to the queries that want it."""
    dimension, last = tiles.shape[1], (len(packet.squares) - 1) * WIDTH
    near = 0
    while wanted:  # few queries want any one leaf, so here the lanes hold the leaf's points
        lane = lowest_bit(wanted)
        wanted &= wanted - 1
        front = back = spread(0.0)
        for axis in range(dimension):
            value, at = spread(packet.coordinates[axis, np.uint32(lane)]), start * dimension + axis * WIDTH
            gap, other = value - load(tiles, at), value - load(tiles, at + dimension * WIDTH)
            front, back = front + gap * gap, back + other * other
        worst = packet.squares[np.uint32(last // WIDTH), np.uint32(lane)]
        near |= bits(front <= worst) | bits(back <= worst) << WIDTH
    near &= (1 << (stop - start)) - 1
    while near:
        offset = lowest_bit(near)
        near &= near - 1
        tag, at_tile = tags[np.uint32(start + offset)], np.uint32((start + offset) // WIDTH)
        place = np.uint32(tag & PLACE)
        eligible = load(packet.names, WIDTH) != rules.component[place]
        if len(rules.starts):
            for at in range(rules.starts[place], rules.starts[place + 1]):
                eligible = eligible & (load(packet.names, 0) != rules.barred[at])
        total = spread(0.0)
        for axis in range(dimension):
            gap = load(packet.coordinates, axis * WIDTH) - tiles[at_tile, axis, np.uint32(offset % WIDTH)]
            total = total + gap * gap
        # In each lane, a slot that the newcomer beats takes the slot before it, or the newcomer if that one stands.
        before, before_tag, displaced = spread(0.0), spread(tag), total < 0.0
        for slot in range(0, last + 1, WIDTH):
            held, held_tag = load(packet.squares, slot), load(packet.tags, slot)
            wins = eligible & ((total < held) | ((total == held) & (spread(tag) < held_tag)))
            store(packet.squares, slot, where(wins, where(displaced, before, total), held))
            store(packet.tags, slot, where(wins, where(displaced, before_tag, spread(tag)), held_tag))
            before, before_tag, displaced = held, held_tag, wins
