import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.conftest import OUTSIDE, need


@pytest.fixture
def browser():
    chromium = shutil.which("chromium", path=OUTSIDE["PATH"])
    need(chromium, "Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, env={"PATH": OUTSIDE["PATH"]})
