"""`suspects` beside cleanlab, and `represent --family subset` beside scikit-learn's selectors."""

import warnings
from multiprocessing import Pool

import mixed
import numpy as np
import pandas as pd
from common import header, main, row
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from tables import real_tables
from threadpoolctl import threadpool_limits

import crossedge

RUNS = 3
BUSINESS = "wa_churn", "mlc_churn", "credit_data", "lending_club", "attrition", "loans_full_schema"


def flipped(task):
    """With 5% of the labels flipped: our precision in the top 100 and cleanlab's, and our estimate of that share."""
    from cleanlab.rank import get_label_quality_scores

    (frame, label), rng = task[:2], np.random.default_rng(task[2])
    frame = frame.sample(frac=1, random_state=0, ignore_index=True)[:10_000]
    X, y = frame.drop(columns=label), frame[label].astype("category").cat.codes.to_numpy(int)
    is_wrong = rng.permutation(len(y)) < 0.05 * len(y)
    y = np.where(is_wrong, (y + rng.integers(1, y.max() + 1, len(y))) % (y.max() + 1), y)
    found = crossedge.suspects(X, y, threads=1)
    with threadpool_limits(1):
        rule = HistGradientBoostingClassifier(random_state=0)
        chances = cross_val_predict(rule, mixed.with_categories(X), y, method="predict_proba")
    ours, theirs = [one["row_id"] for one in found.suspects], np.argsort(get_label_quality_scores(y, chances))[:100]
    return is_wrong[ours].sum() / 100, is_wrong[theirs].mean(), found.wrong_labels / len(y)


def suspects():
    header("table", "precision in the top 100", "cleanlab's", "share estimated wrong")
    tables = [(name, frame, label) for name, frame, label in mixed.tables() if name.split("/")[1] in BUSINESS]
    tables += [
        (name, pd.DataFrame(X).add_prefix("x").assign(y=y), "y") for name, X, y in real_tables("magic", "digits")
    ]
    with Pool() as pool:
        results = pool.imap(flipped, [(*table[1:], run) for table in tables for run in range(RUNS)])
        for name, *_ in tables:
            ours, theirs, share = np.mean([next(results) for _ in range(RUNS)], axis=0)
            row(name, f"{ours:.2f}", f"{theirs:.2f}", f"{share:.1%}")


def weak(rng, rows, columns=200, size=0.6):
    y = rng.integers(2, size=rows)
    return rng.normal(size=(rows, columns)) + size * np.outer(y, np.arange(columns) < 10), y


def correlated(rng, rows):
    X = rng.normal(size=(rows, 100)) + rng.normal(size=(rows, 20)).repeat(5, axis=1)
    return X, (rng.random(rows) < expit(X[:, :50:5] @ np.resize([0.7, -0.7], 10))).astype(int)


def copied(rng, rows):
    X, y = weak(rng, rows, 60)
    X[:, :3] += 0.4 * y[:, None]
    return np.hstack([X, X[:, :3].repeat(4, axis=1) + 0.05 * rng.normal(size=(rows, 12))]), y


def selections(task):
    """The error on fresh rows of logistic regression on ten columns, as each method chooses them."""
    X, y, rows = task
    X, rule = (X - X.mean(axis=0)) / X.std(axis=0).clip(min=1e-9), LogisticRegression(max_iter=300)
    train, labels = X[:rows], y[:rows]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        chosen = [
            [
                int(name[1:])
                for name in crossedge.represent(train, labels, family="subset", dimension=10, threads=1).columns
            ]
        ]
        chosen += [
            one.fit(train, labels).get_support(True)
            for one in (SelectKBest(k=10), RFE(rule, n_features_to_select=10, step=0.03))
        ]
        for strength in np.geomspace(1 / rows, 300 / rows, 40):
            lasso = LogisticRegression(C=strength, l1_ratio=1, solver="liblinear").fit(train, labels)
            if np.count_nonzero(lasso.coef_) >= 10:
                break
        chosen.append(np.argsort(-np.abs(lasso.coef_[0]))[:10])
        return [1 - rule.fit(train[:, own], labels).score(X[rows:, own], y[rows:]) for own in chosen]


def subsets():
    header("ten columns of", "rows", "crossedge", "SelectKBest", "RFE", "L1")
    draws = [("200, ten weak", 1000, weak), ("1,000, ten weak", 300, lambda rng, rows: weak(rng, rows, 1000))]
    draws += [("100 in correlated groups", 1000, correlated), ("72, with near copies", 1000, copied)]
    for name, X, y in real_tables("wdbc", "mnist_5k"):
        y = y == y[0] if name == "wdbc" else y % 2
        draws.append((name, len(y) // 2, lambda rng, _, X=X, y=y: (X[order := rng.permutation(len(y))], y[order])))
    with Pool() as pool:
        for name, rows, draw in draws:
            tasks = [(*draw(np.random.default_rng(run), rows + 5000), rows) for run in range(2 * RUNS)]
            row(name, f"{rows:,}", *(f"{one:.3f}" for one in np.mean(pool.map(selections, tasks, 1), axis=0)))


if __name__ == "__main__":
    main(suspects, subsets)
