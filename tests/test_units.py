"""Rows that belong together: copies, subjects and sequences."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.datasets import load_digits

import crossedge
from crossedge.statistics import between
from crossedge.statistics.neighbours import votes
from crossedge.statistics.units import Units
from crossedge.trees.exact import tree_of


def series(rng, rows=400, columns=3, phi=0.9):
    return lfilter([1], [1, -phi], rng.normal(size=(rows + 100, columns)) * np.sqrt(1 - phi**2), axis=0)[100:]


def copied(rng, rows=400, columns=3, noise=0.0):
    X = rng.normal(size=(rows, columns))
    X[: rows // 10] = X[-rows // 10 :] + noise * rng.normal(size=(rows // 10, columns))
    return rng.permutation(X)


def clusters(rng, rows=400, columns=3):
    return 0.95 * rng.normal(size=(rows // 10, columns)).repeat(10, axis=0) + 0.3 * rng.normal(size=(rows, columns))


KINDS = [series, copied, clusters, lambda rng, columns=3: copied(rng, columns=max(columns, 2), noise=1e-4)]


@pytest.fixture
def trial(rng):
    """Eighty patients with six visits each, in random order. The arm was drawn by lot, so nothing predicts it."""
    patient = np.arange(480) // 6
    frame = pd.DataFrame(rng.normal(size=(80, 6))[patient] + 0.5 * rng.normal(size=(480, 6))).add_prefix("lab")
    frame = frame.assign(patient=patient + 100, arm=np.where(patient < 40, "drug", "placebo"))
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


@pytest.mark.parametrize("draw", KINDS)
def test_compare_keeps_its_size_and_its_power(rng, draw):
    pairs = [(draw(rng), draw(rng)) for _ in range(24)]
    assert np.mean([crossedge.compare(a, b, independent=True).pvalue <= 0.05 for a, b in pairs[:8]]) > 0.6
    assert np.mean([crossedge.compare(a, b).pvalue <= 0.05 for a, b in pairs]) <= 0.125
    assert np.mean([crossedge.compare(a, b + 1).verdict == "differ" for a, b in pairs[:10]]) >= 0.8


@pytest.mark.parametrize("draw", KINDS)
def test_mi_keeps_its_size_and_its_power(rng, draw):
    tables = [draw(rng, columns=2) for _ in range(50)]
    assert np.mean([crossedge.mutual_information(*X.T, permutations=5).pvalue <= 0.05 for X in tables]) <= 0.1
    found = crossedge.mutual_information(tables[0][:, 0], tables[0] @ [1, 0.2])
    assert found.pvalue < 0.001 and found.units != "rows"


@pytest.mark.parametrize("test", ["original", "generalized", "weighted", "max"])
@pytest.mark.parametrize("paired", [False, True])
def test_every_test_keeps_its_size_on_groups(rng, test, paired):
    group = np.arange(400) // 10
    labels = np.arange(400) % 10 < 5 if paired else group < 10
    found = [crossedge.compare(clusters(rng), by=labels, group=group, test=test) for _ in range(80)]
    assert np.mean([one.pvalue <= 0.05 for one in found]) <= 0.11
    assert crossedge.compare(clusters(rng) + labels[:, None] * 2, by=labels, group=group, test=test).pvalue < 0.01


def test_the_max_test_sees_spread_among_copies(rng):
    a, b = copied(rng, columns=40), 1.15 * copied(rng, columns=40)
    assert crossedge.compare(a, b, test="max").pvalue < 1e-4


def test_the_moments_are_those_of_every_flip_of_signs(rng):
    labels, units = rng.integers(3, size=120), Units(120, np.arange(120) // 10)
    tree = tree_of(rng.integers(4, size=(120, 3)) + labels[:, None] / 2, 3)
    matrix = between.excess_by_bins(tree, labels, units)[0]
    signs = np.array(list(itertools.product([1, -1], repeat=12)))
    every = np.sum(signs @ matrix * signs, axis=1)
    assert every.var() == pytest.approx(2 * np.sum(matrix**2))
    assert np.mean(every**3) == pytest.approx(8 * np.trace(matrix @ matrix @ matrix))
    found = between.unit_test(tree, labels, units, permutations=20_000)
    assert found.permutation_pvalue == pytest.approx(np.mean(every >= every[0] - 1e-9), abs=0.003)


def test_the_divergence_and_its_interval_count_units(rng):
    def draw(shift):
        return rng.normal([shift, 0], size=(300, 2)).repeat(4, axis=0)

    found = [crossedge.compare(draw(0), draw(2.56)) for _ in range(20)]
    assert np.mean([one.interval[0] <= 0.7082 <= one.interval[1] for one in found]) >= 0.9
    assert np.mean([one.divergence for one in found]) == pytest.approx(0.7082, abs=0.03)
    assert found[0].units == "600 distinct rows, as the other 1,800 are copies of those"


def test_time_puts_shuffled_rows_in_order(db, rng):
    frame = pd.DataFrame(series(rng, 1000)).add_prefix("v").assign(late=np.arange(1000) >= 500)
    frame["at"] = pd.date_range("2024-01-01", periods=1000, freq="h")
    shuffled = frame.sample(frac=1, random_state=0)
    found = crossedge.compare(shuffled, by="late", time="at")
    assert found.features == ["v0", "v1", "v2"] and found.left_out == {} and found.pvalue > 0.05
    assert 35 <= int(found.units.split()[4]) <= 85  # three times (1 + φ)/(1 − φ) is 57
    assert found.pvalue == pytest.approx(crossedge.compare(frame, by="late").pvalue)
    assert db.add("d", shuffled).compare(by="late", time="at") == found


def test_rows_of_one_moment_stay_together(rng):
    day = np.arange(600) // 20
    found = [
        crossedge.compare(rng.normal(size=(30, 3))[day] + rng.normal(size=(600, 3)), by=day % 2, time=day)
        for _ in range(40)
    ]
    assert np.mean([one.pvalue <= 0.05 for one in found]) <= 0.1


def test_two_series_may_be_interleaved(rng):
    labels, rejected = rng.integers(2, size=1000), 0
    for _ in range(30):
        X = np.empty((1000, 3))
        X[labels == 0], X[labels == 1] = series(rng, np.sum(labels == 0)), series(rng, labels.sum())
        rejected += crossedge.compare(X, by=labels).pvalue <= 0.05
    assert rejected <= 4
    assert crossedge.compare(series(rng, 1000), by=labels).units == "rows"  # labels by lot, on one series


def test_too_few_units_leave_it_undecided(rng, run):
    a, b = rng.normal(size=(2, 500, 4)).cumsum(axis=1)
    found = crossedge.compare(a, b)
    assert (found.verdict, found.pvalue, found.interval) == ("undecided", 1, [0, 1])
    assert found.summary().startswith("Whether the groups differ is undecided.") and "`independent`" in found.summary()
    site = np.arange(600) // 100
    frame = pd.DataFrame(rng.normal(size=(6, 4))[site] + rng.normal(size=(600, 4))).add_prefix("v")
    frame.assign(site_id=site, y=site < 3).sample(frac=1, random_state=0).to_csv("sites.csv", index=False)
    bayes = run("bayes", "sites.csv", "--label", "y", "--target", 0.2)
    assert (bayes["lower"], bayes["upper"], bayes["verdict"]) == (0, 0.5, "undecided") and "--independent" in bayes[
        "doubt"
    ]
    assert "too few" in run("represent", "sites", "--label", "y", fails=True)
    assert run("mi", "sites", "--x", "v0", "--y", "v1", "--group", "site_id")["interval"] == [0, 1]
    assert run("compare", "sites", "--by", "y", "--independent")["verdict"] == "differ"


@pytest.mark.parametrize("name", ["patient", "code7", None])
def test_a_randomised_arm_cannot_be_predicted(trial, name):
    frame, options = trial.rename(columns={"patient": name or "x"}), {} if name else {"group": "x"}
    found = crossedge.bayes_error(frame, "arm", **options)
    assert found.upper == 0.5 and found.units == f"80 groups by {name or 'x'!r}" and len(found.features) == 6
    assert (found.doubt is not None) == (name == "code7")
    assert crossedge.bayes_error(trial, "arm", independent=True, exclude="patient").upper < 0.35


def test_every_analysis_holds_subjects_together(db, trial):
    data, groups = db.add("trial", trial), "80 groups by 'patient'"
    assert data.compare(by="arm").pvalue > 0.05 and data.compare(by="arm").units == groups
    assert data.bayes_error("arm", quick=True).upper > 0.35
    assert min(data.represent("arm", family=family).cv_error for family in ("subset", "quantizer")) > 0.3
    assert data.suspects("arm").doubt and not data.suspects("arm", independent=True).doubt
    assert data.dependence().groups == [] and data.dependence().units == groups
    assert data.copula_dependence(simulations=50).pvalue > 0.05
    assert data.mutual_information("lab0,lab1", "lab2,lab3").units == groups
    halves = [half.drop(columns="arm") for _, half in trial.groupby("arm")]
    assert crossedge.shift(halves[0], None, halves[1]).carriers == []
    fitted = crossedge.MinimumErrorRepresentation("subset").fit(trial.iloc[:, :6], trial.arm, groups=trial.patient)
    assert fitted.cv_error_ > 0.3 and fitted.transform(trial.iloc[:5, :6]).shape[0] == 5


def test_groups_may_be_arrays_pairs_or_sql(db, trial):
    a, b = (half for _, half in trial.groupby("arm"))
    labs = [f"lab{at}" for at in range(6)]
    expected = crossedge.compare(a, b, features=labs, group="patient").pvalue
    for group in (a.patient, b.patient), pd.concat([a, b]).patient, [*a.patient, *b.patient]:
        assert crossedge.compare(a[labs].to_numpy(), b[labs].to_numpy(), group=group).pvalue == expected
    for ask in db.add("d", trial).compare, lambda **options: crossedge.compare(trial, **options):
        assert ask(by="arm", group="patient + 1").pvalue == expected


def test_ids_that_start_again_in_each_table_are_no_difference(rng):
    def table():
        return (
            pd.DataFrame(clusters(rng)).add_prefix("v").assign(id=np.arange(400) // 10).sample(frac=1, random_state=0)
        )

    found = [crossedge.compare(table(), table()) for _ in range(20)]
    assert sum(one.verdict == "differ" for one in found) <= 3
    assert any(one.verdict == "undecided" and "`group='id'`" in one.summary() for one in found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "arm"}, "is the label"),
        ({"time": "arm", "by": "patient > 110"}, "neither numbers nor times"),
        ({"group": "patient", "independent": True}, "no rows belong together"),
        ({"group": "patinet"}, "patient"),
        ({"group": np.arange(5)}, "rows|its name"),
    ],
)
def test_bad_units_are_named(db, trial, options, message):
    for ask in db.add("d", trial).compare, lambda **given: crossedge.compare(trial, **given):
        with pytest.raises(crossedge.InputError, match=message):
            ask(**{"by": "arm"} | options)


@pytest.mark.parametrize("kind", ["bootstrap", "oversampled", "near"])
def test_the_bayes_interval_covers_among_copies(rng, kind):
    y = np.arange(1500) % 2
    X, rows = rng.normal(size=(1500, 8)) + np.outer(y, np.eye(8)[0]), np.arange(1500)
    rows = {"bootstrap": rng.choice(rows, 1500), "oversampled": np.where(y, rows % 200, rows), "near": rows // 5}[kind]
    found = crossedge.bayes_error(X[rows] + (kind == "near") * rng.normal(0, 0.05, X.shape), y[rows])
    assert found.lower <= 0.3085 <= found.upper < 0.47 and "distinct rows" in found.units


def test_no_split_parts_a_unit_or_trains_beside_it(rng):
    labels, position = rng.integers(2, size=600), np.arange(600)
    block = position // 20
    units = Units(600, block, block + np.where(position % 20 < 10, -1, 1))
    for splits in (folds := units.folds(labels)), units.smaller(folds, 2):
        assert sorted(np.concatenate([test for _, test in splits])) == list(position)
        assert all(np.abs(train[:, None] - test).min() > 10 for train, test in splits)
    partner = units.partners(rng.integers(2**62, size=600), 300)
    assert all(len(set(block[partner[block == at]])) == 1 for at in range(30)) and np.sum(partner == position) == 300


def test_a_unit_has_no_vote_on_its_own_labels(rng):
    tree, units = tree_of(clusters(rng).round(), 5), Units(400, np.arange(400) // 10)
    labels = rng.integers(2, size=400)
    changed = np.where(units.unit == 7, 1 - labels, labels)
    assert votes(tree, labels, 2, units)[70:80] == pytest.approx(votes(tree, changed, 2, units)[70:80])


@pytest.mark.parametrize("step", [0, 0.1, 1])
def test_independent_rows_are_left_alone_in_any_order(rng, step):
    changed = 0
    for _ in range(3):
        X = rng.normal(size=(600, 3)) @ rng.normal(size=(3, 3))
        X = step * (X / step).round() if step else X
        y = X[:, 0] + rng.normal(size=600) > 0
        expected = (
            crossedge.compare(X, by=y, independent=True),
            crossedge.mutual_information(X, y, permutations=1, independent=True),
        )
        for order in np.arange(600), np.argsort(y), np.argsort(X[:, 1]), np.lexsort(X.T):
            changed += crossedge.compare(X[order], by=y[order]) != expected[0]
            changed += crossedge.mutual_information(X[order], y[order], permutations=1) != expected[1]
    assert changed <= 1


@pytest.mark.parametrize("kind", ["stuck", "rounded", "step", "clump", "parity"])
def test_a_real_difference_is_not_explained_away(rng, kind):
    a, b = rng.normal(size=(2, 600, 2))
    if kind == "parity":
        bits = rng.integers(2, size=(600, 8))
        a, b = bits[bits.sum(axis=1) % 2 == 0], bits[bits.sum(axis=1) % 2 == 1]
    b[400:] = {"stuck": 0.5, "step": b[400:] + 3, "clump": b[400:] / 100}.get(kind, b[400:])
    found = crossedge.compare(a, (2 * b).round() / 2 if kind == "rounded" else b)
    assert found.units == "rows" and found.pvalue <= 0.001


def test_the_order_of_copies_and_subjects_changes_nothing(db, rng, trial):
    frame = pd.DataFrame(copied(rng, noise=1e-4).repeat(2, axis=0)).add_prefix("v")
    for name, table in ("copies", frame.assign(arm=frame.v0 + np.sin(frame.v1 * 9) > 0)), ("trial", trial):
        data, shuffled = db.add(name, table), table.sample(frac=1, random_state=1)
        data.compare(by="arm", test="max")  # so that the next question finds the tree stored
        assert data.compare(by="arm").pvalue == pytest.approx(crossedge.compare(shuffled, by="arm").pvalue, rel=1e-6)
        assert data.bayes_error("arm").upper == pytest.approx(crossedge.bayes_error(shuffled, "arm").upper)


def customers(rng, rows):
    frame = pd.DataFrame({"age": rng.integers(18, 80, rows), "income": rng.lognormal(10, 0.5, rows).round()})
    frame[["debt", "score", "years"]] = rng.gamma(3, size=(rows, 3)).round(2)
    return frame.assign(
        home=rng.choice(["own", "rent"], rows), job=rng.choice(list("abcd"), rows), y=rng.integers(2, size=rows)
    )


def test_duplicates_finds_what_was_planted_in_a_mixed_table(db, rng):
    table = customers(rng, 2000).assign(id=[f"c{at}" for at in range(2000)])
    assert crossedge.duplicates(table).count == 0
    planted = table[:100].assign(id=[f"n{at}" for at in range(100)])
    planted.loc[40:, "income"] *= 1.005
    planted.loc[:6, "y"] = 1 - planted.y
    frame = pd.concat([table, planted], ignore_index=True)
    for found in crossedge.duplicates(frame, label="y", show="id"), db.add("d", frame).duplicates(label="y", show="id"):
        assert sorted((pair["copy_of"], pair["row_id"]) for pair in found.pairs) == [
            (at, at + 2000) for at in range(100)
        ]
        assert (found.count, found.exact, found.conflicts, len(found.groups)) == (100, 40, 7, 100)
        assert (found.pairs[3]["id"], found.pairs[3]["copied_id"]) == ("n3", "c3")
    assert crossedge.duplicates(frame, exclude="y", within=0).count == 40
    assert db["d"].duplicates(exclude="y").work == "reused"


def test_duplicates_finds_edited_embeddings(rng):
    topics = rng.normal(size=(40, 96))
    X = topics[rng.integers(40, size=1500)] + rng.normal(size=(1500, 96))
    edits = rng.uniform(0.01, 0.5, (60, 1)) * rng.normal(size=(60, 96))
    found = crossedge.duplicates(X[:1000], np.vstack([3 * (X[:60] + edits), X[1000:]]), metric="cosine")
    assert sorted((pair["row_id"], pair["copy_of"]) for pair in found.pairs) == [(at, at) for at in range(60)]
    assert crossedge.duplicates(load_digits().data).count <= 1


def test_leaked_rows_are_named(rng, run):
    train, test = customers(rng, 1500), customers(rng, 350)
    train.to_csv("train.csv", index=False)
    pd.concat([test, test[:20], train[:150]]).to_csv("test.csv", index=False)
    assert "150 of 'test' copy rows of 'train'" in " ".join(run("compare", "train.csv", "test.csv", text=True).split())
    found = run("duplicates", "train", "test", "--plot", "copies.png")
    assert found["count"] == 150 and {pair["row_id"] - pair["copy_of"] for pair in found["pairs"]} == {370}
    assert crossedge.compare(train, pd.concat([test, train[:2]])).shared_rows == 2
    coarse = crossedge.duplicates(rng.integers(3, size=(100, 2)))
    assert coarse.count == 91 and coarse.summary().endswith("alike by chance.")


def test_a_sequence_does_not_depend_on_a_label_of_periods(rng):
    late = np.arange(1000) >= 500
    assert sum(crossedge.mutual_information(series(rng, 1000, 2, 0.97), late).pvalue <= 0.05 for _ in range(10)) <= 1


def test_a_table_sorted_by_a_column_that_is_not_given_is_no_sequence(rng):
    x, kind = rng.normal(size=300), rng.integers(2, size=300)
    order = np.lexsort((x, kind))
    assert crossedge.mutual_information(x[order], (x + 2 * kind + rng.normal(0, 0.5, 300))[order]).units == "rows"


def test_subjects_in_consecutive_rows_are_no_sorted_table(rng):
    def panel():
        return np.column_stack([rng.normal(size=40).repeat(10), clusters(rng)])

    assert sum(crossedge.compare(panel(), panel()).pvalue <= 0.05 for _ in range(20)) <= 3


def test_a_faint_drift_leaves_a_plain_difference_decided(rng):
    a, b = 0.5 * rng.normal(size=(2, 6, 5)).repeat(25, axis=1) + rng.normal(size=(2, 150, 5)) + series(rng, 150, 5, 0.5)
    found = crossedge.compare(a, b + 4)
    assert found.verdict == "differ" and "blocks" in found.units


def test_groups_that_say_nothing_give_no_answer(trial):
    with pytest.raises(crossedge.InputError, match="'g' is empty"):
        crossedge.compare(trial.assign(g=np.nan), by="arm", group="g")
    assert "undecided" in crossedge.suspects(trial, "arm", group=np.zeros(480)).summary()
    with pytest.raises(crossedge.InputError, match="draw more"):
        crossedge.fisher(trial.lab0, np.arange(480) % 2, group=np.arange(480).clip(min=470))
    holed = trial.assign(patient=trial.patient.where(trial.index >= 100))
    assert crossedge.mutual_information(holed[["lab0", "patient"]], holed.lab1, group="patient").rows == 480
