"""What every result has. Fields are plain Python values, and the same as in the JSON output and the database."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

from crossedge.display import html, plots
from crossedge.errors import find_name, listed
from crossedge.options import Record
from crossedge.storage.names import IN_LABEL
from crossedge.trees.tree import Work

if TYPE_CHECKING:
    import pandas as pd

Indexes = Mapping[str | None, "pd.Index"]  # the index of each frame that was given, by its table's name; None for one
DIFFERENCES = ("only in ", "empty in ", "missing more often in ")  # reasons for leaving out that tell tables apart
MAX_NAMED = 6  # columns in a sentence


class Records(list[Record]):
    """A table, as a list with a dict for each row."""

    indexes: Indexes = {}  # noqa: RUF012  (it is replaced, and never changed)

    def to_pandas(self) -> "pd.DataFrame":
        """As a frame. If the data was a pandas frame, its index stands beside `row_id`."""
        import pandas as pd

        frame = pd.DataFrame(self)
        if "row_id" in frame and self.indexes:
            own = [(self.indexes.get(one.get("table")), one["row_id"]) for one in self]
            name = next(iter(self.indexes.values())).name
            values = [None if index is None else index[row] for index, row in own]
            frame.insert(1, "index" if name is None or name in frame else name, values, allow_duplicates=True)
        return frame


@dataclass(frozen=True, kw_only=True)
class Result:
    """What every analysis reports."""

    headline: ClassVar[str] = "rows"  # the field that the `results` view shows as `value`
    main_table: ClassVar[str | None] = None  # the field that `to_pandas` gives by default
    essentials: ClassVar[tuple[str, ...]] = ()  # of `shown`: what a terminal prints with the sentence by default

    rows: int  #: rows used
    dropped_rows: int  #: rows left out for a missing value
    units: str  #: what was taken as independent: `rows`, or sets of copies, subjects or blocks of a sequence
    doubt: str | None  #: why the data can't settle the answer, and the option that would
    features: list[str]  #: columns used
    left_out: dict[str, str]  #: columns not used by default, each with the reason
    leaks: list[str]  #: features that give the label away by themselves
    work: Work  #: `built`, `updated` (from a stored tree) or `reused` (no tree work)
    notes: list[str]  #: anything that qualifies the answer

    def __post_init__(self) -> None:
        for name in self._tables():
            object.__setattr__(self, name, Records(getattr(self, name)))

    def _tables(self) -> list[str]:
        return [one.name for one in dataclasses.fields(self) if one.type is Records]

    def with_indexes(self, indexes: Indexes) -> Self:
        object.__setattr__(self, "_indexes", indexes)
        for name in self._tables():
            getattr(self, name).indexes = indexes
        return self

    def to_dict(self) -> Record:
        """The fields, own ones first."""
        names = [one.name for one in dataclasses.fields(self) if one.compare]
        common = len(dataclasses.fields(Result))
        return {name: getattr(self, name) for name in names[common:] + names[:common]}

    def to_pandas(self, table: str | None = None) -> "pd.DataFrame":
        """One of its tables as a pandas frame. By default the main one, or else one row of the other fields."""
        if table:
            return getattr(self, find_name(table, self._tables(), "table")).to_pandas()
        if self.main_table:
            return getattr(self, self.main_table).to_pandas()
        return Records([{name: one for name, one in self.to_dict().items() if name not in self._tables()}]).to_pandas()

    def shown(self) -> Record:
        """The fields that a notebook shows, and a terminal when it is asked for details."""
        hidden = {"notes", "doubt", *(one.name for one in dataclasses.fields(self) if not one.repr)}
        return {name: value for name, value in self.to_dict().items() if name not in hidden}

    def finding(self) -> str:
        """The answer about the rows and columns that were used."""
        raise NotImplementedError

    def is_settled(self) -> bool:
        """Whether the verdict would stand whatever the columns that were left out hold."""
        return False

    def unused(self) -> dict[str, str]:
        """The columns that were left out though they hold something, besides those that make the label."""
        return {name: why for name, why in self.left_out.items() if why not in ("empty", IN_LABEL)}

    def column_differences(self) -> dict[str, str]:
        """The columns that were left out for a reason that tells two tables apart."""
        return {name: why for name, why in self.left_out.items() if why.startswith(DIFFERENCES)}

    def summary(self) -> str:
        """The finding, and whatever about the table it doesn't cover."""
        parts = [self.finding()]
        if self.units != "rows":
            parts.append(f"This rests on {self.units}.")
        parts += [self.doubt] if self.doubt else []
        if self.leaks:
            verb = "give the label away by themselves" if self.leaks[1:] else "gives the label away by itself"
            parts.append(f"{listed(self.leaks, MAX_NAMED)} {verb}: a possible leak.")
        if one_sided := self.column_differences():
            parts.append(f"The tables differ in their columns: {_each('{!r} is {}', one_sided)}.")
        unused = {name: why for name, why in self.unused().items() if name not in one_sided}
        if unused and not self.is_settled():
            parts.append(f"Left out: {_each('{!r} ({})', unused)}.")
        if self.dropped_rows:
            rows = f"{self.dropped_rows:,} rows were" if self.dropped_rows > 1 else "1 row was"
            parts.append(f"{rows} dropped for a missing value, and {self.rows:,} used.")
        return " ".join(parts)

    def draw(self, axes: "plots.Axes") -> None:
        """Draw the result on matplotlib axes."""
        raise NotImplementedError

    def plot(self) -> "plots.Figure":
        """Draw the result as a matplotlib figure."""
        return plots.figure(self.draw)

    def _repr_html_(self) -> str:
        return html.notebook_view(self.summary(), self.notes, self.shown())


def _each(form: str, reasons: Mapping[str, str]) -> str:
    more = f" and {len(reasons) - MAX_NAMED} more" if len(reasons) > MAX_NAMED else ""
    return ", ".join(form.format(*pair) for pair in list(reasons.items())[:MAX_NAMED]) + more


def pvalue_text(pvalue: float) -> str:
    return "p < 1e-300" if pvalue < 1e-300 else f"p = {pvalue:.2g}"
