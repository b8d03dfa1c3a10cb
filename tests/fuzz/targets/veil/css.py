"""Compiled CSS, parsed anew, names nothing to fetch, and a variant of it has the same tokens."""

import tinycss2

from hushkit.veil.formats.root import CSS
from hushkit.veil.mutation.variants import make_variants
from tests.fuzz.targets.veil._compiling import SITE, compile_as


def seeds():
    yield (SITE / "css/main.css").read_bytes()
    yield b"""@charset "latin1"; @import "imported.css"; /* note */ a[href^="http"]:target,
        .confidential::after { content: "some words"; --x: "kept"; margin: .5em;
        background: image-set("/dot.png" 1x, u\\72l(//x.example/a) 2x), url(data:,a) }
        @font-face { src: url(/sample.ttf), url('a.woff2') } @media (x) { b { c: url(#d) } }"""


def tokens(values, skipped):
    for token in values:
        if token.type not in ("comment", "whitespace", *skipped):
            yield token.type, getattr(token, "value", getattr(token, "lower_name", None))
            yield from tokens(getattr(token, "content", getattr(token, "arguments", ())), skipped)


def parsed(text, *skipped):
    return list(tokens(tinycss2.parse_component_value_list(text), skipped))


def check(data):
    _, compiled = compile_as("/css/main.css", data)
    if compiled is None:
        return
    found = parsed(compiled)
    if not any(
        kind == "at-keyword" and v.lower() in ("namespace", "supports") for kind, v in found
    ):
        # Nothing is fetched from within square brackets.
        live = parsed(compiled, "[] block")
        for before, (kind, value) in zip([None, *live], live, strict=False):
            if kind == "url" or (kind == "string" and before == ("function", "url")):
                assert not value.lstrip().lower().startswith(("http", "/")), compiled
    (variant,) = make_variants(compiled.encode(), CSS, 1)
    # In a sheet that ends inside a string or an escape, the closing comment is part of that.
    if not any(kind == "error" for kind, _ in found) and not compiled.endswith("\\"):
        assert parsed(variant.decode()) == found, (compiled, variant)
