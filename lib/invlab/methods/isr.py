"""Invariant-feature subspace recovery from class means (Wang et al., 2022)."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from invlab.engine import Batch, Dataset, Linear, Model, Predictor, Task
from invlab.methods.base import Method


class ISRMean(Method):
    """ERM in the `dim_inv` directions along which the mean of class 1 varies least.

    Args:
        dim_inv: The number of invariant features. A sweep gives it the problem's.
    """

    name, label, color = "isr-mean", "ISR-Mean", "#332288"
    dim_inv: int | None = None

    def obstacle(self, task: Task, n_envs: int, dim: int, model: Model) -> str | None:
        if task != "binary" or not isinstance(model, Linear):
            return "it is defined for a linear classifier with two classes"
        if self.dim_inv is None or not 1 <= self.dim_inv <= dim:
            return f"it must be told dim_inv, between 1 and {dim}"
        if n_envs <= (dim_spu := dim - self.dim_inv):
            return f"it needs more environments than spurious features ({n_envs} ≤ {dim_spu})"
        return None

    def projection(self, data: Dataset) -> Tensor:
        """Recover the invariant subspace.

        Args:
            data: Rows with two classes, in several environments.

        Returns:
            The matrix (d, d) that projects onto it.
        """
        groups = [(data.environment == e) & (data.y == 1) for e in range(data.n_envs)]
        if not all(group.any() for group in groups):
            raise ValueError("isr-mean needs rows of class 1 in every environment.")
        means = torch.stack([data.x[group].flatten(1).double().mean(0) for group in groups])
        centred = means - means.mean(0)
        basis = torch.linalg.eigh(centred.T @ centred).eigenvectors[:, : self.dim_inv]
        return (basis @ basis.T).to(data.x.dtype)

    def train(self, batch: Batch, steps: int, record: Sequence[int]) -> Predictor:
        projections = [self.projection(data) for data in batch.data]
        pairs = zip(batch.data, projections, strict=True)
        projected = replace(batch, data=[replace(d, x=d.x.flatten(1) @ p) for d, p in pairs])
        fit = super().train(projected, steps, record)
        return fit.after(torch.stack(projections).repeat_interleave(batch.trials, dim=0))
