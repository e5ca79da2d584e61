"""Rows that belong together: the size and power of the tests, the Bayes interval, and `duplicates`."""

import numpy as np
import pandas as pd
from common import header, main, row
from scipy.signal import lfilter

import crossedge
from crossedge.analyses.mi import MiQuestion
from crossedge.prepare import MemoryTable

RUNS = 500


def duplicated(share, noise=0.0):
    def draw(rng, rows, columns):
        source = np.arange(rows)
        source[: round(share * rows)] = rng.choice(source[round(share * rows) :], round(share * rows), replace=False)
        source = rng.permutation(source) if rng.integers(2) else source
        return source, lambda: rng.normal(size=(rows, columns))[source] + noise * rng.normal(size=(rows, columns))

    return draw


def autoregressive(phi):
    def draw(rng, rows, columns):
        def values():
            steps = rng.normal(size=(rows + 200, columns)) * np.sqrt(1 - phi**2)
            return lfilter([1], [1, -phi], steps, axis=0)[200:]

        return np.arange(rows), values

    return draw


def clustered(correlation, size, shuffled=False):
    def draw(rng, rows, columns):
        subject = rng.permutation(rows) // size if shuffled else np.arange(rows) // size

        def values():
            own, shared = rng.normal(size=(2, rows, columns))
            return np.sqrt(correlation) * shared[subject] + np.sqrt(1 - correlation) * own

        return subject, values

    return draw


# Each has its rows, the option that describes them, and whether the table holds that column even when it isn't named.
KINDS = {
    "5% copies": (duplicated(0.05), "group", False),
    "10% copies": (duplicated(0.1), "group", False),
    "10% near copies": (duplicated(0.1, 0.002), "group", False),
    "AR(1), φ = 0.5": (autoregressive(0.5), "time", False),
    "AR(1), φ = 0.9": (autoregressive(0.9), "time", False),
    "clusters of 10 in file order, ICC 0.5": (clustered(0.5, 10), "group", False),
    "clusters of 10 in file order, ICC 0.9": (clustered(0.9, 10), "group", False),
    "shuffled clusters of 10 with an id, ICC 0.5": (clustered(0.5, 10, True), "group", True),
    "shuffled clusters of 25 with an id, ICC 0.9": (clustered(0.9, 25, True), "group", True),
}


def two_samples(kind, rng, shift=0.0, rows=500, columns=3):
    """The p-values by default, with the option, and under `independent`."""
    draw, option, has_key = kind
    (first, a), (second, b) = draw(rng, rows, columns), draw(rng, rows, columns)
    frame = pd.DataFrame(np.vstack([a(), b() + shift])).add_prefix("v")
    by, units = np.repeat([0, 1], rows), np.append(first, second + rows)
    default = crossedge.compare(frame.assign(id=units) if has_key else frame, by=by)
    given = (crossedge.compare(frame, by=by, **one) for one in ({option: units}, {"independent": True}))
    return [found.pvalue for found in (default, *given)]


def two_columns(kind, rng, rows=500):
    draw, option, has_key = kind
    units, values = draw(rng, rows, 1)
    x, y = values(), values()
    table = MemoryTable({"x": x[:, 0], "y": y[:, 0]} | ({"id": units} if has_key else {}))
    default = MiQuestion(x="x", y="y").ask(table)  # as on a stored table, which has columns besides x and y
    given = (crossedge.mutual_information(x, y, **one) for one in ({option: units}, {"independent": True}))
    return [found.pvalue for found in (default, *given)]


def rejected(trial, runs=RUNS):
    rng = np.random.default_rng(1)
    return [f"{share:.1%}" for share in np.mean([np.array(trial(rng)) <= 0.05 for _ in range(runs)], axis=0)]


def size():
    ways = "default", "option", "`independent`"
    header(
        f"rejected at 5%, of {RUNS}", *(f"{name}, {way}" for name in ("compare", "mi") for way in ways), "shift found"
    )
    for name, kind in KINDS.items():
        nulls = rejected(lambda rng, kind=kind: two_samples(kind, rng) + two_columns(kind, rng))
        row(name, *nulls, ", ".join(rejected(lambda rng, kind=kind: two_samples(kind, rng, 1.0), 200)[:2]))


if __name__ == "__main__":
    main(size)
