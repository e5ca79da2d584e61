"""A dataset as an analysis sees it. Trees, spaces and steps come from the database when they can, and go back to it."""

import functools
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crossedge.analyses.columns import Column, from_arrow
from crossedge.analyses.space import Request, Space
from crossedge.analyses.table import Replicate, Table, Values
from crossedge.jobs import kept
from crossedge.jobs.runner import Job
from crossedge.runtime import executor, progress, report, setting
from crossedge.storage import datasets, inputs, records, schema, trees
from crossedge.storage.names import ROW_ID, kind_of
from crossedge.storage.selection import Selection
from crossedge.storage.session import Session, digest
from crossedge.storage.store import Store
from crossedge.trees.tree import Tree

if TYPE_CHECKING:
    from crossedge.analyses.sample import Sample
    from crossedge.trees.grow import Grown

MARGIN = 1.25  # a space goes stale when a column's spread has moved by more than this factor
FILTER_MARGIN = 2.0  # a filter keeps its dataset's space up to this factor
COMMIT_SECONDS = 2.0  # a job of many steps commits this often


class StoredTable(Table):
    sampled = True

    def __init__(self, job: Job) -> None:
        self.job, self.selection = job, job.selection
        if sample := self.selection.filters["sample"]:
            from crossedge.jobs.sampling import draw_sample

            self.selection.keep(draw_sample(self.selection, *sample))
        super().__init__({name: kind_of(kind) for name, kind in self.selection.types.items()}, self.selection.aside)
        self.dataset, *others = self.selection.datasets
        self.other_id = others[0].dataset_id if others else None
        self.space_id: int | None = None
        self.tree_id: int | None = None
        self.tree_state: str | None = None
        self._new_space: dict[str, Any] | None = None
        self._refit = False
        self._base: kept.Base | None = None
        self._grown: Grown | None = None
        self._states: dict[tuple[str, ...], str] = {}
        self._trees: list[tuple[kept.Change, dict[str, Any], str]] = []  # waiting, each with its place and state
        self._steps: list[tuple[str, int | None, dict[int, Values]]] = []

    def read(self, names: Sequence[str]) -> tuple[np.ndarray, dict[str, Column]]:
        return _columns(self.selection, names)

    def peek(self, names: Sequence[str]) -> dict[str, list[str]]:
        return self.selection.peek(names)

    def attributes(self) -> Callable[[], tuple[np.ndarray, dict[str, Column]]]:
        wanted = [name for name, kind in self.kinds.items() if kind != "other"]
        return functools.partial(_read_later, self.job.store, self.job.names, wanted)

    def output_check(self) -> Callable[[str | Path], None]:
        return functools.partial(inputs.check_output, self.job.store)

    def _state(self, request: Request) -> str:
        names = (*request.features, *request.guards)
        if names not in self._states:
            self._states[names] = self.selection.fingerprint(names)
        return self._states[names]

    def _spaces(self, request: Request) -> list[Any]:
        """The stored spaces that these rows may share, best first.

        A question about a whole dataset takes only that dataset's space. A filter or a pair takes its own, if it has
        one. Otherwise a filter takes its dataset's, and a pair that of either dataset, or of an earlier pair with the
        same first dataset.
        """
        scope, key = self.selection.scope(), _key(request)
        by_size = sorted(self.selection.datasets, key=lambda dataset: -dataset.rows)
        found = [
            one
            for dataset in by_size
            for one in self.selection.session.find(
                schema.spaces, dataset_id=dataset.dataset_id, request=key, retired=False
            )
        ]
        pairs = [
            one
            for one in found
            if self.other_id
            and one.dataset_id == self.dataset.dataset_id
            and json.loads(one.scope or "{}").keys() == {"with"}
        ]
        own = [one for one in found if scope and one.scope == scope and one.dataset_id == self.dataset.dataset_id]
        return own + [one for one in found if not one.scope] + pairs

    def _place(self, request: Request, family: str = "", replicate: int | None = None) -> dict[str, Any]:
        scope = self.selection.scope(request.guards)
        return {
            "dataset_id": self.dataset.dataset_id,
            "other_id": self.other_id,
            "scope": scope,
            "family": family,
            "replicate": replicate,
        }

    def recall(self, request: Request, ids: np.ndarray, layers: int) -> tuple[Tree, np.ndarray] | None:
        session = self.selection.session
        for space in self._spaces(request):
            for record in session.find(schema.trees, space_id=space.space_id, **self._place(request)):
                if record.layers >= layers and record.state == self._state(request):
                    self.space_id, self.tree_id, self.tree_state = space.space_id, record.tree_id, record.state
                    return kept.tree_over(record, trees.read(session, schema.edges, record), ids)
        return None

    def space(self, request: Request, columns: dict[str, Column], refit: bool, layers: int) -> Space:
        session, space = self.selection.session, None
        for record in [] if refit else self._spaces(request):
            stored = Space(**json.loads(record.definition))
            if record.space_id == self.space_id or stored.suits(
                columns, FILTER_MARGIN if self.selection.filtered and not record.scope else MARGIN
            ):
                space, self.space_id = stored, record.space_id
                break
        if layers:
            self._state(request)
        if space and layers:
            place = self._place(request)
            candidates = session.find(schema.trees, space_id=self.space_id, family="")
            own = [one for one in candidates if all(getattr(one, name) == value for name, value in place.items())]
            if (
                candidates := own
                or [one for one in candidates if not one.scope]
                or sorted(candidates, key=lambda one: one.updated)[-1:]
            ):
                self._base = kept.read(session, candidates[0])
        self.job.release()
        if not space:
            space, self.space_id, self._refit = request.fit(columns), None, refit
            scope = (
                self.selection.scope() if space.levels or (space.fitted and not space.map) else ""
            )  # nothing fitted suits any rows
            self._new_space = {"request": _key(request), "scope": scope, "definition": json.dumps(space.to_dict())}
        return space

    def _keep(
        self,
        grown: "Grown",
        place: dict[str, Any],
        state: str,
        base: kept.Base | None,
        ids: np.ndarray,
        partner: np.ndarray | None = None,
    ) -> None:
        in_place = (
            base and grown.work != "built" and all(getattr(base.record, name) == value for name, value in place.items())
        )
        self._trees.append((kept.Change(grown, ids, partner, base if in_place else None), place, state))

    def tree(self, sample: "Sample", layers: int) -> Tree:
        from crossedge.trees.grow import grow

        start = time.monotonic()
        self._grown = grown = grow(sample.points, self._base.grown if self._base else None, layers)
        self.did(grown.work)
        if self.tree_id is None:  # not merely the recalled tree, renumbered
            self._keep(grown, self._place(sample.request), self._state(sample.request), self._base, sample.ids)
            if time.monotonic() - start > 5 * COMMIT_SECONDS:  # whatever follows, a crash must not cost this again
                self.job.commit(self)
        return grown.tree

    def subtree(self) -> Callable[[np.ndarray], Tree]:
        from crossedge.trees.grow import grow

        whole = self._grown
        return lambda points: grow(points, whole, keep=False).tree

    def _resume(
        self, key: str, count: int, stage: str, owner: int | None, run: Callable[[list[int]], list[Values]]
    ) -> np.ndarray:
        """Run the steps that aren't stored, in batches, and commit as they finish."""
        with self.job.store.read() as session:
            done = records.steps(session, key)
        missing, size, committed = [at for at in range(count) if at not in done], executor().workers, time.monotonic()
        self.computed += len(missing) * (owner is not None)
        while missing:
            batch, missing, start = missing[:size], missing[size:], time.monotonic()
            with setting(progress, None):
                found = dict(zip(batch, run(batch), strict=True))
            done |= found
            self._steps.append((key, owner, found))
            report(stage, 1 - len(missing) / count)
            size *= 2 if time.monotonic() - start < COMMIT_SECONDS / 4 else 1
            if missing and time.monotonic() - committed > COMMIT_SECONDS:
                self.job.commit(self)
                committed = time.monotonic()
        return np.array([done[at] for at in range(count)])

    def steps(
        self, key: Any, count: int, compute: Callable[[int], Values], stage: str, shared: bool = False
    ) -> np.ndarray:
        def run(batch: list[int]) -> list[Values]:
            if self._grown is None:  # the pairs of a stored tree's classes leave `work` to that tree
                self.did("built")
            return executor().map(compute, batch)

        owner = None if shared else self.dataset.dataset_id
        return self._resume(digest(key, owner, self.job.method), count, stage, owner, run)

    def replicates(
        self, sample: "Sample", key: list[Any], count: int, draw: Replicate, measure: Callable[..., Values]
    ) -> np.ndarray:
        from crossedge.trees.grow import grow

        family, owner = json.dumps(key), self.dataset.dataset_id
        state = digest(key, owner, sample.digest(), self.selection.scope(), self.job.method)

        def step(item: "tuple[int, Grown | None]") -> "tuple[Values, Grown, np.ndarray]":
            points, partner = draw(item[0])
            grown = grow(points, item[1]).as_stored()
            return measure(grown.tree, partner), grown, partner

        def run(batch: list[int]) -> list[Values]:
            bases: dict[int, kept.Base] = {}
            if self.space_id and sample.space.scale != "rank":  # a new row moves every rank
                with self.job.store.read() as session:
                    place = {
                        name: value
                        for name, value in self._place(sample.request, family).items()
                        if name != "replicate"
                    }
                    stored = session.find(schema.trees, space_id=self.space_id, **place)
                    bases = {one.replicate: kept.read(session, one) for one in stored if one.replicate in batch}
            found = executor().map(step, [(at, bases[at].grown if at in bases else None) for at in batch])
            for at, (_, grown, partner) in zip(batch, found, strict=True):
                self.did(grown.work)
                self._keep(grown, self._place(sample.request, family, at), state, bases.get(at), sample.ids, partner)
            return [values for values, _, _ in found]

        return self._resume(state, count, "Replicates", owner, run)

    def waiting(self) -> bool:
        return bool(self._trees or self._steps)

    def flush(self, session: Session) -> None:
        """Write all that is waiting."""
        number = self.dataset.dataset_id
        if self._new_space:
            self.space_id = self._write_space(session, self._new_space)
        if self.tree_id:
            session.update(schema.trees, self.tree_id, data_version=self.dataset.version)
        if self._trees and session.find(schema.spaces, space_id=self.space_id):  # unless it was dropped meanwhile
            standing = {"data_version": self.dataset.version, "updated": datasets.now()}
            for change, place, state in self._trees:
                tree_id = change.write(session, place | {"space_id": self.space_id}, state=state, **standing)
                if not place["family"]:
                    self.tree_id, self.tree_state = tree_id, state
        for key, owner in {(key, owner) for key, owner, _ in self._steps}:
            records.add_steps(
                session,
                key,
                owner,
                {at: one for same, _, found in self._steps if same == key for at, one in found.items()},
            )
        if self._refit:
            session.update(schema.datasets, number, refits=self.dataset.refits + 1)
        self._new_space, self._trees, self._steps = None, [], []

    def _write_space(self, session: Session, values: dict[str, Any]) -> int:
        """Add a space, in place of the one that it refits. After --refit no other fit of those columns is used."""
        alike = session.find(
            schema.spaces, dataset_id=self.dataset.dataset_id, request=values["request"], retired=False
        )
        same = next(
            (one for one in alike if (one.scope, one.definition) == (values["scope"], values["definition"])), None
        )
        for one in alike:
            if one is not same and (one.scope == values["scope"] or (self._refit and not values["scope"])):
                session.update(schema.spaces, one.space_id, retired=True)
        return (
            int(same.space_id)
            if same
            else session.insert(schema.spaces, dataset_id=self.dataset.dataset_id, retired=False, **values)
        )


def _key(request: Request) -> str:
    return digest(request._replace(guards=[]))


def _read_later(store: Store, sides: Sequence[str], names: Sequence[str]) -> tuple[np.ndarray, dict[str, Column]]:
    with store.read() as session:
        return _columns(Selection(session, sides), names)


def _columns(selection: Selection, names: Sequence[str]) -> tuple[np.ndarray, dict[str, Column]]:
    table = selection.read(names)
    return table[ROW_ID].to_numpy(), {name: from_arrow(table[name]) for name in names}
