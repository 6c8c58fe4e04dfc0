"""Executing one chapter with papermill, in a kernel of this interpreter."""

import copy
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning import LocalProvisioner
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from invlab.folders import cache_folder, data_folder
from invlab.publish import forks
from invlab.publish.chapters import Chapter, code_cells, shared_imports, tags
from invlab.publish.privacy import without_paths


class BuildError(ValueError):
    """A chapter or a page is at fault; the message says which, and where."""


@contextmanager
def kernels(chapters: Sequence[Chapter]) -> Iterator[Callable[[int, str], type]]:
    """Yield what starts these chapters' kernels, given the cores and a folder for one."""
    env = {
        **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
        # Made absolute, because the kernel starts in another folder.
        "INVLAB_CACHE": str(cache_folder()),
        "INVLAB_DATA": str(data_folder()),
    }
    if sys.platform == "linux" and len(chapters) > 1:  # Elsewhere, it is not safe to fork.
        with forks.provisioner(shared_imports(chapters), env) as provisioner:
            yield partial(_manager, env, provisioner)
    else:
        yield partial(_manager, env, LocalProvisioner)


def execute(
    chapter: Chapter,
    *,
    manager: Callable[[str], type],
    folder: Path | None,
    on_cell: Callable[[], Any],
    on_stderr: Callable[[str], Any],
) -> tuple[dict[str, Any], list[list[NotebookNode]]]:
    """Run every cell in `folder` (by default an empty one), in a kernel from `kernels`.

    Returns the parameters' values and each code cell's outputs, both without local paths.
    Warnings and progress bars go to `on_stderr` as they come, and not into the outputs.
    """
    started: list[NotebookNode] = []

    def ended(cell: NotebookNode, execute_reply: dict[str, Any], **_: Any) -> None:
        # Checked here, because papermill takes `sys.exit(0)` and `exit()` for successes.
        reply = execute_reply["content"]
        asks = [item["source"] for item in reply.get("payload", [])]
        if reply.get("ename") == "SystemExit" or "ask_exit" in asks:
            raise failure("The cell exited before the end of the chapter.")
        if "injected-parameters" not in tags(cell):
            on_cell()

    def failure(cause: str) -> BuildError:
        where = started[-1].id.replace("-", " ") if started else "its start"
        return BuildError(f"Chapter {chapter.name} failed in {where}: {cause}")

    # The path of a socket has room for about 100 bytes.
    short = "/tmp" if os.name == "posix" and len(tempfile.gettempdirb()) > 60 else None
    with tempfile.TemporaryDirectory(prefix="invlab-", dir=short) as scratch:
        try:
            notebook = papermill.execute_notebook(
                copy.deepcopy(chapter.source),
                None,
                parameters=chapter.values,
                progress_bar=False,
                start_timeout=300,  # The defaults are too short for a busy machine.
                iopub_timeout=300,
                kernel_manager_class=manager(scratch),
                resources={"metadata": {"path": str(folder or scratch)}},
                stderr_file=SimpleNamespace(write=on_stderr, flush=lambda: None),
                on_cell_execute=lambda cell, **_: started.append(cell),
                on_cell_executed=ended,
            )
        except papermill.PapermillExecutionError as error:
            raise failure(f"{error.ename}: {error.evalue}") from None
        except DeadKernelError:
            raise failure("The kernel died: it exited, was killed or ran out of memory.") from None
    outputs = [
        [output for output in cell.outputs if output.get("name") != "stderr"]
        for cell in code_cells(notebook)
        if "injected-parameters" not in tags(cell)
    ]
    return tuple(without_paths([chapter.values, outputs], chapter.paths, [Path(scratch)]))


def _manager(env: dict[str, str], provisioner: Callable[..., Any], jobs: int, scratch: str) -> type:
    """A kernel manager that ignores installed kernelspecs and IPython profiles."""
    env = env | {"IPYTHONDIR": scratch, "INVLAB_JOBS": str(jobs)}
    spec = KernelSpec(
        argv=[
            *(*forks.PYTHON, "-m", "ipykernel_launcher", "-f", "{connection_file}"),
            "--log-level=CRITICAL",  # A normal shutdown sometimes logs an error.
            "--HistoryManager.enabled=False",
        ],
        env={name: value.replace("$", "$$") for name, value in env.items()},  # Read as templates.
        language="python",
    )

    class Manager(AsyncKernelManager):
        kernel_spec = spec

        def __init__(self, **options: Any) -> None:
            if os.name == "posix":
                # Sockets in a private folder: kernels that start together race for TCP ports.
                options |= {"transport": "ipc", "ip": f"{scratch}/kernel"}
            super().__init__(**options)
            self.provisioner = provisioner(kernel_spec=spec, parent=self)

    return Manager
