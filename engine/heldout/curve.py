"""Where a learning curve is heading.

The risk after training on n rows is taken to be r + a·n^(−b). Three sizes, each four times the last, fix r, a and b:
the falls between them are in the ratio 4^b, and what is still to come is the last fall over 4^b − 1.
"""

from typing import NamedTuple

import numpy as np

from crossedge.statistics.units import Units

DRAWS = 2000
# The range of b that the lower end allows for, where flexible rules lead and where parametric ones do as well as any.
# In theory the former is 2/(2 + d) for a rough function of d columns, here 5 to 2, and the latter is 1.
FLEXIBLE, PARAMETRIC = (0.3, 0.5), (0.75, 1.0)
SLOWEST = FLEXIBLE[0]
TRAINING_NOISE = 0.12  # the spread of a fall from one training set to another, as a share of it


class Curve(NamedTuple):
    risk: float  # at the largest size
    least: float  # the 5% point of the limit
    remaining: float  # the likeliest fall that is still to come
    rate: float  # the likeliest b

    def after(self, factor: float) -> float:
        """The share of the risk that so many times the rows would leave."""
        return 1 - self.remaining * (1 - factor**-self.rate) / self.risk if self.risk else 1.0


def fit_curve(risks: np.ndarray, units: Units, is_parametric: bool, has_slack: bool) -> Curve:
    """From sizes × rows. The level and the falls are drawn from their sampling distributions.

    The HP bound `has_slack` for a limit that is somewhat too high. Without that, flexible rules get the slowest rate.
    """
    rng, risk = np.random.default_rng(0), float(risks[-1].mean())
    if len(risks) == 1:
        return Curve(risk, 0.0, 0.0, 1.0)

    def drawn(values: np.ndarray, noise: float) -> np.ndarray:
        return rng.normal(values.mean(), np.hypot(units.standard_error(values), noise * values.mean()), DRAWS)

    *earlier, last = (drawn(one, TRAINING_NOISE) for one in -np.diff(risks, axis=0))
    last = last.clip(min=1e-12)
    rates = np.log((earlier[-1] / last).clip(min=1)) / np.log(4) if earlier else np.zeros(DRAWS)
    allowed = rates.clip(*PARAMETRIC) if is_parametric else rates.clip(*FLEXIBLE) if has_slack else SLOWEST
    least = float(np.quantile(drawn(risks[-1], 0) - last / (4**allowed - 1), 0.05))
    rate = float(np.clip(np.median(rates), *PARAMETRIC))
    # A fall that is mostly noise is mostly discounted.
    return Curve(risk, least, min(risk, float(np.quantile(last, 0.25)) / (4**rate - 1)), rate)
