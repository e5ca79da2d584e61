"""Dates and timestamps. Other spellings are rewritten to ISO 8601, which Arrow then parses strictly."""

import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from crossedge.storage.reading import patterns

ORDERS = ("dmy", "mdy")
_DATE_NAME = re.compile(r"(?i)(.*[ _])?(date|datum|datetime|timestamp)([ _].*)?|day|.*[ _]at")
_SERIALS = 25_569, 73_051  # the days from 1970 to 2100, as spreadsheets number them


def traits(shape: str) -> tuple[str, ...]:
    if not (found := patterns.is_date(shape)):
        return ()
    held = {
        "date": True,
        "time": found["time"],
        "zoned": found["zone"],
        "nanoseconds": len(found["fraction"] or "") > 7,
        "not iso": not re.match(patterns.ISO_DATE + r"($|.\d\d)", shape),
        "month name": re.search("[a-zA-Z]", found["date"]),
        "slashed": re.match(r"\d\d?[-/]\d", shape),
        "either order": re.fullmatch(patterns.EITHER_ORDER_DATE, found["date"]),
    }
    return tuple(trait for trait, holds in held.items() if holds)


def type_of(counts: Counter[str]) -> pa.DataType:
    """Times with an offset are stored as UTC, so that no answer depends on the machine's time zone."""
    return pa.timestamp("ns" if counts["nanoseconds"] else "us") if counts["time"] else pa.date32()


def parse(cells: pa.Array, counts: Counter[str]) -> dict[str, pa.Array]:
    """The cells' values under each order of day and month in which all of them are valid."""
    kind, found = type_of(counts), {}
    for order in ORDERS if counts["either order"] else ORDERS[:1]:
        text = _to_iso(cells, order, bool(counts["month name"])) if counts["not iso"] else cells
        try:
            found[order] = (text.cast(pa.timestamp(kind.unit, "UTC")) if counts["zoned"] else text).cast(kind)
        except pa.ArrowInvalid:  # such as a thirteenth month
            continue
    return found if counts["either order"] or not found else dict.fromkeys(ORDERS, found[ORDERS[0]])


def serial_columns(table: pa.Table) -> list[str]:
    """The columns that are named like dates and hold a spreadsheet's day numbers, having lost their format."""
    named = (name for name in table.column_names if _DATE_NAME.fullmatch(name))
    ranges = {name: pc.min_max(table[name]).as_py() for name in named if table[name].type in (pa.int64(), pa.float64())}
    return [name for name, ends in ranges.items() if _SERIALS[0] <= (ends["min"] or 0) <= ends["max"] < _SERIALS[1]]


def _to_iso(cells: pa.Array, order: str, named: bool) -> pa.Array:
    rewrites = [
        (rf"(?i)^(?:(\d+)[- ]{month}[a-z]*|{month}[a-z]* (\d+),?)[- ](\d+)", rf"\3-{number}-\1\2")
        for number, month in enumerate(patterns.MONTHS if named else (), 1)
    ]
    rewrites += [
        (r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})", r"\3-\2-\1" if order == "dmy" else r"\3-\1-\2"),
        (r"^(\d{4})[-/.](\d+)[-/.](\d+)", r"\1-0\2-0\3"),
        (r"^(\d{4})-0?(\d\d)-0?(\d\d)", r"\1-\2-\3"),
        (r"([T ])(\d:)", r"\10\2"),
    ]
    for pattern, replacement in rewrites:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells
