"""Each option is declared once, and the functions, the methods and the commands all follow the declaration."""

import ast
import dataclasses
import graphlib
import inspect
import re
from importlib import import_module
from pathlib import Path
from typing import get_type_hints

import click
import grimp
import numpy as np
import pytest

import crossedge
from crossedge.analyses.base import find_question
from crossedge.cli import crossedge as cli
from crossedge.options import Common
from crossedge.storage.reading.options import Reading, ReadingOptions

FUNCTIONS = [
    getattr(crossedge, name) for name in crossedge.__all__ if name.islower() and name not in ("emst", "report")
]
COMMON = {field.name for field in dataclasses.fields(Common)}


def test_the_typed_sets_are_the_declared_options():
    assert get_type_hints(crossedge.StoredOptions).keys() == COMMON
    assert get_type_hints(ReadingOptions) == get_type_hints(Reading)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda one: one.__name__)
def test_functions_methods_and_commands_take_the_declared_options(function):
    question = find_question(function.__module__.rpartition(".")[2])
    own = {field.name: field.default for field in dataclasses.fields(question) if field.name not in COMMON}
    method = inspect.signature(getattr(crossedge.Dataset, function.__name__)).parameters
    plain = inspect.signature(function).parameters
    assert own.keys() <= method.keys() and own.keys() - {"label"} <= plain.keys()
    for parameter in *method.values(), *plain.values():
        assert parameter.name == "self" or parameter.annotation is not parameter.empty
        assert parameter.kind != parameter.KEYWORD_ONLY or parameter.default == own.get(
            parameter.name, parameter.default
        )
    command = cli.commands[question.analysis]
    assert {*own, *COMMON} <= {one.name for one in command.get_params(click.Context(command))}


@pytest.mark.parametrize(
    ("options", "in_python", "flags", "on_the_command_line"),
    [
        ({"k": 0}, "`k` is 0", "--k 0", "--k is 0"),
        ({"test": "max"}, "`test='generalized'`", "--test max", "--test generalized"),
        ({"exclude": "*"}, "`features`", "--exclude *", "--features"),
        ({"sample": 2}, "`sample` is 2", "--sample 2", "--sample is 2"),
    ],
)
def test_errors_name_options_as_the_caller_writes_them(db, run, options, in_python, flags, on_the_command_line, rng):
    frame = {"x": rng.normal(size=30), "g": list("abc") * 10}
    for ask in db.add("d", frame).compare, lambda **given: crossedge.compare(frame, **given):
        with pytest.raises(crossedge.InputError, match=re.escape(in_python)):
            ask(by="g", **options)
    assert on_the_command_line in run("compare", "d", "--by", "g", *flags.split(), fails=True)


def test_every_annotation_can_be_read():
    """`help`, `inspect` and cloudpickle evaluate them, and fail on a name that only the type checker imports."""
    for name in sorted(grimp.build_graph("crossedge", cache_dir=None).modules):
        if "migrations" not in name and "__main__" not in name:
            own = [one for one in vars(import_module(name)).values() if getattr(one, "__module__", None) == name]
            members = [member for one in own if inspect.isclass(one) for member in vars(one).values()]
            for one in filter(lambda one: inspect.isfunction(one) or inspect.isclass(one), own + members):
                assert isinstance(inspect.get_annotations(one), dict)


def test_no_message_of_the_library_spells_a_flag():
    root = Path(__file__).parents[1]
    for path in *root.glob("engine/**/*.py"), *root.glob("storage/**/*.py"):
        texts = [node.value for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.Constant)]
        assert path.name in ("errors.py", "suspects.py", "options.py") or not re.search(r"--[a-z]", str(texts)), path


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"sed": 1}, "did you mean 'seed'"), ({"k": 1.5}, "whole number"), ({"scale": "robst"}, "did you mean 'robust'")],
)
def test_a_wrong_option_is_named(options, cause):
    with pytest.raises(crossedge.InputError, match=cause):
        crossedge.tree(np.eye(4), **options)


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions, and those for type checkers, count too."""
    graph = grimp.build_graph("crossedge", cache_dir=None)
    assert "crossedge.storage.store" in graph.modules
    graphlib.TopologicalSorter(
        {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    ).prepare()
