"""What every command shares: its database, its output, and flags made from the options' declarations."""

import dataclasses
import functools
import pkgutil
from collections.abc import Callable, Collection
from typing import Any, Literal, get_args, get_origin

import click

from crossedge.cli.output import Output

option, argument = click.option, click.argument


def flags_of(declaration: str, without: Collection[str] = ()) -> list[click.Parameter]:
    """A flag for each field of an `Options` class, given as "module:Class". Its own fields come first."""
    from crossedge.options import REQUIRED, Common, value_type

    common, flags = {field.name for field in dataclasses.fields(Common)}, []
    for field in sorted(dataclasses.fields(pkgutil.resolve_name(declaration)), key=lambda one: one.name in common):
        kind, about = value_type(field), field.metadata
        shown = about.get("shown") or (None if field.default in (None, REQUIRED) or kind is bool else field.default)
        settings: dict[str, Any] = {"required": True} if field.default is REQUIRED else {"default": None}
        if get_origin(kind) is Literal:
            settings["type"] = click.Choice(get_args(kind), case_sensitive=False)
        elif kind is bool:
            settings["is_flag"] = True
        else:
            settings["type"] = get_args(kind) or kind
        text = about["help"] if shown is None else f"{about['help']} [default: {shown}]"
        names = about.get("flags", ["--" + field.name.replace("_", "-")])
        if field.name not in without:
            flags.append(click.Option(names, help=text, metavar=about["metavar"], **settings))
    return list(flags)


class Command(click.Command):
    """Its declared options are loaded only when it is used, which keeps the list of commands quick."""

    declared: Callable[[], list[click.Parameter]] | None = None

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        if self.declared:
            self.params[-len(_EVERY_COMMAND) : -len(_EVERY_COMMAND)], self.declared = self.declared(), None
        return super().get_params(ctx)


_DB_HELP = "The database. [default: $CROSSEDGE_DB, or crossedge.duckdb]"
_TIMEOUT_HELP, _SECONDS = "How long to wait for a database in use. [default: 60]", click.FloatRange(0)
_EVERY_COMMAND = [
    click.Option(["--db"], envvar="CROSSEDGE_DB", default="crossedge.duckdb", metavar="FILE", help=_DB_HELP),
    click.Option(["--json", "as_json"], is_flag=True, help="Print JSON."),
    click.Option(["--threads"], type=click.IntRange(1, 4096), metavar="N", help="Threads to use. [default: all cores]"),
    click.Option(["--timeout"], envvar="CROSSEDGE_TIMEOUT", type=_SECONDS, default=60, metavar="S", help=_TIMEOUT_HELP),
]
COMMANDS: list[click.Command] = []


def command(
    name: str | None = None, options: str = "", without: Collection[str] = ()
) -> Callable[[Callable[..., Output]], Command]:
    """Make a command of a function that takes the database and returns what to show. Unset options aren't passed.

    It also takes the `options` that a class declares, apart from those `without`.
    """

    def decorate(function: Callable[..., Output]) -> Command:
        @functools.wraps(function)
        def run(db: str, timeout: float, as_json: bool, threads: int | None, **given: object) -> None:
            from crossedge.cli import terminal
            from crossedge.errors import CrossedgeError, on_command_line, out_of_memory
            from crossedge.jobs.database import Database
            from crossedge.runtime import setting, using_threads

            with setting(on_command_line, True), terminal.reporting(), using_threads(threads):
                try:
                    arguments = {name: value for name, value in given.items() if value is not None}
                    terminal.show(function(Database(db, timeout), **arguments), as_json)
                except CrossedgeError as error:
                    raise click.ClickException(terminal.printable(str(error))) from error
                except MemoryError as error:
                    raise click.ClickException(str(out_of_memory())) from error

        made = click.command(name, cls=Command)(run)
        made.params += _EVERY_COMMAND
        made.declared = functools.partial(flags_of, options, {"threads", *without}) if options else None
        COMMANDS.append(made)
        return made

    return decorate
