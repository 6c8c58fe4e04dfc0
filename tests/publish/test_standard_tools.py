"""Jupytext and papermill work on the real chapters, without invlab's commands."""

import json
import os
import re
import subprocess
import sys

import jupytext
import nbformat
import papermill
import pytest
from click.testing import CliRunner
from papermill.cli import papermill as command_line
from tiny_book import ROOT

from invlab.publish import chapters


@pytest.mark.parametrize("name", chapters.chapter_names(ROOT))
def test_papermill_sees_every_parameter(name, tmp_path):
    file = ROOT / f"notebooks/{name}.py"
    jupytext.write(jupytext.read(file), tmp_path / "chapter.ipynb")
    seen = papermill.inspect_notebook(tmp_path / "chapter.ipynb")
    help = CliRunner().invoke(command_line, ["--help-notebook", str(tmp_path / "chapter.ipynb")])
    declared = chapters.load(ROOT, name, "quick", {}).parameters
    assert f"{declared[0].name}: {declared[0].type}" in help.output
    assert list(seen) == [p.name for p in declared]
    for p in declared:
        assert seen[p.name]["inferred_type_name"] == p.type
        assert seen[p.name]["help"].startswith(p.description)
        if p.type != p.scalar:  # `papermill -p` passes one number or text.
            converted = rf"^{p.name} = (\w+\()*report\.as_list\({p.name}\b"
            assert re.search(converted, file.read_text(encoding="utf-8"), re.MULTILINE)


@pytest.mark.parametrize("name", ["mask-probabilities", "sign-consistency", "impossibility"])
def test_papermill_executes_a_theorem_with_other_values(name, tmp_path):
    def run(*command):
        env = os.environ | {"IPYTHONDIR": str(tmp_path), "JUPYTER_DATA_DIR": str(tmp_path)}
        command = [sys.executable, "-m", *map(str, command)]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    # The smallest values, which are also the quickest; and where that is the default, the next.
    declared = chapters.load(ROOT, name, "quick", {}).parameters
    numbers = [p for p in declared if p.type == "int" and p.min > -float("inf")]
    values = {p.name: int(p.min) + (p.min == p.quick) for p in numbers}
    jupytext.write(jupytext.read(ROOT / f"notebooks/{name}.py"), tmp_path / "in.ipynb")
    options = [word for pair in values.items() for word in ("-p", *pair)]
    run("papermill", "in.ipynb", "out.ipynb", *options)

    notebook = nbformat.read(tmp_path / "out.ipynb", 4)
    assert notebook.metadata.papermill.parameters == values
    shown = [output for cell in chapters.code_cells(notebook) for output in cell.outputs]
    records = [output.get("metadata", {}).get("invlab", {}) for output in shown]
    claims = {record["claim"]["id"]: record["claim"] for record in records if "claim" in record}
    expected = json.loads((ROOT / f"tests/verdicts/{name}.json").read_bytes())
    assert claims.keys() == expected.keys()
    assert [i for i, c in claims.items() if c["decisive"] and c["verdict"] != expected[i]] == []
