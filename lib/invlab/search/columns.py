"""The columns of a sweep's rows. A name alone says what kind it is, so a CSV needs no legend."""

from collections.abc import Iterable

RUN = ("problem", "method", "trial", "seed")
ERRORS = ("train_error", "validation_error", "leave_one_out_error")
"""What can be measured without the test rows."""
FLAGS = ("failed", "selected", "rerun", "collapsed")
SIZES = ("n_envs", "dim_inv", "dim_spu", "samples")
SETTINGS = (*SIZES, "steps", "search", "model", "selection")
SELECTIONS = {
    "validation": "validation_error",
    "leave-one-out": "leave_one_out_error",
    "test": "test_error",
}
"""Each way to select a trial, and the column that it minimises."""


def measures(names: Iterable[str]) -> list[str]:
    """What the problem measured, also at recorded steps, as in `test_error@100`."""
    return [name for name in names if name.startswith(("test_", "spurious_weight"))]


def settings(names: Iterable[str]) -> list[str]:
    """What was fixed for a whole search, such as `steps`, `problem.p_inv` or `method.k`."""
    return [name for name in names if name in SETTINGS or name.startswith(("problem.", "method."))]


def hyperparameters(names: Iterable[str]) -> list[str]:
    """What differs from trial to trial: all the other columns."""
    names = list(names)
    taken = {*RUN, *ERRORS, *FLAGS, *measures(names), *settings(names)}
    return [name for name in names if name not in taken]
