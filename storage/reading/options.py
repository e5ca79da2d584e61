"""The options that settle what a file leaves open, and the error that asks for one."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from crossedge.errors import UnclearFileError, find_name, require, require_whole

_CHOICES = {
    "decimal": (".", ","),
    "thousands": (",", ".", " ", "'"),
    "date_order": ("dmy", "mdy"),
    "unnamed": ("first", "last"),
}


@dataclass(frozen=True)
class Reading:
    """None means: work it out."""

    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    header: bool | None = None
    header_rows: int | None = None
    unnamed: str | None = None
    skip: int | None = None
    sheet: str | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Reading":
        names = [field.name for field in dataclasses.fields(cls)]
        options = cls(**{find_name(name, names, "option"): value for name, value in given.items()})
        for name, choices in _CHOICES.items():
            value = getattr(options, name)
            require(value in (None, *choices), f"{name} is {value!r}; give {' or '.join(map(repr, choices))}.")
        require(
            not options.decimal or options.decimal != options.thousands,
            f"{options.decimal!r} can't be both the decimal mark and the thousands separator; give one of them.",
        )
        require_whole(options.skip, "skip", 0)
        require_whole(options.header_rows, "header_rows", 1, 100)
        return options

    @property
    def decimal_mark(self) -> str | None:
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")


def unclear(doubt: str, option: str) -> UnclearFileError:
    return UnclearFileError(f"{doubt}; settle it with {option}.")
