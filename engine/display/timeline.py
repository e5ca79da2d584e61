"""The picture of `changes`: the periods' divergences above, and a heat map of the columns below."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from crossedge.display import plots

Row = Mapping[str, Any]


def _placed(times: Sequence[Any]) -> np.ndarray:
    """Where written times lie on an axis. Dates have a hyphen after the year, and durations are drawn in hours."""
    if not len(times) or not isinstance(times[0], str):
        return np.array(times, np.float64)
    if times[0][4] == "-":
        return np.array(times, "M8[us]")
    clocks = [one.rpartition(" ") for one in times]
    hours = [np.array(clock.split(":"), float) @ [1, 1 / 60, 1 / 3600] for _, _, clock in clocks]
    return np.add(hours, [24 * int(days.split()[0]) if days else 0 for days, _, _ in clocks])


def draw_timeline(
    axes: "plots.Axes", time: str | None, periods: Sequence[Row], changes: Sequence[Row], heat: Row
) -> None:
    from matplotlib import dates
    from matplotlib.colors import PowerNorm

    figure, names, edges = axes.figure, heat["columns"], _placed(heat["edges"])
    plots.set_height(axes, 3.2 + 0.17 * len(names))
    axes.remove()
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[2.2, 0.3 + 0.17 * len(names)])
    starts = _placed([one["start"] for one in periods])
    ends = np.append(starts[1:], edges[-1])
    if ends[-1] - starts[-1] < (least := np.diff(starts, append=ends[-1]).max() / 4) and len(periods) > 8:
        ends[-1] = edges[-1] = starts[-1] + least  # so that a period of one moment shows
    tested = [one["adjusted_pvalue"] for one in periods]
    heights = np.array([one["divergence"] or 0 for one in periods])
    highest = max(0.05, heights.max()) * 1.08
    for label, colour, height, chosen in (
        ("reference", "#dfe9f5", np.full(len(periods), highest), [one["is_reference"] for one in periods]),
        ("differs from it", plots.BLUE, heights, [one is not None and one <= 0.05 for one in tested]),
        ("no evidence", "#b9bec6", heights, [one is not None and one > 0.05 for one in tested]),
    ):
        if any(chosen):
            top.bar(starts[chosen], height[chosen], (ends - starts)[chosen], align="edge", color=colour, label=label)
    for at, change in enumerate(changes):
        when, low, high = _placed([change["time"], *change["interval"]])
        top.axvspan(low, high, color=plots.RED, alpha=0.15, lw=0)
        top.axvline(when, color=plots.RED, lw=0.9, label=None if at else "change")
    top.set(ylabel="divergence", ylim=(0, highest), xlim=(min(starts[0], edges[0]), edges[-1]))
    figure.legend(loc="outside upper center", ncols=4)
    scale = PowerNorm(0.6, 0, max(0.2, np.max(heat["values"])))
    mesh = bottom.pcolormesh(edges, np.arange(len(names) + 1) - 0.5, heat["values"], cmap="Blues", norm=scale)
    bottom.set_yticks(range(len(names)), plots.shortened(names), fontsize=8)
    bottom.set(ylim=(len(names) - 0.5, -0.5), xlabel=time or "row")
    figure.colorbar(mesh, ax=bottom, label="the column alone", aspect=max(6, len(names)), pad=0.01)
    if edges.dtype.kind == "M":
        bottom.xaxis.set_major_formatter(dates.ConciseDateFormatter(bottom.xaxis.get_major_locator()))
