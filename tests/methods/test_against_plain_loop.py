"""Every method, step for step, against an independent loop on autograd and torch.optim."""

from dataclasses import replace

import pytest
import torch
from benchmarks import plain_loop
from torch import nn

from invlab.engine import MLP, Dataset, Linear, Module
from invlab.methods import ERM, METHODS, IRMv1
from invlab.problems.unit_tests import Example1, Example2, Example3

STEPS = 20
TRIALS = {
    "erm": {},
    "erm-descent": {},
    "oracle": {},
    "irmv1": {"lam": [0.5, 0.99]},
    "ib-irm": {"lam": [0.5, 0.99], "gamma": [0.9, 0.1]},
    "iga": {"lam": [1.0, 100.0]},
    "v-rex": {"beta": [1.0, 100.0]},
    "group-dro": {"eta": [0.01, 0.1]},
    "and-mask": {"tau": [0.3, 1.0]},
    "and-mask-aubin": {"tau": [0.3, 0.9]},
    "sand-mask": {"tau": [0.2, 0.5], "k": [0.01, 10.0]},
}
ANY_MODEL = [name for name in TRIALS if name != "and-mask-aubin"]


def network(dim, outputs):
    return nn.Sequential(nn.Linear(dim, 4), nn.ReLU(), nn.Linear(4, outputs))


def compare(name, datasets, model, hypers, tolerance):
    datasets = [replace(data, oracle=name == "oracle") for data in datasets]
    hypers = {"lr": [0.01, 0.03], "decay": [0.0, 0.01], **hypers}
    fit = METHODS[name](**hypers).fit(datasets, steps=STEPS, model=model, record=range(STEPS + 1))
    path = torch.stack([past.weights for past in fit.history.values()])
    for column in range(2 * len(datasets)):
        data, trial = datasets[column // 2], {k: v[column % 2] for k, v in hypers.items()}
        net = None if isinstance(model, Linear) else network(data.x.shape[1], data.outputs)
        expected = plain_loop.train(name, data, path[0, :, column], STEPS, net=net, **trial)
        torch.testing.assert_close(path[1:, :, column], expected, atol=tolerance, rtol=tolerance)
    return path


def uneven(problem, seed):
    """Environments of different sizes, with their rows in no order."""
    data = problem.sample(seed).train
    keep = torch.randperm(len(data.x), generator=torch.Generator().manual_seed(seed))[:-37]
    return Dataset(data.x[keep], data.y[keep], data.task, data.env[keep])


class LatePenalty(IRMv1):
    def penalty(self, stats):
        return super().penalty(stats) * (stats.progress >= 0.5)


class LateDirection(IRMv1):
    def direction(self, stats):
        return super().direction(stats) if stats.progress >= 0.5 else stats.grad(None, 0.5)


@pytest.mark.parametrize("late", [LatePenalty, LateDirection])
def test_a_subclass_of_a_steady_method_is_asked_at_every_step(late):
    data, options = Example3(samples=100).sample(0).train, {"steps": STEPS, "record": [STEPS // 2]}
    ours, erm = late(lam=0.5).fit(data, **options), ERM().fit(data, **options)
    torch.testing.assert_close(ours.history[STEPS // 2].weights, erm.history[STEPS // 2].weights)
    assert (ours.weights - erm.weights).abs().max() > 1e-3


@pytest.mark.parametrize("name", TRIALS)
@pytest.mark.parametrize("problem", [Example1, Example3])
def test_linear_models_in_closed_form(name, problem):
    datasets = [uneven(problem(samples=100, dim_inv=2, dim_spu=3), seed) for seed in (0, 1)]
    path = compare(name, datasets, Linear(), TRIALS[name], 1e-4)
    assert (path[-1] - path[0]).abs().amax(0).min() > 1e-3


@pytest.mark.parametrize("name", ANY_MODEL)
@pytest.mark.parametrize(
    ("task", "model"),
    [("binary", MLP((4,))), ("regression", Module(network)), ("multiclass", MLP((4,)))],
)
def test_networks_by_autograd(name, task, model):
    data = uneven(Example1(samples=40, dim_inv=2, dim_spu=1), 0)
    y = {"binary": data.y > 0, "regression": data.y, "multiclass": data.y.round().clamp(0, 2)}[task]
    data = replace(data, x=data.x.double(), y=y.double(), task=task)
    compare(name, [data], model, TRIALS[name], 1e-7)


def test_per_example_mask_equals_one_environment_per_row():
    data = Example2(samples=25, dim_inv=2, dim_spu=2).sample(0).train
    path = compare("and-mask-per-example", [data], Linear(), {"tau": [0.5, 0.99]}, 1e-4)
    assert (path[0] == 0).all()
    assert (path[-1, 2:4, 0] != 0).all()
    assert (path[-1, 2:4, 1] == 0).all()


def test_no_method_is_left_out():
    elsewhere = {"isr-mean", "irm", "eiil", "eiil-joint", "hrm", "zin", "zin-gradient"}
    assert set(METHODS) == {*TRIALS, "and-mask-per-example", *elsewhere}
