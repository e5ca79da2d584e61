"""How much do columns tell about one another?"""

import functools
from typing import Any

import numpy as np

from crossedge.analyses import features
from crossedge.analyses.features import Names
from crossedge.analyses.sample import Sample
from crossedge.analyses.table import Table
from crossedge.errors import listed, require, require_whole
from crossedge.results import CopulaDependence, Information
from crossedge.runtime import executor
from crossedge.statistics import information
from crossedge.trees.limits import check_time

LEAST_ROWS = 10
LEAST_TREE_SECONDS = 2e-4  # to draw, build and count a tiny tree


def check(proportion: float, permutations: int, options: dict[str, Any]) -> None:
    require(0.01 <= proportion <= 0.99, f"The proportion is {proportion}; give one from 0.01 to 0.99.")
    require_whole(permutations, "permutations", 1)
    mixes = options.get("metric", "euclidean").lower() == "cosine" or options.get("representation")
    require(
        not mixes,
        "The cosine metric and representations mix the columns, which makes them dependent; leave that option out.",
    )


def check_count(trees: float, what: str, fewer: str) -> None:
    """Refuse so many trees that they would take hours however small they were. Threads can't share Python's part."""
    check_time(
        trees * LEAST_TREE_SECONDS * (1 if executor().remote else executor().workers),
        what,
        f"{fewer}, or go on with --force.",
    )


def check_trees(points: np.ndarray, trees: float) -> None:
    """Refuse so many trees of this size if they would take hours."""
    check_count(trees, f"{trees:,.0f} trees", "ask for fewer --permutations")
    if trees * points.size * len(points) > 1e12:
        from crossedge.trees.grow import cost
        from crossedge.trees.points import distinct

        check_time(trees * cost(distinct(points)[0]), f"{trees:,.0f} trees of {len(points):,} rows")


def mi(
    table: Table, *, x: Names, y: Names, proportion: float = 0.5, permutations: int = 20, **options: Any
) -> Information:
    """Estimate the HP mutual information of two groups of columns, by split and permute.

    x, y: the two groups; text columns are one-hot encoded.
    proportion: the share p of rows that are kept as they are. It is part of the quantity's definition.
    permutations: replicates to average.
    """
    from crossedge.statistics.draws import row_keys

    check(proportion, permutations, options)
    require(options.get("features") is None, "--x and --y name the features here; leave out --features.")
    numeric = features.numeric_texts(table)
    xs, ys = (features.choose(table, names, options.get("exclude"), [], numeric)[0] for names in (x, y))
    require(not set(xs) & set(ys), f"{listed(sorted(set(xs) & set(ys)))} is in both --x and --y; keep it in one.")
    sample = Sample(table, options | {"features": xs + ys}, least=LEAST_ROWS)
    points, width = sample.points, sum(name in xs for name in sample.space.owners())
    estimate, each = information.NOTHING, []
    varies = np.ptp(points, axis=0) > 0
    if varies[:width].any() and varies[width:].any():
        check_trees(points, permutations)
        kept, seed = information.kept_rows(len(points), proportion), sample.options.seed
        draw = functools.partial(information.split_and_permute, points, width, row_keys(points, seed), kept)
        values = table.replicates(sample, ["mi", width, proportion, seed], permutations, draw, information.measure)
        estimate, each = information.combine(values, proportion), (1 - values[:, 0] / values[:, 1]).tolist()
    return Information(
        **sample.common(),
        **estimate._asdict(),
        proportion=proportion,
        permutations=permutations,
        computed=table.computed,
        replicates=each,
    )


def copula(
    table: Table, *, proportion: float = 0.5, permutations: int = 5, simulations: int | None = None, **options: Any
) -> CopulaDependence:
    """Estimate the total dependence of the features, from their ranks against uniform points.

    proportion: the rows' share p among the rows and the uniform points.
    permutations: draws of uniform points to average.
    simulations: of independent ranks, for the bias and the p-value. By default 200,000/N, from 20 to 1,000.
    """
    from crossedge.statistics import copula as method

    check(proportion, permutations, options)
    require_whole(simulations, "simulations", 5)
    sample = Sample(table, options | {"scale": "none"}, least=LEAST_ROWS)
    require(len(sample.features) > 1, "Dependence takes two columns or more; name them with --features.")
    require(not sample.space.levels, f"{listed(sample.space.levels)} is text, which has no ranks; use `mi` for it.")
    points, seed = sample.points[:, np.ptp(sample.points, axis=0) > 0], sample.options.seed
    others, count = method.uniform_rows(len(points), proportion), simulations or method.default_simulations(len(points))
    estimate, each, bias = information.NOTHING, [], 0.0
    if points.shape[1] > 1:
        ranks, shape = method.random_ranks(points, seed), (len(points), points.shape[1])
        check_trees(ranks, permutations * (count + 1) / proportion)
        raw = table.steps(
            ["copula", sample.digest(), others, seed],
            permutations,
            lambda at: [method.raw_estimate(ranks, others, seed, at)],
            "Replicates",
        )
        key = ["copula null", shape, others, seed, permutations]
        null = table.steps(
            key,
            count,
            lambda at: [method.null_estimate(shape, others, seed, permutations, at)],
            "Simulating the null",
            shared=True,
        )
        estimate, bias = method.calibrate(raw[:, 0], null[:, 0], len(points), others), float(null.mean())
        each = ((raw[:, 0] - bias) / (1 - bias)).tolist()
    phi_squared, renyi = method.implied_bounds(estimate.estimate, proportion)
    return CopulaDependence(
        **sample.common(),
        **estimate._asdict(),
        proportion=proportion,
        permutations=permutations,
        computed=table.computed,
        replicates=each,
        bias=bias,
        simulations=count,
        phi_squared_lower=phi_squared,
        renyi_upper=renyi,
    )
