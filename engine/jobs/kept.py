"""Trees in the database: reading one back, and writing only what an update changed."""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from crossedge.errors import StorageError
from crossedge.storage import schema, trees
from crossedge.storage.session import Session
from crossedge.storage.trees import Columns
from crossedge.trees.tree import Tree, positions

if TYPE_CHECKING:
    from crossedge.trees.grow import Grown

Parts = dict[str, Columns]  # a tree's rows in each of `schema.TREE_PARTS`, by the table's name


class Base(NamedTuple):
    """A stored tree as it was read."""

    record: Any
    parts: Parts


def read(session: Session, record: Any) -> Base:
    return Base(record, {table.name: trees.read(session, table, record.tree_id) for table in schema.TREE_PARTS})


def tree_over(record: Any, edges: Columns, ids: np.ndarray) -> tuple[Tree, np.ndarray]:
    """A stored tree in terms of those of `ids` that it holds, and which those are."""
    low, high = positions(ids, edges["source"]), positions(ids, edges["target"])
    held = np.ones(len(ids), bool)
    if record.rows != len(ids):
        held[:] = False
        held[low] = held[high] = True
        place = held.cumsum(dtype=np.int32) - 1
        low, high = np.where(low < 0, low, place[low]), np.where(high < 0, high, place[high])
    if (
        min(low.min(initial=0), high.min(initial=0)) < 0
        or np.count_nonzero(edges["layer"] <= 1) != record.rows - 1
        or held.sum() != record.rows
    ):
        raise StorageError(f"Stored tree {record.tree_id} is damaged; run `crossedge check --repair`.")
    return Tree.from_rows(record.rows, low, high, edges["square"], edges["layer"], record.layers), held


def unpack(base: Base) -> "Grown":
    from crossedge.trees.build import Surroundings
    from crossedge.trees.grow import Grown

    edges, members, lists = (base.parts[table.name] for table in schema.TREE_PARTS)
    ids = members["row_id"]
    tree = tree_over(base.record, edges, ids)[0]
    digests = np.empty(tree.points, np.int64)
    digests[tree.point] = members["digest"]
    around = None
    if len(lists["row_id"]):
        own = tree.point[positions(ids, lists["row_id"])]
        around = Surroundings(np.full((tree.points, len(schema.NEIGHBOURS)), -1, np.int32), np.zeros(tree.points))
        found = tree.point.take(positions(ids, np.stack([lists[name] for name in schema.NEIGHBOURS])))
        found[found == own] = -1
        around.neighbours[own], around.floors[own] = found.T, lists["floor"]
    return Grown(tree, digests, around)


def pack(grown: "Grown", ids: np.ndarray, partner: np.ndarray | None = None) -> Parts:
    tree, around = grown.tree, grown.around
    low, high, squares = tree.row_edges()
    edges = {
        "source": ids.take(low),
        "target": ids.take(high),
        "layer": tree.row_layers().astype(np.int16),
        "square": squares,
    }
    offsets = np.zeros(len(ids), np.int64) if partner is None else ids[partner] - ids
    members = {"row_id": ids, "digest": grown.digests.take(tree.point), "partner_offset": offsets}
    lists: Columns = {name: np.empty(0, np.int64) for name in ["row_id", "floor", *schema.NEIGHBOURS]}
    if around:
        own = ids.take(tree.leaders)
        slots = [np.where(slot < 0, own, own.take(slot)) for slot in np.ascontiguousarray(around.neighbours.T)]
        lists = dict(zip(lists, [own, around.floors, *slots, *[own] * len(schema.NEIGHBOURS)], strict=False))
    return dict(zip((table.name for table in schema.TREE_PARTS), (edges, members, lists), strict=True))


def _digests(columns: Columns) -> np.ndarray:
    from crossedge.trees.digests import salted

    words = [column.view(np.int64) if column.dtype == np.float64 else column for column in columns.values()]
    return functools.reduce(salted, words, np.zeros(len(words[0]), np.int64))


class Change(NamedTuple):
    """A tree that is waiting to be written."""

    values: dict[str, Any]  # its row of the catalogue
    parts: Parts
    earlier: Any  # the record that `differences` start from, if any
    differences: dict[
        str, tuple[Columns, Columns]
    ]  # for each part, the keys of the rows to remove, and the rows to add


def change(values: dict[str, Any], parts: Parts, base: Base | None) -> Change:
    """Work out the differences before the write lock is taken."""
    from crossedge.trees.digests import match

    differences = {}
    for table in schema.TREE_PARTS if base else ():
        old, new = base.parts[table.name], parts[table.name]  # type: ignore[union-attr]
        found = match(_digests(new), _digests(old))
        gone = np.ones(len(old[trees.keys(table)[0]]) + 1, bool)
        gone[found] = False
        removed, added = np.flatnonzero(gone[:-1]), np.flatnonzero(found < 0)
        differences[table.name] = (
            {key: old[key][removed] for key in trees.keys(table)},
            {name: one[added] for name, one in new.items()},
        )
    return Change(values, parts, base and base.record, differences)


def write(session: Session, waiting: Change, place: dict[str, Any]) -> int:
    """Put a tree in its place, which is its dataset, space, scope and so on; return its id."""
    record = next(iter(session.find(schema.trees, **place)), None)
    if record:
        tree_id = record.tree_id
        session.update(schema.trees, tree_id, **waiting.values)
    else:
        tree_id = session.insert(schema.trees, **place, **waiting.values)
    patch = record is not None and record == waiting.earlier  # unless another process has written it meanwhile
    if record and not patch:
        trees.clear(session, [tree_id])
    for table in schema.TREE_PARTS:
        doomed, added = waiting.differences[table.name] if patch else ({}, waiting.parts[table.name])
        if any(map(len, doomed.values())):
            trees.remove(session, table, tree_id, doomed)
        if any(map(len, added.values())):
            session.insert_many(table, added, tree_id=tree_id)
    return int(tree_id)
