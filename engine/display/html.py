"""Filling in the HTML templates."""

from collections.abc import Mapping
from pathlib import Path

from crossedge.display import tables


def render(template: str, **values: object) -> str:
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"cell": tables.cell, "percent": tables.percent}
    return environment.get_template(template).render(values, grid=tables.grid)


def notebook_view(summary: str, notes: list[str], fields: Mapping[str, object]) -> str:
    lines, grids = tables.split(fields)
    return render("result.html", summary=summary, notes=notes, lines=lines, grids=grids)
