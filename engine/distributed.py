"""Where a job runs: on this machine's threads, or on a Dask cluster."""

import contextlib
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from crossedge.errors import CrossedgeError
from crossedge.runtime import Load, cluster, forced, log, report, setting, using_threads

TIMEOUT = 10  # seconds to wait for the scheduler, and then for a first worker
WORKER_TIMEOUT = 30  # seconds to wait for a restart once every worker has died


class Cluster:
    remote = True

    def __init__(self, client: Any) -> None:
        self.client = client
        self.workers = sum(client.nthreads().values())

    def map[T, R](
        self, function: Callable[[Any], R], items: Sequence[T], stage: str = "", load: Load = None
    ) -> list[R]:
        """Dask reruns a lost worker's tasks. Loaded inputs bypass its graph, so if one is lost it is sent again.

        They go straight to a worker, and after any failure by way of the scheduler.
        """
        import cloudpickle
        from distributed import KilledWorker, as_completed

        client, name = self.client, uuid.uuid4().hex
        shared = client.submit(cloudpickle.loads, cloudpickle.dumps(function), key=f"function-{name}")
        waiting, started = list(reversed(range(len(items)))), as_completed(loop=client.loop)
        results: dict[int, R] = {}
        numbers: dict[Any, int] = {}
        failures = 0
        with _Watchdog(client, numbers) as watchdog:
            while len(results) < len(items):
                at = future = None
                try:
                    if waiting and len(numbers) < 2 * self.workers + 64 * (not load):
                        item = items[at := waiting.pop()]
                        sent = self._send(load(item), not failures) if load else cloudpickle.dumps(item)
                        numbers[task := client.submit(_call, shared, sent, key=f"crossedge-{uuid.uuid4().hex}")] = at
                        started.add(task)
                    else:
                        at = numbers[future := next(started)]
                        results[at] = future.result()
                        report(stage, len(results) / len(items))
                except (CancelledError, OSError, KilledWorker) as error:
                    watchdog.check()
                    failures += 1 - watchdog.is_waiting
                    if at is None or isinstance(error, KilledWorker) or failures > 8 * self.workers:
                        raise CrossedgeError("Workers keep dying or dropping out; give them more memory.") from error
                    waiting.append(at)
                numbers.pop(future, None)
        return [results[at] for at in range(len(items))]

    def _send(self, data: Any, direct: bool) -> Any:
        try:
            return self.client.scatter([data], hash=False, direct=direct, timeout=2)[0]
        except KeyError as error:
            raise OSError("The worker left while its input was being sent.") from error


class _Watchdog:
    """Cancels the running tasks once the cluster has had no worker for a while. Dask would wait for ever."""

    def __init__(self, client: Any, running: Collection[Any]) -> None:
        self.client, self.running = client, running
        self.is_waiting = self._has_given_up = False
        self._done = threading.Event()

    def __enter__(self) -> _Watchdog:
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def check(self) -> None:
        if self._has_given_up:
            raise CrossedgeError("Every worker has died; start them again with more memory, and ask again.")

    def _watch(self) -> None:
        last_seen = time.monotonic()
        while not self._done.wait(1):
            with contextlib.suppress(
                OSError, RuntimeError, CancelledError
            ):  # a lost scheduler cancels the tasks itself
                was_waiting, self.is_waiting = self.is_waiting, not self.client.nthreads()
                if not self.is_waiting:
                    last_seen = time.monotonic()
                elif not was_waiting:
                    log.warning("The cluster has no worker left; waiting %s s for one.", WORKER_TIMEOUT)
                elif time.monotonic() - last_seen > WORKER_TIMEOUT:
                    self._has_given_up = True
                    self.client.cancel(list(self.running))


def _call[R](function: Callable[[Any], R], item: Any) -> R:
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


@contextlib.contextmanager
def running(threads: int | None = None, scheduler: str | None = None, force: bool = False) -> Iterator[None]:
    """Apply the options that say how a job runs, and that change no result."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(using_threads(threads))
        stack.enter_context(setting(forced, force or forced.get()))
        if scheduler:
            stack.enter_context(setting(cluster, stack.enter_context(connect(scheduler))))
        yield
