"""Executing chapters side by side."""

import json
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from tqdm import tqdm

from invlab.folders import cache_folder
from invlab.machine import default_jobs
from invlab.publish import progress, store
from invlab.publish.chapters import SOURCES, Chapter, load_all
from invlab.publish.kernel import BuildError, execute, kernels
from invlab.publish.summary import Executed, cost_here


def execute_changed(
    sources: Path, chapters: list[Chapter], meanwhile: Callable[[], Any] = lambda: None
) -> list[Executed]:
    """Every chapter with its outputs, from the cache where nothing has changed."""
    keys = {chapter.name: store.key(chapter) for chapter in chapters}
    done = {c.name: old for c in chapters if (key := keys[c.name]) and (old := store.load(c, key))}
    for name in done:
        print(f"{name}: unchanged", file=sys.stderr)

    def keep(executed: Executed) -> None:
        name = executed.chapter.name
        done[name] = executed
        # After an edit during the run, there is no telling which version gave these outputs.
        if (key := keys[name]) and key == store.key(executed.chapter):
            store.save(executed, key)

    changed = [chapter for chapter in chapters if chapter.name not in done]
    execute_all(sources, changed, on_done=keep, meanwhile=meanwhile)
    return [done[chapter.name] for chapter in chapters]


def execute_all(
    sources: Path,
    chapters: Sequence[Chapter],
    *,
    folder: Path | None = None,
    on_done: Callable[[Executed], Any] = lambda _: None,
    meanwhile: Callable[[], Any] = lambda: None,
) -> list[Executed]:
    """Execute every chapter, even if some fail; then raise for those that did."""
    seconds = progress.expected_seconds(sources, chapters)
    jobs, at_once = share(default_jobs(), seconds)
    seconds = {name: seconds[name] / jobs[name] for name in seconds}
    # The longest start first, so that no core is left with a long one at the end.
    chapters = sorted(chapters, key=lambda chapter: -seconds[chapter.name])
    bar = progress.Bar(chapters, seconds, at_once)
    cold = not any(cache_folder().glob("*"))
    peak_bytes = 0

    def run(chapter: Chapter) -> Executed:
        def tell(text: str) -> None:
            if "\r" in text:  # The chapter's own progress bar, which redraws itself.
                bar.set_postfix_str(text.strip().rpartition("\r")[2])
            elif text.strip():
                tqdm.write(f"{chapter.name}: {text.strip()}", sys.stderr)

        tell("started")
        task = bar.tasks[chapter.name]
        task.start = time.monotonic()
        own, on_cell = partial(start, jobs[chapter.name]), partial(bar.cell_done, chapter.name)
        try:
            shown = execute(chapter, manager=own, folder=folder, on_cell=on_cell, on_stderr=tell)
        except BuildError:
            tell("failed")
            raise
        finally:
            task.end = time.monotonic()
        cost = cost_here(jobs[chapter.name], task.end - task.start, peak_bytes, cold)
        on_done(executed := Executed(chapter, *shown, cost))
        tell(f"done in {cost.seconds:.0f} s")
        return executed

    with bar, kernels(chapters) as start, ThreadPoolExecutor(at_once) as pool:
        futures = [pool.submit(run, chapter) for chapter in chapters]
        try:
            meanwhile()
            while wait(futures, timeout=0.5).not_done:
                bar.refresh()
                theirs = _for_each_child(lambda child: child.memory_info().rss)
                peak_bytes = max(peak_bytes, psutil.Process().memory_info().rss + sum(theirs))
        except KeyboardInterrupt:
            pool.shutdown(wait=False, cancel_futures=True)
            # Kernels have their own process groups, so Ctrl-C does not reach them.
            while any(future.running() for future in futures):
                _for_each_child(psutil.Process.kill)
                wait(futures, timeout=0.2)
            raise
    if errors := [str(e) for f in futures if isinstance(e := f.exception(), BuildError)]:
        raise BuildError("\n".join(errors))
    return [future.result() for future in futures]


def share(cores: int, seconds: dict[str, float]) -> tuple[dict[str, int], int]:
    """Each chapter's cores, and how many chapters run at once.

    A long chapter gets several for its sweeps, or it would still be running after all the others.
    """
    total = sum(seconds.values())
    jobs = {name: max(1, round(cores * own / total)) for name, own in seconds.items()}
    return jobs, cores - sum(own - 1 for own in jobs.values())


def _for_each_child(action: Callable[[psutil.Process], Any]) -> list[Any]:
    results = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            results.append(action(child))
    return results


if __name__ == "__main__":  # `make times`
    book = execute_changed(SOURCES, load_all(SOURCES, "quick", {}))
    times = {done.chapter.name: done.cost.seconds for done in book}
    (SOURCES / progress.TIMES).write_text(json.dumps(times, indent=1) + "\n")
