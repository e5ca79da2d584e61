"""HP mutual information from held-out evidence, which many columns don't bias as they do the tree.

Several rules estimate the logarithm of the density ratio, and their blend is scored as `tables` scores its own.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import expit

from crossedge.heldout.blend import fit_blend
from crossedge.heldout.tables import Scored, score_pair, smoothed
from crossedge.statistics import divergence
from crossedge.statistics.exchanges import others_within
from crossedge.statistics.features import whitened
from crossedge.statistics.information import Estimate
from crossedge.statistics.sides import Kind, Side
from crossedge.statistics.units import Units

MAX_ROWS, FALSE_PAIRS, MAX_EXCHANGES = 20_000, 12_000, 8
RICHER = (Kind.SQUARE | Kind.CURVE, Kind.PRODUCT | Kind.RADIUS, Kind.KERNEL)
FOLD_NOISE = 4
BINS, WIDTHS, MAX_LINKED = 32, (0.03, 0.1), 100

Rule = Callable[[Sequence[np.ndarray]], np.ndarray]  # from the row that each side takes to the log ratio


def score_sides(
    sides: Sequence[Side], units: Units, proportion: float, seed: int, strata: np.ndarray | None = None
) -> Scored:
    """The dependence of all the sides, on shuffled rows. With `strata`, false pairs are made within them."""
    if len(sides) == 2 and all(one.is_tabled for one in sides):
        return score_pair(sides[0], sides[1], units, proportion)
    units = units.take(np.arange(rows := min(units.rows, MAX_ROWS)))
    count, rng = int(np.clip(FALSE_PAIRS // rows, 2, MAX_EXCHANGES)), np.random.default_rng(seed)
    own, strata = np.arange(rows), np.zeros(rows, np.int64) if strata is None else strata[:rows]
    takers = [np.tile(own, (count + 1, 1)), *(np.vstack([own, *others_within(strata, rng, count)]) for _ in sides[1:])]
    axes = [_axes(sides, kinds, rows) for kinds in (0, *(RICHER if len(sides) == 2 else ()))]
    splits, found = units.plain_folds, []
    for at, (train, test) in enumerate(splits):
        rules = [rule for parts in axes for rule in _canonical_rules(parts, train)]
        rules += _linked_rules(sides, train) if len(sides) > 2 else []
        parts = test, np.intersect1d(splits[at - 1][1], train)
        found.append([np.array([rule([one[:, part] for one in takers]) for rule in rules]) for part in parts])
    held, fitted = (np.concatenate(one, axis=2).clip(-12, 12) for one in zip(*found, strict=True))
    order = np.argsort(np.concatenate([test for _, test in splits]))
    held, is_true = held[..., order], np.repeat(np.arange(count + 1) == 0, rows)

    def scored(used: list[int]) -> tuple[Scored, np.ndarray]:
        blend = fit_blend(
            np.stack([-held[used], held[used]], axis=-1).reshape(len(used), -1, 2) / 2, np.eye(2)[1 * is_true]
        )
        offset = np.diff(blend.offsets)[0] + math.log(count * proportion / (1 - proportion))
        chances = [expit(np.tensordot(blend.weights, one[used], 1) + offset) for one in (held, fitted)]
        losses = [((1 - one[0]) ** 2 / (1 - proportion), one[1:] ** 2 / proportion) for one in chances]
        # Each rule in the blend flatters it by about this much on the rows that it was fitted to.
        flattery = proportion * (1 - proportion) * int(np.sum(blend.shares > 1e-3)) / units.count
        (true, false), values = losses[0], [1 - flattery - float(a.mean() + b.mean()) for a, b in losses]
        # A row also lends to false pairs. Their own noise would then count twice, so that share counts for less.
        lent = np.bincount(takers[1][1:].ravel(), false.ravel(), rows) / count
        each = true + false.mean(axis=0) + lent * 0.75 * (len(sides) == 2)
        return Scored(values[0], values[1], units.standard_error(each), units.effective_rows(each)), each

    # Rules that only fit noise would add their luck, so the two plain ones stand unless the blend is clearly better.
    plain, losses = max(scored([0]), scored([1]), key=lambda one: one[0].held_out)
    blended, own_losses = scored(list(range(len(held))))
    margin = units.standard_error(losses - own_losses) * (2.5 if plain.held_out > 2 * plain.error else 0.5)
    return blended if blended.held_out - plain.held_out > margin else plain


def _axes(sides: Sequence[Side], kinds: int, rows: int) -> list[np.ndarray]:
    """Each side's linear features and those of some other kinds, whitened."""
    return [whitened(np.hstack([one.linear[:rows], one.of(kinds)[:rows]])) for one in sides]


def _canonical_rules(parts: list[np.ndarray], train: np.ndarray) -> Iterator[Rule]:
    """The ratio if the features were jointly normal: in all directions, and in those that stand out from the noise.

    For two sides those are the canonical variates, and a table of the leading two follows any shape that they make.
    """
    ends = np.cumsum([one.shape[1] for one in parts])
    matrix = np.hstack([one[train] for one in parts]).astype(np.float64)
    between = matrix.T @ matrix / len(train)
    roots = np.zeros_like(between)  # which whiten each side on these rows
    for block in itertools.starmap(slice, itertools.pairwise([0, *ends])):
        values, vectors = np.linalg.eigh(between[block, block])
        roots[block, block], between[block, block] = vectors / np.sqrt(values.clip(min=0.05)), 0
    values, vectors = np.linalg.eigh(roots.T @ between @ roots)
    values, directions = values.clip(min=-0.997), np.split((roots @ vectors).astype(np.float32), ends[:-1])
    noise = sum(one.shape[1] ** 0.5 for one in parts) if len(parts) == 2 else 2 * ends[-1] ** 0.5
    is_clear = np.abs(values) >= min(np.abs(values).max() - 1e-9, 1.1 * noise / len(train) ** 0.5)
    variates = [one @ direction for one, direction in zip(parts, directions, strict=True)]

    def normal(used: np.ndarray) -> Rule:
        own, weights = [one[:, used] for one in variates], (values / (2 + 2 * values))[used].astype(np.float32)
        return lambda rows: (
            np.square(sum(one.take(at, axis=0) for one, at in zip(own, rows, strict=True))) @ weights
            - np.log1p(values[used]).sum() / 2
        )

    yield from (normal(np.abs(values) > 1e-9), normal(is_clear))
    if len(parts) == 2:
        cells = [np.sort(one[train, -1]).searchsorted(one[:, -1]) * BINS // (len(train) + 1) for one in variates]
        yield from _table_rules([(0, 1)], cells, [BINS] * 2, train)


def _table_rules(
    pairs: Sequence[tuple[int, int]], cells: Sequence[np.ndarray], ordered: Sequence[int], train: np.ndarray
) -> Iterator[Rule]:
    logs = []
    for a, b in pairs:
        shape = [max(ordered[at], int(cells[at].max()) + 1) for at in (a, b)]
        table = np.bincount(cells[a][train].astype(np.int64) * shape[1] + cells[b][train], minlength=np.prod(shape))
        logs.append(np.log(smoothed(table.reshape(shape).astype(np.float32), ordered[a], ordered[b], WIDTHS)))

    def rule(width: int) -> Rule:
        tables = [one[min(width, len(one) - 1)] for one in logs]
        return lambda rows: np.sum(
            [one[cells[a][rows[a]], cells[b][rows[b]]] for one, (a, b) in zip(tables, pairs, strict=True)], axis=0
        )

    return map(rule, range(len(WIDTHS)))


def _linked_rules(sides: Sequence[Side], train: np.ndarray) -> Iterator[Rule]:
    """The tables of the pairs in a Chow-Liu tree of single columns, where they are clearly dependent."""
    parts = [one.functions[:, one.kinds & Kind.KERNEL > 0][:, :4][one.cells[train]] for one in sides[:MAX_LINKED]]
    starts, matrix = np.cumsum([0] + [one.shape[1] for one in parts[:-1]]), np.hstack(parts)
    excess = np.add.reduceat(np.add.reduceat((matrix.T @ matrix) ** 2 / len(train) - 1, starts), starts, axis=1)
    is_clear = np.triu(excess, 1) >= min(25, np.triu(excess - excess.min() + 1, 1).max() + excess.min() - 1.001)
    weights = np.triu((excess.max() + 1 - excess) * is_clear, 1)
    pairs = list(zip(*minimum_spanning_tree(weights).nonzero(), strict=True))
    return _table_rules(pairs, [one.cells for one in sides], [one.ordered for one in sides], train)


def honest_information(
    scored: Scored, by_tree: Estimate, pvalue: float, proportion: float
) -> tuple[float, list[float]]:
    """The estimate and its interval: the held-out ones, unless the tree's is clearly greater."""
    gap = max(0.0, scored.fitted - scored.held_out) / 2
    estimate = divergence.clip(round(scored.held_out + gap * (pvalue <= 0.05), 6))
    # Near independence I_p is pq times a squared correlation, so its root has an even standard error.
    least = (1 - estimate) ** 2 * proportion * (1 - proportion) / scored.rows
    variance = (1.08 * scored.error) ** 2 + 12 * gap * least
    reach = divergence.Z95 * math.sqrt(max(least * (estimate < 0.05), variance / max(4 * estimate, 8 * least, 1e-9)))
    low, high = max(0.0, estimate**0.5 - reach) ** 2, (estimate**0.5 + reach) ** 2
    if pvalue <= 0.05 and by_tree.interval[0] > estimate:
        estimate, low, high = by_tree.estimate, by_tree.interval[0], max(high, by_tree.interval[1])
    # With few rows, the choice of folds and of a rule moves the estimate too.
    low, high = (
        estimate + sign * math.hypot(end - estimate, FOLD_NOISE / scored.rows) for sign, end in ((-1, low), (1, high))
    )
    return estimate, [divergence.clip(round(low, 6)) * (pvalue <= 0.05), divergence.clip(round(high, 6))]
