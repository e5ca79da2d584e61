"""The errors that crossedge raises. Each message is one line that names the cause and the fix."""

import difflib
import numbers
from collections.abc import Collection
from contextvars import ContextVar

from crossedge.spelling import fold

on_command_line: ContextVar[bool] = ContextVar("on_command_line", default=False)


class CrossedgeError(Exception):
    """Base of every error that a user can put right."""


class InputError(CrossedgeError, ValueError):
    """The data or an option can't be used as given."""


class UnclearFileError(InputError):
    """A file could be read in more than one way, and an option settles which."""


class StorageError(CrossedgeError):
    """The database file can't be opened, read or written."""


class LimitError(CrossedgeError):
    """The job would take more memory or time than the limits allow."""


def option(name: str, value: object = None) -> str:
    """An option as the caller writes it, for a message: a flag on the command line, a keyword argument in Python.

    >>> option("date_order"), option("header", False)
    ('`date_order`', '`header=False`')
    """
    if not on_command_line.get():
        return f"`{name}`" if value is None else f"`{name}={value!r}`"
    flag = ("--no-" if value is False else "--") + name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return flag
    return f"{flag} {value}" if str(value).isalnum() else f"{flag} '{value}'"


def database_option() -> str:
    return "--db" if on_command_line.get() else "`crossedge.open`"


def out_of_memory() -> LimitError:
    ways = f"{option('sample')} or {option('features')}"
    return LimitError(f"Memory ran out; free some, or use fewer rows or columns, as with {ways}.")


def find_name(name: str, names: Collection[str], kind: str) -> str:
    """Return the member of `names` that `name` spells in any letter case, or fail with the nearest one."""
    if not isinstance(name, str):
        raise InputError(f"A {kind} is given by its name, and not as a {type(name).__name__}; give the name.")
    if name in names:
        return name
    folded = {fold(known): known for known in names}
    if fold(name) in folded:
        return folded[fold(name)]
    if near := difflib.get_close_matches(fold(name), folded, n=1):
        raise InputError(f"There is no {kind} {name!r}; did you mean {folded[near[0]]!r}?")
    fix = f"choose from {listed(names)}" if names else "add one first"
    raise InputError(f"There is no {kind} {name!r}; {fix}.")


def listed(names: Collection[str], limit: int = 8) -> str:
    """Quote the first few names, for a message."""
    shown = ", ".join(repr(name) for name in list(names)[:limit])
    return shown + (f" and {len(names) - limit} more" if len(names) > limit else "")


def counted(count: int, noun: str) -> str:
    """A number of things, for a sentence.

    >>> counted(1, "row"), counted(2000, "row")
    ('1 row', '2,000 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def require(condition: object, message: str) -> None:
    """Raise an InputError unless the condition holds."""
    if not condition:
        raise InputError(message)


def require_whole(value: object, name: str, low: int, high: int) -> None:
    """Raise an InputError unless an option is None or a whole number in its range."""
    if value is not None and not (isinstance(value, int | numbers.Integral) and low <= int(value) <= high):
        raise InputError(f"{option(name)} is {value!r}; give a whole number from {low} to {high:,}.")
