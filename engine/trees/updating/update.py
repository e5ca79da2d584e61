"""Carrying a tree over to a changed set of points, exactly."""

import functools

import numpy as np

from crossedge.trees.building.boruvka import Edges, boruvka
from crossedge.trees.building.choice import cheaper
from crossedge.trees.building.pieces import connect, pieces_of
from crossedge.trees.points import Points, squared_distances
from crossedge.trees.searching import kdtree
from crossedge.trees.searching.blassearch import BlasSearch
from crossedge.trees.searching.kdsearch import Index, KdSearch
from crossedge.trees.searching.neighbour_cache import NeighbourCache
from crossedge.trees.searching.neighbour_update import GONE, OLD, NeighbourUpdate
from crossedge.trees.searching.search import NONE, Eligibility, Neighbours, UpdateSearch
from crossedge.trees.tree import gather
from crossedge.trees.updating.patched import PatchedSearch
from crossedge.trees.updating.settled import settle


def update(
    points: Points, edges: Edges, cache: NeighbourCache | None, number: np.ndarray
) -> tuple[Edges, NeighbourCache | None]:
    """Return the tree of `points`, given that of earlier ones and each earlier point's new `number`, or NONE.

    Nearly all the edges that stay keep their positions, which makes the changes quick to find.
    """
    if cache:
        has_list = cache.slots < len(cache.lists.lower_bounds)  # a point without one counts as new
        number = np.where(has_list, number, np.int32(NONE))
        moved = np.where(number == NONE, np.int32(NONE), cache.slots)
        cache = cache.renumbered(number, len(points.rows))
        search, new = _over_slots(points, cache)
    else:
        search, moved, new = _without_cache(points, number)
    old, changed = search.order != NONE, np.zeros(len(search.order), np.bool_)
    old[new] = False
    edges = edges.renumbered(moved)._replace(squares=edges.squares.copy())
    lists = cache and cache.lists_among(old)
    if (moved == NONE).any():
        # An edge that survives is still the least across some cut, so it stays. New points are hidden from this search.
        edges = _replaced(edges, np.flatnonzero((edges.first == NONE) | (edges.second == NONE)), Edges.blank(0))
        known = lists or Neighbours.none(np.where(old, 0, np.inf))
        edges = Edges.joined(edges, connect(search.among(old) if len(new) else search, pieces_of(edges, old), known))
    if len(new):
        edges = _extend(search, edges, lists or _empty_lists(edges, old), old, new, changed)
    if cache and lists:
        cache = cache._replace(lists=lists, index=search.index, changed=changed)
    return edges.renumbered(search.order), cache


def _over_slots(points: Points, cache: NeighbourCache) -> tuple[UpdateSearch, np.ndarray]:
    """Give the new points their slots, near ones together. Returns a search of the slots, and the new ones."""
    slots, used = cache.slots, len(cache.lists.lower_bounds)
    fresh = np.flatnonzero(slots == NONE)
    if len(fresh) and cache.algorithm == "kd":
        fresh = fresh.take(kdtree.build(points.subset(fresh))[1])
    slots[fresh] = new = np.arange(used, used + len(fresh), dtype=np.int32)
    order = np.full(used + len(fresh), NONE, np.int32)
    order[slots] = np.arange(len(slots), dtype=np.int32)
    return _search(points.subset(order), order, cache.algorithm, cache.index), new


def _without_cache(points: Points, number: np.ndarray) -> tuple[UpdateSearch, np.ndarray, np.ndarray]:
    """Without a neighbour cache: a search, each earlier point's place in it, and the new places."""
    laid_out, order, index = points, np.arange(len(points.rows), dtype=np.int32), None
    if (algorithm := cheaper(points)) == "kd":
        built = KdSearch.of(points)
        laid_out, order, index = built.laid_out, built.order, built.index
    place, new = np.full(len(order) + 1, NONE, np.int32), np.ones(len(order) + 1, np.bool_)
    place[order] = np.arange(len(order), dtype=np.int32)
    new[number] = False
    return _search(laid_out, order, algorithm, index), gather(place, number), np.sort(place[:-1][new[:-1]])


def _replaced(edges: Edges, positions: np.ndarray, others: Edges) -> Edges:
    """Put other edges in the ascending `positions`, in place. More go to the end, and gaps are filled from there."""
    count, taken = len(edges.first) + len(others.first) - len(positions), min(len(positions), len(others.first))
    gaps = positions[taken:]
    last = np.setdiff1d(np.arange(count, len(edges.first)), gaps, assume_unique=True)
    for ours, theirs in zip(edges, others, strict=True):
        ours[positions[:taken]] = theirs[:taken]
        ours[gaps[: len(last)]] = ours[last]
    return edges.subset(slice(count)) if len(gaps) else Edges.joined(edges, others.subset(slice(taken, None)))


def _empty_lists(edges: Edges, old: np.ndarray) -> Neighbours:
    """Empty lists that only new points will enter. Any lower bound is correct; these save most points a search."""
    places, lower_bounds = np.arange(len(old), dtype=np.int32), np.where(old, 0, np.inf)
    lower_bounds[edges.second] = lower_bounds[edges.first] = 4 * edges.squares
    return Neighbours(np.column_stack([places] * 3), lower_bounds)


def _extend(
    search: UpdateSearch, edges: Edges, lists: Neighbours, old: np.ndarray, new: np.ndarray, changed: np.ndarray
) -> Edges:
    """Add the new points. A pair of old points that wasn't an edge is still the longest of a cycle, so it stays out."""
    status, width = np.where(old, np.int32(OLD), np.int32(GONE)), lists.places.shape[1]
    status[new], changed[new] = np.arange(len(new)), True
    values = np.full((len(new), width), np.inf)
    changes = NeighbourUpdate(*lists, changed, status, values, np.empty(width), search.laid_out, search.order)
    search.add_new_points(changes)
    own = np.flatnonzero(changed).astype(np.int32)
    first, second = np.repeat(own, width), lists.places.take(own, axis=0).ravel()
    fresh = np.flatnonzero((first != second) & ~(old.take(first) & old.take(second)))
    listed = Edges(first[fresh], second[fresh], squared_distances(search.laid_out, first[fresh], second[fresh]))
    shortest_new_edges = lists.lower_bounds.copy()
    np.minimum.at(shortest_new_edges, listed.first, listed.squares)
    pieces = settle(edges, shortest_new_edges, status != GONE)
    unsettled = np.flatnonzero(gather(pieces, edges.first) != gather(pieces, edges.second))
    newcomers = functools.cache(lambda: search.among(status >= 0))

    def query(queries: np.ndarray, cutoffs: np.ndarray, width: int, allowed: Eligibility) -> Neighbours:
        found = Neighbours.blank(len(queries), width)
        for among, chosen in (newcomers, old[queries]), (lambda: search, ~old[queries]):
            if chosen.any():
                part = among().query(queries[chosen], cutoffs, width, allowed)
                found.places[chosen], found.lower_bounds[chosen] = part
        return found

    allowed, known = Eligibility.others(0)._replace(component=pieces), Edges.joined(edges.subset(unsettled), listed)
    found = boruvka(search.laid_out, search.order, Neighbours.none(lists.lower_bounds), allowed, query, known)
    return _replaced(edges, unsettled, found)


def _search(laid_out: Points, order: np.ndarray, algorithm: str, index: Index | None) -> UpdateSearch:
    """Prepare a search whose places are given, from the `index` of an earlier one if there is any."""
    if algorithm == "kd":
        return PatchedSearch(laid_out, order, index, order != NONE)
    return BlasSearch(laid_out, order)
