"""The options that settle what a file leaves open, and the error that asks for one."""

from dataclasses import dataclass
from typing import Literal, TypedDict

from crossedge.errors import UnclearFileError, require
from crossedge.options import Options, declare

Decimal = Literal[".", ","]
Thousands = Literal[",", ".", " ", "'"]
DateOrder = Literal["dmy", "mdy"]
End = Literal["first", "last"]


class ReadingOptions(TypedDict, total=False):
    """`Reading`, as the keyword arguments that an editor completes."""

    separator: str | None
    decimal: Decimal | None
    thousands: Thousands | None
    date_order: DateOrder | None
    encoding: str | None
    header: bool | None
    header_rows: int | None
    unnamed: End | None
    skip: int | None
    sheet: str | None


@dataclass(frozen=True, kw_only=True)
class Reading(Options):
    """Each is detected unless it is given."""

    separator: str | None = declare(None, "Between cells: a character, or 'tab'.", "CHAR")
    decimal: Decimal | None = declare(None, "The decimal mark.")
    thousands: Thousands | None = declare(None, "The thousands separator.", "CHAR")
    date_order: DateOrder | None = declare(None, "The order in dates such as 01/02/2024.")
    encoding: str | None = declare(None, "The text's encoding, such as cp1250.", "NAME")
    header: bool | None = declare(None, "Whether the first row names the columns.", flags=["--header/--no-header"])
    header_rows: int | None = declare(None, "Rows of the header, from the names down.", "ROWS", within=(1, 100))
    unnamed: End | None = declare(None, "The column that a header one cell short leaves out.")
    skip: int | None = declare(None, "Rows above the table.", "ROWS", within=(0, 10**7))
    sheet: str | None = declare(None, "The sheet of a workbook that has several.", "NAME")

    def __post_init__(self) -> None:
        super().__post_init__()
        both = f"{self.decimal!r} can't be both the decimal mark and the thousands separator; give one of them."
        require(not self.decimal or self.decimal != self.thousands, both)

    @property
    def decimal_mark(self) -> str | None:
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")


def unclear(doubt: str, remedy: str) -> UnclearFileError:
    return UnclearFileError(f"{doubt}; settle it with {remedy}.")
