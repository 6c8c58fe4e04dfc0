"""Methods that follow the gradient only where the environments agree on its sign."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from invlab.engine import Batch, GradientDescent, Linear, Model, Predictor, Statistics, Task
from invlab.functional import agreement, and_mask, sand_mask
from invlab.methods.base import Method
from invlab.methods.hyper import Hyper, LogUniform, Uniform, hyper


def row_agreement(x: Tensor, y: Tensor) -> Tensor:
    """`agreement` of a linear classifier with each row as an environment, the bias last."""
    return agreement(_row_gradients(x, y))


def _row_gradients(x: Tensor, y: Tensor) -> Tensor:
    """Up to a positive factor, a row's gradient is (1 − 2y)·x whatever the weights are."""
    return F.pad(x, (0, 1), value=1.0) * (1 - 2 * y).unsqueeze(1)


class ANDMask(Method):
    """Keep ḡ_j where |mean_e sign(g_ej)| ≥ τ (Parascandolo et al., 2020), without rescaling.

    Args:
        tau: τ, the least agreement, from 0 to 1.
    """

    name, label, color = "and-mask", "AND-mask", "#009E73"
    tau: Hyper = hyper(0.9, within=(0, 1))

    def direction(self, stats: Statistics) -> Tensor:
        return stats.grad() * and_mask(stats.gradient, self.tau)


class PerExampleANDMask(Method):
    """AND-mask from zero weights with each row as an environment: a fixed feature filter.

    Args:
        tau: τ, the least agreement, from 0 to 1.
    """

    name, label, color = "and-mask-per-example", "AND-mask per example", "#CC79A7"
    tau: Hyper = hyper(0.9, within=(0, 1))

    def obstacle(self, task: Task, n_envs: int, dim: int, model: Model) -> str | None:
        if task != "binary" or not isinstance(model, Linear):
            return "it is defined for a linear classifier with two classes"
        return None

    def train(self, batch: Batch, steps: int, record: Sequence[int]) -> Predictor:
        by_set = zip(batch.rows.x, batch.rows.y, self.tau.split(batch.trials), strict=True)
        mask = torch.cat([and_mask(_row_gradients(x, y)[..., None], t) for x, y, t in by_set], 1)
        optimizer = self.optimizer(batch.initial().zero_(), self.lr, self.decay)
        return batch.descend(
            lambda stats: stats.grad() * mask, optimizer, steps, record, self.schedule
        )


class AubinANDMask(Method):
    """Aubin et al.'s AND-mask: agreement > τ, unit-norm gradients and plain descent.

    Args:
        tau: τ, which the agreement must exceed, from 0 to 1.
    """

    name, label, color = "and-mask-aubin", "AND-mask (Aubin et al.)", "#117733"
    optimizer = GradientDescent
    lr: Hyper = hyper(1e-3, LogUniform(-4, 0))
    decay: Hyper = hyper(0.0, LogUniform(-5, 0))
    tau: Hyper = hyper(0.9, Uniform(0.8, 1), within=(0, 1))

    def obstacle(self, task: Task, n_envs: int, dim: int, model: Model) -> str | None:
        if task == "multiclass" or not isinstance(model, Linear):
            return "it is defined for a linear model with one output"
        return None

    def direction(self, stats: Statistics) -> Tensor:
        g = stats.gradient.detach().clone()
        # The bias's gradient keeps its length.
        g[:, :-1] /= g[:, :-1].square().sum(1, keepdim=True).sqrt().clamp(min=1e-18)
        return g.mean(0) * and_mask(g, self.tau + 4e-7)  # Just above τ.


class SANDMask(Method):
    """Weight ḡ by `invlab.functional.sand_mask`, a smooth AND-mask.

    Args:
        tau: τ, the least agreement, from 0 to 1.
        k: How steeply the mask rises above τ.
    """

    name, label, color = "sand-mask", "SAND-mask", "#999933"
    tau: Hyper = hyper(0.5, Uniform(0, 1), within=(0, 1))
    k: Hyper = hyper(10.0, LogUniform(-3, 5))

    def obstacle(self, task: Task, n_envs: int, dim: int, model: Model) -> str | None:
        return "a variance needs at least two environments" if n_envs < 2 else None

    def direction(self, stats: Statistics) -> Tensor:
        g = stats.gradient.detach()
        return g.mean(0) * sand_mask(g, self.tau, self.k)
