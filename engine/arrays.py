"""The analyses on arrays and frames, with no database.

Data is a NumPy array, whose columns are named x0, x1, …, or a pandas, Polars or Arrow table, or a dict of columns.
Labels are an array, or the name of one of the frame's columns. Keyword options are those of the command line.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from crossedge import analyses, results
from crossedge.analyses.rowtree import RowTree
from crossedge.analyses.table import MemoryTable
from crossedge.errors import find_name, require, require_whole
from crossedge.runtime import running, split_options
from crossedge.storage import frames


def _run(analysis: str, table: MemoryTable, /, **given: Any) -> Any:
    given, how = split_options(given)
    require("where" not in given, "`where` is SQL, for stored datasets; index the array or frame instead.")
    if fitted := given.get("representation"):
        require(
            isinstance(fitted, results.Representation),
            "Without a database, give the result of `represent` as the representation.",
        )
        given["representation"] = fitted.space
    with running(**how):
        return analyses.run(analysis, table, given)


def _pooled(a: MemoryTable, b: Any, sides: tuple[str, str], features: int) -> MemoryTable:
    """Two frames' columns meet by name. If either is a bare array, they meet by position."""
    other, names = MemoryTable.of(b), list(a.columns)[:features]
    if frames.as_matrix(b) is not None or (names == [f"x{at}" for at in range(features)] and "x0" not in other.columns):
        width = len(other.columns)
        require(width == features, f"The samples have {features} and {width} columns; give the same columns in both.")
        other = MemoryTable(dict(zip(names, other.columns.values(), strict=True)), {})
    return a.above(other, sides)


def _pair(a: Any, b: Any) -> MemoryTable:
    first = MemoryTable.of(a)
    return _pooled(first, b, ("a", "b"), len(first.columns))


def emst(
    points: Any,
    *,
    k: int = 1,
    algorithm: str = "auto",
    threads: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
) -> RowTree:
    """The exact Euclidean minimum spanning tree of the rows, as they are: nothing is scaled or dropped.

    Returns `.edges` (n − 1 pairs of row numbers, the lower first), their ascending `.lengths`, and `.total_length`.
    `k` asks for so many edge-disjoint trees. `algorithm` (`auto`, `kd` or `blas`) changes only the speed.

    >>> emst([[0, 0], [3, 4], [0, 1]]).edges.tolist()
    [[0, 2], [1, 2]]
    """
    from crossedge.trees.grow import tree_of

    matrix = frames.as_matrix(points)
    if matrix is None:
        table = MemoryTable.of(points)
        require(set(table.kinds.values()) == {"number"}, "emst takes numbers only; leave out the text columns.")
        matrix = np.column_stack([np.asarray(one) for one in table.columns.values()])
    require(len(matrix), "There are no points; give at least one row.")
    require_whole(k, "k", 1, 100)
    with running(threads, scheduler, force):
        found = RowTree(tree_of(matrix, k, find_name(algorithm, ("auto", "kd", "blas"), "algorithm")))
        found.edges  # noqa: B018  (sorted now, within the limit on threads)
        return found


def tree(data: Any, **options: Any) -> results.SpanningTree:
    """The tree of a table's rows, with features chosen and scaled as in every analysis."""
    return _run("tree", MemoryTable.of(data), **options)


def graph(data: Any, y: Any = None, **options: Any) -> results.Graph:
    """Degrees, hubs, paths, neighbourhoods and components of the tree, and with labels its class-adjacency graph."""
    table, label = (MemoryTable.of(data), options.pop("label", None)) if y is None else MemoryTable.of(data).labelled(y)
    return _run("graph", table, label=label, **options)


def compare(a: Any, b: Any = None, *, by: Any = None, **options: Any) -> results.Comparison:
    """Test whether two samples, or the groups `by` of one, share a distribution, and estimate their divergence.

    >>> rng = np.random.default_rng(0)
    >>> compare(rng.normal(size=(200, 3)), rng.normal(1, size=(200, 3))).pvalue < 0.001
    True
    """
    require((b is None) != (by is None), "Give either a second sample or the groups, as `by`.")
    if b is not None:
        return _run("compare", _pair(a, b), sides=("a", "b"), **options)
    table, by = MemoryTable.of(a).labelled(by)
    return _run("compare", table, by=by, **options)


def bayes_error(X: Any, y: Any, *, quick: bool = False, **options: Any) -> results.BayesError:
    """Bound the least error that any classifier can reach."""
    table, label = MemoryTable.of(X).labelled(y)
    return _run("bayes", table, label=label, quick=quick, **options)


def mutual_information(x: Any, y: Any, **options: Any) -> results.Information:
    """The HP mutual information of two groups of columns, by split and permute. Every column given is used."""
    first = MemoryTable.of(x)
    table, names = first.beside(MemoryTable.of(y, "y"))
    return _run("mi", table, x=list(first.columns), y=names, **options)


def copula_dependence(X: Any, **options: Any) -> results.CopulaDependence:
    """The total dependence of the columns, from their ranks."""
    return _run("copula", MemoryTable.of(X), **options)


def dependence(X: Any, *, target: Any = None, **options: Any) -> results.Dependence:
    """The HP mutual information of every pair of columns, or of each with a target."""
    table, name = (MemoryTable.of(X), None) if target is None else MemoryTable.of(X).labelled(target)
    return _run("dependence", table, target=name, **options)


def _domains(source: Any, y: Any, target: Any, target_y: Any) -> tuple[MemoryTable, str]:
    features = MemoryTable.of(source)
    table, label = features.labelled(y)
    pooled = _pooled(table, target, ("the source", "the target"), len(features.columns))
    if target_y is not None:
        abroad, name = MemoryTable.of(target).labelled(target_y)
        abroad.columns[label] = abroad.columns.pop(name)
        pooled = table.above(abroad, ("the source", "the target"))
    return pooled, label


def represent(X: Any, y: Any, *, family: str = "linear", domain: Any = None, **options: Any) -> results.Representation:
    """The minimum-probability-of-error representation in a family. With `domain`, columns that also transfer to it."""
    table, label = MemoryTable.of(X).labelled(y) if domain is None else _domains(X, y, domain, None)
    return _run("represent", table, label=label, family=family, **options)


def shift(source: Any, y: Any, target: Any, target_y: Any = None, **options: Any) -> results.Shift:
    """Bound a classifier's error on the target, and name the columns that carry the shift. `y` may be None."""
    table, label = (_pair(source, target), None) if y is None else _domains(source, y, target, target_y)
    return _run("shift", table, label=label, **options)


def fisher(data: Any | Callable[..., Any], parameters: Any, *, rows: int = 20_000, **options: Any) -> results.Fisher:
    """The Fisher information and its Cramér-Rao bound.

    Give samples, and each row's parameter values as an array or as column names. Or give a function
    `sampler(theta, rows, rng)` and the point θ, around which it is asked for `rows` rows at each of some settings.
    """
    if callable(data):
        from crossedge.analyses.fisher import simulate

        table, names = simulate(data, parameters, rows, options.get("seed", 0))
    elif isinstance(parameters, str) or (
        isinstance(parameters, list | tuple) and all(isinstance(one, str) for one in parameters)
    ):
        table, names = MemoryTable.of(data), parameters  # type: ignore[assignment]
    else:
        table, names = MemoryTable.of(data).beside(MemoryTable.of(parameters, "theta"))
    return _run("fisher", table, parameters=names, **options)


def suspects(X: Any, y: Any = None, *, other: Any = None, **options: Any) -> results.Suspects:
    """The rows whose neighbours disagree with their label; or, with `other`, where two samples differ."""
    require((y is None) != (other is None), "Give either the labels or a second sample, as `other`.")
    if y is None:
        return _run("suspects", _pair(X, other), sides=("a", "b"), **options)
    table, label = MemoryTable.of(X).labelled(y)
    return _run("suspects", table, label=label, **options)


def report(X: Any, y: Any, output: str | Path, **options: Any) -> dict[str, Any]:
    """Write a self-contained HTML report on the labels."""
    from crossedge.views.pages import write_report

    table, label = MemoryTable.of(X).labelled(y)
    return write_report(lambda analysis, **given: _run(analysis, table, **given), "the table", label, output, options)
