"""Problems whose least possible loss is known.

A classification problem draws rows and each one's chance of the second class. A regression problem draws rows, each
one's mean, and its noise. What is fixed in a problem comes from a generator of its own.
"""

import numpy as np
from scipy import stats
from scipy.special import expit, ndtr, softmax

fixed = np.random.default_rng


def normal(columns, chance):
    return lambda rows, rng: (X := rng.normal(size=(rows, columns)), chance(X))


def uniform(columns, chance):
    return lambda rows, rng: (X := rng.random((rows, columns)), chance(X))


def logistic(columns, score):
    return normal(columns, lambda X: expit(score(X)))


def friedman(X):
    return 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:5] @ [10, 5]


def shifted(family, step, columns=10):
    """Independent columns of one family, moved by a step in the second class."""

    def draw(rows, rng):
        X = family.rvs((rows, columns), rng) + step * rng.integers(2, size=(rows, 1))
        return X, expit(np.sum(family.logpdf(X - step) - family.logpdf(X), axis=1))

    return draw


def mixture(count, columns, spread, seed):
    def draw(rows, rng):
        centres = spread * fixed(seed).normal(size=(count, columns))
        X = rng.choice(centres, rows) + rng.normal(size=(rows, columns))
        return X, softmax(X @ centres.T - np.sum(centres**2, axis=1) / 2, axis=1)[:, count // 2 :].sum(axis=1)

    return draw


def through(change, problem):
    """The same problem, seen through a one-to-one change of the columns."""
    return lambda rows, rng: (change((drawn := problem(rows, rng))[0]), drawn[1])


def bits(rows, rng):
    signs = rng.choice([-1.0, 1.0], (rows, 20))
    score = signs[:, :4].sum(axis=1) + 1.5 * (signs[:, 4:6].prod(axis=1) + signs[:, 6:9].prod(axis=1))
    return (signs + 1) / 2, expit(score)


def with_column(columns, column, effect):
    """Two linear terms among normal columns, and the effect of one more column."""

    def draw(rows, rng):
        X, last = rng.normal(size=(rows, columns - 1)), column(rows, rng)
        return np.column_stack([X, last]), expit(2 * (X[:, 0] + X[:, 1]) + effect(last))

    return draw


def random_net(columns, width, seed):
    rng = fixed(seed)
    first, second = (
        rng.normal(size=(columns, width)) * 2 / columns**0.5,
        rng.normal(size=(width, width)) * 1.5 / width**0.5,
    )
    last = rng.normal(size=width)
    return normal(columns, lambda X: 1.0 * (np.tanh(np.tanh(X @ first) @ second) @ last > 0))


def random_tree(columns, depth, seed, leaves):
    rng = fixed(seed)
    axes, cuts = rng.integers(columns, size=2**depth), 0.4 * rng.normal(size=2**depth)
    chances = leaves(rng, 2**depth)

    def chance(X):
        node = np.ones(len(X), int)
        for _ in range(depth):
            node = 2 * node + (np.take_along_axis(X, axes[node, None], axis=1)[:, 0] > cuts[node])
        return chances[node - 2**depth]

    return normal(columns, chance)


def rare(share, columns, moved, step):
    def draw(rows, rng):
        X = rng.normal(size=(rows, columns))
        X[rng.random(rows) < share, :moved] += step
        return X, expit(np.log(share / (1 - share)) + step * X[:, :moved].sum(axis=1) - moved * step**2 / 2)

    return draw


def spectra(rows, rng):
    loadings, noise = fixed(6).normal(size=(5, 200)), np.ones(200)
    loadings[:, 1], noise[1:3] = loadings[:, 2], 0.1
    X = rng.normal(size=(rows, 5)) @ loadings + noise * rng.normal(size=(rows, 200))
    return X, expit(3 * X[:, 0] / np.hypot(np.linalg.norm(loadings[:, 0]), 1) + 3 * (X[:, 1] - X[:, 2]) / 0.1414)


def counts(rows, rng):
    rates = fixed(11).gamma(2, size=15) * np.exp(np.outer([0, 1], 0.3 * fixed(12).normal(size=15)))
    X = rng.poisson(rates[rng.integers(2, size=rows)]).astype(float)
    return X, expit(X @ np.log(rates[1] / rates[0]) - np.sum(rates[1] - rates[0]))


def survey(rows, rng):
    X = rng.integers(5, size=(rows, 4)).astype(float)
    return X, expit(1.5 * fixed(13).normal(size=(5, 5))[tuple(X[:, :2].T.astype(int))] + 0.4 * (X[:, 2] - 2))


def telling_holes(rows, rng):
    X, absent = rng.normal(size=(rows, 12)), rng.random((rows, 12)) < 0.2
    score = np.where(absent[:, :3], [1.5, -2, 0], X[:, :3] * [1, 1.5, -2]).sum(axis=1)
    return np.where(absent, np.nan, X), expit(score)


WEAK = logistic(10, lambda X: 0.6 * X[:, :4].sum(axis=1))
# The rules and the curve were developed on these.
DEVELOPED = {
    "smooth terms": (
        4000,
        logistic(10, lambda X: 2 * np.sin(2 * X[:, 0]) + X[:, 1] ** 2 - 1 + X[:, 2] * X[:, 3] + X[:, 4]),
    ),
    "Friedman's first": (4000, uniform(10, lambda X: ndtr(friedman(X) - 14.4))),
    "Friedman's first, wide": (3000, uniform(50, lambda X: ndtr(friedman(X) - 14.4))),
    "five products": (
        3000,
        logistic(30, lambda X: 1.5 * (X[:, :3].sum(axis=1) + np.sum(X[:, 3:8] * X[:, 8:13], axis=1))),
    ),
    "a three-way product": (3000, logistic(20, lambda X: 2 * X[:, 0] + 4 * X[:, 1:4].prod(axis=1))),
    "10 of 500 columns": (2000, logistic(500, lambda X: X[:, :10].sum(axis=1))),
    "one strong, 30 weak": (2000, logistic(300, lambda X: 4 * X[:, 0] + 0.5 * X[:, 1:31].sum(axis=1))),
    "eight cosines": (
        3000,
        logistic(50, lambda X: 3 * X[:, 0] + 1.5 * np.sum(np.cos(2.5 * X[:, 1:9]) - 0.044, axis=1)),
    ),
    "60 blobs": (4000, mixture(60, 8, 1.2, 1)),
    "Student's t": (4000, shifted(stats.t(2), 0.8)),
    "Cauchy": (3000, shifted(stats.cauchy(), 1.2)),
    "lognormal": (3000, through(lambda X: np.exp(2 * X), logistic(20, lambda X: X @ np.resize([1, -1], 20)))),
    "bits": (4000, bits),
    "a code of 200 levels": (
        4000,
        with_column(
            10, lambda rows, rng: rng.integers(200, size=rows), lambda code: 3 * fixed(2).normal(size=200)[code]
        ),
    ),
    "30 seasons": (
        5000,
        with_column(8, lambda rows, rng: 30 * rng.random(rows), lambda time: 4 * np.sin(2 * np.pi * time)),
    ),
    "a random net": (4000, random_net(20, 32, 3)),
    "a wider random net": (4000, random_net(50, 16, 4)),
    "a random tree": (4000, random_tree(20, 7, 5, lambda rng, count: rng.integers(2, size=count))),
    "a 1% class": (8000, rare(0.01, 10, 4, 1.5)),
    "spectra": (3000, spectra),
    "a tenth copied": (3000, WEAK),
    "bootstrapped": (3000, WEAK),
    "oversampled": (3000, rare(0.5, 10, 4, 0.6)),
    "five rows a subject": (3000, WEAK),
}
# These were written afterwards, and nothing was changed for them.
FRESH = {
    "the greatest of five": (3000, logistic(15, lambda X: 3 * (X[:, :5].max(axis=1) - 1.16))),
    "a wave along a diagonal": (4000, logistic(12, lambda X: 3 * np.sin(X[:, :6].sum(axis=1) / 1.5))),
    "ratios": (
        3000,
        through(np.exp, logistic(16, lambda X: 2 * np.tanh(X[:, 0] - X[:, 1]) + 2 * (X[:, 2] > X[:, 3]) - 1)),
    ),
    "counts": (2500, counts),
    "a survey": (3000, survey),
    "telling holes": (3000, telling_holes),
    "a noisy tree": (5000, random_tree(12, 5, 14, lambda rng, count: rng.beta(0.5, 0.5, count))),
    "150 faint columns": (1500, logistic(150, lambda X: 0.2 * X.sum(axis=1))),
    "a ball, flipped": (4000, normal(14, lambda X: np.where(np.sum(X[:, :7] ** 2, axis=1) > 6.35, 0.85, 0.15))),
    "rules of thumb": (
        2000,
        uniform(25, lambda X: np.where(((X[:, :3] > 0.3).all(axis=1)) | (X[:, 3:5] < 0.4).all(axis=1), 0.93, 0.1)),
    ),
}


def sample(name, seed, rows=None):
    usual, draw = (DEVELOPED | FRESH)[name]
    rng = np.random.default_rng([seed, 20])
    X, chances = draw(rows := rows or usual, rng)
    y, kept = (rng.random(rows) < chances).astype(int), np.arange(rows)
    if name == "a tenth copied":
        kept[: rows // 10] = kept[-(rows // 10) :]
    elif name == "bootstrapped":
        kept = rng.choice(kept, rows)
    elif name == "oversampled":
        kept[y == 1] = rng.choice(kept[y == 1][: rows // 18], y.sum())
    elif name == "five rows a subject":
        return X[kept // 5] + 0.1 * rng.normal(size=X.shape), y[kept // 5]
    return X[kept], y[kept]


def bayes_error(name):
    draws = ((DEVELOPED | FRESH)[name][1](20_000, np.random.default_rng([part, 21]))[1] for part in range(15))
    return float(np.mean([np.minimum(chances, 1 - chances).mean() for chances in draws]))


# The rows, a draw of features and means, and the noise, whose variance is 1.
REGRESSIONS = {
    "Friedman's first": (10_000, uniform(10, friedman), lambda X, rng: rng.normal(size=len(X))),
    "a line in 30 columns": (
        2000,
        normal(30, lambda X: X @ fixed(7).normal(size=30) / 3),
        lambda X, rng: rng.normal(size=len(X)),
    ),
    "waves, with uneven noise": (
        4000,
        normal(6, lambda X: np.sin(3 * X[:, :2]).sum(axis=1) * 2),
        lambda X, rng: X[:, 2] * rng.normal(size=len(X)),
    ),
    "steps, with heavy tails": (
        5000,
        uniform(8, lambda X: 2 * (X[:, :4] > 0.5) @ [1, 2, -1, 1] + 3 * (X[:, 4] > X[:, 5])),
        lambda X, rng: rng.standard_t(6, len(X)) / 1.5**0.5,
    ),
    "products in 20 columns": (
        3000,
        normal(20, lambda X: np.sum(X[:, :3] * X[:, 3:6], axis=1) + np.abs(X[:, 6])),
        lambda X, rng: rng.normal(size=len(X)),
    ),
}
