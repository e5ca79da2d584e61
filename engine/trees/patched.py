"""A search of changed points that uses an earlier k-d tree, and a small one of the points that it lacks."""

import numpy as np

from crossedge.trees import kdsweep
from crossedge.trees.kdsearch import Index, KdSearch
from crossedge.trees.points import Points
from crossedge.trees.ranking import Ranking
from crossedge.trees.search import Lists, Rules

MOST_PATCHED = 1 / 8  # an index serves while the points that it lacks, or holds in vain, are at most this share of it


class PatchedSearch:
    def __init__(self, laid_out: Points, order: np.ndarray, index: Index | None, wanted: np.ndarray) -> None:
        self.laid_out, self.order, self.parts, count = laid_out, order, [], int(np.count_nonzero(wanted))
        if index and index.tree.columns.dtype == laid_out.data.dtype and 2 * count > len(index.places):
            shown, lacking = wanted.take(index.places), wanted.copy()
            lacking[index.places] = False
            missing = np.flatnonzero(lacking)
            if len(shown) - count + 2 * len(missing) <= MOST_PATCHED * len(shown):
                self.parts = [KdSearch(laid_out, order, index, shown)]
                wanted, count = lacking, len(missing)
        if count:
            self.parts.append(KdSearch(laid_out, order, Index.of(laid_out, np.flatnonzero(wanted))))
        self.index = self.parts[0].index

    def among(self, wanted: np.ndarray) -> "PatchedSearch":
        return PatchedSearch(self.laid_out, self.order, self.index, wanted)

    def meet(self, ranking: Ranking) -> None:
        kdsweep.meet([(part.index.tree, part.places) for part in self.parts], ranking)

    def query(self, queries: np.ndarray, bounds: np.ndarray, width: int, rules: Rules) -> Lists:
        """For a width of 1, where a list's floor is the distance of its point if it has one."""
        first, *others = (part.query(queries, bounds, width, rules) for part in self.parts)
        for other in others:
            ours, theirs = (
                np.where(one.places[:, 0] == queries, len(self.order), self.order.take(one.places[:, 0]))
                for one in (first, other)
            )
            nearer = (other.floors < first.floors) | ((other.floors == first.floors) & (theirs < ours))
            first.places[nearer], first.floors[nearer] = other.places[nearer], other.floors[nearer]
        return first
