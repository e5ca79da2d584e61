"""The executor that runs work on a Dask cluster."""

import contextlib
import queue
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from crossedge.errors import CrossedgeError
from crossedge.runtime import Load, log, report, using_threads

T = TypeVar("T")
R = TypeVar("R")

TIMEOUT = 10  # seconds to wait for the scheduler, and then for a first worker
WORKER_TIMEOUT = 30  # seconds to wait for a restart once every worker has died


class Cluster:
    remote = True

    def __init__(self, client: Any) -> None:
        self.client = client
        self.workers = sum(client.nthreads().values())

    def map(self, function: Callable[[Any], R], items: Sequence[T], stage: str = "", load: Load = None) -> list[R]:
        """Dask reruns a lost worker's tasks. Loaded inputs bypass its graph, so if one is lost it is sent again.

        They go straight to a worker, and after any failure by way of the scheduler.
        """
        import cloudpickle
        from distributed import KilledWorker

        client, name = self.client, uuid.uuid4().hex
        shared = client.submit(cloudpickle.loads, cloudpickle.dumps(function), key=f"function-{name}")
        waiting = list(reversed(range(len(items))))
        results: dict[int, R] = {}
        numbers: dict[Any, int] = {}
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        failures = 0
        while len(results) < len(items):
            at = sending = None
            try:
                if waiting and len(numbers) < 2 * self.workers + 64 * (not load):
                    item = items[at := (sending := waiting.pop())]
                    sent = (
                        client.scatter([load(item)], hash=False, direct=not failures, timeout=2)[0]
                        if load
                        else cloudpickle.dumps(item)
                    )
                    future = client.submit(_call, shared, sent, key=f"crossedge-{uuid.uuid4().hex}")
                    numbers[future] = at
                    future.add_done_callback(finished.put)
                else:
                    at = numbers.pop(future := self._next_done(finished))
                    results[at] = future.result()
                    report(stage, len(results) / len(items))
            except (CancelledError, OSError, KilledWorker, KeyError) as error:
                if isinstance(error, KeyError) and at not in (None, sending):
                    raise  # the task's own; when an input is being sent, it means that the worker has just left
                failures += 1
                self._await_worker()
                if at is None or isinstance(error, KilledWorker) or failures > 8 * self.workers:
                    raise CrossedgeError("Workers keep dying or can't be reached; give them more memory.") from error
                waiting.append(at)
        return [results[at] for at in range(len(items))]

    def _next_done(self, finished: "queue.SimpleQueue[Any]") -> Any:
        """Dask itself would wait for ever for a worker to take the tasks of those that died."""
        while True:
            try:
                return finished.get(timeout=1)
            except queue.Empty:
                self._await_worker()

    def _await_worker(self) -> None:
        try:
            if not self.client.nthreads():
                log.warning("The cluster has no worker left; waiting %s s for one.", WORKER_TIMEOUT)
                self.client.wait_for_workers(1, timeout=WORKER_TIMEOUT)
        except OSError as error:  # which a timeout is too
            raise CrossedgeError(
                "Every worker has died, or the scheduler has; start them again with more memory, and ask again."
            ) from error


def _call(function: Callable[[Any], R], item: Any) -> R:
    import cloudpickle

    with using_threads(1):  # a worker runs as many tasks as it has threads
        return function(cloudpickle.loads(item) if isinstance(item, bytes) else item)


@contextlib.contextmanager
def connect(address: str) -> Iterator[Cluster]:
    try:
        from distributed import Client
    except ImportError:
        raise CrossedgeError("A scheduler needs Dask; install crossedge with its [dask] extra.") from None
    try:
        client = Client(address, timeout=TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CrossedgeError(f"No Dask scheduler answers at {address}; check the address and that it runs.") from error
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            client.wait_for_workers(1, timeout=TIMEOUT)
        except TimeoutError as error:
            raise CrossedgeError(f"The scheduler has no workers; start one with `dask worker {address}`.") from error
        yield Cluster(client)
