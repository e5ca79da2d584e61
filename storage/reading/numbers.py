"""Numbers as people write them: decimal commas, thousands separators, signs, currencies and percentages."""

import functools
import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from crossedge.storage.names import MAX_LABEL_LENGTH
from crossedge.storage.reading import patterns

OTHER_MARK = {".": ",", ",": "."}
QUOTED_TRAITS = ("either .", "either ,")

_DIGITS = {mark: re.compile(pattern) for mark, pattern in patterns.DIGITS.items()}
_SIGNS = ("", "-", "+", "−", "()")


@functools.lru_cache(4096)
def is_plain(shape: str) -> bool:
    return bool(re.fullmatch(patterns.PLAIN_NUMBER, shape))


def traits(shape: str) -> tuple[tuple[str, ...], str | None]:
    """The traits and the unit of a cell that is a number."""
    found = patterns.is_number(shape)
    if not found or found["sign"] + found["inner_sign"] + found["closing"] not in _SIGNS:
        return (), None
    digits, unit = found["digits"], ((found["before"] or "") + (found["after"] or "")).strip()
    if unit == "%" and re.search("[a-zA-Z]", digits):
        return (), None
    fits = [mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(digits)]
    held = {
        "number": True,
        "dressed": not is_plain(shape.replace(",", ".")),
        "trailing minus": found["closing"] == "-",
        "plus": shape.startswith("+"),
        "real": unit == "%" or bool(re.search("[a-zA-Z]", digits)),
        "code": bool(re.fullmatch(r"0\d+|\d{19,}", digits)),  # a number would lose its zeros, or its last digits
        "digits": bool(re.fullmatch(r"\d(-|,\d)?", shape)),  # as in grades, and in lists of choices
        "address": bool(re.fullmatch(r"\d{2,3}(\.\d{3}){3}", shape)),  # as in 192.168.100.200
        "tens": bool(re.fullmatch(r"\d{2,3}", digits)),
        "grouped": len(re.findall("[.,]", digits)) > 1,  # which proves that the column has thousands separators
        "long fraction": len(shape) > MAX_LABEL_LENGTH and bool(re.search("[.,]", digits)),
    }
    for mark in OTHER_MARK:
        held[f"has {mark}"] = mark in digits
        held[f"only {mark}"] = fits == [mark]
        held[f"either {mark}"] = len(fits) == 2 and mark in digits  # as in 1.145 or 1,145
    return tuple(trait for trait, holds in held.items() if holds), None if shape == "0" else unit


def traits_of_type(kind: pa.DataType) -> tuple[str, ...]:
    """The traits of values that are typed already."""
    is_real = pa.types.is_floating(kind)
    return ("number", "real") if is_real else ("number",) if pa.types.is_integer(kind) else ("nested",)


def to_plain(cells: pa.Array, counts: Counter[str], mark: str, percent: bool) -> pa.Array:
    """Write the numbers among the cells as a program would, and leave the other cells as they are."""
    if not counts["dressed"] and not counts[f"has {OTHER_MARK[mark]}"]:
        if not counts["has ,"]:
            return cells
        if counts["number"] == counts["cells"]:
            return pc.replace_substring(cells, ",", ".")
    parts = pc.extract_regex(cells, patterns.whole(patterns.NUMBER))
    digits = pc.struct_field(parts, "digits")
    is_number = pc.match_substring_regex(digits, patterns.whole(patterns.DIGITS[mark])).fill_null(False)
    digits = pc.replace_substring(pc.replace_substring_regex(digits, f"[ '’{OTHER_MARK[mark]}]", ""), ",", ".")
    if percent:  # an exponent gives the nearest double, which dividing by 100 may miss
        digits = pc.binary_join_element_wise(digits, "e-2", "")
    negative = pc.match_substring_regex(cells, r"^[^0-9]*[-−(]|-$")
    return pc.if_else(is_number, pc.binary_join_element_wise(pc.if_else(negative, "-", ""), digits, ""), cells)
