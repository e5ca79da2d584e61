"""Arrays and frames from NumPy, pandas, Polars and Arrow, as one flat Arrow table."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from crossedge.errors import InputError, require
from crossedge.runtime import log
from crossedge.storage.names import CATEGORIES, TIMES, check_width, column_names

if TYPE_CHECKING:
    import pyarrow as pa

type Data = ArrayLike | Mapping[str, ArrayLike]  # an array, a pandas, Polars or Arrow table, or a dict of columns
type Importable = Data | str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
type Arrow = "pa.Array | pa.ChunkedArray"


def is_pandas(data: object) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame | sys.modules["pandas"].Series)


def _is_frame(data: object) -> bool:
    is_arrow = hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")
    return is_arrow or isinstance(data, dict) or is_pandas(data)


def _array(data: object) -> np.ndarray:
    require(not isinstance(data, str | os.PathLike), "This takes an array or a frame; for a file, use crossedge.open.")
    require(not hasattr(data, "collect"), "The frame is lazy; call .collect() first.")
    require(not hasattr(data, "toarray"), "Sparse matrices aren't taken; call .toarray() first.")
    try:
        array = np.ma.filled(data.astype(float), np.nan) if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
    except ValueError as error:
        raise InputError("The rows have unequal lengths; give a rectangular array.") from error
    is_table = array.ndim in (1, 2) and 0 not in array.shape[1:]
    require(is_table, f"The data has shape {array.shape}; give rows × columns, or a frame.")
    require(array.dtype.kind != "c", "The data is complex; give its real and imaginary parts as columns.")
    return _native(array[:, None] if array.ndim == 1 else array)


def _native(array: np.ndarray) -> np.ndarray:
    """In this machine's byte order, which is the only one that Arrow and Numba take."""
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def as_matrix(data: Data) -> np.ndarray | None:
    """The data as rows × columns, if it is a bare array of numbers."""
    if _is_frame(data) or (array := _array(data)).dtype.kind not in "biuf":
        return None
    return array.astype({"b1": np.int8, "f2": np.float32}.get(array.dtype.str[1:], array.dtype), copy=False)


def to_arrow(data: Any, prefix: str = "x") -> "pa.Table":
    """Unnamed columns become x0, x1, …; a column of equally long lists of numbers becomes name_0, name_1, …."""
    import pyarrow as pa

    if is_pandas(data):
        pairs = list(data.items()) if data.ndim == 2 else [(f"{prefix}0" if data.name is None else data.name, data)]
    elif hasattr(data, "iter_columns"):  # Polars, column by column, since Arrow lacks some of its types
        pairs = [(column.name, column) for column in data.iter_columns()]
    elif isinstance(data, dict):
        pairs = list(data.items())
    elif not _is_frame(data):
        array = _array(data) if (matrix := as_matrix(data)) is None else matrix
        fields = [(name, array[name][:, 0]) for name in array.dtype.names or ()]
        pairs = fields or [(f"{prefix}{at}", one) for at, one in enumerate(array.T)]
    elif hasattr(data, "schema"):
        table = pa.table(data)
        pairs = list(zip(table.column_names, table.columns, strict=True))
    else:
        pairs = [(getattr(data, "name", "") or f"{prefix}0", data)]
    flat = [part for name, values in pairs for part in _flatten(str(name), _column(values))]
    require_columns(flat)
    require(len({len(one) for _, one in flat}) == 1, "The columns have unequal lengths; give a rectangular table.")
    return pa.table([values for _, values in flat], names=column_names(name for name, _ in flat))


def _column(values: Any) -> Arrow:
    """Values that Arrow has no plain type for, such as intervals and UUIDs, become categories; periods, dates."""
    import pyarrow as pa

    if str(getattr(values, "dtype", "")).startswith("period"):
        values = sys.modules["pandas"].PeriodIndex(values).to_timestamp()
    try:
        if isinstance(getattr(values, "dtype", None), np.dtype) and not values.dtype.isnative:
            values = _native(np.asarray(values))
        column = values
        if hasattr(values, "__arrow_c_stream__") and not is_pandas(values):
            column = pa.chunked_array(values)
        elif not isinstance(values, pa.Array):
            column = pa.array(list(values) if getattr(values, "ndim", 1) == 2 else values, from_pandas=True)
    except pa.ArrowException, OverflowError, TypeError:  # such as words among numbers; an analysis will name them
        return _as_text(values)
    if isinstance(column.type, pa.FixedShapeTensorType):
        return column.cast(column.type.storage_type)
    if isinstance(column.type.value_type if pa.types.is_dictionary(column.type) else column.type, pa.BaseExtensionType):
        return _as_text(values if is_pandas(values) else column.to_pylist()).dictionary_encode()
    return column


def _as_text(values: Iterable[object]) -> "pa.Array":
    import pyarrow as pa

    is_missing = sys.modules["pandas"].isna if "pandas" in sys.modules else lambda value: value != value
    return pa.array([None if one is None or is_missing(one) is True else str(one) for one in values], pa.string())


def _flatten(name: str, values: Arrow) -> list[tuple[str, Arrow]]:
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = values.type
    if pa.types.is_run_end_encoded(kind):
        return _flatten(name, pc.run_end_decode(values))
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


def without_nan(values: Arrow) -> Arrow:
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


def declared_exclusions(schema: "pa.Schema") -> dict[str, str]:
    """The columns that a frame, or the Parquet file written from one, declares to be no quantities, with the reason."""
    import pyarrow as pa

    pandas = schema.pandas_metadata or {}
    categorical = {one["field_name"] for one in pandas.get("columns", ()) if one["pandas_type"] == "categorical"}
    reasons = {}
    for name, field in zip(column_names(schema.names), schema, strict=True):
        require(getattr(field.type, "precision", 0) <= 38, f"Column {name!r} has over 38 digits; save it as reals.")
        is_extension = isinstance(field.type, pa.BaseExtensionType) or b"ARROW:extension:name" in (field.metadata or ())
        if field.name in pandas.get("index_columns", ()):
            reasons[name] = "index"
        elif pa.types.is_duration(field.type) or "pandas.period" in f"{field.type} {field.metadata}":
            reasons[name] = TIMES  # Parquet holds both as plain integers
        elif is_extension or field.name in categorical or pa.types.is_dictionary(field.type):
            reasons[name] = CATEGORIES
    return reasons
