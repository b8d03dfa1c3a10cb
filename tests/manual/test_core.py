from tests.support.manual import Page


def test_the_page_on_the_core(tmp_path):
    with Page("docs/core.md", tmp_path) as page:
        printed = page.python("fss.interval(1000", "class Mine").stdout
    assert printed.count("points_per_second") == 2
