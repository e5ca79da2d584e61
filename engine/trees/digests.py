"""64-bit digests of content: how points are recognised from one version of a dataset to the next."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from crossedge.runtime import in_chunks
from crossedge.trees.compiled import inlined, kernel
from crossedge.trees.points import read_only
from crossedge.trees.tree import Coded

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inlined
def mix(word: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser: a bijection in which every bit affects every other."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


def row_digests(rows: Coded | np.ndarray) -> np.ndarray:
    """A digest of each row's values.

    The axes' keys are by default 1, 2, …. A zero on an axis with a negative key doesn't count, so adding or removing
    such an axis leaves the digests of the rows that are zero on it. A level counts by its key, and not by its code.
    """
    coded = Coded.of(rows)
    data, out = read_only(np.ascontiguousarray(coded.matrix)), np.empty(len(coded.matrix), np.int64)
    keys = np.arange(1, data.shape[1] + 1) if coded.keys is None else coded.keys.copy()
    numbers, size = data.shape[1] - coded.categories, 2**19 // data.shape[1] + 1
    in_chunks(lambda start, stop: _digest(data, numbers, keys, out, start, stop), len(data), size)
    return out


@kernel
def _digest(data: np.ndarray, numbers: int, keys: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        total = np.uint64(0)
        for axis in range(numbers, data.shape[1]):
            total += mix(np.uint64(keys[int(data[row, axis])]))
        for axis in range(numbers):
            word = np.float64(data[row, axis] + 0.0).view(np.uint64)
            total += mix(word + GOLDEN * np.uint64(keys[axis])) * np.uint64((keys[axis] > 0) | (word != 0))
        out[row] = mix(total)


def _words(column: np.ndarray) -> np.ndarray:
    return column.view(np.int64) if column.dtype == np.float64 else column


def column_digests(columns: Iterable[np.ndarray]) -> np.ndarray:
    """A digest of each row of some columns, by their bits."""
    words = [_words(one) for one in columns]
    return functools.reduce(salted, words[1:], salted(words[0], 0))


def salted(digests: np.ndarray, salt: np.ndarray | int) -> np.ndarray:
    """Digests of pairs: each of `digests` with its integer salt, or all with the same one."""
    words = np.multiply(np.asarray(salt, np.int64), GOLDEN.view(np.int64)) + digests
    _mix_all(words.view(np.uint64))
    return words


@kernel
def _mix_all(words: np.ndarray) -> None:
    for at in range(len(words)):
        words[at] = mix(words[at])


def differing_rows(old: list[np.ndarray], new: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Diff two tables of four columns by their first column, the key. Return each one's rows of the changed keys.

    Keys that share a cell of the tally go together, which is rare for keys that count rows, and does no harm.
    """
    tally = np.zeros(1 << max(len(old[0]), len(new[0])).bit_length(), np.uint64)
    before, after = (tuple(read_only(_words(one)) for one in table) for table in (old, new))
    rows = np.empty(len(old[0]) + 1, np.int32), np.empty(len(new[0]) + 1, np.int32)
    removed, added = _differing(before, after, tally, np.empty(len(tally), np.bool_), *rows)
    return rows[0][:removed], rows[1][:added]


@inlined
def _row(table: Any, at: int) -> Any:
    return np.uint64(table[0][at]), np.uint64(table[1][at]), np.uint64(table[2][at]), np.uint64(table[3][at])


@kernel
def _differing(
    old: Any, new: Any, tally: np.ndarray, differs: np.ndarray, removed: np.ndarray, added: np.ndarray
) -> tuple[int, int]:
    mask, both = np.uint64(len(tally) - 1), min(len(old[0]), len(new[0]))
    for at in range(max(len(old[0]), len(new[0]))):
        if at < both and _row(old, at) == _row(new, at):
            continue
        for table, sign in (old, np.uint64(1)), (new, ~np.uint64(0)):
            if at < len(table[0]):
                key, a, b, c = _row(table, at)
                tally[key & mask] += sign * mix(mix(mix(mix(key + GOLDEN) + a) + b) + c)
    for cell in range(len(tally)):
        differs[cell] = tally[cell] != 0
    return _marked(old[0], differs, removed), _marked(new[0], differs, added)


@inlined
def _marked(keys: np.ndarray, marks: np.ndarray, rows: np.ndarray) -> int:
    count = 0
    for at in range(len(keys)):
        rows[np.uint64(count)] = at
        count += marks[np.uint64(keys[at] & (len(marks) - 1))]
    return count


def match(wanted: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """The position in `digests` of each wanted digest, or -1."""
    buckets = np.full(1 << (2 * len(digests)).bit_length(), -1, np.int32)
    out, digests, wanted = np.empty(len(wanted), np.int32), read_only(digests), read_only(wanted)
    _enter(digests, buckets)
    in_chunks(lambda start, stop: _look_up(digests, buckets, wanted, out, start, stop), len(wanted), 65536)
    return out


@inlined
def _bucket_of(digests: np.ndarray, buckets: np.ndarray, digest: int) -> int:
    bucket = digest & (len(buckets) - 1)
    while buckets[bucket] >= 0 and digests[buckets[bucket]] != digest:
        bucket = (bucket + 1) & (len(buckets) - 1)
    return bucket


@kernel
def _enter(digests: np.ndarray, buckets: np.ndarray) -> None:
    for at in range(len(digests)):
        buckets[_bucket_of(digests, buckets, digests[at])] = at


@kernel
def _look_up(
    digests: np.ndarray, buckets: np.ndarray, wanted: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    for at in range(start, stop):
        out[at] = buckets[_bucket_of(digests, buckets, wanted[at])]
