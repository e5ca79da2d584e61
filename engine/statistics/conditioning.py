"""What is left of columns once others are given.

Exchanging rows among neighbours in the given columns' tree is exact only where neighbours are equal in them. So every
feature is first regressed on a large basis of functions of the given columns. What the basis misses of x and what it
misses of y bias the test only by their product, and the exchange among neighbours allows for much of that.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from crossedge.statistics.exchanges import exchanges_for, stratum_sums
from crossedge.statistics.features import standardised
from crossedge.statistics.independence import Verdict, independence_test
from crossedge.statistics.margins import Margin, normal_scores, plain_axes
from crossedge.statistics.sides import NO_EDGES, Kind, Side, side_of
from crossedge.statistics.units import Units
from crossedge.trees.compiled import inlined, kernel
from crossedge.trees.tree import Tree

MIN_STRATUM = 4  # units
MAX_BASIS, ROWS_PER_FUNCTION = 260, 4
MAX_DEGREE, MAX_LEVELS, LANDMARKS, STEPS = 14, 40, 70, 3
FEW_VALUES = 12  # a number with no more keeps its own features, since its residual would mostly show the given columns
ROOM, MAX_CROSSED = 80, 16
DETERMINED = 1e-6  # a feature that has no more than this share of its variance left is a function of the given ones


def strata_of(tree: Tree, units: Units) -> np.ndarray:
    """Each row's set of neighbours. The edges are taken shortest first, while either end's set is too small."""
    order = np.argsort(tree.squares[: tree.sizes[0]], kind="stable")
    least = MIN_STRATUM * units.rows // units.count
    parents, sizes = np.arange(tree.points), tree.copies.astype(np.int64)
    _join(tree.first[order].astype(np.int64), tree.second[order].astype(np.int64), least, parents, sizes)
    return np.unique(parents, return_inverse=True)[1][tree.point]


@kernel
def _join(first: np.ndarray, second: np.ndarray, least: int, parents: np.ndarray, sizes: np.ndarray) -> None:
    for edge in range(len(first)):
        a, b = _root(parents, first[edge]), _root(parents, second[edge])
        small, large = (a, b) if sizes[a] < sizes[b] else (b, a)
        if sizes[small] < least:
            parents[small] = large
            sizes[large] += sizes[small]
    for point in range(len(parents)):
        parents[point] = _root(parents, point)


@inlined
def _root(parents: np.ndarray, point: int) -> int:
    while parents[point] != point:
        point = parents[point]
    return point


class Given:
    """The given columns, on shuffled rows. Their basis is fitted to the columns of `interest`, if there are any."""

    def __init__(
        self, margins: Sequence[Margin], strata: np.ndarray, units: Units, seed: int, interest: Sequence[Margin] = ()
    ) -> None:
        self.neighbours = np.unique(strata, return_inverse=True)[1]
        # Centring among neighbours would tie units to one another, so their test rests on the regression alone.
        self.strata = self.neighbours * units.are_rows
        count, axes = (
            min(units.rows, units.count * (1 if units.beside is None else 3)),
            plain_axes(margins, MAX_LEVELS)[0].clip(-5, 5),
        )
        room = min(MAX_BASIS, max(count, min(units.rows, 24 * axes.shape[1])) // ROWS_PER_FUNCTION)
        targets = plain_axes(interest, 3)[0][:, :8] if interest else axes[:, :0]
        self._basis = _orthonormal(_functions(margins, axes, targets, room))
        if targets.size and (steps := _steps(margins, self._basis, targets)):
            self._basis = _orthonormal(np.column_stack([self._basis, *steps]))
        self._crossed = np.hstack([axes, np.abs(axes) - 0.8])[:, :MAX_CROSSED].clip(-1.5, 1.5)  # so that no row rules
        # Residuals of one fit have fewer degrees of freedom than the rows that are exchanged.
        self.exchanges = exchanges_for(units, seed, self.strata, 1 / max(0.5, 1 - self._basis.shape[1] / count))
        self._scales = (1 - np.sum(self._basis**2, axis=1) - 1 / units.rows).clip(min=0.05) ** -0.5

    def residuals(self, matrix: np.ndarray) -> np.ndarray:
        centred = matrix - matrix.mean(axis=0)
        return centred - self._basis @ (self._basis.T @ centred)

    def rest(self, margins: Sequence[Margin]) -> Side:
        """The features of what the given columns leave of some others."""
        side = side_of([self._rest_of(one) for one in margins], ROOM)
        used = side.kinds & (Kind.RIPPLE | Kind.GRAIN) == 0
        features = self.residuals(side.features[:, used])
        is_left = (variances := np.mean(features**2, axis=0)) > DETERMINED
        return Side(features[:, is_left] / np.sqrt(variances[is_left]), side.kinds[used][is_left], side.cells, NO_EDGES)

    def _rest_of(self, margin: Margin) -> Margin:
        scores, counts, which = normal_scores(margin.values)
        if margin.is_category or len(counts) <= FEW_VALUES:
            return margin
        # Noise is added either to the value or, before some monotone map, to its normal score.
        both = self.residuals(standardised(np.column_stack([_filled(margin.values), scores[which]]), None))
        left = np.mean(both**2, axis=0)
        rest = both[:, left.argmin()] * self._scales * (left.min() > DETERMINED)
        return Margin(np.where(np.isnan(margin.values), np.nan, rest), False)

    def crossed(self, side: Side) -> Side:
        """With the products of its leading features and the given columns, by which a link may change its sign."""
        leading = side.of(Kind.LINEAR)[:, :2]
        products = (leading[:, :, None] * self._crossed[:, None]).reshape(len(leading), -1)
        if not products.size:
            return side
        kinds = np.append(side.kinds, np.full(products.shape[1], Kind.PRODUCT))
        return replace(side, functions=np.hstack([side.functions, standardised(products, None)]), kinds=kinds)

    def centred(self, side: Side) -> Side:
        """Less the means of each set of neighbours."""
        means = stratum_sums(side.functions, self.strata) / np.bincount(self.strata).astype(np.float32)[:, None]
        features = side.functions - means.take(self.strata, axis=0)
        is_left = (variances := np.mean(features**2, axis=0)) > DETERMINED
        return replace(side, functions=features[:, is_left] / np.sqrt(variances[is_left]), kinds=side.kinds[is_left])

    def test(self, x: Side, y: Side, level: float = 0.05) -> Verdict:
        """Of two sides from `rest`."""
        return independence_test(self.centred(self.crossed(x)), self.centred(y), self.exchanges, level)


def _filled(values: np.ndarray) -> np.ndarray:
    """Scaled so that no power overflows, with the mean for a null."""
    scaled = values.astype(np.float64) / np.nanmax(np.abs(values))
    return np.where(np.isnan(scaled), np.nanmean(scaled), scaled)


def _functions(margins: Sequence[Margin], axes: np.ndarray, targets: np.ndarray, room: int) -> np.ndarray:
    """So many functions of the given columns at most: of each alone, of their pairs, and of the whole point."""
    numbers = [one.values for one in margins if not one.is_category and len(np.unique(one.values)) > 3]
    blocks, count = [axes[:, :room]], axes.shape[1]
    if numbers:
        raw = standardised(np.column_stack(list(map(_filled, numbers))), None)
        ranks = np.column_stack([ndtr(scores[which]) for scores, _, which in map(normal_scores, numbers)])
        angles = (np.pi * ranks).astype(np.float32)
        curves = [raw, raw**2, np.cos(angles), np.cos(2 * angles), np.cos(3 * angles), raw * raw * raw]
        curves += [np.cos(degree * angles) for degree in range(4, MAX_DEGREE + 1)]
        blocks += curves[: max(0, room - count) // (3 if count > 1 else 1) // len(numbers)]
    if count > 1:
        left, (a, b) = room - sum(one.shape[1] for one in blocks), np.triu_indices(count, 1)
        blocks += [axes[:, a] * axes[:, b]] if len(a) <= left / 3 else []
        metrics = [np.eye(count, dtype=np.float32) / count**0.5]
        metrics += (
            [_metric(axes, one) for one in np.array_split(targets, min(2, targets.shape[1]), axis=1)]
            if targets.size
            else []
        )
        each = min(LANDMARKS, (room - sum(one.shape[1] for one in blocks)) // len(metrics))
        blocks += [_bumps(axes @ metric, each)[0] for metric in metrics] if each > 1 else []
    return np.hstack(blocks)


def _bumps(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian kernels around the first few points, whose variances add up to about 1; and those points."""
    centres = points[:count]
    squares = np.sum(points**2, axis=1)[:, None] + np.sum(centres**2, axis=1) - 2 * points @ centres.T
    return np.exp(-squares.clip(0, 30)), centres


def _metric(axes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Stretch the directions in which the targets change, by the outer product of a kernel fit's gradients."""
    axes, targets, metric = axes[:4000], targets[:4000], np.eye(axes.shape[1], dtype=np.float32) / axes.shape[1] ** 0.5
    for _ in range(5):
        bumps, centres = _bumps(points := axes @ metric, min(100, len(axes) // 5))
        design = np.hstack([bumps, points]).astype(np.float64)
        design -= design.mean(axis=0)
        weights = np.linalg.solve(design.T @ design + 0.1 * np.eye(design.shape[1]), design.T @ targets)
        outer = np.eye(len(metric)) * 1e-9
        for own in weights.T.astype(np.float32):
            pulls = bumps * own[: len(centres)]
            slopes = (2 * (pulls @ centres - pulls.sum(axis=1)[:, None] * points) + own[len(centres) :]) @ metric.T
            outer += slopes.T @ slopes
        values, vectors = np.linalg.eigh(outer)
        metric = (vectors * np.sqrt(values.clip(min=0) / values.sum())).astype(np.float32)
        metric /= float(np.sqrt(np.var(axes @ metric, axis=0).sum())) + 1e-9
    return metric


def _steps(margins: Sequence[Margin], basis: np.ndarray, targets: np.ndarray) -> list[np.ndarray]:
    """Indicators of the clear jumps of the targets along a number, which smooth functions can't follow."""
    rests, found, width = targets - basis @ (basis.T @ targets), [], max(10, len(basis) // 30)
    for values in (one.values for one in margins if not one.is_category and len(basis) > 8 * width):
        sums = np.cumsum(rests[order := np.argsort(values, kind="stable")] / (rests.std(axis=0) + 1e-9), axis=0)
        jumps = np.max((sums[2 * width :] - 2 * sums[width:-width] + sums[: -2 * width]) ** 2, axis=1) / (2 * width)
        for _ in range(STEPS):
            if jumps[at := int(jumps.argmax())] > 10:
                found.append(values > values[order[at + width]])
                jumps[max(0, at - 2 * width) : at + 2 * width] = 0
    return found


def _orthonormal(functions: np.ndarray) -> np.ndarray:
    if not functions.size:
        return functions
    scaled = functions - functions.mean(axis=0, dtype=np.float64)
    scaled /= np.sqrt(np.einsum("ij,ij->j", scaled, scaled)) + 1e-6
    values, vectors = np.linalg.eigh(scaled.T @ scaled)
    return (scaled @ (vectors[:, values > 1e-8] / np.sqrt(values[values > 1e-8]))).astype(np.float32)
