"""Carrying a tree over to a changed set of points, exactly."""

import numpy as np

from crossedge.trees.boruvka import Edges, boruvka
from crossedge.trees.build import Surroundings
from crossedge.trees.choice import choose
from crossedge.trees.pieces import connect, pieces_of
from crossedge.trees.points import Points, squares
from crossedge.trees.search import NONE, Lists, Rules, Search


def update(
    points: Points, edges: Edges, around: Surroundings | None, number: np.ndarray, algorithm: str = "auto"
) -> tuple[Edges, Surroundings | None]:
    """Return the tree of `points`, given that of earlier ones and each earlier point's new `number`, or NONE."""
    count = len(points.rows)
    search = choose(points, algorithm, whole=False)
    place = np.empty(count, np.int32)
    place[search.order] = np.arange(count, dtype=np.int32)
    moved = np.where(number == NONE, np.int32(NONE), place[number])
    old = np.zeros(count, np.bool_)
    old[moved[moved != NONE]] = True
    edges = edges.renumbered(moved)
    around = around and around.renumbered(moved, count)
    laid_out = points.subset(search.order)
    if (moved == NONE).any():
        edges = edges.subset((edges.first != NONE) & (edges.second != NONE))
        edges = Edges.joined(edges, _reconnect(laid_out, search, edges, around, old))
    if not old.all():
        edges = _extend(laid_out, search, edges, around, old)
    return edges.renumbered(search.order), around and around.renumbered(search.order, count)


def _reconnect(points: Points, search: Search, edges: Edges, around: Surroundings | None, old: np.ndarray) -> Edges:
    """Join the pieces that removals left. An edge that survives is still the least across some cut, so it stays."""
    component = pieces_of(edges, old)
    search = search if old.all() else search.among(np.flatnonzero(old).astype(np.int32))
    if around:
        outside = component.take(around.neighbours) != component[:, None]
        first, slot = np.nonzero(outside & (around.neighbours != NONE))
        second = around.neighbours[first, slot]
        known = Edges(first.astype(np.int32), second, squares(points, first, second))
    else:
        known = Edges.blank(0)
    # New points are nobody's target yet. They ride along in piece 0, with a floor that keeps them from searching.
    floors = np.where(old, around.floors if around else 0.0, np.inf)
    return connect(search, component, floors, known)


def _extend(points: Points, search: Search, edges: Edges, around: Surroundings | None, old: np.ndarray) -> Edges:
    """Add the new points. A pair of old points that wasn't an edge is still the longest of a cycle, so it stays out."""
    count = len(old)
    olds, news = (np.flatnonzero(mask).astype(np.int32) for mask in (old, ~old))
    newcomers, rules = search.among(news), Rules.others(count)
    if around:
        radii = around.floors
    else:  # any radius is right; this one spares most points a second search
        radii = np.zeros(count)
        radii[edges.second] = radii[edges.first] = 4 * edges.squares
    width = around.neighbours.shape[1] if around else search.width
    of_new = search.query(news, np.full(len(news), np.inf), width, rules)
    of_old = newcomers.query(olds, radii[olds], 2, rules)
    floors = np.empty(count)
    floors[news], floors[olds] = of_new.floors, of_old.floors
    listed = [edges]
    for queries, found in (news, of_new), (olds, of_old):
        at, slot = np.nonzero(found.places != NONE)
        listed.append(Edges(queries[at], found.places[at, slot], found.squares[at, slot]))
    if around:
        around.neighbours[news], around.floors[news] = of_new.places, of_new.floors
        around.floors[olds] = np.minimum(radii[olds], of_old.floors)
        _admit(points, around, olds, of_old)

    def query(queries: np.ndarray, bounds: np.ndarray, width: int, rules: Rules) -> Lists:
        found = Lists.blank(len(queries), width)
        for among, chosen in (newcomers, old[queries]), (search, ~old[queries]):
            if chosen.any():
                for whole, part in zip(found, among.query(queries[chosen], bounds[chosen], width, rules), strict=True):
                    whole[chosen] = part
        return found

    return boruvka(search.order, Lists.blank(count, 0)._replace(floors=floors), rules, query, Edges.joined(*listed))


def _admit(points: Points, around: Surroundings, olds: np.ndarray, found: Lists) -> None:
    """Put new points into the lists of the old ones they are near; a floor falls to the nearest point pushed out."""
    touched = found.places[:, 0] != NONE
    places, width = olds[touched], around.neighbours.shape[1]
    held = around.neighbours[places]
    pool = np.hstack([held, found.places[touched]])
    values = np.hstack(
        [squares(points, np.repeat(places, width), held.ravel()).reshape(held.shape), found.squares[touched]]
    )
    values[pool == NONE] = np.inf
    nearest = np.argsort(values, axis=1)
    around.neighbours[places] = np.take_along_axis(pool, nearest[:, :width], axis=1)
    around.floors[places] = np.minimum(around.floors[places], np.take_along_axis(values, nearest, axis=1)[:, width])
