"""Distinct points in lexicographic order, and the one distance that decides between edges.

A point's number is its place in that order, so comparing numbers compares coordinates. Edges are ordered by squared
length, then lower end, then higher end. That order is total, which makes the tree unique.
"""

from typing import Any, NamedTuple

import numpy as np

from crossedge.errors import InputError, require
from crossedge.runtime import in_chunks
from crossedge.trees.compiled import U, inlined, kernel
from crossedge.trees.lanes import spread, where
from crossedge.trees.tree import Coded, gather

LARGEST = 1e150  # squares of coordinates beyond this, or all below its inverse, leave float64's range


class Points(NamedTuple):
    """The distinct rows of a matrix, without a copy of them."""

    data: np.ndarray  # the matrix, float32 or float64
    rows: np.ndarray  # for each point, the first row that holds it
    penalties: np.ndarray  # a row for each category, which are the last axes: what it adds if SAME, and if DIFFERENT

    def subset(self, chosen: np.ndarray) -> Points:
        return self._replace(rows=gather(self.rows, chosen))

    def holding(self, data: np.ndarray) -> Points:
        """A point for each row of another matrix on the same axes."""
        return Points(read_only(data), np.arange(len(data), dtype=np.int32), self.penalties)

    def code_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """Each category's least code, and how many codes it spans."""
        columns = self.data.T[self.data.shape[1] - len(self.penalties) :]
        low, high = np.array([(one.min(), one.max()) for one in columns], np.int64).reshape(-1, 2).T.copy()
        return low, high - low + 1


SAME, DIFFERENT = range(2)


def distinct(given: Coded | np.ndarray) -> tuple[Points, np.ndarray]:
    """Return the distinct points of some rows, and the point of each row."""
    coded = Coded.of(given)
    matrix, penalties = coded.matrix, np.zeros((coded.categories, 2))
    penalties[:, DIFFERENT] = coded.mismatch
    data = read_only(np.ascontiguousarray(matrix, dtype=np.float32 if matrix.dtype == np.float32 else np.float64))
    order, fresh = lexical_order(data)
    rows, point = np.empty(len(data), np.int32), np.empty(len(data), np.int32)
    return Points(data, rows[: _number(order, fresh, rows, point)], penalties), point


def lexical_order(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows in lexicographic order, and for each whether it differs from the one before."""
    count = len(data)
    shift = count.bit_length()
    keys, order, fresh = np.empty(count, np.int64), np.empty(count, np.int32), np.empty(count, np.bool_)
    extent = max(in_chunks(lambda start, stop: _pack(data, shift, keys, start, stop), count, 65536))
    require(extent < np.inf, "The points hold a missing or infinite value; drop or correct those rows.")
    if extent and not 1 / LARGEST < extent < LARGEST:
        raise InputError(f"The largest value is {extent:.3g}, whose square can't be represented; change the units.")
    keys.sort()
    values = np.empty(count)

    def refine(start: int, stop: int) -> None:
        _refine(data, keys, shift, order, fresh, values, np.empty((64, 3), np.int64), start, stop)

    in_chunks(refine, count, 65536)
    return order, fresh


def by_length(low: np.ndarray, high: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort edges by length and then by their ends; return them as an array of pairs, with their lengths."""
    if len(squares) < 2000:  # for few edges, fewer calls are quicker; a length's rank and the ends fit one integer
        ends, ascending = np.array([low, high], np.int64), np.sqrt(squares)
        lengths = ascending.copy()
        ascending.sort()
        if (ascending[1:] != ascending[:-1]).all():
            return ends.T.take(lengths.argsort(), axis=0), ascending
        if ends.view(np.uint64).max() < 2**26:
            keys = ascending.searchsorted(lengths) << 52 | ends[0] << 26 | ends[1]
            keys.sort()
            return np.array([keys >> 26, keys]).T.copy() & (2**26 - 1), ascending
    some = np.sort(squares[:: len(squares) // 256]) if len(squares) > 2000 else squares[:0]
    if len(some) and len(common := some[32:][some[32:] == some[:-32]]) and 0 <= low.min() <= high.max() < 2**31:
        # A length shared by an eighth of the edges would be one long run for one thread; its ends sort as integers.
        length = np.sqrt(common[0])
        tied = np.sqrt(squares) == length
        ends, rest = np.sort((low.astype(np.int64) << 32 | high)[tied]), np.flatnonzero(~tied)
        pairs, lengths = by_length(low[rest], high[rest], squares[rest])
        at, run = lengths.searchsorted(length), np.column_stack([ends >> 32, ends & 0xFFFFFFFF])
        lengths = np.concatenate([lengths[:at], np.full(len(run), length), lengths[at:]])
        return np.concatenate([pairs[:at], run, pairs[at:]]), lengths
    table = np.empty((len(low), 3))
    np.sqrt(squares, out=table[:, 0])
    table[:, 1], table[:, 2] = low, high
    order = lexical_order(read_only(table))[0]
    pairs, ascending = np.empty((len(low), 2), np.int64), np.empty(len(low))
    in_chunks(lambda start, stop: _unpack(table, order, pairs, ascending, start, stop), len(low), 65536)
    return pairs, ascending


@kernel
def _unpack(
    table: np.ndarray, order: np.ndarray, pairs: np.ndarray, lengths: np.ndarray, start: int, stop: int
) -> None:
    for at in range(start, stop):
        lengths[at], pairs[at, 0], pairs[at, 1] = table[order[at], 0], table[order[at], 1], table[order[at], 2]


def read_only(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that callers' read-only and writable arrays share one compiled kernel."""
    view = array.view()
    view.flags.writeable = False
    return view


@kernel
def _pack(data: np.ndarray, shift: int, keys: np.ndarray, start: int, stop: int) -> float:
    """Make integers that sort as the first column's leading bits do and end in the row; return the largest |value|."""
    for row in range(start, stop):
        word = np.float64(data[row, 0] + 0.0).view(np.int64)  # adding zero turns -0.0 into 0.0
        keys[row] = (word ^ ((word >> 63) & 0x7FFFFFFFFFFFFFFF)) >> shift << shift | row
    extent = 0.0
    for row in range(start, stop):
        for axis in range(data.shape[1]):
            if not abs(data[row, axis]) <= extent:
                extent = abs(data[row, axis]) if data[row, axis] == data[row, axis] else np.inf
    return extent


@inlined
def partition(values: np.ndarray, items: np.ndarray, start: int, stop: int, pivot: float) -> int:
    """Move the items whose value is below the pivot to the front, without a branch; return where they end."""
    front = np.uint64(start)
    for at in range(np.uint64(start), np.uint64(stop)):
        value, item = values[at], items[at]
        values[at], items[at] = values[front], items[front]
        values[front], items[front] = value, item
        front += np.uint64(value < pivot)
    return int(np.int64(front))


@inlined
def pivot_of(values: np.ndarray, start: int, stop: int) -> float:
    """The median of three values at scattered places, so that no regular pattern makes it a poor pivot."""
    size = stop - start
    a, b = values[start + (size * 23 >> 7)], values[start + (size * 67 >> 7)]
    c = values[start + (size * 107 >> 7)]
    return max(min(a, b), min(max(a, b), c))


@kernel
def _refine(
    data: np.ndarray,
    keys: np.ndarray,
    shift: int,
    order: np.ndarray,
    fresh: np.ndarray,
    values: np.ndarray,
    stack: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Finish the sort for runs of equal leading bits that begin in a range, and mark where each point begins."""
    while 0 < start < stop and keys[start] >> shift == keys[start - 1] >> shift:
        start += 1
    while start < stop:
        end = start
        while end < len(keys) and keys[end] >> shift == keys[start] >> shift:
            order[end], fresh[end] = keys[end] & ((1 << shift) - 1), end == start
            end += 1
        if end - start > 1:
            _sort_run(data, order, fresh, values, stack, start, end)
        start = end


@inlined
def _sort_run(
    data: np.ndarray, order: np.ndarray, fresh: np.ndarray, values: np.ndarray, stack: np.ndarray, low: int, high: int
) -> None:
    """Multikey quicksort. Rows that equal the pivot go on to the next column, after the rest of this one."""
    top, axis, split = 0, -1, False
    while True:
        if not split and high - low > 1 and axis + 1 < data.shape[1]:
            axis += 1
            for at in range(low, high):
                values[at] = data[order[at], axis]
            split = True
        if split and high - low > 1:
            pivot = pivot_of(values, low, high)
            middle = partition(values, order, low, high, pivot)
            if middle == low:  # the pivot is the least value: set its copies apart
                middle = partition(values, order, low, high, np.nextafter(pivot, np.inf))
                split = False
                if middle == high:
                    continue
            fresh[middle] = True
            # The larger part waits, which keeps the stack logarithmic.
            if middle - low > high - middle:
                stack[top, 0], stack[top, 1], stack[top, 2] = low, middle, 2 * axis + split
                low, split = middle, True
            else:
                stack[top, 0], stack[top, 1], stack[top, 2] = middle, high, 2 * axis + 1
                high = middle
            top += 1
        elif top:
            top -= 1
            low, high, axis, split = stack[top, 0], stack[top, 1], stack[top, 2] >> 1, stack[top, 2] & 1 == 1
        else:
            return


@kernel
def _number(order: np.ndarray, fresh: np.ndarray, rows: np.ndarray, point: np.ndarray) -> int:
    count = 0
    for at in range(len(order)):
        if fresh[at]:
            rows[count] = order[at]
            count += 1
        rows[count - 1] = min(rows[count - 1], order[at])
        point[order[at]] = count - 1
    return count


@inlined
def squared_distance(points: Points, first: int, second: int) -> float:
    """The squared distance of two points: float64, summed in column order, with no fused or reordered operation."""
    data, rows, penalties = points
    a, b, numbers, total = U(rows[U(first)]), U(rows[U(second)]), data.shape[1] - len(penalties), 0.0
    for axis in range(U(numbers)):
        gap = np.float64(data[a, axis]) - np.float64(data[b, axis])
        total += gap * gap
    for own in range(U(len(penalties))):
        total += penalties[own, U(data[a, U(numbers + own)] != data[b, U(numbers + own)])]
    return total


@inlined
def penalty(penalties: np.ndarray, category: int, is_same: Any) -> Any:
    """What a category adds to the squared distance in each lane."""
    return where(is_same, spread(penalties[U(category), SAME]), spread(penalties[U(category), DIFFERENT]))


def squared_distances(points: Points, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The squared distances of pairs of points."""
    out, size = np.empty(len(first)), 2**20 // points.data.shape[1] + 1
    a, b = (np.ascontiguousarray(ends, np.int32) for ends in (first, second))
    in_chunks(lambda start, stop: _squares(points, a, b, out, start, stop), len(out), size)
    return out


@kernel
def _squares(points: Points, first: np.ndarray, second: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    for at in range(start, stop):
        out[at] = squared_distance(points, first[at], second[at])
