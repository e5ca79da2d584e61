"""Write docs/cli.md and docs/api.md from the source: `make docs`."""

import dataclasses
import inspect
import re
from pathlib import Path

import click

import crossedge
from crossedge import analyses, arrays, results
from crossedge.cli import crossedge as cli

NOTICE = "<!-- Written by docs/reference.py; run `make docs` after changing the source. -->"
ANALYSIS_OF = {"bayes_error": "bayes", "mutual_information": "mi", "copula_dependence": "copula"}


def option_table(options, context):
    records = [option.get_help_record(context) for option in options if isinstance(option, click.Option)]
    rows = [f"| `{names.replace('|', '/')}` | {text.split('  [')[0]} |" for names, text in records]
    return ["| option | meaning |", "| --- | --- |", *rows, ""] if rows else []


def cli_page():
    context = click.Context(cli, info_name="crossedge")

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
    text = re.sub(r"^([\w, ]+): ", r"- `\1`: ", inspect.getdoc(thing) or "", flags=re.MULTILINE)
    return re.sub(r"^>>>(?s:.*)", lambda found: f"```python\n{found[0]}\n```", text, flags=re.MULTILINE)


def methods(kind):
    members = [
        getattr(one, "fget", one)
        for name, one in vars(kind).items()
        if not name.startswith("_") or name == "__getitem__"
    ]
    return [
        f"- `{signature(one)}` {' '.join((one.__doc__ or '').split())}".strip()
        for one in members
        if inspect.isfunction(one)
    ]


def api_page():
    lines = ["# Python API", "", NOTICE, "", "## On arrays and frames", "", arrays.__doc__.split("\n\n", 1)[1]]
    lines += [
        "All analyses take `features`, `exclude`, `scale`, `metric`, `representation`, `sample`, `seed`,"
        " `threads`, `scheduler` and `force`; see the [command line](cli.md). Bad input raises"
        " `crossedge.InputError`, and all of crossedge's errors are a `CrossedgeError`.",
        "",
    ]
    for name in crossedge.__all__:
        if inspect.isfunction(function := getattr(crossedge, name)):
            lines += [f"### `{signature(function)}`", "", prose(function), ""]
            if (analysis := ANALYSIS_OF.get(name, name)) in analyses.ANALYSES:
                inner = analyses.load(analysis)
                defaults = [
                    f"{one.name}={one.default!r}"
                    for one in inspect.signature(inner).parameters.values()
                    if one.default not in (one.empty, None, (), "(table)")
                ]
                lines += [
                    prose(inner).split("\n\n", 1)[1],
                    "",
                    f"Defaults: `{', '.join(defaults)}`. " * bool(defaults)
                    + f"Returns `{analyses.ANALYSES[analysis].result}`.",
                    "",
                ]
    lines += ["### `MinimumErrorRepresentation`", "", prose(crossedge.MinimumErrorRepresentation), ""]
    lines += ["## On stored datasets", "", f"`crossedge.{signature(crossedge.open)}` {prose(crossedge.open)}", ""]
    for kind in crossedge.Database, crossedge.Dataset:
        lines += [f"### `{kind.__name__}`", "", prose(kind), "", *methods(kind), ""]
    lines += ["## Results", ""]
    for kind in vars(results).values():
        if dataclasses.is_dataclass(kind) and kind is not results.Sketch:
            fields = re.findall(
                r"^    (\w+): (?!.*compare=False).*?(?:#: (.*))?$", inspect.getsource(kind), flags=re.MULTILINE
            )
            own = [line for line in methods(kind) if kind is results.Result or not line.startswith("- `summary")]
            lines += [
                f"### `{kind.__name__}`",
                "",
                prose(kind),
                "",
                *(f"- `{name}`{text and ': ' + text}" for name, text in fields),
                *own,
                "",
            ]
    return re.sub(r"- `(edges|lengths|rows)\(\)`", r"- `\1`", "\n".join(lines)).replace(
        "`__getitem__(source)`", "`db[source]`"
    )


PAGES = {"cli.md": cli_page, "api.md": api_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page(), encoding="utf-8")
