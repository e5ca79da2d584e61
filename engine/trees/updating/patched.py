"""A search of changed points that uses an earlier k-d tree, and a small one of the points that it lacks."""

import numpy as np

from crossedge.trees.points import Points
from crossedge.trees.searching.kdsearch import Index, KdSearch
from crossedge.trees.searching.neighbour_update import NeighbourUpdate
from crossedge.trees.searching.search import Eligibility, Neighbours
from crossedge.trees.updating import kdsweep

MAX_PATCHED = 1 / 8  # a k-d tree is reused while the points added or removed since are at most this share of it


class PatchedSearch:
    def __init__(self, laid_out: Points, order: np.ndarray, index: Index | None, wanted: np.ndarray) -> None:
        self.laid_out, self.order, self.parts, count = laid_out, order, [], int(np.count_nonzero(wanted))
        if index and index.tree.columns.dtype == laid_out.data.dtype and 2 * count > len(index.places):
            shown, lacking = wanted.take(index.places), wanted.copy()
            lacking[index.places] = False
            missing = np.flatnonzero(lacking)
            if len(shown) - count + 2 * len(missing) <= MAX_PATCHED * len(shown):
                self.parts = [KdSearch(laid_out, order, index, shown)]
                wanted, count = lacking, len(missing)
        if count:
            self.parts.append(KdSearch(laid_out, order, Index.of(laid_out, np.flatnonzero(wanted))))
        self.index = self.parts[0].index

    def among(self, wanted: np.ndarray) -> PatchedSearch:
        return PatchedSearch(self.laid_out, self.order, self.index, wanted)

    def add_new_points(self, update: NeighbourUpdate) -> None:
        kdsweep.add_new_points([(part.index.tree, part.places) for part in self.parts], update)

    def query(self, queries: np.ndarray, cutoffs: np.ndarray, width: int, allowed: Eligibility) -> Neighbours:
        """For a width of 1."""
        first, *others = (part.query(queries, cutoffs, width, allowed) for part in self.parts)
        for other in others:
            first.take_nearer(other, queries, self.order)
        return first
