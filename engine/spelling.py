"""When two pieces of text count as the same name or label."""

import unicodedata

NO_BREAK_SPACES = "\u00a0\u2007\u2009\u202f"
INVISIBLE = "\0\u00ad\u200b\u200e\u200f\u2060\ufeff"
SPREADSHEET_ERROR = r"#[^\sa-z2-9#!?]{3,}[!?]|#N/[AD]|#NV|Err:\d\d\d"  # #DIV/0! and its kin, in any language

_REPLACEMENTS = str.maketrans(NO_BREAK_SPACES, " " * len(NO_BREAK_SPACES), INVISIBLE)


def plain_text(text: str) -> str:
    """The text without the differences that nobody can see: padding, kinds of space, and how accents are stored.

    >>> plain_text(" low\\u00a0risk") == "low risk" and plain_text("e\\u0301") == "é"
    True
    """
    if text.isascii():
        return text.replace("\0", "").strip()
    return unicodedata.normalize("NFC", text.translate(_REPLACEMENTS)).strip()


def fold(name: str) -> str:
    """The form in which names are matched. DuckDB's own matching ignores the case of ASCII letters only."""
    return plain_text(name).casefold()
