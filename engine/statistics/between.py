"""The edge-count test for rows that belong together.

Edges within a unit say nothing about the groups, so only those between units count. With a_i the indicator of row i's
class less the classes' shares of the edge ends, Σ a_i·a_j over those edges is the excess of edges within classes. It is
a quadratic form 1ᵀM1 in the units. A relabelling flips the sign of whole units (the wild bootstrap), which suits units
of one label, of both, and of any sizes alike. Its first three moments are exact, and give the p-value.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crossedge.statistics.bounds import guessing_risk
from crossedge.statistics.counts import mixing
from crossedge.statistics.edgetests import KAPPA, Outcome, edge_test, normal_pvalue
from crossedge.statistics.units import Units
from crossedge.trees.tree import Tree

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_BINS = 256  # more units are merged into this many, which are independent too, so that M stays small


class Links(NamedTuple):
    """The weight of the edges between the rows of each two cells, both ways round. A cell is a bin and a class."""

    bins: np.ndarray  # 2 × links
    labels: np.ndarray  # 2 × links
    weights: np.ndarray


def bins_of(units: Units) -> np.ndarray:
    """Each row's bin, which is the same among any of the rows."""
    unit = units.codes if units.unit is None else units.unit
    return unit % MAX_BINS if units.beside is None else unit * MAX_BINS // max(MAX_BINS, units.blocks)


def _are_apart(first: np.ndarray, second: np.ndarray, units: Units) -> np.ndarray:
    """Whether two bins are independent. Adjacent blocks of a sequence aren't."""
    return np.abs(first - second) > (units.beside is not None)


def adjacency(tree: Tree, weights: np.ndarray, loops: np.ndarray) -> "csr_array":
    """The points' adjacency matrix, with the edges' `weights`, and `loops` on its diagonal."""
    from scipy.sparse import csr_array

    points = np.arange(tree.points)
    ends = np.concatenate([tree.first, tree.second, points]), np.concatenate([tree.second, tree.first, points])
    return csr_array((np.concatenate([weights, weights, loops]), ends), shape=(tree.points,) * 2)


def row_adjacency(tree: Tree, weights: np.ndarray | None = None) -> "csr_array":
    """Between shares of points, it weighs repeated rows as `counts` does. Edges weigh 1 by default."""
    loops = 2.0 * tree.copies * (tree.copies > 1)
    return adjacency(tree, np.ones(len(tree.first)) if weights is None else weights, loops)


def _links(tree: Tree, labels: np.ndarray, classes: int, units: Units, weights: np.ndarray | None = None) -> Links:
    from scipy.sparse import csr_array

    cells = tree.point, bins_of(units) * classes + labels
    shares = csr_array((1 / tree.copies[tree.point], cells), shape=(tree.points, MAX_BINS * classes))
    found = (shares.T.tocsr() @ row_adjacency(tree, weights) @ shares).tocoo()
    bins, own = np.divmod([found.row, found.col], classes)
    apart = _are_apart(bins[0], bins[1], units)
    return Links(bins[:, apart], own[:, apart], found.data[apart].round(9))  # the last bits depend on row order


def unit_mixing(tree: Tree, labels: np.ndarray, classes: int, units: Units) -> np.ndarray:
    """As `mixing`, for the edges between units, scaled to each class's rows."""
    if units.are_rows:
        return mixing(tree, labels, classes)
    links, sizes = _links(tree, labels, classes, units), np.bincount(labels, minlength=classes)
    ends = np.bincount(links.labels[0] * classes + links.labels[1], links.weights, classes**2).reshape(classes, -1)
    ends = ends + 1e-9 * sizes  # a class without an edge to another unit meets the others by chance
    ends *= (sizes / ends.sum(axis=1))[:, None]
    return (ends + ends.T - np.diag(ends.diagonal())).round(7)


def linking_edges(tree: Tree, labels: np.ndarray, units: Units) -> float:
    """How many edges between units touch the class that has fewest."""
    links, classes = _links(tree, labels, int(labels.max()) + 1, units), int(labels.max()) + 1
    return float(np.bincount(links.labels[0], links.weights, classes).min())


def excess_by_bins(
    tree: Tree, labels: np.ndarray, units: Units, weights: np.ndarray | None = None
) -> tuple[np.ndarray, float]:
    """M on the pairs of bins that count, and the sum that it would have if no edge crossed."""
    links = _links(tree, labels, classes := int(labels.max()) + 1, units, weights)
    total, size = float(links.weights.sum()), int(links.bins.max(initial=0)) + 1
    if not total:
        return np.zeros((1, 1)), 0.0
    ends = np.bincount(links.bins[0] * classes + links.labels[0], links.weights, size * classes).reshape(size, -1)
    shares = ends.sum(axis=0) / total
    products = (links.labels[0] == links.labels[1]) - shares[links.labels].sum(axis=0) + shares @ shares
    matrix = np.bincount(links.bins[0] * size + links.bins[1], links.weights * products, size**2).reshape(size, -1)
    # Take off what each pair would have if the edges fell in proportion to the bins' ends, as modularity does.
    degrees, apart = ends.sum(axis=1), _are_apart(np.arange(size)[:, None], np.arange(size), units)
    centred = ends - np.outer(degrees, shares)
    by_chance = centred @ centred.T * apart * (total / (degrees @ apart @ degrees))
    return matrix - by_chance, float(total * (1 - shares @ shares) - by_chance.sum())


def _hubs(tree: Tree, labels: np.ndarray, classes: int, units: Units) -> np.ndarray:
    """Each bin's part in the differences of the classes' degrees, which show a difference in spread; whitened."""
    degrees = tree.degrees()
    own = ((degrees - degrees.mean()) / tree.copies)[tree.point]
    totals = np.bincount(bins_of(units) * classes + labels, own, MAX_BINS * classes).reshape(MAX_BINS, -1)
    contrasts = totals - np.outer(totals.sum(axis=1), np.bincount(labels) / len(labels))
    directions, singular, _ = np.linalg.svd(contrasts, full_matrices=False)
    return directions[:, singular > 1e-6 * max(singular[0], 1)]


def _skewed_tail(z: float, skewness: float) -> float:
    """P(Z > z) for the shifted χ² with this skewness."""
    from scipy.special import chdtrc

    degrees = 8 / max(skewness, 0.01) ** 2
    return float(chdtrc(degrees, max(0.0, degrees + z * math.sqrt(2 * degrees))))


def unit_test(
    tree: Tree, labels: np.ndarray, units: Units, test: str = "original", permutations: int | None = 0, seed: int = 0
) -> Outcome:
    """As `edge_test`. For units, the counts are scaled to those of a tree of so many independent rows."""
    if units.are_rows:
        return edge_test(tree, labels, test, permutations, seed)
    from scipy.special import ndtri

    classes = int(labels.max()) + 1
    matrix, highest = excess_by_bins(tree, labels, units)
    spread, expected = math.sqrt(2 * np.sum(matrix**2)), guessing_risk(labels) * units.rows**2 / np.sum(units.sizes**2)
    if spread < 1e-9:
        return Outcome(float(expected), float(expected), float(expected), 0.0, 1.0, None, 0)
    matrix, spread = matrix / spread, spread * units.inflation
    hubs = _hubs(tree, labels, classes, units) if test in ("generalized", "max") else np.zeros((MAX_BINS, 0))

    def extremity(excess: np.ndarray, signs: np.ndarray) -> np.ndarray:
        squares = np.sum((signs @ hubs) ** 2, axis=-1)
        if test == "generalized":
            return np.maximum(excess, 0) ** 2 + squares
        return np.maximum(KAPPA * excess, np.sqrt(squares)) if test == "max" else excess

    z, same = round(float(matrix.sum()) / units.inflation, 9), np.full(MAX_BINS, units.inflation**-0.5)
    pvalue, relabelled = _skewed_tail(z, round(8 * float(np.sum(matrix @ matrix * matrix)), 9)), None
    statistic = float(extremity(-ndtri(np.clip(pvalue, 1e-300, 1 - 1e-9)), same))
    if permutations:
        rng, observed, extreme = np.random.default_rng(seed), extremity(np.array(z), same), 0
        for start in range(0, permutations, 1000):
            signs = rng.choice([-1.0, 1.0], (min(1000, permutations - start), MAX_BINS))
            used = signs[:, : len(matrix)]
            extreme += int(np.count_nonzero(extremity(np.sum(used @ matrix * used, axis=1), signs) >= observed - 1e-6))
        relabelled = (extreme + 1) / (permutations + 1)
    scale = float(expected) * spread / highest
    counts = round(float(expected) - z * scale, 9), float(expected), round(scale**2, 9)
    return Outcome(*counts, statistic, normal_pvalue(test, statistic, classes), relabelled, permutations or 0)
