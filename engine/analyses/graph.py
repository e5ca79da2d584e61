"""The tree itself, and what can be read off it as a graph."""

import dataclasses
import random
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from crossedge.analyses.compare import check_layers
from crossedge.analyses.rowtree import RowTree
from crossedge.analyses.sample import Sample
from crossedge.analyses.table import Table
from crossedge.errors import require, require_whole
from crossedge.results import Graph, Records, Sketch, SpanningTree
from crossedge.statistics.counts import mixing, total_edges

LISTED = 10
SKETCH_ROWS = 2000
_IGRAPH_RANDOM = threading.Lock()  # igraph has one generator for the whole process, by default Python's `random`


def tree(table: Table, *, k: int = 1, **options: Any) -> SpanningTree:
    """Build the exact Euclidean minimum spanning tree of the rows.

    k: build this many edge-disjoint trees (the k-MST).
    """
    return _spanning(Sample(table, options, layers=check_layers(k), least=2))


def _spanning(sample: Sample) -> SpanningTree:
    found = sample.tree()
    rows = RowTree(found, sample.ids, sample.table.attributes(), sample.table.output_check())
    return SpanningTree(
        **sample.common(),
        total_length=rows.total_length,
        points=found.points,
        edge_count=total_edges(found),
        k=sample.layers,
        graph=rows,
    )


def graph(
    table: Table,
    *,
    label: str | None = None,
    path: Sequence[int] | None = None,
    around: int | None = None,
    steps: int = 1,
    cut: float | None = None,
    components: int | None = None,
    k: int = 1,
    **options: Any,
) -> Graph:
    """Inspect the tree: degrees and hubs, a path, a neighbourhood, components, and which classes touch.

    label: the column of classes, for the class-adjacency graph.
    path: two `row_id`s, for the way between them.
    around, steps: a `row_id`, for the rows within so many edges of it.
    cut: remove the edges longer than this, and report the components.
    components: remove the longest edges so as to leave this many.
    k: inspect the k-MST.
    """
    require(cut is None or components is None, "Give --cut or --components, not both.")
    require(
        components is None or (components >= 1 and k == 1),
        "--components takes a number from 1, and one tree; check it and --k.",
    )
    require_whole(steps, "steps", 0)
    require(cut is None or cut >= 0, f"cut is {cut}; give a length of 0 or more.")
    sample = Sample(table, options, [label] if label else [], layers=check_layers(k), least=2)
    classes = sample.classes() if label else None
    sample.tree(ordered=True)
    whole = _spanning(sample)
    if path or around is not None or cut is not None or components:
        network = whole.graph.to_igraph(columns=False)

    def vertex(row: int) -> int:
        found = np.flatnonzero(sample.ids == row)
        require(len(found), f"No row in the tree has row_id {row}; choose one from the dataset's row_id column.")
        return int(found[0])

    def describe(vertices: Sequence[int], **values: Sequence[Any]) -> Records:
        return [
            {"row_id": int(sample.ids[one])}
            | ({"label": classes.names[classes.codes[one]]} if classes else {})
            | {name: column[at] for name, column in values.items()}
            for at, one in enumerate(vertices)
        ]

    def reach(origin: int, vertices: Sequence[int]) -> Records:
        return describe(vertices, distance=network.distances(origin, vertices, weights="length")[0])

    degrees = np.bincount(np.concatenate(sample.tree().row_edges()[:2]))
    hubs = np.argsort(-degrees, kind="stable")[:LISTED].tolist()
    fields: dict[str, Any] = {
        "path": [],
        "neighbourhood": [],
        "component_count": None,
        "components": [],
        "class_edges": [],
    }
    if path:
        fields["path"] = reach(
            vertex(path[0]), network.get_shortest_paths(vertex(path[0]), vertex(path[1]), weights="length")[0]
        )
    if around is not None:
        fields["neighbourhood"] = reach(vertex(around), network.neighborhood(vertex(around), steps))
    if cut is not None or components:
        kept = (
            max(0, len(whole.lengths) + 1 - components) if components else int(np.count_nonzero(whole.lengths <= cut))
        )
        pieces = network.subgraph_edges(range(kept), delete_vertices=False).connected_components()
        largest = sorted(pieces, key=len, reverse=True)[: max(LISTED, components or 0)]
        fields |= {
            "component_count": len(pieces),
            "components": describe([min(one) for one in largest], rows=[len(one) for one in largest]),
        }
    if classes:
        matrix = np.triu(mixing(sample.tree(), classes.codes, len(classes.names)), 1)
        touching = sorted(zip(*np.nonzero(matrix), strict=True), key=lambda pair: -matrix[pair])
        fields["class_edges"] = [
            {"a": classes.names[a], "b": classes.names[b], "edges": float(matrix[a, b])} for a, b in touching
        ]
    return Graph(
        **{one.name: getattr(whole, one.name) for one in dataclasses.fields(whole)},
        **fields,
        degrees=[
            {"degree": degree, "rows": count} for degree, count in enumerate(np.bincount(degrees).tolist()) if count
        ],
        hubs=describe(hubs, degree=degrees[hubs].tolist()),
    )


def sketch(table: Table, *, label: str, **options: Any) -> Sketch:
    """Lay out the tree of a sample of the rows."""
    from crossedge.statistics.draws import shuffled
    from crossedge.trees.grow import tree_of

    sample = Sample(table, options, [label])
    classes = sample.classes()
    rows = shuffled(sample.points, sample.options.seed, classes.codes)[:SKETCH_ROWS]
    drawn = RowTree(tree_of(sample.points[rows]))
    table.did("built")
    return Sketch(
        **sample.common(),
        classes=classes.names,
        positions=layout(drawn, sample.options.seed).round(3).tolist(),
        labels=classes.codes[rows].tolist(),
        edges=drawn.edges.tolist(),
    )


def layout(drawn: RowTree, seed: int) -> np.ndarray:
    """Positions in the plane: each branch gets a wedge in proportion to its size, and springs then spread the rows."""
    import igraph

    network = drawn.to_igraph(columns=False)
    order, _, parents = network.bfs(int(np.argmin(network.eccentricity())))
    sizes = np.ones(len(order))
    for one in order[:0:-1]:
        sizes[parents[one]] += sizes[one]
    free, places = np.zeros(len(order)), np.zeros(len(order), complex)
    for one in order[1:]:
        parent = parents[one]
        free[one] = free[parent]
        free[parent] += sizes[one]
        places[one] = places[parent] + 2 * np.exp(2j * np.pi * (free[one] + sizes[one] / 2) / len(order))
    start = np.column_stack([places.real, places.imag]).tolist()
    with _IGRAPH_RANDOM:
        igraph.set_random_number_generator(random.Random(seed))
        try:
            return np.array(network.layout_fruchterman_reingold(seed=start, niter=150, start_temp=2, grid=False).coords)
        finally:
            igraph.set_random_number_generator(random)
