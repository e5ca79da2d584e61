import csv
import io
import re
import subprocess
import sys

import duckdb
import igraph
import numpy as np
import pandas as pd
import pytest
from conftest import WDBC
from sklearn.datasets import load_digits

import crossedge
from crossedge import runtime
from crossedge.cli import terminal


def test_the_main_job(run):
    found = run("compare", WDBC, "--by", "diagnosis", "--scale", "none")
    assert (found["cross_edges"], round(found["statistic"], 6), found["work"]) == (49, -19.016357, "built")
    assert run("bayes", "wdbc", "--label", "DIAGNOSIS", "--scale", "none", "--quick")["work"] == "reused"
    assert round(run("tree", "wdbc", "--scale", "none", "--categories", "drop")["total_length"], 4) == 19673.1132
    assert run("sql", "select count(*) as n from edges") == [{"n": 568}]
    assert [job["analysis"] for job in run("jobs")] == ["compare", "bayes", "tree"]
    assert run("compare", "wdbc", "--by", "diagnosis", text=True).splitlines()[-1].startswith("The groups differ")
    assert run("show", "wdbc")["rows"] == run("drop", "wdbc")["rows"] == 569
    assert run("list") == run("sql", "from edges") == []


def test_a_stored_answer_loads_nothing_heavy(run, tmp_path):
    words = ["compare", str(WDBC), "--by", "diagnosis", "--details"]
    run(*words)
    code = (
        f"import sys; from crossedge.cli import crossedge; crossedge({words}, standalone_mode=False);"
        " print(*sys.modules)"
    )
    loaded = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    assert "reused" in loaded and not loaded & {
        "numba",
        "scipy",
        "pandas",
        "pyarrow",
        "alembic",
        "igraph",
        "sklearn",
        "sqlalchemy",
    }


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--by", "one"], "one class"),
        (["--by", "grup"], "did you mean 'group'"),
        (["--by", "group", "--where", "row_id < 3"], "3 usable rows"),
        (["--by", "group", "--features", "wild"], "infinite in row 6"),
        (["--by", "x", "--features", "one"], "distinct values"),
        (["--by", "group", "--where", "nope > 1"], "nope"),
        (["--by", "group", "--features", "group"], "is the label"),
        ([], "--by"),
    ],
)
def test_bad_questions_change_nothing(run, words, cause, tmp_path, rng):
    frame = pd.DataFrame(
        {"x": rng.normal(size=20), "wild": np.where(np.arange(20) == 5, np.inf, 1), "one": 1, "group": ["a", "b"] * 10}
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    words = [*words, "--exclude", "wild"] if "--features" not in words else words
    assert cause in run("compare", "t.csv", *words, fails=True) and run("list") == []
    run("import", "t.csv")
    before = (tmp_path / "test.duckdb").read_bytes()
    assert cause in run("compare", "t", *words, fails=True) and (tmp_path / "test.duckdb").read_bytes() == before


def test_the_help_lists_every_command_once_under_a_question(run):
    from crossedge.cli import SECTIONS, crossedge as cli

    assert sorted(name for names in SECTIONS.values() for name in names) == sorted(cli.commands)
    assert "Which columns depend on which?\n  dependence  Find" in run("--help", text=True)


def test_internals_are_printed_on_request(run):
    plain, detailed = (run("compare", WDBC, "--by", "diagnosis", *more, text=True) for more in ([], ["--details"]))
    assert "cross edges" in detailed and "cross edges" not in plain and "worst_radius" in plain.split("The groups")[0]
    assert plain.splitlines()[-1] == detailed.splitlines()[-1]
    assert run("tree", "wdbc", text=True).count("\n") == 1


def test_tables_that_share_no_column_are_told_so(run, write):
    files = write("a.csv", "x,y\n1,2.5\n3,1.5\n7,2\n"), write("b.csv", "u,v\n1,2.5\n3,1.5\n8,1\n")
    assert "share no usable column: 'x' is only in a and 'u' is only in b" in run("compare", *files, fails=True)


def test_a_first_question_needs_no_pandas(tmp_path):
    words = ["report", WDBC, "--label", "diagnosis", "--features", "mean_r*,mean_t*", "--sample", "200"]
    command = [sys.executable, "-X", "importtime", "-m", "crossedge.cli", *words]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.endswith("Wrote report.html.\n") and "pandas.core" not in done.stderr


def test_a_usage_error_is_one_line():
    done = subprocess.run([sys.executable, "-m", "crossedge.cli", "bayes", "x"], capture_output=True, text=True)
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1 and "--label" in done.stderr


def test_users_sql_can_only_read_the_database(run, db, tmp_path):
    db.add("d", np.arange(20.0).reshape(10, 2))
    (tmp_path / "secret.csv").write_text("a\n1\n")
    before = sorted(tmp_path.iterdir()), (tmp_path / "test.duckdb").read_bytes()
    for query in (
        "DROP TABLE d",
        "SELECT 1; SELECT 2",
        "COPY d TO 'test.duckdb'",
        "FROM 'secret.csv'",
        "FROM read_text('secret.csv')",
        "ATTACH 'x.db'",
        "FROM enable_profiling(save_location = 'x.json')",
        "FROM query_table('secret.csv')",
        "SET threads = 1",
    ):
        assert run("sql", query, fails=True)
    for condition in (
        "true; DROP TABLE d",
        "true); DROP TABLE d; --",
        "(SELECT count(*) FROM 'secret.csv') > 0",
        "(FROM query('SELECT true'))",
    ):
        assert run("tree", "d", "--where", condition, fails=True) and run(
            "delete", "d", "--where", condition, fails=True
        )
        assert run("relabel", "d", "y", "--sql", condition, fails=True)
    assert (sorted(tmp_path.iterdir()), (tmp_path / "test.duckdb").read_bytes()) == before


@pytest.mark.parametrize("name", ["edges", "select", 'it\'s "x"; --', "_ce_trees", "test", "a.b %s :c"])
def test_any_name_works(db, name, rng):
    data = db.add(name, {name: rng.normal(size=30), "from": rng.normal(size=30), "a,b": ["x", "y'"] * 15})
    data.append({name: [0.5], "from": [1], "a,b": ["x"]})
    data.relabel("order", '"from" > 0')
    assert data.compare(by="a,b").features == [name, "from"] and data.compare(data).rows == 62
    assert (
        db.sql("SELECT count(*) AS n FROM edges WHERE tree_id = 1") == [{"n": 30}] and db.compact() and db.check()["ok"]
    )


def test_macros_equal_the_engine_in_any_client(db, rng, tmp_path):
    data = db.add(
        "d", {"a": rng.integers(9, size=300), "b": rng.integers(9, size=300), "y": rng.choice(list("pqr"), 300)}
    )
    found = data.graph(label="y", around=0)
    with duckdb.connect(tmp_path / "test.duckdb", read_only=True) as client:
        mixing = {
            (a, b): count
            for a, b, count in client.sql("FROM class_mixing(1, 'd', 'y') WHERE class_a <> class_b").fetchall()
        }
        assert mixing == pytest.approx({(one["a"], one["b"]): one["edges"] for one in found.class_edges})
        assert client.sql("FROM cross_edges(1, 'd', 'y')").fetchone()[0] == pytest.approx(sum(mixing.values()))
        assert {row for row, *_ in client.sql("FROM neighbours(1, 0)").fetchall()} | {0} == {
            one["row_id"] for one in found.neighbourhood
        }


def test_graph_on_a_line(run, db):
    db.add("d", {"x": [0.0, 1, 2.5, 10, 11.2], "name": ["a", None, "<c>", "d", "e"]})
    found = run("graph", "d", "--scale", "none", "--path", 1, 3, "--cut", 2, "--export", "g.graphml")
    assert [(one["row_id"], one["distance"]) for one in found["path"]] == [(1, 0), (2, 1.5), (3, 9)]
    assert [one["rows"] for one in found["components"]] == [3, 2] and found["degrees"] == [
        {"degree": 1, "rows": 2},
        {"degree": 2, "rows": 3},
    ]
    assert igraph.Graph.Read_GraphML("g.graphml").vs["name"] == ["a", "", "<c>", "d", "e"]
    for path, read in ("e.csv", pd.read_csv), ("e.parquet", pd.read_parquet):
        run("tree", "d", "--scale", "none", "--export", path)
        assert read(path).iloc[-1].tolist() == [2, 3, 7.5]


def test_suspects_are_the_flipped_rows(rng):
    X, y = load_digits(return_X_y=True)
    flipped = rng.choice(len(y), 90, replace=False)
    wrong = y.copy()
    wrong[flipped] = (y[flipped] + rng.integers(1, 10, 90)) % 10
    found = crossedge.suspects(X, wrong, top=90).suspects
    assert np.mean([one["row_id"] in flipped and one["likelier"] == str(y[one["row_id"]]) for one in found]) >= 0.8


def test_regions_say_where_samples_differ(rng):
    a, b = rng.random((2000, 3)), rng.random((2000, 3))
    assert crossedge.suspects(a, other=b).regions == []
    b[:400, :2] = 0.8 + 0.1 * b[:400, :2]
    region = crossedge.suspects(a, other=b).regions[0]
    assert region["group"] == "b" and region["ranges"]["x0"] == pytest.approx([0.8, 0.9], abs=0.05)


def test_text_stays_text(run, db, tmp_path, rng):
    labels = ["<script>alert(1)</script>", "=1+1 $\\x$"] * 30
    data = db.add("<i>", {"<script>": rng.normal([0, 2] * 30), "b": rng.normal(size=60), "<b>y": labels})
    run("report", "<i>", "--label", "<b>y", "-o", "r.html")
    for page in (tmp_path / "r.html").read_text(), data.suspects("<b>y")._repr_html_():
        assert "&lt;script&gt;" in page and not re.search("<script|<i>|<b>|https?:", page)
    assert (tmp_path / "r.html").read_text().count("<img") == 5
    run("transform", "<i>", "--representation", "<i>_linear", "--keep", "<b>y", "-o", "z.csv")
    for text in (
        run("sql", 'SELECT -1, "<b>y" FROM "<i>"', "--format", "csv", text=True),
        (tmp_path / "z.csv").read_text(),
    ):
        assert list(csv.reader(io.StringIO(text)))[2][-1] == "'=1+1 $\\x$"


@pytest.mark.parametrize(
    ("words", "label"),
    [
        ("tree", "edge length"),
        ("compare --by y", "divergence"),
        ("bayes --label y --quick", "overlap"),
        ("mi --x a --y b --permutations 2", "HP mutual information"),
        ("copula --simulations 5", "HP mutual information"),
        ("dependence --target y", "HP mutual information with y"),
        ("suspects --label y", "score"),
        ("fisher --parameters y", "squared step measured"),
        ("shift d --label y --source-error 0.1", "divergence between the domains"),
    ],
)
def test_every_analysis_prints_and_plots(run, db, words, label, tmp_path, rng):
    db.add("d", {"a": rng.normal(size=90), "b": rng.normal(size=90), "y": np.arange(90) % 3})
    name, *options = words.split()
    assert run(name, "d", *options, "--plot", "p.svg", text=True).endswith(".\n")
    assert f"<!-- {label}" in (tmp_path / "p.svg").read_text() and run(name, "d", *options)["work"] == "reused"


def test_components_are_the_clusters(run, db, rng):
    sizes = [50, 30, 20]
    db.add("d", rng.random((100, 2)) + 10 * np.repeat(range(3), sizes)[:, None])
    found = run("graph", "d", "--components", 3)
    assert found["components"] == [
        {"row_id": first, "rows": rows} for first, rows in zip([0, 50, 80], sizes, strict=True)
    ]
    assert [run("graph", "d", "--components", count)["component_count"] for count in (1, 7, 500)] == [1, 7, 100]
    assert "not both" in run("graph", "d", "--components", 2, "--cut", 1, fails=True)


def test_tables_line_up_and_keep_their_text(run, db):
    db.add("d", {"name": ["東京", "007", "\x1b[31m"], "n": ["1e3", "2.50", ""]})
    lines = run("sql", "SELECT name, n FROM d", text=True).splitlines()
    assert lines[2:] == ["東京      1e3", "007       2.50", "\\x1b[31m"]


def test_progress_shows_on_a_terminal_and_is_cleared(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with terminal.reporting():
        runtime.report("Too soon", 0.1)
        runtime.log.handlers[-1].due = 0
        runtime.report("Counting", 0.25)
    shown = capsys.readouterr().err
    assert "Counting" in shown and "25%" in shown and "Too soon" not in shown and not shown.split("\r")[-2].strip()
