"""From a matrix to its tree by the cheapest exact way: reuse, update or build."""

from typing import NamedTuple

import numpy as np

from crossedge.runtime import executor
from crossedge.trees.building.boruvka import Edges
from crossedge.trees.building.build import build
from crossedge.trees.building.choice import LOW, forecast
from crossedge.trees.building.merge import build_in_groups
from crossedge.trees.digests import match, row_digests
from crossedge.trees.limits import check_memory, check_time
from crossedge.trees.points import Points, distinct
from crossedge.trees.searching.neighbour_cache import NeighbourCache
from crossedge.trees.searching.search import NONE
from crossedge.trees.tree import Coded, Tree, Work, gather
from crossedge.trees.updating.update import update

MAX_CHANGE = 0.25  # an update pays while the points added and removed are at most this share of the earlier ones
MAX_REMOVED = 0.7  # or while none is added, neighbour lists are stored, and at most this share is removed
MAX_ADDED_BY_COLUMN = 0.035  # an update also requires added points / earlier points <= this × the number of columns
FEW_ADDED = 5000  # up to this many added points, that last limit is ignored


class UpdatableTree(NamedTuple):
    """A tree with what a later update needs."""

    tree: Tree
    digests: np.ndarray  # of each point
    cache: NeighbourCache | None
    work: Work = "reused"
    keys: np.ndarray | None = None  # of the axes and levels

    def as_stored(self) -> UpdatableTree:
        """The same tree, without the cached data that is kept only in memory."""
        return self._replace(cache=self.cache._replace(index=None) if self.cache and self.cache.storable else None)


def tree_of(rows: Coded | np.ndarray, layers: int = 1, algorithm: str = "auto") -> Tree:
    """Build the tree of some rows."""
    count, dimension = Coded.of(rows).matrix.shape
    check_memory(count, dimension, copies=2)
    points, point = distinct(rows)
    return Tree.of(point, _build(points, layers, algorithm, keep=False)[0])


def update_or_build(
    rows: Coded | np.ndarray, base: UpdatableTree | None, layers: int = 1, keep: bool = True
) -> UpdatableTree:
    """The same tree as `tree_of` gives, starting from the tree of other rows in the same space where that pays.

    Without `keep`, a tree that is built comes without a neighbour cache. Levels may have come or gone, and so may
    axes on which the earlier points are zero, since that changes no distance and no order among them.
    """
    points, point = distinct(coded := Coded.of(rows))
    by_row, keys = row_digests(coded.holding(points.data)), coded.keys
    digests = gather(by_row, points.rows)
    if base:
        if base.cache and not np.array_equal(base.keys, keys):  # type: ignore[arg-type]
            base = base._replace(cache=base.cache._replace(index=None))  # that k-d tree has other axes
        rows_before = base.tree.first_rows
        in_place = len(point) >= len(base.tree.point) and np.array_equal(gather(by_row, rows_before), base.digests)
        number = gather(point, rows_before) if in_place else match(base.digests, digests)  # in place after an append
        del by_row
        removed = np.count_nonzero(number == NONE)
        added = len(digests) - len(number) + removed
        earlier = Edges(base.tree.first, base.tree.second, base.tree.squares)
        same = not added and not removed and len(base.tree.sizes) >= layers
        # Once the slots of removed points outnumber the others, a build clears them away.
        worn = base.cache and added and len(base.cache.lists.lower_bounds) + added > 2 * len(digests)
        few = added + removed <= MAX_CHANGE * len(number) and not worn
        few = few and added <= max(FEW_ADDED, MAX_ADDED_BY_COLUMN * points.data.shape[1] * len(number))
        thinned = base.cache and base.cache.storable and not added and removed <= MAX_REMOVED * len(number)
        if same:
            tree = Tree(point, *earlier.renumbered(number), base.tree.sizes)
            cache = base.cache and base.cache.renumbered(number, len(digests))
            return UpdatableTree(
                tree, digests, cache, "reused" if len(point) == len(base.tree.point) else "updated", keys
            )
        if layers == 1 and (few or thinned):
            edges, cache = update(points, earlier.subset(slice(base.tree.sizes[0])), base.cache, number)
            return UpdatableTree(Tree.of(point, [edges]), digests, cache, "updated", keys)
    forests, cache = _build(points, layers, "auto", keep)
    return UpdatableTree(Tree.of(point, forests), digests, cache, "built", keys)


def cost(points: Points) -> float:
    """A forecast of a build's core-seconds."""
    count, dimension = len(points.rows), points.data.shape[1]
    return count * 1e-6 * dimension if dimension <= LOW or count < 1000 else min(forecast(points).values())


def _build(points: Points, layers: int, algorithm: str, keep: bool) -> tuple[list[Edges], NeighbourCache | None]:
    count, dimension = len(points.rows), points.data.shape[1]
    if count * count * (dimension + 16) > 1e13:  # anything less takes minutes at worst
        check_time(cost(points), f"A tree of {count:,} points × {dimension:,} columns")
    if layers == 1 and count >= 1000 and executor().remote:
        return [build_in_groups(points, executor())], None
    return build(points, layers, algorithm, keep)
