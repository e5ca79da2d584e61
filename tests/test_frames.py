"""Frames of every kind, and the same answer from the functions and from a stored dataset."""

import threading
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import crossedge
from crossedge import runtime
from crossedge.distributed import running


@pytest.fixture
def frame(rng):
    return pd.DataFrame({"u": rng.normal(size=60), "v": rng.normal(size=60), "g": ["a", "b"] * 30})


def both(db, frame, **options):
    """The one answer of both APIs."""
    found, stored = crossedge.compare(frame, **options), db.add("d", frame, replace=True).compare(**options)
    assert found.to_dict() | {"work": None} == stored.to_dict() | {"work": None}
    return found


def test_a_column_stops_being_a_counter_when_it_repeats(db, rng):
    dose = np.arange(406) % 6 + 1
    frame = pd.DataFrame({"dose": dose, "noise": rng.normal(size=406), "g": np.where(dose > 3, "high", "low")})
    data = db.add("d", frame[:6])
    assert data.describe()["columns"][0]["note"] == "row counter"
    data.append(frame[6:])
    assert data.compare(by="g").pvalue == both(db, frame, by="g").pvalue < 1e-80


def test_a_counter_with_gaps_still_gives_no_label_away(db, rng):
    frame = pd.DataFrame({"obs": np.arange(400), "u": rng.normal(size=400), "g": np.repeat(["a", "b"], 200)})
    data = db.add("d", frame)
    assert data.compare(by="g", where="obs % 13 = 0").left_out == {"obs": "row counter"}
    data.delete("u > 0")
    assert data.compare(by="g").left_out == both(db, frame[frame.u <= 0], by="g").left_out == {"obs": "row counter"}
    measured = frame.assign(obs=rng.choice(10**6, 400, replace=False), step=5 * frame.obs)
    assert both(db, measured, by="g").features == ["obs", "u", "step"]


def test_a_sample_is_of_the_same_complete_rows(db, rng):
    frame = pd.DataFrame({"u": rng.normal(size=1000), "g": rng.choice(["a", "b"], 1000)})
    frame.loc[::2, "u"] = np.nan
    assert (both(db, frame, by="g", sample=200, missing="drop").rows, both(db, frame, by="g", sample=900).rows) == (
        200,
        900,
    )
    assert np.array_equal(db["d"].tree(sample=200).edges, crossedge.tree(frame, sample=200).edges)


def test_labels_given_as_an_array_displace_no_column(rng):
    boxes, labels = pd.DataFrame(rng.normal(size=(40, 4)), columns=["x0", "y0", "x1", "y1"]), np.arange(40) % 2
    assert crossedge.compare(boxes, by=labels).features == list(boxes)
    assert crossedge.compare(boxes, by=boxes.y1 > 0).left_out == {"y1": "in the label"}


@pytest.mark.parametrize("step", [1, -1])
def test_text_is_judged_by_all_its_cells(db, rng, step):
    frame = pd.DataFrame({"u": rng.normal(size=3000), "t": ["7"] * 900 + ["k"] * 2100, "g": ["a", "b"] * 1500})[::step]
    assert both(db, frame, by="g").features == ["u", "t"]
    frame["t"] = np.array(["k"] * 290 + [str(at) for at in range(2710)])[::step]
    for ask in lambda: crossedge.compare(frame, by="g"), lambda: db.add("e", frame).compare(by="g"):
        with pytest.raises(crossedge.InputError, match="'t' is numeric, but"):
            ask()


def test_an_options_letter_case_is_no_other_option(db, frame):
    data = db.add("d", frame.assign(u=frame.u + 5))
    unscaled, scaled = data.tree(metric="Cosine"), data.tree(metric="Cosine", scale="standard")
    assert scaled.total_length != unscaled.total_length == data.ask("tree", metric="cosine", scale="NONE").total_length
    assert len(db.jobs()) == 2


def test_a_representation_refuses_another_metric(frame):
    with pytest.raises(crossedge.InputError, match="metric"):
        crossedge.tree(frame, representation=crossedge.represent(frame, "g"), metric="cosine")


def test_settings_reach_every_thread():
    meeting = threading.Barrier(2, timeout=30)
    with running(threads=2, force=True):
        assert runtime.parallel(lambda _: meeting.wait() >= 0 and runtime.forced.get(), [0, 1]) == [True, True]


def test_an_error_in_nested_work_is_the_error_raised():
    started, failed = threading.Event(), threading.Event()

    def inner(_):
        if threading.current_thread() is threading.main_thread():
            started.set()
            failed.wait(30)
        elif started.wait(30):
            raise MemoryError

    def outer(_):
        try:
            runtime.parallel(inner, [0, 1])
        finally:
            failed.set()

    with running(threads=2), pytest.raises(MemoryError):
        runtime.parallel(outer, [0, 1])


def test_a_stored_trees_edges_are_read_when_wanted(db, frame):
    data = db.add("d", frame)
    first, second, late = (data.ask("tree") for _ in range(3))
    assert second.work == "reused" and np.array_equal(first.edges, second.edges)
    data.delete("row_id = 3")
    with pytest.raises(crossedge.InputError, match="changed"):
        late.to_igraph()


ODD_COLUMNS = {
    "qcut": lambda: pd.qcut(np.arange(60), 2),
    "interval": lambda: pd.arrays.IntervalArray.from_arrays([0, 1] * 30, [1, 2] * 30),
    "uuid": lambda: [uuid.UUID(int=at % 2) for at in range(60)],
    "bytes": lambda: [b"\xff", b"ok"] * 30,
    "NA": lambda: pd.array([pd.NA, pd.NA] + ["a", 1.5] * 28 + ["a", "a"], object),
    "duration": lambda: pd.to_timedelta([1, 2] * 30, "h"),
    "period": lambda: pd.PeriodIndex(["2020", "2021"] * 30, freq="Y"),
    "complex": lambda: [1j, 2j] * 30,
}


@pytest.mark.parametrize("kind", ODD_COLUMNS)
def test_odd_columns_serve_as_features_and_labels(db, frame, kind):
    frame["odd"] = ODD_COLUMNS[kind]()
    if kind == "NA":
        frame.loc[3, "odd"] = "a"
    assert ("odd" in both(db, frame, by="g").left_out) == (kind in ("bytes", "duration", "period"))
    found, stored = crossedge.compare(frame, by="odd"), db["d"].compare(by="odd")
    assert len(found.groups) == 2 and found.cross_edges == stored.cross_edges


def test_times_name_their_groups_alike(db, frame):
    frame["at"] = pd.to_datetime(["2020-01-01 10:00:00.000", "2020-01-02 00:00:30.250"] * 30)
    assert list(both(db, frame, by="at").groups) == ["2020-01-01 10:00:00", "2020-01-02 00:00:30.25"]


def test_big_endian_numbers(db, frame):
    swapped = frame[["u", "v"]].to_numpy().astype(">f8")
    lengths = [crossedge.tree(one).total_length for one in (swapped, dict(enumerate(swapped.T)), pd.DataFrame(swapped))]
    assert {*lengths, db.add("d", swapped).tree().total_length} == {crossedge.tree(frame, exclude="g").total_length}
    assert np.array_equal(crossedge.emst(swapped).edges, crossedge.emst(frame[["u", "v"]]).edges)


def test_parquet_has_the_features_of_its_frame(db, frame, tmp_path, rng):
    frame = frame.assign(wait=ODD_COLUMNS["duration"](), year=ODD_COLUMNS["period"](), nothing=None, nan=np.nan)
    frame = frame.assign(grade=pd.Categorical([1, 5, 9] * 20)).set_index(rng.normal(size=60))
    frame.to_parquet(tmp_path / "t.parquet")
    found, stored = both(db, frame, by="g"), db[tmp_path / "t.parquet"].compare(by="g")
    assert (
        found.features == stored.features == ["u", "v", "grade"]
        and found.statistic == stored.statistic
        and found.left_out["nothing"] == "empty"
    )
    assert stored.left_out == found.left_out | {"__index_level_0__": "index"}


def test_columns_named_by_numbers(db, frame):
    numbered = frame.set_axis(range(3), axis=1)
    assert both(db, numbered, by=2, features=[0, 1]).statistic == crossedge.compare(frame, by="g").statistic
    assert crossedge.bayes_error(numbered, 2, quick=True, exclude=1).features == ["0"]


def test_two_series_are_two_samples(frame):
    expected = crossedge.compare(frame.u.to_numpy(), frame.v.to_numpy()).statistic
    for table in frame, pl.from_pandas(frame):
        assert crossedge.compare(table["u"], table["v"]).statistic == expected


def test_a_distance_matrix_is_noted(db, rng, caplog):
    points = rng.normal(size=(12, 2))
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    data = db.add("d", distances)
    for found in crossedge.tree(distances), data.tree(), data.tree(), crossedge.compare(distances, 2 * distances):
        assert "distance matrix" in found.notes[0]
    assert crossedge.emst(distances) and "distance matrix" in caplog.text
    assert not crossedge.tree(rng.normal(size=(12, 12))).notes


def test_pooled_columns_of_unlike_types_meet(db, rng):
    days = pd.to_datetime(["2020-01-01", "2020-01-02"] * 20)
    a = pd.DataFrame({"flag": [True, False] * 20, "Day": days.date, "code": [1, 2] * 20, "own": 1.5})
    b = pd.DataFrame({"FLAG": [1, 0] * 20, "day": days, "code": ["1", "2"] * 20})
    first, second = db.add("a", a), db.add("b", b)
    for found in crossedge.compare(a, b, features="flag,day,code"), first.compare(second, features="flag,day,code"):
        assert found.divergence == 0
    assert first.compare(second, where="own IS NULL OR row_id < 10").groups == {"a": 10, "b": 40}


def test_a_counter_survives_a_few_bad_ids_and_stacking(db, rng):
    frame = pd.DataFrame({"id": np.arange(300.0), "n": np.arange(300.0), "u": rng.normal(size=300)})
    frame["g"] = np.where(frame.id < 150, "a", "b")
    assert both(db, pd.concat([frame, frame[-1:], frame[:1].assign(id=np.nan, n=np.nan)]), by="g").features == ["u"]
    data = db.add("two", pd.concat([frame.assign(site="A"), frame.assign(site="B")]))
    assert data.compare(by="g").left_out.keys() == {"id"} and data.compare(
        by="g", where="site = 'A'"
    ).left_out.keys() == {"id", "n"}


def test_a_column_that_repeats_in_one_table_is_no_counter(rng):
    big = {"dose": np.arange(400) % 6 + 1, "u": rng.normal(size=400)}
    assert crossedge.compare(big, {"dose": np.arange(101, 107), "u": rng.normal(size=6)}).pvalue < 0.01


@pytest.mark.parametrize("kind", ["duration", "bytes", "zoned"])
def test_labels_are_spelled_alike_in_both_apis(db, frame, kind):
    zoned = pd.to_datetime([0, 1] * 30, unit="D").tz_localize("Asia/Tokyo")
    assert both(db, frame.assign(w=zoned if kind == "zoned" else ODD_COLUMNS[kind]()), by="w", sample=40).rows == 40


def test_types_that_arrow_cannot_cast(frame):
    wide = pl.from_pandas(frame).with_columns(big=pl.Series([2**100, 1] * 30, dtype=pl.Int128))
    table = pa.table(frame).append_column("runs", pc.run_end_encode(pa.array([1.5] * 60)))
    table = table.append_column("span", pa.array([(1, 0, 0), (0, 1, 0)] * 30, pa.month_day_nano_interval()))
    assert crossedge.tree(wide, features="u").rows == crossedge.compare(table, by="span").rows == 60


def test_a_decimal_that_duckdb_would_misread_is_refused(db, tmp_path):
    pq.write_table(pa.table({"x": pa.array([0, 1, 2]).cast(pa.decimal256(50, 2))}), tmp_path / "t.parquet")
    with pytest.raises(crossedge.InputError, match="38 digits"):
        db[tmp_path / "t.parquet"]
