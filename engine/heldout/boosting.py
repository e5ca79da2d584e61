"""Gradient boosting of trees on binned columns, with categories and nulls.

A search fits some twenty models on a few thousand rows each. With scikit-learn's, wide tables and many classes would
take minutes. Here one tree serves all the classes, and each looks at a few columns, mostly those that have helped.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crossedge.heldout.targets import chances_of
from crossedge.trees.compiled import inlined, kernel

COLUMNS, OUTPUTS = 20, 4  # that one tree looks at; more classes are mixed at random into so many outputs
ROW_SHARE, MIN_LEAF, RIDGE, RATE = 0.7, 5, 3.0, 0.1
MIN_CODES = 12  # whole numbers with more values than this may be codes, whose order means nothing


class Binned(NamedTuple):
    codes: np.ndarray  # columns × rows, with 0 for a null
    sizes: np.ndarray  # of each column, the number of codes
    is_category: np.ndarray


def binned(matrix: np.ndarray, is_category: Sequence[bool], bins: int, codes_too: bool = True) -> Binned:
    """Levels are numbered by falling frequency. With `codes_too`, whole numbers are also taken as levels."""
    lines, cuts = [], min(bins, max(32, len(matrix) // 16))
    for values, own in zip(matrix.T, is_category, strict=True):
        ordered = np.sort(values[~np.isnan(values)])
        distinct = ordered[np.flatnonzero(np.diff(ordered, prepend=-np.inf))]
        edges = (
            distinct[:bins]
            if own or len(distinct) <= bins
            else np.unique(ordered[np.arange(cuts) * len(ordered) // cuts])
        )
        codes = np.where(np.isnan(values), 0, edges.searchsorted(values, "right"))
        lines.append((codes, len(edges) + 1, own))
        if (
            codes_too
            and not own
            and MIN_CODES < len(distinct) <= min(bins, len(ordered) / 5)
            and np.all(distinct % 1 == 0)
        ):
            lines.append((codes, len(edges) + 1, True))
    every, sizes, kinds = zip(*lines, strict=True)
    return Binned(np.array(every, np.uint8), np.array(sizes), np.array(kinds))


def boost(
    table: Binned,
    targets: np.ndarray,
    train: np.ndarray,
    test: np.ndarray,
    depth: int,
    rounds: Sequence[int],
    seed: int,
) -> list[np.ndarray]:
    """The test rows' scores after each number of rounds."""
    rng, rows, width = np.random.default_rng(seed), len(train), targets.shape[1]
    codes, truth = np.ascontiguousarray(table.codes[:, np.append(train, test)]), targets[train]
    start = truth.mean(axis=0) if width == 1 else np.log(truth.sum(axis=0) + 0.5)
    scores, found = np.tile(start.astype(np.float32), (codes.shape[1], 1)), []
    outputs = 1 if width <= 2 else min(width, OUTPUTS)
    gains, nodes = np.zeros(len(codes)), np.empty(codes.shape[1], np.uint8)
    room = _Room(
        np.zeros((2 ** (depth - 1), 256, outputs + 2), np.float32),
        np.zeros((2 ** (depth - 1), 256), np.bool_),
        np.zeros((2, 2 ** (depth - 1))),
        np.zeros((3, 256)),
        np.zeros(256, np.int64),
    )
    for done in range(1, rounds[-1] + 1):
        fitted = chances_of(scores[:rows])
        slopes, curves = truth - fitted, fitted * (1 - fitted) if width > 1 else np.ones_like(fitted)
        used = np.flatnonzero(rng.random(rows, np.float32) < ROW_SHARE).astype(np.uint32)
        mixed = slopes[:, -1:] if outputs == 1 else slopes if outputs == width else slopes @ _mixer(rng, width)
        sums = np.column_stack([np.ones(rows, np.float32), curves @ np.full(width, 1 / width, np.float32), mixed])[used]
        noise = float(np.sum(sums[:, 2:] ** 2) / (sums[:, 1].sum() + 1e-9))  # the gain of a split at random
        odds = gains / (gains.sum() + 1e-9) + 0.5 / len(gains)
        columns = np.argsort(rng.exponential(size=len(odds)) / odds)[
            : min(COLUMNS, len(odds) if depth > 4 else 1 + len(odds) * 2 // 3)
        ]
        _grow(codes, table.sizes, table.is_category, columns, used, sums, depth, noise, room, nodes, gains)
        _step(nodes, used, slopes, curves, np.zeros((2, 2**depth, width), np.float32), scores)
        if done in rounds:
            found.append(scores[rows:].copy())
    return found


def _mixer(rng: np.random.Generator, classes: int) -> np.ndarray:
    return rng.standard_normal((classes, OUTPUTS), np.float32)


class _Room(NamedTuple):
    """What growing a tree works in."""

    histogram: np.ndarray  # nodes × codes × (rows, curvature, slopes…)
    goes_right: np.ndarray  # nodes × codes
    best: np.ndarray  # each node's gain, and its column
    spare: np.ndarray  # the sums on the left, those of the node, and the keys that order the codes
    order: np.ndarray


@kernel
def _grow(
    codes: np.ndarray,
    sizes: np.ndarray,
    is_category: np.ndarray,
    columns: np.ndarray,
    used: np.ndarray,
    sums: np.ndarray,
    depth: int,
    noise: float,
    room: _Room,
    nodes: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Leave each row's leaf in `nodes`. A node that isn't worth splitting sends all its rows left."""
    histogram, best = room.histogram, room.best
    for row in range(len(nodes)):
        nodes[row] = 0
    for level in range(depth):
        for node in range(1 << level):
            best[0, node], best[1, node] = 2 * noise, -1
        for column in columns:
            for at in range(len(used)):
                node, code = nodes[used[at]], codes[column, used[at]]
                histogram[node, code, 0] += sums[at, 0]
                histogram[node, code, 1] += sums[at, 1]
                histogram[node, code, 2] += sums[at, 2]
                for output in range(3, sums.shape[1]):
                    histogram[node, code, output] += sums[at, output]
            for node in range(1 << level):
                _try_column(room, node, column, sizes[column], is_category[column], noise)
        for node in range(1 << level):
            if best[1, node] >= 0:
                gains[int(best[1, node])] += max(0.0, best[0, node] - 8 * noise)
        for row in range(len(nodes)):
            node = nodes[row]
            column = int(best[1, node])
            nodes[row] = 2 * node + (column >= 0 and room.goes_right[node, codes[column, row]])


@inlined
def _try_column(room: _Room, node: int, column: int, size: int, is_category: bool, noise: float) -> None:
    """Keep the column's best split if it is the node's best so far, and clear its histogram."""
    histogram, order, spare, count, width = room.histogram, room.order, room.spare, 0, room.histogram.shape[2]
    for output in range(width):
        spare[0, output] = spare[1, output] = 0
    for code in range(size):
        if histogram[node, code, 0] > 0:
            for output in range(width):
                spare[1, output] += histogram[node, code, output]
            # Levels are put in order of their slopes. So is a null, to the extent of choosing an end.
            at, key = count, histogram[node, code, 2] / (histogram[node, code, 1] + RIDGE) if is_category else code
            while at and spare[2, at - 1] > key:
                spare[2, at], order[at] = spare[2, at - 1], order[at - 1]
                at -= 1
            spare[2, at], order[at], count = key, code, count + 1
    whole = 0.0
    for output in range(2, width):
        whole += spare[1, output] ** 2 / (spare[1, 1] + RIDGE)
    whole += 0.6 * noise * max(0, count - 2) * is_category  # what that ordering gains by chance
    for turn in range(2 if count > 2 and order[0] == 0 and not is_category else 1):
        gain, last = room.best[0, node], -1
        for output in range(width):
            spare[0, output] = 0
        for at in range(turn, count - 1 + turn):
            left = right = 0.0
            spare[0, 0] += histogram[node, order[at], 0]
            spare[0, 1] += histogram[node, order[at], 1]
            for output in range(2, width):
                spare[0, output] += histogram[node, order[at], output]
                left += spare[0, output] ** 2
                right += (spare[1, output] - spare[0, output]) ** 2
            own = left / (spare[0, 1] + RIDGE) + right / (spare[1, 1] - spare[0, 1] + RIDGE) - whole
            if own > gain and MIN_LEAF <= spare[0, 0] <= spare[1, 0] - MIN_LEAF:
                gain, last = own, at
        if last >= 0:
            room.best[0, node], room.best[1, node] = gain, column
            for code in range(size):
                room.goes_right[node, code] = spare[2, last] < 0 if is_category else code > order[last]
            for at in range(count):
                room.goes_right[node, order[at]] = at > last or at < turn
    for at in range(count):
        for output in range(width):
            histogram[node, order[at], output] = 0


@kernel
def _step(
    nodes: np.ndarray, used: np.ndarray, slopes: np.ndarray, curves: np.ndarray, leaves: np.ndarray, scores: np.ndarray
) -> None:
    """Add a share of each leaf's Newton step to its rows' scores."""
    width = scores.shape[1]
    for row in used:
        for output in range(width):
            leaves[0, nodes[row], output] += slopes[row, output]
            leaves[1, nodes[row], output] += curves[row, output]
    rate = RATE / 2 if width == 2 else RATE if width == 1 else 2 * RATE  # both of two classes' scores move
    for leaf in range(leaves.shape[1]):
        for output in range(width):
            leaves[0, leaf, output] *= rate / (leaves[1, leaf, output] + RIDGE)
    for row in range(len(nodes)):
        for output in range(width):
            scores[row, output] += leaves[0, nodes[row], output]
