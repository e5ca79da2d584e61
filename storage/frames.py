"""Arrays and frames from NumPy, pandas, Polars and Arrow, as one flat Arrow table."""

import os
import sys
from collections.abc import Sized
from typing import Any

import numpy as np

from crossedge.errors import InputError, require
from crossedge.runtime import log
from crossedge.storage.names import CATEGORIES, check_width, column_names


def _is_pandas(data: Any) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame | sys.modules["pandas"].Series)


def _is_frame(data: Any) -> bool:
    return (
        isinstance(data, dict)
        or _is_pandas(data)
        or hasattr(data, "__arrow_c_stream__")
        or hasattr(data, "__arrow_c_array__")
    )


def _array(data: Any) -> np.ndarray:
    require(
        not isinstance(data, str | os.PathLike), "This takes an array or a frame; for a file, use crossedge.open()."
    )
    require(not hasattr(data, "collect"), "The frame is lazy; call .collect() first.")
    require(not hasattr(data, "toarray"), "Sparse matrices aren't taken; call .toarray() first.")
    try:
        array = (
            np.ma.filled(data.astype(np.float64), np.nan) if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
        )
    except ValueError as error:
        raise InputError("The rows have unequal lengths; give a rectangular array.") from error
    require(
        array.ndim in (1, 2) and 0 not in array.shape[1:],
        f"The data has shape {array.shape}; give rows × columns, or a frame.",
    )
    require(array.dtype.kind != "c", "The data is complex; give its real and imaginary parts as columns.")
    return array[:, None] if array.ndim == 1 else array


def as_matrix(data: Any) -> np.ndarray | None:
    """The data as rows × columns, if it is a bare array of numbers."""
    if _is_frame(data) or (array := _array(data)).dtype.kind not in "biuf":
        return None
    return (
        array.astype(np.int8)
        if array.dtype.kind == "b"
        else array.astype(np.float32)
        if array.dtype == np.float16
        else array
    )


def to_arrow(data: Any, prefix: str = "x") -> Any:
    """Unnamed columns become x0, x1, …; a column of equally long lists of numbers becomes name_0, name_1, …."""
    import pyarrow as pa

    if _is_pandas(data):
        pairs = list(data.items()) if data.ndim == 2 else [(f"{prefix}0" if data.name is None else data.name, data)]
    elif isinstance(data, dict):
        pairs = list(data.items())
    elif not _is_frame(data):
        array = _array(data) if (matrix := as_matrix(data)) is None else matrix
        names = array.dtype.names
        pairs = (
            [(name, array[name][:, 0]) for name in names]
            if names
            else [(f"{prefix}{at}", one) for at, one in enumerate(array.T)]
        )
    elif hasattr(data, "schema"):
        table = pa.table(data)
        pairs = list(zip(table.column_names, table.columns, strict=True))
    else:
        pairs = [
            (
                getattr(data, "name", "") or f"{prefix}0",
                pa.chunked_array(data if hasattr(data, "__arrow_c_stream__") else [data]),
            )
        ]
    flat = [part for name, values in pairs for part in _flatten(str(name), _column(values))]
    require_columns(flat)
    require(
        len({len(values) for _, values in flat}) == 1, "The columns have unequal lengths; give a rectangular table."
    )
    return pa.table([values for _, values in flat], names=column_names(name for name, _ in flat))


def _column(values: Any) -> Any:
    import pyarrow as pa

    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        return pa.array(list(values) if getattr(values, "ndim", 1) == 2 else values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):  # words among numbers; an analysis will name them
        return pa.array([None if value is None or value != value else str(value) for value in values])


def _flatten(name: str, values: Any) -> list[tuple[str, Any]]:
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = values.type
    if pa.types.is_dictionary(kind):  # categories are text, whatever they look like
        return [(name, values.cast(pa.dictionary(kind.index_type, pa.large_string())))]
    if pa.types.is_float16(kind) or pa.types.is_null(kind):
        return _flatten(name, values.cast(pa.float32() if pa.types.is_float16(kind) else pa.string()))
    if not pa.types.is_nested(kind):
        return [(name, without_nan(values))]
    inner = getattr(kind, "value_type", pa.null())
    if not (pa.types.is_floating(inner) or pa.types.is_integer(inner)):
        return []
    lengths = pc.unique(pc.list_value_length(values)).drop_null().to_pylist()
    if len(lengths) > 1:
        note_uneven(name)
        return []
    check_width(sum(lengths))
    return [part for at in range(sum(lengths)) for part in _flatten(f"{name}_{at}", pc.list_element(values, at))]


def without_nan(values: Any) -> Any:
    """NaN is stored as NULL. DuckDB sorts NaN above every number, so `x > 100` would hold for it."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_floating(values.type) and pc.any(gaps := pc.is_nan(values)).as_py():
        return pc.if_else(gaps, None, values)
    return values


def require_columns(columns: Sized) -> None:
    require(len(columns), "The data has no columns; give at least one.")


def note_uneven(name: str) -> None:
    log.warning("Column %r holds lists of unequal lengths, so it is no embedding, and was left out.", name)


def categorical(table: Any) -> dict[str, str]:
    """The columns of an Arrow table that were declared to be categories, with the reason to leave each out."""
    import pyarrow as pa

    return {field.name: CATEGORIES for field in table.schema if pa.types.is_dictionary(field.type)}
