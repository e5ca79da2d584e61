"""Containers, caches, terminals and the user's own code."""

import os
import random
import subprocess
import sys
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import numba
import numpy as np
import pytest

import crossedge
from crossedge import machine


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pods/mine\n",
            {
                "pods/cpu.max": "50000 100000\n",
                "pods/mine/cpu.max": "max 100000\n",
                "pods/memory.max": "max\n",
                "pods/mine/memory.max": "9000\n",
                "pods/mine/memory.current": "5000\n",
                "pods/mine/memory.stat": "anon 4000\ninactive_file 1000\n",
            },
        ),
        (
            "4:memory:/docker/unseen\n2:cpu,cpuacct:/docker/unseen\n",
            {
                "cpu/cpu.cfs_quota_us": "100000\n",
                "cpu/cpu.cfs_period_us": "100000\n",
                "memory/memory.limit_in_bytes": "9000\n",
                "memory/memory.usage_in_bytes": "5000\n",
                "memory/memory.stat": "total_inactive_file 1000\n",
            },
        ),
    ],
)
def test_a_containers_limits_count(tmp_path, write, monkeypatch, membership, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write(name, content)
    monkeypatch.setattr(machine, "MEMBERSHIP", write("cgroup", membership))
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    assert (machine.cores.__wrapped__(), machine.free_memory()) == (1, 5000)


def test_kernels_need_none_of_numbas_runtime():
    """They are loaded from the cache without it."""
    from crossedge.trees import exact

    exact.tree_of(np.random.default_rng(0).normal(size=(3000, 3)))
    compiled = list(Path(exact.__file__).parent.rglob("*.nbc"))
    assert compiled or os.environ.get("NUMBA_CACHE_DIR")
    assert not [path.name for path in compiled if b"NRT_" in path.read_bytes()]


def test_a_damaged_or_full_cache_only_costs_a_compilation(tmp_path, write):
    write("own.py", "from crossedge.trees.compiled import kernel\n@kernel\ndef double(x):\n    return 2 * x\n")

    def run(before=""):
        code, environment = before + "import own; print(own.double(4))", os.environ | {"NUMBA_CACHE_DIR": "cache"}
        done = subprocess.run(
            [sys.executable, "-Bc", code], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.stdout == "8\n", done.stderr
        return "Compiling" in done.stderr

    assert run("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)); ") and run()
    for pattern in "*.nbi", "*.nbc":
        next(tmp_path.rglob(pattern)).write_bytes(b"")
        assert run() and not run()


def test_the_users_own_numba_code_is_unaffected():
    crossedge.emst(np.eye(3))
    namespace = {}
    exec("def triple(x): return 3 * x", namespace)
    namespace["triple"].__module__ = None
    assert numba.njit(namespace["triple"])(2) == 6


def test_hours_of_tiny_trees_are_refused(rng):
    with pytest.raises(crossedge.LimitError, match=r"12,497,500 pairs .* hours"):
        crossedge.dependence(rng.normal(size=(60, 5000)))


def test_output_is_utf_8_and_a_full_disk_is_a_message(db, tmp_path):
    db.add("d", {"word": ["да"]})
    command = [sys.executable, "-m", "crossedge.cli", "sql", "SELECT word FROM d", "--db", tmp_path / "test.duckdb"]
    for form, ending in ("csv", "word\r\nда\r\n"), ("table", "да" + os.linesep):
        done = subprocess.run(
            [*command, "--format", form], env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True
        )
        assert done.stdout.endswith(ending.encode())
        if os.path.exists("/dev/full"):
            with open("/dev/full", "w") as full:
                done = subprocess.run([*command, "--format", form], stdout=full, stderr=subprocess.PIPE, text=True)
            assert done.returncode == 1 and len(done.stderr.splitlines()) == 1 and "No space" in done.stderr


def test_graphml_is_exact(db, tmp_path):
    ids, reals = [1234567890123456789, 1234567890123456788], [0.1 + 0.2, 1 / 3]
    db.add("d", {"id": ids, "x": reals, '<a>\x0b"b': ["p\x0bq & <r>", None]}).tree(features="x").export(
        tmp_path / "g.graphml"
    )
    root = ElementTree.parse(tmp_path / "g.graphml").getroot()
    keys = {key.get("id"): (key.get("attr.name"), key.get("attr.type")) for key in root.findall("{*}key")}
    assert [{keys[data.get("key")]: data.text for data in node} for node in root.findall(".//{*}node")] == [
        {("id", "string"): str(ids[0]), ("x", "double"): repr(reals[0]), ("row_id", "long"): "0"}
        | {('<a>\ufffd"b', "string"): "p\ufffdq & <r>"},
        {("id", "string"): str(ids[1]), ("x", "double"): repr(reals[1]), ("row_id", "long"): "1"},
    ]


def test_the_report_comes_from_the_seed(rng, tmp_path):
    points, labels, state = rng.normal(size=(60, 2)), ["a", "b"] * 30, random.getstate()
    for name in "ab":
        crossedge.report(points, labels, tmp_path / f"{name}.html")
    assert (tmp_path / "a.html").read_text() == (tmp_path / "b.html").read_text() and random.getstate() == state
