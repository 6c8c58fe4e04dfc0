"""A trial step of a reader's method, to catch the mistakes that broadcasting would hide."""

from collections.abc import Callable

import torch
from torch import Tensor

from invlab.engine import Batch, Statistics
from invlab.engine.isolation import seeded


def check_direction(name: str, direction: Callable[[Statistics], Tensor], pair: Batch) -> None:
    """Refuse a rule that mixes the models of a batch, as `.mean()` without an axis does."""
    found = []
    for offset in (0.0, 0.0, 1.0):
        weights = pair.initial()
        weights[:, 1] += offset
        stats = pair.statistics(weights)
        stats.progress, stats.memory = 0.99, {}
        with seeded(0):
            step = direction(stats)
        if step.shape != weights.shape:
            raise ValueError(f"The direction of {name} needs the shape of stats.weights.")
        found.append(step[:, 0].nan_to_num())
    # A GPU may add in another order each time.
    moved = (found[0] - found[2]).abs().max() > 1e-6 * found[0].abs().max()
    if torch.equal(found[0], found[1]) and moved:
        raise ValueError(
            f"{name} mixes the models that train side by side. Name the axis in every "
            "reduction, as in .mean(0), and leave the last axis alone."
        )
