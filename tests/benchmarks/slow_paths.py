"""Everything that is not the linear kernel, against the plain loop on one core.

    python tests/benchmarks/slow_paths.py            the sizes on the performance page
    python tests/benchmarks/slow_paths.py --shapes   other sizes

It also runs on invlab 0.1.0: put that version's `lib` on PYTHONPATH.
"""

import argparse
from itertools import pairwise

import plain_loop
import torch
from speed import line, per_step
from torch import nn

from invlab.engine import MLP, Dataset, Linear, Module
from invlab.methods import IRMv1


def network(*widths):
    layers = [part for shape in pairwise(widths) for part in (nn.Linear(*shape), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def own(dim, outputs):
    return nn.Sequential(nn.Linear(dim, 24), nn.Tanh(), nn.Linear(24, outputs))


def rows(n_envs, samples, dim, classes):
    x = torch.randn(n_envs * samples, dim, generator=torch.Generator().manual_seed(0))
    y = (x + x.roll(1, 0))[:, :classes].argmax(1).float()
    env = torch.arange(n_envs).repeat_interleave(samples)
    return Dataset(x, y, "multiclass" if classes > 2 else "binary", env)


# A name, the data's environments, rows in each, features and classes, the model, and the trials.
CASES = [
    ("linear, 5 classes", (3, 2000, 12, 5), (), 32),
    ("MLP 24, 2 classes", (3, 2000, 12, 2), (24,), 32),
    ("MLP 24, 5 classes", (3, 2000, 12, 5), (24,), 32),
    ("own module, 2 classes", (3, 2000, 12, 2), own, 32),
    ("own module, 5 classes", (3, 2000, 12, 5), own, 32),
    ("MLP 390 x 390, one trial", (2, 4000, 392, 2), (390, 390), 1),
]
SHAPES = [
    ("linear, 10 classes", (6, 5000, 40, 10), (), 8),
    ("linear, 3 classes", (20, 100, 5, 3), (), 100),
    ("MLP 16 x 16, 3 classes", (4, 500, 8, 3), (16, 16), 64),
    ("MLP 64, 2 classes", (2, 20_000, 30, 2), (64,), 10),
    ("MLP 256, 2 classes", (3, 2000, 100, 2), (256,), 8),
    ("own module, 300 rows", (3, 100, 20, 2), own, 64),
    ("own module, 60,000 rows", (3, 20_000, 20, 3), own, 8),
]


def measure(shape, layers, trials, seconds):
    """Microseconds per model and step of IRMv1: the plain loop's, and the engine's."""
    data, settings = rows(*shape), {"lr": 1e-3, "decay": 1e-4, "lam": 0.9}
    dim, outputs = shape[2], data.outputs
    if layers is own:
        model, net = Module(own), own(dim, outputs)
    else:
        model, net = MLP(layers) if layers else Linear(), network(dim, *layers, outputs)
    start = model.initial(dim, outputs, 0)
    method = IRMv1(**settings | {"lr": [1e-3] * trials})
    plain = per_step(
        lambda steps: plain_loop.train("irmv1", data, start, steps, net=net, **settings), seconds
    )
    engine = per_step(lambda steps: method.fit(data, steps=steps, model=model), seconds)
    return 1e6 * plain, 1e6 * engine / trials


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shapes", action="store_true")
    parser.add_argument("--seconds", type=float, default=2.0, help="least time for a measurement")
    parser.add_argument("--only", default="", help="the cases whose names hold this text")
    args = parser.parse_args()
    torch.set_num_threads(1)
    print(f"{'us per model and step':<28}{'plain loop':>12}{'engine':>12}{'ratio':>9}")
    for name, *case in SHAPES if args.shapes else CASES:
        if args.only in name:
            line(name, *measure(*case, args.seconds))


if __name__ == "__main__":
    main()
