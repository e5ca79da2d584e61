"""The part of `shift` that needs labels: the errors in both domains, and which kind of shift there is."""

from typing import TYPE_CHECKING

import numpy as np

from crossedge.analyses.differences import compared_columns, margins_of
from crossedge.analyses.labelled import labelled_rows
from crossedge.analyses.sources import build_tree
from crossedge.errors import require
from crossedge.options import Record
from crossedge.prepare import MISSING, PreparedData
from crossedge.prepare.targets import Target
from crossedge.statistics.edgetests import PERMUTATIONS
from crossedge.statistics.units import Units, turns

if TYPE_CHECKING:
    from crossedge.heldout.rules import LabelledRows

MIN_ROWS = 20  # in each domain, and of labelled rows
FEATURES, SHARES, RULE = "features", "class shares", "labelling rule"


def domain_errors(data: PreparedData, units: Units, order: np.ndarray, known: Record) -> Record:
    """The fields of `Shift` that the labels add or change. `known` has those from the features alone."""
    from crossedge.heldout import contrast, transfer

    side, rows = data.classes().codes, _labelled(data, units, order)
    in_target = side[rows.positions] == 1
    best = transfer.transfer(rows, in_target)
    wrong = best.scores.argmax(axis=1) != rows.labels
    error = best.upper if known["source_error"] is None else known["source_error"]
    fields: Record = {"source_error": error, "classifier": best.name}

    domains = contrast.held_out(data.points, margins_of(compared_columns(data)), side, units, order)
    every = np.full(len(side), np.nan)
    every[domains.rows] = domains.chances[:, 1]
    is_scored = ~np.isnan(chances := every[rows.positions])
    is_covered = transfer.covers(domains.chances[side[domains.rows] == 1, 1], float(side.mean()))
    if (weighed := is_scored & ~in_target).any() and is_covered:
        fields["estimated_error"] = transfer.weighted_error(wrong[weighed], chances[weighed])
    if not in_target.any():
        return fields

    codes, names = data.classes(data.plan.optional_labels[0])
    kinds, scored, measured = known["kinds"], np.flatnonzero(is_scored), np.flatnonzero(in_target)
    if len(new := np.setdiff1d(rows.labels[measured], codes[side == 0])):
        kinds, fields["new_classes"] = [RULE, *kinds], [names[at] for at in new]
    elif transfer.shares_have_changed(rows, in_target) and _classes_are_alike(data, rows, in_target):
        kinds = [SHARES]
    elif transfer.rule_has_changed(rows.take(scored), best.scores[scored], in_target[scored], chances[scored]):
        kinds = [RULE, *kinds]
    most = transfer.error_limit(wrong[measured], rows.take(measured), 2.33)
    # What the best classifier found can't learn, a better one may, and that part of the rule may have changed unseen.
    unlearned = 2 * max(0.0, best.error - error)
    # If the rule is seen to change, any classifier errs at most where that one does, or where the two differ.
    seen = most + best.upper if RULE in kinds else most - best.upper - known["total_variation"]
    fields["disagreement"] = min(1.0, max(_disagreement(rows, in_target) + unlearned, seen))
    return fields | {"kinds": kinds, "target_error": float(wrong[measured].mean())}


def _labelled(data: PreparedData, units: Units, order: np.ndarray) -> "LabelledRows":
    """The source's labelled rows, with the target's if there are enough."""
    from crossedge.heldout.evidence import max_rows

    (label,), side = data.plan.optional_labels, data.classes().codes
    classes = data.classes(label)
    source, target = (order[(side[order] == at) & (classes.codes[order] != MISSING)] for at in (0, 1))
    require(len(source) >= MIN_ROWS, f"This needs {MIN_ROWS} labelled source rows; give more.")
    require(not units.take(source).shortage(), f"The source's rows are too few of the {units.text}; give more.")
    shared = not len(target) or np.isin(classes.codes[target], classes.codes[source]).any()
    require(shared, f"The source and the target share no class of {label!r}; spell the labels alike in both.")
    limit = max_rows(len(classes.names))
    target = target[: limit // 3 if len(target) >= MIN_ROWS else 0]
    among = np.concatenate([source[: limit - len(target)], target])
    rows = labelled_rows(data, Target(*classes), units, data.shuffled(classes.codes, among))
    if data.space.map or data.space.metric == "cosine":
        return rows
    # A classifier knows only the source's scale. In the pooled one, a column that broke would shrink out of its use.
    own, is_number = rows.scaled[side[rows.positions] == 0], [axis.part is None for axis in data.space.axes()]
    spreads = np.where(is_number & (own.std(axis=0) > 1e-12), own.std(axis=0), 1)
    return rows._replace(scaled=(rows.scaled - own.mean(axis=0)) / spreads)


def _disagreement(rows: "LabelledRows", in_target: np.ndarray) -> float:
    """The mean distance, over the target's rows, between class probabilities fitted in each domain."""
    from crossedge.heldout.classifiers import smooth_forest

    parts = [rows.take(np.flatnonzero(mask)[:10_000]) for mask in (~in_target, in_target)]
    a, b = (smooth_forest(part.scaled, part.labels, parts[1].scaled, rows.classes, rows.seed) for part in parts)
    return float(np.abs(a - b).sum(axis=1).mean() / 2)


def _classes_are_alike(data: PreparedData, rows: "LabelledRows", in_target: np.ndarray) -> bool:
    """Whether the domains look the same once both are thinned to the same class shares."""
    from crossedge.heldout.transfer import LEVEL
    from crossedge.statistics.margins import Margin
    from crossedge.statistics.nulls import null_for
    from crossedge.statistics.views import auto_test

    cells = rows.labels * 2 + in_target
    counts = np.bincount(cells, minlength=2 * rows.classes).reshape(-1, 2)
    quotas = np.outer((counts / counts.sum(axis=0)).min(axis=1), counts.sum(axis=0)).round().ravel()
    kept = np.flatnonzero(turns(cells) < quotas[cells])
    some, side, units = data.take(rows.positions[kept]), in_target[kept].astype(np.int32), rows.units.take(kept)
    if np.bincount(side, minlength=2).min() < MIN_ROWS or units.shortage(side):
        return False
    # The label is a feature here, or labels that were swapped between classes would pass.
    points = np.hstack([some.points, np.eye(rows.classes)[rows.labels[kept]]])
    margins = [Margin(rows.labels[kept], True), *margins_of(compared_columns(some))]
    null = null_for(side, units, np.arange(len(kept)), PERMUTATIONS, rows.seed)
    return auto_test(build_tree(points), points, margins, null).pvalue > LEVEL
