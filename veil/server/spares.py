"""Spares: files that a visitor is likely to want next, sent in place of a page's padding.

They cost no bytes, and each that is used saves a round trip and a response whose size would show.
The choice depends only on the site and on what she holds, never on what other visitors have read.
"""

import html
import re
from contextlib import suppress
from itertools import islice
from urllib.parse import urljoin

from hushkit.veil.formats.root import CSS, HTML, OPEN, SCRIPT, Root, url_of

MOST_SPARES = 32
_MOST_LINKS = 64
# The compiler has written every value in double quotes.
_LINK = re.compile(b'href="(?!%b)([^"#]{1,500})["#]' % OPEN.encode())


def linked_urls(page: bytes, url: str, name: str) -> list[str]:
    """The site's own addresses among the first links of a compiled page."""
    found = dict.fromkeys(_LINK.findall(page))
    urls = []
    for written in islice(found, _MOST_LINKS):
        with suppress(ValueError):
            urls.append(urljoin(url, html.unescape(written.decode())))
    return [url for url in dict.fromkeys(urls) if url.startswith(f"https://{name}/")]


def lazy_urls(root: Root) -> list[str]:
    """The smallest scripts and styles that come with no page, so that scripts must ask for them."""
    pages = (entry for entry in root.entries.values() if entry.type == HTML)
    needed = {url.partition("?")[0] for page in pages for url in page.needs}
    files = sorted(
        (root.objects[entry.hash], url_of(key, root.name))
        for key, entry in root.entries.items()
        if entry.type in (SCRIPT, CSS)
    )
    return [url for _, url in files if url not in needed][:MOST_SPARES]
