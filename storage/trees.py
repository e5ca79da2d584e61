"""The bulk rows of stored trees."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from crossedge.storage import schema
from crossedge.storage.session import Session

Columns = dict[str, Any]


def key_of(table: sa.Table) -> str:
    """The column by which a patch replaces one tree's rows of a table."""
    return "target" if table is schema.edges else table.c[1].name


def read(session: Session, table: sa.Table, record: Any) -> Columns:
    session.expect(record.rows * len(table.c))
    found = session.run(sa.select(*list(table.c)[1:]).where(table.c.tree_id == record.tree_id)).to_arrow_table()
    return {name: found[name].to_numpy() for name in found.column_names}


def patch(session: Session, table: sa.Table, record: Any, doomed: Any, added: Columns) -> None:
    """Remove a tree's rows whose key is among the `doomed`, and add others."""
    if len(doomed):
        session.expect(record.rows)
        with session.holding({"doomed": doomed}) as given:
            session.run(
                f"DELETE FROM {table.name} WHERE tree_id = {record.tree_id} AND {key_of(table)} IN (FROM {given})"
            )
    if values := sum(map(len, added.values())):
        session.expect(values)
        session.insert_many(table, added, tree_id=record.tree_id)


def clear(session: Session, tree_ids: Sequence[int], tables: Sequence[sa.Table] = schema.TREE_PARTS) -> None:
    for table in tables:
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
