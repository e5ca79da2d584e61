"""The default test of independence: many views of two sides, ranked together under one set of exchanges."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from crossedge.runtime import executor
from crossedge.statistics.exchanges import Exchanges, Shuffles
from crossedge.statistics.margins import Margin
from crossedge.statistics.sides import Kind, Side, side_of
from crossedge.statistics.views import View, ranked

FEW, MANY = 199, 999  # exchanges; the more are spent unless the p-value is large, or below `SURE`
SURE = 1e-12
SMALL_ROOM, LARGE_ROOM = 150, 600  # for a group's features, beside another group and beside one column

BENT = Kind.LINEAR | Kind.SQUARE
CURVED = BENT | Kind.CURVE
WAVY = CURVED | Kind.WAVE
RIPPLED = WAVY | Kind.RIPPLE
FINE = RIPPLED | Kind.GRAIN

# Each view sums the squares of some kinds of feature by some others, or takes the greatest. A view of two different
# kinds counts both ways round. Trends are the commonest dependence, and weigh most.
SUMS = [
    ("a trend", 10, Kind.LINEAR, Kind.LINEAR),
    ("a trend", 6, Kind.WHITE, Kind.WHITE),
    ("a trend", 14, Kind.RAW, Kind.RAW),
    ("a trend", 3, Kind.RAW, Kind.LINEAR),
    ("a trend", 10, Kind.HALF, Kind.LINEAR),
    ("a curve", 3, Kind.SQUARE, Kind.LINEAR),
    ("a curve", 2, CURVED, Kind.LINEAR),
    ("a wave", 1.5, WAVY, Kind.LINEAR),
    ("a wave", 1.5, FINE, Kind.LINEAR),
    ("the spreads", 1, Kind.SQUARE, Kind.SQUARE),
    ("the spreads", 1, Kind.RADIUS, Kind.RADIUS),
    ("a smooth pattern", 1, BENT, BENT),
    ("a smooth pattern", 2, Kind.KERNEL, Kind.KERNEL),
    ("a fine pattern", 2, WAVY, WAVY),
    ("a fine pattern", 2, RIPPLED, RIPPLED),
    ("a fine pattern", 2, FINE, FINE),
    ("an interaction", 3, Kind.PRODUCT, Kind.LINEAR),
]
MAXIMA = [
    ("a trend", 8, Kind.LINEAR, Kind.LINEAR),
    ("an interaction", 3, Kind.PRODUCT, Kind.LINEAR),
    ("a fine pattern", 2, FINE | Kind.PRODUCT, FINE | Kind.PRODUCT),
]
EDGE_WEIGHTS = 14, 4  # for the likeness of y along x, and of x along y
CLUMP_WEIGHT, SPARSE_ROWS = 4, 800


NAMES = [*dict.fromkeys(name for name, *_ in SUMS), "near neighbours"]


class Verdict(NamedTuple):
    pvalue: float
    found_by: str | None = None
    strength: float = 0.0  # Pearson's φ² on the smooth features, less what chance gives; it ranks the clear cases
    is_in_doubt: bool = False  # whether a conditional test can't be trusted


def independence_test(x: Side, y: Side, exchanges: Exchanges, level: float = 0.05) -> Verdict:
    """`level` is the greatest p-value that has to be precise."""
    if not len(x.kinds) or not len(y.kinds):
        return Verdict(1.0)
    for count in FEW, MANY:
        views, strength = _feature_views(x, y, exchanges, count)
        if exchanges.strata is None:
            views += _edge_views(x, y, exchanges, count)
        if isinstance(exchanges, Shuffles) and x.is_binned and y.is_binned and exchanges.rows <= SPARSE_ROWS:
            views += [View("a fine pattern", CLUMP_WEIGHT, one) for one in exchanges.clumping(x, y, count)]
        pvalue, _, claims = ranked(views, exchanges.least_pvalue, splits_ties=True)
        if not SURE < pvalue < max(3 * level, 0.05):
            break
    # A plain dependence shows in the finer views too, and is best named by the first that sees it clearly.
    found_by = views[int(np.argmax(claims >= min(claims.max(), max(10, claims.max() / 4))))].name
    return Verdict(pvalue, found_by if pvalue <= 0.05 else None, strength)


def _feature_views(x: Side, y: Side, exchanges: Exchanges, count: int) -> tuple[list[View], float]:
    def applicable(table: list) -> tuple[list[tuple[str, float]], np.ndarray, np.ndarray]:
        both = [(name, weight, *kinds) for name, weight, a, b in table for kinds in dict.fromkeys([(a, b), (b, a)])]
        kinds = np.array([one[2:] for one in both])
        first, second = kinds[:, :1] & x.kinds > 0, kinds[:, 1:] & y.kinds > 0
        used = np.flatnonzero(first.any(axis=1) & second.any(axis=1))
        return [both[at][:2] for at in used], first[used], second[used]

    (summed, first, second), (greatest, *masks) = applicable(SUMS), applicable(MAXIMA)
    members = (first[:, :, None] & second[:, None]).reshape(len(first), -1).T.astype(np.float32)
    places = [np.flatnonzero(np.outer(*pair)) for pair in zip(*masks, strict=True)]
    parts: list[np.ndarray] = []
    strength = 0.0
    for squares in exchanges.squares(x, y, count):
        flat = squares.reshape(len(squares), -1)
        if not parts:
            strength = float(np.sum(squares[0][np.ix_(x.kinds & CURVED > 0, y.kinds & CURVED > 0)] - 1))
        parts.append(np.column_stack([flat @ members, *(flat.take(one, axis=1).max(axis=1) for one in places)]))
    views = [View(*head, line) for head, line in zip(summed + greatest, np.vstack(parts).T, strict=True)]
    return views, round(strength / exchanges.rows, 6)


def _edge_views(x: Side, y: Side, exchanges: Exchanges, count: int) -> Iterator[View]:
    """Whether rows that are near on one side are alike on the other: Friedman and Rafsky's test of association."""
    for (near, alike), weight in zip(((x, y), (y, x)), EDGE_WEIGHTS, strict=True):
        if near.edges.size:
            yield View("near neighbours", weight, exchanges.along_edges(near, alike, count))


def two_sides(x: Sequence[Margin], y: Sequence[Margin]) -> tuple[Side, Side]:
    room = SMALL_ROOM if min(len(x), len(y)) > 1 else LARGE_ROOM
    return side_of(x, room), side_of(y, room)


def joint_test(margins: Sequence[Margin], exchanges: Exchanges) -> Verdict:
    """Columns are all independent if their two halves are, and the halves of each half, and so on.

    Under that null the tests are independent too, so Šidák's rule combines them. Each weighs as its pairs of columns.
    """

    def halves(start: int, stop: int) -> list[tuple[int, int, int]]:
        middle = (start + stop + 1) // 2
        return [(start, middle, stop), *halves(start, middle), *halves(middle, stop)] if stop - start > 1 else []

    def test(split: tuple[int, int, int]) -> Verdict:
        return independence_test(*two_sides(margins[split[0] : split[1]], margins[split[1] : split[2]]), exchanges)

    verdicts = executor().map(test, splits := halves(0, len(margins)))
    weights = np.array([(middle - start) * (stop - middle) for start, middle, stop in splits])
    best = int(np.argmin(claims := np.array([one.pvalue for one in verdicts]) / weights))
    pvalue = -math.expm1(np.log1p(-(weights * claims[best]).clip(max=1 - 1e-16)).sum())
    return Verdict(pvalue, verdicts[best].found_by if pvalue <= 0.05 else None)
