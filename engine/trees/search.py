"""What the Borůvka driver asks of a neighbour search.

A search lays the points out in an order of its own, in which near points are mostly close together. Everything here
names points by their *place* in that layout; `order[place]` is the point's number, which breaks ties. In an
update, the place of a point that is gone has the number NONE.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from crossedge.trees.points import Points
from crossedge.trees.ranking import Ranking

NONE = -1


class Lists(NamedTuple):
    """For each query, its nearest eligible points, nearest first, with no nearer one left out."""

    places: np.ndarray  # queries × width; an unused slot holds the query's own place
    floors: np.ndarray  # no eligible point outside the list has a smaller squared distance

    @classmethod
    def blank(cls, queries: int, width: int) -> "Lists":
        return cls(np.empty((queries, width), np.int32), np.empty(queries))

    @classmethod
    def none(cls, floors: np.ndarray) -> "Lists":
        """Floors alone."""
        return cls(np.empty((0, 1), np.int32), floors)


class Rules(NamedTuple):
    """A point is eligible for a query if it lies in another component and the pair isn't barred."""

    component: np.ndarray
    starts: np.ndarray  # the places barred to p are barred[starts[p]:starts[p + 1]]; both are empty if none is
    barred: np.ndarray
    floors: np.ndarray  # unless empty: a search may pass over a query whose floor is above its bound

    @classmethod
    def others(cls, count: int) -> "Rules":
        """Every point but the query itself is eligible."""
        return cls(np.arange(count, dtype=np.int32), np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0))


class Finder(Protocol):
    order: np.ndarray
    laid_out: Points  # by place
    index: Any  # what a later search with the same places can start from

    def query(self, queries: np.ndarray, bounds: np.ndarray, width: int, rules: Rules) -> Lists:
        """For ascending places, the `width` nearest eligible points whose squared distance is within a bound.

        `bounds` has one for each component. A list that fills lowers it to that list's floor, for later queries.
        """


class Search(Finder, Protocol):
    """For a build."""

    name: str
    width: int  # the length of list that suits this search

    def neighbours(self, width: int) -> Lists:
        """Lists for every point. One may come back short, with a floor to match."""


class Resumed(Finder, Protocol):
    """For an update."""

    def among(self, wanted: np.ndarray) -> "Resumed":
        """A search for the same queries that finds only the places of a mask."""

    def meet(self, ranking: Ranking) -> None:
        """Complete the lists of the points that aren't old, and put those points into the lists of the old ones."""
