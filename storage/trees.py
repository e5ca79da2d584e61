"""The bulk rows of stored trees."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from crossedge.storage import schema
from crossedge.storage.session import Session

Columns = dict[str, Any]


def keys(table: sa.Table) -> list[str]:
    """The columns that tell one tree's rows of a table apart."""
    return ["source", "target"] if table is schema.edges else [table.c[1].name]


def read(session: Session, table: sa.Table, tree_id: int) -> Columns:
    found = session.run(sa.select(*list(table.c)[1:]).where(table.c.tree_id == tree_id)).to_arrow_table()
    return {name: found[name].to_numpy() for name in found.column_names}


def remove(session: Session, table: sa.Table, tree_id: int, doomed: Columns) -> None:
    same = " AND ".join(f"{table.name}.{key} = doomed.{key}" for key in doomed)
    with session.holding(doomed) as given:
        session.run(f"DELETE FROM {table.name} USING {given} doomed WHERE tree_id = {tree_id} AND {same}")


def clear(session: Session, tree_ids: Sequence[int]) -> None:
    for table in schema.TREE_PARTS:
        session.run(table.delete().where(table.c.tree_id.in_(tree_ids)))


def drop(session: Session, tree_ids: Sequence[int]) -> None:
    """Remove trees, with their counts. The results that came from them stay."""
    if tree_ids:
        doomed, steps = schema.trees.c.tree_id.in_(tree_ids), schema.steps
        clear(session, tree_ids)
        counted = sa.exists().where(
            doomed, schema.trees.c.state == steps.c.key, schema.trees.c.replicate == steps.c.step
        )
        session.run(steps.delete().where(counted))
        session.run(schema.trees.delete().where(doomed))
        session.run(schema.results.update().where(schema.results.c.tree_id.in_(tree_ids)).values(tree_id=sa.null()))


def superseded(session: Session) -> list[int]:
    """Trees of retired spaces, and trees of filters or pairs whose data has moved on.

    A dataset's own tree and its replicates stay when they are behind, since the next question updates them.
    """
    query = (
        "SELECT tree_id FROM trees JOIN spaces s USING (space_id) WHERE s.retired OR (scope IS NOT NULL AND NOT"
        " is_current)"
    )
    return [tree_id for (tree_id,) in session.run(query).fetchall()]
