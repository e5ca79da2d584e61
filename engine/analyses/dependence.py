"""Which columns depend on which?"""

import itertools
import math
from typing import Any

import numpy as np

from crossedge.analyses import features
from crossedge.analyses.information import LEAST_ROWS, check, check_count, check_trees
from crossedge.analyses.sample import Sample
from crossedge.analyses.table import Table
from crossedge.errors import find_name, require
from crossedge.results import Dependence, Records
from crossedge.statistics import information


def dependence(
    table: Table,
    *,
    target: str | None = None,
    proportion: float = 0.5,
    permutations: int = 10,
    alpha: float = 0.05,
    **options: Any,
) -> Dependence:
    """Estimate the HP mutual information of every pair of features, with their Chow-Liu tree and groups.

    target: pair each feature with this column only.
    proportion, permutations: as in `mi`, for each pair.
    alpha: the false discovery rate at which pairs link columns into groups.
    """
    from crossedge.statistics.draws import row_keys
    from crossedge.trees.grow import tree_of

    check(proportion, permutations, options)
    require(0 < alpha < 1, f"alpha is {alpha}; give a rate between 0 and 1.")
    targets = [find_name(target, table.kinds, "column")] if target else []
    names, left_out = features.choose(
        table, options.get("features"), options.get("exclude"), targets, features.numeric_texts(table)
    )
    count = len(names) if targets else math.comb(len(names), 2)
    trees = count * (permutations + 1)  # a pair's own work is about a tree's
    check_count(trees, f"{count:,} pairs of columns", "name a --target or fewer --features")
    sample = Sample(table, options | {"features": names + targets, "exclude": None}, least=LEAST_ROWS)
    sample.left_out = left_out
    pairs = list(itertools.product(names, targets) if targets else itertools.combinations(names, 2))
    require(pairs, "Dependence takes two columns or more; name them with --features.")
    owners, seed = np.array(sample.space.owners()), sample.options.seed
    blocks = {name: np.ascontiguousarray(sample.points[:, owners == name]) for name in sample.features}
    kept = information.kept_rows(len(sample.ids), proportion)
    check_trees(sample.points[:, :2], len(pairs) * permutations)

    def step(number: int) -> list[float]:
        x, y = (blocks[name] for name in pairs[number])
        found = information.NOTHING
        if (x != x[0]).any() and (y != y[0]).any():
            matrix = np.hstack([x, y])
            keys = row_keys(matrix, seed)
            draws = (information.split_and_permute(matrix, x.shape[1], keys, kept, at) for at in range(permutations))
            found = information.combine(
                np.array([information.measure(tree_of(points), partner) for points, partner in draws]), proportion
            )
        return [found.estimate, found.unclipped, found.pvalue]

    key = ["dependence", sample.digest(), owners.tolist(), bool(targets), proportion, permutations, seed]
    values = table.steps(key, len(pairs), step, "Pairs of columns")
    records = [
        {"x": x, "y": y, "estimate": row[0], "unclipped": row[1], "pvalue": row[2], "adjusted_pvalue": adjusted}
        for (x, y), row, adjusted in zip(
            pairs, values.tolist(), information.false_discovery(values[:, 2]).tolist(), strict=True
        )
    ]
    records.sort(key=lambda record: -record["unclipped"])
    graph = pair_graph(sample.features, records)
    spanning = graph.spanning_tree(weights=[2 - record["unclipped"] for record in records], return_tree=False)
    linked = graph.subgraph_edges(
        graph.es.select(adjusted_pvalue_le=alpha), delete_vertices=False
    ).connected_components()
    return Dependence(
        **sample.common(),
        pairs=records,
        tree=[records[at] for at in sorted(spanning)],
        groups=sorted((graph.vs[group]["name"] for group in linked if len(group) > 1), key=len, reverse=True),
        target=targets[0] if targets else None,
        proportion=proportion,
        permutations=permutations,
        alpha=alpha,
    )


def pair_graph(names: list[str], pairs: Records) -> Any:
    import igraph

    return igraph.Graph.DictList([{"name": name} for name in names], pairs, edge_foreign_keys=("x", "y"))
