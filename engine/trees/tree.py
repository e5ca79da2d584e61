"""A finished tree: which point each row holds, and the edges between points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from crossedge.runtime import in_chunks

CHUNK = 2**17
Work = Literal["reused", "updated", "built"]  # how a tree was got, from the least work to the most


@dataclass(frozen=True)
class Coded:
    """Rows of numbers and categories, with one axis for each category however many levels it has."""

    matrix: np.ndarray  # at least one axis of numbers, and then the categories' codes
    categories: int = 0
    mismatch: float = 0.0  # what two different levels add to a squared distance
    keys: np.ndarray | None = None  # identify each axis and, at the position of its code, each level

    @classmethod
    def of(cls, rows: Coded | np.ndarray) -> Coded:
        return rows if isinstance(rows, Coded) else cls(rows)

    def __getitem__(self, rows: np.ndarray | slice) -> Coded:
        return self.holding(self.matrix[rows])

    def holding(self, matrix: np.ndarray) -> Coded:
        """Other rows on the same axes."""
        return replace(self, matrix=matrix)


@dataclass(frozen=True)
class Tree:
    """The tree, or the layers of the k-MST, of the distinct points.

    A tree that was built or updated numbers its points in lexicographic order.
    """

    point: np.ndarray  # of each row
    first: np.ndarray  # the edges' ends, layer after layer
    second: np.ndarray
    squares: np.ndarray  # the edges' squared lengths
    sizes: tuple[int, ...]  # the number of edges in each layer

    @classmethod
    def of(cls, point: np.ndarray, layers: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> Tree:
        first, second, squares = layers[0] if len(layers) == 1 else map(np.concatenate, zip(*layers, strict=True))
        return cls(point, first, second, squares, tuple(len(layer[0]) for layer in layers))

    @property
    def points(self) -> int:
        return self.sizes[0] + 1

    @cached_property
    def copies(self) -> np.ndarray:
        """How many rows hold each point."""
        return np.bincount(self.point) if self.points < len(self.point) else np.ones(self.points, np.int64)

    def degrees(self) -> np.ndarray:
        """How many edges meet at each point."""
        return np.bincount(self.first, minlength=self.points) + np.bincount(self.second, minlength=self.points)

    @cached_property
    def first_rows(self) -> np.ndarray:
        """The first row that holds each point."""
        if self.points == len(self.point) and (self.point[1:] > self.point[:-1]).all():  # as when it was stored
            return self.point
        first_row = np.empty(self.points, np.int32)
        first_row[self.point[::-1]] = np.arange(len(self.point) - 1, -1, -1, dtype=np.int32)
        return first_row

    @cached_property
    def sorted_squares(self) -> np.ndarray:
        return np.sort(self.squares)

    @cached_property
    def total_length(self) -> float:
        """Summed in ascending order, so that the order of the edges changes no bit."""
        return float(np.sqrt(self.sorted_squares).sum())

    def layers(self, count: int) -> Tree:
        """The first few layers."""
        if count == len(self.sizes):
            return self
        end = sum(self.sizes[:count])
        return Tree(self.point, self.first[:end], self.second[:end], self.squares[:end], self.sizes[:count])

    def row_edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The edges between rows, lower row first, and their squared lengths.

        A point stands at its first row. Edges of length 0 from there to its copies come before all the others.
        """
        first_row = self.first_rows
        a, b, squares = gather(first_row, self.first), gather(first_row, self.second), self.squares
        if self.points < len(self.point):
            rows, first_rows = np.arange(len(self.point), dtype=np.int32), first_row.take(self.point)
            copies = rows[first_rows != rows]
            a, b = np.concatenate([first_rows[copies], a]), np.concatenate([copies, b])
            squares = np.concatenate([np.zeros(len(copies)), squares])
        return np.minimum(a, b), np.maximum(a, b), squares

    def row_layers(self) -> np.ndarray:
        """The layer of each of `row_edges`: 0 for an edge to a copy."""
        return np.repeat(np.arange(len(self.sizes) + 1, dtype=np.int16), [len(self.point) - self.points, *self.sizes])

    @classmethod
    def from_rows(
        cls, rows: int, low: np.ndarray, high: np.ndarray, squares: np.ndarray, layer: np.ndarray, layers: int
    ) -> Tree:
        """The inverse of `row_edges`, where layer 0 marks the edges to copies. Points are numbered in row order."""
        sizes = np.bincount(layer, minlength=layers + 1)
        point = np.arange(rows, dtype=np.int32)
        if sizes[0]:
            copies = layer == 0
            leads = np.ones(rows, np.bool_)
            leads[high[copies]] = False
            point = leads.cumsum(dtype=np.int32) - 1
            point[high[copies]] = point[low[copies]]
            low, high = point.take(low), point.take(high)
        if sizes[1] < len(layer):
            order = np.argsort(layer, kind="stable")[sizes[0] :]
            low, high, squares = low[order], high[order], squares[order]
        return cls(point, low, high, squares, tuple(sizes[1:].tolist()))


def gather(values: np.ndarray, indexes: np.ndarray) -> np.ndarray:
    """`values[indexes]` for valid indexes, on every thread and without a 64-bit copy of them."""
    if len(indexes) <= CHUNK:
        return values.take(indexes)
    out = np.empty(len(indexes), values.dtype)
    in_chunks(lambda a, b: values.take(indexes[a:b], out=out[a:b], mode="wrap"), len(out), CHUNK)
    return out


def positions(ids: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted id stands among distinct `ids`, or -1."""
    low, high = int(ids.min(initial=0)), int(ids.max(initial=0))
    count_up = high - low + 1 == len(ids) > CHUNK and (ids[1:] > ids[:-1]).all()  # no row has ever left
    if count_up and low <= wanted.min(initial=low) and wanted.max(initial=low) <= high:
        return np.subtract(wanted, low, out=np.empty(wanted.shape, np.int32), casting="unsafe")
    if high - low < 16 * len(ids) + 2**20:  # ids are dense unless most rows are gone
        table = np.full(high - low + 3, -1, np.int32)
        table[ids - (low - 1)] = np.arange(len(ids), dtype=np.int32)
        return table.take(wanted - (low - 1), mode="clip")
    order = np.argsort(ids).astype(np.int32)
    found = order.take(ids[order].searchsorted(wanted), mode="clip")
    return np.where(ids[found] == wanted, found, np.int32(-1))
