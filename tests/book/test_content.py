import json
import re
import sys
from html import unescape
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
from bs4 import BeautifulSoup
from tiny_book import ROOT

from invlab.publish.chapters import chapter_names, code_cells, tags

CHAPTERS = chapter_names(ROOT)
RESULTS = {
    "unit-tests": "proposition-1 proposition-2 lemma-a.1 theorem-4.1 theorem-4.2 "
    "figure-1 figure-3 table-1 table-2",
    "zin": "example-1 theorem-1 theorem-2 theorem-3 proposition-1 proposition-2 corollary-1 "
    "table-1 table-2 table-3 table-4 table-5 figure-1 figure-2",
}


@pytest.fixture(scope="module")
def claims(built):
    return json.loads((built / "claims.json").read_bytes())


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_every_verdict_is_the_expected_one(claims, chapter):
    file = ROOT / "tests/verdicts" / f"{chapter}.json"
    expected = json.loads(file.read_bytes()) if file.exists() else {}
    assert {c["id"]: c["verdict"] for c in claims if c["chapter"] == chapter} == expected


def test_every_result_of_both_papers_is_checked(claims):
    wanted = {f"{paper}/{result}" for paper, names in RESULTS.items() for result in names.split()}
    assert wanted - {"/".join(claim["id"].split("/")[:2]) for claim in claims} == set()


def test_every_source_is_in_the_book(built):
    sources = [*ROOT.glob("book/*.md"), *ROOT.glob("notebooks/*.py")]
    pages = {page.stem for page in built.glob("html/*/*.html") if page.parent.name[0] != "_"}
    assert {source.stem for source in sources} == pages
    assert {file.stem for file in ROOT.glob("tests/verdicts/*")} <= set(CHAPTERS)


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_a_chapter_has_solved_exercises_and_no_stray_output(built, chapter):
    (file,) = built.glob(f"html/_downloads/*/{chapter}.ipynb")
    notebook = nbformat.read(file, 4)
    nbformat.validate(notebook)
    exercises = sum(cell.source.count("{exercise}") for cell in notebook.cells)
    solutions = [cell for cell in code_cells(notebook) if "solution" in tags(cell)]
    assert len(solutions) == exercises >= 2
    assert all(cell.outputs for cell in solutions)
    for cell in code_cells(notebook):
        for output in cell.outputs:
            assert output.output_type == "display_data", cell.source
            assert {"text/html", "text/markdown", "image/png"} & set(output.data), cell.source


def test_no_internal_link_is_broken(built):
    files = [*built.glob("html/book/*.html"), *built.glob("html/notebooks/*.html")]
    # Only as targets: Sphinx's links back are wrong where two packages export from one module.
    listings = built.glob("html/_modules/**/*.html")
    pages = {
        file: re.sub(r"(?s)<script\b.*?</script>", "", file.read_text("utf-8"))
        for file in [*files, *listings]
    }
    ids = {file: set(re.findall(r'<[^>]* id="([^"]+)"', page)) for file, page in pages.items()}
    broken = []
    for file in files:
        for address, text in set(re.findall(r'<a [^>]*?href="([^"]*)"[^>]*>([^<]*)', pages[file])):
            url = urlsplit(unescape(address))
            target = (file.parent / unquote(url.path)).resolve() if url.path else file
            found = target.exists() and (not url.fragment or url.fragment in ids[target])
            if not url.scheme and not found:
                broken.append(f"{file.name}: {address} is missing")
            if text.lower() == "check" and not url.fragment:
                broken.append(f"{file.name}: the check in {address} opens at the top")
    assert not broken, "\n".join(broken)


def test_every_reference_has_a_link(built):
    page = BeautifulSoup((built / "html/book/bibliography.html").read_bytes(), "html.parser")
    assert page.select("div.citation")
    assert [c.text for c in page.select("div.citation:not(:has(a.external))")] == []


def test_the_recording_stays_small():
    files = [file for file in ROOT.glob("book/_static/recorded/*/*") if file.is_file()]
    assert sum(file.stat().st_size for file in files) < 8e6


def test_the_book_names_no_local_folder(built):
    files = [file for file in built.glob("html/**/*") if file.is_file()]
    for local in (ROOT, sys.prefix):
        needle = f"{local}/".encode()
        assert [
            file for file in [*files, built / "claims.json"] if needle in file.read_bytes()
        ] == []


def test_the_api_page_has_the_public_names_with_their_source(built):
    page = BeautifulSoup((built / "html/book/api.html").read_bytes(), "html.parser")
    for name in ("sweep", "ZINRegressor", "methods.IRMv1", "functional.irm_penalty"):
        assert page.find(id=f"invlab.{name}").select_one(".viewcode-link")
    assert "in the units of y" in page.find(id="invlab.ZINRegressor.predict").parent.text
    assert "decay – The L2 weight decay" in page.find(id="invlab.methods.IRMv1").parent.text
    assert "lam=0.9" in page.find(id="invlab.methods.IRMv1").text
    assert not page.find(id="invlab.ZINRegressor.set_fit_request")


def test_the_readme_links_to_files_that_exist():
    for name in ("README.md", "CONTRIBUTING.md"):
        targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", (ROOT / name).read_text("utf-8"))
        assert [target for target in targets if not (ROOT / target).exists()] == []
