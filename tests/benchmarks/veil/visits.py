"""The pages of one visit to each real site."""

import shutil

from tests.veil.real_sites import installed

MODULES = ("collections", "json", "csv", "heapq", "enum")
VISITS = {
    "python-docs": [f"/library/{name}.html" for name in MODULES],
    "mkdocs-material": ["/", "/repairs/", "/deposits/"],
    "docusaurus": ["/", "/about/", "/repairs/"],
    "next": ["/", "/about/"],
    "sveltekit": ["/", "/about.html"],
    "astro": ["/", "/about/"],
    "hugo": ["/", "/about/"],
    "react-router": ["/"],
    "vue": ["/"],
    "lit": ["/"],
    "reveal": ["/index.html", "/demo.html"],
    "leaflet": ["/"],
    "three": ["/"],
    "todomvc": ["/"],
}


def folder_of(name, scratch):
    """Of Python's manual, only the pages of the visit are kept."""
    if name != "python-docs":
        return installed(name)
    whole, folder = installed(name), scratch / name
    shutil.copytree(whole / "_static", folder / "_static", ignore_dangling_symlinks=True)
    (folder / "library").mkdir()
    for path in VISITS[name]:
        shutil.copy(whole / path[1:], folder / "library")
    return folder
