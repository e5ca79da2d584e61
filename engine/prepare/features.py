"""Which columns are features, and reading text that should have been numbers."""

import fnmatch
import re
from collections.abc import Collection, Sequence

import numpy as np

from crossedge.errors import InputError, find_name, option, require
from crossedge.options import Names
from crossedge.prepare.columns import Levels, missing
from crossedge.prepare.counters import FIRST_ROWS, row_counters
from crossedge.prepare.table import Table
from crossedge.spelling import SPREADSHEET_ERROR, fold
from crossedge.storage.names import CATEGORIES, SIDE
from crossedge.storage.reading import patterns

_is_plain_number = re.compile(patterns.PLAIN_NUMBER).fullmatch
# A cell that isn't blank; a number as people write it; a code such as 007.
_CELL_PATTERNS = r"\S", rf"^\s*(?:{re.sub(r'P<[a-z_]+>', ':', patterns.NUMBER)})\s*$", r"^\s*0[0-9]+\s*$"


class FeatureChooser:
    """Judges a table's columns by all their cells, so that the order of the rows never matters."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._counts: dict[str, np.ndarray] = {}

    def _cells(self, name: str) -> np.ndarray:
        if name not in self._counts:
            self._counts[name] = self.table.count_matches(name, _CELL_PATTERNS)
        return self._counts[name]

    def is_numeric(self, name: str) -> bool:
        """Whether a column holds numbers, or text that is mostly numbers and has no code such as 007."""
        if self.table.kinds[name] != "text" or self.table.default_exclusions.get(name) == CATEGORIES:
            return self.table.kinds[name] == "number"
        filled, numbers, codes = self._cells(name)
        return bool(numbers > filled / 2 and not codes)

    def reasons(self, names: Sequence[str]) -> dict[str, str]:
        """The named columns that are excluded from the features by default, each with the reason."""
        table = self.table
        by_kind = {"other": "other", "time": "text", "boolean": "text"}
        reasons = {name: by_kind[kind] for name, kind in table.kinds.items() if kind in by_kind}
        reasons |= table.default_exclusions
        undecided = [name for name in names if name not in reasons]
        first, counters = table.read(undecided, limit=FIRST_ROWS), row_counters(table, undecided)
        for name in undecided:
            if len(first.ids) and missing(first.columns[name]).all() and not self._cells(name)[0]:
                reasons[name] = "empty"
            elif fold(name) in counters:
                reasons[name] = "row counter"
            elif not self.is_numeric(name):
                reasons[name] = "text"
        return {name: reasons[name] for name in names if name in reasons}

    def resolve(self, given: Names | None, unless: Collection[str] | None = None) -> list[str]:
        """The columns that names and globs stand for. With `unless`, a glob skips those, and any that is no feature."""
        kinds = self.table.kinds
        if isinstance(given, str | int):
            given = [given] if given in kinds else [part.strip() for part in str(given).split(",") if part.strip()]
        names, found = [name for name in kinds if name != SIDE], []
        for pattern in map(str, given or ()):
            if pattern in kinds or not set(pattern) & set("*?["):
                found.append(pattern if pattern in kinds else find_name(pattern, names, "column"))
                continue
            matches = [name for name in names if fnmatch.fnmatchcase(name.casefold(), pattern.casefold())]
            if unless is not None:
                skipped = {*unless, *self.reasons([name for name in matches if name not in unless])}
                matches = [name for name in matches if name not in skipped]
            require(matches, f"No numeric column matches {pattern!r}; check it, and name text columns in full.")
            found += matches
        return list(dict.fromkeys(found))

    def choose(
        self, features: Names | None, exclude: Names | None, labels: Collection[str] = ()
    ) -> tuple[list[str], dict[str, str]]:
        """Return the features, and the columns that the default leaves out, each with its reason."""
        excluded = set(self.resolve(exclude))
        if features is None:
            candidates = [name for name in self.table.kinds if name not in excluded and name not in (*labels, SIDE)]
            left_out = self.reasons(candidates)
        else:
            candidates, left_out = [name for name in self.resolve(features, labels) if name not in excluded], {}
        chosen = [name for name in candidates if name not in left_out]
        for name in chosen:
            require(name not in labels, f"Column {name!r} is the label, so it can't be a feature too; leave it out.")
        require(chosen, f"No column is left to use; name some with {option('features')}, which takes text too.")
        return chosen, left_out


def as_numbers(name: str, column: Levels, ids: np.ndarray) -> np.ndarray:
    """Parse text as numbers. A spreadsheet error becomes NaN; any other text raises an error that names a bad cell."""
    values = np.array([*(float(level) if _is_plain_number(level) else np.nan for level in column.names), np.nan])
    unread = np.flatnonzero(np.isnan(values[:-1]))
    words = [at for at in unread if not re.fullmatch(SPREADSHEET_ERROR, column.names[at])]
    if words and len(rows := np.flatnonzero(np.isin(column.codes, words))):
        oddest = rows[np.isin(column.codes[rows], [at for at in words if not patterns.is_number(column.names[at])])]
        row = oddest[0] if len(oddest) else rows[0]
        cause = f"Column {name!r} is numeric, but {row_name(ids[row])} holds {column.names[column.codes[row]]!r}"
        raise InputError(f"{cause}; correct it, or leave the column out with {option('exclude')}.")
    return values[column.codes]


def row_name(row: int) -> str:
    return f"row {row + 1} (row_id {row})" if row >= 0 else f"row {-row} of the second table"
