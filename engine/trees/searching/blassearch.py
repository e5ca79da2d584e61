"""Neighbour search for high dimension: lower bounds on all pairs rule most out, and exact distances decide the rest."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crossedge.runtime import in_chunks, parallel, report, serial_blas
from crossedge.trees.compiled import U, inlined, kernel
from crossedge.trees.lanes import WIDTH, bit_count, bits, least, load, lowest_bit, spread, summed
from crossedge.trees.points import Points, squared_distance, squared_distances
from crossedge.trees.searching.neighbour_update import OLD, NeighbourUpdate, in_turns, insert, offer_pair
from crossedge.trees.searching.products import FAR, Bounds, products, span_of
from crossedge.trees.searching.search import NONE, Eligibility, Neighbours
from crossedge.trees.searching.tiles import BLOCK, Tile

TILE = 384  # bounds are taken in squares that stay in the processor's cache
MAX_BLOCKS = 2048  # the least distance between any two of so many blocks of places is remembered
PILOT_STEP = 32  # in large components one query in this many goes first, to tighten the bounds for the others


class Exact(NamedTuple):
    """The data needed to compute the exact distance between two places."""

    points: Points
    order: np.ndarray  # NONE hides a place
    unit: float  # a squared distance times this is in the bounds' units


class BlasSearch:
    name = "blas"
    index = None

    def __init__(self, points: Points, order: np.ndarray | None = None) -> None:
        """With an `order`, the points are by place already."""
        count, self.bounds = len(points.rows), Bounds.of(points)
        self.laid_out, self.order = points, np.arange(count, dtype=np.int32) if order is None else order
        if order is None and count > 4 * TILE:
            self.order = self._cluster_order()
            self.laid_out = points.subset(self.order)
            del self.bounds  # so that only one copy is held
            self.bounds = Bounds.of(self.laid_out)
        self.exact = Exact(self.laid_out, self.order, self.bounds.unit)
        self.places = self.bounds.numbers.clip(max=count - 1)
        self.candidates = self.bounds  # those of `places`
        self.gaps: np.ndarray | None = None
        self.block = BLOCK * -(-count // (BLOCK * MAX_BLOCKS))
        self.width = 8

    def _cluster_order(self) -> np.ndarray:
        """Group points by their nearest pivot, and chain the pivots in Prim's order, which keeps clusters whole."""
        count, vectors = len(self.order), self.bounds.vectors
        pivots = vectors[np.random.default_rng(0).choice(count, min(512, count // 64), replace=False)]
        with serial_blas:
            between = products(pivots, pivots).copy()
            nearest = in_chunks(lambda a, b: products(vectors[a:b], pivots).argmin(axis=1), count, TILE)
        turn, reach, latest = np.empty(len(pivots), np.int16), np.full(len(pivots), np.inf), 0
        for step in range(len(pivots)):
            turn[latest] = step
            between[:, latest] = reach[latest] = np.inf
            latest = int(np.minimum(reach, between[latest], out=reach).argmin())
        return np.argsort(turn[np.concatenate(nearest)], kind="stable").astype(np.int32)

    def among(self, wanted: np.ndarray) -> BlasSearch:
        search, places = copy.copy(self), np.flatnonzero(wanted).astype(np.int32)
        search.exact = self.exact._replace(order=np.where(wanted, self.order, np.int32(NONE)))
        if 2 * len(places) < len(wanted):
            search.places = np.pad(places, (0, -len(places) % BLOCK), mode="edge")
            search.candidates = self.bounds.take(search.places)
        return search

    def _side(self) -> int:
        """A tile of bytes writes few bounds, so it may be larger, which spreads the cost of a call over more pairs."""
        return 2 * TILE if self.candidates.rounded and len(self.places) > 32 * TILE else TILE

    def _limits(self, squares: np.ndarray) -> np.ndarray:
        """Rounding a limit to float32 is monotone, so it can't fall below a bound that it was above."""
        return (squares * self.exact.unit).astype(np.float32)

    def add_new_points(self, update: NeighbourUpdate) -> None:
        bounds, blocks = self.bounds, np.arange(len(self.places) // BLOCK)
        is_old = np.pad(update.status == OLD, (0, len(self.places) - len(self.order)))

        def prepare(new_places: np.ndarray, update: NeighbourUpdate) -> Callable[[int], None]:
            def compare(left: int) -> None:
                span = slice(left, left + TILE)
                limits = self._limits(np.where(is_old[span], update.lower_bounds.take(self.places[span]), -np.inf))
                some, own = blocks[left // BLOCK :][: TILE // BLOCK], self._limits(update.lower_bounds.take(new_places))
                _pair(bounds.tile(new_places, bounds, some, own, limits), self.exact, new_places, left, update)

            return compare

        # Shuffle the tiles. If each were nearer than the last, a neighbour list would be rewritten for every tile.
        lefts = np.random.default_rng(0).permutation(np.arange(0, len(self.places), TILE)).tolist()
        new = np.flatnonzero(update.status >= 0).astype(np.int32)
        bounds.prepare(len(new), bounds)
        with serial_blas:
            in_turns(prepare, new, TILE, lefts, update)

    def neighbours(self, width: int) -> Neighbours:
        """One pass over the upper tiles keeps each point's least lower bounds; those pairs are then measured."""
        count, padded, bounds = len(self.order), len(self.places), self.bounds
        places = np.full((padded, width + 1), NONE, np.int32)
        lower = np.full((padded, width + 1), FAR / 2, np.float32)
        limits = lower[:, 0].copy()
        limits[count:] = -np.inf
        blocks = -(-padded // self.block)
        gaps = np.full((blocks, blocks), np.inf, np.float32)
        bounds.prepare(count, bounds)
        side = max(1, self._side() // self.block) * self.block
        tiles, every = -(-padded // side), np.arange(padded // BLOCK)

        def tile(pair: tuple[int, int]) -> None:
            top, left = pair[0] * side, pair[1] * side
            rows, some = slice(top, top + side), every[left // BLOCK : (left + side) // BLOCK]
            found = bounds.tile(rows, bounds, some, limits[rows], limits[left : left + side])
            _screen(found, top, left, places, lower, limits, gaps, self.block)

        with serial_blas:
            parallel(tile, [(a, a) for a in range(tiles)])  # near pairs first, which tightens the limits early
            for total in range(tiles):  # tiles whose numbers have one sum share no point, so they can run together
                parallel(tile, [(a, b) for a in range(tiles) if a < (b := (total - a) % tiles)])
                report("Finding neighbours", (total + 1) / tiles)
        self.gaps = np.minimum(gaps, gaps.T)
        found = Neighbours.blank(count, width)
        in_chunks(lambda a, b: _measure(self.exact, places, limits, found, np.empty(width), a, b), count, 512)
        # Far from the centre, the margin can leave a list nearly empty. One exact query fills it, for all rounds.
        short = found.places[:, width // 2] == self.places[:count]
        short &= (places[:count, -1] != NONE) & (bounds.margins()[:count] > limits[:count] / 200)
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
        self.bounds.prepare(len(due), self.candidates)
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
            step = self._side() ** 2 // BLOCK // max(len(mine), 16)
            no_limits = np.full(step * BLOCK, -np.inf, np.float32)
            for at in range(0, len(blocks), step):
                span = span_of(some := blocks[at : at + step])
                lower = self.bounds.tile(mine, self.candidates, some, self._limits(values[:, -1]), no_limits)
                _confirm(lower, self.exact, mine, self.places[span], components[span], allowed, places, values)
            found.places[chosen], found.lower_bounds[chosen] = places, values[:, -1]
            np.minimum.at(cutoffs, own, values[:, -1])  # if threads race, either cutoff is valid

        with serial_blas:
            shared = min(len(due) // 2 + 1, 128 if self.gaps is not None else 256)
            size = max(64, min(TILE * TILE // len(self.places), 2048), shared)
            in_chunks(answer, len(due), size, "Joining components")
        return found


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
    tile: Tile,
    top: int,
    left: int,
    places: np.ndarray,
    lower: np.ndarray,
    limits: np.ndarray,
    gaps: np.ndarray,
    size: int,
) -> None:
    """Offer a tile's lower bounds to the points of its rows and of its columns, and note its blocks' least ones."""
    rows, blocks = tile.near.shape
    for row in range(rows):
        for block in range(row // BLOCK if top == left else 0, blocks):
            near = tile.near[row, block]
            if top == left and block == row // BLOCK:
                near &= -2 << row % BLOCK
            if bit_count(near) > WIDTH:  # in a first tile, the limits fall from row to row
                still = 0
                for first in range(block * BLOCK, (block + 1) * BLOCK, WIDTH):
                    bounds = load(tile.bounds, row * blocks * BLOCK + first)
                    still |= bits((bounds < limits[top + row]) | (bounds < load(limits, left + first))) << first % BLOCK
                near &= still
            while near:
                column = block * BLOCK + lowest_bit(near)
                near &= near - 1
                _note(places, lower, limits, top + row, left + column, tile.bounds[row, U(column)])
                _note(places, lower, limits, left + column, top + row, tile.bounds[row, U(column)])
    for row in range(len(tile.least)):
        for block in range(blocks):
            cell = (top + row * BLOCK) // size, (left + block * BLOCK) // size
            gaps[cell] = min(gaps[cell], least(load(tile.least, (row * blocks + block) * WIDTH)))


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
                value = squared_distance(exact.points, place, other)
                if value < lower_bound:
                    insert(exact.order, found.places[place], values, place, other, value)
        found.lower_bounds[place] = lower_bound


@inlined
def _beyond(points: Points, first: int, second: int, limit: float) -> bool:
    """A second filter, for clusters too far out for float32: the same terms as `squared_distance`, summed across lanes.

    Reordering non-negative terms changes a float64 sum by far less than the margin, and leaving some out lowers it.
    """
    data, rows, penalties = points
    a, b, dimension, total = rows[first], rows[second], data.shape[1], spread(0.0)
    for axis in range(0, dimension - len(penalties) - WIDTH + 1, WIDTH):
        gap = spread(0.0) + load(data, a * dimension + axis) - load(data, b * dimension + axis)
        total = total + gap * gap
    return bool(summed(total) > limit * (1 + 1e-9))


@kernel
def _confirm(
    tile: Tile,
    exact: Exact,
    queries: np.ndarray,
    candidates: np.ndarray,
    components: np.ndarray,
    allowed: Eligibility,
    places: np.ndarray,
    values: np.ndarray,
) -> None:
    """Measure every eligible pair of a tile whose lower bound doesn't rule it out."""
    rows, columns = tile.bounds.shape
    for row in range(rows):
        place, limit = queries[row], values[row, values.shape[1] - 1]
        for first in range(0, columns, WIDTH):
            near = tile.near[row, U(first) // U(BLOCK)] >> U(first) % U(BLOCK) & 2**WIDTH - 1
            if near:  # the limit may have fallen since
                close = load(tile.bounds, row * columns + first) <= limit * exact.unit
                near &= bits(close & (load(components, first) != allowed.component[place]))
            while near:
                other = candidates[first + lowest_bit(near)]
                near &= near - 1
                barred = exact.order[other] == NONE
                if len(allowed.starts):
                    for at in range(allowed.starts[place], allowed.starts[place + 1]):
                        barred |= allowed.barred[at] == other
                if not barred and not _beyond(exact.points, place, other, limit):
                    value = squared_distance(exact.points, place, other)
                    insert(exact.order, places[row], values[row], place, other, value)
                    limit = values[row, values.shape[1] - 1]


@kernel
def _pair(tile: Tile, exact: Exact, new_places: np.ndarray, left: int, update: NeighbourUpdate) -> None:
    """Measure each pair in a tile that may be near enough to enter either point's neighbour list, and offer it."""
    for row, new in enumerate(new_places):
        for block in range(tile.near.shape[1]):
            near = tile.near[row, block]
            while near:
                column = block * BLOCK + lowest_bit(near)
                near &= near - 1
                other = np.int32(left + column)
                if other < len(exact.order) and other != new and exact.order[other] != NONE:
                    theirs = update.lower_bounds[other] if update.status[other] == OLD else 0.0
                    limit = max(update.lower_bounds[new], theirs)
                    if tile.bounds[row, column] <= limit * exact.unit and not _beyond(exact.points, new, other, limit):
                        offer_pair(update, new, other, squared_distance(exact.points, new, other))
