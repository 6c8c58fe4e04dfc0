"""ZIN as a method: ERM on the features that the search keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from invlab.engine import MLP, Adam, Batch, Dataset, Linear, Model, Predictor, Task
from invlab.engine.isolation import isolated
from invlab.methods.base import Method
from invlab.methods.collapse import Checked, checked
from invlab.methods.hyper import Hyper, LogUniform, hyper
from invlab.methods.zin.search import ENVIRONMENTS, PENALTY, Shifts, find_shifts

# Φ is a square matrix of this order, at most.
_WIDEST = 10_000
NO_ENVIRONMENTS = (
    "No part of z differs from the rest by more than chance, so every column is kept, as by "
    "ERM. If you expect a shift, try another z or more rows."
)


@dataclass(frozen=True, eq=False)
class ZINPredictor(Checked):
    """Predictors of the raw features, each with the `shifts` that it found, or None for λ = 0."""

    k: int
    shifts: list[Shifts | None] = field(repr=False)

    @isolated()
    def environments(self, z: Tensor) -> Tensor:
        """Each row's probability (B, K, n) of each environment. Unused environments get zero."""
        found = self.weights.new_zeros(len(self.shifts), self.k, len(z))
        for shares, shifts in zip(found, self.shifts, strict=True):
            rho = shifts and shifts.environments
            shares[torch.from_numpy(rho(z.cpu().numpy())) if rho else 0, torch.arange(len(z))] = 1
        return found


class ZIN(Method):
    """Drop the features whose link to y changes with z, and fit the others by ERM.

    A tree splits z into at most `k` environments. A group of features is dropped if `lam` times
    its shift between them, less the doubt that it is a shortcut, exceeds what it tells about y.
    A projection competes with the dropped features, unless they are effects of y. With `lam=0`,
    the fit is ERM.

    The choice takes the place of objective (2) of Lin et al. (2022), and does not depend on the
    model. `find_shifts` makes it without training one.

    Args:
        lam: λ, the weight of a shift.
        k: The most environments to infer.
    """

    name, label, color = "zin", "ZIN (default)", "#332288"
    steps = 2000
    lr: Hyper = hyper(0.03)
    decay: Hyper = hyper(1e-3)
    lam: Hyper = hyper(PENALTY, LogUniform(0, 2))
    k: int = ENVIRONMENTS

    @property
    def needs_z(self) -> bool:
        return not np.equal(self.lam, 0).all()

    def obstacle(self, task: Task, n_envs: int, dim: int, model: Model) -> str | None:
        if self.k < 2:
            return f"a partition needs at least 2 environments, not {self.k}"
        if dim > _WIDEST:
            return f"it takes at most {_WIDEST:,} features; use ZINSelector with another model"
        return None if isinstance(model, MLP) else "Φ is folded into a Linear or MLP model"

    def schedule(self, progress: float) -> float:
        return min(1, 2 - 2 * progress)

    def train(self, batch: Batch, steps: int, record: Sequence[int]) -> ZINPredictor:
        # Each model has features of its own, so they are trained one by one.
        fits, shifts = zip(
            *(self._solve(batch, index, steps, record) for index in range(batch.size)), strict=True
        )

        def joined(parts: Sequence[Predictor]) -> Tensor:
            return torch.cat([part.weights for part in parts], dim=1)

        history = {
            s: batch.predictor(joined([f.history[s] for f in fits])) for s in fits[0].history
        }
        fit = Predictor(
            batch.model, joined(fits), batch.rows.outputs, batch.trials, history=history
        )
        alone = torch.tensor([not (found and found.environments) for found in shifts])
        fit = checked(self, fit, batch, alone, NO_ENVIRONMENTS)
        return ZINPredictor(**vars(fit), k=self.k, shifts=[*shifts])

    def search(self, data: Dataset, lam: float, seed: int) -> Shifts:
        """Run `find_shifts` on a data set.

        Args:
            data: Rows with auxiliary information.
            lam: λ, the weight of a shift.
            seed: The search's seed.

        Returns:
            What it found.
        """
        assert data.z is not None
        x, y, z = (v.detach().cpu().numpy() for v in (data.x.flatten(1), data.y, data.z))
        weight = None if data.weight is None else data.weight.cpu().numpy()
        return find_shifts(x, y, data.task, z, weight, lam=lam, k=self.k, seed=seed)

    def _solve(
        self, batch: Batch, index: int, steps: int, record: Sequence[int]
    ) -> tuple[Predictor, Shifts | None]:
        data, seed = batch.data[index // batch.trials], batch.seeds[index // batch.trials]
        shifts = self.search(data, float(self.lam[index]), seed) if self.lam[index] else None
        x = data.x.flatten(1)
        weight = torch.ones_like(x[:, 0]) if data.weight is None else data.weight.to(x)
        weight = weight / weight.sum()
        centre = weight @ x
        x = x - centre
        # A constant feature gets no weight.
        inputs = (weight @ x.square()).rsqrt().where(x.amax(0) > x.amin(0), 0).diag()
        if shifts is not None:
            inputs = inputs @ torch.from_numpy(shifts.basis).to(x)
        lr, decay = self.lr[index], self.decay[index]
        if isinstance(batch.model, Linear):
            gram = (x.T * weight) @ x
            inputs, decay = _whitened(gram, inputs, float(decay), batch.rows.outputs)
            # One layer has to travel as far as a network's layers do together.
            lr = 10 * lr
        one = Batch(
            [Dataset(x @ inputs, data.y, data.task, weight=data.weight)],
            [seed],
            model=batch.model,
            batch_size=batch.batch_size,
            device=str(batch.device),
        )
        optimizer = Adam(one.initial(), lr, decay.to(batch.device))
        fit = one.descend(self.direction, optimizer, steps, record, self.schedule)
        return fit.after(inputs.unsqueeze(0), centre), shifts


def _whitened(gram: Tensor, inputs: Tensor, decay: float, outputs: int) -> tuple[Tensor, Tensor]:
    """Uncorrelated inputs to a linear model, and the decay (P, 1) for a ridge on the old ones.

    On strongly correlated features, a few hundred steps would otherwise stop far short of it.
    """
    variances, axes = torch.linalg.eigh(inputs.double().T @ gram.double() @ inputs.double())
    variances = (variances.relu() + decay + 1e-6).to(gram)
    factors = torch.cat([variances.reciprocal().repeat(outputs), gram.new_zeros(outputs)])
    return inputs @ axes.to(gram) / variances.sqrt(), decay * factors.unsqueeze(1)
