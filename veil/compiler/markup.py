"""Compile HTML.

Each address moves to a `data-veil-` attribute, where the page's runtime shows it to scripts. The
real attribute gets a placeholder if the resource is delivered with the page, and is otherwise
left for the runtime to fill. `browser/page/attributes.js` holds the same table for tags that are
made at run time.
"""

import json
import re
from collections.abc import Iterator
from urllib.parse import unquote

from selectolax.lexbor import LexborHTMLParser, LexborNode

from hushkit.veil.compiler import report
from hushkit.veil.compiler.nesting import check_depth
from hushkit.veil.compiler.references import References, is_local, scheme_of
from hushkit.veil.compiler.scripts import compile_script
from hushkit.veil.compiler.source_order import in_source_order, is_misnested, numbered
from hushkit.veil.compiler.styles import compile_css
from hushkit.veil.formats.javascript import is_script_type
from hushkit.veil.formats.root import CLOSE, CSS, OPEN, SCRIPT

_DELIVERED = {
    "img": ("src",),
    "input": ("src",),
    "video": ("poster",),
    "image": ("href", "xlink:href"),
    "feimage": ("href", "xlink:href"),
    **dict.fromkeys(("body", "table", "tr", "td", "th"), ("background",)),
}
_ON_DEMAND = {
    **dict.fromkeys(("audio", "video", "source", "track", "embed"), ("src",)),
    "object": ("data",),
    "use": ("href", "xlink:href"),
}
# These reach the browser's files or the network although nothing is fetched from them.
_HIDDEN = {
    **dict.fromkeys(("button", "input"), ("formaction",)),
    "a": ("ping",),
    "area": ("ping",),
    "form": ("action",),
    "html": ("manifest",),
    "iframe": ("src", "srcdoc", "name"),
    "frame": ("src", "name"),
    "object": ("name",),
    "embed": ("name",),
    "link": ("imagesrcset",),
}
_CONTROLS = {"form", "input", "select", "textarea", "button", "output"}
_TAGS = {*_DELIVERED, *_ON_DEMAND, *_HIDDEN, *_CONTROLS, "feImage"} | {
    *("script", "style", "meta", "pre", "listing")
}
_LAZY_SOURCES = ("data-src", "data-href", "data-background", "ng-src")
_ANYWHERE = ("style", *_LAZY_SOURCES)
_HANDLER = re.compile(r"""[\s"'/]([oO][nN][a-zA-Z]+)\s*=""")
_CANDIDATE = re.compile(r"([^\s,]\S*?)(?:,+(?=\s|$)|(?=\s|$)((?:\([^)]*\)|[^,])*))")
_DOCTYPE = re.compile(r"(?:\s|<!--.*?-->|<\?[^>]*>)*+(<!doctype[^<>]*>)", re.I | re.DOTALL)
_STANDARD_DOCTYPE = re.compile(r"<!doctype\s+html(?![^>]*(?:transitional|frameset|3\.2))", re.I)


def compile_html(text: str, references: References) -> str:
    check_depth(text)
    tree = LexborHTMLParser(text, scripting=True)
    misnested = "data-veil-tag" not in text and is_misnested(
        tree, _with_own_doctype(tree.html or "", text)
    )
    if misnested:
        tree = LexborHTMLParser(numbered(text), scripting=True)
    assert tree.root is not None and tree.head is not None
    if "<html" in text[:4096].lower() and not _STANDARD_DOCTYPE.search(text[:4096]):
        reason = "without <!DOCTYPE html>, spacing may differ in Chromium"
        references.report(report.NOTE, "", reason, line=1)
    if not text.strip():
        references.report(report.NOTE, "", "the page is empty", line=1)
    base = _take_base(tree, references)
    for node in _elements(tree.root, text):
        _compile_element(node, references)
    if not references.policy.allows_handler(""):
        base.attrs["data-veil-strict"] = ""
    if tree.head.first_child is None:
        tree.head.insert_child(base)
    else:
        tree.head.first_child.insert_before(base)
    if misnested:
        ordered = in_source_order(text, tree, base)
        if _structure(LexborHTMLParser(ordered, scripting=True)) == _structure(tree):
            return ordered
        # A number may also have landed in text that looked like a tag.
        return re.sub(
            r' data-veil-tag=(?:"|&quot;)\d+(?:"|&quot;) ',
            "",
            _with_own_doctype(tree.html or "", text),
        )
    return _with_own_doctype(tree.html or "", text)


def _structure(tree: LexborHTMLParser) -> str:
    """Newlines at the start of `<pre>` are written differently on the two ways."""
    return (tree.html or "").replace("\n", "")


def _with_own_doctype(compiled: str, text: str) -> str:
    """Lexbor writes any doctype as the modern one, which would end an old page's quirks."""
    written, own = _DOCTYPE.match(compiled), _DOCTYPE.match(text)
    return (
        compiled[: written.start(1)] + own[1] + compiled[written.end() :]
        if written and own
        else compiled
    )


def _take_base(tree: LexborHTMLParser, references: References) -> LexborNode:
    """Make the one `<base>` that the runtime points nowhere, in place of the page's own."""
    base = tree.create_node("base")
    for own in reversed(tree.css("base")):
        for name, value in own.attributes.items():
            base.attrs["data-veil-href" if name == "href" else name] = value or ""
        own.decompose()
    references.base = references.absolute(base.attributes.get("data-veil-href") or "") or (
        references.base
    )
    base.attrs["href"] = OPEN + CLOSE
    return base


def _elements(root: LexborNode, text: str) -> Iterator[LexborNode]:
    """Those that may need work, which on a long page are few."""
    handlers = {name.lower() for name in _HANDLER.findall(text)}
    attributes = ",".join(f"[{name}]" for name in (*_ANYWHERE, *handlers))
    selector = f":is({','.join(_TAGS)},{attributes})" if len(handlers) < 50 else "*"
    trees = [root]
    while trees:
        tree = trees.pop()
        yield from tree.css(selector)
        trees += tree.template_fragments()


def _shadow(node: LexborNode, name: str, real: str | None) -> None:
    node.attrs[f"data-veil-{name.removeprefix('xlink:')}"] = node.attributes[name] or ""
    if real is None:
        del node.attrs[name]
    else:
        node.attrs[name] = real


def _compile_element(node: LexborNode, references: References) -> None:
    tag = (node.tag or "").lower()
    attributes = node.attributes
    for name, value in attributes.items():
        if value is not None and name not in ("class", "id"):
            _compile_attribute(node, tag, name, value, references)
    if tag in _CONTROLS:
        node.attrs["autocomplete"] = "off"
        if (
            tag == "form"
            and (attributes.get("method") or "").lower() == "post"
            and not references.takes_forms
        ):
            reason = "a published copy has no server to post a form to; --inbox gives it one"
            references.report(report.UNSUPPORTED, attributes.get("action") or "<form", reason)
    elif tag == "script":
        _compile_script_element(node, references)
    elif tag == "style":
        _replace_text(node, compile_css(node.text(), references))
    elif tag == "link":
        _compile_link_element(node, references)
    elif tag == "meta" and attributes.get("http-equiv"):
        _compile_pragma(node, references)
    elif tag == "frame":
        references.report(report.UNSUPPORTED, attributes.get("src") or "", "use <iframe> instead")
    if tag in ("pre", "textarea", "listing"):
        _keep_leading_newline(node)


def _compile_attribute(
    node: LexborNode, tag: str, name: str, value: str, references: References
) -> None:
    if name == "style":
        node.attrs[name] = compile_css(value, references)
    elif name.startswith("on"):
        allowed = references.policy.allows_handler(value)
        node.attrs[name] = compile_script(value, references, is_handler=True) if allowed else ""
    elif tag in ("a", "area") and name in ("href", "xlink:href"):
        _compile_anchor(node, name, value, references)
    elif name in _HIDDEN.get(tag, ()):
        if tag == "iframe" and name == "src":
            references.mention(value)
        elif name == "action" and (node.attributes.get("method") or "get").lower() == "get":
            references.link(value)
        _shadow(node, name, None)
    elif name == "srcset" and tag in ("img", "source"):
        # Only the page's runtime can know which of them this screen needs.
        for address, _ in _CANDIDATE.findall(value):
            references.mention(address)
        _shadow(node, name, None)
    elif is_local(value):
        return
    elif name in _DELIVERED.get(tag, ()) and not _can_wait(node):
        _shadow(node, name, references.embed(value))
    elif name in _DELIVERED.get(tag, ()) or name in _ON_DEMAND.get(tag, ()):
        references.mention(value)
        _shadow(node, name, None)
    elif name in _LAZY_SOURCES:
        references.guess(value)


def _compile_anchor(node: LexborNode, name: str, value: str, references: References) -> None:
    scheme = scheme_of(value)
    if scheme == "javascript":
        code = compile_script(unquote(value.partition(":")[2]), references)
        node.attrs["data-veil-code"] = code
    else:
        references.link(value)
    # A relative link leads nowhere under the page's base. With any other, the browser could look
    # up the host on hover, or open it from the context menu.
    if scheme is not None:
        _shadow(node, name, "about:blank")


def _can_wait(node: LexborNode) -> bool:
    """Whether an image is lazy, or may never be shown because another candidate is."""
    attributes = node.attributes
    has_rivals = {"srcset", "data-veil-srcset"} & attributes.keys() or (
        node.parent and node.parent.tag == "picture"
    )
    return attributes.get("loading") == "lazy" or bool(has_rivals)


def _compile_script_element(node: LexborNode, references: References) -> None:
    attributes = node.attributes
    kind = (attributes.get("type") or "").strip().lower()
    address = next((name for name in ("src", "href", "xlink:href") if name in attributes), None)
    if is_script_type(kind) and not _is_allowed(node, address, references):
        references.report(report.NOTE, "<script", "the page's own security policy forbids it")
        node.attrs["type"] = "text/plain"
        if address is not None:
            del node.attrs[address]
    elif kind in ("importmap", "speculationrules"):
        _shadow(node, "type", "text/plain")
        if kind == "importmap":
            _read_import_map(node.text(), references)
    elif address is not None and not is_local(value := attributes[address] or ""):
        if "integrity" in attributes:
            _shadow(node, "integrity", None)
        # Every browser that runs the shell knows modules, and so skips their stand-ins.
        is_run = is_script_type(kind) and (kind == "module" or "nomodule" not in attributes)
        real = references.embed(value, SCRIPT) if is_run else None
        # With no address at all, the browser would run the element's own text instead.
        _shadow(node, address, real or "about:invalid")
        if real:
            references.scripts.append(references.absolute(value) or "")
    elif is_script_type(kind):
        _replace_text(node, compile_script(node.text(), references))


def _is_allowed(script: LexborNode, address: str | None, references: References) -> bool:
    attributes = script.attributes
    nonce = attributes.get("nonce") or ""
    if address is None:
        return references.policy.allows_inline(script.text(), nonce)
    written = attributes[address] or ""
    url = references.absolute(written)
    is_own, integrity = bool(url and references.is_own(url)), attributes.get("integrity") or ""
    return references.policy.allows_file(url or f"{scheme_of(written)}:", is_own, nonce, integrity)


def _read_import_map(text: str, references: References) -> None:
    try:
        references.import_map.add(json.loads(text), references.base)
    except (ValueError, TypeError, AttributeError):
        references.report(report.UNSUPPORTED, "importmap", "the import map is malformed")


def _compile_link_element(node: LexborNode, references: References) -> None:
    attributes = node.attributes
    address = attributes.get("href")
    if not address or is_local(address):
        return
    relations = (attributes.get("rel") or "").lower().split()
    if "integrity" in attributes:
        _shadow(node, "integrity", None)
    real = None
    if "stylesheet" in relations:
        real = references.embed(address, CSS) or "about:invalid"
    elif "modulepreload" in relations:
        # A browser would fetch it at once, so it comes with the page and saves a round trip.
        if url := references.need(address, SCRIPT):
            references.scripts.append(url)
    elif {"preload", "prefetch"}.intersection(relations):
        references.mention(address)
    _shadow(node, "href", real)


def _compile_pragma(node: LexborNode, references: References) -> None:
    pragma, content = (node.attributes.get(name) or "" for name in ("http-equiv", "content"))
    if pragma.lower() == "content-security-policy":
        references.policy.add(content)
    elif pragma.lower() == "refresh":
        target = re.sub(r"^[\s\d.]*[;,]?\s*(url\s*=\s*)?", "", content, flags=re.IGNORECASE)
        references.link(target.strip("'\""))
    _shadow(node, "http-equiv", None)


def _replace_text(node: LexborNode, text: str) -> None:
    first = node.first_child
    if first is None:
        return
    # Inside SVG this text is parsed as markup, yet lexbor writes it out unescaped.
    ancestor = node.parent
    while ancestor is not None and ancestor.tag not in ("svg", "foreignObject"):
        ancestor = ancestor.parent
    if ancestor is not None and ancestor.tag == "svg" and re.search("[<&]", text):
        text = f"/*<![CDATA[*/{text}/*]]>*/"
    while first.next is not None:
        first.next.decompose()
    first.replace_with(text)


def _keep_leading_newline(node: LexborNode) -> None:
    """Parsers drop the first newline of these elements, and lexbor does not write it back."""
    first = node.first_child
    if first is not None and first.is_text_node and (first.text_content or "").startswith("\n"):
        first.insert_before("\n")
