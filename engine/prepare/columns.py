"""A column in memory: an array of numbers with NaN for missing, or `Levels` for text."""

import re
import zlib
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from crossedge.spelling import plain_text
from crossedge.storage.names import Kind
from crossedge.storage.reading.frames import Arrow

MISSING = -1


class Levels(NamedTuple):
    codes: np.ndarray  # positions in `names`, or MISSING
    names: list[str]

    def texts(self) -> np.ndarray:
        return np.array([*self.names, None], object)[self.codes]

    def sizes(self) -> dict[str, int]:
        return dict(zip(self.names, np.bincount(self.codes).tolist(), strict=True))


type Column = np.ndarray | Levels


def kind_of(column: np.ndarray | Arrow) -> Kind:
    if isinstance(column, np.ndarray):
        return "number"
    from pyarrow import types

    arrow_type = column.type
    if types.is_integer(arrow_type) or types.is_floating(arrow_type) or types.is_decimal(arrow_type):
        return "number"
    if "binary" in str(arrow_type):
        return "other"
    return "boolean" if types.is_boolean(arrow_type) else "time" if types.is_temporal(arrow_type) else "text"


def from_arrow(column: Arrow) -> Column:
    import pyarrow as pa

    kind = column.type
    if pa.types.is_decimal(kind):  # Arrow's own cast to a real can be off in the last digit
        return column.cast(pa.large_string()).cast(pa.float64()).to_numpy()
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        values = column.to_numpy()
        # A gap turns integers into floats. Those too long for that go on as text, which loses no digit.
        if not (column.null_count and pa.types.is_integer(kind) and (np.abs(values) >= 2**53).any()):
            return values
    if getattr(kind, "tz", None):
        column = column.cast(pa.timestamp(kind.unit, "UTC"))
    is_castable = kind_of(column) != "other" and not pa.types.is_duration(kind) and not pa.types.is_interval(kind)
    encoded = (column.cast(pa.large_string()) if is_castable else column).combine_chunks().dictionary_encode()
    names = encoded.dictionary.to_pylist()
    if not is_castable:
        names = list(map(_as_text, names))
    elif pa.types.is_temporal(kind):  # as DuckDB writes times, without zeros after the seconds
        names = [re.sub(r"(?<=:\d\d)(\.\d*[1-9]|)\.?0*", r"\1", name).replace("Z", "+00") for name in names]
    return _sorted_levels(encoded.indices.fill_null(MISSING).to_numpy(), names)


def as_days(column: Arrow) -> np.ndarray | None:
    """Dates, timestamps and their ISO text as days since 1970 in UTC, with NaN for missing; None for anything else."""
    import pyarrow as pa

    try:
        column = column if pa.types.is_timestamp(column.type) else column.cast(pa.timestamp("us"))
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return None
    return (column.to_numpy().astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _as_text(value: bytes | timedelta | tuple[int, int, int]) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, tuple):  # months, days and nanoseconds
        value = timedelta(30 * value[0] + value[1], microseconds=value[2] // 1000)
    return str(timedelta(seconds=value.total_seconds()))  # pandas' own kind of duration is spelled otherwise


def _sorted_levels(codes: np.ndarray, names: Sequence[str]) -> Levels:
    """Levels in alphabetical order and as plain text, so that neither row order nor invisible differences matter."""
    names = [plain_text(name) for name in names]
    if len(truths := {name for name in names if name.lower() in ("true", "false")}) > len(set(map(str.lower, truths))):
        names = [name.lower() if name in truths else name for name in names]  # a boolean column has met a text one
    ordered = sorted(set(names) - {""})
    position = {name: at for at, name in enumerate(ordered)}
    return Levels(np.array([*(position.get(name, MISSING) for name in names), MISSING], np.int32).take(codes), ordered)


def missing(column: Column) -> np.ndarray:
    return column.codes == MISSING if isinstance(column, Levels) else np.isnan(column)


def as_values(column: Column) -> np.ndarray:
    """Its numbers, or its levels' codes."""
    return column.codes if isinstance(column, Levels) else column


def as_reals(column: Column) -> np.ndarray:
    """A level's code differs from batch to batch, so a checksum of its name stands for it."""
    if isinstance(column, Levels):
        return np.array([*(zlib.crc32(name.casefold().encode()) for name in column.names), -1], float)[column.codes]
    return np.nan_to_num(column.astype(np.float64), nan=np.pi)  # NaN has many bit patterns


def value_at(column: Column, row: int) -> str | float | None:
    if isinstance(column, Levels):
        return None if column.codes[row] == MISSING else column.names[column.codes[row]]
    return None if np.isnan(column[row]) else column[row].item()


def take(column: Column, rows: np.ndarray | slice) -> Column:
    return Levels(column.codes[rows], column.names) if isinstance(column, Levels) else column[rows]


def as_levels(column: Column) -> Levels:
    """The levels that occur. Numbers are in numeric order."""
    if isinstance(column, Levels):
        used = np.bincount(column.codes + 1, minlength=len(column.names) + 1)[1:] > 0
        if used.all():
            return column
        codes = np.append(used.cumsum() - 1, MISSING).astype(np.int32)[column.codes]
        return Levels(codes, [name for name, occurs in zip(column.names, used, strict=True) if occurs])
    absent = np.isnan(column)
    values = np.unique(column[~absent])
    codes = np.where(absent, MISSING, values.searchsorted(column)).astype(np.int32)
    return Levels(codes, [str(value + 0).removesuffix(".0") for value in values])


def joined(first: Column, second: Column) -> Column:
    if not isinstance(first, Levels) and not isinstance(second, Levels):
        return np.concatenate([first, second])
    a, b = as_levels(first), as_levels(second)
    codes = np.concatenate([a.codes, np.where(b.codes == MISSING, MISSING, b.codes + len(a.names))])
    return _sorted_levels(codes, a.names + b.names)
