"""The `time` of each row: its order, its calendar periods, how it is written, and the columns that only restate it."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Literal

import numpy as np

from crossedge.prepare.columns import Column, Levels, as_values

TimeKind = Literal["numbers", "dates", "durations"]  # the last two count in days
CALENDAR = {
    "hour": ("h", 1),
    "day": ("D", 1),
    "week": ("D", 7),
    "month": ("M", 1),
    "quarter": ("M", 3),
    "year": ("Y", 1),
}
MICROSECONDS = 86_400_000_000  # in a day
MANY_VALUES = 20  # a column that rises through fewer, such as a version, may be what changed

is_named_like_a_clock = re.compile(
    r"(?i)t|.*(time|date|stamp|year|quarter|month|week|day|hour|minute|second|period|step|frame|epoch).*"
).fullmatch
_NAMES_A_PART = re.compile(rf"(?i)(?<![a-z])({'|'.join(CALENDAR)}|date|weekday|yr|hr|mon|doy|dow)(?![a-z])").search


def as_dates(days: np.ndarray) -> np.ndarray:
    """To the hundredth of a millisecond, which a number of days since 1970 holds exactly."""
    return (np.round(days * (MICROSECONDS // 10)).astype(np.int64) * 10).astype("M8[us]")


def written(values: np.ndarray, kind: TimeKind) -> list[str | float]:
    """Numbers as they are, and dates as ISO text without any trailing zeros that all of them have."""
    if kind != "dates":
        return values.tolist() if kind == "numbers" else [str(timedelta(float(one))) for one in values]
    dates = as_dates(values)
    unit = next(unit for unit in ("D", "s", "ms", "us") if np.all(dates.astype(f"M8[{unit}]") == dates))
    return [str(one).replace("T", " ") for one in dates.astype(f"M8[{unit}]")]


def period_starts(days: np.ndarray, every: str) -> np.ndarray:
    """The start of the calendar period that holds each time. A week starts on Monday."""
    unit, length = CALENDAR[every]
    offset = 3 * (every == "week")  # 1970 began on a Thursday
    counts = as_dates(days).astype(f"M8[{unit}]").astype(np.int64)
    return (counts - (counts + offset) % length).astype(f"M8[{unit}]").astype("M8[us]").astype(np.int64) / MICROSECONDS


def clocks(columns: Mapping[str, Column], times: np.ndarray | None, kind: TimeKind) -> list[str]:
    """The columns that would change whatever happens: parts of the date, counters and running totals."""
    rows = len(as_values(next(iter(columns.values()))))
    order = np.arange(rows) if times is None else np.argsort(times, kind="stable")[: np.count_nonzero(times == times)]
    moves_on = np.ones(rows - 1, bool) if times is None else np.diff(times[order]) != 0
    some = order[:: rows // 500 + 1]
    cycles = [] if times is None or kind != "dates" else [(times[some] // 1, 7), ((times[some] * 24 + 1e-6) // 1, 24)]

    def is_clock(name: str, column: Column) -> bool:
        values, is_named = as_values(column), _NAMES_A_PART(name)
        coarse = np.diff(own := values[some].astype(np.float64))
        for ticks, length in cycles:  # such as the weekday, under any name
            if np.count_nonzero(coarse) > 3 and np.ptp(ticks) > 3 * length:
                phases = ticks % length
                if len(np.unique(own + 1j * phases)) == len(np.unique(phases)) < len(some) / 3:
                    return True
        if not is_named and isinstance(column, Levels):  # a counter in text: many levels, of which none comes back
            turns = np.diff(values[order]) != 0
            is_possible = MANY_VALUES < turns.sum() < len(column.names) and not turns[~moves_on].any()
            return bool(is_possible and turns.sum() == len(np.unique(values[order])) - 1)
        if not is_named and np.any(coarse < 0) and np.any(coarse > 0):
            return False
        steps = np.diff(values[order].astype(np.float64))
        rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
        if np.any(np.abs(steps[~moves_on]) > 0) or not rises + falls:
            return False
        if is_named and (rises + falls > 2 or name.lower() in CALENDAR):
            # A part of a date starts again now and then, and named months are in no order.
            return bool(falls <= rises / 3 or (isinstance(column, Levels) and rises + falls < rows / 4))
        return bool(not min(rises, falls) and rises + falls > MANY_VALUES)

    return [name for name, column in columns.items() if len(order) > 1 and is_clock(name, column)]
