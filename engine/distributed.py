"""The executor that runs work on a Dask cluster."""

import contextlib
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from crossedge.errors import CrossedgeError
from crossedge.runtime import report, using_threads

T = TypeVar("T")
R = TypeVar("R")

TIMEOUT = 10  # seconds to wait for the scheduler, and then for a first worker


class Cluster:
    remote = True

    def __init__(self, client: Any) -> None:
        self.client = client
        self.workers = sum(client.nthreads().values())

    def map(self, function: Callable[[T], R], items: Sequence[T], stage: str = "") -> list[R]:
        """Inputs travel inside tasks and are not scattered, so the scheduler can rerun whatever a lost worker held."""
        import warnings

        import cloudpickle
        from distributed import KilledWorker

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            name = uuid.uuid4().hex
            shared = self.client.submit(cloudpickle.loads, cloudpickle.dumps(function), key=f"function-{name}")
            futures = [
                self.client.submit(_call, shared, cloudpickle.dumps(item), key=f"crossedge-{name}-{at}")
                for at, item in enumerate(items)
            ]
        results = []
        try:
            for future in futures:
                results.append(future.result())
                report(stage, len(results) / len(futures))
        except KilledWorker as error:
            raise CrossedgeError("Workers keep dying on one task; give them more memory.") from error
        return results


def _call(function: Callable[[Any], R], item: bytes) -> R:
    import cloudpickle

    with using_threads(1):  # a worker runs as many tasks as it has threads
        return function(cloudpickle.loads(item))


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
    with client:
        try:
            client.wait_for_workers(1, timeout=TIMEOUT)
        except TimeoutError as error:
            raise CrossedgeError(f"The scheduler has no workers; start one with `dask worker {address}`.") from error
        yield Cluster(client)
