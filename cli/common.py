"""What every command shares: its database, its output, and the options of all analyses."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import click

Decorator = Callable[[Any], Any]
option, argument = click.option, click.argument


class Output(NamedTuple):
    data: Any  # fields, or a list of rows; None if the command has printed for itself
    sentence: str = ""
    failed: bool = False
    most: int | None = 25  # rows of each table, without --json


def together(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(lambda inner, decorator: decorator(inner), reversed(decorators), function)


def command(into: list[click.Command], name: str | None = None) -> Decorator:
    """Make a command of a function that takes the database and returns what to show. Unset options aren't passed."""

    def decorate(function: Callable[..., Any]) -> click.Command:
        @functools.wraps(function)
        def run(db: str, timeout: float, as_json: bool, threads: int | None, **given: Any) -> None:
            import crossedge
            from crossedge.cli import terminal
            from crossedge.errors import NO_MEMORY, CrossedgeError
            from crossedge.runtime import using_threads

            try:
                with terminal.reporting(), using_threads(threads):
                    options = {name: value for name, value in given.items() if value is not None}
                    terminal.show(function(crossedge.open(db, timeout), **options), as_json)
            except CrossedgeError as error:
                raise click.ClickException(terminal.printable(str(error))) from error
            except MemoryError as error:
                raise click.ClickException(NO_MEMORY) from error

        made = click.command(name)(run)
        made.params += [
            click.Option(
                ["--db"],
                envvar="CROSSEDGE_DB",
                default="crossedge.duckdb",
                metavar="FILE",
                help="The database. [default: $CROSSEDGE_DB, or crossedge.duckdb]",
            ),
            click.Option(["--json", "as_json"], is_flag=True, help="Print JSON."),
            click.Option(["--threads"], type=int, metavar="N", help="Threads to use. [default: all cores]"),
            click.Option(
                ["--timeout"],
                envvar="CROSSEDGE_TIMEOUT",
                type=click.FloatRange(0),
                default=60,
                metavar="SECONDS",
                help="How long to wait for a database in use. [default: 60]",
            ),
        ]
        into.append(made)
        return made

    return decorate


RUNNING = together(
    option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    option(
        "--force", is_flag=True, default=None, help="Start even if the job is forecast to outrun memory or take hours."
    ),
)
ANALYSIS = together(
    option(
        "--features", metavar="COLS", help="Columns to use: names or globs, with commas. [default: the numeric ones]"
    ),
    option("--exclude", metavar="COLS", help="Columns to leave out."),
    option("--where", metavar="SQL", help="Use only the rows for which this holds."),
    option(
        "--scale",
        type=click.Choice(["standard", "robust", "rank", "none"], case_sensitive=False),
        help="[default: standard; none with cosine]",
    ),
    option("--metric", type=click.Choice(["euclidean", "cosine"], case_sensitive=False), help="[default: euclidean]"),
    option("--representation", metavar="NAME", help="Work in a representation that `represent` stored."),
    option("--sample", type=click.IntRange(4), metavar="ROWS", help="Use a random subset of this many rows."),
    option("--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="[default: 0]"),
    option("--refit", is_flag=True, default=None, help="Fit the scale again, to the current rows."),
    RUNNING,
)
READING = together(
    option("--separator", metavar="CHAR", help="Between cells: a character, or 'tab'. [default: detected]"),
    option("--decimal", type=click.Choice([".", ","]), help="The decimal mark. [default: detected]"),
    option("--thousands", metavar="CHAR", help="The thousands separator. [default: detected]"),
    option("--date-order", type=click.Choice(["dmy", "mdy"]), help="Of dates such as 01/02/2024. [default: detected]"),
    option("--encoding", metavar="NAME", help="Such as cp1250. [default: detected]"),
    option("--header/--no-header", default=None, help="Whether the first row names the columns. [default: detected]"),
    option(
        "--header-rows",
        type=click.IntRange(1),
        metavar="ROWS",
        help="Rows of the header, from the names down. [default: detected]",
    ),
    option(
        "--unnamed", type=click.Choice(["first", "last"]), help="The column that a header one cell short leaves out."
    ),
    option("--skip", type=click.IntRange(0), metavar="ROWS", help="Rows above the table. [default: detected]"),
    option("--sheet", metavar="NAME", help="The sheet of a workbook that has several."),
)
