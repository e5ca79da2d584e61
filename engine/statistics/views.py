"""The `auto` test: many views of the pooled rows, made without the labels and scored under one set of relabellings.

Each view gives each relabelling a p-value, and the test ranks Σ weight/p among the relabellings. So its size is
exact, whichever views are blind.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from crossedge.runtime import parallel
from crossedge.statistics.features import kernel_features, whitened
from crossedge.statistics.margins import Inflation, Margin, Part, evidence, parts_of, plain_axes
from crossedge.statistics.nulls import Null, surprise
from crossedge.trees.exact import tree_of
from crossedge.trees.tree import Tree

MAX_VALUES, MIN_ROWS = 4_000_000, 4000  # rows × columns that a view reads, and the rows that it reads in any case
GRAPH_ROWS, SMOOTH_ROWS = 4000, 30_000
LANDMARKS, MAX_PAIRED, MAX_QUADRATIC = 400, 64, 30
# A column's claim to be named, by how it differs. The pairs of columns share one claim for each column.
CLAIMS = {"location": 1, "levels": 1, "nulls": 1, "spread": 0.5, "value": 0.4, "skew": 0.2, "tails": 0.2, "shape": 0.2}


class View(NamedTuple):
    name: str  # what it sees
    weight: float  # changes of the means are the commonest, and weigh most
    statistics: np.ndarray  # large values are evidence of a difference


class Pairs(NamedTuple):
    """The products of two columns."""

    columns: np.ndarray  # 2 × pairs
    squares: np.ndarray  # relabellings × pairs


class Change(NamedTuple):
    """How a column differs most, with a p-value that is adjusted for all the columns."""

    pvalue: float
    how: str
    sign: float = 0.0  # for two groups, positive if the second has more
    other: float = -1  # the value, the code of the level that rises most, or the column that it depends on


class Finding(NamedTuple):
    pvalue: float
    by_rank: float  # the p-value among the relabellings, which is never below one over their number
    found_by: str
    changes: list[Change]  # for each column


def auto_test(tree: Tree, points: np.ndarray, margins: Sequence[Margin], null: Null) -> Finding:
    def first(limit: int, width: float) -> np.ndarray:
        return null.rows[: null.first(min(limit, max(MIN_ROWS, int(MAX_VALUES / width))))]

    def of_columns() -> tuple[list[Part], Pairs, list[View]]:
        parts = parts_of([one.take(first(len(points), len(margins))) for one in margins], null)
        rows = first(SMOOTH_ROWS, min(len(margins), MAX_PAIRED) ** 2 / 20)
        pairs, views = _pair_views([one.take(rows) for one in margins[:MAX_PAIRED]], null)
        return parts, pairs, [View("the tree", 0.5, null.edges(tree, null.rows)), *_column_views(parts), *views]

    some = points[first(SMOOTH_ROWS, points.shape[1])].astype(np.float64)
    tasks: list[Callable[[], Any]] = [lambda: list(_joint_views(some, null)), of_columns]
    joint, (parts, pairs, views) = parallel(lambda task: task(), tasks)
    pvalue, by_rank, claims = ranked(views := views + joint, null.least_pvalue)
    changes = _changes(parts, pairs, len(margins), null)
    # A plain change of a column shows in many views, and is best named by its own.
    leader = min(changes, key=lambda one: one.pvalue)
    found_by = f"a column's {leader.how}" if leader.pvalue <= max(pvalue, 0.01) else views[claims.argmax()].name
    return Finding(pvalue, by_rank, found_by, changes)


def ranked(views: Sequence[View], least_pvalue: float, splits_ties: bool = False) -> tuple[float, float, np.ndarray]:
    """The p-value, the same by rank alone, and how much each view tells. With `splits_ties` it is a mid-p-value."""
    weights = np.log([view.weight for view in views]) - math.log(sum(view.weight for view in views))
    claims = surprise(np.array([view.statistics for view in views])) + weights[:, None]
    total = (top := claims.max(axis=0)) + np.log(np.exp(claims - top).sum(axis=0))
    ties = np.count_nonzero(np.abs(total[1:] - total[0]) <= 1e-9) * splits_ties
    pvalue = by_rank = float(np.count_nonzero(total >= total[0] - 1e-9) - ties / 2) / len(total)
    if by_rank * len(total) < 1.2:  # beyond every relabelling, the views' own tails speak, by Bonferroni's bound
        pvalue = min(by_rank, max(math.exp(-claims[:, 0].max()), least_pvalue))
    return pvalue, by_rank, claims[:, 0]


def column_test(margins: Sequence[Margin], null: Null, inflations: Sequence[Inflation]) -> list[Change]:
    """Only how each column differs. The true labels' sums are inflated, and those of relabelled rows aren't."""
    margins = [one.take(null.rows) for one in margins]
    parts = parts_of(margins, null)
    pairs = _pair_views([one.take(slice(null.first(MIN_ROWS))) for one in margins[:MAX_PAIRED]], null)[0]
    for part in parts:
        own, leading = inflations[part.column].of(part.how), inflations[part.column].of(part.how, part.level)
        # The level that rises most may have less memory than the others.
        part.squares[0] = max(part.squares[0] / own, (leading < own) * part.signed[0] ** 2 / leading)
        part.signed[0] /= leading**0.5
    pairs.squares[0] /= np.array([one.values for one in inflations])[pairs.columns].max(axis=0)
    return _changes(parts, pairs, len(margins), null)


def _changes(parts: list[Part], pairs: Pairs, count: int, null: Null) -> list[Change]:
    """P-values are those of the greatest claim of any column, so the chance of naming one falsely is held."""
    claims = [evidence(part.squares, part.degrees) + math.log(CLAIMS[part.how]) for part in parts]
    joint = evidence(pairs.squares, null.classes - 1) + math.log(0.3 * count / max(count, pairs.squares.shape[1]))
    greatest = np.max([*claims, joint.max(axis=1, initial=-9)], axis=0)

    def adjusted(observed: np.ndarray) -> list[float]:
        return np.exp(-surprise(greatest, observed)).clip(min=null.least_pvalue).tolist()

    changes, best, sizes = [Change(1.0, "location")] * count, np.full(count, -np.inf), np.zeros(count)
    for part, claim, pvalue in zip(parts, claims, adjusted(np.array([one[0] for one in claims])), strict=True):
        # A large move bends the higher moments of the pooled ranks too, so a clear earlier part keeps its place.
        at, size = part.column, float(part.squares[0]) / part.degrees
        lead = 1.3 if part.how in ("value", "nulls") else 3
        is_moved = changes[at].how == "location" and sizes[at] >= null.fewest  # by about a standard deviation or more
        if not is_moved and (size > lead * sizes[at] if changes[at].pvalue <= 0.001 else claim[0] > best[at]):
            changes[at] = Change(changes[at].pvalue, part.how, float(part.signed[0]), part.level)
            best[at], sizes[at] = claim[0], size
        changes[at] = changes[at]._replace(pvalue=min(pvalue, changes[at].pvalue))
    moved = [one.pvalue <= 0.05 for one in changes]  # a column that moves also changes its products with the others
    for (a, b), pvalue in zip(pairs.columns.T.tolist(), adjusted(joint[0]), strict=True):
        for own, other in () if moved[a] or moved[b] else ((a, b), (b, a)):
            changes[own] = min(changes[own], Change(pvalue, "dependence", 0.0, other), key=lambda one: one.pvalue)
    return changes


def _squares(null: Null, features: np.ndarray) -> np.ndarray:
    return np.sum(null.scores(null.totals(features)) ** 2, axis=0)


def _column_views(parts: list[Part]) -> Iterator[View]:
    def among(*kinds: str) -> list[Part]:
        return [part for part in parts if part.how in kinds]

    for name, own, of_one, of_all in (
        ("means", among("location", "levels", "nulls"), 4.0, 5.0),
        ("spreads", among("spread"), 2.0, 0.5),
        ("shapes", among("skew", "tails", "shape"), 1.0, 0.5),
        ("single values", among("value"), 1.0, 0.2),
    ):
        if own:
            each = [evidence(one.squares, one.degrees) for one in own]
            yield View(f"the columns' {name}", of_one, np.max(each, axis=0))
            yield View(f"the columns' {name}", of_all, np.sum([one.squares / one.degrees**0.5 for one in own], axis=0))
    for how, name, weight in ("location", "means", 1.0), ("spread", "spreads", 1.0), ("tails", "tails", 0.5):
        if len(own := among(how)) > 1:  # as when all rise together
            yield View(f"the columns' {name}", weight, np.abs(np.sum([one.signed for one in own], axis=0)))
    if own := among("levels", "shape"):
        yield View("the share of one level or range", 0.7, np.max([one.signed for one in own], axis=0))


def _pair_views(margins: Sequence[Margin], null: Null) -> tuple[Pairs, list[View]]:
    axes, owners = plain_axes(margins, levels=3)
    axes, owners = axes[:, :MAX_PAIRED], owners[:MAX_PAIRED]
    a, b = np.nonzero(owners[:, None] < owners)
    pairs = Pairs(owners[np.array([a, b])], _squares(null, axes[:, a] * axes[:, b]))
    if not len(a):
        return pairs, []
    name, white = "correlations", whitened(axes)
    views = [View(name, 1.0, pairs.squares.max(axis=1)), View(name, 0.5, pairs.squares.sum(axis=1))]
    a, b = np.triu_indices(min(white.shape[1], MAX_QUADRATIC))  # of the thinnest directions, which no pair shows
    views.append(View(name, 0.5, _squares(null, white[:, a] * white[:, b]).sum(axis=1)))
    return pairs, [*views, View("the joint spread", 0.5, _squares(null, np.sum(white**2, axis=1)[:, None])[:, 0])]


def _joint_views(points: np.ndarray, null: Null) -> Iterator[View]:
    white = whitened(points)
    yield View("a linear direction", 1.5, _squares(null, white).sum(axis=1))
    narrow, *wider = (_squares(null, one) for one in kernel_features(points, LANDMARKS, (0.012, 0.04, 0.3)))
    yield View("a dense region", 0.5, narrow.max(axis=1))
    yield from (View("smooth kernels", 1.0, one.sum(axis=1)) for one in wider)
    rows = np.arange(null.first(GRAPH_ROWS))
    layers = min(10, (len(rows) - 1) // 2)
    plain, sphered = tree_of(points[rows], layers), tree_of(white[rows], min(5, layers))
    for graph in plain.layers(min(3, layers)), plain, sphered:
        yield View("near neighbours", 0.5, null.edges(graph, rows))
    if len(plain.first):
        nearness = np.exp(-(2 * plain.squares / max(np.quantile(plain.squares, 0.02), 1e-300)).clip(max=20))
        yield View("a dense region", 0.7, null.edges(plain, rows, nearness))
    for graph, weight in (plain.layers(min(3, layers)), 0.3), (sphered, 1.0):
        degrees = graph.degrees()
        yield View("the joint spread", weight, _squares(null, degrees[graph.point, None].astype(np.float32))[:, 0])
