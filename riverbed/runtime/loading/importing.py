"""Import every module rewritten, modelled, or not at all."""

from __future__ import annotations

import sys

from ..exits import files, verdicts
from ..flow import rules
from ..flow.calls import RULES
from ..flow.tainted_types import twin
from ..interpreter import PYPY, CodeType, is_python_function, read_file, real, replace
from ..settings import settings
from . import extensions
from .compiling import compile_tracked, compile_untracked
from .fallbacks import importer_falls_back

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_machinery: Any = sys.modules["_frozen_importlib"]
_file_machinery: Any = sys.modules["_frozen_importlib_external"]
_RUNTIME = __name__.partition(".")[0]

# The standard library's native modules that the rules and models cover.
_COVERED = frozenset(
    """
    _abc _ast _asyncio _bisect _blake2 _bz2 _codecs _codecs_cn _codecs_hk _codecs_iso2022
    _codecs_jp _codecs_kr _codecs_tw _collections _contextvars _crypt _csv _functools _hashlib
    _heapq _imp _io _json _locale _lsprof _lzma _md5 _multibytecodec _multiprocessing _opcode
    _operator _posixshmem _posixsubprocess _queue _random _sha1 _sha2 _sha256 _sha3 _sha512 _signal
    _socket _sqlite3 _sre _ssl _stat _statistics _string _struct _suggestions _symtable _sysconfig
    _thread _tokenize _tracemalloc _typing _uuid _warnings _weakref array atexit audioop binascii
    builtins cmath errno faulthandler fcntl gc grp itertools marshal math parser posix pwd pyexpat
    resource select spwd symbol sys syslog termios time token unicodedata zlib
    __exceptions__ __pypy__ _cffi_backend _continuation _pickle_support _pypyjson pypyjit
    _audioop_cffi _blake2b_cffi _blake2s_cffi _crypt_cffi _lzma_cffi _pwdgrp_cffi _pypy_openssl
    _pypy_util_cffi_inner _posixshmem_cffi _resource_cffi _sha3_cffi _sqlite3_cffi _syslog_cffi
    """.split()
)
# Their Python equals, which the standard library falls back to, keep taint field by field.
_ACCELERATORS = frozenset(["_datetime", "_decimal", "_elementtree", "_pickle", "_zoneinfo"])
# Written in Python, but their purpose is to call native code.
_FOREIGN_CALLERS = frozenset(["_ctypes", "cffi"])
# PyPy's equals of native modules: they call C through cffi, and are treated as native.
_CFFI_BASED = frozenset(
    """
    _blake2 _cffi_ssl _crypt _hashlib _lzma _pypy_util_cffi _pypy_wait _sha3 _sqlite3 _ssl audioop
    _posixshmem grp pwd resource syslog
    """.split()
    if PYPY
    else ()
)
# PyPy's context variables only move references, on every request.
_NOT_REWRITTEN = _CFFI_BASED | {"_contextvars", "_immutables_map"}
# Loaded before the runtime, and part of the interpreter's workings; they handle no data.
_KEPT = frozenset(
    """
    __future__ _frozen_importlib _frozen_importlib_external _pypy_generic_alias _structseq abc
    zipimport
    """.split()
)
# Module name -> the model's module and function.
_MODELS = {
    "_csv": "formats.model_csv",
    "_json": "formats.model_json",
    "pyexpat": "formats.model_expat",
    "functools": "caches.model_lru_cache",
    "urllib.parse": "caches.model_quoting",
    "io": "streams.model_base_classes",
    "_socket": "sockets.model_sockets",
    "ssl": "tls.model_tls",
    "syslog": "files.model_syslog",
    "_posixsubprocess": "processes.model_fork_exec",
    "_sqlite3": "sqlite.model_sqlite",
    **dict.fromkeys(
        _CFFI_BASED & {"_blake2", "_crypt", "_hashlib", "_lzma", "_sha3", "audioop", "grp", "pwd"},
        "cffi_based.model_as_native",
    ),
}
if PYPY:
    _MODELS.update(bisect="cffi_based.model_bisect", _contextvars="cffi_based.model_contexts")
if PYPY and sys.version_info < (3, 11):
    _MODELS.update(sre_compile="patterns.model_compiler")
_LIBRARY = sys.modules["encodings"].__path__[0].rpartition("/")[0]


def _in_library(path: str) -> bool:
    """Whether a file is part of the standard library."""
    parts = path.split("/")
    if "site-packages" in parts or "dist-packages" in parts:
        return False
    return path.startswith(f"{_LIBRARY}/") or "lib-dynload" in parts or "lib_pypy" in parts


def _get_code(loader: Any, name: str) -> Any:
    path = loader.get_filename(name)
    source = read_file(path)
    if files.path_tainted(path):
        source = twin(source)
    if name.partition(".")[0] in _NOT_REWRITTEN and _in_library(path):
        return compile_untracked(source, path)
    if type(loader).source_to_code is not _file_machinery.SourceLoader.source_to_code:
        return loader.source_to_code(source, path)
    return compile_tracked(source, path, "exec", keep=True)


def _create_native(original: Any, spec: Any, /, *args: Any) -> Any:
    name = spec.name
    standard = spec.origin == "built-in" or _in_library(spec.origin)
    if name in _ACCELERATORS and (PYPY or name != extensions.DATES):
        raise ImportError(f"Riverbed uses the Python equal of {name}", name=name)
    if not (standard and (name.partition(".")[0] in _COVERED or name.split(".")[-1] in _COVERED)):
        if extensions.is_allowed(name, lambda: importer_falls_back(_in_library)):
            extensions.begin(name)
        else:
            _refuse(name)
    return original(spec, *args)


def _refuse(name: str) -> None:
    if (settings.tracing or not PYPY) and importer_falls_back(_in_library):
        raise ImportError(f"Riverbed uses the fallback for the native code of {name}", name=name)
    verdicts.refuse_native_code(name, ImportError)


def _refusing(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    verdicts.refuse_native_code("_cffi_backend", RuntimeError)
    return rules.function(callee, *args, **kwargs)


def _apply_model(module: Any, name: str) -> None:
    subject, _, function = _MODELS[name].partition(".")
    getattr(__import__(f"{_RUNTIME}.models.{subject}", fromlist=[function]), function)(module)


class _ModellingLoader:
    """Applies a model before anyone else can see the module."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _model_once(module, module.__spec__.name)


def _model_once(module: Any, name: str) -> None:
    # Importing a native module again may hand back the names that were already replaced.
    if hasattr(module, "__file__") and module.__file__.endswith(".py"):
        _apply_model(module, name)
    elif not vars(module).setdefault("__riverbed__", []):
        _apply_model(module, name)
        module.__riverbed__ = [True]


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        if name in _FOREIGN_CALLERS and PYPY:
            _refuse(name)
        if name not in _MODELS:
            return None
        for finder in (_machinery.BuiltinImporter, _file_machinery.PathFinder):
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = _ModellingLoader(spec.loader)
                return spec
        return None


def _rewrite_in_place(name: str, module: Any) -> None:
    """Give rewritten code to the functions of a module that cannot be imported again."""
    relative = name.replace(".", "/") + ("/__init__" * hasattr(module, "__path__"))
    path = f"{_LIBRARY}/{relative}.py"
    codes = {}
    pending = [compile_tracked(read_file(path), path, "exec", keep=True)]
    while pending:
        code = pending.pop()
        codes[code.co_name, code.co_firstlineno] = code
        pending += [part for part in code.co_consts if type(part) is CodeType]
    namespace = vars(module)
    classes = [value for value in namespace.values() if isinstance(value, type)]
    for owner in [module, *classes]:
        for member in list(vars(owner).values()):
            function = member.__func__ if type(member) in (classmethod, staticmethod) else member
            if is_python_function(function) and function.__globals__ is namespace:
                old = function.__code__
                function.__code__ = codes[old.co_name, old.co_firstlineno]


def _is_written_in_python(module: Any) -> bool:
    origin = getattr(getattr(module, "__spec__", None), "origin", None) or ""
    return origin == "frozen" or origin.endswith(".py")


def install() -> None:
    if not PYPY:
        extensions.install(lambda module: module != "builtins" and module in _COVERED)
        replace(sys.modules["_imp"], "exec_builtin exec_dynamic", extensions.executing)
    else:
        RULES.update(
            {f"{name}.*": _refusing for name in ("_cffi_backend", "FFI", "Lib", "CLibrary")}
        )
    _file_machinery.SourceFileLoader.get_code = _get_code
    # A frame of ours between importer and module would misdirect warnings.
    _file_machinery.exec = _machinery.exec = real.exec
    replace(sys.modules["_imp"], "create_builtin create_dynamic", _create_native)
    # A package that was compiled with Cython or mypyc often has its source beside the extension.
    native, source, bytecode = _file_machinery._get_supported_file_loaders()
    sys.path_hooks[-1] = _file_machinery.FileFinder.path_hook(source, native, bytecode)
    sys.path_importer_cache.clear()
    # Frozen modules are bytecode; their source is found first.
    sys.meta_path.remove(_machinery.FrozenImporter)
    sys.meta_path[:] = [_Finder, *sys.meta_path, _machinery.FrozenImporter]
    # The interpreter, and the runtime's own imports, loaded these without rewriting.
    for name, module in list(sys.modules.items()):
        package = name.partition(".")[0]
        if package in ("codecs", "_collections_abc", "encodings"):
            _rewrite_in_place(name, module)
        elif package not in _KEPT and _is_written_in_python(module):
            del sys.modules[name]
        elif name in _MODELS:
            _model_once(module, name)
