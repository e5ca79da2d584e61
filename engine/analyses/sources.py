"""In-memory sources of trees and checkpoints. Their subclasses in `jobs` store both in the database."""

from collections.abc import Callable

import numpy as np

from crossedge.analyses.rowtree import Origin
from crossedge.prepare import PreparedData
from crossedge.runtime import executor
from crossedge.trees.tree import Tree, Work

Step = Callable[[int], list[float]]  # from its number to its values
Draw = Callable[[int], tuple[np.ndarray, np.ndarray]]  # from a replicate's number to its points and each row's partner
Measure = Callable[[Tree, np.ndarray], list[float]]  # of a replicate's tree and partners


def build_tree(points: np.ndarray, layers: int = 1) -> Tree:
    """A tree that isn't kept. Numba loads only here, since a stored answer needs none."""
    from crossedge.trees.exact import tree_of

    return tree_of(points, layers)


class Checkpoints:
    def __init__(self) -> None:
        self.work: Work = "reused"
        self.computed = 0  # steps, apart from shared ones

    def run(self, key: list[object], count: int, step: Step, stage: str, shared: bool = False) -> np.ndarray:
        """The values of a job's numbered steps. `key` is all that they depend on; `shared` ones serve any dataset."""
        self.work, self.computed = "built", self.computed + (0 if shared else count)
        return np.array(executor().map(step, range(count), stage))


class TreeSource:
    def __init__(self, origin: Origin, checkpoints: Checkpoints) -> None:
        self.origin, self.checkpoints = origin, checkpoints
        self.work: Work = "reused"

    def tree(self, data: PreparedData) -> Tree:
        """The planned tree. If the analysis needs points, they are numbered in lexicographic order."""
        self.work = "built"
        return build_tree(data.points, data.plan.layers)

    def subset_builder(self) -> Callable[[np.ndarray], Tree]:
        """A function that gives the tree of some of the planned tree's points."""
        return build_tree

    def replicates(self, data: PreparedData, key: list[object], count: int, draw: Draw, measure: Measure) -> np.ndarray:
        """Draw `count` sets of points and measure each one's tree. `key` is what they depend on besides the rows."""

        def step(number: int) -> list[float]:
            points, partner = draw(number)
            return measure(build_tree(points), partner)

        self.work = "built"
        return self.checkpoints.run(key, count, step, "Replicates")
