"""The drift page's picture of some columns in each of two tables."""

from dataclasses import dataclass

import numpy as np

from crossedge.analyses.base import Question
from crossedge.analyses.differences import compared_columns
from crossedge.analyses.sources import Checkpoints, TreeSource
from crossedge.display import plots
from crossedge.options import REQUIRED, Names, Record, declare
from crossedge.prepare import Column, FeatureChooser, Levels, Plan, PreparedData, make_plan
from crossedge.prepare.columns import as_levels, missing
from crossedge.results import Result
from crossedge.storage.names import SIDE

BINS, MAX_LEVELS, ACROSS = 24, 8, 3


@dataclass(frozen=True, kw_only=True)
class Profiles(Result):
    """Each column's shares of rows, by level or by bin, in both tables."""

    tables: list[str]
    profiles: list[Record]

    def finding(self) -> str:
        return "Each panel shows a column's shares of rows in both tables. The end bins hold all that lies beyond."

    def draw(self, axes: "plots.Axes") -> None:
        from matplotlib.ticker import PercentFormatter

        figure, lines = axes.figure, -(-len(self.profiles) // ACROSS)
        plots.set_height(axes, 0.5 + 1.9 * lines)
        axes.remove()
        for at, profile in enumerate(self.profiles):
            panel = figure.add_subplot(lines, ACROSS, at + 1)
            for side, (shares, colour) in enumerate(zip(profile["shares"], (plots.BLUE, plots.RED), strict=True)):
                if names := profile.get("levels"):
                    panel.barh(np.arange(len(names)) + 0.4 * side - 0.2, shares, 0.4, color=colour, alpha=0.6)
                    panel.set_yticks(range(len(names)), [name[:14] for name in names])
                    panel.set_ylim(len(names) - 0.5, -0.5)
                else:
                    panel.stairs(shares, profile["edges"], color=colour, fill=True, alpha=0.45)
            (panel.xaxis if names else panel.yaxis).set_major_formatter(PercentFormatter(1, 0))
            panel.locator_params("x", nbins=4)
            nulls = "\nnulls: {:.0%} → {:.0%}".format(*profile["nulls"]) if max(profile["nulls"]) > 0.005 else ""
            panel.set_title(plots.shortened([profile["column"]])[0] + nulls, fontsize=9)
        drawn = [panel.patches[0], panel.patches[-1]]
        figure.legend(drawn, plots.shortened(self.tables), loc="outside upper center", ncols=2)


@dataclass(frozen=True, kw_only=True)
class ProfilesQuestion(Question[Profiles]):
    result = Profiles
    counts_units = False

    drawn: Names = declare(REQUIRED, "The features to draw.", "COLS")

    def plan(self, chooser: FeatureChooser) -> Plan:
        return make_plan(chooser, self, [SIDE])

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> Profiles:
        columns, (side, tables) = data.columns | compared_columns(data), data.classes()
        names = [name for name in map(str, np.atleast_1d(self.drawn)) if name in columns]
        profiles = [{"column": name} | _profile(columns[name], side) for name in names]
        return Profiles(**data.result_fields("reused"), tables=tables, profiles=profiles)


def _profile(column: Column, side: np.ndarray) -> Record:
    gaps, sizes = missing(column), np.bincount(side)[:, None]
    profile: Record = {"nulls": [float(gaps[side == at].mean()) for at in (0, 1)]}
    if isinstance(column, Levels) or len(np.unique(column[~gaps])) <= MAX_LEVELS:
        codes, names = as_levels(column)
        shares = np.array([np.bincount(codes[~gaps & (side == at)], minlength=len(names)) for at in (0, 1)]) / sizes
        kept = np.sort(np.argsort(-np.abs(shares[1] - shares[0]), kind="stable")[:MAX_LEVELS])  # those that moved most
        return profile | {"levels": [names[at] for at in kept] or [""], "shares": shares[:, kept].tolist()}
    own = [column[~gaps & (side == at)] for at in (0, 1)]
    ends = np.array([np.quantile(values, [0.01, 0.99]) for values in own if len(values)])
    edges = np.histogram_bin_edges(ends, BINS)
    counts = np.array([np.histogram(values.clip(edges[0], edges[-1]), edges)[0] for values in own])
    return profile | {"edges": edges.tolist(), "shares": (counts / sizes).tolist()}
