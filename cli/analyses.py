"""Commands that ask a question of a dataset."""

import contextlib
from typing import TYPE_CHECKING, Any

import click

from crossedge.cli.common import ANALYSIS, Output, argument, command, option, together

if TYPE_CHECKING:
    from crossedge import Database

COMMANDS: list[click.Command] = []

SOURCE = argument("source")
OTHER = argument("other", required=False)
LABEL = option("--label", metavar="COL", required=True, help="The column of classes.")
TARGET = option(
    "--target", type=float, metavar="ERROR", help="An error rate to judge: reachable, unlikely or undecided."
)
PROPORTION = option("--proportion", type=float, metavar="P", help="The p of I_p. [default: 0.5]")
EXPORT = option("--export", metavar="FILE", help="Write the edges as .csv or .parquet, or the graph as .graphml.")
PLOTTED = together(option("--plot", metavar="FILE", help="Also draw the result, as .png, .svg or .pdf."), ANALYSIS)


def layers(default: int) -> Any:
    return option("--k", type=int, metavar="K", help=f"Use K edge-disjoint trees, the k-MST. [default: {default}]")


def count(name: str, text: str) -> Any:
    return option(name, type=int, metavar="N", help=text)


def answer(
    db: "Database",
    analysis: str,
    source: str,
    other: str | None = None,
    plot: str | None = None,
    export: str | None = None,
    **options: Any,
) -> Output:
    from crossedge.runtime import log

    with contextlib.ExitStack() as stack:
        first = stack.enter_context(db.trying(source, beside=other))
        second = None if other is None else stack.enter_context(db.trying(other, beside=first.name))
        for output in export, plot:
            first.check_output(output)
        result = first.ask(analysis, second, analysis in ("tree", "graph") and bool(export or plot), **options)
    for note in result.notes:
        log.warning("Note: %s", note)
    if export:
        result.export(export)
    if plot:
        from crossedge.views.plots import save

        save(result, plot)
    listed = {"most": options["top"]} if "top" in options else {}
    return Output(result.to_dict(), result.summary(), **listed)


@command(COMMANDS)
@SOURCE
@layers(1)
@EXPORT
@PLOTTED
def tree(db: "Database", **options: Any) -> Output:
    """Build and store the exact minimum spanning tree."""
    return answer(db, "tree", **options)


@command(COMMANDS)
@SOURCE
@OTHER
@option("--by", metavar="COL", help="The column that names each row's group.")
@option("--test", type=click.Choice(["original", "generalized", "weighted", "max"]), help="[default: original]")
@layers(1)
@count("--permutations", "Relabellings for the p-value. [default: 999 where the normal law is poor, else 0]")
@PLOTTED
def compare(db: "Database", **options: Any) -> Output:
    """Test whether groups, or two tables, differ, and by how much.

    \b
      crossedge compare wdbc.csv --by diagnosis
      crossedge compare reference.csv batch.csv --test max --k 5
    """
    return answer(db, "compare", **options)


@command(COMMANDS)
@SOURCE
@LABEL
@option("--quick", is_flag=True, default=None, help="Give only the large-sample bounds from one tree.")
@TARGET
@PLOTTED
def bayes(db: "Database", **options: Any) -> Output:
    """Bound the least error that any classifier can reach.

    \b
      crossedge bayes wdbc.csv --label diagnosis --target 0.05
    """
    return answer(db, "bayes", **options)


@command(COMMANDS)
@SOURCE
@option("--x", metavar="COLS", required=True, help="The first group of columns.")
@option("--y", metavar="COLS", required=True, help="The second group.")
@PROPORTION
@count("--permutations", "Replicates to average. [default: 20]")
@PLOTTED
def mi(db: "Database", **options: Any) -> Output:
    """Estimate the HP mutual information of two groups of columns.

    \b
      crossedge mi wdbc.csv --x "mean_*" --y diagnosis
    """
    return answer(db, "mi", **options)


@command(COMMANDS)
@SOURCE
@PROPORTION
@count("--permutations", "Draws of uniform points to average. [default: 5]")
@count("--simulations", "Of the null. [default: 200,000/rows, from 20 to 1,000]")
@PLOTTED
def copula(db: "Database", **options: Any) -> Output:
    """Estimate the total dependence of the features, from their ranks."""
    return answer(db, "copula", **options)


@command(COMMANDS)
@SOURCE
@option("--target", metavar="COL", help="Pair each feature with this column only.")
@PROPORTION
@count("--permutations", "Replicates for each pair. [default: 10]")
@option("--alpha", type=float, metavar="RATE", help="The false discovery rate for groups. [default: 0.05]")
@PLOTTED
def dependence(db: "Database", **options: Any) -> Output:
    """Find which columns depend on which."""
    return answer(db, "dependence", **options)


@command(COMMANDS)
@SOURCE
@LABEL
@option("--family", type=click.Choice(["linear", "lda", "subset", "quantizer", "all"]), help="[default: linear]")
@count("--dimension", "Keep this many. [default: chosen by cross-validation]")
@count("--max-dimension", "The largest cost to try. [default: 30 linear, 15 subset, 256 quantizer]")
@option("--penalty", type=float, metavar="LAMBDA", help="Choose by -information + LAMBDA * cost.")
@option(
    "--domain", "other", metavar="TARGET", help="With the subset family: keep columns that also transfer to this table."
)
@option("--name", help="To store it under. [default: DATASET_FAMILY]")
@PLOTTED
def represent(db: "Database", **options: Any) -> Output:
    """Find the few dimensions or columns that give the least error.

    \b
      crossedge represent wdbc.csv --label diagnosis --family subset --dimension 10
    """
    return answer(db, "represent", **options)


@command(COMMANDS)
@SOURCE
@option("--representation", metavar="NAME", required=True, help="One that `represent` stored.")
@option("-o", "--output", metavar="FILE", required=True, help="A .csv or .parquet file.")
@option("--keep", metavar="COLS", help="Columns to copy into it.")
@option("--where", metavar="SQL", help="Use only the rows for which this holds.")
def transform(db: "Database", source: str, **options: Any) -> Output:
    """Apply a stored representation to a table."""
    with db.trying(source) as dataset:
        rows, dimension = dataset.transform(**options).shape
    return Output({"output": options["output"], "rows": rows, "dimension": dimension}, f"Wrote {options['output']}.")


@command(COMMANDS)
@SOURCE
@argument("other", metavar="TARGET")
@option("--label", metavar="COL", help="The column of classes. Without it, only the shift is described.")
@option(
    "--source-error",
    type=float,
    metavar="ERROR",
    help="Your classifier's error on SOURCE. [default: the best rule found]",
)
@PLOTTED
def shift(db: "Database", **options: Any) -> Output:
    """Find which columns have moved in another table, and bound a classifier's error there."""
    return answer(db, "shift", **options)


@command(COMMANDS)
@SOURCE
@option("--parameters", metavar="COLS", required=True, help="The columns of the values that each row was drawn with.")
@PLOTTED
def fisher(db: "Database", **options: Any) -> Output:
    """Estimate the Fisher information and its Cramér-Rao bound."""
    return answer(db, "fisher", **options)


@command(COMMANDS)
@SOURCE
@OTHER
@option("--label", "--by", metavar="COL", help="The column of classes; not needed for two tables.")
@count("--top", "Rows to list. [default: 100]")
@layers(5)
@PLOTTED
def suspects(db: "Database", **options: Any) -> Output:
    """Rank rows that look mislabelled, and show where two groups differ."""
    return answer(db, "suspects", **options)


@command(COMMANDS)
@SOURCE
@option("--label", metavar="COL", help="The column of classes, for the class-adjacency graph.")
@option("--path", type=int, nargs=2, metavar="ROW ROW", help="Show the way between two row_ids.")
@option("--around", type=int, metavar="ROW", help="Show this row_id's neighbourhood.")
@count("--steps", "The neighbourhood's reach, in edges. [default: 1]")
@option("--cut", type=float, metavar="LENGTH", help="Cut longer edges, and show the components.")
@count("--components", "Cut the longest edges so as to leave this many.")
@layers(1)
@EXPORT
@PLOTTED
def graph(db: "Database", **options: Any) -> Output:
    """Inspect the tree: hubs, paths, neighbourhoods, components."""
    return answer(db, "graph", **options)


@command(COMMANDS)
@SOURCE
@LABEL
@option("-o", "--output", metavar="FILE", default="report.html", help="[default: report.html]")
@TARGET
@ANALYSIS
def report(db: "Database", source: str, **options: Any) -> Output:
    """Write one self-contained HTML page on a label."""
    with db.trying(source) as dataset:
        found = dataset.report(**options)
    return Output(found, f"Wrote {found['output']}.")
