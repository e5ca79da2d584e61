"""Commands that ask a question of a dataset. Their options come from the analyses' declarations."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from crossedge.cli.common import argument, command, option
from crossedge.cli.output import Output

if TYPE_CHECKING:
    from crossedge.jobs.database import Database
    from crossedge.jobs.dataset import Dataset

OTHER = argument("other", required=False)
TARGET = argument("other", metavar="TARGET")
DOMAIN = option("--domain", "other", metavar="TARGET", help="With the subset family: columns that suit this table too.")
EXPORT = option("--export", metavar="FILE", help="Write the edges as .csv or .parquet, or the graph as .graphml.")
FAIL_ABOVE, FAIL_NEWEST = (
    option("--fail-above", type=click.FloatRange(0, 1), metavar="D", help=f"Exit with status 3 if {case}; 0 means any.")
    for case in ("there is a difference whose divergence exceeds this", "the newest period differs by more than this")
)
PLOT = option("--plot", metavar="FILE", help="Also draw the result, as .png, .svg or .pdf.")
DETAILS = option("--details", is_flag=True, help="Also print the statistics, the columns used and the work done.")


@contextlib.contextmanager
def _tables(db: "Database", source: str, other: str | None) -> "Iterator[tuple[Dataset, Dataset | None]]":
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(db.trying(source, beside=other))
        yield first, None if other is None else stack.enter_context(db.trying(other, beside=first.name))


def question(analysis: str, text: str, *examples: str, more: Sequence[Callable[[Any], Any]] = ()) -> None:
    """Add the command of an analysis. `more` are arguments and options that the analysis itself doesn't declare."""

    def ask(
        db: "Database", source: str, other: str | None = None, plot: str = "", export: str = "", **options: Any
    ) -> Output:
        from crossedge.display import plots
        from crossedge.runtime import log

        limit, details = options.pop("fail_above", None), options.pop("details")
        with _tables(db, source, other) as (first, second):
            for output in export, plot:
                first.spare(output)
            result = first.ask(analysis, second, **options)
        for note in result.notes:
            log.warning("Note: %s", note)
        if export:
            result.export(export)
        if plot:
            plots.save(result.plot(), plot)
        status = 3 if limit is not None and result.exceeds(limit) else 0
        shown = {name: value for name, value in result.shown().items() if details or name in result.essentials}
        return Output(result.to_dict(), result.summary(), status, options.get("top", 25), shown)

    lines = "".join(f"\n  crossedge {analysis} {example}" for example in examples)
    ask.__doc__ = f"{text}\n\n\b{lines}" if examples else text
    declaration = f"crossedge.analyses.{analysis}:{analysis.title()}Question"
    command(analysis, declaration)(
        functools.reduce(lambda made, add: add(made), [DETAILS, PLOT, *more, argument("source")], ask)
    )


question("tree", "Build and store the exact minimum spanning tree.", more=[EXPORT])
question(
    "compare",
    "Test whether groups, or two tables, differ, and by how much.",
    "wdbc.csv --by diagnosis",
    "reference.csv batch.csv --fail-above 0.05",
    more=[OTHER, FAIL_ABOVE],
)
question(
    "changes",
    "Find when a table changed, and in which columns.",
    "orders.csv --time placed",
    "orders --time placed --every week --fail-above 0.05",
    more=[FAIL_NEWEST],
)
question(
    "bayes",
    "Bound the least error or loss that any model can reach.",
    "wdbc.csv --label diagnosis --target 0.05",
    "loans.csv --label default --loss balanced",
    "houses.csv --label price",
)
question(
    "mi",
    "Estimate the HP mutual information of two groups of columns.",
    'wdbc.csv --x "mean_*" --y diagnosis',
    "wdbc.csv --x mean_area --y diagnosis --given mean_radius",
)
question("copula", "Estimate the total dependence of the features, from their ranks.")
question(
    "dependence",
    "Find which columns depend on which, or which matter to a target.",
    "wdbc.csv --target diagnosis",
    "wdbc.csv --direct --plot links.png",
)
question(
    "represent",
    "Find the few dimensions or columns that give the least error.",
    "wdbc.csv --label diagnosis --family subset --dimension 10",
    more=[DOMAIN],
)
question("shift", "Find what has moved in another table, and bound the error there.", more=[TARGET, FAIL_ABOVE])
question("fisher", "Estimate the Fisher information and its Cramér-Rao bound.")
question("suspects", "Rank rows that look mislabelled, and show where two groups differ.", more=[OTHER])
question(
    "duplicates",
    "Find exact and near copies, in one table or leaked into another.",
    "train.csv test.csv --label churn --show id",
    "embeddings.parquet --metric cosine",
    more=[OTHER],
)
question("graph", "Inspect the tree: hubs, paths, neighbourhoods, components.", more=[EXPORT])


@command()
@argument("source")
@option("--representation", metavar="NAME", required=True, help="One that `represent` stored.")
@option("-o", "--output", metavar="FILE", required=True, help="A .csv or .parquet file.")
@option("--keep", metavar="COLS", help="Columns to copy into it.")
@option("--where", metavar="SQL", help="Use only the rows for which this holds.")
def transform(db: "Database", source: str, **options: str) -> Output:
    """Apply a stored representation to a table."""
    with db.trying(source) as dataset:
        rows, dimension = dataset.transform(**options).shape
    return Output({"output": options["output"], "rows": rows, "dimension": dimension}, f"Wrote {options['output']}.")


@command(options="crossedge.analyses.bayes:BayesQuestion", without=["quick", "label", "costs", "predictions"])
@argument("source")
@OTHER
@option("--label", metavar="COL", help="The column of classes or of numbers, or a SQL expression; not for two tables.")
@option("--every", metavar="PERIOD", help="For the changes over --time: the periods' length. [default: auto]")
@option("--reference", metavar="SQL", help="For those too: the rows to compare with. [default: the first period]")
@option("-o", "--output", metavar="FILE", default="report.html", help="[default: report.html]")
def report(db: "Database", source: str, other: str | None = None, **options: Any) -> Output:
    """Write one self-contained HTML page: on a label, on the drift between two tables, or on changes over time."""
    with _tables(db, source, other) as (first, second):
        found = first.report(other=second, **options)
    return Output(found, f"{found['summary']} Wrote {found['output']}.", shown={})
