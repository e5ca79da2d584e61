"""HTML: the report, and the notebook view of a result."""

import base64
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2

from crossedge import __version__, results
from crossedge.errors import InputError, require
from crossedge.storage.export import replacing
from crossedge.views import tables

DEPENDENCE_COLUMNS = 30
DEPENDENCE_ROWS = 5000


def _render(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {
        "cell": tables.cell,
        "percent": lambda share: f"{share:.1%}" if 0.01 <= share <= 0.99 or share in (0, 1) else f"{share:.2%}",
    }
    return environment.get_template(template).render(values)


def notebook_view(result: results.Result) -> str:
    lines, grids = tables.split(result.to_dict())
    return _render("result.html", result=result, lines=lines, grids=grids)


def _picture(result: results.Result | None, draw: Any = None) -> str | None:
    from crossedge.views import plots

    if result is None:
        return None
    stream = io.BytesIO()
    plots.render(plots.plot(result, draw), stream)
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()


def write_report(
    ask: Callable[..., Any], name: str, label: str, output: str | Path, options: dict[str, Any]
) -> dict[str, Any]:
    """`ask` runs an analysis by name, so that a stored dataset's report is made of stored results."""
    from crossedge.views import plots

    require(
        Path(output).suffix.lower() in (".html", ".htm"), f"{output} would hold HTML; give a name that ends in .html."
    )
    bayes = ask("bayes", label=label, **options)
    options = {name: value for name, value in options.items() if name not in ("refit", "target")}
    skipped = {}

    def section(analysis: str, **given: Any) -> Any:
        try:
            return ask(analysis, **options | given)
        except InputError as error:  # the options, or the size of the table, don't allow this part
            skipped[analysis] = str(error)
            return None

    comparison = section("compare", by=label) if len(bayes.classes) == 2 else None
    sketch, representation, suspects = (
        section(analysis, label=label) for analysis in ("sketch", "represent", "suspects")
    )
    rows = (
        min(DEPENDENCE_ROWS, options.get("sample") or DEPENDENCE_ROWS)
        if bayes.rows > DEPENDENCE_ROWS
        else options.get("sample")
    )
    spread = bayes.features[:: -(-len(bayes.features) // DEPENDENCE_COLUMNS)]
    dependence = section("dependence", features=spread, exclude=None, sample=rows, permutations=5)
    page = _render(
        "report.html",
        name=name,
        label=label,
        version=__version__,
        bayes=bayes,
        baseline=1 - max(bayes.classes.values()) / bayes.rows,
        comparison=comparison,
        sketch=sketch,
        representation=representation,
        suspects=suspects,
        dependence=dependence,
        skipped=skipped,
        overlapping=next((one for one in tables.split(bayes.to_dict())[1] if "overlap" in one.names), None),
        grid=tables.grid,
        pictures={
            "bayes": _picture(bayes),
            "overlap": _picture(bayes, plots.overlap),
            "sketch": _picture(sketch),
            "represent": _picture(representation),
            "dependence": _picture(dependence),
        },
    )
    with replacing(output) as temporary:
        size = temporary.write_bytes(page.encode())
    common = {field: getattr(bayes, field) for field in ("rows", "dropped_rows", "features", "work")}
    return {
        "output": str(output),
        "bytes": size,
        "summary": bayes.summary(),
        "lower": bayes.lower,
        "upper": bayes.upper,
    } | common
