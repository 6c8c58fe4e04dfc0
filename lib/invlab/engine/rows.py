"""The rows of several data sets side by side: drawing from them, and averaging over them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from invlab.engine.data import Dataset
from invlab.engine.models import NARROW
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
        object.__setattr__(self, "z", _for_models(self.z))

    @cached_property
    def inputs(self) -> Tensor:
        """`x`, laid out as models read it fastest."""
        return _for_models(self.x)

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
        at = (drawn + order.shape[1] * torch.arange(len(drawn)).to(drawn).unsqueeze(1)).flatten()
        parts: dict[str, Any] = {
            name: values.index_select(0, at).unflatten(0, drawn.shape)
            for name, values in self._one_table.items()
        }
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

    @cached_property
    def signs(self) -> Tensor:
        """1 − 2y, (S, 1, n)."""
        return 1 - 2 * self.y.unsqueeze(1)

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

    @cached_property
    def _one_table(self) -> dict[str, Tensor]:
        """The data sets end to end and row by row, which is fastest to draw from."""
        names = ("x", "y", "env", "z")
        return {name: getattr(self, name).flatten(0, 1).contiguous() for name in names}

    def _sums(self, values: Tensor) -> Tensor:
        return values.new_zeros(len(self.y), self.n_envs).scatter_add(1, self.env, values)

    @cached_property
    def _by_environment(self) -> tuple[Tensor, Tensor]:
        """The rows' numbers, environment by environment, and their cumulative `influence`."""
        order = self.env.argsort(dim=1, stable=True)
        cumulative = self.influence.gather(1, order).double().cumsum(1)
        return order, cumulative / cumulative[:, -1:]


def _for_models(matrix: Tensor) -> Tensor:
    return matrix.mT.contiguous().mT if matrix.shape[2] <= NARROW else matrix
