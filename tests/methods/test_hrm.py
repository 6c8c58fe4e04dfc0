"""HRM on a problem of its own kind, and its parts against independent references."""

from dataclasses import replace

import pytest
import torch
from sklearn.linear_model import Lasso
from torch.testing import assert_close

from invlab.engine import MLP, Dataset
from invlab.methods import hrm
from invlab.methods.erm import ERM
from invlab.methods.hrm import HRM
from invlab.problems.selection_bias import selection_bias


def test_it_drops_the_biased_feature_and_beats_erm_under_shift():
    data = [selection_bias(seed=seed).pooled() for seed in range(3)]
    test = selection_bias((-3.0,), (2000,), seed=99)
    fit = HRM(lam=3000).fit(data, steps=400)
    assert fit.kept[:5].all()
    assert not fit.kept[9].any()
    assert (fit.weights[9] == 0).all()
    assert (fit.error(test) < 0.85 * ERM().fit(data, steps=400).error(test)).all()


def test_an_mlp_cannot_see_a_dropped_feature(monkeypatch, device):
    chances = torch.tensor([[0.9], [0.1]], device=device).repeat(5, 1)
    monkeypatch.setattr(hrm, "gates", lambda *_: chances)
    data = selection_bias(samples=(100, 20))
    data = replace(data, y=(data.y > 0).float(), task="binary")
    fit = HRM(rounds=1, decay=0.01).fit(data, steps=5, model=MLP((4,)))
    unmoved = [
        torch.equal(fit.scores(data.x + shift), fit.scores(data.x)) for shift in torch.eye(10)
    ]
    assert unmoved == [False, True] * 5


def test_gates_follow_plain_autograd(monkeypatch):
    monkeypatch.setattr(hrm, "_GATE_STEPS", steps := 90)
    data = selection_bias(samples=(150, 50))
    found = hrm.gates([data], torch.tensor([20.0]), 1.05, [torch.Generator().manual_seed(0)])
    x = torch.column_stack([data.x, torch.ones(200)])
    theta = torch.linalg.lstsq(x, data.y).solution.requires_grad_()
    level = torch.full((10,), 0.5, requires_grad=True)
    optimizer = torch.optim.Adam([{"params": theta, "lr": 0.01}, {"params": level, "lr": 0.003}])

    def risks(gate):
        errors = (x @ (torch.cat([gate, torch.ones(1)]) * theta) - data.y).square()
        return [errors[data.env == e].mean() for e in range(2)]

    for noise in torch.randn(steps, 10, generator=torch.Generator().manual_seed(0)):
        gate = (level + 0.1 * noise).clamp(0, 1)
        slopes = [torch.autograd.grad(r, theta, create_graph=True)[0] for r in risks(gate.detach())]
        spread = (slopes[0] - slopes[1]).square()[:10] / 2
        shut = 10 - torch.special.ndtr(level / 0.1).sum()
        optimizer.zero_grad()
        (sum(risks(gate)) / 2 + 1.05 * (20 * level @ spread + 0.1 * shut**2)).backward()
        optimizer.step()
    assert_close(found[:, 0], torch.special.ndtr(level / 0.1).detach(), atol=2e-5, rtol=0)
    assert found.min() < 0.999


def test_the_lasso_agrees_with_scikit_learn():
    data = selection_bias(samples=(200, 100))
    found = hrm._lasso([hrm._table(data)], torch.tensor([0.1] * 10 + [0.0]))[:, 0]
    expected = Lasso(alpha=0.05, tol=1e-8).fit(data.x.double(), data.y.double())
    assert found[:10].numpy() == pytest.approx(expected.coef_, abs=0.02)


def test_clustering_separates_two_lines_and_leaves_no_group_empty():
    generator = torch.Generator().manual_seed(0)
    x, line = torch.randn(300, 1, generator=generator), torch.arange(300) % 2
    crossing = Dataset(x, x[:, 0] * (2 * line - 1), "regression")
    agreement = (hrm.cluster(crossing, 2, torch.zeros(1), generator).env == line).float().mean()
    assert max(agreement, 1 - agreement) > 0.98
    flat = replace(crossing, y=torch.zeros(300))
    assert hrm.cluster(flat, 3, torch.zeros(1), generator).n_envs == 3


def test_what_it_cannot_do_is_refused():
    data = selection_bias(samples=(10, 10))
    with pytest.raises(ValueError, match="11 rows for each of its 3 groups"):
        HRM().fit(data)
    with pytest.raises(ValueError, match="regression or two classes"):
        HRM().fit(Dataset(data.x, torch.arange(20.0) % 3, "multiclass"))
    with pytest.raises(ValueError, match="lam must lie between 0 and inf, not -1"):
        HRM(lam=-1).fit(data)
