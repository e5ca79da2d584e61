"""Whether a first row of numbers or dates names the columns, as 0, 1, 2 or years or wavelengths do."""

import itertools
import re

from crossedge.storage.reading import patterns
from crossedge.storage.reading.rows import Row, count_cells

_SUBJECT_WORD = re.compile(
    r"(?i)(id|name|country|state|region|city|gene|sample|subject|patient|item|product|store|group)s?"
)
_ROWS = 20  # that the first is compared with


def numbers_are_names(row: Row, below: list[Row], typed: list[int]) -> bool | None:
    """True for a header, False for data, and None if the row could be either."""
    if not below:
        return False
    kinds, kinds_below = _kinds(row, typed), [_kinds(one, typed) for one in below[:_ROWS]]
    # The kinds of value that the row has, if no column has that kind again.
    stands_out = all(one.get(at) != kind for one in kinds_below for at, kind in kinds.items())
    own = set(kinds.values()) if stands_out else set()
    steps, steps_below = _steps(row, typed), [_steps(one, typed) for one in below[:_ROWS]]
    numbers = [row[at] for at in kinds]
    is_even = len(steps) > 1 and len(set(steps)) == 1 and steps not in steps_below
    counts_from_0 = numbers == list(map(str, range(len(numbers))))
    if (
        (own and not own & {"whole", "fraction"} and len(below) > 1 and len(set(numbers)) == len(numbers))
        or (counts_from_0 and not row[0] and all(one[0] for one in below))  # as pandas writes an index and 0, 1, …
        or (len(steps) >= (7 if is_even else 20) and not any(steps_below))
    ):
        return True
    words, odd = count_cells(row, typed)[0], _has_odd_text(row, below, typed)
    among_fractions = "fraction" not in kinds.values() and any("fraction" in one.values() for one in kinds_below)
    counting = set(steps) == {1}
    if steps and (words or (among_fractions and (odd or (counting and (numbers[0] in ("0", "1") or len(steps) > 1))))):
        return True
    if len(steps) >= 7 and not any(steps_below):
        return None
    if words or odd or (is_even and (len(steps) > 2 or counts_from_0)) or (own and len(steps) > 1 and len(below) > 5):
        return None
    return False


def _kinds(row: Row, typed: list[int]) -> dict[int, str]:
    """For each of a row's values: "date", "year", "whole", "fraction", or its unit."""
    kinds = {}
    for at in typed:
        cell = row[at] if at < len(row) else ""
        if number := patterns.is_number(cell):
            is_year = re.fullmatch(r"(19|20)\d\d", cell)
            plain = "year" if is_year else "whole" if number["digits"].isdigit() else "fraction"
            kinds[at] = number["before"] or number["after"] or plain
        elif patterns.is_date(cell):
            kinds[at] = "date"
    return kinds


def _steps(row: Row, typed: list[int]) -> list[float]:
    """The differences between a row's numbers, if they all rise or all fall."""
    cells = (row[at] for at in typed if at < len(row))
    values = [float(cell.replace(",", ".")) for cell in cells if re.fullmatch(r"-?\d+([.,]\d+)?", cell)]
    steps = [after - before for before, after in itertools.pairwise(values)]
    return steps if min(steps, default=0) > 0 or max(steps, default=0) < 0 else []


def _has_odd_text(row: Row, below: list[Row], typed: list[int]) -> bool:
    """Whether a text cell is found nowhere below, in a column of few labels or under a word that names a column."""
    for at in set(range(len(row))) - set(typed):
        seen = {one[at] for one in below if at < len(one)}
        is_new = row[at] not in seen and not patterns.is_missing(row[at])
        if is_new and (len(seen) < len(below) / 4 or _SUBJECT_WORD.fullmatch(row[at])):
            return True
    return False
