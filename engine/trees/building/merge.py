"""One tree from many workers.

An edge of the tree is also an edge of the tree of any subset that holds both its ends. So if every pair of points
shares some group, the tree lies within the union of the groups' trees.

The points are dealt into q² blocks, seen as the plane of integers modulo a prime q, and each of the plane's q² + q
lines is a group. Any two blocks lie on exactly one line, so a search that looks at all pairs does 1 + 1/q times the
work of one build, where a group for each pair of blocks would do twice that work. A group holds 1/q of the points.
"""

import itertools
import math

import numpy as np

from crossedge.runtime import Executor
from crossedge.trees.building.boruvka import Edges, boruvka
from crossedge.trees.building.build import build
from crossedge.trees.points import Points
from crossedge.trees.searching.search import Eligibility, Neighbours

GROUP_BYTES = 2**30  # the most that one worker is sent at a time
SLOPES = 12  # between merges; the lines of each slope bring about as many edges as there are points


def plane_order(workers: int, size: int) -> int:
    """The least prime from 5 that gives each worker a few groups, and each group a modest share of `size` bytes."""
    primes = (q for q in itertools.count(5) if all(q % factor for factor in range(2, math.isqrt(q) + 1)))
    return next(q for q in primes if q * q + q >= 4 * workers and size / q <= GROUP_BYTES)


def build_in_groups(points: Points, executor: Executor) -> Edges:
    count = len(points.rows)
    q = plane_order(executor.workers, count * points.data[0].nbytes)
    x, y = divmod(np.arange(count) % (q * q), q)
    known = Edges.blank(0)

    def copied(group: np.ndarray) -> Points:
        return points.holding(points.data[points.rows[group]])

    for first in range(0, q + 1, SLOPES):
        intercepts = [x if slope == q else (y - slope * x) % q for slope in range(first, min(first + SLOPES, q + 1))]
        groups = [np.flatnonzero(line == at).astype(np.int32) for line in intercepts for at in range(q)]
        trees = executor.map(_tree_of, groups, "Building groups' trees", copied)
        known = spanning(points, Edges.joined(known, *map(Edges.renumbered, trees, groups, strict=True)))
    return known


def _tree_of(points: Points) -> Edges:
    """Arrays arrive at a worker read-only or not, and each mix would be compiled anew."""
    return build(points._replace(penalties=points.penalties.copy()).holding(points.data))[0][0]


def spanning(points: Points, candidates: Edges) -> Edges:
    """The minimum spanning forest of a sparse set of edges, with ties broken as everywhere else."""
    allowed, nothing = Eligibility.others(len(points.rows)), Neighbours.none(np.full(len(points.rows), np.inf))
    return boruvka(points, allowed.component, nothing, allowed, lambda *_: nothing, candidates)
