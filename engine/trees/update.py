"""Carrying a tree over to a changed set of points, exactly."""

import functools

import numpy as np

from crossedge.trees import kdtree
from crossedge.trees.boruvka import Edges, boruvka
from crossedge.trees.choice import choose, resume
from crossedge.trees.pieces import connect, pieces_of
from crossedge.trees.points import Points
from crossedge.trees.ranking import Ranking
from crossedge.trees.search import NONE, Lists, Rules, Search
from crossedge.trees.surroundings import Surroundings


def update(
    points: Points, edges: Edges, around: Surroundings | None, number: np.ndarray
) -> tuple[Edges, Surroundings | None]:
    """Return the tree of `points`, given that of earlier ones and each earlier point's new `number`, or NONE."""
    count = len(points.rows)
    if around:
        moved = np.where(number == NONE, np.int32(NONE), around.slots)
        around = around.renumbered(number, count)
        search = _over_slots(points, around)
    else:
        search = choose(points, whole=False)
        place = np.full(count + 1, NONE, np.int32)
        place[search.order] = np.arange(count, dtype=np.int32)
        moved = place.take(number)
    old = np.zeros(len(search.order) + 1, np.bool_)
    old[moved] = True
    edges, old, new = edges.renumbered(moved), old[:-1], (search.order != NONE) & ~old[:-1]
    lists, changed = around and around.lists_among(old), np.zeros(len(old), np.bool_)
    if (moved == NONE).any():
        # An edge that survives is still the least across some cut, so it stays. New points are nobody's target yet.
        edges = edges.subset((edges.first != NONE) & (edges.second != NONE))
        known = lists or Lists.none(np.where(old, 0, np.inf))
        edges = Edges.joined(edges, connect(search.among(old) if new.any() else search, pieces_of(edges, old), known))
    if new.any():
        places, floors = lists or _guessed(edges, old, search.width)
        ranking = Ranking(places, floors, np.empty(places.shape), changed, old, search.laid_out, search.order)
        edges = _extend(search, edges, ranking, new)
    if around and lists:
        around = around._replace(lists=lists, index=search.index, changed=changed)
    return edges.renumbered(search.order), around


def _over_slots(points: Points, around: Surroundings) -> Search:
    """Give the new points their slots, near ones together, and prepare a search whose places are the slots."""
    slots, used = around.slots, len(around.lists.floors)
    fresh = np.flatnonzero(slots == NONE)
    if len(fresh) and around.algorithm == "kd":
        fresh = fresh.take(kdtree.build(points.subset(fresh))[1])
    slots[fresh] = np.arange(used, used + len(fresh))
    order = np.full(used + len(fresh), NONE, np.int32)
    order[slots] = np.arange(len(slots), dtype=np.int32)
    return resume(points, order, around.algorithm, around.index)


def _guessed(edges: Edges, old: np.ndarray, width: int) -> Lists:
    """Empty lists, for new points alone to enter. Any floor is right for that; these spare most a second search."""
    floors = np.where(old, 0, np.inf)
    floors[edges.second] = floors[edges.first] = 4 * edges.squares
    return Lists(np.repeat(np.arange(len(old), dtype=np.int32)[:, None], width, 1), floors)


def _extend(search: Search, edges: Edges, ranking: Ranking, new: np.ndarray) -> Edges:
    """Add the new points. A pair of old points that wasn't an edge is still the longest of a cycle, so it stays out."""
    search.meet(ranking)
    changed = np.flatnonzero(ranking.changed).astype(np.int32)
    places, own = ranking.places[changed], changed[:, None]
    at, rank = np.nonzero((places != own) & (new.take(places) | new.take(own)))
    listed = Edges(changed[at], places[at, rank], ranking.squares[changed[at], rank])
    newcomers = functools.cache(lambda: search.among(new))

    def query(queries: np.ndarray, bounds: np.ndarray, width: int, rules: Rules) -> Lists:
        found = Lists.blank(len(queries), width)
        for among, chosen in (newcomers, ~new[queries]), (lambda: search, new[queries]):
            if chosen.any():
                found.places[chosen], found.floors[chosen] = among().query(queries[chosen], bounds, width, rules)
        return found

    rules = Rules.others(0)._replace(component=pieces_of(Edges.blank(0), ranking.old | new))
    return boruvka(search.laid_out, search.order, Lists.none(ranking.floors), rules, query, Edges.joined(edges, listed))
