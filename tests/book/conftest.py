"""These tests read the real book, which `make test` builds first."""

import shutil

import pytest
from playwright.sync_api import sync_playwright
from tiny_book import ROOT


@pytest.fixture(scope="session")
def built():
    folder = (ROOT / "_build/test").resolve()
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
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        pytest.skip("Browser tests need Chromium on the PATH, and there is none.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
