"""Rough lower bounds on squared distances, from the points rounded to bytes.

Write x = x̃ + ε, where x̃ is x rounded to whole multiples of its own step, and let e = |ε| and m = |x| + e/2. Then
x·y − x̃·ỹ = ε_x·(y − ε_y/2) + ε_y·(x − ε_x/2), which is at most e_x m_y + e_y m_x, and x̃·ỹ is an exact sum of integers.
The norms are those of `products`, whose slack also covers the few float32 operations here.
"""

from typing import Any, NamedTuple

import numpy as np

from crossedge.runtime import in_chunks
from crossedge.trees.bytes import HALF_NORM, LARGEST, SPAN, STRIP, VNNI, begin, finish, step
from crossedge.trees.compiled import U, inlined, kernel
from crossedge.trees.lanes import WIDTH, aligned, as_singles, bit_count, fused, load, lowest_bit, spread, store, summed
from crossedge.trees.searching.tiles import BLOCK, Tile, mark

ROWS = 4  # that meet a block at once
WORDS = SPAN // 4
SHARE = 20  # where over one pair in this many passes, float32 products of all are quicker than of those alone
STEP, ERROR, REACH, NORM = range(4)


class Rounded(NamedTuple):
    rows: np.ndarray  # points × words of four unsigned bytes
    columns: np.ndarray  # blocks × words × points of four signed bytes; before each span, what its sums start at
    terms: np.ndarray  # blocks × (STEP, ERROR, REACH, NORM) × points
    vectors: np.ndarray  # the float32 points, as in `products`

    @classmethod
    def of(cls, vectors: np.ndarray) -> Rounded:
        blocks, words = len(vectors) // BLOCK, -(-(vectors.shape[1] - 2) // 4)
        columns = aligned(len(vectors) * (words + -(-words // WORDS)), np.int32).reshape(blocks, -1, BLOCK)
        terms = aligned(4 * len(vectors), np.float32).reshape(blocks, 4, BLOCK)
        rounded = cls(np.empty((len(vectors), words), np.int32), columns, terms, vectors)

        def fill(start: int, stop: int) -> None:
            _round(rounded, np.zeros(4 * words), np.empty(4 * words, np.int32), start * BLOCK, stop * BLOCK)

        in_chunks(fill, blocks, 32)
        return rounded


@kernel
def _round(out: Rounded, values: np.ndarray, whole: np.ndarray, start: int, stop: int) -> None:
    dimension, words = out.vectors.shape[1] - 2, out.rows.shape[1]
    for point in range(start, stop):
        block, lane, largest, widest, norm = point // BLOCK, point % BLOCK, 0.0, 0.0, 0.0
        for axis in range(dimension):
            values[axis] = out.vectors[point, axis]
        for first in range(0, 4 * words, SPAN):
            low = high = 0.0
            for at in range(first, min(first + SPAN, 4 * words), 4):
                a, b, c, d = values[U(at)], values[U(at + 1)], values[U(at + 2)], values[U(at + 3)]
                low, high = low + (a * a + b * b), high + (c * c + d * d)
                largest = max(largest, max(max(abs(a), abs(b)), max(abs(c), abs(d))))
            widest, norm = max(widest, low, high), norm + low + high
        size = np.float32(max(largest / LARGEST, np.sqrt(widest) / HALF_NORM, 2.0**-60) * (1 + 1e-6))
        inverse, error = 1 / np.float64(size), 0.0
        for axis in range(4 * words):
            whole[axis] = np.rint(values[axis] * inverse)
        for span, first in enumerate(range(0, words, WORDS)):
            lows = highs = 0
            for word in range(first, min(first + WORDS, words)):
                signed = unsigned = 0
                missed = 0.0
                for byte in range(4):
                    value = whole[U(4 * word + byte)]
                    missed += (values[U(4 * word + byte)] - value * np.float64(size)) ** 2
                    signed, unsigned = signed | (value & 255) << 8 * byte, unsigned | (value + LARGEST) << 8 * byte
                    lows, highs = lows + value * (byte < 2), highs + value * (byte >= 2)
                out.rows[point, word], out.columns[block, word + span + 1, lane] = unsigned, signed
                error += missed
            # The sums start at minus what the shift of the unsigned bytes adds to them.
            lows, highs = -LARGEST * lows, -LARGEST * highs
            out.columns[block, first + span, lane] = lows + highs if VNNI else lows & 0xFFFF | highs << 16
        error = np.sqrt(error) * (1 + 1e-6)
        out.terms[block, STEP, lane], out.terms[block, ERROR, lane] = size, error
        out.terms[block, REACH, lane] = np.sqrt(norm) + error / 2
        out.terms[block, NORM, lane] = out.vectors[point, dimension]


@inlined
def _dots(words: np.ndarray, rows: tuple, columns: np.ndarray, block: int, totals: np.ndarray) -> None:
    """The products of four points with a block."""
    for at in range(0, ROWS * BLOCK, WIDTH):
        store(totals, at, 0)
    for span, first in enumerate(range(0, words.shape[1], WORDS)):
        for strip in range(0, BLOCK, STRIP):
            at = (block * columns.shape[1] + first + span) * BLOCK + strip
            a = b = c = d = begin(columns, at)
            for word in range(U(first), U(min(first + WORDS, words.shape[1]))):
                at += BLOCK
                a, b = step(a, words[rows[0], word], columns, at), step(b, words[rows[1], word], columns, at)
                c, d = step(c, words[rows[2], word], columns, at), step(d, words[rows[3], word], columns, at)
            finish(a, totals, strip)
            finish(b, totals, BLOCK + strip)
            finish(c, totals, 2 * BLOCK + strip)
            finish(d, totals, 3 * BLOCK + strip)


@inlined
def _bounds(totals: np.ndarray, first: int, terms: np.ndarray, at: int, own: tuple) -> Any:
    """From one point, whose terms are `own`, to WIDTH others."""
    dots = as_singles(load(totals, first)) * load(terms, at + STEP * BLOCK)
    bounds = fused(load(terms, at + REACH * BLOCK), -2 * own[ERROR], load(terms, at + NORM * BLOCK) + own[NORM])
    return fused(dots, -2 * own[STEP], fused(load(terms, at + ERROR * BLOCK), -2 * own[REACH], bounds))


@kernel
def filtered(
    ours: Rounded,
    rows: np.ndarray,
    theirs: Rounded,
    blocks: np.ndarray,
    row_limits: np.ndarray,
    column_limits: np.ndarray,
    totals: np.ndarray,
    tile: Tile,
) -> bool:
    """Fill a tile, with float32 products of the pairs that pass. It gives up, and returns False, if too many do."""
    count, last, terms = 0, len(rows) - 1, theirs.terms
    for number, block in enumerate(blocks):
        for top in range(0, len(rows), ROWS):
            if count > (number * len(rows) + top) * BLOCK // SHARE + ROWS * BLOCK:
                return False
            some = U(rows[top]), U(rows[min(top + 1, last)]), U(rows[min(top + 2, last)]), U(rows[min(top + 3, last)])
            _dots(ours.rows, some, theirs.columns, block, totals)
            for row in range(top, min(top + ROWS, len(rows))):
                held = ours.terms[U(rows[U(row)]) // U(BLOCK), :, U(rows[U(row)]) % U(BLOCK)]
                own, first, at = (held[0], held[1], held[2], held[3]), (row - top) * BLOCK, 4 * block * BLOCK
                four = (
                    _bounds(totals, first, terms, at, own),
                    _bounds(totals, first + WIDTH, terms, at + WIDTH, own),
                    _bounds(totals, first + 2 * WIDTH, terms, at + 2 * WIDTH, own),
                    _bounds(totals, first + 3 * WIDTH, terms, at + 3 * WIDTH, own),
                )
                count += bit_count(mark(tile, row, number, four, row_limits[U(row)], column_limits))
    for row in range(len(rows)):
        for number, block in enumerate(blocks):
            near = tile.near[row, number]
            while near:
                lane = lowest_bit(near)
                near &= near - 1
                bound = _product(ours.vectors, rows[row], theirs.vectors, block * BLOCK + lane)
                tile.bounds[row, number * BLOCK + lane] = bound
    return True


@inlined
def _product(ours: np.ndarray, a: int, theirs: np.ndarray, b: int) -> float:
    """One entry of the float32 products."""
    stride, total = ours.shape[1], spread(np.float32(0))
    dimension = stride - 2
    for axis in range(0, dimension - WIDTH + 1, WIDTH):
        total = fused(load(ours, a * stride + axis), load(theirs, b * stride + axis), total)
    dot = summed(total)
    for axis in range(dimension - dimension % WIDTH, dimension):
        dot += ours[a, axis] * theirs[b, axis]
    return float(ours[a, dimension] + theirs[b, dimension] - 2 * dot)
