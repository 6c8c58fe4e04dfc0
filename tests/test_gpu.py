"""What only a GPU can show. `--device cuda` also runs the other tests' training there."""

import json
from dataclasses import replace

import pandas as pd
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from invlab import functional as IF
from invlab import sweep
from invlab.cli import main
from invlab.engine import MLP, Dataset, Linear, Module
from invlab.methods import ERM, METHODS, IRMv1, Method
from invlab.problems.time_space import TimeSpace
from invlab.problems.unit_tests import Example3

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

DATA = replace(TimeSpace((0.999, 0.7), 0.8, samples=600).train(), oracle=True)
SMALL = {"samples": 300, "steps": 30, "trials": 3, "seeds": 2, "progress": False}


def own(dim, outputs):
    return nn.Sequential(nn.Linear(dim, 4), nn.Tanh(), nn.Linear(4, outputs))


def dropping(dim, outputs):
    return nn.Sequential(
        nn.Linear(dim, 9, device="cuda"), nn.Dropout(), nn.Linear(9, outputs).cuda()
    )


def pairs():
    for name, kind in METHODS.items():
        extra = {"isr-mean": {"dim_inv": 9}, "hrm": {"rounds": 1}}.get(name, {})
        method = kind(lr=[0.01, 0.02], **extra)
        for label, model in {"linear": Linear(), "mlp": MLP((4,)), "own": Module(own)}.items():
            if not method.obstacle("binary", 2, 10, model):
                yield pytest.param(method, model, id=f"{name}-{label}")


@pytest.mark.parametrize(("method", "model"), [*pairs()])
@pytest.mark.parametrize(("held", "batch_size"), [("cpu", None), ("cuda", None), ("cuda", 100)])
def test_a_fit_on_the_gpu_is_the_cpus_and_stays_there(method, model, held, batch_size):
    options = {"steps": 6, "model": model, "batch_size": batch_size, "record": [3]}
    data = replace(DATA, x=DATA.x.to(held))
    found, expected = (
        method.fit([data] * 2, device="cuda", **options),
        method.fit([DATA] * 2, **options),
    )
    close = {"atol": 2e-3, "rtol": 0, "check_device": False}
    assert found.weights.is_cuda
    assert_close(found.history[3].weights, expected.history[3].weights, **close)
    assert_close(found.scores(DATA.x.numpy()), expected.scores(data.x), **close)
    assert_close(found.errors(data), expected.errors(data), atol=0.01, rtol=0)
    assert_close(found.to_module(3)(DATA.x.cuda()), expected.to_module(3)(DATA.x), **close)
    if hasattr(expected, "environments"):
        assert_close(found.environments(data.z), expected.environments(data.z), **close)


def test_dropout_follows_the_seed_and_leaves_the_callers_stream_alone():
    found = []
    for callers in (1, 2):
        torch.manual_seed(callers)
        before = torch.cuda.get_rng_state()
        found.append(ERM(lr=[0.1, 0.1]).fit(DATA, steps=9, model=dropping, device="cuda").weights)
        assert torch.equal(torch.cuda.get_rng_state(), before)
    assert torch.equal(*found)
    assert_close(found[0][:, 0], found[0][:, 1])


@pytest.mark.parametrize("model", [Linear(), MLP((64, 64))])
def test_a_fit_repeats_exactly_under_the_callers_settings_for_speed(model):
    data = Example3(samples=4000, dim_inv=32, dim_spu=31).sample().train
    method, options = IRMv1(lr=[0.01] * 32), {"steps": 20, "model": model, "device": "cuda"}
    expected = method.fit(data, **options).weights
    torch.set_float32_matmul_precision("high")
    try:
        with torch.autocast("cuda"), torch.device("cuda"):
            found = method.fit(data, **options).weights
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert torch.equal(found, expected)


@pytest.mark.parametrize("select", ["validation", "leave-one-out"])
def test_a_sweep_gives_the_cpus_rows(select):
    asked = (["example1", "example3-scrambled"], ["oracle", "irmv1", "and-mask"])
    found, expected = (
        sweep(*asked, select=select, rerun=2, record=[9], device=device, **SMALL)
        for device in ("cuda", "cpu")
    )
    pd.testing.assert_frame_equal(found, expected, rtol=1e-3, atol=0.005)


class Pinned(Method):
    def penalty(self, stats):
        return torch.ones(len(stats.risk), device="cuda") @ stats.risk.square()


def test_a_method_may_keep_tensors_of_its_own_on_the_gpu():
    assert not sweep("example3", Pinned(), device="cuda", **SMALL)["failed"].any()


def test_the_command_names_the_gpu_and_a_lack_of_its_memory(tmp_path, capsys):
    command = ["sweep", "--problem=example3", "--method=iga", "--steps=3", "--device=cuda"]
    assert main([*command, "--out", str(tmp_path / "rows.csv")]) == 0
    facts = json.loads((tmp_path / "rows.json").read_text())
    assert torch.cuda.get_device_name() in facts["hardware"]
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**28 / torch.cuda.mem_get_info()[1])
    try:
        assert main([*command, "--model", "mlp:500"]) == 1
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "too little free memory" in capsys.readouterr().err


def test_only_the_scores_or_the_features_need_be_on_the_gpu():
    scores = DATA.x[:, 0].cuda()
    risks = IF.risks(scores, DATA.y, DATA.env.numpy(), "binary")
    assert_close(risks.cpu(), IF.risks(scores.cpu(), DATA.y, DATA.env, "binary"))
    assert_close(IF.group_dro_update(torch.zeros(2), risks, 1.0), risks.log_softmax(0))
    assert Dataset(DATA.x.cuda(), DATA.y.numpy(), "binary").y.is_cuda
