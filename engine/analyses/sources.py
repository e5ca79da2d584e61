"""In-memory sources of trees and checkpoints. Their subclasses in `jobs` store both in the database."""

from collections.abc import Callable, Sequence

import numpy as np

from crossedge.analyses.rowtree import Origin
from crossedge.prepare import PreparedData
from crossedge.runtime import executor
from crossedge.statistics.between import linking_edges
from crossedge.statistics.information import measure
from crossedge.statistics.units import Units, turns
from crossedge.trees.tree import Coded, Tree, Work

MIN_LINKS, LAYERS, ROWS_PER_UNIT = 2000, 5, 12

Step = Callable[[int], list[float]]  # from its number to its values
Draw = Callable[[int], tuple[Coded, np.ndarray]]  # from a replicate's number to its points and each row's partner


def build_tree(points: Coded | np.ndarray, layers: int = 1) -> Tree:
    """A tree that isn't kept. Numba loads only here, since a stored answer needs none."""
    from crossedge.trees.exact import tree_of

    return tree_of(points, layers)


def graph_between(
    tree: Tree, points: Callable[[], Coded | np.ndarray], labels: np.ndarray, units: Units
) -> tuple[Tree, np.ndarray, Units]:
    """A graph with enough edges between units to compare the classes on, with the labels and units of its rows.

    It is the tree itself if that has enough. Otherwise it is the 5-MST of a few rows of each unit, since a unit's own
    rows would take up most of the edges.
    """
    if units.are_rows or linking_edges(tree, labels, units) >= MIN_LINKS:
        return tree, labels, units
    from crossedge.statistics.draws import shuffled

    order = shuffled(matrix := points(), 0, labels)
    # The classes of a unit are thinned apart, so that a rare one keeps its rows.
    cells = (units.codes * (int(labels.max()) + 1) + labels)[order]
    rows = order[turns(cells) < max(ROWS_PER_UNIT, MIN_LINKS // (4 * units.count))]
    layers = min(max(LAYERS, len(tree.sizes)), max(1, (len(rows) - 1) // 2))
    return build_tree(matrix[rows], layers), labels[rows], units.take(rows)


class Checkpoints:
    def __init__(self, kept: dict[str, list[float]] | None = None) -> None:
        """Questions that are given the same `kept` share what `once` computes."""
        self.kept = {} if kept is None else kept
        self.work: Work = "reused"
        self.computed = 0  # steps, apart from shared ones

    def run(self, key: list[object], count: int, step: Step, stage: str, shared: bool = False) -> np.ndarray:
        """The values of a job's numbered steps. `key` is all that they depend on; `shared` ones serve any dataset."""
        return np.array(self.each(key, range(count), step, stage, shared))

    def each(
        self, key: list[object], numbers: Sequence[int], step: Step, stage: str, shared: bool = False
    ) -> list[list[float]]:
        """The same for the steps of any numbers."""
        self.work, self.computed = "built", self.computed + (0 if shared else len(numbers))
        return executor().map(step, numbers, stage)

    def once(self, key: list[object], compute: Callable[[], list[float]]) -> list[float]:
        """Values that any analysis of the dataset may use."""
        if str(key) not in self.kept:
            self.kept[str(key)] = compute()
        return self.kept[str(key)]


class TreeSource:
    def __init__(self, origin: Origin, checkpoints: Checkpoints) -> None:
        self.origin, self.checkpoints = origin, checkpoints
        self.work: Work = "reused"

    def tree(self, data: PreparedData) -> Tree:
        """The planned tree. If the analysis needs points, they are numbered in lexicographic order."""
        self.work = "built"
        return build_tree(data.coded, data.plan.layers)

    def subset_builder(self) -> Callable[[Coded], Tree]:
        """A function that gives the tree of some of the planned tree's points."""
        return build_tree

    def replicates(self, data: PreparedData, units: Units, key: list[object], count: int, draw: Draw) -> np.ndarray:
        """Draw `count` sets of points and measure each one's tree. `key` is what they depend on besides the data."""

        def step(number: int) -> list[float]:
            points, partner = draw(number)
            return measure(units, build_tree(points), partner)

        self.work = "built"
        return self.checkpoints.run(key, count, step, "Replicates")
