"""Files that lie in a site's folder, but are not meant for its visitors."""

import re
from collections.abc import Iterable
from urllib.parse import quote

_KEY_MARKER = re.compile(rb"-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY[A-Z ]{0,10}-*")
# With the start of its body, which a source map or a search index that names the marker lacks.
_PRIVATE_KEY = re.compile(
    _KEY_MARKER.pattern + rb"(?:\s|\\[rn]|[\w-]{1,40}: [^\n]{0,200}\n){0,40}+[A-Za-z0-9+/]{16}"
)
# With whatever an editor or a backup has added to the name.
_PROGRAM_NAME = re.compile(
    r"\.(php\d?|phtml|aspx?|jsp|cgi|inc)(?![a-z0-9])[^/]*$(?<!\.txt)", re.IGNORECASE
)
_PROGRAM_CODE = re.compile(rb"<\?(php|=|\s)|<%|\A#!", re.IGNORECASE)
_ENDINGS = r"\.(env|sql|db|sqlite3?|py|bak|old|orig|save|swp)\b"
_LEFTOVER = re.compile(rf"{_ENDINGS}(\.gz|\.zip|-wal|-shm|-journal)?$|[~#]$", re.IGNORECASE)
_MENTION = re.compile(_ENDINGS.encode(), re.IGNORECASE)
_LONGEST_NAME = 255


def holds_private_key(content: bytes, *, may_quote: bool) -> bool:
    return bool(_KEY_MARKER.match(content) or (not may_quote and _PRIVATE_KEY.search(content)))


def is_server_program(key: str, content: bytes) -> bool:
    """A host would run it and never show it, so it may hold passwords. A mirror has its output."""
    return bool(_PROGRAM_NAME.search(key) and _PROGRAM_CODE.search(content))


def may_be_left_over(key: str) -> bool:
    """Settings, a database, a backup or a Python program."""
    return bool(_LEFTOVER.search(key))


class Mentions:
    """The names of such files that a site's own texts hold. A script may build the address."""

    def __init__(self, texts: Iterable[bytes]) -> None:
        self._found = b"\n".join(
            text[max(0, each.start() - _LONGEST_NAME) : each.end() + len("-journal")]
            for text in texts
            for each in _MENTION.finditer(text)
        )

    def __contains__(self, key: str) -> bool:
        name = key.rpartition("/")[2]
        return any(each.encode() in self._found for each in (name, quote(name)))
