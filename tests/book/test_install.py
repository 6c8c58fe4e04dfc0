"""The package works outside the checkout, and writes nothing into itself."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from tiny_book import ROOT, snapshot

OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]


@pytest.fixture
def project(tmp_path):
    """A copy of the project, without what a build or an editor has left in it."""
    ignore = shutil.ignore_patterns(".git", ".venv", "_build", ".*_cache", "__pycache__")
    return shutil.copytree(ROOT, tmp_path / "project", ignore=ignore)


def install(requirement, folder, cwd=None):
    """Install into a new environment that borrows our dependencies, but not our invlab."""
    venv.create(folder / "new env")
    (packages,) = folder.glob("new env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    pip = [folder / "new env/bin/python", "-m", "pip", "install", "--ignore-installed"]
    subprocess.run([*pip, *OFFLINE, requirement], cwd=cwd, check=True)
    (folder / "elsewhere").mkdir()

    def invlab(*arguments, **variables):
        # Without the tests' NUMBA_CACHE_DIR, Numba would by default write beside the source.
        env = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "PYTHONPATH")}
        command = [folder / "new env/bin/invlab", *arguments]
        subprocess.run(command, cwd=folder / "elsewhere", env=env | variables, check=True)

    return invlab, packages / "invlab"


def test_a_wheel_builds_the_book(built, project, tmp_path):
    pip = [sys.executable, "-m", "pip", "wheel", *OFFLINE]
    subprocess.run([*pip, "--wheel-dir", tmp_path, project], check=True)
    invlab, package = install(next(tmp_path.glob("*.whl")), tmp_path)
    installed = snapshot(package)
    # The same library has the same keys, so all chapters but one can come from the cache.
    cache = Path(os.environ["INVLAB_CACHE"])
    shutil.copytree(built / "cache/chapters", cache / "chapters")
    shutil.rmtree(cache / "chapters/spurious-correlations")

    invlab("book", INVLAB_DATA=str(built / "data"))

    out = tmp_path / "elsewhere/_build"
    assert (out / "claims.json").read_bytes() == (built / "claims.json").read_bytes()
    assert (out / "html/notebooks/spurious-correlations.html").is_file()
    assert any((cache / "kernels").rglob("*.nbi"))
    assert snapshot(package) == installed


def test_the_requirements_point_to_the_clone_and_still_serve_as_constraints(project, tmp_path):
    shutil.copy(project / "requirements.txt", project / "all.txt")
    lines = (project / "all.txt").read_text(encoding="utf-8").splitlines()
    # Without the pins, which are what this environment has.
    (project / "requirements.txt").write_text("\n".join(s for s in lines if "==" not in s))
    invlab, package = install("--requirement=requirements.txt", tmp_path, cwd=project)
    (project / "lib/invlab/cli.py").write_text("def main():\n    open('edited', 'w')\n")
    invlab()
    assert (tmp_path / "elsewhere/edited").exists()
    assert not package.exists()

    pip = [sys.executable, "-m", "pip", "install", "--dry-run", "--report", "-", *OFFLINE]
    report = subprocess.check_output(
        [*pip, "--ignore-installed", "-c", "all.txt", "."], cwd=project
    )
    assert [item["metadata"]["name"] for item in json.loads(report)["install"]] == ["invlab"]


def test_a_git_url_runs_a_chapter(project, tmp_path):
    git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test", "--no-gpg-sign"]):
        subprocess.run([*git, *step], check=True)
    invlab, package = install(f"git+{project.as_uri()}", tmp_path)
    installed = snapshot(package)
    assert snapshot(ROOT / "lib/invlab").items() <= installed.items()
    assert snapshot(ROOT / "book") == snapshot(package / "_book/book")

    invlab("run", "necessity", "--out", ".")

    assert b"invlab-claim" in (tmp_path / "elsewhere/necessity.html").read_bytes()
    assert snapshot(package) == installed
