"""Two whole sweeps on a GPU, against the plain loop on the same GPU, by the clock.

    python tests/benchmarks/gpu.py [table1] [colored-mnist]

A sweep's time includes drawing its data and scoring its models. The plain loop's is that of
training alone: it is timed for one model of each method, and multiplied by the sweep's runs.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import plain_loop
import torch
from speed import SIX

from invlab import sweep
from invlab.engine import Glorot, Linear
from invlab.methods import METHODS
from invlab.problems.colored_mnist import ColoredMNIST
from invlab.problems.unit_tests import ModifiedExample3
from invlab.search import SEARCHES, summary

sys.path.insert(0, str(Path(__file__).parents[1]))
import plain_irm
import plain_zin


def timed(run):
    torch.cuda.synchronize()
    start = time.perf_counter()
    found = run()
    torch.cuda.synchronize()
    return time.perf_counter() - start, found


def per_step(train, steps=300):
    train(5)
    return timed(lambda: train(steps))[0] / steps


def on_gpu(data):
    return replace(data, x=data.x.flatten(1).cuda())


def table1():
    """The sweep's arguments, and the plain loop's seconds for one run of each method."""
    problem, seconds = ModifiedExample3(), {}
    for name in SIX:
        data = on_gpu(problem.sample(0, oracle=name == "oracle").train)
        method = SEARCHES["table1"].draw(METHODS[name](), [0])
        first = {key: getattr(method, key)[0] for key in method.hyperparameters()}

        def train(steps, name=name, data=data, first=first):
            plain_loop.train(name, data, Linear().initial(10, 1, 0), steps, **first)

        seconds[name] = 10_000 * per_step(train)
    return {"problems": problem, "search": "table1", "trials": 150, "rerun": 50}, seconds


def colored_mnist():
    problem = ColoredMNIST()
    data, widths = on_gpu(problem.sample(0).train), (392, 390, 390, 1)
    start, pooled = problem.protocol.model.initial(392, 1, 0), data.pooled()
    net = plain_zin.network(widths, start).cuda()
    rho = plain_zin.network((1, 16, 1), Glorot((16,)).initial(1, 1, 0)).cuda()
    one = replace(data, env=pooled.environment)

    def erm(steps):
        plain_loop.train("erm", one, start, steps, net=net, lr=5e-4, decay=2e-3)

    def irm(steps):
        schedule = {"steps": steps, "warmup": steps * 190 // 501}
        plain_irm.train(net, data.x, data.y, data.env, **plain_irm.PUBLISHED | schedule)

    def zin(steps):
        plain_zin.zin(net, rho, data, steps=steps, warmup=steps * 190 // 501)

    erm, irm, zin = map(per_step, (erm, irm, zin))
    seconds = {"oracle": 501 * erm, "irm": 501 * irm, "zin-gradient": 501 * zin}
    seconds["eiil"] = 190 * erm + 501 * irm
    return {"problems": problem, "search": "published", "seeds": 10}, seconds


def main():
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    for name, prepare in {"table1": table1, "colored-mnist": colored_mnist}.items():
        if sys.argv[1:] and name not in sys.argv:
            continue
        asked, seconds = prepare()
        asked |= {"methods": [*seconds], "device": "cuda", "cache": False, "progress": False}
        torch.cuda.reset_peak_memory_stats()
        ours, rows = timed(lambda asked=asked: sweep(**asked))
        plain = rows["method"].map(seconds).sum()
        print(summary(rows).dropna(axis="columns").to_string(index=False, float_format="%.3g"))
        print("One plain run:", ", ".join(f"{key} {s:.2f} s" for key, s in seconds.items()))
        peak = torch.cuda.max_memory_allocated() / 1e9
        print(f"{name}: {len(rows):,} runs in {ours:.1f} s and {peak:.1f} GB.", end=" ")
        print(f"The plain loop needs {plain:,.0f} s, {plain / ours:,.1f} times that.", flush=True)


if __name__ == "__main__":
    main()
