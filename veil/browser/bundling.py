"""Join ES modules into one small script, with no tool but a parser.

The modules use a small part of the syntax: `import { a } from "./b.js"`, `export` before a
declaration, no cycles and no `var`. All names but those of classes are shortened, and a
number that has a name takes its place.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from importlib import resources
from itertools import takewhile
from string import ascii_letters, ascii_lowercase, ascii_uppercase

import rjsmin
from tree_sitter import Node

from hushkit.veil.formats import javascript

_IMPORT = re.compile(r'^import \{([^}]*)\} from "([^"]+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)
_CONSTANT = re.compile(
    r"^(?:export )?const ([A-Z_]+) = (\d[\d_]*|\d+ (?:<<|\*\*) \d+);\n", re.MULTILINE
)
_CLOSING = re.compile(rb"\s*\}")
_PATTERNS = """
[(statement_block) (for_statement) (for_in_statement) (catch_clause)] @block
[(arrow_function) (function_expression) (method_definition)] @closure
[(function_declaration name: (_) @declared) (generator_function_declaration name: (_) @declared)]
  @function
(variable_declarator name: (identifier) @declared)
(formal_parameters (identifier) @declared)
(arrow_function parameter: (identifier) @declared)
(catch_clause parameter: (identifier) @declared)
(for_in_statement left: (identifier) @declared)
(array_pattern (identifier) @declared)
(rest_pattern (identifier) @declared)
(pair_pattern value: (identifier) @declared)
(assignment_pattern left: (identifier) @declared)
(shorthand_property_identifier_pattern) @declared
(assignment_expression left: [(array_pattern) (object_pattern)] @assigned)
[(identifier) (shorthand_property_identifier) (shorthand_property_identifier_pattern)] @name
"""
_SPARE = """
(comment) @spare
[(expression_statement ";" @end) (return_statement ";" @end) (throw_statement ";" @end)]
(object "," @spare . "}")
(array "," @spare . "]")
(arguments "," @spare . ")")
(arrow_function (formal_parameters "(" @spare . (identifier) . ")" @spare))
[(lexical_declaration "const" @constant) (for_in_statement "const" @constant)]
[(true) (false)] @truth
(private_property_identifier) @private
(template_string) @verbatim
"""
_LOCAL_NAMES = [*ascii_lowercase, *(f"_{letter}" for letter in ascii_letters)]


def read(path: str) -> str:
    return resources.files(__package__).joinpath(*path.split("/")).read_text("utf-8")


@dataclass
class _Scope:
    end: int
    outer: "_Scope | None"
    is_function: bool
    declared: list[str] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    """In it or in the scopes inside it."""

    def outwards(self) -> Iterator["_Scope"]:
        yield self
        yield from self.outer.outwards() if self.outer else ()

    @cached_property
    def _short_names(self) -> dict[str, str]:
        """A function starts again at `a`, since code that reads alike compresses better."""
        taken = {self.outer.short_name(name) for name in self.used} if self.outer else set()
        for scope in takewhile(lambda scope: not scope.is_function, self.outwards()):
            taken |= {*scope.outer._short_names.values()} if scope.outer else set()
        free = (short for short in _LOCAL_NAMES if short not in taken)
        return {name: next(free) for name in self.declared}

    def short_name(self, name: str) -> str | None:
        return next((s._short_names[name] for s in self.outwards() if name in s.declared), None)


def _scoped_names(source: bytes) -> tuple[list[tuple[Node, _Scope | None]], list[str]]:
    """Each use of a name with the scope that it stands in, and the names of the top level."""
    found = javascript.capture(javascript.parse(source), _PATTERNS)
    spans = [(*node.byte_range, False) for node in found.get("block", [])]
    spans += [(*node.byte_range, True) for node in found.get("closure", [])]
    for function in found.get("function", []):
        parameters = function.children[-2]
        spans.append((parameters.start_byte, function.end_byte, True))
    spans.sort(key=lambda span: (-span[0], span[1]))
    declared = {node.start_byte for node in found.get("declared", [])}
    for pattern in found.get("assigned", []):
        declared -= set(range(*pattern.byte_range))
    scope: _Scope | None = None
    uses = []
    top: list[str] = []
    for node in sorted(found["name"], key=lambda node: node.start_byte):
        while spans and spans[-1][0] <= node.start_byte:
            start, end, is_function = spans.pop()
            scope = _Scope(end, _around(scope, start), is_function)
        scope = _around(scope, node.start_byte)
        uses.append((node, scope))
        name = (node.text or b"").decode()
        for each in scope.outwards() if scope else ():
            each.used.add(name)
        if node.start_byte in declared:
            (scope.declared if scope else top).append(name)
    return uses, top


def _around(scope: _Scope | None, position: int) -> _Scope | None:
    while scope and scope.end <= position:
        scope = scope.outer
    return scope


def _tightened(source: bytes) -> str:
    """Every statement has its semicolon, so that only a template string needs its line breaks."""
    found = javascript.capture(javascript.parse(source), _SPARE)
    private = sorted({node.text or b"" for node in found.get("private", [])})
    edits = [(*node.byte_range, " ") for node in found.get("spare", [])]
    ends = (node.byte_range for node in found.get("end", []))
    edits += [(start, end, "") for start, end in ends if _CLOSING.match(source, end)]
    edits += [(*node.byte_range, "let") for node in found.get("constant", [])]
    edits += [(*n.byte_range, f"!{int(n.type == 'false')}") for n in found.get("truth", [])]
    for node in found.get("private", []):
        edits.append((*node.byte_range, f"#{ascii_letters[private.index(node.text or b'')]}"))
    whole = [*found.get("verbatim", []), *found.get("spare", [])]
    kept = {at for node in whole for at in range(*node.byte_range)}
    breaks = (match.span() for match in re.finditer(rb"\n", source))
    edits += [(start, end, " ") for start, end in breaks if start not in kept]
    return str(rjsmin.jsmin(javascript.spliced(source, sorted(edits)).decode()))


class Bundler:
    """A module reads the same in all of one bundler's scripts, so they compress together."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._imports: dict[str, list[str]] = {}
        self._names: dict[tuple[str, str], str] = {}

    def script(self, entry: str) -> str:
        """A function's body that runs `entry` after all that it imports."""
        self._compile(entry)
        return '"use strict";' + "".join(self._texts[path] for path in self._in_order(entry))

    def _in_order(self, path: str) -> list[str]:
        before = (each for target in self._imports[path] for each in self._in_order(target))
        return [*dict.fromkeys(before), path]

    def _compile(self, path: str) -> None:
        if path in self._texts:
            return
        text = read(path)
        shared: dict[str, str] = {}
        self._imports[path] = []
        for names, reference in _IMPORT.findall(text):
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), reference))
            self._compile(target)
            self._imports[path].append(target)
            shared |= {n: self._names.get((target, n), n) for n in re.findall(r"\w+", names)}
        for name, value in _CONSTANT.findall(text):
            shared[name] = self._names[path, name] = f"({value})" if " " in value else value
        source = _EXPORT.sub("", _IMPORT.sub("", _CONSTANT.sub("", text))).encode()
        uses, top = _scoped_names(source)
        for name in top:
            first, second = divmod(len(self._names), len(ascii_letters))
            shared[name] = self._names[path, name] = ascii_uppercase[first] + ascii_letters[second]
        edits = []
        for node, scope in uses:
            name = (node.text or b"").decode()
            if short := (scope and scope.short_name(name)) or shared.get(name):
                spelled = short if node.type == "identifier" else f"{name}:{short}"
                edits.append((node.start_byte, node.end_byte, spelled))
        self._texts[path] = _tightened(javascript.spliced(source, edits))
