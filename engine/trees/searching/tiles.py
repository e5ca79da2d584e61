"""A tile of pairs: what a lower bound hands to the search, whichever way it was computed."""

import threading
from typing import Any, NamedTuple

import numpy as np

from crossedge.trees.compiled import U, inlined, kernel
from crossedge.trees.lanes import WIDTH, aligned, bits, load, store, where

BLOCK = 64  # points, one for each bit of a word

_buffers = threading.local()


class Tile(NamedTuple):
    """Some points against whole blocks of others. It lasts until the thread's next one."""

    bounds: np.ndarray  # rows × columns; only those that `near` marks are filled in
    near: np.ndarray  # rows × blocks: as bits, the pairs whose bound may be within the limit of its row or its column
    least: np.ndarray  # blocks of rows × blocks × WIDTH, whose minimum is a lower bound on all those pairs

    @classmethod
    def blank(cls, rows: int, blocks: int) -> Tile:
        least = np.full((-(-rows // BLOCK), blocks, WIDTH), np.inf, np.float32)
        return cls(buffer("bounds", rows, blocks * BLOCK), np.empty((rows, blocks), np.int64), least)


def buffer(name: str, rows: int, columns: int, kind: Any = np.float32) -> np.ndarray:
    """Memory that this thread uses again and again. Fresh pages for each tile can cost as much as its products."""
    if len(held := getattr(_buffers, name, ())) < rows * columns:
        setattr(_buffers, name, held := aligned(rows * columns, kind))
    return np.asarray(held)[: rows * columns].reshape(rows, columns)


@inlined
def mark(tile: Tile, row: int, block: int, four: Any, limit: float, column_limits: np.ndarray) -> int:
    """Note and return which of a row's bounds to a block, given as four vectors, are within the limits."""
    a, b, c, d = four
    at, first = (U(row) // U(BLOCK) * tile.least.shape[1] + block) * WIDTH, block * BLOCK
    a_b, c_d, held = where(a < b, a, b), where(c < d, c, d), load(tile.least, at)
    least = where(a_b < c_d, a_b, c_d)
    store(tile.least, at, where(least < held, least, held))
    near = bits((a <= limit) | (a <= load(column_limits, first)))
    near |= bits((b <= limit) | (b <= load(column_limits, first + WIDTH))) << WIDTH
    near |= bits((c <= limit) | (c <= load(column_limits, first + 2 * WIDTH))) << 2 * WIDTH
    near |= bits((d <= limit) | (d <= load(column_limits, first + 3 * WIDTH))) << 3 * WIDTH
    tile.near[U(row), U(block)] = near
    return int(near)


@kernel
def mark_all(tile: Tile, row_limits: np.ndarray, column_limits: np.ndarray) -> None:
    """Finish a tile whose bounds are all filled in."""
    bounds = tile.bounds
    for row in range(len(bounds)):
        for block in range(tile.near.shape[1]):
            at = row * bounds.shape[1] + block * BLOCK
            four = (
                load(bounds, at),
                load(bounds, at + WIDTH),
                load(bounds, at + 2 * WIDTH),
                load(bounds, at + 3 * WIDTH),
            )
            mark(tile, row, block, four, row_limits[row], column_limits)
