"""The parts of the browser's code that only some sites need.

Each travels inside a page's padding, so it costs no round trip, and no other visitor pays for it.
"""

from collections.abc import Iterable, Iterator
from functools import cache

from hushkit.veil.browser.documents import extension_code
from hushkit.veil.formats.blinding import deflate
from hushkit.veil.formats.root import PLAYLIST, Options, object_hash
from hushkit.veil.formats.visits import Resource
from hushkit.veil.server.pools import Variant


def needed(options: Options, resources: Iterable[Resource], *, is_page: bool) -> Iterator[str]:
    if options.live and options.live.mode == "remote":
        yield "remote"
        return
    if options.live:
        yield "forwarding"
    if is_page and options.databases:
        yield "databases"
    if is_page and options.quirks:
        yield "quirks"
    if any(resource.type == PLAYLIST for resource in resources):
        yield "streams"


@cache
def packed(name: str, language: str) -> Variant:
    content = deflate(extension_code(name, language).encode())
    return Variant(object_hash(content), content, deflated=True)
