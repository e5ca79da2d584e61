"""Tables with text, booleans, holes and wild values: every column and every row counts by default."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import crossedge


def mixed(rng, rows=400):
    frame = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.normal(50, 9, rows), "flag": rng.random(rows) < 0.4})
    return frame.assign(plan=rng.choice(["basic", "plus", "pro"], rows))


def holed(frame, column, share, rng):
    return frame.assign(**{column: frame[column].mask(rng.random(len(frame)) < share)})


def test_the_tree_is_that_of_the_documented_distance(rng):
    frame = holed(holed(mixed(rng, 150), "b", 0.2, rng), "plan", 0.1, rng)
    squares = np.zeros((150, 150))
    for name in "ab":
        z, gaps = ((frame[name] - frame[name].mean()) / frame[name].std(ddof=0)).fillna(0), frame[name].isna()
        squares += np.subtract.outer(*[z.to_numpy()] * 2) ** 2 + np.not_equal.outer(*[gaps.to_numpy()] * 2)
    for name in "flag", "plan":
        squares += 2 * np.not_equal.outer(*[frame[name].fillna("none").to_numpy()] * 2)
    assert crossedge.tree(frame).total_length == pytest.approx(minimum_spanning_tree(np.sqrt(squares)).sum())


def test_a_trees_memory_does_not_grow_with_the_levels(rng):
    import tracemalloc

    peaks = []
    for levels in 6, 6, 120:  # the first run loads the kernels
        table = {"x": rng.normal(size=20_000), "c": rng.integers(levels, size=20_000).astype(str)}
        tracemalloc.start()
        crossedge.tree(table, features="x,c")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


@pytest.mark.parametrize("levels", [2, 30, 128, 900])
def test_a_mismatch_weighs_the_same_however_many_levels_there_are(levels):
    lengths = crossedge.tree({"kind": [f"k{at % levels}" for at in range(3 * levels)]}).lengths
    assert np.count_nonzero(lengths) == levels - 1
    assert lengths[lengths > 0] == pytest.approx(2**0.5, rel=1e-12)


def test_a_mismatch_is_weighed_against_ranks_and_directions():
    frame = {"x": [1.0, 1.0], "y": [2.0, 2.0], "kind": ["p", "p"]}
    frame = pd.concat([pd.DataFrame(frame), pd.DataFrame(frame).assign(kind="q")])
    assert crossedge.tree(frame, scale="rank").total_length == pytest.approx((2 / 12) ** 0.5)
    assert crossedge.tree(frame, metric="cosine").total_length == pytest.approx((2 / 2) ** 0.5)


@pytest.mark.parametrize("change", ["level", "nulls", "flag"])
def test_a_broken_batch_differs_and_the_column_is_named(rng, change):
    before, after = mixed(rng), mixed(rng)
    assert crossedge.compare(before, after).pvalue > 0.05
    column = {"level": "plan", "nulls": "b", "flag": "flag"}[change]
    broken = {"level": after.plan.replace("pro", "PRO-2"), "nulls": holed(after, "b", 0.5, rng).b, "flag": True}
    after = after.assign(**{column: broken[change]})
    found = crossedge.compare(before, after)
    assert found.pvalue < 1e-6 and (found.rows, found.dropped_rows) == (800, 0)
    assert crossedge.shift(before, None, after).carriers[0] == column
    assert crossedge.compare(before, after, categories="drop", missing="drop").pvalue > 0.01


def test_a_column_that_one_table_lacks_is_named_and_the_rest_compared(db, rng):
    before, after = mixed(rng), mixed(rng).drop(columns="plan").assign(b=np.nan)
    for found in crossedge.compare(before, after), db.add("a", before).compare(db.add("b", after), features="*"):
        assert found.features == ["a", "flag"] and found.pvalue > 0.05
        assert found.summary().startswith("There is no evidence that the groups differ in the columns used")
        assert found.summary().endswith("differ in their columns: 'b' is empty in b, 'plan' is only in a.")


@pytest.fixture
def wordy(rng):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(400) // 8, "D")
    frame = mixed(rng).assign(key=[f"K{at}" for at in range(400)], day=days, typed=days.strftime("%Y-%m-%d"))
    frame["note"], frame["batch_id"] = [f"call number {at // 2 * (at > 150) + at}" for at in range(400)], "B1"
    frame["ticket"] = [f"{'A/5 ' * (at % 4 == 0)}{7 * at}" for at in range(400)]
    return frame.assign(early=days < days[200], coin=rng.random(400) < 0.5)


def test_identifiers_free_text_and_dates_stay_out_and_are_named(db, wordy):
    reasons = {"key": "identifier", "day": "dates or times", "typed": "dates or times", "note": "free text"}
    reasons |= {"batch_id": "identifier", "ticket": "numbers mixed with text"}
    for found in crossedge.compare(wordy, by="early"), db.add("d", wordy).compare(by="early"):
        assert found.left_out == reasons and found.pvalue > 0.05
        assert all(f"{name!r} ({reason})" in found.summary() for name, reason in reasons.items())
    assert "Left out" not in crossedge.compare(wordy.assign(a=wordy.a + 2 * wordy.early), by="early").summary()
    assert "'key'" in crossedge.bayes_error(wordy, "early", quick=True).summary()


@pytest.mark.parametrize("name", ["day", "typed", "wait"])
def test_a_named_date_is_a_number(db, wordy, name):
    wordy["wait"] = wordy.day - wordy.day[0]
    for found in (
        crossedge.tree(wordy, features=name, scale="none"),
        db.add("d", wordy).tree(features=name, scale="none"),
    ):
        assert found.total_length == pytest.approx(49)


def test_a_glob_matches_every_column(wordy):
    found = crossedge.compare(wordy, by="early", features="*", exclude="ticket")
    assert found.features == [name for name in wordy if name not in ("early", "ticket")] and found.pvalue < 1e-6
    assert crossedge.mutual_information(wordy[["plan"]], wordy.plan == "pro").pvalue < 1e-9


def test_a_column_that_gives_the_label_away_is_named(rng):
    frame = mixed(rng).assign(y=rng.choice(["p", "q", "r"], 400))
    assert crossedge.bayes_error(frame, "y").leaks == []
    frame = frame.join(pd.get_dummies(frame.y))
    found = crossedge.bayes_error(frame, "y", quick=True)
    assert found.leaks == ["p", "q", "r"] and "'p', 'q', 'r' give the label away" in found.summary()
    frame = frame.drop(columns=["p", "q", "r"]).assign(paid=frame.a.mask(frame.y == "p") + 20 * (frame.y == "q"))
    found = crossedge.bayes_error(frame, "y")
    assert found.leaks == ["paid"] and found.upper < 0.02


def test_a_leak_is_named_whatever_was_asked_before(db, rng):
    frame = mixed(rng).assign(y=rng.random(400) < 0.5)
    data = db.add("d", frame.assign(copy=frame.y.map({True: "yes", False: "no"})))
    data.tree(exclude="y")
    assert data.compare(by="y").leaks == data.bayes_error("y", quick=True).leaks == data.suspects("y").leaks == ["copy"]


def test_only_a_missing_label_drops_a_row(rng):
    frame = holed(holed(mixed(rng), "a", 0.5, rng), "plan", 0.1, rng)
    found = crossedge.compare(frame, by="plan")
    assert (
        found.dropped_rows == frame.plan.isna().sum() and f"{found.dropped_rows} rows were dropped" in found.summary()
    )
    old = crossedge.compare(frame, by="plan", missing="drop", categories="drop")
    assert old.statistic == crossedge.compare(frame.dropna()[["a", "b", "plan"]], by="plan").statistic


def test_dependence_uses_each_pairs_own_rows(rng):
    """Two columns that are missing together are not dependent for that."""
    frame = mixed(rng, 600).assign(c=lambda rows: rows.a**2, d=rng.normal(size=600))
    frame.loc[:299, ["b", "d"]] = frame.loc[300:, "c"] = np.nan
    pairs = crossedge.dependence(frame).to_pandas().set_index(["x", "y"])
    assert pairs.rows[[("a", "flag"), ("a", "c"), ("b", "d"), ("b", "c")]].tolist() == [600, 300, 300, 0]
    assert pairs.index[pairs.adjusted_pvalue < 0.001].tolist() == [("a", "c")]
    assert crossedge.mutual_information(frame.b, frame.d).rows == 300


def test_the_copula_takes_categories(rng):
    frame = mixed(rng)
    assert crossedge.copula_dependence(frame[["a", "plan"]], simulations=30).pvalue > 0.01
    frame["a"] += 3 * (frame.plan == "plus")
    assert crossedge.copula_dependence(frame[["a", "plan"]], simulations=30).pvalue < 1e-4


@pytest.mark.parametrize("wild", [[1e20], [-1e300, 1e300], [9999] * 4, [300, 5e4, 1e9]])
def test_wild_values_flatten_no_column(db, wild):
    X, y = (one[:100] for one in load_iris(return_X_y=True))
    X, y = np.vstack([X, np.tile(np.array(wild, float)[:, None], 4)]), np.append(y, [0] * len(wild))
    found = crossedge.compare(X, by=y)
    assert found.pvalue < 1e-15 and "wild values" in found.notes[0] and crossedge.bayes_error(X, y).upper < 0.1
    tree, clean = db.add("d", X).tree(), crossedge.tree(X[:100])
    assert tree.lengths[(tree.edges < 100).all(axis=1)] == pytest.approx(clean.lengths) and db.check()["ok"]


@pytest.mark.parametrize("shape", ["lognormal", "sparse", "counts", "student"])
def test_heavy_tails_keep_the_standard_scale(rng, shape):
    X = {
        "lognormal": rng.lognormal(0, 1.5, (2000, 20)),
        "sparse": rng.integers(256, size=(2000, 20)) * (rng.random((2000, 20)) < np.geomspace(0.001, 0.3, 20)),
        "counts": rng.negative_binomial(0.3, 0.05, (2000, 20)),
        "student": rng.standard_t(3, (2000, 20)),
    }[shape]
    X = X[:, X.std(axis=0) > 0]
    assert crossedge.tree(X).total_length == pytest.approx(crossedge.emst(X / X.std(axis=0)).total_length)


@pytest.mark.parametrize("scale", ["standard", "none"])
@pytest.mark.parametrize("columns", [["a", "flag"], ["a", "b", "flag", "plan"]])
def test_new_levels_and_first_nulls_are_updates(db, rng, scale, columns):
    frame = mixed(rng, 3000)[columns].assign(flag=lambda rows: rows.flag.map({True: "m", False: "n"}))
    data, options = db.add("d", frame), {"scale": scale}
    data.tree(**options), data.mutual_information("a", "flag", permutations=1, **options)
    for change in {"flag": "a new one"}, {"a": np.nan}, {"flag": None}, {"flag": "z"}:
        data.append(frame[:3].assign(**change))
        if change == {"flag": "z"}:  # a level comes as another goes, so the width stays
            data.delete("flag = 'a new one'")
        assert data.tree(**options).work == "updated" and db.check()["ok"] and db.check()["compared_with_data"] == 1
        assert data.mutual_information("a", "flag", permutations=1, **options).work != "built"
    space = json.loads(db.sql("FROM spaces ORDER BY space_id")[0]["definition"])
    assert (space["levels"]["flag"], space["holes"]) == (["m", "n", "z"], ["a", "flag"])
    fresh = crossedge.tree(pd.DataFrame(db.sql("SELECT * EXCLUDE row_id FROM d")), **options)
    assert data.tree(**options).total_length == pytest.approx(fresh.total_length, rel=0 if scale == "none" else 0.02)


def with_signal(rng, rows):
    """The label follows a set of levels, and whether a value is missing; a tenth of the labels are flipped."""
    frame = holed(mixed(rng, rows), "b", 0.3, rng).assign(city=rng.integers(40, size=rows))
    y = (frame.city % 3 == 0) ^ frame.b.isna() ^ (rng.random(rows) < 0.1)
    return frame.assign(city=frame.city.map("c{}".format)), y


def test_bayes_reaches_what_boosted_trees_do(rng):
    frame, y = with_signal(rng, 2000)
    found = crossedge.bayes_error(frame, y)
    coded = frame.astype({"city": "category", "plan": "category"})
    assert (
        found.lower
        <= 0.1
        <= found.upper
        < 1 - cross_val_score(HistGradientBoostingClassifier(), coded, y).mean() + 0.03
    )


def test_a_subset_keeps_whole_columns_and_transforms_new_rows(db, rng):
    frame, y = with_signal(rng, 1500)
    found = db.add("d", frame.assign(y=y)).represent("y", family="subset", dimension=2)
    assert sorted(found.columns) == ["b", "city"] and np.array_equal(
        db["d"].transform("d_subset"), found.transform(frame)
    )
    odd = frame[:2].assign(city=["never seen", None], a=np.nan)
    assert np.isfinite(crossedge.represent(frame, y).transform(odd)).all()
    kept = crossedge.represent(frame, y, missing="drop").transform(pd.concat([odd, frame.dropna()[:1]]))
    assert np.isnan(kept).all(axis=1).tolist() == [True, True, False]


def test_the_transformer_takes_a_mixed_frame(rng):
    frame = holed(mixed(rng), "b", 0.3, rng).assign(key=[f"K{at}" for at in range(400)])
    y = frame.b.isna() | (frame.plan == "plus")
    model = make_pipeline(crossedge.MinimumErrorRepresentation(dimension=1), LogisticRegression())
    assert cross_val_score(model, frame, y, cv=3).mean() > 0.95
    assert model.fit(frame, y)[0].left_out_ == {"key": "identifier"}
    assert list(model[0].set_output(transform="pandas").transform(frame[7:9]).index) == [7, 8]


def test_a_report_on_a_mixed_table_is_whole(db, wordy, tmp_path, rng):
    db.add("d", holed(wordy, "a", 0.2, rng)).report("coin", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert page.count("<img") == 5 and "400 rows, 5 features" in page and "Left out: &#39;key&#39;" in page


def test_listed_rows_carry_their_index_their_table_and_the_shown_columns(db, run, rng):
    frame = mixed(rng).assign(label=[f"K{at}" for at in range(400)]).set_index(pd.RangeIndex(1000, 1400, name="order"))
    rows = crossedge.suspects(frame, "plan", show=["label", "b"]).to_pandas()
    assert list(rows) == ["row_id", "order", "label", "likelier", "score", "label_2", "b"] and len(rows) == 100
    assert (
        frame.loc[rows.order, ["plan", "label", "b"]].to_numpy().tolist()
        == rows[["label", "label_2", "b"]].to_numpy().tolist()
    )
    halves = {"a": frame[:200], "b": frame[200:]}
    rows = crossedge.suspects(halves["a"], other=halves["b"]).suspects.to_pandas()
    assert set(rows.table) == {"a", "b"} and all(
        halves[one.table].index[one.row_id] == one.order for one in rows.itertuples()
    )
    edges = crossedge.tree(frame).to_pandas()
    assert (edges.source_index - edges.source == 1000).all() and len(edges) == 399
    assert crossedge.compare(frame, by="flag").to_pandas().pvalue.size == 1
    db.add("d", frame)
    for hub in run("graph", "d", "--show", "label")["hubs"]:
        assert hub["label"] == f"K{hub['row_id']}"
    db["d"].compare(by="plan")
    assert len(db["d"].compare(by="plan").pairs.to_pandas()) == 3


def test_groups_may_be_a_sql_expression(db, run, rng):
    frame = holed(mixed(rng), "b", 0.1, rng)
    expected = crossedge.compare(frame.drop(columns="b"), by=(frame.b > 50).mask(frame.b.isna()).astype("boolean"))
    for found in db.add("d", frame).compare(by="B > 50"), crossedge.compare(frame, by="B > 50"):
        assert (found.statistic, found.groups, found.left_out) == (
            expected.statistic,
            expected.groups,
            {"b": "in the label"},
        )
    assert db.check() == {"ok": True, "trees": 1, "compared_with_data": 1, "problems": []}
    assert run("bayes", "d", "--label", "b IS NULL", "--quick")["classes"]["true"] == frame.b.isna().sum()
    assert db["d"].compare(by="random() < 0.5").groups != db["d"].compare(by="random() < 0.5").groups
    for text, cause in (
        ("plam", "did you mean 'plan'"),
        ("nope > 1", "nope"),
        ("unnest([1, 2])", "one value for each row"),
    ):
        assert cause in run("compare", "d", "--by", text, fails=True)
    for text in "(SELECT count(*) FROM 'secret.csv') > 0", "a > 0); DROP TABLE d; --":
        assert run("compare", "d", "--by", text, fails=True)
        with pytest.raises(crossedge.InputError):
            crossedge.compare(frame, by=text)


def test_a_bound_on_shift_speaks_only_of_the_columns_compared(rng):
    source, target = (frame.assign(y=frame.a > 0) for frame in (mixed(rng), mixed(rng)))
    sentence = crossedge.shift(source, "y", target.assign(a=np.nan, y=None), source_error=0.01).summary()
    assert "if it needs no other column; no shift was detected in the columns used" in sentence
    assert "column" not in crossedge.shift(source, "y", target, source_error=0.01).summary()


def test_a_category_that_breaks_into_unique_values_is_still_compared(db, rng):
    before, after = mixed(rng), mixed(rng, 600).assign(plan=[f"t{at}" for at in range(600)])
    for found in crossedge.compare(before, after), db.add("a", before).compare(db.add("b", after)):
        assert found.left_out == {} and found.pvalue < 1e-50


def test_a_columns_cells_outweigh_its_name_and_its_digits(db, rng):
    frame = mixed(rng).assign(has_id=rng.choice(["yes", "no"], 400), number=rng.choice(["none", "small", "big"], 400))
    frame["children"] = rng.choice(["0", "1", "2", "3+"], 400, p=[0.4, 0.3, 0.25, 0.05])
    frame["paid"], frame["uid"], frame["userid"] = rng.choice(10**7, (3, 400), replace=False)
    frame["species"] = [f"s{at}" if at < 150 else "human" for at in range(400)]
    for found in crossedge.tree(frame), db.add("d", frame).tree():
        assert found.left_out == {"uid": "row counter", "userid": "row counter", "species": "too many rare levels"}


def test_a_rise_in_nulls_is_named_in_a_column_that_is_left_out(db, wordy, rng):
    before, after = holed(wordy[::2], "key", 0.2, rng), holed(holed(wordy[1::2], "key", 0.2, rng), "day", 0.7, rng)
    for found in crossedge.compare(before, after), db.add("a", before).compare(db.add("b", after)):
        assert "The tables differ in their columns: 'day' is missing more often in b." in found.summary()


def test_one_odd_row_hides_no_leak(rng):
    frame = mixed(rng, 800)
    y = (frame.a < -1.3) ^ (frame.index == frame.a.idxmax())
    assert crossedge.represent(frame, y.to_numpy()).leaks == ["a"]


def test_dropping_a_whole_group_is_named_as_the_cause(rng):
    frame = mixed(rng).assign(a=lambda rows: rows.a.mask(rows.flag))
    with pytest.raises(crossedge.InputError, match="rows with a missing value leaves one group"):
        crossedge.compare(frame, by="flag", missing="drop")


@pytest.mark.parametrize("as_numbers", [False, True])
def test_rare_levels_do_not_mislead_the_linear_family(rng, as_numbers):
    y = rng.random(3000) < 0.15
    rare = {f"r{at}": (rng.random(3000) < 0.01) & ~y for at in range(8)}
    frame = pd.DataFrame(rare).astype(float if as_numbers else bool).assign(x=rng.normal(2.0 * y))
    found = crossedge.represent(frame, y)
    assert found.dimension == 1 and found.cv_error < 0.11  # the Bayes error is 0.094
