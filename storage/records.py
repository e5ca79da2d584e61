"""Stored results, steps and representations."""

import json
from typing import Any

import sqlalchemy as sa

from crossedge.errors import find_name
from crossedge.runtime import log
from crossedge.storage import schema
from crossedge.storage.session import Session


def result(session: Session, key: str) -> dict[str, Any] | None:
    """The stored result, unless its tree has since followed other rows, as when an append was undone."""
    latest = max(session.find(schema.results, key=key), key=lambda one: one.job_id, default=None)
    moved = latest and any(one.state != latest.state for one in session.find(schema.trees, tree_id=latest.tree_id))
    return json.loads(latest.result) if latest and not moved else None


def steps(session: Session, key: str) -> dict[int, list[float]]:
    return {step.step: json.loads(step.result) for step in session.find(schema.steps, key=key)}


def add_steps(session: Session, key: str, dataset_id: int | None, done: dict[int, list[float]]) -> None:
    import pyarrow as pa

    if fresh := sorted(done.keys() - steps(session, key).keys()):  # another process may have been doing the same job
        columns = {
            "key": [key] * len(fresh),
            "step": fresh,
            "value": [float(done[at][0]) for at in fresh],
            "result": [json.dumps(done[at]) for at in fresh],
        }
        session.insert_many(schema.steps, pa.table(columns), dataset_id=dataset_id)


def drop_loose_steps(session: Session) -> None:
    """Remove datasets' steps, except replicates' counts and those that an unfinished job would resume from."""
    session.run(
        """DELETE FROM _ce_steps WHERE dataset_id IS NOT NULL AND key NOT IN (SELECT state FROM _ce_trees)
        AND dataset_id NOT IN (SELECT dataset_id FROM _ce_jobs WHERE status <> 'done')"""
    )


def representation(session: Session, name: str) -> dict[str, Any]:
    names = [row.name for row in session.rows(sa.select(schema.representations.c.name))]
    return json.loads(session.find(schema.representations, name=find_name(name, names, "representation"))[0].definition)


def is_due(session: Session, found: dict[str, Any], replace: bool) -> bool:
    """Whether the result of `represent` is yet to be stored under its name."""
    held = [json.loads(row.definition) for row in session.find(schema.representations, name=found["name"])]
    return not held or (replace and found["space"] not in held)


def keep_representation(session: Session, dataset: str, found: dict[str, Any], replace: bool) -> None:
    """Store the result of `represent` under its name, if that is free or is to be replaced."""
    if not is_due(session, found, replace):
        return
    if session.value(schema.representations.delete().filter_by(name=found["name"])):
        log.warning("This is now the representation %r. The earlier one stays in the `results` view.", found["name"])
    values = {name: found[name] for name in ("name", "family", "dimension")}
    session.insert(schema.representations, **values, dataset=dataset, definition=json.dumps(found["space"]))


def questions(session: Session, dataset_id: int) -> list[Any]:
    """The distinct questions ever asked of a dataset, oldest first."""
    return session.rows(
        f"""SELECT analysis, dataset, other_dataset, parameters FROM jobs
        WHERE job_id IN (SELECT job_id FROM _ce_jobs WHERE {dataset_id} IN (dataset_id, other_id))
        GROUP BY ALL ORDER BY min(job_id)"""
    )
