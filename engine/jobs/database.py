"""The stored API: a database, and its datasets."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crossedge import results
from crossedge.errors import CrossedgeError, InputError, require
from crossedge.jobs import files
from crossedge.jobs.runner import Job, run
from crossedge.storage import appending, datasets, guard, inputs, labelling, records
from crossedge.storage.inputs import Incoming
from crossedge.storage.session import Session
from crossedge.storage.store import Store

if TYPE_CHECKING:
    import numpy as np

Records = list[dict[str, Any]]


class Database:
    """A DuckDB file of datasets, trees and results. It is held only while a call reads or commits."""

    def __init__(self, path: str | os.PathLike[str], timeout: float = 60) -> None:
        require(str(path) not in ("", ":memory:"), "A database is a file; give a path, or use the functions on arrays.")
        self._store = Store(path, timeout)

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        self._store.forget()

    def __repr__(self) -> str:
        return f"Database({str(self._store.path)!r})"

    def __getitem__(self, source: "str | Path | Dataset") -> "Dataset":
        """The dataset of this name, or of this file, which is imported if it is new or has changed."""
        return source if isinstance(source, Dataset) else Dataset(self, files.resolve(self._store, source).name)

    def __contains__(self, name: str) -> bool:
        return any(one["name"].casefold() == name.casefold() for one in self.datasets())

    @contextlib.contextmanager
    def trying(self, source: str | Path, beside: str | None = None) -> Iterator["Dataset"]:
        """As `db[source]`, but a file that is imported for the block is dropped again if the block's input is bad.

        The dataset named as `beside` is another side of the question, and is never replaced.
        """
        name, created = files.resolve(self._store, source, beside)
        try:
            yield Dataset(self, name)
        except InputError:
            if created:
                with self._store.write() as session:
                    dataset = datasets.named(session, name)
                    if not dataset.edited and not records.questions(session, dataset.dataset_id):
                        datasets.drop(session, name)
            raise

    def add(
        self, name: str | None, data: Any, *, replace: bool = False, again: bool = False, **reading: Any
    ) -> "Dataset":
        """Import an array, a frame, a file or a list of files. A name of None takes the file's.

        A file whose content is given twice is read once, unless `again`.
        `reading` settles what a file leaves open: separator, decimal, thousands, date_order, encoding, header,
        header_rows, unnamed, skip, sheet.
        """
        paths = inputs.paths_of(data)
        require(name is not None or paths, "Data from memory needs a name; give one.")
        described = files.add(
            self._store,
            files.name_for(paths[0]) if name is None and paths else str(name),
            data,
            replace,
            again,
            reading,
        )
        return Dataset(self, described["name"], described)

    def drop(self, name: str) -> dict[str, Any]:
        """Remove a dataset, with its trees and results."""
        with self._store.write() as session:
            dataset = datasets.drop(session, name)
        return {"name": dataset.name, "rows": dataset.rows}

    def datasets(self) -> Records:
        """The rows of the `datasets` view."""
        return self.sql("FROM datasets ORDER BY name") if self._store.exists() else []

    def jobs(self) -> Records:
        """The rows of the `jobs` view."""
        return self.sql("FROM jobs ORDER BY job_id") if self._store.exists() else []

    def query(self, query: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """Run one SELECT statement; return its column names and its rows."""
        with self._store.read() as session:
            cursor = session.run(guard.query(session, query))
            names = [column[0] for column in cursor.description]
            zoned = any(
                "TIME ZONE" in str(column[1]) for column in cursor.description
            )  # which only Arrow reads unaided
            return names, list(
                zip(*(one.to_pylist() for one in cursor.to_arrow_table().columns), strict=True)
            ) if zoned else cursor.fetchall()

    def sql(self, query: str) -> Records:
        """Run one SELECT statement; return a dict for each row. A repeated column name gets a suffix."""
        from crossedge.storage.names import unused

        names, rows = self.query(query)
        keys: list[str] = []
        for name in names:
            keys.append(unused(name, [key.casefold() for key in keys]))
        return [dict(zip(keys, row, strict=True)) for row in rows]

    def check(self, repair: bool = False) -> dict[str, Any]:
        """Verify the stored trees against their data. `repair` drops the bad ones, with their results."""
        from crossedge.jobs.upkeep import check

        return check(self._store, repair)

    def compact(self) -> dict[str, Any]:
        """Drop superseded trees, and shrink the file."""
        from crossedge.jobs.upkeep import compact

        return compact(self._store)


class Dataset:
    """A stored table. Each analysis takes the options of the function of its name, with columns given by name."""

    def __init__(self, database: Database, name: str, imported: dict[str, Any] | None = None) -> None:
        self.database, self.name, self._store = database, name, database._store
        self.imported = imported  # what the import understood, if this object came from `add`

    def __repr__(self) -> str:
        return f"Dataset({self.name!r})"

    @property
    def rows(self) -> int:
        return int(self.describe()["rows"])

    def describe(self) -> dict[str, Any]:
        """Its size, version and columns."""
        with self._store.read() as session:
            return datasets.describe(session, datasets.named(session, self.name))

    def check_output(self, output: str | Path | None) -> None:
        """Refuse an output that would overwrite the database, or a file that any dataset came from."""
        inputs.check_output(self._store, output)

    def _loading(
        self, data: Any, reading: dict[str, Any]
    ) -> contextlib.AbstractContextManager[tuple[Session, Incoming]]:
        from crossedge.storage.reading import loading

        if not inputs.paths_of(data):
            return loading(self._store, data, reading)
        with self._store.read(light=True) as session:
            context = appending.reading_context(session, self.name)
        return loading(self._store, data, reading, *context)

    def append(self, data: Any, *, again: bool = False, **reading: Any) -> dict[str, Any]:
        """Add rows, given as to `Database.add`. Columns are matched by name. The next question updates the trees.

        A file whose content was added before is skipped, unless `again`. Arrays and frames are always added.
        """
        with self._loading(data, reading) as (session, incoming):
            dataset, outcome = appending.append(session, self.name, incoming, again)
        return _standing(dataset) | outcome

    def delete(self, where: str) -> dict[str, Any]:
        """Remove the rows for which a SQL condition holds."""
        with self._store.write(light=True) as session:
            dataset, deleted = datasets.delete(session, self.name, where)
        return _standing(dataset) | {"deleted": deleted}

    def relabel(
        self, column: str, expression: str | None = None, *, data: Any = None, key: str = "row_id", **reading: Any
    ) -> dict[str, Any]:
        """Add or correct a label column, from a SQL expression, or from `data` that has the column and the `key`."""
        require((expression is None) != (data is None), "Give the labels either as a SQL expression or as a file.")
        if expression is None:
            with self._loading(data, reading) as (session, incoming):
                dataset, matched = labelling.relabel_from(session, self.name, column, incoming, key)
            return _standing(dataset) | {"labelled": matched}
        with self._store.write() as session:
            dataset = labelling.relabel(session, self.name, column, expression)
        return _standing(dataset) | {"labelled": dataset.rows}

    def refresh(self, **running: Any) -> Records:
        """Ask again every question that was ever asked of this dataset, and finish any unfinished job."""
        from crossedge.analyses import ANALYSES

        with self._store.read() as session:
            asked = records.questions(session, datasets.named(session, self.name).dataset_id)
        done = []
        for one in asked:
            names, parameters = [name for name in (one.dataset, one.other_dataset) if name], json.loads(one.parameters)
            record = {"analysis": one.analysis, "parameters": parameters, "work": None, "value": None, "error": None}
            try:
                result = run(self._store, one.analysis, names, parameters | running)
                record |= {"work": result.work, "value": getattr(result, ANALYSES[one.analysis].headline)}
            except CrossedgeError as error:  # one question that no longer applies must not stop the rest
                record["error"] = str(error)
            done.append(record)
        return done

    def ask(self, analysis: str, other: Any = None, whole: bool = False, **options: Any) -> Any:
        """Run an analysis by name. Without `whole`, a tree's result comes without its edges, and so at once."""
        return self._ask(analysis, other, whole, True, **options)

    def _ask(self, analysis: str, other: Any = None, whole: bool = False, renames: bool = False, **options: Any) -> Any:
        names = [self.name]
        if other is not None:
            names.append((other if isinstance(other, Dataset) else files.resolve(self._store, other, self.name)).name)
        if analysis == "represent":
            options["name"] = options.get("name") or f"{self.name}_{options.get('family') or 'linear'}"
        return run(self._store, analysis, names, options, whole, renames)

    def tree(self, **options: Any) -> results.SpanningTree:
        return self.ask("tree", whole=True, **options)

    def graph(self, **options: Any) -> results.Graph:
        return self.ask("graph", whole=True, **options)

    def compare(self, other: Any = None, *, by: str | None = None, **options: Any) -> results.Comparison:
        """Compare the groups of the column `by`, or this dataset with another, given as a dataset, a name or a file."""
        return self.ask("compare", other, by=by, **options)

    def bayes_error(self, label: str, **options: Any) -> results.BayesError:
        return self.ask("bayes", label=label, **options)

    def mutual_information(self, x: Any, y: Any, **options: Any) -> results.Information:
        return self.ask("mi", x=x, y=y, **options)

    def copula_dependence(self, **options: Any) -> results.CopulaDependence:
        return self.ask("copula", **options)

    def dependence(self, **options: Any) -> results.Dependence:
        return self.ask("dependence", **options)

    def represent(self, label: str, *, domain: Any = None, **options: Any) -> results.Representation:
        return self.ask("represent", domain, label=label, **options)

    def shift(self, target: Any, label: str | None = None, **options: Any) -> results.Shift:
        return self.ask("shift", target, label=label, **options)

    def fisher(self, parameters: Any, **options: Any) -> results.Fisher:
        return self.ask("fisher", parameters=parameters, **options)

    def suspects(self, label: str | None = None, *, other: Any = None, **options: Any) -> results.Suspects:
        return self.ask("suspects", other, label=label, **options)

    def report(self, label: str, output: str | Path, **options: Any) -> dict[str, Any]:
        """Write a self-contained HTML report on a label."""
        from crossedge.views.pages import write_report

        self.check_output(output)
        return write_report(self._ask, self.name, label, output, options)

    def transform(
        self,
        representation: "str | results.Representation",
        *,
        output: str | Path | None = None,
        keep: Any = None,
        where: str | None = None,
    ) -> "np.ndarray":
        """Apply a fitted representation to the rows. A row with a missing value gives NaNs.

        `output` also writes a .csv or .parquet file of row_id, z0, z1, … and the columns in `keep`.
        """
        from crossedge.analyses.columns import Levels
        from crossedge.analyses.features import resolve
        from crossedge.analyses.represent import transform_table
        from crossedge.jobs.stored import StoredTable
        from crossedge.storage.export import write_table

        self.check_output(output)
        with Job(self._store, "represent", [self.name], {"where": where}) as job:
            space = (
                records.representation(job.selection.session, representation)
                if isinstance(representation, str)
                else representation.space
            )
            table = StoredTable(job)
            carried = table.read(resolve(keep, table, list(table.kinds)))[1]
            ids, points = transform_table(space, table)
        if output:
            others = {name: one.texts() if isinstance(one, Levels) else one for name, one in carried.items()}
            coordinates = {f"z{at}" + "_" * (f"z{at}" in others): axis for at, axis in enumerate(points.T)}
            write_table(output, {"row_id": ids} | coordinates | others)
        return points


def _standing(dataset: Any) -> dict[str, Any]:
    return {"name": dataset.name, "rows": dataset.rows, "version": dataset.version}
