"""How much do two groups of columns tell about one another?"""

import functools
import itertools
from dataclasses import dataclass, field, replace
from typing import Unpack

import numpy as np

from crossedge.analyses.base import Question
from crossedge.analyses.sources import Checkpoints, TreeSource, build_tree
from crossedge.display import plots
from crossedge.errors import listed, option, require
from crossedge.options import REQUIRED, CommonOptions, Names, Record, declare
from crossedge.prepare import Data, FeatureChooser, MemoryTable, Plan, PreparedData, find_units, make_plan
from crossedge.results import MAX_NAMED, Result, pvalue_text
from crossedge.runtime import executor
from crossedge.statistics import information
from crossedge.statistics.units import Units
from crossedge.trees.limits import check_time
from crossedge.trees.tree import Coded

MIN_ROWS = 10
MAX_LOCAL_ROWS = 20_000  # in the tree of a conditional replicate
MISFIT = "Both follow the given columns more closely than can be fitted, which may be their only link; give more rows."
UNDECIDED: Record = {"estimate": 0.0, "interval": [0.0, 1.0], "pvalue": 1.0, "found_by": None}
MIN_TREE_SECONDS = 2e-4  # to draw, build and count a tiny tree


@dataclass(frozen=True, kw_only=True)
class Information(Result):
    """The result of `mi`."""

    headline = "estimate"

    estimate: float  #: HP mutual information, from 0 (independent) towards 1
    interval: list[float]  #: 95% interval
    pvalue: float  #: for independence
    found_by: str | None  #: the view that shows the dependence best
    given: list[str]  #: the columns that are held fixed
    proportion: float  #: the p of I_p
    tree_estimate: float  #: the tree's own estimate, which runs low in many columns
    unclipped: float  #: the same, which may be below 0
    tree_interval: list[float]
    tree_pvalue: float
    permutations: int
    computed: int  #: replicates that had to be computed; the others were stored
    replicates: list[float] = field(repr=False)  #: each replicate's own estimate

    def finding(self) -> str:
        given = f" given {listed(self.given, MAX_NAMED)}" if self.given else ""
        if self.doubt:
            return f"Whether the columns are dependent{given} is undecided."
        verdict = "The columns are dependent" if self.pvalue <= 0.05 else "There is no evidence of dependence"
        return (
            f"{verdict}{given} ({pvalue_text(self.pvalue)}); the HP mutual information at p = {self.proportion:g} is "
            f"{self.estimate:.3f} ({self.interval[0]:.3f} to {self.interval[1]:.3f})."
        )

    def is_settled(self) -> bool:
        return self.pvalue <= 0.05

    def draw(self, axes: "plots.Axes") -> None:
        axes.axhspan(self.interval[0], self.interval[1], color=plots.BLUE, alpha=0.15, lw=0, label="95% interval")
        axes.plot(self.replicates, "o", color=plots.BLUE, label="the tree's replicates")
        axes.axhline(0, color=plots.GREY)
        axes.set(xlabel="replicate", ylabel="HP mutual information")
        axes.locator_params("x", integer=True)
        axes.legend()


@dataclass(frozen=True, kw_only=True)
class InformationQuestion[R: Result](Question[R]):
    """What the analyses of dependence share."""

    version = 3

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
    given: Names | None = declare(None, "Ask what x and y share beyond these columns.", "COLS")
    permutations: int = declare(20, "The tree's replicates to average.", "N")

    def plan(self, chooser: FeatureChooser) -> Plan:
        x, y = option("x"), option("y")
        require(self.features is None, f"{x} and {y} name the features here; leave out {option('features')}.")
        asked = {"x": self.x, "y": self.y} | ({"given": self.given} if self.given else {})
        named = {part: set(chooser.resolve(names, chooser.table.kinds)) for part, names in asked.items()}
        groups: dict[str, list[str]] = {}
        for part, names in asked.items():  # a glob yields to a name, and one of given columns to x and y
            taken = set().union(*named.values(), *(groups.values() if part == "given" else ())) - named[part]
            groups[part] = chooser.choose(names, self.exclude, taken, chooser.unit_columns(self))[0]
        for (a, first), (b, second) in itertools.combinations(groups.items(), 2):
            both = listed(sorted(set(first) & set(second)))
            require(set(first).isdisjoint(second), f"{both} is in both {option(a)} and {option(b)}; keep it in one.")
        xs, ys = groups["x"], groups["y"]
        if not self.given:
            complete = replace(self, missing="drop")
            return make_plan(chooser, complete, min_rows=MIN_ROWS, feature_groups=[xs, ys], named=xs + ys)
        # The stored tree is that of the given columns, so x and y are read as labels are.
        given = groups["given"]
        plan = make_plan(chooser, self, xs + ys, layers=1, min_rows=2 * MIN_ROWS, feature_groups=[given], named=given)
        times = {name for name in xs + ys if chooser.is_time(name)}
        numeric = plan.numeric | times | set(filter(chooser.is_numeric, xs + ys))
        keys = [name for name in plan.key_names if name not in given]
        return replace(plan, numeric=numeric, times=plan.times | times, feature_groups=[xs, ys], key_names=keys)

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> Information:
        from crossedge.analyses.exchanged import shuffled_rows
        from crossedge.statistics.conditioning import strata_of

        (xs, ys), given = data.plan.feature_groups, data.plan.spec.features if self.given else []
        tree = trees.tree(data) if given else None
        data = data.with_features(xs + ys) if given else data
        units, by_tree, found, notes = find_units(data, groups=[xs, ys]), information.UNDECIDED, UNDECIDED, []
        each: list[float] = []
        doubt = None
        if not units.shortage():
            table = shuffled_rows(data, units)
            if tree is None:
                by_tree, each = self._combined(self._replicates(data, units, trees))
                evidence = table.between(xs, ys, self.proportion)
            else:
                strata = strata_of(tree, units)
                by_tree, each = self._combined(self._local_replicates(data, table.rows, strata, units, checkpoints))
                evidence = table.given(xs, ys, given, strata[table.rows], self.proportion)
            # Neighbours differ in the given columns, which the tree takes for dependence.
            found, notes = evidence.headline(information.NOTHING if given else by_tree), sampled(evidence.rows, data)
            doubt = MISFIT if evidence.verdict.is_in_doubt else None
        return Information(
            **data.result_fields(trees.work, notes, units=units, doubt=doubt or units.doubt_about(found["pvalue"])),
            **found,
            **tree_fields(by_tree),
            given=given,
            proportion=self.proportion,
            permutations=self.permutations,
            computed=checkpoints.computed,
            replicates=each,
        )

    def _combined(self, values: np.ndarray) -> tuple[information.Estimate, list[float]]:
        if not len(values):
            return information.NOTHING, []
        return information.combine(values, self.proportion), (1 - values[:, 0] / values[:, 1]).tolist()

    def _replicates(self, data: PreparedData, units: Units, trees: TreeSource) -> np.ndarray:
        from crossedge.statistics.draws import digest_keys
        from crossedge.trees.digests import row_digests

        points, is_y = data.coded, _axes_of_y(data)
        if not (varies := np.ptp(points.matrix, axis=0) > 0)[is_y].any() or not varies[~is_y].any():
            return np.empty(0)
        check_trees(points, self.permutations)
        kept = information.kept_rows(len(data.ids), self.proportion)
        keys = digest_keys(row_digests(points), self.seed)
        draw = functools.partial(information.split_and_permute, points, is_y, keys, kept, units)
        key: list[object] = [
            "mi" if units.are_rows else "mi of units",
            len(data.plan.feature_groups[0]),
            self.proportion,
            self.seed,
        ]
        return trees.replicates(data, units, key, self.permutations, draw)

    def _local_replicates(
        self, data: PreparedData, rows: np.ndarray, strata: np.ndarray, units: Units, checkpoints: Checkpoints
    ) -> np.ndarray:
        """Y is exchanged only among neighbours. The `rows` are shuffled."""
        from crossedge.statistics.exchanges import others_within

        # A large table gives whole sets of neighbours, or a random part of each large one.
        share = min(1, MAX_LOCAL_ROWS / len(rows))
        draws = np.random.default_rng(self.seed).random(2 * len(rows))
        is_large = np.bincount(strata)[strata[rows]] * share > 4
        rows = rows[np.where(is_large, draws[len(rows) :], draws[strata[rows]]) < share]
        points, strata, units = data.coded[rows], strata[rows], units.take(rows)
        is_y = _axes_of_y(data)
        check_trees(points, self.permutations)

        def step(number: int) -> list[float]:
            rng, alone = np.random.default_rng([self.seed, number]), strata.max() + 1 + np.arange(len(rows))
            is_kept = rng.permutation(len(rows)) < information.kept_rows(len(rows), self.proportion)
            (partner,) = others_within(np.where(is_kept, alone, strata), rng, 1)
            if np.array_equal(partner, np.arange(len(rows))):
                return [1, 1, 0, 1]
            return information.measure(units, build_tree(information.exchanged(points, is_y, partner)), partner)

        key = [data.digest(), *data.plan.feature_groups, units.count, self.proportion, self.seed]
        return checkpoints.run(key, self.permutations, step, "Replicates")


def _axes_of_y(data: PreparedData) -> np.ndarray:
    return np.isin([axis.feature for axis in data.space.coded_axes()], data.plan.feature_groups[1])


def tree_fields(by_tree: information.Estimate) -> Record:
    return dict(zip(("tree_estimate", "unclipped", "tree_interval", "tree_pvalue"), by_tree, strict=True))


def sampled(rows: int, data: PreparedData) -> list[str]:
    """A note if the test didn't use every row."""
    return [f"The test used a random {rows:,} of the rows."] if rows < len(data.ids) else []


def check_count(trees: float, what: str, smaller: str) -> None:
    """Refuse a job whose overhead for each tree adds up to hours. It holds the GIL, so threads don't help."""
    check_time(trees * MIN_TREE_SECONDS * (1 if executor().remote else executor().workers), what, smaller)


def check_trees(points: Coded, trees: float) -> None:
    """Refuse so many trees of this size if they would take hours."""
    check_count(trees, f"{trees:,.0f} trees", f"ask for fewer {option('permutations')}")
    if trees * points.matrix.size * (rows := len(points.matrix)) > 1e12:
        from crossedge.trees.exact import cost
        from crossedge.trees.points import distinct

        check_time(trees * cost(distinct(points)[0]), f"{trees:,.0f} trees of {rows:,} rows")


def mutual_information(
    x: Data,
    y: Data,
    *,
    given: Data | None = None,
    proportion: float = MiQuestion.proportion,
    permutations: int = MiQuestion.permutations,
    **common: Unpack[CommonOptions],
) -> Information:
    """The HP mutual information of two groups of columns, all of which are used.

    It is the divergence of their joint distribution from the product of the margins. With `given`, which is a third
    group of columns, it is what they share beyond those.

    >>> x = np.random.default_rng(0).normal(size=300)
    >>> mutual_information(x, x**2).pvalue < 0.001
    True
    """
    first = MemoryTable(x)
    table, names = first.beside(MemoryTable(y, "y"))
    units = [one for one in (common.get("group"), common.get("time")) if isinstance(one, str)]
    table, others = (table, []) if given is None else table.beside(MemoryTable(given, "given"))
    xs, ys, zs = ([name for name in own if name not in units] for own in (first.kinds, names, others))
    question = MiQuestion.of(common, x=xs, y=ys, given=zs or None, proportion=proportion, permutations=permutations)
    return question.ask(table)
