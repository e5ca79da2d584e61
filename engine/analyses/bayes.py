"""How low can any classifier's error go? Or any rule's loss, of another kind?"""

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np

from crossedge.analyses.base import Question, label_option
from crossedge.analyses.sources import Checkpoints, TreeSource
from crossedge.display import plots
from crossedge.errors import option, require
from crossedge.options import REQUIRED, CommonOptions, Names, Record, declare
from crossedge.prepare import Data, FeatureChooser, MemoryTable, Plan, PreparedData, find_units, make_plan
from crossedge.prepare.costs import cost_matrix, read_costs
from crossedge.prepare.targets import Target
from crossedge.results import Records, Result
from crossedge.statistics import bounds
from crossedge.statistics.between import unit_mixing
from crossedge.statistics.counts import cross_edges, crossing
from crossedge.statistics.units import Units
from crossedge.trees.tree import Tree

LossName = Literal["error", "balanced", "squared"]
NAMES = {"error": "error", "balanced": "balanced error", "costs": "mean cost", "squared": "mean squared error"}


@dataclass(frozen=True, kw_only=True)
class BayesError(Result):
    """The result of `bayes`. Its ends, its estimate and its curve's `error` are in the units of the loss."""

    headline = "upper"
    essentials = ("auc", "classes_that_overlap_most")

    loss: str  #: `error`, `balanced`, `costs` or `squared`
    lower: float
    upper: float
    estimate: float | None = None  #: the best single guess
    lower_evidence: str
    upper_evidence: str
    guessing: float  #: the loss of the best answer that ignores the features
    reached: float | None = None  #: the best rule's loss on held-out rows, which the upper end bounds
    without_predictions: float | None = None  #: the same, if the upper end rests on the user's predictions
    ten_times_the_rows: float | None = None  #: roughly what a rule would reach with so many
    would_help: str | None = None  #: more `rows`, new `columns`, or `either` if the rows can't tell
    auc: float | None = None  #: for two classes, the best rule's on held-out rows
    r2: float | None = None  #: for `squared`, the best reachable R²: 1 − estimate/guessing
    r2_interval: list[float] | None = None
    quick: bool = field(repr=False)
    hp_lower: (
        float | None
    )  #: the large-sample plug-in bounds on the error, from one tree of the rows, whatever the units
    hp_upper: float  #: for `squared`, half the mean squared difference along its edges
    cross_edges: float | None
    target: float | None
    verdict: str | None  #: whether the target is `reachable`, `unlikely` or `undecided`
    classes: dict[str, int]  #: rows in each class
    overlap: list[list[float]] = field(repr=False)  #: of each two classes, from 0 (apart) to 1 (mixed)
    gaussian_bounds: dict[str, float]  #: upper bounds that hold if the classes are normal; only for complete numbers
    curve: Records  #: the best rule's risk and loss, and the tree's cross rate, by the number of training rows

    def amount(self, value: float) -> str:
        """A loss, written for a sentence."""
        return _amount(value, self.loss, 1 if self.upper > 0.01 else 3)

    def finding(self) -> str:
        name, span = NAMES[self.loss], f"between {self.amount(self.lower)} and {self.amount(self.upper)}"
        if self.quick:
            return f"The large-sample bounds put the least possible {name} {span}; at real sizes both run high."
        rule = "model" if self.loss == "squared" else "classifier"
        text = f"The least {name} that any {rule} can reach on these columns lies {span}"
        if self.estimate is not None:
            text += f", likely near {self.amount(self.estimate)}"
            text += "; so the best R² is {:.3f} to {:.3f}".format(*self.r2_interval) if self.r2_interval else ""
            text += f". {self._basis()}, and "
            text += "the lower end is inferred" if self.lower else "the rows support no lower end above 0"
        return " ".join(filter(None, [f"{text}.", self._advice(), self._judgement()]))

    def _basis(self) -> str:
        if self.without_predictions is not None:
            own = self.amount(self.without_predictions)
            return f"The upper end is true only if your predictions were held out (the rules here reach {own})"
        if self.reached is not None and self.reached > self.guessing - 0.01 * abs(self.guessing):
            return "No rule did better than guessing on held-out rows"
        return "The upper end was reached on held-out rows"

    def _advice(self) -> str:
        more = f"{self.amount(self.ten_times_the_rows or 0)}, against {self.amount(self.reached or 0)} now"
        if self.would_help == "rows":
            return f"Training on more rows would help: ten times as many might bring {more}."
        if self.would_help == "columns":
            return f"It would take new columns to do much better: ten times the rows might bring {more}."
        return "It is unclear whether more rows or new columns would help more." if self.would_help else ""

    def _judgement(self) -> str:
        if self.target is None:
            return ""
        article = "An" if self.loss == "error" else "A"
        r2 = f", or an R² of {1 - self.target / self.guessing:.3g}," if self.loss == "squared" else ""
        text = f"{article} {NAMES[self.loss]} of {self.amount(self.target)}{r2} is {self.verdict}."
        if self.target <= self.guessing:
            return text
        text += f" But guessing gives {self.amount(self.guessing)}"
        if self.loss in ("error", "balanced") and 0 < 1 - self.target < self.target:
            return f"{text}; if you meant an accuracy of {self.target:.1%}, give a target of {1 - self.target:.3g}."
        return f"{text}, so that is no goal."

    def shown(self) -> Record:
        pairs = itertools.combinations(enumerate(self.classes if len(self.classes) > 2 else ()), 2)
        records: list[Record] = [{"a": a, "b": b, "overlap": self.overlap[i][j]} for (i, a), (j, b) in pairs]
        return super().shown() | {"classes_that_overlap_most": sorted(records, key=lambda one: -one["overlap"])[:5]}

    def is_settled(self) -> bool:
        return self.verdict == "reachable"

    def draw(self, axes: "plots.Axes") -> None:
        from matplotlib.ticker import PercentFormatter

        if not self.curve and self.overlap:
            self.draw_overlap(axes)
            return
        require(self.curve, "The quick bounds have no curve to draw; ask without them.")
        rows, errors, rates = ([point[name] for point in self.curve] for name in ("rows", "error", "cross_rate"))
        axes.axhspan(
            self.lower, self.upper, color=plots.BLUE, alpha=0.15, lw=0, label=f"the least possible {NAMES[self.loss]}"
        )
        axes.plot(rows, errors, "o-", color=plots.BLUE, label="the best rule, on held-out rows")
        if self.loss in ("error", "squared"):
            axes.plot(rows, rates, "s--", color=plots.GREY, label="plug-in upper bound from the tree")
        low, high = min(0.0, self.lower), axes.get_ylim()[1]
        axes.set(xscale="log", xlabel="training rows", ylabel=NAMES[self.loss], ylim=(low, low + (high - low) * 1.25))
        axes.set_xticks(rows, [f"{count:,}" for count in rows])
        axes.minorticks_off()
        if self.loss in ("error", "balanced"):
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(loc="upper right")

    def draw_overlap(self, axes: "plots.Axes") -> None:
        """Draw the classes' overlap as a heat map."""
        from matplotlib import colormaps

        names, values = plots.shortened(list(self.classes)), np.array(self.overlap)
        np.fill_diagonal(values, np.nan)
        plots.set_height(axes, 2.6 + min(len(names), 26) * 0.13)
        highest = max(float(np.nanmax(values)), 0.01) if len(names) > 2 else 1
        image = axes.imshow(values, cmap=colormaps["Reds"].with_extremes(bad="#eeeeee"), vmin=0, vmax=highest)
        axes.figure.colorbar(image, label="overlap (0: apart, 1: mixed)", shrink=0.8, panchor=(0.75, 0.5))
        if len(names) <= plots.MAX_NAMES:
            axes.set_xticks(range(len(names)), names, rotation=90 if min(max(map(len, names)), len(names)) > 3 else 0)
            axes.set_yticks(range(len(names)), names)
        for row, column in itertools.permutations(range(len(names) if len(names) <= 8 else 0), 2):
            colour = "white" if values[row, column] > 0.6 * highest else "black"
            axes.text(column, row, f"{values[row, column]:.2g}", ha="center", va="center", color=colour)


def _amount(value: float, loss: str, digits: int) -> str:
    if loss in ("error", "balanced"):
        return f"{value:.{digits}%}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


@dataclass(frozen=True, kw_only=True)
class BayesQuestion(Question[BayesError]):
    result = BayesError
    version = 3

    label: str = label_option(REQUIRED, numbers_too=True)
    loss: LossName | None = declare(
        None, "`balanced` weighs the classes equally.", shown="error; squared for a continuous label"
    )
    costs: str | Record | None = declare(
        None, "A CSV table of costs, with true classes down and predicted ones across.", "FILE", read=read_costs
    )
    predictions: Names | None = declare(None, "Your own model's held-out scores, as further evidence.", "COLS")
    quick: bool = declare(False, "Give only the large-sample bounds from one tree, with no held-out evidence.")
    target: float | None = declare(
        None, "A loss, such as an error rate, to judge as reachable or unlikely.", "LOSS", within=(-np.inf, np.inf)
    )

    def plan(self, chooser: FeatureChooser) -> Plan:
        biased = f"The quick bounds can't judge a target, since they run high; leave out {option('quick')}."
        require(self.target is None or not self.quick, biased)
        require(not (self.costs and self.loss), f"The costs are the loss; leave out {option('loss')}.")
        plain = f"The quick bounds are of one tree's error alone; leave out {option('quick')}."
        require(not (self.quick and (self.costs or self.predictions or self.loss == "balanced")), plain)
        own = chooser.resolve(self.predictions, [self.label])
        return make_plan(chooser, self, [self.label], optional_labels=own, layers=1, min_rows=4 if self.quick else 10)

    def needs_points(self, data: PreparedData, distinct: int) -> bool:
        return not self.quick or bool(data.space.levels)  # categories are checked for leaks

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> BayesError:
        cause = f"Column {data.plan.required_labels[0]!r} is the label"
        require(data.plan.required_labels[0] not in data.plan.optional_labels, f"{cause}; give its predictions.")
        target = data.target(is_number=False if self.costs else self.loss and self.loss == "squared")
        name, costs = self._loss(target)
        is_rate = self.target is None or name == "costs" or 0 <= self.target <= (np.inf if name == "squared" else 1)
        require(is_rate, f"{option('target')} is {self.target}; give a loss, such as an error rate from 0 to 1.")
        # The work is done on costs above those of the right answers, and in units of a number's variance.
        shares = np.bincount(target.codes) / len(target.codes)
        base, unit = (0.0, target.spread**2) if costs is None else (float(shares @ costs.diagonal()), 1.0)
        costs = None if costs is None else costs - costs.diagonal()[:, None]
        guessing = 1.0 if costs is None else float((shares @ costs).min())
        units = find_units(data, target.codes, tree := trees.tree(data))
        doubt, fields = units.shortage(target.codes), _of_tree(tree, target, units)
        rate, ceiling = fields.pop("rate"), 1 - 1 / len(shares) if name == "error" else guessing
        if doubt:
            fields |= _ends(0.0, "too few units", ceiling, "guessing")
        elif self.quick:
            lower, upper = bounds.both(rate, len(shares)) if costs is not None else (0.0, rate)
            evidence = "large-sample bound from one tree"
            fields |= _ends(lower, evidence, *((upper, evidence) if upper <= guessing else (guessing, "guessing")))
        else:
            from crossedge.analyses.ends import held_out_ends

            fields |= held_out_ends(data, target, costs, tree, units, checkpoints)
            _, held, rule, rows = fields.pop("best")
            fields["upper_evidence"] = f"{rule} has {_amount(base + unit * held, name, 2)} on {rows:,} held-out rows"
            fields["upper"] = min(fields["upper"], ceiling if name in ("error", "balanced") else np.inf)
        if units.doubt and not doubt:
            doubt, fields["lower"], fields["lower_evidence"] = units.doubt, 0.0, "the rows may be independent after all"
        if costs is None and "estimate" in fields:
            fields |= {
                "r2": 1 - fields["estimate"],
                "r2_interval": [max(0.0, 1 - fields["upper"]), 1 - fields["lower"]],
            }
        for record in fields, *fields["curve"]:
            for key in record.keys() & {
                "lower",
                "upper",
                "estimate",
                "reached",
                "without_predictions",
                "ten_times_the_rows",
                "error",
            }:
                record[key] = base + unit * record[key]
            for key in record.keys() & {"hp_upper", "risk", "cross_rate"}:
                record[key] *= unit
        goal, verdict = self.target, None
        if goal is not None:
            verdict = "reachable" if fields["upper"] <= goal else "unlikely" if goal < fields["lower"] else "undecided"
        notes = [] if self.loss or self.costs else data.target_notes(target)
        if verdict == "undecided" and name == "error" and goal < fields["hp_lower"]:
            notes.append("hp_lower is above the target, but it runs high at real sizes; more rows could decide.")
        return BayesError(
            **data.result_fields(trees.work, notes, data.leaks(None, not self.quick, target.values), units, doubt),
            **fields,
            loss=name,
            guessing=base + unit * guessing,
            quick=self.quick,
            target=goal,
            verdict=verdict,
        )

    def _loss(self, target: Target) -> tuple[str, np.ndarray | None]:
        """Its name, and for classes its table of costs."""
        if target.values is not None:
            return "squared", None
        if isinstance(self.costs, dict):
            return "costs", cost_matrix(self.costs, target.names)
        sizes, mistakes = np.bincount(target.codes), 1 - np.eye(target.width)
        return (
            ("balanced", mistakes * (sizes.mean() / sizes)[:, None]) if self.loss == "balanced" else ("error", mistakes)
        )


def _of_tree(tree: Tree, target: Target, units: Units) -> Record:
    """The fields that need only the tree, and its `rate` between units."""
    fields: Record = {"gaussian_bounds": {}, "curve": []}
    if target.values is not None:
        from crossedge.statistics.neighbours import half_squared_differences

        rate = half_squared_differences(tree, target.values)
        fields |= {"rate": rate if units.are_rows else 1.0, "hp_lower": None, "hp_upper": rate}
        return fields | {"cross_edges": None, "classes": {}, "overlap": []}
    sizes = np.bincount(target.codes)
    matrix = unit_mixing(tree, target.codes, len(sizes), units)
    cross = crossing(matrix) if units.are_rows else cross_edges(tree, target.codes, len(sizes))
    fields["hp_lower"], fields["hp_upper"] = bounds.both(cross / len(target.codes), len(sizes))
    fields |= {"rate": crossing(matrix) / len(target.codes), "cross_edges": cross}
    return fields | {"classes": target.classes().sizes(), "overlap": bounds.overlap(matrix, sizes).tolist()}


def _ends(lower: float, lower_evidence: str, upper: float, upper_evidence: str) -> Record:
    evidence = {"lower_evidence": lower_evidence, "upper_evidence": upper_evidence}
    return {"lower": min(lower, upper), "upper": upper, **evidence}


def with_predictions(table: MemoryTable, predictions: Any) -> tuple[MemoryTable, Names | None]:
    """The table with predictions that are given by value, and their names."""
    is_named = isinstance(predictions, list | tuple) and all(str(one) in table.kinds for one in predictions)
    if predictions is None or isinstance(predictions, str | int) or is_named:
        return table, predictions
    return table.beside(MemoryTable(predictions, "prediction"))


def bayes_error(
    X: Data,
    y: Data,
    *,
    loss: LossName | None = None,
    costs: str | Path | Data | None = None,
    predictions: Names | Data | None = None,
    quick: bool = False,
    target: float | None = None,
    **common: Unpack[CommonOptions],
) -> BayesError:
    """Bound the Bayes error: the least error, or other loss, that any rule can reach on these features.

    `costs` may also be a square array in the classes' sorted order, a frame, or a dict from each true class to the
    cost of missing it, or to a dict of the costs of each prediction.

    >>> y = np.arange(600) % 2
    >>> bayes_error(np.random.default_rng(0).normal(4 * y), y, target=0.1).verdict  # the truth is 2.3%
    'reachable'
    """
    table, label = MemoryTable(X).labelled(y)
    table, names = with_predictions(table, predictions)
    own = {"loss": loss, "costs": costs, "predictions": names, "quick": quick, "target": target}
    return BayesQuestion.of(common, label=label, **own).ask(table)
