"""The edges of a tree that no further edge can displace, found in three passes and with no sort.

Each point has a lower bound on the length of any new edge at it. A path from there along the tree has at least that
bottleneck, or its longest edge's. If every path from a new edge to one end of a tree edge, other than through it, has a
bottleneck above that edge's length, no new cycle can have it as its longest edge, and it stays.
"""

import numpy as np

from crossedge.trees.building.boruvka import BLOCK, Edges
from crossedge.trees.compiled import U, inlined, kernel
from crossedge.trees.lanes import aligned, pick

# A place's record, all integers; the bits of non-negative reals keep their order. In LINK and LENGTH its edges are
# combined by exclusive or, so that once it is a leaf they tell its parent and the way there.
LINK, LENGTH, LEAST, SECOND = range(4)
ONE = 1 << 32  # LINK counts the edges in units of this
NEVER = np.iinfo(np.int64).max


def settle(edges: Edges, shortest_new_edges: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Number from 0 the pieces that the edges which stay make of the places, as `pieces_of` does."""
    records, queue = aligned(4 * len(present), np.int64).reshape(-1, 4), np.empty(len(present) + 1, np.int32)
    pieces = np.full(len(shortest_new_edges), -1, np.int32)
    _pass_up(edges._replace(squares=edges.squares.view(np.int64)), shortest_new_edges.view(np.int64), records, queue)
    _pass_down(records, queue[: len(edges.first)], present, pieces)
    return pieces


@inlined
def _reach(records: np.ndarray, place: int, shortest_new_edge: int) -> None:
    records[place, SECOND] = min(records[place, SECOND], max(shortest_new_edge, records[place, LEAST]))
    records[place, LEAST] = min(records[place, LEAST], shortest_new_edge)


@kernel
def _pass_up(edges: Edges, shortest_new_edges: np.ndarray, records: np.ndarray, queue: np.ndarray) -> None:
    """Remove leaves until the root is left, a cache-sized block at a time, and pass their least bottlenecks up."""
    for place in range(len(shortest_new_edges)):
        records[place, LINK] = records[place, LENGTH] = 0
        records[place, LEAST], records[place, SECOND] = shortest_new_edges[place], NEVER
    for at in range(len(edges.first)):
        for own, other in (U(edges.first[at]), edges.second[at]), (U(edges.second[at]), edges.first[at]):
            records[own, LINK] = (records[own, LINK] + ONE) ^ other
            records[own, LENGTH] ^= edges.squares[at]
    done = end = 0
    for start in range(0, len(shortest_new_edges), BLOCK):
        stop = min(start + BLOCK, len(shortest_new_edges))
        for place in range(U(start), U(stop)):
            queue[U(end)] = place
            end += records[place, LINK] // ONE == 1
        while done < min(end, len(edges.first)):
            leaf = U(queue[U(done)])
            parent, length = U(records[leaf, LINK] % ONE), records[leaf, LENGTH]
            records[parent, LINK] = (records[parent, LINK] - ONE) ^ leaf
            records[parent, LENGTH] ^= length
            _reach(records, parent, max(length, records[leaf, LEAST]))
            queue[U(end)], done = parent, done + 1
            end += (records[parent, LINK] // ONE == 1) & (parent < stop)


@kernel
def _pass_down(records: np.ndarray, queue: np.ndarray, present: np.ndarray, pieces: np.ndarray) -> None:
    """From the root down, pass on the least bottlenecks, and start a piece below each edge that could be displaced."""
    count = min(len(queue), 1)
    if count:
        pieces[records[queue[len(queue) - 1], LINK] % ONE] = 0
    for at in range(len(queue) - 1, -1, -1):
        place = U(queue[at])
        parent, length, below = U(records[place, LINK] % ONE), records[place, LENGTH], records[place, LEAST]
        above = pick(max(length, below) == records[parent, LEAST], records[parent, SECOND], records[parent, LEAST])
        starts = max(below, above) <= length
        _reach(records, place, max(length, above))
        pieces[place] = pick(starts, count, pieces[parent])
        count += starts
    for own in range(len(pieces)):
        if pieces[own] < 0:
            pieces[own] = count if present[own] else pieces[own - 1] if own else 0
            count += present[own]
