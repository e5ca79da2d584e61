"""The one way that an analysis runs on stored data: find its result by key, or compute it and store it.

This module and all that it imports must load quickly: it is the whole of a repeated question.
"""

import contextlib
import json
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from crossedge import __version__, analyses, results
from crossedge.errors import require_whole
from crossedge.runtime import running, split_options
from crossedge.storage import datasets, records, schema
from crossedge.storage.selection import Selection
from crossedge.storage.session import as_json, digest
from crossedge.storage.store import Store

if TYPE_CHECKING:
    from crossedge.jobs.stored import StoredTable

DEFAULTS = {"seed": 0, "metric": "euclidean", "test": "original", "quick": False}


class Job:
    """Holds the file for reading from its start until `release`, so that all its data is of one version."""

    def __init__(
        self, store: Store, analysis: str, names: Sequence[str], parameters: dict[str, Any], renames: bool = False
    ) -> None:
        self.renames = renames
        self.store, self.analysis, self.names, self.parameters = store, analysis, names, parameters
        self.method = analyses.ANALYSES[analysis].version
        self.started, self._clock = datasets.now(), time.monotonic()
        self.job_id: int | None = None
        self._open = contextlib.ExitStack()

    def __enter__(self) -> "Job":
        while True:
            with contextlib.ExitStack() as stack:
                given = self.parameters
                self.selection = Selection(
                    stack.enter_context(self.store.read(light=True)),
                    self.names,
                    given.get("where"),
                    given.get("sample"),
                    given.get("seed", 0),
                )
                if not (edited := self.selection.edited()):
                    self._open = stack.pop_all()
                    return self
            with self.store.write() as session:
                for name in edited:
                    datasets.adopt_edits(session, name)

    def __exit__(self, *error: Any) -> None:
        self._open.__exit__(*error)

    def release(self) -> None:
        self._open.close()

    def key(self, options: dict[str, Any], refitted: bool = False) -> str:
        """Everything that a result depends on. The space follows from the data and the count of refits."""
        first, *others = self.selection.datasets
        standing = [
            (first.dataset_id, first.refits + refitted, first.aside),
            *((one.dataset_id, one.refits, one.aside) for one in others),
        ]
        return digest(
            self.analysis, self.method, standing, self.selection.fingerprint(), self.selection.scope(), options
        )

    def commit(self, table: "StoredTable", key: str | None = None, result: results.Result | None = None) -> None:
        """Write what the job has so far; with a result, the job is done."""
        self.release()
        first, *others = self.selection.datasets
        with self.store.write(light=True) as session:
            if not all(
                session.find(schema.datasets, dataset_id=one.dataset_id, name=one.name)
                for one in self.selection.datasets
            ):
                return  # dropped meanwhile
            for one in self.selection.datasets:
                if not datasets.is_sealed(session, one):
                    datasets.adopt_edits(session, one.name)  # which seals it, so that later questions need no checksum
            table.flush(session)
            standing: dict[str, Any] = {
                "status": "done" if result else "unfinished",
                "work": table.work,
                "seconds": time.monotonic() - self._clock,
            }
            asked = {
                "dataset_id": first.dataset_id,
                "other_id": others[0].dataset_id if others else None,
                "analysis": self.analysis,
            }
            asked |= {"parameters": as_json(self.parameters)}
            self.job_id = self.job_id or next(
                (one.job_id for one in session.find(schema.jobs, status="unfinished", **asked)), None
            )
            standing |= {
                "seed": self.parameters.get("seed", 0),
                "version": __version__,
                "data_version": first.version,
                "started": self.started,
            }
            if self.job_id:
                session.update(schema.jobs, self.job_id, **standing)
            else:
                self.job_id = session.insert(schema.jobs, **asked, **standing)
            if result:
                found = result.to_dict()
                value = found[analyses.ANALYSES[self.analysis].headline]
                places = {"dataset_id": first.dataset_id, "space_id": table.space_id, "tree_id": table.tree_id}
                session.insert(
                    schema.results,
                    job_id=self.job_id,
                    key=key,
                    state=table.tree_state,
                    value=value and float(value),
                    result=json.dumps(found),
                    **places,
                )
                if isinstance(result, results.Representation):
                    records.keep_representation(session, first.name, found, self.renames)


def run(
    store: Store, analysis: str, names: Sequence[str], given: dict[str, Any], whole: bool = False, renames: bool = False
) -> Any:
    """Answer a question about one dataset or two. `whole` wants the parts of a result that aren't stored with it.

    Only with `renames` may a representation take a name that stands for another.
    """
    given, how = split_options(given)
    refit = given.pop("refit", False)
    if isinstance(fitted := given.get("representation"), results.Representation):
        given["representation"] = fitted.space
    for name in "seed", "sample":
        require_whole(given.get(name), name, 0, 2**63 - 1)
    parameters = json.loads(as_json(given))
    with running(**how), Job(store, analysis, names, parameters, renames) as job:
        session = job.selection.session
        options = {name: value for name, value in parameters.items() if name != "where"}
        if isinstance(fitted, str):
            options["representation"] = records.representation(session, fitted)
        if len(names) == 2 and analysis in ("compare", "suspects"):
            options["sides"] = [names[0], names[1] + " (again)" * (names[0] == names[1])]
        key = job.key(_essential(options), refit)
        stored = None if refit else records.result(session, key)
        if stored and not whole and not (analysis == "represent" and records.is_due(session, stored, renames)):
            return getattr(results, analyses.ANALYSES[analysis].result)(**stored | {"work": "reused"})

        from crossedge.jobs.stored import StoredTable

        table = StoredTable(job)
        try:
            result = analyses.run(analysis, table, options | {"refit": refit})
        except KeyboardInterrupt:
            if table.waiting():
                job.commit(table)
            raise
        if not (stored and whole) or table.waiting():
            job.commit(table, key, result)
        return result


def _essential(options: dict[str, Any]) -> dict[str, Any]:
    """The options without those that only spell out a common default."""
    defaults = DEFAULTS | {"scale": "none" if options.get("metric") == "cosine" else "standard"}
    return {name: value for name, value in options.items() if name not in defaults or value != defaults[name]}
