"""How kernels are compiled: once, cached on disk, free of the GIL, and with no allocation inside."""

import contextlib
import functools
import pickle
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache

from crossedge.runtime import log

U: Any = np.uint32  # an unsigned index spares Numba's test for a negative one
# Without the runtime (`_nrt`) arrays aren't reference-counted, which would cost more than the inner loops do.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # neither the install folder nor the user's cache folder is writable
        dispatcher._cache = _ForgivingCache(function)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


@functools.cache
def _announce() -> None:
    log.warning("Compiling for this machine. It takes some seconds, and happens once.")


class _ForgivingCache(FunctionCache):
    """Numba's cache, in which a damaged file or a full disk costs a compilation and nothing more."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # The public method first imports all of Numba's compiler, which takes longer than a small tree. Kernels
            # that were compiled without the runtime need none of it.
            compiled = self._load_overload(signature, context)
        except Exception:  # unpickling a damaged file can fail in any way
            compiled = None
            with contextlib.suppress(OSError):
                self.flush()
        if compiled is None:
            _announce()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):  # saving reads the index first
            super().save_overload(signature, compiled)
