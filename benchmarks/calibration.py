"""Are the tests' sizes, the estimates and the intervals right, and how much power is there?"""

import numpy as np
from common import header, main, row
from scipy import stats

import crossedge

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
    header("ρ", "p", "integral", "`mi`", "its tree", "`copula`", "its tree")
    for p in 0.5, 0.25:
        for rho in 0.3, 0.6, 0.9:
            rows = pair(rho, 100_000)
            found = (
                crossedge.mutual_information(*rows.T, proportion=p),
                crossedge.copula_dependence(rows, proportion=p, simulations=5),
            )
            values = [value for one in found for value in (one.estimate, one.tree_estimate)]
            row(rho, p, *(f"{value:.4f}" for value in (integral(rho, p), *values)))


if __name__ == "__main__":
    main(two_samples, accuracy)
