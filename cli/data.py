"""Commands that manage datasets and the database."""

import io
import sys
from typing import TYPE_CHECKING, Any

import click

from crossedge.cli.common import argument, command, option
from crossedge.cli.output import Output

if TYPE_CHECKING:
    from crossedge.jobs.database import Database

READING = "crossedge.storage.reading.options:Reading"
AGAIN = option("--again", is_flag=True, help="Add a file even if its content is there already.")


@command("import", READING)
@argument("files", nargs=-1, required=True)
@option("--name", help="The dataset's name. [default: the first file's]")
@option("--replace", is_flag=True, help="Replace a dataset of that name.")
@AGAIN
def import_(db: "Database", files: tuple[str, ...], name: str | None = None, **options: Any) -> Output:
    """Import files as one dataset.

    Takes CSV and other delimited text, .xlsx, Parquet, JSON Lines, ARFF, LIBSVM and .npy, compressed too;
    - is standard input.
    """
    found = db.add(name, list(files), **options).imported or {}
    size = f"{found['rows']:,} rows and {len(found['columns']):,} columns"
    return Output(found, f"Imported {size} as {found['name']!r}.", max_rows=40)


@command(options=READING)
@argument("name")
@argument("files", nargs=-1, required=True)
@AGAIN
def append(db: "Database", name: str, files: tuple[str, ...], **options: Any) -> Output:
    """Add rows to a dataset, matching columns by name.

    A file whose content was added before is skipped, so a job can be retried.
    """
    found = db[name].append(list(files), **options)
    if not found["added"]:
        return Output(found, "Added nothing, since these rows were added before; --again adds them anyway.")
    return Output(found, f"Added {found['added']:,} rows; the next question updates the trees.")


@command()
@argument("name")
@option("--where", metavar="SQL", required=True, help="Remove the rows for which this holds.")
def delete(db: "Database", name: str, where: str) -> Output:
    """Remove rows from a dataset."""
    found = db[name].delete(where)
    return Output(found, f"Deleted {found['deleted']:,} rows.")


@command(options=READING)
@argument("name")
@argument("column")
@option("--sql", "expression", metavar="SQL", help="An expression for each row's label.")
@option("--file", "data", metavar="FILE", help="A file with the key and COLUMN. Other rows keep their label.")
@option("--key", metavar="COL", help="The column to join the file on. [default: row_id]")
def relabel(db: "Database", name: str, column: str, **options: Any) -> Output:
    """Add or correct a label column, with no tree work.

    \b
      crossedge relabel wines good --sql "quality >= 7"
    """
    found = db[name].relabel(column, **options)
    return Output(found, f"Set {column!r} in {found['labelled']:,} rows.")


@command("list")
def list_(db: "Database") -> Output:
    """List the datasets."""
    found = db.datasets()
    return Output(found, "" if found else "There is no dataset yet; `import` a file.")


@command()
@argument("name")
def show(db: "Database", name: str) -> Output:
    """Show a dataset's size and columns."""
    return Output(db[name].describe(), max_rows=None)


@command()
@argument("name")
def drop(db: "Database", name: str) -> Output:
    """Remove a dataset, with its trees and results."""
    found = db.drop(name)
    return Output(found, f"Dropped {found['name']!r}; `compact` gives the space back.")


@command()
@argument("query")
@option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table", help="[default: table]")
def sql(db: "Database", query: str, form: str) -> Output:
    """Run one SELECT statement on the datasets and views.

    \b
      crossedge sql "select count(*) from edges"
    """
    from crossedge.cli import terminal
    from crossedge.storage.export.tables import write_csv

    if form == "json" or click.get_current_context().params["as_json"]:
        terminal.show(Output(db.sql(query)), as_json=True)
    elif form == "csv":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(newline="")  # CSV has its own line ends, to which Windows would add another \r
        write_csv(sys.stdout, *db.query(query))
    else:
        names, rows = db.query(query)
        terminal.print_table(names, [["" if value is None else str(value) for value in row] for row in rows])
    return Output(None)


@command()
def jobs(db: "Database") -> Output:
    """List the jobs that have run, with their parameters and times."""
    found = db.jobs()
    return Output(found, "" if found else "No job has run yet.")


@command(options="crossedge.options:Running")
@argument("name")
def refresh(db: "Database", name: str, **options: Any) -> Output:
    """Bring a dataset's stored results up to date."""
    found = db[name].refresh(**options)
    failed = sum(one["error"] is not None for one in found)
    return Output(found, f"{len(found) - failed} of {len(found)} results are up to date.", status=int(failed > 0))


@command()
@option("--repair", is_flag=True, help="Drop the bad trees, with their results.")
def check(db: "Database", repair: bool) -> Output:
    """Verify the stored trees against their data."""
    found = db.check(repair)
    sentence = "The database is sound." if found["ok"] else "The database needs the repairs above."
    return Output(found, sentence, status=int(not found["ok"]))


@command()
def compact(db: "Database") -> Output:
    """Drop superseded trees, and shrink the file."""
    found = db.compact()
    before, after = found["bytes_before"] / 1e6, found["bytes_after"] / 1e6
    return Output(found, f"The file went from {before:.1f} MB to {after:.1f} MB.")
