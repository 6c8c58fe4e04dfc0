from dataclasses import FrozenInstanceError, replace

import pytest
import torch

from invlab.engine import MLP, Batch, Dataset, Linear
from invlab.methods import IGA, GradientZIN, IRMv1
from invlab.problems.unit_tests import Example1, Example3


@pytest.mark.parametrize("options", [{}, {"model": MLP((4,))}, {"batch_size": 30}])
def test_a_model_does_not_depend_on_its_batch(options):
    data = [Example3(samples=50).sample(seed).train for seed in range(3)]
    rates = torch.linspace(0.01, 0.05, 20).tolist()
    together = IRMv1(lr=rates).fit(data, steps=30, **options)
    alone = IRMv1(lr=rates[17]).fit(data[2], steps=30, seed=2, **options)
    torch.testing.assert_close(together.weights[:, 2 * 20 + 17], alone.weights[:, 0])


@pytest.mark.parametrize("problem", [Example1, Example3])
@pytest.mark.parametrize("model", [Linear(), MLP((4,))])
def test_a_diverging_trial_leaves_its_neighbours_alone(problem, model):
    data = problem(samples=50).sample().train
    calm = IGA(lr=[0.01, 0.01, 0.02]).fit(data, steps=20, model=model)
    wild = IGA(lr=[0.01, 3e38, 0.02], decay=[0, 9, 0]).fit(data, steps=20, model=model)
    assert wild.failed.tolist() == [[False, True, False]]
    assert wild.error(data).isnan().tolist() == [[False, True, False]]
    assert torch.equal(wild.weights[:, ::2], calm.weights[:, ::2])


def test_a_mini_batch_draws_evenly_from_every_environment(device):
    env = (torch.arange(100) % 50 == 7).long()
    data = Dataset(torch.arange(100.0).unsqueeze(1), torch.arange(100.0), "regression", env)
    rows = Batch([data], [0], model=Linear(), batch_size=40, device=device).draw()
    assert rows.counts.tolist() == [[20, 20]]
    assert set(rows.y[rows.env == 1].tolist()) == {7, 57}
    assert torch.equal(rows.x[..., 0], rows.y)


def test_errors_by_environment():
    x, env = torch.tensor([[1.0], [2.0], [-1.0], [-3.0]]), torch.tensor([0, 0, 0, 1])
    data = Dataset(x, torch.tensor([1.0, 0.0, 0.0, 1.0]), "binary", env)
    fit = Batch([data], [0], model=Linear()).predictor(torch.tensor([[1.0], [0.0]]))
    assert fit.errors(data).flatten().tolist() == pytest.approx([1 / 3, 1])


def test_a_batch_cannot_be_changed():
    batch = Batch([Example3(samples=9).sample().train], [0], model=Linear())
    with pytest.raises(FrozenInstanceError):
        batch.rows = batch.pooled().rows


@pytest.mark.parametrize("method", [IRMv1(), IGA(lam=1), GradientZIN(lam=9)], ids=repr)
def test_a_weight_counts_as_repeated_rows(method):
    data = Example3(samples=20).sample().train
    data = replace(data, x=data.x.double(), z=torch.ones(60, 1))
    weight = torch.arange(60) % 3 + 1
    repeated = data.take(torch.arange(60).repeat_interleave(weight))
    fits = [method.fit(d, steps=20) for d in (replace(data, weight=weight), repeated)]
    torch.testing.assert_close(fits[0].weights, fits[1].weights)


def test_a_mini_batch_draws_rows_as_often_as_their_weights_say(device):
    rows = torch.arange(4000.0)
    data = Dataset(rows[:, None], rows, "regression", rows % 2, weight=1 + 8 * (rows < 400))
    drawn = Batch([data], [0], model=Linear(), batch_size=3000, device=device).draw()
    assert drawn.counts.tolist() == [[1500, 1500]]
    assert (drawn.y < 400).float().mean().item() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": torch.tensor([[torch.nan], [1]])}, "x has missing"),
        ({"x": torch.tensor([[1.0] * 99 + [torch.nan], [2.0] * 100])}, "x has missing"),
        ({"x": torch.tensor([[-torch.inf], [1]])}, "x has missing or infinite"),
        ({"z": torch.tensor([[0], [torch.inf]])}, "z has missing or infinite"),
        ({"y": torch.tensor([-1.0, 1])}, "0 or 1"),
        ({"y": torch.zeros(3)}, "one row per example"),
        ({"env": torch.tensor([0, 2])}, "no gaps"),
        ({"task": "ranking"}, "Choose from"),
    ],
)
def test_bad_data_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Dataset(**{"x": torch.ones(2, 1), "y": torch.ones(2), "task": "binary", **change})
