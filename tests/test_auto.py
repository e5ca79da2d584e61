"""The default two-sample test, the size of a difference, and drift."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import crossedge
from crossedge.cli import crossedge as cli
from crossedge.statistics import nulls
from crossedge.statistics.counts import mixing
from crossedge.statistics.units import Units
from crossedge.trees.exact import tree_of


def orders(rng, rows=400):
    frame = pd.DataFrame({"price": rng.lognormal(3, 0.5, rows), "weight": rng.normal(5, 1, rows)})
    frame["items"], frame["height"] = rng.poisson(2, rows), rng.normal(size=rows)
    return frame.assign(
        plan=rng.choice(["basic", "plus", "pro"], rows), rating=np.where(rng.random(rows) < 0.1, np.nan, 3.0)
    )


def test_one_view_gives_the_p_value_of_its_own_exact_test(rng):
    x, labels = rng.normal(size=14) + np.arange(14) // 7, np.arange(14) // 7
    null = nulls.Permutations(labels, Units(14), np.arange(14), 20_000, 0)
    scores = null.scores(null.totals(x[null.rows, None]))[0, :, 0]
    exact = stats.permutation_test((x[7:], x[:7]), lambda a, b: a.mean() - b.mean(), alternative="greater").pvalue
    assert np.mean(scores >= scores[0] - 1e-5) == pytest.approx(exact, abs=0.005)
    assert null.least_pvalue == pytest.approx(1 / 3432)


def test_the_graph_view_is_the_weighted_edge_count(rng):
    X, labels = rng.integers(5, size=(90, 2)).astype(float), (np.arange(90) < 30).astype(int)
    null, tree = nulls.Permutations(labels, Units(90), rng.permutation(90), 50, 0), tree_of(X, 3)
    counts = []
    for own in null._labels:
        labels[null.rows] = own
        counts.append(mixing(tree, labels, 2).diagonal() @ [1 / 3, 2 / 3])
    assert np.corrcoef(counts, null.edges(tree, null.rows))[0, 1] == pytest.approx(1, abs=1e-6)


def test_the_tail_follows_a_chi_squared(rng):
    found = [nulls.surprise(rng.chisquare(2, 1000), np.array([40.0]))[0] for _ in range(50)]
    assert np.median(found) == pytest.approx(20, rel=0.15)


@pytest.mark.parametrize("kind", ["mixed", "binary", "unequal", "three groups"])
def test_its_size_and_that_of_naming_a_column(rng, kind):
    def draw(seed):
        X = {"binary": rng.integers(2, size=(120, 4)), "unequal": rng.standard_cauchy((120, 2))}.get(
            kind, orders(rng, 120)
        )
        by = {"unequal": np.arange(120) < 9, "three groups": np.arange(120) % 3}.get(kind, np.arange(120) % 2)
        found = crossedge.compare(X, by=by, permutations=99, seed=seed)
        return found.pvalue, found.columns[0]["adjusted_pvalue"]

    pvalues = np.array([draw(seed) for seed in range(60)])
    assert np.mean(pvalues <= 0.05, axis=0).max() <= 0.12 and stats.kstest(pvalues[:, 0], "uniform").pvalue > 0.001


@pytest.mark.parametrize("kind", ["few copied rows", "oversampled", "a rare label within subjects"])
def test_its_size_on_units_of_unequal_classes(rng, kind):
    def draw(seed):
        unit, by = np.arange(400) // 10, np.arange(400) < 30
        if kind == "a rare label within subjects":
            X, by = rng.normal(size=(40, 3))[unit] + rng.normal(size=(400, 3)), rng.permutation(by)
        else:
            unit = (
                np.arange(400) // 2
                if kind == "few copied rows"
                else np.where(np.arange(400) < 200, unit, np.arange(400))
            )
            X, by = rng.normal(size=(400, 3))[unit], by if kind == "few copied rows" else unit < 20
        return crossedge.compare(np.exp(X), by=by, group=unit, permutations=99, seed=seed).pvalue

    assert np.mean([draw(seed) <= 0.05 for seed in range(40)]) <= 0.125


@pytest.mark.parametrize(
    ("column", "change", "how", "words"),
    [
        ("price", lambda rng, x: x * 1.25, "location", "higher"),
        ("items", lambda rng, x: rng.poisson(1.4, len(x)), "location", "lower"),
        ("weight", lambda rng, x: 5 + 0.65 * (x - 5), "spread", "narrower"),
        ("height", lambda rng, x: rng.laplace(size=len(x)) ** 3 / 3, "tails", "heavier tails"),
        ("height", lambda rng, x: x.mask(rng.random(len(x)) < 0.06, -999), "value", "more rows at -999"),
        ("weight", lambda rng, x: x.mask(rng.random(len(x)) < 0.2, 5.5), "value", "more rows at 5.5"),
        ("plan", lambda rng, x: x.mask(rng.random(len(x)) < 0.08, "trial"), "levels", "more 'trial'"),
        ("rating", lambda rng, x: x.mask(rng.random(len(x)) < 0.2), "nulls", "more nulls"),
        ("weight", lambda rng, x: x.mask(rng.random(len(x)) < 0.5), "nulls", "more nulls"),
    ],
)
def test_it_says_which_column_moved_and_how(rng, column, change, how, words):
    before, after = orders(rng), orders(rng)
    found = crossedge.compare(before, after.assign(**{column: change(rng, after[column])}))
    first, second = found.columns[:2]
    assert (first["column"], first["how"], first["change"]) == (column, how, words) and found.verdict == "differ"
    assert first["adjusted_pvalue"] < 0.01 < second["adjusted_pvalue"] and f"{column!r} ({words})" in found.summary()


def test_it_finds_what_no_one_column_shows(rng):
    a, b = rng.normal(size=(2, 300, 6))
    b[:, 1] = 0.6 * b[:, 0] + 0.8 * b[:, 1]
    assert {(one["column"], one["how"]) for one in crossedge.compare(a, b).columns[:2]} == {
        ("x0", "dependence"),
        ("x1", "dependence"),
    }
    cells = rng.random((3000, 2))
    found = crossedge.compare(cells, by=(cells * 16).astype(int).sum(axis=1) % 2)
    assert (
        found.pvalue < 1e-10
        and "No one column shows it" in found.summary()
        and found.divergence == found.tree_divergence
    )


def test_it_is_stronger_than_the_tree_alone(rng):
    pairs = [(rng.normal(size=(200, 20)), rng.normal(0.12, size=(200, 20))) for _ in range(20)]
    auto, tree = (
        sum(crossedge.compare(*pair, test=test).pvalue <= 0.05 for pair in pairs) for test in ("auto", "original")
    )
    assert auto >= 17 and tree <= 10


@pytest.mark.parametrize("sizes", [(200, 200), (9000, 9000), (20_000, 40)])
def test_a_strong_difference_gets_a_tiny_p_value_at_any_size(rng, sizes):
    found = crossedge.compare(rng.normal(size=(sizes[0], 3)), rng.normal([0, 3, 0], size=(sizes[1], 3)))
    assert found.pvalue < 1e-12 and found.permutation_pvalue == 0.001 and found.columns[0]["column"] == "x1"
    assert found.found_by == "a column's location"


@pytest.mark.parametrize("rows", [2, 3, 12])
def test_tiny_and_constant_tables_are_answered(rng, rows):
    found = crossedge.compare(rng.normal(size=(rows, 2)), rng.normal(9, size=(rows, 2)))
    assert found.pvalue >= 1 / stats.binom(2 * rows, 0.5).pmf(rows) / 4**rows - 0.02 and (found.pvalue < 0.001) == (
        rows == 12
    )
    same = crossedge.compare(np.ones((rows, 2)), np.ones((rows, 2)))
    assert (same.pvalue, same.divergence, same.found_by) == (1, 0, None)


def test_the_trees_fields_are_still_friedman_and_rafskys(wdbc):
    auto, plain = (crossedge.compare(wdbc, by="diagnosis", test=test) for test in ("auto", "original"))
    assert (auto.cross_edges, auto.statistic, auto.tree_divergence) == (
        plain.cross_edges,
        plain.statistic,
        plain.divergence,
    )
    assert plain.columns == [] and crossedge.compare(wdbc[::-1], by="diagnosis") == auto


@pytest.mark.parametrize(("mean", "spread", "truth"), [(1.5 / 60**0.5, 1, 0.381), (0, np.exp(1.05 / 60**0.5), 0.372)])
def test_the_interval_covers_in_many_columns(rng, mean, spread, truth):
    pairs = [(rng.normal(size=(1000, 60)), rng.normal(mean, spread, (1000, 60))) for _ in range(5)]
    found = [crossedge.compare(*pair, permutations=99) for pair in pairs]
    assert sum(one.interval[0] <= truth <= one.interval[1] for one in found) >= 4
    assert all(np.ptp(one.interval) < 0.2 and one.tree_divergence < 0.25 for one in found)


def test_the_divergence_is_at_the_tables_own_sizes(rng):
    x = np.linspace(-9, 11, 4001)
    f, g, p = stats.norm.pdf(x), stats.norm.pdf(x - 2), 300 / 30_300
    truth = 1 - np.sum(f * g / ((1 - p) * f + p * g)) * 0.005
    found = crossedge.compare(
        rng.normal(size=(30_000, 8)), rng.normal(2 * np.eye(8)[0], size=(300, 8)), permutations=19
    )
    assert found.interval[0] <= truth <= found.interval[1] and found.divergence == pytest.approx(truth, abs=0.05)


def test_the_divergence_sees_rounding_and_many_groups(rng):
    before, after = (orders(rng, 800).assign(age=rng.integers(20, 70, 800)) for _ in range(2))
    found = crossedge.compare(before, after.assign(age=after.age.round(-1)))
    assert found.interval[0] <= 9 / 11 <= found.interval[1]  # a tenth of the first sample is where all the second is
    assert crossedge.compare(before.assign(age=before.age + 100 * (by := np.arange(800) % 20)), by=by).divergence > 0.8


def test_a_few_far_rows_are_higher(rng):
    found = crossedge.compare(rng.normal(size=(800, 3)), rng.normal([1000, 0, 0], size=(8, 3)))
    assert found.columns[0]["change"] == "higher"


def test_fisher_holds_in_many_columns(rng):
    theta = np.repeat([-0.5, 0, 0.5], 2000)
    found = crossedge.fisher(rng.normal(size=(6000, 50)) + theta[:, None] / 50**0.5, theta)
    assert found.information[0][0] == pytest.approx(1, rel=0.2)


def domain(rng, move=0.0, rule=lambda X: 2 * X[:, 0] + 2 * X[:, 1], rows=1200):
    X = rng.normal([move, 0, 0], size=(rows, 3))
    return X, rng.logistic(size=rows) < rule(X)


def test_shift_tells_the_kinds_apart(rng):
    source, (X, y) = domain(rng), domain(rng, rows=2400)
    assert crossedge.shift(*source, *domain(rng)).kinds == []
    assert crossedge.shift(*source, X[y | (np.arange(2400) < 500)], y[y | (np.arange(2400) < 500)]).kinds == [
        "class shares"
    ]
    moved = crossedge.shift(*source, *domain(rng, 1.0))
    assert (moved.kinds, moved.carriers) == (["features"], ["x0"]) and moved.bound > moved.target_error
    assert crossedge.shift(*source, *domain(rng, 1.0, lambda X: 2 * X[:, 1])).kinds == ["labelling rule", "features"]


@pytest.mark.parametrize("source_error", [None, 0.01])
def test_the_bound_holds_when_a_fine_rule_flips(rng, source_error):
    source, (X, y) = (domain(rng, rule=lambda X: 1e4 * np.prod(np.sin(3 * X[:, :2]), axis=1)) for _ in range(2))
    found = crossedge.shift(*source, X, ~y, source_error=source_error)
    assert found.bound >= 0.99 and found.target_error > 0.8 and "the labelling rule has changed" in found.summary()


def test_the_weighted_estimate_follows_a_covariate_shift(rng):
    def rule(X):  # it is sharp on the left and noisy on the right, where the target lies
        return X[:, 1] * np.where(X[:, 0] < 0.5, 20, 1)

    source, (X, y) = domain(rng, rule=rule, rows=4000), domain(rng, 1.0, rule, 4000)
    found, truth = crossedge.shift(*source, X), np.mean((X[:, 1] > 0) != y)
    assert found.estimated_error == pytest.approx(truth, abs=0.03) and truth > found.source_error + 0.07
    assert found.target_error is None and f"should err on {found.estimated_error:.1%}" in found.summary()


def test_a_broken_column_hurts_the_classifier_that_needs_it(rng):
    source, (X, y) = domain(rng), domain(rng)
    assert crossedge.shift(*source, X * [50, 1, 1], y).target_error > crossedge.shift(*source, X, y).target_error + 0.07


def test_a_new_class_is_named_and_has_no_estimate(rng):
    y = np.arange(900) % 3
    X = rng.normal(6 * y[:, None], size=(900, 2))
    found = crossedge.shift(X[:450][y[:450] < 2], y[:450][y[:450] < 2], X[450:], y[450:])
    assert "the source has no rows of '2'" in found.summary() and found.estimated_error is None


def test_shift_names_no_discrete_column_by_chance(rng):
    found = [crossedge.shift(rng.poisson(1, (150, 8)), None, rng.poisson(1, (150, 8))) for _ in range(30)]
    assert sum(one.columns[0]["adjusted_pvalue"] <= 0.05 for one in found) <= 4


def test_a_new_batch_updates_the_references_tree(db, rng):
    frame = pd.DataFrame(rng.normal(size=(4000, 6))).add_prefix("v")
    reference, batches = (
        db.add("reference", frame),
        [pd.DataFrame(rng.normal(0.2, size=(200, 6))).add_prefix("v") for _ in range(3)],
    )
    first = reference.compare(db.add("first", batches[0]))
    assert (first.work, reference.compare(db.add("second", batches[1])).work) == ("built", "updated")
    assert first.pvalue == crossedge.compare(frame, batches[0]).pvalue
    other = db.add("other", frame)
    other.tree()
    found = other.compare(db["first"])
    assert (found.work, found.pvalue, found.cross_edges) == ("updated", first.pvalue, first.cross_edges)
    db["first"].append(batches[2][:20])
    assert other.compare(db["first"]).work == "updated"


def test_a_pipeline_can_act_on_the_exit_status(rng, run):
    before, same, after = orders(rng), orders(rng), orders(rng)
    tables = {
        "before": before,
        "same": same,
        "after": after.assign(weight=after.weight + 1),
        "cut": same.drop(columns="price"),
    }
    for name, frame in tables.items():
        frame.to_csv(f"{name}.csv", index=False)
    cases = [("same", 0, 0), ("after", 0, 3), ("after", 0.05, 3), ("after", 0.6, 0), ("cut", 0.6, 3)]
    for command in "compare", "shift":
        for name, limit, status in cases:
            done = CliRunner().invoke(cli, [command, "before.csv", f"{name}.csv", "--fail-above", str(limit), "--json"])
            assert (done.exit_code, "pvalue" in done.stdout) == (status, True)


def test_the_drift_page(rng, run, tmp_path):
    before, after = orders(rng), orders(rng).assign(plan="<script>$x$", weight=lambda rows: rows.weight + 2)
    before.to_csv("before.csv", index=False), after.to_csv("after.csv", index=False)
    found = run("report", "before.csv", "after.csv", "-o", "drift.html")
    page = (tmp_path / "drift.html").read_text()
    assert found["verdict"] == "differ" and "Has after drifted from before?" in page and page.count("<img") == 2
    assert "<script>" not in page and "&lt;script&gt;" in page and "connected parts of the tree" in page
    assert crossedge.report(before, output="same.html", other=orders(rng))["verdict"] == "no evidence"
    assert "a second table" in run("report", "before", fails=True)
