"""The files that datasets came from. They are never overwritten, and never added twice by accident."""

import hashlib
import os
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from crossedge.errors import InputError
from crossedge.options import Record
from crossedge.runtime import log
from crossedge.spelling import fold
from crossedge.storage.catalogue.conventions import Conventions, Spellings
from crossedge.storage.names import ROW_ID, kind_of, quoted
from crossedge.storage.schema import DatasetRecord, InputRecord
from crossedge.storage.session import Session, digest
from crossedge.storage.store import Store

COMPRESSED = (".gz", ".bz2", ".xz")
SETTLED_SECONDS = 0.1  # a file changed this lately could change again without its time stamps showing it


class Part(NamedTuple):
    """The rows of one file, or of a frame."""

    relation: str  # SQL
    name: str | None = None  # as the user gave it; None for a frame
    path: Path | None = None  # None for standard input too
    digest: str | None = None
    stamps: list[int] | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Incoming:
    """Rows that have been read, and are ready to be stored. All the parts have the same column names."""

    parts: list[Part]
    default_exclusions: dict[str, str] = field(default_factory=dict)
    conventions: Conventions = field(default_factory=Conventions)
    spellings: Spellings = field(default_factory=dict)
    understood: Record = field(default_factory=dict)  # for the user
    outline: list[object] | None = None  # the file's layout, used to tell whether saved reading options still apply


def union(parts: list[Part]) -> str:
    return " UNION ALL BY NAME ".join(f"FROM {part.relation}" for part in parts)


def paths_of(data: Any) -> list[Path] | None:
    """The files that `data` names, if it is a path or a list of them."""
    given = data if isinstance(data, list | tuple) and data else [data]
    are_paths = all(isinstance(one, str | os.PathLike) for one in given)
    return [Path(one).expanduser() for one in given] if are_paths else None


def unpacked_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def path_text(path: Path) -> str:
    """A file's full path as the database holds it, which is in UTF-8 under any locale."""
    return os.fsencode(path.resolve()).decode(errors="replace")


def stamps(path: Path) -> list[int] | None:
    """What shows that a file is unchanged, without reading it; None if it changed too lately to tell."""
    found = path.stat()
    fine = found.st_ctime_ns % 10**9  # some file systems count in whole seconds, or twos
    settled = time.time() - found.st_ctime > (SETTLED_SECONDS if fine else 2)
    return [found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns] if settled else None


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _checksum(session: Session, relation: str, among: Collection[str] | None = None) -> str:
    """A checksum of the columns' names and values. It ignores the order of the rows, and the kind of number."""
    types = {name: kind for name, kind in session.types(relation).items() if among is None or fold(name) in among}
    columns = zip(map(quoted, types), types.values(), strict=True)
    # A whole number counts as a real, unless it is too long to be one.
    number = "if(abs({0}::DOUBLE) < 9e15, hash({0}::DOUBLE), hash({0}))".format
    values = (number(name) if kind_of(kind) == "number" else name for name, kind in columns)
    total = session.value(f"SELECT sum(hash(hash(0, {', '.join(values)}))) FROM {relation}")
    return digest(list(map(fold, types)), total)


def admit(
    session: Session, dataset: DatasetRecord, parts: list[Part], again: bool = False, by_rows: bool = True
) -> list[Part]:
    """The parts that the dataset doesn't hold yet, which are recorded as its next rows.

    Without `by_rows`, only a file with the same bytes as an earlier one is a repeat.
    """
    admitted, first = [], dataset.next_row
    for part in parts:
        if part.name is not None:
            rows = session.value(f"SELECT count(*) FROM {part.relation}")
            # Skip the checksum of a dataset's only file. It can be computed from the table later.
            checksum = _checksum(session, part.relation) if first or parts[1:] else None
            if not again and _is_repeat(session, dataset, part, rows, checksum if by_rows else None):
                log.warning("The rows of %s are in %r already, and were not added again.", part.name, dataset.name)
                record(session, dataset, part)
                continue
            record(session, dataset, part, digest=part.digest, checksum=checksum, first_row=first, rows=rows)
            first += rows
        admitted.append(part)
    return admitted


def _is_repeat(session: Session, dataset: DatasetRecord, part: Part, rows: int, checksum: str | None) -> bool:
    """Whether a file with the same bytes or the same rows was added before, and any of those rows remains."""
    for earlier in session.find(InputRecord, dataset_id=dataset.dataset_id):
        same = part.digest and (earlier.digest, earlier.sheet) == (part.digest, part.sheet)
        if same or (checksum and earlier.rows == rows):
            held = _rows_of(dataset, earlier)
            names = set(map(fold, session.types(part.relation)))
            same = same or checksum == (earlier.checksum or _checksum(session, held, names))
            is_pending = earlier.first_row >= dataset.next_row  # it was given with this file
            if same and (is_pending or session.value(f"SELECT true FROM {held} LIMIT 1")):
                return True
    return False


def _rows_of(dataset: DatasetRecord, file: InputRecord) -> str:
    ids = f"{ROW_ID} >= {file.first_row} AND {ROW_ID} < {file.first_row + file.rows}"
    return f"(SELECT * EXCLUDE {ROW_ID} FROM {quoted(dataset.table_name)} WHERE {ids})"


def before_change(session: Session, dataset: DatasetRecord) -> None:
    """Take the checksum of a dataset's first file, if that was put off, while its rows are still as they came."""
    first = {"dataset_id": dataset.dataset_id, "first_row": 0, "checksum": None}
    for file in session.find(InputRecord, **first):
        held = _rows_of(dataset, file)
        session.update(InputRecord, first, checksum=_checksum(session, held))


def holds_first_file_only(session: Session, dataset: DatasetRecord) -> bool:
    """Whether no row has been appended or deleted since the dataset was imported."""
    first = session.find(InputRecord, dataset_id=dataset.dataset_id, first_row=0, rows=dataset.next_row)
    return bool(first) and dataset.rows == dataset.next_row


def record(session: Session, dataset: DatasetRecord, part: Part, **content: object) -> None:
    """Note a file as one of a dataset's. Without its `content` it is only kept from being overwritten."""
    identity = {"dataset_id": dataset.dataset_id, "path": part.path and path_text(part.path)}
    if content or (part.path and not session.find(InputRecord, **identity)):
        session.insert(InputRecord, **identity, sheet=part.sheet, **content)


def check_output(store: Store, output: str | os.PathLike[str] | None) -> None:
    """Refuse an output that is the database, or a file that any dataset came from, under whatever name or link."""
    if not output or not os.path.exists(output) or not store.exists():
        return
    if store.path.samefile(output):
        raise InputError(f"{output} is the database; write to another file.")
    with store.read(light=True) as session:
        known = session.run("SELECT DISTINCT path, dataset FROM inputs WHERE path IS NOT NULL").fetchall()
    for path, dataset in known:
        if os.path.exists(path) and os.path.samefile(path, output):
            cause = f"{output} is a file that the dataset {dataset!r} came from"
            raise InputError(f"{cause}; write to another file, or `drop` the dataset first.")
