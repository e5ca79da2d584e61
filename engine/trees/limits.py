"""Refusing at once the jobs that can't fit in memory or would run for hours."""

from crossedge.errors import LimitError, option
from crossedge.machine import free_memory
from crossedge.runtime import executor, forced

MAX_SECONDS = 3600


def _remedy(smaller: str = "") -> str:
    smaller = smaller or f"use {option('sample')} or fewer {option('features')}"
    return f"{smaller}, or go on with {option('force', True)}."


def check_memory(rows: int, columns: int, copies: int) -> None:
    """Fail if a tree, and so many float64 copies of its data, won't fit."""
    needed = rows * (8 * columns * copies + 220)
    if needed > 2**27 and not forced.get() and needed > (free := free_memory()):
        need = f"{rows:,} rows × {columns:,} columns need about {needed / 1e9:.1f} GB"
        raise LimitError(f"{need}, and {free / 1e9:.1f} GB is free; {_remedy()}")


def check_time(core_seconds: float, what: str, smaller: str = "") -> None:
    """Fail if a job would take hours. `smaller` says how to ask for less."""
    seconds = core_seconds / executor().workers
    if seconds > MAX_SECONDS and not forced.get():
        raise LimitError(f"{what} would take about {seconds / 3600:.1f} hours; {_remedy(smaller)}")
