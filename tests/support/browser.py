"""A real headless Chromium that can reach nothing beyond this machine."""

import os
import tempfile
from contextlib import contextmanager

from selenium import webdriver

from hushkit.common.host.requirements import require_program


@contextmanager
def chromium(*flags, size=(1280, 800)):
    options = webdriver.ChromeOptions()
    options.binary_location = require_program("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        for flag in [
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
            f"--user-data-dir={profile}",
            "--window-size={},{}".format(*size),
            # Chromium refuses to start as root with its sandbox.
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
            *flags,
        ]:
            options.add_argument(flag)
        service = webdriver.ChromeService(require_program("chromedriver"))
        with webdriver.Chrome(options, service) as driver:
            yield driver
