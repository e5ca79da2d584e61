"""Choosing the cheaper search for the points at hand. Both give the same tree."""

import math

import numpy as np

from crossedge.trees.building.boruvka import boruvka
from crossedge.trees.lanes import WIDTH
from crossedge.trees.points import Points
from crossedge.trees.searching.blassearch import BlasSearch, slack
from crossedge.trees.searching.kdsearch import KdSearch
from crossedge.trees.searching.kdtree import LEAF
from crossedge.trees.searching.search import BuildSearch, Eligibility

PACKETS = 8  # of queries in a probe
SMALL = 2000  # points, for which a probe would cost more than it could save
LOW = 6  # up to this many columns the k-d tree always wins
WIDE = 20  # beyond this many, boxes can't tell which of two clusters' points are nearest

# Seconds on one core of the machine in docs/performance.md; only their ratios affect the choice.
LEAF_SECONDS, LEAF_COLUMN_SECONDS = 50e-9, 11e-9  # to reach and scan a leaf for a packet
PAIR_SECONDS, PAIR_COLUMN_SECONDS = 0.4e-9, 0.025e-9  # to bound one pair's distance
POINT_SECONDS, POINT_COLUMN_SECONDS = 1.5e-6, 10e-9  # to keep and measure one point's candidates


def forecast(points: Points) -> dict[str, float]:
    """Estimate each search's time, in core-seconds, from k-d tree queries on a sample of the points."""
    count, dimension = len(points.rows), points.data.shape[1]
    size = min(count, max(512, min(count // 8, 2**22 // dimension)))
    sample = KdSearch.of(points.subset(np.arange(size) * count // size))
    leaves = -(-size // LEAF)
    starts = np.unique((2 * np.arange(PACKETS) + 1) * leaves // (2 * PACKETS)) * LEAF
    queries = (starts[:, None] + np.arange(WIDTH)).ravel().astype(np.int32)
    queries = queries[queries < size]
    found = sample.query(queries, np.full(size, np.inf), sample.width, Eligibility.others(size))
    scanned = sample.leaves_scanned / len(starts)

    def seconds(per_packet: float) -> float:
        """The leaves scanned grow as a power of the leaves there are: not at all if few, in proportion if all."""
        growth = (count / size) ** (min(1, math.log(per_packet) / math.log(leaves)) if leaves > 1 else 1)
        return float(count / WIDTH * per_packet * growth * (LEAF_SECONDS + LEAF_COLUMN_SECONDS * dimension))

    blas = count * count / 2 * (PAIR_SECONDS + PAIR_COLUMN_SECONDS * dimension)
    blas += count * (POINT_SECONDS + POINT_COLUMN_SECONDS * dimension)
    if dimension > WIDE and seconds(scanned) < blas:
        # Clusters make the first pass cheap and the later rounds dear, which only a whole tree of the sample shows.
        sample.leaves_scanned = 0
        boruvka(sample.laid_out, sample.order, sample.neighbours(sample.width), Eligibility.others(size), sample.query)
        scanned = sample.leaves_scanned * WIDTH / size
    # Where float32's margin is as wide as the gaps between neighbours, products rule nothing out.
    probed = sample.laid_out.data[queries].astype(np.float64)
    margins = 2 * slack(dimension) * np.square(probed - np.median(probed, axis=0)).sum(axis=1)
    blurred = np.mean(margins > 0.25 * found.lower_bounds) > 0.1
    return {"kd": seconds(scanned), "blas": math.inf if blurred else blas}


def cheaper(points: Points) -> str:
    count, dimension = len(points.rows), points.data.shape[1]
    if count <= SMALL or dimension <= LOW:
        return "blas" if dimension > WIDE else "kd"
    seconds = forecast(points)
    return min(seconds, key=seconds.__getitem__)


def choose(points: Points, algorithm: str = "auto") -> BuildSearch:
    """Prepare the search for a build."""
    algorithm = cheaper(points) if algorithm == "auto" else algorithm
    return KdSearch.of(points) if algorithm == "kd" else BlasSearch(points)
