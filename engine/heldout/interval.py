"""An interval for the least possible loss. Held-out rules reach the upper end, and the lower end is inferred."""

from typing import NamedTuple

import numpy as np

from crossedge.heldout.curve import SLOWEST, Curve, fit_curve
from crossedge.heldout.evidence import Evidence
from crossedge.heldout.losses import Costs, Loss, upper_limit
from crossedge.heldout.rules import LabelledRows
from crossedge.heldout.targets import chances_of
from crossedge.statistics.counts import cross_edges
from crossedge.statistics.neighbours import half_squared_differences
from crossedge.statistics.units import Units
from crossedge.trees.exact import tree_of
from crossedge.trees.tree import Tree

Z, STRICT_Z = 1.645, 2.33  # each end is one-sided at 95%; evidence that is only an alternative is at 99%
FLEXIBILITY = 0.03  # parametric rules are as good as any if the blend gains less than this share on them
FEW_ROWS = 400  # the lower end gives up a share (FEW_ROWS/N)^1.5 of the risk, for structure too fine to show
MIN_LEFT = 0.4  # of the risk; a curve that may fall further than this may go on to 0
MOST_OF_ERROR = 0.82  # of the loss reached; for a number or flipped labels the bound leaves no other room for bias
DENSE = 25  # rows along each axis, at which a tree's edges are short enough to show the risk directly


class Bound(NamedTuple):
    value: float
    evidence: str


class Reached(NamedTuple):
    upper: float
    loss: float  # held out
    rule: str
    rows: int


def reached(rule: str, losses: np.ndarray, guessing: np.ndarray, loss: Loss, units: Units, z: float) -> Reached:
    worst = float((loss.matrix * loss.thinning[:, None]).max() if isinstance(loss, Costs) else losses.max())
    return Reached(
        upper_limit(losses, float(guessing.mean()), units, z, worst), float(losses.mean()), rule, len(losses)
    )


def learning_curve(evidence: Evidence, rows: LabelledRows, loss: Loss) -> tuple[Curve, np.ndarray]:
    """The curve, and each row's risk at each size."""
    risks = np.array([loss.risks(chances_of(scores), rows.targets) for scores in evidence.scores])
    return fit_curve(risks, rows.units, evidence.flexibility < FLEXIBILITY, isinstance(loss, Costs)), risks


def shows_pattern(risks: np.ndarray, rows: LabelledRows, loss: Loss) -> bool:
    """Whether these risks are clearly below those of knowing only the targets' means."""
    guessing = loss.risks(np.broadcast_to(rows.targets.mean(axis=0), rows.targets.shape), rows.targets)
    gains = 0.98 * guessing - risks
    return bool(gains.mean() > Z * rows.units.standard_error(gains))


def inferred(curve: Curve, others: list[float], has_pattern: bool, rows: LabelledRows, loss: Loss) -> Bound:
    """The least loss at the least risk that more rows could plausibly bring. `others` are risks that were seen."""
    count = rows.units.count
    if count <= FEW_ROWS:
        return Bound(0.0, f"{count} {'rows' if rows.units.are_rows else 'units'} are too few to support a lower end")
    if not has_pattern:
        return Bound(0.0, "no rule found a pattern, and the rows are too sparse to exclude one")
    # What does better than the curve's own rules shows a fall that the curve knows nothing of.
    beaten = max(0.0, curve.risk - min(others, default=curve.risk)) * 4**SLOWEST / (4**SLOWEST - 1)
    limit = min(curve.least, curve.risk - beaten) - curve.risk * (FEW_ROWS / count) ** 1.5
    if limit <= MIN_LEFT * curve.risk:
        return Bound(0.0, "the learning curve is still falling too fast, or is too uncertain, to rule out 0")
    return Bound(loss.least(limit), f"the learning curve, whose risk may still fall by {1 - limit / curve.risk:.0%}")


def among_repeats(tree: Tree, labels: np.ndarray, values: np.ndarray | None, loss: Loss, units: Units) -> Bound:
    """Rows with equal features get one answer from any rule, so their best answer's loss can't be beaten on average."""
    rows, losses = np.flatnonzero(tree.copies[tree.point] > 1), np.zeros(len(labels))
    if not len(rows):
        return Bound(0.0, "no rows repeat")
    _, cell, sizes = np.unique(tree.point[rows], return_inverse=True, return_counts=True)
    if isinstance(loss, Costs):
        from scipy.sparse import csr_array

        counts = csr_array((np.ones(len(rows)), (cell, labels[rows])), shape=(len(sizes), len(loss.matrix)))
        losses[rows] = loss.matrix[labels[rows], (counts @ loss.matrix).argmin(axis=1)[cell]]
    elif values is not None:
        losses[rows] = (values[rows] - (np.bincount(cell, values[rows]) / sizes)[cell]) ** 2 * (sizes / (sizes - 1))[
            cell
        ]
    value = max(0.0, float(losses.mean()) - STRICT_Z * units.standard_error(losses))
    return Bound(value, f"the {len(rows):,} rows that repeat another's features")


def tree_risk(tree: Tree, labels: np.ndarray, values: np.ndarray | None) -> float:
    """The cross rate; or for a number, half the mean squared difference along the edges. Both run high."""
    if values is None:
        return cross_edges(tree, labels, int(labels.max()) + 1) / len(labels)
    return half_squared_differences(tree, values)


def in_few_columns(
    risk: float, points: np.ndarray, labels: np.ndarray, values: np.ndarray | None, order: np.ndarray, loss: Loss
) -> Bound:
    """The tree's own `risk`, less the fall to come if its excess goes as the edges' length, N^(−1/d)."""
    (count, axes), quarter = points.shape, order[: len(order) // 4]
    if count ** (1 / axes) < DENSE or count <= FEW_ROWS:
        return Bound(0.0, "the rows are sparse")
    early = tree_risk(tree_of(points[quarter]), labels[quarter], None if values is None else values[quarter])
    spread = (risk**0.5 if values is None else risk * np.std(values**2) ** 0.5 * 1.5) / count**0.5
    limit = risk - (max(0.0, early - risk) + 2 * spread) / (4 ** (1 / max(2, axes)) - 1) - STRICT_Z * spread
    return Bound(
        loss.least(limit) if limit > MIN_LEFT * risk else 0.0, "the tree, whose edges are short in so few columns"
    )
