"""A user's module trains as in a plain loop, and every fit comes back as an ordinary module."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from invlab import functional as IF
from invlab.engine import MLP, Dataset, Linear, Module, modules
from invlab.methods import ERM, ISRMean, PlainERM
from invlab.problems.unit_tests import Example3

RNG = np.random.default_rng(0)
X, Y = RNG.normal(3, 2, (90, 2, 4, 4)), RNG.integers(3, size=90)
DATA = Dataset(X, Y, "multiclass", np.arange(90, dtype=np.int8) % 3)


def convolutional(dim=32, outputs=3, momentum=0.1):
    layers = nn.Conv2d(2, 3, 3, bias=False), nn.BatchNorm2d(3, momentum=momentum), nn.Tanh()
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(12, outputs))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(16, 4).requires_grad_(False)
        self.memory, self.head = nn.LSTM(4, 3, batch_first=True), nn.Linear(3, 3)

    def forward(self, x):
        return self.head(self.memory(self.frozen(x.view(len(x), 2, 16)))[0][:, -1])


def plain(module, lr, steps, device):
    module = copy.deepcopy(module).to(device).train()
    optimizer = torch.optim.Adam(module.parameters(), lr=lr)
    torch.manual_seed(0)
    for _ in range(steps):
        optimizer.zero_grad()
        F.cross_entropy(module(DATA.x.to(device)), DATA.y.long().to(device)).backward()
        optimizer.step()
    return module.cpu().eval()


@pytest.mark.parametrize("rates", [[0.01], [0.01, 0.03]])
@pytest.mark.parametrize(
    "make",
    [
        convolutional,
        lambda: convolutional(momentum=None).eval(),
        lambda: nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(32, 3)),
        Recurrent,
    ],
)
def test_an_instance_trains_as_in_a_plain_loop_and_is_left_alone(make, rates, device):
    torch.manual_seed(1)
    module = make()
    before = copy.deepcopy(module.state_dict())
    fit = ERM(lr=rates).fit(DATA, steps=8, model=module, record=[3])
    assert_close(module.state_dict(), before)
    for index, lr in enumerate(rates):
        for found, steps in ((fit, 8), (fit.history[3], 3)):
            expected = plain(module, lr, steps, device)
            assert_close(
                found.to_module(index).state_dict(), expected.state_dict(), atol=1e-4, rtol=0
            )
            assert_close(found.scores(X)[index].T, expected(DATA.x), atol=1e-4, rtol=0)
            wrong = (expected(DATA.x).argmax(1) != DATA.y).double().mean()
            assert_close(found.error(DATA)[0, index], wrong)


@pytest.mark.parametrize(
    ("model", "fresh"),
    [
        (Linear(), lambda: nn.Sequential(nn.Flatten(), nn.Linear(32, 3))),
        (
            MLP((5,)),
            lambda: nn.Sequential(nn.Flatten(), nn.Linear(32, 5), nn.ReLU(), nn.Linear(5, 3)),
        ),
        (Module(convolutional), convolutional),
    ],
)
def test_a_saved_state_loads_into_a_module_of_ones_own(model, fresh, tmp_path):
    fit = ERM(lr=[0.01, 0.1]).fit([DATA, DATA], steps=5, model=model)
    torch.save(fit.to_module(3).state_dict(), tmp_path / "model.pt")
    module = fresh().eval()
    module.load_state_dict(torch.load(tmp_path / "model.pt", weights_only=True))
    assert_close(module(DATA.x), fit.scores(DATA.x)[3].T)
    with pytest.raises(ValueError, match="between 0 and 3"):
        fit.to_module(4)


def test_a_linear_fit_becomes_a_linear_layer_that_shares_nothing_with_it():
    data = Dataset(X[:, 0, 0], Y > 0, "binary", DATA.env)
    fit = ISRMean(dim_inv=3).fit(data, steps=5)
    layer, scores = fit.to_module(), fit.scores(data.x)
    assert type(layer) is nn.Linear
    assert_close(layer(data.x), scores[0].T)
    nn.init.zeros_(layer.weight)
    assert torch.equal(fit.scores(data.x), scores)


class CORAL(PlainERM):
    def penalty(self, stats):
        rows = stats.by_row()
        stats.risk  # noqa: B018 (The scores first, so that the features need a pass of their own.)
        h = rows.features
        return IF.spread(rows.mean(h[:, :, None] * h[:, None])).sum((0, 1))


class Losses(PlainERM):
    def penalty(self, stats):
        rows = stats.by_row()
        return IF.variance(rows.losses, rows.mean).sum(0)


def two_layers(dim, outputs):
    return nn.Sequential(nn.Linear(dim, 4), nn.ReLU(), nn.Linear(4, outputs))


@pytest.mark.parametrize("together", [0, 10**9])
@pytest.mark.parametrize("method", [CORAL, Losses])
@pytest.mark.parametrize("model", [Linear(), MLP((4,)), Module(two_layers)])
def test_a_penalty_on_rows_or_features_follows_autograd(model, method, together, monkeypatch):
    monkeypatch.setattr(modules, "_TOGETHER", together)
    data = Example3(samples=40).sample().train
    fit = method(lr=[0.01, 0.01]).fit(data, steps=5, model=model, record=[0])
    net = fit.history[0].to_module(1)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
    for _ in range(5):
        h = (data.x if isinstance(net, nn.Linear) else net[:-1](data.x)).unflatten(0, (3, 40))
        losses = F.binary_cross_entropy_with_logits(net(data.x)[:, 0], data.y, reduction="none")
        penalty = {
            CORAL: 3 * (h.mT @ h / 40).var(0, correction=0).sum(),
            Losses: losses.view(3, 40).var(1, correction=0).sum(),
        }
        optimizer.zero_grad()
        (losses.mean() + penalty[method]).backward()
        optimizer.step()
    expected = nn.utils.parameters_to_vector(net.parameters())
    torch.testing.assert_close(fit.weights[:, 1], expected, atol=1e-5, rtol=1e-4)


def test_features_do_not_move_running_statistics_twice():
    def build(dim, outputs):
        return nn.Sequential(nn.BatchNorm1d(dim), nn.Linear(dim, outputs))

    fit = CORAL().fit(Example3(samples=40).sample().train, steps=3, model=build)
    assert fit.to_module()[0].num_batches_tracked == 3
