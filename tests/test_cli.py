import hashlib
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from tiny_book import ROOT

import invlab
from invlab.cli import main
from invlab.folders import cache_folder, data_folder
from invlab.search import sweeps

SIZES = {"samples": 200, "steps": 20, "trials": 3, "seeds": 2, "n_envs": 4, "dim_spu": 2}
SMALL = [text for name, n in SIZES.items() for text in (f"--{name.replace('_', '-')}", str(n))]
SWEEP = ["sweep", "--problem", "example3", "--method", "erm", *SMALL]
RELEASED = (ROOT / "tests/publish/released/rows.csv").read_text()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "invlab", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in done.stdout for name in ("book", "run", "sweep", "summary", "data"))
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "invlab.cli" in imported
    assert not imported & {"numpy", "torch", "pandas", "nbformat", "yaml"}


def test_the_help_offers_every_search(capsys):
    with pytest.raises(SystemExit):
        main(["sweep", "--help"])
    assert "{" + ",".join(sorted(invlab.search.SEARCHES)) + "}" in capsys.readouterr().out


def test_a_sweep_writes_the_librarys_rows_and_prints_the_selection(capsys):
    options = ["--method", "and-mask", "--search", "table1", "--no-cache", "--out", "rows.csv"]
    assert main([*SWEEP, *options]) == 0
    assert not list(cache_folder().rglob("*"))
    rows = invlab.sweep(["example3"], ["erm", "and-mask"], search="table1", **SIZES)
    pd.testing.assert_frame_equal(pd.read_csv("rows.csv"), rows, check_dtype=False)
    head, *lines = (line.split() for line in capsys.readouterr().out.splitlines())
    assert head[:3] == ["problem", "method", "trial"]
    selected = rows[rows["selected"] & (rows["seed"] == 0)]
    assert [line[:3] for line in lines] == selected[head[:3]].astype(str).to_numpy().tolist()


def test_a_method_comes_from_the_current_folder_and_its_name_stays_text(tmp_path):
    (tmp_path / "my_method.py").write_text(
        "from invlab.methods import ERM\n\nclass Mine(ERM):\n    name = '=1+1'\n"
    )
    assert main([*SWEEP, "--method", "my_method:Mine", "--out", "rows.csv"]) == 0
    assert list(pd.read_csv("rows.csv")["method"].unique()) == ["erm", "'=1+1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "emr"], "Choose from: erm"),
        (["--problem", "example9"], "Choose from: example1"),
        (["--method", "no_such_module:Method"], "no_such_module"),
        (["--trials", "-1"], "trials must be"),
    ],
)
def test_a_refused_sweep_keeps_the_old_file(tmp_path, capsys, options, message):
    (tmp_path / "rows.csv").write_text(RELEASED)
    assert main([*SWEEP, *options, "--out", "rows.csv"]) == 1
    assert message in capsys.readouterr().err
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"rows.csv": RELEASED}


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr(sweeps, "plan", lambda *_, **__: pytest.fail("The sweep started."))


@pytest.mark.parametrize("out", ["missing/rows.csv", ".."])
def test_an_unwritable_file_is_found_before_the_work(no_work, capsys, out):
    assert main([*SWEEP, "--out", out]) == 1
    assert f"Cannot write {out}" in capsys.readouterr().err


@pytest.mark.parametrize("content", [b"class M: ...", b"problem,method\n1,2\n", b"\xff\xfe"])
@pytest.mark.parametrize(("file", "out"), [("ideas.py", "ideas.py"), ("rows.json", "rows.csv")])
def test_a_file_that_is_not_a_sweeps_is_refused_before_the_work(
    no_work, capsys, content, file, out
):
    Path(file).write_bytes(content)
    assert main([*SWEEP, "--out", out]) == 1
    assert f"{file} is not as invlab wrote it" in capsys.readouterr().err
    assert Path(file).read_bytes() == content


def test_the_recorded_command_repeats_the_sweep(tmp_path):
    command = "sweep --problem time --method irm --samples 50 --steps 9 --trials 2 --seeds 4, "
    command += "-p p_spu 0.9,0.6 -p irm.warmup 0.2 --model mlp:3 --select test --rerun 1"
    assert main([*command.split(), "--out", str(tmp_path / "rows.csv")]) == 0
    rows, about = pd.read_csv("rows.csv"), json.loads(Path("rows.json").read_text())
    settings = ["problem.p_spu", "method.warmup", "model", "selection"]
    assert rows.loc[0, settings].tolist() == ["0.9,0.6", 0.2, "MLP(hidden=(3,))", "test"]
    assert rows["seed"].tolist() == [4, 4, 5]
    assert main(["summary", "rows.csv"]) == 0  # A network leaves `spurious_weight` empty.
    assert about["versions"]["pandas"] == pd.__version__
    assert "core" in about["hardware"]
    assert str(tmp_path) not in about["command"]
    Path("rows.csv").unlink()
    assert main([*shlex.split(about["command"])[1:], "--no-cache"]) == 0
    assert hashlib.sha256(Path("rows.csv").read_bytes()).hexdigest() == about["rows_sha256"]


def test_a_summary_reads_the_last_releases_rows_and_a_spreadsheets_copy(capsys):
    Path("old.csv").write_text(RELEASED)
    saved = RELEASED.replace(",", ";").replace(".", ",").replace("True", "TRUE")
    Path("saved.csv").write_text(saved.replace("False", "FALSE"), "utf-8-sig")
    head, _, body = RELEASED.partition("\n")
    Path("capitals.csv").write_text(f"{head.upper()}\n{body}")
    for file in ("old.csv", "saved.csv", "capitals.csv"):
        assert main(["summary", file, "--format", "markdown", "--digits", "2"]) == 0
        assert "| ERM | 0.50 ± 0.00 |" in capsys.readouterr().out
    Path("gap.csv").write_text(RELEASED.replace("example3", "", 1))
    assert main(["summary", "gap.csv"]) == 1
    assert "a row has no problem" in capsys.readouterr().err
    Path("german.csv").write_text(RELEASED.replace("True", "WAHR").replace("False", "FALSCH"))
    assert main(["summary", "german.csv"]) == 1
    assert "failed must hold only TRUE or FALSE" in capsys.readouterr().err


def test_a_sweep_replaces_the_last_releases_and_its_own():
    Path("rows.csv").write_text(RELEASED)
    for trials in (2, 3):
        assert main([*SWEEP, "--trials", str(trials), "--out", "rows.csv"]) == 0
        assert pd.read_csv("rows.csv")["trial"].nunique() == trials


def test_an_interrupted_sweep_leaves_no_file(tmp_path, monkeypatch, capsys):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(sweeps, "compute", interrupt)
    assert main([*SWEEP, "--out", "rows.csv"]) == 130
    assert "interrupted" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_data_prints_the_folder_or_the_valid_names(capsys):
    (data_folder() / "pets").mkdir(parents=True)
    (data_folder() / "pets/SOURCE.txt").touch()
    assert main(["data", "pets"]) == 0
    assert capsys.readouterr().out == f"{data_folder() / 'pets'}\n"
    assert main(["data", "cows"]) == 1
    assert "Choose from: mnist, pets" in capsys.readouterr().err
