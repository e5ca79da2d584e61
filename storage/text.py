"""Delimited text and spreadsheets, as a relation of text cells that DuckDB can read."""

import collections
import csv
import gzip
import itertools
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from crossedge.errors import InputError, find_name, require
from crossedge.runtime import log
from crossedge.storage.layout import MISSING, filled, find_layout
from crossedge.storage.names import column_names, literal

HEAD_BYTES = 2**18
HEAD_ROWS = 400
MOST_CELL = 2**22  # characters
MOST_LINE = 2**23  # bytes
_TOTALS = ("total", "totals", "grand total", "sum")
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
# Left free, the detector takes a few Western accents for one of dozens of rare code pages.
ENCODINGS = ["ascii", "utf_8", "cp1252", "cp1251"]
WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]  # in which separators and digits hold zero bytes


@dataclass(frozen=True)
class Reading:
    """Options that settle what a file leaves open. None means: work it out."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip: int | None = None
    sheet: str | None = None


def path_literal(path: Path) -> str:
    """A path for DuckDB, which would otherwise take it as a glob."""
    return literal(re.sub(r"([*?\[])", r"[\1]", str(path.resolve())))


def _is_total(row: list[str]) -> bool:
    return len(row) > 1 and any(cell.strip(" :").lower() in _TOTALS for cell in (row[0], row[-1]))


class TextFile:
    """DuckDB reads a large regular file as it stands. Any other is first copied, row by row, to one that is regular."""

    def __init__(self, path: Path, name: str, options: Reading, folder: Path) -> None:
        self.path, self.name, self.options, self.folder = path, name, options, folder
        self.understood: dict[str, Any] = {}
        self.spreadsheet, self.small = path.suffix.lower() in SPREADSHEETS, True
        self.separator, self.encoding = ",", "utf-8"
        if not self.spreadsheet:
            self._detect()
        head = [row for _, row in itertools.islice(self._rows(), HEAD_ROWS + (options.skip or 0))]
        if self.separator == " " and not options.separator and len(head[-1]) == 1:  # a lone column, named in words
            self.separator = ""
            head = [row for _, row in itertools.islice(self._rows(), len(head))]
        self.layout = find_layout(head, name, options.header, options.skip)
        self.names = column_names(self.layout.header or [f"column{at + 1}" for at in range(self.layout.width)])
        self.understood |= {"header": bool(self.layout.header), "title_rows": self.layout.titles + (options.skip or 0)}
        self.tidied = False
        regular = self.layout.start <= bool(self.layout.header) and all(
            len(row) == self.layout.width for row in head if row
        )
        if (
            self.small
            or self._ends_in_total()
            or not regular
            or self.separator in (" ", "")
            or self.encoding not in ("utf-8", "utf-8-sig")
        ):
            self.tidy()

    def _open(self, mode: str, **text: Any) -> IO[Any]:
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        return opener(self.path, mode, **text)

    def _detect(self) -> None:
        from charset_normalizer import from_bytes
        from clevercsv import Detector

        with self._open("rb") as stream:
            head = stream.read(HEAD_BYTES)
            self.small = not stream.read(1)
        require(head.strip(), f"{self.name} is empty; check the file.")
        whole_lines = (
            head if self.small or b"\0" in head else head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
        )
        matches = from_bytes(whole_lines, cp_isolation=WIDE_ENCODINGS if b"\0" in head else ENCODINGS, threshold=1)
        # Nothing else is valid UTF-8 by chance, however odd its letters look to the detector.
        valid = any("utf_8" in match.could_be_from_charset for match in matches)
        encoding = self.options.encoding or ("utf_8" if valid else getattr(matches.best(), "encoding", None))
        require(
            encoding,
            f"{self.name} is not text in a common encoding; name its --encoding, or give CSV, Parquet,"
            " JSON Lines, .xlsx or .npy.",
        )
        self.encoding = "utf-8-sig" if encoding in ("ascii", "utf_8", "utf-8") else str(encoding)
        try:
            text = head.decode(self.encoding, "ignore")
        except LookupError:
            raise InputError(f"There is no encoding {encoding!r}; give one such as utf-8 or cp1250.") from None
        require(
            "\0" not in text,
            f"{self.name} is not text; give CSV, Parquet, JSON Lines, .xlsx or .npy, with its usual ending.",
        )
        lines = text.splitlines()[self.options.skip or 0 :][:40]
        dialect: Any = self.options.separator or Detector().detect(
            "\n".join(line[:400] for line in lines) + "\n", delimiters=",;\t| "
        )
        require(dialect is not None, f"The separator of {self.name} is unclear; give it with --separator.")
        self.separator = (
            {"\\t": "\t", "tab": "\t", "space": " "}.get(dialect, dialect)
            if isinstance(dialect, str)
            else dialect.delimiter
        )
        require(
            len(self.separator) <= 1, f"The separator {self.separator!r} is too long; give one character, or 'tab'."
        )
        self.understood |= {"encoding": self.encoding.removesuffix("-sig"), "separator": self.separator}

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row with its line number."""
        if self.spreadsheet:
            yield from enumerate(self._sheet(), 1)
            return
        csv.field_size_limit(MOST_CELL)
        with self._open("rt", encoding=self.encoding, newline="") as stream:
            lines = (line.strip() + "\n" for line in stream) if self.separator == " " else stream
            reader = csv.reader(lines, delimiter=self.separator or "\x1f", skipinitialspace=True, strict=True)
            try:
                for row in reader:
                    yield reader.line_num, row
            except csv.Error as error:
                raise InputError(
                    f"{self.name} can't be read near line {reader.line_num} ({error});"
                    " look for an unclosed quote or a huge cell."
                ) from error
            except UnicodeError as error:
                raise InputError(
                    f"{self.name} is not {self.encoding.removesuffix('-sig')} after line {reader.line_num};"
                    " name its --encoding, such as cp1252."
                ) from error

    def _sheet(self) -> Iterator[list[str]]:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            book = CalamineWorkbook.from_path(self.path)
            used = (
                [name for name in book.sheet_names if book.get_sheet_by_name(name, load_merged_cells=False).height]
                if not self.options.sheet
                else []
            )
        except CalamineError as error:
            raise InputError(
                f"{self.name} can't be read as a spreadsheet ({error}); save it again, or as CSV."
            ) from error
        require(len(used) < 2, f"{self.name} has the sheets {', '.join(map(repr, used))}; choose one with --sheet.")
        sheet = self.understood["sheet"] = find_name(
            self.options.sheet or (used or book.sheet_names)[0], book.sheet_names, "sheet"
        )
        cells = book.get_sheet_by_name(sheet, load_merged_cells=False)
        yield from [[]] * (cells.start or (0, 0))[0]  # so that --skip counts the rows as the sheet numbers them
        for row in cells.to_python():
            yield [repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]

    def _ends_in_total(self) -> bool:
        with self._open("rb") as stream:
            if self.path.suffix.lower() != ".gz":
                stream.seek(-HEAD_BYTES, 2)
            tail = b"".join(collections.deque(iter(lambda: stream.read(HEAD_BYTES), b""), maxlen=2))
        last = (tail.strip().splitlines() or [b""])[-1].decode("latin-1")
        return _is_total(last.replace('"', "").split(self.separator or None))

    def _data_rows(self) -> Iterator[tuple[int, list[str]]]:
        """The rows that hold something, without a last row of totals."""
        held, totals = None, 0
        for line, row in itertools.islice(self._rows(), self.layout.start, None):
            if filled(row):
                if held:
                    yield held
                held, totals = (line, row), totals + _is_total(row)
        if held and totals == 1 and _is_total(held[1]):
            log.warning("Line %d of %s is a row of totals, and was left out.", held[0], self.name)
        elif held:
            yield held

    def tidy(self) -> None:
        """Switch to a copy in UTF-8 that has no title, header or empty row."""
        width = self.layout.width
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", newline="", dir=self.folder, suffix=".csv", delete=False
        ) as copy:
            writer = csv.writer(copy, quoting=csv.QUOTE_ALL, lineterminator="\n")
            for line, row in self._data_rows():
                if len(row) != width and not filled(row) <= width < len(row):
                    raise InputError(
                        f"Line {line} of {self.name} has {len(row)} cells where {width} are expected;"
                        " correct it, or give the --separator."
                    )
                writer.writerow(row[:width])
            require(copy.tell(), f"{self.name} has no rows below its header; check the file.")
        self.copy, self.tidied = Path(copy.name), True

    def relation(self, doubles: frozenset[str] = frozenset()) -> str:
        """Nothing is left to DuckDB's sniffer, which misreads silently. Cells are text, except in `doubles`."""
        columns = ", ".join(f"{literal(name)}: '{'DOUBLE' if name in doubles else 'VARCHAR'}'" for name in self.names)
        path, separator, header = (
            (self.copy, ",", False) if self.tidied else (self.path, self.separator, bool(self.layout.header))
        )
        line_end = r" new_line = '\n'," if self.tidied else ""
        return (
            f"read_csv({path_literal(path)}, auto_detect = false, columns = {{{columns}}},"
            f" delim = {literal(separator)},"
            f" header = {header}, quote = '\"', escape = '\"', nullstr = [{', '.join(map(literal, MISSING))}],"
            f" compression = '{'gzip' if path.suffix.lower() == '.gz' else 'none'}', hive_partitioning = false,"
            f"{line_end} strict_mode = true, max_line_size = {MOST_LINE}, buffer_size = {MOST_LINE})"
        )
