"""The linear fast paths against autograd in double precision."""

from dataclasses import replace

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from invlab.engine import Batch, Dataset, Linear
from invlab.engine.linear import LinearStatistics
from invlab.engine.row_statistics import RowStatistics
from invlab.engine.rows import Rows

NAMES = ["risk", "gradient", "scale_slope", "shift_slope", "score_variance"]
NAMES += ["squared_scale_slope", "squared_shift_slope", "gradient_spread", "scale_slopes"]
precisions = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    task=st.sampled_from(["binary", "regression"]),
    sizes=st.lists(st.sampled_from([1, 2, 63, 64, 65, 200]), min_size=1, max_size=4),
    dim=st.integers(1, 20),
    trials=st.sampled_from([1, 24, 25, 51]),
    scale=st.sampled_from([0.0, 0.1, 1.0, 30.0]),
)
@example(task="binary", sizes=[200], dim=3, trials=25, scale=1.0)
@example(task="binary", sizes=[64], dim=3, trials=1, scale=30.0)
@example(task="binary", sizes=[1500, 1, 512], dim=3, trials=2, scale=1.0)
@precisions
def test_statistics_and_their_gradients(device, dtype, task, sizes, dim, trials, scale):
    torch.manual_seed(0)
    env = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    data = [
        Dataset(torch.randn(len(env), dim), torch.rand(len(env)).round(), task, env[order])
        for order in (torch.randperm(len(env)), torch.arange(len(env)))
    ]
    weights = scale * torch.randn(dim + 1, 2 * trials)
    data = [replace(d, x=d.x.to(dtype)) for d in data]
    batch = Batch(data, [0, 1], model=Linear(), trials=trials, device=device)
    fast = batch.statistics(weights.to(device, dtype))
    assert isinstance(fast, LinearStatistics)
    exact = [Dataset(d.x.double(), d.y, task, d.env) for d in data]
    slow = RowStatistics(Linear(), weights.double(), Rows.stack(exact, "cpu"))
    for name in NAMES:
        ours, theirs = getattr(fast, name), getattr(slow, name)
        assert ours.is_contiguous() or name not in ("risk", "gradient")  # Methods may `view` them.
        mix = torch.randn(ours.shape)
        slopes = [
            stats.grad((mix.to(value) * value).sum(), risk_weight=0.5)
            for stats, value in ((fast, ours), (slow, theirs))
        ]
        for a, b in ((ours, theirs), slopes):
            bound = 1e-4 if dtype == torch.float32 else 1e-6
            assert (a.cpu() - b).abs().max() <= bound * max(1, b.abs().max()), name


@precisions
def test_two_statistics_of_one_batch_do_not_disturb_each_other(device, dtype):
    torch.manual_seed(0)
    data = Dataset(torch.randn(90, 3, dtype=dtype), torch.rand(90).round(), "binary")
    batch = Batch([data], [0], model=Linear(), device=device)
    stats, other = (batch.statistics(factor * batch.initial()) for factor in (1, 9))
    before = stats.grad(stats.gradient.square().sum((0, 1)))
    assert not torch.equal(other.gradient, stats.gradient)
    assert torch.equal(stats.grad(stats.gradient.square().sum((0, 1))), before)


@precisions
def test_a_saturated_sigmoid_keeps_the_gradients_sign(device, dtype):
    data = Dataset(torch.tensor([[1.0], [-1.0]], dtype=dtype), torch.tensor([1.0, 0.0]), "binary")
    weights = torch.tensor([[50], [0]], dtype=dtype, device=device)
    stats = Batch([data], [0], model=Linear(), device=device).statistics(weights)
    assert -1e-15 < stats.gradient[0, 0, 0] < 0


def test_a_regression_step_does_not_read_the_rows(device):
    data = Dataset(torch.randn(50, 3), torch.randn(50), "regression")
    batch = Batch([data], [0], model=Linear(), device=device)
    before = batch.statistics(batch.initial()).gradient
    batch.rows.x.fill_(torch.nan)
    assert torch.equal(batch.statistics(batch.initial()).gradient, before)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    sizes=st.lists(st.sampled_from([1, 2, 63, 64, 65, 200]), min_size=1, max_size=4),
    dim=st.integers(1, 20),
    trials=st.sampled_from([1, 23, 24, 25, 51]),
    scale=st.sampled_from([0.0, 0.1, 1.0, 30.0]),
    others=st.sets(st.sampled_from(["squared_shift_slope", "score_variance", "risk"])),
)
def test_a_steady_penalty_on_the_dummy_slopes(device, sizes, dim, trials, scale, others):
    torch.manual_seed(0)
    # The two data sets have their long environments in different places.
    envs = [torch.arange(len(s)).repeat_interleave(torch.tensor(s)) for s in (sizes, sizes[::-1])]
    data = [
        Dataset(torch.randn(len(e), dim), torch.rand(len(e)).round(), "binary", e) for e in envs
    ]
    batch = Batch(data, [0, 1], model=Linear(), trials=trials, device=device)
    weights, risk_weight = scale * torch.randn(dim + 1, 2 * trials), torch.rand(2 * trials)
    mixes = {
        n: torch.randn(len(sizes), 2 * trials) for n in ["squared_scale_slope", *sorted(others)]
    }

    def penalty(stats):
        pairs = ((mix.to(stats.weights), getattr(stats, n)) for n, mix in mixes.items())
        return sum((mix * value.view_as(mix)).sum(0) for mix, value in pairs)

    direction = batch.steady_grad(penalty, risk_weight.to(device))
    ours = direction(batch.statistics(weights.to(device))).cpu()
    exact = [Dataset(d.x.double(), d.y, "binary", d.env) for d in data]
    slow = RowStatistics(Linear(), weights.double(), Rows.stack(exact, "cpu"))
    theirs = slow.grad(penalty(slow), risk_weight)
    assert (ours - theirs).abs().max() <= 1e-4 * max(1, theirs.abs().max())
