import bz2
import gzip
import json
import lzma
import re
from datetime import date

import numpy as np
import pandas as pd
import pytest

import crossedge

CLEAN = "größe,weight,kind\n1.5,10,café\n2.25,-3,thé\n0.5,7,café\n4,12,thé\n"
ROWS = [(1.5, 10, "café"), (2.25, -3, "thé"), (0.5, 7, "café"), (4, 12, "thé")]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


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
        CLEAN + "Summe,26,\nMean,6.5,\n\nSource: the survey of 2026\n",
        CLEAN + "\x1a",
        CLEAN + CLEAN[: CLEAN.index("\n") + 1],
        CLEAN.replace("\n0.5", "\n# restarted\n0.5"),
        CLEAN.replace("\n0.5", "\n#9.5,3,x\n# then, at noon, again, and again\n0.5"),
        CLEAN.replace("kind\n", "kind\ncm,[kg],-\n"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("café", "cafe\u0301\u200b").replace("ö", "o\u0308").replace("thé", "\u00a0thé\0"),
        CLEAN.replace(",café", ', "café"'),
        CLEAN.replace("-3", "−3"),
        CLEAN.replace("-3", "(3)").replace("10", "+10"),
        CLEAN.replace("-3", "3-"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-32"),
        "# " + CLEAN,
        "# " + CLEAN.replace(",", " "),
        "# made by hand\n" + CLEAN.replace(",", " "),
        "# Exported: today\n# By: a, b, c\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        "Size,,Other\n" + CLEAN,
        '"TOA5","CR1000","3.1","x","y"\n' + CLEAN.replace("kind\n", "kind\ndegC,%,\nAvg,Smp,Smp\n"),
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
    with pytest.raises(crossedge.InputError, match="`sheet"):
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
        ("a,b,c\n1,#DIV/0!,x\n2,3,y\n4,5,z\n", ["a", "b", "c"], [(1, None, "x"), (2, 3, "y"), (4, 5, "z")]),
        ("t °C;µg\n1;2\n".encode("cp1252"), ["t °C", "µg"], [(1, 2)]),
        ("1.2,,\n3.5,4,x\n1,2,y\n", ["column1", "column2", "column3"], [(1.2, None, None), (3.5, 4, "x"), (1, 2, "y")]),
        ('a,b\n"say \\"x\\"",1\n"C:\\",2\n', ["a", "b"], [('say "x"', 1), ("C:\\", 2)]),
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
        ("a;b\n1,234;x\n5,678;y\n", "`decimal"),
        ("a;b\n1,5;2,5\n1.234;3,5\n", "thousands"),
        ("x\n1,5\n2,5\n3,25\n", "`separator"),
        ("a,b\nfirst,second\n1,2\n3,4\n", "`skip"),
        ("a,b\n1,é\n".encode() + b"1,x\n" * 300_000 + b"2,caf\xe9\n", "line 300003.*`encoding"),
        ('a,b\n1,x\n2,"open\n3,y\n', "quote"),
        ("1.2,1.5,rare\n" + "2.5,1.5,x\n" * 20, "`header"),
        ("0,1,2\n5,1,7\n3,3,2\n", "`header"),
        ("a,b\n", "no rows"),
        ("id,t,h\n0,25,12,32,74\n1,24,5,31,9\n2,23,1,30,2\n", "3 names for 5 columns"),
        ("sample,4000,3998,3996,3994\na,1,7,3,4\nb,5,1,2,9\n", "`header"),
        ("p,n\n1.100 €,1\n2.350 €,2\n", "`thousands"),
        ('q,n\n"1,2",1\n2,2\n"2,4",7\n', "numbers or lists"),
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


@pytest.mark.parametrize(
    ("content", "cause", "options", "names", "first"),
    [
        ("a;n\n744;1\n1.145;2\n", "--thousands '.'", {"thousands": "."}, ["a", "n"], (744, 1)),
        ("a;n\n1.145;1\n744;2\n", "--decimal '.'", {"decimal": "."}, ["a", "n"], (1.145, 1)),
        ("a;n\n1.145;1\n2.250;2\n", "--thousands '.'", {"thousands": "."}, ["a", "n"], (1145, 1)),
        ("a\tn\n1.145\t1\n744\t2\n", "--thousands '.'", {"thousands": "."}, ["a", "n"], (1145, 1)),
        ("a;n\n1,145;1\n744;2\n", "--thousands ','", {"thousands": ","}, ["a", "n"], (1145, 1)),
        ("a;n\n1,145;1\n744;2\n", "--decimal ','", {"decimal": ","}, ["a", "n"], (1.145, 1)),
        ('a,n\n"1,145",1\n0.25,2\n', "--thousands ','", {"thousands": ","}, ["a", "n"], (1145, 1)),
        ("a,b\n2.5,4.5,0\n3.5,1.5,0\n", "--unnamed", {"unnamed": "last"}, ["a", "b", "column3"], (2.5, 4.5, 0)),
        ("id\tb\n1\t4.5\t7\n2\t1.5\t8\n", "--unnamed", {"unnamed": "last"}, ["id", "b", "column3"], (1, 4.5, 7)),
        ("a,b\n0,4.5,7\n1,1.5,8\n", "--unnamed", {"unnamed": "first"}, ["unnamed", "a", "b"], (0, 4.5, 7)),
        ("a,b\nfirst,second\n1,2\n3,4\n", "--header-rows 2", {"header_rows": 2}, ["a", "b"], (1, 2)),
        ("a,b\nfirst,second\n1,2\n3,4\n", "--skip 1", {"skip": 1}, ["first", "second"], (1, 2)),
        ("rate,100\nkey,value\nx,1.5\ny,2.5\nz,1\n", "--skip 1", {"skip": 1}, ["key", "value"], ("x", 1.5)),
        ("a,x\nb,y\na,z\nb,y\n", "--no-header", {"header": False}, ["column1", "column2"], ("a", "x")),
        ("a,x\nb,y\na,x\nb,y\n", "--no-header", {"header": False}, ["column1", "column2"], ("a", "x")),
    ],
)
def test_the_option_that_a_message_names_settles_it(read, content, cause, options, names, first, run):
    ((name, value),) = options.items()
    with pytest.raises(crossedge.InputError, match=re.escape(f"`{name}={value!r}`")):
        read(content)
    assert cause in run("import", "t.csv", fails=True)
    found = read(content, **options)
    assert (found[0], found[1][0]) == (names, first)


def test_a_question_says_where_the_option_goes(run, write):
    write("t.csv", "a;y\n" + "744;u\n1.145;v\n80;u\n2.500;v\n" * 3)
    assert "`import`" in run("tree", "t.csv", fails=True)
    run("import", "t.csv", "--thousands", ".")
    assert run("tree", "t.csv", "--scale", "none", "--features", "a")["total_length"] == 2500 - 80


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("s,in,,out,\n,t,h,t,h\na,1,2,3,4\nb,5,6,7,8\n", ["s", "in t", "in h", "out t", "out h"], 2),
        ("s,in,in,out,out\n,t,h,t,h\n,°C,%,°C,%\na,1,2,3,4\nb,5,6,7,8\n", ["s", "in t", "in h", "out t", "out h"], 2),
        ("p,x,s\ne,x,y\np,b,s\ne,b,y\n", ["column1", "column2", "column3"], 4),
        ("country,1999,2000\nChile,745,2666\nPeru,37737,80488\n", ["country", "1999", "2000"], 2),
        ("1999,2004\n2001,2002\n1990,1985\n", ["column1", "column2"], 3),
        (",,1.5\n1,2,3.5\n4,1,6.5\n7,8,2.5\n", ["column1", "column2", "column3"], 4),
        ("land\nChile\nCzech Republic\nPeru\nNew Zealand\nCuba\nSouth Korea\n", ["land"], 6),
        ("method,n\nmedian,1\nmode,2\nmean,3\n", ["method", "n"], 3),
        ("land,2022,2021\na,745,26\nb,377,80\n", ["land", "2022", "2021"], 2),
        ("land,2022\na,745\nb,377\n", ["land", "2022"], 2),
        ("gene,0,10,100\na,1.5,2.5,0.5\nb,3.5,1.5,2.5\n", ["gene", "0", "10", "100"], 2),
        ("who,5 min,10 min\na,1,2\nb,3,1\n", ["who", "5 min", "10 min"], 2),
        ("shop,2024-01-01,2024-02-01\na,1,2\nb,3,1\n", ["shop", "2024-01-01", "2024-02-01"], 2),
        (",0\n0,0.5\n1,0.25\n", ["unnamed", "0"], 2),
        (
            ",,x,x,y,y\n,,mean,std,mean,std\ng,h,,,,\na,u,1,2,3,4\nb,u,5,6,7,8\n",
            ["g", "h", "x mean", "x std", "y mean", "y std"],
            2,
        ),
        ("a,b,note\n1.5,2.5,,\n3.5,1.5,,\n", ["a", "b", "note"], 2),
        ("a,b,,\n1.5,2.5,,see\n3.5,1.5,,\n4.5,1,,\n", ["a", "b", "column3", "column4"], 3),
        ("time,a,b\n10:00,1,2\n10:10,3,1\n10:30,,\n", ["time", "a", "b"], 3),
        ("s,lead,zinc\nblank,ND,ND\nu,1,2\nv,3,4\nw,5,1\nx,6,1\n", ["s", "lead", "zinc"], 5),
        ("firm,a,b\nShell,7.5,9\nEni,4.5,2\nTotal,5.5,6\n", ["firm", "a", "b"], 3),
        ("g,a\nu,1\nu,2\nu Total,3\nv,4\nv Total,4\nGrand Total,7\n", ["g", "a"], 3),
        ("g,a\nu,1\nv,2\nw,6\n\nMean,3\nSD,2.6\n", ["g", "a"], 3),
        ("# type: matrix\n# columns: 2\n 1.5 2.5\n 3.5 1.5\n 4.5 1\n", ["column1", "column2"], 3),
        ("#YY WSPD\n#yr m/s\n21 2.5\n22 1.5\n22 1\n", ["#YY", "WSPD"], 3),
        ("city\nNew York\nLos Angeles\nSan Diego\n", ["city"], 3),
        ("when\n2024-01-01 10:00\n2024-01-02 11:00\n", ["when"], 2),
        ('\ufeff"a","b"\n1,2\n3,5\n' * 2, ["a", "b"], 4),
        ("age bp\n70 127\n57 157\n", ["age", "bp"], 2),
        ("colour,size\nred,big\nblue,big\nred,small\n", ["colour", "size"], 3),
        ("2024-01-01,a\n2024-01-02,a\n2024-01-03,b\n", ["column1", "column2"], 3),
        ("a\tb\nBRCA1\t1.5\t2\nTP53\t2.5\t7\n", ["unnamed", "a", "b"], 2),
        ("colour,n\n#ff0000,1\n# 2,2\n#00ff00,3\n", ["colour", "n"], 3),
        ("kind,n\ntotal,1\npart,2\ntotal,3\n", ["kind", "n"], 3),
        ("a,b\n1,2\nNA,NA\n3,4\n", ["a", "b"], 3),
        ("a,b,y\nn.d.,n.d.,u\n1,2,u\n3,4,v\n5,6,u\n7,8,v\n", ["a", "b", "y"], 5),
        ("name,a,b\nann,1,2\nbob,3,4\ncy,,\n", ["name", "a", "b"], 3),
        ("Rate,100,,,\ny,a,b,c,d\nu,1,2,3,4\nv,5,6,7,8\n", ["y", "a", "b", "c", "d"], 2),
    ],
)
def test_headers_are_told_from_data(read, content, names, rows):
    found = read(content)
    assert (found[0], len(found[1])) == (names, rows)


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        (["Å", "Ö"], "cp1252"),
        (["Malmö", "Umeå"], "cp1252"),
        (["é", "à"], "cp1252"),
        (["£ off", "€ off"], "cp1252"),
        (["да", "нет"], "cp1251"),
        (["Москва", "Казань"], "cp1251"),
        (["東京", "大阪です"], "cp932"),
        (["서울", "부산"], "cp949"),
    ],
)
@pytest.mark.parametrize("plain_rows", [0, 300_000])
def test_text_is_as_typed_wherever_it_starts(read, words, encoding, plain_rows):
    content = "x,y\n" + "1,a\n" * plain_rows + "".join(f"2,{word}\n" for word in words * 10)
    assert [word for _, word in read(content.encode(encoding))[1][-2:]] == words


def test_names_match_in_any_case_and_form(db, write):
    a, b = write("a.csv", "Länge,y\n1.5,1\n2.5,3\n7,2\n"), write("b.csv", "y,LA\u0308NGE\n5,3.5\n4,4.5\n9,9\n")
    db.add("both", [a, b])
    db.add("later", a).append(b)
    for name in "both", "later":
        assert [one["Länge"] for one in db.sql(f'FROM "{name}"')] == [1.5, 2.5, 7, 3.5, 4.5, 9]
    found = db.add("a", a).compare(b)
    assert (found.features, found.rows) == (["Länge", "y"], 6)


@pytest.mark.parametrize(("ending", "module"), [(".GZ", gzip), (".bz2", bz2), (".xz", lzma)])
def test_compressed_files_are_read_and_checked(read, ending, module):
    lines = pd.DataFrame(ROWS, columns=["größe", "weight", "kind"]).to_json(orient="records", lines=True)
    for name, content in ("t.JSONL", lines), ("t.csv", CLEAN):
        packed = module.compress(content.encode())
        assert read(packed, name + ending)[1] == ROWS
        for damaged in packed[:-8] + bytes([packed[-8] ^ 255]) + packed[-7:], packed[:-20]:
            with pytest.raises(crossedge.InputError, match="can't be read"):
                read(damaged, name + ending)


RECORDS = '{"x": 1.5, "X": 1, "y": "a"}\n{"X": "n/a", "x": 2.5, "y": " b"}\n{"x": "#DIV/0!", "X": "3", "y": ""}\n'


@pytest.mark.parametrize(
    "content",
    [
        RECORDS,
        RECORDS.replace("\n", "\r"),
        RECORDS.replace("\n", ",\n"),
        RECORDS.replace("}", ",}"),
        RECORDS.replace("\n", "\n  \n"),
        RECORDS.encode("utf-8-sig"),
        RECORDS.encode("utf-16"),
        f"// exported\n{RECORDS}",
        f"```json\n{RECORDS}```\n",
        "[\n" + ",\n".join(RECORDS.splitlines()) + "\n]",
        ("[\n" + ",\n".join(RECORDS.splitlines()) + "\n]").encode("utf-8-sig"),
    ],
)
def test_json_follows_the_same_rules(read, content):
    assert read(content, "t.jsonl") == (["x", "X_2", "y"], [(1.5, 1, "a"), (2.5, None, "b"), (None, 3, None)])


def test_json_keeps_its_own_values(read):
    content = '{"a": 1.145, "e": [1, 2.5], "m": {"k": 1}, "ok": true}\n{"a": 744, "e": [3, 4], "m": {"j": "x"}, "z": 1}'
    assert read(content, "t.jsonl") == (
        ["a", "e_0", "e_1", "m", "ok", "z"],
        [(1.145, 1, 2.5, {"k": 1, "j": None}, True, None), (744, 3, 4, {"k": None, "j": "x"}, None, 1)],
    )
    with pytest.raises(crossedge.InputError, match="nested too deeply"):
        read('{"a": 1}\n' + '{"a":' * 600_000 + "1" + "}" * 600_000, "t.jsonl")
    assert read(json.dumps({"a": 1, "b": [[0]] * 3000}), "t.jsonl")[1] == [(1, [[0]] * 3000)]
    with pytest.raises(crossedge.InputError, match="whole columns"):
        read('{"a": [1, 2], "b": [3, 4]}', "t.json")
    with pytest.raises(crossedge.InputError, match="Line 2"):
        read('{"a": 1}\n{"a": oops}\n{"a": 3}\n', "t.jsonl")


def test_arff_and_libsvm(read, db, write):
    arff = "% a remark\n@RELATION r\n@attribute 'body mass' numeric\n@attribute y {1,2}\n@data\n1.5,1\n?,2\n2,?\n"
    for name in "t.arff", "t.txt":
        assert read(arff, name) == (["body mass", "y"], [(1.5, "1"), (None, "2"), (2, None)])
    assert db["t"].describe()["columns"][1]["note"] == "categories"
    for name in "t.libsvm", "heart_scale":
        assert read("+1 1:0.5 3:2\n-1 2:7\n", name) == (["label", "x1", "x2", "x3"], [(1, 0.5, 0, 2), (-1, 0, 7, 0)])
    assert db["t"].append(write("more.libsvm", "1 1:4\n"))["added"] == 1 and db.query("FROM t")[1][2] == (2, 1, 4, 0, 0)
    arff = "@relation r\n@attribute s string\n@attribute\tc {x,'y é'}\n@attribute d date 'yyyy-MM-dd'\n@data\n"
    assert read(arff + "a,x,2024-01-02\n'b, c', 'y é',?\n", "t.arff")[1] == [
        ("a", "x", date(2024, 1, 2)),
        ("b, c", "y é", None),
    ]
    with pytest.raises(crossedge.InputError, match=r"ARFF.*line"):
        read(arff + "a,z,?\n", "t.arff")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.jsonl", lambda: json.dumps({f"k{at}": at for at in range(250_000)})),
        ("t.jsonl", lambda: json.dumps({"e": [0.5] * 500_000})),
        ("t.libsvm", lambda: "1 5:1 900000000:2\n"),
        ("t.parquet", lambda: pd.DataFrame({"e": [[0.0] * 150_000]}).to_parquet()),
        ("t.csv", lambda: "1," * 150_000 + "1\n"),
    ],
    ids=["keys", "list", "libsvm", "parquet", "csv"],
)
def test_too_many_columns_are_refused(read, name, content):
    with pytest.raises(crossedge.InputError, match="above the limit of 20,000"):
        read(content(), name)
