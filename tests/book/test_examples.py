"""What the pages tell a reader to type works, in an empty folder."""

import re
import runpy
import shlex
import subprocess
import sys
import textwrap

import pytest
from tiny_book import ROOT

from invlab.cli import main


def blocks(page, language):
    """A page's code blocks, except those on the line after `<!-- not run: REASON -->`."""
    pattern = rf"^ *(<!-- not run: .+ -->\s+)?```{language}\n((?s:.*?))^ *```"
    found = re.findall(pattern, page.read_text(encoding="utf-8"), re.MULTILINE)
    return [textwrap.dedent(code) for excuse, code in found if not excuse]


PAGES = [page for page in [*ROOT.glob("*.md"), *ROOT.glob("book/*.md")] if blocks(page, "python")]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    runpy.run_path("example.py", run_name="__main__")


def test_the_command_line_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in blocks(ROOT / "book/cli.md", "bash"):
        assert main(shlex.split(command.replace("\\\n", ""))[1:]) == 0
    written = {str(file.relative_to(tmp_path)) for file in tmp_path.rglob("*.*")}
    assert written == {
        "rows.csv",
        "rows.json",
        "results/impossibility.html",
        "results/impossibility.ipynb",
    }


def test_a_downloaded_notebook_runs_outside_the_checkout(built, tmp_path):
    (notebook,) = built.glob("html/_downloads/*/necessity.ipynb")
    command = [sys.executable, "-m", "papermill", notebook, "again.ipynb"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert '"image/png"' in (tmp_path / "again.ipynb").read_text(encoding="utf-8")
