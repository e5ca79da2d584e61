"""Names and types of columns and tables, and users' text inside SQL."""

import re
from collections.abc import Collection, Iterable
from typing import Literal

from crossedge.errors import require
from crossedge.spelling import fold, plain_text

Kind = Literal["number", "text", "boolean", "time", "other"]

ROW_ID = "row_id"
SIDE = "(table)"  # where two tables are pooled, the column that says which one a row came from
# What a table may declare of a column. Categories are never numbers; the other two are left out of the features.
CATEGORIES, TIMES, IN_LABEL = "categories", "dates or times", "in the label"
MAX_COLUMNS = 20_000
# A column of fractions could be a label, such as 1.1 and 1.10, if they are no more and no longer than this.
MAX_SPELLINGS, MAX_LABEL_LENGTH = 1000, 8

_INTEGER = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT)")
_REAL = re.compile(r"FLOAT|DOUBLE|U?HUGEINT|DECIMAL\(\d+,\d+\)")
_INDEX = re.compile(r"unnamed(: \d+|_\d+)?|__index_level_\d+__", re.IGNORECASE)
# Run together in lower case, an id is known by its owner, since `paid` and `lipid` end the same way.
_OWNED = r"(user|cust|customer|client|acct|account|order|item|patient|person|member|case|record|session)(id|num|no|nr)"
_ID_WORD = rf"id|g?u?uid|ssn|index|idx|row|rowid|number|no\.?|nr|#|{_OWNED}"
_IDENTIFIER = re.compile(rf"(?i:(.*[ _.])?({_ID_WORD})(_\d+)?)|.*[a-z](Id|ID)")


def is_integer(sql_type: str) -> bool:
    return bool(_INTEGER.fullmatch(sql_type))


def kind_of(sql_type: str) -> Kind:
    if is_integer(sql_type) or _REAL.fullmatch(sql_type):
        return "number"
    if sql_type.endswith("]") or sql_type.startswith(("STRUCT", "MAP", "UNION", "BLOB")):
        return "other"
    is_time = sql_type.startswith(("DATE", "TIME", "INTERVAL"))
    return "time" if is_time else "boolean" if sql_type == "BOOLEAN" else "text"


def is_index(name: str) -> bool:
    return bool(_INDEX.fullmatch(name))


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name))


def is_expression(text: str, columns: Iterable[str]) -> bool:
    """Whether a label is given as SQL, and not as a column's name, which may be misspelt."""
    has_operator = re.search(r"(?i)[^\w .]|\s(is|between|like|when|and|or)\s|^not\s", text)
    return bool(has_operator) and fold(text) not in map(fold, columns)


def check_width(count: int) -> None:
    require(count <= MAX_COLUMNS, f"There are {count:,} columns, above the limit of {MAX_COLUMNS:,}; reduce them.")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def unused(name: str, taken: Collection[str]) -> str:
    """The name, or else the first of name_2, name_3, … that isn't among `taken`, which is in folded case."""
    candidate, number = name, 1
    while candidate.casefold() in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def column_names(given: Iterable[object]) -> list[str]:
    """Names that are present, distinct in any letter case, and none of crossedge's or DuckDB's own."""
    taken, names = {ROW_ID, "rowid", SIDE}, []
    for at, name in enumerate(given):
        names.append(unused(plain_text(str(name)) or (f"column{at + 1}" if at else "unnamed"), taken))
        taken.add(fold(names[-1]))
    return names
