"""Fitted representations as plain numbers, which JSON holds and NumPy alone applies."""

import numpy as np

from crossedge.options import Record

Map = Record


def linear_map(centre: np.ndarray, matrix: np.ndarray) -> Map:
    return {"kind": "linear", "centre": centre.tolist(), "matrix": matrix.tolist()}


def apply(fitted: Map, matrix: np.ndarray) -> np.ndarray:
    """Represent each row. A quantizer gives one indicator column for each of its cells."""
    if fitted["kind"] == "subset":
        return matrix[:, fitted["columns"]]
    if fitted["kind"] == "quantizer":
        return (cells(fitted, matrix)[:, None] == np.arange(len(fitted["axis"]) + 1)).astype(np.float64)
    # Not a BLAS product, whose last bits depend on a row's position: copies of a row must stay copies.
    return np.einsum("ij,kj->ik", np.ascontiguousarray(matrix) - fitted["centre"], np.array(fitted["matrix"]))


def cells(fitted: Map, matrix: np.ndarray) -> np.ndarray:
    """The cell of each row. Split s sends a row to `children[s]`, another split or, if negative, the cell −1 − c."""
    axis, threshold, children = (np.array(fitted[name]) for name in ("axis", "threshold", "children"))
    node = np.full(len(matrix), 0 if len(axis) else -1)
    while len(rows := np.flatnonzero(node >= 0)):
        at = node[rows]
        node[rows] = children[at, (matrix[rows, axis[at]].astype(np.float32) > threshold[at]).astype(int)]
    return -1 - node
