"""What the Borůvka driver asks of a neighbour search.

A search lays the points out in an order of its own, in which near points are mostly close together. Everything here
names points by their *place* in that layout; `order[place]` is the point's number, which breaks ties.
"""

from typing import NamedTuple, Protocol

import numpy as np

NONE = -1


class Lists(NamedTuple):
    """For each query, its nearest eligible points, nearest first, with no nearer one left out."""

    places: np.ndarray  # queries × width, NONE in an unused slot
    squares: np.ndarray  # their squared distances
    floors: np.ndarray  # no eligible point outside the list has a smaller squared distance

    @classmethod
    def blank(cls, queries: int, width: int) -> "Lists":
        return cls(np.empty((queries, width), np.int32), np.empty((queries, width)), np.empty(queries))


class Rules(NamedTuple):
    """A point is eligible for a query if it lies in another component and the pair isn't barred."""

    component: np.ndarray
    starts: np.ndarray  # the places barred to p are barred[starts[p]:starts[p + 1]]; both are empty if none is
    barred: np.ndarray

    @classmethod
    def others(cls, count: int) -> "Rules":
        """Every point but the query itself is eligible."""
        return cls(np.arange(count, dtype=np.int32), np.empty(0, np.int64), np.empty(0, np.int32))


class Search(Protocol):
    order: np.ndarray
    width: int  # the length of list that suits this search

    def neighbours(self, width: int) -> Lists:
        """Lists for every point. One may come back short, with a floor to match."""

    def query(self, queries: np.ndarray, bounds: np.ndarray, width: int, rules: Rules) -> Lists:
        """For ascending places, the `width` nearest eligible points whose squared distance is within the bound."""

    def among(self, places: np.ndarray) -> "Search":
        """A search for the same queries that finds only these places."""
