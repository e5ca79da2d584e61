"""A source of trees that reuses and updates the stored ones, and leaves the new ones with the job to be saved."""

import dataclasses
import functools
import json
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, get_args

import numpy as np

from crossedge.analyses.rowtree import Origin
from crossedge.analyses.sources import Draw, TreeSource
from crossedge.jobs.checkpoints import StoredCheckpoints
from crossedge.jobs.job import SAVE_SECONDS, Job
from crossedge.jobs.space_store import SpaceStore
from crossedge.jobs.stored_tree import StoredTree, TreePatch, tree_over
from crossedge.options import Record
from crossedge.prepare import Column, PreparedData, RowReader, Space, take
from crossedge.prepare.data import MAX_BATCH, assemble, complete_features, could_be_distances
from crossedge.prepare.plan import PREPARATION_VERSION
from crossedge.prepare.space import is_close
from crossedge.runtime import executor
from crossedge.statistics.information import measure
from crossedge.statistics.units import Units
from crossedge.storage.catalogue import datasets, trees
from crossedge.storage.catalogue.selection import Selection
from crossedge.storage.schema import EdgeRecord, MemberRecord, SpaceRecord, TreeRecord
from crossedge.storage.session import Session, digest
from crossedge.trees.tree import Coded, Tree, Work

if TYPE_CHECKING:
    from crossedge.trees.exact import UpdatableTree

MAX_LAG = 0.02  # a stored scale is reused while no column's spread has changed by more than this fraction
MIN_KNOWN = 0.7  # and while this fraction of the rows is in its tree; with fewer, the tree is rebuilt anyway
MIN_LENDER = 100_000  # rows of a reference whose stored scale and tree serve a batch


def state_of(selections: Sequence[Selection], names: Sequence[str], missing: str) -> str:
    """Changes whenever the rows that a tree joins do, in the columns that it depends on."""
    return digest(PREPARATION_VERSION, missing, names, [selection.fingerprint(names) for selection in selections])


class TreeStore(TreeSource):
    """`recall`, or else `read_base` and `adjust`, are called while the rows are read and prepared."""

    checkpoints: StoredCheckpoints

    def __init__(self, job: Job, selections: Sequence[Selection], rows: RowReader, origin: Origin) -> None:
        super().__init__(origin, StoredCheckpoints(job))
        session, labels = selections[0].session, rows.labels_that_select()
        self.job, self.plan, self.scope = job, rows.plan, job.scope(labels)
        self.spaces = SpaceStore(job, session, self.plan.spec, self.scope)
        self.state = (
            state_of(selections, [*self.plan.spec.features, *labels], self.plan.spec.missing)
            if self.plan.layers
            else ""
        )
        self.record = next(iter(session.find(TreeRecord, **self._identity())), None) if self.state else None
        self._recalled: Tree | None = None
        self._base: StoredTree | None = None
        self._new: "UpdatableTree | None" = None
        self._lent: Space | None = None  # the space of a large reference, if the base is its tree

    def _identity(self, settings: str = "") -> Record:
        owners = {"dataset_id": self.job.dataset.dataset_id, "other_id": self.job.other_id}
        return owners | {"space_id": self.spaces.space_id, "scope": self.scope, "settings": settings}

    def _current(self) -> TreeRecord | None:
        """The stored tree, if it is of exactly these rows and has enough layers."""
        record = self.record
        return record if record and record.state == self.state and record.layers >= self.plan.layers else None

    def recall(self, session: Session, rows: RowReader) -> PreparedData | None:
        """The data in its stored space, if the analysis can use the stored tree as it is. Nothing is fitted."""
        record, space, question = self._current(), self.spaces.space, self.job.question
        if not record or not space or question.refit or could_be_distances(record.rows, len(space.features)):
            return None
        complete = np.ones(len(rows.ids), bool)
        if record.rows != len(rows.ids):
            complete = np.isin(rows.ids, trees.read(session, MemberRecord, record)["row_id"])
        features = rows.features() if self.plan.checks_units or rows.unit_columns else {}
        data = assemble(rows, complete, space, features and complete_features(self.plan, features, complete))
        if question.needs_points(data, record.points):
            return None
        self._recalled = tree_over(record, trees.read(session, EdgeRecord, record), data.ids)
        return data

    def read_base(self, session: Session, may_borrow: bool = True) -> None:
        """Read the tree that the new one can start from: its own, the largest of a whole dataset, or the latest."""
        candidates = [self.record] if self.record else self.spaces.trees_with_same_points(session) if self.state else []
        if may_borrow and not self.record and self._is_batch() and (lender := self.spaces.of_reference(session)):
            self._lent, candidates = lender[0], [lender[1]]
        if record := max(candidates, key=lambda one: (0 if one.scope else one.rows, one.updated), default=None):
            held = self.job.store.last_trees.get(bool(record.scope))
            if not isinstance(held, StoredTree) or held.record != record:
                held = self.job.store.last_trees[bool(record.scope)] = StoredTree.read(session, record)
            self._base = held

    def _is_batch(self) -> bool:
        """Whether a second table is small beside a first that is large, and the question can use their tree updated."""
        job, sizes = self.job, [one.rows for one in self.job.datasets]
        is_plain = self.plan.layers == 1 and self.scope == job.pair_scope() and not job.question.refit
        return bool(job.other_id) and is_plain and sizes[0] > max(MIN_LENDER, sizes[1] / MAX_BATCH)

    def adjust(self, fresh: Space, columns: dict[str, Column]) -> Space:
        """The freshly fitted space, but with the stored scale if that is close and lets stored trees be updated."""
        stored, space = self.spaces.space, fresh
        if not self.plan.layers and not self.job.question.keeps_replicates:
            self.spaces.space_id = None
            return fresh
        if self._lent:
            lent = dataclasses.replace(fresh, fitted=self._lent.fitted)
            if not lent.fitted or (is_close(lent, fresh, MAX_LAG) and self._can_be_updated(lent, columns)):
                self.spaces.space_id = None
                return lent
            self._lent = self._base = None
        if (
            stored
            and stored.fitted != fresh.fitted
            and not self.job.question.refit
            and is_close(stored, fresh, MAX_LAG)
        ):
            lagging = dataclasses.replace(fresh, fitted=stored.fitted)
            space = lagging if self._current() or self._can_be_updated(lagging, columns) else fresh
        if not stored or stored.fitted != space.fitted:
            self.spaces.replace(space)
            self.record, self._base = None, None if self.plan.spec.fits_scale else self._base
        elif stored != space:
            self.spaces.amend(space)
        return space

    def _can_be_updated(self, space: Space, columns: dict[str, Column]) -> bool:
        """Whether most of a few evenly spaced rows are in the stored tree."""
        from crossedge.trees.digests import match, row_digests

        if not self._base:
            return self.job.question.keeps_replicates
        step = slice(None, None, len(columns[next(iter(space.fitted))]) // 200 + 1)
        digests = np.unique(row_digests(space.coded({n: take(one, step) for n, one in columns.items()})))
        found = match(self._base.updatable.digests, digests)
        return len(np.unique(found[found >= 0])) > MIN_KNOWN * len(digests)

    def tree(self, data: PreparedData) -> Tree:
        if self._recalled:
            return self._recalled.layers(self.plan.layers)
        from crossedge.trees.exact import update_or_build

        if not self._base and self.plan.takes_batches and self.job.other_id and self.plan.spec.fits_scale:
            with self.job.read() as session:  # only now is it known whether the batch is in the reference's scale
                self.read_base(session, may_borrow=False)
        start, base = time.monotonic(), self._base.updatable if self._base else None
        self._new = new = update_or_build(data.coded, base, self.plan.layers)
        self.work = new.work
        if not self._current() and not self._lent:  # a batch's tree would be one more copy of its reference's
            patch = TreePatch(new, data.ids, self._base if self.record else None)
            self.job.unsaved.append(functools.partial(self._write, patch, self.state, "", None))
            if time.monotonic() - start > 5 * SAVE_SECONDS:  # save a slow build now, so a crash can't lose it
                self.job.save(self.work)
        return new.tree.layers(self.plan.layers)

    def _write(self, patch: TreePatch, state: str, settings: str, replicate: int | None, session: Session) -> None:
        if not session.find(SpaceRecord, space_id=self.spaces.space_id, dataset_id=self.job.dataset.dataset_id):
            return  # it was dropped meanwhile
        values = {"state": state, "data_version": self.job.dataset.version, "updated": datasets.now()}
        written = patch.write(session, self._identity(settings) | {"replicate": replicate}, **values)
        if replicate is None:
            self.record, self.job.store.last_trees[bool(self.scope)] = written.record, written

    def subset_builder(self) -> Callable[[Coded], Tree]:
        from crossedge.trees.exact import update_or_build

        whole = self._new
        return lambda points: update_or_build(points, whole, keep=False).tree

    def replicates(self, data: PreparedData, units: Units, key: list[object], count: int, draw: Draw) -> np.ndarray:
        from crossedge.trees.exact import update_or_build

        settings, owner = json.dumps(key), self.job.dataset.dataset_id
        state = self.job.key(owner, key, data.digest(*units.columns()), self.scope)

        def step(item: "tuple[int, UpdatableTree | None]") -> "tuple[list[float], UpdatableTree, np.ndarray]":
            points, partner = draw(item[0])
            new = update_or_build(points, item[1]).as_stored()
            return measure(units, new.tree, partner), new, partner

        def run(batch: list[int]) -> list[list[float]]:
            bases = {}
            if self.spaces.space_id and data.space.scale != "rank":  # a new row moves every rank
                with self.job.read() as session:
                    stored = session.find(TreeRecord, **self._identity(settings))
                    bases = {one.replicate: StoredTree.read(session, one) for one in stored if one.replicate in batch}
            found = executor().map(step, [(at, bases[at].updatable if at in bases else None) for at in batch])
            for at, (_, new, partner) in zip(batch, found, strict=True):
                self.work = max(self.work, new.work, key=get_args(Work).index)
                patch = TreePatch(new, data.ids, bases.get(at), partner)
                self.job.unsaved.append(functools.partial(self._write, patch, state, settings, at))
            return [values for values, _, _ in found]

        return np.array(self.checkpoints.resume(state, owner, range(count), run, "Replicates"))
