"""How low can any classifier's error go?"""

from typing import TYPE_CHECKING, Any

import numpy as np

from crossedge.analyses.columns import Levels
from crossedge.analyses.sample import Sample
from crossedge.analyses.table import Table
from crossedge.errors import require
from crossedge.results import BayesError
from crossedge.statistics import bounds
from crossedge.statistics.counts import crossing, mixing

if TYPE_CHECKING:
    from crossedge.representation.evidence import Rows

MOST_GAUSSIAN = 30  # classes, beyond which sums over pairs say nothing


def bayes(table: Table, *, label: str, quick: bool = False, target: float | None = None, **options: Any) -> BayesError:
    """Bound the Bayes error: the least error that any classifier can reach on these features.

    label: the column of classes.
    quick: give only the large-sample plug-in bounds from one tree, without the search for held-out evidence.
    target: an error rate, to be judged `reachable`, `unlikely` or `undecided`.
    """
    require(
        target is None or 0 <= target <= 1, f"The target is {target}; give an error rate from 0 to 1, such as 0.05."
    )
    require(
        target is None or not quick, "The quick bounds can't judge a target, since they run high; leave out --quick."
    )
    sample = Sample(table, options, [label], layers=1, least=4 if quick else 10)
    classes = sample.classes()
    sizes = np.bincount(classes.codes)
    matrix = mixing(sample.tree(ordered=not quick), classes.codes, len(sizes))
    rate = crossing(matrix) / len(classes.codes)
    hp_lower, hp_upper = bounds.lower_bound(rate, len(sizes)), bounds.upper_bound(rate, len(sizes))
    if quick:
        upper = min(hp_upper, 1 - float(sizes.max() / sizes.sum()))
        fields: dict[str, Any] = {"lower": min(hp_lower, upper), "upper": upper, "gaussian_bounds": {}, "curve": []}
        fields["lower_evidence"] = "large-sample bound from one tree"
        fields["upper_evidence"] = fields["lower_evidence"] if upper == hp_upper else "always naming the largest class"
    else:
        fields = _search(sample, classes, rate)
    verdict = None
    if target is not None:
        verdict = "reachable" if fields["upper"] <= target else "unlikely" if target < fields["lower"] else "undecided"
        if target > 0.5:
            sample.notes.append(f"The target is an error rate. For an accuracy of {target:.0%}, give {1 - target:.3g}.")
        elif verdict == "undecided" and target < hp_lower:
            sample.notes.append("hp_lower is above the target, but it runs high at real sizes; more rows could decide.")
    return BayesError(
        **sample.common(),
        **fields,
        quick=quick,
        hp_lower=hp_lower,
        hp_upper=hp_upper,
        cross_edges=crossing(matrix),
        target=target,
        verdict=verdict,
        classes=classes.sizes(),
        overlap=bounds.overlap(matrix, sizes).tolist(),
    )


def shuffled_rows(sample: Sample, labels: np.ndarray, classes: int, among: np.ndarray | None = None) -> "Rows":
    """The rows that the search for evidence will see, out of all or of those `among`."""
    from crossedge.analyses.columns import take
    from crossedge.representation.evidence import Rows
    from crossedge.representation.interval import most_rows
    from crossedge.statistics.draws import shuffled

    pool = slice(None) if among is None else among
    order = np.arange(len(labels))[pool][
        shuffled(sample.points[pool], sample.options.seed, labels[pool])[: most_rows(classes)]
    ]
    scaled = sample.points[order].astype(np.float64)
    raw = sample.space.unscaled({name: take(one, order) for name, one in sample.columns.items()}).astype(np.float64)
    if sample.space.map or sample.space.metric == "cosine":  # the question is about the space, which forgets something
        raw = scaled
    if sample.space.scale == "none":
        scaled = (scaled - scaled.mean(axis=0)) / np.where(np.ptp(scaled, axis=0) > 0, scaled.std(axis=0), 1)
    return Rows(scaled, raw, labels[order], classes, sample.options.seed)


def _search(sample: Sample, classes: Levels, rate: float) -> dict[str, Any]:
    from crossedge.representation import gaussian, interval
    from crossedge.representation.evidence import leading_components
    from crossedge.representation.subset import cross_rate
    from crossedge.runtime import serial_blas

    count = len(classes.names)
    rows = shuffled_rows(sample, classes.codes, count)
    findings = interval.search(rows)
    upper, least_error = interval.upper_end(findings, sample.tree(), classes.codes)
    lower, curve = interval.lower_end(findings, rate, least_error)
    for point in curve:
        size = point["rows"]
        whole = size == len(classes.codes)
        point["cross_rate"] = rate if whole else cross_rate(rows.scaled[:size], rows.labels[:size])
    with serial_blas:
        classical = (
            gaussian.classical_bounds(gaussian.Model(leading_components(rows.scaled, 100), rows.labels))
            if count <= MOST_GAUSSIAN
            else {}
        )
    return {
        "lower": min(lower.value, upper.value),
        "upper": upper.value,
        "lower_evidence": lower.evidence,
        "upper_evidence": upper.evidence,
        "gaussian_bounds": classical,
        "curve": curve,
    }
