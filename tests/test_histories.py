"""A stored answer depends on its rows and options, and not on what was done or asked before."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule
from oracle import awkward, kruskal, pairs

import crossedge

QUESTIONS = {
    "compare": lambda on, **options: on("compare", by="y", **options),
    "relabelled": lambda on, **options: on("compare", by="y", k=2, permutations=19, **options),
    "text": lambda on, **options: on("compare", by="y", features="c*,site", **options),
    "quick": lambda on, **options: on("bayes_error", "y", quick=True, **options),
    "tree": lambda on, **options: on("tree", exclude="y", **options),
    "dependence": lambda on, **options: on("dependence", features="c0", target="c1", permutations=1, **options),
}


def fields(result):
    return result.to_dict() | {"work": None}


class Histories(RuleBasedStateMachine):
    """The table has ties, holes, late levels, a row counter, and a column that starts like one."""

    @initialize(kind=st.sampled_from(["grid", "tenths", "repeats", "blobs"]), columns=st.sampled_from([2, 6]))
    def start(self, kind, columns):
        self.folder, rng = tempfile.TemporaryDirectory(), np.random.default_rng(columns)
        self.pool = pd.DataFrame(awkward(kind, 700, columns, rng)).add_prefix("c")
        self.pool = self.pool.assign(
            c0=self.pool.c0.mask(rng.random(700) < 0.03),
            dose=np.arange(700) % 6 + 1,
            visit=np.arange(700) + 1,
            site=rng.choice(["A", "B"], 700),
            plan=pd.Series(np.arange(700) // 60 * rng.integers(2, size=700))
            .map("p{}".format)
            .mask(np.arange(700) % 170 == 169),
            y=pd.Series(rng.choice(["u", "v"], 700)).mask(np.arange(700) % 97 == 60),
        )
        self.reopen()
        self.db.add("d", self.pool[:6]).append(self.pool[6:150])
        self.other, self.ids, self.next = self.pool[600:], np.arange(150), 150
        self.db.add("other", self.other)

    @rule()
    def reopen(self):
        """So that trees come from the file, and not from memory."""
        self.db = crossedge.open(Path(self.folder.name) / "h.duckdb")

    @rule(count=st.integers(1, 25))
    def append(self, count):
        self.db["d"].append(self.pool[self.next : self.next + count])
        self.ids, self.next = np.append(self.ids, range(self.next, self.next + count)), self.next + count

    @rule(modulus=st.sampled_from([7, 11, 40]), rest=st.integers(0, 6))
    def delete(self, modulus, rest):
        self.db["d"].delete(f"row_id % {modulus} = {rest}")
        self.ids = self.ids[self.ids % modulus != rest]

    @rule(period=st.integers(1, 5))
    def relabel(self, period):
        self.db["d"].relabel("y", f"['u', 'v'][1 + row_id // {period} % 2]")
        self.pool.loc[self.ids, "y"] = np.array(["u", "v"])[self.ids // period % 2]

    def selected(self, site):
        rows = self.pool.loc[self.ids]
        return rows[rows.site == site] if site else rows

    @rule(
        name=st.sampled_from(sorted(QUESTIONS)),
        site=st.sampled_from([None, None, "A"]),
        scale=st.sampled_from(["standard", "standard", "robust", "rank", "none"]),
        sample=st.sampled_from([None, None, 40]),
        refit=st.booleans(),
        missing=st.sampled_from(["keep", "keep", "drop"]),
    )
    def ask(self, name, site, scale, sample, refit, missing):
        options, rows, data = {"scale": scale, "sample": sample, "missing": missing}, self.selected(site), self.db["d"]
        stored = QUESTIONS[name](
            lambda method, *given, **own: getattr(data, method)(*given, **own),
            **options | {"where": site and f"site = '{site}'", "refit": refit},
        )
        fresh = QUESTIONS[name](
            lambda method, *given, **own: getattr(crossedge, method)(rows, *given, **own), **options
        )
        if refit or scale in ("rank", "none") or name == "dependence":
            assert fields(stored) == fields(fresh)
        elif name == "tree":
            assert stored.total_length == pytest.approx(fresh.total_length, rel=0.02)

    @rule(site=st.sampled_from([None, "B"]), sample=st.sampled_from([None, 60]), refit=st.booleans())
    def compare_with_another(self, site, sample, refit):
        other = self.other[self.other.site == site] if site else self.other
        stored = self.db["d"].compare("other", where=site and f"site = '{site}'", sample=sample, refit=refit)
        fresh = crossedge.compare(self.selected(site), other, sample=sample, exclude="visit")
        assert stored.features == fresh.features and list(stored.groups.values()) == list(fresh.groups.values())
        assert not refit or (stored.statistic, stored.pvalue) == (fresh.statistic, fresh.pvalue)

    @rule(site=st.sampled_from([None, "A"]))
    def tree_is_exact(self, site):
        rows = self.selected(site).filter(regex="^c").dropna()
        tree = self.db["d"].tree(features="c*", scale="none", missing="drop", where=site and f"site = '{site}'")
        assert pairs(tree.edges) == {(rows.index[a], rows.index[b]) for a, b in kruskal(rows.to_numpy())}

    def teardown(self):
        if hasattr(self, "ids"):
            self.ask("compare", None, "standard", None, True, "keep")
            self.tree_is_exact(None)
            assert self.db.check()["ok"]
            self.folder.cleanup()


TestHistories = Histories.TestCase
TestHistories.settings = settings(max_examples=6, stateful_step_count=16)


def test_the_order_of_questions_changes_no_answer(tmp_path, rng):
    """At site A the groups differ in a column whose spread there is a little narrower than overall."""
    site, group = rng.choice(["A", "B"], 600), rng.integers(2, size=600)
    frame = pd.DataFrame(rng.normal(size=(600, 3)), columns=list("abc")).assign(
        site=site, g=np.array(["p", "q"])[group]
    )
    frame["a"] = np.where(site == "A", frame.a + 0.6 * group, 1.4 * frame.a)
    frame["h"] = frame.g.mask(frame.b > 1.8)
    batch = frame[:80].assign(b=1.2 * frame.b)
    questions = [
        (lambda d: d.compare(by="g"), crossedge.compare(frame, by="g")),
        (lambda d: d.compare(by="g", where="site = 'A'"), crossedge.compare(frame[site == "A"], by="g")),
        (lambda d: d.compare(by="h"), crossedge.compare(frame, by="h")),
        (lambda d: d.compare(by="g", sample=500), crossedge.compare(frame, by="g", sample=500)),
        (lambda d: d.compare("batch"), crossedge.compare(frame, batch)),
    ]
    for step in 1, -1:
        db = crossedge.open(tmp_path / f"{step}.duckdb")
        data, _ = db.add("d", frame), db.add("batch", batch)
        assert [ask(data).statistic for ask, _ in questions[::step]] == [one.statistic for _, one in questions[::step]]
