"""What the analyses return. Fields are plain Python values, and the same as in the JSON output and the database."""

import dataclasses
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.figure import Figure

    from crossedge.analyses.rowtree import RowTree

Records = list[dict[str, Any]]


@dataclass(frozen=True, kw_only=True)
class Result:
    """What every analysis reports."""

    rows: int  #: rows used
    dropped_rows: int  #: rows left out for a missing value
    features: list[str]  #: columns used
    left_out: dict[str, str]  #: columns not used by default, each with the reason
    work: str  #: `built`, `updated` (from a stored tree) or `reused` (no tree work)
    notes: list[str]  #: anything that qualifies the answer

    def to_dict(self) -> dict[str, Any]:
        """The fields, own ones first."""
        names = [one.name for one in dataclasses.fields(self) if one.compare]
        common = len(dataclasses.fields(Result))
        return {name: getattr(self, name) for name in names[common:] + names[:common]}

    def summary(self) -> str:
        """The answer in a sentence."""
        raise NotImplementedError

    def plot(self) -> "Figure":
        """Draw the result as a matplotlib figure."""
        from crossedge.views.plots import plot

        return plot(self)

    def _repr_html_(self) -> str:
        from crossedge.views.pages import notebook_view

        return notebook_view(self)


def _p(pvalue: float) -> str:
    return "p < 1e-300" if pvalue < 1e-300 else f"p = {pvalue:.2g}"


@dataclass(frozen=True, kw_only=True)
class SpanningTree(Result):
    """The result of `tree`."""

    total_length: float
    points: int  #: distinct rows
    edge_count: int
    k: int
    graph: "RowTree" = field(default=None, compare=False, repr=False)  # type: ignore[assignment]

    @property
    def edges(self) -> "np.ndarray":
        """Pairs of row numbers (a dataset's `row_id`s), the lower first, in order of length."""
        return self.graph.edges

    @property
    def lengths(self) -> "np.ndarray":
        """The edges' lengths, ascending."""
        return self.graph.lengths

    def to_igraph(self) -> Any:
        """An igraph graph with a vertex for each row, which carries the row's columns."""
        return self.graph.to_igraph()

    def export(self, path: Any) -> None:
        """Write the edges as .csv or .parquet, or the graph as .graphml."""
        self.graph.export(path)

    def summary(self) -> str:
        return (
            f"{self.edge_count:,} edges join the {self.rows:,} rows, with a total length of {self.total_length:,.4f}."
        )


@dataclass(frozen=True, kw_only=True)
class Comparison(Result):
    """The result of `compare`."""

    groups: dict[str, int]  #: rows in each group
    test: str
    k: int
    cross_edges: float  #: edges between groups, in the k-MST; fractional where rows repeat
    expected_cross_edges: float  #: their mean if the groups share one law
    statistic: float
    pvalue: float  #: the permutation p-value if there is one, or else the normal one
    normal_pvalue: float
    permutation_pvalue: float | None
    permutations: int
    divergence: float  #: Henze-Penrose, from the first tree: 0 for equal laws, 1 for disjoint ones
    unclipped: float  #: the same before clipping to [0, 1]
    interval: list[float]  #: 95% interval for the divergence
    pairs: Records  #: with more than two groups, each pair's test, with Holm's adjustment

    def summary(self) -> str:
        verdict = "The groups differ" if self.pvalue <= 0.05 else "There is no evidence that the groups differ"
        return (
            f"{verdict} ({_p(self.pvalue)}); their divergence is {self.divergence:.3f} "
            f"({self.interval[0]:.3f} to {self.interval[1]:.3f}), where 0 is the same law and 1 is no overlap."
        )


@dataclass(frozen=True, kw_only=True)
class BayesError(Result):
    """The result of `bayes`."""

    lower: float
    upper: float
    lower_evidence: str
    upper_evidence: str
    quick: bool
    hp_lower: float  #: the large-sample plug-in bounds from one tree
    hp_upper: float
    cross_edges: float
    target: float | None
    verdict: str | None  #: whether the target error is `reachable`, `unlikely` or `undecided`
    classes: dict[str, int]  #: rows in each class
    overlap: list[list[float]]  #: of each two classes, from 0 (apart) to 1 (mixed)
    gaussian_bounds: dict[str, float]  #: upper bounds that hold if the classes are normal
    curve: Records  #: the leading rule's risk and error, and the tree's cross rate, on nested subsamples

    def summary(self) -> str:
        span = (
            f"{self.lower:.1%} and {self.upper:.1%}" if self.upper > 0.01 else f"{self.lower:.3%} and {self.upper:.3%}"
        )
        if self.quick:
            text = f"The large-sample bounds put the least possible error between {span}; at real sizes both run high."
        else:
            text = f"The least error that any classifier can reach on these columns lies between {span}."
        return text + (f" An error of {self.target:.1%} is {self.verdict}." if self.verdict else "")


@dataclass(frozen=True, kw_only=True)
class Information(Result):
    """The result of `mi`."""

    estimate: float  #: HP mutual information, from 0 (independent) towards 1
    unclipped: float
    interval: list[float]  #: 95% interval
    pvalue: float  #: for independence
    proportion: float  #: the p of I_p
    permutations: int
    computed: int  #: replicates that had to be computed; the others were stored
    replicates: list[float]  #: each replicate's own estimate

    def summary(self) -> str:
        verdict = "The columns are dependent" if self.pvalue <= 0.05 else "There is no evidence of dependence"
        return (
            f"{verdict} ({_p(self.pvalue)}); the HP mutual information at p = {self.proportion:g} is "
            f"{self.estimate:.3f} ({self.interval[0]:.3f} to {self.interval[1]:.3f})."
        )


@dataclass(frozen=True, kw_only=True)
class CopulaDependence(Information):
    """The result of `copula`. It has the fields of `Information` too."""

    bias: float  #: the raw estimate's mean on independent ranks, which was removed
    simulations: int
    phi_squared_lower: float  #: Pearson's φ² is at least this
    renyi_upper: float  #: the Rényi information of order 1 − p is at most this, in nats


@dataclass(frozen=True, kw_only=True)
class Dependence(Result):
    """The result of `dependence`."""

    pairs: Records  #: strongest first; `adjusted_pvalue` is Benjamini and Hochberg's
    tree: Records  #: the pairs of the maximum spanning (Chow-Liu) tree
    groups: list[list[str]]  #: columns linked by significant pairs
    target: str | None
    proportion: float
    permutations: int
    alpha: float

    def to_igraph(self) -> Any:
        """The graph of columns, with an edge for each pair."""
        from crossedge.analyses.dependence import pair_graph

        return pair_graph(self.features, self.pairs)

    def summary(self) -> str:
        found, top = sum(pair["adjusted_pvalue"] <= self.alpha for pair in self.pairs), self.pairs[0]
        text = f"{found} of {len(self.pairs)} pairs are dependent at a false discovery rate of {self.alpha:.0%}"
        return text + (f"; the strongest is {top['x']} with {top['y']} ({top['estimate']:.3f})." if found else ".")


@dataclass(frozen=True, kw_only=True)
class Representation(Result):
    """The result of `represent`. Pass it, or its stored name, to any analysis as `representation`."""

    family: str
    dimension: int  #: the cost: dimensions, or a quantizer's cells
    cv_error: float
    information: float  #: in nats
    columns: list[str]  #: for the subset family, those kept, in the order chosen
    curve: Records  #: information, cross-validated error and estimation-error term at each cost
    name: str | None  #: under which it is stored
    space: dict[str, Any] = field(repr=False)  #: the fitted numbers

    def transform(self, data: Any) -> "np.ndarray":
        """Represent new rows, given as an array or a frame. A row with a missing value gives NaNs."""
        from crossedge.analyses.represent import transform

        return transform(self.space, data)

    def summary(self) -> str:
        unit = {"quantizer": "cell", "subset": "column"}.get(self.family, "dimension") + "s" * (self.dimension > 1)
        names = f" ({', '.join(self.columns)})" if self.columns else ""
        return (
            f"Keep {self.dimension} {unit}{names} of the {self.family} family:"
            f" the cross-validated error is {self.cv_error:.1%}."
        )


@dataclass(frozen=True, kw_only=True)
class Shift(Result):
    """The result of `shift`."""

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

    def summary(self) -> str:
        carried = f"the shift is carried by {', '.join(self.carriers)}" if self.carriers else "no shift was detected"
        if self.bound is None:
            return f"The tables' divergence is {self.divergence:.3f}; {carried}."
        if self.bound == 1:
            return f"The tables differ too much to bound a classifier's error on the target; {carried}."
        errors = f"{self.source_error:.1%} error on the source errs at most {self.bound:.1%} on the target"
        return f"A classifier with {errors}; {carried}."


@dataclass(frozen=True, kw_only=True)
class Fisher(Result):
    """The result of `fisher`."""

    parameters: list[str]
    information: list[list[float]]  #: J, for one row
    cramer_rao: list[list[float]] | None  #: its inverse; None if J is singular
    settings: int  #: distinct parameter values
    pairs: Records  #: the divergence, and the squared step uᵀJu measured and fitted, of each pair of settings used

    def summary(self) -> str:
        if self.cramer_rao is None:
            return "Some combination of the parameters leaves no trace in these samples, so it can't be estimated."
        floors = ", ".join(
            f"{self.cramer_rao[at][at] ** 0.5:.3g}/√n for {name}" for at, name in enumerate(self.parameters)
        )
        return f"From n rows, no unbiased estimate has a standard error below {floors}."


@dataclass(frozen=True, kw_only=True)
class Suspects(Result):
    """The result of `suspects`."""

    count: int  #: rows whose neighbours favour another label
    suspects: Records  #: the first of them; `score` is the likelier label's share of the vote less the row's own
    regions: Records  #: for two groups, connected regions where one dominates

    def summary(self) -> str:
        regions = (
            f" One group dominates in {len(self.regions)} region{'s' * (len(self.regions) > 1)}."
            if self.regions
            else ""
        )
        return f"{self.count:,} of {self.rows:,} rows lie among neighbours that favour another label.{regions}"


@dataclass(frozen=True, kw_only=True)
class Graph(SpanningTree):
    """The result of `graph`. It has the fields and methods of `SpanningTree` too."""

    degrees: Records  #: how many rows have each degree
    hubs: Records
    path: Records  #: the rows on the way between two, with the distance travelled
    neighbourhood: Records
    component_count: int | None  #: after cutting long edges
    components: Records  #: the largest of them
    class_edges: Records  #: the class-adjacency graph

    def summary(self) -> str:
        text = (
            f"{super().summary()} The best-connected is row {self.hubs[0]['row_id']},"
            f" with {self.hubs[0]['degree']} edges."
        )
        return text + (f" Cutting leaves {self.component_count:,} components." if self.component_count else "")


@dataclass(frozen=True, kw_only=True)
class Sketch(Result):
    """A tree of at most a few thousand rows, laid out in the plane for the report."""

    classes: list[str]
    positions: list[list[float]]
    labels: list[int]
    edges: list[list[int]]

    def summary(self) -> str:
        some = f"a sample of {len(self.labels):,} of the rows" if len(self.labels) < self.rows else "all the rows"
        return f"The tree of {some}, with the edges between different classes marked."
