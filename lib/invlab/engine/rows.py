"""Statistics by autograd over the rows: any model, any loss, hard or soft environments."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from invlab import functional as IF
from invlab.engine.data import Dataset
from invlab.engine.models import MLP, NARROW, Model
from invlab.engine.modules import Copies
from invlab.engine.statistics import Statistics
from invlab.functional import Task

# Up to these sizes, summing by environment is fastest as a product with a matrix of 0 and 1.
_FEW, _MEMBERS = 32, 2**25


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of S data sets.

    Args:
        x: Features, (S, n, d).
        y: Targets, (S, n).
        env: Environments, (S, n).
        z: Auxiliary information, (S, n, d_z). Without any, d_z is 0.
        task: `"binary"`, `"multiclass"` or `"regression"`.
        outputs: C, the scores for each row.
        n_envs: The number of environments.
        weight: How much each row counts, (S, n), with a mean of 1.
        drawn: For a mini-batch, which rows of the data sets it holds, (S, n).
    """

    x: Tensor
    y: Tensor
    env: Tensor
    z: Tensor
    task: Task
    outputs: int
    n_envs: int
    weight: Tensor | None = None
    drawn: Tensor | None = None

    def __post_init__(self) -> None:
        for name in ("x", "z"):
            if (matrix := getattr(self, name)).shape[2] <= NARROW:
                object.__setattr__(self, name, matrix.mT.contiguous().mT)

    @classmethod
    def stack(cls, data: Sequence[Dataset], device: torch.device) -> Self:
        """Put data sets side by side.

        Args:
            data: The data sets, all of one shape.
            device: Where to hold them.

        Returns:
            Their rows.
        """
        first = data[0]
        if len({(d.x.shape, d.task, d.n_envs, d.z is None or d.z.shape) for d in data}) > 1:
            raise ValueError("Data sets in one batch need the same shape, task and environments.")

        def join(parts: list[Tensor], dtype: torch.dtype = first.x.dtype) -> Tensor:
            joined = torch.stack(parts) if len(parts) > 1 else parts[0].unsqueeze(0)
            # Autograd cannot use a tensor that was made in inference mode, but can use its copy.
            return joined.detach().to(device, dtype, copy=joined.is_inference())

        weights = [torch.ones_like(d.y) if d.weight is None else d.weight for d in data]
        weight = join(weights) if any(d.weight is not None for d in data) else None
        return cls(
            x=join([d.x.flatten(1) for d in data]),
            y=join([d.y for d in data]),
            env=join([d.environment for d in data], torch.int64),
            z=join([d.x.new_empty(len(d.x), 0) if d.z is None else d.z for d in data]),
            task=first.task,
            outputs=max(d.outputs for d in data),
            n_envs=first.n_envs,
            weight=None if weight is None else weight / weight.mean(1, keepdim=True),
        )

    def pooled(self, z: Tensor) -> Self:
        """Forget the environments.

        Args:
            z: The auxiliary information to keep, (S, n, d_z).

        Returns:
            The same rows as one environment.
        """
        return replace(self, env=torch.zeros_like(self.env), n_envs=1, z=z)

    def sample(self, each: int, generators: Sequence[torch.Generator]) -> Self:
        """Draw a mini-batch, in which rows are as likely as their weights.

        Args:
            each: How many rows of every environment.
            generators: One for each data set.

        Returns:
            The rows drawn.
        """
        order, cumulative = self._by_environment
        draws = torch.stack(
            [torch.randint(2**62, (self.n_envs, each), generator=g) for g in generators]
        )
        draws, counts = draws.to(order.device), self.counts.unsqueeze(2)
        if self.weight is None:
            places = (counts.cumsum(1) - counts + draws % counts).flatten(1)
        else:
            points = torch.arange(self.n_envs).to(draws).unsqueeze(1) + draws.double() / 2**62
            places = torch.searchsorted(cumulative, points.flatten(1) / self.n_envs)
        drawn = order.gather(1, places)
        at = (torch.arange(len(drawn), device=drawn.device).unsqueeze(1), drawn)
        parts = {name: getattr(self, name)[at] for name in ("x", "y", "env", "z")}
        return replace(self, **parts, weight=None, drawn=drawn)

    @cached_property
    def counts(self) -> Tensor:
        """The rows in each environment, (S, E)."""
        return self._sums(torch.ones_like(self.env))

    @cached_property
    def influence(self) -> Tensor:
        """Each row's weight in the mean of the environments' risks, (S, n)."""
        weight = torch.ones_like(self.y) if self.weight is None else self.weight
        return weight / (self.n_envs * self._sums(weight.double())).to(weight).gather(1, self.env)

    @cached_property
    def compact_influence(self) -> Tensor:
        """`influence`, as (S, 1) if all rows count alike."""
        first = self.influence[:, :1]
        return first if (self.influence == first).all() else self.influence

    def targets(self, models: int) -> Tensor:
        """Repeat `y` for each trial.

        Args:
            models: B, the number of models.

        Returns:
            The targets, (B, n).
        """
        return self.y.unsqueeze(1).expand(-1, models // len(self.y), -1).flatten(0, 1)

    def mean(self, values: Tensor) -> Tensor:
        """Average within the environments.

        Args:
            values: A value for each model and row, (B, ..., n).

        Returns:
            The means, (E, ..., B).
        """
        sets, n = self.y.shape
        flat = values.reshape(sets, -1, n)
        if self.weight is not None:
            flat = flat * self.weight.unsqueeze(1)
        if self.n_envs == 1:
            sums = flat.sum(2, keepdim=True)
        elif self.n_envs <= _FEW and sets * n * self.n_envs <= _MEMBERS:
            sums = flat @ self._members.to(flat).mT
        else:
            empty = flat.new_zeros(*flat.shape[:2], self.n_envs)
            sums = empty.scatter_add(2, self.env.unsqueeze(1).expand_as(flat), flat)
        means = (sums / self._totals.unsqueeze(1)).reshape(*values.shape[:-1], self.n_envs)
        return means.transpose(0, -1)

    @cached_property
    def _members(self) -> Tensor:
        """1 where a row is in an environment, (S, E, n)."""
        numbers = torch.arange(self.n_envs, device=self.env.device).unsqueeze(1)
        return (self.env.unsqueeze(1) == numbers).to(self.x)

    @cached_property
    def _totals(self) -> Tensor:
        return self.counts if self.weight is None else self._sums(self.weight)

    def _sums(self, values: Tensor) -> Tensor:
        return values.new_zeros(len(self.y), self.n_envs).scatter_add(1, self.env, values)

    @cached_property
    def _by_environment(self) -> tuple[Tensor, Tensor]:
        """The rows' numbers, environment by environment, and their cumulative `influence`."""
        order = self.env.argsort(dim=1, stable=True)
        cumulative = self.influence.gather(1, order).double().cumsum(1)
        return order, cumulative / cumulative[:, -1:]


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
        return self.model.scores(self.weights, self.rows.x, self.rows.outputs)

    @cached_property
    def features(self) -> Tensor:
        """What the model's last layer reads, (B, H, n). For a linear model, that is x."""
        if not isinstance(self.model, MLP | Copies):
            raise ValueError("Only a Linear, an MLP or a torch module has hidden features.")
        model = self.model
        if "scores" in vars(self) and isinstance(model, Copies):
            # A second pass must not move the running statistics again.
            model = model.apart()
        scores, features = model.forward(self.weights, self.rows.x, self.rows.outputs)
        vars(self).setdefault("scores", scores)
        return features

    @cached_property
    def losses(self) -> Tensor:
        """ℓ, (B, n)."""
        return IF.row_losses(self.scores, self.y, self.rows.task)

    @cached_property
    def slopes(self) -> Tensor:
        """ℓ′, (B, C, n)."""
        # One data set's labels can broadcast over the models, which saves work.
        shared = len(self.rows.y) == 1 and self.rows.outputs == 1
        return IF.row_slopes(self.scores, self.rows.y if shared else self.y, self.rows.task)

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
        scale = torch.as_tensor(risk_weight).to(influence).expand(models).reshape(sets, -1, 1)
        roots = [self.scores]
        seeds = [self.slopes.detach() * (scale * influence).flatten(0, 1).unsqueeze(1)]
        if penalty is not None and penalty.requires_grad:
            roots, seeds = [*roots, penalty], [*seeds, torch.ones_like(penalty)]
        return torch.autograd.grad(roots, self.weights, seeds, retain_graph=True)[0]
