"""Do the groups differ, and by how much?"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Unpack

import numpy as np

from crossedge.analyses.base import Question, layers_option
from crossedge.analyses.differences import find_difference, moved, named, size_of
from crossedge.analyses.sources import Checkpoints, TreeSource, build_tree, graph_between
from crossedge.display import plots
from crossedge.errors import listed, option, require
from crossedge.options import CommonOptions, Record, declare
from crossedge.prepare import (
    Data,
    FeatureChooser,
    Levels,
    MemoryTable,
    Plan,
    PreparedData,
    find_units,
    make_plan,
    pooling,
)
from crossedge.results import Records, Result, pvalue_text
from crossedge.statistics import divergence
from crossedge.statistics.between import unit_mixing, unit_test
from crossedge.statistics.edgetests import Outcome, Test, default_permutations, edge_test, holm, within_pvalues
from crossedge.statistics.units import Units
from crossedge.storage.names import SIDE
from crossedge.trees.tree import Coded, Tree

if TYPE_CHECKING:
    import pandas as pd

MAX_PAIRED = 50  # groups, beyond which each is compared with the rest, and `auto` is the tree's test alone
MAX_RELABELLINGS = 20_000  # of `auto`, which holds them all in memory


@dataclass(frozen=True, kw_only=True)
class Comparison(Result):
    """The result of `compare`."""

    headline = "divergence"
    essentials = ("groups", "columns", "pairs", "standouts")

    verdict: str  #: `differ`, `no evidence` or `undecided`, at the 5% level
    found_by: str | None  #: what showed the difference
    groups: dict[str, int]  #: rows in each group
    shared_rows: int  #: rows of the second table that copy one of the first
    test: str
    k: int
    cross_edges: float  #: edges between groups, in the k-MST; fractional where rows repeat
    expected_cross_edges: float  #: their mean if the groups share one distribution
    statistic: float  #: of the tree's test; under `auto`, Friedman and Rafsky's
    pvalue: float  #: the permutation p-value if there is one, or else the normal one; `auto` extrapolates the least
    normal_pvalue: float  #: of the tree's test
    permutation_pvalue: float | None
    permutations: int
    divergence: float  #: Henze-Penrose: 0 for equal distributions, 1 for disjoint ones
    tree_divergence: float  #: the tree's own estimate, which runs low in many columns
    unclipped: float  #: the first tree's estimate from single rows, before clipping to [0, 1]
    interval: list[float]  #: 95% interval for the divergence
    columns: Records  #: under `auto`, each column with its `adjusted_pvalue` and `how` it differs, strongest first
    pairs: Records  #: with 3 to 50 groups, each pair's test, with Holm's adjustment
    standouts: Records  #: with over 50 groups, each against all the others on the one tree, the most distinct first

    def finding(self) -> str:
        first, second = list(self.groups)[:2]
        shared = f" The tables share rows: {self.shared_rows:,} of {second!r} copy rows of {first!r}."
        shared = shared if self.shared_rows else ""
        if self.verdict == "undecided":
            return f"Whether the groups differ is undecided.{shared}"
        verdict = "The groups differ" if self.pvalue <= 0.05 else "There is no evidence that the groups differ"
        verdict += " in the columns used" if self.unused() and self.pvalue > 0.05 else ""
        if self.pvalue <= 0.05 and moved(self.columns):
            against = f"From {first!r} to {second!r}, the change is in" if len(self.groups) == 2 else "They differ in"
            shared = f" {against} {named(self.columns)}.{shared}"
        elif apart := [one["group"] for one in self.standouts if self.pvalue <= 0.05 and one["stands_out"]]:
            verb = "stand" if apart[1:] else "stands"
            shared = f" Of {len(self.groups):,} groups, {len(apart):,} {verb} out from the rest: {listed(apart, 3)}."
        elif self.pvalue <= 0.05 and self.columns:
            shared = f" No one column shows it; it was found by {self.found_by}.{shared}"
        return (
            f"{verdict} ({pvalue_text(self.pvalue)}); their divergence is {self.divergence:.3f} "
            f"({self.interval[0]:.3f} to {self.interval[1]:.3f}), where 0 is the same distribution and 1 is no overlap."
        ) + shared

    def to_pandas(self, table: str | None = None) -> "pd.DataFrame":
        return super().to_pandas(table or ("pairs" if self.pairs else "standouts" if self.standouts else None))

    def shown(self) -> Record:
        return super().shown() | {"columns": moved(self.columns)}

    def exceeds(self, limit: float) -> bool:
        """Whether there is a difference whose divergence is above the limit; with 0, whether there is any."""
        return bool(self.column_differences()) or (self.verdict == "differ" and (not limit or self.divergence > limit))

    def is_settled(self) -> bool:
        return self.pvalue <= 0.05

    def draw(self, axes: "plots.Axes") -> None:
        if self.pairs:
            pairs = sorted(self.pairs, key=lambda pair: pair["divergence"])
            values = {f"{pair['a']} – {pair['b']}": pair["divergence"] for pair in pairs}
            plots.bars(axes, values, "divergence of the most alike pairs")
            return
        if self.standouts:
            plots.bars(axes, {one["group"]: one["divergence"] for one in self.standouts}, "divergence from the rest")
            return
        plots.set_height(axes, 1.8)
        axes.plot(self.interval, [0, 0], color=plots.BLUE, linewidth=10, alpha=0.3, solid_capstyle="butt")
        axes.plot(self.divergence, 0, "o", color=plots.BLUE)
        axes.set(xlim=(-0.02, 1.02), yticks=[], xlabel="divergence, with its 95% interval (0: alike, 1: no overlap)")


@dataclass(frozen=True, kw_only=True)
class CompareQuestion(Question[Comparison]):
    result = Comparison
    version = 4

    by: str | None = declare(None, "The column of groups, or a SQL expression; not needed for two tables.", "COL")
    test: Test = declare("auto", "Many views at once, or one edge-count test; `original` is Friedman and Rafsky's.")
    k: int = layers_option(1)
    permutations: int | None = declare(
        None,
        "Relabellings for the p-value.",
        "N",
        within=(0, 10**7),
        shown="999; for an edge-count test, 0 where the normal approximation is good",
    )

    def plan(self, chooser: FeatureChooser) -> Plan:
        is_pair = bool(chooser.table.sides)
        require(bool(self.by) != is_pair, f"Say what to compare: a column with {option('by')}, or a second table.")
        is_possible = self.test != "auto" or not self.permutations or 19 <= self.permutations <= MAX_RELABELLINGS
        require(is_possible, f"The auto test takes 19 to {MAX_RELABELLINGS:,} {option('permutations')}; give so many.")
        return replace(make_plan(chooser, self, [self.by or SIDE], layers=self.k), takes_batches=self.test == "auto")

    def needs_points(self, data: PreparedData, distinct: int) -> bool:
        sizes = np.bincount(data.classes().codes)
        relabellings = default_permutations(sizes, distinct) if self.permutations is None else self.permutations
        return self.test == "auto" or bool(data.space.levels) or relabellings > 0 or 2 < len(sizes) <= MAX_PAIRED

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> Comparison:
        groups = data.classes()
        count, rows = len(groups.names), len(groups.codes)
        two = f"The max test takes two groups, not {count}; use {option('test', 'generalized')}."
        require(self.test != "max" or count == 2, two)
        require(2 * self.k < rows, f"{rows} rows are too few for {self.k} trees; lower {option('k')}.")
        tree = trees.tree(data)
        units = find_units(data, groups.codes, tree)
        is_auto = self.test == "auto" and count <= MAX_PAIRED and not units.shortage(groups.codes)
        permutations = 0 if is_auto else self.permutations
        fields, first = self._measure(tree, lambda: data.coded, groups.codes, units, permutations)
        fields |= {"columns": [], "found_by": "the tree" if fields["pvalue"] <= 0.05 else None}
        if is_auto:
            order = data.shuffled(groups.codes)
            size = size_of(first, data, groups.codes, units, order)
            fields |= find_difference(tree, data, groups.codes, units, order, self.permutations)._asdict()
            # The interval doesn't rule out 0 where the test, which is exact, can't.
            lowest = size.interval[0] if fields["pvalue"] <= 0.05 else 0.0
            fields |= {"divergence": size.estimate, "interval": [lowest, size.interval[1]]}
        pairs = self._pairs(data, units, trees, checkpoints) if 2 < count <= MAX_PAIRED else []
        standouts = _standouts(tree, groups, units) if count > MAX_PAIRED else []
        if standouts and self.test == "auto" and units.are_rows:  # one small group apart adds few edges to the total
            fields["pvalue"] = min(1.0, 2 * min(fields["pvalue"], *(one["adjusted_pvalue"] for one in standouts)))
            fields["found_by"] = "the tree" if fields["pvalue"] <= 0.05 else None
        many = f"Over {MAX_PAIRED} groups get only the tree's test. If they are times, `changes` sees more."
        notes = [many] if standouts else []
        leaks = [] if is_auto and data.sides else data.leaks()  # between two tables, that is a column that moved
        doubt = units.shortage(groups.codes)
        if units.doubt and fields["pvalue"] > 0.05 and edge_test(tree, groups.codes, self.test).pvalue <= 0.05:
            doubt = doubt or units.doubt  # single rows would differ
        return Comparison(
            **fields,
            **data.result_fields(trees.work, notes, leaks, units, doubt),
            verdict="undecided" if doubt else "differ" if fields["pvalue"] <= 0.05 else "no evidence",
            shared_rows=_shared_rows(units, groups.codes) if data.sides else 0,
            groups=groups.sizes(),
            test=self.test,
            k=self.k,
            pairs=Records(pairs),
            standouts=Records(standouts),
        )

    def _measure(
        self, tree: Tree, points: Callable[[], Coded], labels: np.ndarray, units: Units, permutations: int | None
    ) -> tuple[Record, Outcome]:
        """The tree's test, and the counts behind its divergence.

        The counts and the statistic are always those of the rows. The p-values and the divergence count units.
        """
        plain = edge_test(tree, labels, self.test, permutations if units.are_rows else 0, self.seed)
        outcome, first = plain, plain if len(tree.sizes) == 1 else edge_test(tree.layers(1), labels)
        fields = {"cross_edges": plain.cross_edges, "expected_cross_edges": plain.expected}
        fields |= {"statistic": plain.statistic, "unclipped": first.unclipped}
        if not units.are_rows:
            outcome = first = unit_test(*graph_between(tree, points, labels, units), self.test, permutations, self.seed)
        interval = divergence.interval(first.unclipped, first.expected, first.variance)
        if units.shortage(labels):
            outcome, interval = outcome._replace(normal_pvalue=1.0, permutation_pvalue=None, permutations=0), [0.0, 1.0]
        tested = "pvalue", "normal_pvalue", "permutation_pvalue", "permutations"
        fields |= {name: getattr(outcome, name) for name in tested}
        fields |= dict.fromkeys(("divergence", "tree_divergence"), divergence.clip(first.unclipped))
        return fields | {"interval": interval}, first

    def _pairs(self, data: PreparedData, units: Units, trees: TreeSource, checkpoints: Checkpoints) -> list[Record]:
        """Each pair of groups on the tree of its own rows."""
        (codes, groups), points, build_subset = data.classes(), data.coded, trees.subset_builder()
        pairs = list(itertools.combinations(range(len(groups)), 2))
        names = ["cross_edges", "statistic", "divergence", "pvalue"]

        def step(number: int) -> list[float]:
            rows = np.flatnonzero((codes == pairs[number][0]) | (codes == pairs[number][1]))
            tree = build_subset(points[rows]) if self.k == 1 else build_tree(points[rows], self.k)
            labels = (codes[rows] == pairs[number][1]).astype(np.int8)
            # Holm's adjustment multiplies p-values, so more pairs need more permutations to reach significance.
            count = default_permutations(np.bincount(labels), tree.points) and max(999, 100 * len(pairs) - 1)
            count = count * units.are_rows if self.permutations is None else self.permutations
            fields = self._measure(tree, lambda: points[rows], labels, units.take(rows), count)[0]
            return [fields[name] for name in names]

        key = [data.digest(codes, *units.columns()), self.test, self.k, self.permutations, self.seed]
        values = checkpoints.run(key, len(pairs), step, "Comparing pairs")
        return [
            {"a": groups[a], "b": groups[b], **dict(zip(names, row, strict=True)), "adjusted_pvalue": adjusted}
            for (a, b), row, adjusted in zip(pairs, values.tolist(), holm(values[:, -1]).tolist(), strict=True)
        ]


def _standouts(tree: Tree, groups: Levels, units: Units) -> list[Record]:
    """Where rows belong together, a group has too few units for a test of its own."""
    sizes = np.bincount(groups.codes)
    matrix = unit_mixing(tree, groups.codes, len(sizes), units)
    ends = matrix.sum(axis=1) + matrix.diagonal()
    estimates = 1 - (ends - 2 * matrix.diagonal()) / (ends * (1 - ends / ends.sum())).clip(min=1e-9)
    pvalues = holm(within_pvalues(tree, sizes, matrix.diagonal())) if units.are_rows else np.ones(len(sizes))
    return [
        {"group": groups.names[at], "rows": int(sizes[at]), "divergence": divergence.clip(float(estimates[at]))}
        | {"adjusted_pvalue": float(pvalues[at]) if units.are_rows else None, "stands_out": bool(pvalues[at] <= 0.05)}
        for at in np.lexsort((-estimates, pvalues > 0.05))
    ]


def _shared_rows(units: Units, side: np.ndarray) -> int:
    """How many rows of the second table copy a row of the first."""
    return 0 if units.copies is None else int(np.isin(units.copies[side == 1], units.copies[side == 0]).sum())


def compare(
    a: Data,
    b: Data | None = None,
    *,
    by: Data | None = None,
    test: Test = CompareQuestion.test,
    k: int = CompareQuestion.k,
    permutations: int | None = None,
    **common: Unpack[CommonOptions],
) -> Comparison:
    """Test whether two samples, or the groups `by` of one, share a distribution, and estimate their divergence.

    With R edges of the tree between samples of m and n rows, the tree's divergence is 1 − R(m + n)/(2mn). The default
    test adds other views of the rows, names the columns that differ, and corrects the divergence on held-out rows.

    >>> rng = np.random.default_rng(0)
    >>> compare(rng.normal(size=(200, 3)), rng.normal(1, size=(200, 3))).pvalue < 0.001
    True
    >>> compare(rng.normal(size=(200, 3)), rng.normal(0, [1, 2, 1], (200, 3))).columns[0]["change"]
    'wider'
    """
    require(b is None or by is None, "Give either a second sample or the groups, as `by`.")
    table, by = MemoryTable(a).labelled(by) if by is not None else (pooling.one_or_two(a, b), None)
    return CompareQuestion.of(common, by=by, test=test, k=k, permutations=permutations).ask(table)
