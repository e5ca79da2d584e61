"""Every command and function on a small and a large table, beside a baseline: the trees that it needs, plus I/O."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
from common import best, header, race, row, timed

import crossedge

COMMAND = str(Path(sys.executable).with_name("crossedge"))


def table(rows, seed):
    """Twelve correlated, skewed and rounded columns, three classes, and a parameter."""
    rng = np.random.default_rng(seed)
    y, theta = rng.integers(3, size=rows), rng.integers(3, size=rows) / 2
    latent = (
        rng.standard_t(6, (rows, 7)) + np.outer(y, [1, 0.5, 0, 0, 0, 0, 0]) + np.outer(theta, [0, 0, 1, 0, 0, 0, 0])
    )
    X = latent @ np.random.default_rng(99).normal(size=(7, 12)) + 0.3 * rng.normal(size=(rows, 12))
    X[:, :3], X[:, 3:5] = np.exp(X[:, :3] / 4), X[:, 3:5].round()
    return (
        pd.DataFrame(X.round(5))
        .add_prefix("x")
        .assign(y=np.array(list("abc"))[y], half=np.array(list("ab"))[y % 2], theta=theta)
    )


def run(words):
    subprocess.run([COMMAND, *words.split()], check=True, capture_output=True)


def afresh(function):
    """The time of a function on the database as it was saved."""
    shutil.copy2("before.duckdb", "crossedge.duckdb")
    return timed(function)[0]


def plain(statement):
    """The time to open a copy of that database, run SQL that does the bare job, and close it."""
    shutil.copy("before.duckdb", "plain.duckdb")
    Path("copy.duckdb").unlink(missing_ok=True)

    def execute():
        with duckdb.connect("plain.duckdb") as connection:
            connection.execute(statement).fetchall()

    return timed(execute)[0]


def measure(rows):
    frame, batch = table(rows, 0), table(rows // 10, 1)
    frame.to_csv("a.csv", index=False)
    batch.to_csv("b.csv", index=False)
    X, only = frame.iloc[:, :12].to_numpy(), {"features": "x*"}
    X = (X - X.mean(axis=0)) / X.std(axis=0)

    reading = best(lambda: pa.Table.from_pandas(frame, nthreads=1))
    one = race(lambda: crossedge.emst(X))[0]
    cases = [
        ("tree a", lambda: crossedge.tree(frame, **only), one),
        (
            "compare a --by half --test original",
            lambda: crossedge.compare(frame, by="half", test="original", **only),
            one,
        ),
        ("duplicates a", lambda: crossedge.duplicates(frame, **only), one),
        ("bayes a --label y --quick", lambda: crossedge.bayes_error(frame, "y", quick=True, **only), one),
        ("suspects a --label y", lambda: crossedge.suspects(frame, "y", **only), None),
        ("graph a --label y", lambda: crossedge.graph(frame, "y", **only), one),
        ("mi a --x x0,x1 --y x5", lambda: crossedge.mutual_information(X[:, :2], X[:, 5]), None),
        ("copula a --features x0,x1", lambda: crossedge.copula_dependence(X[:, :2]), None),
        ("dependence a", lambda: crossedge.dependence(frame, **only), None),
        ("compare a --by half", lambda: crossedge.compare(frame, by="half", **only), None),
        ("compare a b", lambda: crossedge.compare(frame, batch, **only), None),
        ("compare a --by y", lambda: crossedge.compare(frame, by="y", **only), None),
        ("fisher a --parameters theta", lambda: crossedge.fisher(frame, "theta", **only), None),
        ("bayes a --label y", lambda: crossedge.bayes_error(frame, "y", **only), None),
        ("represent a --label y", lambda: crossedge.represent(frame, "y", **only), None),
        (
            "represent a --label y --family subset",
            lambda: crossedge.represent(frame, "y", family="subset", **only),
            None,
        ),
        ("shift a b --label y", lambda: crossedge.shift(frame, "y", batch, **only), None),
        ("report a --label y", lambda: crossedge.report(frame, "y", "r.html", **only), None),
    ]
    Path("crossedge.duckdb").unlink(missing_ok=True)
    header(f"{rows:,} rows × 12", "baseline (s)", "Python (s)", "ratio", "command, first time (s)", "again (s)")
    run("import a.csv")
    run("import b.csv")
    shutil.copy2("crossedge.duckdb", "imported.duckdb")
    for words, function, baseline in cases:
        shutil.copy2("imported.duckdb", "crossedge.duckdb")
        command = functools.partial(run, words + " --features x*" * (words.split()[0] not in ("mi", "copula")))
        seconds = race(function)[0]
        baseline = baseline and baseline + reading * (1 + (" a b" in words))
        row(
            words, baseline or "", seconds, seconds / baseline if baseline else "", timed(command)[0], timed(command)[0]
        )
    db = crossedge.open()
    data, total = db["a"], " + ".join(frame.columns[:12])
    header(f"{rows:,} rows × 12", "plain DuckDB (s)", "Python (s)", "ratio", "command (s)")
    for words, function, baseline in [
        (
            "import a.csv --name c --replace",
            lambda: db.add("c", "a.csv", replace=True),
            "CREATE TABLE z AS FROM 'a.csv'",
        ),
        ("list", db.datasets, "FROM datasets"),
        ("show a", data.describe, "SELECT count(COLUMNS(*)) FROM a"),
        ("jobs", db.jobs, "FROM jobs"),
        ("sql select(1)", lambda: db.sql("select 1"), "SELECT 1"),
        (
            "transform a --representation a_linear -o z.parquet",
            lambda: data.transform("a_linear", output="z.parquet"),
            f"COPY (SELECT row_id, {total} AS a, {total} + 1 AS b FROM a) TO 'z.parquet'",
        ),
        ("check", db.check, "SELECT sum(hash(*COLUMNS(*))) FROM a"),
        ("append a b.csv", lambda: data.append("b.csv"), "INSERT INTO a BY NAME FROM 'b.csv'"),
        (
            "delete a --where random()<0.01",
            lambda: data.delete("random() < 0.01"),
            "DELETE FROM a WHERE random() < 0.01",
        ),
        (
            "relabel a z --sql x0>1",
            lambda: data.relabel("z", "x0 > 1"),
            "CREATE OR REPLACE TABLE a AS SELECT *, x0 > 1 AS w FROM a",
        ),
        ("compact", db.compact, "ATTACH 'copy.duckdb'; COPY FROM DATABASE plain TO copy"),
        ("refresh b", db["b"].refresh, "FROM jobs"),
        ("drop c", lambda: db.drop("c"), "DROP TABLE c"),
    ]:
        shutil.copy2("crossedge.duckdb", "before.duckdb")
        least, seconds = min(plain(baseline) for _ in range(3)), min(afresh(function) for _ in range(3))
        if words == "check":  # it rebuilds the stored trees
            least += sum(race(lambda: crossedge.emst(X, k=stored["k"]))[0] for stored in db.sql("FROM trees"))
        row(words, least, seconds, seconds / least, afresh(functools.partial(run, words)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        shown, baseline = race(
            lambda: run("--help"), lambda: subprocess.run([sys.executable, "-c", "import click"], check=True), budget=4
        )
        print(f"--help takes {shown:.3f} s, {shown / baseline:.1f}× the import of click.")
        for size in 1000, 100_000:
            measure(size)
