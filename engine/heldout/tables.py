"""The HP mutual information of two columns, from smoothed tables of their cells.

A density ratio r of the joint distribution to the product of the margins gives each pair the chance pr/(pr + q) of
being a true one, and I_p is 1 less the best such rule's Brier score over pq. A fitted rule scores too well on its
own rows by as much as it scores too badly on others, so the estimate is the mean of the two.
"""

from typing import NamedTuple

import numpy as np

from crossedge.statistics.sides import Kind, Side, smoother
from crossedge.statistics.units import Units

WIDTHS = (0.012, 0.025, 0.05, 0.1, 0.2)  # of the smoothing kernels, as shares of the ranks
PRIOR = 0.5  # rows that pull each smoothed cell towards independence


class Scored(NamedTuple):
    held_out: float
    fitted: float  # on the rows that it was trained on
    error: float  # the standard error of either
    rows: float  # independent ones


def score_pair(x: Side, y: Side, units: Units, proportion: float) -> Scored:
    """By the rule that does best on held-out rows."""
    shape, splits = (len(x.counts), len(y.counts)), units.plain_folds
    cells = x.cells.astype(np.int64) * shape[1] + y.cells
    trained, tested = (
        np.array([np.bincount(cells[rows], minlength=np.prod(shape)).reshape(shape) for rows in part], np.float32)
        for part in zip(*splits, strict=True)
    )
    ratios = np.array([*_series(trained, x, y), *smoothed(trained, x.ordered, y.ordered)], np.float32)
    held = _information(ratios, tested, proportion)
    best = ratios[[held.argmax()]]
    # Cells hide some detail: about as much as halving their width last brought.
    coarse = _merged(_merged(best, y).swapaxes(2, 3), x).swapaxes(2, 3)
    hidden = max(0.0, float(held.max() - _information(coarse, tested, proportion)[0]))
    # A row counts as a true pair, and in each of the two margins.
    losses, own = np.empty(units.rows), _chances(best[0], proportion).astype(np.float64)
    across, down = own**2 @ y.counts / units.rows, x.counts @ own**2 / units.rows
    each = proportion * (1 - own) ** 2 + (1 - proportion) * (across[:, :, None] + down[:, None])
    for table, (_, test) in zip(each, splits, strict=True):
        losses[test] = table.take(cells[test]) / (proportion * (1 - proportion))
    fitted = float(_information(best, trained, proportion)[0])
    return Scored(
        float(held.max()) + hidden, fitted + hidden, units.standard_error(losses), units.effective_rows(losses)
    )


def _chances(ratios: np.ndarray, proportion: float) -> np.ndarray:
    return ratios / (ratios + np.float32(1 / proportion - 1))


def _merged(ratios: np.ndarray, side: Side) -> np.ndarray:
    """With each two cells of the last axis made one, if they are ranges of many values."""
    merged, end = ratios.copy(), side.ordered // 2 * 2 * side.is_binned
    merged[..., :end] = np.repeat(ratios[..., 0:end:2] + ratios[..., 1:end:2], 2, axis=-1) / 2
    return merged


def _information(ratios: np.ndarray, tables: np.ndarray, proportion: float) -> np.ndarray:
    """For each rule, from rules × folds × cells × cells. False pairs are those of two different rows of a fold."""
    rows = tables.sum(axis=(1, 2), keepdims=True)
    apart = (tables.sum(axis=2, keepdims=True) * tables.sum(axis=1, keepdims=True) - tables) / (rows - 1).clip(min=1)
    flat, true, false = _chances(ratios, proportion).reshape(len(ratios), -1), tables.ravel(), apart.ravel()
    risks = proportion * ((1 - flat) ** 2 @ true / true.sum()) + (1 - proportion) * (flat**2 @ false / false.sum())
    return 1 - risks.astype(np.float64) / (proportion * (1 - proportion))


def _series(tables: np.ndarray, x: Side, y: Side) -> list[np.ndarray]:
    """Ratios from the first few features, shrunk by their noise; and that of a normal copula."""
    rows, ratios = tables.sum(axis=(1, 2), keepdims=True) + 1e-6, [np.ones_like(tables)]
    shares = tables.sum(axis=2) / rows[:, 0], tables.sum(axis=1) / rows[:, 0]
    for kinds in Kind.LINEAR, Kind.LINEAR | Kind.SQUARE, Kind.LINEAR | Kind.SQUARE | Kind.CURVE:
        first, second = (
            (own := side.functions[:, side.kinds & kinds > 0]) - (share @ own)[:, None]
            for side, share in zip((x, y), shares, strict=True)
        )
        means = first.swapaxes(1, 2) @ tables @ second / rows
        if kinds == Kind.LINEAR and means[0].size == 1 and x.ordered and y.ordered:
            rho, a, b = means.clip(-0.995, 0.995), first, second.swapaxes(1, 2)
            exponents = (2 * rho * a * b - rho**2 * (a**2 + b**2)) / (2 - 2 * rho**2)
            ratios.append(np.exp(exponents.clip(-20, 20)) / np.sqrt(1 - rho**2))
            continue
        means *= 1 - 1 / (1 + rows * np.mean(means**2, axis=(1, 2), keepdims=True)) ** 2
        ratios.append((1 + first @ means @ second.swapaxes(1, 2)).clip(min=0))
    return ratios


def smoothed(tables: np.ndarray, first: int, second: int, widths: tuple[float, ...] = WIDTHS) -> list[np.ndarray]:
    """The ratios of tables whose `first` rows and `second` columns are in order, for kernels of each width."""
    by_chance = tables.sum(axis=-1, keepdims=True) * tables.sum(axis=-2, keepdims=True)
    by_chance /= tables.sum(axis=(-1, -2), keepdims=True) + 1e-6
    ratios = []
    for width in widths if first or second else widths[:1]:
        left, right = smoother(tables.shape[-2], first, width), smoother(tables.shape[-1], second, width)
        ratios.append((left @ tables @ right + PRIOR) / (left @ by_chance @ right + PRIOR))
    return ratios
