"""The divergence from held-out evidence, which many columns don't bias as they do the tree.

D = 1 − r/r₀, where r is the Brier score of the true class probabilities and r₀ that of guessing. Any other
probabilities score worse on unseen rows, so they give a lower estimate, whose error is of second order in theirs.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from crossedge.heldout.blend import fit_blend
from crossedge.heldout.targets import chances_of
from crossedge.runtime import parallel
from crossedge.statistics import divergence
from crossedge.statistics.between import unit_test
from crossedge.statistics.edgetests import Outcome
from crossedge.statistics.features import kernel_features, standardised, whitened
from crossedge.statistics.margins import Margin, plain_axes, value_codes
from crossedge.statistics.units import Split, Units, turns
from crossedge.trees.exact import tree_of

MAX_ROWS, MAX_VALUES, MAX_SCORES = 40_000, 4_000_000, 100_000  # rows, rows × axes, and rows × classes
MAX_SKEW, MIN_ROWS = 10, 5000  # a class is thinned to this many times the second largest, but not below so many rows
MIN_CLASS = 10  # rows; with fewer, the tree is all there is
BINS, LANDMARKS, MAX_QUADRATIC = 16, 150, 10  # the last is in classes
NULL_VARIANCE = 16  # of the held-out estimate, as a count of edges


class HeldOut(NamedTuple):
    value: float
    fall: float  # how much less a quarter of the training rows gives
    rows: np.ndarray
    chances: np.ndarray  # of each class, for those rows

    @property
    def estimate(self) -> float:
        """An error that goes as 1/N has a third of its last fall left."""
        return divergence.clip(round(self.value + max(0.0, self.fall) / 3, 6))


class Size(NamedTuple):
    estimate: float
    interval: list[float]
    held_out: HeldOut | None


def honest_divergence(
    by_tree: Outcome, points: np.ndarray, margins: Sequence[Margin], labels: np.ndarray, units: Units, order: np.ndarray
) -> Size:
    """The held-out estimate, unless the tree's is clearly greater. `order` has the rows shuffled.

    Both run low, so the upper end rises by what their learning curves may still gain.
    """
    tree = divergence.clip(by_tree.unclipped)
    low, high = divergence.interval(tree, by_tree.expected, by_tree.variance)
    if _second_largest(labels) < MIN_CLASS or units.shortage(labels):
        return Size(tree, [low, high], None)
    held = held_out(points, margins, labels, units, order)
    # The second largest class sets the precision, and a rare one is kept whole when a large table is thinned.
    expected = by_tree.expected * _second_largest(labels[held.rows]) / _second_largest(labels)
    fall, estimate = max(0.0, held.fall), held.estimate
    hoped = held.value + fall * (1 + 2 * min(1, fall / max(held.value, 1e-9)))  # a steep curve has further to go
    own_low = divergence.interval(held.value, expected, NULL_VARIANCE)[0]
    own_high = divergence.interval(hoped, expected, NULL_VARIANCE)[1]
    if tree - estimate <= 1.5 * divergence.variance(tree, by_tree.expected, by_tree.variance) ** 0.5:
        return Size(estimate, [own_low, max(own_high, high)], held)
    quarter = order[units.take(order).part(4)]
    if len(np.unique(labels[quarter])) == labels.max() + 1 and len(quarter) >= 20:
        early = unit_test(tree_of(points[quarter]), labels[quarter], units.take(quarter))
        high += 1.5 * max(0.0, tree - early.unclipped)
    return Size(tree, [max(low, own_low), divergence.clip(max(high, own_high))], held)


def _second_largest(labels: np.ndarray) -> int:
    return int(np.sort(np.bincount(labels))[-2])


def held_out(
    points: np.ndarray,
    margins: Sequence[Margin],
    labels: np.ndarray,
    units: Units,
    order: np.ndarray,
    evenly: bool = False,
) -> HeldOut:
    """Simple rules are cross-fitted on several sets of features, and a logistic model then blends their scores.

    With `evenly`, the divergence and the probabilities are those of classes of equal size.
    """
    sizes = np.bincount(labels)
    kept = sizes.clip(max=max(MAX_SKEW * _second_largest(labels), MIN_ROWS))
    limit = min(MAX_ROWS, max(MIN_ROWS, min(MAX_VALUES // points.shape[1], MAX_SCORES // len(sizes))))
    kept = np.ceil(kept * min(1, limit / kept.sum()))
    rows = units.spread(order[turns(labels[order]) < kept[labels[order]]])
    own, columns = labels[rows], [one.take(rows) for one in margins]
    blocks = [*_blocks(points[rows].astype(np.float64), columns), _indicators(columns, max(BINS, 2 * len(sizes)))]
    splits = units.take(rows).dealt_folds(own)
    # Each fold's rows are also scored after training on another fold alone, which gives the learning curve.
    few = [(np.intersect1d(splits[at - 1][1], train), test) for at, (train, test) in enumerate(splits)]
    sizes = np.ones_like(sizes) if evenly else sizes
    blends = parallel(lambda one: _blend(_cross_fit(blocks, own, len(sizes), one), own, sizes), [splits, few])
    (value, chances), (early, _) = blends
    return HeldOut(value, value - early, rows, chances)


def _blocks(points: np.ndarray, margins: Sequence[Margin]) -> list[np.ndarray]:
    """Sets of standardised features. Within most they are uncorrelated, so their class means make a regression.

    The first is the whitened points.
    """
    ranks, white = plain_axes(margins, levels=40)[0], whitened(points)
    plain = standardised(points)
    radii = np.column_stack([np.sum(plain**2, axis=1), np.sum(white**2, axis=1), plain.sum(axis=1)])
    blocks = [white, plain, ranks, plain**2, ranks**2, whitened(radii)]
    blocks += [whitened(np.hstack([ranks, ranks**2, ranks**3]))] if 0 < ranks.shape[1] <= 30 else []
    blocks = [standardised(block) for block in blocks if block.shape[1]]
    for kernel in kernel_features(points, LANDMARKS, (0.02, 0.3)):
        kernel -= kernel.mean(axis=0)
        values, vectors = np.linalg.eigh((kernel.T @ kernel).astype(np.float64) / len(kernel))
        # A ridge keeps the many weak components from adding their noise.
        ridge = values.sum() * 10 / len(kernel) + 1e-12
        blocks.append(kernel @ (vectors / np.sqrt(values.clip(min=0) + ridge)).astype(np.float32))
    return blocks


def _indicators(margins: Sequence[Margin], bins: int) -> csr_array:
    """Of each column's common values and bins, which show rounding and stuck values. Each has a mean square of 1."""
    codes = np.column_stack([value_codes(one, bins) for one in margins]).astype(np.int64)
    codes += np.append(0, np.cumsum(codes.max(axis=0) + 1)[:-1])
    heights = np.sqrt(len(codes) / np.bincount(flat := codes.ravel())[flat]).astype(np.float32)
    return csr_array((heights, flat, np.arange(len(codes) + 1) * len(margins)))


def _cross_fit(blocks: list[Any], labels: np.ndarray, classes: int, splits: list[Split]) -> np.ndarray:
    """Rules × rows × classes. Each block gives two rules: all its features' class means, and the clear ones alone."""
    marks = np.zeros(
        (len(splits), classes, len(labels)), np.float32
    )  # weights that give a class's mean less the whole's
    for mark, (train, _) in zip(marks, splits, strict=True):
        is_member = labels[train] == np.arange(classes)[:, None]
        counts = is_member.sum(axis=1, keepdims=True)
        mark[:, train] = (is_member - counts / max(1, len(train))) / (counts + 0.5)
    scales = np.linalg.norm(marks, axis=2, keepdims=True)  # the standard errors of those means
    scores = np.zeros((len(blocks) + 1, 2, len(labels), classes), np.float32)
    for at, (_, test) in enumerate(splits if classes <= MAX_QUADRATIC else ()):
        for label in range(classes == 2, classes):  # of two classes, one score says all
            scores[-1, :, test, label] = _quadratic(blocks[0], marks[at, label], float(scales[at, label, 0]), test).T
    for block, own in zip(blocks, scores, strict=False):
        means = (marks.reshape(-1, len(labels)) @ block).reshape(len(splits), classes, -1)
        clear = means * (np.abs(means) > scales * np.sqrt(2 * np.log(2 * block.shape[1])))
        for at, (_, test) in enumerate(splits):
            held = block[test]
            own[:, test] = [held @ one.T - np.sum(one**2, axis=1) / 2 for one in (means[at], clear[at])]
    return scores.reshape(-1, len(labels), classes)


def _quadratic(white: np.ndarray, mark: np.ndarray, scale: float, test: np.ndarray) -> np.ndarray:
    """Two scores from how a class's covariance differs from the whole's: in all directions, and in the clear ones."""
    used = mark != 0
    values, vectors = np.linalg.eigh((white[used].T * mark[used]) @ white[used])
    weights = values / (1 + values).clip(min=0.1)
    is_clear = np.abs(values) > 2.1 * scale * np.sqrt(len(values))  # the edge of the spectrum of pure noise
    return np.array([weights, weights * is_clear]) @ ((white[test] @ vectors) ** 2).T


def _blend(scores: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> tuple[float, np.ndarray]:
    """The divergence that the best blend shows, and its class probabilities, at these class sizes."""
    (_, rows, classes), counts = scores.shape, np.bincount(labels, minlength=len(sizes))
    blend, shares = fit_blend(scores, marks := np.eye(classes)[labels]), sizes / sizes.sum()
    found = chances_of(blend.scores(scores) + np.log(sizes / counts))
    risk = float(np.sum((found - marks) ** 2, axis=1) @ (shares / counts)[labels]) / float(1 - shares @ shares)
    # Each rule in the blend flatters it by about this much on the rows that it was fitted to.
    flattery = 2 * np.count_nonzero(blend.shares > 1e-3) / (rows * (classes - 1))
    return round(float(1 - risk * (1 + flattery)), 6), found
