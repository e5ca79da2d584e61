"""A column, or a group of columns, as features for a test of dependence. They are made without the other side.

The rows must be in a random order, which breaks ties and picks landmarks.
"""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from crossedge.statistics.features import kernel_features, standardised, whitened
from crossedge.statistics.margins import Margin, mid_scores
from crossedge.trees.exact import tree_of

FEW_CELLS, MANY_CELLS, MANY_ROWS = 32, 64, 2500
DEGREES, CONTRASTS = 16, 31  # the features of a number, and of a category
MAX_RAW = 6  # standard deviations
LANDMARKS, COMPONENTS, GRAPH_ROWS = 100, 24, 10_000
NO_EDGES = np.empty((2, 0), np.int64)


class Kind(enum.IntFlag):
    """What a feature is. One feature can stand in for several kinds, as a flag does for its rank and its value."""

    RAW = enum.auto()  # the value itself
    HALF = enum.auto()  # about whether it is in the upper half
    LINEAR = enum.auto()  # its normal score, or a contrast of levels
    WHITE = enum.auto()  # those, made uncorrelated
    SQUARE = enum.auto()  # the rank's second degree
    CURVE = enum.auto()  # degrees 3 and 4
    WAVE = enum.auto()  # 5 to 7
    RIPPLE = enum.auto()  # 8 to 11
    GRAIN = enum.auto()  # 12 to 16
    RADIUS = enum.auto()  # the distance from the centre
    KERNEL = enum.auto()  # a smooth function of the whole point
    PRODUCT = enum.auto()  # of two columns


_FIRST = Kind.LINEAR | Kind.WHITE | Kind.KERNEL
_BY_DEGREE = [_FIRST, Kind.SQUARE | Kind.RADIUS | Kind.KERNEL, *[Kind.CURVE | Kind.KERNEL] * 2, *[Kind.WAVE] * 3]
_BY_DEGREE += [Kind.RIPPLE] * 4 + [Kind.GRAIN] * 5
_LEVEL = _FIRST | Kind.RAW | Kind.HALF


@dataclass(frozen=True)
class Side:
    """Each feature has a mean of 0 and a variance of 1."""

    functions: np.ndarray  # cells × features if it `is_tabled`, and otherwise rows × features
    kinds: np.ndarray
    cells: np.ndarray  # each row's level, range of ranks, or nearest landmark
    edges: np.ndarray  # 2 × edges between rows that are near, if the features miss such detail
    is_tabled: bool = False
    ordered: int = 0  # how many cells are ranges in order; any after those are levels, or hold the nulls
    is_binned: bool = False  # whether a cell may hold several values
    exact: np.ndarray | None = None  # the linear features by each row's own rank, which an estimate needs

    @property
    def features(self) -> np.ndarray:
        return self.functions.take(self.cells, axis=0) if self.is_tabled else self.functions

    def rows(self, positions: np.ndarray) -> np.ndarray:
        return self.functions.take(self.cells.take(positions) if self.is_tabled else positions, axis=0)

    @property
    def linear(self) -> np.ndarray:
        return self.of(Kind.LINEAR) if self.exact is None else self.exact

    def of(self, kinds: int) -> np.ndarray:
        """Rows × the features of some kinds."""
        chosen = self.functions[:, self.kinds & kinds > 0]
        return chosen.take(self.cells, axis=0) if self.is_tabled else chosen

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.cells)

    @cached_property
    def skews(self) -> np.ndarray:
        cubes = self.functions * self.functions * self.functions
        return np.abs(self.counts @ cubes / len(self.cells) if self.is_tabled else cubes.mean(axis=0))

    @cached_property
    def likeness(self) -> np.ndarray:
        """How alike each two cells are, with a mean of 0. It is broad, since near copies would rule a finer one."""
        means = self.functions
        if not self.is_tabled:
            means = (self.cells == np.arange(len(self.counts))[:, None]) @ means / self.counts.clip(min=1)[:, None]
        broad = np.select([self.kinds & kind > 0 for kind in (Kind.LINEAR, Kind.SQUARE, Kind.CURVE)], [1, 0.15, 0.05])
        return (means * broad @ means.T).astype(np.float32)


def column_side(margin: Margin) -> Side:
    """A number's features are orthogonal functions of its rank. A null is a level of its own."""
    values, rows = margin.values, len(margin.values)
    limit = MANY_CELLS if rows > MANY_ROWS else FEW_CELLS
    distinct, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    if margin.is_category:
        cell = np.argsort(np.argsort(-counts, kind="stable")).clip(max=limit - 1)
    else:
        present = np.where(np.isnan(distinct), 0, counts)
        # A very common value takes one cell's share, so that the others are still told apart.
        room = present.clip(max=rows / limit) if len(distinct) > limit else np.minimum(present, 1)
        cell = np.unique(
            np.where(present, (room.cumsum() - room / 2) * limit // max(1, room.sum()), limit), True, True
        )[2]
    sizes = np.bincount(cell, counts)
    if margin.is_category or len(sizes) < 3:
        functions, ordered = _orthonormal(np.eye(len(sizes))[:, :CONTRASTS], sizes), 0
        kinds = [_LEVEL] * functions.shape[1]
    else:
        ordered = len(sizes) - int(not present[-1])
        numbers = np.nan_to_num(distinct.astype(np.float64) / np.nanmax(np.abs(distinct)))
        scores, means = (np.bincount(cell, one * counts) / sizes for one in (mid_scores(present), numbers))
        functions, kinds = _of_number(scores, means, sizes, ordered)
    edges = NO_EDGES
    if len(distinct) > functions.shape[1] + 1:  # on a line, the 2-MST joins each row to the next two
        order = np.argsort(which, kind="stable")
        edges = np.array([np.append(order[:-1], order[:-2]), np.append(order[1:], order[2:])])
    cells, is_binned, exact = cell.astype(np.uint8)[which], ordered > 0 and len(distinct) > limit, None
    if is_binned:
        exact = np.column_stack([mid_scores(present), np.isnan(distinct)])[:, : 1 + len(sizes) - ordered]
        exact = standardised(exact[which], None)
    return Side(functions.astype(np.float32), np.array(kinds, np.int64), cells, edges, True, ordered, is_binned, exact)


def _of_number(scores: np.ndarray, means: np.ndarray, sizes: np.ndarray, ordered: int) -> tuple[np.ndarray, list[Kind]]:
    """From each cell's mean normal score and mean value. A last cell beyond the `ordered` ones holds the nulls."""
    is_null, place = np.arange(len(sizes)) >= ordered, (np.arange(len(sizes)) + 0.5) / ordered
    degrees = min(DEGREES, ordered - 1, max(2, int(sizes.sum()) // 4))
    waves = [scores, (place - 0.5) ** 2, *np.cos(np.pi * np.arange(3, degrees + 1)[:, None] * place)][:degrees]
    nulls = [is_null] * int(is_null[-1])
    functions = _orthonormal(np.column_stack([*nulls, *waves]), sizes)
    raw = _orthonormal(np.column_stack([*nulls, means]), sizes)[:, -1:].clip(-MAX_RAW, MAX_RAW)
    half = _orthonormal(np.column_stack([*nulls, np.tanh(2 * scores)]), sizes)[:, -1:]
    kinds = [*[_LEVEL] * len(nulls), *_BY_DEGREE[:degrees], Kind.RAW, Kind.HALF]
    return np.hstack([functions, _orthonormal(raw, sizes), half]), kinds


def _orthonormal(columns: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each column less what a constant and the earlier ones explain, on cells of these sizes."""
    roots = np.sqrt(sizes / sizes.sum())[:, None]
    basis, factor = np.linalg.qr(np.hstack([roots, columns[:, : len(sizes) - 1] * roots]))
    return (basis * np.where(factor.diagonal() < 0, -1, 1) / roots)[:, 1:]


@cache
def smoother(cells: int, ordered: int, width: float) -> np.ndarray:
    """A Gaussian kernel on the `ordered` cells, whose `width` is a share of them. The other cells stay apart."""
    places = np.where(np.arange(cells) < ordered, np.arange(cells) / max(1, ordered), 10 + 10 * np.arange(cells))
    weights = np.exp(-(((places[:, None] - places) / width) ** 2) / 2)
    return np.where(weights > 1e-6, weights, 0).astype(np.float32)


def explained(column: Side, by: Side) -> float:
    """The share of a column's variance, in normal scores or levels, that another column's features explain."""
    own, others = column.of(Kind.LINEAR), by.of(~(Kind.RAW | Kind.HALF))
    if not own.size:
        return 0.0
    by_chance = others.shape[1] / len(own)
    return (float(np.sum((own.T @ others / len(own)) ** 2)) / own.shape[1] - by_chance) / (1 - by_chance)


def side_of(margins: Sequence[Margin], room: int = 150) -> Side:
    """A group has about so much `room` for features, and does without the kinds that don't fit."""
    every = [column_side(one) for one in margins]
    columns = [one for one in every if len(one.kinds)]
    if len(columns) < 2:
        return (columns or every)[0]
    parts = [one.of(Kind.LINEAR)[:, : max(3, room // 3 // len(columns))] for one in columns]
    linear, owners = np.hstack(parts), np.repeat(np.arange(len(parts)), [one.shape[1] for one in parts])
    white = whitened(linear)[:, ::-1]
    blocks = {Kind.WHITE: white[:, : room // 5], Kind.RADIUS: np.sum(white**2, axis=1, keepdims=True)}
    blocks[Kind.LINEAR] = linear if linear.shape[1] <= room else white
    for kind, share in (Kind.RAW, 10), (Kind.SQUARE, 5), (Kind.CURVE, 5), (Kind.WAVE, 6):
        if sum(np.count_nonzero(one.kinds & kind) for one in columns) <= room / share:
            blocks[kind] = np.hstack([one.of(kind) for one in columns])
    if len((pairs := np.nonzero(owners[:, None] < owners))[0]) <= room / 3:
        blocks[Kind.PRODUCT] = linear[:, pairs[0]] * linear[:, pairs[1]]
    points = linear / np.sqrt(np.bincount(owners))[owners].astype(np.float32)
    blocks[Kind.KERNEL] = whitened(next(kernel_features(points, LANDMARKS, [0.15])))[:, -COMPONENTS:]
    kinds = np.concatenate([np.full(one.shape[1], kind, np.int64) for kind, one in blocks.items()])
    landmarks = points[: min(FEW_CELLS, len(points) // 4)]
    cells = np.argmin(np.sum(landmarks**2, axis=1) - 2 * points @ landmarks.T, axis=1).astype(np.uint8)
    exact = np.hstack([one.linear[:, : part.shape[1]] for one, part in zip(columns, parts, strict=True)])
    features = standardised(np.hstack(list(blocks.values())), None)
    return Side(features, kinds, cells, _near_rows(points[:GRAPH_ROWS]), exact=exact)


def _near_rows(points: np.ndarray) -> np.ndarray:
    """The edges of the 2-MST. A little noise parts the rows that share their cells."""
    tree = tree_of(points + np.random.default_rng(0).normal(0, 1e-3, points.shape), 2)
    return np.array(tree.row_edges()[:2], np.int64)
