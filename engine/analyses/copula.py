"""How dependent are the columns all together?"""

import dataclasses
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from crossedge.analyses.mi import (
    MIN_ROWS,
    UNDECIDED,
    Information,
    InformationQuestion,
    check_trees,
    sampled,
    tree_fields,
)
from crossedge.analyses.sources import Checkpoints, TreeSource
from crossedge.errors import option, require
from crossedge.options import CommonOptions, declare
from crossedge.prepare import Data, FeatureChooser, MemoryTable, Plan, PreparedData, find_units, make_plan
from crossedge.prepare.columns import as_values
from crossedge.statistics import information
from crossedge.trees.tree import Coded

TREE_WEIGHT = 0.03


@dataclass(frozen=True, kw_only=True)
class CopulaDependence(Information):
    """The result of `copula`. It has the fields of `Information` too."""

    bias: float  #: the raw estimate's mean on independent ranks, which was removed
    simulations: int
    phi_squared_lower: float  #: Pearson's φ² is at least this
    renyi_upper: float  #: the Rényi information of order 1 − p is at most this, in nats


@dataclass(frozen=True, kw_only=True)
class CopulaQuestion(InformationQuestion[CopulaDependence]):
    result = CopulaDependence

    permutations: int = declare(5, "Draws of uniform points to average.", "N")
    simulations: int | None = declare(
        None, "Simulations of independence.", "N", within=(5, 10**7), shown="200,000/rows, 20 to 1,000"
    )

    def plan(self, chooser: FeatureChooser) -> Plan:
        plan = make_plan(chooser, dataclasses.replace(self, scale="none", missing="drop"), min_rows=MIN_ROWS)
        require(len(plan.spec.features) > 1, f"This takes two columns or more; name them with {option('features')}.")
        return plan

    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> CopulaDependence:
        from crossedge.analyses.exchanged import shuffled_rows
        from crossedge.statistics import copula

        # Ties are broken at random, so any order of a category's levels gives the same divergence.
        points, units = np.column_stack([as_values(one) for one in data.columns.values()]), find_units(data)
        # The simulated null is for independent rows, so each unit gives only one.
        points = points if units.are_rows else points[units.one_each(data.shuffled())]
        points, seed, draws = points[:, np.ptp(points, axis=0) > 0], self.seed, self.permutations
        others = copula.uniform_rows(len(points), self.proportion)
        count = self.simulations or copula.default_simulations(len(points))
        estimate, each, bias = information.NOTHING, [], 0.0
        if units.shortage():
            estimate = information.UNDECIDED
        elif points.shape[1] > 1:
            ranks, shape = copula.random_ranks(points, seed), (len(points), points.shape[1])
            check_trees(Coded(ranks), draws * (count + 1) / self.proportion)

            def replicate(number: int) -> list[float]:
                return [copula.raw_estimate(ranks, others, seed, number)]

            def simulation(number: int) -> list[float]:
                return [copula.null_estimate(shape, others, seed, draws, number)]

            raw = checkpoints.run([data.digest(*units.columns()), others, seed], draws, replicate, "Replicates")[:, 0]
            null = checkpoints.run([shape, others, seed, draws], count, simulation, "Simulating", shared=True)[:, 0]
            estimate, bias = copula.calibrate(raw, null, len(points), others), float(null.mean())
            each = ((raw - bias) / (1 - bias)).tolist()
        found, notes = UNDECIDED, []
        if not units.shortage():
            evidence = shuffled_rows(data, units, by_rank=True).among_all(self.proportion)
            # Only the tree sees a pattern that takes many columns at once, such as their parity.
            if estimate.pvalue < TREE_WEIGHT * evidence.verdict.pvalue:
                verdict = evidence.verdict._replace(pvalue=estimate.pvalue / TREE_WEIGHT)
                evidence = evidence._replace(
                    verdict=verdict._replace(found_by="the tree" if verdict.pvalue <= 0.05 else None)
                )
            found, notes = evidence.headline(estimate), sampled(evidence.rows, data)
        phi_squared, renyi = copula.implied_bounds(found["estimate"], self.proportion)
        return CopulaDependence(
            **data.result_fields(checkpoints.work, notes, units=units, doubt=units.doubt_about(found["pvalue"])),
            **found,
            **tree_fields(estimate),
            given=[],
            proportion=self.proportion,
            permutations=draws,
            computed=checkpoints.computed,
            replicates=each,
            bias=bias,
            simulations=count,
            phi_squared_lower=phi_squared,
            renyi_upper=renyi,
        )


def copula_dependence(
    X: Data,
    *,
    proportion: float = CopulaQuestion.proportion,
    permutations: int = CopulaQuestion.permutations,
    simulations: int | None = None,
    **common: Unpack[CommonOptions],
) -> CopulaDependence:
    """The total dependence of the columns: the divergence of their ranks from uniform points.

    >>> x = np.random.default_rng(0).normal(size=300)
    >>> copula_dependence({"x": x, "cube": x**3}, simulations=20).estimate > 0.5
    True
    """
    question = CopulaQuestion.of(common, proportion=proportion, permutations=permutations, simulations=simulations)
    return question.ask(MemoryTable(X))
