"""Which instruction set the kernels use. The fastest is chosen at load."""

from itertools import count, takewhile

from hushkit.native._core import ffi, lib


def available() -> list[str]:
    """The kernels that this CPU can run, fastest first."""
    names = takewhile(bool, map(lib.hk_available_kernel, count()))
    return [ffi.string(name).decode() for name in names]


def in_use() -> str:
    return str(ffi.string(lib.hk_kernel_in_use()).decode())


def use(name: str) -> None:
    if lib.hk_use_kernel(name.encode()) != 0:
        raise ValueError(f"no kernel {name!r} on this CPU")
