"""Problems beyond the unit tests, the ways to select, and reruns, against direct fits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from invlab.engine import Dataset, Glorot
from invlab.methods import ERM, IRM, CollapseWarning, GradientZIN
from invlab.problems.benchmark import Given
from invlab.problems.houses import HousePrices
from invlab.problems.time_space import TIME, Time
from invlab.problems.unit_tests import Example2, Example3
from invlab.search import select, selected_method, summary, sweep
from invlab.search.pieces import Piece

SMALL = {"steps": 30, "jobs": 1, "cache": False, "progress": False}


def test_settings_of_one_shape_train_together_and_each_gets_its_own_accuracy(monkeypatch):
    pieces, real = [], Piece.__call__
    monkeypatch.setattr(Piece, "__call__", lambda piece: pieces.append(piece) or real(piece))
    problems = [replace(problem, samples=100) for problem in TIME[:3]]
    rows = sweep(problems, "zin-gradient", search="published", seeds=[3, 4], **SMALL)
    assert len(pieces) == 1
    assert len(rows) == 6
    for row in rows.itertuples():
        problem = next(p for p in problems if p.label == row.problem)
        fit = GradientZIN().fit(problem.train(row.seed), steps=30, seed=row.seed)
        exact = problem.accuracy(fit.weights)
        found = [row.test_accuracy, row.test_worst_accuracy]
        assert found == pytest.approx([exact.mean().item(), exact.min().item()], abs=1e-4)


def test_houses_follow_their_authors_protocol():
    options = {"search": "published", "seeds": 1, "settings": {"holdout": "0"}, **SMALL}
    rows = sweep("houses", ["erm", "irm"], **options).set_index("method")
    splits = HousePrices(holdout=0).sample()
    for method, train in (
        (ERM(lr=0.005, decay=0.002), splits.train.pooled()),
        (IRM(lam=1000, warmup=5000 / 5901), splits.train),
    ):
        errors = method.fit(train, steps=30, model=Glorot((32,))).errors(splits.test)
        found = rows.loc[method.name, ["test_error", "test_worst_error", "test_error_1970"]]
        assert found.tolist() == pytest.approx(
            torch.stack([errors.mean(), errors.max(), errors[0, 0, 0]]).tolist()
        )
    assert rows["selected"].all()


def test_held_out_houses_are_not_trained_on():
    whole, splits = HousePrices(holdout=0).sample().train, HousePrices(holdout=0.2).sample(1)
    assert len(splits.validation.y) == pytest.approx(0.2 * len(whole.y), abs=4)
    assert torch.equal(
        torch.cat([splits.train.y, splits.validation.y]).sort()[0], whole.y.sort()[0]
    )


def test_the_oracle_in_time_reaches_the_ceiling():
    rows = sweep("time", "oracle", search="published", seeds=1, **SMALL | {"steps": 500})
    assert rows["test_accuracy"].item() == pytest.approx(Time().ceiling, abs=0.005)


def test_a_unit_test_can_carry_z():
    class Dated(Example3):
        def draw(self, env, rng):
            return *super().draw(env, rng), np.full(self.samples, env[0])

    train = Dated(samples=20).sample().train
    assert torch.equal(
        train.z.unique(return_inverse=True)[1].flatten().bincount(), train.env.bincount()
    )
    assert len(sweep(Dated, "zin-gradient", samples=20, trials=1, seeds=1, **SMALL)) == 1


def test_all_skips_what_does_not_apply_and_says_so(caplog):
    rows = sweep("all", ["and-mask-per-example", "zin"], samples=9, trials=1, seeds=1, **SMALL)
    assert len(rows) == 6
    assert rows["problem"].str.contains("scrambled").sum() == 3
    assert len(caplog.records) == 2 + 8
    assert "and-mask-per-example cannot be used on example1-scrambled" in caplog.text


def test_leaving_one_environment_out_by_hand():
    problem, method = Example3(samples=40), ERM(lr=0.1, decay=0)
    rows = sweep(problem, method, select="leave-one-out", trials=1, seeds=[7], **SMALL)
    data, errors = problem.sample(7).train, []
    for env in range(3):
        kept = data.env != env
        rest = Dataset(data.x[kept], data.y[kept], "binary", torch.arange(80) // 40)
        held = Dataset(data.x[~kept], data.y[~kept], "binary")
        errors.append(method.fit(rest, steps=30, seed=7).error(held).item())
    assert rows["leave_one_out_error"].item() == pytest.approx(np.mean(errors))


@pytest.mark.parametrize("rule", ["validation", "leave-one-out", "test"])
def test_each_rule_minimises_its_own_column_and_is_named(rule):
    rows = sweep("example3", "irmv1", samples=40, search="wide", select=rule, **SMALL)
    best = rows.groupby("trial")[f"{rule.replace('-', '_')}_error"].mean().idxmin()
    assert summary(rows).loc[0, ["trial", "selection"]].tolist() == [best, rule]


def test_a_rerun_trains_the_selected_trial_on_new_seeds_which_alone_are_reported():
    problem, options = Example2(samples=40), {"search": "wide", "trials": 5, "seeds": 2, **SMALL}
    plain, rows = (sweep(problem, "irmv1", rerun=n, **options) for n in (0, 3))
    pd.testing.assert_frame_equal(rows[~rows["rerun"]], plain)
    method, fresh = selected_method(plain, problem, "irmv1"), [*map(problem.sample, (2, 3, 4))]
    fit = method.fit([s.train for s in fresh], steps=30, seed=[2, 3, 4])
    errors = fit.error([s.test for s in fresh]).flatten().numpy()
    found = summary(rows).loc[0, ["test_error", "test_error_sd", "seeds"]].tolist()
    assert found == pytest.approx([errors.mean(), errors.std(), 3])
    # However badly the new seeds went, they do not change the choice.
    spoilt = rows.assign(validation_error=rows["validation_error"] + 9 * rows["rerun"])
    assert select(spoilt)["selected"].equals(rows["selected"])


def test_every_setting_of_a_problem_or_method_keeps_searches_apart():
    problems = [Time(samples=30, p_inv=p) for p in (0.8, 0.9)]
    methods = [GradientZIN(k=2), GradientZIN(k=3), GradientZIN(k=3, lam=5)]
    table = summary(sweep(problems, methods, search="published", seeds=2, **SMALL))
    assert (
        len(table.drop_duplicates(["problem.p_inv", "method.k", "method.lam"])) == len(table) == 6
    )


def test_a_fit_with_one_environment_says_so_in_its_row():
    problem = Given(train=Time(samples=30).train().pooled(), test=Time().test(samples=30))
    with pytest.warns(CollapseWarning):
        rows = sweep(problem, ["erm", "irm"], search="published", seeds=2, **SMALL)
    assert summary(rows)["collapsed"].tolist() == [0, 2]


def test_searches_that_chose_differently_are_not_averaged():
    rows = sweep("example3", "erm", samples=20, trials=2, seeds=2, **SMALL)
    with pytest.raises(ValueError, match="different trials"):
        summary(rows.assign(selected=rows["trial"] == rows["seed"]))


def test_rows_of_ones_own_with_three_classes():
    x = torch.randn(300, 3, generator=torch.Generator().manual_seed(0))
    data = Dataset(x, x.argmax(1), "multiclass", torch.arange(300) % 3)
    rows = sweep(Given(train=data, test=data), ERM(lr=0.1), select="leave-one-out", **SMALL)
    assert summary(rows)["test_worst_accuracy"].item() > 0.9
