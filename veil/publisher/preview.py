"""A temporary blinding server that holds one site."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hushkit.common.host.children import Child, hushkit_command
from hushkit.veil.compiler.site import Site
from hushkit.veil.formats.keys import generate_key
from hushkit.veil.publisher.client import publish


@contextmanager
def preview(site: Site, *, listen: str = "127.0.0.1:0") -> Iterator[str]:
    """Serve `site` on loopback for the length of the block, and yield the shell's URL."""
    with tempfile.TemporaryDirectory(prefix="veil-preview-") as folder:
        key = Path(folder, "publisher.key")
        publisher = f"{site.name}={generate_key(key)}"
        flags = ["--state", f"{folder}/state", "--listen", listen, "--publisher", publisher]
        for origin in site._root.upstream.origins if site._root.upstream else []:
            flags += ["--allow-origin", f"{site.name}={origin}"]
        with Child(hushkit_command("veil", "serve", *flags), name="the blinding server") as server:
            url = server.wait_until_listening()
            publish(site, key=key, server=url)
            yield url
