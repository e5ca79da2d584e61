"""A finished tree: which point each row holds, and the edges between points."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Tree:
    """The tree, or the layers of the k-MST, of the distinct points, which are numbered in lexicographic order."""

    point: np.ndarray  # of each row
    first: np.ndarray  # the edges' ends, layer after layer
    second: np.ndarray
    squares: np.ndarray  # the edges' squared lengths
    sizes: tuple[int, ...]  # the number of edges in each layer

    @classmethod
    def of(cls, point: np.ndarray, layers: list[Any]) -> "Tree":
        first, second, squares = layers[0] if len(layers) == 1 else map(np.concatenate, zip(*layers, strict=True))
        return cls(point, first, second, squares, tuple(len(layer.first) for layer in layers))

    @property
    def points(self) -> int:
        return self.sizes[0] + 1

    @cached_property
    def copies(self) -> np.ndarray:
        """How many rows hold each point."""
        return np.bincount(self.point) if self.points < len(self.point) else np.ones(self.points, np.int64)

    def layers(self, count: int) -> "Tree":
        """The first few layers."""
        if count == len(self.sizes):
            return self
        end = sum(self.sizes[:count])
        return Tree(self.point, self.first[:end], self.second[:end], self.squares[:end], self.sizes[:count])

    def row_edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The edges between rows, lower row first, and their lengths.

        A point stands at its first row. Edges of length 0 from there to its copies come before all the others.
        """
        rows = np.arange(len(self.point), dtype=np.int32)
        leader = np.empty(self.points, np.int32)
        leader[self.point[::-1]] = rows[::-1]
        a, b, lengths = leader.take(self.first), leader.take(self.second), np.sqrt(self.squares)
        if self.points < len(rows):
            leaders = leader.take(self.point)
            copies = rows[leaders != rows]
            a, b = np.concatenate([leaders[copies], a]), np.concatenate([copies, b])
            lengths = np.concatenate([np.zeros(len(copies)), lengths])
        return np.minimum(a, b), np.maximum(a, b), lengths
