"""How far can a classifier's error move from one domain to another, and which columns have moved?"""

from typing import Any

import numpy as np

from crossedge.analyses.bayes import shuffled_rows
from crossedge.analyses.columns import MISSING
from crossedge.analyses.sample import Sample
from crossedge.analyses.table import Table
from crossedge.errors import require
from crossedge.results import Shift
from crossedge.statistics import divergence
from crossedge.statistics.edgetests import edge_test
from crossedge.statistics.information import false_discovery
from crossedge.storage.names import SIDE

LEAST_ROWS = 20  # in each domain, and of labelled rows
MOST_SKEW = 2  # the bound loosens as the domains' sizes part, so the larger is thinned to this many times the smaller


def shift(table: Table, *, label: str | None = None, source_error: float | None = None, **options: Any) -> Shift:
    """Bound a classifier's error in a target domain: source error + labelling disagreement + total variation.

    label: the column of classes. The target may lack it. Without any, only the shift is described.
    source_error: your classifier's error on the source. By default, the upper bound for the best rule found.
    """
    from crossedge.representation import interval, subset
    from crossedge.trees.grow import tree_of

    require(source_error is None or 0 <= source_error <= 1, f"source_error is {source_error}; give a rate from 0 to 1.")
    sample = Sample(table, options, [SIDE], carry=[label] if label else [], layers=1)
    side, disagreement = sample.classes(0).codes, None
    require(np.bincount(side).min() >= LEAST_ROWS, f"This needs {LEAST_ROWS} rows in each table; give more.")
    if label:
        source_error, disagreement = _errors(sample, side, source_error)
    whole = edge_test(sample.tree(ordered=True), side, permutations=None, seed=sample.options.seed)

    # The domains as classes: a held-out rule's risk r bounds the divergence from below, as D ≥ 1 − r/(2pq).
    rows = shuffled_rows(sample, side, 2, _balanced(sample, side))
    share, balanced = float(rows.labels.mean()), edge_test(tree_of(rows.scaled), rows.labels)
    findings = interval.search(rows)
    held_out = divergence.clip(1 - min(map(findings.risk, findings.trials)) / (2 * share * (1 - share)))
    by_tree = divergence.clip(divergence.estimate(balanced.cross_edges, balanced.expected))
    highest = divergence.interval(max(held_out, by_tree), balanced.expected, balanced.variance, z=interval.Z)[1]
    variation = divergence.total_variation(highest, share)

    owners = np.array(
        sample.space.owners() if not sample.space.map else [f"z{at}" for at in range(rows.scaled.shape[1])]
    )
    names = list(dict.fromkeys(owners.tolist()))

    def alone(number: int) -> list[float]:
        outcome = edge_test(tree_of(rows.scaled[:, owners == names[number]]), rows.labels)
        return [divergence.clip(divergence.estimate(outcome.cross_edges, outcome.expected)), outcome.pvalue]

    key = ["shift", sample.digest(side), owners.tolist(), sample.space.scale, sample.options.seed]
    values = table.steps(key, len(names), alone, "Columns alone")
    columns = [
        {"column": name, "divergence": value, "adjusted_pvalue": pvalue}
        for name, value, pvalue in zip(
            names, values[:, 0].tolist(), false_discovery(values[:, 1]).tolist(), strict=True
        )
    ]
    carriers = []
    if whole.pvalue <= 0.01 or held_out > 3 * balanced.variance**0.5 / balanced.expected:
        path = subset.forward(rows.scaled, rows.labels, most=8, rows=4000, shortlist=16, patience=2)
        noise = 0.5 / min(len(rows.labels), 4000) ** 0.5  # a further column must gain a standard error
        carriers = list(dict.fromkeys(owners[min(path, key=lambda step: step[1] + noise * len(step[0]))[0]].tolist()))
    if disagreement is None and source_error is not None:
        sample.notes.append("The target has no labels, so the bound assumes that the labelling rule is unchanged.")
    if carriers and whole.pvalue > 0.05:
        sample.notes.append(
            "The tree of all the features misses this shift, hence its p-value; a held-out rule finds it."
        )
    return Shift(
        **sample.common(),
        bound=None if source_error is None else min(1.0, source_error + (disagreement or 0) + variation),
        source_error=source_error,
        disagreement=disagreement,
        total_variation=variation,
        divergence=max(held_out, by_tree),
        tree_divergence=by_tree,
        held_out_divergence=held_out,
        pvalue=whole.pvalue,
        columns=sorted(columns, key=lambda record: -record["divergence"]),
        carriers=carriers,
    )


def _errors(sample: Sample, side: np.ndarray, source_error: float | None) -> tuple[float, float | None]:
    """The error on the source, and the disagreement of the labelling rules if the target has labels."""
    from crossedge.representation import interval

    classes, label = sample.classes(1), sample.label_names[1]
    labelled = [np.flatnonzero((side == domain) & (classes.codes != MISSING)) for domain in (0, 1)]
    require(len(labelled[0]) >= LEAST_ROWS, f"This needs {LEAST_ROWS} labelled source rows; give more.")
    shared = not len(labelled[1]) or np.isin(classes.codes[labelled[1]], classes.codes[labelled[0]]).any()
    require(shared, f"The source and the target share no class of {label!r}; spell the labels alike in both.")
    if source_error is None:
        findings = interval.search(shuffled_rows(sample, classes.codes, len(classes.names), labelled[0]))
        source_error = interval.best_rule(findings)[2]
    if len(labelled[1]) < LEAST_ROWS:
        return source_error, None
    return source_error, _disagreement(sample, classes.codes, len(classes.names), labelled)


def _balanced(sample: Sample, side: np.ndarray) -> np.ndarray:
    from crossedge.statistics.draws import shuffled

    order, most = shuffled(sample.points, sample.options.seed, side), MOST_SKEW * np.bincount(side).min()
    return np.concatenate([order[side[order] == domain][:most] for domain in (0, 1)])


def _disagreement(sample: Sample, labels: np.ndarray, classes: int, labelled: list[np.ndarray]) -> float:
    """The mean distance, over the target's rows, between class probabilities fitted in each domain."""
    from sklearn.ensemble import ExtraTreesClassifier

    from crossedge.statistics.draws import shuffled

    points, seed, shares = sample.points, sample.options.seed, []
    orders = [rows[shuffled(points[rows], seed, labels[rows])[:10_000]] for rows in labelled]
    for order in orders:
        forest = ExtraTreesClassifier(
            60, min_samples_leaf=max(1, round(len(order) ** 0.5 / 8)), max_features=0.5, random_state=seed % 2**32
        )
        scores = np.zeros((len(orders[1]), classes))
        scores[:, np.unique(labels[order])] = forest.fit(points[order], labels[order]).predict_proba(points[orders[1]])
        shares.append(scores)
    return float(np.abs(shares[0] - shares[1]).sum(axis=1).mean() / 2)
