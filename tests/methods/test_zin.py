from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import adjusted_rand_score

from invlab.engine import MLP, Dataset, Module
from invlab.methods import ERM
from invlab.methods.zin import ZIN, sample
from invlab.problems.houses import split_houses
from invlab.problems.time_space import SPACE, TIME

STEPS = 300


def gap(problem, weights):
    """Points of worst accuracy below the invariant ceiling."""
    return 100 * (problem.ceiling - problem.accuracy(weights).amin(0))


@pytest.mark.parametrize("problem", [*TIME, *SPACE], ids=lambda problem: problem.label)
def test_defaults_drop_the_spurious_features_of_every_printed_setting(problem):
    weights = ZIN().fit(problem.train(0), steps=STEPS).weights
    assert not weights[5:10].any()
    assert gap(problem, weights) < 0.5


def test_a_rotation_is_undone_by_a_projection():
    rotation = torch.linalg.qr(torch.randn(10, 10, generator=torch.Generator().manual_seed(0)))[0]
    gaps = []
    for problem in TIME:
        data = problem.train(0)
        fit = ZIN(lam=[0, 20]).fit(replace(data, x=data.x @ rotation), steps=STEPS)
        gaps.append(gap(problem, torch.cat([rotation @ fit.weights[:-1], fit.weights[-1:]])))
    erm, ours = torch.stack(gaps).mean(0)
    assert erm > 25
    assert ours < 2.5


def test_a_small_weight_on_the_penalty_keeps_the_spurious_features():
    used = ZIN(lam=[0.5, 20]).fit(TIME[0].train(0), steps=STEPS).weights[5:10] != 0
    assert used.all(0).tolist() == [True, False]


def test_no_penalty_is_ridge_regression_even_on_nearly_equal_features():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 1)) + 0.05 * rng.normal(size=(500, 3))
    x = (x - x.mean(0)) / x.std(0)
    y = 10 * (x[:, 0] - x[:, 1])
    data = Dataset(torch.tensor(x).float(), torch.tensor(y).float(), "regression")
    expected = Ridge(alpha=500 * 1e-3 / 2).fit(x, y).coef_
    found = ZIN(lam=0, decay=1e-3).fit(data, steps=STEPS).weights[:3, 0]
    assert found.numpy() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("k", [2, 3, 8])
def test_inferred_environments_are_the_true_ones_for_new_z(k):
    fit = ZIN(k=k).fit(SPACE[0].train(0), steps=STEPS)
    z = torch.rand(500, 2, generator=torch.Generator().manual_seed(0))
    (shares,) = fit.environments(z)
    assert shares.shape == (k, 500)
    assert shares.sum(0).numpy() == pytest.approx(1)
    assert adjusted_rand_score(z[:, 1] > 0.5, shares.argmax(0)) > 0.8


def test_z_that_numbers_shuffled_rows_reveals_nothing_and_gives_erm():
    data = TIME[0].train(0)
    z = torch.randperm(5000, generator=torch.Generator().manual_seed(0)).float().unsqueeze(1)
    fit = ZIN(lam=[0, 20]).fit(replace(data, z=z), steps=STEPS)
    assert fit.environments(z)[:, 0].all()
    assert fit.weights[:, 1].numpy() == pytest.approx(fit.weights[:, 0].numpy(), abs=1e-4)


def test_a_model_does_not_depend_on_its_batch_and_history_ends_at_the_fit():
    first, second = TIME[0].train(0), TIME[1].train(1)
    both = ZIN().fit([first, second], steps=100, record=[0, 100])
    assert torch.equal(both.weights[:, 1:], ZIN().fit(second, steps=100, seed=1).weights)
    assert torch.equal(both.history[100].weights, both.weights)
    assert (both.history[0].error([first, second]) > both.error([first, second])).all()


def test_mini_batches_and_a_sample_of_the_rows_find_the_same_features(monkeypatch):
    monkeypatch.setattr(sample, "_ROWS", 2000)
    weights = ZIN().fit(TIME[0].train(0), steps=STEPS, batch_size=256).weights
    assert gap(TIME[0], weights) < 1


def test_a_network_learns_causes_that_have_no_linear_effect():
    def crossed(data):
        generator = torch.Generator().manual_seed(len(data.x))
        a, b = torch.randn(2, len(data.x), generator=generator)
        right = torch.rand(len(a), generator=generator) < 0.9
        b = b.abs() * a.sign() * (2 * data.y - 1) * (2 * right - 1)
        return replace(data, x=torch.column_stack([a, b, data.x[:, 5:]]))

    train, test = crossed(TIME[0].train(0)), crossed(TIME[0].test(0, p_spu=[0.001]))
    erm, ours = ZIN(lam=[0, 20]).fit(train, steps=STEPS, model=MLP()).error(test)[0]
    assert erm > 0.3
    assert ours < 0.14


def test_a_network_that_keeps_every_feature_is_trained_as_far_as_a_long_run_of_erm():
    houses, _ = split_houses("code")
    x, y, year = (torch.tensor(v[::8]).float() for v in (houses.x, houses.y, houses.year))
    data, model = Dataset(x, y, "regression", z=year.unsqueeze(1)), MLP((32,))
    # Rounding alone moves one seed's error by a tenth.
    fit = ZIN().fit([data] * 5, model=model)
    assert fit.shifts[0].kept.all()
    reference = ERM(lr=0.005, decay=1e-3).fit([data] * 5, steps=3000, model=model)
    assert fit.error(data).mean() < 1.05 * reference.error(data).mean()


@pytest.mark.parametrize(
    ("method", "options", "change", "message"),
    [
        (ZIN(), {}, {"z": None}, "give the data z"),
        (ZIN(k=1), {}, {}, "at least 2 environments"),
        (ZIN(lam=-1), {}, {}, "must lie between 0 and inf, not -1"),
        (ZIN(), {"model": Module(torch.nn.Linear)}, {}, "Linear or MLP"),
    ],
)
def test_refusals(method, options, change, message):
    with pytest.raises(ValueError, match=message):
        method.fit(replace(TIME[0].train(0), **change), **options)


def test_too_many_features_are_refused():
    with pytest.raises(ValueError, match="at most 10,000 features"):
        ZIN().fit(Dataset(torch.eye(2, 10_001), torch.arange(2.0), "binary"))
