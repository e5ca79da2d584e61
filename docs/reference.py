"""Write docs/cli.md and docs/api.md from the source: `make docs`."""

import dataclasses
import inspect
import re
from pathlib import Path

import click

import crossedge
from crossedge.analyses.base import find_question
from crossedge.cli import crossedge as cli
from crossedge.options import Common
from crossedge.storage.reading.options import Reading

NOTICE = "<!-- Written by docs/reference.py; run `make docs` after changing the source. -->"
INTRODUCTION = """## On arrays and frames

Data is a NumPy array, whose columns are named x0, x1, …, or a pandas, Polars or Arrow table, or a dict of columns.
Labels are an array, or the name of one of the frame's columns. Bad input raises `crossedge.InputError`, and all of
crossedge's errors are a `CrossedgeError`.

Every analysis takes these options as `**common`. `where` and `refit` are for stored datasets.
"""
PUBLIC = [getattr(crossedge, name) for name in crossedge.__all__]
FUNCTIONS = [one.__name__ for one in PUBLIC if inspect.isfunction(one)]
RESULTS = sorted(filter(dataclasses.is_dataclass, PUBLIC), key=lambda kind: len(kind.__mro__))


def option_table(options, context):
    records = [option.get_help_record(context) for option in options if isinstance(option, click.Option)]
    rows = [f"| `{names.replace('|', '/')}` | {text.split('  [')[0].replace('|', '/')} |" for names, text in records]
    return ["| option | meaning |", "| --- | --- |", *rows, ""] if rows else []


def cli_page():
    context = click.Context(cli, info_name="crossedge")
    for command in cli.commands.values():
        command.get_params(context)  # which loads its declared options

    def shared(*names):
        sets = [{option.name for option in cli.commands[name].params} for name in names]
        return [
            option
            for option in cli.commands[names[0]].params
            if option.name != "source" and all(option.name in one for one in sets)
        ]

    every = shared("list")
    groups = {
        "every command": every,
        "analyses": [option for option in shared("tree", "report") if option.name not in {one.name for one in every}],
        "reading files": [
            option
            for option in shared("import", "relabel")
            if option.name not in {"name", *(one.name for one in every)}
        ],
    }
    lines = ["# Command line", "", NOTICE, "", inspect.cleandoc(cli.help).split("\n\n")[1], ""]
    lines += [
        "Results go to standard output, and notes to standard error."
        " The exit status is 1 for bad input, 2 for bad usage and 130 after Ctrl-C.",
        "",
    ]
    for title, options in groups.items():
        lines += [f"## Options of {title}", "", *option_table(options, context)]
    for name, command in cli.commands.items():
        own = {option.name for option in command.params}
        taken = {title: options for title, options in groups.items() if own >= {option.name for option in options}}
        common = {option.name for options in taken.values() for option in options}
        usage = " ".join(command.collect_usage_pieces(click.Context(command))[1:])
        text = inspect.cleandoc(command.help).replace("\b\n", "").replace("\n  crossedge", "\n    crossedge")
        lines += [f"## `{f'{name} {usage}'.strip()}`", "", text, ""]
        lines += option_table([option for option in command.params if option.name not in common], context)
        lines += [f"It takes the options of {title} too.\n" for title in taken if title != "every command"]
    return "\n".join(lines)


def signature(function):
    parameters = [
        one.replace(annotation=one.empty)
        for one in inspect.signature(function).parameters.values()
        if one.name != "self"
    ]
    return f"{function.__name__}{inspect.Signature(parameters)}"


def prose(thing):
    return re.sub(
        r"^>>>(?s:.*)", lambda found: f"```python\n{found[0]}\n```", inspect.getdoc(thing), flags=re.MULTILINE
    )


def methods(kind):
    lines = []
    for name, member in vars(kind).items():
        function = getattr(member, "fget", member)
        if (name[0] != "_" or name == "__getitem__") and inspect.isfunction(function) and function.__doc__:
            text = " ".join(function.__doc__.split(">>>")[0].split())
            lines.append(f"- `{signature(function) if function is member else name}` {text}")
    return lines


def option_list(declaration, names):
    """The options of a dataclass that are among `names`."""
    fields = [one for one in dataclasses.fields(declaration) if one.name in names]
    defaults = [f" By default, {one.metadata['shown']}." if "shown" in one.metadata else "" for one in fields]
    return [f"- `{one.name}`: {one.metadata['help']}{default}" for one, default in zip(fields, defaults, strict=True)]


def api_page():
    lines = [
        "# Python API",
        "",
        NOTICE,
        "",
        INTRODUCTION,
        *option_list(Common, crossedge.StoredOptions.__annotations__),
        "",
    ]
    for name in FUNCTIONS:
        lines += [f"### `{signature(function := getattr(crossedge, name))}`", "", prose(function), ""]
        if name not in ("emst", "report"):
            question = find_question(function.__module__.rpartition(".")[2])
            keywords = [
                one.name for one in inspect.signature(function).parameters.values() if one.kind == one.KEYWORD_ONLY
            ]
            lines += [*option_list(question, keywords), "", f"Returns `{question.result.__name__}`.", ""]
    lines += ["### `MinimumErrorRepresentation`", "", prose(crossedge.MinimumErrorRepresentation), ""]
    lines += ["## On stored datasets", "", f"`crossedge.{signature(crossedge.open)}` {prose(crossedge.open)}", ""]
    for kind in crossedge.Database, crossedge.Dataset:
        lines += [f"### `{kind.__name__}`", "", prose(kind).split("\n\n")[0], "", *methods(kind), ""]
    lines += [
        "### Reading files",
        "",
        prose(Reading),
        "",
        *option_list(Reading, Reading.__annotations__),
        "",
        "## Results",
        "",
    ]
    for kind in RESULTS:
        fields = re.findall(
            r"^    (\w+): (?!.*(?:compare=False|ClassVar)).*?(?:#: (.*))?$", inspect.getsource(kind), flags=re.M
        )
        lines += [f"### `{kind.__name__}`", "", prose(kind), ""]
        lines += [*(f"- `{name}`{text and ': ' + text}" for name, text in fields), *methods(kind), ""]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).replace("`__getitem__(source)`", "`db[source]`")


PAGES = {"cli.md": cli_page, "api.md": api_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page(), encoding="utf-8")
