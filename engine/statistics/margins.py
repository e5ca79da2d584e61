"""How each column differs between the groups by itself: in location, spread, shape, values, levels or nulls."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from crossedge.statistics.nulls import Null

MOMENTS = ("location", "spread", "skew", "tails")  # the Hermite polynomials of a column's normal scores
BINS, MAX_VALUES, MAX_LEVELS, MIN_LEVEL_ROWS = 8, 12, 40, 3
CHUNK = 256  # columns that are scored at once


class Margin(NamedTuple):
    """One column."""

    values: np.ndarray  # numbers with NaN for missing, or a category's codes with −1
    is_category: bool

    def take(self, rows: np.ndarray | slice) -> Margin:
        return self._replace(values=self.values[rows])

    def gaps(self) -> np.ndarray:
        return self.values < 0 if self.is_category else np.isnan(self.values)

    def ranked(self) -> Margin:
        """With mid-ranks in place of numbers."""
        if self.is_category:
            return self
        _, which, counts = np.unique(self.values, return_inverse=True, return_counts=True)
        return Margin(np.where(self.gaps(), np.nan, (counts.cumsum() - counts / 2)[which]), False)


class Inflation(NamedTuple):
    """How many times more a long sum of a column varies than if its rows were independent."""

    values: float = 1.0
    nulls: float = 1.0
    heap: float | None = None  # of which of two far-apart heaps a value is in, if there are two
    levels: tuple[tuple[int, float], ...] = ()  # those that are common enough to have their own, by their codes

    def of(self, how: str, level: float = -1) -> float:
        own = {"nulls": self.nulls, "heap": self.heap, "levels": dict(self.levels).get(int(level))}
        return own.get(how) or self.values

    def thinned(self, share: float) -> Inflation:
        levels = tuple((level, 1 + (own - 1) * share) for level, own in self.levels)
        return Inflation(1 + (self.values - 1) * share, 1 + (self.nulls - 1) * share, self.heap, levels)


class Part(NamedTuple):
    """One way in which one column can differ."""

    column: int
    how: str
    squares: np.ndarray  # for each relabelling, about a χ² with these degrees
    degrees: int
    signed: np.ndarray  # for two groups, the score of each relabelling; of levels, that of the most raised one
    level: float = 0  # the value, or the code of the level, that differs most


def normal_scores(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scores of the distinct values by their mid-ranks, how many rows have each, and which each row has.

    Missing values come last, with a score of 0.
    """
    distinct, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    counts = np.where(np.isnan(distinct), 0, counts)
    return mid_scores(counts), counts, which


def mid_scores(counts: np.ndarray) -> np.ndarray:
    """The normal scores of ordered values that so many rows have."""
    return np.where(counts, ndtri((counts.cumsum() - counts / 2) / max(1, counts.sum())), 0)


def moment_basis(scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Values × MOMENTS. The polynomials are orthogonal on these rows, so that with ties a spread is no location."""
    count = min(int(np.count_nonzero(counts)), len(MOMENTS) + 1)
    powers = np.vander(scores, count, increasing=True) * (counts > 0)[:, None]
    factor = np.asarray(np.linalg.qr(powers * np.sqrt(counts / counts.sum())[:, None], mode="r"))
    return (powers @ np.linalg.pinv(factor * np.sign(factor.diagonal())[:, None], rcond=1e-9))[:, 1:]


def plain_axes(margins: Sequence[Margin], levels: int) -> tuple[np.ndarray, np.ndarray]:
    """Standardised normal scores, and indicators of a few common levels and of nulls; and each axis's column."""
    axes: list[np.ndarray] = []
    owners: list[int] = []
    for at, (values, is_category) in enumerate(margins):
        if is_category:
            counts = np.bincount(values + 1)
            common = np.argsort(-counts, kind="stable")[: min(levels, np.count_nonzero(counts) - 1)]
            own = [values + 1 == code for code in common]
        else:
            scores, _, which = normal_scores(values)
            own = [scores[which], np.isnan(values)]
        own = [(one - one.mean()) / spread for one in own if (spread := one.std()) > 1e-9]
        axes, owners = axes + own, owners + [at] * len(own)
    return np.array(axes, np.float32).reshape(len(axes), len(margins[0].values)).T, np.array(owners, np.int64)


def _number_totals(values: np.ndarray, null: Null) -> list[tuple[str, np.ndarray]]:
    scores, counts, which = normal_scores(values)
    if (distinct := int(np.count_nonzero(counts))) < 2:
        return []
    totals = null.totals(moment_basis(scores, counts).astype(np.float32)[which])
    found = [(how, totals[:, [at]]) for at, how in enumerate(MOMENTS[: totals.shape[1]])]
    if distinct > len(MOMENTS) + 1:
        bins = np.where(counts, (counts.cumsum() - counts / 2) * BINS // counts.sum(), BINS).astype(np.int64)
        found.append(("shape", _present_totals(bins[which], BINS, null)))
    return found


def _present_totals(codes: np.ndarray, absent: int, null: Null) -> np.ndarray:
    """The totals of the codes below `absent`, among the rows that have one, so that more nulls move none of them."""
    totals, counts = null.level_totals(codes), np.bincount(codes)
    if len(counts) <= absent:
        return totals
    return totals[:, :absent] + np.outer(totals[:, absent], counts[:absent] / max(1, int(counts[:absent].sum())))


def _category_totals(codes: np.ndarray, null: Null) -> tuple[np.ndarray, np.ndarray]:
    """The totals of the commonest levels and then of all the others, and those levels' codes, ending in −1."""
    counts = np.bincount(codes + 1, null.weights(len(codes)), 2)[1:].round(3)
    common = np.argsort(-counts, kind="stable")[: min(MAX_LEVELS, np.count_nonzero(counts >= MIN_LEVEL_ROWS))]
    place = np.append(np.full(len(counts), len(common)), len(common) + 1)
    place[common] = np.arange(len(common))
    return _present_totals(place[codes], len(common) + 1, null), np.append(common, -1)


def _value_totals(values: np.ndarray, null: Null) -> tuple[np.ndarray, np.ndarray]:
    """The totals of a number's commonest values, and of its ends if they recur, as a sentinel would; and the values."""
    distinct, which = np.unique(values, return_inverse=True)
    counts = np.bincount(which, null.weights(len(values))).round(3)  # of units, so that copies make no value common
    present = int(np.sum(~np.isnan(distinct)))
    chosen = np.unique(np.append(np.argsort(-counts[:present], kind="stable")[:MAX_VALUES], [0, present - 1]))
    if present <= 2 or not len(chosen := chosen[counts[chosen] >= MIN_LEVEL_ROWS]):
        return np.empty((0, 0)), distinct[:0]
    place = np.where(np.isnan(distinct), len(chosen) + 1, len(chosen))
    place[chosen] = np.arange(len(chosen))
    return _present_totals(place[which], len(chosen) + 1, null)[:, : len(chosen)], distinct[chosen]


def value_codes(margin: Margin, bins: int) -> np.ndarray:
    """Each row's level; or of a number, its value if that is common, and otherwise its bin."""
    distinct, which, counts = np.unique(margin.values, return_inverse=True, return_counts=True)
    is_common = counts >= max(MIN_LEVEL_ROWS, len(which) / 200)
    others = 0 if margin.is_category else (counts.cumsum() - counts / 2) * bins // len(which)
    return np.where(is_common | np.isnan(distinct), bins + np.cumsum(is_common | np.isnan(distinct)) - 1, others)[which]


def parts_of(margins: Sequence[Margin], null: Null) -> list[Part]:
    parts = []
    for start in range(0, len(margins), CHUNK):
        found, levels = [], {}
        for at, (values, is_category) in enumerate(margins[start : start + CHUNK], start):
            if is_category:
                totals, levels[at] = _category_totals(values, null)
                found.append((at, "levels", totals))
            else:
                found += [(at, *one) for one in _number_totals(values, null)]
                totals, levels[at] = _value_totals(values, null)
                found += [(at, "value", totals)] if len(levels[at]) else []
            if 0 < (gaps := margins[at].gaps()).sum() < len(values):
                found.append((at, "nulls", null.level_totals(gaps.astype(np.int64))[:, 1:]))
        if not found:
            continue
        scores = null.scores(np.hstack([totals for _, _, totals in found]))
        signed, squares = np.ascontiguousarray(scores[-1].T), np.ascontiguousarray(np.sum(scores**2, axis=0).T)
        ends = np.cumsum([totals.shape[1] for _, _, totals in found])
        for (at, how, totals), end in zip(found, ends, strict=True):
            own, width = slice(end - totals.shape[1], end), int(np.sum(np.abs(totals).max(axis=0) > 1e-4))
            free = max(1, width - 1)  # the shares of levels add up to 1
            level = float(levels[at][signed[own, 0].argmax()]) if how in ("levels", "value") else 0
            total = squares[own].sum(axis=0) * np.float32(free / max(1, width))
            if how == "value":  # one at a time, by Bonferroni's bound
                total, free = (squares[own].max(axis=0) - 2 * math.log(max(1, width))).clip(min=0), 1
                level = float(levels[at][squares[own, 0].argmax()])
            leading = signed[own][squares[own, 0].argmax()] if how == "value" else signed[own].max(axis=0)
            parts.append(Part(at, how, total, free * (null.classes - 1), leading, level))
    return parts


def evidence(squares: np.ndarray, degrees: int) -> np.ndarray:
    """About −log of a χ²'s p-value, by Chernoff's bound, so that parts of different degrees can be ranked."""
    ratio = np.maximum(squares / degrees, 1)
    return degrees / 2 * (ratio - 1 - np.log(ratio))
