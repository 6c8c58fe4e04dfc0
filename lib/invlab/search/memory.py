"""How much memory a sweep may use."""

from pathlib import Path

import psutil


def available() -> int:
    """The free bytes, within any limit that `ulimit -v`, a container or Slurm has set."""
    process, free = psutil.Process(), [psutil.virtual_memory().available]
    if psutil.LINUX:
        used = process.memory_info()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(limit - used.vms)
        group = Path(Path("/proc/self/cgroup").read_text().strip().rpartition(":")[2])
        for folder in (group, *group.parents):
            file = Path(f"/sys/fs/cgroup{folder}/memory.max")
            if file.is_file() and (text := file.read_text().strip()).isdecimal():
                free.append(int(text) - used.rss)
    return max(0, min(free))


def require(need: int) -> None:
    """Refuse a sweep that needs more bytes than are available."""
    if need > (free := available()):
        raise ValueError(
            f"This sweep needs about {need / 1e9:,.1f} GB of memory, and {free / 1e9:.1f} GB is "
            "free. Ask for fewer samples, environments, features or recorded steps."
        )
