"""Decode a site's text as a browser would."""

import codecs
import re

import webencodings  # type: ignore[import-untyped]

from hushkit.veil.formats.root import CLOSE, CSS, HTML, OPEN

_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16le"),
    (codecs.BOM_UTF16_BE, "utf-16be"),
)
_DECLARATIONS = {
    HTML: re.compile(
        rb"<meta\s[^<>]*?charset\s*=\s*[\"']?\s*([\w:.-]+)|\A<\?xml[^>]*encoding=[\"']([\w:.-]+)",
        re.IGNORECASE,
    ),
    CSS: re.compile(rb'\A@charset "([\w:.-]+)";'),
}
# Browsers read these labels as the larger sets that Windows made of them.
_SUPERSETS = {"shift_jis": "cp932", "euc-kr": "cp949", "gbk": "gb18030", "big5": "big5hkscs"}


def decode(content: bytes, kind: str, charset: str | None, inherited: str) -> tuple[str, str]:
    """Return the text and its encoding.

    A byte-order mark counts first, then the server's `charset`, then the file's own declaration.
    Without any it is UTF-8 if it can be, and else `inherited` from the page that uses it.
    """
    for mark, label in _BOMS:
        if content.startswith(mark):
            return _read(content[len(mark) :], label), label
    label = _known(charset) or _declared(content, kind) or _undeclared(content, inherited)
    return _read(content, label), label


def _known(label: str | None) -> str | None:
    encoding = webencodings.lookup(label) if label else None
    return str(encoding.name) if encoding else None


def _declared(content: bytes, kind: str) -> str | None:
    if kind not in _DECLARATIONS:
        return None
    head = re.sub(rb"<!--.*?(?:-->|\Z)", b"", content[:65536], flags=re.DOTALL)
    for match in _DECLARATIONS[kind].finditer(head):
        if label := _known(match[match.lastindex or 1].decode()):
            # A declaration that could be read as ASCII is not in UTF-16.
            return "utf-8" if label.startswith("utf-16") else label
    return None


def _undeclared(content: bytes, inherited: str) -> str:
    try:
        content.decode()
    except UnicodeDecodeError:
        return inherited
    return "utf-8"


def _read(content: bytes, label: str) -> str:
    codec = _SUPERSETS.get(label)
    reader = codecs.lookup(codec) if codec else webencodings.lookup(label).codec_info
    text: str = reader.decode(content, "replace")[0]
    return text.replace(OPEN, "\ufffd").replace(CLOSE, "\ufffd")
