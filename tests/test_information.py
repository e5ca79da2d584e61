import numpy as np
import pytest
from scipy import stats

import crossedge


def normal_pair(rho, rows, rng):
    return rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], rows)


@pytest.mark.parametrize(("rho", "truth"), [(0.3, 0.0231), (0.6, 0.1040), (0.9, 0.3517)])
def test_both_forms_reach_the_integral(rho, truth, rng):
    rows = normal_pair(rho, 20_000, rng)
    for found in (
        crossedge.mutual_information(rows[:, 0], rows[:, 1], permutations=5),
        crossedge.copula_dependence(rows, permutations=2, simulations=5),
    ):
        assert found.estimate == pytest.approx(truth, abs=0.015)
        assert found.tree_estimate == pytest.approx(truth, abs=0.015)
        assert found.tree_interval[0] <= truth <= found.tree_interval[1]
        assert found.interval[0] - 0.002 <= truth <= found.interval[1] + 0.002
    assert found.phi_squared_lower <= rho**2 / (1 - rho**2)


@pytest.mark.parametrize("discrete", [False, True])
def test_independent_columns_are_not_found(discrete, rng):
    found = []
    for _ in range(200):
        rows = rng.integers(3, size=(200, 2)) if discrete else rng.normal(size=(200, 2))
        rows = rows[np.argsort(rows[:, 0])]
        found.append(crossedge.mutual_information(rows[:, 0], rows[:, 1], permutations=5))
    assert abs(np.mean([one.unclipped for one in found])) < 0.01
    assert np.mean([one.tree_pvalue <= 0.05 for one in found]) <= 0.065
    assert 0.02 <= np.mean([one.pvalue <= 0.05 for one in found]) <= 0.09


def test_copula_is_calibrated_on_tied_columns(rng):
    found = [
        crossedge.copula_dependence(
            np.sort(rng.integers(3, size=(60, 2)).view("i8,i8"), axis=0).view("i8"),
            permutations=1,
            simulations=60,
            seed=run,
        )
        for run in range(100)
    ]
    assert abs(np.mean([one.unclipped for one in found])) < 0.03
    assert np.mean([one.pvalue <= 0.05 for one in found]) <= 0.08


def test_shapes_that_correlation_misses(rng):
    angle, square, signs = rng.uniform(0, 2 * np.pi, 1000), rng.random((2000, 2)), rng.choice([-1, 1], (1000, 2))
    board = square[(square * 4).astype(int).sum(axis=1) % 2 == 0]
    xor = np.column_stack([signs, signs.prod(axis=1)]) + 0.3 * rng.normal(size=(1000, 3))
    for rows in np.column_stack([np.cos(angle), np.sin(angle)]), board, xor:
        assert crossedge.mutual_information(rows[:, :-1], rows[:, -1]).pvalue < 1e-6
        assert crossedge.copula_dependence(rows, simulations=30).pvalue < 1e-4


def test_invariances(rng):
    x, y = normal_pair(0.7, 1000, rng).T
    order, mi = rng.permutation(1000), crossedge.mutual_information
    assert mi(x, y) == mi(x[order], y[order])
    assert mi(x, y, scale="rank").estimate == mi(np.exp(x), y**3, scale="rank").estimate
    assert mi(x, y).estimate == pytest.approx(mi(1e6 * y, x).estimate, abs=0.04)
    assert mi(x, np.where(y > 0, "high", "low")).pvalue < 1e-3
    assert (mi(x, np.ones(1000)).estimate, mi(x, np.ones(1000)).pvalue) == (0, 1)
    plain, bent = (
        crossedge.copula_dependence(np.column_stack(pair), simulations=5)
        for pair in ((x, y), (np.exp(x[order]), y[order]))
    )
    assert plain == bent


def test_dependence_recovers_a_tree_model(rng):
    parents, links = [0, 0, 1, 1, 2, 2, 3, 4, 5, 6, 9], [np.abs, lambda x: np.sin(2 * x), np.tanh]
    columns = [rng.normal(size=5000)]
    for at, parent in enumerate(parents):
        columns.append(stats.zscore(stats.zscore(links[at % 3](columns[parent])) + 0.5 * rng.normal(size=5000)))
    found = crossedge.dependence(np.column_stack([*columns, rng.normal(size=5000)]), permutations=4)
    assert {(pair["x"], pair["y"]) for pair in found.tree} >= {
        (f"x{parent}", f"x{at + 1}") for at, parent in enumerate(parents)
    }
    assert [sorted(group) for group in found.groups] == [sorted(f"x{at}" for at in range(12))]
    assert crossedge.dependence(np.column_stack(columns[:3]), target=columns[3], permutations=2).pairs[0]["x"] == "x1"


def test_replicates_are_stored_extended_and_updated(db, rng):
    rows = normal_pair(0.6, 1010, rng)
    data = db.add("d", rows[:1000])
    assert data.mutual_information("x0", "x1", permutations=3).computed == 3
    more = data.mutual_information("x0", "x1", permutations=5)
    assert (
        more.computed == 2
        and more.estimate == crossedge.mutual_information(rows[:1000, 0], rows[:1000, 1], permutations=5).estimate
    )
    data.append(rows[1000:])
    later = data.mutual_information("x0", "x1", permutations=5)
    assert later.work == "updated"
    recounted = db.sql(
        """SELECT r.cross_edges, count(*) FILTER (a.kept <> b.kept) AS n FROM replicates r JOIN edges e USING (tree_id)
        JOIN replicate_rows a ON (a.tree_id, a.row_id) = (r.tree_id, source)
        JOIN replicate_rows b ON (b.tree_id, b.row_id) = (r.tree_id, target)
        GROUP BY r.replicate, r.cross_edges ORDER BY r.replicate"""
    )
    assert [1 - one["n"] / 505 for one in recounted] == pytest.approx(later.replicates)
    assert all(one["n"] == one["cross_edges"] for one in recounted)


def test_the_copula_null_is_shared(db, rng):
    data = db.add("d", rng.normal(size=(100, 4)))
    first = data.copula_dependence(features="x0,x1", simulations=20)
    steps = db.sql("SELECT count(*) AS n FROM _ce_steps")[0]["n"]
    assert data.copula_dependence(features="x2,x3", simulations=20).bias == first.bias
    assert db.sql("SELECT count(*) AS n FROM _ce_steps")[0]["n"] == steps + 5
