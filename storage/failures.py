"""DuckDB's failures, as errors that name the cause and the fix.

They are told apart by class. Only failures of the file itself are then read for their cause, since any other message
may quote the user's data.
"""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import duckdb

from crossedge.errors import CrossedgeError, InputError, StorageError, database_option, out_of_memory

_OF_THE_SQL = duckdb.ProgrammingError, duckdb.DataError, duckdb.PermissionException, duckdb.NotSupportedError
_OF_THE_USERS_KEYS = duckdb.IntegrityError, duckdb.DependencyException
DISK_FULL = errno.ENOSPC, errno.EFBIG, errno.EDQUOT
_FORBIDDEN = errno.EACCES, errno.EROFS, errno.EPERM


def first_line(error: BaseException) -> str:
    return str(error).split("\n")[0].split("Error: ", 1)[-1].rstrip(".!")


def is_busy(error: duckdb.Error, path: Path, write: bool) -> bool:
    """Whether attaching a file failed because another connection holds it.

    Windows gives the reason in the user's language, so there a file is taken as held if nothing else forbids it.
    """
    if first_line(error).startswith("Cannot open file"):
        return path.is_file() and os.access(path, os.W_OK if write else os.R_OK) and not _says(error, _FORBIDDEN)
    return first_line(error).startswith(("Could not set lock", "Unique file handle conflict"))


def _says(error: BaseException, codes: tuple[int, ...]) -> bool:
    """Whether the system gave one of these reasons. DuckDB passes it on at the end of its message."""
    reason = str(error).split("\n")[0].rstrip('". ')
    return getattr(error, "errno", None) in codes or reason.endswith(tuple(map(os.strerror, codes)))


def _interrupted(error: BaseException | None, outer: BaseException | None) -> bool:
    """Whether Ctrl-C lies behind an error. It may have come in the middle of DuckDB's or SQLAlchemy's own work."""
    if error is None or error is outer:
        return False
    wrapped = type(error) is duckdb.Error and str(error).startswith("KeyboardInterrupt:")
    said = wrapped or (type(error) is RuntimeError and str(error) == "Query interrupted")
    raised = isinstance(error, KeyboardInterrupt | duckdb.InterruptException)
    return said or raised or _interrupted(error.__context__, outer)


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    outer = sys.exception()
    try:
        yield
    except Exception as caught:
        if _interrupted(caught, outer):
            raise KeyboardInterrupt from None
        error = getattr(caught, "orig", caught)  # SQLAlchemy wraps the errors of a migration
        if isinstance(error, duckdb.Error | OSError) and (explanation := _explanation(error, path)):
            raise explanation from error
        raise


def _explanation(error: Exception, path: Path) -> CrossedgeError | None:
    if isinstance(error, duckdb.OutOfMemoryException):
        return out_of_memory()
    if isinstance(error, _OF_THE_SQL):
        return InputError(f"The SQL failed: {first_line(error)}; correct it.{_hint(error)}")
    if isinstance(error, _OF_THE_USERS_KEYS):
        return InputError(f"A constraint on the table forbids this: {first_line(error)}; change the rows, or drop it.")
    if _says(error, DISK_FULL):
        return StorageError(f"The disk of {path} is full, and this change was not made; free some space.")
    if _says(error, _FORBIDDEN):
        return StorageError(f"{path} can't be written; make it and its folder writable, or work on a copy.")
    if not isinstance(error, duckdb.Error):
        return None
    if isinstance(error, duckdb.IOException | duckdb.SerializationException):
        cause = first_line(error).replace(str(path), "")
        if path.is_dir() or "not a valid DuckDB" in cause or "Could not read enough bytes" in cause:
            return StorageError(f"{path} is not a whole DuckDB database; name another file with {database_option()}.")
        if cause.startswith("Corrupt database"):
            return StorageError(f"{path} is damaged; restore it from a backup.")
    return StorageError(f"{path}: {first_line(error)}; check the file and its disk.")


def _hint(error: Exception) -> str:
    if not isinstance(error, duckdb.BinderException | duckdb.CatalogException):
        return ""
    lines = str(error).split("\n")[1:3]
    near = [line.strip() for line in lines if line.startswith(("Candidate bindings", "Did you mean"))]
    quotes = ["Text takes single quotes."] if first_line(error).startswith("Referenced column") else []
    return "".join(f" {line}" for line in near[:1] + quotes)
