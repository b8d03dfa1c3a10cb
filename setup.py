"""Install the top-level folders under one namespace: their bare names are taken on PyPI."""

import runpy

from setuptools import Extension, find_namespace_packages, setup

FOLDERS = runpy.run_path("hushkit/systems.py")["FOLDERS"]


def packages_in(folder: str, name: str, skip: list[str]) -> list[str]:
    excluded = ["*__pycache__", *skip, *(f"{link}.*" for link in skip)]
    return [name, *(f"{name}.{sub}" for sub in find_namespace_packages(folder, exclude=excluded))]


packages = packages_in("hushkit", "hushkit", skip=list(FOLDERS))
for name, folder in FOLDERS.items():
    packages += packages_in(folder, f"hushkit.{name}", skip=[])

# Apps load it into their own interpreters, so it is no part of the core. It is measured for
# attestation, so it has no debugging data, which would name the folder of its build.
RIVERBED_SHORTCUTS = Extension(
    "hushkit.riverbed.runtime.flow._shortcuts",
    ["riverbed/runtime/flow/_shortcuts.c"],
    extra_compile_args=["-std=gnu11", "-g0"],
    py_limited_api=True,
)

setup(
    packages=packages,
    package_dir={"hushkit": "hushkit"} | {f"hushkit.{name}": at for name, at in FOLDERS.items()},
    package_data={"": ["*"]},
    exclude_package_data={"": ["*.pyc", "*.so"]},
    include_package_data=False,
    ext_modules=[RIVERBED_SHORTCUTS],
    cffi_modules=["native/build.py:builder"],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
