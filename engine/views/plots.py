"""One figure for each kind of result."""

import functools
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from crossedge import results
from crossedge.errors import require
from crossedge.storage.export import replacing

BLUE, RED, GREY = "#2166ac", "#d6402b", "#8a8f98"
STYLE: Any = {
    "text.parse_math": False,  # a $ in a label is a $
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
MOST_NAMES = 40


def plot(result: results.Result, draw: Any = None) -> Figure:
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(7.5, 4.2), layout="constrained")
        (draw or _draw)(result, figure.add_subplot())
    return figure


def render(figure: Figure, target: Path | IO[bytes], kind: str = "png") -> None:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(target, format=kind, dpi=130)


def save(result: results.Result, path: str | Path) -> None:
    kind = Path(path).suffix.lower()[1:]
    require(kind in ("png", "svg", "pdf"), f"{path} has an unknown ending; use .png, .svg or .pdf.")
    with replacing(path) as temporary:
        render(plot(result), temporary, kind)


def _short(names: Sequence[str]) -> list[str]:
    return [name if len(name) <= 24 else name[:23] + "…" for name in names]


def _bars(axes: Axes, names: Sequence[str], values: Sequence[float], label: str) -> None:
    axes.barh(range(len(names[:20])), values[:20], color=BLUE)
    axes.set_yticks(range(len(names[:20])), _short(names[:20]))
    axes.invert_yaxis()
    axes.set_xlabel(label)


@functools.singledispatch
def _draw(result: Any, axes: Axes) -> None:
    raise NotImplementedError


@_draw.register
def _(result: results.SpanningTree, axes: Axes) -> None:
    axes.hist(result.lengths, bins=60, log=True, color=BLUE)
    axes.set(xlabel="edge length", ylabel="edges")
    axes.yaxis.set_major_formatter("{x:g}")


@_draw.register
def _(result: results.Comparison, axes: Axes) -> None:
    if result.pairs:
        pairs = sorted(result.pairs, key=lambda pair: pair["divergence"])
        _bars(
            axes,
            [f"{pair['a']} – {pair['b']}" for pair in pairs],
            [pair["divergence"] for pair in pairs],
            "divergence of the most alike pairs",
        )
        return
    axes.figure.set_figheight(1.8)  # type: ignore[union-attr]
    axes.plot(result.interval, [0, 0], color=BLUE, linewidth=10, alpha=0.3, solid_capstyle="butt")
    axes.plot(result.divergence, 0, "o", color=BLUE)
    axes.set(xlim=(-0.02, 1.02), yticks=[], xlabel="divergence, with its 95% interval (0: the same law, 1: no overlap)")


@_draw.register
def _(result: results.BayesError, axes: Axes) -> None:
    if not result.curve:
        overlap(result, axes)
        return
    rows = [point["rows"] for point in result.curve]
    axes.axhspan(
        result.lower, result.upper, color=BLUE, alpha=0.15, linewidth=0, label="interval for the least possible error"
    )
    axes.plot(
        rows,
        [point["error"] for point in result.curve],
        "o-",
        color=BLUE,
        label=f"held-out error of {result.curve[0]['rule']}",
    )
    axes.plot(
        rows,
        [point["cross_rate"] for point in result.curve],
        "s--",
        color=GREY,
        label="plug-in upper bound from the tree",
    )
    axes.set(xscale="log", xlabel="rows used", ylabel="error", ylim=(0, None))
    axes.set_xticks(rows, [f"{count:,}" for count in rows])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylim(0, axes.get_ylim()[1] * 1.25)
    axes.legend(loc="upper right")


def overlap(result: results.BayesError, axes: Axes) -> None:
    """The heat map of the classes' overlap."""
    names, values = _short(list(result.classes)), np.array(result.overlap)
    np.fill_diagonal(values, np.nan)
    axes.figure.set_figheight(2.6 + min(len(names), 26) * 0.13)  # type: ignore[union-attr]
    highest = max(float(np.nanmax(values)), 0.01) if len(names) > 2 else 1
    image = axes.imshow(values, cmap=matplotlib.colormaps["Reds"].with_extremes(bad="#eeeeee"), vmin=0, vmax=highest)
    axes.figure.colorbar(image, label="overlap (0: apart, 1: mixed)", shrink=0.8, panchor=(0.75, 0.5))
    if len(names) <= MOST_NAMES:
        axes.set_xticks(range(len(names)), names, rotation=90 if max(map(len, names)) > 3 and len(names) > 3 else 0)
        axes.set_yticks(range(len(names)), names)
    for (row, column), value in np.ndenumerate(values if len(names) <= 8 else np.empty((0, 0))):
        if row != column:
            axes.text(
                column,
                row,
                f"{value:.2g}",
                ha="center",
                va="center",
                color="white" if value > 0.6 * highest else "black",
            )


@_draw.register
def _(result: results.Information, axes: Axes) -> None:
    axes.axhspan(*result.interval, color=BLUE, alpha=0.15, linewidth=0, label="95% interval")
    axes.plot(result.replicates, "o", color=BLUE, label="replicates")
    axes.axhline(0, color=GREY)
    axes.set(xlabel="replicate", ylabel="HP mutual information")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()


@_draw.register
def _(result: results.Dependence, axes: Axes) -> None:
    if result.target:
        _bars(
            axes,
            [pair["x"] for pair in result.pairs],
            [pair["estimate"] for pair in result.pairs],
            f"HP mutual information with {result.target}",
        )
        return
    from crossedge.analyses.dependence import pair_graph

    pairs = result.tree[: MOST_NAMES - 1]
    graph = pair_graph(
        [name for name in result.features if any(name in (pair["x"], pair["y"]) for pair in pairs)], pairs
    )
    roots = [max(part, key=graph.degree) for part in graph.connected_components()]
    order = [one for root in roots for one in graph.dfs(root)[0]]
    depth = np.min(graph.distances(roots), axis=0)
    line = np.argsort(order)  # a column to a line, indented by its depth, so that no names collide
    axes.figure.set_figheight(0.6 + 0.2 * len(order))  # type: ignore[union-attr]
    for edge in graph.es:
        parent, child = sorted(edge.tuple, key=depth.__getitem__)
        linked = edge["adjusted_pvalue"] <= result.alpha
        style = {
            "color": BLUE if linked else GREY,
            "linestyle": "-" if linked else ":",
            "linewidth": 0.7 + 5 * edge["estimate"],
        }
        axes.plot([depth[parent], depth[parent]], [line[parent], line[child]], color=GREY, linewidth=0.6)
        axes.plot([depth[parent], depth[child]], [line[child], line[child]], solid_capstyle="butt", **style)
        graph.vs[child]["strength"] = f"  {edge['estimate']:.2f}"
    axes.plot(depth, line, "o", color="black", markersize=3)
    for vertex, name in zip(graph.vs, _short(graph.vs["name"]), strict=True):
        axes.annotate(
            name + (vertex["strength"] or ""),
            (depth[vertex.index], line[vertex.index]),
            (5, 0),
            textcoords="offset points",
            va="center",
        )
    axes.set(xlim=(-0.3, 1.35 * max(depth.max(), 6)), ylim=(len(order) - 0.5, -0.5))
    axes.set_axis_off()


@_draw.register
def _(result: results.Representation, axes: Axes) -> None:
    for family in dict.fromkeys(point["family"] for point in result.curve):
        points = [point for point in result.curve if point["family"] == family]
        axes.plot(
            [point["dimension"] for point in points],
            [point["cv_error"] for point in points],
            "o-",
            markersize=4,
            label=f"{family}: cross-validated error",
        )
    axes.plot(result.dimension, result.cv_error, "o", color=RED, markersize=11, fillstyle="none", label="chosen")
    axes.set(xlabel="cells" if result.family == "quantizer" else "dimensions kept", ylabel="error", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    twin, own = axes.twinx(), [point for point in result.curve if point["family"] == result.family]
    twin.plot(
        [point["dimension"] for point in own],
        [point["information"] for point in own],
        "--",
        color=GREY,
        label="information",
    )
    twin.set(ylabel="information (nats)", ylim=(0, None))
    twin.spines["right"].set_visible(True)
    axes.figure.legend(loc="outside upper center", ncols=3)


@_draw.register
def _(result: results.Shift, axes: Axes) -> None:
    _bars(
        axes,
        [one["column"] for one in result.columns],
        [one["divergence"] for one in result.columns],
        "divergence between the domains",
    )


@_draw.register
def _(result: results.Fisher, axes: Axes) -> None:
    axes.plot(
        [pair["fitted"] for pair in result.pairs],
        [pair["measured"] for pair in result.pairs],
        "o",
        color=BLUE,
        markersize=4,
    )
    axes.axline((0, 0), slope=1, color=GREY)
    axes.set(xlabel="squared step under the fitted information", ylabel="squared step measured")


@_draw.register
def _(result: results.Suspects, axes: Axes) -> None:
    names = [f"{one['row_id']}: {one['label']} → {one['likelier']}" for one in result.suspects]
    _bars(axes, names, [one["score"] for one in result.suspects], "lead of the likelier label in the neighbours' vote")


@_draw.register
def _(result: results.Sketch, axes: Axes) -> None:
    places, labels, edges = np.array(result.positions), np.array(result.labels), np.array(result.edges)
    cross, count = labels[edges[:, 0]] != labels[edges[:, 1]], len(result.classes)
    colours = np.array(
        [BLUE, "#e8a33d", "#3f9e6b", "#8c6bb1", "#4bb8c9", "#8c613c", "#e58fc0", "#9aa832"] + [GREY] * count
    )
    if count > 8:
        colours = matplotlib.colormaps["nipy_spectral"](np.linspace(0.03, 0.8, count))
    axes.figure.set_figheight(6)  # type: ignore[union-attr]
    axes.add_collection(LineCollection(list(places[edges[~cross]]), colors="#c5c9d0", linewidths=0.7, zorder=1))
    marked = LineCollection(
        list(places[edges[cross]]), colors=RED, linewidths=2.2 if cross.sum() < 200 else 1.2, zorder=3
    )
    axes.add_collection(marked)
    dots = [
        axes.scatter(
            places[labels == at, 0],
            places[labels == at, 1],
            s=14 if len(labels) < 800 else 6,
            color=colours[at],
            linewidths=0,
            zorder=2,
        )
        for at in range(count)
    ]
    shown = count if count <= 30 else 0
    axes.figure.legend(
        [marked, *dots[:shown]],
        ["cross edge", *_short(result.classes[:shown])],
        loc="outside lower center",
        ncols=min(10 if count > 8 else 4, shown + 1),
        markerscale=2,
    )
    axes.set_axis_off()
