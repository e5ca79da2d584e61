"""Does the default Bayes interval hold the truth, and how wide is it?"""

import warnings
from multiprocessing import Pool

import mixed
import numpy as np
import pandas as pd
import problems
from common import header, main, row, timed
from scipy import stats
from tables import real_tables
from threadpoolctl import threadpool_limits

import crossedge

RUNS = 20
MEAN = np.array([3.86, 3.10, 0.84, 0.84, 1.64, 1.08, 0.26, 0.01])
VARIANCES = np.array([8.41, 12.06, 0.12, 0.22, 1.49, 1.77, 0.35, 2.73])


def problem(kind, rows, columns, rng):
    """Rows, labels, and the Bayes error."""
    X, y = rng.normal(size=(rows, columns)), rng.integers(2, size=rows)
    if kind == "shift":
        X[:, 0] += 2.56 * y
        truth = stats.norm.cdf(-1.28)
    elif kind == "scale":
        X[:, :8] *= 1 + y[:, None]
        cut = 8 * np.log(4) * 4 / 3
        truth = (stats.chi2.sf(cut, 8) + stats.chi2.cdf(cut / 4, 8)) / 2
    elif kind == "I-Λ":
        X[y == 1], truth = MEAN + X[y == 1] * np.sqrt(VARIANCES), 0.018
    elif kind == "xor":
        X[:, :2] += 1.5 * rng.choice([-1, 1], (rows, 1)) * np.column_stack([np.ones(rows), 2 * y - 1])
        truth = 2 * stats.norm.cdf(1.5) * stats.norm.sf(1.5)
    elif kind == "16 classes":
        y = rng.integers(16, size=rows)
        X[:, :4] += 3.2 * (y[:, None] >> np.arange(4) & 1)
        truth = 1 - stats.norm.cdf(1.6) ** 4
    elif kind == "2% class":
        y = (rng.random(rows) < 0.02).astype(int)
        X[:, 0] += 2.5 * y
        cut = 1.25 + np.log(49) / 2.5
        truth = 0.98 * stats.norm.sf(cut) + 0.02 * stats.norm.cdf(cut - 2.5)
    elif kind == "noise":
        truth = 0.5
    else:  # a shape decides the class, and a tenth of the labels are flipped
        if kind == "shells":
            y = np.searchsorted(stats.chi.ppf([0.25, 0.5, 0.75], 3), np.linalg.norm(X[:, :3], axis=1)) % 2
        elif kind == "plane":
            y = (X[:, 0] > X[:, 1]).astype(int)
        elif kind == "checkerboard":
            y = (4 * stats.norm.cdf(X[:, :2])).astype(int).sum(axis=1) % 2
        else:
            y = (np.sin(np.arctan2(X[:, 0], X[:, 1]) + 4 * np.linalg.norm(X[:, :2], axis=1)) > 0).astype(int)
        return X, y ^ (rng.random(rows) < 0.1), 0.1
    return (X @ stats.ortho_group.rvs(columns, random_state=rng) if columns > 8 else X), y, truth


SUITE = [
    ("shift", 10_000, 8), ("shift", 10_000, 128), ("scale", 10_000, 8), ("scale", 10_000, 32), ("I-Λ", 10_000, 8),
    ("xor", 10_000, 128), ("16 classes", 5000, 12), ("2% class", 5000, 6), ("noise", 2000, 10), ("shift", 300, 8),
    ("shift", 1000, 32), ("shells", 5000, 8), ("checkerboard", 5000, 12), ("checkerboard", 1000, 12),
    ("checkerboard", 10_000, 2), ("spirals", 5000, 10), ("spirals", 800, 10), ("plane", 5000, 4),
]  # fmt: skip


def drawn(name, run):
    """One of `problems`, by its name, or one of the suite."""
    if isinstance(name, str):
        return problems.sample(name, run)
    return problem(*name, np.random.default_rng([run, *name[1:]]))[:2]


def ends(task):
    found = crossedge.bayes_error(*drawn(*task), threads=1)
    return found.lower, found.estimate, found.upper


def coverage(names):
    header("problem", "rows × columns", "truth", "mean interval", "mean estimate", "covered", "widest")
    with Pool() as pool:
        results = pool.imap(ends, [(name, run) for name in names for run in range(RUNS)])
        for name in names:
            truth = problems.bayes_error(name) if isinstance(name, str) else problem(*name, np.random.default_rng(0))[2]
            low, middle, high = np.array([next(results) for _ in range(RUNS)]).T
            covered = np.count_nonzero((low <= truth) & (truth <= high))
            spans = (
                f"{low.mean():.3f}–{high.mean():.3f}",
                f"{middle.mean():.3f}",
                f"{covered}/{RUNS}",
                f"{np.max(high - low):.3f}",
            )
            row(
                name if isinstance(name, str) else name[0],
                "{:,} × {}".format(*drawn(name, 0)[0].shape),
                f"{truth:.3f}",
                *spans,
            )


def developed():
    coverage(list(problems.DEVELOPED))


def known():
    coverage(SUITE)


def fresh():
    coverage(list(problems.FRESH))


def noise_floor(task):
    rows, draw, noise = problems.REGRESSIONS[task[0]]
    X, means = draw(rows, rng := np.random.default_rng([task[1], 22]))
    found = crossedge.bayes_error(X, means + noise(X, rng), threads=1)
    return found.lower, found.estimate, found.upper


def squared():
    header("noise of variance 1", "rows", "mean interval", "mean estimate", "covered", "highest upper end")
    with Pool() as pool:
        for name, (rows, *_) in problems.REGRESSIONS.items():
            low, middle, high = np.array(pool.map(noise_floor, [(name, run) for run in range(RUNS)], 1)).T
            covered = np.count_nonzero((low <= 1) & (high >= 1))
            row(
                name,
                f"{rows:,}",
                f"{low.mean():.2f}–{high.mean():.2f}",
                f"{middle.mean():.2f}",
                f"{covered}/{RUNS}",
                f"{high.max():.2f}",
            )


def beside_peers(table):
    """The interval, and the 5-fold errors of scikit-learn's default boosted trees, neural network and logistic rule."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_score
    from sklearn.neural_network import MLPClassifier

    name, frame, label = table
    frame = frame[frame[label].notna()]
    frame = frame.sample(5000, random_state=0) if len(frame) > 5000 else frame.sample(frac=1, random_state=0)
    found, folds = crossedge.bayes_error(frame, label, threads=1), StratifiedKFold(5, shuffle=True, random_state=1)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        X, errors = mixed.encoded(frame.drop(columns=label)), [mixed.boosted_error(frame, label)]
        for rule in MLPClassifier(early_stopping=True, random_state=0), LogisticRegression(max_iter=300):
            errors.append(1 - cross_val_score(rule, X, frame[label].astype("category").cat.codes, cv=folds).mean())
    units = "" if found.units == "rows" else "units"
    return (
        name,
        f"{len(frame):,}",
        *(f"{one:.3f}" for one in (found.lower, found.upper, *errors)),
        f"{found.upper - min(errors):+.3f}",
        units,
    )


def peers():
    tables = [(name, *problems.sample(name, 0, 5000)) for name in list(problems.DEVELOPED)[:20]] + list(real_tables())
    tables = [(name, pd.DataFrame(X).add_prefix("x").assign(y=y), "y") for name, X, y in tables] + list(mixed.tables())
    header("table", "rows", "lower", "upper", "boosted trees", "network", "logistic", "upper − best", "")
    with Pool() as pool:
        for cells in pool.imap(beside_peers, tables):
            row(*cells)


def cost():
    header("table", "rows × columns", "classes", "seconds", "one tree")
    crossedge.bayes_error(*drawn(("shift", 300, 8), 0))
    tables = [
        (kind, *drawn((kind, *shape), 0))
        for kind, *shape in (("shift", 1000, 32), ("16 classes", 1000, 12), ("xor", 10_000, 128))
    ]
    tables += [("Friedman's first", *problems.sample("Friedman's first", 0, rows)) for rows in (1000, 200_000)]
    for name, X, y in [*tables, *real_tables("magic", "letter", "mnist_5k")]:
        seconds, tree = timed(lambda: crossedge.bayes_error(X, y))[0], timed(lambda: crossedge.emst(X))[0]
        row(name, "{:,} × {}".format(*X.shape), len(np.unique(y)), seconds, tree)


if __name__ == "__main__":
    main(developed, known, fresh, squared, peers, cost)
