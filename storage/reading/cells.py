"""One column of one block of rows: cleaning its cells, and finding out what they look like.

A cell's **shape** is its text with every digit turned into 9, except a leading zero: -0.25 has the shape -0.99.
Millions of cells have a few dozen shapes, so every cell is judged, by plain Python, at the speed of a scan.
"""

import functools
import re
from collections import Counter
from dataclasses import dataclass, field
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crossedge.spelling import INVISIBLE, NO_BREAK_SPACES, SPREADSHEET_ERROR, plain_text
from crossedge.storage.names import MAX_SPELLINGS
from crossedge.storage.reading import dates, numbers, patterns
from crossedge.storage.reading.frames import without_nan

_HANGUL_PARTS = "\u1100-\u11ff"  # macOS stores Korean syllables in parts, as it does accents
_DISGUISED = rf"[{NO_BREAK_SPACES}{INVISIBLE}{_HANGUL_PARTS}０-９\p{{M}}]".replace("\0", r"\x00")
_BOOLEAN = "(?i:true|false)"
_VALUE = patterns.whole(f"{patterns.NUMBER}|{patterns.DATE}|{_BOOLEAN}")
_FEW_SHAPES = 200  # up to which looking each one up beats compiling a pattern for Arrow


@dataclass
class Profile:
    """What the cells of a column look like. The profiles of blocks and files add up to that of the whole."""

    counts: Counter[str] = field(default_factory=Counter)  # of cells, of errors, and of cells with each trait
    examples: dict[str, str] = field(default_factory=dict)  # a cell for each trait that a message may quote
    units: set[str] = field(default_factory=set)  # of the numbers; "" if one has none
    spellings: set[str] | None = field(default_factory=set)  # of its fractions, while they could be labels

    def add(self, other: Profile) -> None:
        self.counts.update(other.counts)
        self.examples = other.examples | self.examples
        self.units |= other.units
        both = None if self.spellings is None or other.spellings is None else self.spellings | other.spellings
        self.spellings = both if both is not None and len(both) <= MAX_SPELLINGS else None

    def all_are(self, trait: str) -> bool:
        return self.counts[trait] == self.counts["cells"] > 0


def bytes_of(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The cells' bytes, end to end, and where each cell starts."""
    _, offsets, data = cells.buffers()
    starts = np.frombuffer(offsets, np.int32)[cells.offset : cells.offset + len(cells) + 1]
    return np.frombuffer(data or b"", np.uint8)[: starts[-1]], starts


def shapes_of(cells: pa.Array) -> pa.Array:
    data, starts = bytes_of(cells)
    digit = data - ord("0") < 10
    hidden = data != ord("0")
    hidden[1:] |= digit[:-1]
    firsts = starts[: starts.searchsorted(len(data))]
    hidden[firsts] = data[firsts] != ord("0")
    shapes = np.maximum(data, (hidden & digit).view(np.uint8) * np.uint8(ord("9")))
    buffers = [*cells.buffers()[:2], pa.py_buffer(shapes)]
    return pa.Array.from_buffers(cells.type, len(cells), buffers, offset=cells.offset)


def matching(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern)


def _plain_cell(cell: str) -> str:
    """East Asian keyboards type numbers in full-width digits."""
    cell = plain_text(cell)
    return narrow if re.search("[０-９]", cell) and patterns.is_number(narrow := normalize("NFKC", cell)) else cell


def _any_matches(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.any(matching(cells, pattern)).as_py())


@functools.lru_cache(4096)
def _traits(shape: str) -> tuple[tuple[str, ...], str | None]:
    """What a shape says of its column's type, and its unit if it is a number."""
    if re.fullmatch(_BOOLEAN, shape):
        return ("boolean",), None
    return (traits, None) if (traits := dates.traits(shape)) else numbers.traits(shape)


class Cells:
    """`values` holds clean text, with NULL for a missing value; or values whose type the format gave."""

    def __init__(self, values: pa.Array) -> None:
        self.profile = Profile()
        values = without_nan(values.cast(pa.string()) if values.type in (pa.null(), pa.bool_()) else values)
        self.values = values
        if self.values.type == pa.string():
            self._describe_text()
        elif present := len(values) - values.null_count:
            self.profile.counts.update(dict.fromkeys(("cells", *numbers.traits_of_type(values.type)), present))
            self.profile.units.add("")

    def _describe_text(self) -> None:
        shapes, distinct, sizes = self._count_shapes()
        # Most columns hold plain numbers alone, and need none of the patterns below, which Arrow compiles at each call.
        if len(distinct) > _FEW_SHAPES or not all(map(numbers.is_plain, distinct.drop_null().to_pylist())):
            if self._clean(distinct):
                shapes, distinct, sizes = self._count_shapes()
            valued = matching(distinct, _VALUE)
            distinct, sizes = distinct.filter(valued), sizes.filter(valued)
        counts, examples = self.profile.counts, self.profile.examples
        counts["cells"] = len(shapes) - shapes.null_count
        for shape, size in zip(distinct.to_pylist(), sizes.to_pylist(), strict=True):
            traits, unit = _traits(shape) if shape else ((), None)
            for trait in traits:
                counts[trait] += size
                if trait in numbers.QUOTED_TRAITS and trait not in examples:
                    examples[trait] = self.values[pc.index(shapes, shape).as_py()].as_py()
            if unit is not None:
                self.profile.units.add(unit)
        if self.profile.all_are("date"):
            self.times = dates.parse(self.values, counts)
            counts.update({f"not {order}": 1 for order in dates.ORDERS if order not in self.times})
        elif counts["long fraction"]:
            self.profile.spellings = None
        elif counts["has ."] or counts["has ,"]:
            self._collect_spellings()

    def _count_shapes(self) -> tuple[pa.Array, pa.Array, pa.Array]:
        """Each cell's shape, and the shapes that occur with their counts. Those of free text aren't worth merging."""
        shapes = shapes_of(self.values)
        if len(shapes) > 10 * _FEW_SHAPES and len(pc.unique(shapes[: 2 * _FEW_SHAPES])) > 1.5 * _FEW_SHAPES:
            return shapes, shapes, pa.array(np.ones(len(shapes), np.int64))
        return shapes, *pc.value_counts(shapes).flatten()

    def _clean(self, shapes: pa.Array) -> bool:
        """Tidy the cells in those ways that their shapes call for; return whether there was any."""
        cells, data = self.values, bytes_of(shapes)[0]
        missing, zero = patterns.whole(patterns.MISSING), patterns.whole(patterns.ACCOUNTING_ZERO)
        if (data.min(initial=1) == 0 or data.max(initial=0) > 127) and _any_matches(shapes, _DISGUISED):
            coded = cells.dictionary_encode()
            shapes = pa.array(map(_plain_cell, coded.dictionary.to_pylist()), pa.string())
            cells = shapes.take(coded.indices)
        elif (trimmed := pc.utf8_trim_whitespace(shapes)) != shapes:
            shapes, cells = trimmed, pc.utf8_trim_whitespace(cells)
        if _any_matches(shapes, zero):
            cells = pc.replace_substring_regex(cells, zero, "0")
        if _any_matches(shapes, missing):
            absent = matching(cells, missing)
            errors = matching(cells.filter(absent), patterns.whole(SPREADSHEET_ERROR))
            self.profile.counts["errors"] = pc.sum(errors, min_count=0).as_py()
            cells = pc.if_else(absent, pa.scalar(None, pa.string()), cells)
        changed, self.values = cells is not self.values, cells
        return changed

    def _collect_spellings(self) -> None:
        """The first cells show most columns to have too many, without a look at the rest."""
        for stop in sorted({min(3 * MAX_SPELLINGS, len(self.values)), len(self.values)}):
            distinct = pc.unique(self.values[:stop]).drop_null().to_pylist()
            self.profile.spellings = {cell for cell in distinct if "." in cell or "," in cell}
            if len(self.profile.spellings) > MAX_SPELLINGS:
                self.profile.spellings = None
                return
