"""One target in one libFuzzer process: `NAME CORPUS FLAGS...`."""

import hashlib
import sys
from pathlib import Path

import atheris

from tests.fuzz import catalogue

name, corpus, *flags = sys.argv[1:]
with atheris.instrument_imports(include=["hushkit"]):
    target = catalogue.load(name)
    # Making the seeds also loads what the product imports lazily, so that it is instrumented.
    for seed in [*target.seeds(), *catalogue.findings(name)]:
        Path(corpus, hashlib.sha1(seed).hexdigest()).write_bytes(seed)
        target.check(seed)
atheris.Setup([sys.argv[0], corpus, *flags], target.check)
atheris.Fuzz()
