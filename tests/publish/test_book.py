import json
import os
import re
import shutil
import subprocess
import sys

import nbformat
import pytest
from bs4 import BeautifulSoup
from sphinx.environment.collectors.toctree import TocTreeCollector
from tiny_book import REPORTING, ROOT, edit, snapshot, write_chapter

from invlab.cli import main
from invlab.publish import outputs
from invlab.publish.chapters import chapter_names

BOOK = ["book", "--source", "."]


def page(sources, name):
    html = (sources / "_build/html" / f"{name}.html").read_bytes()
    return BeautifulSoup(html, "html.parser").select_one("article.bd-article")


def test_every_edit_reaches_the_page_and_only_what_changed_is_executed(sources):
    """On a copy of the project, with spaces in its path, a .venv and an ASCII locale."""
    shutil.copytree(ROOT / "lib", sources / "lib")
    (sources / "lib/invlab/answer.py").write_text("VALUE = 41000\n")
    write_chapter(sources, "one", "from invlab.answer import VALUE\nprint(VALUE + seeds)")
    (sources / ".venv/book").mkdir(parents=True)
    (sources / ".venv/book/stray.md").write_text("```{no-such-directive}\n```")
    env = {"PYTHONPATH": str(sources / "lib"), "LC_ALL": "C", "PYTHONUTF8": "0"}
    env |= {"PYTHONCOERCECLOCALE": "0", "INVLAB_JOBS": "2"}

    def executed_by(*arguments):
        command = [sys.executable, "-m", "invlab", "book", *arguments]
        done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
        assert done.stdout == f"Open {sources}/_build/html/index.html\n", done.stderr
        return [name for name in ("one", "two") if f"{name}: started" in done.stderr]

    assert executed_by() == ["one", "two"]
    assert "41003" in page(sources, "notebooks/one").text
    assert "with a τ" in page(sources, "notebooks/one").text

    edit(sources / "notebooks/one.py", "Some prose", "Better prose")
    assert executed_by("-p", "two.seeds", "4") == ["two"]
    assert "Better prose" in page(sources, "notebooks/one").text
    assert "41003" in page(sources, "notebooks/one").text
    assert "two 444" in page(sources, "notebooks/two").text

    edit(sources / "lib/invlab/answer.py", "41000", "420000")
    assert "one" in executed_by()
    assert "420003" in page(sources, "notebooks/one").text
    assert "two 333" in page(sources, "notebooks/two").text


def test_a_failure_keeps_the_last_good_book_and_the_finished_chapters(sources, capsys):
    assert main(BOOK) == 0
    good = snapshot(sources / "_build")

    write_chapter(sources, "one", "1 / 0")
    write_chapter(sources, "two", "print('new')")
    assert main(BOOK) == 1
    assert "Chapter one failed in cell 3: ZeroDivisionError" in capsys.readouterr().err
    assert snapshot(sources / "_build") == good

    write_chapter(sources, "one", "print('one', seeds * 111)")
    edit(sources / "book/index.md", "# Tiny", "# Tiny\n[A broken link](nowhere.md)")
    assert main(BOOK) == 1
    error = capsys.readouterr().err
    assert "two: unchanged" in error
    assert "book/index.md:2: WARNING" in error
    assert "Traceback" not in error
    assert snapshot(sources / "_build") == good


def test_jupyter_book_builds_the_same_book_and_follows_edits(sources):
    code = "from invlab.report import as_list as listed\nlisted(3), dict(listed=1)"
    write_chapter(sources, "one", REPORTING, code)
    pieces = ("one-figure-1", "costs", "api-invlab.report.lists")
    includes = "".join(f"```{{include}} _generated/{name}.md\n```\n" for name in pieces)
    edit(sources / "book/index.md", "# Tiny\n", f"# Tiny\n`as_list(3)`, `list`\n{includes}")
    (sources / "notebooks/helper.py").write_text("NOT_A_CHAPTER = True\n")
    (sources / "notebooks/one.ipynb").write_text("Made by Jupytext, and not a page.")
    program = "from jupyter_book.cli.main import main; main()"
    jupyter_book = [sys.executable, "-c", program, "build", ".", "--warningiserror"]

    subprocess.run(jupyter_book, check=True)
    theirs = snapshot(sources / "_build/html")
    assert json.loads((sources / "_build/claims.json").read_bytes()) == [
        {
            "chapter": "one",
            "id": "zin/table-1",
            "statement": "Many <seeds>",
            "printed": "50",
            "measured": "3",
            "criterion": "at least 10",
            "verdict": "not-reproduced",
            "data": "",
            "holds": False,
            "decisive": True,
            "erratum": "",
        }
    ]
    left_by_an_earlier_build = TocTreeCollector()
    left_by_an_earlier_build.listener_ids = {str(n): n for n in range(1000)}
    assert main(BOOK) == 0
    ours = snapshot(sources / "_build/html")
    different = {str(name) for name in ours | theirs if ours.get(name) != theirs.get(name)}
    assert different <= {".buildinfo", ".invlab"}  # They hold a hash of Sphinx's settings.
    index = page(sources, "book/index")
    assert index.img["src"] == "../_downloads/chapters/one/figure-1.svg"
    assert (sources / "_build/html/book" / index.img["src"]).read_text().endswith("</svg>\n")
    _, name = page(sources, "notebooks/one").select("pre a")  # After the import's.
    assert (name.text, name["href"]) == ("listed", "../book/index.html#invlab.report.lists.as_list")
    assert [a.text for a in index.select("p > a.invlab-name")] == ["as_list(3)"]
    assert index.select_one("dt[id$=as_list] a[href*='_modules/invlab/report/lists']")
    assert page(sources, "notebooks/one").select_one(".cell_output .math").text == r"\(n=3\)"

    edit(sources / "notebooks/one.py", "seeds >= 10", "True")
    (sources / "_build/html/CNAME").write_text("example.org")
    subprocess.run(jupyter_book, check=True)
    assert page(sources, "book/index").select_one(".invlab-verdict").text == "confirmed"
    assert list(outputs.strangers(sources / "_build/html")) == ["CNAME"]


@pytest.mark.parametrize(
    "entries",
    [
        "chapters:\n- file: notebooks/one\n- file: notebooks/two.py",
        "chapters:\n- file: notebooks/one\n  sections:\n  - file: notebooks/two",
        "parts:\n- chapters:\n  - file: book/a\n    sections:\n    - file: notebooks/one\n"
        "  - file: notebooks/two\n  - url: https://example.org",
    ],
)
def test_chapters_are_found_wherever_the_contents_list_them(sources, entries):
    (sources / "_toc.yml").write_text(f"format: jb-book\nroot: book/index\n{entries}")
    assert chapter_names(sources) == ["one", "two"]


def test_a_known_repository_gives_links_and_notebooks_that_install_invlab(sources, monkeypatch):
    monkeypatch.setenv("INVLAB_REPOSITORY", "someone/invlab; rm")
    assert main(BOOK) == 1
    monkeypatch.setenv("INVLAB_REPOSITORY", "someone/invlab@abc123")
    # In a process of its own, as the workflow runs it: Sphinx keeps state between builds.
    subprocess.run([sys.executable, "-m", "invlab", *BOOK], check=True)
    html = (sources / "_build/html/notebooks/one.html").read_text("utf-8")
    assert 'href="https://github.com/someone/invlab"' in html
    (branch,) = re.findall(
        r"colab.research.google.com/github/someone/invlab/blob/(.+)/one.ipynb", html
    )
    assert f"HEAD:refs/heads/{branch}" in (ROOT / ".github/workflows/book.yml").read_text("utf-8")
    notebook = nbformat.read(sources / "_build/html/_downloads/chapters/one.ipynb", 4)
    assert notebook.cells[1].source.endswith("git+https://github.com/someone/invlab@abc123")


def test_two_claims_cannot_share_an_id(sources, capsys):
    write_chapter(sources, "one", REPORTING, REPORTING)
    assert main(BOOK) == 1
    assert "Repeated: zin/table-1" in capsys.readouterr().err
