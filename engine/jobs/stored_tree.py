"""Trees in the database: reading one back, and writing only what an update changed."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crossedge.errors import StorageError, option
from crossedge.options import Record
from crossedge.storage import schema
from crossedge.storage.catalogue import trees
from crossedge.storage.catalogue.trees import Arrays
from crossedge.storage.schema import TreeRecord
from crossedge.storage.session import Session
from crossedge.trees.tree import Tree, gather, positions

if TYPE_CHECKING:
    from crossedge.trees.exact import UpdatableTree

MAX_OUTDATED = 2  # changed neighbour lists are appended; all are rewritten beyond this many rows for each slot


class RowEdges(NamedTuple):
    """Edges as they are stored, but between positions among the rows."""

    low: np.ndarray
    high: np.ndarray
    squares: np.ndarray
    layers: np.ndarray

    @classmethod
    def of(cls, record: TreeRecord, edges: Arrays, ids: np.ndarray) -> RowEdges:
        low, high = positions(ids, edges["source"]), positions(ids, edges["target"])
        spans = np.count_nonzero(edges["layer"] <= 1) + 1 == record.rows == len(ids)
        if not spans or min(low.min(initial=0), high.min(initial=0)) < 0:
            raise StorageError(f"Stored tree {record.tree_id} is damaged; run `check` with {option('repair', True)}.")
        return cls(low, high, edges["square"].copy(), edges["layer"].copy())  # a view would keep every column in memory


def tree_over(record: TreeRecord, edges: Arrays, ids: np.ndarray) -> Tree:
    """A stored tree, with its rows numbered by their positions in `ids`."""
    return Tree.from_rows(record.rows, *RowEdges.of(record, edges, ids), record.layers)


@dataclass
class StoredTree:
    record: TreeRecord | None  # None until it is written
    ids: np.ndarray
    partner_offsets: np.ndarray | None
    parts: list[Arrays]  # as they were read; they are larger than the tree, and go once it has been made of them

    @classmethod
    def read(cls, session: Session, record: TreeRecord) -> StoredTree:
        parts = [trees.read(session, kind, record) for kind in schema.TREE_PARTS]
        offsets = parts[1]["partner_offset"]
        return cls(record, parts[1]["row_id"].copy(), offsets.copy() if offsets.any() else None, parts)

    @functools.cached_property
    def row_edges(self) -> RowEdges:
        if self.record and self.parts:
            return RowEdges.of(self.record, self.parts[0], self.ids)
        return RowEdges(*self.updatable.tree.row_edges(), self.updatable.tree.row_layers())

    @functools.cached_property
    def updatable(self) -> "UpdatableTree":
        from crossedge.trees.exact import UpdatableTree
        from crossedge.trees.searching.neighbour_cache import NeighbourCache

        assert self.record
        (_, members, log), record = self.parts, self.record
        tree, cache = Tree.from_rows(record.rows, *self.row_edges, record.layers), None
        if record.algorithm:
            slots, offsets = gather(members["slot"], tree.first_rows), [log[name] for name in schema.NEIGHBOURS]
            cache = NeighbourCache.from_log(slots, log["slot"], offsets, log["lower_bound"], record.algorithm)
        self.parts = []
        return UpdatableTree(tree, gather(members["digest"], tree.first_rows), cache)

    def edges(self) -> Arrays:
        low, high, squares, layers = self.row_edges
        return {"source": gather(self.ids, low), "target": gather(self.ids, high), "layer": layers, "square": squares}

    def members(self) -> Arrays:
        tree, digests, cache, *_ = self.updatable.as_stored()
        rows, offsets = len(self.ids), self.partner_offsets
        return {
            "row_id": self.ids,
            "digest": gather(digests, tree.point),
            "slot": gather(cache.slots, tree.point) if cache else np.zeros(rows, np.int32),
            "partner_offset": np.zeros(rows, np.int64) if offsets is None else offsets,
        }


class TreePatch:
    """A tree that is waiting to be written. Its differences from `base` are worked out before the lock is taken."""

    def __init__(
        self, new: "UpdatableTree", ids: np.ndarray, base: StoredTree | None, partner: np.ndarray | None = None
    ) -> None:
        self.new, self.cache, self.base = new, new.as_stored().cache, base if new.work != "built" else None
        self.stored = stored = StoredTree(None, ids, None if partner is None else ids[partner] - ids, [])
        stored.updatable = new
        self.differences = []
        if old := self.base:
            self.differences.append(_difference(old.edges(), stored.edges(), "target"))
            self.differences.append(_difference(old.members(), stored.members(), "row_id"))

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
        whole: Iterator[tuple[Arrays, Arrays]] = (({}, part()) for part in (self.stored.edges, self.stored.members))
        changes = itertools.chain(self.differences if is_patch else whole, [({}, self._neighbours(appends))])
        for kind, (removed, added) in zip(schema.TREE_PARTS, changes, strict=True):
            trees.patch(session, kind, record, removed, added)
        self.stored.record = record
        return self.stored


def _difference(old: Arrays, new: Arrays, key: str) -> tuple[Arrays, Arrays]:
    """The keys of the rows to remove, and the rows to add."""
    from crossedge.trees.digests import differing_rows

    removed, added = differing_rows(*([one[key], *(one[name] for name in new if name != key)] for one in (old, new)))
    return {key: old[key].take(removed)}, {name: one.take(added) for name, one in new.items()}
