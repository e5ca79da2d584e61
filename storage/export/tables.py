"""Writing files: whole or not at all, and with text that stays text in a spreadsheet."""

import contextlib
import csv
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from crossedge.errors import InputError, require


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` if the block ends well. A link is written through."""
    destination = Path(os.path.realpath(path))
    temporary = destination.with_name(f".{uuid.uuid4().hex[:12]}.tmp")
    try:
        if destination.exists() and not destination.is_file():  # a pipe or a device must not be replaced
            yield destination
            return
        yield temporary
        if destination.exists():
            shutil.copymode(destination, temporary)
        temporary.replace(destination)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(f"{path} can't be written ({cause}); choose another place.") from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _inert(value: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula; an apostrophe makes it text."""
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value


def write_csv(stream: TextIO, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    writer = csv.writer(stream, lineterminator="\r\n")  # with this ending a bare CR in a cell is quoted too
    writer.writerow(map(_inert, names))
    writer.writerows(map(_inert, row) for row in rows)


def write_table(path: str | Path, columns: dict[str, Any], also: str = "") -> None:
    """Write columns as CSV or Parquet, by the file's ending. `also` names another that the caller takes."""
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    suffix = Path(path).suffix.lower()
    endings = f"{also}, .csv or .parquet" if also else ".csv or .parquet"
    require(suffix in (".csv", ".parquet"), f"{path} has an unknown ending; use {endings}.")
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    with replacing(path) as temporary:
        if suffix == ".parquet":
            pyarrow.parquet.write_table(table, temporary)
            return
        cells = table.columns
        safe = [pa.array(map(_inert, one.to_pylist()), one.type) if one.type == "string" else one for one in cells]
        pyarrow.csv.write_csv(pa.table(safe, names=list(map(_inert, table.column_names))), temporary)
