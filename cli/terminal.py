"""Results on standard output; notes and progress on standard error."""

import contextlib
import decimal
import json
import logging
import math
import shutil
import sys
import textwrap
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NoReturn

import click

from crossedge.cli.output import Output
from crossedge.display import tables
from crossedge.runtime import log, progress, setting

if TYPE_CHECKING:
    from tqdm import tqdm

BAR = "{desc} {bar} {percentage:3.0f}%, {remaining} left"


def printable(text: str) -> str:
    """Users' text, with nothing in it that a terminal would act on."""
    return text if text.isprintable() else "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def print_table(names: list[str], rows: list[list[str]]) -> None:
    from tabulate import tabulate

    head, *body = ([printable(value) for value in row] for row in [names, *rows])
    click.echo(tabulate(body, head, disable_numparse=True, preserve_whitespace=True))


def _for_json(value: object) -> object:
    """JSON has no NaN, infinity or decimal type."""
    if isinstance(value, dict):
        return {str(name): _for_json(one) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(one) for one in value]
    if isinstance(value, decimal.Decimal):
        return float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _emphasised(text: str) -> str:
    """On a terminal the answer is in bold, and breaks between words. In a pipe it stays one plain line."""
    if not sys.stdout.isatty():
        return text
    width = min(shutil.get_terminal_size().columns - 1, 110)
    return click.style(textwrap.fill(text, width, break_on_hyphens=False, break_long_words=False), bold=True)


def show(output: Output, as_json: bool) -> None:
    if output.data is None:
        return
    if as_json:
        click.echo(json.dumps(_for_json(output.data), indent=2, default=str))
    else:
        shown = output.data if output.shown is None else output.shown
        lines, grids = tables.split(shown, output.max_rows) if isinstance(shown, dict) else ({}, [])
        grids += [tables.grid("", shown, None)] if isinstance(shown, list) and shown else []
        for name, value in lines.items():
            click.echo(f"{name.ljust(max(map(len, lines)))}  {printable(value)}")
        for grid in grids:
            if grid.title:
                click.echo(f"\n{grid.title}:")
            print_table(grid.names, grid.rows)
            if grid.omitted:
                click.echo(f"({grid.omitted:,} more; --json has them all)")
        if output.sentence:
            click.echo("\n" * bool(lines or grids) + _emphasised(printable(output.sentence)))
    if output.status:
        raise click.exceptions.Exit(output.status)


class _Status(logging.Handler):
    """Notes as lines of their own, and a progress bar once a command has run for a second."""

    def __init__(self) -> None:
        super().__init__()
        self.due = time.monotonic() + 1
        self.bar: "tqdm[NoReturn] | None" = None

    def emit(self, record: logging.LogRecord) -> None:
        self.clear()
        click.echo(printable(record.getMessage()), err=True)

    def draw(self, stage: str, share: float) -> None:
        if share >= 1 or (self.bar and self.bar.desc != stage):
            self.clear()
        if share < 1 and time.monotonic() > self.due:
            from tqdm import tqdm

            self.bar = self.bar or tqdm(desc=stage, total=1, initial=share, leave=False, bar_format=BAR)
            self.bar.update(share - self.bar.n)

    def clear(self) -> None:
        if self.bar:
            self.bar.close()
            self.bar = None


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    status = _Status()
    log.addHandler(status)
    log.setLevel(logging.INFO)
    try:
        with setting(progress, status.draw if sys.stderr.isatty() else None):
            yield
    finally:
        status.clear()
        log.removeHandler(status)
