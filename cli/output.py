"""What a command returns."""

from typing import NamedTuple


class Output(NamedTuple):
    data: object  # fields, or a list of rows; None if the command has printed for itself
    sentence: str = ""
    status: int = 0  # to exit with
    max_rows: int | None = 25  # of each table, without --json
    shown: object = None  # the fields to show without --json, if not all
