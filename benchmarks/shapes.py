"""Kinds of point cloud that stress a tree builder in different ways."""

import numpy as np

KINDS = ("gaussian", "uniform", "heavy", "skewed", "clusters", "surface", "grid")


def cloud(kind, rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    shape = (rows, columns)
    if kind == "gaussian":
        return rng.normal(size=shape)
    if kind == "uniform":
        return rng.random(shape)
    if kind == "heavy":
        return rng.standard_t(2, shape)
    if kind == "skewed":
        return rng.lognormal(size=shape)
    if kind == "clusters":
        return rng.normal(size=shape) + 20 * rng.normal(size=(25, columns))[rng.integers(25, size=rows)]
    if kind == "surface":
        inner = min(4, max(1, columns // 2))
        return np.sin(rng.normal(size=(rows, inner)) @ rng.normal(size=(inner, columns)) + rng.normal(size=columns))
    return rng.integers(max(3, round((2 * rows) ** (1 / columns))), size=shape).astype(float)
