"""Neighbour search for low intrinsic dimension: sixteen nearby queries walk a k-d tree together, one in each lane.

Each lane keeps its nearest points in order of squared distance, then tag. For the lists of all the points there is a
quicker way: the tag overwrites the distance's lowest bits, and these keys are kept in order by minimum and maximum
alone. Their order is the true one if no two kept keys agree in the bits that are left, or if only zeros were
overwritten, as with integers. Where neither holds, the packet is done again in the plain way.
"""

from typing import NamedTuple

import numpy as np

from crossedge.runtime import in_chunks
from crossedge.trees.compiled import U, inlined, kernel
from crossedge.trees.lanes import WIDTH, aligned, bits, load, lowest_bit, pick, spread, store, where, words
from crossedge.trees.points import Points, penalty, read_only
from crossedge.trees.searching import kdtree
from crossedge.trees.searching.kdtree import AXIS, DEEPEST, RIGHT, START, STOP, KdTree, to_box, to_leaf
from crossedge.trees.searching.search import NONE, Eligibility, Neighbours
from crossedge.trees.tree import gather

MIXED = -1  # the owner of a node whose points lie in several components
EMPTY = np.iinfo(np.int64).max  # the tag of an unused entry, which loses every tie
SPAN = 1024  # queries farther apart in the layout than this share too little of their walks


class Index(NamedTuple):
    tree: KdTree
    places: np.ndarray  # of the points in it

    @classmethod
    def of(cls, laid_out: Points, places: np.ndarray) -> Index:
        tree, order, _ = kdtree.build(laid_out.subset(places))
        return cls(tree, gather(places.astype(np.int32), order))


class Candidates(NamedTuple):
    """The points that can be found."""

    tree: KdTree
    tags: np.ndarray  # of each: its number above its place, so that tags compare as numbers do; NONE hides it
    owners: np.ndarray  # of each node: the component that holds all its points, or MIXED
    places: int  # the mask of a tag's place


class Queries(NamedTuple):
    places: np.ndarray
    spots: np.ndarray  # ascending; queries whose spots are close are mostly near one another


class Packet(NamedTuple):
    """Working memory for WIDTH queries; the last axis is the lane."""

    coordinates: np.ndarray  # flat
    names: np.ndarray  # each query's place, its component, and its position among the queries
    squares: np.ndarray  # the nearest found so far, ascending, or their keys; an unused entry holds the query's cutoff
    tags: np.ndarray
    clear: np.ndarray  # the squared distance to the nearest box that might hold an eligible point
    stack: np.ndarray


class KdSearch:
    name = "kd"

    def __init__(self, laid_out: Points, order: np.ndarray, index: Index, shown: np.ndarray | None = None) -> None:
        """It finds the points of the index, or those of them that are `shown`."""
        self.laid_out, self.order, self.index, self.shift = laid_out, order, index, len(order).bit_length()
        self.places = index.places if shown is None or shown.all() else np.where(shown, index.places, np.int32(NONE))
        self.found = slice(None) if index.places is laid_out.rows else index.places
        self.tags = order[self.found].astype(np.int64) << self.shift | self.places
        self.width = 7 if laid_out.data.shape[1] <= 3 else 6
        self.leaves_scanned = 0

    @classmethod
    def of(cls, points: Points) -> KdSearch:
        tree, order, laid_out = kdtree.build(points)
        return cls(laid_out, order, Index(tree, laid_out.rows))

    def neighbours(self, width: int) -> Neighbours:
        allowed = Eligibility.others(len(self.order))
        return self.query(allowed.component, np.empty(0), width, allowed)

    def query(
        self,
        queries: np.ndarray,
        cutoffs: np.ndarray,
        width: int,
        allowed: Eligibility,
        spots: np.ndarray | None = None,
    ) -> Neighbours:
        """Empty `cutoffs` stand for none. With `spots`, the queries ascend in those positions of another layout."""
        asked = Queries(queries, queries if spots is None else spots)
        found, dimension = Neighbours.blank(len(queries), width), self.laid_out.data.shape[1]
        tree = self.index.tree
        candidates = Candidates(tree, self.tags, np.empty(len(tree.nodes), np.int32), (1 << self.shift) - 1)
        _find_owners(tree.nodes, allowed.component[self.found], candidates.owners)

        def walk(start: int, stop: int) -> int:
            memory = aligned((dimension + 2 * width + 5) * WIDTH).reshape(-1, WIDTH)
            names, slots = memory[-2:].view(np.int32).reshape(-1, WIDTH), memory[dimension:-3]
            tags, stack = slots[width + 1 :].view(np.int64), np.empty(DEEPEST, np.int32)
            packet = Packet(memory[:dimension].ravel(), names, slots[: width + 1], tags, memory[-3], stack)
            return _query(candidates, self.laid_out, asked, cutoffs, allowed, packet, found, start, stop)

        # A chunk stays short of a second even if nothing can be pruned, so that Ctrl-C is seen.
        fewest = 256 if len(cutoffs) else 64  # packets that are worth a second thread
        size = max(1, min(1024 if dimension < 5 else 32, 2**29 // len(tree.columns), len(queries) // 64 + fewest))
        self.leaves_scanned += sum(in_chunks(walk, len(queries), size * WIDTH, "Finding neighbours"))
        return found


def nearest_rows(known: np.ndarray, asked: np.ndarray, count: int) -> np.ndarray:
    """For each of the rows `asked`, its nearest `known` rows, nearest first. Of equally near ones, the earlier."""
    every = np.arange(len(known) + len(asked), dtype=np.int32)
    points = Points(read_only(np.ascontiguousarray(np.vstack([known, asked]), np.float64)), every, np.empty((0, 2)))
    queries = Index.of(points, every[len(known) :]).places  # near ones together
    search = KdSearch(points, every, Index.of(points, every[: len(known)]))
    found = np.empty((len(asked), count), np.int32)
    spots, allowed = every[: len(asked)], Eligibility.others(len(every))
    found[queries - len(known)] = search.query(queries, np.empty(0), count, allowed, spots).places
    return found


@kernel
def _find_owners(nodes: np.ndarray, component: np.ndarray, owners: np.ndarray) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        start, stop, right = U(nodes[node, START]), U(nodes[node, STOP]), U(nodes[node, RIGHT])
        if right:
            owners[node] = owners[node + 1] if owners[node + 1] == owners[right] else MIXED
            continue
        differing = 0
        for at in range(start, stop):
            differing |= component[at] ^ component[start]
        owners[node] = MIXED if differing else component[start]


@kernel
def _query(
    candidates: Candidates,
    points: Points,
    queries: Queries,
    cutoffs: np.ndarray,
    allowed: Eligibility,
    packet: Packet,
    found: Neighbours,
    start: int,
    stop: int,
) -> int:
    """Answer a range of the queries, a packet at a time; return the number of leaves scanned.

    Without cutoffs it tries keys that hold the place, then keys that hold the whole tag, and stays with what works.
    """
    width, scanned, places = found.places.shape[1], 0, candidates.places
    mask = 0 if len(cutoffs) else places
    while start < stop:
        count, end = _fill_packet(queries, cutoffs, allowed, packet.names[2], found, start, stop)
        if not count:
            break
        for lane in range(WIDTH):
            place = U(queries.places[U(packet.names[2, min(lane, count - 1)])])
            packet.names[0, lane], packet.names[1, lane] = place, allowed.component[place]
            cutoff = cutoffs[U(allowed.component[place])] if len(cutoffs) else np.inf
            packet.squares[0, lane] = cutoff if lane < count else -1.0  # a spare lane wants nothing
            for axis in range(points.data.shape[1]):
                packet.coordinates[axis * WIDTH + lane] = points.data[U(points.rows[place]), axis]
        last = width if mask else width - 1  # keys take one more entry, which becomes the lower bound
        for rank in range(last + 1):
            store(packet.squares, rank * WIDTH, load(packet.squares, 0))
            store(packet.tags, rank * WIDTH, EMPTY)
        leaves, overwritten = _walk(candidates, allowed, packet, last * WIDTH, mask)
        scanned += leaves
        if mask and not _unpack_keys(packet, mask, count) and (overwritten or mask == places):
            mask = (places + 1) ** 2 - 1 if mask == places and places < 2**24 else 0
            continue
        for lane in range(count):
            query = U(packet.names[2, lane])
            for rank in range(width):
                tag = packet.tags[rank, lane]
                found.places[query, rank] = packet.names[0, lane] if tag == EMPTY else tag & places
            # A list that didn't fill may be clear far beyond its cutoff, which spares the query in later rounds.
            found.lower_bounds[query] = max(packet.squares[last, lane], packet.clear[lane])
            if len(cutoffs) and packet.squares[last, lane] < cutoffs[U(packet.names[1, lane])]:
                cutoffs[U(packet.names[1, lane])] = packet.squares[last, lane]  # if threads race, either is valid
        start = end
    return scanned


@inlined
def _fill_packet(
    queries: Queries,
    cutoffs: np.ndarray,
    allowed: Eligibility,
    positions: np.ndarray,
    found: Neighbours,
    start: int,
    stop: int,
) -> tuple[int, int]:
    """Take the next queries whose lower bounds are within their cutoffs; return how many, and where to resume."""
    count, first = 0, 0
    while count < WIDTH and start < stop:
        place, spot = queries.places[U(start)], queries.spots[U(start)]
        first = first if count else spot
        if spot - first >= SPAN:
            break
        positions[U(count)], found.places[U(start), 0], found.lower_bounds[U(start)] = start, place, 0.0
        bounds = allowed.lower_bounds
        count += not len(bounds) or bounds[U(place)] <= cutoffs[U(allowed.component[U(place)])]
        start += 1
    return count, start


@inlined
def _unpack_keys(packet: Packet, mask: int, count: int) -> bool:
    """Split each key into its tag and a lower bound on its distance; return whether those differ in each lane."""
    before, tied = spread(-1.0), 0
    for rank in range(0, packet.squares.size, WIDTH):
        keys = load(packet.squares, rank)
        lower_bounds = words(words(keys) & ~mask)
        store(packet.squares, rank, lower_bounds)
        store(packet.tags, rank, where(keys < np.inf, words(keys) & mask, spread(EMPTY)))
        tied |= bits((lower_bounds == before) & (keys < np.inf))
        before = lower_bounds
    return not tied & ((1 << count) - 1)


@inlined
def _walk(candidates: Candidates, allowed: Eligibility, packet: Packet, last: int, mask: int) -> tuple[int, int]:
    """Returns the number of leaves scanned, and whether a key overwrote more than zeros."""
    nodes, boxes, stack = candidates.tree.nodes, candidates.tree.boxes, packet.stack
    components = load(packet.names, WIDTH)
    stack[0], top, scanned, overwritten, clear = 0, 1, 0, 0, spread(np.inf)
    while top:
        top -= 1
        node = U(stack[U(top)])
        total = to_box(candidates.tree, node, packet.coordinates, 0)
        # A query skips a box beyond its last entry (an equal distance may still win the tie), and a node that lies
        # wholly in its own component.
        foreign, right = components != candidates.owners[node], U(nodes[node, RIGHT])
        wanted = bits((total <= load(packet.squares, last)) & foreign)
        if not wanted or not right:
            clear = where(foreign & (total < clear), total, clear)
        if not wanted:
            continue
        if right:
            axis = U(nodes[node, AXIS])
            value = packet.coordinates[U(axis * WIDTH + lowest_bit(wanted))]
            left_first = value - boxes[node + U(1), 1, axis] < boxes[right, 0, axis] - value
            stack[U(top)] = pick(left_first, right, node + U(1))
            stack[U(top + 1)] = pick(left_first, node + U(1), right)
            top += 2
        else:
            scanned += 1
            start, size = nodes[node, START], nodes[node, STOP] - nodes[node, START]
            near = _screen(candidates.tree, start, size, wanted, packet, last)
            overwritten |= _admit(candidates, start, size, near, allowed, packet, last, mask)
    store(packet.clear, 0, clear)
    return scanned, overwritten


@inlined
def _screen(tree: KdTree, start: int, size: int, wanted: int, packet: Packet, last: int) -> int:
    """The points of a leaf that some query could use, as bits. Few queries want any one leaf, so lanes hold points."""
    near = 0
    while wanted:
        lane = U(lowest_bit(wanted))
        wanted &= wanted - 1
        front, back = to_leaf(tree, start, size, packet.coordinates, lane)
        worst = packet.squares[U(last // WIDTH), lane]
        near |= bits(front <= worst) | bits(back <= worst) << WIDTH
    return near & ((1 << size) - 1)


@inlined
def _admit(
    candidates: Candidates, start: int, size: int, near: int, allowed: Eligibility, packet: Packet, last: int, mask: int
) -> int:
    """Offer those points to every query; return whether a key overwrote more than zeros."""
    dimension, overwritten = len(packet.coordinates) // WIDTH, spread(0)
    columns, penalties = candidates.tree.columns, candidates.tree.penalties
    numbers = dimension - len(penalties)
    while near:
        offset = lowest_bit(near)
        near &= near - 1
        tag = candidates.tags[U(start + offset)]
        if tag == NONE:
            continue
        place = U(tag & candidates.places)
        eligible = load(packet.names, WIDTH) != allowed.component[place]
        if len(allowed.starts):
            for at in range(allowed.starts[place], allowed.starts[place + 1]):
                eligible = eligible & (load(packet.names, 0) != allowed.barred[at])
        total, first = spread(0.0), start * dimension + offset
        for axis in range(numbers):
            gap = load(packet.coordinates, axis * WIDTH) - columns[np.uint64(first + axis * size)]
            total = total + gap * gap
        for axis in range(numbers, dimension):
            is_same = load(packet.coordinates, axis * WIDTH) == columns[np.uint64(first + axis * size)]
            total = total + penalty(penalties, axis - numbers, is_same)
        if mask:
            overwritten = overwritten | words(total)
            key = words(where(eligible, words(words(total) & ~mask | tag & mask), spread(np.inf)))
            for rank in range(0, last + 1, WIDTH):
                held = words(load(packet.squares, rank))
                store(packet.squares, rank, words(where(key < held, key, held)))
                key = where(key < held, held, key)
            continue
        # In each lane, an entry that the newcomer beats takes the entry before it, or the newcomer if that one stands.
        before, before_tag, displaced = spread(0.0), spread(tag), total < 0.0
        for rank in range(0, last + 1, WIDTH):
            kept, held_tag = load(packet.squares, rank), load(packet.tags, rank)
            wins = eligible & ((total < kept) | ((total == kept) & (spread(tag) < held_tag)))
            store(packet.squares, rank, where(wins, where(displaced, before, total), kept))
            store(packet.tags, rank, where(wins, where(displaced, before_tag, spread(tag)), held_tag))
            before, before_tag, displaced = kept, held_tag, wins
    return bits(overwritten & mask != 0)
