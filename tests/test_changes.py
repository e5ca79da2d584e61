"""Change points and timelines."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import crossedge
from crossedge import InputError, changes
from crossedge.prepare.times import period_starts, written
from crossedge.statistics import scan


def normal(rows, columns=4, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def orders(days=90, each=20, seed=0):
    rng, rows = np.random.default_rng(seed), days * each
    frame = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows) // each, "D")})
    return frame.assign(price=rng.lognormal(3, 1, rows), items=rng.poisson(2, rows), plan=rng.choice([*"abc"], rows))


def test_the_window_sums_are_those_of_brute_force():
    rng = np.random.default_rng(0)
    totals, windows = rng.normal(size=(3, 12)).astype(np.float32), np.array([[0, 2, 5], [4, 3, 12]], np.uint32)
    orders_ = rng.permuted(np.tile(np.arange(12, dtype=np.uint32), (5, 1)), axis=1)
    most, added, edges = np.zeros((3, 3, 5), np.float32)
    scan._window_squares(totals, orders_.T.copy(), windows, np.zeros((13, 5), np.float32), most, added)
    excess = np.triu(rng.normal(size=(12, 12)), 1).astype(np.float32)
    excess, edges = excess + excess.T, edges.T.copy()
    scan._window_edges(excess, orders_, windows, np.zeros((13, 13), np.float32), edges)
    for at, order in enumerate(orders_):
        for window, (start, stop) in enumerate(windows.T):
            squares = totals[:, inside := order[start:stop]].sum(axis=1) ** 2
            assert [most[window, at], added[window, at]] == pytest.approx([squares.max(), squares.sum()], abs=1e-4)
            assert edges[at, window] == pytest.approx(excess[np.ix_(inside, inside)].sum(), abs=1e-4)


def test_several_changes_are_dated_sized_and_named():
    X = normal(2400)
    X[600:, 0] += 2.56
    X[1200:, 1] *= 4
    X[1800:, 3] = X[1800:, 3] * 0.3 + 0.95 * X[1800:, 2]
    found = changes(X)
    assert found.points == pytest.approx([600, 1200, 1800], abs=8)
    assert [set(one["columns"]) for one in found.changes] == [{"x0"}, {"x1"}, {"x2", "x3"}]
    assert all(
        one["interval"][0] <= true <= one["interval"][1]
        for one, true in zip(found.changes, (600, 1200, 1800), strict=True)
    )
    assert found.changes[0]["divergence"] == pytest.approx(0.7082, abs=0.06)  # Fukunaga's I-I
    assert "There are 3 changes in the table's order: at row" in found.summary()


def test_a_short_episode_in_a_long_table_has_both_its_ends():
    X = normal(40_000, 2)
    X[21_007:21_047, 1] = np.nan
    found = changes(X)
    assert found.points == [21_007, 21_047] and not found.exceeds(0.01)
    assert [one["how"] for one in found.changes] == ["'x1' (more nulls)", "'x1' (fewer nulls)"]


def test_a_new_level_and_a_new_unit_are_dated_whatever_the_rows_order():
    frame = orders()
    frame.loc[frame.day >= "2024-02-01", "price"] *= 100
    frame.loc[(frame.day >= "2024-03-05") & (frame.index % 3 == 0), "plan"] = "d"
    found = changes(frame, time="day")
    told = [(one["time"], one["how"].split(", ")[0]) for one in found.changes]
    assert told == [("2024-02-01", "'price' (higher)"), ("2024-03-05", "'plan' (more 'd')")]
    assert found.points == [31 * 20, 64 * 20]
    assert changes(frame.sample(frac=1, random_state=0), time="day").to_dict() == found.to_dict()


def test_rows_of_one_moment_stay_together():
    X = normal(900)
    X[420:] += 2
    assert set(changes(X, time=np.arange(900) // 100).points) <= {400, 500}
    assert changes(X[:840], time=np.arange(840) // 420).points == [420]


@pytest.mark.parametrize("memory", [0, 0.8, 1])
def test_few_series_without_a_change_get_one(memory):
    series = (lfilter([1], [1, -memory], normal(400, 2, seed), axis=0) for seed in range(25))
    assert sum(changes(X).count > 0 for X in series) <= 5


def test_a_step_shows_through_autocorrelation_and_a_wandering_column_is_told():
    X = lfilter([0.6], [1, -0.8], normal(1500, 3), axis=0)
    assert changes(X, independent=True).count > 3
    X[700:, 1] += 3
    found = changes(X)
    assert found.points == pytest.approx([700], abs=15) and 6 < found.memory["x0"] < 20
    assert "so slowly" in changes(normal(1000, 2).cumsum(axis=0)).summary()


def test_subjects_that_come_and_go_are_no_change():
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(40), 40)
    times, X = subject + rng.uniform(0, 4, 1600), normal(40, 3)[subject] + 0.5 * normal(1600, 3, 1)
    assert changes(X, time=times, group=subject).count == 0


def test_a_name_for_each_run_of_rows_is_no_change():
    frame = pd.DataFrame(normal(360, 3)).add_prefix("x")
    found = changes(frame.assign(patient=[f"P{at // 6}" for at in range(360)]))
    assert (found.points, found.left_out) == (changes(frame).points, {"patient": "moves with the time"})
    assert 180 in changes(frame.assign(version=np.repeat(["old", "new"], 180))).points


def test_parts_of_the_date_are_left_out_and_rows_without_one_are_counted():
    frame = orders().assign(month=lambda one: one.day.dt.month, serial=np.arange(1800) // 20 * 1.5)
    frame.loc[:6, "day"] = pd.NaT
    found = changes(frame, time="day")
    assert found.left_out == dict.fromkeys(["month", "serial"], "moves with the time")
    assert (found.count, found.rows, found.dropped_rows) == (0, 1793, 7)
    assert "`time='day'`" in changes(orders()).notes[0]


def test_calendar_periods_are_those_of_pandas():
    dates = pd.Series(pd.to_datetime(np.random.default_rng(0).integers(-(10**9), 2 * 10**9, 300), unit="s"))
    days = ((dates - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    assert written(days, "dates") == list(dates.astype(str))
    for every, code in {"hour": "h", "day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}.items():
        starts = pd.to_datetime(written(period_starts(days, every), "dates"))
        assert list(starts) == list(dates.dt.to_period(code).dt.start_time)


def test_a_timeline_compares_each_period_with_its_reference():
    frame = orders(days=121)
    frame.loc[frame.day.dt.month == 3, "items"] += 3
    found = changes(frame, time="day", every="Month")
    assert [(one["start"], one["rows"], one["columns"]) for one in found.timeline] == [
        ("2024-01-01", 620, []),
        ("2024-02-01", 580, []),
        ("2024-03-01", 620, ["items"]),
        ("2024-04-01", 600, []),
    ]
    assert "Of 3 periods, 1 differs from the reference, but not the newest." in found.summary()
    assert not found.exceeds(0) and found.heat["columns"][0] == "items"
    against = changes(frame, time="day", every="month", reference="month(day) = 3")
    assert [one["is_reference"] for one in against.timeline] == [False, False, True, False]
    assert against.exceeds(0.2) and not against.exceeds(0.9)
    assert changes(frame, time="day", every="month", reference=frame.day.dt.month == 3).timeline == against.timeline


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"every": "fortnight"}, "give hour, day"),
        ({"every": 0}, "give hour, day"),
        ({"every": "day"}, "needs a `time` column of dates"),
        ({"time": "day", "every": "year"}, "makes 1 period"),
        ({"time": "plan"}, "neither numbers nor times"),
        ({"time": np.ones(1800)}, "holds one time"),
        ({"reference": "items"}, "not true or false"),
        ({"reference": "items < 0"}, "holds for 0 of 1,800 rows"),
    ],
)
def test_bad_options_name_the_fix(options, message):
    with pytest.raises(InputError, match=message):
        changes(orders(), **options)


def test_monitoring_reuses_the_tree_and_the_earlier_periods(tmp_path, monkeypatch):
    from crossedge.analyses import timeline

    frame, compared = orders(days=98), []
    frame.loc[91 * 20 :, "plan"] = "b"
    measure = timeline.divergence_of
    monkeypatch.setattr(timeline, "divergence_of", lambda *given: compared.append(1) or measure(*given))
    with crossedge.open(tmp_path / "a.duckdb") as db:
        table = db.add("orders", frame[: 91 * 20])
        assert not table.changes(time="day", every="week", scale="none").exceeds(0) and len(compared) == 12
        table.append(frame[91 * 20 :])
        assert [(one["work"], one["value"]) for one in table.refresh()] == [("updated", 1)] and len(compared) == 13
        found = table.changes(time="day", every="week", scale="none")
        assert found.work == "reused" and found.exceeds(0.1)
        fresh = changes(frame, time="day", every="week", scale="none")
        assert (found.timeline, found.changes) == (fresh.timeline, fresh.changes)
        newest = db.sql("SELECT start::DATE::TEXT, columns FROM timelines WHERE is_latest AND adjusted_pvalue < 0.05")
        assert [list(one.values()) for one in newest] == [["2024-04-01", ["plan"]]]
        assert db.sql("SELECT time, point FROM change_points") == [{"time": "2024-04-01", "point": 1820}]


def test_the_command_draws_reports_and_fails_on_the_newest_period(run, tmp_path):
    frame = orders().rename(columns={"price": "<b>$x$"})
    frame.loc[1600:, "<b>$x$"] = np.nan
    frame.to_csv(file := tmp_path / "orders.csv", index=False)
    asked = "changes", file, "--time", "DAY", "--every", "week"
    failed = run(*asked, "--fail-above", "0.5", "--plot", tmp_path / "a.svg", fails=True)
    assert failed["points"] == [1600] and (tmp_path / "a.svg").stat().st_size
    assert "no evidence of a change" in run(*asked, "--fail-above", "0", "--where", "day < '2024-03-01'", text=True)
    run("report", file, "--time", "day", "-o", page := tmp_path / "a.html")
    assert "It changed once" in page.read_text() and "<b>" not in page.read_text()


def test_hundreds_of_groups_are_compared_on_one_tree(monkeypatch):
    from crossedge.trees import exact

    X, groups, built, build = normal(6000, 3), np.arange(6000) % 200, [], exact._build
    X[groups == 7] += 3
    monkeypatch.setattr(exact, "_build", lambda *given, **more: built.append(1) or build(*given, **more))
    found = crossedge.compare(X, by=groups)
    assert [one["group"] for one in found.standouts if one["stands_out"]] == ["7"] and len(built) == 1
    assert "Of 200 groups, 1 stands out from the rest: '7'." in found.summary()


def stamped(seed, days=30, each=100):
    rng, rows = np.random.default_rng(seed), days * each
    frame = pd.DataFrame({"t": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows) / each, "D")})
    return frame.assign(x=rng.normal(size=rows)), np.arange(rows) // each, rng


@pytest.mark.parametrize("factor", [100, 0])
def test_a_new_unit_shows_in_a_wandering_column(factor):
    for seed in range(4):
        frame, day, rng = stamped(seed)
        frame["price"] = (100 + 0.1 * rng.normal(size=len(day)).cumsum()) * np.where(day == 29, factor, 1)
        found = changes(frame, time="t", every="week" if seed else "day")
        assert found.points[-1] == 2900 and found.count < 4 and found.changes[-1]["columns"][0] == "price"
        assert found.exceeds(0.05)


def test_spells_and_daily_batches_are_no_changes():
    alarms = 0
    for seed in range(6):
        frame, day, rng = stamped(seed)
        spells = rng.choice([*"abcde"], len(day))[np.cumsum(rng.random(len(day)) < 0.05)]
        for more in {"x": frame.x + rng.normal(0, 0.5, 30)[day]}, {"rate": rng.normal(size=30)[day]}, {"mode": spells}:
            alarms += changes(frame.assign(**more), time="t").count > 0
    assert alarms <= 3


def test_only_columns_that_follow_the_calendar_are_taken_for_it():
    frame, day, _ = stamped(0)
    frame = frame.assign(timeout=np.where(day < 20, 30, 60), off=frame.t.dt.day_of_week > 4, shift=frame.t.dt.hour // 8)
    found = changes(frame, time="t")
    assert list(found.left_out) == ["off", "shift"] and found.points == [2000]


def test_a_sample_keeps_the_rows_numbers_and_a_stub_of_a_period_is_told():
    X = normal(3004)
    X[2000:] += 3
    assert changes(X, sample=500).changes[0]["time"] == pytest.approx(2000, abs=30)
    assert "The newest, from 3000, has too few rows" in changes(X, every=1000).summary()


def test_a_new_level_is_dated_among_levels_that_come_in_spells(rng):
    meal, x = np.repeat(rng.choice(["bed", "half", "full"], 300), 10).astype(object), rng.normal(size=3000)
    assert changes({"meal": meal, "x": x}).count == 0
    meal[2000:][rng.random(1000) < 0.08] = "new"
    (found,) = changes({"meal": meal, "x": x}).changes
    assert abs(found["point"] - 2000) < 40 and found["how"] == "'meal' (more 'new')"
