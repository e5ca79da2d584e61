"""Levels that begin at once and then stay. A scan allows for the other levels' memory, and so may miss a new one."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from crossedge.statistics.scan import Cut
from crossedge.statistics.series import Series

STRETCHES, MIN_ROWS, MIN_SHARE = 10, 30, 0.02
LEVEL = 0.002


class Onset(NamedTuple):
    column: int
    level: int
    cut: Cut
    pvalue: float  # the chance that the stretches which hold the level are the last ones, by Bonferroni's bound


def find_onsets(series: Series) -> Iterator[Onset]:
    """A level counts if it is sprinkled evenly from its first row on. One that comes in spells or slowly doesn't."""
    categories = {at: one.values for at, one in enumerate(series.margins) if one.is_category}
    common = {at: np.flatnonzero(np.bincount(codes + 1)[1:] >= MIN_ROWS) for at, codes in categories.items()}
    tried = sum(map(len, common.values()))
    for at, codes in categories.items():
        for level in np.setdiff1d(common[at], codes[:200]).tolist():
            rows = np.flatnonzero(codes == level)
            span, earlier = len(series) - int(rows[0]), int(rows[0])
            pvalue = tried / math.comb(STRETCHES * earlier // span + STRETCHES, STRETCHES)
            counts = np.bincount((rows - earlier) * STRETCHES // span, minlength=STRETCHES)
            is_sprinkled = len(rows) >= MIN_SHARE * span and np.mean(np.diff(rows) > 1) > 0.5
            if pvalue <= LEVEL and is_sprinkled and counts.min() >= counts.mean() / 4:
                # Its first row comes later than the change, by up to three of the usual gaps.
                bounds = [max(1, earlier - 3 * span // len(rows)), earlier]
                low, high = series.moments[series.moments.searchsorted(bounds, "right") - 1].tolist()
                if high:
                    yield Onset(at, level, Cut(high, low or high, high), pvalue)
