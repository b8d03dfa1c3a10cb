"""The hook before every call: `f(x)` is rewritten to `prepare(f)(x)`.

A Python callee comes back unchanged, so it runs in the frame, and at the depth, that it always
did. A native one comes back bound to its rule.
"""

from __future__ import annotations

from ..interpreter import (
    PYPY,
    BuiltinType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    Namespace,
    is_python_function,
)
from . import foreign, rules
from .choosing import chosen
from .operators import HOOKS, each
from .shortcuts import share, shortcut
from .tainted_types import TaintedStr, tainted_text_as
from .values import carries, register

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


_MethodWrapperType = type([].__len__)
_NoneType = type(None)
_new_text = str.__new__
_DESCRIPTORS = (type(str.join), type(str.__len__), type(vars(dict)["fromkeys"]))
# Of CPython's methods that know their class, such as a compiled pattern's.
_DefinedMethodType = next(iter(BuiltinType.__subclasses__()), BuiltinType)

# The rules that were found. Classes are keys here, and a program may make any number of them.
_LARGEST_MEMO = 8192
by_callee: dict[Any, Any] = {}
by_kind: dict[Any, Any] = {}
# On CPython, by the class of a method's object and then by name; on PyPy, by its function.
by_method: dict[Any, Any] = {}
# In the place of a rule: each such callee has its own.
VARIES = object()


def _prepare_on_pypy(callee: Any) -> Any:
    kind = type(callee)
    if kind is MethodType:
        inner = callee.__func__
        if type(inner) is not FunctionType:
            return _prepare_rebound(callee)
        if type(inner.__code__) is CodeType:
            return callee
        try:
            rule = by_method[inner]
        except KeyError:
            rule = _remember(by_method, inner, _rule_for_descriptor(inner))
    elif kind is FunctionType and type(callee.__code__) is CodeType:
        return callee
    else:
        try:
            if kind is type or kind is BuiltinType or (rule := by_kind[kind]) is VARIES:
                rule = by_callee[callee]
        except (KeyError, TypeError):
            rule = _learn(callee)
    return callee if rule is None else MethodType(rule, callee)


def _prepare_on_cpython(callee: Any) -> Any:
    kind = type(callee)
    if kind is FunctionType:
        return callee
    if kind is MethodType:
        return callee if type(callee.__func__) is FunctionType else _prepare_rebound(callee)
    try:
        if kind is BuiltinType or kind is _DefinedMethodType or kind is _MethodWrapperType:
            named = by_method[type(callee.__self__)]
            rule = by_callee[callee] if named is VARIES else named[callee.__name__]
        elif kind is type or (rule := by_kind[kind]) is VARIES:
            rule = by_callee[callee]
    except (KeyError, TypeError):
        rule = _learn(callee)
    return callee if rule is None else MethodType(rule, callee)


prepare = _prepare_on_pypy if PYPY else shortcut(_prepare_on_cpython, "prepare")
share(prepare=_prepare_on_cpython, VARIES=VARIES)
share(by_callee=by_callee, by_kind=by_kind, by_method=by_method)


def _prepare_rebound(callee: Any) -> Any:
    inner = prepare(callee.__func__)
    return callee if inner is callee.__func__ else MethodType(inner, callee.__self__)


def _remember(memo: dict[Any, Any], key: Any, value: Any) -> Any:
    if len(memo) >= _LARGEST_MEMO:
        memo.clear()
    try:
        return memo.setdefault(key, value)
    except TypeError:  # Its metaclass made it unhashable.
        return value


def forget_rules() -> None:
    for memo in (by_callee, by_kind, by_method):
        memo.clear()


def _learn(callee: Any) -> Any:
    find: Any
    kind = type(callee)
    if issubclass(kind, type):
        find = _rule_for_class
    elif kind is FunctionType or any(kind is each for each in _DESCRIPTORS):
        find = _rule_for_unbound
    elif not (issubclass(kind, BuiltinType) or kind is _MethodWrapperType):
        return _remember(by_kind, kind, _rule_for_instances(kind))
    elif PYPY:
        find = _rule_for_function
    elif issubclass(owner := type(callee.__self__), (type, ModuleType, _NoneType)):
        _remember(by_method, owner, VARIES)
        find = _rule_for_bound
    else:
        name, named = callee.__name__, _remember(by_method, owner, {})
        return named[name] if name in named else _remember(named, name, _rule_in(owner, name))
    _remember(by_kind, kind, VARIES)
    return _remember(by_callee, callee, find(callee))


def _look_up(owner: str, name: str, default: Any) -> Any:
    exact = f"{owner}.{name}"
    if exact in RULES:
        return RULES[exact]
    if name in ("__repr__", "__str__", "__format__"):
        return rules.method
    return RULES.get(f"{owner}.*", default)


def _rule_for_function(callee: Any) -> Any:
    if foreign.libraries and foreign.library_of_callee(callee):
        return foreign.call
    module = getattr(callee, "__module__", None) or "builtins"
    rule = _look_up(module, callee.__name__, rules.function)
    return rules.function if rule is rules.method else rule


def _rule_for_method(owner: str, name: str) -> Any:
    if owner.endswith(("Error", "Exception", "ExceptionGroup")):
        owner = "BaseException"
    rule = _look_up(owner, name, rules.stateful)
    # The rules listed under `__new__` are for calls to the class.
    return rules.method if name == "__new__" and rule is not None else rule


def _rule_for_descriptor(callee: Any) -> Any:
    owner, _, name = callee.__qualname__.rpartition(".")
    return _rule_for_method(owner.rpartition(".")[2], name)


def _rule_for_unbound(callee: Any) -> Any:
    if foreign.libraries and foreign.library_of_callee(callee):
        return foreign.call
    if "." not in callee.__qualname__:  # As PyPy's `__import__` is.
        return _rule_for_function(callee)
    rule = _rule_for_descriptor(callee)
    if rule is None:
        return None
    return _construct_new if callee.__name__ == "__new__" else rules.unbound(rule, MethodType)


def _construct_new(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For `str.__new__(Markup, text)` and the like."""
    if len(args) == 2 and not kwargs:
        if type(args[1]) is str:
            return callee(*args)
        if type(args[1]) is TaintedStr and callee is _new_text:
            return tainted_text_as(*args)
    if args and isinstance(args[0], type) and issubclass(args[0], (list, tuple, set, frozenset)):
        return callee(*args, **kwargs)
    return rules.function(callee, *args, **kwargs)


def _rule_in(kind: Any, name: str) -> Any:
    """The rule for the first native method of that name among the ancestors of `kind`."""
    for ancestor in kind.__mro__:
        if issubclass(type(vars(ancestor).get(name)), (BuiltinType, *_DESCRIPTORS)):
            if foreign.libraries and foreign.library_of(ancestor):
                return foreign.call
            return _rule_for_method(ancestor.__name__, name)
    if foreign.libraries and foreign.library_of(kind):
        return foreign.call
    return _rule_for_method(kind.__name__, name)


def _rule_for_bound(callee: Any) -> Any:
    """For one that is bound to a module, a class or nothing."""
    owner, name = callee.__self__, callee.__name__
    if owner is not None and name != "__new__":
        is_class = issubclass(type(owner), type)
        if hasattr(type if is_class else ModuleType, name):
            return _rule_in(type(owner), name)
    if not issubclass(type(owner), type):
        return _rule_for_function(callee)
    if foreign.libraries and foreign.library_of(owner):
        return foreign.call
    rule = _rule_in(owner, name)
    return _construct_new if name == "__new__" and rule is not None else rule


def _rule_for_class(kind: Any) -> Any:
    if kind is type:
        return rules.type_of
    if issubclass(kind, (BaseException, type)) or is_python_function(kind.__new__):
        return None
    for ancestor in kind.__mro__[:-1]:
        if "__new__" in vars(ancestor) or (
            "__init__" in vars(ancestor) and not _is_python(vars(ancestor)["__init__"])
        ):
            if foreign.libraries and foreign.library_of(ancestor):
                return foreign.call
            rule = _look_up(ancestor.__module__, ancestor.__name__, rules.function)
            if f"{ancestor.__module__}.{ancestor.__name__}" not in RULES:
                rule = _look_up(ancestor.__name__, "__new__", rule)
            if ancestor is kind:
                return rules.function if rule is rules.method else rule
            # A subclass may give its arguments another meaning.
            return None if rule in (None, rules.iterating, _mapping) else rules.function
    return RULES.get(f"{kind.__module__}.{kind.__name__}")


def _is_python(member: Any) -> bool:
    if type(member) is FunctionType:
        return is_python_function(member)
    return not issubclass(type(member), (BuiltinType, *_DESCRIPTORS))


def _rule_for_instances(kind: Any) -> Any:
    for ancestor in kind.__mro__:
        if "__call__" in vars(ancestor):
            # PyPy writes `operator` in Python, which is built in and so not rewritten.
            if _is_python(vars(ancestor)["__call__"]) and ancestor.__module__ != "_operator":
                return None
            if foreign.libraries and foreign.makes_calls(ancestor):
                return foreign.call
            return _look_up(ancestor.__name__, "__call__", _call_object)
    return None


def _call_object(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    if register.has(callee):
        return rules.from_user_data(callee, args, kwargs)
    return rules.function(callee, *args, **kwargs)


def _make_getter(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    getter = callee(*args, **kwargs)
    if carries(args):
        register.add(getter)
    return getter


def _call_getter(callee: Any, whole: Any, /) -> Any:
    """For `itemgetter` and `attrgetter`, which pick a part and compute nothing."""
    result = callee(whole)
    return chosen(result) if type(callee) in register.kinds and register.has(callee) else result


def _call_method_by_name(callee: Any, target: Any, /) -> Any:
    if PYPY:
        return prepare(getattr(target, callee._method_name))(*callee._args, **callee._kwargs)
    make, given = callee.__reduce__()
    args = getattr(make, "args", ()) + given
    return prepare(getattr(target, args[0]))(*args[1:], **getattr(make, "keywords", {}))


def _call_partial(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    return prepare(callee.func)(*callee.args, *args, **{**callee.keywords, **kwargs})


def _applying(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For a callee that calls its first argument."""
    return callee(*map(prepare, args[:1]), *args[1:], **kwargs)


def _mapping(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    return callee(*map(prepare, args[:1]), *map(each, args[1:]), **kwargs)


def _iterating_or_calling(callee: Any, /, *args: Any) -> Any:
    return callee(each(args[0])) if len(args) == 1 else _applying(callee, *args)


def _accumulating(callee: Any, /, iterable: Any, func: Any = None, **kwargs: Any) -> Any:
    return callee(each(iterable), HOOKS["add"] if func is None else prepare(func), **kwargs)


def _grouping(callee: Any, /, iterable: Any, key: Any = None) -> Any:
    return callee(each(iterable), prepare(key))


def _substituting(callee: Any, /, repl: Any, string: Any, count: Any = 0) -> Any:
    if not callable(repl):
        return rules.matching(callee, repl, string, count)
    from_user = carries(string) or register.has(callee.__self__)
    return rules.method(callee, rules.calling_back(prepare(repl), from_user), string, count)


def _writing_to(callee: Any, stream: Any, /) -> Any:
    return callee(
        Namespace(write=rules.calling_back(prepare(stream.write), carries(callee.__self__)))
    )


def _names(owners: str, members: str = "*") -> list[str]:
    return [f"{owner}.{member}" for owner in owners.split() for member in members.split()]


# Native code that moves references or answers yes or no needs no rule. Whatever is not listed
# gets `rules.function` or `rules.stateful`, so an omission can only over-taint.
_UNTOUCHED = [
    *_names("object type super bool slice property classmethod staticmethod function method"),
    *_names("list tuple dict set frozenset deque defaultdict OrderedDict mappingproxy"),
    *_names("dict_keys dict_values dict_items BaseException StopIteration"),
    *_names("generator coroutine async_generator coroutine_wrapper module frame traceback cell"),
    *_names("SimpleNamespace GenericAlias partial getset_descriptor member_descriptor AST"),
    *_names("ReferenceType weakref ref ProxyType CallableProxyType weakproxy weakcallableproxy"),
    *_names("lock RLock _local ContextVar Context Token SimpleQueue Future Task epoll poll"),
    *_names("builtin_function_or_method builtin_function wrapper_descriptor method_descriptor"),
    *_names("_lru_cache_wrapper FrameLocalsProxy _ThreadHandle SemLock"),
    *_names("sys gc atexit select _abc _ast _asyncio _collections _contextvars"),
    *_names("_heapq _imp _signal _thread _typing _warnings _weakref _io __pypy__ pypyjit"),
    *_names("builtins", "all any callable dir globals hasattr id isinstance"),
    *_names("builtins", "issubclass locals next anext aiter vars breakpoint"),
    *_names("builtins", "__build_class__ __import__ memoryview"),
    *_names("typing", "TypeVar TypeVarTuple ParamSpec TypeAliasType Generic"),
    *_names("_operator", "eq ne lt le gt ge is_ is_not not_ truth contains _compare_digest"),
    *_names("_operator operator", "methodcaller"),
    *_names("str bytes bytearray", "startswith endswith isalnum isalpha isascii isdecimal"),
    *_names("str bytes bytearray", "isdigit isidentifier islower isnumeric isprintable isspace"),
    *_names("str bytes bytearray", "istitle isupper __contains__ __eq__ __ne__"),
    *_names("_codecs", "register register_error"),
    *_names("_functools", "cmp_to_key"),
    *_names("posix", "fspath"),
]
_TABLE: list[tuple[Any, list[str]]] = [
    (None, _UNTOUCHED),
    (rules.method, _names("str bytes bytearray memoryview int float complex range Struct")),
    (rules.method, _names("Random _IOBase _RawIOBase _BufferedIOBase _TextIOBase UCD")),
    (rules.method, _names("MultibyteCodec code _SSLContext")),
    # Their models know what they hold.
    (rules.method, _names("socket FileIO BytesIO StringIO TextIOWrapper BufferedReader")),
    (rules.method, _names("BufferedWriter BufferedRandom BufferedRWPair")),
    (rules.matching, _names("Pattern", "match fullmatch search findall finditer split scanner")),
    (_substituting, _names("Pattern", "sub subn")),
    (rules.stateful, _names("bytearray memoryview", "append insert __setitem__ __iadd__")),
    (rules.stateful, _names("Random", "seed setstate") + _names("bytearray Struct", "__init__")),
    (rules.consuming(rules.stateful), _names("bytearray array", "extend")),
    (rules.consuming(rules.method), ["int.from_bytes"]),
    (rules.consuming(rules.function), _names("builtins", "bytes sum")),
    (rules.consuming(rules.function), _names("math", "fsum prod dist sumprod")),
    (rules.joining, _names("str bytes bytearray", "join")),
    (rules.making_buffer, ["builtins.bytearray", "array.array"]),
    (rules.iterating, _names("builtins", "list tuple set frozenset sorted reversed zip")),
    (rules.comparing, _names("builtins", "min max")),
    (rules.iterating, _names("list deque", "extend")),
    (rules.iterating, ["itertools.*", "builtins.filter", "collections.deque", "dict.fromkeys"]),
    (
        rules.quoting,
        _names("builtins", "setattr delattr") + _names("_codecs", "lookup lookup_error"),
    ),
    (rules.translating, ["str.translate"]),
    (_call_object, _names("CallableProxyType weakcallableproxy", "__call__")),
    (rules.numbering, ["builtins.enumerate"]),
    (rules.function, ["itertools.count"]),
    (rules.keyed, _names("dict OrderedDict mappingproxy list", "get pop __getitem__")),
    (rules.keyed, _names("tuple deque", "__getitem__")),
    (rules.searching, _names("list tuple deque", "index count") + _names("_bisect")),
    (rules.storing, _names("dict OrderedDict", "setdefault __setitem__")),
    (rules.adding, ["set.add"]),
    (rules.attribute, ["builtins.getattr"]),
    (rules.subscripting, _names("_operator", "getitem setitem")),
    (rules.filling(0), _names("_BufferedIOBase Struct", "readinto readinto1 pack_into")),
    (rules.filling(1), ["_struct.pack_into"]),
    (rules.length, ["builtins.len"]),
    (rules.text_of, ["builtins.str"]),
    (rules.printing, ["builtins.print"]),
    (rules.boxing, _names("zlib", "compressobj decompressobj _ZlibDecompressor")),
    (rules.boxing, _names("_bz2", "BZ2Compressor BZ2Decompressor")),
    (rules.boxing, _names("StringBuilder BytesBuilder UnicodeBuilder", "__new__")),
    (rules.boxing, _names("Compress Decompress", "__new__")),
    (rules.exact, _names("marshal", "dumps")),
    (rules.undisguised, ["code.replace"]),
    (rules.interning, ["sys.intern"]),
    (_applying, ["_functools.reduce", "_operator.call", "itertools.starmap", "Context.run"]),
    (_applying, _names("_thread", "start_new_thread")),
    (_writing_to, ["array.tofile"]),
    (_mapping, ["builtins.map"]),
    (_iterating_or_calling, ["builtins.iter"]),
    (_accumulating, ["itertools.accumulate"]),
    (_grouping, ["itertools.groupby"]),
    (_call_partial, ["partial.__call__"]),
    (_make_getter, _names("_operator operator", "attrgetter itemgetter")),
    (_call_getter, _names("itemgetter attrgetter", "__call__")),
    (_call_method_by_name, ["methodcaller.__call__"]),
    # PyPy's `ssl` takes a view of a buffer with this.
    (rules.function, ["_cffi_backend._offset_in_bytes"]),
]
RULES: dict[str, Any] = {name: rule for rule, names in _TABLE for name in names}
