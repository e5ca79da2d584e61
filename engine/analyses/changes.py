"""When did it change, and in which columns?"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, Unpack

import numpy as np

from crossedge.analyses.base import Question
from crossedge.analyses.differences import compared_columns, moved, named
from crossedge.analyses.sources import Checkpoints, TreeSource
from crossedge.display import plots
from crossedge.errors import counted, listed, option, require
from crossedge.options import CommonOptions, Record, Values, declare
from crossedge.prepare import Data, FeatureChooser, MemoryTable, Plan, PreparedData, make_plan
from crossedge.prepare.columns import as_levels
from crossedge.prepare.times import CALENDAR
from crossedge.results import Records, Result, pvalue_text
from crossedge.runtime import parallel
from crossedge.storage.names import TIMES

if TYPE_CHECKING:
    from crossedge.analyses.chronicle import Chronicle

MAX_TOLD = 3  # changes in a sentence
LONG_MEMORY, FEW_STRETCHES = 1.5, 25  # an inflation that is worth telling; and independent stretches of a column


@dataclass(frozen=True, kw_only=True)
class Changes(Result):
    """The result of `changes`."""

    headline, main_table = "count", "changes"
    essentials = ("changes", "periods_newest_first")

    count: int
    time: str | None  #: the column that orders the rows; without one, a time is a `row_id`
    points: list[int]  #: the position, in time order, of each new segment's first row
    changes: (
        Records  #: each with its `time`, its 95% `interval`, `pvalue`, `divergence`, `columns`, and `how` they moved
    )
    every: str | None  #: the periods' length; without one, the periods are the segments
    timeline: Records  #: each period's `divergence` from the reference, its `adjusted_pvalue` and its `columns`
    memory: dict[str, float]  #: for a column whose rows aren't independent, how many count as one
    heat: Record = field(repr=False)  #: each column's own divergence from the reference, between the `edges` in time

    def _when(self, time: object) -> str:
        return f"at row {time:,}" if not self.time else f"at {time}" if isinstance(time, str) else f"at {time:.12g}"

    def finding(self) -> str:
        order = f"order of {self.time!r}" if self.time else "the table's order"
        text = f"There is no evidence of a change{' in the columns used' if self.unused() else ''}, in {order}."
        if self.changes:
            # Divergences would rank them badly: any two stretches of an hour or a day may have no overlap.
            clearest = sorted(range(self.count), key=lambda at: self.changes[at]["pvalue"])[:MAX_TOLD]
            told = "; ".join(self._told(self.changes[at]) for at in sorted(clearest))
            verb, which = "is" if self.count == 1 else "are", ". The clearest are" if self.count > MAX_TOLD else ":"
            text = f"There {verb} {counted(self.count, 'change')} in {order}{which} {told}."
        if slow := [name for name, rows in self.memory.items() if rows > self.rows / FEW_STRETCHES]:
            verb = "wander or trend" if slow[1:] else "wanders or trends"
            text += f" {listed(slow, MAX_TOLD)} {verb} so slowly that a change of level there can't be told from drift."
        return f"{text} {self._of_periods()}".strip()

    def _told(self, change: Record) -> str:
        where = f"in {change['how']}" if change["columns"] else "in no one column"
        size = f"{change['divergence']:.3f}" if change["divergence"] >= 0.01 else "below 0.01"  # where it is rough
        return f"{self._when(change['time'])} (divergence {size}, {pvalue_text(change['pvalue'])}), {where}"

    def _of_periods(self) -> str:
        if not self.every or not (newest := self.newest()):
            return "No period has enough rows to be compared." if self.every else ""
        tested = [one for one in self.timeline if one["pvalue"] is not None]
        differing = sum(one["adjusted_pvalue"] <= 0.05 for one in tested)
        verb = "differ" if differing > 1 else "differs"
        text = f"Of {counted(len(tested), 'period')}, {differing or 'none'} {verb} from the reference"
        if newest is not self.timeline[-1]:
            why = "is in the reference" if self.timeline[-1]["is_reference"] else "has too few rows to be compared yet"
            return f"{text}. The newest, from {self.timeline[-1]['start']}, {why}."
        if newest["adjusted_pvalue"] > 0.05:
            return f"{text}{', but not the newest' * bool(differing)}."
        where = f", in {listed(newest['columns'], MAX_TOLD)}" if newest["columns"] else ""
        return f"{text}; the newest, from {newest['start']}, does by {newest['divergence']:.3f}{where}."

    def newest(self) -> Record | None:
        """The last period that could be compared with the reference."""
        return next((one for one in reversed(self.timeline) if one["pvalue"] is not None), None)

    def exceeds(self, limit: float) -> bool:
        """Whether the newest period differs from the reference, by a divergence above the limit; with 0, by any."""
        newest = None if self.timeline[-1]["is_reference"] else self.newest()
        return bool(newest and newest["adjusted_pvalue"] <= 0.05 and (not limit or newest["divergence"] > limit))

    def is_settled(self) -> bool:
        return bool(self.changes)

    def shown(self) -> Record:
        changes = [{name: value for name, value in one.items() if name != "columns"} for one in self.changes]
        kept = "start", "rows", "divergence", "adjusted_pvalue", "columns"
        latest = [{name: one[name] for name in kept} for one in reversed(self.timeline) if self.every]
        return super().shown() | {"points": None, "changes": changes, "timeline": None, "periods_newest_first": latest}

    def draw(self, axes: "plots.Axes") -> None:
        from crossedge.display.timeline import draw_timeline

        draw_timeline(axes, self.time, self.timeline, self.changes, self.heat)


@dataclass(frozen=True, kw_only=True)
class ChangesQuestion(Question[Changes]):
    result = Changes
    counts_units = False  # the order is the question, and its memory is measured along with the changes
    is_about_time: ClassVar[bool] = True

    every: str | None = declare(
        None, f"Also compare periods: {', '.join(CALENDAR)}, auto, or a number of rows.", "PERIOD"
    )
    reference: str | Values | None = declare(
        None, "Compare periods with the rows for which this holds.", "SQL", by_value=True, shown="the first period"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.every is not None:
            object.__setattr__(self, "every", every := self.every.strip().lower())
            fix = f"give {', '.join(CALENDAR)}, auto, or a number of rows"
            is_count = every.isdecimal() and 0 < int(every) < 2**62
            require(is_count or every in ("auto", *CALENDAR), f"{option('every')} is {every!r}; {fix}.")

    def plan(self, chooser: FeatureChooser) -> Plan:
        return make_plan(chooser, self, optional_labels=[str(self.reference)] if self.reference else [], layers=1)

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> Changes:
        from crossedge.analyses.chronicle import chronicle_of
        from crossedge.analyses.timeline import heat_map, periods, timeline

        chronicle = chronicle_of(data, trees, self.independent)
        rows, chosen = len(chronicle.series), self._chosen_rows(chronicle)
        positions, starts, every = periods(chronicle, self.every) if self.every else (None, None, None)
        changes = _changes(chronicle)
        points = [one["point"] for one in changes]
        firsts = np.array([0, *points]) if positions is None else positions
        reference = _first_period(firsts, rows) if chosen is None else chosen
        if chosen is not None and positions is None:  # the rows that follow the reference are a period too
            firsts = np.union1d(firsts, np.flatnonzero(chosen[:-1] & ~chosen[1:])[-1:] + 1)
        inflation = [max(one.values, one.nulls) for one in chronicle.series.inflations()]
        memory = {
            name: round(one, 1)
            for name, one in zip(compared_columns(data), inflation, strict=True)
            if one > LONG_MEMORY
        }
        fields = data.result_fields(trees.work, self._notes(data))
        fields |= {"rows": rows, "dropped_rows": data.dropped + len(data.ids) - rows}
        if memory:
            fields["units"] = (
                f"the rows' memory, by which up to {counted(round(max(memory.values())), 'row')} count as one"
            )
        return Changes(
            **fields,
            count=len(changes),
            time=data.plan.time,
            points=points,
            changes=Records(changes),
            every=every,
            timeline=Records(
                timeline(
                    chronicle,
                    firsts,
                    chronicle.times[firsts] if starts is None else starts,
                    reference,
                    changes,
                    checkpoints,
                )
            ),
            memory=memory,
            heat=heat_map(chronicle, positions, reference, [name for one in changes for name in one["columns"][:2]]),
        )

    def _notes(self, data: PreparedData) -> list[str]:
        dates = [name for name, why in data.plan.left_out.items() if why == TIMES and not self.time]
        return [
            f"The rows were taken in the table's order. Give {option('time', name)} for its own." for name in dates[:1]
        ]

    def _chosen_rows(self, chronicle: "Chronicle") -> np.ndarray | None:
        """Whether each row, in time order, is in the `reference`."""
        from crossedge.statistics.scan import MIN_ROWS

        if not self.reference:
            return None
        codes, names = as_levels(chronicle.data.labels[chronicle.data.plan.optional_labels[0]])
        truths = [name.lower() for name in names]
        cause = f"{option('reference')} gives {listed(names, 3)}, and not true or false"
        require(
            set(truths) <= {"true", "false", "0", "1"}, f"{cause}; give a condition, such as \"day < '2024-03-01'\"."
        )
        chosen = np.isin([*truths, ""], ["true", "1"])[codes[chronicle.series.rows]]
        held = f"{option('reference')} holds for {chosen.sum():,} of {len(chosen):,} rows"
        require(MIN_ROWS <= chosen.sum() <= len(chosen) - MIN_ROWS, f"{held}; leave at least {MIN_ROWS} on each side.")
        return chosen


def _first_period(starts: np.ndarray, rows: int) -> np.ndarray:
    """Its rows. A stub, as when a table begins on a month's last day, takes the next periods along."""
    from crossedge.statistics.scan import MIN_ROWS

    stops = np.append(starts[1:], rows)
    return np.arange(rows) < stops[stops.searchsorted(max(MIN_ROWS, min(100, np.median(stops - starts) / 4)))]


def _changes(chronicle: "Chronicle") -> list[Record]:
    from crossedge.heldout.boundary import locate
    from crossedge.statistics.onsets import find_onsets
    from crossedge.statistics.scan import MIN_ROWS
    from crossedge.statistics.segments import Change, find_changes

    series, seed, names = chronicle.series, chronicle.data.plan.seed, list(compared_columns(chronicle.data))

    def describe(change: Change) -> tuple[list[float], Record]:
        part = telling = replace(series, graphs=()).take(change.around)
        # A column that drifts tells early rows from late ones wherever the cut is.
        if part.most_inflation() > LONG_MEMORY and (first := moved(chronicle.moved(part.parted(change.cut.position)))):
            telling = part.only([names.index(one["column"]) for one in first], change.cut.position)
        cut, divergence = locate(telling, change.cut, seed)
        columns, positions = chronicle.moved(part.parted(cut.position)), change.around.take(cut, mode="clip")
        time, *interval = chronicle.written(chronicle.times[positions])
        record = {"time": time, "interval": interval, "point": int(positions[0]), "pvalue": change.pvalue}
        record |= {
            "divergence": divergence,
            "columns": [one["column"] for one in moved(columns)],
            "how": named(columns),
        }
        return [*positions[1:], max(MIN_ROWS, telling.most_inflation() if telling is not part else 0)], record

    records: list[Record] = []
    for (low, high, reach), new in parallel(describe, find_changes(series, seed), "Dating changes"):
        # Where an episode was taken out, the rows on its two sides meet, and a change there is one of its ends again.
        alike = [one for one in records if low <= one["point"] <= high and set(new["columns"][:1]) <= {*one["columns"]}]
        if not alike and all(abs(one["point"] - new["point"]) >= reach for one in records):
            records.append(new)
    for onset in find_onsets(series):
        chronicle.add_onset(records, onset)
    return sorted(records, key=lambda one: one["point"])


def changes(
    X: Data, *, every: str | int | None = None, reference: Data | None = None, **common: Unpack[CommonOptions]
) -> Changes:
    """Find the times at which the rows' distribution changed, in order of `time` or else in their own.

    The chance of any false change is 5%. With `every`, each period is also compared with the first, or with the rows
    of the `reference`, which is a SQL condition or an array of booleans.

    >>> X = np.random.default_rng(0).normal(size=(600, 3))
    >>> X[400:, 1] += 4
    >>> found = changes(X)
    >>> found.points, found.changes[0]["columns"]
    ([400], ['x1'])
    """
    return ChangesQuestion.of(common, every=every, reference=reference).ask(MemoryTable(X))
