"""Two-sample tests, Bayes error bounds and dependence from exact Euclidean minimum spanning trees.

Names load on first use, so that importing crossedge costs nothing.
"""

import importlib

TYPE_CHECKING = False  # `typing` itself is slow to import
if TYPE_CHECKING:
    import os
    from typing import Any

    from crossedge.arrays import *  # noqa: F403
    from crossedge.errors import CrossedgeError as CrossedgeError
    from crossedge.errors import InputError as InputError
    from crossedge.errors import LimitError as LimitError
    from crossedge.errors import StorageError as StorageError
    from crossedge.jobs.database import Database
    from crossedge.jobs.database import Dataset as Dataset
    from crossedge.representation.transformer import MinimumErrorRepresentation as MinimumErrorRepresentation

__version__ = "0.1.0"

_HOMES = {
    "arrays": (
        "emst tree graph compare bayes_error mutual_information copula_dependence dependence represent shift"
        " fisher suspects report"
    ),
    "errors": "CrossedgeError InputError LimitError StorageError",
    "jobs.database": "Database Dataset",
    "representation.transformer": "MinimumErrorRepresentation",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = [*_HOME_OF]


def open(path: "str | os.PathLike[str]" = "crossedge.duckdb", timeout: float = 60) -> "Database":
    """Open a database, which is created on the first write. `timeout` is how many seconds to wait for its lock."""
    from crossedge.jobs.database import Database

    return Database(path, timeout)


def __getattr__(name: str) -> "Any":
    if name not in _HOME_OF:
        raise AttributeError(f"module 'crossedge' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"crossedge.{_HOME_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted([*_HOME_OF, "open", "__version__"])
