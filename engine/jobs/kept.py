"""Trees in the database: reading one back, and writing only what an update changed."""

import functools
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from crossedge.errors import StorageError
from crossedge.runtime import parallel
from crossedge.storage import schema, trees
from crossedge.storage.session import Session
from crossedge.storage.trees import Columns
from crossedge.trees.tree import Tree, positions

if TYPE_CHECKING:
    from crossedge.trees.grow import Grown

Parts = dict[str, Columns]  # a tree's rows in each of `schema.TREE_PARTS`, by the table's name
EDGES, MEMBERS, SURROUNDINGS = (table.name for table in schema.TREE_PARTS)
MOST_OUTDATED = 2  # surroundings are written afresh when they have this many rows for each slot
MOST_UNWRITTEN = 0.25  # a process that updates a tree again and again writes changed lists once they are this share


@dataclass
class Base:
    """A stored tree."""

    record: Any
    parts: Parts
    unwritten: list[np.ndarray] | None = None  # if this process wrote it: slots whose lists are newer than the file's

    @functools.cached_property
    def grown(self) -> "Grown":
        from crossedge.trees.grow import Grown
        from crossedge.trees.search import Lists
        from crossedge.trees.surroundings import Surroundings

        members, stored, around = self.parts[MEMBERS], self.parts[SURROUNDINGS], None
        tree = tree_over(self.record, self.parts[EDGES], members["row_id"])[0]
        if self.record.algorithm:
            slots, count = stored["slot"], int(stored["slot"].max()) + 1
            last = np.zeros(count, np.intp)
            np.maximum.at(last, slots, np.arange(len(slots)))
            places = np.column_stack([stored[name].take(last) for name in schema.NEIGHBOURS])
            lists = Lists(places + np.arange(count, dtype=np.int32)[:, None], stored["floor"].take(last))
            around = Surroundings(members["slot"].take(tree.leaders), lists, self.record.algorithm)
        return Grown(tree, members["digest"].take(tree.leaders), around)


def read(session: Session, record: Any) -> Base:
    if (held := session.memory.get(_shelf(record))) and held.record == record:
        return held
    parts = {table.name: trees.read(session, table, record) for table in schema.TREE_PARTS}
    return _remember(session, Base(record, parts))


def _shelf(record: Any) -> str:
    """The last tree of a whole dataset stays in memory, and beside it the last one of a filter or a pair."""
    return "scoped tree" if record.scope else "tree"


def _remember(session: Session, base: Base) -> Base:
    if not base.record.family:
        session.memory[_shelf(base.record)] = base
    return base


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
        self.around = around = grown.as_stored().around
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
            "lists": len(around.lists.floors) if around else 0,
        }
        self.earlier, self.patches = base and base.record, self._patches(base) if base else {}
        self.unwritten: list[np.ndarray] = []
        if base and around:
            waiting = [*(base.unwritten or []), np.flatnonzero(around.changed).astype(np.int32)]
            deferred = base.unwritten is not None and sum(map(len, waiting)) <= MOST_UNWRITTEN * tree.points
            slots = np.empty(0, np.int32) if deferred else np.unique(np.concatenate(waiting))
            self.unwritten = waiting if deferred else []
            if base.record.lists + len(slots) <= MOST_OUTDATED * len(around.lists.floors):
                self.patches[SURROUNDINGS] = (), self._surroundings(slots)

    def _surroundings(self, slots: np.ndarray | None = None) -> Columns:
        if not (around := self.around):
            return {}
        slots = np.arange(len(around.lists.floors), dtype=np.int32) if slots is None else slots
        offsets = np.zeros((len(schema.NEIGHBOURS), len(slots)), np.int32)
        places = around.lists.places.take(slots, axis=0).T
        np.subtract(places, slots, out=offsets[: len(places)])
        return {
            "slot": slots,
            "floor": around.lists.floors[slots],
            **dict(zip(schema.NEIGHBOURS, offsets, strict=True)),
        }

    def _patches(self, base: Base) -> dict[str, tuple[Any, Columns]]:
        """For the edges and the members, the keys of the rows to remove, and the rows to add."""
        from crossedge.trees.digests import unlike

        def patch(table: Any) -> tuple[np.ndarray, Columns]:
            old, new, key = base.parts[table.name], self.parts[table.name], trees.key_of(table)
            removed, added = unlike(*([one[key], *(one[name] for name in new if name != key)] for one in (old, new)))
            return old[key].take(removed), {name: one.take(added) for name, one in new.items()}

        return dict(zip((EDGES, MEMBERS), parallel(patch, [schema.edges, schema.members]), strict=True))

    def write(self, session: Session, place: dict[str, Any], **values: Any) -> int:
        """Put the tree in its place, which is its dataset, space, scope and so on; return its id."""
        earlier = next(iter(session.find(schema.trees, **place)), None)
        patches = self.patches if earlier == self.earlier else {}  # unless another process has written it meanwhile
        values |= self.values
        if earlier and SURROUNDINGS in patches:
            values["lists"] = earlier.lists + len(patches[SURROUNDINGS][1]["slot"])
        if earlier:
            session.update(schema.trees, tree_id := earlier.tree_id, **values)
        else:
            tree_id = session.insert(schema.trees, **place, **values)
        record = SimpleNamespace(tree_id=tree_id, **place, **values)
        for table in schema.TREE_PARTS:
            if table.name in patches:
                trees.patch(session, table, record, *patches[table.name])
                continue
            if earlier and (earlier.lists or table is not schema.surroundings):
                trees.clear(session, [tree_id], [table])
            trees.patch(session, table, record, (), self.parts.get(table.name) or self._surroundings())
        written = Base(record, self.parts, self.unwritten if SURROUNDINGS in patches else [])
        written.grown = self.grown
        _remember(session, written)
        return int(tree_id)
