"""Turn the operations of a syntax tree into calls to the hooks.

Each operand is still evaluated once, in Python's order, in the frame where it was written. The
tree that comes in is left unchanged, as some libraries use one node in several places.
"""

from __future__ import annotations

from ..flow.methods import KEYED, MOVING, TEXTUAL
from ..flow.tainted_types import plain
from ..flow.values import carries
from ..interpreter import PYPY
from .hooks import hook_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ast: Any = __import__("_ast")

_OPERATORS = {
    "Add": "add",
    "Sub": "sub",
    "Mult": "mul",
    "MatMult": "matmul",
    "Div": "truediv",
    "FloorDiv": "floordiv",
    "Mod": "mod",
    "Pow": "pow",
    "LShift": "lshift",
    "RShift": "rshift",
    "BitAnd": "and",
    "BitOr": "or",
    "BitXor": "xor",
    "USub": "neg",
    "UAdd": "pos",
    "Invert": "invert",
}
_CONVERSIONS = {ord("s"): "str", ord("r"): "repr", ord("a"): "ascii"}
# Libraries read annotations back as text, and patterns allow no calls.
_VERBATIM_FIELDS = frozenset(["annotation", "returns", "pattern", "type_params"])
_OPERATOR_FIELDS = frozenset(["op", "ops", "ctx"])
# Methods whose result native code takes apart.
_HANDING = frozenset(
    """
    __str__ __repr__ __format__ __bytes__ __fspath__ __len__ __hash__ __int__ __index__ __float__
    __complex__ __trunc__ __buffer__ __missing__ read read1 readall readinto readline peek decode
    encode
    """.split()
)
# Built-in functions that need no rule, unless the module gives the name another meaning.
_UNTOUCHED = frozenset(
    """
    isinstance issubclass hasattr callable super id bool next any all dict vars locals
    globals property object ValueError TypeError KeyError AttributeError RuntimeError
    """.split()
)
# Built-in functions so common that their rule is called without being looked up.
_DIRECT = frozenset(["len", "type", "str", "getattr", "setattr"])
# Names under which no native method needs a rule.
_UNTOUCHED_METHODS = frozenset(
    "items keys values startswith endswith isdigit isascii acquire release".split()
)
_DISPLAYS = (ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Constant, ast.GeneratorExp, ast.ListComp)
_LOAD = ast.Load()
_PLACE = ("lineno", "col_offset", "end_lineno", "end_col_offset")


def rewrite(tree: Any, *, from_user: bool) -> Any:
    """`from_user` says that the source text was user data, and so its constants are."""
    return _Rewriter(from_user, _Names(tree)).visit(tree)


def walk(tree: Any) -> Any:
    pending = [tree]
    while pending:
        node = pending.pop()
        yield node
        for name in node._fields:
            value = getattr(node, name, None)
            if type(value) is list:
                pending += [part for part in value if isinstance(part, ast.AST)]
            elif name != "ctx" and isinstance(value, ast.AST):
                pending.append(value)


class _Names:
    """The names that a module binds anywhere: by a bare `def`, and in any other way."""

    def __init__(self, tree: Any) -> None:
        self.defined: set[str] = set()
        self.assigned: set[str] = set()
        # Functions that serve under a second name, as in `__repr__ = describe`.
        self.handing = set(_HANDING)
        top_level = set(map(id, tree.body)) if type(tree) is ast.Module else set()
        for node in walk(tree):
            kind = type(node)
            if kind is ast.Name:
                if type(getattr(node, "ctx", None)) is not ast.Load:
                    self.assigned.add(node.id)
            elif kind is ast.Assign and type(node.value) is ast.Name and _names_a_method(node):
                self.handing.add(node.value.id)
            elif kind is ast.arg:
                self.assigned.add(node.arg)
            elif kind is ast.alias:
                self.assigned.add(getattr(node, "asname", None) or node.name)
            elif kind is ast.FunctionDef and id(node) in top_level and not node.decorator_list:
                self.defined.add(node.name)
            elif isinstance(getattr(node, "name", None), str):
                self.assigned.add(node.name)
        if "*" in self.assigned:
            self.assigned |= self.defined


def _placed(node: Any, model: Any) -> Any:
    for name in _PLACE:
        value = getattr(model, name, None)
        if value is not None:
            setattr(node, name, value)
    return node


def _hook(name: str, at: Any) -> Any:
    return _placed(ast.Name(hook_name(name), _LOAD), at)


def _call(name: str, at: Any, *args: Any) -> Any:
    return _placed(ast.Call(_hook(name, at), list(args), []), at)


def _constant(value: Any, at: Any) -> Any:
    return _placed(ast.Constant(value, None), at)


def _verbatim(node: Any) -> Any:
    """A copy that differs only in having no twins, which the compiler rejects."""
    if type(node) is list:
        return [_verbatim(part) for part in node]
    if not isinstance(node, ast.AST):
        return plain(node)
    fields = {name: _verbatim(getattr(node, name)) for name in node._fields if hasattr(node, name)}
    return _placed(type(node)(**fields), node)


def _is_text(node: Any) -> bool:
    return type(node) is ast.Constant and type(node.value) is str


class _Rewriter:
    def __init__(self, from_user: bool, names: _Names) -> None:
        self._from_user = from_user
        # A function that the module defines, and never rebinds, is rewritten with it.
        bound = names.assigned | names.defined
        self._untouched = (_UNTOUCHED - bound) | (names.defined - names.assigned)
        self._direct = set() if "*" in bound else _DIRECT - bound
        self._handing_names, self._handing = names.handing, False
        self._visitors = {
            ast.Name: self._name,
            ast.Constant: self._constant,
            ast.Expr: self._statement,
            ast.Call: self._call,
            ast.BinOp: self._binary,
            ast.UnaryOp: self._unary,
            ast.AugAssign: self._augmented,
            ast.Assign: self._assignment,
            ast.Attribute: self._attribute,
            ast.Subscript: self._subscript,
            ast.Slice: self._slice,
            ast.JoinedStr: self._f_string,
            ast.FormattedValue: self._field,
            ast.For: self._loop,
            ast.comprehension: self._loop,
            ast.YieldFrom: self._delegation,
            ast.Starred: self._starred,
            ast.FunctionDef: self._function,
            ast.AsyncFunctionDef: self._function,
            ast.Return: self._return,
        }

    def visit(self, node: Any) -> Any:
        visitor = self._visitors.get(type(node))
        if visitor is not None:
            return visitor(node)
        return self._copy(node) if isinstance(node, ast.AST) else plain(node)

    def _copy(self, node: Any) -> Any:
        fields: dict[str, Any] = {}
        visit_part = self.visit
        for name in node._fields:
            value = getattr(node, name, fields)
            if value is fields:
                continue
            visit = _verbatim if name in _VERBATIM_FIELDS else visit_part
            if value is None or name in _OPERATOR_FIELDS:
                fields[name] = value
            elif type(value) is list:
                fields[name] = [visit(part) for part in value]
            else:
                fields[name] = visit(value)
        return _placed(type(node)(**fields), node)

    def _name(self, node: Any) -> Any:
        return node if type(node.id) is str else self._copy(node)

    def _constant(self, node: Any) -> Any:
        if self._from_user or carries(node.value):
            return _call("mark", node, _constant(plain(node.value), node))
        return node

    def _statement(self, node: Any) -> Any:
        return node if _is_text(node.value) else self._copy(node)

    def _call(self, node: Any) -> Any:
        callee = node.func
        call = self._copy(node)
        spreads = [word for word in call.keywords if getattr(word, "arg", None) is None]
        for word in spreads:
            word.value = _call("keywords", word.value, word.value)
        if type(callee) is ast.Name:
            if PYPY and spreads and callee.id == "dict":
                return _call("received", node, call)
            if callee.id in self._untouched:
                return call
            if callee.id in self._direct and not call.keywords:
                if callee.id.endswith("attr") and len(call.args) > 1 and _is_text(call.args[1]):
                    return call
                if callee.id not in ("len", "type") or _has_one_argument(call):
                    return _call(f"call {callee.id}", node, call.func, *call.args)
        elif type(callee) is ast.Attribute:
            if callee.attr in _UNTOUCHED_METHODS:
                return call
            if _is_settled(callee.attr, call):
                call.func = _call(f".{plain(callee.attr)}", callee, call.func.value)
                return call
        call.func = _call("prepare", callee, call.func)
        return call

    def _binary(self, node: Any) -> Any:
        # A long chain such as `a + b + c` nests to the left, deeper than recursion may go.
        chain = []
        while type(node) is ast.BinOp:
            chain.append(node)
            node = node.left
        left = self.visit(node)
        for link in reversed(chain):
            right = self.visit(link.right)
            if _is_literal(left) and _is_literal(right):
                left = _placed(ast.BinOp(left, link.op, right), link)
            else:
                left = _call(_OPERATORS[type(link.op).__name__], link, left, right)
        return left

    def _unary(self, node: Any) -> Any:
        copy = self._copy(node)
        if type(node.op) is ast.Not or _is_literal(copy.operand):
            return copy
        return _call(_OPERATORS[type(node.op).__name__], node, copy.operand)

    def _augmented(self, node: Any) -> Any:
        target, value = node.target, self.visit(node.value)
        if type(target) is ast.Subscript:
            holder = _call("items", target, self.visit(target.value))
            stored = ast.Subscript(holder, self.visit(target.slice), target.ctx)
        elif type(target) is ast.Name or _is_attribute_of_self(target):
            loaded = self._copy(target)
            loaded.ctx = _LOAD
            result = _call("i" + _OPERATORS[type(node.op).__name__], node, loaded, value)
            return _placed(ast.Assign([self.visit(target)], result, None), node)
        else:
            holder = _call("attributes", target, self.visit(target.value))
            stored = ast.Attribute(holder, plain(target.attr), target.ctx)
        return _placed(ast.AugAssign(_placed(stored, target), node.op, value), node)

    def _assignment(self, node: Any) -> Any:
        target = node.targets[0]
        if len(node.targets) > 1 or type(target) is not ast.Subscript or _is_text(target.slice):
            copy = self._copy(node)
            if type(target) in (ast.Tuple, ast.List):
                copy.value = self._each(copy.value)
            elif type(node.value) is ast.Lambda and _names_a_method(node):
                copy.value.body = _call("handed", node.value, copy.value.body)
            return copy
        parts = map(self.visit, (node.value, target.value, target.slice))
        return _placed(ast.Expr(_call("store", node, *parts)), node)

    def _attribute(self, node: Any) -> Any:
        # http.client takes a body's Content-Length from it, and sends that first.
        if node.attr == "nbytes" and type(getattr(node, "ctx", None)) is ast.Load:
            return _call("nbytes", node, self.visit(node.value))
        return self._copy(node)

    def _subscript(self, node: Any) -> Any:
        index, context = node.slice, type(node.ctx)
        if context is ast.Del or (_is_text(index) and not self._from_user):
            return self._copy(node)
        container = self.visit(node.value)
        if context is ast.Store:
            holder = _call("items", node, container)
            return _placed(ast.Subscript(holder, self.visit(index), node.ctx), node)
        if type(index) is ast.Slice and getattr(index, "step", None) is None:
            return _call("cut", node, container, *self._bounds(index, node)[:2])
        return _call("item", node, container, self.visit(index))

    def _bounds(self, node: Any, at: Any) -> list[Any]:
        bounds = [getattr(node, name, None) for name in node._fields]
        return [_constant(None, at) if bound is None else self.visit(bound) for bound in bounds]

    def _slice(self, node: Any) -> Any:
        return _call("slice", node, *self._bounds(node, node))

    def _f_string(self, node: Any) -> Any:
        parts = [self.visit(part) for part in node.values] or [_constant("", node)]
        while len(parts) > 1:
            groups = [parts[start : start + 4] for start in range(0, len(parts), 4)]
            parts = [_call("concatenate", node, *g) if len(g) > 1 else g[0] for g in groups]
        # A constant alone could turn into a docstring.
        if type(parts[0]) is ast.Constant:
            return _placed(ast.JoinedStr(parts), node)
        return parts[0]

    def _field(self, node: Any) -> Any:
        conversion = _CONVERSIONS.get(getattr(node, "conversion", -1))
        specification = getattr(node, "format_spec", None)
        return _call(
            "field",
            node,
            self.visit(node.value),
            _constant(None, node) if conversion is None else _hook(conversion, node),
            _constant("", node) if specification is None else self.visit(specification),
        )

    def _each(self, iterable: Any) -> Any:
        is_view = type(iterable) is ast.Call and getattr(iterable.func, "attr", "") in (
            "items",
            "keys",
        )
        return (
            iterable
            if is_view or isinstance(iterable, _DISPLAYS)
            else _call("each", iterable, iterable)
        )

    def _loop(self, node: Any) -> Any:
        copy = self._copy(node)
        copy.iter = self._each(copy.iter)
        return copy

    def _delegation(self, node: Any) -> Any:
        return _placed(ast.YieldFrom(self._each(self.visit(node.value))), node)

    def _starred(self, node: Any) -> Any:
        copy = self._copy(node)
        if type(node.ctx) is ast.Load and getattr(node.value, "id", None) != "args":
            copy.value = self._each(copy.value)
        return copy

    def _function(self, node: Any) -> Any:
        outer, self._handing = self._handing, node.name in self._handing_names
        copy = self._copy(node)
        self._handing = outer
        named = getattr(node.args, "kwarg", None)
        if PYPY and named is not None and node.name != "__new__":
            receive = _call("received", node, _placed(ast.Name(plain(named.arg), _LOAD), node))
            first = copy.body[0]
            documented = type(first) is ast.Expr and _is_text(first.value)
            copy.body.insert(documented, _placed(ast.Expr(receive), node))
        return copy

    def _return(self, node: Any) -> Any:
        copy = self._copy(node)
        if self._handing and getattr(copy, "value", None) is not None:
            copy.value = _call("handed", node, copy.value)
        return copy


def _is_literal(node: Any) -> bool:
    # Whatever operator is left after rewriting has only literals under it.
    return type(node) is ast.Constant or (
        type(node) in (ast.BinOp, ast.UnaryOp) and type(node.op) is not ast.Not
    )


def _has_one_argument(call: Any) -> bool:
    return len(call.args) == 1 and type(call.args[0]) is not ast.Starred


def _is_settled(method: str, call: Any) -> bool:
    """Whether the arguments leave nothing to check: see `flow/methods.py`."""
    if method in KEYED:
        return not call.keywords and all(map(_is_literal, call.args[:1]))
    given = [*call.args, *(word.value for word in call.keywords)]
    return method in MOVING or (method in TEXTUAL and all(map(_is_literal, given)))


def _names_a_method(assignment: Any) -> bool:
    return any(getattr(target, "id", None) in _HANDING for target in assignment.targets)


def _is_attribute_of_self(node: Any) -> bool:
    return type(node.value) is ast.Name and node.value.id == "self"
