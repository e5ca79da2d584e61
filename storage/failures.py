"""DuckDB's failures, as errors that name the cause and the fix."""

import contextlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import duckdb
import sqlalchemy as sa

from crossedge.errors import NO_MEMORY, InputError, LimitError, StorageError

_INTERRUPTED = re.compile("Query interrupted|KeyboardInterrupt:")


def first_line(error: BaseException) -> str:
    return str(error).split("\n")[0].split("Error: ", 1)[-1].rstrip(".!")


def _interrupted(error: BaseException | None, outer: BaseException | None) -> bool:
    """Whether Ctrl-C lies behind an error. It may have come in the middle of DuckDB's or SQLAlchemy's own work."""
    if error is None or error is outer:
        return False
    said = isinstance(error, duckdb.Error | RuntimeError) and _INTERRUPTED.search(str(error))
    kinds = KeyboardInterrupt, duckdb.InterruptException
    return bool(said) or isinstance(error, kinds) or _interrupted(error.__context__, outer)


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    outer = sys.exception()
    try:
        yield
    except Exception as caught:
        error = getattr(caught, "orig", caught)
        text = str(error)
        if _interrupted(caught, outer):
            raise KeyboardInterrupt from None
        if not isinstance(caught, duckdb.Error | sa.exc.DBAPIError | RuntimeError | OSError):
            raise
        if isinstance(error, duckdb.OutOfMemoryException):
            raise LimitError(NO_MEMORY) from error
        for signs, message in (
            (
                ("No space left", "File too large", "quota exceeded"),
                "The disk of {} is full, and this change was not made; free some space.",
            ),
            (
                ("Permission denied", "Read-only file system"),
                "{} can't be written; make it and its folder writable, or work on a copy.",
            ),
            (
                ("not a valid DuckDB", "Is a directory", "Could not read enough bytes"),
                "{} is not a whole DuckDB database; name another file with --db.",
            ),
            (("Corrupt database", "checksum"), "{} is damaged; restore it from a backup."),
        ):
            if any(sign in text for sign in signs):
                raise StorageError(message.format(path)) from error
        if isinstance(
            error,
            duckdb.ProgrammingError | duckdb.DataError | duckdb.PermissionException | duckdb.NotSupportedError,
        ):
            hint = next(
                (
                    f" {line.strip()}"
                    for line in text.split("\n")[1:3]
                    if "Candidate bindings" in line or "Did you mean" in line
                ),
                "",
            )
            hint += " Text takes single quotes." * ("Referenced column" in text)
            raise InputError(f"The SQL failed: {first_line(error)}; correct it.{hint}") from error
        if isinstance(error, duckdb.Error):
            raise StorageError(f"{path}: {first_line(error)}; check the file and its disk.") from error
        raise
