"""One set of rules gives cells their types, in every format and at every size."""

import csv
import io
import json
from datetime import date, datetime

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

import crossedge
from crossedge.storage.reading import cells, delimited
from crossedge.storage.reading.options import Reading
from crossedge.storage.reading.source import Source

AS_TYPED = object()
COLUMNS = [
    (["20,330.00", "1,145.50", "7"], [20330, 1145.5, 7]),
    (["1.234.567,5", "1.200", "-0,25"], [1234567.5, 1200, -0.25]),
    (["1\u00a0234,5", "12\u202f000", "3"], [1234.5, 12000, 3]),
    (["1'234.5", "1,23,456.75", "3"], [1234.5, 123456.75, 3]),
    (["$3.50", "-$4", "$(1,200.25)", "($6)", "0"], [3.5, -4, -1200.25, -6, 0]),
    (["3,50 €", "12,00 €"], [3.5, 12]),
    (["12%", "0.7 %", "-3%"], [0.12, 0.007, -0.03]),
    (["(40)", "7", "3-", "−2"], [-40, 7, -3, -2]),
    (["１．５", "2"], [1.5, 2]),
    (["12.5 kg", "7kg"], [12.5, 7]),
    (["1e3", "-.5", "5.", "inf"], [1000, -0.5, 5, float("inf")]),
    (["#DIV/0!", "2", "#WERT!", "#N/A", "#NAME?", " NA "], [None, 2, None, None, None, None]),
    (["Err:502", "2", "3"], [None, 2, 3]),
    (["TRUE", "false", "True"], [True, False, True]),
    (["2024-02-29", "1999-12-31"], [date(2024, 2, 29), date(1999, 12, 31)]),
    (["2024-02-29", "2024-03-01T10:30"], [datetime(2024, 2, 29), datetime(2024, 3, 1, 10, 30)]),
    (
        ["2024-03-01 10:30:00.25+02:00", "2024-03-01T01:00Z"],
        [datetime(2024, 3, 1, 8, 30, 0, 250000), datetime(2024, 3, 1, 1)],
    ),
    (["01/02/2024", "31/1/2024"], [date(2024, 2, 1), date(2024, 1, 31)]),
    (["01/02/2024 8:05", "1/31/2024 18:05"], [datetime(2024, 1, 2, 8, 5), datetime(2024, 1, 31, 18, 5)]),
    (["1.2.2024", "2024/2/1", "1 Feb 2024", "February 1, 2024"], [date(2024, 2, 1)] * 4),
    (["01/02/2024", "03/04/2024"], AS_TYPED),
    (["2024-02-29", "2023-02-29"], AS_TYPED),
    (["2024-03-01T01:00", "2024-03-01T01:00Z"], AS_TYPED),
    (["5", "6", "1_000"], AS_TYPED),
    (["5.5", "6.5", "+-1"], AS_TYPED),
    (["5", "6", "0x10"], AS_TYPED),
    (["5", "6", "(7"], AS_TYPED),
    (["5.5", "6.5", "007"], AS_TYPED),
    (["1.1", "1.2", "1.10"], AS_TYPED),
    (["1", "1234567890123456789"], AS_TYPED),
    (["12%", "0.5"], AS_TYPED),
    (["$1", "€2"], AS_TYPED),
    (["10 mg", "20 mg", "placebo"], AS_TYPED),
    (["1", "2-", "3"], AS_TYPED),
    ([" $1,200.00 ", " $-   ", " $  (3.00)"], [1200, 0, -3]),
    (["192.168.100.200", "192.168.100.201", "10.0.0.1"], AS_TYPED),
    (["50-", "60-"], AS_TYPED),
    (["1990s", "2000s"], AS_TYPED),
]


def as_csv(rows):
    stream = io.StringIO()
    csv.writer(stream).writerows([("v", "tag"), *rows])
    return stream.getvalue()


def as_xlsx(rows):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in [("v", "tag"), *rows]:
        book.active.append(row)
    book.save(stream)
    return stream.getvalue()


def as_jsonl(rows):
    return "".join(json.dumps({"v": value, "tag": tag}) + "\n" for value, tag in rows)


@pytest.mark.parametrize(("typed", "values"), COLUMNS, ids=lambda one: one[0] if isinstance(one, list) else "")
def test_a_column_is_read_alike_in_every_format_and_size(read, monkeypatch, typed, values):
    values, rows = typed if values is AS_TYPED else values, [(cell, "x") for cell in typed]
    for name, content in ("t.csv", as_csv(rows)), ("t.xlsx", as_xlsx(rows)), ("t.jsonl", as_jsonl(rows)):
        assert [value for value, _ in read(content, name)[1]] == values, name
    # Each spelling fills many blocks before the next one comes.
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**15)
    monkeypatch.setattr(delimited, "BYTES_PER_COLUMN", 0)
    found = read(as_csv([row for row in rows for _ in range(9000)]), header=True)[1]
    assert len(found) == 9000 * len(rows) and [value for value, _ in found[::9000]] == values


@given(st.lists(st.none() | st.text("0019.-aé", max_size=5), min_size=1), st.integers(0, 3))
def test_a_shape_hides_every_digit_but_a_leading_zero(texts, skip):
    def shape(text):
        leading = [char == "0" and not text[at - 1 : at].isdigit() for at, char in enumerate(text)]
        return "".join("9" if char.isdigit() and not lead else char for char, lead in zip(text, leading, strict=True))

    found = cells.shapes_of(pa.array(texts, pa.string())[skip:]).to_pylist()
    assert found == [text and shape(text) for text in texts[skip:]]


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("a;b\n1.145;0,5\n744;2,25\n", (1145, 0.5)),
        ("a;b\n1,145;0,5\n744;2,25\n", (1.145, 0.5)),
        ('a,b\n"1,145",1\n744,2\n', (1145, 1)),
        ("a,b\n1.145,0.5\n744,2\n", (1.145, 0.5)),
        ("a,b\n1.145,1\n2.250,2\n", (1.145, 1)),
        ('a,b\n"1,2",0.5\n"2,3",2.5\n', ("1,2", 0.5)),
        ('a,b\n"1,2",1\n"1,2,4",2\n3,3\n', ("1,2", 1)),
        ("a;b\n1,5;2,5\nmany;3,5\n2;1\n3;1\n", ("1.5", 2.5)),
        ("a,b\n01/02/2024,31/01/2024\n", (date(2024, 2, 1), date(2024, 1, 31))),
    ],
)
def test_one_columns_evidence_serves_the_others(read, content, first):
    assert read(content)[1][0] == first


def test_nanoseconds_are_kept(read, db):
    read("t,n\n2024-01-01 00:00:00.123456789,1\n")
    assert db.sql("SELECT t::VARCHAR AS t FROM t") == [{"t": "2024-01-01 00:00:00.123456789"}]


def test_dates_work_in_sql_and_their_order_can_be_given(read, db, caplog):
    assert read("d,n\n01/02/2024,1\n")[1] == [("01/02/2024", 1)] and "`date_order`" in caplog.text
    assert read("d,n\n01.02.2024,1\n", date_order="mdy")[1] == [(date(2024, 1, 2), 1)]
    read("d,n\n01/02/2024,1\n", date_order="mdy")
    assert db.sql("SELECT strftime(d, '%B') AS month FROM t") == [{"month": "January"}]


def test_day_numbers_are_no_feature_and_nan_is_missing(read, db):
    assert read('{"date": 45306, "cost": 45306, "x": NaN}\n{"date": 45900, "cost": 1, "x": 1.5}', "t.jsonl")[1][0] == (
        45306,
        45306,
        None,
    )
    assert [column["note"] for column in db["t"].describe()["columns"]] == ["spreadsheet dates", None, None]


def test_a_quoted_line_break_survives_any_cut(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 97)
    monkeypatch.setattr(delimited, "BYTES_PER_COLUMN", 0)
    rows = [(at, "plain" if at % 40 < 30 else 'say "a,\n1,b"') for at in range(200)]
    assert read(as_csv(rows))[1] == rows
    with pytest.raises(crossedge.InputError, match=r"line 42 .*quote"):
        read(as_csv(rows[:20] * 2) + '1,"open\n2,x\n3,"open too\n4,y\n')


@given(st.lists(st.text('ab" ,\n', max_size=6), min_size=1, max_size=4))
def test_arrow_splits_rows_only_as_pythons_csv_would(tmp_path_factory, texts):
    folder, body = tmp_path_factory.mktemp("split"), "".join(f"1,{text}\n" for text in texts)
    (folder / "t.csv").write_text("n,v\n1,x\n")
    file = delimited.DelimitedFile(Source(folder / "t.csv", folder, None), Reading(separator=","))
    if (block := file._split_regular(body.encode(), len(body))) is not None:
        rows = csv.reader(io.StringIO(body), skipinitialspace=True, strict=True)
        assert [[(cell or "").strip() for cell in row.values()] for row in block.to_pylist()] == [
            [cell.strip() for cell in row] for row in rows if row
        ]


def test_look_alike_labels_are_one_group_in_frames_too(rng):
    labels = ["low risk", "low\u00a0risk", "élevé", "e\u0301leve\u0301"] * 5
    assert crossedge.compare(rng.normal(size=(20, 2)), by=labels).groups == {"low risk": 10, "élevé": 10}


def workbook(sheets, merges=()):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cells_range in merges:
        sheet.merge_cells(cells_range)
    book.save(stream)
    return stream.getvalue()


def test_merged_cells(read):
    rows = [
        [None, "The title"],
        [None, "state", "inlet", None, "outlet", None],
        [None, None, "temp", "hum", "temp", "hum"],
        [None, "ok", 1.145, 2, 3, 4],
        [None, None, 744, 6, 7, None],
        [None, "bad", "#REF!", 1, 2, 3],
    ]
    assert read(workbook({"s": rows}, ["B1:H1", "B2:B3", "C2:D2", "E2:F2", "B4:B5", "E5:F5"]), "t.xlsx") == (
        ["state", "inlet temp", "inlet hum", "outlet temp", "outlet hum"],
        [("ok", 1.145, 2, 3, 4), ("ok", 744, 6, 7, 7), ("bad", None, 1, 2, 3)],
    )


def test_a_sheet_of_notes_is_passed_over_and_errors_are_counted(read, caplog):
    table = [["day", "x"], [datetime(2024, 1, 2), 1.5], [datetime(2024, 1, 3), "#DIV/0!"], [None, 2.5], [None, 3]]
    found = read(workbook({"notes": [["Exported in"], [2024]], "data": table}), "t.xlsx")
    assert found[1][:2] == [(date(2024, 1, 2), 1.5), (date(2024, 1, 3), None)] and "1 in all" in caplog.text
