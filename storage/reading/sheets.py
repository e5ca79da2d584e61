"""Spreadsheets: choosing the sheet, and reading its cells as they are shown."""

import re
import zipfile
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from crossedge.errors import InputError, find_name, listed, option, require
from crossedge.runtime import log
from crossedge.storage.reading import patterns
from crossedge.storage.reading.grid import Grid
from crossedge.storage.reading.options import Reading, unclear
from crossedge.storage.reading.source import Source


class Spreadsheet(Grid):
    def __init__(self, source: Source, options: Reading) -> None:
        super().__init__(source)
        try:
            with source.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
                name = find_name(options.sheet, book.sheet_names, "sheet") if options.sheet else self._data_sheet(book)
                self._cells = self._read(book, name)
        except CalamineError as error:
            cause = f"{source.name} can't be read as a spreadsheet ({error})"
            raise InputError(f"{cause}; save it again, or as CSV.") from error
        self.understood["sheet"] = name
        self._find_layout(([_shown(cell) for cell in row] for row in self._cells), options)

    def _data_sheet(self, book: CalamineWorkbook) -> str:
        """The only sheet that holds anything, or the only one with numbers, if the others are shorter."""
        visible = [one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
        if len(visible) < 2:
            return (visible or book.sheet_names)[0]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in visible]
        used = [sheet for sheet in sheets if sheet.height] or sheets[:1]
        numeric = [sheet for sheet in used if _has_numbers(sheet.to_python(nrows=50))]
        largest = max(used, key=lambda sheet: sheet.height * sheet.width)
        if len(used) > 1:
            if numeric != [largest]:
                names = listed([sheet.name for sheet in used])
                raise unclear(f"{self.source.name} has the sheets {names}", option("sheet"))
            log.warning(
                "Read the sheet %r of %s, the only one with a table of numbers.", largest.name, self.source.name
            )
        return largest.name

    def _read(self, book: CalamineWorkbook, name: str) -> list[list[Any]]:
        """The rows, numbered as on the sheet. A merged cell's value stands in each of its cells."""
        knows_merges = self.source.ending != ".ods"
        if not knows_merges:
            with zipfile.ZipFile(self.source.path) as archive:
                merged = re.search(rb'number-rows-spanned="(?!1")', archive.read("content.xml"))
                require(not merged, f"{self.source.name} has cells merged across rows; save it as .xlsx to show them.")
        sheet = book.get_sheet_by_name(name, load_merged_cells=knows_merges)
        first_row, first_column = sheet.start or (0, 0)
        rows: list[list[Any]] = [[]] * first_row + sheet.to_python(preserve_errors=True)
        for (top, left), (bottom, right) in sheet.merged_cell_ranges if knows_merges else []:
            left, right = left - first_column, min(right - first_column + 1, sheet.width)
            if first_row <= top < len(rows) and 0 <= left < right:
                is_title = right - left > 1 and sum(cell != "" for cell in rows[top]) == 1
                for row in [] if is_title else rows[top : bottom + 1]:
                    row[left:right] = [rows[top][left]] * (right - left)
        return rows

    def _raw_blocks(self) -> Iterator[pa.Table]:
        rows, width = self._cells[self.layout.start :], self.layout.width
        columns = []
        for cells in list(zip(*rows, strict=True))[:width]:
            kinds = {type(cell) for cell in cells if cell != ""}
            if kinds and kinds <= {int, float} and not self._is_whole(cells):
                columns.append(pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64()))
            else:
                columns.append(pa.array([_shown(cell) or None for cell in cells], pa.string()))
                self.decimal = self.decimal or (None if self._is_whole(cells) else ".")
        if rows:
            yield pa.table(columns, self.names)

    @staticmethod
    def _is_whole(cells: tuple[Any, ...]) -> bool:
        return all(cell.is_integer() for cell in cells if isinstance(cell, float))


def _has_numbers(rows: list[list[Any]]) -> bool:
    """Whether a sheet has more numbers than a page of notes might: two in a row, or a column of three."""
    counts = [sum(bool(patterns.is_number(_shown(cell))) for cell in row) for row in rows]
    return max(counts, default=0) > 1 or sum(counts) > 2


def _shown(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return "#N/A" if isinstance(cell, CellError) else str(cell)
