"""Colored MNIST with the IRM authors' network. Each fit takes a minute and a half on one core.

python tests/benchmarks/colored_mnist.py SEED [plain] [irm] [zin] [noisy-zin]
"""

import sys
from pathlib import Path

import torch

from invlab.problems.colored_mnist import ColoredMNIST
from invlab.search.names import find_method

sys.path.insert(0, str(Path(__file__).parents[1]))
import plain_irm
import plain_zin

torch.set_flush_denormal(True)
seed, model = int(sys.argv[1]), ColoredMNIST.protocol.model
for name in sys.argv[2:] or ("plain", "irm", "zin", "noisy-zin"):
    problem = ColoredMNIST() if name == "noisy-zin" else ColoredMNIST(z_noise=0)
    splits = problem.sample(seed)
    train = splits.train
    if name == "plain":
        module = plain_zin.network((392, *model.hidden, 1), model.initial(392, 1, seed))
        plain_irm.train(module, train.x, train.y, train.env, **plain_irm.PUBLISHED)
    else:
        method = find_method("irm" if name == "irm" else "zin-gradient", problem)
        module = method.fit(train, steps=problem.protocol.steps, model=model, seed=seed).to_module()
    for part, data in (("training", train), ("test", splits.test)):
        right = (module(data.x.flatten(1))[:, 0] > 0) == data.y
        print(f"{name}: {right.float().mean():.1%} of the {part} rows", flush=True)
