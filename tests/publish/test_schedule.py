"""The order of the chapters, the time left, and kernels that share their imports."""

import json
import os
import signal
import sys

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_book import write_chapter

from invlab.publish import chapters, progress, schedule
from invlab.publish.kernel import BuildError
from invlab.publish.progress import Task, seconds_left


def test_the_longest_starts_first_in_a_kernel_that_no_other_has_touched(sources, capsys):
    (sources / progress.TIMES).write_text(json.dumps({"one": 1, "two": 9}))
    code = "print('numpy' in sys.modules, hasattr(sys, 'mark'))\nsys.mark = 1\nimport numpy"
    for name in ("one", "two"):
        write_chapter(sources, name, "import sys", code)
    done = schedule.execute_all(sources, chapters.load_all(sources, "quick", {}))
    assert capsys.readouterr().err.startswith("two: started")
    assert [one.outputs[-1][0].text for one in done] == [f"{sys.platform == 'linux'} False\n"] * 2


def test_a_long_chapter_gets_more_of_the_cores(sources, monkeypatch):
    monkeypatch.setenv("INVLAB_JOBS", "4")
    (sources / progress.TIMES).write_text(json.dumps({"one": 1, "two": 3}))
    for name in ("one", "two"):
        write_chapter(sources, name, "import os\nprint(os.environ['INVLAB_JOBS'])")
    done = schedule.execute_all(sources, chapters.load_all(sources, "quick", {}))
    cores = {one.chapter.name: one.outputs[-1][0].text for one in done}
    assert cores == {"one": "1\n", "two": "3\n"}


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 64), st.lists(st.floats(0.1, 1e4), max_size=20))
def test_the_chapters_at_work_never_hold_more_than_the_cores(cores, seconds):
    jobs, at_once = schedule.share(cores, dict(enumerate(seconds)))
    assert at_once >= 1
    assert sum(sorted(jobs.values())[-at_once:]) <= cores


def test_a_kernel_that_dies_fails_only_its_chapter(sources):
    write_chapter(sources, "one", "import os\nos._exit(0)")
    done = []
    with pytest.raises(BuildError, match=r"^Chapter one failed in cell 3: The kernel died[^\n]*$"):
        schedule.execute_all(sources, chapters.load_all(sources, "quick", {}), on_done=done.append)
    assert [one.chapter.name for one in done] == ["two"]


def test_ctrl_c_stops_every_kernel(sources):
    write_chapter(sources, "one", f"import os, time\nos.kill({os.getpid()}, 2)\ntime.sleep(600)")
    before = psutil.Process().children(recursive=True)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        schedule.execute_all(sources, chapters.load_all(sources, "quick", {}))
    signal.signal(signal.SIGINT, previous)
    assert set(psutil.Process().children(recursive=True)) <= set(before)


def test_a_profile_has_its_own_times(sources):
    (sources / progress.TIMES).write_text(json.dumps({"one": 4}))
    quick, paper = (chapters.load_all(sources, name, {}) for name in ("quick", "paper"))
    assert progress.expected_seconds(sources, quick) == {"one": 4, "two": 4}
    assert progress.expected_seconds(sources, paper) == {"one": 10, "two": 10}  # None is recorded.


@pytest.mark.parametrize(
    ("tasks", "left"),
    [
        ([Task(30, 5), Task(20, 5), Task(20, 5)], 40),
        ([Task(30, 5, start=90), Task(20, 5, start=95), Task(10, 5)], 25),
        ([Task(10, 5, 5, start=70, end=100), Task(20, 5)], 40),
        ([Task(10, 5, 1, start=50)], 20),
    ],
    ids=["nothing has started", "two are running", "a machine half as fast", "overdue"],
)
def test_the_time_left_on_two_cores(tasks, left):
    assert seconds_left(tasks, 2, now=100) == pytest.approx(left)
