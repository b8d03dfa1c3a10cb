import re
import shutil
from pathlib import Path

from tests.support.manual import ROOT
from tests.support.report import write_report

HERE = Path(__file__).parent


def test_each_sample_that_the_page_names_exists():
    samples = re.findall(r"`([\w/]+/fixtures/[^`]+)`", (ROOT / "docs/formats.md").read_text())
    assert len(samples) > 30
    assert [sample for sample in samples if not (HERE / sample).exists()] == []


def test_benchmark_results_without_figures_still_make_a_report(tmp_path):
    shutil.copy(HERE / "core/fixtures/bench-results-1.json", tmp_path / "20261225T165609.json")
    assert "mage.sort.os_paging" in write_report(tmp_path).read_text()
