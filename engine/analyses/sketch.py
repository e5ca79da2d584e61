"""The report's picture of the tree."""

import random
import threading
from dataclasses import dataclass

import numpy as np

from crossedge.analyses.base import LabelKind, Question, label_kind_option, label_option
from crossedge.analyses.rowtree import RowTree
from crossedge.analyses.sources import Checkpoints, TreeSource, build_tree
from crossedge.display import plots
from crossedge.options import REQUIRED
from crossedge.prepare import FeatureChooser, Plan, PreparedData, make_plan
from crossedge.results import Result

MAX_ROWS = 2000
COLOURS = [plots.BLUE, "#e8a33d", "#3f9e6b", "#8c6bb1", "#4bb8c9", "#8c613c", "#e58fc0", "#9aa832"]
_IGRAPH_RANDOM = threading.Lock()  # igraph has one generator for the whole process, by default Python's `random`


@dataclass(frozen=True, kw_only=True)
class Sketch(Result):
    """A tree of at most a few thousand rows, laid out in the plane."""

    classes: list[str]
    positions: list[list[float]]
    labels: list[int]
    edges: list[list[int]]

    def finding(self) -> str:
        some = f"a sample of {len(self.labels):,} of the rows" if len(self.labels) < self.rows else "all the rows"
        return f"The tree of {some}, with the edges between different classes marked."

    def draw(self, axes: "plots.Axes") -> None:
        from matplotlib import colormaps
        from matplotlib.collections import LineCollection

        points, labels, edges = np.array(self.positions), np.array(self.labels), np.array(self.edges)
        cross, count = labels[edges[:, 0]] != labels[edges[:, 1]], len(self.classes)
        colours = COLOURS if count <= len(COLOURS) else colormaps["nipy_spectral"](np.linspace(0.03, 0.8, count))
        (x, y), width, size = points.T, 2.2 if cross.sum() < 200 else 1.2, 14 if len(labels) < 800 else 6
        axes.add_collection(LineCollection(list(points[edges[~cross]]), colors="#c5c9d0", linewidths=0.7, zorder=0))
        marked = LineCollection(list(points[edges[cross]]), colors=plots.RED, linewidths=width, zorder=3)
        axes.add_collection(marked)
        dots = [axes.scatter(x[labels == at], y[labels == at], size, color=colours[at], lw=0) for at in range(count)]
        shown = count if count <= 30 else 0
        names, columns = ["cross edge", *plots.shortened(self.classes[:shown])], min(10 if count > 8 else 4, shown + 1)
        axes.figure.legend([marked, *dots[:shown]], names, loc="outside lower center", ncols=columns, markerscale=2)
        axes.set_axis_off()
        plots.set_height(axes, 6)


@dataclass(frozen=True, kw_only=True)
class SketchQuestion(Question[Sketch]):
    result = Sketch
    counts_units = False

    label: str = label_option(REQUIRED)
    loss: LabelKind | None = label_kind_option()

    def plan(self, chooser: FeatureChooser) -> Plan:
        return make_plan(chooser, self, [self.label])

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> Sketch:
        classes = data.target(is_number=self.loss and self.loss == "squared").classes()
        rows = data.shuffled(classes.codes)[:MAX_ROWS]
        drawn = RowTree(build_tree(data.coded[rows]))
        return Sketch(
            **data.result_fields("built"),
            classes=classes.names,
            positions=_layout(drawn, self.seed).round(3).tolist(),
            labels=classes.codes[rows].tolist(),
            edges=drawn.edges.tolist(),
        )


def _layout(drawn: RowTree, seed: int) -> np.ndarray:
    """Positions in the plane: each branch gets a wedge in proportion to its size, and springs then spread the rows."""
    import igraph

    network = drawn.to_igraph(columns=False)
    order, _, parents = network.bfs(int(np.argmin(network.eccentricity())))
    sizes = np.ones(len(order))
    for one in order[:0:-1]:
        sizes[parents[one]] += sizes[one]
    free, spots = np.zeros(len(order)), np.zeros(len(order), complex)
    for one in order[1:]:
        parent = parents[one]
        free[one] = free[parent]
        free[parent] += sizes[one]
        spots[one] = spots[parent] + 2 * np.exp(2j * np.pi * (free[one] + sizes[one] / 2) / len(order))
    start = np.column_stack([spots.real, spots.imag]).tolist()
    with _IGRAPH_RANDOM:
        igraph.set_random_number_generator(random.Random(seed))
        try:
            return np.array(network.layout_fruchterman_reingold(seed=start, niter=150, start_temp=2, grid=False).coords)
        finally:
            igraph.set_random_number_generator(random)
