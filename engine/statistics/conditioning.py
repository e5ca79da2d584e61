"""What is left of columns once others are given.

Exchanging rows among neighbours in the given columns' tree is exact only where neighbours are equal in them. So every
feature is first regressed on a large basis of functions of the given columns. What the basis misses of x and what it
misses of y bias the test only by their product, and the exchange among neighbours allows for much of that.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crossedge.statistics.exchanges import exchanges_for, stratum_means
from crossedge.statistics.features import standardised
from crossedge.statistics.independence import Verdict, independence_test
from crossedge.statistics.margins import Margin, normal_scores
from crossedge.statistics.regression import Regression, filled
from crossedge.statistics.sides import NO_EDGES, Kind, Side, side_of
from crossedge.statistics.units import Units
from crossedge.trees.compiled import inlined, kernel
from crossedge.trees.exact import tree_of
from crossedge.trees.tree import Tree

MIN_STRATUM = 4  # units
DOUBT = 6  # times the squared correlation that two misfits could have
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
    """The given columns, on shuffled rows. Without `strata`, they come from the tree of normal scores and levels."""

    def __init__(
        self, margins: Sequence[Margin], units: Units, seed: int, interest: Sequence[Margin], strata: np.ndarray | None
    ) -> None:
        count = min(units.rows, units.count * (1 if units.beside is None else 3))  # a block is three memories long
        self._fit = fit = Regression(margins, count, interest)
        tree = tree_of(fit.axes if fit.axes.size else np.zeros((units.rows, 1)))
        strata = fit.factors[-1] if fit.factors else strata_of(tree, units) if strata is None else strata
        self.neighbours = np.unique(strata, return_inverse=True)[1]
        # Centring among neighbours would tie units to one another, so their test rests on the regression alone.
        self.strata = self.neighbours * units.are_rows
        # Residuals of one fit have fewer degrees of freedom than the rows that are exchanged.
        spent = fit.basis.shape[1] + sum(int(one.max()) for one in fit.factors[: len(fit.factors) - units.are_rows])
        self.exchanges = exchanges_for(units, seed, self.strata, 1 / max(0.5, 1 - spent / count))
        self._scales = (1 - np.sum(fit.basis**2, axis=1) - 1 / units.rows).clip(min=0.05) ** -0.5
        self._crossed = np.hstack([fit.axes, np.abs(fit.axes) - 0.8])[:, :MAX_CROSSED].clip(
            -1.5, 1.5
        )  # so that no row rules
        shortest = np.argsort(tree.squares, kind="stable")[: len(tree.squares) // 2]
        ends = tree.first_rows[np.array([tree.first[shortest], tree.second[shortest]], np.int64)]
        self._closest = ends[:, units.codes[ends[0]] != units.codes[ends[1]]]

    def rest(self, margins: Sequence[Margin]) -> Side:
        """The features of what the given columns leave of some others."""
        side = side_of([self._rest_of(one) for one in margins], ROOM)
        used = side.kinds & (Kind.RIPPLE | Kind.GRAIN) == 0
        features = self._fit.residuals(side.features[:, used])
        is_left = (variances := np.mean(features**2, axis=0)) > DETERMINED
        features, exact = features[:, is_left] / np.sqrt(variances[is_left]), self._fit.residuals(side.linear)
        return Side(features, side.kinds[used][is_left], side.cells, NO_EDGES, exact=exact)

    def _rest_of(self, margin: Margin) -> Margin:
        scores, counts, which = normal_scores(margin.values)
        if margin.is_category or len(counts) <= FEW_VALUES:
            return margin
        # Noise is added either to the value or, before some monotone map, to its normal score.
        sizes = np.array([(value := self._fit.off_the_line(margin.values)).std(), 1.0])
        both = self._fit.residuals(np.column_stack([filled(value), filled(scores[which])]).astype(np.float32))
        left = both.std(axis=0)
        rest = both[:, (left * sizes).argmin()] * self._scales * (left.min() ** 2 > DETERMINED)
        return Margin(np.where(np.isnan(margin.values), np.nan, rest), False)

    def _misfit(self, side: Side) -> float:
        """The share of a side that the regression should have taken: its correlation between the closest rows."""
        first, second = side.of(Kind.LINEAR)[self._closest]
        if not first.size:
            return 0.0
        products = first * second
        is_clear = products.sum(axis=0) > 3.5 * np.sqrt(np.sum(products**2, axis=0))
        shares = 2 * products.sum(axis=0) / (np.sum(first**2 + second**2, axis=0) + 1e-9)
        return float(np.max(shares * is_clear))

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
        features = side.functions - stratum_means(side.functions, self.strata)
        is_left = (variances := np.mean(features**2, axis=0)) > DETERMINED
        return replace(side, functions=features[:, is_left] / np.sqrt(variances[is_left]), kinds=side.kinds[is_left])

    def test(self, x: Side, y: Side, level: float = 0.05) -> Verdict:
        """Of two sides from `rest`. It is in doubt if what the regression missed of both could make their link."""
        found = independence_test(self.centred(self.crossed(x)), self.centred(y), self.exchanges, level)
        if found.pvalue <= level and (shared := self._misfit(x) * self._misfit(y)):
            return Verdict(1.0, is_in_doubt=True) if min(found.strength, 1) < DOUBT * shared else found
        return found
