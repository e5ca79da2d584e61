"""The bulk rows of stored trees."""

from collections.abc import Sequence, Sized
from typing import TYPE_CHECKING

import sqlalchemy as sa

from crossedge.storage import schema
from crossedge.storage.schema import (
    TABLES,
    ResultRecord,
    StepRecord,
    TreeRecord,
)
from crossedge.storage.session import Session

if TYPE_CHECKING:
    import numpy as np

Arrays = dict[str, "np.ndarray"]


def key_of(table: sa.Table) -> str:
    """The column by which a patch replaces one tree's rows of a table."""
    return "target" if table is schema.edges else table.c[1].name


def read(session: Session, table: sa.Table, record: TreeRecord) -> Arrays:
    session.enable_threads(record.rows * len(table.c))
    found = session.run(sa.select(*list(table.c)[1:]).where(table.c.tree_id == record.tree_id)).to_arrow_table()
    return {name: found[name].to_numpy() for name in found.column_names}


def patch(session: Session, table: sa.Table, record: TreeRecord, unwanted: Sized, added: Arrays) -> None:
    """Remove a tree's rows whose key is among the `unwanted`, and add others."""
    if len(unwanted):
        session.enable_threads(record.rows)
        with session.holding({"unwanted": unwanted}) as given:
            session.run(
                f"DELETE FROM {table.name} WHERE tree_id = {record.tree_id} AND {key_of(table)} IN (FROM {given})"
            )
    if values := sum(map(len, added.values())):
        session.enable_threads(values)
        session.insert_many(table, added, tree_id=record.tree_id)


def clear(session: Session, tree_ids: Sequence[int], tables: Sequence[sa.Table] = schema.TREE_PARTS) -> None:
    for table in tables:
        session.run(table.delete().where(table.c.tree_id.in_(tree_ids)))


def drop(session: Session, tree_ids: Sequence[int]) -> None:
    """Remove trees, with their counts. The results that came from them stay."""
    if tree_ids:
        trees, steps, results = TABLES[TreeRecord], TABLES[StepRecord], TABLES[ResultRecord]
        unwanted = trees.c.tree_id.in_(tree_ids)
        clear(session, tree_ids)
        counted = sa.exists().where(unwanted, trees.c.state == steps.c.key, trees.c.replicate == steps.c.step)
        session.run(steps.delete().where(counted))
        session.run(trees.delete().where(unwanted))
        session.run(results.update().where(results.c.tree_id.in_(tree_ids)).values(tree_id=sa.null()))


def superseded(session: Session) -> list[int]:
    """Trees of retired spaces, and trees of filters or pairs whose data has moved on.

    A dataset's own tree and its replicates stay when they are behind, since the next question updates them.
    """
    query = (
        "SELECT tree_id FROM trees JOIN spaces s USING (space_id) WHERE s.retired OR (scope IS NOT NULL AND NOT"
        " is_current)"
    )
    return [tree_id for (tree_id,) in session.run(query).fetchall()]
