import doctest
import inspect
import math
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import crossedge
from crossedge import errors, spelling

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), flags=re.DOTALL)


@pytest.fixture
def examples(run, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")


def test_the_references_are_current():
    for name, page in runpy.run_path(str(ROOT / "docs" / "reference.py"))["PAGES"].items():
        assert page() == (ROOT / "docs" / name).read_text(encoding="utf-8"), "run `make docs`"


def public_callables():
    """Every public function, and every public method of a dataset."""
    functions = [one for name in [*crossedge.__all__, "open"] if inspect.isfunction(one := getattr(crossedge, name))]
    return functions + [
        one for name, one in vars(crossedge.Dataset).items() if inspect.isfunction(one) and name[0] != "_"
    ]


def run_examples(thing, **names):
    (found,) = doctest.DocTestFinder(recurse=False).find(thing, extraglobs=names)
    outcome = doctest.DocTestRunner().run(found)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize("function", public_callables(), ids=lambda one: one.__qualname__)
def test_each_public_function_has_an_example_that_works(function, examples):
    is_method = "." in function.__qualname__
    run_examples(function, wdbc=crossedge.open()["examples/wdbc.csv"] if is_method else None)


def test_the_other_examples_work():
    for function in errors.option, spelling.plain_text:
        run_examples(function)


def words_and_numbers(sentence):
    """P-values, divergences and errors come from float32 products, whose last digit may depend on the processor."""
    pattern = r"\b\d(?:\.\d+)?e-\d+|\b[01]\.\d{3}\b|\b\d+\.\d%"
    numbers = [
        math.log10(float(one)) / 100 if "e" in one else float(one[:-1]) / 100 if "%" in one else float(one)
        for one in re.findall(pattern, sentence)
    ]
    return re.sub(pattern, "#", sentence), numbers


@pytest.mark.parametrize("page", ["docs/tutorial.md", "README.md"])
def test_commands_print_what_the_page_says(page, run, examples, tmp_path):
    sessions = re.findall(r"^\$ crossedge (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console")), flags=re.MULTILINE)
    assert sessions
    for command, shown in sessions:
        words = shlex.split(command)
        printed = run(*words[: words.index(">") if ">" in words else None], text=True)
        if ">" in words:
            (tmp_path / words[-1]).write_text(printed)
        else:
            (text, numbers), (expected, its_numbers) = map(words_and_numbers, (printed.splitlines()[-1], shown.strip()))
            assert text == expected and numbers == pytest.approx(its_numbers, abs=0.0021), printed
    for code in blocks(page, "python"):
        exec(code, {})


def test_the_sql_cookbook(run, examples):
    engine = run("compare", "examples/wdbc.csv", "--by", "diagnosis", "--scale", "none")["cross_edges"]
    run("mi", "wdbc", "--x", "mean_radius", "--y", "mean_area", "--permutations", 2)
    run("dependence", "wdbc", "--features", "mean_*", "--permutations", 1)
    answers = [run("sql", query) for query in blocks("docs/sql.md", "sql")]
    assert all(answers) and answers[0] == answers[1] == [{"cross_edges": engine}]


def test_the_wheel_holds_one_package_and_runs(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "__pycache__", "*.egg-info")
    )
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = {name for name in wheel.namelist() if ".dist-info" not in name}
    folders = {"engine": "crossedge", **{name: f"crossedge/{name}" for name in ("cli", "migrations", "storage")}}
    assert packed == {
        f"{package}/{path.relative_to(source / folder).as_posix()}"
        for folder, package in folders.items()
        for path in (source / folder).rglob("*.*")
    }
    code = "import crossedge; print(crossedge.__file__, crossedge.open().add('d', [[1], [2]]).rows)"
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path / "site", capture_output=True, text=True).stdout
    assert printed == f"{tmp_path / 'site' / 'crossedge' / '__init__.py'} 2\n"
