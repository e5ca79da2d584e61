"""Where exactly a change lies, and how large it is, from held-out probabilities of each row's side."""

import numpy as np

from crossedge.heldout.contrast import HeldOut, held_out
from crossedge.statistics.scan import MIN_ROWS, Cut
from crossedge.statistics.series import Series, thinned
from crossedge.statistics.units import Units

NEAR_ROWS, FAR_ROWS, SIDE_ROWS = 1000, 500, 800  # around a cut; on each side of those; and of each of two periods
FLOOR = 0.003  # of a likelihood ratio, so that no one row decides
DROP = 4.0  # the fall of the log likelihood at the ends of a 95% interval: 3.7 for known distributions (Siegmund 1988)


def sides(series: Series, positions: np.ndarray, labels: np.ndarray, seed: int) -> HeldOut:
    """Tell apart the rows of two labels, as if both had as many."""
    share = len(positions) / len(series)
    block = min(3 * series.most_inflation(share), int(np.bincount(labels).min()) / 10)
    units = Units(len(positions))
    if series.most_inflation(share) > 1.5 and block > 1:  # a row would give away the side of those next to it
        unit = (np.arange(len(positions)) / block).astype(np.int64)
        units = Units(len(positions), unit)
    points, margins = series.points(series.rows[positions]), [one.take(positions) for one in series.margins]
    return held_out(points, margins, labels, units, np.random.default_rng(seed).permutation(len(labels)), evenly=True)


def divergence_of(pair: Series, seed: int) -> float:
    """Between the two moments of a series."""
    middle = int(pair.moments[1])
    positions = np.append(thinned(0, middle, SIDE_ROWS), thinned(middle, len(pair), SIDE_ROWS))
    return sides(pair, positions, (positions >= middle).astype(np.int64), seed).estimate


def locate(series: Series, cut: Cut, seed: int) -> tuple[Cut, float]:
    """The likeliest position of the one change in a series, with its 95% interval; and its divergence."""
    for turn in range(5):
        spare = max(0, NEAR_ROWS - (cut.high - cut.low)) // 2
        start, stop = max(0, cut.low - spare), min(len(series), cut.high + spare)
        near = thinned(start, stop, NEAR_ROWS)
        positions = np.concatenate([thinned(0, start, FAR_ROWS), near, thinned(stop, len(series), FAR_ROWS)])
        labels = (positions >= cut.position).astype(np.int64)
        if min(labels.sum(), len(labels) - labels.sum()) < MIN_ROWS:
            return cut, divergence_of(series.parted(cut.position), seed)
        held = sides(series, positions, labels, seed)
        ratios = np.zeros(len(positions))
        ratios[held.rows] = np.log(FLOOR + 2 * held.chances) @ [1, -1]
        moments = series.moments[series.moments.searchsorted(start) : series.moments.searchsorted(stop, "right")]
        moments = moments[np.minimum(moments, len(series) - moments) >= MIN_ROWS]
        gains = np.append(0, ratios.cumsum())[positions.searchsorted(moments)]
        if held.value * len(positions) < 10:  # so few rows don't show it, and the scan read them all
            break
        drop = DROP * series.most_inflation(len(near) / (stop - start)) ** 0.5
        likely, best = moments[gains >= gains.max() - drop], moments[gains == gains.max()]
        is_thinned, width = len(near) < stop - start, cut.high - cut.low
        is_narrower = likely[-1] - likely[0] < width / 2
        if is_thinned and not is_narrower and gains[moments.searchsorted(cut.position)] > gains.max() - DROP:
            break
        cut = Cut(int(best[len(best) // 2]), int(likely[0]), int(likely[-1]))
        # The rule is fitted again if it was trained with many rows on the wrong side.
        is_clean = np.sum(labels != (positions >= cut.position)) <= 0.02 * np.bincount(labels).min()
        if not (is_thinned and is_narrower) and (is_clean or turn > 1):
            break
    return cut, held.estimate
