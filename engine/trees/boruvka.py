"""Borůvka's algorithm: each round, every component takes its least outgoing edge.

Neighbour lists answer most of a round. A point is searched for only when its list has run out and its floor leaves
room for an edge as short as the best that its component has.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crossedge.runtime import in_chunks
from crossedge.trees.compiled import inlined, kernel
from crossedge.trees.lanes import lowest_bit
from crossedge.trees.search import NONE, Lists, Rules

U = np.uint32  # an unsigned index spares Numba's test for a negative one
SCOUTS = 32  # one doubtful point in this many is searched first, to tighten the bounds for the others


class Edges(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    squares: np.ndarray

    @classmethod
    def blank(cls, count: int) -> "Edges":
        return cls(np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count))

    @classmethod
    def joined(cls, *parts: "Edges") -> "Edges":
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def subset(self, chosen: np.ndarray | slice) -> "Edges":
        return Edges(self.first[chosen], self.second[chosen], self.squares[chosen])

    def renumbered(self, number: np.ndarray) -> "Edges":
        return Edges(number.take(self.first), number.take(self.second), self.squares)


class Heads(NamedTuple):
    """Each point's nearest point in another component, where that is known."""

    places: np.ndarray  # NONE if it isn't known
    squares: np.ndarray  # its squared distance, or else a floor under it


def boruvka(
    order: np.ndarray,
    lists: Lists,
    rules: Rules,
    query: Callable[[np.ndarray, np.ndarray, int, Rules], Lists],
    known: Edges | None = None,
) -> Edges:
    """Return the edges that join the components of `rules`, numbered from 0, into a minimum spanning forest.

    Every edge that the forest could need is in the lists, or among the `known` ones, or no shorter than the floors
    of both its ends and within reach of `query`. `known` is overwritten.
    """
    count = len(order)
    component = rules.component.copy()
    rules = Rules(component, rules.starts, rules.barred)
    components = int(component.max()) + 1
    known = known or Edges.blank(0)
    heads = Heads(np.arange(count, dtype=np.int32), np.zeros(count))
    best, forest = Edges.blank(components), Edges.blank(components)
    doubtful, parents = np.empty(count, np.int32), np.empty((2, components), np.int32)
    taken, live = 0, len(known.first)

    def settle(queries: np.ndarray) -> None:
        found = query(queries, best.squares[component[queries]], 1, rules)
        _accept(queries, found, order, component, heads, best)

    while components > 1:
        in_chunks(lambda start, stop: _advance(lists, component, heads, doubtful, start, stop), count, 65536)
        live, doubts, waiting = _propose(order, component, components, heads, known, live, best, doubtful, parents[0])
        if doubts:
            queries = doubtful[:doubts]
            if doubts > 16 * SCOUTS:
                settle(queries[::SCOUTS].copy())
                unscouted = np.arange(doubts) % SCOUTS != 0
                queries = queries[unscouted & (heads.squares[queries] <= best.squares[component[queries]])]
            settle(queries)
        joined = _merge(component, components, best, waiting, parents, forest, taken)
        if not joined:  # what is left is barred
            break
        taken, components = taken + joined, components - joined
    return forest.subset(slice(taken))


@kernel
def _advance(lists: Lists, component: np.ndarray, heads: Heads, stale: np.ndarray, start: int, stop: int) -> None:
    """Move each point whose head has joined its component on to its first listed point outside it.

    Here and below, counting and selecting stand in for branches that the processor couldn't predict.
    """
    end = start
    for place in range(U(start), U(stop)):
        stale[U(end)], head = place, heads.places[place]
        end += (head != NONE) & (component[U(max(head, 0))] == component[place])
    for at in range(U(start), U(end)):
        point, outside = U(stale[at]), 0
        for slot in range(lists.places.shape[1]):
            other = lists.places[point, slot]
            outside |= ((other != NONE) & (component[U(max(other, 0))] != component[point])) << slot
        if outside:
            first = U(lowest_bit(outside))
            heads.places[point], heads.squares[point] = lists.places[point, first], lists.squares[point, first]
        else:  # components only grow, so the last head's distance is a floor too
            heads.places[point], heads.squares[point] = NONE, max(heads.squares[point], lists.floors[point])


@inlined
def precedes(a: int, b: int, c: int, d: int) -> bool:
    """Of two equally long edges, whether the one between points a and b comes before the one between c and d."""
    return np.int64(min(a, b)) << 32 | max(a, b) < np.int64(min(c, d)) << 32 | max(c, d)  # type: ignore[return-value]


@inlined
def _offer(order: np.ndarray, best: Edges, own: int, inside: int, outside: int, value: float) -> None:
    """Make an edge its component's best, if it comes first in the order of edges."""
    at = U(own)
    held, first, second = best.squares[at], best.first[at], best.second[at]
    wins = value < held
    if value == held:
        wins = precedes(order[inside], order[outside], order[first], order[second])
    # Selections, not a branch: which way it goes can't be predicted.
    best.first[at], best.second[at] = inside if wins else first, outside if wins else second
    best.squares[at] = min(value, held)


@kernel
def _propose(
    order: np.ndarray,
    component: np.ndarray,
    components: int,
    heads: Heads,
    known: Edges,
    live: int,
    best: Edges,
    doubtful: np.ndarray,
    tally: np.ndarray,
) -> tuple[int, int, int]:
    """Find each component's best edge so far, and the points that might beat it.

    The component with the most such points sits the round out, which is safe since each of the others' edges is in
    the tree regardless. Returns the number of known edges still between components, of doubtful points, and that one.
    """
    for own in range(components):
        best.squares[own], tally[own] = np.inf, 0
    # `doubtful` takes the points without a head from its front, and those with one from its back.
    headless, headed = 0, len(order) - 1
    for place in range(len(order)):
        doubtful[U(headless)] = doubtful[U(headed)] = place
        headless += heads.places[place] == NONE
        headed -= heads.places[place] != NONE
    for at in range(U(headless), U(len(order))):
        point = U(doubtful[at])
        _offer(order, best, component[point], np.int32(point), heads.places[point], heads.squares[point])
    kept = 0
    for at in range(live):
        a, b, value = known.first[at], known.second[at], known.squares[at]
        if component[U(a)] != component[U(b)]:
            _offer(order, best, component[U(a)], a, b, value)
            _offer(order, best, component[U(b)], b, a, value)
            known.first[kept], known.second[kept], known.squares[kept] = a, b, value
            kept += 1
    doubts, waiting = 0, NONE
    for at in range(headless):
        point = U(doubtful[at])
        doubtful[U(doubts)], floor = point, heads.squares[point]
        doubts += (floor <= best.squares[U(component[point])]) & (floor < np.inf)
    for at in range(doubts):
        own = component[doubtful[at]]
        tally[own] += 1
        if waiting == NONE or tally[own] > tally[waiting]:
            waiting = own
    searched = 0
    for at in range(doubts):
        doubtful[searched] = doubtful[at]
        searched += component[doubtful[at]] != waiting
    return kept, searched, waiting


@kernel
def _accept(
    queries: np.ndarray, found: Lists, order: np.ndarray, component: np.ndarray, heads: Heads, best: Edges
) -> None:
    for at in range(len(queries)):
        place = queries[at]
        heads.places[place], heads.squares[place] = found.places[at, 0], found.floors[at]
        if heads.places[place] != NONE:
            _offer(order, best, component[place], place, heads.places[place], heads.squares[place])


@kernel
def _merge(
    component: np.ndarray, components: int, best: Edges, waiting: int, scratch: np.ndarray, forest: Edges, taken: int
) -> int:
    """Add the best edges to the forest and renumber the components; return how many were added.

    Edges are totally ordered, so the only cycles are pairs of components that chose each other.
    """
    parent, number = scratch[0], scratch[1]
    for own in range(components):
        parent[own] = component[U(best.second[own])] if own != waiting and best.squares[own] < np.inf else own
    roots = 0
    for own in range(components):
        is_root, at = parent[U(parent[own])] == own, U(taken + own - roots)
        forest.first[at], forest.second[at], forest.squares[at] = best.first[own], best.second[own], best.squares[own]
        parent[own], number[own] = own if is_root else parent[own], roots
        roots += is_root
    moving = True
    while moving:  # each pass at least halves every path to a root
        moving = False
        for own in range(components):
            above = parent[U(parent[U(parent[own])])]
            moving |= above != parent[U(above)]
            parent[own] = above
    for place in range(len(component)):
        component[place] = number[U(parent[U(component[place])])]
    return components - roots
