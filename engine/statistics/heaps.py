"""A heap of short edges, set apart from the lengths of ordinary neighbours: the mark of near copies.

Lengths here are squared, and in ascending order.
"""

import math
from typing import NamedTuple

import numpy as np

WINDOW = 1.5  # squares are counted in windows whose ends have this ratio
MAX_SMALL = 60  # edges in a heap that may be too small to show a peak


class Heap(NamedTuple):
    edges: int
    by_chance: float  # about the share of them that join ordinary neighbours


def find_heaps(squares: np.ndarray) -> list[Heap]:
    """The possible heaps, largest first."""
    if len(squares) < 20 or not squares[0]:
        return []
    heaps = sorted({*_before_valleys(squares), *_before_a_gap(squares)}, reverse=True)
    return [heap for heap in heaps if heap.by_chance < 1 and not _is_a_step(squares, heap.edges)][:3]


def _before_valleys(squares: np.ndarray) -> list[Heap]:
    """Heaps that end where the histogram of log lengths dips, by three standard errors, between two peaks."""
    steps = min(200, math.ceil(2 * math.log(squares[-1] / squares[0], WINDOW))) + 3
    shorter = squares.searchsorted(squares[-1] * WINDOW ** (np.arange(-steps, 3) / 2))
    shorter[0] = 0
    counts = shorter[2:] - shorter[:-2]
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    low = np.flatnonzero((np.sqrt(peaks) - np.sqrt(counts) >= 2.4) & (counts <= 0.4 * peaks))
    valleys = np.split(low, np.flatnonzero(np.diff(low) > 2) + 1) if len(low) else []
    bottoms = [one[np.convolve(counts, [1, 4, 1], "same")[one].argmin()] for one in valleys]
    heaps = []
    for count, crowd in zip(shorter[1:][bottoms].tolist(), counts[bottoms].tolist(), strict=True):
        ordinary = (crowd + 1) / (WINDOW ** _power(squares[count:]) - 1)  # in this window and all the lower ones
        heaps.append(Heap(count, ordinary / count))
    return heaps


def _before_a_gap(squares: np.ndarray) -> list[Heap]:
    """A few edges that are far shorter than the next ones lead one to expect."""
    counts = np.arange(1, min(MAX_SMALL, len(squares) // 3) + 1)
    following = np.minimum(np.maximum(counts, 20), (len(squares) - counts) // 4)
    power = _power(squares[counts[-1] // 2 :]) * following / (following + 6)  # a few edges show little
    share = (squares[counts - 1] / squares[counts - 1 + following]) ** power
    expected = np.where(share < 0.3, following * share / (1 - share.clip(max=0.3)), np.inf)
    best = int(np.argmax(counts - 2 * expected))
    return [Heap(int(counts[best]), float(expected[best] / counts[best]))] if expected[best] <= counts[best] / 5 else []


def _power(squares: np.ndarray) -> float:
    """In D dimensions, the number of ordinary edges below a square grows as its power D/2.

    Dense regions have fewer dimensions than the whole, so only three quarters of the measured power are trusted.
    """
    growth = max(math.log(squares[len(squares) // 2] / squares[len(squares) // 10]), 1e-9)
    return min(8.0, max(0.5, 0.75 * math.log(5) / growth))


def _is_a_step(squares: np.ndarray, count: int) -> bool:
    """Whether the heap is the first step of a lattice, whose next steps are only a few times as long."""
    following = squares[count : count + 20]
    return recur(squares[max(0, count - 20) : count + 20]) and following[len(following) // 2] < 25 * squares[count - 1]


def recur(squares: np.ndarray) -> bool:
    """Whether many of the lengths are equal, as on a lattice."""
    return bool(np.mean(np.diff(squares) <= 1e-5 * squares[1:]) > 0.2)
