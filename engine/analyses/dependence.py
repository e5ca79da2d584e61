"""Which columns depend on which?"""

import itertools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack

import numpy as np

from crossedge.analyses.mi import MIN_ROWS, InformationQuestion, check_count, check_trees
from crossedge.analyses.sources import Checkpoints, TreeSource, build_tree
from crossedge.display import plots
from crossedge.errors import find_name, option, require
from crossedge.options import CommonOptions, Record, declare
from crossedge.prepare import Data, FeatureChooser, MemoryTable, Plan, PreparedData, find_units, grouping, make_plan
from crossedge.prepare.columns import missing
from crossedge.prepare.space import GAP
from crossedge.results import Records, Result
from crossedge.statistics import information

if TYPE_CHECKING:
    import igraph


@dataclass(frozen=True, kw_only=True)
class Dependence(Result):
    """The result of `dependence`."""

    main_table = "pairs"

    pairs: Records  #: strongest first, on the `rows` with both values; `adjusted_pvalue` is Benjamini and Hochberg's
    tree: Records  #: the pairs of the maximum spanning (Chow-Liu) tree
    groups: list[list[str]]  #: columns linked by significant pairs
    target: str | None
    proportion: float
    permutations: int
    alpha: float

    def to_igraph(self) -> "igraph.Graph":
        """The graph of columns, with an edge for each pair."""
        return _pair_graph(self.features, self.pairs)

    def finding(self) -> str:
        found, top = sum(pair["adjusted_pvalue"] <= self.alpha for pair in self.pairs), self.pairs[0]
        text = f"{found} of {len(self.pairs)} pairs are dependent at a false discovery rate of {self.alpha:.0%}"
        return text + (f"; the strongest is {top['x']} with {top['y']} ({top['estimate']:.3f})." if found else ".")

    def draw(self, axes: "plots.Axes") -> None:
        if self.target:
            values = {pair["x"]: pair["estimate"] for pair in self.pairs}
            plots.bars(axes, values, f"HP mutual information with {self.target}")
            return
        pairs = self.tree[: plots.MAX_NAMES - 1]
        drawn = {pair[end] for pair in pairs for end in "xy"}
        graph = _pair_graph([name for name in self.features if name in drawn], pairs)
        roots = [max(part, key=graph.degree) for part in graph.connected_components()]
        depth, texts = np.min(graph.distances(roots), axis=0), plots.shortened(graph.vs["name"])
        # Each column has its own line, indented by its depth, so that no names collide.
        line = np.argsort([one for root in roots for one in graph.dfs(root)[0]])
        for edge in graph.es:
            parent, child = sorted(edge.tuple, key=depth.__getitem__)
            colour, style = (plots.BLUE, "-") if edge["adjusted_pvalue"] <= self.alpha else (plots.GREY, ":")
            ends, width = [depth[parent], depth[child]], 0.7 + 5 * edge["estimate"]
            axes.plot([depth[parent]] * 2, [line[parent], line[child]], color=plots.GREY, lw=0.6)
            axes.plot(ends, [line[child]] * 2, style, color=colour, lw=width, solid_capstyle="butt")
            texts[child] += f"  {edge['estimate']:.2f}"
        axes.plot(depth, line, "o", color="black", markersize=3)
        for at, text in enumerate(texts):
            axes.annotate(text, (depth[at], line[at]), (5, 0), textcoords="offset points", va="center")
        axes.set(xlim=(-0.3, 1.35 * max(depth.max(), 6)), ylim=(len(line) - 0.5, -0.5))
        axes.set_axis_off()
        plots.set_height(axes, 0.6 + 0.2 * len(line))


@dataclass(frozen=True, kw_only=True)
class DependenceQuestion(InformationQuestion[Dependence]):
    result = Dependence

    target: str | None = declare(None, "Pair each feature with this column only.", "COL")
    permutations: int = declare(10, "Replicates for each pair.", "N")
    alpha: float = declare(0.05, "The false discovery rate at which pairs form groups.", "RATE", within=(0, 1))

    def plan(self, chooser: FeatureChooser) -> Plan:
        targets = [find_name(self.target, chooser.table.kinds, "column")] if self.target else []
        names, left_out = chooser.choose(self.features, self.exclude, targets, chooser.unit_columns(self))
        count = len(names) if targets else math.comb(len(names), 2)
        require(count, f"Dependence takes two columns or more; name them with {option('features')}.")
        trees = count * (self.permutations + 1)  # each pair's overhead costs about one more tree
        check_count(trees, f"{count:,} pairs of columns", f"name a {option('target')} or fewer {option('features')}")
        groups, named = [names, targets], targets if count > 1 else names + targets
        return make_plan(chooser, self, min_rows=MIN_ROWS, feature_groups=groups, left_out=left_out, named=named)

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> Dependence:
        from scipy.stats import false_discovery_control

        from crossedge.statistics.draws import row_keys

        (names, targets), owners = data.plan.feature_groups, np.array(data.space.owners())
        pairs = list(itertools.product(names, targets) if targets else itertools.combinations(names, 2))
        is_value = np.array([axis.part != GAP for axis in data.space.axes()])
        blocks = {name: np.ascontiguousarray(data.points[:, (owners == name) & is_value]) for name in data.columns}
        gaps, replicates = {name: missing(data.columns[name]) for name in data.space.holes}, range(self.permutations)
        check_trees(data.points[:, :2], len(pairs) * self.permutations)
        units = find_units(data, groups=[names, targets] if targets else ())

        def step(number: int) -> list[float]:
            # How long a sequence's memory is, if it has any, depends on the pair.
            own = units if units.beside is None else grouping.blocks(data, None, [[name] for name in pairs[number]])
            x, y = (blocks[name] for name in pairs[number])
            if absent := [gaps[name] for name in pairs[number] if name in gaps]:
                rows = np.flatnonzero(~np.any(absent, axis=0))
                x, y, own = x[rows], y[rows], own.take(rows)
            found, kept = information.NOTHING, information.kept_rows(len(x), self.proportion)
            is_undecided = len(x) >= MIN_ROWS and bool(own.shortage())
            if len(x) >= MIN_ROWS and not is_undecided and (x != x[0]).any() and (y != y[0]).any():
                matrix = np.hstack([x, y])
                keys = row_keys(matrix, self.seed)
                draws = (information.split_and_permute(matrix, x.shape[1], keys, kept, own, at) for at in replicates)
                values = [information.measure(own, build_tree(points), partner) for points, partner in draws]
                found = information.combine(np.array(values), self.proportion)
            return [found.estimate, found.unclipped, found.pvalue, len(x), is_undecided]

        key = [
            data.digest(*units.columns()),
            owners.tolist(),
            bool(targets),
            self.proportion,
            self.permutations,
            self.seed,
        ]
        values = checkpoints.run(key, len(pairs), step, "Pairs of columns")
        records = [
            {"x": x, "y": y, "estimate": row[0], "unclipped": row[1], "pvalue": row[2], "adjusted_pvalue": row[5]}
            | {"rows": int(row[3])}
            for (x, y), row in zip(pairs, np.c_[values, false_discovery_control(values[:, 2])].tolist(), strict=True)
        ]
        records.sort(key=lambda record: -record["unclipped"])
        graph = _pair_graph(names + targets, records)
        spanning = graph.spanning_tree(weights=[2 - record["unclipped"] for record in records], return_tree=False)
        linked = graph.subgraph_edges(graph.es.select(adjusted_pvalue_le=self.alpha), delete_vertices=False)
        groups = [graph.vs[group]["name"] for group in linked.connected_components() if len(group) > 1]
        advice = f"give more rows, or {option('independent')} if the rows are unrelated"
        doubt = f"{values[:, 4].sum():.0f} of the pairs have too few units, and are undecided; {advice}."
        return Dependence(
            **data.result_fields(checkpoints.work, units=units, doubt=doubt if values[:, 4].any() else None),
            pairs=Records(records),
            tree=Records(records[at] for at in sorted(spanning)),
            groups=sorted(groups, key=len, reverse=True),
            target=targets[0] if targets else None,
            proportion=self.proportion,
            permutations=self.permutations,
            alpha=self.alpha,
        )


def _pair_graph(names: list[str], pairs: list[Record]) -> "igraph.Graph":
    import igraph

    return igraph.Graph.DictList([{"name": name} for name in names], pairs, edge_foreign_keys=("x", "y"))


def dependence(
    X: Data,
    *,
    target: Data | None = None,
    proportion: float = DependenceQuestion.proportion,
    permutations: int = DependenceQuestion.permutations,
    alpha: float = DependenceQuestion.alpha,
    **common: Unpack[CommonOptions],
) -> Dependence:
    """The HP mutual information of every pair of columns, or of each with a target, with their tree and groups.

    >>> a, b = np.random.default_rng(0).normal(size=(2, 300))
    >>> dependence({"a": a, "b": b, "c": abs(a)}).groups
    [['a', 'c']]
    """
    table, name = (MemoryTable(X), None) if target is None else MemoryTable(X).labelled(target)
    question = DependenceQuestion.of(common, target=name, proportion=proportion, permutations=permutations, alpha=alpha)
    return question.ask(table)
