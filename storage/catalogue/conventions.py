"""What a dataset remembers of how its files were written, so that later rows are read as if imported with them."""

import dataclasses
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

Spellings = Mapping[str, Collection[str] | None]  # each numeric column's fractions as typed; None if they are no labels


@dataclass(frozen=True)
class Conventions:
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None  # if it was not Unicode
    units: dict[str, str] = field(default_factory=dict)  # of each column whose numbers were parsed; mostly ""
    empty: list[str] = field(default_factory=list)  # columns that have no type yet, for want of a value
    hints: dict[str, list[str]] = field(default_factory=dict)  # traits that bear on a decimal mark that is still open
    #: As `Spellings`, but only those that the stored numbers can't give back, such as 1.10.
    padded: dict[str, list[str] | None] = field(default_factory=dict)

    @classmethod
    def from_json(cls, text: str | None) -> Conventions:
        return cls(**json.loads(text or "{}"))

    def to_json(self) -> str:
        return json.dumps(vars(self))

    def with_decimal(self, mark: str | None) -> Conventions:
        return dataclasses.replace(self, decimal=self.decimal or mark)

    def with_spellings(self, spellings: Spellings) -> Conventions:
        padded = dict(self.padded)
        for name, cells in spellings.items():
            known = padded.get(name, [])
            zeros = [one for one in cells or () if one[-1] == "0"]
            padded[name] = None if cells is None or known is None else sorted({*known, *zeros})
        return dataclasses.replace(self, padded=padded)

    def followed_by(self, later: Conventions) -> Conventions:
        names = self.hints | later.hints
        hints = {name: sorted({*self.hints.get(name, ()), *later.hints.get(name, ())}) for name in names}
        return Conventions(
            later.decimal or self.decimal,
            later.date_order or self.date_order,
            later.encoding or self.encoding,
            self.units | {name: unit or self.units.get(name, "") for name, unit in later.units.items()},
            [name for name in self.empty if name in later.empty],
            {} if later.decimal else hints,
            self.padded,
        )


def fractions(spellings: Collection[str]) -> dict[str, str]:
    """Each spelling of a fraction, with its form without trailing zeros. 4 and 4.0 are never two labels."""
    return {one: one.rstrip("0") for one in spellings if re.fullmatch(r"-?\d+\.\d*[1-9]0*", one)}


def has_twins(spellings: Collection[str]) -> bool:
    """Whether two spellings, such as 1.1 and 1.10, would become one number."""
    padded = fractions([one for one in spellings if one[-1] == "0"])
    return len(set(padded.values())) < len(padded) or any(shortest in spellings for shortest in padded.values())
