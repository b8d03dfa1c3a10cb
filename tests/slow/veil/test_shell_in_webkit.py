"""The shell's tests in WebKit, the engine of every browser on an iPhone."""

from tests.veil.browsing import loopback_fixture
from tests.veil.test_shell import *  # noqa: F403

loopback_browser = loopback_fixture("webkit")
