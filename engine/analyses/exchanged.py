"""What the analyses of dependence share: columns on shuffled rows, and what they tell of one another."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from crossedge.analyses.differences import margins_of
from crossedge.heldout.information import honest_information, score_sides
from crossedge.heldout.tables import Scored
from crossedge.options import Record
from crossedge.prepare import PreparedData
from crossedge.prepare.columns import as_reals
from crossedge.statistics.conditioning import Given
from crossedge.statistics.draws import row_keys
from crossedge.statistics.exchanges import Exchanges, exchanges_for
from crossedge.statistics.independence import Verdict, independence_test, joint_test, two_sides
from crossedge.statistics.information import NOTHING, Estimate
from crossedge.statistics.margins import Margin
from crossedge.statistics.sides import Side, column_side
from crossedge.statistics.units import Units, turns

MAX_VALUES, MAX_PAIR_ROWS = 10_000_000, 1_000_000
MAX_ROWS = 20_000  # given other columns; and the rows that are used in any case
GROUP_WIDTH = 100  # a group's features count as at least so many columns
CHUNK = 16  # rows


class Evidence(NamedTuple):
    verdict: Verdict
    rows: int
    proportion: float
    scored: Scored | None = None  # None if a side is constant

    def headline(self, by_tree: Estimate = NOTHING) -> Record:
        """The estimate, its interval, the p-value and the view that found it."""
        estimate, interval = 0.0, [0.0, 1.0 * self.verdict.is_in_doubt]
        if self.scored and not self.verdict.is_in_doubt:
            estimate, interval = honest_information(self.scored, by_tree, self.verdict.pvalue, self.proportion)
        return {
            "estimate": estimate,
            "interval": interval,
            "pvalue": self.verdict.pvalue,
            "found_by": self.verdict.found_by,
        }


class Shuffled(NamedTuple):
    """Some of a table's rows, in a random order that depends only on their values."""

    rows: np.ndarray
    margins: Mapping[str, Margin]
    units: Units
    seed: int

    def take(self, positions: np.ndarray) -> Shuffled:
        margins = {name: one.take(positions) for name, one in self.margins.items()}
        return Shuffled(self.rows[positions], margins, self.units.take(positions), self.seed)

    def first(self, limit: int) -> Shuffled:
        return self if len(self.rows) <= limit else self.take(np.arange(limit))

    def complete(self, names: Sequence[str]) -> Shuffled:
        """The rows that have these columns' values."""
        gaps = np.any([one.gaps() for one in self.of(names)], axis=0)
        return self.take(np.flatnonzero(~gaps)) if gaps.any() else self

    def as_rows(self, are_rows: bool) -> Shuffled:
        """A sequence has no memory that matters to some pairs of its columns."""
        return self._replace(units=Units(len(self.rows))) if are_rows else self

    def of(self, names: Sequence[str]) -> list[Margin]:
        return [self.margins[name] for name in names]

    def between(self, x: Sequence[str], y: Sequence[str], proportion: float) -> Evidence:
        own = self.first(row_limit(2 if len(x) == len(y) == 1 else max(GROUP_WIDTH, len(x) + len(y))))
        return own.of_sides(*two_sides(own.of(x), own.of(y)), proportion)

    def of_sides(self, x: Side, y: Side, proportion: float, exchanges: Exchanges | None = None) -> Evidence:
        if not (len(x.kinds) and len(y.kinds)):
            return Evidence(Verdict(1.0), len(self.rows), proportion)
        verdict = independence_test(x, y, exchanges or exchanges_for(self.units, self.seed))
        return Evidence(verdict, len(self.rows), proportion, score_sides([x, y], self.units, proportion, self.seed))

    def among_all(self, proportion: float) -> Evidence:
        own = self.first(row_limit(2 if len(self.margins) == 2 else max(GROUP_WIDTH, len(self.margins))))
        varied = [(one, side) for one in own.margins.values() if len((side := column_side(one)).kinds)]
        if len(varied) < 2:
            return Evidence(Verdict(1.0), len(own.rows), proportion)
        margins, sides = zip(*varied, strict=True)
        verdict = joint_test(margins, exchanges_for(own.units, self.seed))
        return Evidence(verdict, len(own.rows), proportion, score_sides(sides, own.units, proportion, self.seed))

    def conditioned(self, names: Sequence[str], interest: Sequence[str], strata: np.ndarray | None = None) -> Given:
        return Given(self.of(names), self.units, self.seed, self.of(interest), strata)

    def given(
        self, x: Sequence[str], y: Sequence[str], others: Sequence[str], strata: np.ndarray, proportion: float
    ) -> Evidence:
        """`strata` are the sets of neighbours in the others' tree, for each of these rows."""
        # A large table gives whole sets, whose rows are closer than the neighbours in a sample would be.
        chunks = np.unique(strata * len(strata) + turns(strata) // CHUNK, return_inverse=True)[1]
        draws = np.random.default_rng(self.seed).permutation(chunks.max() + 1)[chunks]
        own = self.take(used := np.sort(np.argsort(draws, kind="stable")[:MAX_ROWS]))
        given = own.conditioned(others, [x[0], y[0], *x[1:], *y[1:]], strata[used])
        first, second = given.rest(own.of(x)), given.rest(own.of(y))
        if not (len(first.kinds) and len(second.kinds)):
            return Evidence(Verdict(1.0), len(used), proportion)
        scored = score_sides([given.crossed(first), second], own.units, proportion, self.seed, given.neighbours)
        return Evidence(given.test(first, second), len(used), proportion, scored)


def row_limit(columns: int) -> int:
    return max(MAX_ROWS, min(MAX_VALUES // columns, MAX_PAIR_ROWS))


def shuffled_rows(data: PreparedData, units: Units, by_rank: bool = False) -> Shuffled:
    """`by_rank` puts ranks in place of the numbers, so that no monotone map changes anything."""
    margins, seed = dict(zip(data.columns, margins_of(data.columns), strict=True)), data.plan.seed
    values = [as_reals(data.columns[name]) for name in sorted(margins)]
    if by_rank or data.space.scale == "rank":
        margins = {name: one.ranked() for name, one in margins.items()}
        values = [as_reals(margins[name].values) for name in sorted(margins)]
    keys = row_keys(np.column_stack(values), seed)
    return Shuffled(np.arange(len(keys)), margins, units, seed).take(units.spread(np.argsort(keys)))
