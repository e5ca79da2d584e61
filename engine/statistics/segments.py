"""Any number of changes, by scanning a series, cutting it, and scanning the parts.

A part is tested at the level times its share of the rows. The parts without a change don't overlap, so the chance of
any false change stays within the level.
"""

import itertools
from typing import NamedTuple

import numpy as np

from crossedge.runtime import parallel
from crossedge.statistics.scan import MIN_ROWS, Cut, Scan, scan
from crossedge.statistics.series import RUNS, Series

LEVEL = 0.05
EPISODE = 0.03  # a segment with a smaller share of the rows
SHORT, AROUND = 6, 12  # in runs: an episode that is looked at more closely, and the stretch on each side of it


class Change(NamedTuple):
    around: np.ndarray  # the positions of the rows that are compared
    cut: Cut  # among those
    pvalue: float  # adjusted for the whole series


class Found(NamedTuple):
    cut: Cut
    pvalue: float


def find_changes(series: Series, seed: int) -> list[Change]:
    """Episodes chop a series into parts too small to show a faint change, so it is searched again without them.

    Their ends come first. A later change may be one of those again.
    """
    found = _find_cuts(series, seed)
    stretches = _between_neighbours([one.cut for one in found], len(series))
    sizes = np.diff([0, *(one.cut.position for one in found), len(series)])
    is_short = sizes < EPISODE * len(series)
    is_short &= sizes[is_short].sum() < len(series) / 3
    changes = [
        Change(np.arange(start, stop), cut.moved(-start), pvalue)
        for (cut, pvalue), (start, stop) in zip(found, stretches, strict=True)
    ]
    if not is_short.any():
        return changes
    rest = np.flatnonzero(np.repeat(~is_short, sizes))
    others = [one._replace(around=rest[one.around]) for one in find_changes(series.take(rest), seed)]
    return list(itertools.compress(changes, is_short[:-1] | is_short[1:])) + others


def _find_cuts(series: Series, seed: int) -> list[Found]:
    found: list[Found] = []
    parts = [(0, len(series))]

    def split(part: tuple[int, int]) -> list[Found]:
        start, stop = part
        share = (stop - start) / len(series)
        pvalue, cuts = _scan_closely(series.part(start, stop), LEVEL * share, seed)
        return [Found(cut.moved(start), pvalue / share) for cut in cuts]

    while parts:
        splits = list(zip(parts, parallel(split, parts), strict=True))
        found += [one for _, own in splits for one in own]
        parts = []
        # The rows right beside a cut may belong to either side, and would pass for a change of their own.
        for (start, stop), own in splits:
            reach = max(MIN_ROWS, 1.5 * (stop - start) / RUNS)
            unsure = [np.clip(one.cut[1:], one.cut.position - reach, one.cut.position + reach) for one in own]
            ends = [start, *series.nearest_moments(np.ravel(unsure)).tolist(), stop]
            pairs = zip(ends[::2], ends[1::2], strict=True) if own else ()
            parts += [(a, b) for a, b in pairs if b - a >= 2 * MIN_ROWS]
    return _confirmed(series, sorted(found), seed)


def _scan_closely(series: Series, level: float, seed: int) -> Scan:
    """An episode of a few runs may fill only a part of them, so it is scanned again with shorter ones."""
    pvalue, cuts = scan(series, level, seed)
    run, offset = len(series) / RUNS, 0
    while run > 1 and cuts:
        ends = [one.position for one in cuts]
        ends = ends if ends[1:] else sorted([ends[0], 0 if ends[0] < len(series) / 2 else len(series)])
        start, stop = series.nearest_moments(np.add(ends, [-AROUND * run, AROUND * run])).tolist()
        if ends[1] - ends[0] > SHORT * run or stop - start > len(series) / 2:
            break
        closer = scan(part := series.part(start, stop), 1e-3, seed).cuts
        if len(closer) < len(cuts):
            break
        series, cuts, run, offset = part, closer, len(part) / RUNS, offset + start
    return Scan(pvalue, [one.moved(offset) for one in cuts])


def _between_neighbours(cuts: list[Cut], rows: int) -> list[tuple[int, int]]:
    """For each cut, the stretch from the one before to the one after."""
    positions = [0, *(one.position for one in cuts), rows]
    return list(zip(positions[:-2], positions[2:], strict=True))


def _confirmed(series: Series, found: list[Found], seed: int) -> list[Found]:
    """Test each cut again between its neighbours, and drop the weakest until all hold."""

    def test(stretch: tuple[int, int]) -> Scan:
        part = series.part(*stretch)
        return scan(part, LEVEL * len(part) / len(series), seed, episodes=False)

    scans: dict[tuple[int, int], Scan] = {}
    while True:
        stretches = _between_neighbours([one.cut for one in found], len(series))
        new = [one for one in stretches if one not in scans]
        scans |= zip(new, parallel(test, new), strict=True)
        pvalues = [scans[one].pvalue * len(series) / (one[1] - one[0]) for one in stretches]
        if max(pvalues, default=0) <= LEVEL:
            break
        del found[int(np.argmax(pvalues))]
    # Without the other changes a cut is placed better, unless the runs are now too long, or it has met another change.
    for at, ((cut, pvalue), stretch) in enumerate(zip(found, stretches, strict=True)):
        again = scans[stretch].cuts[0].moved(stretch[0])
        is_better = (
            again.high - again.low < 2 * (cut.high - cut.low) and again.low <= cut.high and cut.low <= again.high
        )
        found[at] = Found(again if is_better else cut, max(pvalue, pvalues[at]))
    return found[:1] + [b for a, b in itertools.pairwise(found) if b.cut.position - a.cut.position >= MIN_ROWS]
