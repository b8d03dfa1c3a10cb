"""A real headless Chromium that can reach nothing beyond this machine."""

import tempfile
from contextlib import contextmanager

from selenium import webdriver

from hushkit.common.host.requirements import require_program
from hushkit.veil.audit.chromium import launch_flags


@contextmanager
def chromium(*flags, size=(1280, 800)):
    options = webdriver.ChromeOptions()
    options.binary_location = require_program("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        nowhere = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
        own = ("--disable-gpu", "--disable-quic", nowhere)
        for flag in (*launch_flags(profile, size), *own, *flags):
            options.add_argument(flag)
        service = webdriver.ChromeService(require_program("chromedriver"))
        with webdriver.Chrome(options, service) as driver:
            yield driver
