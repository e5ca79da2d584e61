"""Which columns are features, and whether each holds numbers, times or categories."""

import fnmatch
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from crossedge.errors import find_name, option, require
from crossedge.options import Common, Names
from crossedge.prepare.columns import missing
from crossedge.prepare.counters import FIRST_ROWS, row_counters
from crossedge.prepare.table import Table
from crossedge.spelling import SPREADSHEET_ERROR, fold
from crossedge.storage.names import CATEGORIES, SIDE, TIMES, is_identifier
from crossedge.storage.reading import patterns

FEW_LEVELS, MAX_LEVELS = 20, 5000
MAX_UNIQUE = 0.3  # of a category's cells may be the only one of their level; as many of a new batch's would be new
MOSTLY_UNIQUE = 0.6
MIN_NUMBERS = 0.9  # of a numeric column's cells; the rest are then mistakes, and not a second kind of value


class Cells(NamedTuple):
    """How many of a column's cells are of each sort."""

    filled: int
    numbers: int
    codes: int  # such as 007, and numbers too long for a real
    times: int
    iso_dates: int
    spaced: int  # with more than one word


_NUMBER, _DATE = (re.sub(r"P<[a-z_]+>", ":", one) for one in (patterns.NUMBER, patterns.DATE))
_PATTERNS = (
    r"\S",
    rf"^\s*(?:{_NUMBER}|{SPREADSHEET_ERROR})\s*$",
    r"^\s*(?:0[0-9]+|[0-9]{19,})\s*$",
    rf"^\s*(?:{_DATE}|\d{{4}}(?:-\d\d|-?Q[1-4])$|\d\d?/\d\d?/\d\d\b|\d\d:\d\d\b|\d:\d\d:\d\d)",
    rf"^{patterns.ISO_DATE}",
    r"\S \S",
)


class FeatureChooser:
    """Judges a table's columns by all their cells, so that the order of the rows never matters."""

    def __init__(self, table: Table, takes_categories: bool = True) -> None:
        self.table, self.takes_categories = table, takes_categories
        self._counts: dict[str, Cells] = {}

    def _cells(self, name: str) -> Cells:
        if name not in self._counts:
            self._counts[name] = Cells(*self.table.count_matches(name, _PATTERNS).tolist())
        return self._counts[name]

    def is_numeric(self, name: str) -> bool:
        """Whether a column holds numbers. Text does if most cells are numbers, unless it has codes or few levels."""
        if self.table.default_exclusions.get(name) == CATEGORIES or self.table.kinds[name] != "text":
            return self.table.kinds[name] == "number" and self.table.default_exclusions.get(name) != CATEGORIES
        cells = self._cells(name)
        if cells.codes or cells.numbers <= cells.filled / 2:
            return False
        if cells.numbers == cells.filled or (counts := self.table.count_levels(name)).levels > FEW_LEVELS:
            return True
        return cells.numbers >= MIN_NUMBERS * cells.filled and not counts.repeat()  # 0, 1, 2 and 3+ are levels

    def is_time(self, name: str) -> bool:
        """Whether a column holds dates, times or durations that can be taken as numbers."""
        kind = self.table.kinds[name]
        return kind == "time" or (kind == "text" and self._cells(name).iso_dates > self._cells(name).filled / 2)

    def _unusable(self, names: Sequence[str]) -> dict[str, str]:
        """The columns that are nested, or that some table lacks or has no value in."""
        table = self.table
        reasons = {name: "other" for name in names if table.kinds[name] == "other"}
        reasons |= {
            name: why for name in names if (why := table.default_exclusions.get(name, "")).startswith("only in")
        }
        empty = [_empty_columns(part, {fold(name) for name in names if name not in reasons}) for part in table.parts()]
        for name in names:
            if found := [side for side, own in enumerate(empty) if fold(name) in own]:
                reasons[name] = "empty" if len(found) == len(empty) else f"empty in {table.sides[found[0]]}"
        return reasons

    def _unevenly_missing(self, names: Sequence[str]) -> dict[str, str]:
        """Of columns that are no features, those that one of two tables misses more often, by five standard errors."""
        if not (self.table.sides and names):
            return {}
        parts, found = self.table.parts(), {}
        rows = np.array([len(part.read([]).ids) for part in parts])
        for name in names if rows.all() else ():
            filled = np.array([one.count_matches(find_name(name, one.kinds, "column"), [r"\S"])[0] for one in parts])
            shares, pooled = filled / rows, filled.sum() / rows.sum()
            if np.ptp(shares) > 5 * np.sqrt(pooled * (1 - pooled) * (1 / rows).sum()):
                found[name] = f"missing more often in {self.table.sides[shares.argmin()]}"
        return found

    def _reason(self, name: str) -> str | None:
        """Why a usable column is no feature by default, if it isn't."""
        kind, declared = self.table.kinds[name], self.table.default_exclusions.get(name)
        if declared not in (None, CATEGORIES) or kind == "time":
            return TIMES if declared in (None, CATEGORIES) else declared
        if self.is_numeric(name):
            is_mixed = kind == "text" and self._cells(name).numbers < MIN_NUMBERS * self._cells(name).filled
            return "numbers mixed with text" if is_mixed else None
        if kind != "boolean":
            cells, counts = self._cells(name), self.table.count_levels(name)
            if cells.times > cells.filled / 2:
                return TIMES
            filled, levels, unique = counts
            is_key = is_identifier(name) and not (1 < levels <= FEW_LEVELS and counts.repeat())
            if is_key or (filled > 2 and unique >= (filled if levels <= FEW_LEVELS else MOSTLY_UNIQUE * filled)):
                return "free text" if cells.spaced > cells.filled / 4 else "identifier"
            if levels > MAX_LEVELS or (levels > FEW_LEVELS and unique > MAX_UNIQUE * filled):
                return "too many rare levels"
        return None if self.takes_categories else "categories"

    def resolve(self, given: Names | None, skipped: Collection[str] = ()) -> list[str]:
        """The columns that names and globs stand for. A glob matches any column but the `skipped` ones."""
        kinds = self.table.kinds
        if isinstance(given, str | int):
            given = [given] if given in kinds else [part.strip() for part in str(given).split(",") if part.strip()]
        names, found = [name for name in kinds if name != SIDE], []
        for pattern in map(str, given or ()):
            if pattern in kinds or not set(pattern) & set("*?["):
                found.append(pattern if pattern in kinds else find_name(pattern, names, "column"))
                continue
            matches = [name for name in names if fnmatch.fnmatchcase(name.casefold(), pattern.casefold())]
            require(matches, f"No column matches {pattern!r}; check the pattern.")
            found += [name for name in matches if name not in skipped]
        return list(dict.fromkeys(found))

    def unit_columns(self, options: Common) -> list[str | None]:
        """The `group` and the `time`, as the table spells them."""
        return [
            find_name(str(one), self.table.kinds, "column") if one else None for one in (options.group, options.time)
        ]

    def choose(
        self,
        features: Names | None,
        exclude: Names | None,
        labels: Collection[str] = (),
        units: Iterable[str | None] = (),
    ) -> tuple[list[str], dict[str, str]]:
        """Return the features, and the columns that were left out unasked, each with its reason.

        The columns that define the `units` are features only if they are named.
        """
        excluded, skipped = set(self.resolve(exclude)), {*labels, *filter(None, units)}
        every = [name for name in self.table.kinds if name not in skipped and name != SIDE]
        given = every if features is None else self.resolve(features, skipped)
        candidates = [name for name in given if name not in excluded]
        if features is None:
            reasons = self._unusable(candidates)
            usable = [name for name in candidates if name not in reasons]
            counters = row_counters(self.table, usable)
            for name in usable:
                reasons[name] = self._reason(name) or ("row counter" if fold(name) in counters else "")
            reasons |= self._unevenly_missing([name for name in usable if reasons[name]])
        else:
            named = set(self.resolve(features, self.table.kinds))
            reasons = self._unusable([name for name in candidates if name not in named])
        left_out = {name: reasons[name] for name in candidates if reasons.get(name)}
        chosen = [name for name in candidates if name not in left_out]
        for name in chosen:
            require(name not in labels, f"Column {name!r} is the label, so it can't be a feature too; leave it out.")
        if not chosen and (
            own := {why: name for name, why in reversed(left_out.items()) if why.startswith("only in ")}
        ):
            examples = " and ".join(f"{name!r} is {why}" for why, name in sorted(own.items()))
            require(len(own) < 2, f"The tables share no usable column: {examples}; give their columns the same names.")
        why = "".join(f", as {name!r} is left out ({reason})" for name, reason in list(left_out.items())[:1])
        require(chosen, f"No column is left to use{why}; name some with {option('features')}.")
        return chosen, left_out


def _empty_columns(table: Table, wanted: Collection[str]) -> set[str]:
    """The folded names of those wanted columns that have no value."""
    first = table.read([name for name in table.kinds if fold(name) in wanted], limit=FIRST_ROWS)
    blank = [name for name, column in first.columns.items() if len(first.ids) and missing(column).all()]
    return {fold(name) for name in blank if not table.count_matches(name, [r"\S"])[0]}
