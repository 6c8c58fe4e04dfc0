import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from torch import nn

from invlab.engine import Module
from invlab.methods import ERM, METHODS, IRMv1, LogUniform
from invlab.problems.houses import HousePrices
from invlab.problems.unit_tests import PROBLEMS, Example3
from invlab.search import (
    SEARCHES,
    Search,
    learning_curves,
    obstacle,
    select,
    selected_method,
    summary,
    sweep,
)
from invlab.search.draws import Draws
from invlab.search.pieces import cut
from invlab.search.plans import plan

SMALL = {"samples": 50, "steps": 30, "trials": 6, "seeds": 2, "jobs": 1, "cache": False}


@pytest.fixture(scope="module")
def rows():
    return sweep(["example3", "example1-scrambled"], ["irmv1", "erm"], search="table1", **SMALL)


def test_one_row_per_run_in_the_order_asked(rows):
    assert list(rows.columns) == [
        *("problem", "method", "trial", "seed", "lr", "decay", "lam"),
        *("train_error", "validation_error", "test_error", "spurious_weight", "failed", "selected"),
        *(
            "rerun",
            "collapsed",
            "n_envs",
            "dim_inv",
            "dim_spu",
            "samples",
            "steps",
            "search",
            "model",
        ),
        "selection",
    ]
    asked = [["example3", "example1-scrambled"], ["irmv1", "erm"], range(6), range(2)]
    assert pd.MultiIndex.from_frame(rows.iloc[:, :4]).equals(pd.MultiIndex.from_product(asked))
    assert rows["lr"].between(1e-3, 1e-1).all()


def test_the_same_seed_gives_the_same_rows_whatever_else_is_asked(rows):
    fewer = sweep("example3", "irmv1", search="table1", **SMALL | {"trials": 2})
    pd.testing.assert_frame_equal(fewer.iloc[:, :12], rows.iloc[:4, :12], rtol=1e-5)


def test_selection_by_hand():
    rows = pd.DataFrame(
        {
            "problem": "p",
            "method": "m",
            "trial": [0, 0, 1, 1, 2, 2],
            "validation_error": [0.0, np.nan, 0.1, 0.5, 0.2, 0.3],
            "test_error": [0.0, np.nan, 0.1, 0.1, 0.2, 0.6],
            "spurious_weight": 0.0,
            "failed": [False, True, False, False, False, False],
        }
    )
    table = summary(select(rows))
    found = table.loc[0, ["trial", "test_error", "test_error_sd", "failed"]].tolist()
    assert found == pytest.approx([2, 0.4, 0.2, 1])
    assert summary(select(rows, by="test_error"))["trial"].item() == 1


class FlippedTest(Example3):
    def sample(self, seed=0, *, oracle=False):
        splits = super().sample(seed, oracle=oracle)
        return replace(splits, test=replace(splits.test, y=1 - splits.test.y))


def test_test_labels_cannot_change_the_selection(rows):
    flipped = sweep(FlippedTest, "irmv1", search="table1", **SMALL)
    assert flipped["selected"].equals(rows["selected"][:12])
    np.testing.assert_allclose(flipped["test_error"], 1 - rows["test_error"][:12])


def test_diverged_trials_are_recorded_and_never_selected():
    rows = sweep("example1", "erm-descent", search=Search({"lr": LogUniform(-3, 4)}), **SMALL)
    assert 0 < rows["failed"].sum() < len(rows)
    assert rows["selected"].sum() == 2
    assert not (rows["selected"] & rows["failed"]).any()
    hopeless = sweep("example1", "erm-descent", search=Search({"lr": LogUniform(4, 5)}), **SMALL)
    assert not hopeless["selected"].any()
    assert summary(hopeless)[["test_error"]].isna().all(axis=None)


@pytest.mark.parametrize(("n_envs", "dim_inv", "dim_spu"), [(2, 3, 0), (7, 1, 4)])
def test_every_method_trains_on_every_problem_that_it_accepts(n_envs, dim_inv, dim_spu):
    sizes = {"n_envs": n_envs, "dim_inv": dim_inv, "dim_spu": dim_spu}
    for kind in PROBLEMS.values():
        problem = kind(samples=30, scrambled=True, **sizes)
        methods = [name for name in METHODS if not obstacle(problem, name)]
        assert len(methods) == len(METHODS) - 2 - 2 * (problem.task == "regression")
        methods.remove("hrm")  # Its rounds take the same time whatever the steps.
        rows = sweep(problem, methods, **SMALL | {"steps": 5, "trials": 2, "seeds": 1})
        assert rows["selected"].sum() == len(methods)
        assert (rows["spurious_weight"].dropna() == 0).all() == (dim_spu == 0)


def test_a_value_that_is_set_is_not_searched():
    rows = sweep("example2", {"mine": IRMv1(decay=0)}, **SMALL)
    assert set(rows["method"]) == {"mine"}
    assert set(rows["decay"]) == {0}
    assert rows["lam"].nunique() == 6


def test_draws_follow_their_distributions():
    drawn = SEARCHES["aubin"].draw(IRMv1(), range(2000))
    exponents = np.log10([drawn.lr, drawn.decay, 1 - np.array(drawn.lam)])
    expected = np.linspace([-4, -6, -3], [-2, -2, -0.3], 5)
    np.testing.assert_allclose(np.quantile(exponents, np.linspace(0, 1, 5), 1), expected, atol=0.12)
    assert np.abs(np.corrcoef(exponents) - np.eye(3)).max() < 0.07


def test_a_curve_passes_through_the_results_of_shorter_sweeps(rows):
    longer = sweep("example3", "irmv1", search="table1", record=[100, 30], **SMALL | {"steps": 100})
    np.testing.assert_array_equal(longer["spurious_weight@30"], rows["spurious_weight"][:12])
    curves, columns = learning_curves(longer), ["test_error", "spurious_weight"]
    assert curves["step"].tolist() == [30, 100, 30, 100]
    np.testing.assert_array_equal(curves[columns][1::2], longer[longer["selected"]][columns])
    assert "test_error@30" not in summary(longer)


def test_the_selected_method_fits_as_it_did_in_the_sweep(rows):
    problem = Example3(samples=50)
    splits = problem.sample(0)
    fit = selected_method(rows, problem, "irmv1").fit(splits.train, steps=30)
    expected = rows[rows["selected"]]["spurious_weight"].iloc[0]
    assert splits.spurious_weight(fit.weights).item() == pytest.approx(expected, rel=1e-4)


def test_a_users_module_is_scored_like_the_built_in_model():
    options = SMALL | {"steps": 600, "trials": 1}
    method = ERM(lr=0.05, decay=0.01)
    own = sweep("example3", method, model=Module(nn.Linear), **options)
    built_in = sweep("example3", method, **options)
    np.testing.assert_allclose(own["test_error"], built_in["test_error"], atol=0.01)


class Namesake(ERM):
    name = "erm"


@pytest.mark.parametrize(
    ("problem", "method", "options", "message"),
    [
        ("example4", "erm", {}, "Choose from: example1"),
        ("example1", "irm1", {}, "Choose from: erm"),
        ("example1", "no.such:Thing", {}, "Cannot load"),
        ("example1", "pathlib:Path", {}, "not a subclass"),
        ("example1", "isr-mean", {}, "cannot be used on example1"),
        ("example1", [ERM, Namesake], {}, "Two entries"),
        ("example1", "erm", {"seeds": [1, 1]}, "lists a seed twice"),
        ("example1", "erm", {"seeds": [-1]}, "whole numbers from 0"),
        ("example1", "erm", {"seeds": 0}, "at least one"),
        ("example1", "erm", {"rerun": [1, 2]}, "1 is among the search's"),
        ("example1", "erm", {"select": "train"}, "Choose from: validation"),
        ("example1", "erm", {"model": "mlp:wide"}, "Unknown model"),
        ("example1", "erm", {"settings": {"p_inv": 0.8}}, "Nothing .* 'p_inv'.*erm.lr"),
        ("time", "erm", {"settings": {"p_inv": "high"}}, "p_inv needs a value such as 0.9"),
        ("time", "erm", {"n_envs": 4}, "Nothing in this sweep has a setting 'n_envs'"),
        (HousePrices(holdout=0), "erm", {}, "no validation rows"),
        (HousePrices(), "oracle", {}, "nobody knows"),
        ("example1", [], {}, "would have 0"),
        ("example1", "erm", {"search": "grid"}, "Choose from: aubin"),
        ("example1", "erm", {"trials": 0}, "trials must be"),
        ("example1", "erm", {"trials": 10**9}, "1 to 1,000,000 runs"),
        ("example2", "erm", {"samples": 10**12}, "GB of memory"),
        ("example2", "erm", {"samples": 10**9, "seeds": 10**5}, "GB of memory"),
        ("example2", "erm", {"n_envs": 10**10, "samples": 2}, "GB of memory"),
        ("example1", "erm", {"dim_inv": 10**6, "samples": 2}, "GB of memory"),
        ("example2-scrambled", "erm", {"dim_spu": 10**6, "samples": 2}, "GB of memory"),
        ("example2", "zin", {}, "needs auxiliary information"),
        ("example2", "erm", {"device": "cuda:99"}, "no such GPU"),
    ],
)
def test_refusals_name_the_cause(problem, method, options, message):
    with pytest.raises(ValueError, match=message):
        sweep(problem, method, **SMALL | options)


@pytest.mark.parametrize(
    "change", [{"n_envs": 10}, {"steps": 5}, {"search": "wide"}, {"model": nn.Linear}]
)
def test_sweeps_with_different_settings_are_never_merged(change):
    a, b = (sweep("example3", "and-mask", **SMALL | each) for each in ({}, change))
    apart, both = pd.concat([summary(a), summary(b)], ignore_index=True), pd.concat([a, b])
    pd.testing.assert_frame_equal(summary(both).drop(columns=[*change]), apart)
    assert select(both)["selected"].equals(both["selected"])
    with pytest.raises(ValueError, match=f"differ in .'{next(iter(change))}'"):
        selected_method(both, "example3", "and-mask")


def test_rows_of_format_1_are_summarised_but_not_merged(rows):
    old = rows.loc[:, :"selected"]
    pd.testing.assert_frame_equal(summary(old), summary(rows).drop(columns="selection"))
    assert len(summary(pd.concat([old, rows]))) == 2 * len(summary(rows))
    with pytest.raises(ValueError, match="no column tells apart"):
        summary(pd.concat([old, old]))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_wide_problems_run_under_a_cap_on_memory_and_larger_ones_are_refused():
    program = """
import psutil, pytest
from invlab import sweep
small = {"steps": 2, "trials": 1, "seeds": 1, "jobs": 1, "cache": False}
sweep("example3", "erm", samples=20, **small)
process = psutil.Process()
process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 2**30,) * 2)
for name, sizes in {
    "example3": {"dim_spu": 100_000, "samples": 20},
    "example1": {"dim_spu": 3000, "n_envs": 50, "samples": 20},
}.items():
    assert not sweep(name, ["erm", "ib-irm"], **sizes, **small)["failed"].any()
with pytest.raises(ValueError, match="GB of memory"):
    sweep("example3", "erm", samples=3_000_000, **small)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_methods_share_each_draw(monkeypatch):
    drawn, sample = [], Example3.sample

    def counted(self, seed=0, *, oracle=False):
        drawn.append((seed, oracle))
        return sample(self, seed, oracle=oracle)

    monkeypatch.setattr(Example3, "sample", counted)
    sweep("example3", ["erm", "oracle", "irmv1", "iga"], **SMALL)
    assert sorted(drawn) == [(0, False), (0, True), (1, False), (1, True)]


def test_the_draws_that_are_kept_fit_their_room():
    # Nearly all of such a draw is its rotation, of 160 kB.
    problem, draws = Example3(samples=2, dim_spu=195, scrambled=True), Draws(room=500_000)
    kept = [draws.sample(problem, seed) is draws.sample(problem, seed) for seed in range(4)]
    assert kept == [True, True, False, False]


def test_a_method_that_writes_into_its_rows_spoils_no_other():
    class Eraser(ERM):
        def train(self, batch, steps, record):
            for data in batch.data:
                data.x.zero_()
            return super().train(batch, steps, record)

    both = sweep("example3", [Eraser, "erm"], **SMALL).query("method == 'erm'")
    alone = sweep("example3", "erm", **SMALL)
    assert both["train_error"].tolist() == alone["train_error"].tolist()


def test_a_piece_reads_no_more_than_stays_in_the_cache():
    def draws(problem):
        jobs = plan(problem, "erm", {}, {}, None, None)
        return [len(piece.draws) for piece in cut(jobs, SEARCHES["aubin"], range(50), [0])]

    # One draw of 3 × 10,000 rows is 1.3 MB, but a regression reads only its moments.
    assert sum(draws("example3")) == 50
    assert 4 <= min(draws("example3")) <= max(draws("example3")) <= 8
    assert len(draws("example1")) <= 2
