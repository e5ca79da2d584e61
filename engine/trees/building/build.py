"""Building the tree of distinct points, and the further edge-disjoint trees of a k-MST."""

import numpy as np

from crossedge.runtime import parallel
from crossedge.trees.building.boruvka import Edges, boruvka
from crossedge.trees.building.choice import choose
from crossedge.trees.building.lattice import short_edges
from crossedge.trees.building.pieces import connect, pieces_of
from crossedge.trees.building.prim import prim
from crossedge.trees.compiled import U, kernel
from crossedge.trees.points import Points, squared_distances
from crossedge.trees.searching.neighbour_cache import MAX_UNSTORED_COLUMNS, NeighbourCache
from crossedge.trees.searching.search import Eligibility, Neighbours

FEW = 1e7  # steps of Prim's algorithm that take as long as the fixed costs of a search


def build(
    points: Points, layers: int = 1, algorithm: str = "auto", keep: bool = False
) -> tuple[list[Edges], NeighbourCache | None]:
    """Return the edges of each layer: the minimum spanning forest of the pairs that no earlier layer took.

    With `keep`, also return the points' neighbour cache, unless it isn't storable and a short cut applies.
    """
    count, dimension = len(points.rows), points.data.shape[1]
    if count < 2:
        return [Edges.blank(0)] * layers, None
    storable = keep and dimension > MAX_UNSTORED_COLUMNS
    short_cuts = algorithm == "auto" and layers == 1 and not storable
    if algorithm == "prim" or (short_cuts and count**2 * (dimension + 3) < FEW):
        return [prim(points)], None
    if short_cuts and (start := short_edges(points)):
        steps, lower_bound = start
        if len(steps.first) == count - 1:
            return [steps], None
        search = choose(points, "kd")
        pieces = pieces_of(steps, np.ones(count, np.bool_))[search.order]
        rest = connect(search, pieces, Neighbours.none(np.full(count, lower_bound)))
        return [Edges.joined(steps, rest.renumbered(search.order))], None
    search = choose(points, algorithm)
    lists = search.neighbours(search.width + min((3 * layers - 2) // 2, 24))
    kept = None
    if keep:
        own = np.arange(count, dtype=np.int32)
        kept = NeighbourCache(np.empty_like(own), lists, search.name, storable, search.index)
        kept.slots[search.order] = own
        if layers > 1:  # these lists are longer, and are about to be struck out
            cut = lists.places[:, search.width]
            lower_bounds = np.where(cut == own, lists.lower_bounds, squared_distances(search.laid_out, own, cut))
            kept = kept._replace(lists=Neighbours(lists.places[:, : search.width].copy(), lower_bounds))
    allowed = Eligibility.others(count)
    forests = [boruvka(search.laid_out, search.order, lists, allowed, search.query)]
    while len(forests) < layers:
        allowed = _without(forests[-1], lists, allowed)
        forests.append(boruvka(search.laid_out, search.order, lists, allowed, search.query))
    return [forest.renumbered(search.order) for forest in forests], kept


def _without(edges: Edges, lists: Neighbours, earlier: Eligibility) -> Eligibility:
    """Bar a layer's edges as well as the earlier ones, and strike them from the lists."""
    count = len(lists.places)
    barred = np.empty(len(earlier.barred) + 2 * len(edges.first), np.int32)
    allowed = earlier._replace(starts=np.zeros(count + 1, np.int64), barred=barred)
    parallel(lambda task: task(), [lambda: _bar(edges, earlier, allowed), lambda: _strike(edges, lists.places)])
    return allowed


@kernel
def _bar(edges: Edges, earlier: Eligibility, allowed: Eligibility) -> None:
    """A place's new partners follow its earlier ones. Its entry in `starts` counts them, and then points to them."""
    starts, barred, end = allowed.starts, allowed.barred, 0
    for at in range(len(edges.first)):
        starts[U(edges.first[at] + 1)] += 1
        starts[U(edges.second[at] + 1)] += 1
    for place in range(len(starts) - 1):
        if len(earlier.starts):
            for at in range(U(earlier.starts[place]), U(earlier.starts[place + 1])):
                barred[U(end)] = earlier.barred[at]
                end += 1
        starts[place + 1], end = end, end + starts[place + 1]
    for at in range(len(edges.first)):
        for place, other in ((edges.first[at], edges.second[at]), (edges.second[at], edges.first[at])):
            barred[U(starts[U(place + 1)])] = other
            starts[U(place + 1)] += 1


@kernel
def _strike(edges: Edges, places: np.ndarray) -> None:
    for at in range(len(edges.first)):
        for place, other in ((edges.first[at], edges.second[at]), (edges.second[at], edges.first[at])):
            for rank in range(places.shape[1]):
                if places[U(place), rank] == other:
                    places[U(place), rank] = place
                    break
