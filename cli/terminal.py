"""Results on standard output; notes and progress on standard error."""

import contextlib
import json
import logging
import math
import sys
import time
from collections.abc import Iterator
from typing import Any

import click

from crossedge.cli.common import Output
from crossedge.runtime import log, progress, setting
from crossedge.views import tables


def printable(text: str) -> str:
    """Users' text, with nothing in it that a terminal would act on."""
    return text if text.isprintable() else "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def print_grid(grid: tables.Grid) -> None:
    rows = [[printable(value) for value in row] for row in [grid.names, *grid.rows]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    click.echo(
        "\n".join(
            "  ".join(value.ljust(width) for value, width in zip(row, widths, strict=True)).rstrip() for row in rows
        )
    )
    if grid.omitted:
        click.echo(f"({grid.omitted:,} more; --json has them all)")


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {str(name): _finite(one) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(one) for one in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show(output: Output, as_json: bool) -> None:
    if output.data is None:
        return
    if as_json:
        click.echo(
            json.dumps(
                _finite(output.data), indent=2, default=lambda one: float(one) if hasattr(one, "as_tuple") else str(one)
            )
        )
    else:
        lines, grids = (
            tables.split(output.data, output.most)
            if isinstance(output.data, dict)
            else ({}, [tables.grid("", output.data, None)] if output.data else [])
        )
        for name, value in lines.items():
            click.echo(f"{name.ljust(max(map(len, lines)))}  {printable(value)}")
        for grid in grids:
            if grid.title:
                click.echo(f"\n{grid.title}:")
            print_grid(grid)
        if output.sentence:
            click.echo("\n" * bool(lines or grids) + printable(output.sentence))
    if output.failed:
        raise click.exceptions.Exit(1)


class _Status(logging.Handler):
    """Notes as lines of their own, and on a terminal one line of progress that is rewritten."""

    def __init__(self) -> None:
        super().__init__()
        self.due, self.drawn = time.monotonic() + 1, False

    def emit(self, record: logging.LogRecord) -> None:
        self.clear()
        click.echo(printable(record.getMessage()), err=True)

    def draw(self, stage: str, share: float) -> None:
        if share >= 1:
            self.clear()
        elif time.monotonic() > self.due:
            click.echo(f"\r\x1b[K{stage} [{'#' * int(30 * share):30}] {share:.0%}", err=True, nl=False)
            self.due, self.drawn = time.monotonic() + 0.1, True

    def clear(self) -> None:
        if self.drawn:
            click.echo("\r\x1b[K", err=True, nl=False)
            self.drawn = False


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
