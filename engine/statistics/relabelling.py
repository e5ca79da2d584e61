"""Edge counts under random relabelling of one tree.

Labels are dealt to the points in their lexicographic order, so the rows' order changes nothing. For two groups, 64
relabellings run at once, one in each bit of a word.
"""

import dataclasses

import numpy as np

from crossedge.runtime import parallel
from crossedge.statistics.counts import mixing
from crossedge.trees.compiled import inlined, kernel
from crossedge.trees.digests import GOLDEN, mix
from crossedge.trees.tree import Tree

STAGE = "Relabelling"
ONE = np.uint64(1)


def within_counts(tree: Tree, sizes: np.ndarray, permutations: int, seed: int) -> np.ndarray:
    """For each relabelling, the number of edges within each group."""
    rng, rows, copies = np.random.default_rng(seed), len(tree.point), tree.copies
    if len(sizes) > 2:
        ordered = dataclasses.replace(tree, point=np.repeat(np.arange(tree.points), copies))
        labels = np.repeat(np.arange(len(sizes)), sizes)
        draws = rng.spawn(permutations)
        counts = parallel(lambda one: mixing(ordered, one.permutation(labels), len(sizes)).diagonal(), draws, STAGE)
        return np.array(counts)
    # Single rows come first, one word each; a point with copies gets a row of shares instead.
    repeated = copies > 1
    singles = tree.points - int(repeated.sum())
    position = np.where(repeated, singles + repeated.cumsum() - 1, (~repeated).cumsum() - 1).astype(np.int32)
    first, second = position[tree.first], position[tree.second]
    copies = copies[repeated]

    def batch(state: np.uint64) -> np.ndarray:
        words, within = np.empty(rows, np.uint64), np.zeros((2, 64))
        _deal(words, int(sizes[0]), state, np.zeros(64, np.int64))
        _count(words, singles, copies, first, second, np.zeros((len(copies) + 2, 64)), within)
        return within.T

    states = list(rng.integers(2**64, size=-(-permutations // 64), dtype=np.uint64))
    return np.concatenate(parallel(batch, states, STAGE))[:permutations]


@kernel
def _deal(words: np.ndarray, ones: int, state: np.uint64, tally: np.ndarray) -> None:
    """In each bit, mark a uniformly random set of exactly `ones` rows.

    Independent draws come near that number; flipping random rows makes it exact and keeps the rows exchangeable.
    """
    rows = len(words)
    chance = (ones << 12) // rows
    for row in range(rows):
        word = np.uint64(0)
        for digit in range(12):  # each binary digit of the chance halves the distance to 0 or to 1
            state += GOLDEN
            word = word | mix(state) if chance >> digit & 1 else word & mix(state)
        words[row] = word
        for bit in range(64):
            tally[bit] += np.int64(word >> np.uint64(bit) & ONE)
    for bit in range(64):
        while tally[bit] != ones:
            state += GOLDEN
            row, surplus = int(np.int64(mix(state) % np.uint64(rows))), tally[bit] > ones
            if (words[row] >> np.uint64(bit) & ONE == ONE) == surplus:
                words[row] ^= ONE << np.uint64(bit)
                tally[bit] += -1 if surplus else 1


@inlined
def _add_bits(word: np.uint64, into: np.ndarray, row: int) -> None:
    for bit in range(64):
        into[row, bit] += 1.0 if word & ONE << np.uint64(bit) else 0.0


@inlined
def _share_row(words: np.ndarray, singles: int, position: int, shares: np.ndarray, spare: int) -> int:
    """The row of `shares` that holds the first group's share of a point, filling the spare one for a single row."""
    if position >= singles:
        return position - singles
    for bit in range(64):
        shares[spare, bit] = 0
    _add_bits(words[position], shares, spare)
    return spare


@kernel
def _count(
    words: np.ndarray,
    singles: int,
    copies: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    shares: np.ndarray,
    within: np.ndarray,
) -> None:
    row = singles
    for at in range(len(copies)):
        t = copies[at]
        for copy in range(row, row + t):
            _add_bits(words[copy], shares, at)
        row += t
        for bit in range(64):
            a = shares[at, bit]
            within[0, bit] += a * (a - 1) / t
            within[1, bit] += (t - a) * (t - a - 1) / t
            shares[at, bit] = a / t
    for edge in range(len(first)):
        u, v = first[edge], second[edge]
        if u < singles and v < singles:
            _add_bits(words[u] & words[v], within, 0)
            _add_bits(~(words[u] | words[v]), within, 1)
            continue
        u = _share_row(words, singles, u, shares, len(copies))
        v = _share_row(words, singles, v, shares, len(copies) + 1)
        for bit in range(64):
            within[0, bit] += shares[u, bit] * shares[v, bit]
            within[1, bit] += (1 - shares[u, bit]) * (1 - shares[v, bit])
