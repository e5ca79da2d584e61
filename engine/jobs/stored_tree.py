"""Trees in the database: reading one back, and writing only what an update changed."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from crossedge.errors import StorageError, option
from crossedge.options import Record
from crossedge.runtime import parallel
from crossedge.storage import schema
from crossedge.storage.catalogue import trees
from crossedge.storage.catalogue.trees import Arrays
from crossedge.storage.schema import TreeRecord
from crossedge.storage.session import Session
from crossedge.trees.tree import Tree, positions

if TYPE_CHECKING:
    from crossedge.trees.exact import UpdatableTree

MAX_OUTDATED = 2  # changed neighbour lists are appended; all are rewritten beyond this many rows for each slot


@dataclass
class StoredTree:
    record: TreeRecord
    edges: Arrays
    members: Arrays
    neighbours: Arrays

    @classmethod
    def read(cls, session: Session, record: TreeRecord) -> "StoredTree":
        return cls(record, *(trees.read(session, kind, record) for kind in schema.TREE_PARTS))

    @functools.cached_property
    def updatable(self) -> "UpdatableTree":
        from crossedge.trees.exact import UpdatableTree
        from crossedge.trees.searching.neighbour_cache import NeighbourCache
        from crossedge.trees.searching.search import Neighbours

        tree, cache = tree_over(self.record, self.edges, self.members["row_id"]), None
        if self.record.algorithm:
            slots = self.neighbours["slot"]
            last = np.zeros(int(slots.max()) + 1, np.intp)
            np.maximum.at(last, slots, np.arange(len(slots)))
            places = np.column_stack([self.neighbours[name].take(last) for name in schema.NEIGHBOURS])
            places += np.arange(len(last), dtype=np.int32)[:, None]
            lists = Neighbours(places, self.neighbours["lower_bound"].take(last))
            cache = NeighbourCache(self.members["slot"].take(tree.first_rows), lists, self.record.algorithm)
        return UpdatableTree(tree, self.members["digest"].take(tree.first_rows), cache)


def tree_over(record: TreeRecord, edges: Arrays, ids: np.ndarray) -> Tree:
    """A stored tree, with its rows numbered by their positions in `ids`."""
    low, high = positions(ids, edges["source"]), positions(ids, edges["target"])
    spans = np.count_nonzero(edges["layer"] <= 1) + 1 == record.rows == len(ids)
    if not spans or min(low.min(initial=0), high.min(initial=0)) < 0:
        raise StorageError(f"Stored tree {record.tree_id} is damaged; run `check` with {option('repair', True)}.")
    return Tree.from_rows(record.rows, low, high, edges["square"], edges["layer"], record.layers)


class TreePatch:
    """A tree that is waiting to be written. Its differences from `base` are worked out before the lock is taken."""

    def __init__(
        self, new: "UpdatableTree", ids: np.ndarray, base: StoredTree | None, partner: np.ndarray | None = None
    ) -> None:
        tree, cache = new.tree, new.as_stored().cache
        low, high, squares = tree.row_edges()
        self.new, self.cache, self.base = new, cache, base if new.work != "built" else None
        self.edges = {"source": ids.take(low), "target": ids.take(high), "layer": tree.row_layers(), "square": squares}
        self.members = {
            "row_id": ids,
            "digest": new.digests.take(tree.point),
            "slot": cache.slots.take(tree.point) if cache else np.zeros(len(ids), np.int32),
            "partner_offset": np.zeros(len(ids), np.int64) if partner is None else ids[partner] - ids,
        }
        old = self.base
        parts = [(old.edges, self.edges, "target"), (old.members, self.members, "row_id")] if old else []
        self.differences = parallel(lambda part: _difference(*part), parts)

    def _neighbours(self, changed_only: bool) -> Arrays:
        if not (cache := self.cache):
            return {}
        slots = np.flatnonzero(cache.changed) if changed_only else np.arange(len(cache.lists.places))
        slots, offsets = slots.astype(np.int32), np.zeros((len(schema.NEIGHBOURS), len(slots)), np.int32)
        places = cache.lists.places.take(slots, axis=0).T
        np.subtract(places, slots, out=offsets[: len(places)])
        lists = dict(zip(schema.NEIGHBOURS, offsets, strict=True))
        return {"slot": slots, "lower_bound": cache.lists.lower_bounds[slots], **lists}

    def write(self, session: Session, identity: Record, **values: object) -> StoredTree:
        """Write the tree in place of any with the same identity: its dataset, space, scope and so on."""
        earlier, tree, cache = next(iter(session.find(TreeRecord, **identity)), None), self.new.tree, self.cache
        # The base may be another tree, or another process may have rewritten it meanwhile.
        is_patch = self.base is not None and self.base.record == earlier
        slots = len(cache.lists.places) if cache else 0
        logged = earlier.neighbour_rows + int(cache.changed.sum()) if earlier and cache else 0
        appends = is_patch and 0 < logged <= MAX_OUTDATED * slots
        values |= {"rows": len(tree.point), "points": tree.points, "layers": len(tree.sizes)}
        values |= {"total_length": tree.total_length, "algorithm": cache and cache.algorithm}
        values["neighbour_rows"] = logged if appends else slots
        if earlier:
            session.update(TreeRecord, tree_id := earlier.tree_id, **values)
            for kind in schema.TREE_PARTS:
                if not (appends if kind is schema.NeighbourRecord else is_patch):
                    session.delete(kind, tree_id=tree_id)
        else:
            tree_id = session.insert(TreeRecord, **identity, **values)
        (record,) = session.find(TreeRecord, tree_id=tree_id)
        changes = self.differences if is_patch else [({}, self.edges), ({}, self.members)]
        for kind, (removed, added) in zip(schema.TREE_PARTS, [*changes, ({}, self._neighbours(appends))], strict=True):
            trees.patch(session, kind, record, removed, added)
        written = StoredTree(record, self.edges, self.members, {})
        written.updatable = self.new
        return written


def _difference(old: Arrays, new: Arrays, key: str) -> tuple[Arrays, Arrays]:
    """The keys of the rows to remove, and the rows to add."""
    from crossedge.trees.digests import differing_rows

    removed, added = differing_rows(*([one[key], *(one[name] for name in new if name != key)] for one in (old, new)))
    return {key: old[key].take(removed)}, {name: one.take(added) for name, one in new.items()}
