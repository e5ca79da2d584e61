"""Which rows look mislabelled, and where do two samples differ?"""

from dataclasses import dataclass
from typing import Unpack

import numpy as np

from crossedge.analyses.base import Question, label_option, layers_option
from crossedge.analyses.sources import Checkpoints, TreeSource
from crossedge.display import plots
from crossedge.errors import option, require
from crossedge.options import CommonOptions, Record, declare
from crossedge.prepare import Data, FeatureChooser, Levels, MemoryTable, Plan, PreparedData, make_plan, pooling
from crossedge.results import Result
from crossedge.statistics.edgetests import edge_test
from crossedge.storage.names import SIDE
from crossedge.trees.limits import check_memory
from crossedge.trees.tree import Tree

MAX_REGIONS = 10


@dataclass(frozen=True, kw_only=True)
class Suspects(Result):
    """The result of `suspects`."""

    headline = "count"

    count: int  #: rows whose neighbours favour another label
    suspects: list[Record]  #: the first of them; `score` is the likelier label's share of the vote less the row's own
    regions: list[Record]  #: for two groups, connected regions where one dominates

    def summary(self) -> str:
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

    def plan(self, chooser: FeatureChooser) -> Plan:
        is_pair = bool(chooser.table.sides)
        require(bool(self.label) != is_pair, f"Say what to check: a column with {option('label')}, or a second table.")
        return make_plan(chooser, self, [self.label or SIDE], layers=self.k)

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> Suspects:
        from crossedge.statistics.neighbours import votes

        codes, names = data.classes()
        check_memory(len(codes), len(names), copies=4)
        tree, rows = trees.tree(data), np.arange(len(codes))
        shares = votes(tree, codes, len(names)).astype(np.float64).round(5)
        likelier = shares.argmax(axis=1)
        scores = shares[rows, likelier] - shares[rows, codes]
        doubted = rows[scores > 0]
        ranked = doubted[np.lexsort((codes[doubted], tree.point[doubted], -scores[doubted]))][: self.top]
        records = [
            {"row_id": int(data.ids[row]), "label": names[codes[row]], "likelier": names[likelier[row]], "score": score}
            for row, score in zip(ranked, scores[ranked].tolist(), strict=True)
        ]
        regions = _regions(data, tree, data.classes()) if len(names) == 2 else []
        return Suspects(**data.result_fields(trees.work), count=len(doubted), suspects=records, regions=regions)


def _regions(data: PreparedData, tree: Tree, groups: Levels) -> list[Record]:
    """The regions whose excess is far beyond chance, each described by the columns that set it apart most."""
    from crossedge.statistics.neighbours import dominated_regions

    codes = groups.codes
    if edge_test(tree, codes).pvalue > 0.01:
        return []
    region, side = (values[tree.point] for values in dominated_regions(tree, codes, rounds=8))
    sizes, share = np.bincount(region), codes.mean()
    excess = np.abs(np.bincount(region, codes) - share * sizes) / np.sqrt(sizes * share * (1 - share))
    excess[region[side < 0]] = 0
    numeric = {name: column for name, column in data.columns.items() if isinstance(column, np.ndarray)}
    records = []
    for one in np.argsort(-excess, kind="stable")[:MAX_REGIONS]:
        if excess[one] < 1 + np.sqrt(2 * np.log(len(codes))):
            break
        inside = np.flatnonzero(region == one)
        ranges = {name: np.quantile(numeric[name][inside], [0.05, 0.95], method="nearest").tolist() for name in numeric}
        held = {name: np.mean((numeric[name] >= low) & (numeric[name] <= high)) for name, (low, high) in ranges.items()}
        group, telling = side[inside[0]], {name: ranges[name] for name in sorted(held, key=held.__getitem__)[:3]}
        purity = float(np.mean(codes[inside] == group))
        records.append({"group": groups.names[group], "rows": len(inside), "share": purity, "ranges": telling})
    return records


def suspects(
    X: Data,
    y: Data | None = None,
    *,
    other: Data | None = None,
    top: int = SuspectsQuestion.top,
    k: int = SuspectsQuestion.k,
    **common: Unpack[CommonOptions],
) -> Suspects:
    """The rows whose tree neighbours disagree with their label; or, with `other`, where two samples differ.

    >>> suspects(np.arange(12), list("aabaaabbbbbb"), k=2).suspects[0]["row_id"]
    2
    """
    require((y is None) != (other is None), "Give either the labels or a second sample, as `other`.")
    table, label = (pooling.one_or_two(X, other), None) if y is None else MemoryTable(X).labelled(y)
    return SuspectsQuestion.of(common, label=label, top=top, k=k).ask(table)
