"""The centre and spread of a numeric column, which a few wild values must not decide."""

import math

import numpy as np

# A value is wild if it is this many times farther from the median than nine tenths of the values that are off it.
WILD, WILD_AMONG_FEW, FEW = 20, 1000, 10
MIN_INFLATION = 3  # wild values count only if they multiply the standard deviation by this


def location(column: np.ndarray, scale: str) -> list[float]:
    """A column's centre and spread, which is 0 if it is constant. If it has wild values, the others' range follows."""
    values = np.sort(column)  # which makes the sums, to their last bit, independent of row order
    if values.dtype.kind == "f" and np.isnan(values[-1]):
        values = values[~np.isnan(values)]
    if not len(values) or values[0] == values[-1]:
        return [float(values[0]) if len(values) else 0.0, 0.0]
    if scale == "robust":
        first, median, third = np.quantile(values.astype(np.float64), [0.25, 0.5, 0.75]).tolist()
        if third > first:
            return [median, (third - first) / 1.3489795003921634]  # the standard deviation, if the column is normal
    whole, tame = moments(values), _without_wild(values)
    if len(tame) < len(values) and whole[1] > MIN_INFLATION * (rest := moments(tame))[1]:
        return [*rest, float(tame[0]), float(tame[-1])]
    return whole


def moments(values: np.ndarray) -> list[float]:
    """The mean and standard deviation of sorted values."""
    extent = max(float(values[-1]), -float(values[0]))
    unit = 1.0 if 1e-100 < extent < 1e100 else 2.0 ** math.frexp(extent)[1] / 2  # keeps the squares in range
    values = values / unit if unit != 1 else values
    return [float(values.mean(dtype=np.float64)) * unit, float(values.std(dtype=np.float64)) * unit]


def _without_wild(values: np.ndarray) -> np.ndarray:
    """Of sorted values, those that aren't wild."""
    middle = values[len(values) // 2]
    below, above = int(values.searchsorted(middle)), int(values.searchsorted(middle, "right"))
    median, off = float(middle), below + len(values) - above
    # Most columns have a tenth of those values near enough to the farthest one, which two look-ups show.
    tail, reach = off // 10 + 2, max(median - float(values[0]), float(values[-1]) - median) / WILD
    if tail <= len(values) and max(median - float(values[tail - 1]), float(values[-tail]) - median) >= reach:
        return values
    distances = np.abs(values.astype(np.float64) - median)
    usual = float(np.quantile(distances[distances > 0], 0.9, method="lower")) if distances.any() else 0.0
    return values[distances <= usual * (WILD if off >= FEW else WILD_AMONG_FEW)]


def drawn_in(values: np.ndarray, spread: float, low: float, high: float) -> np.ndarray:
    """Values beyond a range, brought to within a few spreads of it. They keep their order, and stay the farthest."""
    inside = values.astype(np.float64).clip(low, high)
    excess = values - inside
    return inside + np.sign(excess) * spread * np.log1p(np.log(np.abs(excess) + spread) - math.log(spread))
