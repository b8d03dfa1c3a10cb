from bs4 import BeautifulSoup

from tests.support.notebooks import execute_notebook, shown


def test_the_notebook_runs_and_shows_tables(tmp_path):
    outputs = execute_notebook("splinter", tmp_path)
    printed, page = (
        shown(outputs, "text/plain"),
        BeautifulSoup(shown(outputs, "text/html"), "html.parser"),
    )
    for line in ["The same as pandas: True", "Rows: [5, 0, 0]", "Kinds of traffic: 1", "PUBLIC("]:
        assert line in printed
    listing, cheapest, traffic, *_ = page.select("table")
    assert [cell.text for cell in listing.select("td")][-2:] == ["price", "DOUBLE"]
    prices = [float(cell.text) for cell in cheapest.select("td:last-child")]
    assert len(prices) == 5
    assert prices == sorted(prices)
    assert len(traffic.select("tbody tr")) == 2
    assert "Between secrets: month" in page.pre.text
    assert "JFK" not in page.pre.text
    assert "7 more results" in page.text
