"""Build the extension under AddressSanitizer and UBSan, apart from the ordinary one."""

import hashlib
import os
import runpy
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FOLDER = Path("build/sanitized")
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-pthread"]
FLAGS = [*SANITIZE, "-std=gnu11", "-O1", "-g1", "-fPIC", "-Inative"]
# Unrolled and instrumented, the kernels would take minutes to compile.
FLAGS += ["-DHK_KEEP_LOOPS"]


def _compiled(source):
    """An object is kept for as long as its source, the headers and the flags stay the same."""
    inputs = [source, *sorted(Path("native").rglob("*.h"))]
    digest = hashlib.sha256(repr(FLAGS).encode() + b"".join(map(Path.read_bytes, inputs)))
    target = FOLDER / f"{source.stem}-{digest.hexdigest()[:16]}.o"
    if not target.exists():
        draft, include = target.with_suffix(".partial"), f"-I{sysconfig.get_path('include')}"
        subprocess.run(["gcc", *FLAGS, include, "-c", source, "-o", draft], check=True)
        draft.rename(target)
    return target


def build():
    FOLDER.mkdir(parents=True, exist_ok=True)
    bindings, extension = FOLDER / "bindings.c", FOLDER / "_core.so"
    runpy.run_path("native/build.py")["builder"].emit_c_code(str(bindings))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(_compiled, [*sorted(Path("native").rglob("*.c")), bindings]))
    for stale in set(FOLDER.glob("*.o")) - set(objects):
        stale.unlink()
    subprocess.run(["gcc", "-shared", *SANITIZE, *objects, "-o", extension], check=True)
    return extension.resolve()


def environment(extension, reports):
    """A finding ends its process, and leaves a file in `reports`."""
    # The C++ library must be there from the start, or SEAL's and DuckDB's exceptions crash.
    runtimes = [
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so.6")
    ]
    options = "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0:handle_abort=1"
    return os.environ | {
        "HUSHKIT_SANITIZED_CORE": str(extension),
        "PYTHONPATH": str(Path(__file__).with_name("startup")),
        # Python's own allocator would leave small buffers without fences.
        "PYTHONMALLOC": "malloc",
        "PYCRYPTODOME_DISABLE_DEEPBIND": "1",
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": f"{options}:quarantine_size_mb=16:log_path={reports}/report",
        "UBSAN_OPTIONS": f"print_stacktrace=1:abort_on_error=1:log_path={reports}/report",
    }
