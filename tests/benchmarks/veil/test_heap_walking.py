"""Whether heap walking keeps secrets recently used, which is what keeps them out of swap."""

import pytest

from tests.veil.heap import MEBIBYTES, page_with_a_secret, referenced_mebibytes

SECONDS = 2.5


@pytest.mark.figure("veil-2-11")
def test_heap_walking(bench, tmp_path):
    figure = bench.figure(
        "veil-2-11",
        "Heap walking",
        method=f"A page in Chromium holds a {MEBIBYTES} MiB buffer. The kernel's referenced bits "
        f"are cleared, and counted {SECONDS} s later: three times before `markAsSensitive`, and "
        "three times after.",
        differs="The paper fills a virtual machine's swap and counts the tabs whose secrets reach "
        "it. No swap is used here: this is the signal by which the kernel chooses what to swap "
        "out, not swapping itself. The renderer's own memory is not measured.",
    )
    panel = figure.panel("buffer", "% of its pages referenced")
    with page_with_a_secret("chromium", tmp_path) as (mark, renderer):
        for label in ("unmarked", "marked"):
            shares = [100 * referenced_mebibytes(renderer, SECONDS) / MEBIBYTES for _ in range(3)]
            panel.add("Chromium", label, shares)
            mark()
    panel.quote(
        "keys", "unmarked", "swapped out from 35% of swap in use, all by 50%", source="§2.7.3"
    )
    panel.quote("keys", "marked", "none swapped out up to 75% of swap in use", source="§2.7.3")
