"""Does the default Bayes interval hold the truth, and how wide is it?"""

import numpy as np
from common import header, main, real_tables, row, timed
from scipy import stats

import crossedge

RUNS = 5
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


def known():
    header(
        "problem",
        "rows × columns",
        "truth",
        "mean interval",
        "covered",
        "widest",
        "plug-in bounds",
        "seconds",
        "one tree",
    )
    for kind, rows, columns in SUITE:
        found, seconds = [], []
        for run in range(RUNS):
            X, y, truth = problem(kind, rows, columns, np.random.default_rng([run, rows, columns]))
            took, one = timed(lambda: crossedge.bayes_error(X, y))
            found.append([one.lower, one.upper, one.hp_lower, one.hp_upper])
            seconds.append(took)
        low, high, *_ = np.array(found).T
        mean, covered = np.mean(found, axis=0), np.count_nonzero((low <= truth) & (truth <= high))
        spans = (
            f"{mean[0]:.3f}–{mean[1]:.3f}",
            f"{covered}/{RUNS}",
            f"{(high - low).max():.3f}",
            f"{mean[2]:.3f}–{mean[3]:.3f}",
        )
        row(
            kind,
            f"{rows:,} × {columns}",
            f"{truth:.4f}",
            *spans,
            np.median(seconds),
            timed(lambda: crossedge.emst(X))[0],
        )


def best_classifier(X, y):
    from sklearn.ensemble import ExtraTreesClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    rules = [ExtraTreesClassifier(100, random_state=0), LogisticRegression(max_iter=500)] + [SVC(C=10)] * (
        len(X) < 50_000
    )
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return min(
        1 - cross_val_score(make_pipeline(StandardScaler(), rule), X, y, cv=folds, n_jobs=-1).mean() for rule in rules
    )


def real():
    header("table", "best 5-fold error e", "1.25e + 3 s.e.", "lower", "upper", "plug-in bounds", "seconds", "one tree")
    for name, X, y in real_tables():
        seconds, found = timed(lambda: crossedge.bayes_error(X, y))
        tree, error = timed(lambda: crossedge.emst(X))[0], best_classifier(X, y)
        limit = 1.25 * error + 3 * np.sqrt(error * (1 - error) / len(y))
        row(
            name,
            *(f"{value:.4f}" for value in (error, limit, found.lower, found.upper)),
            f"{found.hp_lower:.4f}–{found.hp_upper:.4f}",
            seconds,
            tree,
        )


def noise():
    header("table", "ρ", "the clean interval, moved by the identity", "interval")
    for name, X, y in real_tables("digits", "magic", "pendigits"):
        classes, rng, clean = np.unique(y), np.random.default_rng(0), crossedge.bayes_error(X, y)
        for rho in 0.1, 0.2, 0.4:
            found = crossedge.bayes_error(X, np.where(rng.random(len(y)) < rho, rng.choice(classes, len(y)), y))
            moved = [end + rho * (1 - 1 / len(classes) - end) for end in (clean.lower, clean.upper)]
            row(name, rho, "{:.3f}–{:.3f}".format(*moved), f"{found.lower:.3f}–{found.upper:.3f}")


if __name__ == "__main__":
    main(known, real, noise)
