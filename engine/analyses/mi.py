"""How much do two groups of columns tell about one another?"""

import functools
from dataclasses import dataclass, field, replace
from typing import Unpack

import numpy as np

from crossedge.analyses.base import Question, R
from crossedge.analyses.sources import Checkpoints, TreeSource
from crossedge.display import plots
from crossedge.errors import listed, option, require
from crossedge.options import REQUIRED, CommonOptions, Names, declare
from crossedge.prepare import Data, FeatureChooser, MemoryTable, Plan, PreparedData, find_units, make_plan
from crossedge.results import Result, pvalue_text
from crossedge.runtime import executor
from crossedge.statistics import information
from crossedge.trees.limits import check_time

MIN_ROWS = 10
MIN_TREE_SECONDS = 2e-4  # to draw, build and count a tiny tree


@dataclass(frozen=True, kw_only=True)
class Information(Result):
    """The result of `mi`."""

    headline = "estimate"

    estimate: float  #: HP mutual information, from 0 (independent) towards 1
    unclipped: float
    interval: list[float]  #: 95% interval
    pvalue: float  #: for independence
    proportion: float  #: the p of I_p
    permutations: int
    computed: int  #: replicates that had to be computed; the others were stored
    replicates: list[float] = field(repr=False)  #: each replicate's own estimate

    def finding(self) -> str:
        if self.doubt:
            return "Whether the columns are dependent is undecided."
        verdict = "The columns are dependent" if self.pvalue <= 0.05 else "There is no evidence of dependence"
        return (
            f"{verdict} ({pvalue_text(self.pvalue)}); the HP mutual information at p = {self.proportion:g} is "
            f"{self.estimate:.3f} ({self.interval[0]:.3f} to {self.interval[1]:.3f})."
        )

    def is_settled(self) -> bool:
        return self.pvalue <= 0.05

    def draw(self, axes: "plots.Axes") -> None:
        axes.axhspan(self.interval[0], self.interval[1], color=plots.BLUE, alpha=0.15, lw=0, label="95% interval")
        axes.plot(self.replicates, "o", color=plots.BLUE, label="replicates")
        axes.axhline(0, color=plots.GREY)
        axes.set(xlabel="replicate", ylabel="HP mutual information")
        axes.locator_params("x", integer=True)
        axes.legend()


@dataclass(frozen=True, kw_only=True)
class InformationQuestion(Question[R]):
    """What the analyses of dependence share."""

    proportion: float = declare(0.5, "The p of I_p: the share of rows left as they are.", "P", within=(0.01, 0.99))

    def __post_init__(self) -> None:
        super().__post_init__()
        mixes = self.metric == "cosine" or self.representation
        require(not mixes, "The cosine metric and representations make the columns dependent; leave that option out.")


@dataclass(frozen=True, kw_only=True)
class MiQuestion(InformationQuestion[Information]):
    result = Information
    keeps_replicates = True

    x: Names = declare(REQUIRED, "The first group of columns.", "COLS")
    y: Names = declare(REQUIRED, "The second group.", "COLS")
    permutations: int = declare(20, "Replicates to average.", "N")

    def plan(self, chooser: FeatureChooser) -> Plan:
        x, y = option("x"), option("y")
        require(self.features is None, f"{x} and {y} name the features here; leave out {option('features')}.")
        named = [chooser.resolve(names, chooser.table.kinds) for names in (self.x, self.y)]  # a glob yields to a name
        xs, ys = (
            chooser.choose(names, self.exclude, set(theirs) - set(own), chooser.unit_columns(self))[0]
            for names, own, theirs in zip((self.x, self.y), named, named[::-1], strict=True)
        )
        require(not set(xs) & set(ys), f"{listed(sorted(set(xs) & set(ys)))} is in both {x} and {y}; keep it in one.")
        complete = replace(self, missing="drop")
        return make_plan(chooser, complete, min_rows=MIN_ROWS, feature_groups=[xs, ys], named=xs + ys)

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> Information:
        from crossedge.statistics.draws import digest_keys
        from crossedge.trees.digests import row_digests

        points, width = data.points, sum(name in data.plan.feature_groups[0] for name in data.space.owners())
        estimate, each, varies = information.NOTHING, [], np.ptp(points, axis=0) > 0
        units = find_units(data, groups=data.plan.feature_groups)
        if units.shortage():
            estimate = information.UNDECIDED
        elif varies[:width].any() and varies[width:].any():
            check_trees(points, self.permutations)
            kept = information.kept_rows(len(points), self.proportion)
            keys = digest_keys(row_digests(points, data.space.axis_keys()), self.seed)
            draw = functools.partial(information.split_and_permute, points, width, keys, kept, units)
            kind = "mi" if units.are_rows else "mi of units"
            key = [kind, len(data.plan.feature_groups[0]), self.proportion, self.seed]
            values = trees.replicates(data, units, key, self.permutations, draw)
            estimate, each = information.combine(values, self.proportion), (1 - values[:, 0] / values[:, 1]).tolist()
        return Information(
            **data.result_fields(trees.work, units=units, doubt=units.doubt_about(estimate.pvalue)),
            **estimate._asdict(),
            proportion=self.proportion,
            permutations=self.permutations,
            computed=checkpoints.computed,
            replicates=each,
        )


def check_count(trees: float, what: str, smaller: str) -> None:
    """Refuse a job whose overhead for each tree adds up to hours. It holds the GIL, so threads don't help."""
    check_time(trees * MIN_TREE_SECONDS * (1 if executor().remote else executor().workers), what, smaller)


def check_trees(points: np.ndarray, trees: float) -> None:
    """Refuse so many trees of this size if they would take hours."""
    check_count(trees, f"{trees:,.0f} trees", f"ask for fewer {option('permutations')}")
    if trees * points.size * len(points) > 1e12:
        from crossedge.trees.exact import cost
        from crossedge.trees.points import distinct

        check_time(trees * cost(distinct(points)[0]), f"{trees:,.0f} trees of {len(points):,} rows")


def mutual_information(
    x: Data,
    y: Data,
    *,
    proportion: float = MiQuestion.proportion,
    permutations: int = MiQuestion.permutations,
    **common: Unpack[CommonOptions],
) -> Information:
    """The HP mutual information of two groups of columns, all of which are used.

    It is the divergence between a share p of the rows and the others, whose `y` has been permuted.

    >>> x = np.random.default_rng(0).normal(size=300)
    >>> mutual_information(x, x**2).pvalue < 0.001
    True
    """
    first = MemoryTable(x)
    table, names = first.beside(MemoryTable(y, "y"))
    units = [one for one in (common.get("group"), common.get("time")) if isinstance(one, str)]
    xs, ys = ([name for name in own if name not in units] for own in (first.kinds, names))
    question = MiQuestion.of(common, x=xs, y=ys, proportion=proportion, permutations=permutations)
    return question.ask(table)
