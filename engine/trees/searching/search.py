"""What the Borůvka driver asks of a neighbour search.

A search lays the points out in an order of its own, in which near points are mostly close together. Everything here
names points by their *place* in that layout; `order[place]` is the point's number, which breaks ties. In an
update, the place of a point that is gone has the number NONE.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from crossedge.trees.points import Points
from crossedge.trees.searching.neighbour_update import NeighbourUpdate

NONE = -1


class Neighbours(NamedTuple):
    """For each query, its nearest eligible points, nearest first, with no nearer one left out."""

    places: np.ndarray  # queries × width; an unused entry holds the query's own place
    lower_bounds: np.ndarray  # no eligible point outside the list has a smaller squared distance

    @classmethod
    def blank(cls, queries: int, width: int) -> Neighbours:
        return cls(np.empty((queries, width), np.int32), np.empty(queries))

    @classmethod
    def none(cls, lower_bounds: np.ndarray) -> Neighbours:
        """Lower bounds alone."""
        return cls(np.empty((0, 1), np.int32), lower_bounds)

    def take_nearer(self, other: Neighbours, queries: np.ndarray, order: np.ndarray) -> None:
        """Merge lists of one entry, whose lower bounds are the distances of their points if they have any."""
        nearer, tied = other.lower_bounds < self.lower_bounds, np.flatnonzero(other.lower_bounds == self.lower_bounds)
        found = self.places[tied, 0], other.places[tied, 0]
        ours, theirs = (np.where(one == queries[tied], len(order), order.take(one)) for one in found)
        nearer[tied] = theirs < ours
        np.copyto(self.places, other.places, where=nearer[:, None])
        np.copyto(self.lower_bounds, other.lower_bounds, where=nearer)


class Eligibility(NamedTuple):
    """A point is eligible for a query if it lies in another component and the pair isn't barred."""

    component: np.ndarray
    starts: np.ndarray  # the places barred to p are barred[starts[p]:starts[p + 1]]; both are empty if none is
    barred: np.ndarray
    lower_bounds: np.ndarray  # unless empty: a search may pass over a query whose lower bound is above its cutoff

    @classmethod
    def others(cls, count: int) -> Eligibility:
        """Every point but the query itself is eligible."""
        return cls(np.arange(count, dtype=np.int32), np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0))


class Search(Protocol):
    order: np.ndarray
    laid_out: Points  # by place
    index: Any  # what a later search with the same places can start from

    def query(self, queries: np.ndarray, cutoffs: np.ndarray, width: int, allowed: Eligibility) -> Neighbours:
        """For ascending places, the `width` nearest eligible points whose squared distance is within a cutoff.

        `cutoffs` has one for each component. A list that fills lowers it to that list's lower bound, for later queries.
        """


class BuildSearch(Search, Protocol):
    """A search that can also list every point's neighbours, as building a tree requires."""

    name: str
    width: int  # the length of list that suits this search

    def neighbours(self, width: int) -> Neighbours:
        """Lists for every point. One may come back short, with a lower bound to match."""


class UpdateSearch(Search, Protocol):
    """A search that can also add points to existing neighbour lists, as updating a tree requires."""

    def among(self, wanted: np.ndarray) -> UpdateSearch:
        """A search for the same queries that finds only the places of a mask."""

    def add_new_points(self, update: NeighbourUpdate) -> None:
        """Complete the lists of the points that aren't old, and put those points into the lists of the old ones."""
