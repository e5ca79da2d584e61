"""Steps that are saved as they finish, so that a long job resumes after Ctrl-C or a crash."""

import functools
import time
from collections.abc import Callable, Sequence

from crossedge.analyses.sources import Checkpoints, Step
from crossedge.jobs.job import SAVE_SECONDS, Job
from crossedge.runtime import executor, progress, report, setting
from crossedge.storage.catalogue import records
from crossedge.storage.session import digest


class StoredCheckpoints(Checkpoints):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def each(
        self, key: list[object], numbers: Sequence[int], step: Step, stage: str, shared: bool = False
    ) -> list[list[float]]:
        owner = None if shared else self.job.dataset.dataset_id
        return self.resume(self.job.key(owner, key), owner, numbers, functools.partial(executor().map, step), stage)

    def once(self, key: list[object], compute: Callable[[], list[float]]) -> list[float]:
        name = digest(owner := self.job.dataset.dataset_id, key)
        with self.job.read() as session:
            done = records.steps(session, name)
        if not done:
            done, self.work = {0: compute()}, "built"
            self.job.unsaved.append(functools.partial(records.add_steps, key=name, dataset_id=owner, done=done))
        return done[0]

    def resume(
        self,
        key: str,
        owner: int | None,
        numbers: Sequence[int],
        run: Callable[[list[int]], list[list[float]]],
        stage: str,
    ) -> list[list[float]]:
        """Run the steps that aren't stored, in batches that grow until each takes a noticeable time."""
        with self.job.read() as session:
            done = records.steps(session, key)
        missing, size, saved = [at for at in numbers if at not in done], executor().workers, time.monotonic()
        self.computed += len(missing) if owner else 0
        while missing:
            batch, missing, start, self.work = missing[:size], missing[size:], time.monotonic(), "built"
            with setting(progress, None):
                found = dict(zip(batch, run(batch), strict=True))
            done |= found
            self.job.unsaved.append(functools.partial(records.add_steps, key=key, dataset_id=owner, done=found))
            report(stage, 1 - len(missing) / len(numbers))
            size *= 2 if time.monotonic() - start < SAVE_SECONDS / 4 else 1
            if missing and time.monotonic() - saved > SAVE_SECONDS:
                self.job.save()
                saved = time.monotonic()
        return [done[at] for at in numbers]
