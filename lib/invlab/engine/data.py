"""What a method is given to learn from."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self, get_args

import numpy as np
import torch
from torch import Tensor

from invlab.functional import Task


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows to learn from. Tensors keep their precision, and arrays become single-precision tensors.

    All are held on the device of `x`.

    Args:
        x: Features (n, d), or images (n, ...).
        y: Targets (n,), with classes numbered from 0.
        task: `"binary"`, `"multiclass"` or `"regression"`.
        env: Each row's environment (n,), numbered from 0.
        z: Auxiliary information, (n, d_z).
        weight: How much each row counts in its environment, (n,).
        oracle: Whether the rows have no spurious correlation left.
    """

    x: Tensor
    y: Tensor
    task: Task
    env: Tensor | None = None
    z: Tensor | None = None
    _: KW_ONLY
    weight: Tensor | None = None
    oracle: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.task, str) or self.task not in get_args(Task):
            raise ValueError(f"The third argument is the task. Choose from: {get_args(Task)}.")
        for name, ndim in (("x", 2), ("y", 1), ("env", 1), ("z", 2), ("weight", 1)):
            if getattr(self, name) is None:
                continue
            value = as_tensor(getattr(self, name), name)
            object.__setattr__(self, name, value if name == "x" else value.to(self.x.device))
            shaped = value.ndim >= ndim if name == "x" else value.ndim == ndim
            if not shaped or len(value) != len(self.x):
                raise ValueError(
                    f"{name} must be {ndim}-d, with one row per example, not {tuple(value.shape)}."
                )
            # The two extremes are enough, and take a tenth of the time.
            floats = value.is_floating_point() and value.numel()
            if floats and not torch.stack(value.detach().aminmax()).isfinite().all():
                raise ValueError(f"{name} has missing or infinite values.")
        if self.x.numel() == 0 or not self.x.is_floating_point():
            raise ValueError("x must hold floats, in at least one row and one column.")
        if self.task == "binary" and ((self.y != 0) & (self.y != 1)).any():
            raise ValueError("Binary labels must be 0 or 1.")
        if self.task == "multiclass" and ((self.y < 0) | (self.y % 1 != 0)).any():
            raise ValueError("Classes must be numbered 0, 1, 2 and so on.")
        if self.env is not None:
            if not torch.equal(found := self.env.unique(), torch.arange(len(found)).to(found)):
                raise ValueError("env must number the environments 0, 1, 2, ... with no gaps.")
            object.__setattr__(self, "env", self.env.long())
        if self.weight is not None and self.weight.min() <= 0:
            raise ValueError("weight must be positive. Leave out the rows that do not count.")

    @property
    def environment(self) -> Tensor:
        """Each row's environment, or 0 for all where none is given."""
        return self.x.new_zeros(len(self.x), dtype=torch.int64) if self.env is None else self.env

    @property
    def n_envs(self) -> int:
        """The number of environments."""
        return int(self.environment.max()) + 1

    @property
    def dim(self) -> int:
        """How many numbers a row of `x` holds."""
        return self.x[0].numel()

    @property
    def outputs(self) -> int:
        """How many scores a model gives for a row."""
        return int(self.y.max()) + 1 if self.task == "multiclass" else 1

    def pooled(self) -> Self:
        """Forget the environments.

        Returns:
            The same rows as one environment.
        """
        return replace(self, env=None)

    def take(self, rows: Tensor) -> Self:
        """Select rows.

        Args:
            rows: Their numbers. They must include every environment.

        Returns:
            Those rows.
        """
        parts = {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}
        taken: dict[str, Any] = {name: value[rows] for name, value in parts.items()}
        return replace(self, **taken)

    def thinned(self, most: int) -> Self:
        """Select random rows, always the same ones.

        Args:
            most: How many to keep of each environment, at most.

        Returns:
            Those rows.
        """
        order = torch.randperm(len(self.x), generator=torch.Generator().manual_seed(0))
        env = self.environment.cpu()[order]
        return self.take(torch.cat([order[env == e][:most] for e in range(self.n_envs)]))


def as_tensor(values: Any, name: str) -> Tensor:
    """A tensor as it is, and an array, list or data frame in single precision."""
    if isinstance(values, Tensor):
        return values
    try:
        return torch.from_numpy(np.array(values, dtype=np.float32))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a tensor or an array of numbers: {error}") from error
