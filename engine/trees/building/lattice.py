"""A shortcut for points that fill an integer lattice, where ties would defeat the pruning of a search.

Kruskal's algorithm takes the pairs at squared distance 1 first, then 2, then 3. Those are steps of ±1 along one, two
or three axes, and with the points in lexicographic order they can be tried in the order of edges, with no search.
"""

import functools
import itertools
import math
from typing import Any

import numpy as np

from crossedge.trees.building.boruvka import Edges
from crossedge.trees.building.pieces import join
from crossedge.trees.compiled import U, kernel
from crossedge.trees.lanes import lowest_bit, pick
from crossedge.trees.points import Points

SPARSEST = 64  # lattice sites for each point, beyond which few are adjacent
MAX_STEPS = 400  # of one length; trying more costs as much as a search
PLENTY = 0.97  # with this share of the tree, longer steps aren't tried
ENOUGH = 0.84  # the share of the tree that steps must supply; the rest is searched for without lists


def short_edges(points: Points) -> tuple[Edges, float] | None:
    """The tree's shortest edges and a lower bound on the others, if the points are integers and it finds most edges."""
    count, dimension = len(points.rows), points.data.shape[1]
    some = points.data[points.rows[:: count // 64 + 1]]
    if dimension > 30 or len(points.penalties) or (some != some.round()).any():
        return None
    ends = np.empty((2, dimension))
    if not _integer_ends(points.data, ends) or math.prod((ends[1] - ends[0] + 1).tolist()) > SPARSEST * count:
        return None
    spans = (ends[1] - ends[0]).astype(np.int64) + 1
    strides, holders = np.append(np.cumprod(spans[:0:-1])[::-1], 1), np.zeros(spans.prod(), np.int32)
    sites = np.empty((count, 2), np.int64)
    _locate(points, ends, strides, sites, holders)
    edges, parent, taken, squared_length = Edges.blank(count), np.arange(count, dtype=np.int32), 0, 1
    while squared_length <= min(3, dimension) and taken < PLENTY * count:
        if math.comb(dimension, squared_length) << (squared_length - 1) > MAX_STEPS:
            break
        steps, needs = _steps(dimension, squared_length)
        taken = _walk(sites, holders, steps @ strides, needs, parent, edges, taken, squared_length)
        squared_length += 1
    return (edges.subset(slice(taken)), float(squared_length)) if taken >= ENOUGH * count else None


@functools.cache
def _steps(dimension: int, squared_length: int) -> tuple[np.ndarray, np.ndarray]:
    """The steps of one length that lead to a later site, in order, and the room that each needs, as in `_locate`."""
    choices = itertools.combinations(range(dimension), squared_length)
    moves: Any = itertools.product(choices, *[(-1, 1)] * (squared_length - 1))
    steps = np.unique([np.bincount(axes, [1, *signs], dimension) for axes, *signs in moves], axis=0).astype(np.int64)
    return steps, np.hstack([steps > 0, steps < 0]) @ (1 << np.arange(2 * dimension))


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
def _locate(points: Points, ends: np.ndarray, strides: np.ndarray, sites: np.ndarray, holders: np.ndarray) -> None:
    """Note each point's site, and as bits the axes on which it has room to go up, then down; and each site's point.

    Steps lead only to later points, never to point 0, so 0 can mark an empty site.
    """
    for point in range(len(sites)):
        site, room, row = 0, 0, U(points.rows[point])
        for axis in range(len(strides)):
            value = points.data[row, axis]
            site += int(value - ends[0, axis]) * strides[axis]
            room |= (value < ends[1, axis]) << axis | (value > ends[0, axis]) << (len(strides) + axis)
        sites[point, 0], sites[point, 1], holders[site] = site, room, point


@kernel
def _walk(
    sites: np.ndarray,
    holders: np.ndarray,
    steps: np.ndarray,
    needs: np.ndarray,
    parent: np.ndarray,
    edges: Edges,
    taken: int,
    squared_length: int,
) -> int:
    """Try every step from every point, and take those that close no cycle; return the new number of edges."""
    for point in range(len(sites)):
        site, room = sites[point, 0], sites[point, 1]
        for first in range(0, len(steps), 63):
            held = 0
            for at in range(U(first), U(min(first + 63, len(steps)))):
                goal = pick(needs[at] & ~room == 0, site + steps[at], sites[0, 0])
                held |= (holders[np.uint64(goal)] != 0) << (np.int64(at) - first)
            while held:
                other = holders[np.uint64(site + steps[U(first + lowest_bit(held))])]
                held &= held - 1
                edges.first[taken], edges.second[taken], edges.squares[taken] = point, other, squared_length
                taken += join(parent, point, other)
    return taken
