"""How kernels are compiled: once, cached on disk, free of the GIL, and with no allocation inside."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import event

from crossedge.runtime import log

U: Any = np.uint32  # an unsigned index spares Numba's test for a negative one
# Without the runtime (`_nrt`) arrays aren't reference-counted, which would cost more than the inner loops do.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the install folder nor the user's cache folder is writable
        return numba.njit(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


@functools.cache
def _announce() -> None:
    log.warning("Compiling for this machine. It takes some seconds, and happens once.")


class _Announcer(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("crossedge."):
            _announce()

    def on_end(self, ended: Any) -> None:
        """Nothing is said when a compilation ends."""


event.register("numba:compile", _Announcer())
