"""The bulk rows of stored trees."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from crossedge.storage.schema import TREE_PARTS, ResultRecord, StepRecord, TreeRecord, table_name
from crossedge.storage.session import Session

if TYPE_CHECKING:
    import numpy as np

Arrays = dict[str, "np.ndarray"]


def read(session: Session, kind: type, record: TreeRecord) -> Arrays:
    session.enable_threads(record.rows * len(kind.__annotations__))
    query = f"SELECT * EXCLUDE tree_id FROM {table_name(kind)} WHERE tree_id = {record.tree_id}"
    found = session.run(query).to_arrow_table(
        max(record.rows * record.layers, record.neighbour_rows)
    )  # one batch: no copy
    return {name: found[name].to_numpy() for name in found.column_names}


def patch(session: Session, kind: type, record: TreeRecord, removed: Arrays, added: Arrays) -> None:
    """Remove a tree's rows that have one of the `removed` values in their column, and add others."""
    for key in (key for key in removed if len(removed[key])):
        session.enable_threads(record.rows)
        with session.holding(removed) as given:
            session.run(f"DELETE FROM {table_name(kind)} WHERE tree_id = {record.tree_id} AND {key} IN (FROM {given})")
    if values := sum(map(len, added.values())):
        session.enable_threads(values)
        session.insert_many(kind, added, tree_id=record.tree_id)


def drop(session: Session, records: Iterable[TreeRecord]) -> None:
    """Remove trees, with their counts. The results that came from them stay."""
    for record in records:
        for kind in *TREE_PARTS, TreeRecord:
            session.delete(kind, tree_id=record.tree_id)
        session.delete(StepRecord, key=record.state, step=record.replicate)
        session.update(ResultRecord, {"tree_id": record.tree_id}, tree_id=None)


def superseded(session: Session) -> list[TreeRecord]:
    """Trees of retired spaces, and trees of filters or pairs whose data has moved on.

    A dataset's own tree and its replicates stay when they are behind, since the next question updates them.
    """
    query = """SELECT tree_id FROM trees JOIN spaces s USING (space_id)
        WHERE s.retired OR (scope IS NOT NULL AND NOT is_current)"""
    ids = {tree_id for (tree_id,) in session.run(query).fetchall()}
    return [record for record in session.find(TreeRecord) if record.tree_id in ids]
