"""A report's subtotals never count twice, and data that is only named so stays."""

import csv
import io

import openpyxl
import pytest

from hushkit import UsageError
from tests.common.tables.test_streaming import streamed

SALES = [("East", "pears", 1000), ("East", "plums", 250), ("West", "pears", 7)]


def report(east, west, mark=","):
    rows = [("region", "product", "sales"), *SALES[:2], (*east, 1250), SALES[2], (*west, 7)]
    text = io.StringIO()
    csv.writer(text, delimiter=mark).writerows([*rows, ("Grand Total", "", 1257)])
    return text.getvalue()


REPORTS = {
    "Excel's": report(("East Total", ""), ("West Total", "")),
    "a German Excel's": report(("East Ergebnis", ""), ("West Ergebnis", ""), ";"),
    "LibreOffice's": report(("East Sum", ""), ("West Sum", "")),
    "label first": report(("Total for East", ""), ("Total: West", "")),
    "typed": report(("", "Sub-total:"), ("", "Sub-total:")),
    "beside its group": report(("East", "Subtotal"), ("West", "Subtotal")),
    "named otherwise": report(("Q1 total", ""), ("Total abroad", "")),
    "plain": report(("TOTAL", ""), ("TOTAL", "")),
}


@pytest.mark.parametrize("form", REPORTS)
def test_subtotals_are_refused_until_dropped_or_kept(read, capsys, form):
    # Dropping the grand total alone would leave every sum doubled.
    for flags in [], ["footer_rows=1"]:
        with pytest.raises(UsageError, match=r"(?s)subtotal.*totals=drop"):
            read(REPORTS[form], *flags)
    assert read(REPORTS[form], "totals=drop")[1] == SALES
    assert "3 in all" in capsys.readouterr().err
    assert len(read(REPORTS[form], "totals=keep")[1]) == 6


def test_a_pivot_table_names_each_group_once(read):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in [
        ("region", "product", "sales"),
        ("East", "pears", 0.1),
        (None, "plums", 0.2),
        ("East Total", None, 0.1 + 0.2),
        ("West", "pears", 7),
    ]:
        book.active.append(row)
    book.save(saved)
    with pytest.raises(UsageError, match="'East Total' is a subtotal"):
        read(saved.getvalue())


def test_a_last_total_with_a_longer_name_is_found_too(read):
    with pytest.raises(UsageError, match="'Total costs' is a subtotal"):
        read("item,cost\nrent,900\nfood,300\nTotal costs,1200\n")


def test_a_stream_treats_them_alike(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("item;price\na;1.000,50 €\nb;2,00 €\nZwischensumme;1.002,50 €\nc;3,00 €\n")
    with pytest.raises(UsageError, match="subtotal"):
        streamed(path, "text")
    assert streamed(path, "text", ["item"], "totals=drop") == [("a",), ("b",), ("c",)]


@pytest.mark.parametrize(
    "text",
    [
        "brand,price\nOral,2\nColgate,3\nColgate Total,4\nAim,1\n",
        "brand,price\nColgate,3\nColgate Total,3\nAim,1\n",
        "firm,stations\nShell,20\nEsso,30\nTotal,40\nAral,50\n",
        "id,film,genre\n1,Alien,horror\n2,Heat,crime\n3,Total Recall,action\n4,Up,family\n",
        "year,sex,people\n2020,Male,1\n2020,Female,2\n2020,Total,3\n2021,Male,2\n",
    ],
)
def test_data_that_is_named_like_a_total_stays(read, text):
    assert len(read(text)[1]) == text.count("\n") - 1
