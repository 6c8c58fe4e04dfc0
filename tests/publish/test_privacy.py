"""Files that are meant to be shared hold no local path."""

import gzip
import sys
from html import escape
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_book import REPORTING, ROOT, snapshot, write_chapter

from invlab.cli import main
from invlab.publish.privacy import without_paths


def test_no_output_of_any_command_names_a_local_folder(sources, tmp_path):
    table = tmp_path / "Zoë's clients & co" / "sales.csv"
    table.parent.mkdir()
    table.write_text("1")
    leaks = (
        "import os, warnings\nassert open(table).read() == '1'\nwarnings.warn(table)\n"
        "print(table, [table], os.getcwd(), report.__file__, os.environ['INVLAB_CACHE'])"
    )
    claim = REPORTING.replace("measured=str(seeds)", "measured=table")
    trace = (
        "import traceback\ntry:\n    report.printed(table)\n"
        "except Exception:\n    print(traceback.format_exc())"
    )
    write_chapter(sources, "one", claim, leaks, trace)
    options = ["--source", ".", "--profile", "paper", "--record"]
    assert main(["run", "one", *options, "-p", "table", str(table)]) == 0
    assert main(["book", *options, "-p", "one.table", str(table)]) == 0

    shared = snapshot(sources / "_build") | snapshot(sources / "book/_static/recorded")
    shared |= {name: gzip.decompress(data) for name, data in shared.items() if name.suffix == ".gz"}
    assert b"sales.csv" in shared[Path("one/rows.csv.gz")]
    for local in (tmp_path, ROOT, sys.prefix, "clients", "/invlab-"):
        assert [name for name, content in shared.items() if str(local).encode() in content] == []
    for name in ("one.html", "one.ipynb", "claims.json", "html/notebooks/one.html", "one/run.json"):
        assert b"sales.csv" in shared[Path(name)]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"], exclude_characters="/")))
def test_a_path_is_found_however_it_is_spelt(name):
    path = f"/srv/secret{name[:40]}/t.csv"
    cleaned = without_paths({"a": [path, escape(path), repr(path), f"file://{path}"]}, [path], [])
    assert "secret" not in str(cleaned)
    assert cleaned["a"][0] == "t.csv"


def test_text_that_only_resembles_a_path_is_kept():
    texts = [
        "<code>x</code>",
        "zin/code",
        "https://example.org/code",
        "base64,AA+/code/A",
        "/codes",
    ]
    assert without_paths(texts, [], [Path("/code"), Path("/")]) == texts
