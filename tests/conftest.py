"""Tests never touch the user's cache or data folder, and use one thread each."""

import io
import os
import tempfile
from pathlib import Path

import pytest

# Set on import, because these libraries read them on theirs. Compiled kernels outlive the run.
os.environ["OMP_NUM_THREADS"] = os.environ["INVLAB_JOBS"] = "1"
os.environ["MPLBACKEND"] = "Agg"
os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parents[1] / "_build/test/cache/kernels")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the tests train, such as cuda")


@pytest.fixture(scope="session")
def device(pytestconfig):
    return pytestconfig.getoption("device")


@pytest.fixture(autouse=True)
def _fits_on_the_device(device, monkeypatch, request):
    """Train there, and bring each fit back to the references, which stay on the CPU."""
    if device == "cpu" or request.path.name == "test_gpu.py":
        return
    import cloudpickle
    import torch

    from invlab.methods import Method

    def there_and_back(self, data, fit=Method.fit, **options):
        found = fit(self, data, **{"device": device} | options)
        torch.save(found, saved := io.BytesIO(), pickle_module=cloudpickle)
        return torch.load(io.BytesIO(saved.getvalue()), "cpu", weights_only=False)

    monkeypatch.setattr(Method, "fit", there_and_back)


def _empty_folders():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("INVLAB_CACHE", f"{folder}/cache")
        patch.setenv("INVLAB_DATA", f"{folder}/data")
        yield


@pytest.fixture(autouse=True, scope="session")
def _folders_for_shared_fixtures():
    yield from _empty_folders()


@pytest.fixture(autouse=True)
def _folders_for_each_test():
    yield from _empty_folders()
