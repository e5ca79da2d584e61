"""What delimited text and spreadsheets share: rows of cells, of which only some are the table's data."""

import re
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
from crossedge.storage.reading.options import Reading
from crossedge.storage.reading.patterns import PLAIN_NUMBER, whole
from crossedge.storage.reading.rows import TOTAL, Row, count_cells, filled, is_comment, is_footnote, summary_column
from crossedge.storage.reading.source import Source

HEAD_ROWS = 1000
MAX_FOOTER_ROWS = 20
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
        return [[filled(row), count_cells(row, self.layout.typed)[1]] for row in self.above]

    def _raw_blocks(self) -> Iterator[pa.Table]:
        """Every row below the header."""
        raise NotImplementedError

    def blocks(self) -> Iterator[pa.Table]:
        self.left_out = +Counter({"units": self.layout.units})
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
        positions = np.flatnonzero((starts[-1] - ord("0") >= 10) | (starts[0] == ord("#")))
        if not len(positions):
            return block
        blank = positions
        for column in block.columns:
            if not len(blank := blank[_mask(matching(_text(column.take(blank)), r"^[\s\p{Z}\x1a]*$"), True)]):
                break
        kept = np.ones(len(block), bool)
        kept[blank] = False
        comment = "^(#|```)" if 0 in typed else "^(# |##|```)"
        suspect = _mask(matching(_text(block.column(0).take(positions)), comment), False)
        if headers:
            names = [row[typed[0]] for row in headers if typed[0] < len(row) and row[typed[0]]]
            # Each of the joined files may have begun with a byte order mark.
            forms = "{}", "\ufeff{}", '\ufeff"{}"'
            words = pa.array([form.format(name) for name in names for form in forms], pa.string())
            suspect |= _mask(pc.is_in(_text(block.column(typed[0]).take(positions)), words), False)
        positions = positions[suspect]
        for position, row in zip(positions, _rows(block, positions), strict=True):
            row[0] = row[0].removeprefix("\ufeff").strip('"')
            if kind := "comment" if is_comment(row, width, typed) else row in headers and "repeated header":
                self.left_out[kind] += 1
                kept[position] = False
        return block if kept.all() else block.filter(kept)

    def _without_footer(self, block: pa.Table) -> pa.Table:
        """Leave out remarks and summaries at the end, and the subtotals that go with a total."""
        typed, end, summaries = self.layout.typed, len(block), []
        for row in reversed(_rows(block, np.arange(max(1, len(block) - MAX_FOOTER_ROWS), len(block)))):
            at = summary_column(row)
            if at is not None and pc.sum(pc.equal(block.column(at), row[at])).as_py() == 1:  # else it is a label
                summaries.append((row, at))
            elif not summaries and is_footnote(row, self.layout.width, typed):
                self.left_out["footnote"] += 1
                block = block[:-1]
            else:
                break
            end -= 1
        if not any(at in typed or "" in row or _sums_up(row, row[at], block[:end], typed) for row, at in summaries):
            return block
        kept = block[:end].filter(~_mask(matching(block[:end].column(summaries[0][1]), f". {TOTAL}$"), False))
        self.left_out["summary"] += len(block) - len(kept)
        return kept

    def report(self) -> None:
        if self.left_out:
            kinds = ", ".join(f"{count:,} {kind} row{'s' * (count > 1)}" for kind, count in self.left_out.items())
            log.warning("Left out of %s: %s.", self.source.name, kinds)


def _sums_up(row: Row, label: str, above: pa.Table, typed: list[int]) -> bool:
    """Whether a full row is a summary of those above, and not a company that is called Total."""
    for at in typed:
        try:
            cells = pc.replace_substring(_text(above.column(at)), ",", ".")
            values = cells.filter(matching(cells, whole(PLAIN_NUMBER))).cast(pa.float64()).to_numpy()
            value = float(row[at].replace(",", "."))
        except ValueError:  # amounts such as $1,200 aren't checked
            return True
        if re.fullmatch(TOTAL, label.strip()):
            fits = abs(value) > np.abs(values).max(initial=0) or np.isclose(value, values.sum(), rtol=0.005)
        else:
            fits = len(values) and np.isclose(value, values.mean(), rtol=0.005)
        if fits:
            return True
    return False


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


def _rows(block: pa.Table, positions: np.ndarray) -> list[Row]:
    if not len(positions):
        return []
    columns = (_text(column).to_pylist() for column in block.take(positions).columns)
    return [[cell or "" for cell in row] for row in zip(*columns, strict=True)]
