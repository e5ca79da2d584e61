"""Neighbour search among points that have a category of many levels.

One k-d tree would part the levels first, and a query that looks beyond its own level would then have to go down into
every other. So there are two: one finds only the points of the query's level, and one ignores the category and counts
every point as of another level. Neither makes a distance too short, and for each pair one of them is exact.
"""

import itertools
from typing import NamedTuple

import numpy as np

from crossedge.runtime import in_chunks
from crossedge.trees.compiled import kernel
from crossedge.trees.points import DIFFERENT, SAME, Points, squared_distance, squared_distances
from crossedge.trees.searching import kdtree
from crossedge.trees.searching.kdsearch import Index, KdSearch
from crossedge.trees.searching.neighbour_update import insert
from crossedge.trees.searching.search import Eligibility, Neighbours

MANY_LEVELS = 5, 20  # for the largest category and for the next, each of which doubles the number of trees


def crowded_categories(points: Points) -> list[int]:
    """The categories that are worth trees of their own."""
    levels = points.code_ranges()[1]
    largest = np.argsort(-levels, kind="stable").tolist()
    return [at for at, many in zip(largest, MANY_LEVELS, strict=False) if levels[at] >= many]


class Part(NamedTuple):
    """A search in which each of the crowded categories either must be the same or counts as different."""

    search: KdSearch
    spots: np.ndarray  # of each place, in that search's tree
    nearest: np.ndarray  # for each place, a lower bound on every distance in that search


class LevelSearch:
    name = "kd"

    def __init__(self, points: Points, crowded: list[int]) -> None:
        self.parts: list[Part] = []
        for ignored in itertools.product([False, True], repeat=len(crowded)):
            penalties = points.penalties.copy()
            for at, is_ignored in zip(crowded, ignored, strict=True):
                penalties[at] = penalties[at, DIFFERENT] if is_ignored else (penalties[at, SAME], np.inf)
            if self.parts:
                tree, places, _ = kdtree.build(self.laid_out._replace(penalties=penalties))
            else:
                tree, self.order, laid_out = kdtree.build(points._replace(penalties=penalties))
                self.laid_out: Points = laid_out._replace(penalties=points.penalties)
                self.index, places = Index(tree._replace(penalties=points.penalties), laid_out.rows), laid_out.rows
            # A list that isn't full would accept an infinite distance, but NaN fails every comparison.
            penalties[np.isinf(penalties)] = np.nan
            spots = np.empty_like(places)
            spots[places] = self.laid_out.rows
            search = KdSearch(self.laid_out._replace(penalties=penalties), self.order, Index(tree, places))
            self.parts.append(Part(search, spots, np.zeros(len(places))))
        self.width = self.parts[0].search.width

    def neighbours(self, width: int) -> Neighbours:
        """Each of a point's nearest is at least as far forward in the list of the part that measures it exactly."""
        own, count = self.laid_out.rows, len(self.order)
        listed, merged = np.empty((len(self.parts), count, width), np.int32), Neighbours.blank(count, width)
        merged.lower_bounds[:] = np.inf
        for (search, spots, nearest), places in zip(self.parts, listed, strict=True):
            found = search.query(search.index.places, np.empty(0), width, Eligibility.others(count), own)
            found.places.take(spots, axis=0, out=places)
            lower_bounds = found.lower_bounds.take(spots)
            np.minimum(merged.lower_bounds, lower_bounds, out=merged.lower_bounds)
            first = places[:, 0]
            nearest[:] = np.where(first == own, lower_bounds, squared_distances(search.laid_out, own, first))

        def merge(start: int, stop: int) -> None:
            scratch = np.empty(width + 1, np.int32), np.empty(width + 1)
            _merge(self.laid_out, self.order, listed, merged, *scratch, start, stop)

        in_chunks(merge, count, 8192)
        return merged

    def query(self, queries: np.ndarray, cutoffs: np.ndarray, width: int, allowed: Eligibility) -> Neighbours:
        """For a width of 1."""
        merged = Neighbours(queries[:, None].copy(), np.full(len(queries), np.inf))
        components = allowed.component.take(queries)
        for search, spots, nearest in self.parts:
            found = Neighbours(queries[:, None].copy(), nearest.take(queries))
            due = np.flatnonzero(found.lower_bounds <= cutoffs.take(components))
            if len(due):
                due = due.take(spots.take(queries.take(due)).argsort())
                some, bounded = queries.take(due), np.maximum(allowed.lower_bounds, nearest)
                part = search.query(some, cutoffs, width, allowed._replace(lower_bounds=bounded), spots.take(some))
                found.places[due], found.lower_bounds[due] = part.places, np.maximum(part.lower_bounds, bounded[some])
            merged.take_nearer(found, queries, self.order)
        return merged


@kernel
def _merge(
    points: Points,
    order: np.ndarray,
    listed: np.ndarray,
    merged: Neighbours,
    places: np.ndarray,
    values: np.ndarray,
    start: int,
    stop: int,
) -> None:
    width = listed.shape[2]
    for own in range(start, stop):
        for rank in range(width + 1):
            places[rank], values[rank] = own, np.inf
        for part in range(len(listed)):
            for other in listed[part, own]:
                if other != own:
                    insert(order, places, values, own, other, squared_distance(points, np.int32(own), other))
        for rank in range(width):
            merged.places[own, rank] = places[rank]
        merged.lower_bounds[own] = min(merged.lower_bounds[own], values[width])
