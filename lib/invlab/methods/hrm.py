"""Heterogeneous risk minimisation (Liu et al., 2021): cluster the rows, then drop features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from invlab import functional as IF
from invlab.engine import MLP, Adam, Batch, Dataset, Linear, Model, Predictor, Task
from invlab.methods.base import Method
from invlab.methods.hyper import Hyper, hyper

_NOISE = 0.1
# The authors take ten times as many steps, each a tenth as long. Adam's memory of 1,000 steps is
# cut in proportion, or the large early gradients would stall the gates before they shut.
_GATE_STEPS, _MEMORY, _GATE_LR, _WEIGHT_LR = 600, 100, 0.003, 0.01


@dataclass(frozen=True, eq=False)
class SelectivePredictor(Predictor):
    """A predictor whose weights are zero except on the features that it `kept`, (d, B)."""

    kept: Tensor


class HRM(Method):
    """Alternate `cluster` and `gates` for some `rounds`, then run ERM on the features kept.

    Both steps use linear least squares, as the original does; two classes count as ±1. Only the
    final fit uses the model, its loss and the `steps`.

    Args:
        lam: The weight of the groups' disagreement.
        k: The number of groups.
        rounds: How often the two steps alternate.
    """

    name, label, color = "hrm", "HRM", "#999933"
    lam: Hyper = hyper(1000.0)
    k: int = 3
    rounds: int = 5

    def obstacle(self, task: Task, n_envs: int, dim: int, model: Model) -> str | None:
        if task == "multiclass" or not isinstance(model, MLP):
            return "it is defined for regression or two classes, with a linear model or an MLP"
        if self.k < 2 or self.rounds < 1:
            return "it needs at least two groups and one round"
        return None

    def train(self, batch: Batch, steps: int, record: Sequence[int]) -> Predictor:
        batch = batch.pooled()
        rows = batch.rows
        targets = rows.y if rows.task == "regression" else 2 * rows.y - 1
        sets = [s for s in range(len(rows.x)) for _ in range(batch.trials)]
        generators = [torch.Generator().manual_seed(batch.seeds[s]) for s in sets]
        dim = rows.x.shape[2]
        chances = rows.x.new_zeros(dim, batch.size)
        for done in range(self.rounds):
            grouped = [
                cluster(Dataset(rows.x[s], targets[s], "regression"), self.k, stable, generator)
                for s, stable, generator in zip(sets, chances.T, generators, strict=True)
            ]
            chances = gates(grouped, self.lam, 1.05**done, generators)
        kept = chances > 0.2

        # Dropping a feature is holding its first-layer weights at zero.
        assert isinstance(batch.model, MLP)
        start, width = batch.initial(), (*batch.model.hidden, 1)[0]
        free = torch.ones_like(start)
        free[: width * dim] = kept.repeat(width, 1)
        optimizer = Adam(start * free, self.lr, self.decay)
        fit = batch.descend(
            lambda stats: stats.grad() * free, optimizer, steps, record, self.schedule
        )
        return SelectivePredictor(**vars(fit), kept=kept)


def cluster(data: Dataset, k: int, stable: Tensor, generator: torch.Generator) -> Dataset:
    """`data` with each row in the group whose linear fit predicts it best.

    The fits pay mean_j |stable_j·w_j|, so that the groups differ in the other features.
    """
    table, n, size = _table(data), len(data.x), len(stable) + 1
    if n < k * size:
        raise ValueError(f"hrm needs {size} rows for each of its {k} groups, but has {n} in all.")
    groups = (torch.randperm(n, generator=generator) % k).to(table.device)
    price = F.pad(stable, (0, 1)) / (size - 1)
    for _ in range(20):
        fits = _lasso([table[groups == g] for g in range(k)], price)
        nearest = (table[:, :-1] @ fits - table[:, -1:]).abs().argmin(1)
        # A group too small to be fitted would empty: stop one move short of that.
        if nearest.bincount(minlength=k).min() < size:
            break
        moved, groups = (nearest != groups).sum(), nearest
        if moved <= n / 50:
            break
    return replace(data, env=groups)


def gates(
    grouped: Sequence[Dataset], lam: Tensor, growth: float, generators: Sequence[torch.Generator]
) -> Tensor:
    """The probability (d, B) that each feature's noisy gate m = clip(level + noise) is open.

    A linear model m·θ descends R̄ + growth·[λ·Σ_j level_j·spread_j + 0.1·(gates expected shut)²],
    where spread_j is the groups' disagreement on the gradient of θ_j.
    """
    like = grouped[0].x
    batch = Batch(grouped, range(len(grouped)), model=Linear(), device=str(like.device))
    dim = like.shape[1]
    noises = torch.stack([torch.randn(_GATE_STEPS, dim, generator=g) for g in generators], dim=2)
    theta = _lasso([*map(_table, grouped)], like.new_zeros(dim + 1)).to(like).contiguous()
    level = like.new_full((dim, len(grouped)), 0.5, requires_grad=True)
    for step, noise in enumerate(_NOISE * noises.to(like)):
        if step % _MEMORY == 0:
            weight_steps, gate_steps = Adam(theta, _WEIGHT_LR), Adam(level, _GATE_LR)
        gate = (level + noise).clamp(0, 1)
        mask = F.pad(gate.detach(), (0, 0, 0, 1), value=1.0)
        stats = batch.statistics(mask * theta)
        # The statistics are in m·θ, and the gradient in θ is m times theirs.
        spread = (mask.square() * IF.spread(stats.gradient))[:-1]
        shut = torch.special.ndtr(-level / _NOISE).sum(0)
        penalty = growth * (lam * (level * spread).sum(0) + 0.1 * shut.square())
        # The gates reach the risk, but not the spread.
        risk = (stats.grad()[:-1] * theta[:-1] * gate).sum()
        weight_gradient = mask * stats.grad(penalty)
        gate_steps.step(torch.autograd.grad(risk + penalty.sum(), level)[0])
        weight_steps.step(weight_gradient)
    return torch.special.ndtr(level.detach() / _NOISE)


def _table(data: Dataset) -> Tensor:
    """The columns (x, 1, y), in double precision."""
    return torch.column_stack([data.x, torch.ones_like(data.y), data.y]).double()


def _lasso(tables: Sequence[Tensor], price: Tensor) -> Tensor:
    """For each table, the w that minimises mean (w·x − y)² + Σ_j price_j·|w_j|, as a column.

    Each |w_j| is bounded by a parabola at its last value, which leaves a ridge regression.
    """
    moments = torch.stack([table[:, :-1].T @ table / len(table) for table in tables])
    w = torch.ones_like(moments[..., -1])
    for _ in range(20 if price.any() else 1):
        ridge = (price / (2 * w.abs() + 1e-9) + 1e-6).diag_embed()
        w = torch.linalg.solve(moments[..., :-1] + ridge, moments[..., -1])
    return w.T
