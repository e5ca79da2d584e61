"""What a single row of cells is: data, a comment, a footnote or a summary.

`typed` lists the columns that mostly hold values, which are numbers and dates.
"""

import re

from crossedge.spelling import plain_text
from crossedge.storage.reading import patterns

Row = list[str]

TOTAL = r"(?i:(grand |sub)?tota+l[se]?|sum(me|a)?|gesamt(summe|ergebnis)?|somme|итого|всего|合計|合计) ?:?"
_SUMMARY = re.compile(rf"{TOTAL}|(?i:average|mean|mittelwert|median|sd|sem?|st(d|d?ev)|min|max|count) ?:?")


def filled(row: Row) -> int:
    """The row's length without its trailing empty cells."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)


def is_value(cell: str) -> bool:
    return bool(patterns.is_number(cell) or patterns.is_date(cell))


def count_cells(row: Row, typed: list[int]) -> tuple[int, int]:
    """The words and the values that a row has where values belong."""
    cells = [cell for at in typed if at < len(row) and not patterns.is_missing(cell := plain_text(row[at]))]
    values = sum(map(is_value, cells))
    return len(cells) - values, values


def is_comment(row: Row, width: int, typed: list[int]) -> bool:
    """Whether a row is a comment or a code fence, as opposed to data that starts with #, such as a colour."""
    if not row[0].startswith(("#", "```")) or patterns.is_missing(row[0]):
        return False
    alone = filled(row) == 1 < width or bool(typed and not count_cells(row, typed)[1])
    return 0 in typed or len(row) < width or (alone and row[0].startswith(("# ", "##", "```")))


def is_footnote(row: Row, width: int, typed: list[int]) -> bool:
    """Whether one of the last rows is a remark, such as "Source: …", and not a record that misses its values."""
    cell = plain_text(row[0])
    is_phrase = not is_value(cell) and (": " in cell or cell.count(" ") > 3)
    return filled(row) == 1 < width and (is_phrase or (0 in typed and count_cells(row, [0])[0] > 0 and " " in cell))


def summary_column(row: Row) -> int | None:
    """Where a row says "Total", "Mean" or the like, at either end."""
    ends = [at for at, cell in enumerate(row) if cell.strip()] if len(row) > 1 else []
    return next((at for at in ends[:1] + ends[-1:] if _SUMMARY.fullmatch(row[at].strip())), None)
