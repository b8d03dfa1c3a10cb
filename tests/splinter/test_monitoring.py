"""What a provider's log and metrics tell whoever reads them."""

import urllib.request
from collections import Counter
from contextlib import suppress

import pytest
from prometheus_client.parser import text_string_to_metric_families

from hushkit import splinter
from hushkit.splinter.client.errors import TooManyRowsError
from tests.support.commands import hushkit_service

TOKEN = "sesame"


def metrics(url):
    request = urllib.request.Request(f"{url}/metrics", None, {"Authorization": f"Bearer {TOKEN}"})
    with urllib.request.urlopen(request) as response:
        return response.read().decode()


def counts(url):
    """Splinter's own metrics, but for times."""
    return Counter(
        {
            (sample.name, *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(metrics(url))
            for sample in family.samples
            if sample.name.startswith("splinter_")
            and not sample.name.endswith(("_created", "_bucket", "_sum"))
        }
    )


def test_logs_and_metrics_hold_no_secret(tables, providers, tmp_path):
    """The controls: the search finds the table's name, and the counts give paging away."""

    def connect(token=TOKEN, **options):
        return splinter.connect([url, providers[0].url], tokens=[token] * 2, **options)

    def counted(value, **options):
        before = counts(url)
        with connect(max_rows=100, **options) as db, suppress(TooManyRowsError):
            db.execute("SELECT id FROM shops WHERE name < ?", [value])
        return counts(url) - before

    (tokens := tmp_path / "tokens").write_text(TOKEN)
    flags = ["--table", f"shops={tables['shops']}", "--token-file", tokens, "--listen=127.0.0.1:0"]
    with hushkit_service("splinter", "serve", *flags) as (child, url):
        counted("which builds the derived table")
        assert counted("shop 0005") == counted("shop 5000") == counted("Atlantis")
        few, same, many = (counted(f"shop {n:04}", paging=True) for n in (5, 5, 5000))
        assert few == same != many
        # A provider does receive a wrong token, a public value, and one that it cannot use.
        with pytest.raises(splinter.OperationalError, match="token"):
            connect("barley")
        with connect() as db:
            db.execute("SELECT count(*) FROM shops WHERE PUBLIC(city = 'Lemuria')")
            with pytest.raises(splinter.Error, match="refused"):
                db.execute("SELECT count(*) FROM shops WHERE PUBLIC((name || 'Thule')::INT = 1)")
        shown = metrics(url)
    words = ["shops", "shop 0", "Atlantis", TOKEN, "barley", "Lemuria", "Thule"]
    for text in (child.log, shown):
        assert [word for word in words if word in text] == ["shops"]
