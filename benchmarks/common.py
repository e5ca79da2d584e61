"""Timing and tables for the benchmarks. Each script prints Markdown, and takes the names of its parts to run."""

import os
import subprocess
import sys
import time
from multiprocessing import Pool
from pathlib import Path

import numpy as np

FOLDER = Path(os.environ.get("CROSSEDGE_DATA", Path(__file__).parents[1] / "build" / "data"))
FOLDER.mkdir(parents=True, exist_ok=True)


def timed(function):
    start = time.perf_counter()
    value = function()
    return time.perf_counter() - start, value


def best(function, repeats=3):
    return min(timed(function)[0] for _ in range(repeats))


def race(*functions, budget=1.0):
    """Each function's best time, taking turns: 3 to 200 runs, or one if it takes over 3 s."""
    times = [[timed(function)[0]] for function in functions]
    for turn in range(1, 200):
        due = [at for at, own in enumerate(times) if own[0] < 3 and (turn < 3 or sum(own) < budget / 4)]
        for at in due:
            times[at].append(timed(functions[at])[0])
    return [min(own) for own in times]


def over_runs(function, cases, runs):
    """For each case, the array of `function((case, run))`."""
    with Pool() as pool:
        results = pool.imap(function, [(case, run) for case in cases for run in range(runs)], 10)
        for case in cases:
            yield case, np.array([next(results) for _ in range(runs)], float)


def python(code, **environment):
    """What a fresh process prints."""
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent)} | environment
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, env=env).stdout


def kernels():
    """Say which BLAS kernels each loaded library runs, and which byte products crossedge does."""
    from threadpoolctl import threadpool_info

    from crossedge.trees.bytes import AVAILABLE, VNNI

    found = (one for one in threadpool_info() if one["user_api"] == "blas")
    blas = [f"{Path(one['filepath']).parent.name} {one['version']} {one.get('architecture')}" for one in found]
    print(f"\nBLAS: {'; '.join(blas)}. Bytes: {'VNNI' if VNNI else 'AVX2' if AVAILABLE else 'none'}.")


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def main(*parts):
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
