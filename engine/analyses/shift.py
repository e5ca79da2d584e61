"""What has moved from one domain to another, and what can that cost a classifier?"""

from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from crossedge.analyses.base import Question, label_option
from crossedge.analyses.differences import compared_columns, find_difference, moved, named, size_of
from crossedge.analyses.domains import FEATURES, MIN_ROWS, RULE, SHARES, domain_errors
from crossedge.analyses.sources import Checkpoints, TreeSource, build_tree, graph_between
from crossedge.display import plots
from crossedge.errors import listed, require
from crossedge.options import CommonOptions, Record, declare
from crossedge.prepare import Data, FeatureChooser, Plan, PreparedData, find_units, make_plan, pooling
from crossedge.results import Records, Result
from crossedge.statistics import divergence
from crossedge.statistics.between import unit_test
from crossedge.statistics.edgetests import Outcome
from crossedge.statistics.units import Units, turns
from crossedge.storage.names import SIDE
from crossedge.trees.tree import Tree

MAX_SKEW = 2  # unequal domains loosen the bound, so the larger is thinned to this many times the smaller
MAX_ALONE = 20_000  # rows of each column's own tree


@dataclass(frozen=True, kw_only=True)
class Shift(Result):
    """The result of `shift`."""

    headline, main_table = "bound", "columns"
    essentials = ("columns",)

    kinds: list[str]  #: what has shifted: the `features`, the `class shares` alone, the `labelling rule`
    new_classes: list[str]  #: that only the target has, which count as a change of rule
    bound: float | None  #: on the target error: the sum of the next three, and at most 1; None without labels
    source_error: float | None
    disagreement: float | None  #: of the two domains' labelling rules; None, and taken as 0, without target labels
    total_variation: float
    target_error: float | None  #: of the source's best classifier, measured on the target's labels
    estimated_error: float | None  #: the same from the source's rows, weighted to look like the target's, if any do
    classifier: str | None  #: which one that is
    divergence: float  #: as in `compare`, with the larger table thinned to twice the smaller
    tree_divergence: float
    held_out_divergence: float
    pvalue: float  #: for no shift of the features, by the `auto` test
    columns: Records  #: as in `compare`, with each column's own `divergence`
    carriers: list[str]  #: the columns that have moved

    def finding(self) -> str:
        said = {RULE: "the labelling rule has changed", SHARES: "the class shares have shifted, but not the classes"}
        said[FEATURES] = f"the shift is carried by {named(self.columns) or 'no one column'}"
        if self.new_classes:
            said[RULE] = f"the source has no rows of {listed(self.new_classes)}"
        nothing = "no shift was detected" + (" in the columns used" if self.unused() else "")
        what = ", and ".join(said[kind] for kind in self.kinds) or nothing
        if self.bound is None:
            return f"The tables' divergence is {self.divergence:.3f}; {what}."
        errors = f"{self.source_error:.1%} error on the source errs at most {self.bound:.1%} on the target"
        text = f"A classifier with {errors}{', if it needs no other column' if self.unused() else ''}; {what}."
        if self.bound == 1:
            cause = "The tables differ too much" if self.kinds else "These rows and columns are too few"
            text = f"{cause} to bound every classifier's error on the target; {what}."
        if self.target_error is not None:
            return f"{text} The best one found errs on {self.target_error:.1%} of the target's rows."
        estimate = f" If the labelling rule holds, the best one found should err on {self.estimated_error or 0:.1%}."
        return text if self.estimated_error is None else text + estimate

    def shown(self) -> Record:
        return super().shown() | {"columns": moved(self.columns)}

    def exceeds(self, limit: float) -> bool:
        """Whether there is a shift whose divergence, or with the labels its disagreement, is above the limit."""
        size = max(self.divergence, (self.disagreement or 0) * (RULE in self.kinds or SHARES in self.kinds))
        return bool(self.column_differences()) or (bool(self.kinds) and (not limit or size > limit))

    def is_settled(self) -> bool:
        return bool(self.kinds) and self.bound in (None, 1)

    def draw(self, axes: "plots.Axes") -> None:
        plots.bars(axes, {one["column"]: one["divergence"] for one in self.columns}, "divergence between the domains")


@dataclass(frozen=True, kw_only=True)
class ShiftQuestion(Question[Shift]):
    result = Shift
    version = 3

    label: str | None = label_option(None, ", which the target may lack. Without it, only the shift is described")
    source_error: float | None = declare(
        None, "Your classifier's error on the source.", "ERROR", within=(0, 1), shown="that of the best one found"
    )

    def plan(self, chooser: FeatureChooser) -> Plan:
        require(chooser.table.sides, "A shift is between two tables; give the target too.")
        labels = [self.label] if self.label else []
        return replace(make_plan(chooser, self, [SIDE], optional_labels=labels, layers=1), takes_batches=True)

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> Shift:
        side = data.classes().codes
        require(np.bincount(side).min() >= MIN_ROWS, f"This needs {MIN_ROWS} rows in each table; give more.")
        tree, order = trees.tree(data), data.shuffled(side)
        units = find_units(data, side, tree)
        require(not units.shortage(side), f"The rows make {units.text}. {units.shortage(side)}")
        found = find_difference(tree, data, side, units, order)

        thinned = order[turns(side[order]) < MAX_SKEW * np.bincount(side).min()]
        balanced, labels, own = data.take(thinned), side[thinned], units.take(thinned)
        graph = build_tree(balanced.coded) if len(thinned) < len(order) else replace(tree, point=tree.point[order])
        by_tree = _tree_test(graph, balanced.points, labels, own)
        size = size_of(by_tree, balanced, labels, own, np.arange(len(labels)))
        variation = divergence.total_variation(size.interval[1], float(labels.mean()))

        fields: Record = dict.fromkeys(("disagreement", "target_error", "estimated_error", "classifier"))
        fields |= {"source_error": self.source_error, "total_variation": variation, "new_classes": []}
        fields["kinds"] = [FEATURES] if found.pvalue <= 0.05 else []
        if self.label:
            classes = data.classes(data.plan.optional_labels[0])
            # Rows can belong together in a way that sways the errors, though not the comparison of the tables.
            units = find_units(data, classes.codes + 1, tree) if units.are_rows else units
            fields |= domain_errors(data, units, order, fields)
        error, notes = fields["source_error"], []
        if fields["disagreement"] is None and error is not None:
            notes.append("The target has no labels, so the bound assumes that the labelling rule is unchanged.")
        alone = self._divergences_alone(balanced, labels, own, checkpoints)
        return Shift(
            **data.result_fields(trees.work, notes, units=units, doubt=None if fields["kinds"] else units.doubt),
            **fields,
            bound=None if error is None else min(1.0, error + (fields["disagreement"] or 0) + variation),
            divergence=size.estimate,
            tree_divergence=divergence.clip(by_tree.unclipped),
            held_out_divergence=divergence.clip(size.held_out.value) if size.held_out else 0.0,
            pvalue=found.pvalue,
            columns=Records(one | {"divergence": alone[one["column"]]} for one in found.columns),
            carriers=[one["column"] for one in moved(found.columns) if found.pvalue <= 0.05],
        )

    def _divergences_alone(
        self, data: PreparedData, labels: np.ndarray, units: Units, checkpoints: Checkpoints
    ) -> dict[str, float]:
        """Each column's, on its own tree."""
        names, owners, rows = list(compared_columns(data)), data.owners(), np.arange(min(len(labels), MAX_ALONE))

        def alone(number: int) -> list[float]:
            points = data.points[: len(rows), owners == number]
            return [divergence.clip(_tree_test(build_tree(points), points, labels[rows], units.take(rows)).unclipped)]

        key = [data.digest(labels, *units.columns()), owners.tolist(), data.space.scale, self.seed]
        return dict(zip(names, checkpoints.run(key, len(names), alone, "Columns alone")[:, 0].tolist(), strict=True))


def _tree_test(tree: Tree, points: np.ndarray, labels: np.ndarray, units: Units) -> Outcome:
    return unit_test(*graph_between(tree, lambda: points, labels, units))


def shift(
    source: Data,
    y: Data | None,
    target: Data,
    target_y: Data | None = None,
    *,
    source_error: float | None = None,
    **common: Unpack[CommonOptions],
) -> Shift:
    """Name what has shifted, and with labels `y` bound, and measure or estimate, the error on the target.

    The bound is the source error, plus the disagreement of the labelling rules, plus the total variation.

    >>> rng = np.random.default_rng(0)
    >>> shift(rng.normal(size=(200, 3)), None, rng.normal([0, 3, 0], size=(200, 3))).carriers
    ['x1']
    """
    table, label = pooling.domains(source, y, target, target_y)
    return ShiftQuestion.of(common, label=label, source_error=source_error).ask(table)
