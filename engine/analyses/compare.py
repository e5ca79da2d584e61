"""Do the groups differ, and by how much?"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from crossedge.analyses.columns import Levels
from crossedge.analyses.sample import Sample
from crossedge.analyses.table import Table
from crossedge.errors import find_name, require, require_whole
from crossedge.results import Comparison, Records
from crossedge.statistics import divergence
from crossedge.statistics.edgetests import TESTS, default_permutations, edge_test, holm
from crossedge.storage.names import SIDE
from crossedge.trees.tree import Tree

MOST_LAYERS = 100
MOST_PAIRED = 50  # groups, beyond which there is no pairwise table


def check_layers(k: int) -> int:
    require_whole(k, "k", 1, MOST_LAYERS)
    return k


def compare(
    table: Table,
    *,
    by: str = SIDE,
    test: str = "original",
    k: int = 1,
    permutations: int | None = None,
    sides: Sequence[str] = (),
    **options: Any,
) -> Comparison:
    """Test whether groups of rows share one distribution, and estimate their Henze-Penrose divergence.

    by: the column that names each row's group; not needed for two tables.
    test: `original` (Friedman-Rafsky), `generalized`, `weighted` or `max`.
    k: test on the union of this many edge-disjoint trees.
    permutations: relabellings for the p-value; 0 for none. By default 999 where the normal law is poor.
    """
    test = find_name(test, TESTS, "test")
    require((by == SIDE) == (SIDE in table.kinds), "Say what to compare: either a column with --by, or a second table.")
    require_whole(permutations, "permutations", 0)
    sample = Sample(table, options, [by], layers=check_layers(k))
    groups = sample.classes()
    groups = groups._replace(names=list(sides)) if sides else groups
    sizes = np.bincount(groups.codes)
    require(
        test != "max" or len(sizes) == 2, f"The max test takes two groups, not {len(sizes)}; use --test generalized."
    )
    require(2 * k < len(groups.codes), f"{len(groups.codes)} rows are too few for {k} trees; lower --k.")
    count = default_permutations(sizes, sample.tree().points) if permutations is None else permutations
    tree = sample.tree(ordered=count > 0 or 2 < len(sizes) <= MOST_PAIRED)
    fields = _measure(tree, groups.codes, test, count, sample.options.seed)
    pairs = _pairs(sample, groups, test, permutations) if 2 < len(sizes) <= MOST_PAIRED else []
    if len(sizes) > MOST_PAIRED:
        sample.notes.append(f"There is no pairwise table for more than {MOST_PAIRED} groups; choose some with --where.")
    return Comparison(**sample.common(), **fields, groups=groups.sizes(), test=test, k=k, pairs=pairs)


def _measure(tree: Tree, labels: np.ndarray, test: str, permutations: int | None, seed: int) -> dict[str, Any]:
    outcome = edge_test(tree, labels, test, permutations, seed)
    first = outcome if len(tree.sizes) == 1 else edge_test(tree.layers(1), labels)
    unclipped = divergence.estimate(first.cross_edges, first.expected)
    return {
        "cross_edges": outcome.cross_edges,
        "expected_cross_edges": outcome.expected,
        "statistic": outcome.statistic,
        "pvalue": outcome.pvalue,
        "normal_pvalue": outcome.normal_pvalue,
        "permutation_pvalue": outcome.permutation_pvalue,
        "permutations": outcome.permutations,
        "divergence": divergence.clip(unclipped),
        "unclipped": unclipped,
        "interval": divergence.interval(unclipped, first.expected, first.variance),
    }


def _pairs(sample: Sample, groups: Levels, test: str, permutations: int | None) -> Records:
    """Each pair of groups on the tree of its own rows."""
    from crossedge.trees.grow import tree_of

    pairs = list(itertools.combinations(range(len(groups.names)), 2))
    points, codes, layers, seed, subtree = (
        sample.points,
        groups.codes,
        sample.layers,
        sample.options.seed,
        sample.table.subtree(),
    )
    names = ["cross_edges", "statistic", "divergence", "pvalue"]

    def step(number: int) -> list[float]:
        rows = np.flatnonzero((codes == pairs[number][0]) | (codes == pairs[number][1]))
        tree = subtree(points[rows]) if layers == 1 else tree_of(points[rows], layers)
        labels = (codes[rows] == pairs[number][1]).astype(np.int8)
        # The adjustment multiplies p-values, so the least that relabelling can give must leave room for it.
        count = default_permutations(np.bincount(labels), tree.points) and max(999, 100 * len(pairs) - 1)
        fields = _measure(tree, labels, test, count if permutations is None else permutations, seed)
        return [fields[name] for name in names]

    key = ["pairs", sample.digest(codes), test, layers, permutations, seed]
    values = sample.table.steps(key, len(pairs), step, "Comparing pairs")
    return [
        {"a": groups.names[a], "b": groups.names[b], **dict(zip(names, row, strict=True)), "adjusted_pvalue": adjusted}
        for (a, b), row, adjusted in zip(pairs, values.tolist(), holm(values[:, -1]).tolist(), strict=True)
    ]
