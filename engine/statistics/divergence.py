"""The Henze-Penrose divergence, D = 1 − R/E[R], where E[R] = 2mn/N is the cross count expected under the null."""

import math

Z95 = 1.959963984540054


def estimate(cross: float, expected: float) -> float:
    """The estimate before it is clipped to [0, 1]."""
    return 1 - cross / expected


def clip(value: float) -> float:
    return min(1.0, max(0.0, value))


def variance(divergence: float, expected: float, null_variance: float) -> float:
    """The variance of the estimate when the divergence is D: (1 − D)(V₀ + 2 E[R] D)/E[R]².

    The first term is the tree's own noise, the null variance V₀ of R, which only the overlap produces. The second is
    the variance of R's influence function, at its largest for a given D, for equal or very unequal samples alike.
    """
    return (1 - divergence) * (null_variance + 2 * expected * divergence) / expected**2


def interval(
    unclipped: float, expected: float, null_variance: float, share: float = 1.0, z: float = Z95
) -> list[float]:
    """The values of D within z standard errors of the estimate, each at its own variance, as in Wilson's interval.

    `share` scales the variance, for an estimate that averages several trees.
    """
    centre, k = clip(unclipped), share * z * z / expected**2
    a, b = 1 + 2 * k * expected, 2 * centre + k * (2 * expected - null_variance)
    root = math.sqrt(max(0.0, b * b - 4 * a * (centre * centre - k * null_variance)))
    return [min(centre, clip((b - root) / (2 * a))), max(centre, clip((b + root) / (2 * a)))]


def total_variation(divergence: float, proportion: float) -> float:
    """The bound TV ≤ √(D/(4pq))."""
    return clip(math.sqrt(clip(divergence) / (4 * proportion * (1 - proportion))))
