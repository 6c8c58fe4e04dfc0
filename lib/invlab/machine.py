"""What a run uses, for sweeps and for chapters alike: cores, hardware and packages."""

import os
import platform
import re
from importlib.metadata import distributions
from pathlib import Path

import joblib
import psutil

_PACKAGES = "invlab invlab-clone torch numba numpy scipy scikit-learn pandas"


def default_jobs() -> int:
    """`INVLAB_JOBS`, or one worker for each core."""
    given = os.environ.get("INVLAB_JOBS")
    if given and not (given.isdecimal() and int(given)):
        raise ValueError(f"INVLAB_JOBS must be a whole number from 1, not {given!r}.")
    return int(given) if given else joblib.cpu_count(only_physical_cores=True)


def hardware(cores: int) -> str:
    """This machine in words, with that many of its cores at work."""
    info = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.+)", info.read_text()) if info.exists() else []
    return (
        f"{cores} core{'s' * (cores > 1)} ({models[0] if models else platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB of memory, {platform.system()}"
    )


def versions() -> dict[str, str]:
    """Of Python, and of the packages that a result can depend on."""
    found = {name: d.version for name in _PACKAGES.split() for d in distributions(name=name)}
    return {"Python": platform.python_version()} | found
