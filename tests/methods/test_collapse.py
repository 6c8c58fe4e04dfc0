"""Fits that end with one environment or with constant scores say so, and no others do."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from invlab import ZINClassifier
from invlab.engine import Dataset
from invlab.methods import EIIL, IRM, ZIN, CollapseWarning, GradientZIN, JointEIIL

pytestmark = pytest.mark.filterwarnings("error")


def bits(cause=0.25, effect=(0.2, 0.1), n=4000):
    """Colored MNIST in two bits. Each is the label, flipped at its rate."""
    generator = torch.Generator().manual_seed(0)
    env, y = torch.arange(n) % 2, torch.rand(n, generator=generator) < 0.5
    rates = torch.stack([torch.full((n,), cause), torch.tensor(effect)[env]], 1)
    x = y[:, None] ^ (torch.rand(n, 2, generator=generator) < rates)
    return Dataset(2.0 * x - 1, y.float(), "binary", env, env[:, None].float())


@pytest.mark.parametrize("method", [IRM, EIIL, JointEIIL, GradientZIN, ZIN])
def test_a_healthy_fit_is_silent(method):
    fit = method(lr=0.05, lam=10).fit(bits(effect=(0.3, 0.01)), steps=200)
    assert not (fit.one_environment | fit.collapsed_scores).any()


def test_centring_saves_a_partition_that_the_decay_collapses():
    data, method = bits(), GradientZIN(lr=0.05, decay=0.2, partition_lr=0.05, warmup=1)
    with pytest.warns(CollapseWarning, match="one environment.*centred=True") as caught:
        fit = method.fit(data, steps=100)
    assert caught[0].filename == __file__
    assert fit.one_environment.tolist() == [[True]]
    assert fit.environments(data.z)[0].mean(1).max() > 0.99
    shares = replace(method, centred=True).fit(data, steps=100).environments(data.z)[0, 0]
    assert (shares[data.env == 0].mean() - shares[data.env == 1].mean()).abs() > 0.99


def test_centring_counts_a_weight_as_repeated_rows():
    data, method = bits(n=200), GradientZIN(lr=0.05, centred=True, partition_lr=0.1)
    # The doubled rows are in both environments, so z keeps its mean and its spread.
    weighted = replace(data, weight=1.0 + (torch.arange(200) < 50))
    repeated = data.take(torch.arange(250) % 200)
    one, other = (method.fit(each, steps=20).environments(data.z) for each in (weighted, repeated))
    assert_close(one, other, atol=1e-4, rtol=0)


def test_the_flags_name_the_model():
    data = [bits(), bits(effect=(0.3, 0.01))]
    with pytest.warns(CollapseWarning, match="one environment in 2 of 4 fits"):
        fit = GradientZIN(lr=0.05, lam=1, centred=True, partition_lr=[0, 0.05]).fit(data, steps=60)
    assert fit.one_environment.tolist() == [[True, False], [True, False]]
    assert fit.on(1).one_environment.tolist() == [[True, False]]
    assert torch.equal(fit.on(1).environments(data[1].z), fit.environments(data[1].z)[2:])


def test_scores_collapse_when_no_feature_is_invariant():
    data = bits(effect=(0.45, 0.05))
    with pytest.warns(CollapseWarning, match="nearly constant scores in 1 of 2 fits"):
        fit = IRM(lr=0.1, lam=[0, 1e4]).fit(replace(data, x=data.x[:, 1:]), steps=400)
    assert fit.collapsed_scores.tolist() == [[False, True]]


def test_irm_without_environments():
    with pytest.warns(CollapseWarning, match="Give them env"):
        assert IRM(lr=0.1).fit(bits().pooled(), steps=50).one_environment
    assert IRM(lam=0).fit(bits().pooled(), steps=2).one_environment  # ERM was asked for.


def test_the_default_zin_when_z_reveals_nothing():
    data = bits(effect=(0.15, 0.15))
    with pytest.warns(CollapseWarning, match="one environment.*another z"):
        assert ZIN().fit(data, steps=20).one_environment
    with pytest.warns(CollapseWarning, match="one environment.*another z"):
        model = ZINClassifier().fit(data.x.numpy(), data.y.numpy(), z=data.z.numpy())
    assert model.n_environments_ == 1
