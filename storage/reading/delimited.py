"""Delimited text. Arrow splits regular stretches of it, and Python's stricter `csv` any other."""

import csv
import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.csv

from crossedge.errors import InputError, option, require
from crossedge.runtime import thread_count
from crossedge.storage.reading.cells import matching
from crossedge.storage.reading.grid import Grid
from crossedge.storage.reading.options import Reading, unclear
from crossedge.storage.reading.rows import Row, filled, is_comment, is_footnote, is_value
from crossedge.storage.reading.source import Source

BLOCK_BYTES = 2**24
BYTES_PER_COLUMN = 2**18  # a wide table takes longer blocks, since each column of each block has a fixed cost
MAX_CELL_LENGTH = 2**22
_NO_SEPARATOR = "\x1f"


class DelimitedFile(Grid):
    def __init__(self, source: Source, options: Reading) -> None:
        super().__init__(source)
        encoding = source.decode(options.encoding)
        begin = source.mark_length()
        lines = [line for line, _ in itertools.islice(self._lines(begin), options.skip, (options.skip or 0) + 60)]
        require(any(map(str.strip, lines)), f"{source.name} has no rows; check the file.")
        self.separator = self._find_separator(options.separator, lines)
        self.understood |= {"encoding": encoding, "separator": self.separator}
        ends = [begin]

        def head() -> Iterator[Row]:
            for row, end in self._rows(begin):
                ends.append(end)
                yield row

        # R quotes its row names, or else parts the cells by tabs or spaces.
        self._find_layout(head(), options, self.separator in "\t " or lines[-1].startswith('"'))
        self._data_start = ends[self.layout.start]

    def _find_separator(self, given: str | None, lines: list[str]) -> str:
        if given:
            separator = {"\\t": "\t", "tab": "\t", "space": " "}.get(given, given)
            require(len(separator) == 1, f"The separator {separator!r} is too long; give one character, or 'tab'.")
            return separator
        if declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):
            return declared[1]
        from clevercsv import Detector

        lines = [line for line in lines if line.strip() and not line.startswith(("# ", "```"))] or lines
        # What is inside quotes says nothing of the separator, and a long line would only take time.
        lines = re.sub(r'"[^"]*(?:""[^"]*)*"', '"q"', "".join(lines).replace("\0", "")).splitlines() or lines
        dialect = Detector().detect("".join(line[:400] + "\n" for line in lines), delimiters=",;\t| ")
        if dialect is None:
            raise unclear(f"The separator of {self.source.name} is unclear", option("separator"))
        # Spaces may separate the words within a single column, or the cells of a table of numbers.
        tabular = list(map(_is_row_of_values, lines))
        is_lone_column = dialect.delimiter == " " and sum(tabular[len(lines) // 2 :]) <= len(lines) / 4
        return "" if is_lone_column else str(dialect.delimiter)

    def _lines(self, offset: int) -> Iterator[tuple[str, int]]:
        """The lines from an offset on, each with the offset of its end. Latin-1 has one character for each byte."""
        with self.source.path.open(encoding="latin-1", newline="") as stream:
            stream.seek(offset)
            for line in stream:
                offset += len(line)
                try:
                    yield line if line.isascii() else line.encode("latin-1").decode(), offset
                except UnicodeError:
                    raise self.source.undecodable(f"UTF-8 at line {self._line_number(offset)}") from None

    def _line_number(self, end: int) -> int:
        with self.source.path.open(encoding="latin-1", newline="") as stream:
            return 1 + sum(1 for _ in itertools.takewhile(end.__gt__, itertools.accumulate(map(len, stream))))

    def _rows(self, offset: int) -> Iterator[tuple[Row, int]]:
        end = start = offset

        def lines() -> Iterator[str]:
            nonlocal end
            for line, end in self._lines(offset):  # noqa: B007
                if '\\"' in line and re.search(rf'\\"[^"\r\n{re.escape(self.separator)}]', line):
                    line = line.replace('\\"', '""')  # R's write.table escapes a quote by a backslash
                yield line.strip() + "\n" if self.separator == " " else line

        csv.field_size_limit(MAX_CELL_LENGTH)
        try:
            for row in csv.reader(
                lines(), delimiter=self.separator or _NO_SEPARATOR, skipinitialspace=True, strict=True
            ):
                yield row, (start := end)
        except csv.Error as error:
            cause = f"{self.source.name} can't be read from line {self._line_number(start + 1)} ({error})"
            raise InputError(f"{cause}; look for an unclosed quote or a huge cell.") from error

    def _raw_blocks(self) -> Iterator[pa.Table]:
        offset, size = self._data_start, max(BLOCK_BYTES, BYTES_PER_COLUMN * min(len(self.names), 512))
        self._footnote: InputError | None = None  # to be raised if data follows a row that was taken for a footnote
        with self.source.path.open("rb") as stream:
            while stream.seek(offset) >= 0 and (chunk := stream.read(size)):
                length = _whole_rows(chunk) if len(chunk) == size else len(chunk)
                block = self._split_regular(chunk, length) if length and not self._footnote else None
                if block is None:
                    block, offset = self._split_irregular(offset, offset + length)
                else:
                    offset += length
                yield block

    def _split_regular(self, chunk: bytes, length: int) -> pa.Table | None:
        """None if a row has another length, or a quote is in doubt: Arrow would let one swallow the rows after it."""
        separator, quoted = self.separator or _NO_SEPARATOR, b'"' in chunk
        data = pa.py_buffer(chunk)[:length]
        if not separator.isascii() or (separator == " " and b"  " in chunk):
            return None
        if quoted and not _has_sound_quotes(data, separator):
            return None
        names = [*self.names, *(f"\0{at}" for at in range(self.layout.trailing))]
        try:
            size, types = max(2**20, 2**14 * len(names)), dict.fromkeys(names, pa.string())
            reading = pyarrow.csv.ReadOptions(column_names=names, use_threads=thread_count() > 1, block_size=size)
            parsing = pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=quoted)
            converting = pyarrow.csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
            block = pyarrow.csv.read_csv(data, reading, parsing, converting)
        except pa.ArrowInvalid:
            return None
        width = len(self.names)
        is_padding = all(one.null_count == len(block) for one in block.columns[width:])
        return block.select(range(width)) if is_padding else None

    def _split_irregular(self, offset: int, stop: int) -> tuple[pa.Table, int]:
        """The rows from an offset to the first that ends at `stop` or beyond, and the offset after them."""
        width, typed, rows = self.layout.width, self.layout.typed, []
        for row, end in self._rows(offset):
            if len(row) == width or filled(row) <= width < len(row):
                if self._footnote and filled(row) > 1:
                    raise self._footnote
                rows.append(row)
            elif filled(row) and row != ["\x1a"]:  # DOS ends a file so
                if is_comment(row, width, typed) or row[0].startswith("# "):
                    self.left_out["comment"] += 1
                elif is_footnote(row, width, typed):
                    self._footnote = self._footnote or self._ragged(row, end)
                    self.left_out["footnote"] += 1
                else:
                    raise self._ragged(row, end)
            if end >= stop:
                break
        columns = [pa.array([row[at] or None for row in rows], pa.string()) for at in range(width)]
        return pa.table(columns, self.names), end

    def _ragged(self, row: Row, end: int) -> InputError:
        cause = f"Line {self._line_number(end)} of {self.source.name} has {len(row)} cells"
        return InputError(f"{cause} where {self.layout.width} are expected; correct it or the {option('separator')}.")


def _is_row_of_values(line: str) -> bool:
    """Whether spaces part a line's cells, and not a name, a date from its time, or a number from its unit."""
    cells = line.split()
    return len(cells) > 1 and any(map(is_value, cells)) and (all(map(is_value, cells)) or not is_value(line.strip()))


def _whole_rows(chunk: bytes) -> int:
    """The length of a chunk up to its last line end, or to a slightly earlier one if that is inside quotes."""
    ending = b"\n" if b"\n" in chunk else b"\r"
    length = chunk.rfind(ending) + 1
    is_inside = b'"' in chunk and chunk.count(b'"', 0, length) % 2
    for _ in range(100):
        if not is_inside or not (shorter := chunk.rfind(ending, 0, length - 1) + 1):
            break
        is_inside, length = (is_inside + chunk.count(b'"', shorter, length)) % 2, shorter
    return length


def _has_sound_quotes(data: pa.Buffer, separator: str) -> bool:
    """Whether every cell that starts with a quote ends with one, and has none inside but doubled ones."""
    ends = rf"\x{ord(separator):02x}\r\n"
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^" {ends}][^{ends}]*)?)'
    text = pa.Array.from_buffers(pa.large_binary(), 1, [None, pa.py_buffer(np.array([0, data.size], np.int64)), data])
    return bool(matching(text, rf"^{cell}(?:[{ends}]{cell})*$")[0].as_py())
