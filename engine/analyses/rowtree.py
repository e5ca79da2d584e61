"""A tree as users see it: edges between rows."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from crossedge.analyses.columns import Column, Levels, take
from crossedge.errors import require
from crossedge.trees.tree import Tree, positions

Attributes = Callable[[], tuple[np.ndarray, dict[str, Column]]]


class RowTree:
    """`edges` holds pairs of row numbers, the lower first, in order of `lengths`. Copies join at length 0."""

    def __init__(self, tree: Tree, ids: np.ndarray | None = None, attributes: Attributes | None = None) -> None:
        self._tree, self._ids, self._attributes = tree, ids, attributes

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        from crossedge.trees.points import by_length

        low, high, squares = self._tree.row_edges()
        if self._ids is not None:
            a, b = self._ids[low], self._ids[high]
            low, high = np.minimum(a, b), np.maximum(a, b)
        return by_length(low, high, squares)

    @property
    def edges(self) -> np.ndarray:
        return self._sorted[0]

    @property
    def lengths(self) -> np.ndarray:
        return self._sorted[1]

    @property
    def ids(self) -> np.ndarray:
        return np.arange(len(self._tree.point)) if self._ids is None else self._ids

    @property
    def total_length(self) -> float:
        return self._tree.total_length

    def __repr__(self) -> str:
        return f"RowTree(rows={len(self._tree.point)}, total_length={self.total_length})"

    def to_igraph(self, columns: bool = True) -> Any:
        """A graph with a vertex for each row, which carries its `row_id` and its columns; edges carry `length`."""
        import igraph

        graph = igraph.Graph(
            len(self.ids), positions(self.ids, self.edges), edge_attrs={"length": self.lengths.tolist()}
        )
        if columns and self._attributes:
            ids, found = self._attributes()
            rows = positions(ids, self.ids)
            require((rows >= 0).all(), "Rows of this tree have since been deleted; ask for the tree again.")
            for name, column in found.items():
                kept = take(column, rows)
                graph.vs[name] = (kept.texts() if isinstance(kept, Levels) else kept).tolist()
        graph.vs["row_id"] = self.ids.tolist()
        return graph

    def export(self, path: str | Path) -> None:
        """Write the edges as .csv or .parquet, or the graph as .graphml."""
        from crossedge.storage.export import replacing, write_table

        if Path(path).suffix.lower() == ".graphml":
            graph = self.to_igraph()
            for name in graph.vs.attributes():  # igraph drops a text attribute that has a gap
                graph.vs[name] = ["" if value is None else value for value in graph.vs[name]]
            with replacing(path) as temporary:
                graph.write_graphml(str(temporary))
        else:
            write_table(
                path, {"source": self.edges[:, 0], "target": self.edges[:, 1], "length": self.lengths}, also=".graphml"
            )
