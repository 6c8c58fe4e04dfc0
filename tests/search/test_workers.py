"""Local workers and a real Dask cluster, both with a method that they cannot import."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import dask
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

from invlab.methods import Hyper, LogUniform, Method, hyper
from invlab.search import sweep, workers

SMALL = {"samples": 40, "steps": 20, "trials": 3, "seeds": 2, "cache": False}
PROBLEMS = ["example1", "example3", "example3-scrambled"]


class Fragile(Method):
    """Kills the process that finds the `fuse` file, once."""

    weight: Hyper = hyper(1.0, LogUniform(-1, 1))
    fuse: str = ""

    def penalty(self, stats):
        if self.fuse and stats.progress > 0.5:
            try:
                Path(self.fuse).unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            except FileNotFoundError:
                pass
        return self.weight * stats.risk.amax(0)


@pytest.fixture(scope="module")
def clean():
    return sweep(PROBLEMS, ["irmv1", Fragile], jobs=1, **SMALL)


@pytest.fixture
def fuse(tmp_path):
    (tmp_path / "fuse").touch()
    return tmp_path / "fuse"


def test_rows_do_not_depend_on_jobs(clean):
    assert sweep(PROBLEMS, ["irmv1", Fragile], jobs=2, **SMALL).equals(clean)


def test_a_worker_that_dies_is_an_error(fuse):
    with pytest.raises(ChildProcessError, match="worker process died"):
        sweep(PROBLEMS, Fragile(fuse=str(fuse)), jobs=2, **SMALL)


@pytest.fixture
def scheduler():
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
    with LocalCluster(
        n_workers=0, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
    ) as cluster:
        yield cluster.scheduler_address


def test_a_cluster_survives_losing_a_worker(scheduler, clean, fuse, tmp_path):
    command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler, "--nthreads=1"]
    command += [
        "--no-nanny",
        "--no-dashboard",
        "--host=127.0.0.1",
        "--dashboard-address=127.0.0.1:0",
    ]
    processes = [subprocess.Popen(command, cwd=tmp_path) for _ in range(2)]
    try:
        with Client(scheduler) as client:
            client.wait_for_workers(2, timeout=120)
        rows = sweep(PROBLEMS, ["irmv1", Fragile(fuse=str(fuse))], scheduler=scheduler, **SMALL)
        assert {process.poll() for process in processes} == {None, -signal.SIGKILL}
        assert rows.drop(columns="method.fuse").equals(clean.drop(columns="method.fuse"))
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_secured_client_is_used_and_left_open_and_its_loss_is_named(clean):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tls"}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),  # How long it tries again.
        LocalCluster(n_workers=1, processes=False, security=True, **local) as cluster,
        cluster.get_client() as client,
    ):
        assert sweep(PROBLEMS, ["irmv1", Fragile], scheduler=client, **SMALL).equals(clean)
        cluster.scale(0)
        threading.Timer(1, cluster.sync, [cluster.scheduler.close]).start()
        with pytest.raises(ConnectionError, match="scheduler cannot finish"):
            sweep("example1", "erm", scheduler=client, **SMALL | {"steps": 2000})


def test_a_cluster_without_workers_is_an_error(scheduler, monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE", 0.5)
    with pytest.raises(ConnectionError, match="no worker"):
        sweep("example1", "erm", scheduler=scheduler, **SMALL)


def test_a_killed_sweep_leaves_nothing_behind_and_continues(tmp_path):
    (tmp_path / "fatal.py").write_text(
        "import os, pathlib, psutil, time\n"
        "from invlab.methods import Method\n"
        "class Fatal(Method):\n"
        "    def penalty(self, stats):\n"
        "        if 0.93 < stats.progress < 0.97 and os.path.exists('fuse'):\n"
        "            pathlib.Path('fuse').write_text(str(os.getpid()))\n"
        "            psutil.Process().parent().kill()\n"
        "            time.sleep(600)\n"
    )
    (tmp_path / "fuse").touch()
    command = [sys.executable, "-Bm", "invlab", "sweep", "--problem=example1", "--out=rows.csv"]
    command += ["--method=erm", "--method=fatal:Fatal", "--samples=40", "--steps=20"]
    assert subprocess.call([*command, "--jobs=2"], cwd=tmp_path) == -signal.SIGKILL
    with contextlib.suppress(psutil.NoSuchProcess):
        worker = psutil.Process(int((tmp_path / "fuse").read_text()))
        # An orphan that has ended stays a zombie where nothing collects it.
        _, alive = psutil.wait_procs([worker], timeout=10)
        assert not alive or worker.status() == psutil.STATUS_ZOMBIE
    (tmp_path / "fuse").unlink()
    assert [path.name for path in tmp_path.iterdir()] == ["fatal.py"]
    subprocess.check_call([*command, "--jobs=1"], cwd=tmp_path)
    errors = pd.read_csv(tmp_path / "rows.csv")["test_error"]
    expected = sweep("example1", "erm", samples=40, steps=20, jobs=1, cache=False)["test_error"]
    assert errors.tolist() == pytest.approx([*expected, *expected])
