"""Which rows look mislabelled, and where do two samples differ?"""

from dataclasses import dataclass
from typing import Unpack

import numpy as np

from crossedge.analyses.base import LabelKind, Question, label_kind_option, label_option, layers_option, show_option
from crossedge.analyses.sources import Checkpoints, TreeSource, build_tree
from crossedge.display import plots
from crossedge.display.tables import cell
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
from crossedge.prepare.columns import missing, value_at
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
    essentials = ("suspects", "regions")

    loss: str  #: `error` for classes, and `squared` for a number
    count: int  #: rows whose label is very unlikely; of two tables, those whose neighbours favour the other
    wrong_labels: int | None  #: an estimate of how many labels are wrong in all, which overlapping classes raise
    suspects: Records  #: the most doubtful rows; `score` is the chance of any other label, or for a number its z
    regions: Records  #: for two groups, connected regions where one dominates

    def finding(self) -> str:
        if self.doubt:
            return "Which rows are suspect is undecided."
        some = f"{self.count:,} of {self.rows:,} rows"
        if self.wrong_labels is None:
            text = f"{some} lie among neighbours that favour another label."
        elif self.loss == "squared":
            text = f"{some} have a value far from what their other columns predict."
        else:
            text = f"{some} have a label that held-out rules find very unlikely."
            if self.wrong_labels > 1:
                text += (
                    f" Up to about {self.wrong_labels:,} may be wrong in all, or fewer if the classes truly overlap."
                )
        regions = f"{len(self.regions)} regions" if len(self.regions) > 1 else "1 region"
        return f"{text} One group dominates in {regions}." if self.regions else text

    def draw(self, axes: "plots.Axes") -> None:
        scores = {
            f"{one['row_id']}: {cell(one['label'])} → {cell(one['likelier'])}": one["score"] for one in self.suspects
        }
        plots.bars(axes, scores, "score")


@dataclass(frozen=True, kw_only=True)
class SuspectsQuestion(Question[Suspects]):
    result = Suspects
    version = 3

    label: str | None = label_option(None, "; not needed for two tables", numbers_too=True, flags=["--label", "--by"])
    loss: LabelKind | None = label_kind_option()
    top: int = declare(100, "Rows to list.", "N")
    k: int = layers_option(5)
    show: Names | None = show_option()

    def plan(self, chooser: FeatureChooser) -> Plan:
        is_pair = bool(chooser.table.sides)
        require(bool(self.label) != is_pair, f"Say what to check: a column with {option('label')}, or a second table.")
        return make_plan(chooser, self, [self.label or SIDE], layers=self.k, show=self.show)

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> Suspects:
        from crossedge.analyses.doubts import doubts_of

        target = data.target(is_number=self.loss and self.loss == "squared")
        codes = target.codes
        check_memory(len(codes), target.width, copies=4)
        units = find_units(data, codes, tree := trees.tree(data))
        # A unit's own rows take up edges and have no vote, so it takes more layers to leave as many votes.
        layers = self.k if units.are_rows else min(2 * self.k, (len(codes) - 1) // 2)
        graph = build_tree(data.coded, layers) if layers > self.k else tree
        found = doubts_of(data, target, graph, units, checkpoints)

        def record(row: int) -> Record:
            given, said = codes[row], found.likelier[row].item()
            if target.values is None:
                return data.identify(
                    row, label=target.names[given], likelier=target.names[said], score=found.scores[row].item()
                )
            value = value_at(data.labels[data.plan.required_labels[0]], row)
            return data.identify(row, label=value, likelier=said, score=found.scores[row].item())

        listed = np.flatnonzero(found.is_listed)
        ranked = listed[np.lexsort((codes[listed], tree.point[listed], -found.scores[listed]))][: self.top]
        doubt = None if found.has_pattern else "No rule predicts the label better than chance, so none can doubt it."
        leaks, doubt = data.leaks(values=target.values), units.shortage(codes) or doubt
        return Suspects(
            **data.result_fields(
                trees.work, [] if self.loss or data.sides else data.target_notes(target), leaks, units, doubt
            ),
            loss="error" if target.values is None else "squared",
            count=found.flagged,
            wrong_labels=found.wrong,
            suspects=Records(map(record, ranked)),
            regions=Records(_regions(data, tree, data.classes(), units) if target.width == 2 else []),
        )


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
    loss: LabelKind | None = None,
    top: int = SuspectsQuestion.top,
    k: int = SuspectsQuestion.k,
    show: Names | None = None,
    **common: Unpack[CommonOptions],
) -> Suspects:
    """The rows whose label held-out rules and their neighbours doubt most; or where the `other` sample differs.

    >>> suspects(np.arange(12), list("aabaaabbbbbb"), k=2).suspects[0]["row_id"]
    2
    """
    require((y is None) != (other is None), "Give either the labels or a second sample, as `other`.")
    table, label = (pooling.one_or_two(X, other), None) if y is None else MemoryTable(X).labelled(y)
    return SuspectsQuestion.of(common, label=label, loss=loss, top=top, k=k, show=show).ask(table)
