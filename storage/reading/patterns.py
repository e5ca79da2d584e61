"""How cells spell numbers, dates and missing values. Each pattern suits both Python's `re` and Arrow's RE2."""

import re

from crossedge.spelling import SPREADSHEET_ERROR

MISSING_WORDS = ("", "NA", "N/A", "n/a", "na", "?", "NaN", "nan", "-nan", "NAN", "NULL", "null", "<NA>")
MISSING = "|".join([*map(re.escape, MISSING_WORDS), SPREADSHEET_ERROR])

CURRENCY = "(?:[A-Z]{0,2}[$]|[€£¥₹₽₩]|USD|EUR|GBP|CHF|kr|zł)"
UNIT = "(?:[mµk]g|[kcmµn]m|m[lLs]|[kM]?Wh?|k?Hz|[hk]?Pa|lbs?|oz|ft|min|bar|km/h|m/s|°[CF]?)"
LETTER_UNIT = "[gmlLshtVAK]"  # only after a space: 1990s and 4K are labels

_EXPONENT = "(?:[eE][-+]?[0-9]+)?"
_SPACED = "[1-9][0-9]{0,2}(?:[ '’][0-9]{3})+"
#: The digits of a number, under each decimal mark. The second form with commas is India's.
DIGITS = {
    ".": rf"(?:(?:[0-9]+|{_SPACED}|[1-9][0-9]{{0,2}}(?:,[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}})"
    rf"(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}|(?i:inf|infinity)",
    ",": rf"(?:(?:[0-9]+|{_SPACED}|[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}})+)(?:,[0-9]+)?|,[0-9]+){_EXPONENT}"
    "|(?i:inf|infinity)",
}
PLAIN_NUMBER = rf"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}|(?i:inf|infinity))"
#: A number as people write it, in its parts: -$1,200.50 or (40) or 12 % or 7-.
NUMBER = (
    rf"(?P<sign>[-+−(]?)(?P<before>{CURRENCY} *)?(?P<inner_sign>[-−(]?)(?P<digits>{DIGITS['.']}|{DIGITS[',']})"
    rf"(?P<after> ?(?:%|{CURRENCY}|{UNIT})| {LETTER_UNIT})?(?P<closing>[-)]?)"
)
ACCOUNTING_ZERO = f"{CURRENCY} *-|- *{CURRENCY}"

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?i:(?:{'|'.join(MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?)"
ISO_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
EITHER_ORDER_DATE = "[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}"
_DATES = (
    "[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}",
    EITHER_ORDER_DATE,
    f"[0-9]{{1,2}}[- ]{_MONTH}[- ][0-9]{{4}}",
    f"{_MONTH} [0-9]{{1,2}},? [0-9]{{4}}",
)
_ZONE = "(?P<zone>Z|[-+][0-9]{2}(?::?[0-9]{2})?)?"
_TIME = r"[T ][0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?P<fraction>\.[0-9]{1,9})?)?" + _ZONE
DATE = f"(?P<date>{'|'.join(_DATES)})(?P<time>{_TIME})?"

is_missing = re.compile(MISSING).fullmatch
is_number = re.compile(NUMBER).fullmatch
is_date = re.compile(DATE).fullmatch


def whole(pattern: str) -> str:
    """A pattern for Arrow that must match a whole cell."""
    return f"^(?:{pattern})$"
