"""What every result has. Fields are plain Python values, and the same as in the JSON output and the database."""

import dataclasses
from dataclasses import dataclass
from typing import ClassVar

from crossedge.display import html, plots
from crossedge.options import Record
from crossedge.trees.tree import Work


@dataclass(frozen=True, kw_only=True)
class Result:
    """What every analysis reports."""

    headline: ClassVar[str] = "rows"  # the field that the `results` view shows as `value`

    rows: int  #: rows used
    dropped_rows: int  #: rows left out for a missing value
    features: list[str]  #: columns used
    left_out: dict[str, str]  #: columns not used by default, each with the reason
    work: Work  #: `built`, `updated` (from a stored tree) or `reused` (no tree work)
    notes: list[str]  #: anything that qualifies the answer

    def to_dict(self) -> Record:
        """The fields, own ones first."""
        names = [one.name for one in dataclasses.fields(self) if one.compare]
        common = len(dataclasses.fields(Result))
        return {name: getattr(self, name) for name in names[common:] + names[:common]}

    def shown(self) -> Record:
        """The fields that a terminal or a notebook shows."""
        hidden = {"notes", *(one.name for one in dataclasses.fields(self) if not one.repr)}
        return {name: value for name, value in self.to_dict().items() if name not in hidden}

    def summary(self) -> str:
        """The answer in a sentence."""
        raise NotImplementedError

    def draw(self, axes: "plots.Axes") -> None:
        """Draw the result on matplotlib axes."""
        raise NotImplementedError

    def plot(self) -> "plots.Figure":
        """Draw the result as a matplotlib figure."""
        return plots.figure(self.draw)

    def _repr_html_(self) -> str:
        return html.notebook_view(self.summary(), self.notes, self.shown())


def pvalue_text(pvalue: float) -> str:
    return "p < 1e-300" if pvalue < 1e-300 else f"p = {pvalue:.2g}"
