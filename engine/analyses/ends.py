"""The fields of `bayes` that rest on held-out evidence."""

from dataclasses import replace

import numpy as np

from crossedge.analyses.labelled import drawn_rows, evidence_of, labelled_rows, own_scores
from crossedge.analyses.sources import Checkpoints
from crossedge.heldout import gaussian, interval
from crossedge.heldout.curve import Curve
from crossedge.heldout.evidence import blended
from crossedge.heldout.interval import STRICT_Z, Reached, Z
from crossedge.heldout.losses import Costs, Loss, Squared, auc
from crossedge.heldout.rules import LabelledRows, leading_components
from crossedge.heldout.targets import chances_of
from crossedge.options import Record
from crossedge.prepare import PreparedData
from crossedge.prepare.targets import Target
from crossedge.statistics.neighbours import neighbours_means, votes
from crossedge.statistics.units import Units
from crossedge.trees.exact import tree_of
from crossedge.trees.tree import Tree

MAX_GAUSSIAN = 30  # classes, beyond which bounds that sum over pairs are useless
MAX_VOTES = 10**8  # rows × classes
WORTHWHILE = 0.92  # more rows help if ten times as many would leave less than this share of the loss


def held_out_ends(
    data: PreparedData, target: Target, costs: np.ndarray | None, tree: Tree, units: Units, checkpoints: Checkpoints
) -> Record:
    """Losses are those above the right answers' `costs`, or for a number in units of its variance."""
    shares = np.bincount(target.codes) / len(target.codes)
    is_error = costs is not None and np.array_equal(costs, 1 - np.eye(len(costs)))
    rows = labelled_rows(data, target, units, drawn_rows(data, target, evenly=costs is not None and not is_error))
    whole: Loss = Squared() if costs is None else Costs(costs, shares, np.ones(len(shares)))
    loss = whole
    if isinstance(whole, Costs) and not is_error:
        loss = replace(whole, thinning=shares * len(rows.labels) / np.bincount(rows.labels))
    evidence = evidence_of(rows, checkpoints)
    curve, risks = interval.learning_curve(evidence, rows, loss)
    guessing, scores = loss.of_guessing(rows.targets), evidence.scores[-1]
    fields: Record = {}
    rule, others = f"a blend led by {evidence.leader}", []
    if given := {name: data.labels[name] for name in data.plan.optional_labels}:
        theirs = blended(np.concatenate([[scores], own_scores(given, target)[:, rows.positions]]), rows)
        if (risk := float(loss.risks(chances_of(theirs), rows.targets).mean())) < 0.99 * curve.risk:
            fields["without_predictions"] = float(loss.of(chances_of(scores), rows.targets).mean())
            rule, scores, others = "a blend with your predictions", theirs, [risk]
    best = interval.reached(rule, loss.of(chances_of(scores), rows.targets), guessing, loss, rows.units, Z)
    upper = min([best, *_on_all_rows(tree, target, whole, units)])
    found = min(best.loss, upper.loss, float(guessing.mean()))

    has_pattern, lowers = interval.shows_pattern(risks[-1], rows, loss) or bool(others), []
    if units.are_rows and (is_error or costs is None):
        risk = interval.tree_risk(tree, target.codes, target.values)
        others.append(risk + 2 * (risk / len(data.ids)) ** 0.5)
        if not given:
            order = data.shuffled(target.identity())
            lowers.append(interval.in_few_columns(risk, data.points, target.codes, target.values, order, whole))
    others += [curve.risk * upper.upper / best.loss] if best.loss else []  # a rule on all the rows may do far better
    inferred = max([interval.inferred(curve, others, has_pattern, rows, loss), *lowers], key=lambda one: one.value)
    if costs is not None or evidence.flexibility >= interval.FLEXIBILITY:
        inferred = inferred._replace(value=min(inferred.value, interval.MOST_OF_ERROR * min(best.loss, upper.loss)))
    repeats = interval.among_repeats(tree, target.codes, target.values, whole, units)
    lower, fields["lower_evidence"] = max(inferred, repeats, key=lambda one: one.value)

    fields |= {"lower": min(lower, found), "upper": upper.upper, "best": upper, "reached": found}
    for name, factor in ("estimate", np.inf), ("ten_times_the_rows", 10 * len(data.ids) / len(rows.labels)):
        fields[name] = max(fields["lower"], found * curve.after(factor))
    fields["would_help"] = _advice(curve, found, fields["ten_times_the_rows"], has_pattern, rows)
    fields["auc"] = auc(scores[:, 1] - scores[:, 0], rows.labels) if target.width == 2 else None
    fields["curve"] = [
        {"rows": int(size), "rule": f"a blend led by {evidence.leader}", "risk": float(risk.mean())}
        | {"error": float(loss.of(chances_of(own), rows.targets).mean()), "cross_rate": _tree_risk(rows, target, size)}
        for size, own, risk in zip(evidence.sizes, evidence.scores, risks, strict=True)
    ]
    if is_error and target.width <= MAX_GAUSSIAN and not data.space.levels and not data.space.holes:
        model = gaussian.Model(leading_components(rows.scaled, 100), rows.labels)  # indicators are never normal
        fields["gaussian_bounds"] = gaussian.classical_bounds(model)
    return fields


def _on_all_rows(tree: Tree, target: Target, loss: Loss, units: Units) -> list[Reached]:
    if len(target.codes) * target.width > MAX_VOTES:
        return []
    if target.values is None:
        names = "always naming one class", "the vote of tree neighbours"
        near = votes(tree, target.codes, target.width, units, nearness=2)
    else:
        names = "always giving the mean", "the mean of tree neighbours"
        near = neighbours_means(tree, target.values, units)[:, None]
    guessing = loss.of_guessing(targets := target.matrix())
    losses = zip(names, (guessing, loss.of(near, targets)), strict=True)
    return [interval.reached(name, own, guessing, loss, units, STRICT_Z) for name, own in losses]


def _tree_risk(rows: LabelledRows, target: Target, size: int) -> float:
    values = None if target.values is None else target.values[rows.positions[:size]]
    return interval.tree_risk(tree_of(rows.scaled[:size]), rows.labels[:size], values)


def _advice(curve: Curve, found: float, more: float, has_pattern: bool, rows: LabelledRows) -> str | None:
    if not found:
        return None
    if more < WORTHWHILE * found and has_pattern:
        return "rows"
    return "columns" if rows.units.count > interval.FEW_ROWS and (curve.least > 0.6 * curve.risk) else "either"
