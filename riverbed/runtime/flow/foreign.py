"""Taint across the native code of libraries, into which the runtime cannot see. CPython only.

A call's result is tainted if an argument was, or its object; so are the arguments of any Python
function that it calls back. A library's objects often share their insides, as an element does
with its document, so they are tainted all together. Those in `_PURE` keep nothing that they are
given, and NumPy's arrays say whose memory they use.
"""

from __future__ import annotations

import gc
import sys

from ..interpreter import BuiltinType, ModuleType
from .choosing import chosen
from .marking import Box, always_tainted, boxed, mark_error, mark_fresh, taint_object
from .tainted_types import Disguised, handovers, plain
from .values import BUFFERS, NESTED, carries, inert, ordinary, register

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PURE = frozenset("_datetime pydantic_core orjson msgspec ujson jiter rpds".split())
# These read sockets or files by themselves, so all that they give counts as user data.
_SOURCES = frozenset(
    """
    psycopg psycopg_binary psycopg_c psycopg2 asyncpg MySQLdb mariadb pymssql pyodbc oracledb apsw
    duckdb _duckdb lmdb plyvel rocksdb grpc zmq pycurl confluent_kafka mmap h5py
    """.split()
)
# Through these, C code can write to a socket that Python opened.
_FOREIGN_CALLERS = frozenset(["_ctypes", "_cffi_backend"])
# They only move references, and other code runs within their calls.
_TRANSPARENT = frozenset(["greenlet", "gevent", "wrapt", "frozenlist", "propcache"])
# A bare pointer, and what every NumPy array shares.
_CONSTANTS = ("PyCapsule", "dtype", "bool", "bool_", "flagsobj")
# These name a value's type, which is shape. Cython reads their answers back, and takes no twin.
_DESCRIBING = frozenset(["infer_dtype"])
# These call Python only to parse, and take no twin back from it. Their own result is tainted.
_PARSING = frozenset(["guess_datetime_format"])
# The rewriter leaves calls by these names alone.
_UNHOOKED = ("items", "keys", "values")
_DESCRIPTORS = (type(vars(type)["__name__"]), type(vars(slice)["start"]))
_NATIVE_MEMBERS = (*_DESCRIPTORS, type(str.join), type(str.__len__), BuiltinType)
_HEAP_TYPE = 1 << 9
_DEEPEST = 200

libraries: set[str] = set()
_tainted: set[str] = set()
# By `id`, since a metaclass can make a class unhashable. The class is kept, so its id stays its.
_kinds: dict[int, tuple[Any, str]] = {}
_owners: dict[int, str] = {}
_bases: list[Any] = []
# By library: the connections that it was handed, and could write to unseen.
_handed: dict[str, set[Any]] = {}
# Filled in by the loader, since this package knows no exits.
exits: Any = ModuleType("exits")


def _package(module: Any) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def _all_classes() -> list[Any]:
    found, pending = {}, [object]
    while pending:
        if id(kind := pending.pop()) not in found:
            found[id(kind)] = kind
            pending += type.__subclasses__(kind)
    return list(found.values())


def _is_native(kind: Any) -> bool:
    if not kind.__flags__ & _HEAP_TYPE:
        return True
    members = (m for name, m in vars(kind).items() if name not in ("__dict__", "__weakref__"))
    # A class statement makes descriptors too, but only for its slots.
    return "__slots__" not in vars(kind) and any(
        type(member) in _NATIVE_MEMBERS and getattr(member, "__objclass__", None) is kind
        for member in members
    )


def before_loading() -> set[int]:
    return set(map(id, _all_classes()))


def loaded(name: str, earlier: set[int]) -> None:
    """Native classes often say that their module is `builtins`, so they are known by their age."""
    if (library := _package(name)) in _TRANSPARENT:
        return
    libraries.add(library)
    register.foreign = sys.modules[__name__]
    for kind in _all_classes():
        module = _package(kind.__module__)
        is_new = id(kind) not in earlier and id(kind) not in _owners
        if is_new and _is_native(kind) and not exits.is_standard(module):
            _adopt(kind, library)
    _kinds.clear()
    ordinary.clear()


def _adopt(kind: Any, library: str) -> None:
    """No hook sees an attribute being read or set, so the class itself must tell."""
    _owners[id(kind)] = library
    if "__get__" in vars(kind) or issubclass(kind, type) or kind.__name__ in _CONSTANTS:
        return
    members = gc.get_referents(kind.__dict__)[0]
    for name, member in list(members.items()):
        if name == "base" and library == "numpy":
            _bases.append(member)
        if type(member) in _DESCRIPTORS and not name.startswith("__"):
            members[name] = _Attribute(member)
        elif name in _UNHOOKED and callable(member):
            members[name] = _method(member)
    sys._clear_type_cache()


class _Attribute:
    def __init__(self, native: Any) -> None:
        self._native, self.__doc__ = native, native.__doc__

    def __get__(self, instance: Any, kind: Any = None) -> Any:
        if instance is None:
            return self._native
        value = self._native.__get__(instance, kind)
        return _derived(value) if is_tainted(instance) else _clean(value)

    def __set__(self, instance: Any, value: Any) -> None:
        if carries(value):
            _give(library_of(type(instance)))
            taint(instance)
        self._native.__set__(instance, _bare(value))

    def __delete__(self, instance: Any) -> None:
        self._native.__delete__(instance)


def _method(native: Any) -> Any:
    return lambda *args, **kwargs: call(native, *args, **kwargs)


def library_of(kind: Any) -> str:
    """The library whose native code keeps the contents of this class's instances, or nothing."""
    known = _kinds.get(id(kind))
    if known is None:
        if len(_kinds) > 8192:
            _kinds.clear()
        known = _kinds[id(kind)] = kind, _find_library(kind)
    return known[1]


def _find_library(kind: Any) -> str:
    is_code = hasattr(kind, "__get__") and any("__call__" in vars(each) for each in kind.__mro__)
    if is_code or issubclass(kind, (Disguised, type, str, bytes, float, int, tuple, dict, list)):
        return ""
    found = ""
    for ancestor in kind.__mro__:
        if ancestor.__name__ in _CONSTANTS:
            return ""
        # Some classes are made only at their first use, as ctypes makes its arrays.
        is_late = id(ancestor) not in _owners and _is_native(ancestor)
        library = _package(ancestor.__module__)
        if is_late and library not in libraries and ancestor is kind:
            library = next((_owners[id(each)] for each in kind.__mro__ if id(each) in _owners), "")
        if is_late and library in libraries:
            _adopt(ancestor, library)
        found = found or _owners.get(id(ancestor), "")
    return found


def is_constant(kind: Any) -> bool:
    for ancestor in kind.__mro__:
        if ancestor.__name__ in _CONSTANTS and _is_native(ancestor):
            return True
    return False


def makes_calls(kind: Any) -> bool:
    """Whether instances are a library's functions, as Cython's and NumPy's are."""
    return id(kind) in _owners or bool(library_of(kind))


def library_of_callee(callee: Any) -> str:
    if isinstance(callee, type):
        return library_of(callee) or _owners.get(id(callee), "")
    owner = getattr(callee, "__self__", None)
    if isinstance(owner, ModuleType):
        return name if (name := _package(owner.__name__)) in libraries else ""
    if owner is not None:
        return library_of(owner if isinstance(owner, type) else type(owner))
    if hasattr(callee, "__objclass__"):
        return library_of(callee.__objclass__)
    name = _package(getattr(callee, "__module__", None))
    return name if name in libraries else _owners.get(id(type(callee))) or library_of(type(callee))


def _memory_owners(value: Any) -> list[Any]:
    """An array, and each object on the way to the one whose memory it uses."""
    chain = [value]
    while base := next((b for b in _bases if isinstance(chain[-1], b.__objclass__)), None):
        chain.append(base.__get__(chain[-1]))
    return [each for each in chain if each is not None]


def is_tainted(value: Any) -> bool:
    library = library_of(type(value))
    if library == "numpy":
        *arrays, last = _memory_owners(value)
        if any(map(register.holds, (*arrays, last))):
            return True
        return library_of(type(last)) != "numpy" and carries(last)
    if library in _PURE:
        return register.holds(value)
    return library in _tainted or library in _SOURCES


def taint(value: Any) -> None:
    library = library_of(type(value))
    if library == "numpy":
        for owner in _memory_owners(value):
            if library_of(type(owner)) == "numpy":
                register.hold(owner)
            elif not isinstance(owner, bytes):
                taint_object(owner)
    elif library in _PURE:
        register.hold(value)
    elif library:
        _tainted.add(library)


def marked(value: Any) -> Any:
    """For a result. Unlike `taint`, it leaves clean the array that a view is of."""
    if library_of(type(value)) == "numpy":
        register.hold(value)
    else:
        taint(value)
    return always_tainted(value) if _needs_box(value) else value


def _needs_box(value: Any) -> bool:
    """`next(it)` and `mapping["key"]` have no hook."""
    kind = type(value)
    if kind.__flags__ & _HEAP_TYPE and not _is_native(kind):
        return False
    is_mapping = hasattr(kind, "__getitem__") and hasattr(kind, "keys") and hasattr(kind, "pop")
    return is_mapping or hasattr(kind, "__next__")


def _clean(value: Any) -> Any:
    is_shared = library_of(type(value)) not in ("", "numpy", *_PURE)
    return boxed(value) if is_shared and _needs_box(value) and hasattr(value, "keys") else value


def _derived(value: Any) -> Any:
    handovers.count += 1
    kind = type(value)
    if isinstance(kind, type) and kind.__name__.endswith(("DType", *_CONSTANTS)):
        return value
    if library_of(kind) == "_datetime":
        dates = sys.modules["_datetime"]
        # These are shared by every date in their zone.
        if issubclass(kind, dates.tzinfo) and (kind is not dates.timezone or value is kind.utc):
            return value
        value = +value if kind is dates.timedelta else value
    if library_of(kind) or issubclass(kind, BUFFERS):
        return mark_fresh(value)
    # Native code fills in instances of Python classes too.
    return (
        chosen(value) if _has_attributes(value) or issubclass(kind, NESTED) else mark_fresh(value)
    )


def _has_attributes(value: Any) -> bool:
    kind = type(value)
    is_python = kind.__flags__ & _HEAP_TYPE and not issubclass(kind, (type, Disguised))
    return bool(is_python) and (kind.__dictoffset__ != 0 or hasattr(kind, "__slots__"))


def _holds_user_data(value: Any, seen: set[int]) -> bool:
    """As `carries`, but native code also reads the fields of records."""
    if inert(value) or id(value) in seen:
        return False
    kind = type(value)
    if issubclass(kind, dict):
        parts: Any = [*dict.keys(value), *dict.values(value)]
    elif issubclass(kind, (list, tuple, set, frozenset)):
        parts = list(value)
    elif _is_record(kind):
        names = getattr(kind, "__dataclass_fields__", None) or getattr(
            kind, "__struct_fields__", ()
        )
        parts = [getattr(value, name, None) for name in (*names, "__dict__", "__pydantic_extra__")]
    else:
        return carries(value) or _is_tainted_record(value)
    seen.add(id(value))
    return any(_holds_user_data(part, seen) for part in parts)


def _is_tainted_record(value: Any) -> bool:
    """The standard library's records show their taint in their text."""
    module = _package(type(value).__module__)
    return module in ("decimal", "uuid") and carries(str(value))


def _is_record(kind: Any) -> bool:
    marks = ("__dataclass_fields__", "__pydantic_fields__", "__struct_fields__", "__attrs_attrs__")
    return any(hasattr(kind, mark) for mark in marks) and not issubclass(kind, type)


def _bare(value: Any, depth: int = 0) -> Any:
    """Native code rejects subclasses. Whatever has no twin or box in it keeps its identity."""
    kind = type(value)
    if inert(value) or depth > _DEEPEST:
        return value
    if issubclass(kind, Box):
        return value.__boxed__
    if kind is dict:
        pairs = [(_bare(key), _bare(part, depth + 1)) for key, part in value.items()]
        same = all(a is c and b is d for (a, b), (c, d) in zip(pairs, value.items()))
        return value if same else dict(pairs)
    if kind is list or kind is tuple:
        parts = [_bare(part, depth + 1) for part in value]
        return value if all(new is old for new, old in zip(parts, value)) else kind(parts)
    return plain(value)


def _give(library: str) -> None:
    if library not in _PURE:
        exits.note_native_writer()
    if library in _FOREIGN_CALLERS:
        exits.close_clean_connections()
    elif library in _handed:
        exits.close_clean_connections(_handed.pop(library))


def call(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The rule for all of a library's native code."""
    library = library_of_callee(callee)
    owner = getattr(callee, "__self__", None)
    given = (*args, *kwargs.values())
    if (
        library not in _PURE
        and library != "numpy"
        and (handed := exits.clean_connections_among(given))
    ):
        _handed.setdefault(library, set()).update(handed)
    from_user = library in _SOURCES or library in _tainted
    from_user = from_user or _holds_user_data((owner, given, kwargs), set())
    if not from_user and library not in _PURE:
        from_user = any(map(exits.names_user_data, given))
    if from_user:
        _give(library)
        if library != "numpy" and library not in _PURE:
            _tainted.add(library)
    bare_args, bare_kwargs = _bare(args), _bare(kwargs)
    before, profiler = handovers.count, sys.getprofile()
    name = getattr(callee, "__name__", "")
    watched = from_user or library != "numpy"
    if watched:
        sys.setprofile(_watcher(sys._getframe(), from_user and name not in _PARSING, given))
    try:
        result = callee(*bare_args, **bare_kwargs)
    except Exception as error:
        if from_user or handovers.count != before:
            mark_error(error)
        raise
    finally:
        if watched:
            sys.setprofile(profiler)
    for original, copy in zip(args, bare_args):
        if type(original) is list and len(copy) != len(original):
            original[:] = chosen(copy)
    if not from_user and handovers.count == before:
        return _clean(result)
    if not from_user:
        _give(library)
    _taint_outputs(library, owner, args, kwargs, result)
    return result if name in _DESCRIBING else _derived(result)


def _taint_outputs(library: str, owner: Any, args: Any, kwargs: Any, result: Any) -> None:
    """What a call may have written into, besides its result."""
    if "self_instance" in kwargs:  # pydantic fills it in
        chosen(kwargs["self_instance"])
    if library in _PURE:
        return
    if library != "numpy":
        _tainted.add(library)
    outputs = [owner, *args] if library != "numpy" or result is None else []
    outputs += [each for each in args if each is result]
    out = kwargs.get("out")
    for output in (*outputs, *(out if type(out) is tuple else [out])):
        kind = type(output)
        is_writable = issubclass(kind, BUFFERS) and not getattr(output, "readonly", False)
        if is_writable or library_of(kind):
            taint_object(output)


def _watcher(caller: Any, from_user: bool, given: Any) -> Any:
    """A profiler is the only hook on a Python function that native code calls."""

    def watch(frame: Any, event: str, value: Any) -> None:
        if frame.f_back is not caller:
            return
        if event == "return" and carries(value):
            handovers.count += 1
        elif event == "call" and from_user and not frame.f_code.co_flags & _RESUMABLE:
            _taint_arguments(frame, given)

    return watch


_VARARGS, _VARKEYWORDS, _RESUMABLE = 0x04, 0x08, 0x20 | 0x80 | 0x200


def _taint_arguments(frame: Any, given: Any) -> None:
    code, variables = frame.f_code, frame.f_locals
    if frame.f_globals.get("__name__") == __name__:
        return
    count = code.co_argcount + code.co_kwonlyargcount
    count += bool(code.co_flags & _VARARGS) + bool(code.co_flags & _VARKEYWORDS)
    for name in code.co_varnames[:count]:
        value = variables.get(name)
        # The caller's own clean text, handed on. Equal texts of one letter are one object.
        if type(value) is str and len(value) > 1 and any(value is each for each in given):
            continue
        # A method's own object is not the library's making, unless it is a record being filled.
        if name not in ("self", "cls") or _is_record(type(value)):
            variables[name] = _derived(value)
