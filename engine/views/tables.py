"""A result as fields and tables of text, for the terminal and the notebook alike."""

from typing import Any, NamedTuple

from crossedge.errors import listed

UNSHOWN = {"space", "notes", "replicates", "overlap", "quick"}  # too long, or shown another way
MOST_ROWS = 25


class Grid(NamedTuple):
    title: str
    names: list[str]
    rows: list[list[str]]
    omitted: int = 0


def cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.9g}" if abs(value) >= 10 else f"{value:.4g}" if abs(value) < 1 else f"{value:.6g}"
    if isinstance(value, dict):
        return ", ".join(f"{name}: {cell(one)}" for name, one in list(value.items())[:8]) + (
            f" and {len(value) - 8} more" if len(value) > 8 else ""
        )
    if isinstance(value, list | tuple):
        if value and all(isinstance(one, str) for one in value):
            return listed(value, 12) if any("'" in one for one in value) else listed(value, 12).replace("'", "")
        return "[" + ", ".join(map(cell, value)) + "]"
    return str(value)


def grid(title: str, records: list[dict[str, Any]], most: int | None = MOST_ROWS) -> Grid:
    shown = records[:most]
    return Grid(
        title,
        list(records[0]),
        [[cell(value) for value in record.values()] for record in shown],
        len(records) - len(shown),
    )


def split(fields: dict[str, Any], most: int | None = MOST_ROWS) -> tuple[dict[str, str], list[Grid]]:
    """The fields that fit on a line, and those that are tables."""
    lines, grids = {}, []
    for name, value in fields.items():
        title = name.replace("_", " ")
        if name in UNSHOWN or value is None or value in ([], {}):
            continue
        if isinstance(value, list) and isinstance(value[0], dict):
            grids.append(grid(title, value, most))
        else:
            lines[title] = cell(value)
    if len(classes := list(fields.get("classes", ()))) > 2 and "overlap" in fields:
        pairs = [
            {"a": a, "b": b, "overlap": fields["overlap"][i][j]}
            for i, a in enumerate(classes)
            for j, b in enumerate(classes)
            if i < j
        ]
        grids.append(grid("classes that overlap most", sorted(pairs, key=lambda pair: -pair["overlap"]), 5))
    return lines, grids
