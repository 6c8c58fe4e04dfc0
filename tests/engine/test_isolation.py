"""Results do not depend on torch's global settings, and leave them as they were."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from invlab import InvariantClassifier, ZINRegressor, sweep
from invlab.engine import MLP
from invlab.methods import METHODS, IRMv1
from invlab.problems.time_space import TimeSpace
from invlab.problems.unit_tests import Example3


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@contextmanager
def coarse_products():
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")


SETTINGS = {
    "coarse": coarse_products,
    "double": lambda: default_dtype(torch.float64),
    "half": lambda: default_dtype(torch.bfloat16),
    "no_grad": torch.no_grad,
    "inference": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu"),
}


def state():
    return (
        torch.get_default_dtype(),
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.get_float32_matmul_precision(),
        torch.get_rng_state().tolist(),
        bool(torch.tensor(1e-30, dtype=torch.float32) * 1e-10 > 0),
    )


def fitted(method, model=None):
    data = TimeSpace((0.999, 0.7), 0.8, samples=70).train()
    fit = method.fit(data, steps=4, model=model)
    return [
        fit.weights,
        fit.errors(data),
        fit.scores(data.x),
        *fit.to_module().state_dict().values(),
    ]


def estimated(model, name):
    data = TimeSpace((0.999, 0.6), 0.8, samples=400).train()
    model.fit(data.x.numpy(), data.y.numpy(), **{name: data.env.numpy()})
    return [model.coef_, model.predict(data.x.numpy())]


def swept():
    small = {"samples": 70, "steps": 4, "trials": 2, "seeds": 1, "jobs": 1, "cache": False}
    return [sweep("example3-scrambled", "oracle", **small).select_dtypes(float).to_numpy()]


def dropping(dim, outputs):
    return nn.Sequential(nn.Linear(dim, 3), nn.BatchNorm1d(3), nn.Dropout(), nn.Linear(3, outputs))


WORK = {
    **{
        name: lambda kind=kind: fitted(kind())
        for name, kind in METHODS.items()
        if name not in ("oracle", "isr-mean", "hrm")
    },
    "mlp": lambda: fitted(IRMv1(), MLP((3,))),
    "module": lambda: fitted(IRMv1(lr=[0.1, 0.2]), dropping),
    "problem": lambda: [Example3(samples=5, scrambled=True).sample().train.x],
    "sweep": swept,
    "tempered": lambda: estimated(InvariantClassifier("v-rex", steps=24), "env"),
    "zin": lambda: estimated(ZINRegressor(steps=24), "z"),
}


@cache
def usual(work):
    return WORK[work]()


@pytest.mark.parametrize("work", WORK)
@settings(max_examples=4, derandomize=True, deadline=None, database=None)
@given(names=st.lists(st.sampled_from(list(SETTINGS)), min_size=2, unique=True))
def test_the_same_results_under_any_settings(work, names):
    expected = usual(work)
    with ExitStack() as stack:
        for name in names:
            stack.enter_context(SETTINGS[name]())
        before = state()
        found = WORK[work]()
        assert state() == before
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def test_a_fit_that_fails_also_restores_the_settings():
    data = Example3(samples=5).sample().train
    with default_dtype(torch.float64), torch.no_grad():
        before = state()
        with pytest.raises(ValueError, match="cannot read"):
            IRMv1().fit(replace(data, x=data.x[:, :2]), model=lambda *_: nn.Linear(9, 1))
        assert state() == before
