"""Are the tests' sizes, the estimates and the intervals right, and how much power is there?"""

import numpy as np
from common import header, main, row
from scipy import stats

import crossedge
from crossedge.statistics import copula

RNG = np.random.default_rng(0)


def original(a, b):
    return crossedge.compare(a, b, test="original")


def pair(rho, rows):
    return RNG.multivariate_normal([0, 0], [[1, rho], [rho, 1]], rows)


def integral(rho, p):
    x, y = np.meshgrid(*[np.linspace(-7, 7, 701)] * 2)
    joint, product = (
        stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).pdf(np.dstack([x, y])),
        stats.norm.pdf(x) * stats.norm.pdf(y),
    )
    return 1 - np.sum(joint * product / (p * joint + (1 - p) * product)) * 0.02**2


def two_samples():
    header("`original`, equal distributions", "rejected at 5%, of 2,000")
    for name, draw, m, n in [
        ("normal, 2-d", lambda rows: RNG.normal(size=(rows, 2)), 100, 100),
        ("normal, 50-d", lambda rows: RNG.normal(size=(rows, 50)), 200, 300),
        ("normal, 2-d", lambda rows: RNG.normal(size=(rows, 2)), 20, 400),
        ("two binary columns", lambda rows: RNG.integers(2, size=(rows, 2)), 200, 200),
        ("three Poisson columns", lambda rows: RNG.poisson(3, (rows, 3)), 500, 500),
    ]:
        row(
            f"{name}, {m} + {n} rows",
            f"{np.mean([original(draw(m), draw(n)).pvalue <= 0.05 for _ in range(2000)]):.1%}",
        )
    header("2-d Gaussian shift, 500 + 500 rows", "divergence", "covered, of 1,000")
    for shift in 0.5, 1, 2.56, 4:
        x = np.linspace(-10, 14, 4801)
        f, g = stats.norm.pdf(x), stats.norm.pdf(x - shift)
        truth = 1 - np.sum(2 * f * g / (f + g)) * 0.005
        found = [
            crossedge.compare(
                RNG.normal(size=(500, 2)), RNG.normal([shift, 0], size=(500, 2)), test="original"
            ).interval
            for _ in range(1000)
        ]
        row(shift, truth, f"{np.mean([low <= truth <= high for low, high in found]):.1%}")


def accuracy():
    header("ρ", "p", "integral", "mi, 100,000 rows", "copula, 100,000 rows", "mi interval covers, 2,000 rows")
    for p in 0.5, 0.25:
        for rho in 0.3, 0.6, 0.9:
            rows, truth = pair(rho, 100_000), integral(rho, p)
            found = (
                crossedge.mutual_information(*rows.T, proportion=p),
                crossedge.copula_dependence(rows, proportion=p, simulations=5),
            )
            small = [crossedge.mutual_information(*pair(rho, 2000).T, proportion=p).interval for _ in range(100)]
            row(
                rho,
                p,
                *(f"{value:.4f}" for value in (truth, *(one.estimate for one in found))),
                f"{np.mean([a <= truth <= b for a, b in small]):.0%}",
            )


def independence():
    header("independent columns, 1,000 runs", "mi mean", "mi rejects", "copula mean", "copula rejects")
    for name, draw in [
        ("200 rows, 1 + 1", lambda: RNG.normal(size=(200, 2))),
        ("200 rows, 5 + 5", lambda: RNG.normal(size=(200, 10))),
        (
            "200 rows, 2 × 2 levels, sorted",
            lambda: np.column_stack([np.sort(RNG.integers(2, size=200)), RNG.integers(2, size=200)]),
        ),
        (
            "500 rows, 6 × 6 levels, sorted",
            lambda: np.column_stack([np.sort(RNG.integers(6, size=500)), RNG.integers(6, size=500)]),
        ),
    ]:
        # The null is simulated once, as a database would, and the data's ranks are calibrated against it.
        rows, columns = shape = draw().shape
        null = np.array([copula.null_estimate(shape, rows, 0, 5, at) for at in range(copula.default_simulations(rows))])
        found = []
        for _ in range(1000):
            data = draw().astype(float)
            ranks = copula.random_ranks(data, 0)
            raw = np.array([copula.raw_estimate(ranks, rows, 0, at) for at in range(5)])
            both = (
                crossedge.mutual_information(data[:, : columns // 2], data[:, columns // 2 :]),
                copula.calibrate(raw, null, rows, rows),
            )
            found.append([value for one in both for value in (one.unclipped, one.pvalue <= 0.05)])
        means = np.mean(found, axis=0)
        row(name, f"{means[0]:+.4f}", f"{means[1]:.1%}", f"{means[2]:+.4f}", f"{means[3]:.1%}")


def shapes(kind, rows):
    noise = RNG.normal(size=(rows, 3))
    if kind == "line":
        return pair(0.25, rows)
    if kind == "circle":
        angle = RNG.uniform(0, 2 * np.pi, rows)
        return np.column_stack([np.cos(angle), np.sin(angle)]) + 0.25 * noise[:, :2]
    if kind == "checkerboard":
        cells = RNG.integers(4, size=rows)
        return (
            np.column_stack([cells, 2 * RNG.integers(2, size=rows) + cells % 2])
            + RNG.random((rows, 2))
            + 0.2 * noise[:, :2]
        )
    signs = RNG.choice([-1, 1], (rows, 2))
    return np.column_stack([signs, signs.prod(axis=1)]) + 0.7 * noise


def power():
    """The peers' critical values come from 200 shuffled samples; kNN information takes the best single column."""
    import tempfile

    import dcor
    from sklearn.feature_selection import mutual_info_regression

    peers = [lambda x, y: mutual_info_regression(x, y).max(), lambda x, y: dcor.distance_correlation(x, y)]
    header("power at 5%, 100 runs", "rows", "mi", "copula", "kNN information", "distance correlation")
    with tempfile.TemporaryDirectory() as folder:
        db = crossedge.open(f"{folder}/power.duckdb")
        for kind in "line", "circle", "checkerboard", "xor":
            for rows in 200, 1000:
                samples = [shapes(kind, rows) for _ in range(100)]
                found = [[crossedge.mutual_information(one[:, :-1], one[:, -1]).pvalue <= 0.05 for one in samples]]
                found.append([db.add("d", one, replace=True).copula_dependence().pvalue <= 0.05 for one in samples])
                for peer in peers:
                    critical = np.quantile(
                        [peer(one[:, :-1], RNG.permutation(one[:, -1])) for one in samples * 2], 0.95
                    )
                    found.append([peer(one[:, :-1], one[:, -1]) > critical for one in samples])
                row(kind, rows, *(f"{np.mean(one):.0%}" for one in found))


if __name__ == "__main__":
    main(two_samples, accuracy, independence, power)
