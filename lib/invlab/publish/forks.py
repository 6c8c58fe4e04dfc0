"""Kernels that start with the chapters' libraries already imported.

Importing torch and the plotting libraries takes longer than many a chapter. So one process imports
them, and each kernel is a fork of it: a process of its own, which no other chapter has touched.
"""

import gc
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

import psutil
from jupyter_client.provisioning import LocalProvisioner

PYTHON = (sys.executable, "-P", "-X", "utf8", "-X", "frozen_modules=off")
_KERNEL = ("ipykernel.kernelapp", "ipykernel.debugger")
# The first exit handler runs last. It spares each kernel the slow taking apart of its modules.
_START = f"import atexit, os; atexit.register(os._exit, 0); import {__name__} as f; f.serve()"


class _Fork(psutil.Process):
    """As much of a `subprocess.Popen` as Jupyter needs."""

    stdin = stdout = stderr = None

    def poll(self) -> int | None:
        return None if self.is_running() else 0


@contextmanager
def provisioner(modules: Iterable[str], env: dict[str, str]) -> Iterator[Callable[..., Any]]:
    """Yield a Jupyter provisioner class, whose kernels have `modules` and the variables `env`."""
    ours, theirs = Pipe()
    # A kernel would set this, but matplotlib reads it on import.
    env = {"MPLBACKEND": "module://matplotlib_inline.backend_inline", **os.environ, **env}
    with theirs:
        server = subprocess.Popen(
            [*PYTHON, "-c", _START, str(theirs.fileno()), *_KERNEL, *modules],
            env=env,
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # Like any kernel, out of the reach of Ctrl-C.
        )
    lock = threading.Lock()

    class Provisioner(LocalProvisioner):
        async def launch_kernel(self, cmd: list[str], **options: Any) -> Any:
            arguments = cmd[cmd.index("-f") :]
            own = {name: options["env"][name] for name in ("IPYTHONDIR", "INVLAB_JOBS")}
            with lock:
                try:
                    ours.send((arguments, options["cwd"], own))
                    self.pid = self.pgid = ours.recv()  # type: ignore[assignment]
                except (EOFError, ConnectionError):
                    raise OSError("The process that starts the kernels has died.") from None
            self.process = _Fork(self.pid)  # type: ignore[assignment]
            return self.connection_info

    with server, ours:
        try:
            yield Provisioner
        finally:
            server.kill()


def serve() -> None:
    """Import the modules on the command line, and then fork a kernel for each request."""
    requests, modules = Connection(int(sys.argv[1])), sys.argv[2:]
    gc.disable()
    for name in modules:
        with suppress(Exception):  # Not a module, or a fault that its chapter will report.
            import_module(name)
    if "invlab.methods" in sys.modules:
        # Numba's first call sets it up, which takes as long as its import.
        import_module("numba").njit(lambda: None)()
    gc.freeze()  # So that no kernel spends time in searching them for garbage.
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Nobody waits for a kernel that has ended.
    with suppress(EOFError):
        while True:
            arguments, folder, own = requests.recv()
            if not (kernel := os.fork()):
                break
            requests.send(kernel)
        requests.close()
        os.setsid()
        os.chdir(folder)
        os.environ.update(own)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        sys.argv[1:] = arguments
        import_module(_KERNEL[0]).launch_new_instance(parent_handle=os.getppid())
