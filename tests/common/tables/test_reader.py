import bz2
import gzip
import json
import lzma
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import openpyxl
import pandas as pd
import pytest

from hushkit import UsageError
from hushkit.common.tables import ReadOptions, load_table, load_text, table_name, unpacking
from tests.common.tables.reading import load

NAMES = ["name", "zip", "price", "count", "day", "ok"]
ROWS = [
    ("Zoë, Jr.", "01234", Decimal("1234.5"), 1200, date(2024, 1, 15), True),
    ("José", "90210", Decimal("-3.25"), None, date(2024, 2, 3), False),
]
CLEAN = (
    "name,zip,price,count,day,ok\n"
    '"Zoë, Jr.",01234,1234.5,1200,2024-01-15,true\n'
    "José,90210,-3.25,,2024-02-03,false\n"
)
GERMAN = (
    "Preise;;;;;\r\n;;;;;\r\nname;zip;price;count;day;ok\r\n"
    "Zoë, Jr.;01234;1.234,50 €;1.200;15.01.2024;WAHR\r\n;;;;;\r\n"
    "José;90210;-3,25 €;NA;03.02.2024;FALSCH\r\n"
)
AMERICAN = (
    "Exported:,2024-03-01\n name , zip,price,count,day,ok,\n"
    '"Zoë, Jr." , ="01234","$1,234.50","1,200",1/15/2024,TRUE,\n  \n'
    "José ,90210,($3.25),#N/A,2/3/2024,FALSE"
)
SAVED = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": GERMAN.replace(";", "\t").encode("utf-16"),
    "German Excel": GERMAN.encode("cp1252"),
    "American export": AMERICAN.encode(),
    "separator hint": ("sep=,\n" + CLEAN).encode(),
    "old Mac line ends": CLEAN.replace("\n", "\r").encode(),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).encode(),
    "repeated header": CLEAN.replace("José", ",".join(NAMES) + "\nJosé").encode(),
    "month names": CLEAN.replace("2024-01-15", "15-Jan-2024")
    .replace("2024-02-03", '"February 3rd, 2024"')
    .encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_table(read, form):
    assert read(SAVED[form]) == (NAMES, ROWS)


def test_every_format_gives_the_same_table(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("folder/t.csv", CLEAN)
        archive.writestr("__MACOSX/._t.csv", "")
    records = [dict(zip(NAMES, (*r[:2], float(r[2]), *r[3:]), strict=True)) for r in ROWS]
    lines = "".join(json.dumps(record, default=str) + "\n" for record in records)
    (tmp_path / "t.jsonl").write_text(lines, encoding="utf-8-sig")
    book = openpyxl.Workbook()
    for row in (["Price list"], [], NAMES, *ROWS):
        book.active.append(row)
    book.create_sheet("empty")
    book.save(tmp_path / "t.xlsx")
    with duckdb.connect() as connection:
        load_table(connection, "t", tmp_path / "t.zip")
        connection.execute(f"COPY t TO '{tmp_path}/t.parquet'")
    for path in tmp_path.iterdir():
        assert load(path) == (NAMES, ROWS), path.name


def test_a_data_frame_loses_its_time_zone_and_category_codes():
    when = pd.Timestamp(datetime(2024, 1, 1, 12, tzinfo=UTC)).tz_convert("Asia/Tokyo")
    frame = pd.DataFrame({"at": [when], "kind": pd.Categorical(["b"]), "x": [float("nan")]})
    assert load(frame)[1] == [(datetime(2024, 1, 1, 12), "b", None)]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "9223372036854775807"], [1, 2**63 - 1]),
        (["1", "9" * 30], [1, 10**30 - 1]),
        (["1", "9" * 40], ["1", "9" * 40]),
        (["1.5e3", "0.1"], [1500.0, 0.1]),
        (["0.30000000000000004"], [0.1 + 0.2]),
        (["1.234", "2.500"], [Decimal("1.234"), Decimal("2.5")]),
        (["+4930123456", "+15551234567"], ["+4930123456", "+15551234567"]),
        (["$5", "€5"], ["$5", "€5"]),
        (["1.2.3", "10.0.12"], ["1.2.3", "10.0.12"]),
        (["2024-02-30", "2024-01-01"], ["2024-02-30", "2024-01-01"]),
        (["US", "NA", "DE"], ["US", "NA", "DE"]),
        (["Mild", "None", "NA"], ["Mild", "None", None]),
        (["13/01/2024 12:05 AM"], [datetime(2024, 1, 13, 0, 5)]),
        (
            ["2024-01-01T01:00:00-03:30", "2024-01-02"],
            [datetime(2024, 1, 1, 4, 30), datetime(2024, 1, 2)],
        ),
    ],
)
def test_values_keep_their_meaning(read, cells, expected):
    _, rows = read("id,value\n" + "".join(f'x,"{cell}"\n' for cell in cells))
    assert [value for _, value in rows] == expected


def test_a_named_index_is_a_column():
    frame = pd.DataFrame({"town": ["Rome", "Rome"], "n": [1, 2]})
    assert load(frame.groupby("town").sum()) == (["town", "n"], [("Rome", 3)])
    assert load(frame.set_index("town", drop=False))[0] == ["town", "n"]
    with pytest.raises(UsageError, match="a path or a DataFrame, not list"):
        load([1, 2])


def test_a_late_value_still_decides_the_type(read):
    _, rows = read("n,code\n" + "".join(f"{n},{n}\n" for n in range(50_000)) + "0.5,007\n")
    assert rows[:2] + rows[-1:] == [(0, "0"), (1, "1"), (Decimal("0.5"), "007")]


@pytest.mark.parametrize(
    ("content", "complaint", "flag", "first_row"),
    [
        (
            "a,b\nx,01/02/2024\n",
            "'01/02/2024' in column 'b'",
            "date_order=dmy",
            ("x", date(2024, 2, 1)),
        ),
        ("a;b\nx;1.234\n", "'1.234' in column 'b'", "decimal=,", ("x", 1234)),
        ('a,b\nx,"1,234"\n', "'1,234' in column 'b'", "decimal=.", ("x", 1234)),
        ("a,b\nNA,1\nUS,NA\n", "'NA' in column 'a'", "text=A", ("NA", 1)),
        ("a,b\nx,1\nTotal,1\n", "count twice", "footer_rows=1", ("x", 1)),
        ("a,b\nx,1\nSource: us\n", "line 3 has 1 cells", "footer_rows=1", ("x", 1)),
        ("a,b\n,kg\nx,1\ny,2\n", "line 2 looks like units", "skip_rows=1", ("x", 1)),
        ("P,Q,\na,b,c\nx,1,u\ny,2,v\n", "a second header", "header_line=2", ("x", 1, "u")),
        ("x,1\ny,2\n", "line 1 looks like data", "header_line=0", ("x", 1)),
        ("a,b\nМосква,1\n".encode("cp1251"), "neither UTF-8", "encoding=cp1251", ("Москва", 1)),
    ],
)
def test_an_ambiguity_is_named_and_an_option_settles_it(read, content, complaint, flag, first_row):
    with pytest.raises(UsageError, match=complaint) as refusal:
        read(content)
    assert flag.partition("=")[0] in refusal.value.hint
    assert read(content, flag)[1][0] == first_row


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "is empty"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells"),
        ("a,b\nx,y,z\nu,v\n", "line 2 has 3 cells"),
        ("a,b\n" + "1,2\n" * 300 + '3,"open\n4,5\n', "line 302"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        (b"PK\x03\x04 broken", "not a readable spreadsheet"),
        (b"PAR1 broken", "table.csv"),
        ('{"a": 1}\n{"a": \n', "JSON"),
    ],
)
def test_a_broken_file_is_refused(read, content, complaint):
    with pytest.raises(UsageError, match=complaint):
        read(content)


@pytest.mark.parametrize(
    ("content", "table"),
    [
        ("price\n1,5\n2,25\n", (["price"], [(Decimal("1.5"),), (Decimal("2.25"),)])),
        ("Our members\n\nemail\na@b.example\n", (["email"], [("a@b.example",)])),
        (",a,A\n0,x,y\n", (["column1", "a", "A_2"], [(0, "x", "y")])),
        ("land,2023,2024\nx,1,2\n", (["land", "2023", "2024"], [("x", 1, 2)])),
        ("first name,town\n\nAnn,Rome\n", (["first name", "town"], [("Ann", "Rome")])),
        ("# Exported: today\n# By: us\nname\nAnn\n", (["name"], [("Ann",)])),
        ("a,b\n", (["a", "b"], [])),
    ],
)
def test_the_header_is_found(read, content, table):
    assert read(content) == table


def test_text_keeps_the_spelling_and_uses_expected_names(read):
    table = read("From,us\nKey,n\n a ,1.50\nNA,\n", loader=load_text, expected=["KEY"])
    assert table == (["Key", "n"], [("a", "1.50"), ("NA", None)])


def test_a_decompression_bomb_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "_ALWAYS_ALLOWED_BYTES", 1 << 20)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a" * (8 << 20)))
    with pytest.raises(UsageError, match="200 times"):
        load(tmp_path / "t.csv.gz")


@pytest.mark.parametrize(("suffix", "packer"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_download_cut_short_gives_no_part_of_the_table(tmp_path, suffix, packer):
    path = tmp_path / f"t.csv.{suffix}"
    path.write_bytes(whole := packer.compress(CLEAN.encode()))
    assert load(path) == (NAMES, ROWS)
    path.write_bytes(whole[:-4])
    with pytest.raises(UsageError, match="cannot be unpacked"):
        load(path)


@pytest.mark.parametrize("names", [[], ["a.csv", "b.csv"]])
def test_a_zip_must_hold_one_file(tmp_path, names):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    with pytest.raises(UsageError, match=f"holds {len(names)} files"):
        load(tmp_path / "t.zip")


@pytest.mark.parametrize("flag", ["decimal", "decimal=;", "colour=red", "header_line=-1"])
def test_a_bad_option_is_refused(flag):
    with pytest.raises(UsageError):
        ReadOptions.from_flags([flag])


def test_tables_are_named_after_their_files():
    files = ["a/flights.csv.zip", "My sales-2024.xlsx", "2024.tsv"]
    assert list(map(table_name, files)) == ["flights", "My_sales_2024", "_2024"]
