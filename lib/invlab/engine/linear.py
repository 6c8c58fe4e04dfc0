"""Statistics of a linear model with one output, in closed form.

With f = w·x, the dummy-scale slope is w·g_e and the dummy-shift slope is g_e's bias entry. So
autograd sees only w, R_e and g_e, and the chain rule is finished with a Hessian-vector product.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from invlab.engine.models import NARROW, Linear, Model
from invlab.engine.row_statistics import RowStatistics
from invlab.engine.rows import Rows
from invlab.engine.statistics import Statistics
from invlab.functional import Task


def has_closed_form(model: Model, task: Task, samples: int, dim: int, compiled: bool) -> bool:
    """Whether this file serves for `samples` rows an environment, given the `compiled` kernel."""
    # With more features than rows, a d × d matrix for each environment would outgrow the data.
    tall = isinstance(model, Linear) and dim <= max(NARROW, samples)
    return tall and (task == "regression" or (task == "binary" and compiled))


class LinearRisks(ABC):
    """The risks R_e of fixed rows, as functions of weights (P, B)."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    @abstractmethod
    def values(self, weights: Tensor) -> Tensor:
        """R_e, (E, B)."""

    @abstractmethod
    def gradients(self, weights: Tensor) -> Tensor:
        """g_e, (E, P, B)."""

    @abstractmethod
    def hessian_products(self, weights: Tensor, vectors: Tensor) -> Tensor:
        """Each environment's Hessian times its own vector, (E, P, B)."""

    def blocks(self) -> list[tuple[Tensor, Tensor]]:
        """Features with a column of ones, and targets, by data set and then environment."""
        rows = self.rows
        return [
            (F.pad(x[index], (0, 1), value=1.0), y[index])
            for x, y, env in zip(rows.x, rows.y, rows.env, strict=True)
            for index in env.argsort(stable=True).split(env.bincount().tolist())
        ]

    def stack(self, matrices: list[Tensor]) -> Tensor:
        """One matrix for each block, as (S, E, ...)."""
        return torch.stack(matrices).unflatten(0, (-1, self.rows.n_envs))

    @cached_property
    def covariances(self) -> Tensor:
        return self.stack([x.T.cov(correction=0) for x, _ in self.blocks()])


class SquaredRisks(LinearRisks):
    """R_e = uᵀ M_e u, where u = (w, −1) and M_e holds the second moments of (x, 1, y).

    A step therefore costs nothing in the number of rows. The moments are in double precision,
    because a small risk is a difference of large terms.
    """

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        joined = (torch.column_stack(block).double() for block in self.blocks())
        self._moments = self.stack([xy.T @ xy / len(xy) for xy in joined])

    def values(self, weights: Tensor) -> Tensor:
        u = F.pad(weights.double(), (0, 0, 0, 1), value=-1.0)
        return (_apply(self._moments, u) * u).sum(1).to(weights.dtype)

    def gradients(self, weights: Tensor) -> Tensor:
        u = F.pad(weights.double(), (0, 0, 0, 1), value=-1.0)
        return 2 * _apply(self._moments[:, :, :-1], u).to(weights.dtype)

    def hessian_products(self, weights: Tensor, vectors: Tensor) -> Tensor:
        return 2 * _apply(self._moments[:, :, :-1, :-1], vectors.double()).to(weights.dtype)


class LinearStatistics(Statistics):
    def __init__(self, risks: LinearRisks, weights: Tensor) -> None:
        self._risks = risks
        self._point = weights
        self.weights = weights.detach().requires_grad_()

    def by_row(self) -> RowStatistics:
        return self._by_row

    @cached_property
    def _by_row(self) -> RowStatistics:
        # On the same weights, so that `grad` also reaches a penalty on the rows.
        rows = RowStatistics(Linear(), self.weights, self._risks.rows)
        rows.progress, rows.memory = self.progress, self.memory
        return rows

    @cached_property
    def _gradient(self) -> Tensor:
        return self._risks.gradients(self._point)

    @cached_property
    def risk(self) -> Tensor:
        return self._risks.values(self._point).requires_grad_()

    @cached_property
    def gradient(self) -> Tensor:
        return self._gradient.detach().requires_grad_()

    @cached_property
    def scale_slope(self) -> Tensor:
        return (self.gradient * self.weights).sum(1)

    @cached_property
    def shift_slope(self) -> Tensor:
        return self.gradient[:, -1:]

    @cached_property
    def score_variance(self) -> Tensor:
        return (_apply(self._risks.covariances, self.weights) * self.weights).sum(1)

    def grad(self, penalty: Tensor | None = None, risk_weight: Tensor | float = 1.0) -> Tensor:
        total = self._gradient.sum(0).mul_(risk_weight / len(self._gradient))
        if penalty is None or not penalty.requires_grad:
            return total
        read = {k: v for k, v in vars(self).items() if k in ("weights", "risk", "gradient")}
        found = torch.autograd.grad(penalty.sum(), [*read.values()], None, True, allow_unused=True)
        slopes = {name: slope for name, slope in zip(read, found, strict=True) if slope is not None}
        if "weights" in slopes:
            total += slopes["weights"]
        if "risk" in slopes:
            total += (slopes["risk"].unsqueeze(1) * self._gradient).sum(0)
        if "gradient" in slopes:
            total += self._risks.hessian_products(self._point, slopes["gradient"]).sum(0)
        return total


def _apply(matrices: Tensor, vectors: Tensor) -> Tensor:
    """Multiply each model's vectors, (P, B) or (E, P, B), by its data set's (S, E, Q, P)."""
    by_set = vectors.unflatten(-1, (len(matrices), -1)).transpose(-2, -3)
    return (matrices.transpose(0, 1) @ by_set).transpose(1, 2).flatten(2)
