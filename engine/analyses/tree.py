"""The exact Euclidean minimum spanning tree itself."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

import numpy as np

from crossedge.analyses.base import MAX_LAYERS, Question, layers_option
from crossedge.analyses.rowtree import RowTree
from crossedge.analyses.sources import Checkpoints, TreeSource
from crossedge.display import plots
from crossedge.distributed import running
from crossedge.errors import find_name, require, require_whole
from crossedge.options import CommonOptions, Record, Running, RunOptions
from crossedge.prepare import Data, FeatureChooser, MemoryTable, Plan, PreparedData, make_plan
from crossedge.prepare.data import DISTANCES, is_distance_matrix
from crossedge.results import Result
from crossedge.runtime import log
from crossedge.statistics.counts import total_edges
from crossedge.storage.reading.frames import as_matrix
from crossedge.trees.tree import Tree

if TYPE_CHECKING:
    import igraph
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class SpanningTree(Result):
    """The result of `tree`."""

    headline = "total_length"

    total_length: float
    points: int  #: distinct rows
    edge_count: int
    k: int
    load: Callable[[], RowTree] = field(compare=False, repr=False)  # a stored answer reads its edges on first use

    @cached_property
    def graph(self) -> RowTree:
        return self.load()

    @property
    def edges(self) -> np.ndarray:
        """Pairs of row numbers (a dataset's `row_id`s), the lower first, in order of length."""
        return self.graph.edges

    @property
    def lengths(self) -> np.ndarray:
        """The edges' lengths, ascending."""
        return self.graph.lengths

    def to_igraph(self) -> "igraph.Graph":
        """An igraph graph with a vertex for each row, which carries the row's columns."""
        return self.graph.to_igraph()

    def to_pandas(self, table: str | None = None) -> "pd.DataFrame":
        """The edges as a pandas frame. If the data was a pandas frame, its index stands beside each end."""
        import pandas as pd

        if table:
            return super().to_pandas(table)
        ends, index = (
            dict(zip(("source", "target"), self.edges.T, strict=True)),
            vars(self).get("_indexes", {}).get(None),
        )
        own = {} if index is None else {f"{name}_index": index[rows].to_numpy() for name, rows in ends.items()}
        return pd.DataFrame(ends | own | {"length": self.lengths})

    def export(self, path: str | Path) -> None:
        """Write the edges as .csv or .parquet, or the graph as .graphml."""
        self.graph.export(path)

    def finding(self) -> str:
        length = f"{self.total_length:,.4f}"
        return f"{self.edge_count:,} edges join the {self.rows:,} rows, with a total length of {length}."

    def draw(self, axes: "plots.Axes") -> None:
        axes.hist(self.lengths, bins=60, log=True, color=plots.BLUE)
        axes.set(xlabel="edge length", ylabel="edges")
        axes.yaxis.set_major_formatter("{x:g}")


@dataclass(frozen=True, kw_only=True)
class TreeQuestion(Question[SpanningTree]):
    result = SpanningTree
    counts_units = False

    k: int = layers_option(1)

    def plan(self, chooser: FeatureChooser) -> Plan:
        return make_plan(chooser, self, layers=self.k, min_rows=2)

    def needs_points(self, data: PreparedData, distinct: int) -> bool:
        return False

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> SpanningTree:
        return SpanningTree(**tree_fields(trees.tree(data), data, trees))


def tree_fields(found: Tree, data: PreparedData, trees: TreeSource) -> Record:
    sizes = {"total_length": found.total_length, "points": found.points, "edge_count": total_edges(found)}
    load = functools.partial(RowTree, found, data.ids, trees.origin)
    return data.result_fields(trees.work) | sizes | {"k": data.plan.layers, "load": load}


def tree(data: Data, *, k: int = TreeQuestion.k, **common: Unpack[CommonOptions]) -> SpanningTree:
    """The tree of a table's rows, with features chosen and scaled as in every analysis.

    >>> tree({"x": [0.0, 1.5, 4.5], "name": ["Ada", "Bo", "Cy"]}, scale="none").lengths.tolist()
    [1.5, 3.0]
    """
    return TreeQuestion.of(common, k=k).ask(MemoryTable(data))


def emst(
    points: Data,
    *,
    k: int = TreeQuestion.k,
    algorithm: Literal["auto", "kd", "blas"] = "auto",
    **how: Unpack[RunOptions],
) -> RowTree:
    """The exact Euclidean minimum spanning tree of the rows as they are, with nothing scaled or dropped.

    Returns `.edges` (n − 1 pairs of row numbers, the lower first), their ascending `.lengths`, and `.total_length`.
    `k` asks for so many edge-disjoint trees. `algorithm` (`auto`, `kd` or `blas`) changes only the speed.

    >>> emst([[0, 0], [3, 4], [0, 1]]).edges.tolist()
    [[0, 2], [1, 2]]
    """
    from crossedge.trees.exact import tree_of

    if (matrix := as_matrix(points)) is None:
        table = MemoryTable(points)
        require(set(table.kinds.values()) == {"number"}, "emst takes numbers only; leave out the text columns.")
        matrix = np.column_stack([np.asarray(one) for one in table.read(list(table.kinds)).columns.values()])
    require(len(matrix), "There are no points; give at least one row.")
    require_whole(k, "k", 1, MAX_LAYERS)
    if is_distance_matrix(matrix):
        log.warning(DISTANCES)
    with running(**Running.of(how).non_defaults()) if how else contextlib.nullcontext():
        found = RowTree(tree_of(matrix, k, find_name(algorithm, ("auto", "kd", "blas"), "algorithm")))
        found.edges  # noqa: B018  (sorted now, within the limit on threads)
        return found
