"""Slow and plain versions of what crossedge computes."""

import numpy as np


def kruskal(matrix, layers=1, categories=0):
    """The edges between rows, with ties broken by the ends' coordinates and copies hung on their first row."""
    points, first, inverse = np.unique(np.asarray(matrix, float) + 0.0, axis=0, return_index=True, return_inverse=True)
    low, high = np.triu_indices(len(points), 1)
    squares = np.zeros(len(low))
    for axis, column in enumerate(points.T):
        gaps = column[low] - column[high]
        squares += gaps**2 if axis < points.shape[1] - categories else 2.0 * (gaps != 0)
    edges = {(first[point], row) for row, point in enumerate(inverse) if first[point] != row}
    waiting = np.lexsort((high, low, squares))
    for _ in range(layers):
        piece, left = np.arange(len(points)), []
        while len(waiting):
            apart = piece[low[waiting[:2000]]] != piece[high[waiting[:2000]]]
            at = int(apart.argmax()) if apart.any() else len(apart)
            left.append(waiting[:at])
            if apart.any():
                a, b = low[waiting[at]], high[waiting[at]]
                piece[piece == piece[a]] = piece[b]
                edges.add((min(first[a], first[b]), max(first[a], first[b])))
            waiting = waiting[at + apart.any() :]
        waiting = np.concatenate(left) if left else waiting
    return {(int(a), int(b)) for a, b in edges}


def pairs(edges):
    return set(map(tuple, np.asarray(edges).tolist()))


def awkward(kind, rows, columns, rng):
    """Point sets that break careless tree builders."""
    normal = rng.normal(size=(rows, columns))
    return {
        "normal": normal,
        "repeats": normal[rng.integers(rows // 3 + 1, size=rows)],
        "grid": rng.integers(-2, 3, (rows, columns)).astype(float),
        "binary": rng.integers(2, size=(rows, columns)).astype(float),
        "tenths": normal.round(1),
        "equal": np.ones((rows, columns)),
        "clusters": 1e-6 * normal + 1e3 * rng.normal(size=(5, columns))[rng.integers(5, size=rows)],
        "blobs": normal + 30 * rng.normal(size=(7, columns))[rng.integers(7, size=rows)],
        "tiny": 1e-11 * normal,
        "huge": 1e25 * normal,
        "offset": 1e9 + normal,
        "cauchy": rng.standard_cauchy((rows, columns)) ** 3,
        "single": normal.astype(np.float32),
    }[kind]


KINDS = "normal repeats grid binary tenths equal clusters blobs tiny huge offset cauchy single".split()  # noqa: SIM905
