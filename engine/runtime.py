"""Threads, notes and progress: how work is run and reported, whatever the work is."""

import contextlib
import contextvars
import functools
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, Protocol

from crossedge.machine import cores

Load = Callable[[Any], object] | None

log = logging.getLogger("crossedge")

#: Called with a stage's name and the share of it that is done. The CLI sets it on a terminal.
progress: ContextVar[Callable[[str, float], None] | None] = ContextVar("progress", default=None)
cluster: ContextVar[Executor | None] = ContextVar("cluster", default=None)
#: Whether a job may start although it is forecast to outrun the memory or take hours.
forced: ContextVar[bool] = ContextVar("forced", default=False)
_threads: ContextVar[int | None] = ContextVar("threads", default=None)
#: What has gone wrong in the outermost `parallel` call, or in any call nested in it.
_failures: ContextVar[list[BaseException]] = ContextVar("failures")


def thread_count() -> int:
    """The number of threads that the current call may use."""
    return _threads.get() or cores()


@contextlib.contextmanager
def setting[T](variable: ContextVar[T], value: T) -> Iterator[None]:
    """Give a context variable a value for the length of a block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def using_threads(threads: int | None) -> contextlib.AbstractContextManager[None]:
    """Limit a block to so many threads. None keeps the present limit."""
    return setting(_threads, threads or _threads.get())


def report(stage: str, share: float) -> None:
    """Tell whoever is watching how far a stage has come."""
    if stage and (watcher := progress.get()):
        watcher(stage, share)


def parallel[T, R](function: Callable[[T], R], items: Sequence[T], stage: str = "") -> list[R]:
    """Map a function that releases the GIL over items, in order.

    The calling thread takes items too, so it sees Ctrl-C after one item at most, and a busy pool can't stall it.
    Calls nested inside an item run on that item's thread.
    """
    if len(items) <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))
    failures = _failures.get([])

    def drain(watcher: Callable[[str, float], None] | None) -> None:
        with setting(_threads, 1), setting(_failures, failures), setting(progress, None), setting(cluster, None):
            try:
                for index in waiting:
                    if failures:
                        raise failures[0]
                    results[index] = function(items[index])
                    if watcher:
                        watcher(stage, (index + 1) / len(items))
            except BaseException as error:
                failures.append(error)
                raise

    helpers = [in_background(drain, None) for _ in range(min(thread_count(), len(items)) - 1)]
    try:
        drain(progress.get() if stage else None)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException as error:  # Ctrl-C may also come during the wait
        failures.append(error)
        raise
    return results


def in_chunks[R](function: Callable[[int, int], R], count: int, size: int, stage: str = "") -> list[R]:
    """Call `function(start, stop)` on consecutive ranges that cover `count`, in parallel."""
    if count <= size:
        return [function(0, count)]
    rounds = -(-count // (size * thread_count()))
    even = -(-count // (rounds * thread_count() * 16)) * 16  # gives each thread the same number of chunks
    size = min(size, max(size // 4, even))
    return parallel(lambda start: function(start, min(start + size, count)), range(0, count, size), stage)


def in_background[T, R](function: Callable[[T], R], item: T) -> Future[R]:
    """Run a function on another thread, with this call's settings."""
    return _pool().submit(contextvars.copy_context().run, function, item)


def read_ahead[T](items: Iterator[T]) -> Iterator[T]:
    """Yield the items, none of which is None, while another thread makes the next one."""
    if thread_count() == 1:
        yield from items
        return
    coming = in_background(advance := lambda rest: next(rest, None), items)
    try:
        while (item := coming.result()) is not None:
            coming = in_background(advance, items)
            yield item
    finally:
        coming.exception()  # waits, so that what it reads from isn't closed under it


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(cores(), 4), thread_name_prefix="crossedge")


class _SerialBlas:
    """Holds BLAS to one thread while any caller is inside, since `parallel` supplies the threads."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.limits: dict[Any, Any] = {}

    def __reduce__(self) -> str:
        return "serial_blas"  # a worker uses its own

    def __enter__(self) -> None:
        with self.lock:
            libraries = _blas("scipy.linalg" in sys.modules)
            if libraries not in self.limits:
                self.limits[libraries] = libraries.limit(limits=1)
            self.callers += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers -= 1
            while self.limits and not self.callers:
                self.limits.popitem()[1].restore_original_limits()


@functools.cache
def _blas(with_scipy: bool) -> Any:
    """The BLAS libraries in the process. SciPy brings its own, so they are looked for again once it has loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


serial_blas = _SerialBlas()


def _after_fork() -> None:
    """A child has none of its parent's threads, and must not wait for them."""
    _pool.cache_clear()
    serial_blas.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Executor(Protocol):
    """Where independent pieces of work run: on this machine's threads, or on a cluster."""

    remote: bool

    @property
    def workers(self) -> int: ...

    def map[T, R](
        self, function: Callable[[Any], R], items: Sequence[T], stage: str = "", load: Load = None
    ) -> list[R]:
        """`load` turns an item into the function's input, here and only when it is due, so that few exist at once."""


class Threads:
    remote = False

    @property
    def workers(self) -> int:
        return thread_count()

    def map[T, R](
        self, function: Callable[[Any], R], items: Sequence[T], stage: str = "", load: Load = None
    ) -> list[R]:
        return parallel(lambda item: function(load(item) if load else item), items, stage)


def executor() -> Executor:
    """The executor of the current call. Work that it hands out stays on the thread or worker that took it."""
    return cluster.get() or Threads()
