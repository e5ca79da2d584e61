import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats
from sklearn.datasets import load_digits, load_iris

import crossedge
from crossedge.statistics.counts import mixing, null_moments
from crossedge.statistics.edgetests import edge_test, holm
from crossedge.statistics.relabelling import within_counts
from crossedge.trees.exact import tree_of
from crossedge.trees.points import distinct
from crossedge.trees.tree import Tree

R = json.loads((Path(__file__).parent / "data" / "gtests.json").read_text())
TESTS = {"original": "original", "generalized": "generalized", "weighted": "weighted", "max": "maxtype"}


def samples(name, wdbc):
    if name == "wdbc":
        return (wdbc[wdbc.diagnosis == group].iloc[:, :30] for group in ("malignant", "benign"))
    if name == "synth_location":
        rows = np.random.default_rng(3).normal(size=(240, 5))
        return rows[:120].round(8), (rows[120:] + 0.25).round(8)
    rows = np.random.default_rng(2).normal(size=(280, 5))
    return rows[:200].round(8), (rows[200:] * 1.3).round(8)


@pytest.mark.parametrize("name", ["wdbc", "synth_location", "synth_scale"])
@pytest.mark.parametrize("k", [1, 5])
@pytest.mark.parametrize("test", TESTS)
def test_statistics_equal_gtests(name, k, test, wdbc):
    expected = R[name][f"mst{k}"]
    found = crossedge.compare(*samples(name, wdbc), scale="none", k=k, test=test)
    assert found.cross_edges == expected["cross"]
    assert found.statistic == pytest.approx(expected[TESTS[test]]["test.statistic"], rel=1e-9)
    if pvalue := expected[TESTS[test]]["pval.approx"]:
        assert found.pvalue == pytest.approx(pvalue, rel=1e-6, abs=0)
    elif k == 1:  # R's subtraction cancels
        assert 0 < found.pvalue < 1e-70


def test_repeated_rows_equal_gtests():
    iris, expected = load_iris(), R["repeated_rows"]
    point = distinct((iris.data[50:, :2] * 10).round())[1]
    ends = point[np.array(expected["edge_list"])]
    tree, labels = Tree(point, ends[:, 0], ends[:, 1], np.ones(len(ends)), (len(ends),)), iris.target[50:] - 1
    means, covariance = null_moments(tree, np.array([50, 50]))
    moments = expected["null_moments"]
    assert mixing(tree, labels, 2).diagonal() == pytest.approx([expected["R1_a"], expected["R2_a"]])
    assert [*means, *covariance[0]] == pytest.approx(
        [moments[name] for name in ("mu1_a", "mu2_a", "var1_a", "var12_a")]
    )
    for test, name in TESTS.items():
        outcome = edge_test(tree, labels, test)
        assert [outcome.statistic, outcome.pvalue] == pytest.approx(
            [expected[name]["test.statistic_a"], expected[name]["pval.approx_a"]]
        )


@pytest.mark.parametrize("sizes", [(3, 5), (2, 3, 3), (1, 7)])
@pytest.mark.parametrize("values", [[0, 1, 3, 7, 8, 10, 15, 16], [0, 0, 0, 1, 3, 3, 7, 8]])
def test_moments_and_relabelling_equal_enumeration(sizes, values):
    tree, sizes = tree_of(np.column_stack([values, np.mod(values, 4)]).astype(float), 2), np.array(sizes)
    labellings = set(itertools.permutations(np.repeat(np.arange(len(sizes)), sizes)))
    counts = np.array([mixing(tree, np.array(labels), len(sizes)).diagonal() for labels in labellings])
    means, covariance = null_moments(tree, sizes)
    assert means == pytest.approx(counts.mean(axis=0))
    assert covariance == pytest.approx(np.cov(counts.T, bias=True), abs=1e-8)
    drawn = within_counts(tree, sizes, 3000, 0)
    assert drawn.mean(axis=0) == pytest.approx(means, abs=0.07)
    assert np.cov(drawn.T) == pytest.approx(covariance, abs=0.12)


@pytest.mark.parametrize("draw", [lambda rng: rng.normal(size=(300, 3)), lambda rng: rng.integers(3, size=(300, 2))])
def test_size_under_equal_distributions(draw, rng):
    labels = np.repeat([0, 1], [120, 180])
    pvalues = np.array(
        [edge_test(tree_of(draw(rng)), labels, permutations=None, seed=run).pvalue for run in range(2000)]
    )
    assert 0.035 <= np.mean(pvalues <= 0.05) <= 0.065


@pytest.mark.parametrize(("shift", "m", "n"), [(0.5, 300, 300), (2.56, 300, 300), (1.5, 100, 500)])
def test_interval_covers_a_gaussian_shift(shift, m, n, rng):
    p, f = m / (m + n), stats.norm.pdf
    truth = 1 - integrate.quad(lambda x: f(x) * f(x - shift) / (p * f(x) + (1 - p) * f(x - shift)), -10, 12)[0]
    found = [
        crossedge.compare(rng.normal(size=(m, 2)), rng.normal([shift, 0], size=(n, 2))).interval for _ in range(30)
    ]
    assert np.mean([low <= truth <= high for low, high in found]) >= 0.86


def test_order_units_and_sides_change_nothing(rng):
    rows, labels = rng.integers(4, size=(400, 3)).astype(float), np.sort(rng.integers(2, size=400))
    found, order = crossedge.compare(rows, by=labels), rng.permutation(400)
    assert found.permutations and found == crossedge.compare(rows[order], by=labels[order])
    assert found.cross_edges == pytest.approx(crossedge.compare(rows * [1, 1024, 1], by=1 - labels).cross_edges)
    assert abs(found.unclipped) < 0.1


def test_many_groups_get_adjusted_pairs(rng):
    rows = rng.normal(size=(600, 2)) + np.repeat([0, 0, 2], 200)[:, None]
    found = crossedge.compare(rows, by=np.repeat(list("abc"), 200), scale="none", test="generalized")
    assert found.pvalue < 1e-10
    assert [pair["adjusted_pvalue"] < 0.05 for pair in found.pairs] == [False, True, True]
    assert found.pairs[1]["cross_edges"] == crossedge.compare(rows[:200], rows[400:], scale="none").cross_edges
    assert holm(np.array([0.01, 0.04, 0.03])) == pytest.approx([0.03, 0.06, 0.06])


def test_divergence_comes_from_the_first_tree(wdbc):
    assert crossedge.compare(wdbc, by="diagnosis", k=5).divergence == crossedge.compare(wdbc, by="diagnosis").divergence


def test_quick_bounds_equal_reference_values(wdbc):
    for scale, expected in ("none", [0.045, 0.086]), ("standard", [0.025, 0.049]):
        found = crossedge.bayes_error(wdbc, "diagnosis", quick=True, scale=scale)
        assert [found.lower, found.upper] == pytest.approx(expected, abs=5e-4)
    found = crossedge.bayes_error(*load_digits(return_X_y=True), quick=True)
    assert [found.hp_lower, found.hp_upper] == pytest.approx([0.016, 0.032], abs=1e-3)


def test_scales_and_metrics_are_what_they_say(rng):
    rows = rng.lognormal(size=(200, 3))
    spread = stats.iqr(rows, axis=0, scale="normal")
    for options, points in [
        ({}, stats.zscore(rows)),
        ({"scale": "robust"}, rows / spread),
        ({"scale": "rank"}, stats.rankdata(rows, axis=0) / 201),
        ({"metric": "cosine"}, rows / np.linalg.norm(rows, axis=1, keepdims=True)),
    ]:
        assert crossedge.tree(rows, **options).total_length == pytest.approx(crossedge.emst(points).total_length)


def test_default_features_never_give_the_label_away(rng):
    import pandas as pd
    import polars as pl
    import pyarrow as pa

    frame = pd.DataFrame(
        {"n": range(200), "x": rng.normal(size=200), "note": ["a", "b"] * 100, "y": np.repeat([0, 1], 100)}
    )
    frame.loc[3, "x"] = np.nan
    for data in frame, pl.from_pandas(frame), pa.Table.from_pandas(frame), frame.to_dict("list"):
        for labels in "y", frame.y:
            found = crossedge.compare(data, by=labels)
            assert (found.features, found.rows, found.dropped_rows) == (["x", "note"], 200, 0)
            assert found.left_out["n"] == "row counter"
    assert crossedge.tree(frame, features="note").total_length == pytest.approx(2**0.5)


def test_many_classes_with_repeats_need_no_dense_table(rng):
    tree = tree_of(rng.normal(size=(30_000, 2)).round(2))
    labels = rng.integers(3, size=30_000)
    assert mixing(tree, labels, 1000)[:3, :3] == pytest.approx(mixing(tree, labels, 3))
