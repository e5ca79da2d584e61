"""Regression on a large basis of functions of some columns, which is fitted once and serves any number of features."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from crossedge.statistics.exchanges import stratum_means
from crossedge.statistics.features import standardised
from crossedge.statistics.margins import Margin, normal_scores, plain_axes

MAX_BASIS, ROWS_PER_FUNCTION = 260, 4
MAX_DEGREE, MAX_LEVELS, LANDMARKS, STEPS = 14, 40, 70, 3
SWEEPS = 6
EXACT = 1e-20  # a number that has no more than this share of its variance left is a linear function of the columns


class Regression:
    """On shuffled rows, of which `count` are independent. The basis is fitted to the columns of `interest`."""

    def __init__(self, margins: Sequence[Margin], count: int, interest: Sequence[Margin]) -> None:
        rows = len(margins[0].values)
        codes = {at: np.unique(one.values, return_inverse=True)[1] for at, one in enumerate(margins) if one.is_category}
        # A category of many levels gets no axes. Its levels' means are taken off instead.
        large = {at: one for at, one in codes.items() if one.max() >= MAX_LEVELS}
        self.factors: list[np.ndarray] = sorted(large.values(), key=np.max)
        margins = [one for at, one in enumerate(margins) if at not in large]
        self.axes = plain_axes(margins, MAX_LEVELS)[0].clip(-5, 5) if margins else np.empty((rows, 0), np.float32)
        room = min(MAX_BASIS, max(count, min(rows, 24 * self.axes.shape[1])) // ROWS_PER_FUNCTION)
        targets = self._within(plain_axes(interest, 3)[0][:, :8]) if interest else self.axes[:, :0]
        self.basis = _orthonormal(self._within(_functions(margins, self.axes, targets, room)))
        if targets.size and (steps := _steps(margins, self.basis, targets)):
            self.basis = _orthonormal(self._within(np.column_stack([self.basis, *steps])))
        numbers = [filled(one.values) for one in margins if not one.is_category]
        self._line = np.linalg.qr(np.column_stack([np.ones(rows), *numbers[:room]]))[0]

    def _within(self, matrix: np.ndarray) -> np.ndarray:
        matrix = matrix - matrix.mean(axis=0)
        for factor in self.factors * (SWEEPS if len(self.factors) > 1 else 1) if matrix.size else ():
            matrix -= stratum_means(matrix, factor)
        return matrix

    def residuals(self, matrix: np.ndarray) -> np.ndarray:
        return (within := self._within(matrix)) - self.basis @ (self.basis.T @ within)

    def off_the_line(self, values: np.ndarray) -> np.ndarray:
        """What a linear fit leaves of a number. It is done in double precision, since that may be very little."""
        rest = (whole := filled(values)) - self._line @ (self._line.T @ whole)
        return rest * (rest @ rest > EXACT * (whole @ whole))


def filled(values: np.ndarray) -> np.ndarray:
    """Standardised, with the mean for a null."""
    if np.isnan(values).all():
        return np.zeros(len(values))
    scaled = values.astype(np.float64) / (np.nanmax(np.abs(values)) or 1)  # so that no square overflows
    centred = np.nan_to_num(scaled - np.nanmean(scaled))
    return centred / (centred.std() or 1)


def _functions(margins: Sequence[Margin], axes: np.ndarray, targets: np.ndarray, room: int) -> np.ndarray:
    """So many functions of the given columns at most: of each alone, of their pairs, and of the whole point."""
    numbers = [one.values for one in margins if not one.is_category and len(np.unique(one.values)) > 3]
    blocks, count = [axes[:, :room]], axes.shape[1]
    if numbers:
        raw = standardised(np.column_stack(list(map(filled, numbers))), None)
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
    scaled /= np.where((norms := np.sqrt(np.einsum("ij,ij->j", scaled, scaled))) > 1e-3, norms, np.inf)
    values, vectors = np.linalg.eigh(scaled.T @ scaled)
    return (scaled @ (vectors[:, values > 1e-8] / np.sqrt(values[values > 1e-8]))).astype(np.float32)
