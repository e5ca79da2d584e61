"""Graphs of columns, whose edges have an `estimate` of their HP mutual information."""

from typing import TYPE_CHECKING

import numpy as np

from crossedge.display import plots

if TYPE_CHECKING:
    import igraph


def _linked(graph: "igraph.Graph") -> "igraph.Graph":
    return graph.induced_subgraph(graph.vs.select(_degree_gt=0))


def draw_tree(axes: "plots.Axes", graph: "igraph.Graph", alpha: float) -> None:
    """Each column has its own line, indented by its depth, so that no names collide."""
    graph = _linked(graph)
    roots = [max(part, key=graph.degree) for part in graph.connected_components()]
    depth, texts = np.min(graph.distances(roots), axis=0), plots.shortened(graph.vs["name"])
    line = np.argsort([one for root in roots for one in graph.dfs(root)[0]])
    for edge in graph.es:
        parent, child = sorted(edge.tuple, key=depth.__getitem__)
        colour, style = (plots.BLUE, "-") if edge["adjusted_pvalue"] <= alpha else (plots.GREY, ":")
        ends, width = [depth[parent], depth[child]], 0.7 + 5 * edge["estimate"]
        axes.plot([depth[parent]] * 2, [line[parent], line[child]], color=plots.GREY, lw=0.6)
        axes.plot(ends, [line[child]] * 2, style, color=colour, lw=width, solid_capstyle="butt")
        texts[child] += f"  {edge['estimate']:.2f}"
    for at, text in enumerate(texts):
        axes.annotate(text, (depth[at], line[at]), (5, 0), textcoords="offset points", va="center")
    axes.set(xlim=(-0.3, 1.35 * max(depth.max(), 6)), ylim=(len(line) - 0.5, -0.5))
    axes.set_axis_off()
    plots.set_height(axes, 0.6 + 0.2 * len(line))


def draw_links(axes: "plots.Axes", graph: "igraph.Graph") -> None:
    """The columns stand on a circle, in the order of a walk along the strongest links, so that no names collide."""
    axes.set_axis_off()
    graph = _linked(graph)
    if not graph.ecount():
        axes.text(0.5, 0.5, "No two columns are linked.", ha="center")
        return
    forest = graph.spanning_tree([2 - one for one in graph.es["estimate"]])
    walk = [one for part in forest.connected_components() for one in forest.dfs(min(part, key=forest.degree))[0]]
    degrees = np.argsort(walk) * 360 / len(walk)
    places = np.exp(1j * np.radians(degrees))
    along = np.linspace(0, 1, 30)
    for edge in graph.es:
        a, b = places[list(edge.tuple)]
        curve = (1 - along) ** 2 * a + along * (1 - along) * (a + b) * (0.9 - abs(a - b) / 3) + along**2 * b
        axes.plot(curve.real, curve.imag, color=plots.BLUE, lw=0.6 + 6 * edge["estimate"], alpha=0.7)
    axes.plot(places.real, places.imag, "o", color=plots.GREY, markersize=4)
    for name, place, angle in zip(plots.shortened(graph.vs["name"]), 1.05 * places, degrees, strict=True):
        side, turn = ("right", angle + 180) if place.real < 0 else ("left", angle)
        size = min(9, 500 / len(walk))
        axes.text(place.real, place.imag, name, size=size, ha=side, va="center", rotation=turn, rotation_mode="anchor")
    axes.set(xlim=(-1.8, 1.8), ylim=(-1.8, 1.8), aspect=1)
    plots.set_height(axes, 7.5)
