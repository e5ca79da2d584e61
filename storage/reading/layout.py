"""Where a file's table starts: which of its first rows are titles, names and units, and which are data."""

import itertools
import re
from collections import Counter
from typing import NamedTuple

from crossedge.errors import option, require
from crossedge.spelling import plain_text
from crossedge.storage.names import check_width, is_identifier
from crossedge.storage.reading import patterns
from crossedge.storage.reading.numbered_header import numbers_are_names
from crossedge.storage.reading.options import Reading, unclear
from crossedge.storage.reading.rows import Row, count_cells, filled, is_comment, is_value

_UNIT = re.compile(
    rf"{patterns.UNIT}|{patterns.LETTER_UNIT}|{patterns.CURRENCY}|[-–1]|[(\[].*[)\]]|.{{0,8}}[/%°µ²³].{{0,8}}"
    r"|(?i:deg.{0,6}|pct|percent|ppm|ppb|rpm|sec|count|volts?|mv|years?|days?|yr|mo|dy|hr|mn|units?|ts|rn|avg|smp|tot|max)"
)
_KEY_NAME = re.compile(r"(?i).*(time|date|name|sample|subject|key|trial|step).*|[nti]")


class Layout(NamedTuple):
    header: Row | None
    width: int
    trailing: int  # empty cells after those, in most rows
    start: int  # the number of rows above the data, empty ones included
    titles: int  # the rows above the header that hold something
    units: int  # the rows between the names and the data
    typed: list[int]  # the columns that mostly hold numbers or dates


class Head:
    """The first rows of a file, from which its layout is found."""

    def __init__(self, head: list[Row], name: str, options: Reading, row_names_likely: bool) -> None:
        self.name, self.options, self.row_names_likely = name, options, row_names_likely
        self.row_numbers = [at for at, row in enumerate(head) if at >= (options.skip or 0) and filled(row)]
        self.rows = rows = [[plain_text(cell) for cell in head[at]] for at in self.row_numbers]
        require(rows, f"{name} has no rows; check the file.")
        # The lower half is clear of any title.
        body = [row for row in rows[len(rows) // 2 :] if not row[0].startswith(("# ", "```"))] or rows
        width = Counter(map(len, body)).most_common(1)[0][0]
        self.width = min(width, max(filled(row) for row in rows if len(row) <= width))  # separators may trail every row
        self.trailing = width - self.width
        check_width(self.width)
        below = [row for row in rows[:0:-1] if len(row) >= self.width] or body
        self.typed = []
        for at in range(self.width):
            present = (row[at] for row in below if at < len(row) and not patterns.is_missing(row[at]))
            cells = list(itertools.islice(present, min(20, len(body))))
            if sum(map(is_value, cells)) > len(cells) / 2:
                self.typed.append(at)

    def layout(self) -> Layout:
        rows, options = self.rows, self.options
        data = self._first_data_row()
        headings = [] if options.header is False else self._headings(data)
        if not headings:
            first = 0 if options.skip is not None else data or 0
            while first and self._is_sparse_data(first - 1):
                first -= 1
            if options.header is not False and self._is_misfit_header(first - 1):
                first -= 1
            elif not (self._is_header(first) if options.header is None else options.header or options.header_rows):
                return Layout(None, self.width, self.trailing, self.row_numbers[first], first, 0, self.typed)
            headings = [first]
        top, names = self._names(headings)
        if len(headings) > 1 and headings[-1] + 1 < len(rows) and self._names_the_index(rows[headings[-1] + 1], names):
            headings.append(headings[-1] + 1)
            names = [own or name for own, name in zip(rows[headings[-1]], names, strict=False)]
        end = top + options.header_rows if options.header_rows else headings[-1] + 1
        while not options.header_rows and end < len(rows) and self._is_units(end):
            end += 1
        units = 0 if options.header_rows else end - headings[-1] - 1
        start = self.row_numbers[min(end, len(rows)) - 1] + 1
        return Layout(self._aligned(names, rows[end:]), self.width, self.trailing, start, top, units, self.typed)

    def _count(self, at: int) -> tuple[int, int]:
        return count_cells(self._padded(self.rows[at]), self.typed)

    def _padded(self, row: Row) -> Row:
        """NumPy puts a # before the header, and R leaves out its first cell."""
        if row[0] == "#" and len(row) == self.width + 1:
            return row[1:]
        return ["", *row] if len(row) == self.width - 1 > 1 else row

    def _fits(self, row: Row) -> bool:
        row = self._padded(row)
        return filled(row) <= self.width <= len(row)

    def _weight(self, row: Row) -> int:
        """How many cells a row fills, or 0 if it can't be one of the table's."""
        return sum(map(bool, self._padded(row))) if self._fits(row) else 0

    def _first_data_row(self) -> int | None:
        """The first row with more values than words where values belong. A full one is surer than a sparse one."""
        for minimum in self.width / 2, min(1, self.width - 1):
            for at, row in enumerate(self.rows):
                if self._weight(row) > minimum and not is_comment(row, self.width, self.typed):
                    words, values = self._count(at)
                    if words < values:
                        return at
        return None

    def _is_sparse_data(self, at: int) -> bool:
        row = self.rows[at]
        return self._fits(row) and self._count(at)[1] > 0 and not is_comment(row, self.width, self.typed)

    def _headings(self, data: int | None) -> list[int]:
        """The rows above the data that could name its columns."""
        rows, skipped = self.rows, self.options.skip is not None
        if data is None:  # with no values to go by, the first of the fullest rows
            first = 0 if skipped else max(range(1 + len(rows) // 2), key=lambda at: self._weight(rows[at]))
            return [first] if self.options.header or self._is_text_header(first) else []
        wide = [
            at
            for at in range(data)
            if (weight := self._weight(rows[at])) > self.width / 2
            or (weight and not self._padded(rows[at])[0])
            or (skipped and at == 0 and weight)
        ]
        commented = [at for at in wide if not re.search("[:=]", " ".join(rows[at]))]  # as NumPy writes its header
        commented = [at for at in commented if not self._is_units(at)] or commented
        wide = [at for at in wide if not rows[at][0].startswith("#")] or commented[-1:]
        # A row with numbers is probably data, and certainly data if it holds no words.
        wide = [at for at in wide if not self._count(at)[1]] or [at for at in wide if self._count(at)[0]][-1:]
        words, values = self._count(wide[0]) if wide else (1, 0)
        if (values or not words) and not (self.options.header or self._is_text_header(wide[0])):
            return []
        found = wide[:1]
        for at in wide[1:]:  # below a row of groups come names, even if they look like units
            is_names = (at == found[0] + 1 and self._spans(rows[at - 1])) or self._could_be_names(at)
            if is_names and self._count(at)[0] and not self._recurring(at):
                found.append(at)
        if not skipped:  # an empty row parts a title from its table
            while len(found) > 1 and self.row_numbers[found[-1]] - self.row_numbers[found[0]] > found[-1] - found[0]:
                found.pop(0)
        return found

    def _names(self, headings: list[int]) -> tuple[int, Row]:
        """The header's top row, and the names. A row of groups is joined to names that need it to be told apart."""
        rows, count = self.rows, self.options.header_rows
        if count:
            top, names = headings[0], rows[headings[0]]
            for at in range(top + 1, min(top + count, len(rows))):
                if self._spans(names) and not self._is_units(at):
                    names = self._joined(names, rows[at])
            return top, names
        top = headings[-1]
        names = rows[top]
        while top and self.row_numbers[top - 1] == self.row_numbers[top] - 1 and self._needs(names, rows[top - 1]):
            top, names = top - 1, self._joined(rows[top - 1], names)
        for at in headings:
            is_title = len(set(rows[at]) - {""}) < len(set(names) - {""}) and self.options.skip is None
            if at < top and self.width > 1 and not is_title and not self._spans(rows[at]):
                raise unclear(
                    f"{self.name} has several rows that could be its header",
                    f"{option('skip', self.row_numbers[top])} if the names are in row {self.row_numbers[top] + 1},"
                    f" or {option('header_rows', headings[-1] - at + 1)} if they are in row {self.row_numbers[at] + 1}"
                    " (1 if all the rows below it are data)",
                )
        return top, names

    def _could_be_names(self, at: int) -> bool:
        """Not units, and not marks such as "ND" or "<0.1" in a row of data."""
        cells = [self._padded(self.rows[at])[column] for column in self.typed]
        worded = [cell for cell in cells if re.search(r"[^\W\d]", cell)]
        return 2 * len(worded) > len(cells) and (len(set(worded)) > 1 or len(cells) == 1) and not self._is_units(at)

    def _names_the_index(self, row: Row, names: Row) -> bool:
        """Below a header of two rows, pandas gives the names of its index a row of their own."""
        return filled(row) < self.width and not any(names[: filled(row)]) and not self._count(self.rows.index(row))[1]

    def _is_misfit_header(self, at: int) -> bool:
        """Whether a row of words just above data without a header is its header after all, though short of names."""
        if at < 0 or self.row_numbers[at] + 1 < self.row_numbers[at + 1]:
            return False
        row = self.rows[at]
        names = [cell for cell in row if cell]
        if len(names) < 2 or row[0].startswith("#") or row[0].endswith(":") or any(map(is_value, names)):
            return False
        if not self._fits(row):
            doubt = f"Row {self.row_numbers[at] + 1} of {self.name} has {filled(row)} names for {self.width} columns"
            doubt += " (correct it, and look for unquoted decimal commas)"
            raise unclear(doubt, f"{option('skip', self.row_numbers[at + 1])} if it is a title")
        return True

    def _spans(self, row: Row) -> bool:
        """Whether a row names groups of columns, each once or over each of its columns."""
        cells = row[: self.width]
        if len(cells) < self.width or filled(cells) < 2 or cells[0].endswith(":") or cells[0].startswith("#"):
            return False
        return any(left and right in ("", left) for left, right in itertools.pairwise(cells))

    def _needs(self, names: Row, groups: Row) -> bool:
        given = [name for name in names if name]
        shared = any(group and name in ("", group) for group, name in zip(groups, names, strict=False))
        return self._spans(groups) and len(names) >= self.width and (shared or len(set(given)) < len(given))

    def _joined(self, groups: Row, names: Row) -> Row:
        spread = groups[:1]
        for cell in groups[1:]:
            spread.append(cell or spread[-1])
        pairs = itertools.zip_longest(spread, names, fillvalue="")
        return [name if name == group else f"{group} {name}".strip() for group, name in pairs]

    def _is_units(self, at: int) -> bool:
        row = self._padded(self.rows[at])
        cells = [cell for cell in row if cell and cell not in "-–"]
        units = sum(bool(_UNIT.fullmatch(cell)) for cell in cells)
        words, values = self._count(at)
        return self._fits(row) and words > values and 2 * units >= len(cells) > 0 and not self._recurring(at)

    def _recurring(self, at: int) -> int:
        """In how many text columns a row's cell is found again below, copies of the whole row apart."""
        row, typed = self.rows[at], set(self.typed)
        below = [other for other in self.rows[at + 1 :] if other != row and len(other) >= len(row)]
        words = [(column, cell) for column, cell in enumerate(row) if column not in typed and cell not in "-–"]
        return sum(any(other[column] == cell for other in below) for column, cell in words)

    def _is_text_header(self, at: int) -> bool:
        """Whether a row that its values leave in doubt is the header. Names are not found among the data."""
        row = self.rows[at]
        recurring, texts = self._recurring(at), len(row) - len(self.typed)
        if recurring == texts > 1:
            return False
        if recurring or row in self.rows[at + 1 :]:
            raise self._names_or_data()
        return True

    def _is_header(self, first: int) -> bool:
        """Whether the table's first row, which looks much like data, names the columns after all."""
        row, below = self._padded(self.rows[first]), self.rows[first + 1 :]
        words, numbers = self._count(first)
        if words >= numbers:
            return bool(words and not numbers) or self._is_text_header(first)
        for at in range(first + 1, min(first + 20, len(self.rows) - 1)):
            if self._count(at) == (len(self.typed), 0) and self._weight(self.rows[at]) == self.width > 1:
                doubt = f"{self.name} has numbers above a row that could be its header"
                raise unclear(doubt, f"{option('skip', self.row_numbers[at])} or {option('header', False)}")
        if (
            self.width == 2
            and first == 1
            and len(self.rows[0]) == 1
            and re.fullmatch(r"-?\d+,\d+(e-?\d+)?", ",".join(row))
        ):
            doubt = f"{self.name} may be one column with decimal commas, or two below a title"
            raise unclear(doubt, f"{option('separator', ';')} or {option('skip', 1)}")
        if (verdict := numbers_are_names(row, below, self.typed)) is None:
            raise self._names_or_data()
        return verdict

    def _names_or_data(self) -> Exception:
        doubt = f"{self.name} starts with a row that could be names or data"
        return unclear(doubt, f"{option('header', True)} or {option('header', False)}")

    def _aligned(self, names: Row, below: list[Row]) -> Row:
        """A name for each column. A header that is one cell short is R's, if the first column names the rows."""
        if names[0] == "#" and len(names) == self.width + 1:
            return names[1:]
        names = [names[0].removeprefix("# "), *names[1:]]
        if len(names) != self.width - 1:
            return (names + [""] * self.width)[: self.width]
        firsts, lasts = [row[0] for row in below], {row[-1] for row in below}
        row_names = (
            self.row_names_likely
            and len(set(firsts)) == len(firsts)
            and all(cell.isdigit() or not is_value(cell) for cell in firsts)
            and not (is_identifier(names[0]) or _KEY_NAME.fullmatch(names[0]) or len(lasts) == 1 < len(below))
        )
        if not (unnamed := self.options.unnamed or (row_names and "first")):
            doubt = f"The header of {self.name} has {len(names)} names for {self.width} columns"
            raise unclear(doubt, f"{option('unnamed', 'first')} or {option('unnamed', 'last')}, for the unnamed column")
        return ["", *names] if unnamed == "first" else [*names, ""]
