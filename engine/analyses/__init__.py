"""The analyses, written once against `table.Table`, which is either data in memory or a stored dataset."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from crossedge.runtime import serial_blas


class Analysis(NamedTuple):
    module: str
    result: str  # its class in `crossedge.results`
    headline: str  # the field that the `results` view shows as `value`
    version: int = 1  # of the method; raising it makes stored results stale


ANALYSES = {
    "tree": Analysis("graph", "SpanningTree", "total_length"),
    "graph": Analysis("graph", "Graph", "total_length"),
    "sketch": Analysis("graph", "Sketch", "rows", version=2),
    "compare": Analysis("compare", "Comparison", "divergence"),
    "bayes": Analysis("bayes", "BayesError", "upper"),
    "mi": Analysis("information", "Information", "estimate"),
    "copula": Analysis("information", "CopulaDependence", "estimate"),
    "dependence": Analysis("dependence", "Dependence", "rows"),
    "represent": Analysis("represent", "Representation", "cv_error"),
    "shift": Analysis("shift", "Shift", "bound"),
    "fisher": Analysis("fisher", "Fisher", "settings"),
    "suspects": Analysis("suspects", "Suspects", "count"),
}


def load(name: str) -> Callable[..., Any]:
    """Import an analysis only when it has to run, so that a stored answer loads nothing heavy."""
    return getattr(importlib.import_module(f"{__name__}.{ANALYSES[name].module}"), name)


def run(name: str, table: Any, options: dict[str, Any]) -> Any:
    analysis = load(name)
    with serial_blas:  # crossedge supplies the threads, and keeps to the limit on them
        return analysis(table, **options)
