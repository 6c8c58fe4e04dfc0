"""Each function against plain autograd, and on a small network with a shortcut to avoid."""

import itertools
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_zin import row_losses
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

import invlab.functional as IF

cases = given(
    task=st.sampled_from(["binary", "multiclass", "regression"]),
    env=st.lists(st.sampled_from([-7, 0, 3, 2**40]), min_size=1, max_size=20).map(torch.tensor),
)
quickly = settings(max_examples=25, derandomize=True, deadline=None, database=None)


@pytest.fixture(autouse=True)
def _on_the_device(device):
    with torch.device(device):
        yield


def example(task, n):
    torch.manual_seed(n)
    outputs = 3 if task == "multiclass" else 1
    model = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, outputs)).double()
    y = torch.randn(n) if task == "regression" else torch.randint(max(2, outputs), (n,))
    return model, model(torch.randn(n, 2).double()), y.double()


def slope(task, scores, y, weights):
    """The derivative of the weighted loss in a dummy scale."""
    scale = torch.ones((), dtype=scores.dtype, requires_grad=True)
    loss = (weights * row_losses(task, scale * scores, y)).sum()
    return torch.autograd.grad(loss, scale, create_graph=True)[0]


def gradient(value, model):
    found = torch.autograd.grad(value, [*model.parameters()], create_graph=True)
    return torch.cat([g.flatten() for g in found])


@quickly
@cases
def test_penalties_and_their_gradients(task, env):
    model, scores, y = example(task, len(env))
    members = [env == e for e in env.unique()]
    risks = torch.stack([row_losses(task, scores[m], y[m]).mean() for m in members])
    g = torch.stack([gradient(risk, model) for risk in risks])
    rho = torch.randn(len(env), 3).double().softmax(1).requires_grad_()
    slopes = torch.stack([slope(task, scores, y, m.double() / m.sum()) for m in members])
    zin = sum(slope(task, scores, y, share / len(y)) ** 2 for share in rho.T)
    ours = IF.risks(scores.squeeze(1), y, env, task=task)
    assert_close(ours, risks)
    for found, expected in [
        (IF.irm_penalty(scores, y[:, None], env, task=task), slopes.square().mean()),
        (IF.vrex_penalty(ours), risks.var(correction=0)),
        (IF.iga_penalty(ours, model.parameters()), g.var(0, correction=0).sum() * len(g)),
        (IF.zin_penalty(scores, y, rho, task=task), zin),
        (
            IF.ib_penalty(scores, env),
            sum(scores[m].var(0, correction=0).mean() for m in members) / len(members),
        ),
    ]:
        assert_close(found, expected)
        assert_close(gradient(found, model), gradient(expected, model))
    assert_close(
        *(torch.autograd.grad(p, rho) for p in (IF.zin_penalty(scores, y, rho, task), zin))
    )


@quickly
@cases
def test_masks(task, env):
    model, scores, y = example(task, len(env))
    model.register_parameter("idle", nn.Parameter(torch.ones(1)))
    risks = IF.risks(scores, y, env, task)
    used = nn.Sequential(*model)
    g = torch.stack([gradient(risk, used) for risk in risks]).detach()
    votes = g.sign().sum(0).abs() / len(g)
    soft = torch.tanh(0.01 * (votes - 0.4) / g.var(0, correction=len(g) > 1)).relu()
    for backward, settings_, mask in [
        (IF.and_mask_backward, [0], 1),
        (IF.and_mask_backward, [0.5], votes >= 0.5),
        (IF.and_mask_backward, [1], (g > 0).all(0) | (g < 0).all(0)),
        (IF.sand_mask_backward, [0.4, 0.01], soft / (soft.mean() + 1e-10)),
    ]:
        model.zero_grad()
        backward(risks, model.parameters(), *settings_)
        assert_close(torch.cat([p.grad.flatten() for p in used.parameters()]), g.mean(0) * mask)
        assert model.idle.grad is None


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_over_all_mini_batches_the_unbiased_penalty_averages_to_the_whole_ones(task):
    _, scores, y = example(task, 4)
    env, batches = torch.zeros(4), torch.tensor([*itertools.product(range(4), repeat=3)])

    def average(unbiased):
        found = [IF.irm_penalty(scores[b], y[b], env[b], task, unbiased) for b in batches]
        return torch.stack(found).mean()

    assert_close(average(True), IF.irm_penalty(scores, y, env, task))
    assert average(False) > 1.1 * average(True)


def test_a_lone_row_is_left_out_of_the_unbiased_penalty():
    model, scores, y = example("binary", 4)
    without = IF.irm_penalty(scores[:3], y[:3], torch.zeros(3), "binary", unbiased=True)
    assert_close(IF.irm_penalty(scores, y, [0, 0, 0, 1], "binary", unbiased=True), without)
    assert not gradient(IF.irm_penalty(scores, y, range(4), "binary", unbiased=True), model).any()


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_no_split_has_a_larger_penalty_than_eiils(task):
    _, scores, y = example(task, 7)

    def penalty(first):
        return IF.zin_penalty(scores, y, torch.stack([first, 1 - first], 1), task)

    best = max(map(penalty, torch.tensor([*itertools.product((0, 1), repeat=7)])))
    assert_close(penalty(IF.eiil_environments(scores, y, task)), best)


def test_group_dro_by_hand():
    log_q = IF.group_dro_update(torch.zeros(2), torch.tensor([1.0, 3.0]).log(), eta=2)
    assert_close(log_q.exp(), torch.tensor([0.1, 0.9]))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_loses_nothing_in_the_sums(dtype, device):
    _, scores, y = example("binary", 5000)
    scores, env = scores.to(dtype), torch.arange(5000) % 2
    with torch.autocast(device):
        found = IF.risks(scores, y.bool(), env, "binary")
    assert_close(found, IF.risks(scores.double(), y, env, "binary").float(), atol=1e-4, rtol=0)


ONES = torch.ones(4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: IF.risks(ONES, ONES, ONES, "ranking"), "Choose from"),
        (lambda: IF.risks(torch.ones(4, 2), ONES, ONES, "binary"), "'multiclass' takes"),
        (lambda: IF.risks(ONES, -ONES, ONES, "binary"), "from 0 to 1"),
        (lambda: IF.risks(torch.ones(4, 3), 3 * ONES, ONES, "multiclass"), "from 0 to 2"),
        (lambda: IF.risks(ONES, ONES[:1], ONES, "regression"), r"y needs shape \(4,\)"),
        (lambda: IF.risks(ONES, ONES, ONES[:3], "binary"), "env needs shape"),
        (lambda: IF.zin_penalty(ONES, ONES, ONES, "binary"), "rho needs shape"),
        (lambda: IF.iga_penalty(ONES.mean(), []), "Do not take their mean"),
        (lambda: IF.and_mask_backward(ONES, iter([]), 0.5), "anew at each step"),
        (lambda: IF.and_mask_backward(ONES, [], 50), "between 0 and 1"),
        (lambda: IF.group_dro_update(ONES, ONES[:1], 0.1), "needs them all"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_it_imports_nothing_beyond_torch():
    program = (
        "import sys, torch; before = set(sys.modules); import invlab.functional; "
        "assert set(sys.modules) - before == {'invlab', 'invlab.functional'}"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def bars(flips, n=2000):
    """A bar's direction is right in 80% of the images, and its colour more often, but unevenly."""
    env = torch.arange(n) % len(flips)
    y = torch.randint(2, (n,))
    shape, colour = (y ^ (torch.rand(n) < p) for p in (0.2, torch.tensor(flips)[env]))
    x = 0.05 * torch.randn(n, 2, 3, 3)
    x[range(n), colour] += torch.stack([torch.eye(3), torch.eye(3).flip(0)])[shape]
    return TensorDataset(x, y, env)


def accuracy_when_the_colour_lies(backward, flips=(0.0, 0.3)):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(2, 8, 2), nn.ELU(), nn.Flatten(), nn.Linear(32, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(bars(flips), batch_size=None, sampler=[slice(None)] * 300)
    for step, (x, y, env) in enumerate(loader):
        optimizer.zero_grad()
        scores = model(x)
        backward(model, scores, y, env, IF.risks(scores, y, env, "binary"), 1000 ** (step / 300))
        optimizer.step()
    x, y, _ = bars([1.0]).tensors
    return ((model(x)[:, 0] > 0) == y).float().mean()


def penalised(penalty):
    def backward(model, scores, y, env, risks, lam):
        ((risks.mean() + lam * penalty(model, scores, y, env, risks)) / (1 + lam)).backward()

    return backward


# A mask needs a shortcut whose sign changes.
REVERSING = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.9)


@pytest.mark.parametrize("flips", [(0.0, 0.3), REVERSING])
def test_erm_takes_the_shortcut(flips):
    assert accuracy_when_the_colour_lies(penalised(lambda *_: 0), flips) < 0.3


@pytest.mark.parametrize(
    "penalty",
    [
        lambda model, f, y, env, risks: IF.irm_penalty(f, y, env, "binary", unbiased=True),
        lambda model, f, y, env, risks: IF.vrex_penalty(risks),
        lambda model, f, y, env, risks: IF.iga_penalty(risks, model.parameters()),
        lambda model, f, y, env, risks: IF.zin_penalty(f, y, torch.eye(2)[env], "binary"),
    ],
    ids=["irm", "v-rex", "iga", "zin"],
)
def test_a_penalty_steers_a_network_away_from_the_shortcut(penalty):
    assert accuracy_when_the_colour_lies(penalised(penalty)) > 0.7


@pytest.mark.parametrize(
    "backward",
    [
        lambda model, f, y, env, risks, _: IF.and_mask_backward(risks, model.parameters(), 1),
        lambda model, f, y, env, risks, _: IF.sand_mask_backward(risks, model.parameters(), 0.8, 1),
    ],
    ids=["and-mask", "sand-mask"],
)
def test_a_mask_steers_a_network_away_from_the_shortcut(backward):
    assert accuracy_when_the_colour_lies(backward, REVERSING) > 0.7


def test_group_dro_on_eiils_environments_steers_a_network_away_from_the_shortcut():
    state = {"log_q": torch.zeros(2)}

    def backward(model, scores, y, env, risks, lam):
        if lam < 2:  # The first tenth of the steps is ERM.
            state["env"] = IF.eiil_environments(scores, y, "binary")
            return risks.mean().backward()
        risks = IF.risks(scores, y, state["env"], "binary")
        state["log_q"] = IF.group_dro_update(state["log_q"], risks, eta=0.1)
        (state["log_q"].exp() * risks).sum().backward()

    assert accuracy_when_the_colour_lies(backward) > 0.7
