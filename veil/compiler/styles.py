"""Compile CSS: placeholders for what it loads, and selectors that see the original addresses."""

import re
from collections.abc import Iterator
from typing import Any

import tinycss2
from tinycss2.serializer import serialize_string_value

from hushkit.veil.compiler.references import References, is_local
from hushkit.veil.formats.root import CSS

NOWHERE = "about:invalid"
_WORTH_PARSING = re.compile(r"url\(|image-set\(|@import|:target|\[|\\", re.IGNORECASE)
_SHADOWED = {"href", "src", "srcset", "poster", "action"}
_BLOCKS = {"{} block": "{}", "[] block": "[]", "() block": "()"}

Token = Any


def compile_css(text: str, references: References) -> str:
    if not _WORTH_PARSING.search(text):
        return text
    return _rewrite(tinycss2.parse_component_value_list(text), references, "")


def _rewrite(tokens: list[Token], references: References, inside: str) -> str:
    pieces: list[str] = []
    for statement in _statements(tokens):
        first = next((t for t in statement if t.type not in ("whitespace", "comment")), None)
        rule = first.lower_value if first is not None and first.type == "at-keyword" else ""
        unused = _older_fonts(statement) if inside == "font-face" else []
        for before, token in zip([None, *statement], statement, strict=False):
            address = _address(token, rule == "import" or inside.endswith("image-set"))
            if any(token is font for font in unused):
                pieces.append(f'url("{NOWHERE}")')
            elif address is not None and rule not in ("namespace", "supports"):
                pieces.append(_url(address, references, CSS if rule == "import" else None))
            elif token.type == "ident" and token.lower_value == "target" and before == ":":
                pieces.append("is([data-veil-target])" if _is_rule(statement, inside) else "target")
            else:
                pieces.append(_other(token, references, rule, _is_rule(statement, inside)))
    return "".join(pieces)


def _statements(tokens: list[Token]) -> Iterator[list[Token]]:
    start = 0
    for index, token in enumerate(tokens):
        if token.type == "{} block" or token == ";":
            yield tokens[start : index + 1]
            start = index + 1
    yield tokens[start:]


def _is_rule(statement: list[Token], inside: str) -> bool:
    return inside == "selector" or statement[-1].type == "{} block"


def _address(token: Token, strings_count: bool) -> str | None:
    if token.type == "url" or (token.type == "string" and strings_count):
        return str(token.value)
    if token.type == "function" and token.lower_name == "url":
        return next((str(part.value) for part in token.arguments if part.type == "string"), None)
    return None


def _url(address: str, references: References, expected_type: str | None) -> str:
    if is_local(address):
        return f'url("{serialize_string_value(address)}")'
    return f'url("{references.embed(address, expected_type) or NOWHERE}")'


def _older_fonts(statement: list[Token]) -> list[Token]:
    """Formats that no browser would fetch. Veil delivers all that a style sheet names."""
    fonts = [(token, _address(token, False) or "") for token in statement]
    endings = [(t, re.split(r"[?#]", a)[0].rpartition(".")[2].lower()) for t, a in fonts if a]
    superseded = {"eot", "svg"}
    if any(ending == "woff2" for _, ending in endings):
        superseded |= {"woff", "ttf", "otf"}
    return [token for token, ending in endings if ending in superseded]


def _other(token: Token, references: References, rule: str, in_selector: bool) -> str:
    if token.type == "function":
        inside = "selector" if in_selector else token.lower_name
        name = tinycss2.serialize_identifier(token.name)
        return f"{name}({_rewrite(token.arguments, references, inside)})"
    if token.type == "[] block" and in_selector:
        test = str(tinycss2.serialize(token.content)).strip()
        attribute = re.match(r"[\w-]*", test.lower())
        if attribute and attribute[0] in _SHADOWED:
            return f":is([{test}],[data-veil-{test}])"
    if token.type in _BLOCKS:
        opening, closing = _BLOCKS[token.type][0], _BLOCKS[token.type][1]
        inside = "selector" if in_selector and opening == "(" else rule
        return opening + _rewrite(token.content, references, inside) + closing
    if token.type == "error" and token.kind.startswith("eof"):
        return ""
    return str(token.serialize())
