"""The gradient-penalty ZIN runs of Table 1 on one core: the engine against a plain loop.

    python tests/benchmarks/zin_speed.py                  # the full protocol, about a minute
    python tests/benchmarks/zin_speed.py --steps 400      # a short run

The plain loop trains one model at a time, so a few of its runs are timed and stand for the rest.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import torch

from invlab.engine import Batch, Linear
from invlab.methods.zin_gradient import Glorot, GradientZIN
from invlab.problems.time_space import TIME

sys.path.insert(0, str(Path(__file__).parents[1]))
import plain_zin as plain

TARGET = 18


def plain_run(data, seed, steps):
    batch = Batch([data], [seed], model=Linear())
    model = plain.network((10, 1), batch.initial()[:, 0])
    rho = plain.network((1, 16, 1), batch.initial(Glorot((16,)), 1, 1)[:, 0])
    plain.zin(model, rho, data, steps=steps, warmup=steps / 2)
    return plain.flat(model)


def seconds_each(train, runs):
    start = time.process_time()
    weights = train()
    return (time.process_time() - start) / runs, weights


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plain-runs", type=int, default=3)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    runs = [(problem.train(seed), seed) for problem in TIME for seed in range(args.seeds)]
    data, seeds = zip(*runs, strict=True)
    few = runs[: args.plain_runs]
    warnings.filterwarnings("ignore", "zin-gradient ended")  # A short run finds nothing.
    # Neither side pays for imports or compilation.
    GradientZIN().fit(data[0], steps=2)
    plain_run(*runs[0], steps=2)

    ours, found = seconds_each(
        lambda: GradientZIN().fit(data, steps=args.steps, seed=seeds).weights, len(runs)
    )
    theirs, expected = seconds_each(
        lambda: torch.stack([plain_run(*run, args.steps) for run in few], dim=1), len(few)
    )
    print(f"{len(runs)} runs of {args.steps:,} steps on 5,000 rows, in CPU seconds a run")
    print(
        f"plain loop {theirs:.3f}, engine {ours:.3f}: {theirs / ours:.1f} times (target {TARGET})"
    )
    print(f"largest difference in a weight: {(found[:, : len(few)] - expected).abs().max():.1e}")
    return int(theirs / ours < TARGET)


if __name__ == "__main__":
    sys.exit(main())
