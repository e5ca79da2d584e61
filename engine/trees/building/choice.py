"""Choosing the cheaper search for the points at hand. Both give the same tree."""

import math

import numpy as np

from crossedge.trees.building.boruvka import boruvka
from crossedge.trees.lanes import WIDTH
from crossedge.trees.points import Points
from crossedge.trees.searching.blassearch import BlasSearch
from crossedge.trees.searching.kdsearch import KdSearch
from crossedge.trees.searching.kdtree import LEAF
from crossedge.trees.searching.levelsearch import LevelSearch, crowded_categories
from crossedge.trees.searching.products import has_bytes, slack, widths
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
    penalties, crowded = points.penalties.copy(), crowded_categories(points)
    penalties[crowded] = 0  # each of a `LevelSearch`'s trees costs at most as much as the one that ignores these
    sample = KdSearch.of(points.subset(np.arange(size) * count // size)._replace(penalties=penalties))
    leaves = -(-size // LEAF)
    starts = np.unique((2 * np.arange(PACKETS) + 1) * leaves // (2 * PACKETS)) * LEAF
    queries = (starts[:, None] + np.arange(WIDTH)).ravel().astype(np.int32)
    queries = queries[queries < size]
    found = sample.query(queries, np.full(size, np.inf), sample.width, Eligibility.others(size))
    scanned = sample.leaves_scanned / len(starts)
    packet_seconds = count / WIDTH * (1 + len(crowded)) * (LEAF_SECONDS + LEAF_COLUMN_SECONDS * dimension)
    # The leaves scanned grow as a power of the leaves there are: not at all if few, in proportion if all.
    by_tree = packet_seconds * scanned * (count / size) ** (min(1, math.log(scanned, leaves)) if leaves > 1 else 1)
    numbers = dimension - len(points.penalties)
    width = numbers + int(widths(points.code_ranges()[1]).sum())
    blas = count * count / 2 * (PAIR_SECONDS + PAIR_COLUMN_SECONDS * width / (2 if has_bytes(width) else 1))
    blas += count * (POINT_SECONDS + POINT_COLUMN_SECONDS * width)
    if dimension > WIDE and by_tree < blas:
        # Clusters make the first pass cheap and the later rounds dear, which only a whole tree of the sample shows.
        # Within a wide cluster nothing is pruned, so its leaves are all scanned, and for every query of a packet.
        sample.leaves_scanned = 0
        boruvka(sample.laid_out, sample.order, sample.neighbours(sample.width), Eligibility.others(size), sample.query)
        by_tree = 2 * packet_seconds * sample.leaves_scanned * WIDTH / size * count / size
    # Where float32's margin is as wide as the gaps between neighbours, products rule nothing out.
    probed = sample.laid_out.data[queries, :numbers].astype(np.float64)
    margins = 2 * slack(width) * np.square(probed - np.median(probed, axis=0)).sum(axis=1)
    blurred = np.mean(margins > 0.25 * found.lower_bounds) > 0.1
    return {"kd": by_tree, "blas": math.inf if blurred else blas}


def cheaper(points: Points) -> str:
    count, dimension = len(points.rows), points.data.shape[1]
    if count <= SMALL or dimension <= LOW:
        return "blas" if dimension > WIDE else "kd"
    seconds = forecast(points)
    return min(seconds, key=seconds.__getitem__)


def choose(points: Points, algorithm: str = "auto") -> BuildSearch:
    """Prepare the search for a build."""
    algorithm = cheaper(points) if algorithm == "auto" else algorithm
    if algorithm == "blas":
        return BlasSearch(points)
    crowded = crowded_categories(points) if len(points.penalties) else []
    return LevelSearch(points, crowded) if crowded else KdSearch.of(points)
