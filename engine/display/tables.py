"""Values as fields and tables of text, for the terminal and the notebook alike."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from crossedge.errors import listed

MAX_ROWS = 25


class Grid(NamedTuple):
    title: str
    names: list[str]
    rows: list[list[str]]
    omitted: int = 0


def cell(value: object) -> str:
    if value is None or (isinstance(value, list) and not value):
        return ""
    if isinstance(value, float):
        return f"{value:.9g}" if abs(value) >= 10 else f"{value:.4g}" if abs(value) < 1 else f"{value:.6g}"
    if isinstance(value, dict):
        more = f" and {len(value) - 8} more" if len(value) > 8 else ""
        return ", ".join(f"{name}: {cell(one)}" for name, one in list(value.items())[:8]) + more
    if isinstance(value, list | tuple):
        if value and all(isinstance(one, str) for one in value):
            return listed(value, 12) if any("'" in one for one in value) else listed(value, 12).replace("'", "")
        return "[" + ", ".join("null" if one is None else cell(one) for one in value) + "]"
    return str(value)


def percent(share: float) -> str:
    return f"{share:.1%}" if 0.01 <= share <= 0.99 or share in (0, 1) else f"{share:.2%}"


def grid(title: str, records: Sequence[Mapping[str, object]], limit: int | None = MAX_ROWS) -> Grid:
    shown = records[:limit]
    rows = [[cell(value) for value in record.values()] for record in shown]
    return Grid(title, list(records[0]), rows, len(records) - len(shown))


def split(fields: Mapping[str, object], limit: int | None = MAX_ROWS) -> tuple[dict[str, str], list[Grid]]:
    """The fields that fit on a line, and those that are tables."""
    lines, grids = {}, []
    for name, value in fields.items():
        title = name.replace("_", " ")
        if value is None or value in ([], {}):
            continue
        if isinstance(value, list) and isinstance(value[0], dict):
            grids.append(grid(title, value, limit))
        else:
            lines[title] = cell(value)
    return lines, grids
