"""Choosing a trial from a sweep's rows, and looking at the choice."""

from dataclasses import replace

import numpy as np
import pandas as pd

from invlab.methods import Method
from invlab.search import columns
from invlab.search.names import MethodLike, ProblemLike, find_method, find_problem

_PAIR = ["problem", "method"]


def select(rows: pd.DataFrame, by: str = "validation_error") -> pd.DataFrame:
    """Choose, for each problem and method, the trial with the lowest mean over the seeds.

    A trial that failed on any seed is never chosen, and the first of equally good ones wins. The
    seeds of a rerun have no say.

    Args:
        rows: A sweep's rows.
        by: The column to minimise.

    Returns:
        The rows, with new columns `selected` and `selection`.
    """
    if by not in rows:
        raise ValueError(f"These rows have no column {by!r} to select by.")
    runs, trial = _runs(rows), rows["trial"].to_numpy()
    votes = pd.DataFrame({"run": runs, "trial": trial, "value": rows[by].to_numpy()})
    # A lone trial needs no validation rows, as long as it did not fail.
    alone = votes.groupby("run")["trial"].transform("nunique").eq(1) & ~_flag(rows, "failed")
    votes["value"] = votes["value"].mask(alone, 0)
    trials = votes[~_flag(rows, "rerun")].groupby(["run", "trial"])["value"]
    means = trials.mean()[trials.count() == trials.size()]
    best = list(means.groupby(level=0).idxmin())
    rule = next((name for name, column in columns.SELECTIONS.items() if column == by), by)
    return rows.assign(selected=pd.MultiIndex.from_arrays([runs, trial]).isin(best), selection=rule)


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    """The selected trial of each problem and method, averaged over its seeds.

    If that trial was rerun, only the new seeds count. Rows of several sweeps stay apart, and the
    settings in which they differ, such as `n_envs`, become columns.

    Args:
        rows: The rows of one sweep or of several.

    Returns:
        A row for each search: its trial and hyperparameters, each measure's mean, its population
        standard deviation (as `test_error_sd`), the number of `seeds` and of `failed` runs, and
        the `selection` rule. If any run `collapsed`, also how many of the reported ones did.
    """
    names, rows = _names(rows), rows.set_axis(_runs(rows))
    drawn, chosen = ["trial", *columns.hyperparameters(rows)], _chosen(rows).groupby(level=0)
    first = rows[~rows.index.duplicated()]
    table = first[names].join(chosen[drawn].first())
    # A run that failed on a new seed leaves no mean, rather than a flattering one.
    whole = chosen["test_error"].count() == chosen.size()
    for name in [*rows.filter(items=columns.ERRORS[1:]), *columns.measures(rows)]:
        if "@" not in name:
            table[name] = chosen[name].mean()[whole]
        if "@" not in name and name.startswith("test_"):
            table[f"{name}_sd"] = chosen[name].std(ddof=0)[whole]
    table["seeds"] = chosen.size()
    table["failed"] = rows["failed"].groupby(level=0).sum()
    if _flag(rows, "collapsed").any():
        table["collapsed"] = chosen["collapsed"].sum()
    if "selection" in rows:
        table["selection"] = first["selection"]
    return table.astype({"trial": "Int64", "seeds": "Int64"}).reset_index(drop=True)


def selected_method(rows: pd.DataFrame, problem: ProblemLike, method: MethodLike) -> Method:
    """A method with the hyperparameters that a sweep selected.

    Args:
        rows: The sweep's rows.
        problem: A name, a class or an instance.
        method: The same.

    Returns:
        The method, ready to `fit`.
    """
    test = find_problem(problem)
    found = find_method(method, test)
    chosen = rows[rows["selected"] & (rows[_PAIR] == [test.label, found.name]).all(axis=1)]
    if chosen.empty:
        raise ValueError(f"These rows select no trial of {found.name} on {test.label}.")
    if _runs(chosen).any():
        raise ValueError(f"These rows hold sweeps that differ in {_names(chosen)[2:]}. Give one.")
    row = _chosen(chosen.set_axis(_runs(chosen))).iloc[0]
    # A column is float if another method has no such setting.
    fixed = {
        name: type(value)(row[f"method.{name}"])
        for name, value in vars(found).items()
        if isinstance(value, int | float | str) and pd.notna(row.get(f"method.{name}"))
    }
    return replace(found, **fixed | {name: row[name] for name in found.hyperparameters()})


def learning_curves(rows: pd.DataFrame) -> pd.DataFrame:
    """The selected trials' measures along the way.

    Args:
        rows: The rows of a sweep that was given steps to `record`.

    Returns:
        A row for each problem, method, seed and recorded `step`.
    """
    chosen = _chosen(rows.set_axis(_runs(rows)))
    recorded = chosen.set_index([*_names(rows), "seed"]).filter(like="@")
    if recorded.columns.empty:
        raise ValueError("These rows hold no curves. Give the sweep some steps to `record`.")
    recorded.columns = recorded.columns.str.split("@", expand=True).rename([None, "step"])
    return recorded.stack("step", future_stack=True).reset_index().astype({"step": int})


def _flag(rows: pd.DataFrame, name: str) -> np.ndarray:
    """False where the rows do not say, as those of format 1 do not."""
    return rows[name].eq(True).to_numpy() if name in rows else np.zeros(len(rows), bool)


def _chosen(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that count, given an index of `_runs`: the selected trial's, on its newest seeds."""
    chosen = rows[rows["selected"]]
    drawn = chosen[["trial", *columns.hyperparameters(rows)]].groupby(level=0).nunique()
    if (mixed := (drawn > 1).any(axis=1)).any():
        problem, method = chosen.loc[[mixed.idxmax()], _PAIR].iloc[0]
        raise ValueError(
            f"These rows select different trials of {method} on {problem} for different seeds. "
            "If they come from one search, choose again with select(rows)."
        )
    fresh = pd.Series(_flag(chosen, "rerun"), chosen.index)
    return chosen[(fresh == fresh.groupby(level=0).transform("any")).to_numpy()]


def _names(rows: pd.DataFrame) -> list[str]:
    """The columns that tell one search in `rows` from another."""

    def varies(name: str) -> bool:
        owner, own, _ = name.partition(".")
        # Between two methods, or two problems, the labels are enough.
        counts = rows.groupby(owner)[name].nunique(False) if own else rows[name].nunique(False)
        return bool(np.any(counts > 1))

    return _PAIR + [name for name in columns.settings(rows) if varies(name)]


def _runs(rows: pd.DataFrame) -> np.ndarray:
    """For each row, the number of its search: one method on one problem, at one setting."""
    names = _names(rows)
    if "seed" in rows and (twice := rows.duplicated([*names, "trial", "seed"])).any():
        problem, method = rows[twice.to_numpy()].iloc[0][_PAIR]
        raise ValueError(
            f"These rows hold several sweeps of {method} on {problem}, which no column tells "
            "apart. Give each its own name in the `method` or `problem` column."
        )
    return rows.groupby(names, sort=False, dropna=False).ngroup().to_numpy()
