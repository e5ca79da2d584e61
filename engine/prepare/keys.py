"""Columns that say which subject a row is from, such as a patient's number on each of her visits."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from crossedge.prepare.columns import Column, as_levels, as_values, missing, take
from crossedge.statistics import copies
from crossedge.storage.names import is_identifier

MIN_LEVELS, MANY_LEVELS = 10, 20
MAX_SEARCHED = 100  # features; a wider table holds measurements, and only a name can mark a key there
MAX_ROWS, MAX_COLUMNS = 20_000, 48  # that a key is judged on

_SUBJECT = (
    "subject|subj|patient|person|participant|individual|user|customer|client|member|student|player|speaker|author"
    "|household|family|cluster|group|unit|site|school|firm|company|animal|device|sensor|machine|session"
)
_SUBJECT_NAME = re.compile(rf"(?i)(.*[ _.])?({_SUBJECT})s?[ _.]?(id|no|nr|num|number|code|key|name)?|(pid|sid|key)")
_MEASURE_NAME = re.compile(r"(?i).*(index|idx|row|number|no\.?|#)(_\d+)?")  # these also end names such as uv_index


class Key(NamedTuple):
    name: str
    fixes_label: bool  # or there is no label. It is then no feature, since it would give the label away.
    is_sure: bool


def is_named_like_a_key(name: str) -> bool:
    return is_identifier(name) or bool(_SUBJECT_NAME.fullmatch(name))


def find_key(
    named: Mapping[str, Column], features: Mapping[str, Column], label: Column | None, groups: Sequence[Sequence[str]]
) -> Key | None:
    """The key among the columns that are `named` like one, and among the features. Of several, the coarsest.

    Without a label, it matters only if two of the `groups` of features hang together by it.
    """
    searched = {}
    if label is not None and len(features) <= MAX_SEARCHED:
        searched = {name: one for name, one in features.items() if _might_fix(as_values(one), as_values(label))}
    found = []
    for name, column in {**searched, **named}.items():
        if (sample := _repeated_levels(column, label, 2 if name in named else MANY_LEVELS)) is not None:
            others = {other: one for other, one in features.items() if other != name}
            if key := _judged(name, name in named, *sample, others, label, groups):
                levels = len(as_levels(column).names)
                found.append((levels < MANY_LEVELS, not key.is_sure, levels, key))
    return min(found)[-1] if found else None


def _might_fix(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether a few rows leave it possible that a column holds whole numbers or levels which determine the label."""
    if not _are_whole(values[:32]):
        return False
    step = int(len(values) ** 0.5 / 8) + 1
    order = step * np.argsort(values[::step])
    values, labels = values[order], labels[order]
    is_repeat = values[1:] == values[:-1]
    changes = np.count_nonzero(is_repeat & (labels != labels[values.searchsorted(values)])[1:])
    return bool(changes < 10 + 0.25 * is_repeat.sum() * np.mean(labels != labels[::-1]))


def _repeated_levels(column: Column, label: Column | None, fewest: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Some whole levels of a column, as rows and their codes, if it has enough levels and some recur."""
    values = as_values(column)
    if len(values) < 2 * fewest or not _are_whole(values[:32]):
        return None
    if float(np.fmax.reduce(values)) - float(np.fmin.reduce(values)) + 1 < fewest:
        return None
    rows = np.flatnonzero(~missing(column) if label is None else ~missing(column) & ~missing(label))
    if len(rows) > MAX_ROWS:  # the least values, and at least 200 levels of them
        ordered = np.sort(values[rows])
        distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
        rows = rows[values[rows] <= max(ordered[MAX_ROWS], distinct[:200][-1])]
    distinct, codes, sizes = np.unique(values[rows], return_inverse=True, return_counts=True)
    is_even = len(rows) and sizes.max() <= len(rows) * max(0.1, 3 / len(sizes))  # a common level is no one subject
    recur = len(sizes) >= fewest and np.sum(sizes > 1) >= 4
    return (rows, codes) if is_even and recur and _are_whole(distinct) else None


def _are_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or not (values > np.floor(values)).any()


def _judged(
    name: str,
    is_named: bool,
    rows: np.ndarray,
    codes: np.ndarray,
    others: Mapping[str, Column],
    label: Column | None,
    groups: Sequence[Sequence[str]],
) -> Key | None:
    levels = int(codes.max()) + 1
    names_subjects = is_named and bool(_SUBJECT_NAME.fullmatch(name) or not _MEASURE_NAME.fullmatch(name))

    def alike(cells: np.ndarray, within: np.ndarray, names: Sequence[str] = ()) -> bool:
        used = [one for other, one in others.items() if not names or other in names]
        return _are_alike(used[:: len(used) // MAX_COLUMNS + 1], rows, cells, within)

    if label is None:
        groups = groups if len(groups) == 2 and all(groups) else [[other] for other in list(others)[:MAX_COLUMNS]]
        clustered = (
            alike(codes, 0 * codes, group)
            or any(_has_level_effects(take(others[one], rows), codes) for one in group[:MAX_COLUMNS] if one in others)
            for group in groups
        )
        hang_together = levels >= MIN_LEVELS and sum(clustered) >= 2
        return Key(name, True, names_subjects and levels >= MANY_LEVELS) if hang_together else None
    labels = as_levels(take(label, rows)).codes.astype(np.int64)
    (observed, count), chance = copies.agreement(codes, labels), (np.bincount(labels) / len(labels)) ** 2
    classes, by_label = len(chance), labels * levels + codes
    if levels < 2 * classes or classes < 2:
        return None
    is_linked = copies.is_surprising(observed, chance, count)
    if observed.sum() - chance.sum() >= 0.9 * (1 - chance.sum()) and (is_linked or (is_named and levels < MIN_LEVELS)):
        is_key = (names_subjects and levels >= MIN_LEVELS) or alike(by_label, labels)
        is_key = is_key or any(_numbers_visits(take(one, rows), codes) for one in list(others.values())[:MAX_COLUMNS])
        return Key(name, True, names_subjects) if is_key else None
    # Where a subject has rows of several labels, those of one label may still be more alike, as when ids start again.
    if is_named and levels >= MANY_LEVELS and alike(by_label, labels):
        return Key(name, False, False) if is_linked or alike(codes * classes + labels, codes) else None
    return None


def _has_level_effects(column: Column, codes: np.ndarray) -> bool:
    """Whether each level's mean rank differs from the next one's far more than the spread within levels explains."""
    _, which, counts = np.unique(as_values(column), return_inverse=True, return_counts=True)
    ranks, sizes = (counts.cumsum() - counts / 2)[which], np.bincount(codes)
    means = np.bincount(codes, ranks) / sizes
    within = np.sum((ranks - means[codes]) ** 2) / (len(codes) - len(sizes))
    between = np.mean(np.diff(means) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1]))
    error = (3 / len(sizes) + 2 / (len(codes) - len(sizes))) ** 0.5
    return bool(between > within * max(1.5, 1 + 5 * error))


def _numbers_visits(column: Column, codes: np.ndarray) -> bool:
    """Whether no value recurs within a level, though many would by chance: the mark of a panel's waves."""
    values, sizes = as_levels(column).codes.astype(np.int64) + 1, np.bincount(codes)
    shares = np.bincount(values) / len(values)
    by_chance = (shares @ shares - 1 / len(values)) * (sizes @ (sizes - 1)) / 2
    return bool(by_chance >= 20 and len(np.unique(values * len(sizes) + codes)) == len(values))


def _are_alike(columns: Sequence[Column], rows: np.ndarray, cells: np.ndarray, within: np.ndarray) -> bool:
    """Whether a row is more like another of its cell than like one of the next cell, among rows equal in `within`.

    The next cell of a measurement, such as an age, is nearly as good as its own. That of a subject's number isn't.
    """
    from crossedge.statistics.draws import row_keys

    if not columns:
        return False
    matrix = np.nan_to_num(np.column_stack([as_values(take(one, rows)) for one in columns]).astype(np.float64))
    order = np.lexsort((row_keys(matrix, 0), cells))
    cells, within = cells[order], within[order]
    own = np.flatnonzero(cells[1:] == cells[:-1])
    other = np.minimum(own + np.bincount(cells)[cells[own]], len(cells) - 1)
    usable = (cells[other] != cells[own]) & (within[other] == within[own])
    own, other = (one[usable][:: usable.sum() // MAX_ROWS + 1] for one in (own, other))
    first, second, third = (matrix[order[at]] for at in (own, own + 1, other))
    votes = np.sign(np.sign(np.abs(first - third) - np.abs(first - second)).sum(axis=1))
    return bool(len(votes) and votes.mean() > max(0.1, 4 / len(votes) ** 0.5))
