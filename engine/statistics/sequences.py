"""Whether rows form a sequence in their given order, and how long its memory is.

A matrix here has a line for each column of the table, with categories as codes.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from crossedge.statistics.heaps import recur

MAX_ROWS, MAX_CLASSES = 1024, 8  # that the check looks at; the rows are those of each class
SCREENED, MAX_COLUMNS = 32, 1024
MIN_VOTE = 0.15  # a few steps, as at a real change, bring less than this
MEMORIES, SHORT_BLOCK = 3, 30  # in a block; and in rows
FEW_RUNS = 12  # a column with no more runs of one value only divides the table into parts
MIN_BLOCKS, FAINT = 24, 0.35  # where the correlation is this faint across such a block, no longer one is needed


class Memory(NamedTuple):
    """The length of a block, and how many times too small the blocks' own variances are for their sum."""

    block: int = 1
    inflation: float = 1.0
    is_faint: bool = False  # a slow drift, as sorting by some other column also leaves


def smooth_columns(columns: Sequence[np.ndarray], kinds: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """The columns in which a row is more like the rows next to it than like those a little farther off.

    Each column's kind is "clock", "category" or "number".

    It compares second differences, by their signs. So a trend, a change of level and a sorted file aren't sequences.
    """
    if labels is None:
        stretches = [np.arange(min(len(columns[0]), 2 * MAX_ROWS))]
    else:
        stretches = [np.flatnonzero(labels == label)[:MAX_ROWS] for label in _largest(labels)]

    def look(step: int, own: np.ndarray | None) -> np.ndarray:
        matrices = (np.array([one[rows] for one in columns[::step]], np.float64) for rows in stretches)
        return step * np.flatnonzero(_are_smooth([_votes(matrix, own) for matrix in matrices]))

    # Most tables end with a look at a few columns. How the rows are sorted matters only if that finds something.
    found, step = look(len(columns) // SCREENED + 1, None), len(columns) // MAX_COLUMNS + 1
    return look(step, kinds[::step]) if len(found) else found


def _are_smooth(tallies: list[np.ndarray]) -> np.ndarray:
    """By their own votes or with the majority; in all the classes together, or in one of the two largest."""
    table = np.array([np.sum(tallies, axis=0), *tallies[:2]])
    shares = table[:, :-1] / (counts := table[:, -1:].clip(min=1))
    # Neighbouring windows share rows, which raises the variance of a vote to 1.25.
    limit = NormalDist().inv_cdf(1 - 0.003 / shares.size) * np.sqrt(1.25 / counts)
    is_smooth = shares > np.maximum(limit, MIN_VOTE)
    return (is_smooth[:, :-1] | (is_smooth[:, -1:] & (shares[:, :-1] > MIN_VOTE / 3))).any(axis=0)


def _largest(labels: np.ndarray) -> np.ndarray:
    sizes = np.bincount(labels)
    return np.argsort(-sizes, kind="stable")[: min(MAX_CLASSES, np.count_nonzero(sizes))]


def _votes(matrix: np.ndarray, kinds: np.ndarray | None) -> np.ndarray:
    """The windows that are smoother up close, less those that aren't: by each column, by their majority, and in all.

    With the columns' `kinds`, what comes of sorting is left out.
    """
    if (count := matrix.shape[1]) < 12:
        return np.zeros(len(matrix) + 2)
    runs, is_key, is_continuous = (np.zeros(1), None, False) if kinds is None else _sort_keys(matrix, kinds)
    lag = max(2, min(count // 25, count // (4 * int(runs[-1] + 1)), 32))
    twice = 2 * matrix[:, lag:-lag]
    near, far = (np.abs(matrix[:, lag - h : -lag - h] + matrix[:, lag + h : count - lag + h] - twice) for h in (1, lag))
    votes = (far > near).view(np.int8) - (far < near).view(np.int8)
    if is_key is not None:
        if is_continuous:  # the key's functions are smooth too, but hardly move within a window
            is_key |= np.nan_to_num(far - near).mean(axis=1) < 0.4 * np.nan_to_num(matrix).std(axis=1)
        votes = (votes * ~is_key[:, None])[:, runs[: -2 * lag] == runs[2 * lag :]]
    return np.concatenate([votes.sum(axis=1), [np.sign(votes.sum(axis=0)).sum(), votes.shape[1]]])


def _sort_keys(matrix: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """The runs of rows that sorting left in any order, the columns sorted by, and whether one of those has no ties.

    A clock or a counter orders the rows without making them alike, so it parts no runs.
    """
    is_key, tied = np.zeros(len(matrix), bool), np.ones(matrix.shape[1] - 1, bool)
    steps, in_run, is_continuous = matrix[:, 1:] - matrix[:, :-1], tied.copy(), False
    while tied.sum() >= 10:
        rises, falls = (np.count_nonzero(one, axis=1) for one in (steps > 0, steps < 0))
        # A column starts again wherever an earlier key moves on, and that key may not be among these columns.
        is_monotone = np.minimum(rises, falls) <= (rises + falls) // 15
        has_few_runs = rises + falls < min(FEW_RUNS, tied.sum() / 8)
        is_grouped = _is_grouped(matrix, np.where(kinds == "category", rises + falls, np.inf))
        is_sorted = ~is_key & (rises + falls > 0) & (is_monotone | has_few_runs | is_grouped)
        if not is_sorted.any():
            break
        key = int(np.where(is_sorted, rises + falls, np.inf).argmin())
        changes, is_key[key] = np.abs(steps[key]) > 0, True
        if changes.mean() > 0.9:
            is_continuous = kinds[key] != "clock" and not recur(np.sort(np.abs(steps[key, changes])))
        elif kinds[key] != "clock":
            in_run &= ~changes
        tied &= ~changes
        steps = steps * tied
    return np.append(0, np.cumsum(~in_run)), is_key, bool(is_continuous)


def _is_grouped(matrix: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """Whether each of a column's values has one run."""
    found = np.zeros(len(matrix), bool)
    for at in np.flatnonzero(changes < matrix.shape[1] / 3):
        found[at] = len(np.unique(matrix[at][~np.isnan(matrix[at])])) == changes[at] + 1
    return found


def _scores(matrix: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
    """Ranks, less their class's mean, so that no outlier or difference between the classes looks like memory."""
    from scipy.stats import rankdata

    ranks = rankdata(np.nan_to_num(matrix, nan=-np.inf), axis=1)
    labels = np.zeros(matrix.shape[1], np.int8) if labels is None else labels
    return ranks - np.array([np.bincount(labels, one) / np.bincount(labels).clip(min=1) for one in ranks])[:, labels]


def _autocovariance(matrix: np.ndarray, lags: int) -> np.ndarray:
    size = 1 << (matrix.shape[1] + lags).bit_length()
    return np.fft.irfft(np.abs(np.fft.rfft(matrix, size)) ** 2, size)[:, :lags]


def _normalised(covariances: np.ndarray) -> np.ndarray:
    return covariances / np.where(covariances[:, :1] > 1e-6, covariances[:, :1], np.inf)


def autocorrelations(matrix: np.ndarray, lags: int) -> np.ndarray:
    """Of each centred line, from lag 0."""
    return _normalised(_autocovariance(matrix, lags))


def memories(correlations: np.ndarray) -> np.ndarray:
    """Each line's integrated autocorrelation time, 1 + 2Σρ up to the first ρ near 0; (1 + φ)/(1 − φ) for an AR(1)."""
    later = correlations[:, 1:]
    return 1 + 2 * np.sum(later * np.logical_and.accumulate(later > 0.02, axis=1), axis=1)


def _memory(correlations: np.ndarray, rows: int, spacing: float = 1.0) -> Memory:
    """From the columns' autocorrelations, in which those without any memory don't count."""
    weights = memories(correlations) - 1 + 1e-9
    if (memory := 1 + float(np.average(weights, weights=weights)) * spacing) <= 1.3:
        return Memory()
    block, typical = math.ceil(MEMORIES * memory), np.average(correlations, axis=0, weights=weights)
    short = int(rows / MIN_BLOCKS / spacing)
    if not 3 <= short < block / spacing or typical[short] >= FAINT:
        # A short block has much of its rows near an end, and where there are many a longer one costs little.
        return Memory(max(block, min(2 * block, SHORT_BLOCK, rows // 40)), 1 / (1 - 1 / (2 * MEMORIES)))
    # A faint drift would leave too few blocks. Shorter ones do, allowing for the memory that they miss.
    held = 1 + 2 * float(typical[1:short].clip(min=0) @ (1 - np.arange(1, short) / short)) * spacing
    return Memory(round(short * spacing), max(1.2, memory / held), True)


def label_memory(matrix: np.ndarray, labels: np.ndarray) -> Memory:
    """Over how many rows the product of features and labels, which a test sums, stays correlated."""
    series, lags, sizes = _scores(matrix, labels), len(labels) // 2 + 1, np.bincount(labels)
    classes = [np.flatnonzero(labels == label) for label in _largest(labels) if sizes[label] > 1]
    if not classes:
        return Memory()
    within = _normalised(np.sum([_autocovariance(series[:, rows], lags) for rows in classes], axis=0))
    changes = np.flatnonzero(labels[1:] != labels[:-1])
    across = (series[:, changes] * series[:, changes + 1]).mean(axis=1) / series.var(axis=1).clip(min=1e-9)
    if len(changes) >= 30 and across.sum() > within[:, 1].sum() / 2:
        # One sequence runs on through changes of label, so labels that soon forget shorten the memory.
        marks = np.array([(labels == label) - sizes[label] / len(labels) for label in _largest(labels)])
        own = _normalised(_autocovariance(marks, lags).sum(axis=0, keepdims=True))
        return _memory(autocorrelations(series, lags) * own, len(labels))
    # Each class has a sequence of its own, which the other classes' rows may stretch.
    spacing = np.concatenate([np.diff(rows) for rows in classes])
    return _memory(within, len(labels), float(spacing.clip(max=np.quantile(spacing, 0.9)).mean()))


def joint_memory(matrices: Sequence[np.ndarray]) -> Memory:
    """The same for the product of two groups of columns; of more groups, for the two with the longest memories."""
    rows, longest = matrices[0].shape[1], []
    for matrix in matrices:
        correlations = autocorrelations(_scores(matrix), rows // 2 + 1)
        longest.append(correlations[memories(correlations).argmax()])
    first, second = np.array(longest)[np.argsort(memories(np.array(longest)))[-2:]]
    return _memory((first * second)[None], rows)
