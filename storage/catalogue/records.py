"""Stored results, steps and representations."""

import json
from typing import NamedTuple

from crossedge.errors import find_name
from crossedge.options import Record
from crossedge.runtime import log
from crossedge.storage.schema import RepresentationRecord, ResultRecord, SpaceRecord, StepRecord, TreeRecord
from crossedge.storage.session import Session


def result(session: Session, key: str) -> Record | None:
    """The stored result, unless its tree or scale has since followed other rows, as when an append was undone."""
    if not (latest := max(session.find(ResultRecord, key=key), key=lambda one: one.job_id, default=None)):
        return None
    moved = any(one.state != latest.state for one in session.find(TreeRecord, tree_id=latest.tree_id))
    refitted = session.find(SpaceRecord, space_id=latest.space_id, retired=True)
    return None if moved or refitted else json.loads(latest.result)


def steps(session: Session, key: str) -> dict[int, list[float]]:
    return {step.step: json.loads(step.result) for step in session.find(StepRecord, key=key)}


def add_steps(session: Session, key: str, dataset_id: int | None, done: dict[int, list[float]]) -> None:
    import pyarrow as pa

    if fresh := sorted(done.keys() - steps(session, key).keys()):  # another process may have been doing the same job
        rows = [{"key": key, "step": at, "value": float(done[at][0]), "result": json.dumps(done[at])} for at in fresh]
        session.insert_many(StepRecord, pa.Table.from_pylist(rows), dataset_id=dataset_id)


def drop_loose_steps(session: Session) -> None:
    """Remove datasets' steps, except replicates' counts and those that an unfinished job would resume from."""
    session.run(
        """DELETE FROM _ce_steps WHERE dataset_id IS NOT NULL AND key NOT IN (SELECT state FROM _ce_trees)
        AND dataset_id NOT IN (SELECT dataset_id FROM _ce_jobs WHERE status <> 'done')"""
    )


def representation(session: Session, name: str) -> Record:
    known = {one.name: one.definition for one in session.find(RepresentationRecord)}
    return json.loads(known[find_name(name, known, "representation")])


def keep_representation(session: Session, record: RepresentationRecord) -> None:
    if session.delete(RepresentationRecord, name=record.name):
        log.warning("This is now the representation %r. The earlier one stays in the `results` view.", record.name)
    session.insert(RepresentationRecord, **record._asdict())


class Asked(NamedTuple):
    analysis: str
    dataset: str
    other_dataset: str | None
    parameters: str


def questions(session: Session, dataset_id: int) -> list[Asked]:
    """The distinct questions ever asked of a dataset, oldest first."""
    found = session.run(
        f"""SELECT {", ".join(Asked._fields)} FROM jobs
        WHERE job_id IN (SELECT job_id FROM _ce_jobs WHERE {dataset_id} IN (dataset_id, other_id))
        GROUP BY ALL ORDER BY min(job_id)"""
    )
    return list(map(Asked._make, found.fetchall()))
