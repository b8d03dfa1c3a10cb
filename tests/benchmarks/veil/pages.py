"""The page of each real site that the benchmarks load."""

import shutil

from hushkit import veil
from tests.veil.real_sites import installed

PAGES = {
    "python-docs": "/library/collections.html",
    "mkdocs-material": "/index.html",
    "reveal": "/index.html",
    "leaflet": "/index.html",
    "three": "/index.html",
    "todomvc": "/index.html",
}
SITES_DIFFER = "The paper's six sites are not to be had; these are six real ones of other kinds."


def prepared(name, scratch):
    """A site's folder and its compiled form. Of Python's manual, only the one page is kept."""
    folder = installed(name)
    if name == "python-docs":
        whole, folder = folder, scratch / "python-docs"
        shutil.copytree(whole / "_static", folder / "_static", ignore_dangling_symlinks=True)
        (folder / "library").mkdir()
        shutil.copy(whole / PAGES[name][1:], folder / "library")
    return folder, veil.compile_site(folder, name=f"{name}.example")
