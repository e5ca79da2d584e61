"""Lower bounds on the squared distances of many pairs at once, from float32 matrix products.

With x and y centred and rounded to float32, and u = 2⁻²⁴, the computed |x|² + |y|² − 2x·y (one product of length
d + 2, in any order of summation) is within 2(d + 2)u(|x|² + |y|²) of its true value, to first order. Rounding the
coordinates and norms adds at most 5u(|x|² + |y|²). Shrinking each norm by `slack` covers both with room for the
higher orders, so the product is a lower bound on the exact squared distance.

A category becomes a few indicators. Levels that share one count as equal, which only lowers the bound.
"""

import numpy as np

from crossedge.runtime import in_chunks
from crossedge.trees import bytes as byte_products
from crossedge.trees.compiled import kernel
from crossedge.trees.lanes import WIDTH, load, spread, summed
from crossedge.trees.points import DIFFERENT, Points
from crossedge.trees.searching.rounded import ROWS, Rounded, filtered
from crossedge.trees.searching.tiles import BLOCK, Tile, buffer, mark_all

UNDERFLOW = 2.0**-100  # more than all that a product can lose to underflow
FAR = np.float32(1e37)  # the norm of the rows that pad the last block
MAX_INDICATORS = 64
MIN_ROUNDED, MAX_ROUNDED = 40, 2**16  # columns: with fewer, bytes gain nothing; with more, their sums could overflow
MIN_QUERIES, MIN_PAIRS = 400, 2e7  # that repay the rounding


def slack(dimension: int) -> float:
    return 2.2 * (dimension + 8) * 2.0**-24


def has_bytes(dimension: int) -> bool:
    return byte_products.AVAILABLE and MIN_ROUNDED <= dimension <= MAX_ROUNDED


def widths(levels: np.ndarray) -> np.ndarray:
    """How many indicators stand for each category."""
    return np.minimum(levels, MAX_INDICATORS)


class Bounds:
    """Some points as rows of x, |x|², 1, padded to whole blocks."""

    def __init__(self, vectors: np.ndarray, unit: float) -> None:
        self.vectors = vectors
        self.unit = unit  # a squared distance times this is in the bounds' units
        self.numbers = np.arange(len(vectors), dtype=np.int32)
        self.rounded: Rounded | None = None

    @classmethod
    def of(cls, points: Points) -> Bounds:
        count, numbers = len(points.rows), points.data.shape[1] - len(points.penalties)
        centre = np.median(points.data[points.rows[:: count // 64 + 1], :numbers], axis=0).astype(np.float64)
        extent = 2 * max(float(points.data.max()), -float(points.data.min()))
        scale = 2.0 ** (40 - max(np.frexp(extent)[1], -460))  # a power of two that leaves no overflow
        indicators = widths(points.code_ranges()[1])
        vectors = np.zeros((-(-count // BLOCK) * BLOCK, (dimension := numbers + int(indicators.sum())) + 2), np.float32)
        vectors[count:, -2:], shrink = (FAR, 1), 1 - slack(dimension)
        in_chunks(lambda a, b: _fill(points, centre, scale, indicators, shrink, vectors, a, b), count, 2048)
        return cls(vectors, scale**2)

    def take(self, chosen: np.ndarray) -> Bounds:
        return Bounds(self.vectors.take(chosen, axis=0), self.unit)

    def margins(self) -> np.ndarray:
        """About how far each point's bounds fall short."""
        return 2 * slack(self.vectors.shape[1] - 2) * self.vectors[:, -2]

    def prepare(self, queries: int, others: Bounds) -> None:
        """Before so many of these points are compared with the others, round both to bytes if that pays."""
        suits = has_bytes(self.vectors.shape[1] - 2)
        if suits and min(queries, len(others.vectors)) >= MIN_QUERIES and queries * len(others.vectors) >= MIN_PAIRS:
            for one in self, others:
                one.rounded = one.rounded or Rounded.of(one.vectors)

    def tile(
        self,
        rows: np.ndarray | slice,
        others: Bounds,
        blocks: np.ndarray,
        row_limits: np.ndarray,
        column_limits: np.ndarray,
    ) -> Tile:
        """From some points to ascending blocks of the others. The limits are float32."""
        tile, limits = Tile.blank(len(row_limits), len(blocks)), (row_limits, column_limits)
        if self.rounded and others.rounded:
            totals = buffer("totals", ROWS, BLOCK, np.int32)
            if filtered(self.rounded, self.numbers[rows], others.rounded, blocks, *limits, totals, tile):
                return tile
            tile.least[:] = np.inf
        tile = tile._replace(bounds=products(self.vectors[rows], others.vectors[span_of(blocks)]))
        mark_all(tile, *limits)
        return tile


def span_of(blocks: np.ndarray) -> np.ndarray | slice:
    """The points of ascending blocks."""
    if blocks[-1] - blocks[0] + 1 == len(blocks):
        return slice(blocks[0] * BLOCK, (blocks[-1] + 1) * BLOCK)
    return (blocks[:, None] * BLOCK + np.arange(BLOCK)).ravel()


def products(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The lower bounds, until this thread's next call: rows of −2x, 1, |x|² times rows of y, |y|², 1."""
    left = np.multiply(some, np.float32(-2), out=buffer("left", *some.shape))
    left[:, -2], left[:, -1] = 1, some[:, -2]
    return np.matmul(left, others.T, out=buffer("bounds", len(some), len(others)))


@kernel
def _fill(
    points: Points,
    centre: np.ndarray,
    scale: float,
    indicators: np.ndarray,
    shrink: float,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    numbers, dimension = len(centre), out.shape[1] - 2
    for at in range(start, stop):
        row, total, first = points.rows[at], spread(0.0), numbers
        for axis in range(numbers):
            out[at, axis] = (points.data[row, axis] - centre[axis]) * scale
        for own, width in enumerate(indicators):
            height = np.sqrt(points.penalties[own, DIFFERENT] / 2) * scale
            out[at, first + int(points.data[row, numbers + own]) % width] = height
            first += width
        for axis in range(0, dimension - WIDTH + 1, WIDTH):
            values = spread(0.0) + load(out, at * out.shape[1] + axis)
            total = total + values * values
        norm = summed(total)
        for axis in range(dimension - dimension % WIDTH, dimension):
            norm += np.float64(out[at, axis]) ** 2
        out[at, dimension], out[at, dimension + 1] = norm * shrink - UNDERFLOW, 1
