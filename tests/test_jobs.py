import datetime
import json
import os
import pickle
import shutil
import subprocess
import sys
from unittest.mock import Mock

import duckdb
import numpy as np
import pandas as pd
import pytest
from oracle import pairs

import crossedge
from crossedge.jobs import checkpoints
from crossedge.storage.catalogue import datasets
from crossedge.trees import exact


def labelled(points, labels):
    return {f"x{at}": column for at, column in enumerate(points.T)} | {"y": labels}


@pytest.fixture
def data(db, rng):
    return db.add("d", labelled(rng.normal(size=(400, 5)), np.repeat(["a", "b"], 200)))


def test_work_says_what_was_done(db, data, rng):
    assert [data.compare(by="y").work, data.compare(by="y").work, data.bayes_error("y", quick=True).work] == [
        "built",
        "reused",
        "reused",
    ]
    data.relabel("z", "(x0 > 0)::int")
    assert data.compare(by="z", exclude="y").work == "reused"
    data.append(labelled(rng.normal(size=(5, 5)), ["a"] * 5))
    assert [
        data.compare(by="y").work,
        data.compare(by="y", where="x1 < 1.5").work,
        data.compare(by="z").dropped_rows,
    ] == ["updated", "built", 5]
    data.append(labelled(rng.normal(size=(400, 5)), ["b"] * 400))
    assert data.compare(by="y").work == "built"
    assert [
        one["data_version"] for one in db.sql("""FROM results WHERE parameters = '{"by": "y"}' ORDER BY job_id""")
    ] == [1, 3, 4]


@pytest.mark.parametrize("reopen_every", [1, 3, 99])
def test_many_updates_keep_the_stored_rows_exact_and_few(db, tmp_path, rng, reopen_every):
    pool, ids = rng.normal(size=(1400, 6)), np.arange(1000)
    data = db.add("d", pool[ids])
    data.tree(scale="none")
    for step in range(14):
        if step % reopen_every == reopen_every - 1:
            data = crossedge.open(tmp_path / "test.duckdb")["d"]
        if step % 4 == 2:
            data.delete(f"row_id % 29 = {step}")
            ids = ids[ids % 29 != step]
        else:
            new = np.arange(ids[-1] + 1, ids[-1] + (11 if step < 6 else 41))
            ids = np.append(ids, new)
            data.append(pool[new])
        assert data.tree(scale="none").work == "updated"
        edges = db.query("SELECT source, target FROM edges ORDER BY length")[1]
        assert np.array_equal(edges, ids[crossedge.emst(pool[ids]).edges])
    assert db.query("SELECT count(*) FROM _ce_neighbours")[1][0][0] <= 2 * len(pool) and db.check()["ok"]


@pytest.mark.parametrize("where", [None, "x0 < 1"])
def test_a_tree_follows_an_append_that_is_undone(db, data, rng, where):
    before = data.tree(where=where)
    data.append(labelled(-abs(rng.normal(size=(5, 5))), ["a"] * 5))
    data.tree(where=where)
    data.delete("row_id >= 400")
    assert [data.refresh()[0]["work"], data.tree(where=where).work] == ["updated", "reused"]
    assert pairs(db.query("SELECT source, target FROM edges")[1]) == pairs(before.edges)
    assert [one["data_version"] for one in db.sql("FROM results ORDER BY job_id")] == [1, 2, 3]


def test_a_dropped_tree_is_stored_again(db, data):
    data.tree(where="x0 < 1")
    data.delete("x0 > 2")
    assert db.compact()["trees_dropped"] == 1
    assert [data.tree(where="x0 < 1").work for _ in range(2)] == ["built", "reused"]


def test_a_failed_change_is_not_remembered(db, data):
    data.tree()
    with pytest.raises(KeyboardInterrupt), db._store.write() as session:
        datasets.delete(session, "d", "row_id < 9")
        raise KeyboardInterrupt
    assert (data.tree().rows, data.delete("row_id = 0")["rows"], data.tree().rows) == (400, 399, 399)


def test_stored_and_array_answers_are_equal(db, wdbc):
    data = db.add("wdbc", wdbc)
    for name, options in (
        ("compare", {"by": "diagnosis", "permutations": 99, "k": 3}),
        ("graph", {"label": "diagnosis"}),
        ("tree", {}),
    ):
        assert getattr(data, name)(**options).to_dict() | {"work": ""} == getattr(crossedge, name)(
            wdbc, **options
        ).to_dict() | {"work": ""}


@pytest.mark.parametrize(("growth", "work"), [(1.015, "updated"), (1.025, "built")])
def test_a_scale_lags_by_two_percent_at_most(db, growth, work):
    x = np.random.default_rng(0).normal(size=1000)
    data, far = db.add("d", {"x": x}), x.std() * np.sqrt((1002 * growth**2 - 1000) / 2)
    data.tree()
    data.append({"x": x.mean() + np.array([far, -far])})
    found, fresh = data.tree(), data.tree(refit=True)
    assert found.work == work and found.total_length / fresh.total_length == pytest.approx(
        growth if work == "updated" else 1
    )
    assert data.tree().total_length == fresh.total_length
    assert [one["retired"] for one in db.sql("FROM spaces ORDER BY space_id")] == [True, False]
    assert db.compact()["trees_dropped"] == 1 and np.array_equal(data.tree().edges, fresh.edges) and db.check()["ok"]


@pytest.mark.parametrize("is_pair", [False, True])
def test_other_rows_under_the_same_name_get_their_own_scale(db, rng, is_pair):
    """Their spreads are within 2% of the earlier ones, but no tree could be updated."""
    reference, *days = rng.normal(size=(3, 20_000, 2))
    db.add("reference", reference)
    for day in days:
        data = db.add("latest", day, replace=True)
        found = data.compare("reference", test="original").statistic if is_pair else data.tree().total_length
    assert found == (
        crossedge.compare(day, reference, test="original").statistic if is_pair else crossedge.tree(day).total_length
    )
    assert len(db.sql("FROM trees")) == (1 if is_pair else 2)


def test_unscaled_batches_start_from_the_reference(db, rng):
    reference = rng.normal(size=(2000, 6))
    data, works = db.add("reference", reference), []
    for name in "ab":
        batch = rng.normal(0.5, size=(100, 6))
        found = data.compare(db.add(name, batch), scale="none")
        assert found.cross_edges == crossedge.compare(reference, batch, scale="none").cross_edges
        assert found.groups == {"reference": 2000, name: 100}
        works.append(found.work)
    assert [*works, db["b"].compare(data, scale="none").work] == ["built", "updated", "reused"]
    db["a"].append(rng.normal(size=(5, 6)))
    assert data.compare("a", scale="none").work == "updated" and db.check()["compared_with_data"] == 3
    db.drop("a")
    assert {one["other_dataset"] for one in db.sql("FROM trees")} == {"b", "reference"}


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE d SET x0 = 9 WHERE row_id = 7",
        "UPDATE d SET y = 'b' WHERE row_id < 50",
        "INSERT INTO d FROM d LIMIT 9",
        "INSERT INTO d BY NAME SELECT * EXCLUDE row_id FROM d LIMIT 9",
        "ALTER TABLE d DROP x3",
        "ALTER TABLE d DROP row_id",
        "ALTER TABLE d ALTER row_id TYPE DOUBLE",
    ],
)
@pytest.mark.parametrize("then_change", [False, True])
def test_outside_edits_are_seen(db, data, edit, tmp_path, then_change):
    before = data.compare(by="y", scale="none")
    with duckdb.connect(tmp_path / "test.duckdb") as client:
        client.execute(edit)
        frame = client.sql("SELECT COLUMNS(c -> c <> 'row_id') FROM d").df()
    if then_change:
        data.append(frame[:2].assign(x1=77.0)), data.delete("x1 = 77")
    found = data.compare(by="y", scale="none")
    assert found.statistic == crossedge.compare(frame, by="y", scale="none").statistic and db.check()["ok"]
    assert found != before


def test_an_edit_that_is_still_in_the_log_is_seen(db, data, tmp_path):
    before, path = data.compare(by="y"), tmp_path / "test.duckdb"
    code = "import duckdb, os, sys; c = duckdb.connect(sys.argv[1]); c.execute('UPDATE d SET x0 = row_id'); os._exit(0)"
    subprocess.run([sys.executable, "-c", code, path], check=True)
    assert data.compare(by="y").cross_edges < before.cross_edges / 2


def test_an_edit_behind_a_restored_time_stamp_is_seen(db, data, tmp_path, outside):
    before, path = data.compare(by="y"), tmp_path / "test.duckdb"
    stamp = path.stat().st_mtime_ns
    outside("UPDATE d SET y = if(x0 > 0, 'a', 'b')")
    os.utime(path, ns=(stamp, stamp))
    assert data.compare(by="y").cross_edges < before.cross_edges / 2 and db.check()["ok"]


def test_the_files_time_is_never_set(db, data, rng, monkeypatch):
    monkeypatch.delattr(os, "utime")
    data.append(labelled(rng.normal(size=(5, 5)), ["a"] * 5))
    assert data.tree().rows == 405 and db.compact()


def test_refresh_brings_every_result_up_to_date(db, data, rng, run):
    other = db.add("e", labelled(rng.normal(size=(60, 5)), ["a", "b"] * 30))
    data.compare(by="y", k=2), other.compare(data, scale="none"), data.tree(where="x0 > 0", features="x4")
    data.mutual_information("x0", "x1", permutations=2)
    data.append(labelled(rng.normal(3, size=(40, 5)), ["a"] * 40))
    frame, second = (pd.DataFrame(db.sql(f"SELECT * EXCLUDE row_id FROM {name}")) for name in "de")
    assert [one["value"] for one in run("refresh", "d")] == [
        crossedge.compare(frame, by="y", k=2).divergence,
        crossedge.compare(second, frame, scale="none").divergence,
        crossedge.tree(frame[frame.x0 > 0], features="x4").total_length,
        crossedge.mutual_information(frame.x0, frame.x1, permutations=2).estimate,
    ]
    assert {one["work"] for one in data.refresh()} == {"reused"} and len(db.sql("FROM results")) == 8
    data.delete("y = 'b'")
    errors = [one["error"] for one in run("refresh", "d", fails=True)]
    assert "one class" in errors[0] and errors[1:] == [None] * 3


def test_a_file_swapped_for_a_diverged_copy_is_read_afresh(db, data, tmp_path, rng):
    data.tree(scale="none")
    shutil.copy2(tmp_path / "test.duckdb", tmp_path / "copy.duckdb")
    other = crossedge.open(tmp_path / "copy.duckdb")["d"]
    for one in data, other:
        one.append(labelled(rng.normal(size=(9, 5)), ["a"] * 9))
    data.tree(scale="none")
    shutil.copy2(tmp_path / "copy.duckdb", tmp_path / "test.duckdb")
    assert np.array_equal(data.tree(scale="none").lengths, other.tree(scale="none").lengths)


@pytest.mark.parametrize("analysis", ["represent", "shift"])
def test_folds_and_columns_resume(db, data, analysis, rng, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    target = db.add("e", labelled(rng.normal(size=(60, 5)), ["a", "b"] * 30))
    other, options = (None, {"family": "subset"}) if analysis == "represent" else (target, {})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "report", interrupt)
        data.ask(analysis, other, label="y", threads=1, **options)
    assert len(db.sql("FROM _ce_steps")) == 1 and len(db.sql("FROM trees")) == (analysis == "shift")
    found, frames = (
        data.ask(analysis, other, label="y", **options),
        [pd.DataFrame(db.sql(f"FROM {one}")) for one in "de"],
    )
    if analysis == "shift":
        assert found.columns == crossedge.shift(frames[0], "y", frames[1], "y").columns
    else:
        assert found.curve == crossedge.represent(frames[0], "y", **options).curve


def test_a_changed_file_is_read_again_and_appended_rows_are_safe(run, tmp_path, wdbc):
    path = tmp_path / "w.csv"
    wdbc[:500].to_csv(path, index=False)
    wdbc[560:].to_csv(tmp_path / "more.csv", index=False)
    assert run("tree", path)["rows"] == 500
    wdbc[:505].to_csv(path, index=False)
    assert [run("tree", path)[name] for name in ("rows", "work")] == [505, "reused"]
    assert run("append", "w", "more.csv")["rows"] == 514
    wdbc[:300].to_csv(path, index=False)
    assert run("tree", path)["rows"] == 300
    assert {one["name"]: one["rows"] for one in run("list")} == {"w": 514, "w_2": 300}
    assert "--replace" in run("import", path, fails=True)


def test_append_matches_names_and_widens_types(db):
    data = db.add("d", {"a": [1, 5, 2], "b": ["x", "y", "z"]})
    data.append({"B": ["w"], "A": [1.7]})
    assert [one["a"] for one in db.sql("FROM d")] == [1, 5, 2, 1.7]
    with pytest.raises(crossedge.InputError, match="lack 'b' and add 'c'"):
        data.append({"a": [1], "c": [2]})
    with pytest.raises(crossedge.InputError, match=r"'a'.*'many'"):
        data.append({"a": ["many"], "b": ["v"]})
    assert data.rows == 4


def test_relabel_from_a_file(db, data, tmp_path):
    data.tree(exclude="y")
    (tmp_path / "fix.csv").write_text("row_id,y\n0,b\n1,c\n")
    assert data.relabel("y", data=tmp_path / "fix.csv")["labelled"] == 2
    assert [one["y"] for one in db.sql("FROM d LIMIT 3")] == ["b", "c", "a"] and data.tree(exclude="y").work == "reused"
    with pytest.raises(crossedge.InputError, match="twice"):
        data.relabel("y", data={"row_id": [1, 1], "y": ["a", "b"]})


def test_an_interrupted_job_resumes(db, data, monkeypatch):
    def interrupt(_, share):
        if share > 0.2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "report", interrupt)
        data.mutual_information("x0", "x1", permutations=12, threads=1)
    done = len(db.sql("FROM replicates"))
    assert 0 < done < 12 and db.jobs()[0]["status"] == "unfinished"
    assert data.refresh()[0]["work"] == "built"
    assert json.loads(db.sql("FROM results")[0]["result"])["computed"] == 12 - done
    assert [job["status"] for job in db.jobs()] == ["done"]


def test_sampling_ignores_row_order(db, wdbc):
    a, b = db.add("a", wdbc), db.add("b", wdbc[::-1])
    found = a.compare(by="diagnosis", sample=200)
    assert found.rows == 200 and found == b.compare(by="diagnosis", sample=200) != a.compare(
        by="diagnosis", sample=200, seed=1
    )
    assert crossedge.compare(wdbc, by="diagnosis", sample=200) == crossedge.compare(
        wdbc[::-1], by="diagnosis", sample=200
    )


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM _ce_edges WHERE source = 0",
        "UPDATE _ce_edges SET square = 0.5 WHERE source = 0",
        "UPDATE _ce_edges SET source = source + 1 WHERE source = 0",
    ],
)
def test_check_finds_damage_and_repairs_it(run, data, damage, tmp_path):
    length = data.tree().total_length
    with duckdb.connect(tmp_path / "test.duckdb") as client:
        client.execute(damage)
    assert "--repair" in run("check", fails=True)["problems"][0]["repair"]
    assert run("check", "--repair")["ok"]
    assert (data.tree().total_length, run("check")["compared_with_data"]) == (length, 1)


def test_nan_is_missing_and_conditions_are_boolean(db):
    import pyarrow as pa

    data = db.add("d", pa.table({"a": [0.5, float("nan"), 7.5], "b": [3, 1, 9]}))
    assert data.delete("a > 100")["deleted"] == 0 and data.describe()["columns"][0]["missing"] == 1
    with pytest.raises(crossedge.InputError, match="true or false"):
        data.delete("b - 5")


def test_append_keeps_every_value_or_refuses(db):
    day, moment = datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 13, 45)
    data = db.add("d", {"when": [day], "flag": [True], "real": np.ones(1, np.float32), "label": ["0"]})
    data.append({"row_id": [0], "when": [moment], "flag": [0], "real": [16777217], "label": [1.0]})
    assert db.query("FROM d")[1][1] == (1, moment, False, 16777217, "1")
    with pytest.raises(crossedge.InputError, match=r"'flag'.*'2'"):
        data.append({"when": [day], "flag": [2], "real": [1], "label": ["0"]})


def test_a_filter_sees_both_tables_own_ids(db, data):
    assert data.compare(db.add("e", {"x0": np.arange(50) / 7}), where="row_id < 30").groups == {"d": 30, "e": 30}


def test_codes_are_categories_and_counters_and_dates_are_no_features(db, rng):
    frame = pd.DataFrame({"x": rng.normal(size=60), "id": np.arange(60.0), "zip": "01000", "day": "01.01.2020"})
    frame = frame.assign(
        kind=pd.Categorical([10, 20, 77] * 20), long=pd.array([None, *[10**17, 10**17 + 1] * 29, None], "Int64")
    )
    data = db.add("d", frame[:3])
    data.append(frame[3:])
    for found in data.compare(by="long"), crossedge.compare(frame, by="long"):
        assert found.features == ["x", "zip", "kind"] and found.groups == {str(10**17): 29, str(10**17 + 1): 29}


def test_a_source_file_is_never_overwritten(run, tmp_path, wdbc):
    wdbc.to_csv(tmp_path / "w.csv", index=False)
    assert "another file" in run("tree", "w.csv", "--export", "w.csv", fails=True)
    assert (tmp_path / "w.csv").read_text().startswith("mean_radius")


def test_long_integers_are_never_rounded(db):
    ids = [2**53 + 1, 2**53 + 3, 7]
    data = db.add("d", {"id": ids, "real": [0.1, 0.2, 0.3]})
    for rows in (
        {"id": [7.5], "real": [1.0]},
        {"id": [1], "real": [2**53 + 1]},
        {"id": np.uint64([2**63 + 5]), "real": [1]},
    ):
        with pytest.raises(crossedge.InputError, match="can't hold"):
            data.append(rows)
    data.relabel("id", data={"row_id": [2], "id": [5.5]})
    assert [one["id"] for one in db.sql("FROM d")] == [str(ids[0]), str(ids[1]), "5.5"]


def test_a_small_dataset_takes_codes(db, tmp_path):
    (tmp_path / "more.csv").write_text("v,u\n01,0.5\n")
    db.add("d", {"v": [1, 2, 1], "u": [0.1, 0.5, 0.3]}).append(tmp_path / "more.csv")
    assert [one["v"] for one in db.sql("FROM d")] == ["1", "2", "1", "01"]


def test_a_lost_level_leaves_no_trace(db, rng):
    frame = pd.DataFrame({"u": rng.normal(size=200), "v": rng.normal(size=200), "t": [*"abcd"] * 50})
    data, options = db.add("d", frame), {"scale": "none", "permutations": 2}
    data.mutual_information(["u", "t"], "v", **options)
    data.delete("t = 'b'")
    rest = frame[frame.t != "b"]
    fresh = crossedge.mutual_information(rest[["u", "t"]], rest.v, **options)
    assert data.mutual_information(["u", "t"], "v", **options).unclipped == fresh.unclipped


def test_private_files_stay_private(db, data, tmp_path):
    (tmp_path / "edges.csv").touch(0o600)
    (tmp_path / "test.duckdb").chmod(0o600)
    db.compact()
    pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(data)).tree())).export(tmp_path / "edges.csv")
    assert {(tmp_path / name).stat().st_mode & 0o777 for name in ("edges.csv", "test.duckdb")} == {0o600}


def test_a_shift_is_described_without_labels(db, rng):
    a, b = rng.normal(size=(300, 4)), rng.normal([0, 0, 2, 0], size=(300, 4))
    for found in db.add("a", a).shift(db.add("b", b)), crossedge.shift(a, None, b):
        assert found.bound is None and found.carriers[0] == found.columns[0]["column"] == "x2"
        assert "x2" in found.summary() and found.plot()


def test_an_edit_of_a_wide_decimal_is_seen(db, data, outside):
    data.relabel("g", "(x0 > 0)::DECIMAL(38, 0)")
    data.compare(by="g")
    outside("UPDATE d SET g = -1 WHERE g = 0 AND x1 > 0")
    assert len(data.compare(by="g").groups) == 3


def test_a_dataset_replaced_during_a_job_gets_none_of_its_work(db, data, tmp_path, monkeypatch):
    data.tree(), data.delete("row_id = 0")
    original = exact.update_or_build

    def meanwhile(*given, **options):
        db.drop("d"), db.add("d", np.eye(3))
        return original(*given, **options)

    monkeypatch.setattr(exact, "update_or_build", meanwhile)
    assert data.tree().rows == 399 and db.sql("FROM trees") == db.jobs() == [] and db.check()["ok"]


def test_a_random_filter_is_refused(data):
    with pytest.raises(crossedge.InputError, match="other rows each time"):
        data.compare(by="y", where="random() < 0.5")


def test_an_interrupted_refit_leaves_no_stale_result(data, monkeypatch):
    data.tree(exclude="y"), data.delete("x0 > 2.6")
    lagging = data.tree(exclude="y").total_length
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("crossedge.analyses.compare.edge_test", Mock(side_effect=KeyboardInterrupt))
        data.compare(by="y", refit=True)
    assert lagging != data.ask("tree", exclude="y").total_length == data.tree(exclude="y").total_length


def test_a_result_is_not_reused_after_its_scale_is_replaced(data, rng):
    data.tree(), data.delete("row_id = 0"), data.tree()
    data.append(labelled(9 * rng.normal(size=(300, 5)), ["a"] * 300)), data.tree(), data.delete("row_id >= 400")
    found = data.ask("tree")
    assert found.lengths.sum() == pytest.approx(found.total_length, rel=1e-12)


def test_a_read_only_file_answers_and_keeps_nothing(db, data, tmp_path, monkeypatch):
    before = (tmp_path / "test.duckdb").read_bytes()
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    assert data.represent("y").rows == data.tree().rows == 400 and (tmp_path / "test.duckdb").read_bytes() == before


def test_odd_requests_get_answers_or_messages(db, data, outside):
    assert len(data.graph(path=data.tree().edges[0]).path) == 2
    other = db.add("e", {"u": np.arange(50) / 7})
    for ask in (
        lambda: data.compare(by=np.zeros(400)),
        lambda: data.tree(where=np.ones(400, bool)),
        lambda: data.graph(path=3),
        lambda: data.tree(representation={"a": 1}),
        lambda: data.delete([1]),
        lambda: data.transform(1.5),
        lambda: data.compare(other, features="x0", sample=20, missing="drop"),
    ):
        with pytest.raises(crossedge.InputError):
            ask()
    outside("ALTER TABLE d DROP row_id")
    assert data.rows == 400


@pytest.mark.parametrize(("scale", "test"), [("standard", "original"), ("standard", "auto"), ("none", "original")])
def test_a_batch_uses_a_large_references_tree_and_stores_no_copy(scale, test, db, rng, monkeypatch):
    from crossedge.jobs import tree_store

    monkeypatch.setattr(tree_store, "MIN_LENDER", 1000)
    points = rng.normal(size=(3200, 5))
    reference, batch = db.add("reference", points[:3000]), db.add("batch", points[3100:] + 0.3)
    reference.tree(scale=scale)
    reference.append(points[3000:3100])
    found = reference.compare(batch, test=test, scale=scale)
    pooled = np.vstack([points[:3100], points[3100:] + 0.3]) / (points[:3000].std(axis=0) if scale == "standard" else 1)
    ends = crossedge.emst(pooled).edges >= 3100
    assert (found.work, found.cross_edges) == ("updated", np.sum(ends[:, 0] != ends[:, 1]))
    assert len(db.sql("FROM trees")) == 1 and reference.tree(scale=scale).work == "updated"
    # A batch that moves the scale gets a tree of its own, and so does any on request.
    far = db.add("far", points[3100:] * 9)
    assert reference.compare(far, test="original", scale=scale).work == ("updated" if scale == "none" else "built")
    reference.compare(batch, test=test, scale=scale, refit=True)
    assert db.sql("FROM trees WHERE other_dataset = 'batch'") and db.check()["ok"]
