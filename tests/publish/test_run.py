import json
import signal
import subprocess
import sys
import tempfile
import time

import nbformat
import psutil
import pytest
from bs4 import BeautifulSoup
from tiny_book import edit, write_chapter

from invlab.cli import main
from invlab.folders import cache_folder

RUN = ["run", "one", "--source", "."]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("raise ValueError('no such column')", "ValueError: no such column"),
        ("import sys; sys.exit(0)", "exited before the end"),
        ("exit()", "exited"),
        ("import os; os._exit(0)", "kernel died"),
    ],
)
def test_a_cell_that_raises_or_exits_fails_the_run(sources, capsys, cell, cause):
    write_chapter(sources, "one", "x = 1", cell, "x = 2")
    assert main(RUN) == 1
    error = capsys.readouterr().err
    assert error.splitlines()[-1].startswith("invlab: Chapter one failed in cell 4: ")
    assert error.count(cause) == 1
    assert cell not in error
    assert list((sources / "_build").iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "three"], "No chapter 'three'. Choose from: one, two."),
        (["run", "one", "-p", "seed", "2"], "Choose from: seeds, taus, rate, table."),
        (["run", "one", "-p", "seeds", "-1"], "a whole number from 1 to 100"),
        (["book", "-p", "seeds", "2"], "CHAPTER.NAME"),
        (["book", "-p", "three.seeds", "2"], "Choose from: one, two."),
        (["book", "-p", "two.seeds", "x"], "two: seeds must be a whole number"),
        (["run", "one", "-p", "seeds", "2", "-p", "seeds", "3"], "is given 2 times"),
        (["book", "--record"], "add --profile paper"),
        (["run", "one", "--record"], "add --profile paper"),
        (["book", "--out", "_toc.yml/inside"], "Not a directory"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(sources, capsys, arguments, message):
    assert main([*arguments, "--source", "."]) == 1
    error = capsys.readouterr().err
    assert message in error
    assert "started" not in error


def test_a_run_writes_a_notebook_and_a_page_that_stands_alone(sources, capsys, monkeypatch):
    # The user's own `python3` kernel must not be the one that runs.
    spec = sources / "jupyter/kernels/python3/kernel.json"
    spec.parent.mkdir(parents=True)
    spec.write_text(json.dumps({"argv": ["false"], "display_name": "x", "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(sources / "jupyter"))
    monkeypatch.setenv("INVLAB_JOBS", "3")
    (deep := sources / ("t" * 90)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    monkeypatch.setenv("TMPDIR", str(deep))
    write_chapter(
        sources,
        "one",
        "import os, sys\nprint(taus, repr(rate), os.environ['INVLAB_JOBS'])",
        f"assert sys.executable == {sys.executable!r} and In[2].startswith('# Parameters')",
        "print('care' + 'ful', file=sys.stderr)",
    )
    prose = "{cite:t}`lin2022`, [next](two.py)\n# ```{admonition} Proof\n# :class: dropdown\n#\n"
    edit(sources / "notebooks/one.py", "Some prose", prose + "# Because.\n# ```\n# Prose")

    assert main([*RUN, "-p", "taus", "-1e-3", "-p", "taus", "0.5", "-p", "rate", "1e-3"]) == 0

    printed = capsys.readouterr()
    assert printed.out == f"Open {sources}/_build/one.html\n"
    assert "one: careful" in printed.err
    notebook = nbformat.read(sources / "_build/one.ipynb", 4)
    assert notebook.cells[2].outputs[0].text == "[-0.001, 0.5] 0.001 3\n"
    page = BeautifulSoup((sources / "_build/one.html").read_bytes(), "html.parser")
    text = page.main.get_text()
    assert "rate: float = 0.001" in text
    assert "Lin et al." in text
    assert "careful" not in text
    assert page.select_one("details.dropdown > summary").text == "Proof"
    assert page.select(".math")
    assert not page.select("[src], link, a:not([href^='#'], [href^='https:'])")
    assert not cache_folder().exists()


def test_a_report_leaves_out_what_is_for_the_book_and_starts_with_its_findings(sources):
    write_chapter(sources, "one", "print('Finding')", "1 / 0")
    edit(sources / "notebooks/one.py", "# %%\n1 / 0", '# %% tags=["book-only"]\n1 / 0')
    assert main(RUN) == 0
    assert "1 / 0" not in (sources / "_build/one.ipynb").read_text(encoding="utf-8")
    text = BeautifulSoup((sources / "_build/one.html").read_bytes(), "html.parser").main.text
    assert text.index("Finding") < text.index("Show parameters")


def test_a_solution_shows_its_answer_and_then_only_the_code_that_computes(sources):
    code = "from invlab import report\nn = 6 * 7\nreport.say(\n    f'It is {n}.'\n)"
    write_chapter(sources, "one", code, "report.say('No code.')")
    edit(sources / "notebooks/one.py", "# %%\n", '# %% tags=["solution"]\n')
    assert main(RUN) == 0
    page = BeautifulSoup((sources / "_build/one.html").read_bytes(), "html.parser")
    assert [" ".join(fold.text.split()[4:]) for fold in page.select(".tag_solution details")] == [
        "It is 42. from invlab import report n = 6 * 7",
        "No code.",
    ]


def test_ctrl_c_stops_the_kernel_and_leaves_nothing(sources):
    wait = "import os, time\nopen('p', 'w').write(str(os.getpid()))\nos.rename('p', 'pid')"
    write_chapter(sources, "one", wait + "\ntime.sleep(600)")
    command = [sys.executable, "-m", "invlab", *RUN]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not (sources / "pid").exists():
            assert process.poll() is None
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        error = process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert "Traceback" not in error
    assert not psutil.pid_exists(int((sources / "pid").read_text()))
    assert list((sources / "_build").iterdir()) == []
