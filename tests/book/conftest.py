"""These tests read the real book, which `make test` builds first."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright
from tiny_book import ROOT


@pytest.fixture(scope="session")
def built():
    folder = ROOT / "_build/test"
    stamp = folder / "claims.json"
    sources = [
        file
        for name in ("book", "notebooks", "lib")
        for file in (ROOT / name).rglob("*")
        if file.is_file() and file.suffix != ".pyc"
    ]
    if not stamp.exists() or stamp.stat().st_mtime < max(f.stat().st_mtime for f in sources):
        pytest.fail("The book is missing or older than its sources: run `make test-book`.", False)
    return folder


@pytest.fixture(scope="module")
def browser():
    """Chromium, or with BROWSER_UNDER_TEST=firefox an ordinary Firefox."""
    firefox = os.environ.get("BROWSER_UNDER_TEST") == "firefox"
    names = ["chromium", "chromium-browser", "google-chrome"]
    path = next(
        filter(None, map(shutil.which, ["firefox", "firefox-esr"] if firefox else names)), None
    )
    if not path:
        (pytest.fail if firefox else pytest.skip)("The browser is not on the PATH.")
    with sync_playwright() as playwright:
        if firefox:
            yield playwright.firefox.launch(executable_path=path, channel="moz-firefox")
        else:
            yield playwright.chromium.launch(executable_path=path)
