"""Which columns depend on which?"""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Unpack

import numpy as np

from crossedge.analyses.mi import MIN_ROWS, InformationQuestion, check_count, check_trees, sampled
from crossedge.analyses.sources import Checkpoints, TreeSource
from crossedge.display import networks, plots
from crossedge.errors import counted, find_name, listed, option, require
from crossedge.options import CommonOptions, Record, declare
from crossedge.prepare import Data, FeatureChooser, MemoryTable, Plan, PreparedData, find_units, make_plan
from crossedge.prepare.columns import missing
from crossedge.results import MAX_NAMED, Records, Result
from crossedge.trees.tree import Coded

if TYPE_CHECKING:
    import igraph

MAX_KEPT = 25
TEST_COST = 20  # a pair's test takes as long as so many tiny trees


@dataclass(frozen=True, kw_only=True)
class Dependence(Result):
    """The result of `dependence`."""

    main_table = "pairs"
    essentials = ("pairs", "links", "groups", "selected")

    pairs: Records  #: strongest first, each on its own `rows`; `adjusted_pvalue` is Benjamini and Hochberg's
    tree: Records  #: the pairs of the maximum spanning (Chow-Liu) tree
    groups: list[list[str]]  #: columns linked by significant pairs
    selected: Records  #: for a target, columns in order, with what each `adds` and its `near_copies`
    links: Records  #: with `direct`, the dependent pairs that no other columns explain
    target: str | None
    direct: bool
    proportion: float
    permutations: int  #: the most replicates of the tree that any pair got
    alpha: float

    def to_igraph(self) -> "igraph.Graph":
        """The graph of columns, with an edge for each pair, or with `direct` for each link."""
        return _pair_graph(self.features, self.links if self.direct else self.pairs)

    def shown(self) -> Record:
        fields = {
            name: one
            for name, one in super().shown().items()
            if name not in ("pairs", "tree", "groups", "selected", "links", "direct")
        }
        hidden = {"unclipped", "tree_estimate", "pvalue", "is_direct", "explained_by", *["y"] * bool(self.target)}
        pairs = [{name: one for name, one in pair.items() if name not in hidden} for pair in self.links or self.pairs]
        groups = [{"group": at, "size": len(one), "columns": ", ".join(one)} for at, one in enumerate(self.groups, 1)]
        others = {"selected": self.selected} if self.target else {"groups": groups}
        return fields | {"links" if self.links else "pairs": pairs} | others

    def finding(self) -> str:
        found, top = sum(pair["adjusted_pvalue"] <= self.alpha for pair in self.pairs), self.pairs[0]
        rate, count = f"at a false discovery rate of {self.alpha * 100:g}%", len(self.pairs)
        if self.target:
            verb, lead = (
                "tells" if 1 in (found, count) else "tell",
                f"{top['x']!r} ({top['estimate']:.3f}).{self._order()}",
            )
            text = f"{found} of {counted(count, 'column')}, taken singly, {verb} about {self.target!r} {rate}"
        else:
            verb, lead = (
                "is" if 1 in (found, count) else "are",
                f"{top['x']!r} with {top['y']!r} ({top['estimate']:.3f}).",
            )
            text = f"{found} of {counted(count, 'pair')} {verb} dependent {rate}"
        if self.direct:
            left = counted(len(self.links), "direct link")
            lead += f" Other columns explain {found - len(self.links)}, which leaves {left}."
        return f"{text}; the strongest is {lead}" if found else f"{text}."

    def _order(self) -> str:
        if len(self.pairs) == 1:
            return ""
        if not (later := [one["column"] for one in self.selected[1:]]):
            return " No other is seen to add to it."
        rest = "the list stops there" if len(self.selected) == MAX_KEPT else "no other is seen to add any"
        ending = f", and {rest}" if len(self.selected) < len(self.pairs) else ""
        return f" More is added by {listed(later, MAX_NAMED)}{', in that order' * (len(later) > 1)}{ending}."

    def draw(self, axes: "plots.Axes") -> None:
        if self.target:
            values = {pair["x"]: pair["estimate"] for pair in self.pairs}
            plots.bars(axes, values, f"HP mutual information with {self.target}")
            return
        if self.direct:
            networks.draw_links(axes, _pair_graph(self.features, self.links))
        else:
            networks.draw_tree(axes, _pair_graph(self.features, self.tree[: plots.MAX_NAMES - 1]), self.alpha)


@dataclass(frozen=True, kw_only=True)
class DependenceQuestion(InformationQuestion[Dependence]):
    result = Dependence

    target: str | None = declare(None, "Pair each feature with this column only.", "COL")
    direct: bool = declare(False, "Also find the pairs that no other columns explain.")
    permutations: int | None = declare(
        None, "The tree's replicates for each pair.", "N", shown="1, or up to 10 if needed"
    )
    alpha: float = declare(0.05, "The false discovery rate at which pairs form groups.", "RATE", within=(0, 1))

    def plan(self, chooser: FeatureChooser) -> Plan:
        targets = [find_name(self.target, chooser.table.kinds, "column")] if self.target else []
        names, left_out = chooser.choose(self.features, self.exclude, targets, chooser.unit_columns(self))
        count = len(names) if targets else math.comb(len(names), 2)
        require(count, f"Dependence takes two columns or more; name them with {option('features')}.")
        require(
            not (targets and self.direct), f"{option('direct')} is for all the pairs; leave out {option('target')}."
        )
        trees = count * ((self.permutations or 1) + TEST_COST)
        check_count(trees, f"{count:,} pairs of columns", f"name a {option('target')} or fewer {option('features')}")
        groups, named = [names, targets], targets if count > 1 else names + targets
        return make_plan(chooser, self, min_rows=MIN_ROWS, feature_groups=groups, left_out=left_out, named=named)

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> Dependence:
        from crossedge.analyses import links
        from crossedge.analyses.exchanged import row_limit, shuffled_rows
        from crossedge.analyses.pairs import measure_pairs

        names, targets = data.plan.feature_groups
        check_trees(
            Coded(data.coded.matrix[:, :2]),
            (len(names) if targets else math.comb(len(names), 2)) * (self.permutations or 1),
        )
        if targets and (gaps := missing(data.columns[targets[0]])).any():
            few = f"Column {targets[0]!r} has a value in under {MIN_ROWS} rows; give {option('target')} another."
            require(len(gaps) - gaps.sum() >= MIN_ROWS, few)
            data = replace(data.take(np.flatnonzero(~gaps)), dropped=data.dropped + int(gaps.sum()))
        units = find_units(data, groups=[names, targets] if targets else ())
        table = shuffled_rows(data, units).first(limit := row_limit(len(data.columns)))
        pairs, undecided, replicates, on_rows = measure_pairs(
            data, table, units, self.proportion, self.permutations, checkpoints
        )
        # Among pairs that may be chance, the estimates are mostly noise, and the p-values rank better.
        pairs.sort(key=lambda one: (-one["estimate"] * (one["adjusted_pvalue"] <= self.alpha), one["pvalue"]))
        dependent = [one for one in pairs if one["adjusted_pvalue"] <= self.alpha]
        selected = links.in_order(table, pairs, on_rows, MAX_KEPT, self.alpha, self.proportion) if targets else []
        advice = f"give more rows, or {option('independent')} if the rows are unrelated"
        doubts = [f"Too few units leave {counted(undecided, 'pair')} undecided; {advice}."] * bool(undecided)
        if self.direct:
            explained, untested = links.explanations(
                table, {(one["x"], one["y"]): one["estimate"] for one in dependent}, on_rows
            )
            doubts += [f"{untested} of those couldn't be tested given others; give more rows."] * bool(untested)
            for one in pairs:
                given = explained.get((one["x"], one["y"]), [])
                one |= {"is_direct": one["adjusted_pvalue"] <= self.alpha and not given, "explained_by": given}
        spanning = _pair_graph(names + targets, pairs).spanning_tree(range(1, len(pairs) + 1), return_tree=False)
        linked = _pair_graph(names + targets, dependent)
        groups = [linked.vs[group]["name"] for group in linked.connected_components() if len(group) > 1]
        notes = sampled(limit, data)
        if (most := links.MAX_ROWS if selected else links.LINK_ROWS if self.direct else limit) < len(table.rows):
            notes.append(f"The tests given other columns used a random {most:,} of the rows.")
        return Dependence(
            **data.result_fields(checkpoints.work, notes, units=units, doubt=" ".join(doubts[::-1]) or None),
            pairs=Records(pairs),
            tree=Records(pairs[at] for at in sorted(spanning)),
            groups=sorted(groups, key=len, reverse=True),
            selected=Records(selected),
            links=Records(one for one in pairs if one.get("is_direct")),
            target=targets[0] if targets else None,
            direct=self.direct,
            proportion=self.proportion,
            permutations=replicates,
            alpha=self.alpha,
        )


def _pair_graph(names: list[str], pairs: list[Record]) -> "igraph.Graph":
    import igraph

    graph = igraph.Graph(len(names), vertex_attrs={"name": names})
    attributes = {name: [one[name] for one in pairs] for name in (pairs[0] if pairs else ["estimate"])}
    graph.add_edges([(one["x"], one["y"]) for one in pairs], attributes)
    return graph


def dependence(
    X: Data,
    *,
    target: Data | None = None,
    direct: bool = False,
    proportion: float = DependenceQuestion.proportion,
    permutations: int | None = None,
    alpha: float = DependenceQuestion.alpha,
    **common: Unpack[CommonOptions],
) -> Dependence:
    """The HP mutual information of every pair of columns, or of each with a target, with their tree and groups.

    A target also gets its columns in order of what each adds. `direct` finds the links that no other columns explain.

    >>> a, b = np.random.default_rng(0).normal(size=(2, 300))
    >>> dependence({"a": a, "b": b, "c": abs(a)}).groups
    [['a', 'c']]
    """
    table, name = (MemoryTable(X), None) if target is None else MemoryTable(X).labelled(target)
    question = DependenceQuestion.of(
        common, target=name, direct=direct, proportion=proportion, permutations=permutations, alpha=alpha
    )
    return question.ask(table)
