"""Where a table starts among the first rows of a file, and whether it has a header."""

import itertools
import re
from collections import Counter
from typing import NamedTuple

from crossedge.errors import InputError, require

MISSING = ("", "NA", "N/A", "n/a", "na", "?", "NaN", "nan", "NAN", "NULL", "null", "#N/A", "<NA>")
_NUMBER = re.compile(r"[-+−]?[$€£]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?%?|[-+]?inf(inity)?", re.IGNORECASE)


class Layout(NamedTuple):
    header: list[str] | None
    width: int
    start: int  # the number of rows above the data, empty ones included
    titles: int  # the rows above the table that hold something


def filled(row: list[str]) -> int:
    """The row's length without its trailing empty cells."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)


def find_layout(head: list[list[str]], name: str, header: bool | None, skip: int | None) -> Layout:
    rows = [(at, [cell.strip() for cell in row]) for at, row in enumerate(head) if at >= (skip or 0) and filled(row)]
    require(rows, f"{name} has no rows; check the file.")
    body = [row for _, row in rows[len(rows) // 2 :]]
    width = Counter(map(len, body)).most_common(1)[0][0]
    width = min(width, max(filled(row) for _, row in rows if len(row) == width))  # separators may trail every row
    below = [row for _, row in rows[:0:-1]] or body  # from the bottom up, away from any title
    cells = [[row[at] for row in below if at < len(row) and row[at] not in MISSING] for at in range(width)]
    cells = [some[: max(1, len(body))] for some in cells]
    numeric = [
        at
        for at, some in enumerate(cells)
        if sum(bool(_NUMBER.fullmatch(cell)) for cell in some[:20]) > len(some[:20]) / 2
    ]

    def padded(row: list[str]) -> list[str]:
        """R leaves out the header's first cell, and NumPy puts a # before it."""
        row = row[1:] if row[0] == "#" and len(row) == width + 1 else row
        return ["", *row] if len(row) == width - 1 > 1 else row

    def count(row: list[str]) -> tuple[int, int]:
        """The words and the numbers that a row has in the numeric columns."""
        some = [row[at] for at in numeric if at < len(row) and row[at] not in MISSING]
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in some)
        return len(some) - numbers, numbers

    def weight(row: list[str]) -> int:
        """How many cells a row fills, or 0 if it can't be one of the table's."""
        row = padded(row)
        return sum(map(bool, row)) if filled(row) <= width <= len(row) else 0

    if skip is None:
        data = next(
            (at for at, (_, row) in enumerate(rows) if weight(row) > (width > 1) and count(row)[0] < count(row)[1]),
            None,
        )
        above = rows[: 1 + len(rows) // 2] if data is None else rows[:data]
        most = max((weight(row) for _, row in above), default=0)
        best = [at for at, (_, row) in enumerate(above) if weight(row) == most]
        best = [at for at in best if not count(padded(above[at][1]))[1]] or best  # a row with numbers is rather data
        if data is None or (
            header is not False and (most > width / 2 or (most and padded(above[best[-1]][1])[0] == ""))
        ):
            require(
                len(best) == 1 or width == 1 or data is None or not numeric or _just_above(best, data, rows),
                _ask(name, "has several rows that could be its header", "--skip ROWS"),
            )
            first = best[0] if data is None else best[-1]
        else:
            first = data
            while first and weight(rows[first - 1][1]) and count(rows[first - 1][1])[1]:  # data, though mostly missing
                first -= 1
    else:
        first = 0
    at, row = rows[first][0], padded(rows[first][1])
    if header is None:
        header = _is_header(row, [one for _, one in rows[first + 1 :]], numeric, count(row), name)
        lone = width == 2 and first == 1 and len(rows[0][1]) == 1 and all(cell.lstrip("-").isdigit() for cell in row)
        require(
            header or not lone,
            _ask(name, "may be one column with decimal commas, or two below a title", "--separator ';' or --skip 1"),
        )
    return Layout(row[:width] if header else None, width, at + header, first)


def _just_above(best: list[int], data: int, rows: list[tuple[int, list[str]]]) -> bool:
    """Whether an empty row parts the last candidate from the earlier ones, as it parts a title from its table."""
    return best[-1] == data - 1 and rows[best[-1]][0] - rows[best[-2]][0] > best[-1] - best[-2]


def _ask(name: str, doubt: str, option: str) -> str:
    return f"{name} {doubt}; settle it with {option}."


def _is_header(row: list[str], below: list[list[str]], numeric: list[int], counts: tuple[int, int], name: str) -> bool:
    words, numbers = counts
    if words >= numbers:
        return True
    # Columns are often named by rising numbers: 0, 1, 2, or years, or wavelengths.
    values = [float(row[at]) for at in numeric if at < len(row) and re.fullmatch(r"-?\d+(\.\d+)?", row[at])]
    rising = len(values) == numbers > 1 and all(a < b for a, b in itertools.pairwise(values))
    counting = rising and all(b - a == 1 for a, b in itertools.pairwise(values))
    texts = {at: {one[at] for one in below if at < len(one)} for at in range(len(row)) if at not in numeric}
    odd = words or any(
        row[at] not in seen and row[at] not in MISSING and len(seen) < len(below) / 4 for at, seen in texts.items()
    )
    fractions = any("." in cell for one in below[:20] for cell in one)
    unlike_data = fractions and not any("." in row[at] for at in numeric if at < len(row))
    if (rising and odd and (words or unlike_data)) or (
        counting and unlike_data and (values[0] in (0, 1) or numbers > 2)
    ):
        return True
    if odd or (counting and (numbers > 3 or (numbers == 3 and values[0] == 0))):
        raise InputError(_ask(name, "starts with a row that could be names or data", "--header or --no-header"))
    return False
