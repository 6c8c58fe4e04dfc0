import errno
import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from datetime import date
from pathlib import Path

import pandas as pd
from bs4 import BeautifulSoup
from tiny_book import REPORTING, ROOT, edit, snapshot, write_chapter

from invlab.cli import main
from invlab.publish import recording

FORMAT_1 = ROOT / "tests/publish/released/run.json"
FOLDER = Path("book/_static/recorded")
RECORD = ["--source", ".", "--profile", "paper", "--record"]


def recorded_page(sources):
    edit(
        sources / "book/index.md", "# Tiny\n", "# Tiny\n```{include} _generated/recorded.md\n```\n"
    )
    assert main(["book", "--source", "."]) == 0
    html = (sources / "_build/html/book/index.html").read_bytes()
    return BeautifulSoup(html, "html.parser").select_one("article.bd-article")


def test_a_recorded_book_is_shown_beside_a_quick_build_and_survives_a_full_disk(
    sources, monkeypatch, capsys
):
    write_chapter(sources, "one", REPORTING)
    assert main(["book", *RECORD]) == 0
    one, two = recording.read(sources).chapters
    assert (one.parameters["seeds"], two.name, one.cost.cold) == (50, "two", True)
    assert one.cost.peak_bytes > 10**7

    page = recorded_page(sources)
    differences = page.select_one("#verdicts-that-differ-from-this-build")
    verdicts = [badge.text for badge in differences.select(".invlab-verdict")]
    assert verdicts == ["not-reproduced", "confirmed"]
    assert differences.table.a["href"] == "../notebooks/one.html#claim-zin-table-1"
    assert page.img["src"] == "../_static/recorded/one/figure-1.svg"
    figure, table, rows = (
        sources / "_build/html/book" / a["href"] for a in page.select("[download]")
    )
    assert figure.samefile(sources / "_build/html/book" / page.img["src"])
    assert (len(pd.read_csv(table)), rows.name) == (2, "rows.csv.gz")
    assert list(pd.read_csv(rows).error) == [0.333333] * 50

    def write_text(file, *_, **__):
        if file.name == "run.json":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    good = snapshot(FOLDER)
    monkeypatch.setattr(Path, "write_text", write_text)
    assert main(["book", *RECORD]) == 1
    assert "No space left" in capsys.readouterr().err
    assert snapshot(FOLDER) == good


def test_format_1_opens_whole(sources):
    FOLDER.mkdir()
    shutil.copy(FORMAT_1, FOLDER)
    old = json.loads(FORMAT_1.read_bytes())
    for then, now in zip(old["chapters"], recording.read(sources).chapters, strict=True):
        now = asdict(now)
        assert all(now[key] == then[key] for key in ("name", "title", "parameters", "headlines"))
        pairs = zip(then["claims"], now["claims"], strict=True)
        assert all(before.items() <= after.items() for before, after in pairs)
        shared = {key: old[key] for key in ("date", "hardware", "versions", "peak_bytes", "cold")}
        assert now["cost"] == shared | {"seconds": then["seconds"], "shared_seconds": 2662.5}


def test_format_2_opens_whole(sources):
    file = FORMAT_1.with_name("format-2.json")
    (FOLDER / "necessity").mkdir(parents=True)
    shutil.copy(file, FOLDER / "necessity/run.json")
    (chapter,) = recording.read(sources).chapters
    assert asdict(chapter) | {"format": 2} == json.loads(file.read_bytes()) | {"downloads": []}


def test_two_chapters_are_recorded_at_once_into_an_old_recording_with_other_claims(sources):
    FOLDER.mkdir()
    old = FORMAT_1.read_text("utf-8").replace("2027-01-02", "2020-02-02")
    (FOLDER / "run.json").write_text(old.replace('"cows-and-camels"', '"one"'), "utf-8")
    write_chapter(sources, "one", REPORTING.replace("zin/table-1", "beyond/new"))
    command = [sys.executable, "-m", "invlab", "run"]
    both = [subprocess.Popen([*command, name, *RECORD]) for name in ("one", "two")]
    assert [process.wait() for process in both] == [0, 0]

    page = recorded_page(sources)
    rows = page.select("#what-the-recording-cost tbody tr")
    costs = {row.td.text: (row.select("td")[1].text, row.select("td")[3].text) for row in rows}
    assert len(costs) == 17
    assert costs["Chapter one"][0] == costs["Chapter two"][0] == date.today().isoformat()
    assert costs["Spurious correlations"][0] == "2020-02-02"
    assert f"Set-up {costs['Spurious correlations'][1]}: 2 cores (AMD EPYC)" in page.text
    assert "a whole book, which took 44.4 min" in page.text
    assert "zin/theorem-1" in page.text
    assert "unit-tests/proposition-1" not in page.text  # It was in the part recorded again.
    assert {link["href"] for link in page.select("a[href*='notebooks/']")} == {
        "../notebooks/one.html",
        "../notebooks/two.html",
        "../notebooks/one.html#claim-beyond-new",
    }


def test_a_users_file_in_a_chapters_recording_is_refused(sources, capsys):
    (FOLDER / "one").mkdir(parents=True)
    (FOLDER / "one/notes.txt").write_text("mine")
    assert main(["run", "one", *RECORD]) == 1
    assert capsys.readouterr().err.startswith(f"invlab: {FOLDER}/one/notes.txt is not as invlab")
