"""Shapes of dependence, each weak enough that the best test misses it at times. A shape gives x and y."""

import numpy as np


def curve(function, noise, draw="uniform"):
    def sample(rng, rows):
        x = rng.uniform(-1, 1, rows) if draw == "uniform" else getattr(rng, draw)(size=rows)
        return x, function(x) + noise * rng.normal(size=rows)

    return sample


def circle(rng, rows):
    angle = rng.uniform(0, 2 * np.pi, rows)
    return np.array([np.cos(angle), np.sin(angle)]) + 0.3 * rng.normal(size=(2, rows))


def checkerboard(rng, rows):
    cells = rng.integers(4, size=rows)
    corners = np.array([cells, 2 * rng.integers(2, size=rows) + cells % 2])
    return corners + rng.random((2, rows)) + 0.33 * rng.normal(size=(2, rows))


def xor(rng, rows):
    signs = rng.choice([-1, 1], (rows, 2))
    return signs + 1.1 * rng.normal(size=(rows, 2)), signs.prod(axis=1) + 1.1 * rng.normal(size=rows)


def funnel(rng, rows):
    return (x := rng.normal(size=rows)), np.exp(0.18 * x) * rng.normal(size=rows)


def cross(rng, rows):
    return (x := rng.uniform(-1, 1, rows)), x * rng.choice([-1, 1], rows) + 0.6 * rng.normal(size=rows)


def spiral(rng, rows):
    turn = rng.uniform(0, 5, rows)
    return turn * np.array([np.cos(np.pi * turn), np.sin(np.pi * turn)]) + 0.4 * rng.normal(size=(2, rows))


def many(function, columns, noise):
    def sample(rng, rows):
        return (x := rng.normal(size=(rows, columns))), function(x) + noise * rng.normal(size=rows)

    return sample


def flag(rng, rows):
    return (x := rng.normal(size=rows)), 1.0 * (rng.random(rows) < 1 / (1 + np.exp(2 - 0.6 * x)))


def counts(rng, rows):
    return (x := rng.poisson(2, rows)), rng.poisson(1 + 0.17 * x)


def shared_scale(rng, rows):
    return rng.normal(size=(2, rows)) / np.sqrt(rng.chisquare(4, rows))


def two_lines(rng, rows):
    return (x := rng.normal(size=rows)), np.where(
        rng.random(rows) < 0.2, x + 0.1 * rng.normal(size=rows), rng.normal(size=rows)
    )


def blocks(rng, rows):
    shared = 0.3 * rng.normal(size=(rows, 1))
    return shared + rng.normal(size=(rows, 4)), shared + rng.normal(size=(rows, 4))


# The views' weights were chosen with these in sight.
DEVELOPED = {
    "line, normal": curve(lambda x: x, 5, "normal"),
    "line, uniform": curve(lambda x: x, 3),
    "line, skewed": curve(lambda x: x, 10, "lognormal"),
    "step": curve(np.sign, 5),
    "parabola": curve(np.square, 1.2),
    "sine, 2 periods": curve(lambda x: np.sin(2 * np.pi * x), 2.2),
    "sine, 8 periods": curve(lambda x: np.sin(8 * np.pi * x), 1.4),
    "sine, 20 periods": curve(lambda x: np.sin(20 * np.pi * x), 1),
    "circle": circle,
    "checkerboard": checkerboard,
    "xor, 2 + 1": xor,
    "funnel": funnel,
    "cross": cross,
    "spiral": spiral,
    "one of 5 + 1": many(lambda x: x[:, 0], 5, 4),
}
FRESH = {
    "saturation": curve(np.tanh, 3, "laplace"),
    "hinge": curve(lambda x: np.maximum(x, 0.5), 0.6),
    "a narrow bump": curve(lambda x: np.exp(-((8 * x - 2) ** 2)), 0.7),
    "sawtooth": curve(lambda x: 3 * x % 1, 0.55),
    "a rare flag": flag,
    "counts": counts,
    "a shared scale": shared_scale,
    "a line in a cloud": two_lines,
    "a radius, 4 + 1": many(lambda x: np.linalg.norm(x, axis=1), 4, 2),
    "a shared factor, 4 + 4": blocks,
}
