"""What delimited text and spreadsheets share: rows of cells, of which only some are the table's data."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crossedge.errors import require
from crossedge.runtime import log
from crossedge.storage.names import column_names
from crossedge.storage.reading import layout
from crossedge.storage.reading.cells import bytes_of, matching
from crossedge.storage.reading.layout import Row
from crossedge.storage.reading.options import Reading
from crossedge.storage.reading.source import Source

HEAD_ROWS = 1000
HEAD_CELLS = 50_000  # a wide table shows its layout in fewer rows


class Reader:
    """A file whose cells are yet to be given their types."""

    decimal: str | None = None  # the mark that the format itself writes

    def __init__(self, source: Source) -> None:
        self.source = source
        self.names: list[str] = []
        self.categories: list[str] = []  # columns that the file declares to be no quantities
        self.understood: dict[str, Any] = {}

    def blocks(self) -> Iterator[pa.Table]:
        """The data, some rows at a time, from the start."""
        raise NotImplementedError

    def outline(self) -> list[list[int]]:
        """For each row above the data, its filled cells and how many of them are values."""
        return []

    def report(self) -> None:
        """Tell of anything that was left out."""


class Grid(Reader):
    def _find_layout(self, rows: Iterator[Row], options: Reading, row_names_likely: bool = False) -> None:
        head: list[Row] = []
        for row in rows:
            head.append(row)
            if (kept := len(head) - (options.skip or 0)) >= HEAD_ROWS or (kept > 30 and kept * len(row) > HEAD_CELLS):
                break
        self.layout = found = layout.Head(head, self.source.name, options, row_names_likely).layout()
        self.names = column_names(found.header or [f"column{at + 1}" for at in range(found.width)])
        self.above = head[: found.start]
        self.left_out: Counter[str] = Counter()
        self.understood |= {"header": bool(found.header), "title_rows": found.titles + (options.skip or 0)}
        header_rows = sum(map(any, self.above[options.skip or 0 :])) - found.titles
        self.understood |= {"header_rows": header_rows} if header_rows > 1 else {}

    def outline(self) -> list[list[int]]:
        return [[layout.filled(row), layout.count_cells(row, self.layout.typed)[1]] for row in self.above]

    def _raw_blocks(self) -> Iterator[pa.Table]:
        """Every row below the header."""
        raise NotImplementedError

    def blocks(self) -> Iterator[pa.Table]:
        self.left_out.clear()
        held = None
        for block in filter(len, map(self._without_strays, self._raw_blocks())):
            if held and len(block) < HEAD_ROWS:  # the last rows are judged beside those before them
                block = pa.concat_tables([held, block])
            elif held:
                yield held
            held = block
        require(held, f"{self.source.name} has no rows below its header; check the file.")
        yield self._without_footer(held)

    def _without_strays(self, block: pa.Table) -> pa.Table:
        """Leave out empty rows, comments, and the headers of files that were joined end to end."""
        width, typed = self.layout.width, self.layout.typed
        headers = [row[:width] for row in self.above if self.layout.header and typed and any(row)]
        # A row that starts with a digit where a value belongs, and not with a #, is data. That spares most rows a look.
        starts = [_first_bytes(block.column(at)) for at in (0, *typed[:1])]
        places = np.flatnonzero((starts[-1] - ord("0") >= 10) | (starts[0] == ord("#")))
        if not len(places):
            return block
        blank = places
        for column in block.columns:
            if not len(blank := blank[_mask(matching(_text(column.take(blank)), r"^[\s\p{Z}\x1a]*$"), True)]):
                break
        kept = np.ones(len(block), bool)
        kept[blank] = False
        suspect = _mask(
            matching(_text(block.column(0).take(places)), "^(#|```)" if 0 in typed else "^(# |##|```)"), False
        )
        if headers:
            words = pa.array([row[typed[0]] for row in headers if typed[0] < len(row) and row[typed[0]]], pa.string())
            suspect |= _mask(pc.is_in(_text(block.column(typed[0]).take(places)), words), False)
        places = places[suspect]
        for place, row in zip(places, _rows(block, places), strict=True):
            if kind := "comment" if layout.is_comment(row, width, typed) else row in headers and "repeated header":
                self.left_out[kind] += 1
                kept[place] = False
        return block if kept.all() else block.filter(kept)

    def _without_footer(self, block: pa.Table) -> pa.Table:
        """Leave out remarks and totals at the end. A "Total" that other rows have too is a label."""
        while len(block) > 1:
            (row,) = _rows(block, np.array([len(block) - 1]))
            at = layout.summary_column(row)
            if at is not None and pc.sum(pc.equal(block.column(at), row[at])).as_py() == 1:
                self.left_out[f"{row[at].strip()!r}"] += 1
            elif layout.is_footnote(row, self.layout.width, self.layout.typed):
                self.left_out["footnote"] += 1
            else:
                break
            block = block[:-1]
        return block

    def report(self) -> None:
        if self.left_out:
            kinds = ", ".join(f"{count:,} {kind} row{'s' * (count > 1)}" for kind, count in self.left_out.items())
            log.warning("Left out of %s: %s.", self.source.name, kinds)


def _text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(pa.string())


def _first_bytes(column: pa.ChunkedArray) -> np.ndarray:
    """The first byte of each cell, or 0 if it is empty."""
    found = [np.empty(0, np.uint8)]
    for data, starts in map(bytes_of, _text(column).chunks):
        found.append(np.append(data, np.uint8(0))[starts[:-1]] * (starts[1:] > starts[:-1]))
    return np.concatenate(found)


def _mask(truths: pa.ChunkedArray, for_null: bool) -> np.ndarray:
    return truths.fill_null(for_null).to_numpy(zero_copy_only=False)


def _rows(block: pa.Table, places: np.ndarray) -> list[Row]:
    if not len(places):
        return []
    columns = (_text(column).to_pylist() for column in block.take(places).columns)
    return [[cell or "" for cell in row] for row in zip(*columns, strict=True)]
