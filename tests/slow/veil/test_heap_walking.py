"""The kernel's referenced bits show that marked memory is touched, and other memory is not."""

import pytest

from tests.veil.browsing import BROWSERS
from tests.veil.heap import MEBIBYTES, page_with_a_secret, referenced_mebibytes


@pytest.mark.parametrize("browser", BROWSERS)
def test_marked_memory_stays_warm_and_unmarked_does_not(browser, tmp_path):
    with page_with_a_secret(browser, tmp_path) as (mark, renderer):
        unmarked = referenced_mebibytes(renderer, 7)
        mark()
        marked = referenced_mebibytes(renderer, 7)
    print(
        f"\n{browser}: of {MEBIBYTES} MiB, {unmarked:.0f} referenced unmarked, {marked:.0f} marked"
    )
    assert unmarked < 0.15 * MEBIBYTES and marked > 0.95 * MEBIBYTES
