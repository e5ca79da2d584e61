"""Borůvka's algorithm: each round, every component takes its least outgoing edge.

Neighbour lists answer most of a round. A point is searched for only when its list has run out, and the lower bound on
its unlisted neighbours allows an edge as short as the best that its component has.

Any component may skip a round, since each of the others' least edges is in the tree regardless. So the first
rounds are run in each block of places alone, without the components that need a search or lead out of the block.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crossedge.runtime import in_chunks, parallel, thread_count
from crossedge.trees.compiled import U, inlined, kernel
from crossedge.trees.lanes import WIDTH, bits, load, lowest_bit, pick
from crossedge.trees.points import Points, squared_distance
from crossedge.trees.searching.search import NONE, Eligibility, Neighbours
from crossedge.trees.tree import gather

BLOCK = 2**13  # places, whose first rounds fit the processor's cache
SHARE = 2**14  # the fewest heads that are worth a second thread


class Edges(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    squares: np.ndarray

    @classmethod
    def blank(cls, count: int) -> Edges:
        return cls(np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count))

    @classmethod
    def joined(cls, *parts: Edges) -> Edges:
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def subset(self, chosen: np.ndarray | slice) -> Edges:
        return Edges(self.first[chosen], self.second[chosen], self.squares[chosen])

    def renumbered(self, number: np.ndarray) -> Edges:
        return Edges(gather(number, self.first), gather(number, self.second), self.squares)


class Round(NamedTuple):
    """What a round knows."""

    order: np.ndarray
    component: np.ndarray
    lower_bounds: np.ndarray  # of each point whose list has run out; infinite until then
    heads: Edges  # from each other point to the first listed one outside its component; at the front of its block
    best: Edges  # of each component, from inside to outside
    forest: Edges
    scratch: np.ndarray  # three rows


START, STOP, HEADS, OTHERS, COMPONENTS = range(5)  # a block's row: where it and each of its lists end


def boruvka(
    points: Points,
    order: np.ndarray,
    lists: Neighbours,
    allowed: Eligibility,
    query: Callable[[np.ndarray, np.ndarray, int, Eligibility], Neighbours],
    known: Edges | None = None,
) -> Edges:
    """Return the edges that join the components of `allowed`, numbered from 0, into a minimum spanning forest.

    `points` are by place. Every edge that the forest could need is in the lists, or among the `known` ones, or no
    shorter than the lower bounds of both its ends and within reach of `query`. `known` is overwritten.
    """
    count, listed = len(order), len(lists.places)
    component, lower_bounds = allowed.component.copy(), np.empty(count) if listed else lists.lower_bounds.copy()
    allowed, known = (Eligibility(component, allowed.starts, allowed.barred, lower_bounds), known or Edges.blank(0))
    scratch = np.empty((3, count), np.int32)
    state = Round(order, component, lower_bounds, Edges.blank(listed), Edges.blank(count), Edges.blank(count), scratch)
    blocks = np.empty((-(-listed // BLOCK), 5), np.int64)
    components, taken = int(component.max()) + 1, 0
    local = bool(listed) and components == count and not len(known.first)
    in_chunks(lambda a, b: _start(points, lists, state, blocks, local, a, b), len(blocks), 1 + count // 2**17)
    if local:
        components = _pool(state, blocks)
        taken = count - components
    live, busy = len(known.first), listed
    while components > 1:
        parts = min(thread_count(), busy // SHARE + 1)
        parallel(functools.partial(_propose, points, lists, state, blocks, components, parts), range(parts))
        live, busy = _collect(state, blocks, known, live)
        if busy < count // 16 and 8 * components < count and not len(allowed.starts) and not len(known.first):
            _bridge(points, state)
        found = in_chunks(lambda start, stop: scratch[0, start : _list_unresolved(state, start, stop)], count, 2**18)
        unresolved = np.concatenate(found)
        searched, waiting = _skip_largest(component, unresolved, scratch[1, :components])
        if searched:
            _accept(unresolved, query(unresolved[:searched], state.best.squares[:components].copy(), 1, allowed), state)
        if len(unresolved):
            state.best.squares[waiting] = np.inf
        if not (joined := _merge(state, 0, components, taken)):  # what is left is barred
            break
        in_chunks(lambda start, stop: _renumber(component[start:stop], scratch[1]), count, 2**18)
        taken, components = taken + joined, components - joined
    return state.forest.subset(slice(taken))


@kernel
def _start(
    points: Points, lists: Neighbours, state: Round, blocks: np.ndarray, local: bool, first: int, end: int
) -> None:
    """Set up some blocks, and if `local` run their first rounds.

    Each block numbers its components, and keeps its edges, from its first place.
    """
    for number in range(first, end):
        block, start, stop = blocks[number], number * BLOCK, min(number * BLOCK + BLOCK, len(state.order))
        block[START], block[STOP], block[HEADS] = start, stop, stop
        for place in range(U(start), U(stop)):
            state.heads.first[place] = state.heads.second[place] = place
        high, joined = stop, stop
        while local and 3 * joined > high - start:
            _clear(state.best, start, high)
            _advance(points, lists, state, block, start, high)
            for at in range(start, _list_unresolved(state, start, stop)):
                state.best.squares[U(state.component[U(state.scratch[0, U(at)])])] = np.inf
            joined = _merge(state, start, high, start + stop - high)
            _renumber(state.component[start:stop], state.scratch[1])
            high -= joined
        block[COMPONENTS] = high


@kernel
def _pool(state: Round, blocks: np.ndarray) -> int:
    """Number all the blocks' components from 0, and bring their edges together; return the number of components."""
    components, taken, forest = 0, 0, state.forest
    for block in blocks:
        start, stop = block[START], block[STOP]
        for place in range(U(start), U(stop)):
            state.component[place] += components - start
        for at in range(U(start), U(start + stop - block[COMPONENTS])):
            forest.first[U(taken)], forest.second[U(taken)] = forest.first[at], forest.second[at]
            forest.squares[U(taken)] = forest.squares[at]
            taken += 1
        components += block[COMPONENTS] - start
    return components


@inlined
def precedes(a: int, b: int, c: int, d: int) -> bool:
    """Of two equally long edges, whether the one between points a and b comes before the one between c and d."""
    return np.int64(min(a, b)) << 32 | max(a, b) < np.int64(min(c, d)) << 32 | max(c, d)  # type: ignore[return-value]


@inlined
def _offer(state: Round, inside: int, outside: int, value: float) -> None:
    """Make an edge its component's best, if it comes first in the order of edges."""
    order, best, at = state.order, state.best, U(state.component[U(inside)])
    held, first, second = best.squares[at], best.first[at], best.second[at]
    wins = value < held
    if value == held:
        wins = precedes(order[inside], order[outside], order[first], order[second])
    # Here and below, counting and selecting stand in for branches that the processor couldn't predict.
    best.first[at], best.second[at] = pick(wins, inside, first), pick(wins, outside, second)
    best.squares[at] = min(value, held)


@inlined
def _clear(best: Edges, low: int, high: int) -> None:
    for own in range(U(low), U(high)):
        best.squares[own] = np.inf


@kernel
def _propose(
    points: Points, lists: Neighbours, state: Round, blocks: np.ndarray, components: int, parts: int, part: int
) -> None:
    """One thread's share of the blocks, and of the components, which are numbered in much the same order."""
    low, high = components * part // parts, components * (part + 1) // parts
    _clear(state.best, low, high)
    for number in range(len(blocks) * part // parts, len(blocks) * (part + 1) // parts):
        _advance(points, lists, state, blocks[number], low, high)


@inlined
def _advance(points: Points, lists: Neighbours, state: Round, block: np.ndarray, low: int, high: int) -> None:
    """Bring a block's heads up to date. Offer those of the components `low` to `high`, and list the others."""
    component, heads, scratch, start, stop = state.component, state.heads, state.scratch[0], block[START], block[HEADS]
    end = start
    for at in range(U(start), U(stop)):
        scratch[U(end)] = at
        end += component[U(heads.first[at])] == component[U(heads.second[at])]
    moved = start
    for stale in range(U(start), U(end)):
        at = U(scratch[stale])
        point, outside = U(heads.first[at]), 1
        if end < stop or component[U(lists.places[point, 0])] == component[point]:  # a shortcut for the first round
            outside = 0
            for rank in range(lists.places.shape[1]):
                outside |= (component[U(lists.places[point, rank])] != component[point]) << rank
        other = lists.places[point, U(lowest_bit(outside | 1 << (lists.places.shape[1] - 1)))]
        heads.second[at] = pick(outside != 0, other, NONE)
        state.lower_bounds[point] = pick(outside == 0, lists.lower_bounds[point], np.inf)
        scratch[U(moved)] = at
        moved += outside != 0
    for stale in range(U(start), U(moved)):  # a short loop of its own lets the processor fetch many points at once
        at = U(scratch[stale])
        heads.squares[at] = squared_distance(points, heads.first[at], heads.second[at])
    end = start
    for at in range(U(start), U(stop)):
        heads.first[U(end)], heads.second[U(end)] = heads.first[at], heads.second[at]
        heads.squares[U(end)] = heads.squares[at]
        end += heads.second[at] != NONE
    others = start
    for at in range(U(start), U(end)):
        if low <= component[U(heads.first[at])] < high:
            _offer(state, heads.first[at], heads.second[at], heads.squares[at])
        else:
            scratch[U(others)] = at
            others += 1
    block[HEADS], block[OTHERS] = end, others


@kernel
def _collect(state: Round, blocks: np.ndarray, known: Edges, live: int) -> tuple[int, int]:
    """Offer the remaining heads and the known edges; return how many known edges and heads lie between components."""
    heads, busy, kept = state.heads, 0, 0
    for block in blocks:
        busy += block[HEADS] - block[START]
        for other in range(block[START], block[OTHERS]):
            at = U(state.scratch[0, other])
            _offer(state, heads.first[at], heads.second[at], heads.squares[at])
    for edge in range(live):
        a, b = known.first[edge], known.second[edge]
        known.first[U(kept)], known.second[U(kept)], known.squares[U(kept)] = a, b, known.squares[edge]
        kept += state.component[U(a)] != state.component[U(b)]
    for edge in range(kept):
        _offer(state, known.first[edge], known.second[edge], known.squares[edge])
        _offer(state, known.second[edge], known.first[edge], known.squares[edge])
    return kept, busy


@kernel
def _bridge(points: Points, state: Round) -> None:
    """Offer the pairs of adjacent places whose lists have run out. They are mostly near, and bound the searches."""
    component, lower_bounds = state.component, state.lower_bounds
    for first in range(0, len(component) - WIDTH, WIDTH):
        apart = bits(load(component, first) != load(component, first + 1))
        while apart:
            place = first + lowest_bit(apart)
            apart &= apart - 1
            if max(lower_bounds[place], lower_bounds[place + 1]) < np.inf:
                value = squared_distance(points, np.int32(place), np.int32(place + 1))
                _offer(state, np.int32(place), np.int32(place + 1), value)
                _offer(state, np.int32(place + 1), np.int32(place), value)


@kernel
def _list_unresolved(state: Round, start: int, stop: int) -> int:
    """List in scratch, from `start` on, the points of a range that might beat their best edge; return the end."""
    end = start
    for point in range(U(start), U(stop)):
        state.scratch[0, U(end)], lower_bound = point, state.lower_bounds[point]
        end += (lower_bound <= state.best.squares[U(state.component[point])]) & (lower_bound < np.inf)
    return end


@kernel
def _skip_largest(component: np.ndarray, unresolved: np.ndarray, tally: np.ndarray) -> tuple[int, int]:
    """Let the component with most unresolved points skip the round; return how many are left, and that component."""
    if not len(unresolved):
        return 0, NONE
    for own in range(len(tally)):
        tally[own] = 0
    waiting = most = searched = 0
    for point in unresolved:
        own = component[U(point)]
        tally[U(own)] += 1
        if tally[U(own)] > most:
            waiting, most = own, tally[U(own)]
    for point in unresolved:
        unresolved[U(searched)] = point
        searched += component[U(point)] != waiting
    return searched, waiting


@kernel
def _accept(queries: np.ndarray, found: Neighbours, state: Round) -> None:
    """Offer the edges that a search found. Components only grow, so their lengths are lower bounds later."""
    for at in range(len(found.lower_bounds)):
        place = queries[at]
        state.lower_bounds[U(place)] = max(state.lower_bounds[U(place)], found.lower_bounds[at])
        if found.places[at, 0] != place:
            _offer(state, place, found.places[at, 0], found.lower_bounds[at])


@kernel
def _merge(state: Round, low: int, high: int, taken: int) -> int:
    """Put the best edges among a range of components into the forest, from `taken` on; return how many.

    Edges are totally ordered, so the only cycles are pairs of components that chose each other. Each component's new
    number, counted from `low`, is left in the second row of scratch.
    """
    best, forest, parent, number = state.best, state.forest, state.scratch[1], state.scratch[2]
    for own in range(U(low), U(high)):
        other = state.component[U(pick(best.squares[own] < np.inf, best.second[own], 0))]
        parent[own] = pick((best.squares[own] < np.inf) & (low <= other) & (other < high), other, own)
    roots = low
    for own in range(U(low), U(high)):
        is_root, at = parent[U(parent[own])] == own, U(taken + np.int64(own) - roots)
        forest.first[at], forest.second[at], forest.squares[at] = best.first[own], best.second[own], best.squares[own]
        parent[own], number[own] = pick(is_root, own, parent[own]), roots
        roots += is_root
    moving = True
    while moving:  # each pass at least halves every path to a root
        moving = False
        for own in range(U(low), U(high)):
            above = parent[U(parent[U(parent[own])])]
            moving |= above != parent[U(above)]
            parent[own] = above
    for own in range(U(low), U(high)):
        parent[own] = number[U(parent[own])]
    return high - roots


@kernel
def _renumber(component: np.ndarray, number: np.ndarray) -> None:
    for place in range(len(component)):
        component[place] = number[U(component[place])]
