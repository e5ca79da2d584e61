"""How much does a row tell about the parameters that it was drawn with?"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from crossedge.analyses.base import Question
from crossedge.analyses.compare import compare
from crossedge.analyses.differences import size_of
from crossedge.analyses.sources import Checkpoints, TreeSource, build_tree
from crossedge.display import plots
from crossedge.errors import InputError, option, require
from crossedge.options import REQUIRED, CommonOptions, Names, declare
from crossedge.prepare import Data, FeatureChooser, Levels, MemoryTable, Plan, PreparedData, find_units, make_plan
from crossedge.prepare.parsing import as_numbers
from crossedge.results import Records, Result
from crossedge.statistics.between import unit_test

Sampler = Callable[[np.ndarray, int, "np.random.Generator"], Data]

MAX_PAIRS = 300
MIN_ROWS = 10  # at each setting


@dataclass(frozen=True, kw_only=True)
class Fisher(Result):
    """The result of `fisher`."""

    headline = "settings"
    essentials = ("parameters", "information", "cramer_rao")

    parameters: list[str]
    information: list[list[float]]  #: J, for one row
    cramer_rao: list[list[float]] | None  #: its inverse; None if J is singular
    settings: int  #: distinct parameter values
    pairs: Records  #: the divergence, and the squared step uᵀJu measured and fitted, of each pair of settings used

    def finding(self) -> str:
        if self.cramer_rao is None:
            return "Some combination of the parameters leaves no trace in these samples, so it can't be estimated."
        errors = zip(self.parameters, np.sqrt(np.diag(self.cramer_rao)), strict=True)
        lowest = ", ".join(f"{error:.3g}/√n for {name}" for name, error in errors)
        return f"From n rows, the least standard error of an unbiased estimate is about {lowest}."

    def draw(self, axes: "plots.Axes") -> None:
        fitted, measured = ([pair[name] for pair in self.pairs] for name in ("fitted", "measured"))
        axes.plot(fitted, measured, "o", color=plots.BLUE, markersize=4)
        axes.axline((0, 0), slope=1, color=plots.GREY)
        axes.set(xlabel="squared step under the fitted information", ylabel="squared step measured")


@dataclass(frozen=True, kw_only=True)
class FisherQuestion(Question[Fisher]):
    result = Fisher

    parameters: Names = declare(REQUIRED, "The columns of the values that each row was drawn with.", "COLS")

    def plan(self, chooser: FeatureChooser) -> Plan:
        names = chooser.resolve(self.parameters)
        require(names, f"Name the columns of parameter values with {option('parameters')}.")
        return make_plan(chooser, self, names)

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> Fisher:
        from crossedge.statistics import fisher as method

        labels = data.labels.items()
        values = [as_numbers(name, one, data.ids) if isinstance(one, Levels) else one for name, one in labels]
        count, points, thetas = len(values), data.coded, np.column_stack(values).astype(np.float64)
        settings, setting, sizes = np.unique(thetas, axis=0, return_inverse=True, return_counts=True)
        require(sizes.min() >= MIN_ROWS, f"A setting has {sizes.min()} rows; draw at least {MIN_ROWS} at each.")
        pairs = np.column_stack(np.triu_indices(len(settings), 1))
        pairs = pairs[np.random.default_rng(self.seed).permutation(len(pairs))[: max(MAX_PAIRS, 4 * count**2)]]
        steps, spans = settings[pairs[:, 0]] - settings[pairs[:, 1]], np.ptp(settings, axis=0)
        require(
            spans.all() and np.linalg.matrix_rank(method.design(steps / spans)) == count * (count + 1) // 2,
            "The settings don't vary in enough directions; draw at a centre and one step along each parameter.",
        )
        units = find_units(data, setting)
        require(not units.shortage(setting), f"The rows make only {units.text}; draw more at each setting.")

        def step(number: int) -> list[float]:
            a, b = pairs[number]
            rows = np.flatnonzero((setting == a) | (setting == b))
            pair, labels, own = data.take(rows), (setting[rows] == b).astype(np.int8), units.take(rows)
            outcome = unit_test(build_tree(points[rows]), labels, own)
            value = size_of(outcome, pair, labels, own, pair.shuffled(labels)).estimate
            return [value, *method.normal_shift(value, outcome.expected, outcome.variance, sizes[a] / len(rows))]

        key = [data.digest(setting, *units.columns()), count, self.seed]
        found, squared, errors = checkpoints.run(key, len(pairs), step, "Pairs").T
        require(found.min() < 0.9, "The samples barely overlap, so they say nothing of small steps; draw closer ones.")
        matrix = method.fit(steps, squared, errors)
        table = np.column_stack([found, squared, method.design(steps) @ matrix.ravel()]).tolist()
        is_regular = np.linalg.cond(matrix * np.outer(spans, spans)) < 1e6
        return Fisher(
            **data.result_fields(checkpoints.work, units=units),
            parameters=list(data.labels),
            information=matrix.tolist(),
            cramer_rao=np.linalg.inv(matrix).tolist() if is_regular else None,
            settings=len(settings),
            pairs=Records(dict(zip(("divergence", "measured", "fitted"), row, strict=True)) for row in table),
        )


def _simulate(sampler: Sampler, theta: Data, rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Samples around θ, and their settings. Each step is tuned to a divergence that is small yet clear of noise."""
    centre, rng = np.atleast_1d(np.asarray(theta, np.float64)), np.random.default_rng(seed)
    axes = np.diag(np.where(centre != 0, np.abs(centre) / 10, 0.1))
    for at, axis in enumerate(axes):
        for _ in range(30):
            a, b = (sampler(centre + sign * axis, min(rows, 4000), rng) for sign in (-1, 1))
            found = compare(a, b, permutations=19, independent=True).divergence
            if 0.08 <= found <= 0.2:
                break
            axis *= np.clip(np.sqrt(0.13 / max(found, 1e-3)), 0.25, 2)
        else:
            raise InputError(f"No step in parameter {at} changes the samples moderately; check the sampler.")
    diagonals = [(a + sign * b) / np.sqrt(2) for a, b in itertools.combinations(axes, 2) for sign in (-1, 1)]
    settings = [centre + sign * step for step in [*axes, *diagonals] for sign in (-1, 1)] * (1 if len(axes) > 1 else 4)
    draws = [np.asarray(sampler(setting, rows, rng)) for setting in settings]
    return np.concatenate(draws), np.repeat(settings, [len(draw) for draw in draws], axis=0)


def fisher(data: Data | Sampler, parameters: Data, *, rows: int = 20_000, **common: Unpack[CommonOptions]) -> Fisher:
    """The Fisher information and its Cramér-Rao bound, from samples drawn at nearby parameter values.

    Give samples, and each row's parameter values as an array or as column names. Or give a function
    `sampler(theta, rows, rng)` and the point θ, around which it is asked for `rows` rows at each of some settings.

    >>> round(fisher(lambda mean, rows, rng: rng.normal(mean, 0.5, rows), 0.0).information[0][0])  # 1/σ²
    4
    """
    if callable(data):
        data, parameters = _simulate(data, parameters, rows, common.get("seed") or 0)
    table, names = MemoryTable(data), parameters
    if not all(isinstance(one, str) for one in (parameters if isinstance(parameters, list | tuple) else [parameters])):
        table, names = table.beside(MemoryTable(parameters, "theta"))
    return FisherQuestion.of(common, parameters=names).ask(table)
