"""IRM, gradient ZIN and both EIILs, step for step against plain autograd."""

from dataclasses import replace

import plain_zin as plain
import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from invlab.engine import MLP, Batch, Dataset, Linear
from invlab.methods import CollapseWarning
from invlab.methods.annealed import IRM
from invlab.methods.eiil import EIIL, JointEIIL
from invlab.methods.erm import ERM
from invlab.methods.partition import distinct
from invlab.methods.zin_gradient import Glorot, GradientZIN
from invlab.problems.time_space import TimeSpace

STEPS, WARMUP, SEED, ROWS = 16, 8, 3, 210
RECORD = range(1, STEPS + 1, 5)
SETTINGS = {"lr": 0.02, "lam": 30.0}
METHODS = [IRM, GradientZIN, EIIL, JointEIIL]

# A few steps leave ρ as it started.
pytestmark = pytest.mark.filterwarnings("ignore::invlab.methods.CollapseWarning")
cases = pytest.mark.parametrize(
    ("task", "model", "batch_size"),
    [
        ("binary", Linear(), None),
        ("binary", MLP((6,)), 90),
        ("regression", Linear(), None),
        ("regression", MLP((6,)), None),
        ("multiclass", MLP((6,)), None),
        ("multiclass", Linear(), 30),
    ],
)


def sample(task, seed=0):
    generator = torch.Generator().manual_seed(seed)
    x, z = torch.randn(ROWS, 6, generator=generator).split([4, 2], dim=1)
    signal = x[:, 0] + x[:, 1] * z[:, 0]
    classes = {"binary": signal > 0, "multiclass": signal.round().clamp(-1, 1) + 1}
    return Dataset(x, classes.get(task, signal).float(), task, torch.arange(ROWS) % 3, 5 + 3 * z)


def twin(data, model):
    widths = (4, *model.hidden, data.outputs)
    return plain.network(widths, model.initial(4, data.outputs, SEED))


def drawn(data, batch_size, steps=STEPS):
    """The rows of each mini-batch, found by drawing from a data set of row numbers."""
    numbered = replace(data, x=torch.arange(float(ROWS)).unsqueeze(1))
    batch = Batch([numbered], [SEED], model=Linear(), batch_size=batch_size)
    return [batch.draw().x.flatten().long() for _ in range(steps)]


def fitted(method, data, model, batch_size):
    return method.fit(data, steps=STEPS, model=model, seed=SEED, batch_size=batch_size)


def same(weights, module):
    assert_close(weights[:, 0], plain.flat(module), atol=2e-5, rtol=1e-4)


@cases
@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("coarse", [False, True])
def test_gradient_zin(task, model, batch_size, k, coarse):
    data = sample(task)
    data = replace(data, z=(data.z / 6).round()) if coarse else data
    assert (distinct(data.z[None]) is not None) == coarse
    fit = fitted(GradientZIN(k=k, hidden=5, **SETTINGS), data, model, batch_size)
    logits = 1 if k == 2 else k
    start = Batch([data], [SEED], model=model).initial(Glorot((5,)), 2, logits)[:, 0]
    expected, rho = twin(data, model), plain.network((2, 5, logits), start)
    batches = drawn(data.pooled(), batch_size)
    plain.zin(expected, rho, data, steps=STEPS, warmup=WARMUP, batches=batches, **SETTINGS)
    same(fit.weights, expected)
    same(fit.partition.weights, rho)
    z = (data.z[:7] - data.z.mean(0)) / data.z.std(0, correction=0)
    assert_close(fit.environments(data.z[:7])[0].T, plain.probabilities(rho(z)), atol=1e-4, rtol=0)


@pytest.mark.parametrize("centred", [False, True])
def test_rho_on_the_distinct_values_of_z_is_rho_on_the_rows(centred, monkeypatch):
    sets = [sample("binary", seed) for seed in (0, 1)]
    sets = [
        replace(data, z=(data.z / unit).round(), weight=1 + data.x[:, 0].abs())
        for data, unit in zip(sets, (6, 12), strict=True)
    ]
    values, codes = distinct(torch.stack([data.z for data in sets]))
    assert codes[0].max() > codes[1].max()
    assert all(torch.equal(values[s, codes[s]], sets[s].z) for s in (0, 1))
    method = GradientZIN(lr=[0.01, 0.02], lam=30, centred=centred)
    short = method.fit(sets, steps=STEPS)
    monkeypatch.setattr("invlab.methods.zin_gradient.distinct", lambda z: None)
    long = method.fit(sets, steps=STEPS)
    assert_close(short.weights, long.weights)
    assert_close(short.partition.weights, long.partition.weights)


@cases
def test_irm_is_zin_with_the_true_partition(task, model, batch_size):
    data = sample(task)
    expected, true = twin(data, model), F.one_hot(data.env).float()
    schedule = {"steps": STEPS, "warmup": WARMUP, "batches": drawn(data, batch_size)}
    plain.train(expected, data, true.__getitem__, unbiased=bool(batch_size), **schedule, **SETTINGS)
    same(fitted(IRM(**SETTINGS), data, model, batch_size).weights, expected)


@cases
def test_joint_eiil(task, model, batch_size):
    data = sample(task)
    expected = twin(data, model)
    logits = torch.randn(ROWS, 1, generator=torch.Generator().manual_seed(SEED)).requires_grad_()
    schedule = {"steps": STEPS, "warmup": WARMUP, "batches": drawn(data.pooled(), batch_size)}

    def rho(rows):
        return plain.probabilities(logits[rows])

    plain.train(expected, data, rho, adversary=[logits], ascent=STEPS, **schedule, **SETTINGS)
    same(fitted(JointEIIL(**SETTINGS), data, model, batch_size).weights, expected)


@cases
def test_two_stage_eiil(task, model, batch_size):
    data = sample(task)
    batches = drawn(data.pooled(), batch_size, WARMUP)
    erm, expected, whole = twin(data, model), twin(data, model), torch.ones(ROWS, 1)
    schedule = {"warmup": WARMUP, **SETTINGS}
    plain.train(erm, data, whole.__getitem__, steps=WARMUP, batches=batches, **schedule)
    scales = torch.ones(ROWS, 1, requires_grad=True)
    plain.row_losses(task, scales * erm(data.x), data.y).sum().backward()
    member = F.one_hot((scales.grad[:, 0] > 0).long())
    rho = member / (2 * member.float().mean(0))
    second = {"steps": STEPS, "weight": rho.sum(1)}
    if batch_size:
        batches = drawn(replace(data, env=member[:, 1]), batch_size)
        second = {"steps": STEPS, "batches": batches, "unbiased": True}
    plain.train(expected, data, rho.__getitem__, **second, **schedule)
    same(fitted(EIIL(**SETTINGS), data, model, batch_size).weights, expected)


def test_eiil_survives_a_first_stage_without_mistakes():
    x = torch.tensor([[-1.0], [1.0]]).repeat(10, 1)
    data = Dataset(x, (x[:, 0] > 0).float(), "binary")
    with pytest.warns(CollapseWarning, match="one environment.*ERM's mistakes"):
        fit = EIIL(lr=0.1, lam=1.0).fit(data, steps=100)
    assert fit.error(data) == 0
    assert fit.one_environment


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("batch_size", [None, 90])
def test_a_model_does_not_depend_on_its_batch(method, batch_size):
    data = [sample("binary", seed) for seed in (0, 1)]
    shared = {"steps": STEPS, "model": MLP((6,)), "batch_size": batch_size}
    together = method(lr=[0.02, 1e30, 0.01], lam=[1, 1, 100]).fit(data, seed=[4, 9], **shared)
    alone = method(lr=0.01, lam=100).fit(data[1], seed=9, **shared)
    assert_close(together.weights[:, 5:], alone.weights, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("method", [IRM, GradientZIN, JointEIIL])
def test_without_a_penalty_every_step_is_erm(method):
    data = sample("binary")
    erm = ERM(lr=0.005, decay=0.002).fit(data.pooled(), steps=STEPS, record=RECORD)
    fit = method(lam=[0, 100]).fit(data, steps=STEPS, record=RECORD)
    for step in RECORD:
        assert_close(fit.history[step].weights[:, :1], erm.history[step].weights)
    assert not torch.allclose(fit.weights[:, 1:], erm.weights, atol=1e-3)


def test_zin_finds_the_change_point_and_drops_the_spurious_features():
    problem = TimeSpace((0.999, 0.7), 0.8, samples=1000)
    data = problem.train(0)
    fit = GradientZIN(lr=0.05).fit(data, steps=800, record=[400])
    agreement = (fit.environments(data.z)[0].argmax(0) == data.env).float().mean()
    assert max(agreement, 1 - agreement) > 0.95
    assert problem.accuracy(fit.history[400].weights).min() < 0.35
    assert problem.accuracy(fit.weights).min() > 0.65


def test_a_constant_column_of_z_is_harmless():
    data = sample("binary")
    fit = GradientZIN().fit(replace(data, z=F.pad(data.z, (0, 1), value=7.0)), steps=4)
    assert not fit.failed.any()
    with pytest.raises(ValueError, match=r"z needs shape \(n, 3\)"):
        fit.environments(data.z)


@pytest.mark.parametrize(
    ("method", "z", "message"),
    [
        (GradientZIN(), False, "needs auxiliary information"),
        (GradientZIN(k=1), True, "at least 2 environments"),
        (GradientZIN(hidden=0), True, "hidden must be"),
        (IRM(lam=-1), True, "lam must lie between 0 and inf, not -1"),
        (JointEIIL(partition_lr=-1), True, "partition_lr must lie between 0 and inf, not -1"),
    ],
)
def test_bad_settings_are_refused(method, z, message):
    data = sample("binary")
    with pytest.raises(ValueError, match=message):
        method.fit(data if z else replace(data, z=None), steps=2)


def test_the_irm_convention_weighs_zins_penalty_as_it_does_irms():
    data = replace(sample("binary"), env=torch.arange(ROWS) % 2)
    true = F.one_hot(data.env).T.float().unsqueeze(0)

    class Told(GradientZIN):
        def train(self, batch, steps, record):
            unused, told = batch.rows.x.new_zeros(1, 1, requires_grad=True), true.to(batch.device)
            gradient = self.contest(batch, lambda rows: told + 0 * unused, unused, freeze=True)
            return self.anneal(batch, gradient, steps, record)

    zin, irm = (m(convention="irm", **SETTINGS).fit(data, steps=STEPS) for m in (Told, IRM))
    assert_close(zin.weights, irm.weights)
    with pytest.raises(ValueError, match="Choose from: zin, irm"):
        IRM(convention="v1")


def test_the_warm_up_is_a_fraction():
    with pytest.raises(ValueError, match="fraction of the steps"):
        EIIL(warmup=5000)
