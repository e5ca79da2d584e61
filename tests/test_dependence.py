"""The default test of dependence, its estimate, and what is left given other columns."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from crossedge import InputError, copula_dependence, dependence, emst, mutual_information, report
from crossedge.statistics import copula
from crossedge.statistics.conditioning import strata_of
from crossedge.statistics.exchanges import exchanges_for, others_within
from crossedge.statistics.margins import Margin
from crossedge.statistics.sides import column_side
from crossedge.statistics.units import Units
from crossedge.trees.exact import tree_of


def mi(x, y, **options):
    return mutual_information(x, y, permutations=1, **options)


@pytest.mark.parametrize("rows", [300, 4000])
def test_the_features_of_levels_give_pearsons_chi_squared(rows, rng):
    x, y = rng.integers(3, size=rows), rng.integers(4, size=rows)
    sides = column_side(Margin(x, True)), column_side(Margin(y, True))
    squares = np.concatenate(list(exchanges_for(Units(rows), 0).squares(*sides, 999))).sum(axis=(1, 2))
    assert squares[0] == pytest.approx(stats.chi2_contingency(pd.crosstab(x, y)).statistic, rel=1e-3)
    assert squares[1:].mean() == pytest.approx(6, rel=0.07)


def test_the_estimate_for_levels_is_the_sum(rng):
    joint = np.array([[0.3, 0.05, 0.05], [0.1, 0.2, 0.3]])
    product = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    x, y = np.divmod(rng.choice(6, 20_000, p=joint.ravel()), 3)
    for p in 0.5, 0.2:
        truth = 1 - np.sum(joint * product / (p * joint + (1 - p) * product))
        low, high = mi(x, y.astype(str).astype(object) + "a", proportion=p).interval
        assert low <= truth <= high < low + 0.015


def test_a_weak_line_is_found_about_as_often_as_by_pearsons_test(rng):
    samples = [(x, 0.2 * x + noise) for x, noise in rng.normal(size=(60, 2, 200))]
    pearson = sum(stats.pearsonr(*one).pvalue <= 0.05 for one in samples)
    assert sum(mi(*one).pvalue <= 0.05 for one in samples) >= 0.8 * pearson > 30
    x = rng.uniform(size=500)
    assert [mi(x, one + rng.normal(0, 0.3, 500)).found_by for one in (x, abs(2 * x - 1))] == ["a trend", "a curve"]


@pytest.mark.parametrize("columns", [1, 10])
def test_the_interval_covers_where_the_tree_runs_low(columns, rng):
    found = []
    for x, y in rng.normal(size=(10, 2, 1000, columns)):
        y[:, 0] = 0.9 * x[:, 0] + np.sqrt(0.19) * y[:, 0]
        found.append(mi(x, y))
    assert sum(one.interval[0] <= 0.3517 <= one.interval[1] < one.interval[0] + 0.07 for one in found) >= 8
    assert columns == 1 or max(one.tree_estimate for one in found) < 0.2


@pytest.mark.parametrize("rows", [1500, 5000])
def test_rare_levels_that_meet_once_are_no_discovery(rows):
    x, y = np.arange(rows) < 3, (np.arange(rows) - 2) % rows < 3
    exact = stats.fisher_exact(pd.crosstab(x, y)).pvalue
    assert mi(x, y, independent=True).pvalue > exact / 10


def test_the_copula_sees_a_parity_and_simulates_its_null_once(rng, monkeypatch):
    signs = rng.choice([-1, 1], (600, 5))
    rows = np.column_stack([signs, signs.prod(axis=1)]) + 0.1 * rng.normal(size=(600, 6))
    assert (first := copula_dependence(rows, simulations=20, permutations=2, independent=True)).pvalue < 0.05
    calls, raw = [], copula.raw_estimate
    monkeypatch.setattr(copula, "raw_estimate", lambda *values: calls.append(1) or raw(*values))
    assert copula_dependence(rng.normal(size=(600, 6)), simulations=20, permutations=2).bias == first.bias
    assert len(calls) == 2


def test_neighbours_are_joined_by_the_tree_and_exchanged_among_themselves(rng):
    points = np.vstack([rng.normal(size=(200, 2)), np.full((9, 2), 50)])
    strata, edges = strata_of(tree_of(points), Units(209)), emst(points).edges
    assert np.bincount(strata).min() >= 4 and np.count_nonzero(strata == strata[-1]) == 9
    assert np.count_nonzero(strata[edges[:, 0]] != strata[edges[:, 1]]) == strata.max()
    for partner in others_within(strata, rng, 3):
        assert sorted(partner) == list(range(209)) and np.all((strata[partner] == strata) & (partner != range(209)))


@pytest.mark.parametrize("columns", [1, 4])
def test_a_common_cause_is_no_dependence_once_it_is_given(columns, rng):
    pvalues = []
    for _ in range(20):
        z = rng.normal(size=(500, columns))
        x, y = 2 * np.sin(z.sum(axis=1)) + rng.normal(size=(2, 500))
        pvalues.append(mi(x, y, given=z).pvalue)
    assert np.sum(np.less_equal(pvalues, 0.05)) <= 3 and mi(x, y).pvalue < 1e-6
    assert mi(x, y + 0.4 * x, given=z).pvalue < 1e-3


def test_the_conditional_estimate_is_that_of_the_partial_correlation(rng):
    z, x, noise = rng.normal(size=(3, 4000))
    found = mi(x + z**2, 0.6 * x + 0.8 * noise - z, given=z)
    assert found.estimate == pytest.approx(0.104, abs=0.015) and "given 'given0'" in found.summary()


def test_a_link_that_changes_sign_shows_only_when_its_switch_is_given(rng):
    z, x, noise = rng.normal(size=(3, 600))
    x, switch = x > 0, np.where(z > 0, "on", "off")
    y = (x ^ (z > 0)) ^ (noise > 1)
    assert mi(x, y).estimate < 0.01 and mi(x, y, given=switch).pvalue < 1e-6 and mi(x, y, given=z).estimate > 0.05
    assert mi(z, y, given=np.column_stack([z, x])).pvalue == 1


def test_given_columns_may_be_mixed_and_their_tree_is_stored(db, run, rng):
    plan, age = rng.choice(["basic", "plus", "pro"], 600), np.where(rng.random(600) < 0.2, np.nan, rng.normal(size=600))
    cause = 2 * (plan == "plus") + np.nan_to_num(age, nan=2)
    frame = pd.DataFrame({"plan": plan, "age": age, "a": cause + rng.normal(size=600)})
    frame["b"] = np.where(cause + rng.normal(size=600) > 1, "yes", "no")
    data = db.add("d", frame)
    assert data.tree(features="plan,age").work == "built"
    found = data.mutual_information("a", "b", given="plan,age", permutations=2)
    assert (found.work, found.rows, found.given) == ("reused", 600, ["plan", "age"]) and found.pvalue > 0.05
    turned = frame[::-1]
    assert mutual_information(turned.a, turned.b, given=turned[["plan", "age"]], permutations=2).pvalue == found.pvalue
    assert run("mi", "d", "--x", "a", "--y", "b", "--given", "*")["given"] == ["plan", "age"]
    assert "is in both --x and --given" in run("mi", "d", "--x", "a", "--y", "b", "--given", "a,age", fails=True)


def test_subjects_count_once_given_other_columns(rng):
    subject, pvalues = np.arange(600) // 10, []
    for _ in range(20):
        z, x, y = rng.normal(size=(3, 60))[:, subject] + 0.2 * rng.normal(size=(3, 600))
        pvalues.append(mi(x + z, y + z, given=z, group=subject).pvalue)
    assert np.sum(np.less_equal(pvalues, 0.05)) <= 3


def test_a_targets_columns_come_in_order_with_their_copies(rng, tmp_path):
    frame = pd.DataFrame(rng.normal(size=(1500, 8)), columns=[*"abcdefg", "noise"])
    frame["twin"], frame["echo"] = frame.a + 0.1 * rng.normal(size=1500), frame.b + rng.normal(size=1500)
    is_blank = rng.random(1500) < 0.3
    frame["y"] = 2 * frame.a + frame.b + 0.5 * frame.c**2 + is_blank + frame.pop("noise")
    frame.loc[is_blank, "d"] = np.nan
    found = dependence(frame, target="y")
    first, *later = found.selected
    assert {first["column"], *first["near_copies"]} == {"a", "twin"}
    assert {one["column"] for one in later} == {"b", "c", "d"} and min(one["adds"] for one in later) > 0
    assert {one["x"] for one in found.pairs[:6]} == {"a", "twin", "b", "c", "d", "echo"}
    assert dependence(frame[["e", "f", "y"]], target="y").selected == []
    report(frame[:400].assign(y=frame.y > 0), "y", tmp_path / "r.html")
    assert "tell about" in (page := (tmp_path / "r.html").read_text()) and "overlap of each two" not in page
    with pytest.raises(InputError, match="all the pairs"):
        dependence(frame, target="y", direct=True)


def test_direct_links_are_those_of_a_known_graph(db, run, rng):
    a, *noise = rng.normal(size=(7, 2000))
    b, c = np.abs(a) + 0.5 * noise[0], np.tanh(a) + 0.5 * noise[1]
    d = b + c**2 + 0.5 * noise[2]
    data = db.add("d", {"a": a, "b": b, "c": c, "d": d, "e": np.sin(d) + 0.4 * noise[3], "f": noise[4]})
    found, truth = data.dependence(direct=True), {"ab", "ac", "bd", "cd", "de"}
    graph = found.to_igraph()
    assert {"".join(graph.vs[edge.tuple]["name"]) for edge in graph.es} == truth
    stored = db.sql("SELECT x || y AS pair, is_direct, explained_by FROM dependences WHERE is_latest")
    assert {one["pair"] for one in stored if one["is_direct"]} == truth
    assert {one["pair"]: one["explained_by"] for one in stored}["ad"] == ["b", "c"]
    assert sorted(one.get_text() for one in found.plot().axes[0].texts) == list("abcde")
    printed = run("dependence", "d", text=True)
    assert printed.count("adjusted_pvalue") == 1 and "a, b, c, d, e\n" in printed


def test_a_copy_does_not_explain_its_originals_link_away(rng):
    a, noise = rng.normal(size=(2, 500))
    links = dependence({"a": a, "copy": 2 * a, "b": a + noise}, direct=True).links
    assert len(links) == 2 and {"a", "copy", "b"} == set(itertools.chain(*((one["x"], one["y"]) for one in links)))


def test_replicates_go_to_the_pairs_that_the_tree_sees_best(rng):
    a, b = rng.uniform(size=(2, 4000))
    found = dependence({"a": a, "wave": np.sin(40 * a)})
    assert found.permutations == 10 and found.pairs[0]["estimate"] == found.pairs[0]["tree_estimate"] > 0.2
    assert dependence({"a": a, "b": b}).permutations == 1


def test_an_offset_or_a_large_term_hides_no_conditional_dependence(rng):
    a, b, c = rng.normal(size=(3, 300))
    assert mi(1.7e9 + 600 * a, a + b, given=c).estimate == pytest.approx(mi(a, a + b, given=c).estimate, abs=0.04)
    assert mi(b, 2000 * a + b, given=a).estimate > 0.5 and mi(b, 2 * a + c, given=np.column_stack([a, c])).pvalue == 1
    with pytest.raises(InputError, match="'x0' is infinite"):
        mi(np.where(a > 2, np.inf, a), b, given=c)


def test_a_category_of_many_levels_explains_what_its_rows_share(rng):
    store, pvalues = rng.integers(200, size=1000), []
    for x, y, z in rng.normal(size=(8, 3, 1000)):
        effect, given = rng.normal(size=200)[store], {"store": np.char.add("s", store.astype(str)), "z": z}
        pvalues.append(mi(effect + x, effect + y, given=given, independent=True).pvalue)
    assert np.sum(np.less_equal(pvalues, 0.05)) <= 2
    assert mi(effect + x, effect + y + 0.3 * x, given=given, independent=True).pvalue < 1e-4


def test_two_rough_functions_of_the_given_columns_are_not_called_dependent(rng):
    z = rng.normal(size=(400, 2))
    assert "undecided" in mi(z.max(axis=1), z.min(axis=1), given=z).summary()
    found = dependence({"a": z[:, 0], "b": z[:, 1], "least": z.min(axis=1)}, target=z.max(axis=1))
    assert "least" not in [one["column"] for one in found.selected[2:]]


def test_what_cannot_be_tested_is_said(rng):
    frame = pd.read_csv(Path(__file__).parents[1] / "examples" / "penguins.csv")
    assert "undecided" in dependence(frame, target="sex", group="island").summary()
    assert "11 rows were dropped" in dependence(frame, target="sex").summary()
    with pytest.raises(InputError, match="under 10 rows"):
        dependence(frame.assign(sex=frame.sex[:5]), target="sex")
    a = rng.normal(size=(15, 1))
    assert "couldn't be tested" in dependence(a + 0.2 * rng.normal(size=(15, 3)), direct=True).summary()
    depth = [one for one in dependence(frame, direct=True).links if "bill_depth_mm" in (one["x"], one["y"])]
    assert max(one["estimate"] for one in depth) > 0.1
