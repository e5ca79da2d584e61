"""Which few dimensions should be kept?"""

import dataclasses
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Unpack

import numpy as np

from crossedge.analyses.base import LabelKind, Question, label_kind_option, label_option
from crossedge.analyses.sources import Checkpoints, Step, TreeSource
from crossedge.display import plots
from crossedge.errors import option, require
from crossedge.options import REQUIRED, Common, CommonOptions, Record, declare
from crossedge.prepare import (
    MISSING,
    Data,
    FeatureChooser,
    MemoryTable,
    Plan,
    PreparedData,
    RowReader,
    Table,
    find_units,
    make_plan,
    pooling,
    prepare,
)
from crossedge.prepare.targets import Target, quantiles
from crossedge.results import Records, Result
from crossedge.statistics.units import Units
from crossedge.storage.names import SIDE

if TYPE_CHECKING:
    from crossedge.representation.families import Problem

Family = Literal["linear", "lda", "subset", "quantizer", "all"]
SLICES = 12


@dataclass(frozen=True, kw_only=True)
class Representation(Result):
    """The result of `represent`. Pass it, or its stored name, to any analysis as `representation`."""

    headline, main_table = "cv_error", "curve"
    essentials = ("name", "guessing")

    family: str
    dimension: int  #: the cost: dimensions, or a quantizer's cells
    loss: str  #: `error`, or for a numeric label `squared`, as a share of its variance
    cv_error: float
    guessing: float  #: the error without any feature
    beats_chance: bool  #: whether any member clearly tells something of the label
    information: float  #: in nats
    columns: list[str]  #: for the subset family, those kept, in the order chosen
    curve: Records  #: at each cost: information, cross-validated error, error on the fitted rows, and estimation error
    name: str | None  #: under which it is stored
    space: Record = field(repr=False)  #: the fitted numbers

    def transform(self, data: Data) -> np.ndarray:
        """Represent new rows, given as an array or a frame. A missing value counts as its column's centre."""
        table, features = MemoryTable(data), self.space["features"]
        if not table.is_named and not table.kinds.keys() >= set(features):
            width = len(table.kinds)
            require(width == len(features), f"The array has {width} columns; give the {len(features)} fitted ones.")
            table = table.renamed(features)
        return transform(self.space, table)

    def finding(self) -> str:
        unit = {"quantizer": "cell", "subset": "column"}.get(self.family, "dimension")
        kept = f"{self.dimension} {unit}s" if self.dimension > 1 else f"1 {unit}"
        names = f" ({', '.join(self.columns)})" if self.columns else ""
        error = f"error is {self.cv_error:.1%}" if self.loss == "error" else f"R² is {1 - self.cv_error:.3f}"
        if not self.beats_chance and self.cv_error < 0.8 * self.guessing:
            return f"The rows are too few to tell from chance: with {kept}, the cross-validated {error}."
        if not self.beats_chance:
            return f"Nothing in the {self.family} family beats chance: with {kept}, the cross-validated {error}."
        text = f"Keep {kept}{names} of the {self.family} family: the cross-validated {error}."
        if self.loss == "error" and self.cv_error > 0.97 * self.guessing:
            text += f" Naming the largest class errs on {self.guessing:.1%}, so the gain is in ranking the rows."
        return text

    def draw(self, axes: "plots.Axes") -> None:
        from matplotlib.ticker import PercentFormatter

        def series(family: str, name: str) -> np.ndarray:
            return np.array([(one["dimension"], one[name]) for one in self.curve if one["family"] == family]).T

        for family in dict.fromkeys(point["family"] for point in self.curve):
            axes.plot(*series(family, "cv_error"), "o-", markersize=4, label=f"{family}: cross-validated error")
        axes.plot(self.dimension, self.cv_error, "o", color=plots.RED, markersize=11, fillstyle="none", label="chosen")
        axes.set(
            xlabel="cells" if self.family == "quantizer" else "dimensions kept",
            ylabel="error" if self.loss == "error" else "1 − R²",
            ylim=(0, None),
        )
        axes.locator_params("x", integer=True)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        twin = axes.twinx()
        twin.plot(*series(self.family, "information"), "--", color=plots.GREY, label="information")
        twin.set(ylabel="information (nats)", ylim=(0, None))
        twin.spines["right"].set_visible(True)
        axes.figure.legend(loc="outside upper center", ncols=3)


@dataclass(frozen=True, kw_only=True)
class RepresentQuestion(Question[Representation]):
    result = Representation
    version = 4

    label: str = label_option(REQUIRED, numbers_too=True)
    loss: LabelKind | None = label_kind_option()
    family: Family = declare("linear", "The kind of representation; `all` chooses among them.")
    dimension: int | None = declare(None, "Keep this many.", "N", shown="chosen by cross-validation")
    max_dimension: int | None = declare(None, "The largest to try.", "N", shown="30 linear, 50 subset, 256 quantizer")
    penalty: float | None = declare(None, "Choose by -information + this times the dimension.", "LAMBDA")
    choose: Literal["cv", "bound"] = declare("cv", "By cross-validation, or by Bayes error plus estimation error.")
    name: str | None = declare(None, "The name to store it under.", "NAME", shown="DATASET_FAMILY")

    def plan(self, chooser: FeatureChooser) -> Plan:
        require(not self.representation, "A representation can't be built on another; leave that option out.")
        require(self.scale != "rank", f"Ranks can't be applied to new rows; use {option('scale', 'robust')}.")
        ways = bool(self.dimension) + (self.penalty is not None)
        fix = f"leave out {option('dimension')} and {option('penalty')}"
        require(self.choose == "cv" or not ways, f"The bound chooses the dimension; {fix}.")
        if not chooser.table.sides:
            return make_plan(chooser, self, [self.label])
        require(self.family == "subset", f"Only columns can transfer to a domain; add {option('family', 'subset')}.")
        return make_plan(chooser, self, [SIDE], optional_labels=[self.label])

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> Representation:
        from crossedge.representation.selection import select

        label = list(data.labels)[-1]
        classes, points = (
            data.target(label, self.loss and self.loss == "squared"),
            data.points.astype(np.float64, copy=False),
        )
        require(
            classes.values is None or self.choose == "cv", f"The bound is for classes; leave out {option('choose')}."
        )
        in_domain = data.classes(SIDE).codes == 1 if data.sides else np.zeros(len(points), bool)
        order = data.shuffled(classes.identity(), np.flatnonzero((classes.codes != MISSING) & ~in_domain))
        domain = points[data.shuffled(among=np.flatnonzero(in_domain))] if data.sides else None
        units = find_units(data, np.where(in_domain, 0, classes.codes + 1) if data.sides else classes.codes)
        problem = labelled_problem(data, order, classes, units)._replace(limit=self.max_dimension, domain=domain)
        rows = data.digest(classes.identity(), in_domain, *units.columns())

        def steps(key: list[object], count: int, fold: Step) -> np.ndarray:
            return checkpoints.run([rows, self.seed, *key], count, fold, "Cross-validating")

        member, point, curve, guessing, beats_chance = select(
            self.family, problem, self.penalty, self.dimension, self.seed, steps, self.choose
        )
        owners, space = data.space.owners(), data.space.with_fills(data.columns, data.columns)
        notes = [] if self.loss else data.target_notes(classes, label)
        if self.dimension and member.cost != self.dimension:
            notes.append(f"These features and classes allow no dimension of {self.dimension}, so it is {member.cost}.")
        work = "built" if self.family in ("subset", "all") else "reused"  # the other families use no tree
        return Representation(
            **data.result_fields(work, notes, data.leaks(label, True, classes.values), units, units.doubt),
            family=point["family"],
            dimension=member.cost,
            loss="error" if classes.values is None else "squared",
            cv_error=point["cv_error"],
            guessing=guessing,
            beats_chance=beats_chance,
            information=point["information"],
            columns=list(dict.fromkeys(owners[at] for at in member.fitted.get("columns", []))),
            curve=Records(curve),
            name=self.name,
            space=vars(dataclasses.replace(space, map=member.fitted, label=label)),
        )


def labelled_problem(data: PreparedData, order: np.ndarray, target: Target, units: Units) -> "Problem":
    """The rows in this order, to be cross-validated. A number is cut into slices, as in sliced inverse regression."""
    from crossedge.representation.families import Problem

    own, values = units.take(order), None if target.values is None else target.values[order]
    require(not (shortage := own.shortage(target.codes[order])), f"The rows make {units.text}. {shortage}")
    labels, names = (
        (target.codes[order], target.names) if values is None else quantiles(values, min(SLICES, len(order) // 50 + 2))
    )
    problem = Problem(data.points[order].astype(np.float64, copy=False), labels, own, len(names), values=values)
    return problem._replace(owners=data.owners(), has_indicators=data.space.has_indicators())


def transform(space: Record, table: Table) -> np.ndarray:
    """Every row's representation, with NaNs for any rows that its space drops."""
    rows = RowReader(table, make_plan(FeatureChooser(table), Common(representation=space), min_rows=1))
    data = prepare(rows, rows.features())
    points = np.full((len(rows.ids), data.points.shape[1]), np.nan)
    points[np.isin(rows.ids, data.ids)] = data.points
    return points


def represent(
    X: Data,
    y: Data,
    *,
    loss: LabelKind | None = None,
    family: Family = RepresentQuestion.family,
    domain: Data | None = None,
    dimension: int | None = None,
    max_dimension: int | None = None,
    penalty: float | None = None,
    choose: Literal["cv", "bound"] = RepresentQuestion.choose,
    name: str | None = None,
    **common: Unpack[CommonOptions],
) -> Representation:
    """The minimum-probability-of-error representation in a family. With `domain`, columns that also transfer to it.

    >>> X = np.random.default_rng(0).normal(size=(300, 4))
    >>> represent(X, X[:, 2] > 0, family="subset").columns
    ['x2']
    """
    table, label = MemoryTable(X).labelled(y) if domain is None else pooling.domains(X, y, domain)
    choice = {"family": family, "dimension": dimension, "max_dimension": max_dimension, "penalty": penalty}
    return RepresentQuestion.of(common, label=label, name=name, choose=choose, loss=loss, **choice).ask(table)
