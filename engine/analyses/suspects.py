"""Which rows look mislabelled, and where do two samples differ?"""

from dataclasses import dataclass
from typing import Unpack

import numpy as np

from crossedge.analyses.base import Question, label_option, layers_option, show_option
from crossedge.analyses.sources import Checkpoints, TreeSource, build_tree
from crossedge.display import plots
from crossedge.errors import option, require
from crossedge.options import CommonOptions, Names, Record, declare
from crossedge.prepare import (
    Column,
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
from crossedge.prepare.columns import missing
from crossedge.results import Records, Result
from crossedge.statistics.between import unit_test
from crossedge.statistics.units import Units
from crossedge.storage.names import SIDE
from crossedge.trees.limits import check_memory
from crossedge.trees.tree import Tree

MAX_REGIONS = 10


@dataclass(frozen=True, kw_only=True)
class Suspects(Result):
    """The result of `suspects`."""

    headline, main_table = "count", "suspects"

    count: int  #: rows whose neighbours favour another label
    suspects: Records  #: the first of them; `score` is the likelier label's share of the vote less the row's own
    regions: Records  #: for two groups, connected regions where one dominates

    def finding(self) -> str:
        if self.doubt:
            return "Which rows are suspect is undecided."
        text = f"{self.count:,} of {self.rows:,} rows lie among neighbours that favour another label."
        regions = f"{len(self.regions)} regions" if len(self.regions) > 1 else "1 region"
        return f"{text} One group dominates in {regions}." if self.regions else text

    def draw(self, axes: "plots.Axes") -> None:
        scores = {f"{one['row_id']}: {one['label']} → {one['likelier']}": one["score"] for one in self.suspects}
        plots.bars(axes, scores, "lead of the likelier label in the neighbours' vote")


@dataclass(frozen=True, kw_only=True)
class SuspectsQuestion(Question[Suspects]):
    result = Suspects

    label: str | None = label_option(None, "; not needed for two tables", flags=["--label", "--by"])
    top: int = declare(100, "Rows to list.", "N")
    k: int = layers_option(5)
    show: Names | None = show_option()

    def plan(self, chooser: FeatureChooser) -> Plan:
        is_pair = bool(chooser.table.sides)
        require(bool(self.label) != is_pair, f"Say what to check: a column with {option('label')}, or a second table.")
        return make_plan(chooser, self, [self.label or SIDE], layers=self.k, show=self.show)

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> Suspects:
        from crossedge.statistics.neighbours import votes

        codes, names = data.classes()
        check_memory(len(codes), len(names), copies=4)
        tree, rows = trees.tree(data), np.arange(len(codes))
        units = find_units(data, codes, tree)
        # A unit's own rows take up edges and have no vote, so it takes more layers to leave as many votes.
        layers = self.k if units.are_rows else min(2 * self.k, (len(codes) - 1) // 2)
        graph = build_tree(data.points, layers) if layers > self.k else tree
        shares = votes(graph, codes, len(names), units).astype(np.float64).round(5)
        likelier = shares.argmax(axis=1)
        scores = shares[rows, likelier] - shares[rows, codes]
        doubted = rows[scores > 0]
        ranked = doubted[np.lexsort((codes[doubted], tree.point[doubted], -scores[doubted]))][: self.top]
        records = Records(
            data.identify(row, label=names[codes[row]], likelier=names[likelier[row]], score=float(scores[row]))
            for row in ranked
        )
        regions = Records(_regions(data, tree, data.classes(), units) if len(names) == 2 else [])
        fields = data.result_fields(trees.work, leaks=data.leaks(), units=units, doubt=units.shortage(codes))
        return Suspects(**fields, count=len(doubted), suspects=records, regions=regions)


def _regions(data: PreparedData, tree: Tree, groups: Levels, units: Units) -> list[Record]:
    """The regions whose excess is far beyond chance, each described by the columns that set it apart most."""
    from crossedge.statistics.neighbours import dominated_regions

    codes = groups.codes
    if units.shortage(codes) or unit_test(tree, codes, units).pvalue > 0.01:
        return []
    region, side = (values[tree.point] for values in dominated_regions(tree, codes, rounds=8))
    sizes, share = np.bincount(region), codes.mean()
    excess = np.abs(np.bincount(region, codes) - share * sizes) / np.sqrt(sizes * share * (1 - share))
    if not units.are_rows:  # a region's evidence grows with the units that it holds, and not with the rows
        excess *= np.sqrt(np.bincount(np.unique(region * units.count + units.codes) // units.count) / sizes)
    excess[region[side < 0]] = 0
    records = []
    for one in np.argsort(-excess, kind="stable")[:MAX_REGIONS]:
        if excess[one] < 1 + np.sqrt(2 * np.log(len(codes))):
            break
        inside = np.flatnonzero(region == one)
        found = {name: _usual_values(column, inside) for name, column in data.columns.items()}
        narrowest = sorted((name for name in found if found[name][0]), key=lambda name: found[name][1])[:3]
        group, telling = side[inside[0]], {name: found[name][0] for name in narrowest}
        purity = float(np.mean(codes[inside] == group))
        records.append({"group": groups.names[group], "rows": len(inside), "share": purity, "ranges": telling})
    return records


def _usual_values(column: Column, inside: np.ndarray) -> tuple[list[object], float]:
    """The range or the level that holds most of some rows, if any does, and the share of all rows that it holds."""
    if (gaps := missing(column))[inside].mean() > 0.5:
        return [None], float(gaps.mean())
    inside = inside[~gaps[inside]]
    if isinstance(column, Levels):
        code = np.bincount(column.codes[inside]).argmax()
        is_usual = np.mean(column.codes[inside] == code) >= 0.9
        return [column.names[code]] if is_usual else [], float(np.mean(column.codes == code))
    low, high = np.quantile(column[inside], [0.05, 0.95], method="nearest").tolist()
    return [low, high], float(np.mean((column >= low) & (column <= high)))


def suspects(
    X: Data,
    y: Data | None = None,
    *,
    other: Data | None = None,
    top: int = SuspectsQuestion.top,
    k: int = SuspectsQuestion.k,
    show: Names | None = None,
    **common: Unpack[CommonOptions],
) -> Suspects:
    """The rows whose tree neighbours disagree with their label; or, with `other`, where two samples differ.

    >>> suspects(np.arange(12), list("aabaaabbbbbb"), k=2).suspects[0]["row_id"]
    2
    """
    require((y is None) != (other is None), "Give either the labels or a second sample, as `other`.")
    table, label = (pooling.one_or_two(X, other), None) if y is None else MemoryTable(X).labelled(y)
    return SuspectsQuestion.of(common, label=label, top=top, k=k, show=show).ask(table)
