import pytest

from tests.splinter.apps.browsing import Page
from tests.support.browser import chromium


@pytest.fixture(scope="module")
def page():
    with chromium(size=(1280, 900)) as driver:
        yield Page(driver)
