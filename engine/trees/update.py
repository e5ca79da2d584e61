"""Carrying a tree over to a changed set of points, exactly."""

import functools

import numpy as np

from crossedge.trees import kdtree
from crossedge.trees.boruvka import Edges, boruvka
from crossedge.trees.choice import cheaper, resume
from crossedge.trees.kdsearch import KdSearch
from crossedge.trees.pieces import connect, pieces_of
from crossedge.trees.points import Points, squares
from crossedge.trees.ranking import GONE, OLD, Ranking
from crossedge.trees.search import NONE, Lists, Resumed, Rules
from crossedge.trees.settled import settle
from crossedge.trees.surroundings import Surroundings


def update(
    points: Points, edges: Edges, around: Surroundings | None, number: np.ndarray
) -> tuple[Edges, Surroundings | None]:
    """Return the tree of `points`, given that of earlier ones and each earlier point's new `number`, or NONE.

    Nearly all the edges that stay keep their positions, which makes the changes quick to find.
    """
    if around:
        number = np.where(around.slots < len(around.lists.floors), number, np.int32(NONE))  # unlisted points come anew
        moved = np.where(number == NONE, np.int32(NONE), around.slots)
        around = around.renumbered(number, len(points.rows))
        search, new = _over_slots(points, around)
    else:
        search, moved, new = _afresh(points, number)
    old, changed = search.order != NONE, np.zeros(len(search.order), np.bool_)
    old[new] = False
    edges = Edges(moved.take(edges.first), moved.take(edges.second), edges.squares.copy())
    lists = around and around.lists_among(old)
    if (moved == NONE).any():
        # An edge that survives is still the least across some cut, so it stays. New points are nobody's target yet.
        edges = _replaced(edges, np.flatnonzero((edges.first == NONE) | (edges.second == NONE)), Edges.blank(0))
        known = lists or Lists.none(np.where(old, 0, np.inf))
        edges = Edges.joined(edges, connect(search.among(old) if len(new) else search, pieces_of(edges, old), known))
    if len(new):
        edges = _extend(search, edges, lists or _guessed(edges, old), old, new, changed)
    if around and lists:
        around = around._replace(lists=lists, index=search.index, changed=changed)
    return edges.renumbered(search.order), around


def _over_slots(points: Points, around: Surroundings) -> tuple[Resumed, np.ndarray]:
    """Give the new points their slots, near ones together. Returns a search of the slots, and the new ones."""
    slots, used = around.slots, len(around.lists.floors)
    fresh = np.flatnonzero(slots == NONE)
    if len(fresh) and around.algorithm == "kd":
        fresh = fresh.take(kdtree.build(points.subset(fresh))[1])
    slots[fresh] = new = np.arange(used, used + len(fresh), dtype=np.int32)
    order = np.full(used + len(fresh), NONE, np.int32)
    order[slots] = np.arange(len(slots), dtype=np.int32)
    return resume(points.subset(order), order, around.algorithm, around.index), new


def _afresh(points: Points, number: np.ndarray) -> tuple[Resumed, np.ndarray, np.ndarray]:
    """Without surroundings: a search, each earlier point's place in it, and the new places."""
    laid_out, order, index = points, np.arange(len(points.rows), dtype=np.int32), None
    if (algorithm := cheaper(points)) == "kd":
        built = KdSearch.of(points)
        laid_out, order, index = built.laid_out, built.order, built.index
    place, new = np.full(len(order) + 1, NONE, np.int32), np.ones(len(order) + 1, np.bool_)
    place[order] = np.arange(len(order), dtype=np.int32)
    new[number] = False
    return resume(laid_out, order, algorithm, index), place.take(number), np.sort(place[:-1][new[:-1]])


def _replaced(edges: Edges, positions: np.ndarray, others: Edges) -> Edges:
    """Put other edges in the ascending `positions`, in place. More go to the end, and gaps are filled from there."""
    count, taken = len(edges.first) + len(others.first) - len(positions), min(len(positions), len(others.first))
    gaps = positions[taken:]
    last = np.setdiff1d(np.arange(count, len(edges.first)), gaps, assume_unique=True)
    for ours, theirs in zip(edges, others, strict=True):
        ours[positions[:taken]] = theirs[:taken]
        ours[gaps[: len(last)]] = ours[last]
    return edges.subset(slice(count)) if len(gaps) else Edges.joined(edges, others.subset(slice(taken, None)))


def _guessed(edges: Edges, old: np.ndarray) -> Lists:
    """Short empty lists, for new points alone to enter. Any floor is right for that; these spare most a search."""
    places, floors = np.arange(len(old), dtype=np.int32), np.where(old, 0, np.inf)
    floors[edges.second] = floors[edges.first] = 4 * edges.squares
    return Lists(np.column_stack([places] * 3), floors)


def _extend(
    search: Resumed, edges: Edges, lists: Lists, old: np.ndarray, new: np.ndarray, changed: np.ndarray
) -> Edges:
    """Add the new points. A pair of old points that wasn't an edge is still the longest of a cycle, so it stays out."""
    seats, width = np.where(old, np.int32(OLD), np.int32(GONE)), lists.places.shape[1]
    seats[new], changed[new] = np.arange(len(new)), True
    values = np.full((len(new), width), np.inf)
    search.meet(Ranking(*lists, changed, seats, values, np.empty(width), search.laid_out, search.order))
    own = np.flatnonzero(changed).astype(np.int32)
    first, second = np.repeat(own, width), lists.places.take(own, axis=0).ravel()
    fresh = np.flatnonzero((first != second) & ~(old.take(first) & old.take(second)))
    listed = Edges(first[fresh], second[fresh], squares(search.laid_out, first[fresh], second[fresh]))
    threats = lists.floors.copy()
    np.minimum.at(threats, listed.first, listed.squares)
    pieces = settle(edges, threats, seats != GONE)
    unsettled = np.flatnonzero(pieces.take(edges.first) != pieces.take(edges.second))
    newcomers = functools.cache(lambda: search.among(seats >= 0))

    def query(queries: np.ndarray, bounds: np.ndarray, width: int, rules: Rules) -> Lists:
        found = Lists.blank(len(queries), width)
        for among, chosen in (newcomers, old[queries]), (lambda: search, ~old[queries]):
            if chosen.any():
                found.places[chosen], found.floors[chosen] = among().query(queries[chosen], bounds, width, rules)
        return found

    rules, known = Rules.others(0)._replace(component=pieces), Edges.joined(edges.subset(unsettled), listed)
    return _replaced(
        edges, unsettled, boruvka(search.laid_out, search.order, Lists.none(lists.floors), rules, query, known)
    )
