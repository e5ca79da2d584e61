"""A job is one run of one question. It opens the transactions, and queues the writes until they are saved."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence

from crossedge.analyses.base import Question
from crossedge.prepare.plan import PREPARATION_VERSION
from crossedge.results import Result
from crossedge.storage.catalogue import datasets
from crossedge.storage.catalogue.selection import Selection
from crossedge.storage.schema import DatasetRecord, JobRecord
from crossedge.storage.session import Session, as_json, digest
from crossedge.storage.store import Store
from crossedge.version import __version__

SAVE_SECONDS = 2.0  # a job of many steps saves them this often


@contextlib.contextmanager
def selecting(
    store: Store, names: Sequence[str], where: str | None = None, labels: Sequence[str] = ()
) -> Iterator[list[Selection]]:
    """Hold the file for reading, so that all rows are of one version. Edits by other clients are recorded first."""
    while True:
        with store.read(light=True) as session:
            records = [datasets.named(session, name) for name in names]
            if not (edited := [one.name for one in records if not datasets.is_current(session, one)]):
                columns = [name for one in records if names[1:] for name in datasets.columns(session, one)]
                yield [Selection(session, one, where, columns, labels) for one in records]
                return
        with store.write() as session:
            for name in edited:
                datasets.adopt_edits(session, name)


class Job:
    def __init__(self, store: Store, question: Question[Result], records: Sequence[DatasetRecord]) -> None:
        self.store, self.question, self.datasets, self.dataset = store, question, records, records[0]
        self.other_id = records[1].dataset_id if records[1:] else None
        self.unsaved: list[Callable[[Session], None]] = []
        self._started, self._clock = datasets.now(), time.monotonic()

    def key(self, *parts: object) -> str:
        """A key for anything that the job stores. A new version of the method or of preparation changes it."""
        return digest(self.question.analysis, self.question.version, PREPARATION_VERSION, *parts)

    def scope(self, labels: Sequence[str] = ()) -> str:
        """The filter, sample, second table and labels that select the rows, as JSON; empty if there are none."""
        question, other = self.question, self.datasets[1].name if self.other_id else None
        sample = question.sample and [question.sample, question.seed]
        parts = {"where": question.where, "sample": sample, "with": other, "having": labels}
        return as_json(given) if (given := {name: part for name, part in parts.items() if part}) else ""

    def pair_scope(self) -> str:
        """The scope of two whole tables."""
        return as_json({"with": self.datasets[-1].name})

    def read(self) -> contextlib.AbstractContextManager[Session]:
        return self.store.read(light=True)

    def save(self, work: str = "built", finish: Callable[[Session, int], None] | None = None) -> None:
        """Write what is unsaved, in one transaction. `finish` writes the result, given the job's id."""
        if not self.store.is_writable():  # a read-only file gives answers, and keeps none
            self.unsaved.clear()
            return
        with self.store.write(light=True) as session:
            if all(datasets.still_exists(session, one) for one in self.datasets):
                for write in self.unsaved:
                    write(session)
                job_id = self._record(session, "done" if finish else "unfinished", work)
                if finish:
                    finish(session, job_id)
        self.unsaved.clear()

    def _record(self, session: Session, status: str, work: str) -> int:
        """Write the job's record, over that of any unfinished job with the same question."""
        given = self.question.non_defaults()
        parameters = {name: given[name] for name in given.keys() - {"threads", "scheduler", "force", "refit"}}
        asked = {"dataset_id": self.dataset.dataset_id, "other_id": self.other_id}
        identity = asked | {"analysis": self.question.analysis, "parameters": as_json(parameters)}
        versions = {"seed": self.question.seed, "version": __version__, "data_version": self.dataset.version}
        values = {"status": status, "work": work, "started": self._started, "seconds": time.monotonic() - self._clock}
        for earlier in session.find(JobRecord, status="unfinished", **identity):
            session.update(JobRecord, earlier.job_id, **versions, **values)
            return earlier.job_id
        return session.insert(JobRecord, **identity, **versions, **values)
