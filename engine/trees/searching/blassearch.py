"""Neighbour search for high dimension: float32 matrix products rule pairs out, and exact distances decide the rest.

With x and y centred and rounded to float32, and u = 2⁻²⁴, the computed |x|² + |y|² − 2x·y (one product of length
d + 2, in any order of summation) is within 2(d + 2)u(|x|² + |y|²) of its true value, to first order. Rounding the
coordinates and norms adds at most 5u(|x|² + |y|²). Shrinking each norm by `slack` covers both with room for the
higher orders, so the product is a lower bound on the exact squared distance.
"""

import copy
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crossedge.runtime import in_chunks, parallel, report, serial_blas
from crossedge.trees.compiled import U, inlined, kernel
from crossedge.trees.lanes import WIDTH, aligned, bits, load, lowest_bit, spread, store, summed, where
from crossedge.trees.points import Points, squared_distance, squared_distances
from crossedge.trees.searching.neighbour_update import OLD, NeighbourUpdate, in_turns, insert, offer_pair
from crossedge.trees.searching.search import NONE, Eligibility, Neighbours

TILE = 384  # products are taken in squares that stay in the processor's cache
BLOCK = 64  # the least distance between any two blocks of this many places is remembered
MAX_BLOCKS = 2048
PILOT_STEP = 32  # in large components one query in this many goes first, to tighten the bounds for the others
UNDERFLOW = 2.0**-100  # more than all that a product can lose to underflow
FAR = np.float32(1e37)  # the norm of the rows that pad the last block

_buffers, _NOTHING = threading.local(), np.empty(0, np.float32)


def slack(dimension: int) -> float:
    return 2.2 * (dimension + 8) * 2.0**-24


class Exact(NamedTuple):
    """The data needed to compute the exact distance between two places."""

    data: np.ndarray
    rows: np.ndarray  # the data's row at each place
    order: np.ndarray  # NONE hides a place
    unit: float  # a squared distance times this is in the products' units


class BlasSearch:
    name = "blas"
    index = None

    def __init__(self, points: Points, order: np.ndarray | None = None) -> None:
        """With an `order`, the points are by place already."""
        count, dimension = len(points.rows), points.data.shape[1]
        self.centre = np.median(points.data[points.rows[:: count // 64 + 1]], axis=0).astype(np.float64)
        extent = 2 * max(float(points.data.max()), -float(points.data.min()))
        self.scale = 2.0 ** (40 - max(np.frexp(extent)[1], -460))  # a power of two that leaves no overflow
        self.laid_out, self.order = points, np.arange(count, dtype=np.int32) if order is None else order
        self.vectors = np.zeros((-(-count // BLOCK) * BLOCK, dimension + 2), np.float32)  # rows of x, |x|², 1
        self.vectors[count:, -2:] = FAR, 1
        self._fill(points)
        if order is None and count > 4 * TILE:
            self.order = self._cluster_order()
            self.laid_out = points.subset(self.order)
            self._fill(self.laid_out)
        self.exact = Exact(*self.laid_out, self.order, self.scale**2)
        self.places = np.arange(len(self.vectors), dtype=np.int32).clip(max=count - 1)
        self.candidates = self.vectors  # those of `places`
        self.gaps: np.ndarray | None = None
        self.block = BLOCK * -(-count // (BLOCK * MAX_BLOCKS))
        self.width = 8

    def _fill(self, points: Points) -> None:
        shrink = 1 - slack(points.data.shape[1])
        centre, count = self.centre, len(points.rows)
        in_chunks(lambda a, b: _round(points, centre, self.scale, shrink, self.vectors, a, b), count, 2048)

    def _cluster_order(self) -> np.ndarray:
        """Group points by their nearest pivot, and chain the pivots in Prim's order, which keeps clusters whole."""
        count = len(self.order)
        pivots = self.vectors[np.random.default_rng(0).choice(count, min(512, count // 64), replace=False)]
        with serial_blas:
            between = _products(pivots, pivots).copy()
            nearest = in_chunks(lambda a, b: _products(self.vectors[a:b], pivots).argmin(axis=1), count, TILE)
        turn, reach, latest = np.empty(len(pivots), np.int16), np.full(len(pivots), np.inf), 0
        for step in range(len(pivots)):
            turn[latest] = step
            between[:, latest] = reach[latest] = np.inf
            latest = int(np.minimum(reach, between[latest], out=reach).argmin())
        return np.argsort(turn[np.concatenate(nearest)], kind="stable").astype(np.int32)

    def among(self, wanted: np.ndarray) -> "BlasSearch":
        search, places = copy.copy(self), np.flatnonzero(wanted).astype(np.int32)
        search.exact = self.exact._replace(order=np.where(wanted, self.order, np.int32(NONE)))
        if 2 * len(places) < len(wanted):
            search.places = np.pad(places, (0, -len(places) % BLOCK), mode="edge")
            search.candidates = self.vectors[search.places]
        return search

    def add_new_points(self, update: NeighbourUpdate) -> None:
        def prepare(new_places: np.ndarray, update: NeighbourUpdate) -> Callable[[int], None]:
            vectors, limits = self.vectors[new_places], np.empty(TILE, np.float32)
            return lambda left: _pair(
                _products(vectors, self.vectors[left : left + TILE]), self.exact, new_places, left, limits, update
            )

        # Shuffle the tiles. If each were nearer than the last, a neighbour list would be rewritten for every tile.
        lefts = np.random.default_rng(0).permutation(np.arange(0, len(self.vectors), TILE)).tolist()
        with serial_blas:
            in_turns(prepare, np.flatnonzero(update.status >= 0).astype(np.int32), TILE, lefts, update)

    def neighbours(self, width: int) -> Neighbours:
        """One pass over the upper tiles keeps each point's least lower bounds; those pairs are then measured."""
        count, padded = len(self.order), len(self.vectors)
        places = np.full((padded, width + 1), NONE, np.int32)
        lower = np.full((padded, width + 1), FAR / 2, np.float32)
        limits = lower[:, 0].copy()
        limits[count:] = -np.inf
        blocks = -(-padded // self.block)
        gaps = np.full((blocks, blocks), np.inf, np.float32)
        side = max(1, TILE // self.block) * self.block
        tiles = -(-padded // side)

        def tile(pair: tuple[int, int]) -> None:
            top, left = pair[0] * side, pair[1] * side
            products = _products(self.vectors[top : top + side], self.vectors[left : left + side])
            least = np.empty(products.shape[1], np.float32)
            _screen(products, top, left, places, lower, limits, least, gaps, self.block)

        with serial_blas:
            parallel(tile, [(a, a) for a in range(tiles)])  # near pairs first, which tightens the limits early
            for total in range(tiles):  # tiles whose numbers have one sum share no point, so they can run together
                parallel(tile, [(a, b) for a in range(tiles) if a < (b := (total - a) % tiles)])
                report("Finding neighbours", (total + 1) / tiles)
        self.gaps = np.minimum(gaps, gaps.T)
        found = Neighbours.blank(count, width)
        in_chunks(lambda a, b: _measure(self.exact, places, limits, found, np.empty(width), a, b), count, 512)
        # Far from the centre, the margin can leave a list nearly empty. One exact query fills it, for all rounds.
        margins = 2 * slack(self.exact.data.shape[1]) * self.vectors[:count, -2]
        short = found.places[:, width // 2] == self.places[:count]
        short &= (places[:count, -1] != NONE) & (margins > limits[:count] / 200)
        if len(again := np.flatnonzero(short).astype(np.int32)):
            cutoffs = np.empty(count)
            cutoffs[again] = squared_distances(self.laid_out, again, places[again, -1])
            for whole, part in zip(found, self.query(again, cutoffs, width, Eligibility.others(count)), strict=True):
                whole[again] = part
        return found

    def query(self, queries: np.ndarray, cutoffs: np.ndarray, width: int, allowed: Eligibility) -> Neighbours:
        if len(queries) > PILOT_STEP * max(len(cutoffs), 16):
            self.query(queries[::PILOT_STEP].copy(), cutoffs, width, allowed)
        found = Neighbours(np.repeat(queries[:, None], width, 1), np.zeros(len(queries)))
        due = np.arange(len(queries))
        if len(allowed.lower_bounds):
            due = due[allowed.lower_bounds[queries] <= cutoffs[allowed.component[queries]]]
        components = allowed.component[self.places]
        by_block = components.reshape(-1, BLOCK)
        owners = np.where((by_block == by_block[:, :1]).all(axis=1), by_block[:, 0], NONE)
        offsets = np.arange(BLOCK)
        spanned = np.arange(len(owners)) * BLOCK // self.block

        def answer(start: int, stop: int) -> None:
            chosen = due[start:stop]
            mine = queries[chosen]
            own = allowed.component[mine]
            places, values = found.places[chosen], np.repeat(cutoffs[own, None], width, 1)
            # A block is skipped if it lies in the query's own component, or if the first pass found every one of
            # its points to be beyond the cutoff from every point of the query's block.
            wanted = owners != own[:, None]
            if self.gaps is not None:
                wanted &= self.gaps[mine // self.block][:, spanned] <= values[:, :1] * self.exact.unit
            blocks = np.flatnonzero(wanted.any(axis=0))
            vectors, step = self.vectors[mine], TILE * TILE // BLOCK // max(len(mine), 16)
            for at in range(0, len(blocks), step):
                some = blocks[at : at + step]
                run = some[-1] - some[0] + 1 == len(some)
                span = (
                    slice(some[0] * BLOCK, (some[-1] + 1) * BLOCK) if run else (some[:, None] * BLOCK + offsets).ravel()
                )
                products = _products(vectors, self.candidates[span])
                _confirm(products, self.exact, mine, self.places[span], components[span], allowed, places, values)
            found.places[chosen], found.lower_bounds[chosen] = places, values[:, -1]
            np.minimum.at(cutoffs, own, values[:, -1])  # if threads race, either cutoff is valid

        with serial_blas:
            shared = min(len(due) // 2 + 1, 128 if self.gaps is not None else 256)
            size = max(64, min(TILE * TILE // len(self.places), 2048), shared)
            in_chunks(answer, len(due), size, "Joining components")
        return found


def _buffer(name: str, rows: int, columns: int) -> np.ndarray:
    """Memory that this thread uses again and again. Fresh pages for each tile can cost as much as its products."""
    if len(held := getattr(_buffers, name, _NOTHING)) < rows * columns:
        setattr(_buffers, name, held := aligned(rows * columns, np.float32))
    return held[: rows * columns].reshape(rows, columns)


def _products(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The lower bounds, until this thread's next call: rows of −2x, 1, |x|² times rows of y, |y|², 1."""
    left = np.multiply(some, np.float32(-2), out=_buffer("left", *some.shape))
    left[:, -2], left[:, -1] = 1, some[:, -2]
    return np.matmul(left, others.T, out=_buffer("products", len(some), len(others)))


@kernel
def _round(
    points: Points, centre: np.ndarray, scale: float, shrink: float, out: np.ndarray, start: int, stop: int
) -> None:
    dimension = len(centre)
    for at in range(start, stop):
        row, total = points.rows[at], spread(0.0)
        for axis in range(dimension):
            out[at, axis] = (points.data[row, axis] - centre[axis]) * scale
        for axis in range(0, dimension - WIDTH + 1, WIDTH):
            values = spread(0.0) + load(out, at * out.shape[1] + axis)
            total = total + values * values
        norm = summed(total)
        for axis in range(dimension - dimension % WIDTH, dimension):
            norm += np.float64(out[at, axis]) ** 2
        out[at, dimension], out[at, dimension + 1] = norm * shrink - UNDERFLOW, 1


@inlined
def _note(places: np.ndarray, lower: np.ndarray, limits: np.ndarray, place: int, other: int, bound: float) -> None:
    """Put a lower bound among a point's least ones, if it belongs there."""
    if bound < limits[place]:
        rank = places.shape[1] - 1
        while rank and lower[place, rank - 1] > bound:
            places[place, rank], lower[place, rank] = places[place, rank - 1], lower[place, rank - 1]
            rank -= 1
        places[place, rank], lower[place, rank] = other, bound
        limits[place] = lower[place, places.shape[1] - 1]


@kernel
def _screen(
    products: np.ndarray,
    top: int,
    left: int,
    places: np.ndarray,
    lower: np.ndarray,
    limits: np.ndarray,
    least: np.ndarray,
    gaps: np.ndarray,
    block: int,
) -> None:
    """Offer a tile's lower bounds to the points of its rows and of its columns, and note its blocks' least ones."""
    rows, columns = products.shape
    for row in range(rows):
        if row % BLOCK == 0:
            for column in range(columns):
                least[column] = np.inf
        for first in range(row - row % BLOCK if top == left else 0, columns, BLOCK):
            near = 0
            for offset in range(0, BLOCK, WIDTH):
                column = first + offset
                bounds, held = load(products, row * columns + column), load(least, column)
                store(least, column, where(bounds < held, bounds, held))
                near |= bits((bounds < limits[top + row]) | (bounds < load(limits, left + column))) << offset
            while near:
                column = first + lowest_bit(near)
                near &= near - 1
                if top + row < left + column:
                    _note(places, lower, limits, top + row, left + column, products[row, column])
                    _note(places, lower, limits, left + column, top + row, products[row, column])
        if row % BLOCK == BLOCK - 1:
            for first in range(0, columns, BLOCK):
                gap = gaps[(top + row) // block, (left + first) // block]
                for column in range(first, first + BLOCK):
                    gap = min(gap, least[column])
                gaps[(top + row) // block, (left + first) // block] = gap


@kernel
def _measure(
    exact: Exact, places: np.ndarray, limits: np.ndarray, found: Neighbours, values: np.ndarray, start: int, stop: int
) -> None:
    """List the candidates that prove nearer than the lower bound on all the points that were passed over."""
    for place in range(start, stop):
        lower_bound = max(0.0, limits[place] / exact.unit)
        for rank in range(len(values)):
            found.places[place, rank], values[rank] = place, lower_bound
        for rank in range(len(values)):
            other = places[place, rank]
            if other != NONE:
                value = squared_distance(exact.data, exact.rows[place], exact.rows[other])
                if value < lower_bound:
                    insert(exact.order, found.places[place], values, place, other, value)
        found.lower_bounds[place] = lower_bound


@inlined
def _beyond(data: np.ndarray, a: int, b: int, limit: float) -> bool:
    """A second filter, for clusters too far out for float32: the same terms as `squared_distance`, summed across lanes.

    Reordering non-negative terms changes a float64 sum by far less than the margin, and leaving some out lowers it.
    """
    dimension, total = data.shape[1], spread(0.0)
    for axis in range(0, dimension - WIDTH + 1, WIDTH):
        gap = spread(0.0) + load(data, a * dimension + axis) - load(data, b * dimension + axis)
        total = total + gap * gap
    return bool(summed(total) > limit * (1 + 1e-9))


@kernel
def _confirm(
    products: np.ndarray,
    exact: Exact,
    queries: np.ndarray,
    candidates: np.ndarray,
    components: np.ndarray,
    allowed: Eligibility,
    places: np.ndarray,
    values: np.ndarray,
) -> None:
    """Measure every eligible pair of a tile whose lower bound doesn't rule it out."""
    rows, columns = products.shape
    for row in range(rows):
        place, limit = queries[row], values[row, values.shape[1] - 1]
        for first in range(0, columns, WIDTH):
            # Rounding the limit to float32 is monotone, so it can't fall below a bound that it was above.
            close = load(products, row * columns + first) <= limit * exact.unit
            near = bits(close & (load(components, first) != allowed.component[place]))
            while near:
                other = candidates[first + lowest_bit(near)]
                near &= near - 1
                barred = exact.order[other] == NONE
                if len(allowed.starts):
                    for at in range(allowed.starts[place], allowed.starts[place + 1]):
                        barred |= allowed.barred[at] == other
                if not barred and not _beyond(exact.data, exact.rows[place], exact.rows[other], limit):
                    value = squared_distance(exact.data, exact.rows[place], exact.rows[other])
                    insert(exact.order, places[row], values[row], place, other, value)
                    limit = values[row, values.shape[1] - 1]


@kernel
def _pair(
    products: np.ndarray, exact: Exact, new_places: np.ndarray, left: int, limits: np.ndarray, update: NeighbourUpdate
) -> None:
    """Measure each pair in a tile that may be near enough to enter either point's neighbour list, and offer it."""
    rows, columns = products.shape
    for column in range(columns):
        old = left + column < len(exact.order) and update.status[left + column] == OLD
        limits[column] = update.lower_bounds[left + column] * exact.unit if old else -np.inf
    for row in range(rows):
        new = new_places[row]
        for first in range(0, columns, WIDTH):
            bounds = load(products, row * columns + first)
            near = bits((bounds <= update.lower_bounds[U(new)] * exact.unit) | (bounds <= load(limits, first)))
            while near:
                other = np.int32(left + first + lowest_bit(near))
                near &= near - 1
                if other < len(exact.order) and other != new and exact.order[other] != NONE:
                    theirs = update.lower_bounds[other] if update.status[other] == OLD else 0.0
                    lower_bound = max(update.lower_bounds[new], theirs)
                    if not _beyond(exact.data, exact.rows[new], exact.rows[other], lower_bound):
                        offer_pair(update, new, other, squared_distance(exact.data, exact.rows[new], exact.rows[other]))
