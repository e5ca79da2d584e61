"""Forward selection of columns on the tree bound R/N."""

from collections.abc import Callable

import numpy as np

from crossedge.heldout.linear import NEAR_COPY
from crossedge.runtime import executor
from crossedge.statistics.counts import cross_edges
from crossedge.trees.exact import tree_of

PAIRED = 160  # the most columns whose pairs are screened


def cross_rate(matrix: np.ndarray, labels: np.ndarray) -> float:
    return cross_edges(tree_of(matrix), labels, int(labels.max()) + 1) / len(labels)


def screen(matrix: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Rank the columns by binned χ² scores, alone or in a pair, and name the best pair.

    Forward selection can't see a pair that tells nothing column by column, as on a checkerboard; this can.
    """
    rows, columns = matrix.shape
    bins = int(np.clip(np.sqrt(rows / 10), 3, 8))
    cuts = np.quantile(matrix, np.arange(1, bins) / bins, axis=0)
    codes = (matrix > cuts[:, None]).sum(axis=0, dtype=np.int8)
    marks = (codes[:, :, None] == np.arange(bins, dtype=np.int8)).astype(np.float32)
    groups = [labels == label for label in np.unique(labels)]

    def score(count: Callable[[np.ndarray], np.ndarray], axes: int | tuple[int, int]) -> np.ndarray:
        total, squares = np.float32(0), np.float32(0)
        for group in groups:
            table = count(group)
            total, squares = total + table, squares + table**2 / np.float32(group.sum())
        degrees = (np.count_nonzero(total, axis=axes) - 1) * (len(groups) - 1)
        statistic = rows * ((squares / np.maximum(total, 1)).sum(axis=axes) - 1)
        return (statistic - degrees) / rows

    alone = score(lambda group: marks[group].sum(axis=0), 1)
    best = np.argsort(-alone, kind="stable")[:PAIRED]
    flat = marks[:, best].reshape(rows, -1)
    paired = score(lambda group: ((part := flat[group]).T @ part).reshape(len(best), bins, len(best), bins), (1, 3))
    merit = alone.copy()
    merit[best] = np.maximum(alone[best], (paired - alone[best]).max(axis=1))
    np.fill_diagonal(paired, -np.inf)
    pair = best[list(np.unravel_index(paired.argmax(), paired.shape))]
    best_pair = sorted(set(pair.tolist()), key=lambda column: -alone[column]) if columns > 1 else [0]
    return np.argsort(-merit, kind="stable"), best_pair


def forward(
    matrix: np.ndarray,
    labels: np.ndarray,
    limit: int,
    rows: int,
    shortlist: int,
    penalty: Callable[[list[int]], float] | None = None,
    patience: int | None = None,
    owners: np.ndarray | None = None,
) -> list[tuple[list[int], float]]:
    """Return the chosen columns at each size, with their cross rate on the first `rows` rows.

    Each step tries the `shortlist` best screened columns that are left. `penalty` adds to a set's rate for the choice.
    Selection stops early after `patience` steps without a gain. Columns with one of the `owners` are chosen together,
    and a near copy of a chosen one is passed over.
    """
    owners = np.arange(matrix.shape[1]) if owners is None else owners
    screened = screen(matrix[: 4 * rows], labels[: 4 * rows])
    ranked, pair = (list(dict.fromkeys(owners[columns].tolist())) for columns in screened)
    matrix, labels = np.ascontiguousarray(matrix[:rows]), labels[:rows]
    unit = (centred := matrix - matrix.mean(axis=0)) / np.linalg.norm(centred, axis=0).clip(min=1e-12)

    def columns_of(chosen: list[int]) -> list[int]:
        return [column for owner in chosen for column in np.flatnonzero(owners == owner).tolist()]

    def is_copy(owner: int, other: int) -> bool:
        """Whether each of one's columns is nearly one of the other's."""
        return bool(np.abs(unit[:, owners == owner].T @ unit[:, owners == other]).max(axis=1).min() > NEAR_COPY)

    def trial(chosen: list[int]) -> tuple[float, float]:
        rate = cross_rate(matrix[:, columns_of(chosen)], labels)
        return rate + (penalty(columns_of(chosen)) if penalty else 0), rate

    path: list[tuple[list[int], float]] = []
    chosen: list[int] = []
    while len(chosen) < min(limit, len(ranked)):
        ranked = [one for one in ranked if one in chosen or not chosen or not is_copy(one, chosen[-1])]
        if not (sets := [[*chosen, column] for column in ranked if column not in chosen][:shortlist]):
            break
        sets += [pair] if len(chosen) == 1 and len(pair) == 2 and not is_copy(*pair) else []
        results = executor().map(trial, sets, "Selecting columns")
        best = min(range(len(sets)), key=results.__getitem__)
        chosen = sets[best]
        path.append((columns_of(chosen), results[best][1]))
        if patience and len(path) - 1 - np.argmin([rate for _, rate in path]) >= patience:
            break
    return path
