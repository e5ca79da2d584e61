"""What can be read off the tree as a graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from crossedge.analyses.base import Question, label_option, layers_option, show_option
from crossedge.analyses.rowtree import RowTree
from crossedge.analyses.sources import Checkpoints, TreeSource
from crossedge.analyses.tree import SpanningTree, tree_fields
from crossedge.errors import option, require
from crossedge.options import CommonOptions, Names, Record, declare
from crossedge.prepare import Data, FeatureChooser, Levels, MemoryTable, Plan, PreparedData, make_plan
from crossedge.results import Records
from crossedge.statistics.counts import mixing
from crossedge.trees.tree import Tree

LISTED = 10


@dataclass(frozen=True, kw_only=True)
class Graph(SpanningTree):
    """The result of `graph`. It has the fields and methods of `SpanningTree` too."""

    essentials = ("degrees", "hubs", "path", "neighbourhood", "component_count", "components", "class_edges")

    degrees: Records  #: how many rows have each degree
    hubs: Records
    path: Records  #: the rows on the way between two, with the distance travelled
    neighbourhood: Records
    component_count: int | None  #: after cutting long edges
    components: Records  #: the largest of them
    class_edges: Records  #: the class-adjacency graph

    def finding(self) -> str:
        text = super().finding() + " The best-connected is row {row_id}, with {degree} edges.".format(**self.hubs[0])
        return text + (f" Cutting leaves {self.component_count:,} components." if self.component_count else "")


@dataclass(frozen=True, kw_only=True)
class GraphQuestion(Question[Graph]):
    result = Graph
    counts_units = False

    label: str | None = label_option(None, ", for the class-adjacency graph")
    path: tuple[int, int] | None = declare(None, "Show the way between two row_ids.", "ROW ROW")
    around: int | None = declare(None, "Show this row_id's neighbourhood.", "ROW", within=(0, 2**63 - 1))
    steps: int = declare(1, "The neighbourhood's reach, in edges.", "N", within=(0, 10**7))
    cut: float | None = declare(None, "Cut longer edges, and show the components.", "LENGTH")
    components: int | None = declare(None, "Cut the longest edges so as to leave this many components.", "N")
    k: int = layers_option(1)
    show: Names | None = show_option()

    def plan(self, chooser: FeatureChooser) -> Plan:
        require(self.cut is None or not self.components, f"Give {option('cut')} or {option('components')}, not both.")
        require(self.k == 1 or not self.components, f"{option('components')} cuts one tree; leave out {option('k')}.")
        return make_plan(chooser, self, [self.label] if self.label else [], layers=self.k, min_rows=2, show=self.show)

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> Graph:
        classes, tree = data.classes() if self.label else None, trees.tree(data)
        rows, pieces = RowTree(tree, data.ids), []
        if self.path or self.around is not None or self.cut is not None or self.components:
            network = rows.to_igraph(columns=False)

        def vertex(row: int) -> int:
            found = np.flatnonzero(data.ids == row)
            require(len(found), f"No row in the tree has row_id {row}; choose one from the dataset's row_id column.")
            return int(found[0])

        def describe(vertices: Sequence[int], name: str, values: Sequence[float]) -> Records:
            labels = [{"label": classes.names[classes.codes[one]]} if classes else {} for one in vertices]
            return Records(data.identify(one, **labels[at], **{name: values[at]}) for at, one in enumerate(vertices))

        def reach(vertices: Sequence[int]) -> Records:
            distances = network.distances(vertices[0], vertices, weights="length")[0] if vertices else []
            return describe(vertices, "distance", distances)

        if self.cut is not None or self.components:
            kept = len(data.ids) - self.components if self.components else np.count_nonzero(rows.lengths <= self.cut)
            pieces = network.subgraph_edges(range(kept), delete_vertices=False).connected_components()
        largest = sorted(pieces, key=len, reverse=True)[: max(LISTED, self.components or 0)]
        degrees = np.bincount(np.concatenate(tree.row_edges()[:2]))
        hubs = np.argsort(-degrees, kind="stable")[:LISTED].tolist()
        return Graph(
            **tree_fields(tree, data, trees),
            degrees=Records({"degree": at, "rows": n} for at, n in enumerate(np.bincount(degrees).tolist()) if n),
            hubs=describe(hubs, "degree", degrees[hubs].tolist()),
            path=reach(network.get_shortest_path(*map(vertex, self.path), weights="length") if self.path else []),
            neighbourhood=reach([] if self.around is None else network.neighborhood(vertex(self.around), self.steps)),
            component_count=len(pieces) or None,
            components=describe(list(map(min, largest)), "rows", list(map(len, largest))),
            class_edges=Records(_class_edges(tree, classes) if classes else []),
        )


def _class_edges(tree: Tree, classes: Levels) -> list[Record]:
    matrix = np.triu(mixing(tree, classes.codes, len(classes.names)), 1)
    touching = sorted(zip(*np.nonzero(matrix), strict=True), key=lambda pair: -matrix[pair])
    return [{"a": classes.names[a], "b": classes.names[b], "edges": float(matrix[a, b])} for a, b in touching]


def graph(
    data: Data,
    y: Data | None = None,
    *,
    label: str | None = None,
    path: tuple[int, int] | None = None,
    around: int | None = None,
    steps: int = GraphQuestion.steps,
    cut: float | None = None,
    components: int | None = None,
    k: int = GraphQuestion.k,
    show: Names | None = None,
    **common: Unpack[CommonOptions],
) -> Graph:
    """Degrees, hubs, paths, neighbourhoods and components of the tree, and with labels its class-adjacency graph.

    >>> graph([0, 1, 2, 10, 11], components=2).components
    [{'row_id': 0, 'rows': 3}, {'row_id': 3, 'rows': 2}]
    """
    table, label = (MemoryTable(data), label) if y is None else MemoryTable(data).labelled(y)
    own = {"path": path, "around": around, "steps": steps, "cut": cut, "components": components}
    return GraphQuestion.of(common, label=label, k=k, show=show, **own).ask(table)
