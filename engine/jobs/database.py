"""The stored API: a database of datasets."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Self, Unpack

from crossedge.errors import InputError, require
from crossedge.jobs import files, upkeep
from crossedge.jobs.dataset import Dataset, describe
from crossedge.options import Record
from crossedge.storage import guard
from crossedge.storage.catalogue import datasets, inputs, records
from crossedge.storage.names import unused
from crossedge.storage.reading.frames import Importable
from crossedge.storage.reading.options import ReadingOptions
from crossedge.storage.store import Store


class Database:
    """A DuckDB file of datasets, trees and results. It is held only while a call reads or commits."""

    def __init__(self, path: str | os.PathLike[str], timeout: float = 60) -> None:
        require(str(path) not in ("", ":memory:"), "A database is a file; give a path, or use the functions on arrays.")
        self._store = Store(path, timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._store.forget()

    def __repr__(self) -> str:
        return f"Database({str(self._store.path)!r})"

    def __getitem__(self, source: str | Path | Dataset) -> Dataset:
        """The dataset of this name, or of this file, which is imported if it is new or has changed."""
        return source if isinstance(source, Dataset) else Dataset(self._store, files.resolve(self._store, source).name)

    def __contains__(self, name: str) -> bool:
        return any(one["name"].casefold() == name.casefold() for one in self.datasets())

    @contextlib.contextmanager
    def trying(self, source: str | Path, beside: str | None = None) -> Iterator[Dataset]:
        """As `db[source]`, but a file that is imported for the block is dropped again if the block's input is bad.

        The dataset named as `beside` is another side of the question, and is never replaced.
        """
        name, created = files.resolve(self._store, source, beside)
        try:
            yield Dataset(self._store, name)
        except InputError:
            if created:
                with self._store.write() as session:
                    dataset = datasets.named(session, name)
                    if not dataset.edited and not records.questions(session, dataset.dataset_id):
                        datasets.drop(session, name)
            raise

    def add(
        self,
        name: str | None,
        data: Importable,
        *,
        replace: bool = False,
        again: bool = False,
        **reading: Unpack[ReadingOptions],
    ) -> Dataset:
        """Import an array, a frame, a file or a list of files. A name of None takes the file's.

        A file whose content is given twice is read once, unless `again`. `reading` settles what a file leaves open.
        """
        from crossedge.storage.reading.loading import loading

        paths = inputs.paths_of(data)
        require(name is not None or paths, "Data from memory needs a name; give one.")
        name = files.name_for(paths[0]) if name is None and paths else str(name)
        with loading(self._store, data, reading) as (session, incoming):
            dataset = datasets.store(session, name, incoming, replace, dict(reading), again=again)
            return Dataset(self._store, dataset.name, describe(session, dataset) | {"read_as": incoming.understood})

    def drop(self, name: str) -> Record:
        """Remove a dataset, with its trees and results."""
        with self._store.write() as session:
            dataset = datasets.drop(session, name)
        return {"name": dataset.name, "rows": dataset.rows}

    def datasets(self) -> list[Record]:
        """The rows of the `datasets` view."""
        return self.sql("FROM datasets ORDER BY name") if self._store.exists() else []

    def jobs(self) -> list[Record]:
        """The rows of the `jobs` view."""
        return self.sql("FROM jobs ORDER BY job_id") if self._store.exists() else []

    def query(self, query: str) -> tuple[list[str], list[tuple[object, ...]]]:
        """Run one SELECT statement; return its column names and its rows."""
        with self._store.read() as session:
            cursor = session.run(guard.query(session, query))
            names = [column[0] for column in cursor.description]
            if any("TIME ZONE" in str(column[1]) for column in cursor.description):  # DuckDB itself would need pytz
                return names, list(zip(*(one.to_pylist() for one in cursor.to_arrow_table().columns), strict=True))
            return names, cursor.fetchall()

    def sql(self, query: str) -> list[Record]:
        """Run one SELECT statement; return a dict for each row. A repeated column name gets a suffix."""
        names, rows = self.query(query)
        keys: list[str] = []
        for name in names:
            keys.append(unused(name, [key.casefold() for key in keys]))
        return [dict(zip(keys, row, strict=True)) for row in rows]

    def check(self, repair: bool = False) -> Record:
        """Verify the stored trees against their data. `repair` drops the bad ones, with their results."""
        return upkeep.check(self._store, repair)

    def compact(self) -> Record:
        """Drop superseded trees, and shrink the file."""
        return upkeep.compact(self._store)


def open(path: str | os.PathLike[str] = "crossedge.duckdb", timeout: float = 60) -> Database:
    """Open a database, which is created on the first write. `timeout` is how many seconds to wait for its lock.

    >>> with open("study.duckdb") as db:
    ...     db.add("line", {"x": [0.5, 1.5, 4.5]}).tree(scale="none").total_length
    4.0
    """
    return Database(path, timeout)
