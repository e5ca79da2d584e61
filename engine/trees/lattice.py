"""A head start for points that crowd an integer lattice, where ties would defeat the pruning of a search.

No two such points are nearer than 1, so Kruskal's algorithm takes the pairs at distance 1 first. With the points in
lexicographic order, those pairs can be walked in the order of edges, with no search.
"""

import math

import numpy as np

from crossedge.trees.boruvka import Edges
from crossedge.trees.compiled import kernel
from crossedge.trees.pieces import join
from crossedge.trees.points import Points

SPARSEST = 500  # lattice sites for each point, beyond which few are adjacent
ENOUGH = 0.84  # the share of the tree that unit edges must supply; the rest is searched for without lists


def unit_edges(points: Points) -> Edges | None:
    """The tree's edges of length 1, if the points are integers and those edges are most of the tree."""
    count, dimension = len(points.rows), points.data.shape[1]
    some = points.data[points.rows[:: count // 64 + 1]]
    if dimension > 30 or (some != some.round()).any():
        return None
    ends = np.empty((2, dimension))
    if not _integer_ends(points.data, ends) or math.prod((ends[1] - ends[0] + 1).tolist()) > SPARSEST * count:
        return None
    spans = (ends[1] - ends[0]).astype(np.int64) + 2  # one spare site, so that no step wraps into the next row
    if math.prod(spans.tolist()) >= 2**62:
        return None
    strides, edges = np.append(np.cumprod(spans[:0:-1])[::-1], 1), Edges.blank(count)
    scratch = np.empty(count + 1, np.int64), np.zeros(dimension, np.int64), np.arange(count, dtype=np.int32)
    taken = _walk(points, ends[0], strides, *scratch, edges)
    return edges.subset(slice(taken)) if taken >= ENOUGH * count else None


@kernel
def _integer_ends(data: np.ndarray, ends: np.ndarray) -> bool:
    """Find each column's least and greatest value; return whether all the values are integers."""
    whole = True
    for axis in range(data.shape[1]):
        ends[0, axis] = ends[1, axis] = data[0, axis]
    for row in range(len(data)):
        for axis in range(data.shape[1]):
            value = data[row, axis]
            ends[0, axis], ends[1, axis] = min(ends[0, axis], value), max(ends[1, axis], value)
            whole &= value == np.floor(value)
    return whole


@kernel
def _walk(
    points: Points,
    origin: np.ndarray,
    strides: np.ndarray,
    sites: np.ndarray,
    cursors: np.ndarray,
    parent: np.ndarray,
    edges: Edges,
) -> int:
    """Number the sites in lexicographic order; a cursor for each axis then follows the site one step along it."""
    count, taken = len(points.rows), 0
    for point in range(count):
        site, row = 0, np.uint32(points.rows[point])
        for axis in range(len(strides)):
            site += int(points.data[row, axis] - origin[axis]) * strides[axis]
        sites[point] = site
    sites[count] = 2**63 - 1
    for point in range(count):
        for axis in range(len(strides) - 1, -1, -1):
            other, wanted = cursors[axis], sites[point] + strides[axis]
            while sites[other] < wanted:
                other += 1
            cursors[axis] = other
            if sites[other] == wanted and join(parent, point, other):
                edges.first[taken], edges.second[taken], edges.squares[taken] = point, other, 1.0
                taken += 1
    return taken
