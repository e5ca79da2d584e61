"""Which columns are features, and reading text that should have been numbers."""

import fnmatch
import re
from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from crossedge.analyses.columns import Levels
from crossedge.analyses.table import Table
from crossedge.errors import InputError, find_name, require
from crossedge.spelling import SPREADSHEET_ERROR
from crossedge.storage.names import CATEGORIES, SIDE

Names: TypeAlias = str | Sequence[str] | None

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?inf(inity)?", re.IGNORECASE)
_DRESSED = re.compile(r"[-+−(]?[$€£]? ?-?\d+([.,' \u00a0\u202f]\d{3})*([.,]\d+)? ?[-%$€£)]?")  # 1,234.5 or 12% or $3
_CODE = re.compile(r"0\d+")


def numeric_texts(table: Table) -> set[str]:
    """The text columns in which most values are numbers, and none is a code such as 007."""
    peeked = table.peek(
        [
            name
            for name, kind in table.kinds.items()
            if kind == "text" and name != SIDE and table.aside.get(name) != CATEGORIES
        ]
    )

    def numeric(counts: Counter[str]) -> bool:
        numbers = sum(count for value, count in counts.items() if _NUMBER.fullmatch(value) or _DRESSED.fullmatch(value))
        return numbers > counts.total() / 2 and not any(map(_CODE.fullmatch, counts))

    return {name for name, values in peeked.items() if numeric(Counter(values))}


def as_numbers(name: str, column: Levels, ids: np.ndarray) -> np.ndarray:
    """A spreadsheet's error is a missing value. Any other word is a mistake, and the least like a number is named."""
    words = [
        at
        for at, level in enumerate(column.names)
        if not _NUMBER.fullmatch(level) and not re.fullmatch(SPREADSHEET_ERROR, level)
    ]
    if words and len(rows := np.flatnonzero(np.isin(column.codes, words))):
        oddest = rows[np.isin(column.codes[rows], [at for at in words if not _DRESSED.fullmatch(column.names[at])])]
        rows = oddest if len(oddest) else rows
        word, row = column.names[column.codes[rows[0]]], ids[rows[0]]
        raise InputError(
            f"Column {name!r} is numeric, but {row_name(row)} holds {word!r}; correct it, or --exclude the column."
        )
    return np.array([*(float(level) if _NUMBER.fullmatch(level) else np.nan for level in column.names), np.nan])[
        column.codes
    ]


def row_name(row: int) -> str:
    return f"row {row + 1} (row_id {row})" if row >= 0 else f"row {-row} of the second table"


def resolve(patterns: Names, table: Table, usual: Sequence[str]) -> list[str]:
    """The columns that names and globs stand for. A glob chooses among the `usual` ones."""
    if isinstance(patterns, str):
        patterns = (
            [patterns] if patterns in table.kinds else [part.strip() for part in patterns.split(",") if part.strip()]
        )
    names, found = [name for name in table.kinds if name != SIDE], []
    for pattern in map(str, patterns if patterns is not None else []):
        if pattern not in table.kinds and set(pattern) & set("*?["):
            matches = [name for name in usual if fnmatch.fnmatchcase(name.casefold(), pattern.casefold())]
            require(
                matches, f"No numeric column matches {pattern!r}; check the pattern, and name text columns in full."
            )
            found += matches
        else:
            found.append(pattern if pattern in table.kinds else find_name(pattern, names, "column"))
    return list(dict.fromkeys(found))


def choose(
    table: Table, features: Names, exclude: Names, labels: Sequence[str], numeric: set[str]
) -> tuple[list[str], dict[str, str]]:
    """Return the features, and the columns that the default leaves out, each with its reason."""
    reasons = {
        name: kind for name, kind in table.kinds.items() if kind != "number" and name not in numeric
    } | table.aside
    others = [name for name in table.kinds if name not in labels and name != SIDE]
    usual = [name for name in others if name not in reasons]
    excluded = set(resolve(exclude, table, list(table.kinds)))
    chosen = [name for name in (usual if features is None else resolve(features, table, usual)) if name not in excluded]
    for name in chosen:
        require(name not in labels, f"Column {name!r} is the label, so it can't be a feature too; leave it out.")
    require(chosen, "No column is left to use; name some with --features (text columns are then one-hot encoded).")
    return chosen, {
        name: reasons[name] for name in others if name in reasons and name not in excluded
    } if features is None else {}
