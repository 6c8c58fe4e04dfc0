"""The fused network kernel against torch's own layers."""

import plain_zin as plain
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from invlab.engine import MLP


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    widths=st.lists(st.integers(1, 9), min_size=2, max_size=5),
    n=st.sampled_from([63, 64, 65, 128, 200]),
    sets=st.integers(1, 2),
    trials=st.integers(1, 3),
)
@example(widths=[4, 3], n=200, sets=2, trials=1)
@example(widths=[5, 6, 1], n=200, sets=2, trials=3)
@example(widths=[1, 2, 1], n=65, sets=1, trials=1)
@example(widths=[3, 5, 1], n=65, sets=1, trials=2)
def test_scores_and_two_derivatives(widths, n, sets, trials):
    model, generator = MLP(tuple(widths[1:-1])), torch.Generator().manual_seed(0)
    starts = [model.initial(widths[0], widths[-1], seed) for seed in range(sets * trials)]
    weights = torch.stack(starts, dim=1).requires_grad_()
    x = torch.randn(sets, n, widths[0], generator=generator)
    scores = model.scores(weights, x, widths[-1])
    gains = len(widths) > 2 or (sets, trials) == (2, 1)
    assert ("Fused" in scores.grad_fn.name()) == (gains and n >= 64)
    loss = scores.sin().sum() / n
    (first,) = torch.autograd.grad(loss, weights, retain_graph=True)
    (again,) = torch.autograd.grad(loss, weights, create_graph=True)
    (second,) = torch.autograd.grad(again.square().sum(), weights)
    for b, start in enumerate(starts):
        module = plain.network(widths, start)
        parameters, expected = list(module.parameters()), module(x[b // trials])
        slopes = torch.autograd.grad(expected.sin().sum() / n, parameters, create_graph=True)
        curves = torch.autograd.grad(sum(s.square().sum() for s in slopes), parameters)
        assert_close(scores[b].T, expected)
        assert_close(first[:, b], torch.cat([s.flatten() for s in slopes]))
        assert_close(second[:, b], torch.cat([c.flatten() for c in curves]), atol=1e-4, rtol=1e-4)


def test_wide_networks_run_one_by_one_with_the_same_scores():
    model, x = MLP((300,)), torch.randn(2, 1000, 70, generator=torch.Generator().manual_seed(0))
    starts = [model.initial(70, 1, seed) for seed in range(4)]
    expected = [plain.network((70, 300, 1), w)(x[b // 2]).T for b, w in enumerate(starts)]
    assert_close(model.scores(torch.stack(starts, dim=1), x, 1), torch.stack(expected))


@pytest.mark.parametrize("width", [3, 4])
def test_a_diverged_model_shows_and_spoils_no_other(width):
    model = MLP((width,))
    weights = model.initial(2, 1, 0).unsqueeze(1).repeat(1, 2)
    weights[0, 0] = torch.nan
    scores = model.scores(weights.requires_grad_(), torch.ones(1, 70, 2), 1)
    (gradient,) = torch.autograd.grad(scores.square().sum(), weights)
    assert scores[0].isnan().all()
    assert scores[1].isfinite().all()
    assert gradient[:, 1].isfinite().all()
