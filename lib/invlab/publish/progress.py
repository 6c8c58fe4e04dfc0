"""How long chapters should take, and a bar that says how long is left."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from tqdm import tqdm

from invlab.publish import recording
from invlab.publish.chapters import Chapter, code_cells

TIMES = "book/quick-seconds.json"  # `make times` writes it.


def expected_seconds(sources: Path, chapters: Sequence[Chapter]) -> dict[str, float]:
    """What each chapter took on its authors' machine, under the profile nearer to its values."""
    quick = json.loads((sources / TIMES).read_bytes()) if (sources / TIMES).exists() else {}
    paper = {chapter.name: chapter.cost.seconds for chapter in recording.read(sources).chapters}
    known = {}
    for chapter in chapters:
        values = [(chapter.values[p.name], p) for p in chapter.parameters]
        full = sum((value == p.paper) - (value == p.quick) for value, p in values) > 0
        known[chapter.name] = (paper if full else quick).get(chapter.name)
    usual = mean([seconds for seconds in known.values() if seconds] or [10])
    return {name: seconds or usual for name, seconds in known.items()}


@dataclass
class Task:
    """A chapter's progress, with times on the clock of `time.monotonic`."""

    expected: float
    cells: int
    cells_done: int = 0
    start: float | None = None
    end: float | None = None


def seconds_left(tasks: Sequence[Task], at_once: int, now: float) -> float:
    """Play out the rest of the queue, at the pace of the chapters that have finished."""
    finished = [(task.end - task.start, task.expected) for task in tasks if task.start and task.end]
    # Ten seconds at the expected pace keep one short chapter from setting it.
    pace = (10 + sum(took for took, _ in finished)) / (10 + sum(should for _, should in finished))
    cores = []
    for task in tasks:
        if task.start and not task.end:
            spent, share = now - task.start, 1 - task.cells_done / task.cells
            # One that is overdue goes by its cells.
            cores.append(max(task.expected * pace - spent, spent * share / 2))
    cores += [0] * (at_once - len(cores))
    for task in tasks:
        if not task.start:
            cores[cores.index(min(cores))] += task.expected * pace
    return max(cores)


class Bar(tqdm):
    """On a terminal, the cells executed, the time spent and the time left."""

    def __init__(self, chapters: Sequence[Chapter], seconds: dict[str, float], at_once: int):
        self.tasks = {c.name: Task(seconds[c.name], len(code_cells(c.source))) for c in chapters}
        self.at_once = at_once
        total = sum(task.cells for task in self.tasks.values())
        layout = "{n}/{total} cells |{bar:10}| {elapsed}, about {left} left{postfix}"
        super().__init__(total=total, bar_format=layout, disable=None, leave=False)

    @property
    def format_dict(self) -> dict[str, object]:
        left = seconds_left(list(self.tasks.values()), self.at_once, time.monotonic())
        return super().format_dict | {"left": self.format_interval(left + 1)}

    def cell_done(self, chapter: str) -> None:
        self.tasks[chapter].cells_done += 1
        self.update()
