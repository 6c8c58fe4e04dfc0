"""Statistics of a linear model with one output, in closed form.

With f = w·x, the dummy-scale slope is w·g_e and the dummy-shift slope is g_e's bias entry. So
autograd sees only a method's own formula, and the chain rule is finished here, with a
Hessian-vector product.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from invlab import functional as IF
from invlab.engine.models import NARROW, Linear, Model
from invlab.engine.row_statistics import RowStatistics
from invlab.engine.rows import Rows
from invlab.engine.statistics import Statistics
from invlab.functional import Task

# The statistics that are functions of the weights alone, and not of the loss.
_DIRECT = {"weights", "variance"}


def has_closed_form(model: Model, task: Task, samples: int, dim: int) -> bool:
    """Whether this file serves for `samples` rows an environment."""
    # With more features than rows, a d × d matrix for each environment would outgrow the data.
    return isinstance(model, Linear) and dim <= max(NARROW, samples) and task != "multiclass"


class LinearRisks(ABC):
    """The risks R_e of fixed rows, as functions of weights (P, B)."""

    dummy_gradient: Callable[[Tensor, Tensor], Tensor] | None = None
    """A shortcut to the gradient of Σ_e [r·R_e + a·(scale slope)² + c·(shift slope)²], if any."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    @abstractmethod
    def values(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """R_e, (E, B), together with the `gradients`, which a step needs as well."""

    @abstractmethod
    def gradients(self, weights: Tensor) -> Tensor:
        """g_e, (E, P, B)."""

    @abstractmethod
    def hessian_product(self, weights: Tensor, vectors: Tensor) -> Tensor:
        """The sum (P, B) of each environment's Hessian times its own vector, (E, P, B)."""

    def scale_slopes(self, weights: Tensor) -> tuple[Tensor, Tensor] | None:
        """Each row's ℓ′·f, (B, n), with the `gradients`; None if autograd is to find them."""
        return None

    def through_scale_slopes(self, weights: Tensor, factors: Tensor) -> Tensor:
        """The gradient (P, B) of the sum of those `scale_slopes`, each times its factor."""
        raise NotImplementedError

    def blocks(self) -> list[tuple[Tensor, Tensor]]:
        """Features with a column of ones, and targets, by data set and then environment."""
        rows = self.rows
        return [
            (F.pad(x[index], (0, 1), value=1.0), y[index])
            for x, y, env in zip(rows.x, rows.y, rows.env, strict=True)
            for index in env.argsort(stable=True).split(env.bincount().tolist())
        ]

    def tiles(self, width: int) -> tuple[Tensor, list[int]]:
        """The blocks' rows times their labels' signs, (tiles, P, width), and each block's tiles.

        A block's last tile is padded with zeros.
        """
        signed = (x * (2 * y - 1).unsqueeze(1) for x, y in self.blocks())
        packed = [F.pad(x, (0, 0, 0, -len(x) % width)).unflatten(0, (-1, width)) for x in signed]
        return torch.cat(packed).mT.contiguous(), [*map(len, packed)]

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
        self._slopes = 2 * self._moments[:, :, :-1]
        # Side by side, so that one product also sums over the environments.
        self._hessians = self._slopes[..., :-1].flatten(1, 2).mT[:, None].to(rows.x).contiguous()

    def values(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        u = _extended(weights)
        half = _apply(self._moments, u)
        return (half * u).sum(1).to(weights.dtype), 2 * half[:, :-1].to(weights.dtype)

    def gradients(self, weights: Tensor) -> Tensor:
        return _apply(self._slopes, _extended(weights), weights.dtype)

    def hessian_product(self, weights: Tensor, vectors: Tensor) -> Tensor:
        return _apply(self._hessians, vectors.flatten(0, 1))[0]


class LinearStatistics(Statistics):
    """To autograd, each statistic is a variable of its own."""

    def __init__(self, risks: LinearRisks, weights: Tensor) -> None:
        self._risks = risks
        self._point = weights
        self.weights = weights.detach().requires_grad_()
        self._read = {"weights": self.weights}

    def by_row(self) -> RowStatistics:
        return self._by_row

    @cached_property
    def risk(self) -> Tensor:
        risks, self._gradient = self._risks.values(self._point)
        return self._variable("risk", risks)

    @cached_property
    def gradient(self) -> Tensor:
        return self._variable("gradient", self._gradient)

    @cached_property
    def gradient_spread(self) -> Tensor:
        return self._variable("spread", IF.spread(self._gradient).sum(0))

    @cached_property
    def scale_slope(self) -> Tensor:
        return (self.gradient * self.weights).sum(1)

    @cached_property
    def scale_slopes(self) -> Tensor:
        if (found := self._risks.scale_slopes(self._point)) is None:
            return self._by_row.scale_slopes
        slopes, self._gradient = found
        return self._variable("rows", slopes)

    @cached_property
    def shift_slope(self) -> Tensor:
        return self.gradient[:, -1:]

    @cached_property
    def squared_scale_slope(self) -> Tensor:
        return self._variable("scale", self._scale_slope.square())

    @cached_property
    def squared_shift_slope(self) -> Tensor:
        return self._variable("shift", self._gradient[:, -1:].square())

    @cached_property
    def score_variance(self) -> Tensor:
        return self._variable("variance", (self._covaried * self._point).sum(1))

    def grad(self, penalty: Tensor | None = None, risk_weight: Tensor | float = 1.0) -> Tensor:
        return self._chain(self._slopes_of(penalty), risk_weight)

    def steady_grad(
        self, penalty: Tensor | None, risk_weight: Tensor | float
    ) -> Callable[["LinearStatistics"], Tensor]:
        """`grad` at any other weights, if the penalty is a fixed weighted sum of statistics."""
        slopes, shortcut = self._slopes_of(penalty), self._risks.dummy_gradient
        if shortcut is None or not {"scale"} <= slopes.keys() - _DIRECT <= {"scale", "shift"}:
            return lambda stats: stats._chain(slopes, risk_weight)
        factors = slopes["scale"].new_zeros(3, *slopes["scale"].shape)
        factors[0], factors[1] = risk_weight / factors.shape[1], slopes["scale"]
        if "shift" in slopes:
            factors[2] = slopes["shift"][:, 0]
        return lambda stats: stats._add_direct(slopes, shortcut(stats._point, factors))

    def _slopes_of(self, penalty: Tensor | None) -> dict[str, Tensor]:
        """The penalty's derivative in each statistic that it read."""
        if penalty is None or not penalty.requires_grad:
            return {}
        read = self._read
        found = torch.autograd.grad(penalty.sum(), [*read.values()], None, True, allow_unused=True)
        return {name: slope for name, slope in zip(read, found, strict=True) if slope is not None}

    def _add_direct(self, slopes: Mapping[str, Tensor], total: Tensor) -> Tensor:
        if "weights" in slopes:
            total += slopes["weights"]
        if "variance" in slopes:
            total.add_((slopes["variance"].unsqueeze(1) * self._covaried).sum(0), alpha=2)
        return total

    def _chain(self, slopes: Mapping[str, Tensor], risk_weight: Tensor | float) -> Tensor:
        """`grad`, from what `_slopes_of` gave."""
        g, w = self._gradient, self._point
        total = self._add_direct(slopes, g.sum(0).mul_(risk_weight / len(g)))
        if "risk" in slopes:
            total += (slopes["risk"].unsqueeze(1) * g).sum(0)
        if "rows" in slopes:
            total += self._risks.through_scale_slopes(w, slopes["rows"])
        if slopes.keys() - _DIRECT <= {"risk", "rows"}:
            return total
        vectors = torch.zeros_like(g)
        if "gradient" in slopes:
            vectors += slopes["gradient"]
        if "spread" in slopes:
            vectors.addcmul_(slopes["spread"], g - g.mean(0), value=2)
        if "shift" in slopes:
            vectors[:, -1:].addcmul_(slopes["shift"], g[:, -1:], value=2)
        if "scale" in slopes:
            factor = (slopes["scale"] * self._scale_slope).unsqueeze(1)
            total.add_((factor * g).sum(0), alpha=2)
            vectors.addcmul_(factor, w, value=2)
        return total.add_(self._risks.hessian_product(w, vectors))

    def _variable(self, name: str, value: Tensor) -> Tensor:
        self._read[name] = value.detach().requires_grad_()
        return self._read[name]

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
    def _scale_slope(self) -> Tensor:
        return (self._gradient * self._point).sum(1)

    @cached_property
    def _covaried(self) -> Tensor:
        return _apply(self._risks.covariances, self._point)


def _extended(weights: Tensor) -> Tensor:
    return torch.constant_pad_nd(weights.double(), (0, 0, 0, 1), -1.0)


def _apply(matrices: Tensor, vectors: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Each model's vector (P, B) times its data set's matrices (S, E, Q, P), as (E, Q, B)."""
    sets, envs, size, _ = matrices.shape
    by_set = vectors.reshape(len(vectors), sets, -1).transpose(0, 1)
    products = torch.bmm(matrices.flatten(1, 2), by_set).transpose(0, 1)
    # Without `copy`, torch ignores the format unless the precision changes too.
    ordered = products.to(dtype=dtype, copy=True, memory_format=torch.contiguous_format)
    return ordered.view(envs, size, -1)
