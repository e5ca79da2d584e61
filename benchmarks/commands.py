"""Every command and function on a small and a large mixed table. Those that manage data stand beside plain DuckDB."""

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
from common import header, race, row, timed

import crossedge

COMMAND = str(Path(sys.executable).with_name("crossedge"))


def table(rows, seed):
    """Twelve correlated numbers, some skewed, rounded or missing; text of 4, 12 and 60 levels; labels; a parameter."""
    rng = np.random.default_rng(seed)
    y, theta = rng.integers(3, size=rows), rng.integers(3, size=rows) / 2
    latent = (
        rng.standard_t(6, (rows, 7)) + np.outer(y, [1, 0.5, 0, 0, 0, 0, 0]) + np.outer(theta, [0, 0, 1, 0, 0, 0, 0])
    )
    X = latent @ np.random.default_rng(99).normal(size=(7, 12)) + 0.3 * rng.normal(size=(rows, 12))
    X[:, :3], X[:, 3:5] = np.exp(X[:, :3] / 4), X[:, 3:5].round()
    X[rng.random(rows) < 0.05, 11] = np.nan
    text = {
        f"xc{levels}": np.char.add(
            "kind ", (levels / (1 + np.exp(latent[:, at] + rng.normal(size=rows)))).astype(int).astype(str)
        )
        for at, levels in enumerate((4, 12, 60))
    }
    return (
        pd.DataFrame(X.round(5))
        .add_prefix("x")
        .assign(**text, y=np.array(list("abc"))[y], half=np.array(list("ab"))[y % 2], theta=theta)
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


def analyses(frame, batch):
    """For each: the function's time on the frame, the command's on the stored table, and the command's again."""
    only = {"features": "x*"}
    run("import a.csv")
    run("import b.csv")
    shutil.copy2("crossedge.duckdb", "imported.duckdb")
    for words, function in {
        "tree a": lambda: crossedge.tree(frame, **only),
        "compare a --by half --test original": lambda: crossedge.compare(frame, by="half", test="original", **only),
        "compare a --by half": lambda: crossedge.compare(frame, by="half", **only),
        "compare a b": lambda: crossedge.compare(frame, batch, **only),
        "changes a": lambda: crossedge.changes(frame, **only),
        "shift a b --label y": lambda: crossedge.shift(frame, "y", batch, **only),
        "duplicates a": lambda: crossedge.duplicates(frame, **only),
        "bayes a --label y": lambda: crossedge.bayes_error(frame, "y", **only),
        "suspects a --label y": lambda: crossedge.suspects(frame, "y", **only),
        "mi a --x x0,xc60 --y x5": lambda: crossedge.mutual_information(frame[["x0", "xc60"]], frame["x5"]),
        "copula a --features x0,x1": lambda: crossedge.copula_dependence(frame[["x0", "x1"]]),
        "dependence a": lambda: crossedge.dependence(frame, **only),
        "dependence a --target y": lambda: crossedge.dependence(frame, target="y", **only),
        "fisher a --parameters theta": lambda: crossedge.fisher(frame, "theta", **only),
        "graph a --label y": lambda: crossedge.graph(frame, "y", **only),
        "represent a --label y": lambda: crossedge.represent(frame, "y", **only),
        "represent a --label y --family subset": lambda: crossedge.represent(frame, "y", family="subset", **only),
        "report a --label y": lambda: crossedge.report(frame, "y", "r.html", **only),
    }.items():
        shutil.copy2("imported.duckdb", "crossedge.duckdb")
        command = functools.partial(run, words + " --features x*" * (words.split()[0] not in ("mi", "copula")))
        yield words, race(function)[0], timed(command)[0], timed(command)[0]


def upkeep():
    """For each: plain DuckDB's time for the bare job, the stored API's, and the command's."""
    db = crossedge.open()
    data, total = db["a"], " + ".join(f"x{at}" for at in range(12))
    data.represent("y", features="x*")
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
        yield words, least, seconds, afresh(functools.partial(run, words))


def measure(rows):
    frame, batch = table(rows, 0), table(rows // 10, 1)
    frame.to_csv("a.csv", index=False)
    batch.to_csv("b.csv", index=False)
    Path("crossedge.duckdb").unlink(missing_ok=True)
    return list(analyses(frame, batch)), list(upkeep())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        small, large = measure(1000), measure(100_000)
    for part, names in enumerate([("Python", "command", "again"), ("plain DuckDB", "Python", "command")]):
        header("seconds", f"1,000 rows: {names[0]}", *names[1:], f"100,000 rows: {names[0]}", *names[1:])
        for (words, *few), (_, *many) in zip(small[part], large[part], strict=True):
            row(f"`{words}`", *(f"{one:.2g}" if one < 10 else f"{one:.0f}" for one in few + many))
