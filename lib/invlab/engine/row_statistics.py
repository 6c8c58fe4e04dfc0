"""Statistics by autograd over the rows: any model, any loss, hard or soft environments."""

import copy
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from invlab import functional as IF
from invlab.engine.models import MLP, Model
from invlab.engine.modules import Copies
from invlab.engine.rows import Rows
from invlab.engine.statistics import Statistics


class RowStatistics(Statistics):
    """`Statistics` that also give values for each row.

    Args:
        model: The architecture.
        weights: The models' weights, (P, B).
        rows: The rows of this step.
    """

    def __init__(self, model: Model, weights: Tensor, rows: Rows) -> None:
        self.weights = weights if weights.requires_grad else weights.detach().requires_grad_()
        self.model, self.rows = model, rows
        self.y = rows.targets(weights.shape[1])
        self._shares: Tensor | None = None

    def by_row(self) -> Self:
        return self

    def under(self, shares: Tensor) -> Self:
        """Change to K soft environments, whose means are Σ_i share_i · value_i.

        Args:
            shares: Each row's share in each, (B, K, n).

        Returns:
            The same models' statistics on those environments.
        """
        other = copy.copy(self)
        other._shares, other.scores = shares, self.scores
        for name in ("risk", "gradient", "scale_slope", "shift_slope", "score_variance"):
            vars(other).pop(name, None)
        return other

    def mean(self, values: Tensor) -> Tensor:
        """Average within the environments.

        Args:
            values: A value for each model and row, (B, n).

        Returns:
            The means, (E, B).
        """
        if self._shares is None:
            return self.rows.mean(values)
        return torch.einsum("bkn,b...n->k...b", self._shares, values)

    @cached_property
    def scores(self) -> Tensor:
        """f, (B, C, n)."""
        return self.model.scores(self.weights, self.rows.inputs, self.rows.outputs)

    @cached_property
    def features(self) -> Tensor:
        """What the model's last layer reads, (B, H, n). For a linear model, that is x."""
        if not isinstance(self.model, MLP | Copies):
            raise ValueError("Only a Linear, an MLP or a torch module has hidden features.")
        model = self.model
        if "scores" in vars(self) and isinstance(model, Copies):
            # A second pass must not move the running statistics again.
            model = model.apart()
        scores, features = model.forward(self.weights, self.rows.inputs, self.rows.outputs)
        vars(self).setdefault("scores", scores)
        return features

    @cached_property
    def losses(self) -> Tensor:
        """ℓ, (B, n)."""
        return IF.row_losses(self.scores, self.y, self.rows.task)

    @cached_property
    def slopes(self) -> Tensor:
        """ℓ′, (B, C, n)."""
        if self.rows.task != "binary":
            return IF.row_slopes(self.scores, self.y, self.rows.task)
        signs = self.rows.signs
        by_set = self.scores.reshape(len(signs), -1, signs.shape[2])
        return IF.logistic_slopes(by_set, signs).view_as(self.scores)

    @cached_property
    def scale_slopes(self) -> Tensor:
        """Each row's ℓ′·f, (B, n)."""
        return IF.scale_slopes(self.slopes, self.scores)

    @cached_property
    def risk(self) -> Tensor:
        return self.mean(self.losses)

    @cached_property
    def gradient(self) -> Tensor:
        return torch.stack(
            [torch.autograd.grad(r.sum(), self.weights, create_graph=True)[0] for r in self.risk]
        )

    @cached_property
    def scale_slope(self) -> Tensor:
        return self.mean(self.scale_slopes)

    @cached_property
    def shift_slope(self) -> Tensor:
        return self.mean(self.slopes)

    @cached_property
    def score_variance(self) -> Tensor:
        return IF.variance(self.scores, self.mean).mean(1)

    @property
    def squared_scale_slope(self) -> Tensor:
        return self._squared_mean(self.scale_slopes)

    @property
    def squared_shift_slope(self) -> Tensor:
        return self._squared_mean(self.slopes)

    def _squared_mean(self, values: Tensor) -> Tensor:
        if self.rows.drawn is None or self._shares is not None:
            return self.mean(values).square()
        return IF.unbiased_square(values, self.mean, values.shape[-1] // self.rows.n_envs)

    def grad(self, penalty: Tensor | None = None, risk_weight: Tensor | float = 1.0) -> Tensor:
        # Starting from the slopes spares the losses, which cost more than all the rest.
        sets, models = len(self.rows.y), len(self.y)
        if self._shares is None:
            influence = self.rows.compact_influence.unsqueeze(1)
        else:
            influence = self._shares.detach().mean(1).unflatten(0, (sets, -1))
        scale = influence.new_ones(models).mul_(risk_weight).view(sets, -1, 1)
        roots = [self.scores]
        seeds = [self.slopes.detach() * (scale * influence).flatten(0, 1).unsqueeze(1)]
        if penalty is not None and penalty.requires_grad:
            roots, seeds = [*roots, penalty], [*seeds, torch.ones_like(penalty)]
        return torch.autograd.grad(roots, self.weights, seeds, retain_graph=True)[0]
