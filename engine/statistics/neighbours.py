"""What a row's neighbours in the tree say of its label."""

import numpy as np
from scipy.sparse import csr_array

from crossedge.statistics.between import adjacency
from crossedge.statistics.counts import class_counts, total_edges
from crossedge.statistics.units import Units
from crossedge.trees.tree import Tree


def votes(tree: Tree, labels: np.ndarray, classes: int, units: Units, nearness: float = 1.0) -> np.ndarray:
    """For each row, the share of each class among its copies and neighbours. Its own unit has no vote.

    A copy has one vote. The neighbouring points share one more, in proportion to length to the power −2·nearness.
    """
    if not units.are_rows:
        return _votes_of_other_units(tree, labels, classes, units, nearness)
    counts = class_counts(tree, labels, classes).astype(np.float32)
    ends = np.concatenate([tree.first, tree.second]), np.concatenate([tree.second, tree.first])
    squares = np.tile(tree.squares, 2).clip(min=1e-300)
    shortest = np.full(tree.points, np.inf)
    np.minimum.at(shortest, ends[0], squares)
    graph = csr_array((((shortest[ends[0]] / squares) ** nearness).astype(np.float32), ends), shape=(tree.points,) * 2)
    around = graph @ (counts / counts.sum(axis=1, keepdims=True))
    tally = (counts + around / around.sum(axis=1, keepdims=True).clip(min=1e-30))[tree.point]
    tally[np.arange(len(labels)), labels] -= 1
    return tally.clip(min=0) / tally.sum(axis=1, keepdims=True).clip(min=1e-30)


def _votes_of_other_units(tree: Tree, labels: np.ndarray, classes: int, units: Units, nearness: float) -> np.ndarray:
    """All the votes, less the unit's own. A row that has only its own unit around it takes its unit's votes."""
    # Weights are bounded, so that the subtraction leaves the small ones.
    closeness = np.quantile(tree.squares, 0.9) / tree.squares.clip(min=1e-300) if len(tree.first) else tree.squares
    graph = adjacency(tree, closeness.clip(0.01, 100) ** nearness, 100.0**nearness * tree.copies)
    weights = 1 / tree.copies[tree.point]
    tally, barred = np.empty((len(labels), classes)), units.columns()
    for label in range(classes):
        rows = np.flatnonzero(labels == label)
        cells, shape = (tree.point[rows], barred[0][rows] + 1), (tree.points, int(barred[0].max()) + 3)
        around = graph @ csr_array((weights[rows], cells), shape=shape)
        tally[:, label] = around.sum(axis=1)[tree.point] - sum(around[tree.point, unit + 1] for unit in barred)
    tally = tally.round(6).clip(min=0)
    pooled = csr_array((np.ones(len(labels)), (units.codes, np.arange(len(labels))))) @ tally
    tally = np.where(tally.any(axis=1, keepdims=True), tally, pooled[units.codes])
    return tally / tally.sum(axis=1, keepdims=True).clip(min=1e-30)


def dominated_regions(tree: Tree, labels: np.ndarray, rounds: int) -> tuple[np.ndarray, np.ndarray]:
    """Split the tree into connected regions where one of two samples is at least twice as dense as the other.

    Densities are smoothed by so many lazy steps along the edges. Returns each point's region and its side: the sample
    that dominates, or -1.
    """
    import igraph

    counts = class_counts(tree, labels, 2).astype(np.float64)
    ends = np.concatenate([tree.first, tree.second]), np.concatenate([tree.second, tree.first])
    graph = csr_array((np.ones(len(ends[0])), ends), shape=(tree.points,) * 2)
    # A point with many copies is evidence enough by itself, so it takes less from its neighbours.
    own = (1 - 0.5 / np.sqrt(tree.copies))[:, None]
    density, degrees = counts / counts.sum(axis=0), graph.sum(axis=1).clip(min=1)[:, None]
    for _ in range(rounds):
        density = own * density + (1 - own) * (graph @ density) / degrees
    side = np.select([density[:, 0] > 2 * density[:, 1], density[:, 1] > 2 * density[:, 0]], [0, 1], -1)
    inside = side[tree.first] == side[tree.second]
    pieces = igraph.Graph(tree.points, np.column_stack([tree.first[inside], tree.second[inside]]))
    return np.array(pieces.connected_components().membership), side


def half_squared_differences(tree: Tree, values: np.ndarray) -> float:
    """Half the mean of (y_u − y_v)² over the edges, which tends to E Var(Y | X). Copies are averaged as in `counts`."""
    means = np.bincount(tree.point, values) / tree.copies
    spreads = np.bincount(tree.point, (values - means[tree.point]) ** 2) / tree.copies
    between = (means[tree.first] - means[tree.second]) ** 2 + spreads[tree.first] + spreads[tree.second]
    return round(float(between.sum() / 2 + spreads @ tree.copies) / total_edges(tree), 10)


def neighbours_means(tree: Tree, values: np.ndarray, units: Units) -> np.ndarray:
    """For each row, the mean value of its copies and neighbours, apart from its own unit; 0 if there are none."""
    graph = adjacency(tree, np.ones(len(tree.first)), np.ones(tree.points))
    cells, shape = (tree.point, units.codes), (tree.points, units.count)
    found = []
    for own in values, np.ones(len(values)):
        around = graph @ csr_array((own, cells), shape=shape)
        found.append(around.sum(axis=1)[tree.point] - around[cells])
    return found[0] / found[1].clip(min=1)
