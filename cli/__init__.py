"""The `crossedge` command: a thin skin over the stored API. It imports nothing heavy until a command runs."""

import io
import os
import sys

import click

from crossedge.cli import analyses, data  # noqa: F401  (they add their commands)
from crossedge.cli.common import COMMANDS
from crossedge.version import __version__

SECTIONS = {
    "Do the samples differ, and when did it change?": ["compare", "changes", "shift"],
    "How low can the error go, and which rows are in the way?": ["bayes", "suspects", "duplicates", "fisher"],
    "Which columns depend on which?": ["dependence", "mi", "copula"],
    "Which few dimensions should I keep?": ["represent", "transform"],
    "What does it look like?": ["report", "graph", "tree", "sql"],
    "Keep data:": ["import", "append", "delete", "relabel", "refresh", "list", "show", "drop"],
    "Look after the database:": ["jobs", "check", "compact"],
}


class _ByQuestion(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, names in SECTIONS.items():
            formatter.write(f"\n{title}\n")
            with formatter.indentation():
                formatter.write_dl([(name.ljust(width), self.commands[name].get_short_help_str(200)) for name in names])


@click.group(
    cls=_ByQuestion,
    commands=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="crossedge")
def crossedge() -> None:
    """Answer questions about a table, from exact minimum spanning trees.

    SOURCE is a stored dataset's name, or a file, which is imported on first use and again when it changes.

    \b
      crossedge compare wdbc.csv --by diagnosis
      crossedge bayes wdbc.csv --label diagnosis --target 0.05
    """


class _WithoutPandas:
    """No command uses pandas, but Arrow and DuckDB import it if it is installed, which takes a third of a second."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("The command line runs without pandas.", name=name)


def main() -> None:
    """Run the command. Every mistake in its use is told in one line."""
    sys.meta_path.insert(0, _WithoutPandas)
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale's encoding may not hold the user's text
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        status = crossedge.main(prog_name="crossedge", standalone_mode=False)
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again as it exits
        if not isinstance(error, BrokenPipeError):
            file = error.filename or "The output"
            click.echo(f"Error: {file} can't be used ({error.strerror or error}); check it and its disk.", err=True)
        status = 1
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.ClickException as error:
        hint = f" See `{error.ctx.command_path} --help`." if isinstance(error, click.UsageError) and error.ctx else ""
        click.echo(f"Error: {' '.join(error.format_message().split())}{hint}", err=True)
        status = error.exit_code
    except click.Abort:
        click.echo("Interrupted. The database is intact, and a job of many trees resumes where it stopped.", err=True)
        status = 130
    raise SystemExit(status)
