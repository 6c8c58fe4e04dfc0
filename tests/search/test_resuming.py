"""The cache: an interrupted sweep continues, and nothing stale or damaged comes back."""

import errno
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from invlab.cache import Cache
from invlab.methods import Method
from invlab.problems.unit_tests import Example3
from invlab.search import sweep
from invlab.search.pieces import Piece

SMALL = {"samples": 40, "steps": 20, "trials": 3, "seeds": 2, "jobs": 1}
REQUEST = ("example3", ["erm", "iga", "and-mask"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("INVLAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "sweeps"


@pytest.fixture
def computed(monkeypatch):
    """The methods of the pieces that were really trained."""
    names, real = [], Piece.__call__
    monkeypatch.setattr(Piece, "__call__", lambda p: names.append(p.method.name) or real(p))
    return names


@pytest.fixture(scope="module")
def clean():
    return sweep(*REQUEST, **SMALL, cache=False)


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_an_interrupted_sweep_continues(fault, computed, clean, folder, monkeypatch):
    write = Path.write_bytes

    def fail_on_second_piece(path, content):
        if len(computed) == 2:
            write(path, content[:50])
            raise fault
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fail_on_second_piece)
        with pytest.raises(type(fault)):
            sweep(*REQUEST, **SMALL)
    assert sweep(*REQUEST, **SMALL).equals(clean)
    assert computed == ["erm", "iga", "iga", "and-mask"]
    assert not list(folder.glob("*.part"))


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-1] + b"\1"])
def test_a_damaged_entry_is_recomputed(damage, computed, clean, folder):
    sweep(*REQUEST, **SMALL)
    entry = max(folder.iterdir(), key=lambda path: path.stat().st_size)
    entry.write_bytes(damage(entry.read_bytes()))
    assert sweep(*REQUEST, **SMALL).equals(clean)
    assert len(computed) == 4


@pytest.mark.parametrize(
    "change",
    [{"steps": 21}, {"samples": 42}, {"n_envs": 4}, {"dim_spu": 1}, {"search": "table1"}],
)
def test_every_setting_is_in_the_key(change):
    sweep(*REQUEST, **SMALL)
    assert sweep(*REQUEST, **SMALL | change).equals(sweep(*REQUEST, **SMALL | change, cache=False))


def test_a_sweep_that_records_many_steps_comes_back_from_the_cache():
    options = SMALL | {"steps": 300, "record": range(300), "seeds": 1}
    assert sweep("example3", "erm", **options).equals(sweep("example3", "erm", **options))


def test_writers_and_readers_can_share_an_entry():
    content = np.arange(50_000.0).tobytes()

    def write_and_read(_):
        Cache("sweeps").put("key", content)
        return Cache("sweeps").get("key")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(40))) == {content}


def test_an_unwritable_cache_is_found_before_the_work(computed, folder):
    folder.parent.mkdir()
    folder.touch()
    with pytest.raises(OSError, match="INVLAB_CACHE"):
        sweep(*REQUEST, **SMALL)
    assert not computed


def test_a_problem_is_known_by_every_row_that_it_draws(tmp_path, computed):
    class FromFile(Example3):
        def sample(self, seed=0, *, oracle=False):
            splits = super().sample(seed, oracle=oracle)
            part, flipped_seed = (tmp_path / "flip").read_text().split()
            if seed == int(flipped_seed):
                getattr(splits, part).y.neg_().add_(1)
            return splits

    for content in ("test 9", "test 0", "test 1", "train 1", "validation 1"):
        (tmp_path / "flip").write_text(content)
        assert sweep(FromFile, "erm", **SMALL).equals(sweep(FromFile, "erm", **SMALL, cache=False))
    computed.clear()
    sweep(FromFile, "erm", **SMALL)
    assert not computed


def test_a_users_measure_is_never_stale(tmp_path):
    class Scaled(Example3):
        def measures(self, fit, splits):
            found = super().measures(fit, splits)
            return found | {"test_cost": found["test_error"] * int((tmp_path / "cost").read_text())}

    for cost in (2, 3):
        (tmp_path / "cost").write_text(str(cost))
        rows = sweep(Scaled, "erm", **SMALL)
        assert rows["test_cost"].equals(cost * rows["test_error"])


def test_a_users_method_never_gets_a_finished_sweeps_rows(tmp_path):
    class Late(Method):
        def penalty(self, stats):
            # Too late in training for a short trial fit to reveal a change.
            if stats.progress > 0.93 and stats.progress < 0.97:
                return float((tmp_path / "strength").read_text()) * stats.risk[0]

    for strength in "09":
        (tmp_path / "strength").write_text(strength)
        assert sweep("example3", Late, **SMALL).equals(
            sweep("example3", Late, **SMALL, cache=False)
        )


@pytest.mark.parametrize(("strength", "trained"), [(0.0, 1), (99.0, 2)])
def test_a_users_method_resumes_unless_it_was_edited(strength, trained, tmp_path, monkeypatch):
    np.savez(tmp_path / "d.npz", a=np.ones(1))
    lock, real, calls = threading.Lock(), Piece.__call__, []

    def define(strength):
        class Late(Method):
            def penalty(self, stats):
                with lock:
                    log.write(".")
                return strength * arrays["a"][0] * stats.risk[0] if stats.progress > 0.93 else None

        return Late

    def interrupted_once(piece):
        calls.append(piece)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real(piece)

    monkeypatch.setattr(Piece, "__call__", interrupted_once)
    problems = ["example1", "example3"]
    with np.load(tmp_path / "d.npz") as arrays, (tmp_path / "log").open("w") as log:
        with pytest.raises(KeyboardInterrupt):
            sweep(problems, define(0.0), **SMALL)
        rows = sweep(problems, define(strength), **SMALL)
        assert len(calls) == 2 + trained
        with pytest.warns(UserWarning, match="runs in this process"):
            assert rows.equals(sweep(problems, define(strength), **SMALL | {"jobs": 2}))


def test_a_method_in_a_file_resumes_in_a_new_process_until_its_helper_is_edited(tmp_path):
    (tmp_path / "idea.py").write_text(
        "import os, torch\n"
        "from invlab.methods import Method\n"
        "ONE = torch.ones(())\n"
        "class Idea(Method):\n"
        "    def penalty(self, stats):\n"
        "        import helper\n"
        "        if stats.progress == 0.95:\n"
        "            print('trained', flush=True)\n"
        "            if stats.risk.shape[0] == 4:\n"
        "                os._exit(0)\n"
        "        return ONE * helper.STRENGTH * stats.risk[0] * (stats.progress > 0.93)\n"
    )
    command = (
        "import invlab; from invlab.problems.unit_tests import Example1 as E; "
        f"invlab.sweep(dict(a=E(samples=9), b=E(samples=9, n_envs=4)), 'idea:Idea', **{SMALL})"
    )
    trained = []
    for strength in (0, 0, 99):
        (tmp_path / "helper.py").write_text(f"STRENGTH = {strength}")
        output = subprocess.check_output([sys.executable, "-Bc", command], cwd=tmp_path)
        trained.append(output.count(b"trained"))
    assert trained == [2, 1, 2]
