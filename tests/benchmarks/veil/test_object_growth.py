"""How much larger a page's objects are once they are compiled and mutated."""

from collections import Counter

import pytest

from hushkit.veil.compiler.sources import Folder
from hushkit.veil.formats.root import CSS, HTML, SCRIPT, find, key_of
from hushkit.veil.mutation.process import MUTABLE_TYPES
from hushkit.veil.mutation.variants import make_variants
from hushkit.veil.server.catalog import PublishedSite
from tests.benchmarks.veil.pages import PAGES, SITES_DIFFER, prepared

REPEATS = 3
KINDS = {HTML: "HTML", CSS: "CSS", SCRIPT: "JavaScript"}


@pytest.mark.figure("veil-2-9")
def test_object_growth(bench, tmp_path):
    figure = bench.figure(
        "veil-2-9",
        "Growth of mutated objects",
        method="For all that is delivered with a page: the bytes of a variant over the bytes of "
        "the publisher's file, summed by kind, for three variants. Padding is not counted.",
        differs=f"{SITES_DIFFER} Images travel as bytes, not Base64, and scripts are not "
        "minified. Images that scripts ask for later, such as map tiles, are not counted.",
    )
    panel = figure.panel("site", "size after mutation, times the original")
    for name, path in PAGES.items():
        folder, site = prepared(name, tmp_path)
        files = Folder(folder)
        before, after = Counter(), [Counter() for _ in range(REPEATS)]
        published = PublishedSite(site._root)
        page = published.deliveries(f"https://{site.name}{path}", False)
        for resource in {each.id: each for each in page}.values():
            entry = published.by_hash[resource.id]
            if entry.type in MUTABLE_TYPES:
                kind = KINDS.get(entry.type, "images")
                key = find(key_of(resource.url, site.name), files.paths, {}).key
                before[kind] += len(files.read(key).content)
                variants = make_variants(site._objects[entry.hash], entry.type, REPEATS)
                for sizes, variant in zip(after, variants, strict=True):
                    sizes[kind] += len(variant)
        for kind, size in before.items():
            panel.add(kind, name, [sizes[kind] / size for sizes in after])
    panel.quote("images", "PNG", 10, source="§2.7.2")
    panel.quote("images", "JPEG", "under 2", source="§2.7.2")
    panel.quote("images", "Base64 alone", 1.33, source="§2.7.2")
