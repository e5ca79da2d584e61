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
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{uuid.uuid4().hex[:12]}.tmp")
    try:
        if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
            yield target
            return
        yield temporary
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise InputError(
            f"{path} can't be written ({os.strerror(error.errno) if error.errno else error}); choose another place."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _inert(value: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula; an apostrophe makes it text."""
    return (
        f"'{value}"
        if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
        else value
    )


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
    require(
        suffix in (".csv", ".parquet"), f"{path} has an unknown ending; use {also and also + ', '}.csv or .parquet."
    )
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    with replacing(path) as temporary:
        if suffix == ".parquet":
            pyarrow.parquet.write_table(table, temporary)
            return
        safe = [
            pa.array(map(_inert, one.to_pylist()), one.type) if pa.types.is_string(one.type) else one
            for one in table.columns
        ]
        pyarrow.csv.write_csv(pa.table(safe, names=list(map(_inert, table.column_names))), temporary)
