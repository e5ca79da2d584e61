"""Reading a text column as the numbers or times that it spells."""

import re
from datetime import UTC, datetime

import numpy as np

from crossedge.errors import InputError, option
from crossedge.prepare.columns import Levels
from crossedge.spelling import SPREADSHEET_ERROR
from crossedge.storage.reading import patterns

_is_plain_number = re.compile(patterns.PLAIN_NUMBER).fullmatch
_DURATION = re.compile(r"(?:(-?\d+) days?, )?(\d+):(\d\d):([\d.]+)")


def as_numbers(name: str, column: Levels, ids: np.ndarray, are_times: bool = False) -> np.ndarray:
    """Times count in days. A spreadsheet error becomes NaN; any other text raises an error that names a bad cell."""
    values = np.array([*map(_days if are_times else _number, column.names), np.nan])
    unread = np.flatnonzero(np.isnan(values[:-1]))
    words = [at for at in unread if not re.fullmatch(SPREADSHEET_ERROR, column.names[at])]
    if words and len(rows := np.flatnonzero(np.isin(column.codes, words))):
        oddest = rows[np.isin(column.codes[rows], [at for at in words if not patterns.is_number(column.names[at])])]
        row, kind = oddest[0] if len(oddest) else rows[0], "holds times" if are_times else "is numeric"
        cause = f"Column {name!r} {kind}, but {row_name(ids[row])} holds {column.names[column.codes[row]]!r}"
        raise InputError(f"{cause}; correct it, or leave the column out with {option('exclude')}.")
    return values[column.codes]


def _number(text: str) -> float:
    return float(text) if _is_plain_number(text) else np.nan


def _days(text: str) -> float:
    """A duration, a time of day, or the time since 1970."""
    if found := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = (float(part or 0) for part in found.groups())
        return days + (3600 * hours + 60 * minutes + seconds) / 86400
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return np.nan
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() / 86400


def row_name(row: int) -> str:
    return f"row {row + 1} (row_id {row})" if row >= 0 else f"row {-row} of the second table"
