import gzip
import json

import numpy as np
import pandas as pd
import pytest

import crossedge

CLEAN = "größe,weight,kind\n1.5,10,café\n2.25,-3,thé\n0.5,7,café\n4,12,thé\n"
ROWS = [(1.5, 10, "café"), (2.25, -3, "thé"), (0.5, 7, "café"), (4, 12, "thé")]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(db, tmp_path):
    def read(content, name="t.csv", **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        db.add("t", path, replace=True, **options)
        return db.query("SELECT * EXCLUDE row_id FROM t")

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        EUROPEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "|"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n").strip(),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN + "Total,26,\n",
        "Survey of 2026\n\n" + CLEAN,
        "Survey, second wave,\n,,\n" + CLEAN,
        "sep=;\nSurvey;;\n" + EUROPEAN,
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
    ],
)
def test_every_way_of_saving_gives_the_clean_table(read, content):
    assert read(content) == (["größe", "weight", "kind"], ROWS)


def test_other_formats_and_places(read, db, tmp_path, run):
    frame = pd.DataFrame(ROWS, columns=["größe", "weight", "kind"])
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        frame.to_excel(book, sheet_name="data", index=False, startrow=2)
        frame[:1].to_excel(book, sheet_name="notes")
    (tmp_path / "a1.csv").write_text("other\n1\n")
    for found in (
        read(None, "t.parquet"),
        read(None, "t.jsonl"),
        read(None, "t.xlsx", sheet="DATA"),
        read(gzip.compress(CLEAN.encode()), "t.csv.gz"),
        read(CLEAN, "a[1].csv"),
        read(CLEAN, "k=5/t.csv"),
    ):
        assert found == (list(frame), ROWS)
    with pytest.raises(crossedge.InputError, match="--sheet"):
        read(None, "t.xlsx")
    np.save(tmp_path / "t.npy", np.eye(2))
    assert read(None, "t.npy") == (["x0", "x1"], [(1, 0), (0, 1)])
    pd.DataFrame({"e": [[1.0, 2.0], [3.0, 4.0]]}).to_parquet(tmp_path / "e.parquet")
    assert read(None, "e.parquet") == (["e_0", "e_1"], [(1, 2), (3, 4)])
    assert run("import", "-", "--name", "piped", stdin=CLEAN.encode())["rows"] == 4
    frame[["kind", "weight", "größe"]].to_csv(tmp_path / "turned.csv", index=False)
    assert run("import", "a[1].csv", "turned.csv", "--name", "both")["rows"] == 8
    assert db.query("SELECT * EXCLUDE row_id FROM both".replace("both", '"both"'))[1] == ROWS * 2


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("1,5;2,5\n3,25;4,5\n", ["column1", "column2"], [(1.5, 2.5), (3.25, 4.5)]),
        ("a,y\n1,1.1\n2,1.10\n", ["a", "y"], [(1, "1.1"), (2, "1.10")]),
        ("a,y\n1,01\n2,1\n", ["a", "y"], [(1, "01"), (2, "1")]),
        ("a,y\n1,T\n2,F\n", ["a", "y"], [(1, "T"), (2, "F")]),
        ("a,b\n1,NA\nN/A,2\n?,3\n", ["a", "b"], [(1, None), (None, 2), (None, 3)]),
        ('a,b\n1,"two\nlines"\n2,x\n', ["a", "b"], [(1, "two\nlines"), (2, "x")]),
        (
            ",a,A,,row_id\n0,1,2,3,4\n1,5,6,7,8\n",
            ["unnamed", "a", "A_2", "column4", "row_id_2"],
            [(0, 1, 2, 3, 4), (1, 5, 6, 7, 8)],
        ),
        ("0,1,2\n.5,.1,.2\n.7,.3,.4\n", ["0", "1", "2"], [(0.5, 0.1, 0.2), (0.7, 0.3, 0.4)]),
        ("a,b\n1,Leë Röbî-Buçdâsô\n", ["a", "b"], [(1, "Leë Röbî-Buçdâsô")]),
        ("a,b,c\n1,#DIV/0!,x\n2,3,y\n4,5,z\n", ["a", "b", "c"], [(1, "#DIV/0!", "x"), (2, "3", "y"), (4, "5", "z")]),
        ("t °C;µg\n1;2\n".encode("cp1252"), ["t °C", "µg"], [(1, 2)]),
        ("1.2,,\n3.5,4,x\n1,2,y\n", ["column1", "column2", "column3"], [(1.2, None, None), (3.5, 4, "x"), (1, 2, "y")]),
        ("body mass\n1.5\n2.5\n", ["body mass"], [(1.5,), (2.5,)]),
        ('"a" "b"\n"1" 5 6\n"2" 7 9\n', ["unnamed", "a", "b"], [(1, 5, 6), (2, 7, 9)]),
    ],
)
def test_traps(read, content, names, rows):
    assert read(content) == (names, rows)


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ("1.7,1.1", (1.7, 1.1)),
        ("01,1.1", ("01", 1.1)),
        ("5,1.10", (5, "1.10")),
        (" 5 ,1.1\n  \n,", (5, 1.1)),
        ("many,1.1", ("many", 1.1)),
        ("NA,1.1", (None, 1.1)),
    ],
)
def test_a_surprise_far_down_is_read_right(read, last, expected):
    rows = read("a,y\n" + "12,1.1\n" * 60_000 + last + "\n")[1]
    assert (len(rows), rows[-1]) == (60_001, expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b\n" + "1,2\n" * 90_000 + "3\n", "Line 90002 .* 1 cells"),
        ("a,b\n1,2\n3,4\n5,6\n7,8,9\n", "Line 5"),
        ("a;b\n1,234;x\n5,678;y\n", "--decimal"),
        ("a;b\n1,5;2,5\n1.234;3,5\n", "thousands"),
        ("x\n1,5\n2,5\n3,25\n", "--separator"),
        ("a,b\nkg,cm\n1,2\n3,4\n", "--skip"),
        (b"a,b\n" + b"1,x\n" * 90_000 + b"2,caf\xe9\n", "--encoding"),
        ('a,b\n1,x\n2,"open\n3,y\n', "quote"),
        ("1.2,1.5,rare\n" + "2.5,1.5,x\n" * 20, "--header"),
        ("0,1,2\n5,1,7\n3,3,2\n", "--header"),
        ("a,b\n", "no rows"),
        ("", "empty"),
        (bytes(range(256)), "not text"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_doubt_is_named_and_nothing_is_stored(read, db, content, cause):
    with pytest.raises(crossedge.InputError, match=cause):
        read(content)
    assert not db.datasets()


def test_words_and_spellings_are_named_when_they_matter(db, read):
    read("a,b,y\n" + "".join(f"{at * at},{at % 7}.5,{'ab'[at % 2]}\n" for at in range(20)) + "oops,1.5,A\n")
    with pytest.raises(crossedge.InputError, match=r"'a'.*row 21 .*'oops'"):
        db["t"].tree()
    with pytest.raises(crossedge.InputError, match="letter case"):
        db["t"].compare(by="Y", exclude="A")
    assert db["t"].compare(by="y", where="a <> 'oops'").features == ["a", "b"]


def test_json_strings_stay_as_typed_and_wide_records_stay_flat(read):
    line = json.dumps({f"c{at}": 0.5 for at in range(250)} | {"y": "12-01-02"})
    names, rows = read(f"{line}\n{line}\n", "t.jsonl")
    assert (len(names), rows[0][-1]) == (251, "12-01-02")


def test_totals_are_left_out_of_a_large_gzipped_file(read):
    assert len(read(gzip.compress(b"y,a\n" + b"x,1.5\n" * 60_000 + b"Total,90000\n"), "t.csv.gz")[1]) == 60_000
