"""Which rows look mislabelled, and where do two samples differ?"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from crossedge.analyses.columns import Levels
from crossedge.analyses.compare import check_layers
from crossedge.analyses.sample import Sample
from crossedge.analyses.table import Table
from crossedge.errors import require, require_whole
from crossedge.results import Records, Suspects
from crossedge.statistics.edgetests import edge_test
from crossedge.storage.names import SIDE
from crossedge.trees.limits import check_memory

MOST_REGIONS = 10


def suspects(
    table: Table, *, label: str = SIDE, top: int = 100, k: int = 5, sides: Sequence[str] = (), **options: Any
) -> Suspects:
    """Rank the rows whose tree neighbours disagree with their label; for two groups, find where each dominates.

    label: the column of classes; not needed for two tables.
    top: how many rows to list.
    k: neighbours are those in this many edge-disjoint trees.
    """
    from crossedge.statistics.neighbours import votes

    require(
        (label == SIDE) == (SIDE in table.kinds), "Say what to check: either a column with --label, or a second table."
    )
    require_whole(top, "top", 1)
    sample = Sample(table, options, [label], layers=check_layers(k))
    classes = sample.classes()
    classes = classes._replace(names=list(sides)) if sides else classes
    check_memory(len(sample.ids), len(classes.names), copies=4)
    tree, rows = sample.tree(ordered=True), np.arange(len(sample.ids))
    shares = votes(tree, classes.codes, len(classes.names)).astype(np.float64).round(5)
    likelier = shares.argmax(axis=1)
    scores = shares[rows, likelier] - shares[rows, classes.codes]
    doubted = rows[scores > 0]
    ranked = doubted[np.lexsort((classes.codes[doubted], tree.point[doubted], -scores[doubted]))][:top]
    return Suspects(
        **sample.common(),
        count=len(doubted),
        suspects=[
            {
                "row_id": int(sample.ids[row]),
                "label": classes.names[classes.codes[row]],
                "likelier": classes.names[likelier[row]],
                "score": float(scores[row]),
            }
            for row in ranked
        ],
        regions=_regions(sample, classes) if len(classes.names) == 2 else [],
    )


def _regions(sample: Sample, groups: Levels) -> Records:
    """The regions whose excess is far beyond chance, each described by the columns that set it apart most."""
    from crossedge.statistics.neighbours import dominated_regions

    tree, codes = sample.tree(), groups.codes
    if edge_test(tree, codes).pvalue > 0.01:
        return []
    region, side = (values[tree.point] for values in dominated_regions(tree, codes, rounds=8))
    sizes, share = np.bincount(region), codes.mean()
    excess = np.abs(np.bincount(region, codes) - share * sizes) / np.sqrt(sizes * share * (1 - share))
    excess[region[side < 0]] = 0
    numeric = {name: column for name, column in sample.columns.items() if isinstance(column, np.ndarray)}
    records = []
    for one in np.argsort(-excess, kind="stable")[:MOST_REGIONS]:
        if excess[one] < 1 + np.sqrt(2 * np.log(len(codes))):
            break
        inside = np.flatnonzero(region == one)
        ranges = {
            name: np.quantile(column[inside], [0.05, 0.95], method="nearest").tolist()
            for name, column in numeric.items()
        }
        held = {name: np.mean((numeric[name] >= low) & (numeric[name] <= high)) for name, (low, high) in ranges.items()}
        records.append(
            {
                "group": groups.names[side[inside[0]]],
                "rows": len(inside),
                "share": float(np.mean(codes[inside] == side[inside[0]])),
                "ranges": {name: ranges[name] for name in sorted(held, key=held.__getitem__)[:3]},
            }
        )
    return records
