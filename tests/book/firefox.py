"""The built book in Firefox. It runs only when named: `pytest tests/book/firefox.py`.

It needs Firefox and geckodriver on the PATH. Playwright cannot drive an ordinary Firefox.
"""

import json
import re
import subprocess
import time
from pathlib import Path

import pytest
import requests
from tiny_book import PAGES

FAULTS = Path(__file__).with_name("faults.js").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("firefox")


@pytest.fixture(scope="module")
def send(folder):
    """Sends a command of the WebDriver protocol."""
    with subprocess.Popen(
        ["geckodriver", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as driver:
        address = "http://{}/session".format(re.search(r"on (\S+)", driver.stdout.readline())[1])
        client = requests.Session()
        client.trust_env = False  # No proxy stands between us and this machine.

        def send(command, **body):
            reply = client.post(f"{address}{command}", json=body)
            assert reply.ok, reply.json()["value"]["message"]
            return reply.json()["value"]

        prefs = {"browser.download.folderList": 2, "browser.download.dir": str(folder)}
        options = {"args": ["-headless", "--width=1400", "--height=1000"], "prefs": prefs}
        wanted = {"moz:firefoxOptions": options, "timeouts": {"script": 120_000}}
        try:
            address += "/" + send("", capabilities={"alwaysMatch": wanted})["sessionId"]
            yield send
        finally:
            client.delete(address)
            driver.terminate()


@pytest.fixture
def run(send, folder, built):
    """Opens a page in a frame, since a window cannot be as narrow as a phone, and runs a script."""

    def run(page, width, script):
        frame = f'<iframe src="{built.as_uri()}/html/{page}" width={width} height=800></iframe>'
        (folder / "frame.html").write_text(frame)
        send("/url", url=(folder / "frame.html").as_uri())
        send("/frame", id=0)
        wait = "!('laidOut' in document.documentElement.dataset)"
        code = f"while ({wait}) await new Promise(requestAnimationFrame);\n{script}"
        return send("/execute/sync", script=f"return (async () => {{ {code} }})()", args=[])

    return run


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole_and_readable(run, name, width):
    faults = run(f"{name}.html", width, f"return (\n{FAULTS})()")
    assert not faults, "\n".join(f"{name} at {width} px: {fault}" for fault in faults)


def test_a_result_opens_its_page_at_the_match(run):
    link = "#search-results li a[href*=necessity]"
    script = f"return [...document.querySelectorAll('{link}')].at(-1).getAttribute('href')"
    address = run("search.html?q=Proposition+2", 390, script)
    script = """await new Promise(requestAnimationFrame);
        const mark = document.querySelector("mark");
        return [mark.textContent, mark.getBoundingClientRect().top]"""
    text, top = run(address, 390, script)
    assert text.lower().startswith("proposition")
    assert 0 < top < 800


def test_a_notebook_is_saved(run, folder):
    run("notebooks/necessity.html", 1280, "document.querySelector('[download$=ipynb]').click()")
    file = folder / "necessity.ipynb"
    for _ in range(600):
        if not (file.exists() and file.stat().st_size):
            time.sleep(0.1)
    assert json.loads(file.read_bytes())["nbformat"] == 4
