"""Giving columns of text their types, without changing what any cell says.

A column is an integer or a real only if every cell is. One whose numbers are really codes (01, or both 1.1 and 1.10)
stays text; 4 and 4.0 are one number. When the types come from the first rows alone, each conversion
checks its cell, and fails on a surprise.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from crossedge.errors import require
from crossedge.storage.layout import MISSING
from crossedge.storage.names import literal, quoted

HEAD_CELLS = 20_000
FEW = 1000  # spellings, up to which a column might be a label
SPACES = " \t\u00a0"
SURPRISE = "crossedge: a later cell is of another type"


def _clean(cell: str) -> str:
    """The cell without surrounding spaces, or NULL if what is left marks a missing value. Most cells have no space."""
    trimmed, spaced = f"trim({cell}, '{SPACES}')", " OR ".join(f"contains({cell}, '{space}')" for space in SPACES)
    return (
        f"CASE WHEN NOT ({spaced}) THEN {cell} WHEN {trimmed} NOT IN ({', '.join(map(literal, MISSING))}) THEN"
        f" {trimmed} END"
    )


_PROFILE = rf"""
SELECT name, count(v) AS cells, bool_or(v IS DISTINCT FROM raw) AS padded,
    count(*) FILTER (regexp_full_match(v, '[-+]?\d+')) AS integers,
    count(*) FILTER (regexp_full_match(v, '(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)')) AS numbers,
    count(*) FILTER (regexp_full_match(v, '(?i)[-+]?\d*,\d+(e[-+]?\d+)?')) AS commas,
    count(*) FILTER (regexp_full_match(v, '[-+]?[1-9]\d{{0,2}}[,.]\d{{3}}')) AS grouped,
    any_value(v) FILTER (regexp_full_match(v, '[-+]?\d*,\d+')) AS with_comma,
    any_value(v) FILTER (regexp_full_match(v, '[-+]?\d*\.\d+')) AS with_point,
    bool_or(regexp_full_match(v, '[-+]?(0\d+|\d{{19,}})')) AS coded,
    count(DISTINCT regexp_replace(short, '[.,]0$', '')) AS spellings,
    count(DISTINCT try_cast(replace(short, ',', '.') AS DOUBLE)) AS "values",
    list(DISTINCT short)[:{FEW + 1}] AS known,
    count(short) + count(*) FILTER (regexp_full_match(v, '-?[0.,]+')) AS shorts
FROM (
    SELECT name, raw, {_clean("raw")} AS v,
        CASE WHEN length(v) <= 8 AND NOT regexp_full_match(v, '-?[0.,]+') THEN v END AS short
    FROM (%s)
) GROUP BY name"""


class Typed(NamedTuple):
    values: str  # the select list
    doubles: frozenset[str]  # columns that DuckDB may parse as it reads
    decimal: str


def typed(
    connection: Any, relation: str, names: Sequence[str], whole: bool, decimal: str | None, texts: Collection[str]
) -> Typed:
    """Profile all the cells, or the first ones. Columns in `texts` stay text in any case."""
    rows = "" if whole else f"LIMIT {max(200, HEAD_CELLS // len(names))}"
    cells = (
        f"SELECT unnest(range({len(names)})) AS name,"
        f" unnest(list_value(*COLUMNS(*))) AS raw FROM (FROM {relation} {rows})"
    )
    cursor = connection.execute(_PROFILE.replace("%s", cells))
    fields = [column[0] for column in cursor.description]
    profiles = {names[row[0]]: dict(zip(fields, row, strict=True)) for row in cursor.fetchall()}
    numeric = {
        name: one
        for name, one in profiles.items()
        if one["numbers"] + one["commas"] > one["cells"] / 2 and name.casefold() not in texts
    }
    decimal = decimal or _decimal_mark(numeric)
    values, doubles = [], set()
    for name in names:
        cell, one = quoted(name), numeric.get(name)
        value = _clean(cell)
        if one:
            require(
                decimal == "." or not one["with_point"],
                f"Column {name!r} holds {one['with_point']!r} in a file of decimal commas;"
                " remove thousands separators, and use one decimal mark.",
            )
            bare = value if one["padded"] else cell
            number = f"replace({bare}, ',', '.')" if decimal == "," else bare
            check = "true"
            if (
                one["numbers"] + one["commas"] * (decimal == ",") < one["cells"]
                or one["coded"]
                or one["values"] < one["spellings"] <= FEW
            ):
                value = (
                    f"CASE WHEN regexp_full_match({value}, '[-+]?\\d*,\\d+') THEN replace({value}, ',',"
                    f" '.') ELSE {value} END"
                    if decimal == ","
                    else value
                )
            elif one["integers"] == one["cells"]:
                value, check = f"{bare}::BIGINT", f"try_cast({bare} AS BIGINT)::VARCHAR = {bare}"
            elif one["shorts"] == one["cells"] and one["spellings"] <= min(FEW, one["cells"] / 20):
                known = ", ".join(literal(spelling) for spelling in one["known"] if spelling) or "NULL"
                value, check = f"{number}::DOUBLE", f"{bare} IN ({known}) OR try_cast({number} AS DOUBLE) = 0"
            elif decimal == "," or one["padded"]:
                value, check = f"{number}::DOUBLE", f"NOT contains({bare}, '.')" if decimal == "," else "true"
            else:
                value = cell
                doubles.add(name)
            if not whole and check != "true":
                value = f"CASE WHEN {check} THEN {value} WHEN {bare} IS NOT NULL THEN error('{SURPRISE}') END"
        elif not whole and not profiles[name]["cells"]:
            value = f"CASE WHEN {value} IS NOT NULL THEN error('{SURPRISE}') ELSE {value} END"
        values.append(f"{value} AS {cell}")
    return Typed(", ".join(values), frozenset(doubles), decimal)


def _decimal_mark(numeric: dict[str, dict[str, Any]]) -> str:
    commas = {name: one for name, one in numeric.items() if one["commas"]}
    if not commas:
        return "."
    name, one = next(iter(commas.items()))
    if sum(one["commas"] for one in commas.values()) < sum(
        one["numbers"] - one["integers"] for one in numeric.values()
    ):
        return "."  # the cells with commas stay text, and an analysis that meets one names it
    clear = any(one["commas"] > one["grouped"] for one in commas.values())
    require(
        clear,
        f"In column {name!r}, {one['with_comma']!r} could have a decimal comma or a thousands separator;"
        " give --decimal ',' or remove the separators.",
    )
    return ","
