"""`mi`, `copula` and `dependence`: power and speed beside their peers, size, coverage, and conditional tests."""

import numpy as np
import pandas as pd
import relations
from common import header, main, over_runs, race, row, timed
from scipy import stats
from scipy.special import expit

import crossedge

QUICK = {"permutations": 1, "threads": 1}  # the tree's replicates have no part in the test


def peer_statistics(x, y):
    """The kNN information and Chatterjee's coefficient take the best pair of columns."""
    import dcor
    from sklearn.feature_selection import mutual_info_regression

    nearest = max(mutual_info_regression(x, one, random_state=0).max() for one in y.T)
    return dcor.distance_correlation(x, y), nearest, max(stats.chatterjeexi(a, b).statistic for a in x.T for b in y.T)


def shape_run(task):
    rng = np.random.default_rng([task[1], 31])
    x, y = (
        np.reshape(one, (200, -1)).astype(float) for one in (relations.DEVELOPED | relations.FRESH)[task[0]](rng, 200)
    )
    pvalue = crossedge.mutual_information(x, y, **QUICK).pvalue
    return pvalue <= 0.05, *peer_statistics(x, y), *peer_statistics(x, rng.permutation(y))


def power():
    """A peer's critical value comes from the same samples, shuffled."""
    for shapes in relations.DEVELOPED, relations.FRESH:
        header("200 rows, of 400", "mi", "distance correlation", "kNN information", "Chatterjee", "÷ best")
        table = []
        for name, found in over_runs(shape_run, shapes, 400):
            table.append(
                [found[:, 0].mean(), *np.mean(found[:, 1:4] > np.quantile(found[:, 4:], 0.95, axis=0), axis=0)]
            )
            row(name, *(f"{one:.0%}" for one in table[-1]), f"{table[-1][0] / max(table[-1][1:]):.2f}")
        row("**mean**", *(f"{one:.0%}" for one in np.mean(table, axis=0)), "")


def mixed(rng, rows):
    plan = np.char.add("plan ", rng.zipf(2, rows).clip(max=12).astype(str))
    return pd.DataFrame({"plan": plan, "paid": rng.lognormal(0, 2, rows) * (rng.random(rows) < 0.3)})


NULLS = {
    "normal, 100 rows": lambda rng: rng.normal(size=(2, 100)),
    "Cauchy, 5,000 rows": lambda rng: rng.standard_cauchy((2, 5000)),
    "2 × 2 levels, 200 rows": lambda rng: rng.integers(2, size=(2, 200)),
    "counts and a 3% flag, 500 rows": lambda rng: (rng.poisson(1, 500), rng.random(500) < 0.03),
    "mixed, 2 + 2, 150 rows": lambda rng: (mixed(rng, 150), mixed(rng, 150)),
}


def null_run(task):
    return crossedge.mutual_information(*NULLS[task[0]](np.random.default_rng([task[1], 32])), **QUICK).pvalue <= 0.05


def copula_null_run(task):
    rows = np.random.default_rng([task[1], 33]).normal(size=(150, task[0]))
    rows[:, 0] = rows[:, 0] > 0
    return crossedge.copula_dependence(rows, **QUICK).pvalue <= 0.05


def size():
    header("independent columns", "rejected at 5%, of 1,000")
    for name, found in over_runs(null_run, NULLS, 1000):
        row(name, f"{found.mean():.1%}")
    for columns, found in over_runs(copula_null_run, [4], 1000):
        row(f"`copula`, {columns} columns with a flag, 150 rows", f"{found.mean():.1%}")


def normal_blocks(rng, rows, correlations):
    x, noise = rng.normal(size=(2, rows, len(correlations)))
    return x, np.multiply(correlations, x) + np.sqrt(1 - np.square(correlations)) * noise


def interval_run(task):
    correlations, rng = task[0], np.random.default_rng([task[1], 34])
    turn = stats.ortho_group.rvs(len(correlations), random_state=rng) if correlations[1:] else np.eye(1)
    found = crossedge.mutual_information(*(one @ turn for one in normal_blocks(rng, 1000, correlations)), threads=1)
    return found.estimate, found.tree_estimate, *found.interval


def coverage():
    header("1,000 normal rows, 150 runs", "truth", "`estimate`", "`tree_estimate`", "covered", "mean width")
    cases = [(0.3,), (0.6,), (0.9,), (0.9, 0, 0), (0.5,) * 3, (0.9, *[0] * 9), (0.4,) * 10]
    for case, found in over_runs(interval_run, cases, 150):
        rho, (x, y) = np.array(case), normal_blocks(np.random.default_rng(0), 2_000_000, case)
        logs = (2 * rho * x * y - rho**2 * (x * x + y * y)) / (2 - 2 * rho**2) - np.log(1 - rho**2) / 2
        truth = 1 - 2 * expit(-logs.sum(axis=1)).mean()
        name = f"{len(case)} + {len(case)}, ρ = {case[0]} in {np.count_nonzero(case)}"
        covered = np.mean((found[:, 2] <= truth) & (truth <= found[:, 3]))
        means = (f"{one:.3f}" for one in (truth, *found[:, :2].mean(axis=0)))
        row(name, *means, f"{covered:.1%}", f"{np.mean(found[:, 3] - found[:, 2]):.3f}")


def ranking_run(task):
    import dcor
    from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

    rng = np.random.default_rng([task[1], 35])
    X = rng.normal(size=(1000, 30))
    terms = X[:, 0] - X[:, 1] + 0.7 * X[:, 2] ** 2 + 1.4 * np.sin(2 * X[:, 3]) + 1.6 * abs(X[:, 4]) + 2 * (X[:, 5] > 0)
    y = terms + 1.5 * rng.logistic(size=1000)
    y = {"balanced": y > np.median(y), "rare, 10%": y > np.quantile(y, 0.9), "continuous": y}[task[0]] * 1.0
    found = crossedge.dependence(X, target=y, threads=1)
    nearest = (mutual_info_regression if task[0] == "continuous" else mutual_info_classif)(X, y, random_state=0)
    peers = [dcor.distance_correlation(one, y) for one in X.T], nearest, [stats.chatterjeexi(one, y)[0] for one in X.T]
    kept = [int(one["column"][1:]) < 6 for one in found.selected]
    ours = sum(int(one["x"][1:]) < 6 for one in found.pairs[:6])
    return ours, *(np.sum(np.argsort(one)[-6:] < 6) for one in peers), sum(kept), len(kept) - sum(kept)


def ranking():
    peers = "distance correlation", "kNN information", "Chatterjee"
    header("6 of 30 columns, 40 runs", "true ones first", *peers, "true ones selected", "others selected")
    for name, found in over_runs(ranking_run, ["balanced", "rare, 10%", "continuous"], 40):
        row(name, *(f"{one:.2f}" for one in found.mean(axis=0)))


LINKS = {
    "a sine of the sum": lambda z, e: 2 * np.sin(z.sum(axis=1)) + e,
    "steps": lambda z, e: np.sign(z - 0.3).sum(axis=1) + e,
    "a shared spread": lambda z, e: e * np.exp(z.sum(axis=1) / z.shape[1] ** 0.5 / 2),
    "tanh of squares and noise": lambda z, e: np.tanh(np.mean(z**2, axis=1) + e / 2),  # this and the next are fresh
    "a flag, by a maximum": lambda z, e: 2 * z.max(axis=1) + e > 1.5,
}


def conditional_run(task):
    (link, columns, partial), rng = task[0], np.random.default_rng([task[1], 36])
    z, (x, y) = rng.normal(size=(1000, columns)), normal_blocks(rng, 1000, [partial])
    pair = (LINKS[link](z, one[:, 0]) for one in (x, y))
    return crossedge.mutual_information(*pair, given=z, **QUICK).pvalue <= 0.05


def conditional():
    header(
        "1,000 rows; rejected, of 200", "1 given", "3 given", "5 given", "5 given, with noises correlated by 0.2; of 50"
    )
    for link in LINKS:
        nulls = [one.mean() for _, one in over_runs(conditional_run, [(link, at, 0) for at in (1, 3, 5)], 200)]
        ((_, found),) = over_runs(conditional_run, [(link, 5, 0.2)], 50)
        row(link, *(f"{one:.1%}" for one in nulls), f"{found.mean():.0%}")


def graph_run(task):
    """Each of 15 variables has one or two parents, through a nonlinear map each."""
    rng, truth = np.random.default_rng([task[1], 37]), set()
    maps = [np.tanh, np.abs, lambda x: np.sin(1.5 * x), lambda x: x.clip(min=0), lambda x: np.cbrt(x)]
    columns = [rng.normal(size=task[0])]
    for child in range(1, 15):
        parents = rng.choice(child, min(child, rng.integers(1, 3)), replace=False)
        truth |= {(f"x{one}", f"x{child}") for one in parents}
        terms = [stats.zscore(maps[rng.integers(len(maps))](columns[one])) for one in parents]
        columns.append(stats.zscore(np.sum(terms, axis=0) + rng.normal(size=task[0])))
    seconds, found = timed(lambda: crossedge.dependence(np.column_stack(columns), direct=True, threads=1))
    graphs = found.links, [one for one in found.pairs if one["adjusted_pvalue"] <= 0.05], found.tree
    edges = [{(one["x"], one["y"]) for one in graph} for graph in graphs]
    return *(2 * len(own & truth) / (len(own) + len(truth)) for own in edges), seconds


def direct():
    header("15 variables, 20 graphs", "F1 of `direct`", "its least", "all dependent pairs", "the Chow-Liu tree")
    for rows, found in over_runs(graph_run, [5000], 20):
        row(
            f"{rows:,} rows",
            *(f"{one:.3f}" for one in (found[:, 0].mean(), found[:, 0].min(), *found[:, 1:3].mean(axis=0))),
        )


def speed():
    from sklearn.feature_selection import mutual_info_regression

    header("all pairs of 30 columns", "`dependence` (s)", "scikit-learn, all cores (s)", "ratio")
    rng = np.random.default_rng(38)
    crossedge.dependence(rng.normal(size=(100, 3)))
    for name, rows, shared in ("independent", 1000, 0), ("independent", 20_000, 0), ("all dependent", 20_000, 1):
        X = np.exp((rng.normal(size=(rows, 30)) + shared * rng.normal(size=(rows, 1))) / 2)
        ours, theirs = race(
            lambda: crossedge.dependence(X),
            lambda: [mutual_info_regression(X[:, :at], X[:, at], n_jobs=-1) for at in range(1, 30)],
        )
        row(f"{rows:,} rows, {name}", ours, theirs, f"{theirs / ours:.1f}×")


if __name__ == "__main__":
    main(power, size, coverage, ranking, conditional, direct, speed)
