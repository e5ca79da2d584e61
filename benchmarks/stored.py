"""What storing saves: updates, repeated questions, new labels, replicates, and import."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
from common import best, header, main, python, race, row, timed
from shapes import cloud

import crossedge

FOLDER = tempfile.TemporaryDirectory()
PATHS = (Path(FOLDER.name) / f"{number}.duckdb" for number in itertools.count())


def updates():
    """Every time includes its writes. A reopened database has nothing in memory, as in a new process."""
    header(
        "rows × columns",
        "1% is",
        "build (s)",
        "change (s)",
        "update (s)",
        "build ÷ update",
        "build ÷ both",
        "both, mean of the next 8 (s)",
        "update, reopened (s)",
    )
    sizes = (3000, 8), (3000, 128), (200_000, 8), (50_000, 128), (1_000_000, 3)
    cases = [*(("gaussian", *size) for size in sizes), ("clusters", 200_000, 8), ("surface", 1_000_000, 3)]
    for (kind, rows, columns), name in itertools.product(cases, ("appended", "deleted")):
        points = cloud(kind, rows + 11 * rows // 100, columns)
        times = [history(points[:rows], np.split(points[rows:], 11), name) for _ in range(5 if rows > 3000 else 1)]
        build, change, update, later, cold = np.min(times, axis=0).tolist()
        if rows > 3000:  # the small sizes only warm up
            ratios = (f"{build / seconds:.1f}×" for seconds in (update, change + update))
            row(f"{rows:,} × {columns}, {kind}", name, build, change, update, *ratios, later, cold)


def history(points, batches, name):
    data = crossedge.open(path := next(PATHS)).add("d", points)
    build, times = timed(data.tree)[0], []
    for at, batch in enumerate(batches):
        change = timed(lambda: data.append(batch) if name == "appended" else data.delete(f"row_id % 100 = {at}"))[0]
        if at > 8:
            data = crossedge.open(path)["d"]
        times.append([change, timed(data.tree)[0]])
    path.unlink()
    return build, *times[0], np.sum(times[1:9]) / 8, times[-1][1]


def many_appends():
    """A dataset with a history takes turns with a new one of the same rows."""
    points, paths = cloud("gaussian", 56_000, 8), [next(PATHS), next(PATHS)]
    aged = crossedge.open(paths[0]).add("d", points[:50_000])

    def step(data, start):
        return timed(lambda: (data.append(points[start : start + 50]), data.ask("tree")))[0]

    aged.ask("tree")
    for start in range(50_000, 55_000, 50):
        step(aged, start)
    fresh = crossedge.open(paths[1]).add("d", points[:55_000])
    fresh.ask("tree")
    times = np.median([[step(aged, start), step(fresh, start)] for start in range(55_000, 55_500, 50)], axis=0)
    header("55,000 × 8", "append 50 rows and update (s)", "file (MB)")
    for name, seconds, path in zip(("after 100 such appends", "imported at once"), times.tolist(), paths, strict=True):
        row(name, seconds, path.stat().st_size / 1e6)


def repeats():
    path, points, rng = next(PATHS), cloud("gaussian", 10**6, 3), np.random.default_rng(0)
    labels = {f"y{at}": rng.integers(2, size=10**6) for at in range(6)}
    data = crossedge.open(path).add("d", {f"x{at}": axis for at, axis in enumerate(points.T)} | labels)
    crossedge.open(next(PATHS)).add("d", points[:9000]).tree()
    build, names = timed(lambda: data.ask("tree", features="x*"))[0], iter(labels)
    label = best(lambda: data.compare(by=next(names), features="x*", test="original"))
    permutations = best(lambda: data.compare(by=next(names), features="x*", test="original", permutations=1000))
    asked = [
        str(Path(sys.executable).with_name("crossedge")),
        "compare",
        "d",
        "--by",
        "y0",
        "--test",
        "original",
        "--features",
        "x*",
        "--db",
        str(path),
    ]
    imports = [sys.executable, "-c", "import click, duckdb, sqlalchemy, numpy"]
    again, floor = race(
        *(lambda words=words: subprocess.run(words, check=True, capture_output=True) for words in (asked, imports)),
        budget=24,
    )
    header("on 1,000,000 stored rows × 3", "seconds", "compared with", "ratio")
    row("a repeated command", again, f"importing click, duckdb, sqlalchemy and numpy, {floor:.2f} s", again / floor)
    row("a new label, by `original`", label, f"the stored build, {build:.2f} s", label / build)
    row("a new label with 1,000 permutations", permutations, "the same", permutations / build)


def command(*words):
    """Its seconds, and its peak memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [Path(sys.executable).with_name("crossedge"), *map(str, words)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def large():
    """End to end through the command line, with a batch of 0.1%."""
    sizes, found = (200_000, 5_000_000, 10_000_000), {}  # the first only warms up
    for rows in sizes:
        table, batch, db = (Path(FOLDER.name) / f"{rows}{name}" for name in (".parquet", "b.parquet", ".duckdb"))
        python(f"""if True:  # in a process of its own, since a child's peak memory starts at its parent's
            import pandas as pd, shapes
            frame = pd.DataFrame(shapes.cloud("gaussian", {rows + rows // 1000}, 5)).add_prefix("x")
            frame["y"] = shapes.cloud("uniform", len(frame), 1, 1) < 0.5
            frame[:{rows}].to_parquet({str(table)!r}, index=False)
            frame[{rows}:].to_parquet({str(batch)!r}, index=False)""")
        test = "--test", "original"
        for name, words in {
            "import from Parquet": ("import", table, "--name", "d"),
            "first answer": ("compare", "d", "--by", "y", *test),
            "the same again": ("compare", "d", "--by", "y", *test),
            "compare the batch with the table": ("compare", "d", batch, "--exclude", "y", *test),
            "append the batch": ("append", "d", batch),
            "answer after the append": ("compare", "d", "--by", "y", *test),
            "then the default test": ("compare", "d", "--by", "y"),
        }.items():
            found.setdefault(name, []).append("{:.2f}, {:.1f}".format(*command(*words, "--db", db)))
        for path in table, batch, db:
            path.unlink()
    header("seconds, GB", *(f"{rows:,} × 5" for rows in sizes[1:]))
    for name, cells in found.items():
        row(name, *cells[1:])


def replicates():
    points = cloud("gaussian", 100_000, 2)
    header("100,000 × 2", "one tree (s)", "one replicate (s)")
    tree, twenty = race(lambda: crossedge.emst(points), lambda: crossedge.mutual_information(*points.T))
    row("on arrays", tree, twenty / 20)
    sets = [crossedge.open(next(PATHS)).add("d", points) for _ in range(4)]
    row(
        "stored",
        best(lambda: sets.pop().ask("tree"), 2),
        best(lambda: sets.pop().mutual_information("x0", "x1"), 2) / 20,
    )


REALS = (
    ", ".join(f"round(random(), 6) AS {name}" for name in "abcd") + ", (1000 * random())::INT AS e, 'k' || i % 3 AS y"
)
MIXED = """i AS id, md5(i::TEXT) AS key, TIMESTAMP '2020-01-01' + to_seconds(7 * i) AS seen,
    DATE '2020-01-01' + (i % 900)::INT AS day, round(30 * random(), 1) AS a, round(1000 * random(), 2) AS b,
    if(random() < 0.1, NULL, (50 * random())::INT) AS n, ['low risk', 'high risk', 'élevé'][1 + i % 3] AS y,
    random() < 0.5 AS flag"""
PIXELS = ", ".join(f"if(random() < 0.7, 0, 255 * random())::INT AS p{at}" for at in range(785))
EMBEDDING = ", ".join(f"random() - 0.5 AS e{at}" for at in range(128))


def importing():
    header("CSV", "import (s)", "DuckDB's typed read_csv into a table (s)", "ratio")
    for rows, name, columns in (
        (10**6, "4 reals, an integer and a label", REALS),
        (10**7, "the same", REALS),
        (2 * 10**6, "ids, dates, text, reals and gaps", MIXED),
        (60_000, "785 small integers", PIXELS),
        (100_000, "128 full-length reals", EMBEDDING),
    ):
        path = Path(FOLDER.name) / "rows.csv"
        duckdb.sql("SET enable_progress_bar = false")
        duckdb.sql(f"COPY (SELECT {columns} FROM range({rows}) t(i)) TO '{path}'")
        types = {column: str(kind) for column, kind, *_ in duckdb.sql(f"FROM '{path}'").description}

        def plain(path=path):
            with duckdb.connect(next(PATHS)) as connection:
                connection.execute("SET enable_progress_bar = false")
                connection.execute(
                    f"CREATE TABLE t AS FROM read_csv('{path}', auto_detect = false, header = true, columns = {types})"
                )

        turns = [[timed(lambda: crossedge.open(next(PATHS)).add("d", path))[0], timed(plain)[0]] for _ in range(5)]
        ours, theirs = np.min(turns, axis=0).tolist()
        row(f"{rows:,} rows of {name}", ours, theirs, ours / theirs)


if __name__ == "__main__":
    main(large, updates, many_appends, repeats, replicates, importing)
