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
SHORT = 8  # characters, likewise
SPACES = " \t\u00a0"
SURPRISE = "crossedge: a later cell is of another type"


def _clean(cell: str) -> str:
    """The cell without surrounding spaces, or NULL if what is left marks a missing value. Most cells have no space."""
    trimmed, spaced = f"trim({cell}, '{SPACES}')", " OR ".join(f"contains({cell}, '{space}')" for space in SPACES)
    # IN would become a join, for which DuckDB trims every cell.
    missing = f"list_contains([{', '.join(map(literal, MISSING))}], {trimmed})"
    return f"CASE WHEN NOT ({spaced}) THEN {cell} WHEN NOT {missing} THEN {trimmed} END"


_PROFILE = rf"""
SELECT name, sum(n * (v IS NOT NULL)::INT) AS cells, bool_or(v IS DISTINCT FROM raw) AS padded,
    sum(if(regexp_full_match(v, '[-+]?\d+'), n, 0)) AS integers,
    sum(if(regexp_full_match(v, '(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)'), n, 0)) AS numbers,
    sum(if(regexp_full_match(v, '(?i)[-+]?\d*,\d+(e[-+]?\d+)?'), n, 0)) AS commas,
    sum(if(regexp_full_match(v, '[-+]?[1-9]\d{{0,2}},\d{{3}}'), n, 0)) AS grouped,
    min(v) FILTER (regexp_full_match(v, '[-+]?\d*,\d+')) AS with_comma,
    min(v) FILTER (regexp_full_match(v, '[-+]?\d*\.\d+')) AS with_point,
    bool_or(regexp_full_match(v, '[-+]?(0\d+|\d{{19,}})')) AS coded,
    count(DISTINCT regexp_replace(short, '[.,]0$', '')) AS spellings,
    count(DISTINCT try_cast(replace(short, ',', '.') AS DOUBLE)) AS "values",
    list(short)[:{FEW + 2}] AS known, max(length(v)) AS longest
FROM (
    SELECT *, {_clean("raw")} AS v, if(length(v) <= {SHORT} AND NOT regexp_full_match(v, '-?[0.,]+'), v, NULL) AS short
    FROM (SELECT name, raw, count(*) AS n FROM (%s) GROUP BY ALL)
) GROUP BY name"""

Profile = dict[str, Any]


class Typed(NamedTuple):
    values: str  # the select list
    doubles: frozenset[str]  # columns that DuckDB may parse as it reads
    decimal: str


def profile(connection: Any, relation: str, names: Sequence[str], whole: bool) -> dict[str, Profile]:
    """What the named columns' cells look like: all of them, or the first ones."""
    rows = "" if whole else f"LIMIT {max(200, HEAD_CELLS // len(names))}"
    lists = f"SELECT [{', '.join(map(quoted, names))}] AS line FROM {relation} {rows}"  # unnesting here would be slow
    cells = f"SELECT unnest(range({len(names)})) AS name, unnest(line) AS raw FROM ({lists})"
    cursor = connection.execute(_PROFILE.replace("%s", cells))
    fields = [column[0] for column in cursor.description]
    return {names[row[0]]: dict(zip(fields, row, strict=True), whole=whole) for row in cursor.fetchall()}


def typed(profiles: dict[str, Profile], names: Sequence[str], decimal: str | None, texts: Collection[str]) -> Typed:
    """Columns in `texts` stay text in any case."""
    numeric = {
        name: one
        for name, one in profiles.items()
        if one["numbers"] + one["commas"] > one["cells"] / 2 and name.casefold() not in texts
    }
    decimal = decimal or _decimal_mark(numeric)
    values, doubles = [], set()
    for name in names:
        cell, one = quoted(name), profiles[name]
        if name in numeric:
            value, check = _number(name, one, decimal)
        else:
            value, check = _clean(cell), None if one["cells"] else "false"
        if value == cell:
            doubles.add(name)
        if check and not one["whole"]:
            given = _clean(cell) if one["padded"] else cell
            value = f"CASE WHEN {check} THEN {value} WHEN {given} IS NOT NULL THEN error('{SURPRISE}') END"
        values.append(f"{value} AS {cell}")
    return Typed(", ".join(values), frozenset(doubles), decimal)


def _number(name: str, one: Profile, decimal: str) -> tuple[str, str | None]:
    """The SQL for a mostly numeric column's value, and for the check that a later cell is like those profiled."""
    require(
        decimal == "." or not one["with_point"],
        f"Column {name!r} holds {one['with_point']!r} in a file of decimal commas;"
        " remove thousands separators, and use one decimal mark.",
    )
    cell, comma = _clean(quoted(name)), decimal == ","
    has_words = one["numbers"] + one["commas"] * comma < one["cells"]
    if has_words or one["coded"] or one["values"] < one["spellings"] <= FEW:
        return (rf"regexp_replace({cell}, '^([-+]?\d*),(\d+)$', '\1.\2')" if comma else cell), None
    cell = cell if one["padded"] else quoted(name)
    number = f"replace({cell}, ',', '.')" if comma else cell
    if one["integers"] == one["cells"]:
        return f"{cell}::BIGINT", f"try_cast({cell} AS BIGINT)::VARCHAR = {cell}"
    if not one["whole"] and one["longest"] <= SHORT and one["spellings"] <= min(FEW, one["cells"] / 20):
        # It may be a label. A new spelling is safe if it and all the known ones are their numbers' shortest.
        known = [spelling for spelling in one["known"] if spelling]
        check = f"{cell} IN ({', '.join(map(literal, known)) or 'NULL'}) OR try_cast({number} AS DOUBLE) = 0"
        if not comma and all(repr(float(spelling)) in (spelling, f"{spelling}.0") for spelling in known):
            check += f" OR try_cast({cell} AS DOUBLE)::VARCHAR IN ({cell}, {cell} || '.0')"
        return f"{number}::DOUBLE", check
    if comma or one["padded"]:
        return f"{number}::DOUBLE", f"NOT contains({cell}, '.')" if comma else None
    return cell, None


def _decimal_mark(numeric: dict[str, Profile]) -> str:
    commas = {name: one for name, one in numeric.items() if one["commas"]}
    points = sum(one["numbers"] - one["integers"] for one in numeric.values())
    if not commas or sum(one["commas"] for one in commas.values()) < points:
        return "."  # any cells with commas stay text, and an analysis that meets one names it
    name, first = next(iter(commas.items()))
    require(
        any(one["commas"] > one["grouped"] for one in commas.values()),
        f"In column {name!r}, {first['with_comma']!r} could have a decimal comma or a thousands separator;"
        " give --decimal ',' or remove the separators.",
    )
    return ","
