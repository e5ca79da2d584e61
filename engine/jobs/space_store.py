"""The stored space of a question's rows.

A whole dataset, each filter, each sample and each pair has a space of its own, fitted to its own rows, as on arrays.
"""

import json

from crossedge.jobs.job import Job
from crossedge.prepare import Space, SpaceSpec
from crossedge.storage.catalogue import trees
from crossedge.storage.schema import SpaceRecord, TreeRecord
from crossedge.storage.session import Session


class SpaceStore:
    space: Space | None
    space_id: int | None  # None until the space is saved

    def __init__(self, job: Job, session: Session, spec: SpaceSpec, scope: str) -> None:
        self.job, self.spec, self.scope = job, spec, scope
        own = self._own(session)
        self.space, self.space_id = (own[0][1], own[0][0].space_id) if own else (None, None)

    def _matching(self, session: Session, **equal: object) -> list[tuple[SpaceRecord, Space]]:
        records = session.find(SpaceRecord, retired=False, **equal)
        found = ((one, Space(**json.loads(one.definition))) for one in records)
        return [(one, space) for one, space in found if self.spec.describes(space)]

    def _own(self, session: Session) -> list[tuple[SpaceRecord, Space]]:
        return self._matching(session, dataset_id=self.job.dataset.dataset_id, scope=self.scope)

    def trees_with_same_points(self, session: Session) -> list[TreeRecord]:
        """Stored trees that give a row the same coordinates. If the scale is fitted, those that share the fit."""
        alike = [one for own in self.job.datasets for one in self._matching(session, dataset_id=own.dataset_id)]
        if self.spec.fits_scale:
            alike = [(one, space) for one, space in alike if self.space and space.fitted == self.space.fitted]
        elif not self.spec.representation and self.spec.scale == "rank":
            return []
        return [tree for one, _ in alike for tree in session.find(TreeRecord, space_id=one.space_id, settings="")]

    def of_reference(self, session: Session) -> tuple[Space, TreeRecord] | None:
        """The first table's own space and tree, unless a new row moves every point, as it does among ranks."""
        whole = self._matching(session, dataset_id=self.job.dataset.dataset_id, scope="")
        if not whole or (self.spec.scale == "rank" and not self.spec.representation):
            return None
        return next(
            ((whole[0][1], one) for one in session.find(TreeRecord, space_id=whole[0][0].space_id, settings="")), None
        )

    def replace(self, space: Space) -> None:
        self.space, self.space_id = space, None
        self.job.unsaved.append(self._write)

    def amend(self, space: Space) -> None:
        """Record that levels or missing values have come or gone. The scale, and so the stored trees, still hold."""
        self.space, chosen = space, {"space_id": self.space_id, "dataset_id": self.job.dataset.dataset_id}
        self.job.unsaved.append(lambda session: session.update(SpaceRecord, chosen, definition=json.dumps(vars(space))))

    def _write(self, session: Session) -> None:
        for record, space in self._own(session):
            if space == self.space:  # another process has just fitted the same rows
                self.space_id = record.space_id
                return
            session.update(SpaceRecord, record.space_id, retired=True)
            if self.scope:  # drop a filter's, sample's or pair's old trees now, so that they don't pile up
                trees.drop(session, session.find(TreeRecord, space_id=record.space_id))
        own = {"dataset_id": self.job.dataset.dataset_id, "scope": self.scope, "retired": False}
        self.space_id = session.insert(SpaceRecord, **own, definition=json.dumps(vars(self.space)))
