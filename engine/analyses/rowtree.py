"""A tree as users see it: edges between rows."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crossedge.errors import require
from crossedge.prepare import Levels, Rows, take
from crossedge.trees.tree import Tree, positions

if TYPE_CHECKING:
    import igraph


class Origin(NamedTuple):
    """Callbacks to the source table, which a tree's result needs for exporting after the analysis has ended."""

    read: Callable[[], Rows]  # every column
    check_output: Callable[[str | Path], None] | None = None  # refuses a file that the table came from


class RowTree:
    """`edges` holds pairs of row numbers, the lower first, in order of `lengths`. Copies join at length 0."""

    def __init__(self, tree: Tree, ids: np.ndarray | None = None, origin: Origin | None = None) -> None:
        self._tree, self._ids, self._origin = tree, ids, origin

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

    def to_igraph(self, columns: bool = True) -> "igraph.Graph":
        """A graph with a vertex for each row, which carries its `row_id` and its columns; edges carry `length`."""
        import igraph

        edges, lengths = positions(self.ids, self.edges), {"length": self.lengths.tolist()}
        return igraph.Graph(len(self.ids), edges, vertex_attrs=self._vertices(columns), edge_attrs=lengths)

    def _vertices(self, columns: bool) -> dict[str, list[object]]:
        vertices = {}
        if columns and self._origin:
            ids, found = self._origin.read()
            rows = positions(ids, self.ids)
            require((rows >= 0).all(), "Rows of this tree have since been deleted; ask for the tree again.")
            for name, column in found.items():
                kept = take(column, rows)
                vertices[name] = (kept.texts() if isinstance(kept, Levels) else kept).tolist()
        return vertices | {"row_id": self.ids.tolist()}

    def export(self, path: str | Path) -> None:
        """Write the edges as .csv or .parquet, or the graph as .graphml."""
        from crossedge.storage.export.graphml import write_graphml
        from crossedge.storage.export.tables import write_table

        if self._origin and self._origin.check_output:
            self._origin.check_output(path)
        if Path(path).suffix.lower() == ".graphml":
            write_graphml(path, self._vertices(True), positions(self.ids, self.edges).tolist(), self.lengths.tolist())
        else:
            columns = {"source": self.edges[:, 0], "target": self.edges[:, 1], "length": self.lengths}
            write_table(path, columns, also=".graphml")
