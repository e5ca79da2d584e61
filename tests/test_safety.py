"""Nothing that the user stored, or that a dataset came from, is lost, doubled or changed by accident."""

import gzip
import os
from datetime import date

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest

import crossedge
from crossedge.storage.catalogue import datasets


@pytest.fixture
def export(write, rng):
    """Write a file of new random rows."""

    def export(name, centre=0, rows=60, above=""):
        frame = pd.DataFrame(rng.normal(centre, size=(rows, 2)), columns=["u", "v"]).assign(y=["a", "b"] * (rows // 2))
        return write(name, above + frame.to_csv(index=False))

    return export


def sizes(db):
    return {one["name"]: one["rows"] for one in db.datasets()}


@pytest.mark.parametrize("first", ["import latest.csv --name latest", "import latest.csv", "tree latest.csv"])
@pytest.mark.parametrize("sides", ["latest latest.csv", "latest.csv LATEST"])
def test_a_snapshot_is_compared_with_its_files_next_export(run, db, export, first, sides):
    export("latest.csv")
    run(*first.split())
    before = db.sql("FROM latest")
    for rows in 80, 100:
        export("latest.csv", 5, rows)
        assert run("compare", *sides.split())["pvalue"] < 1e-9
        assert db.sql("FROM latest") == before and sizes(db) == {"latest": 60, "latest_2": rows}


def test_no_question_replaces_an_imported_or_customised_dataset(db, export, outside):
    baseline, asked = db.add("baseline", export("a.csv")), db[export("b.csv")]
    outside("COMMENT ON TABLE b IS 'checked'")
    assert [db[export(name, rows=80)].name for name in ("a.csv", "b.csv")] == ["a", "b_2"]
    assert baseline.rows == asked.rows == 60
    assert db["a"].compare(export("a.csv", 5, 100)).groups == {"a": 80, "a_2": 100}


def test_a_file_means_its_own_rows_after_its_dataset_has_grown(run, export):
    for name in "jan", "feb", "mar":
        export(f"{name}.csv")
    run("import", "jan.csv")
    run("import", "mar.csv", "--name", "all")
    for name in "jan", "all":
        run("append", name, "feb.csv")
    assert run("compare", "jan.csv", "feb.csv")["rows"] == 120 and run("tree", "mar.csv")["rows"] == 60


def test_an_edited_dataset_is_compared_with_its_unchanged_file(db, export):
    data = db.add("d", path := export("a.csv"))
    data.delete("row_id < 10")
    assert data.compare(path).groups == {"d": 50, "a": 60}


@pytest.mark.parametrize(
    ("options", "before", "after", "names", "rows"),
    [
        ({"skip": 1}, "Title\na,b\n1,2\n3,5\n", "a,b\n1,2\n3,5\n9,9\n", ["a", "b"], [(1, 2), (3, 5), (9, 9)]),
        ({"skip": 1}, "x,y\na,b\n1,2\n3,5\n", "x,y\na,b\n7,2\n3,5\n", ["a", "b"], [(7, 2), (3, 5)]),
        ({"skip": 1, "header": False}, "T\n5,2\n3,1\n", "7,2\n3,1\n", ["column1", "column2"], [(7, 2), (3, 1)]),
        ({"header": False}, "5,2\n3,1\n", "a,b\n7,2\n3,1\n", ["a", "b"], [(7, 2), (3, 1)]),
        ({"separator": ";"}, "a;b\n1;2\n", "a,b\n3,4\n", ["a", "b"], [(3, 4)]),
        ({"decimal": ","}, "a;b\n1,5;2\n", "a;b\n1.125;0.5\n", ["a", "b"], [(1.125, 0.5)]),
        ({"thousands": "."}, "a;b\n1.500;2\n", "a;b\n1.125;3\n", ["a", "b"], [(1125, 3)]),
        ({"encoding": "cp1250"}, "a,b\n1,Łódź\n".encode("cp1250"), "a,b\n2,Łódź\n", ["a", "b"], [(2, "Łódź")]),
        ({"encoding": "cp1250"}, "a,b\n1,x\n", "a,b\n2,Łódź\n".encode("cp1250"), ["a", "b"], [(2, "Łódź")]),
    ],
)
def test_reading_options_last_only_while_they_fit_the_file(db, write, options, before, after, names, rows):
    db.add("first", write("t.csv", before), **options)
    assert db.query(f"SELECT * EXCLUDE row_id FROM {db[write('t.csv', after)].name}") == (names, rows)


def test_no_output_overwrites_any_datasets_file(run, db, export, write, tmp_path):
    files = [export(f"{name}.csv") for name in ("a", "b", "more", "test")] + [write("fix.csv", "row_id,y\n0,b\n")]
    run("import", "a.csv", "b.csv", "--name", "ab")
    run("append", "ab", "more.csv")
    run("relabel", "ab", "y", "--file", "fix.csv")
    run("represent", "ab", "--label", "y", "--family", "lda")
    before = [file.read_bytes() for file in files]
    os.link("a.csv", "hard.csv")
    for name, target in ("soft.csv", "b.csv"), ("p.png", "a.csv"), ("r.html", "a.csv"), ("db.csv", "test.duckdb"):
        os.symlink(target, name)
    for name in "a.csv", "./b.csv", "more.csv", "fix.csv", "hard.csv", "soft.csv", "db.csv":
        assert "another file" in run("transform", "test.csv", "--representation", "ab_lda", "-o", name, fails=True)
        assert "another file" in run("tree", "ab", "--export", name, fails=True)
    assert "another file" in run("tree", "ab", "--plot", "p.png", fails=True)
    assert "another file" in run("report", "ab", "--label", "y", "-o", "r.html", fails=True)
    with pytest.raises(crossedge.InputError, match="'ab' came from"):
        db["ab"].tree().export(tmp_path / "a.csv")
    assert [file.read_bytes() for file in files] == before


def test_a_link_is_written_through(db, write, tmp_path):
    (tmp_path / "link.csv").symlink_to(write("real.csv", "old"))
    db.add("d", np.eye(3)).tree().export(tmp_path / "link.csv")
    assert (tmp_path / "link.csv").is_symlink() and len(pd.read_csv(tmp_path / "real.csv")) == 2


def test_a_retried_append_adds_nothing(run, db, export, write):
    first, second = export("a.csv"), export("b.csv", rows=40)
    write("copy.csv.gz", gzip.compress(second.read_bytes()))
    pyarrow.csv.read_csv(second).to_pandas()[::-1].to_parquet("copy.parquet", index=False)
    assert run("import", "a.csv", "./a.csv", "--name", "d")["rows"] == 60
    assert run("import", "a.csv", "a.csv", "--name", "twice", "--again")["rows"] == 120
    assert run("append", "d", "b.csv", "b.csv")["added"] == 40
    run("relabel", "d", "y", "--sql", "y = 'a'")
    db["d"].relabel("y", "if(y, 'a', 'b')")
    run("delete", "d", "--where", "row_id = 70")
    version = db["d"].describe()["version"]
    for name in "a.csv", "b.csv", "copy.csv.gz", "copy.parquet":
        assert run("append", "d", name) == {"name": "d", "rows": 99, "version": version, "added": 0, "skipped": [name]}
    assert "--again" in run("append", "d", "-", stdin=first.read_bytes(), text=True)
    assert run("append", "d", "b.csv", "--again")["rows"] == 139
    run("delete", "d", "--where", "row_id >= 60")
    assert run("append", "d", "b.csv")["rows"] == 100  # its rows are gone, so they are added
    assert run("append", "d", export("b.csv", rows=40))["rows"] == 140  # the same name, with other content


def test_each_sheet_of_a_workbook_is_new(db, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        for month in 1, 2:
            pd.DataFrame({"x": [month, 5.5]}).to_excel(book, sheet_name=f"m{month}", index=False)
    data = db.add("d", path, sheet="m1")
    assert [data.append(path, sheet=sheet)["added"] for sheet in ("m2", "m2", "M1")] == [2, 0, 0]


@pytest.mark.parametrize(
    "columns",
    [
        (["1.1", "1.2"], ["1.10"]),
        (["1.10", "1.20", "2.0"], ["1.1", "2.0"]),
        (["1.1"], ["1.20"], ["1.2", "1.10"]),
        (["1", "2"], ["2.50"], ["2.5"]),
        (["1.10", "1.25"], ["1.10", "1.30"]),
        (["1.50", "2.0"], ["01"]),
        (["1,1", "1,2"], ["1,10"], ["1,2"]),
        (["1.000,5"], ["1.145", "744"]),
        (["$1.50"], ["$2", "3"]),
        ([""], ["1,5"], ["2"]),
        (["31/01/2024"], ["01/02/2024"], ["2024-03-01 10:00"]),
        (["a", "b"], ["1.50", "TRUE", "2024-01-01"]),
        (["true"], ["FALSE"]),
        (["true"], ["unknown", "false"]),
        (["2024-01-01"], ["unknown"]),
    ],
)
def test_appended_files_give_what_they_would_together(db, write, columns):
    files = [
        write(f"{at}.csv", "v;tag\n" + "".join(f"{cell};t{at}\n" for cell in cells)) for at, cells in enumerate(columns)
    ]
    db.add("together", files)
    data = db.add("apart", files[0])
    for file in files[1:]:
        data.append(file)
    assert db.sql("FROM apart") == db.sql("FROM together")


def test_other_units_and_unclear_dates_are_not_appended(db, write):
    data = db.add("d", write("a.csv", "w,share,day\n1 kg,5%,2024-01-01\n"))
    for row, cause in ("2 lb,6%,2024-01-02", "in lb"), ("2 kg,6,2024-01-02", "in %"), ("2 kg,6%,01/02/24", "DATE"):
        with pytest.raises(crossedge.InputError, match=cause):
            data.append(write("b.csv", f"w,share,day\n{row}\n"))
    assert db.query("FROM d")[1] == [(0, 1, 0.05, date(2024, 1, 1))]


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [("744", "1.145", "`thousands"), ("1.145", "1.234.567", "together"), ("12", "12%", "plain numbers")],
)
def test_an_append_never_gives_a_column_two_readings(db, write, first, second, cause):
    data = db.add("d", write("a.csv", f"c,v\na,{first}\n"))
    with pytest.raises(crossedge.InputError, match=cause):
        data.append(write("b.csv", f"c,v\nb,{second}\n"))


def test_repeats_are_told_by_every_digit_and_after_a_relabel(db, write):
    data = db.add("d", write("a.csv", "id,y\n900000000000000001,a\n7,b\n"))
    data.relabel("y", "upper(y)")
    assert data.append(write("b.csv", "id,y\n7,b\n900000000000000001,a\n"))["added"] == 0
    assert data.append(write("c.csv", "id,y\n900000000000000002,a\n7,b\n"))["added"] == 2
    assert data.relabel("y", data=write("n.csv", "id,y\nA1,u\n7,v\n"), key="id")["labelled"] == 2


@pytest.mark.parametrize(
    ("stored", "cells", "kind"),
    [([1.1, 1.2], "1.10", "VARCHAR"), ([1.1, 1.25], "1.10", "DOUBLE"), ([1.1, 2.5], "1.10\n2.50", "DOUBLE")],
)
def test_twins_of_numbers_whose_spelling_is_unknown(db, write, stored, cells, kind):
    data = db.add("d", {"v": stored})
    data.append(write("a.csv", f"v\n{cells}\n"))
    assert data.describe()["columns"][0]["type"] == kind


def test_the_same_values_in_other_columns_or_spellings_are_new(db, write):
    data = db.add("d", [write("a.csv", "x,y\n1.1,2.5\n"), write("b.csv", "y,x\n1.1,2.5\n")])
    assert data.rows == 2 and data.append(write("c.csv", "x,y\n1.10,2.5\n"))["added"] == 1


@pytest.mark.parametrize(
    ("cells", "comparable"),
    [(["5 mg", "10 mg"], False), (["30.01.2024", "31.01.2024"], False), (["True", "False"], True)],
)
def test_a_column_parsed_in_one_table_only_makes_no_false_difference(db, write, rng, cells, comparable):
    a, b = (
        write(f"{name}.csv", "x,v\n" + "".join(f"{rng.normal()},{cell}\n" for cell in cells * 40 + last))
        for name, last in (("a", []), ("b", ["unknown"]))
    )
    if comparable:
        assert db[a].compare(b, features="x,v").pvalue > 0.001
    else:
        with pytest.raises(crossedge.InputError, match="but text such as"):
            db[a].compare(b, features="x,v")


def test_a_relabelled_twin_stays_apart(db, write):
    db.add("d", write("a.csv", "x,y\n5,1.1\n7,1.2\n")).relabel("y", data=write("b.csv", "row_id,y\n1,1.10\n"))
    assert [one["y"] for one in db.sql("FROM d")] == ["1.1", "1.10"]


def test_only_represent_changes_what_a_name_stands_for(db, rng, tmp_path):
    data = db.add("d", dict(zip("stuv", rng.normal(size=(4, 90)), strict=True)) | {"y": [*"abc"] * 30})
    for dimension in 1, 3, 1:
        data.represent("y", dimension=dimension)
    before = db.sql("FROM representations")
    data.refresh()
    data.delete("row_id < 6")
    assert not any(one["error"] for one in data.refresh())
    data.report("y", tmp_path / "r.html")
    assert db.sql("FROM representations") == before and before[0]["dimension"] == 1
    assert data.represent("y", dimension=3).space != before[0] and data.transform("d_linear").shape == (84, 3)


CUSTOMISED = """
ALTER TABLE d ADD PRIMARY KEY (row_id);
CREATE TABLE a_notes (id INT PRIMARY KEY, about BIGINT REFERENCES d (row_id), twice INT AS (2 * id));
CREATE TABLE a_replies (note INT REFERENCES a_notes (id), body TEXT DEFAULT 'ok');
CREATE TABLE topics (id INT PRIMARY KEY, parent INT REFERENCES topics (id));
INSERT INTO a_notes VALUES (1, 5); INSERT INTO a_replies (note) VALUES (1);
INSERT INTO topics VALUES (2, NULL); INSERT INTO topics VALUES (1, 2);
CREATE INDEX by_label ON d (y); CREATE INDEX by_count ON d (n);
COMMENT ON TABLE d IS 'the table'; COMMENT ON COLUMN d.y IS 'the label'; COMMENT ON INDEX by_label IS 'an index';
COMMENT ON TABLE a_notes IS 'notes'; UPDATE d SET x = 9 WHERE row_id = 7"""
INVENTORY = """
SELECT index_name, comment FROM duckdb_indexes() UNION ALL SELECT table_name, comment FROM duckdb_tables()
UNION ALL SELECT column_name, comment FROM duckdb_columns() WHERE comment IS NOT NULL
UNION ALL SELECT table_name, constraint_type FROM duckdb_constraints()
UNION ALL SELECT twice::TEXT, body FROM a_notes, a_replies UNION ALL SELECT id::TEXT, parent::TEXT FROM topics
ORDER BY ALL"""


def test_users_indexes_keys_and_comments_survive(db, rng, outside):
    data = db.add("d", {"x": rng.normal(size=40), "n": [1, 2] * 20, "y": ["a", "b"] * 20})
    outside(CUSTOMISED)
    before = outside(INVENTORY)
    for change in (
        data.tree,
        lambda: data.relabel("z", "x > 0"),
        lambda: data.relabel("y", "(y = 'a')::INT"),
        lambda: data.relabel("y", data={"row_id": [5], "y": ["c"]}),
        lambda: data.append({"x": [1.0], "n": [2.5], "y": ["c"]}),
        lambda: data.delete("row_id = 0"),
        db.compact,
    ):
        change()
        assert outside(INVENTORY) == before
    assert data.compare(by="y").groups == {"0": 19, "1": 19, "c": 2} and db.check()["ok"]
    for change in lambda: data.delete("row_id = 5"), lambda: db.drop("d"), lambda: db.add("d", [[1]], replace=True):
        with pytest.raises(crossedge.InputError, match="foreign key"):
            change()
    assert data.rows == 40


def test_an_expression_means_what_it_means_in_sql(db, rng):
    values = [0.10490011715303971, *rng.random(30)]
    data = db.add("d", {"x": values})
    for value in values[:8]:
        where = f"x = {value:.16e} -- a remark"
        assert len(db.sql(f"FROM d WHERE {where}")) == data.delete(where)["deleted"] == 1
    data.relabel("z", "typeof(1e-1)")
    assert db.sql("SELECT DISTINCT z FROM d") == [{"z": "DOUBLE"}]


@pytest.mark.parametrize(
    "words", ["Permission denied", "No space left on device", "Corrupt database", "Query interrupted", "checksum"]
)
def test_users_words_never_pass_for_a_fault(db, words):
    db.add("d", {words: [words]})
    for query in f'SELECT "{words}x" FROM d', f'SELECT "{words}"::INT FROM d', f"SELECT error('{words}')":
        with pytest.raises(crossedge.InputError, match="The SQL failed"):
            db.sql(query)


def test_a_new_hash_function_changes_nothing(db, export, tmp_path, monkeypatch):
    data = db.add("d", export("a.csv", rows=200))
    before, whole = data.tree(sample=50), data.tree()
    run = datasets.Session.run
    monkeypatch.setattr(
        datasets.Session,
        "run",
        lambda self, sql: run(self, sql.replace("hash(", "hash(17, ") if isinstance(sql, str) else sql),
    )
    db = crossedge.open(tmp_path / "test.duckdb")
    assert db.check()["ok"] and db["d"].tree().work == "reused" and db.check()["ok"]
    assert np.array_equal(db["d"].tree(sample=50).edges, before.edges) and db["d"].describe()["version"] == 1
    assert db["d"].append(tmp_path / "a.csv")["added"] == 0 and db["d"].tree().total_length == whole.total_length
