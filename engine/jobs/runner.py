"""The one way that a question is answered on stored data: look it up, or read, prepare, analyse and save."""

import dataclasses
import functools
import json
from collections.abc import Sequence
from typing import cast

from crossedge.analyses.base import Question
from crossedge.analyses.rowtree import Origin, RowTree
from crossedge.analyses.tree import SpanningTree
from crossedge.distributed import running
from crossedge.errors import require
from crossedge.jobs.job import Job, selecting
from crossedge.jobs.stored_table import table_of
from crossedge.jobs.tree_store import TreeStore
from crossedge.prepare import RowReader, Rows, prepare
from crossedge.results import Result
from crossedge.runtime import serial_blas
from crossedge.storage.catalogue import datasets, inputs, records
from crossedge.storage.catalogue.selection import Selection
from crossedge.storage.schema import ResultRecord, TreeRecord
from crossedge.storage.session import Session
from crossedge.storage.store import Store


def answer[R: Result](store: Store, question: Question[R], names: Sequence[str], with_edges: bool = False) -> R:
    """Answer a question about one dataset or two. Without `with_edges`, a stored tree is read only if it is used."""
    with running(question.threads, question.scheduler, question.force):
        with selecting(store, names, question.where, question.labels()) as selections:
            session, job = selections[0].session, Job(store, question, [one.dataset for one in selections])
            if isinstance(name := question.representation, str):
                question = dataclasses.replace(question, representation=records.representation(session, name))
            key = _result_key(job, question, selections)
            stored = None if question.refit else records.result(session, key)
            if stored and not with_edges:
                if issubclass(question.result, SpanningTree):
                    stored["load"] = functools.partial(_load_tree, store, question, names, stored["total_length"])
                stored["work"] = "reused"
                return cast(R, question.result(**stored))

            table = table_of(selections)
            rows = RowReader(table, question.plan(question.chooser(table)))
            origin = Origin(functools.partial(_read_all, store, names), functools.partial(inputs.check_output, store))
            trees = TreeStore(job, selections, rows, origin)
            if not (data := trees.recall(session, rows)):
                features = rows.features()
                trees.read_base(session)

        if question.refit:  # saved with the new scale, even if the job is then interrupted
            job.unsaved.append(lambda session: datasets.count_refit(session, job.dataset))
        # The file is unlocked from here on, except while the job reads checkpoints or saves.
        try:
            with serial_blas:  # crossedge supplies the threads, and keeps to the limit on them
                result = question.run(data or prepare(rows, features, trees.adjust), trees, trees.checkpoints)
        except KeyboardInterrupt:
            if trees.checkpoints.work == "built" or trees.work != "reused":
                job.save()
            raise
        if not stored or job.unsaved:
            job.save(result.work, functools.partial(_write_result, job, trees, key, result))
        return result


def _result_key(job: Job, question: Question[Result], selections: Sequence[Selection]) -> str:
    """Everything that a result depends on. A refit may change the scale, so refits are counted."""
    ignored = {"threads", "scheduler", "force", "refit"}
    options = {name: value for name, value in question.non_defaults().items() if name not in ignored}
    tables = [(one.dataset_id, one.name, one.fingerprint, one.default_exclusions) for one in job.datasets]
    filtered = [selection.fingerprint() for selection in selections if selection.is_computed]
    return job.key(options | {"scale": question.chosen_scale}, tables, filtered, job.dataset.refits + question.refit)


def _write_result(job: Job, trees: TreeStore, key: str, result: Result, session: Session, job_id: int) -> None:
    dataset, tree, value = job.dataset, trees.record, getattr(result, result.headline)
    if tree:
        session.update(TreeRecord, {"tree_id": tree.tree_id, "state": tree.state}, data_version=dataset.version)
    sources = {"space_id": trees.spaces.space_id, "tree_id": tree and tree.tree_id, "state": tree and tree.state}
    content = {"key": key, "value": value and float(value), "result": json.dumps(result.to_dict())}
    session.insert(ResultRecord, job_id=job_id, dataset_id=dataset.dataset_id, **sources, **content)


def _load_tree(store: Store, question: Question[Result], names: Sequence[str], length: float) -> RowTree:
    found = cast(SpanningTree, answer(store, question, names, with_edges=True))
    require(found.total_length == length, "The rows have changed since this answer; ask for the tree again.")
    return found.graph


def _read_all(store: Store, names: Sequence[str]) -> Rows:
    with selecting(store, names) as selections:
        table = table_of(selections)
        return table.read([name for name, kind in table.kinds.items() if kind != "other"])
