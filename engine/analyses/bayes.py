"""How low can any classifier's error go?"""

import itertools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Unpack

import numpy as np

from crossedge.analyses.base import Question, label_option
from crossedge.analyses.sources import Checkpoints, TreeSource
from crossedge.display import plots
from crossedge.errors import option, require
from crossedge.options import REQUIRED, CommonOptions, Record, declare
from crossedge.prepare import Data, FeatureChooser, Levels, MemoryTable, Plan, PreparedData, find_units, make_plan, take
from crossedge.results import Records, Result
from crossedge.runtime import serial_blas
from crossedge.statistics import bounds
from crossedge.statistics.between import unit_mixing
from crossedge.statistics.counts import cross_edges, crossing
from crossedge.statistics.units import Units
from crossedge.trees.tree import Tree

if TYPE_CHECKING:
    from crossedge.heldout.evidence import LabelledRows

MAX_GAUSSIAN = 30  # classes, beyond which bounds that sum over pairs are useless


@dataclass(frozen=True, kw_only=True)
class BayesError(Result):
    """The result of `bayes`."""

    headline = "upper"

    lower: float
    upper: float
    lower_evidence: str
    upper_evidence: str
    quick: bool = field(repr=False)
    hp_lower: float  #: the large-sample plug-in bounds from one tree of the rows, whatever the units
    hp_upper: float
    cross_edges: float
    target: float | None
    verdict: str | None  #: whether the target error is `reachable`, `unlikely` or `undecided`
    classes: dict[str, int]  #: rows in each class
    overlap: list[list[float]] = field(repr=False)  #: of each two classes, from 0 (apart) to 1 (mixed)
    gaussian_bounds: dict[str, float]  #: upper bounds that hold if the classes are normal; only for complete numbers
    curve: Records  #: the leading classifier's risk and error, and the tree's cross rate, on nested subsamples

    def finding(self) -> str:
        span = " and ".join(f"{end:.{1 if self.upper > 0.01 else 3}%}" for end in (self.lower, self.upper))
        if self.quick:
            text = f"The large-sample bounds put the least possible error between {span}; at real sizes both run high."
        else:
            text = f"The least error that any classifier can reach on these columns lies between {span}."
        return text + (f" An error of {self.target:.1%} is {self.verdict}." if self.verdict else "")

    def shown(self) -> Record:
        pairs = itertools.combinations(enumerate(self.classes if len(self.classes) > 2 else ()), 2)
        records: list[Record] = [{"a": a, "b": b, "overlap": self.overlap[i][j]} for (i, a), (j, b) in pairs]
        return super().shown() | {"classes_that_overlap_most": sorted(records, key=lambda one: -one["overlap"])[:5]}

    def is_settled(self) -> bool:
        return self.verdict == "reachable"

    def draw(self, axes: "plots.Axes") -> None:
        from matplotlib.ticker import PercentFormatter

        if not self.curve:
            self.draw_overlap(axes)
            return
        rows, errors, rates = ([point[name] for point in self.curve] for name in ("rows", "error", "cross_rate"))
        axes.axhspan(self.lower, self.upper, color=plots.BLUE, alpha=0.15, lw=0, label="the least possible error")
        axes.plot(rows, errors, "o-", color=plots.BLUE, label=f"held-out error of {self.curve[0]['rule']}")
        axes.plot(rows, rates, "s--", color=plots.GREY, label="plug-in upper bound from the tree")
        axes.set(xscale="log", xlabel="rows used", ylabel="error", ylim=(0, axes.get_ylim()[1] * 1.25))
        axes.set_xticks(rows, [f"{count:,}" for count in rows])
        axes.minorticks_off()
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


@dataclass(frozen=True, kw_only=True)
class BayesQuestion(Question[BayesError]):
    result = BayesError

    label: str = label_option(REQUIRED)
    quick: bool = declare(False, "Give only the large-sample bounds from one tree, with no held-out evidence.")
    target: float | None = declare(None, "An error rate to judge as reachable or unlikely.", "ERROR", within=(0, 1))

    def plan(self, chooser: FeatureChooser) -> Plan:
        biased = f"The quick bounds can't judge a target, since they run high; leave out {option('quick')}."
        require(self.target is None or not self.quick, biased)
        return make_plan(chooser, self, [self.label], layers=1, min_rows=4 if self.quick else 10)

    def needs_points(self, data: PreparedData, distinct: int) -> bool:
        return not self.quick or bool(data.space.levels)  # categories are checked for leaks

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> BayesError:
        classes, tree, target = data.classes(), trees.tree(data), self.target
        sizes, verdict, notes = np.bincount(classes.codes), None, []
        units = find_units(data, classes.codes, tree)
        matrix, doubt = unit_mixing(tree, classes.codes, len(sizes), units), units.shortage(classes.codes)
        rate = crossing(matrix) / len(classes.codes)
        cross = crossing(matrix) if units.are_rows else cross_edges(tree, classes.codes, len(sizes))
        hp_lower, hp_upper = bounds.both(cross / len(classes.codes), len(sizes))
        ends: Record = {"gaussian_bounds": {}, "curve": []}
        if doubt:
            ends |= _ends(0.0, "too few units", 1 - 1 / len(sizes), "guessing")
        elif self.quick:
            (lower, upper), guessing = bounds.both(rate, len(sizes)), 1 - float(sizes.max() / sizes.sum())
            evidence = "large-sample bound from one tree"
            least = (upper, evidence) if upper <= guessing else (guessing, "always naming the largest class")
            ends |= _ends(lower, evidence, *least)
        else:
            ends = _held_out_ends(data, tree, rate, units)
        if units.doubt and not doubt:
            doubt, ends["lower"], ends["lower_evidence"] = units.doubt, 0.0, "the rows may be independent after all"
        if target is not None:
            verdict = "reachable" if ends["upper"] <= target else "unlikely" if target < ends["lower"] else "undecided"
            if target > 0.5:
                notes.append(f"The target is an error rate. For an accuracy of {target:.0%}, give {1 - target:.3g}.")
            elif verdict == "undecided" and target < hp_lower:
                notes.append("hp_lower is above the target, but it runs high at real sizes; more rows could decide.")
        return BayesError(
            **data.result_fields(trees.work, notes, data.leaks(numbers_too=not self.quick), units, doubt),
            **ends,
            quick=self.quick,
            hp_lower=hp_lower,
            hp_upper=hp_upper,
            cross_edges=cross,
            target=target,
            verdict=verdict,
            classes=classes.sizes(),
            overlap=bounds.overlap(matrix, sizes).tolist(),
        )


def _ends(lower: float, lower_evidence: str, upper: float, upper_evidence: str) -> Record:
    evidence = {"lower_evidence": lower_evidence, "upper_evidence": upper_evidence}
    return {"lower": min(lower, upper), "upper": upper, **evidence}


def labelled_rows(data: PreparedData, classes: Levels, units: Units, among: np.ndarray | None = None) -> "LabelledRows":
    """The rows that the held-out classifiers will see, out of all or of those `among`."""
    from crossedge.heldout.evidence import LabelledRows
    from crossedge.heldout.interval import max_rows

    order = units.spread(data.shuffled(classes.codes, among)[: max_rows(len(classes.names))])
    raw = scaled = data.points[order].astype(np.float64)
    native, categorical = np.empty((len(order), 0)), []
    # A representation and the cosine metric discard information, which the raw columns must not bring back.
    if not data.space.map and data.space.metric != "cosine":
        columns = {name: take(one, order) for name, one in data.columns.items()}
        raw = data.space.unscaled(columns).astype(np.float64)
        if data.space.levels or data.space.holes:
            native = np.column_stack(
                [_common_codes(one) if isinstance(one, Levels) else one for one in columns.values()]
            )
            categorical = [isinstance(one, Levels) for one in columns.values()]
    if data.space.scale == "none":
        spreads = scaled.std(axis=0) * (np.ptp(scaled, axis=0) > 0)
        scaled = (scaled - scaled.mean(axis=0)) / np.where(spreads > 0, spreads, 1)
    labelled = classes.codes[order], units.take(order)
    return LabelledRows(scaled, raw, *labelled, len(classes.names), data.plan.seed, native, categorical, order)


def _common_codes(levels: Levels) -> np.ndarray:
    """Codes by falling frequency, with NaN for missing. Boosted trees take 255 levels, so the rarest share a code."""
    counts = np.bincount(levels.codes + 1, minlength=len(levels.names) + 1)[1:]
    ranks = np.argsort(np.argsort(-counts, kind="stable")).clip(max=253)
    return np.append(ranks, np.nan)[levels.codes]


def _held_out_ends(data: PreparedData, tree: Tree, rate: float, units: Units) -> Record:
    from crossedge.heldout import evidence, gaussian, interval

    classes = data.classes()
    rows, classical = labelled_rows(data, classes, units), {}
    findings = interval.search(rows)
    upper, least_error = interval.upper_end(findings, tree, classes.codes, units)
    lower, curve = interval.lower_end(findings, rate, len(data.ids), least_error)
    if rows.classes <= MAX_GAUSSIAN and not data.space.levels and not data.space.holes:  # indicators are never normal
        with serial_blas:
            model = gaussian.Model(evidence.leading_components(rows.scaled, 100), rows.labels)
            classical = gaussian.classical_bounds(model)
    return _ends(*lower, *upper) | {"gaussian_bounds": classical, "curve": curve}


def bayes_error(
    X: Data, y: Data, *, quick: bool = False, target: float | None = None, **common: Unpack[CommonOptions]
) -> BayesError:
    """Bound the Bayes error: the least error that any classifier can reach on these features.

    >>> y = np.arange(600) % 2
    >>> bayes_error(np.random.default_rng(0).normal(4 * y), y, target=0.1).verdict  # the truth is 2.3%
    'reachable'
    """
    table, label = MemoryTable(X).labelled(y)
    return BayesQuestion.of(common, label=label, quick=quick, target=target).ask(table)
