"""How much does a row tell about the parameters that it was drawn with?"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from crossedge.analyses import features
from crossedge.analyses.columns import Levels
from crossedge.analyses.features import Names
from crossedge.analyses.sample import Sample
from crossedge.analyses.table import MemoryTable, Table
from crossedge.errors import InputError, require
from crossedge.results import Fisher
from crossedge.statistics import divergence
from crossedge.statistics.edgetests import edge_test

MOST_PAIRS = 300
LEAST_ROWS = 10  # at each setting


def fisher(table: Table, *, parameters: Names, **options: Any) -> Fisher:
    """Estimate the Fisher information matrix and its Cramér-Rao bound, from samples drawn at nearby parameter values.

    parameters: the columns that hold the values with which each row was drawn.
    """
    from crossedge.statistics import fisher as method
    from crossedge.trees.grow import tree_of

    names = features.resolve(parameters, table, list(table.kinds))
    require(names, "Name the columns of parameter values with --parameters.")
    sample = Sample(table, options, names)
    columns = [sample.column(at) for at in range(len(names))]
    values = [
        features.as_numbers(name, one, sample.ids) if isinstance(one, Levels) else one
        for name, one in zip(names, columns, strict=True)
    ]
    settings, setting, sizes = np.unique(
        np.column_stack(values).astype(np.float64), axis=0, return_inverse=True, return_counts=True
    )
    require(
        sizes.min() >= LEAST_ROWS, f"A parameter setting has {sizes.min()} rows; draw at least {LEAST_ROWS} at each."
    )
    pairs = np.column_stack(np.triu_indices(len(settings), 1))
    pairs = pairs[
        np.random.default_rng(sample.options.seed).permutation(len(pairs))[: max(MOST_PAIRS, 4 * len(names) ** 2)]
    ]
    steps = settings[pairs[:, 0]] - settings[pairs[:, 1]]
    spans = np.ptp(settings, axis=0)
    enough = spans.all() and np.linalg.matrix_rank(method.design(steps / spans)) == len(names) * (len(names) + 1) // 2
    require(
        enough,
        "The settings don't vary in enough directions; draw at a centre and one step along each parameter, at least.",
    )
    points = sample.points

    def step(number: int) -> list[float]:
        a, b = pairs[number]
        rows = np.flatnonzero((setting == a) | (setting == b))
        outcome = edge_test(tree_of(points[rows]), (setting[rows] == b).astype(np.int8))
        value = divergence.estimate(outcome.cross_edges, outcome.expected)
        return [value, *method.normal_shift(value, outcome.expected, outcome.variance, sizes[a] / len(rows))]

    key = ["fisher", sample.digest(setting), len(names), sample.options.seed]
    found, squared, errors = table.steps(key, len(pairs), step, "Pairs of settings").T
    require(
        found.min() < 0.9, "The samples barely overlap, so they say nothing of small steps; draw at closer settings."
    )
    matrix = method.fit(steps, squared, errors)
    regular = np.linalg.cond(matrix * np.outer(spans, spans)) < 1e6
    fitted = method.design(steps) @ matrix.ravel()
    return Fisher(
        **sample.common(),
        parameters=names,
        information=matrix.tolist(),
        cramer_rao=np.linalg.inv(matrix).tolist() if regular else None,
        settings=len(settings),
        pairs=[
            dict(zip(("divergence", "measured", "fitted"), row, strict=True))
            for row in np.column_stack([found, squared, fitted]).tolist()
        ],
    )


def simulate(sampler: Callable[..., Any], theta: Any, rows: int, seed: int) -> tuple[MemoryTable, list[str]]:
    """Draw samples around θ, with each parameter's step tuned to a divergence that is small yet clear of the noise."""
    from crossedge.analyses.compare import compare

    centre, rng = np.atleast_1d(np.asarray(theta, np.float64)), np.random.default_rng(seed)
    axes = np.diag(np.where(centre != 0, np.abs(centre) / 10, 0.1))
    for at, axis in enumerate(axes):
        for _ in range(30):
            a, b = (MemoryTable.of(sampler(centre + sign * axis, min(rows, 4000), rng)) for sign in (-1, 1))
            found = compare(a.above(b, ("a", "b")), permutations=0).divergence
            if 0.08 <= found <= 0.2:
                break
            axis *= np.clip(np.sqrt(0.13 / max(found, 1e-3)), 0.25, 2)
        else:
            raise InputError(
                f"No step in parameter {at} changes the samples moderately; check that the sampler uses it."
            )
    diagonals = [(a + sign * b) / np.sqrt(2) for a, b in itertools.combinations(axes, 2) for sign in (-1, 1)]
    settings = [centre + sign * step for step in [*axes, *diagonals] for sign in (-1, 1)] * (1 if len(axes) > 1 else 4)
    draws = [np.asarray(sampler(setting, rows, rng)) for setting in settings]
    values = np.repeat(settings, [len(draw) for draw in draws], axis=0)
    return MemoryTable.of(np.concatenate(draws)).beside(MemoryTable.of(values, "theta"))
