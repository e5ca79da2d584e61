"""What the analyses of a label share: the rows that held-out rules see, and the evidence from them, which is stored."""

from typing import TYPE_CHECKING

import numpy as np

from crossedge.analyses.sources import Checkpoints
from crossedge.errors import InputError, option, require
from crossedge.prepare import Column, Levels, PreparedData, take
from crossedge.prepare.columns import as_levels, missing
from crossedge.prepare.targets import Target
from crossedge.statistics.units import Units, turns

if TYPE_CHECKING:
    from crossedge.heldout.evidence import Evidence
    from crossedge.heldout.rules import LabelledRows


def drawn_rows(data: PreparedData, target: Target, evenly: bool = False) -> np.ndarray:
    """As many rows as the rules take, at random. With `evenly`, the largest classes give way first."""
    from crossedge.heldout.evidence import max_rows

    order, limit = data.shuffled(target.identity()), max_rows(target.width)
    return order[np.sort(np.argsort(turns(target.codes[order]), kind="stable")[:limit])] if evenly else order[:limit]


def labelled_rows(data: PreparedData, target: Target, units: Units, shuffled: np.ndarray) -> "LabelledRows":
    from crossedge.heldout.rules import LabelledRows

    order = units.spread(shuffled)
    raw = native = scaled = data.points[order].astype(np.float64)
    categorical = [False] * scaled.shape[1]
    # A representation and the cosine metric discard information, which the raw columns must not bring back.
    if not data.space.map and data.space.metric != "cosine":
        columns = {name: take(one, order) for name, one in data.columns.items()}
        raw = data.space.unscaled(columns).astype(np.float64)
        native = np.column_stack([_common_codes(one) if isinstance(one, Levels) else one for one in columns.values()])
        categorical = [isinstance(one, Levels) for one in columns.values()]
    if data.space.scale in ("none", "rank") or data.space.map:
        spreads = scaled.std(axis=0) * (np.ptp(scaled, axis=0) > 0)
        scaled = (scaled - scaled.mean(axis=0)) / np.where(spreads > 0, spreads, 1)
    labelled = target.codes[order], target.matrix(order), units.take(order)
    return LabelledRows(scaled, raw, native.astype(np.float64), categorical, *labelled, data.plan.seed, order)


def _common_codes(levels: Levels) -> np.ndarray:
    counts = np.bincount(levels.codes + 1, minlength=len(levels.names) + 1)[1:]
    return np.append(np.argsort(np.argsort(-counts, kind="stable")), np.nan)[levels.codes]


def evidence_of(rows: "LabelledRows", checkpoints: Checkpoints) -> "Evidence":
    """It doesn't depend on the loss, or on which analysis asks."""
    from crossedge.heldout.evidence import VERSION, Evidence, search
    from crossedge.trees.digests import column_digests, row_digests

    parts = [row_digests(np.nan_to_num(one, nan=np.pi)) for one in (rows.scaled, rows.native, rows.targets)]
    unseen = [] if rows.units.unseen is None else [rows.units.unseen.astype(np.int64)]
    content = column_digests([*parts, *rows.units.columns(), *unseen, np.arange(len(rows.labels))]).sum()
    key = ["evidence", VERSION, int(content), rows.seed]
    return Evidence.unpacked(checkpoints.once(key, lambda: search(rows).packed()), len(rows.labels))


def own_scores(columns: dict[str, Column], target: Target) -> np.ndarray:
    """Rules × rows × targets, from the user's predictions: values, classes, or scores or probabilities of classes."""
    found, numbers = [], {}
    for name, column in columns.items():
        gaps = missing(column) if isinstance(column, Levels) else ~np.isfinite(column)
        require(not gaps.any(), f"Column {name!r} has no prediction for {gaps.sum():,} rows; filter them out.")
        is_few = isinstance(column, Levels) or len(np.unique(column)) <= target.width
        if is_few and target.values is None and set((said := as_levels(column)).names) <= set(target.names):
            found.append(np.eye(target.width)[[target.names.index(one) for one in said.names]][said.codes])
        elif isinstance(column, Levels):
            raise InputError(f"Column {name!r} holds neither numbers nor the label's classes; give predictions.")
        else:
            numbers[name] = column.astype(np.float64)
    if target.values is not None:
        return np.array([(one[:, None] - target.centre) / target.spread for one in numbers.values()])
    if target.width == 2:  # which class a score favours shows in the labels
        lines = [
            np.log(one + 1e-6) - np.log(1 + 1e-6 - one) if 0 <= one.min() <= one.max() <= 1 else one
            for one in numbers.values()
        ]
        found += [np.outer(one * np.sign(np.cov(one, target.codes)[0, 1]), [0, 1]) for one in lines]
    elif numbers:
        from scipy.optimize import linear_sum_assignment

        cause = f"There are {target.width} classes and {len(numbers)} columns of scores"
        require(len(numbers) == target.width, f"{cause}; give {option('predictions')} one for each, or the classes.")
        matrix = np.column_stack(list(numbers.values()))
        matrix = matrix[:, linear_sum_assignment(target.matrix().T @ matrix, maximize=True)[1]]
        found.append(np.log(matrix + 1e-6) if 0 <= matrix.min() <= matrix.max() <= 1 else matrix)
    return np.array(found)
