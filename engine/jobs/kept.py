"""Trees in the database: reading one back, and writing only what an update changed."""

import functools
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from crossedge.errors import StorageError
from crossedge.storage import schema, trees
from crossedge.storage.session import Session
from crossedge.storage.trees import Columns
from crossedge.trees.tree import Tree, positions

if TYPE_CHECKING:
    from crossedge.trees.grow import Grown

Parts = dict[str, Columns]  # a tree's rows in each of `schema.TREE_PARTS`, by the table's name
EDGES, MEMBERS, SURROUNDINGS = (table.name for table in schema.TREE_PARTS)


@dataclass
class Base:
    """A stored tree."""

    record: Any
    parts: Parts

    @functools.cached_property
    def grown(self) -> "Grown":
        from crossedge.trees.grow import Grown
        from crossedge.trees.search import Lists
        from crossedge.trees.surroundings import Surroundings

        members, stored, around = self.parts[MEMBERS], self.parts[SURROUNDINGS], None
        tree = tree_over(self.record, self.parts[EDGES], members["row_id"])[0]
        if self.record.algorithm:
            count = int(stored["slot"].max()) + 1
            lists = Lists(np.zeros((count, len(schema.NEIGHBOURS)), np.int32), np.zeros(count))
            lists.places[stored["slot"]] = np.column_stack([stored[name] for name in schema.NEIGHBOURS])
            lists.floors[stored["slot"]] = stored["floor"]
            around = Surroundings(members["slot"].take(tree.leaders), lists, self.record.algorithm)
        return Grown(tree, members["digest"].take(tree.leaders), around)


def read(session: Session, record: Any) -> Base:
    """The tree that this process wrote last is still in memory."""
    if (held := session.memory.get("tree")) and held.record == record:
        return held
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


class Change:
    """A tree that is waiting to be written. Its differences from `base` are worked out before the lock is taken."""

    def __init__(self, grown: "Grown", ids: np.ndarray, partner: np.ndarray | None, base: Base | None) -> None:
        tree = grown.tree
        self.around = around = grown.around if grown.around and grown.around.storable else None
        low, high, squares = tree.row_edges()
        edges = {"source": ids.take(low), "target": ids.take(high), "layer": tree.row_layers(), "square": squares}
        members = {
            "row_id": ids,
            "digest": grown.digests.take(tree.point),
            "slot": around.slots.take(tree.point) if around else np.zeros(len(ids), np.int32),
            "partner_offset": np.zeros(len(ids), np.int64) if partner is None else ids[partner] - ids,
        }
        self.grown, self.parts = grown, {EDGES: edges, MEMBERS: members}
        self.values = {
            "rows": len(ids),
            "points": tree.points,
            "layers": len(tree.sizes),
            "total_length": tree.total_length,
            "algorithm": around and around.algorithm,
        }
        self.earlier, self.differences = base and base.record, self._differences(base) if base else {}

    def _surroundings(self, slots: np.ndarray | None = None) -> Columns:
        if not (around := self.around):
            return {}
        slots = np.arange(len(around.lists.floors), dtype=np.int32) if slots is None else slots
        places = [*np.ascontiguousarray(around.lists.places.take(slots, axis=0).T), *[slots] * len(schema.NEIGHBOURS)]
        return {
            "slot": slots,
            "floor": around.lists.floors[slots],
            **dict(zip(schema.NEIGHBOURS, places, strict=False)),
        }

    def _differences(self, base: Base) -> dict[str, tuple[Columns, Columns]]:
        """For each part, the keys of the rows to remove, and the rows to add."""
        from crossedge.trees.digests import column_digests, match

        differences = {}
        for table in schema.edges, schema.members:
            old, new = base.parts[table.name], self.parts[table.name]
            if table is schema.edges:
                found = match(*(column_digests(one.values()) for one in (new, old)))
            else:
                found = positions(old["row_id"], new["row_id"])
                found[np.logical_or.reduce([old[name].take(found) != new[name] for name in list(new)[1:]])] = -1
            gone = np.ones(len(old[trees.keys(table)[0]]) + 1, bool)
            gone[found] = False
            removed, added = np.flatnonzero(gone[:-1]), np.flatnonzero(found < 0)
            differences[table.name] = (
                {key: old[key][removed] for key in trees.keys(table)},
                {name: one[added] for name, one in new.items()},
            )
        slots = np.flatnonzero(self.around.changed if self.around else []).astype(np.int32)
        return differences | {SURROUNDINGS: ({"slot": slots}, self._surroundings(slots))}

    def write(self, session: Session, place: dict[str, Any], **values: Any) -> int:
        """Put the tree in its place, which is its dataset, space, scope and so on; return its id."""
        record = next(iter(session.find(schema.trees, **place)), None)
        patch = record is not None and record == self.earlier  # unless another process has written it meanwhile
        values |= self.values
        if record:
            session.update(schema.trees, tree_id := record.tree_id, **values)
        else:
            tree_id = session.insert(schema.trees, **place, **values)
        if record and not patch:
            trees.clear(session, [tree_id])
        whole = {} if patch else self.parts | {SURROUNDINGS: self._surroundings()}
        for table in schema.TREE_PARTS:
            doomed, added = self.differences[table.name] if patch else ({}, whole[table.name])
            if any(map(len, doomed.values())):
                trees.remove(session, table, tree_id, doomed)
            if any(map(len, added.values())):
                session.insert_many(table, added, tree_id=tree_id)
        if not place["family"]:
            held = session.memory["tree"] = Base(SimpleNamespace(tree_id=tree_id, **place, **values), self.parts)
            held.grown = self.grown
        return int(tree_id)
