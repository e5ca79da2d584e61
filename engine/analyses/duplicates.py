"""Which rows are copies of others, in one table or from one table in another?"""

from dataclasses import dataclass
from typing import Unpack

import numpy as np

from crossedge.analyses.base import Question, show_option
from crossedge.analyses.sources import Checkpoints, TreeSource
from crossedge.display import plots
from crossedge.errors import counted
from crossedge.options import CommonOptions, Names, Record, Values, declare
from crossedge.prepare import MISSING, Column, Data, FeatureChooser, Plan, PreparedData, make_plan, pooling
from crossedge.prepare.columns import as_levels, value_at
from crossedge.results import Records, Result
from crossedge.statistics import copies
from crossedge.storage.names import unused
from crossedge.trees.tree import Tree

MAX_GROUPS = 1000  # that are listed
WIDE, CLOSE = 32, 1 / 3  # in so many columns, an edge of this share of the median length leads to a near copy


@dataclass(frozen=True, kw_only=True)
class Duplicates(Result):
    """The result of `duplicates`."""

    headline, main_table = "count", "pairs"
    essentials = ("pairs",)

    count: int  #: rows that copy an earlier one; of two tables, rows of the second that copy one of the first
    exact: int  #: those of them that are equal in every feature
    conflicts: int | None  #: those of them whose label differs; None without a label
    within: float  #: rows this close in the tree were taken as copies
    by_chance: bool  #: whether some may be equal or close without being copies, as in coarse or crowded data
    tables: dict[str, int]  #: the rows of each of two tables
    pairs: Records  #: each of those rows with the one that it copies, their `group` and their distance
    groups: Records  #: the largest sets of copies, each with its first row and its size

    def finding(self) -> str:
        (first, _), (second, rows) = self.tables.items() if self.tables else [("", 0), ("", self.rows)]
        own, other = (f" of {second!r}", f"one of {first!r}") if self.tables else ("", "another")
        if not self.count:
            return f"No row{own} equals {other}, or is close enough to stand out as a near copy."
        text = f"{self.count:,} of the {counted(rows, 'row')}{own} {'copy' if self.count > 1 else 'copies'} {other}: "
        text += f"{self.exact:,} exactly, and {self.count - self.exact:,} nearly."
        text += f" The label differs in {self.conflicts:,} of them." if self.conflicts else ""
        return text + (" In this table, rows can be that alike by chance." if self.by_chance else "")

    def draw(self, axes: "plots.Axes") -> None:
        axes.hist([pair["distance"] for pair in self.pairs], bins=40, color=plots.BLUE)
        axes.set(xlabel="distance to the row that is copied", ylabel="rows")
        axes.locator_params("y", integer=True)


@dataclass(frozen=True, kw_only=True)
class DuplicatesQuestion(Question[Duplicates]):
    result = Duplicates
    counts_units = False

    label: str | Values | None = declare(None, "A column in which copies should agree.", "COL", by_value=True)
    within: float | None = declare(
        None, "Take rows this close as copies; 0 for exact ones alone.", "DISTANCE", shown="found from the tree"
    )
    show: Names | None = show_option()

    def plan(self, chooser: FeatureChooser) -> Plan:
        labels = [str(self.label)] if self.label else []
        return make_plan(chooser, self, optional_labels=labels, layers=1, min_rows=2, show=self.show)

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> Duplicates:
        tree, columns = trees.tree(data), data.measured()
        reach, by_chance = self._reach(tree, columns)
        sets = copies.joined(tree, reach)[tree.point]
        rows, is_second = np.arange(len(sets)), data.ids < 0
        # A row copies the first that equals it, or else the first of its set. Of two tables, the first's come first.
        equal, near = tree.first_rows[tree.point], np.unique(sets, return_index=True)[1][sets]
        original = np.where((equal != rows) & ~is_second[equal], equal, near)
        found = np.flatnonzero(is_second & ~is_second[original] if data.sides else original != rows)
        sizes = np.bincount(near)
        firsts = np.unique(near[found])
        firsts = firsts[np.argsort(-sizes[firsts], kind="stable")]
        number = np.zeros(len(rows), np.int64)
        number[firsts] = np.arange(len(firsts))
        found = found[np.argsort(number[near[found]], kind="stable")]
        label = next(iter(data.labels.values()), None)
        exact = int(np.sum(tree.point[found] == tree.point[original[found]]))
        pairs = _pairs(data, found, original[found], number[near[found]], label)
        # Equal rows and close ones come about by chance in different ways, and the commoner kind speaks for both.
        by_chance = copies.repeat_by_chance(tree, columns) if 2 * exact > len(found) else by_chance and len(found) > 0
        sides = [int(np.sum(~is_second)), int(np.sum(is_second))]
        return Duplicates(
            **data.result_fields(trees.work),
            count=len(found),
            exact=exact,
            conflicts=None if label is None else sum(pair["conflict"] for pair in pairs),
            within=reach**0.5,
            by_chance=by_chance,
            tables=dict(zip(data.sides, sides, strict=False)),
            pairs=pairs,
            groups=Records(
                data.identify(row, group=at, rows=int(sizes[row])) for at, row in enumerate(firsts[:MAX_GROUPS])
            ),
        )

    def _reach(self, tree: Tree, columns: list[np.ndarray]) -> tuple[float, bool]:
        """The squared length of the longest edge to a copy, and whether chance may put rows as close."""
        if self.within is not None:
            return self.within**2, False
        found, squares = copies.near_copies(tree, columns, by_chance=0.2), np.sort(tree.squares)
        reach, is_sure = (found.reach, found.are_sure) if found else (0.0, True)
        if len(columns) >= WIDE and len(squares) >= 20 and np.divide(*np.quantile(squares, [0.25, 0.75])) >= 0.5:
            # Edits of all sizes, as of texts, make no heap. But here all ordinary neighbours are about as far.
            reach = max(reach, float(squares[len(squares) // 2]) * CLOSE**2)
        return reach, not is_sure


def _pairs(
    data: PreparedData, rows: np.ndarray, copied: np.ndarray, groups: np.ndarray, label: Column | None
) -> Records:
    distances = np.linalg.norm(data.points[rows].astype(np.float64) - data.points[copied], axis=1)
    codes, records = None if label is None else as_levels(label).codes, Records()
    for row, other, group, distance in zip(rows, copied, groups.tolist(), distances.tolist(), strict=True):
        fields: Record = {"copy_of": int(data.ids[other]), "group": group, "distance": distance}
        if label is not None and codes is not None:
            fields |= {"label": value_at(label, row), "copied_label": value_at(label, other)}
            fields["conflict"] = bool(codes[row] != codes[other] and MISSING not in (codes[row], codes[other]))
        records.append(record := data.identify(row, **fields))
        for name, column in data.shown.items():
            record[unused(f"copied_{name}", record)] = value_at(column, other)
    return records


def duplicates(
    a: Data,
    b: Data | None = None,
    *,
    label: Data | None = None,
    within: float | None = None,
    show: Names | None = None,
    **common: Unpack[CommonOptions],
) -> Duplicates:
    """The exact and near copies among a table's rows; or the rows of `b` that copy a row of `a`.

    >>> X = np.random.default_rng(0).normal(size=(300, 8))
    >>> [pair["copy_of"] for pair in duplicates(X[:200], X[198:] + 0.01).pairs]
    [198, 199]
    """
    return DuplicatesQuestion.of(common, label=label, within=within, show=show).ask(pooling.one_or_two(a, b))
