"""How doubtful each row's label is, by its neighbours and by held-out rules."""

from typing import NamedTuple

import numpy as np

from crossedge.analyses.labelled import drawn_rows, evidence_of, labelled_rows
from crossedge.analyses.sources import Checkpoints
from crossedge.heldout import noise
from crossedge.heldout.blend import fit_blend
from crossedge.heldout.targets import chances_of, scores_of
from crossedge.prepare import PreparedData
from crossedge.prepare.targets import Target
from crossedge.statistics.neighbours import neighbours_means, votes
from crossedge.statistics.units import Units
from crossedge.trees.tree import Tree

MIN_ROWS = 30  # with fewer, the neighbours are all there is
MAX_UNSEEN = 30_000  # rows that the rules score besides those that they are trained on
LISTED = 2  # robust standard deviations


class Doubts(NamedTuple):
    scores: np.ndarray
    is_listed: np.ndarray
    likelier: np.ndarray  # each row's likeliest class, or its predicted number
    flagged: int
    wrong: int | None  # how many labels may be wrong in all; None if only the neighbours were asked
    has_pattern: bool


def doubts_of(data: PreparedData, target: Target, graph: Tree, units: Units, checkpoints: Checkpoints) -> Doubts:
    tame, codes, rows = target.tamed(), target.codes, np.arange(len(target.codes))
    if tame.values is None:
        chances = votes(graph, codes, target.width, units).astype(np.float64).round(5)
    else:
        chances = neighbours_means(graph, tame.values, units)[:, None].round(5)
    has_pattern = True
    if has_rules := not data.sides and len(codes) >= MIN_ROWS and not units.shortage(codes):
        chances, targets = _with_rules(data, tame, units, chances, checkpoints), tame.matrix()
        has_pattern = noise.beats_chance(np.sum((chances - targets) ** 2) / len(codes), targets, units.count)
    if target.values is not None:
        said = tame.centre + tame.spread * chances[:, 0]
        scores = noise.surprises((target.centre + target.spread * target.values - said) / tame.spread, chances[:, 0])
        flagged = int(np.sum(scores > noise.FAR))
        return Doubts(scores, scores > LISTED, said, flagged, flagged, has_pattern)
    own, likelier = chances[rows, codes], chances.argmax(axis=1)
    is_listed = chances[rows, likelier] > own
    if not has_rules:
        return Doubts(1 - own, is_listed, likelier, int(is_listed.sum()), None, True)
    # A rare class is outvoted everywhere, even where it is densest.
    is_listed &= own < (np.bincount(codes) / len(codes))[codes]
    share = noise.wrong_share(chances, codes)
    flagged = int(np.sum(is_listed & (noise.chances_of_wrong(own, share, target.width) > 0.5)))
    return Doubts(1 - own, is_listed, likelier, flagged, max(flagged, round(share * len(codes))), has_pattern)


def _with_rules(
    data: PreparedData, target: Target, units: Units, near: np.ndarray, checkpoints: Checkpoints
) -> np.ndarray:
    """Each row's predicted targets, from a blend of the evidence of `bayes` and of its `near` neighbours.

    In a table too large for the rules, they also score the rows that the neighbours doubt most. The others keep the
    neighbours' own prediction.
    """
    drawn, is_unseen = drawn_rows(data, target), np.ones(len(near), bool)
    is_unseen[drawn] = False
    if len(rest := data.shuffled(target.identity(), np.flatnonzero(is_unseen))):
        gaps = np.sum((near[rest] - target.matrix(rest)) ** 2, axis=1)
        drawn = np.append(drawn, rest[np.argsort(-gaps, kind="stable")[: min(MAX_UNSEEN, 2 * len(drawn))]])
        units = units.with_unseen(is_unseen)
    rows = labelled_rows(data, target, units, drawn)
    voted, seen = np.array([near, scores_of(near, 0.05)]), ~is_unseen[rows.positions]
    scores = np.vstack([evidence_of(rows, checkpoints).scores[-1:], voted[:, rows.positions]])
    found = fit_blend(voted[:, rows.positions[seen]], rows.targets[seen]).scores(voted)
    found[rows.positions] = fit_blend(scores[:, seen], rows.targets[seen]).scores(scores)
    return chances_of(found).round(9)
