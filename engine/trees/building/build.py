"""Building the tree of distinct points, and the further edge-disjoint trees of a k-MST."""

import numpy as np

from crossedge.trees.building.boruvka import Edges, boruvka
from crossedge.trees.building.choice import choose
from crossedge.trees.building.lattice import short_edges
from crossedge.trees.building.pieces import connect, pieces_of
from crossedge.trees.building.prim import prim
from crossedge.trees.compiled import kernel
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
    lists = search.neighbours(search.width + 2 * min(layers - 1, 12))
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
        taken = Edges.joined(*forests)
        allowed = allowed._replace(starts=np.zeros(count + 2, np.int64), barred=np.empty(2 * len(taken[0]), np.int32))
        _bar(taken, len(forests[-1].first), lists, allowed)
        forests.append(boruvka(search.laid_out, search.order, lists, allowed, search.query))
    return [forest.renumbered(search.order) for forest in forests], kept


@kernel
def _bar(edges: Edges, latest: int, lists: Neighbours, allowed: Eligibility) -> None:
    """Index the edges taken so far by both ends, and strike the latest ones from the lists."""
    starts, count = allowed.starts, len(edges.first)
    for at in range(count):
        starts[edges.first[at] + 2] += 1
        starts[edges.second[at] + 2] += 1
    for place in range(2, len(starts)):
        starts[place] += starts[place - 1]
    for at in range(count):
        for place, other in ((edges.first[at], edges.second[at]), (edges.second[at], edges.first[at])):
            allowed.barred[starts[place + 1]] = other
            starts[place + 1] += 1
            if at >= count - latest:
                for rank in range(lists.places.shape[1]):
                    if lists.places[place, rank] == other:
                        lists.places[place, rank] = place
