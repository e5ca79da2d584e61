"""Carrying a tree over to a changed set of points, exactly."""

import numpy as np

from crossedge.runtime import in_chunks
from crossedge.trees.boruvka import Edges, boruvka
from crossedge.trees.build import Surroundings
from crossedge.trees.choice import choose
from crossedge.trees.compiled import U, kernel
from crossedge.trees.pieces import connect, pieces_of
from crossedge.trees.points import Points, squares
from crossedge.trees.search import NONE, Lists, Rules, Search


def carried(around: Surroundings, number: np.ndarray, count: int) -> Surroundings:
    """The surroundings of `count` points, given each earlier point's new number. New points get slots, still empty."""
    slots = np.full(count + 1, NONE, np.int32)  # the spare one takes the points that are gone
    slots[number] = around.slots
    slots, (used, width) = slots[:-1], around.lists.places.shape
    fresh = np.flatnonzero(slots == NONE)
    slots[fresh] = np.arange(used, used + len(fresh))
    blank = Lists(np.repeat(slots[fresh, None], width, 1), np.zeros(len(fresh)))
    lists = Lists(*map(np.concatenate, zip(around.lists, blank, strict=True))) if len(fresh) else around.lists
    return Surroundings(slots, lists, around.algorithm, np.zeros(len(lists.floors), np.bool_))


def update(points: Points, edges: Edges, around: Surroundings | None, number: np.ndarray) -> Edges:
    """Return the tree of `points`, given that of earlier ones and each earlier point's new `number`, or NONE.

    `around` has been `carried`, and is completed in place.
    """
    count = len(points.rows)
    search = choose(points, around.algorithm if around else "auto", whole=False)
    place = np.full(count + 1, NONE, np.int32)
    place[search.order] = np.arange(count, dtype=np.int32)
    moved, old = place.take(number), np.zeros(count + 1, np.bool_)
    old[moved] = True
    edges, old = edges.renumbered(moved), old[:-1]
    slotted = around and _Slotted(around, search.order)
    if (moved == NONE).any():
        edges = edges.subset((edges.first != NONE) & (edges.second != NONE))
        edges = Edges.joined(edges, _reconnect(search, edges, slotted, old))
    if not old.all():
        edges = _extend(search, edges, slotted, old)
    return edges.renumbered(search.order)


class _Slotted:
    """Surroundings, read and written by place."""

    def __init__(self, around: Surroundings, order: np.ndarray) -> None:
        self.lists, self.changed, self.slot = around.lists, around.changed, around.slots.take(order)
        self.place = np.full(len(self.lists.floors), NONE, np.int32)
        self.place[self.slot] = np.arange(len(order), dtype=np.int32)

    def read(self, places: np.ndarray) -> Lists:
        out = Lists.blank(len(places), self.lists.places.shape[1])
        in_chunks(lambda a, b: _by_place(self.lists, self.slot, self.place, places, out, a, b), len(places), 2**16)
        return out

    def write(self, places: np.ndarray, lists: Lists) -> None:
        slots = self.slot.take(places)
        self.lists.places[slots], self.lists.floors[slots] = self.slot.take(lists.places), lists.floors
        self.changed[slots] = True


@kernel
def _by_place(
    lists: Lists, slot: np.ndarray, place: np.ndarray, wanted: np.ndarray, out: Lists, start: int, stop: int
) -> None:
    for at in range(start, stop):
        own = U(slot[U(wanted[at])])
        out.floors[at] = lists.floors[own]
        for rank in range(out.places.shape[1]):
            other = place[U(lists.places[own, rank])]
            out.places[at, rank] = wanted[at] if other == NONE else other


def _reconnect(search: Search, edges: Edges, slotted: _Slotted | None, old: np.ndarray) -> Edges:
    """Join the pieces that removals left. An edge that survives is still the least across some cut, so it stays."""
    lists = slotted.read(np.arange(len(old), dtype=np.int32)) if slotted else Lists.none(np.zeros(len(old)))
    # New points are nobody's target yet. They ride along in piece 0, with a floor that keeps them from searching.
    lists.floors[~old] = np.inf
    among = search if old.all() else search.among(np.flatnonzero(old).astype(np.int32))
    return connect(among, pieces_of(edges, old), lists)


def _extend(search: Search, edges: Edges, slotted: _Slotted | None, old: np.ndarray) -> Edges:
    """Add the new points. A pair of old points that wasn't an edge is still the longest of a cycle, so it stays out."""
    count, points = len(old), search.laid_out
    olds, news = (np.flatnonzero(mask).astype(np.int32) for mask in (old, ~old))
    newcomers, rules = search.among(news), Rules.others(count)
    if slotted:
        radii = slotted.lists.floors.take(slotted.slot)
    else:  # any radius is right; this one spares most points a second search
        radii = np.zeros(count)
        radii[edges.second] = radii[edges.first] = 4 * edges.squares
    radii[news] = np.inf
    of_new = search.query(news, radii, slotted.lists.places.shape[1] if slotted else search.width, rules)
    of_old = newcomers.query(olds, radii, 2, rules)
    floors = np.empty(count)
    floors[news], floors[olds] = of_new.floors, of_old.floors
    touched = of_old.places[:, 0] != olds
    olds, of_old = olds[touched], Lists(of_old.places[touched], of_old.floors[touched])
    listed = [edges]
    for queries, found in (news, of_new), (olds, of_old):
        at, rank = np.nonzero(found.places != queries[:, None])
        first, second = queries[at], found.places[at, rank]
        listed.append(Edges(first, second, squares(points, first, second)))
    if slotted:
        slotted.write(news, of_new)
        slotted.write(olds, _merged(search, olds, slotted.read(olds), of_old))

    def query(queries: np.ndarray, bounds: np.ndarray, width: int, rules: Rules) -> Lists:
        found = Lists.blank(len(queries), width)
        for among, chosen in (newcomers, old[queries]), (search, ~old[queries]):
            if chosen.any():
                found.places[chosen], found.floors[chosen] = among.query(queries[chosen], bounds, width, rules)
        return found

    return boruvka(points, search.order, Lists.none(floors), rules, query, Edges.joined(*listed))


def _merged(search: Search, queries: np.ndarray, held: Lists, found: Lists) -> Lists:
    """Lists of the old width from both. Only points nearer than every floor stay, so no tie is left to break."""
    pool, own, width = np.hstack([held.places, found.places]), queries[:, None], held.places.shape[1]
    values = squares(search.laid_out, np.repeat(queries, pool.shape[1]), pool.ravel()).reshape(pool.shape)
    values[pool == own] = np.inf
    nearest = np.lexsort((search.order.take(pool), values))
    pool, values = np.take_along_axis(pool, nearest, 1), np.take_along_axis(values, nearest, 1)
    floors = np.minimum(np.minimum(held.floors, found.floors), values[:, width])
    return Lists(np.where(values[:, :width] < floors[:, None], pool[:, :width], own), floors)
