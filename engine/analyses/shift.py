"""How far can a classifier's error move from one domain to another, and which columns have moved?"""

from dataclasses import dataclass
from typing import Unpack

import numpy as np

from crossedge.analyses.base import Question, label_option
from crossedge.analyses.bayes import labelled_rows
from crossedge.analyses.sources import Checkpoints, TreeSource, build_tree, graph_between
from crossedge.display import plots
from crossedge.errors import require
from crossedge.options import CommonOptions, Record, declare
from crossedge.prepare import MISSING, Data, FeatureChooser, Plan, PreparedData, find_units, make_plan, pooling
from crossedge.results import Records, Result
from crossedge.statistics import divergence
from crossedge.statistics.between import unit_test
from crossedge.statistics.edgetests import Outcome
from crossedge.statistics.units import Units
from crossedge.storage.names import SIDE

MIN_ROWS = 20  # in each domain, and of labelled rows
MAX_SKEW = 2  # unequal domains loosen the bound, so the larger is thinned to this many times the smaller


@dataclass(frozen=True, kw_only=True)
class Shift(Result):
    """The result of `shift`."""

    headline, main_table = "bound", "columns"

    bound: float | None  #: on the target error: the sum of the next three, and at most 1; None without labels
    source_error: float | None
    disagreement: float | None  #: of the two domains' labelling rules; None, and taken as 0, without target labels
    total_variation: float
    divergence: float  #: the larger of the next two
    tree_divergence: float
    held_out_divergence: float
    pvalue: float  #: for no shift, from the tree of all the features
    columns: Records  #: each column's own divergence between the domains, largest first
    carriers: list[str]  #: the columns that together tell the domains apart

    def finding(self) -> str:
        carried = f"the shift is carried by {', '.join(self.carriers)}" if self.carriers else "no shift was detected"
        carried += " in the columns used" if self.unused() and not self.carriers else ""
        if self.bound is None:
            return f"The tables' divergence is {self.divergence:.3f}; {carried}."
        if self.bound == 1:
            return f"The tables differ too much to bound a classifier's error on the target; {carried}."
        errors = f"{self.source_error:.1%} error on the source errs at most {self.bound:.1%} on the target"
        return f"A classifier with {errors}{', if it needs no other column' if self.unused() else ''}; {carried}."

    def is_settled(self) -> bool:
        return bool(self.carriers) and self.bound in (None, 1)

    def draw(self, axes: "plots.Axes") -> None:
        plots.bars(axes, {one["column"]: one["divergence"] for one in self.columns}, "divergence between the domains")


@dataclass(frozen=True, kw_only=True)
class ShiftQuestion(Question[Shift]):
    result = Shift

    label: str | None = label_option(None, ", which the target may lack. Without it, only the shift is described")
    source_error: float | None = declare(
        None, "Your classifier's error on the source.", "ERROR", within=(0, 1), shown="that of the best one found"
    )

    def plan(self, chooser: FeatureChooser) -> Plan:
        require(chooser.table.sides, "A shift is between two tables; give the target too.")
        return make_plan(chooser, self, [SIDE], optional_labels=[self.label] if self.label else [], layers=1)

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> Shift:
        from scipy.stats import false_discovery_control

        from crossedge.heldout import interval, subset

        side, notes = data.classes().codes, []
        require(np.bincount(side).min() >= MIN_ROWS, f"This needs {MIN_ROWS} rows in each table; give more.")
        tree = trees.tree(data)
        units = find_units(data, side, tree)
        shortage = units.shortage(side)
        require(not shortage, f"The rows make {units.text}. {shortage}")
        source_error, disagreement = self._errors(data, side, units) if self.label else (self.source_error, None)
        whole = unit_test(*graph_between(tree, lambda: data.points, side, units), permutations=None, seed=self.seed)

        # The domains as classes: a held-out classifier's risk r bounds the divergence from below, as D ≥ 1 − r/(2pq).
        order, limit = data.shuffled(side), MAX_SKEW * np.bincount(side).min()
        thinned = np.concatenate([order[side[order] == at][:limit] for at in (0, 1)])
        rows = labelled_rows(data, data.classes(), units, thinned)

        def test(matrix: np.ndarray) -> Outcome:
            return unit_test(*graph_between(build_tree(matrix), lambda: matrix, rows.labels, rows.units))

        share, balanced = float(rows.labels.mean()), test(rows.scaled)
        findings = interval.search(rows)
        held_out = divergence.clip(1 - min(map(findings.risk, findings.trials)) / (2 * share * (1 - share)))
        by_tree = divergence.clip(divergence.estimate(balanced.cross_edges, balanced.expected))
        highest = divergence.interval(max(held_out, by_tree), balanced.expected, balanced.variance, z=interval.Z)[1]
        variation = divergence.total_variation(highest, share)

        owners = np.array([f"z{at}" for at in range(rows.scaled.shape[1])] if data.space.map else data.space.owners())
        names = list(dict.fromkeys(owners.tolist()))

        def alone(number: int) -> list[float]:
            outcome = test(rows.scaled[:, owners == names[number]])
            return [divergence.clip(divergence.estimate(outcome.cross_edges, outcome.expected)), outcome.pvalue]

        key = [data.digest(side, *units.columns()), owners.tolist(), data.space.scale, self.seed]
        values, pvalues = checkpoints.run(key, len(names), alone, "Columns alone").T
        columns: list[Record] = [
            {"column": name, "divergence": float(value), "adjusted_pvalue": float(pvalue)}
            for name, value, pvalue in zip(names, values, np.atleast_1d(false_discovery_control(pvalues)), strict=True)
        ]
        carriers = []
        if whole.pvalue <= 0.01 or held_out > 3 * balanced.variance**0.5 / balanced.expected:
            count = min(len(rows.labels), rows.units.few_rows(4000))
            path = subset.forward(rows.scaled, rows.labels, 8, count, shortlist=16, patience=2, owners=data.owners())
            noise = 0.5 / count**0.5  # a further column must gain a standard error
            best = path[int(np.argmin([rate + noise * size for size, (_, rate) in enumerate(path)]))][0]
            carriers = list(dict.fromkeys(owners[best].tolist()))
        if disagreement is None and source_error is not None:
            notes.append("The target has no labels, so the bound assumes that the labelling rule is unchanged.")
        if carriers and whole.pvalue > 0.05:
            notes.append("The tree of all the features misses this shift, hence its p-value; a classifier finds it.")
        return Shift(
            **data.result_fields(trees.work, notes, units=units, doubt=None if carriers else units.doubt),
            bound=None if source_error is None else min(1.0, source_error + (disagreement or 0) + variation),
            source_error=source_error,
            disagreement=disagreement,
            total_variation=variation,
            divergence=max(held_out, by_tree),
            tree_divergence=by_tree,
            held_out_divergence=held_out,
            pvalue=whole.pvalue,
            columns=Records(sorted(columns, key=lambda record: -record["divergence"])),
            carriers=carriers,
        )

    def _errors(self, data: PreparedData, side: np.ndarray, units: Units) -> tuple[float, float | None]:
        """The error on the source, and the disagreement of the labelling rules if the target has labels."""
        from crossedge.heldout import classifiers, interval

        (label,), error = data.plan.optional_labels, self.source_error
        classes = data.classes(label)
        source, target = (np.flatnonzero((side == domain) & (classes.codes != MISSING)) for domain in (0, 1))
        require(len(source) >= MIN_ROWS, f"This needs {MIN_ROWS} labelled source rows; give more.")
        shared = not len(target) or np.isin(classes.codes[target], classes.codes[source]).any()
        require(shared, f"The source and the target share no class of {label!r}; spell the labels alike in both.")
        if error is None:
            error = interval.best_classifier(interval.search(labelled_rows(data, classes, units, source)))[2]
        if len(target) < MIN_ROWS:
            return error, None
        # The disagreement is the mean distance, over the target's rows, between probabilities fitted in each domain.
        orders = [data.shuffled(classes.codes, rows)[:10_000] for rows in (source, target)]
        test, count = data.points[orders[1]], len(classes.names)
        a, b = (classifiers.smooth_forest(data.points[at], classes.codes[at], test, count, self.seed) for at in orders)
        return error, float(np.abs(a - b).sum(axis=1).mean() / 2)


def shift(
    source: Data,
    y: Data | None,
    target: Data,
    target_y: Data | None = None,
    *,
    source_error: float | None = None,
    **common: Unpack[CommonOptions],
) -> Shift:
    """Name the columns that carry a shift, and with labels `y` bound a classifier's error on the target.

    The bound is the source error, plus the disagreement of the labelling rules, plus the total variation.

    >>> rng = np.random.default_rng(0)
    >>> shift(rng.normal(size=(200, 3)), None, rng.normal([0, 3, 0], size=(200, 3))).carriers
    ['x1']
    """
    table, label = pooling.domains(source, y, target, target_y)
    return ShiftQuestion.of(common, label=label, source_error=source_error).ask(table)
