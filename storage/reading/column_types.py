"""Choosing each column's type from its profile, and converting its cells. The rules are those of docs/data.md."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from crossedge.errors import InputError, option
from crossedge.storage.catalogue.conventions import Conventions, has_twins
from crossedge.storage.reading import dates, numbers, patterns
from crossedge.storage.reading.cells import Cells, Profile
from crossedge.storage.reading.numbers import OTHER_MARK
from crossedge.storage.reading.options import Reading, unclear


class Plan(NamedTuple):
    """How to convert a column's cells."""

    type: pa.DataType | None  # None keeps nested values as they are
    mark: str | None = None  # the decimal mark, if its numbers are to be parsed
    unit: str = ""
    order: str | None = None  # of day and month


TEXT = Plan(pa.string())


class Context(NamedTuple):
    """All that bears on the choice, apart from the cells."""

    options: Reading
    earlier: Conventions  # of the dataset that the rows join, or of the file when it was last read
    texts: Collection[str]  # columns that must stay text
    separator: str | None


class Choice:
    """The plans for a table. `doubt` is set if a column could be read in two ways, which later rows may yet settle."""

    def __init__(self, profiles: Mapping[str, Profile], context: Context) -> None:
        self.profiles, self.context = profiles, context
        self.doubt: InputError | None = None
        self.unordered: list[str] = []  # columns of dates that stay text, since day and month can't be told apart
        options, earlier, texts, separator = context
        self._numeric = {name: one.counts for name, one in profiles.items() if self._is_numeric(name, one.counts)}
        self._dated = {name: one.counts for name, one in profiles.items() if one.all_are("date") and name not in texts}
        # A file has one decimal mark and one order of day and month, so one column's evidence serves the others.
        voters = [counts for counts in self._numeric.values() if counts["only ."] or counts["only ,"]]
        self.votes = ["." if counts["only ."] >= counts["only ,"] else "," for counts in voters]
        self.decimal = options.decimal_mark or _agreed(self.votes) or earlier.decimal
        commas_lead = self.votes.count(",") + (separator == ";") > self.votes.count(".") and "," in self.votes
        self._usual_mark = self.decimal or ("," if commas_lead else ".")
        orders = [valid[0] for counts in self._dated.values() if len(valid := _valid_orders(counts)) == 1]
        self.date_order = options.date_order or _agreed(orders) or earlier.date_order
        self.plans = {name: self._plan(name, profile) for name, profile in profiles.items()}

    def _is_numeric(self, name: str, counts: Mapping[str, int]) -> bool:
        """Whether most of a column's cells are numbers, and not lists such as 1,2,4 or network addresses."""
        options, earlier, texts, separator = self.context
        if name in texts:
            return name in earlier.units
        are_lists = separator == "," and counts["digits"] == counts["number"] < counts["cells"]
        are_addresses = counts["address"] > counts["number"] / 2 and not options.decimal_mark
        return counts["number"] > counts["cells"] / 2 and not are_lists and not are_addresses

    def _plan(self, name: str, profile: Profile) -> Plan:
        if name in self._numeric:
            return self._number_plan(name, profile)
        if name in self._dated:
            return self._date_plan(name, profile)
        if profile.counts["nested"]:
            return Plan(None)
        return Plan(pa.bool_()) if profile.all_are("boolean") and name not in self.context.texts else TEXT

    def _date_plan(self, name: str, profile: Profile) -> Plan:
        counts, valid = profile.counts, _valid_orders(profile.counts)
        if not valid or (counts["zoned"] and not profile.all_are("zoned")):
            return TEXT
        if len(valid) == 2 and counts["either order"]:
            # Dots are used where the day comes first.
            order = self.date_order if counts["slashed"] else self.context.options.date_order or "dmy"
            if not order:
                self.unordered.append(name)
                return TEXT
            valid = [order]
        return Plan(dates.type_of(counts), order=valid[0])

    def _number_plan(self, name: str, profile: Profile) -> Plan:
        counts, units = profile.counts, profile.units
        unit = max(units, default="")
        mark = self._decimal_mark(name, profile)
        # A currency sign is often left off, which changes nothing; a percent sign changes the value.
        agreed = len(units - {""}) <= 1 and units != {"", "%"}
        # The age bands 50- and 60-, and the grades 2 and 2-, are not negative.
        is_label = counts["trailing minus"] and (profile.all_are("trailing minus") or profile.all_are("digits"))
        if counts["code"] or is_label or not agreed:
            return TEXT
        is_text = name in self.context.texts or not profile.all_are("number") or counts[f"only {OTHER_MARK[mark]}"]
        if is_text or has_twins(self.spellings(name, mark) or ()):
            return TEXT if unit else Plan(pa.string(), mark)  # its numbers still serve as a feature
        return Plan(pa.float64() if counts["real"] or counts[f"has {mark}"] else pa.int64(), mark, unit)

    def _decimal_mark(self, name: str, profile: Profile) -> str:
        counts, separator = profile.counts, self.context.separator
        mark = self._usual_mark
        if counts["only ."] and not counts["only ,"]:
            mark = "."  # whereas 1,2 among decimal points may well be a list
        if self.context.options.decimal_mark or counts["code"]:
            return mark
        hints = self.context.earlier.hints.get(name, ())
        if mark == "," and "either ." in hints and not self.doubt:
            cause = f"The dots in column {name!r} were read as decimal marks, but the new rows have them as thousands"
            self.doubt = InputError(f"{cause} separators; import all the files together.")
        if mark == separator == "," and counts["only ,"] and profile.all_are("digits") and len(self.votes) == 1:
            doubt = f"In column {name!r}, cells such as '1,2' could be numbers or lists"
            self.doubt = self.doubt or unclear(doubt, f"{option('decimal', ',')} or {option('decimal', '.')}")
        separated, proven = OTHER_MARK[mark], counts[f"only {mark}"]
        doubted = None
        if counts[f"either {separated}"] and not counts["grouped"]:
            # A single 1,234 among fractions may be a typo, but "1,145" beside 744 in a comma-separated file is not.
            if proven or not (self.decimal or (separator == "," and counts["tens"])):
                doubted = separated
        elif mark == "." and counts["either ."] and not proven:
            # Three decimals are common, so 1.145 is doubted only beside 744, as a price, or among semicolons.
            is_price = any(re.fullmatch(patterns.CURRENCY, unit) for unit in profile.units)
            signs = bool(counts["tens"] or "tens" in hints) + (separator == ";") + is_price
            doubted = "." if signs > bool(self.decimal) and self.context.earlier.decimal != "." else None
        if doubted and not self.doubt:
            cell = profile.examples[f"either {doubted}"]
            doubt = f"In column {name!r}, {cell!r} could have a thousands separator or a decimal mark"
            self.doubt = unclear(doubt, f"{option('thousands', doubted)} or {option('decimal', doubted)}")
        return mark

    def spellings(self, name: str, mark: str) -> set[str] | None:
        """How a numeric column's fractions are spelled, with decimal points; None if they can't be labels."""
        profile = self.profiles[name]
        if profile.spellings is None or profile.units - {""} or profile.counts["grouped"]:
            return None
        if not profile.counts["has ,"]:
            return profile.spellings if mark == "." else set()
        return {cell.replace(",", ".") for cell in profile.spellings if mark in cell}


def _agreed(votes: list[str]) -> str | None:
    return votes[0] if len(set(votes)) == 1 else None


def _valid_orders(counts: Mapping[str, int]) -> list[str]:
    return [order for order in dates.ORDERS if not counts[f"not {order}"]]


def convert(cells: Cells, plan: Plan) -> pa.Array:
    values, counts = cells.values, cells.profile.counts
    if plan.type is None:
        return values
    if plan.order and counts["cells"]:
        return cells.times[plan.order].cast(plan.type)
    if plan.mark and values.type == pa.string():
        values = numbers.to_plain(values, counts, plan.mark, plan.unit == "%")
        if counts["plus"] and plan.type == pa.int64():
            values = pc.utf8_ltrim(values, "+")
    return values.cast(plan.type, safe=False)
