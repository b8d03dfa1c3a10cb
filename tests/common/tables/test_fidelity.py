"""No row vanishes, and no two different cells become one unless they are the same quantity."""

import csv
import hashlib
import io
import uuid
from datetime import date, datetime
from decimal import Decimal

import duckdb
import openpyxl
import pandas as pd
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from hushkit import UsageError
from hushkit.common.console.csv_output import write_csv
from hushkit.common.tables import ReadOptions, load_table, load_text
from tests.common.tables.reading import load

LISTS = {
    "mail": ["ann@example.org", "bob@example.org", "cy@example.net"],
    "SHA-1": [hashlib.sha1(bytes([n])).hexdigest().upper() for n in range(3)],
    "MD5 with counts": [f"{hashlib.md5(bytes([n])).hexdigest()}:{n}" for n in range(3)],
    "UUID": [str(uuid.uuid5(uuid.NAMESPACE_DNS, name)) for name in "abc"],
    "IPv4": ["10.100.200.250", "192.168.100.200", "172.160.200.100"],
    "IPv6": ["2001:db8::1", "2001:db8:0:1:1:1:1:1", "fe80::2"],
    "URL": ["https://example.org/a", "https://example.org/b"],
    "wallet": ["1A1zP1eP5QGefi2DMPTfTL5SLmv7DivfNa", "1BvBMSEYstWetqTFn5Au4m4GFg7xJaNVN2"],
    "telephone": ["+4930123456", "+15551234567"],
    "passwords": ["123456", "password", '"quoted', "qwerty", 'end"', "abc123"],
    "a single one": ["ann@example.org"],
}


def column(table, at=0):
    return [row[at] for row in table[1]]


@pytest.mark.parametrize("kind", LISTS)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_list_keeps_every_row_with_a_header_or_without(read, kind, end):
    values = LISTS[kind]
    assert read(end.join(values)) == (["column1"], [(value,) for value in values])
    assert read(end.join(["entry", *values])) == (["entry"], [(value,) for value in values])


def test_rows_with_an_identifier_are_data(read):
    rows = [
        ("ann@example.org", None, None),
        ("bob@example.org", "Bob", 3),
        ("c@example.org", "Cy", 4),
    ]
    text = "ann@example.org,,\nbob@example.org,Bob,3\nc@example.org,Cy,4\n"
    assert read(text) == (["column1", "column2", "column3"], rows)
    assert column(read("Our members\n\na@example.org,x\nb@example.org,y\n"), 1) == ["x", "y"]
    assert column(read("1990\n1985\n2001\n")) == [1990, 1985, 2001]


@pytest.mark.parametrize(
    "text",
    [
        "Ann,1990\nBob,1985\n",
        "12 High Street\n7 Mill Lane\n",
        "Hauptstraße 5\nAm Markt 12a\n",
        "CVE-2021-44228\nCVE-2014-0160\n",
        "example.org\nexample.net\n",
        "0,1\n1,0\n",
    ],
)
def test_a_first_line_that_may_be_data_is_asked_about(read, text):
    with pytest.raises(UsageError, match="line 1 looks like data"):
        read(text)
    assert len(read(text, "header_line=0")[1]) == 2


@pytest.mark.parametrize(
    "text",
    [
        "address1,address2\n12 High Street,Flat 4\n",
        "Sepal.Length,Species\n5.1,setosa\n",
        "sha256,Line 1\nabc,Hello\n",
        "land,2023,2024\nx,1500,2500\n",
        "0,1\n0.5,0.25\n",
        "Q1 2024,Q2 2024\n5,6\n",
        "2024\n5\n",
    ],
)
def test_names_with_digits_are_still_names(read, text):
    assert read(text)[0] == text.splitlines()[0].split(",")


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("v", ["1.10", "1.1", "2"]),
        ("v", ["20E3", "2E4"]),
        ("v", ["20E3", "17"]),
        ("v", ["250.0", "250.00", "250"]),
        ("v", ["10.100.200.250"]),
        ("v", ["1e999", "2e999"]),
        ("v", ["(1)", "(2)"]),
        ("version", ["1.10", "1.2"]),
        ("appVersion", ["10.11.12", "10.11.10"]),
        ("phone", ["912 345 678", "913 345 678"]),
        ("tax_code", ["+1", "+44"]),
        ("v", ["2024-01-01T00:00:00.0000000001", "2024-01-01T00:00:00.0000000002"]),
    ],
)
def test_codes_stay_as_written(read, separator, name, codes):
    text = f"k{separator}{name}\n" + "".join(f"x{separator}{code}\n" for code in codes)
    assert column(read(text), 1) == codes


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("v", ["1,200", "1200", "2.5"], ["1200", "1200", "2.5"]),
        ("v", ["$2.5", "$2.50"], ["2.5", "2.5"]),
        ("v", ["-1", "2.5", "2.50"], ["-1", "2.5", "2.5"]),
        ("unit_price", ["2.5", "2.50"], ["2.5", "2.5"]),
        ("user_id", ["12.0", "13.0"], ["12", "13"]),
        ("v", ["0.1234567890123456789", "0.1234567890123456788"], None),
        ("v", ["9007199254740993", "0.1234567891"], None),
    ],
)
def test_quantities_stay_numbers_with_every_digit(read, name, cells, values):
    text = f"k,{name}\n" + "".join(f'x,"{cell}"\n' for cell in cells)
    assert column(read(text), 1) == list(map(Decimal, values or cells))


def test_a_point_parts_thousands_only_where_the_file_shows_that_it_does(read):
    assert column(read("lat;rent\n60.169;3,5\n24.938;1.200,5\n")) == [
        Decimal("60.169"),
        Decimal("24.938"),
    ]
    assert column(read("n;rent\n60.169;1.200,5\n")) == [60169]
    for other in ("3,5", "10.100.200.250"):
        with pytest.raises(UsageError, match=r"'60\.169' in column 'n' is ambiguous"):
            read(f"n;other\n60.169;{other}\n")


def test_nanoseconds_and_infinite_times_are_kept(tmp_path):
    times = ["2024-01-01 00:00:00.000000001", "2024-01-01 00:00:00.000000002"]
    (tmp_path / "t.csv").write_text("\n".join(["at", *times]))
    with duckdb.connect() as database:
        database.execute(f"COPY (SELECT 'infinity'::TIMESTAMPTZ AS at) TO '{tmp_path}/t.parquet'")
        for name, source, expected in [("a", "t.csv", times), ("b", "t.parquet", ["infinity"])]:
            load_table(database, name, tmp_path / source)
            assert database.sql(f'SELECT "at"::VARCHAR FROM {name}').fetchall() == [
                (t,) for t in expected
            ]


@pytest.mark.parametrize("later", ['a 5" disk', 'five"', '"again'])
@pytest.mark.parametrize("gap", [0, 3, 500])
def test_a_stray_quote_swallows_no_rows(read, later, gap):
    titles = ['"Heroes, and others', *["plain, too"] * gap, later, "last"]
    rows = [(f"t{chr(97 + n % 26)}", title) for n, title in enumerate(titles)]
    assert read("k\ttitle\n" + "".join(f"{k}\t{title}\n" for k, title in rows))[1] == rows


def test_a_stray_quote_between_commas_is_asked_about(read):
    text = 'n,size\n1,"5 inch\n2,six"\n3,seven\n'
    with pytest.raises(UsageError, match="line 2 closes only in line 3"):
        read(text)
    assert column(read(text, "quote=none"), 1) == ['"5 inch', 'six"', "seven"]
    assert column(read(text, 'quote="'), 1) == ["5 inch\n2,six", "seven"]


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("value", ["one\r\ntwo", "one\ntwo", "12 High St\nLondon, UK", 'a "b"\rc'])
def test_line_ends_inside_quotes_are_kept(read, separator, value):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("n", "note"), (1, value), (2, "x")])
    assert read(text.getvalue())[1] == [(1, value), (2, "x")]


AWKWARD = [
    "+4930123456",
    "=1+1",
    "'=1+1",
    "'=a,b",
    "@x",
    "-x",
    "'tis",
    "NA",
    "",
    " a ",
    "a;b",
    '="7"',
]


@settings(max_examples=60)
@given(st.lists(st.none() | st.sampled_from(AWKWARD) | st.text("ab=+-@' é"), max_size=6))
def test_our_own_csv_reads_back_as_it_was(tmp_path_factory, values):
    rows = list(enumerate(["word", *values]))
    path = tmp_path_factory.getbasetemp() / "own.csv"
    with path.open("w", newline="") as stream:
        write_csv(stream, ["n", "text"], rows)
    assert load(path) == (["n", "text"], rows)


def test_quotes_keep_nothing_in_a_file_that_quotes_everything(read):
    assert read('a,b\n"x","1"\n"","NA"\n" y ","2"\n')[1] == [("x", 1), (None, None), ("y", 2)]
    assert column(read("a\n'=1\n=1\nword\n")) == ["'=1", "=1", "word"]
    assert column(read('a\n1\n""\n2\n')) == [1, None, 2]


def test_a_columns_type_can_be_stated(read):
    text = "a,b,c,d,e,f\n007,1.10,yes,2024-01-15,5,\n8,1.1,no,2024-01-16,6,\n"
    types = ["a:int", "B:decimal", "c:boolean", "d:timestamp", "e:VARCHAR", "f:date"]
    first = (7, Decimal("1.1"), True, datetime(2024, 1, 15), "5", None)
    assert read(text, *(f"type={each}" for each in types))[1][0] == first
    for wrong, value in [("b:integer", "1.1"), ("c:double", "(yes|no)"), ("e:date", "[56]")]:
        with pytest.raises(UsageError, match=f"'{value}0?' in column"):
            read(text, f"type={wrong}")
    options = ReadOptions.from_mapping(
        {"type": {"a:b": "date"}, "quote": "", "missing": ["x", "y"]}
    )
    assert ReadOptions.from_flags(options.as_flags()) == options


def test_another_quote_and_comment_lines_can_be_stated(read):
    text = "# made by, hand\na,b\n'x,y',1\n# it's a remark\n'#\n# kept',2\n"
    assert read(text, "quote='", "comment=#") == (["a", "b"], [("x,y", 1), ("#\n# kept", 2)])


def test_several_files_are_one_table(tmp_path):
    (tmp_path / "1.csv").write_text("day,zip\n01/02/2024,12345\n")
    (tmp_path / "2.csv").write_text("ZIP;day\n01234;13/02/2024\n")
    table = (["day", "zip"], [(date(2024, 2, 1), "12345"), (date(2024, 2, 13), "01234")])
    assert load(tmp_path / "*.csv") == load([tmp_path / "1.csv", tmp_path / "2.csv"]) == table
    (tmp_path / "3.csv").write_text("day,town\n01/02/2024,Rome\n")
    with pytest.raises(UsageError, match=r"3\.csv: its columns are not those"):
        load(tmp_path / "*.csv")
    with pytest.raises(UsageError, match="twice"):
        load([tmp_path / "1.csv", tmp_path / "[12].csv"])
    for name, query in [("a", "1 x, 'p' y"), ("b", "'q' y, 2 x"), ("c", "0.5 x, 'r' y")]:
        duckdb.sql(f"COPY (SELECT {query}) TO '{tmp_path}/{name}.parquet'")
    assert load(tmp_path / "[ab].parquet")[1] == [(1, "p"), (2, "q")]
    with pytest.raises(UsageError, match="INTEGER in the first file"):
        load(tmp_path / "*.parquet")


FORMATTED = [
    ("00000", 1234, "01234"),
    ("00000", 90210, "90210"),
    ("000\\-00\\-0000", 12345678, "012-34-5678"),
    ("[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", 5551234567, "(555) 123-4567"),
    ('"INV-"0000', 42, "INV-0042"),
    ("#,##0.00", 1234.5, Decimal("1234.5")),
    ('0 "kg"', 7, 7),
    ("0.000", 1.234, Decimal("1.234")),
    ("dd/mm/yyyy", 45306, date(2024, 1, 15)),
]


@pytest.mark.parametrize("suffix", ["xlsx", "xls"])
def test_number_formats_decide_how_a_code_or_date_reads(tmp_path, suffix):
    new, old = openpyxl.Workbook(), xlwt.Workbook()
    sheet = old.add_sheet("data")
    for at, (form, value, _) in enumerate(FORMATTED, 1):
        new.active.cell(3, at + 1, chr(96 + at))
        new.active.cell(4, at + 1, value).number_format = form
        sheet.write(2, at, chr(96 + at))
        sheet.write(3, at, value, xlwt.easyxf(num_format_str=form))
    (new if suffix == "xlsx" else old).save(tmp_path / f"t.{suffix}")
    expected = tuple(shown for *_, shown in FORMATTED)
    assert load(tmp_path / f"t.{suffix}", "decimal=,")[1] == [expected]


def test_text_and_typed_readings_have_the_same_rows(read):
    frame = pd.DataFrame({"a": ["x", None], "b": [1.5, 2.0]})
    assert read(frame.to_csv(), loader=load_text)[1] == [("0", "x", "1.5"), ("1", None, "2.0")]


@pytest.mark.parametrize("stray", ["about 12", "１２", "on request"])
def test_a_stray_word_does_not_turn_prices_into_text(read, stray):
    text = f"item;price\na;9\nb;{stray}\nc;1.000,50\n"
    with pytest.raises(UsageError, match=f"'{stray}' in column 'price' is no number"):
        read(text)
    assert column(read(text, f"missing={stray}"), 1) == [9, None, Decimal("1000.5")]
    assert column(read(text, "text=price"), 1) == ["9", stray, "1.000,50"]
    assert column(read(text.replace("price", "house")), 1) == ["9", stray, "1.000,50"]


def test_a_formula_that_failed_is_no_value(read):
    assert column(read("item,share\na,9\nb,#DIV/0!\nc,10\nd,#REF!\n"), 1) == [9, None, 10, None]


def test_nobody_is_born_in_the_future(read):
    text = "date_of_birth,due\n15-Jan-67,15-Jan-67\n15-Jan-05,15-Jan-05\n15-Jan-2067,15-Jan-99\n"
    years = [(1967, 2067), (2005, 2005), (2067, 1999)]
    assert read(text)[1] == [tuple(date(year, 1, 15) for year in row) for row in years]


@pytest.mark.parametrize("mark", "-/.")
def test_a_year_of_two_digits_that_may_come_first_is_asked_about(read, mark):
    days = [date(2024, 1, 15), date(2024, 2, 20), date(2023, 12, 1)]

    def text(spelling):
        return "n,day\n" + "".join(f"1,{day:{spelling.replace('-', mark)}}\n" for day in days)

    with pytest.raises(UsageError, match="is the year first or last"):
        read(text("%y-%m-%d"))
    assert column(read(text("%y-%m-%d"), "date_order=ymd"), 1) == days
    assert column(read(text("%d-%m-%y")), 1) == days


@pytest.mark.parametrize("notes", [["Source: the census,"], ["Notes:,", "Figures are rounded,"]])
def test_a_total_above_a_footnote_does_not_count_twice(read, notes):
    text = "\n".join(["city,sales", "a,10", "b,20", "Total,30", *notes]) + "\n"
    with pytest.raises(UsageError, match=f"(?s)count twice.*footer_rows={len(notes) + 1} "):
        read(text)
    assert read(text, f"footer_rows={len(notes) + 1}")[1] == [("a", 10), ("b", 20)]


def test_a_weight_at_birth_is_a_quantity(read):
    assert column(read("name,weight_at_birth\nAnn,3.1\nBob,3.10\n"), 1) == 2 * [Decimal("3.1")]


def test_a_header_with_unnamed_columns_is_not_skipped_as_a_title(read):
    text = "name,note,,\nAnn,late,Paris,red\nBob,early,Rome,blue\nCy,ok,Oslo,green\n"
    with pytest.raises(UsageError, match="line 1 is either a title, or a header"):
        read(text)
    assert column(read(text, "header_line=1")) == ["Ann", "Bob", "Cy"]
    assert column(read("Staff,by town,,\nname,note,town,age\nAnn,late,Paris,31\n")) == ["Ann"]
