"""The network ρ that turns auxiliary information z into K soft environments."""

from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor

from invlab.engine import Batch, Model
from invlab.engine.data import as_tensor
from invlab.engine.isolation import isolated
from invlab.methods.collapse import Checked


@dataclass(frozen=True, eq=False)
class Partition:
    """One ρ for each model of a batch. `centre` and `spread` (S, 1, d_z) standardise z."""

    network: Model
    k: int
    weights: Tensor
    centre: Tensor
    spread: Tensor

    @classmethod
    def start(cls, batch: Batch, network: Model, k: int) -> Self:
        """An untrained ρ for the batch's z."""
        z = batch.rows.z
        if k < 2:
            raise ValueError(f"A partition needs at least 2 environments, not {k}.")
        spread, centre = torch.std_mean(z, dim=1, keepdim=True, correction=0)
        # A column that varies by rounding alone is constant.
        spread = spread.where(spread > 2 * torch.finfo(z.dtype).eps * centre.abs(), torch.inf)
        weights = batch.initial(network, dim=z.shape[2], outputs=_logits(k))
        return cls(network, k, weights.requires_grad_(), centre, spread)

    def standardised(self, z: Tensor) -> Tensor:
        return (z.to(self.centre) - self.centre) / self.spread

    def __call__(self, z: Tensor) -> Tensor:
        """ρ_k(z_i), (B, K, n), for standardised z (S, n, d_z). Autograd reaches `weights`."""
        shares = self.shares(z)
        return two_environments(shares) if self.k == 2 else shares

    def shares(self, z: Tensor) -> Tensor:
        """The same, but for two environments only the first, since the second is the rest."""
        logits = self.network.scores(self.weights, z, _logits(self.k))
        return logits.sigmoid() if self.k == 2 else logits.softmax(1)


@dataclass(frozen=True, eq=False)
class PartitionedPredictor(Checked):
    """A predictor that also has the environments which it inferred."""

    partition: Partition = field(repr=False)

    @classmethod
    def of(cls, fit: Checked, partition: Partition) -> Self:
        return cls(**vars(fit), partition=replace(partition, weights=partition.weights.detach()))

    def on(self, index: int) -> Self:
        """The models of one data set, with their ρ."""
        rho, own = self.partition, slice(index, index + 1)
        weights = rho.weights[:, index * self.trials : (index + 1) * self.trials]
        rho = replace(rho, weights=weights, centre=rho.centre[own], spread=rho.spread[own])
        return self.of(super().on(index), rho)

    @isolated()
    def environments(self, z: Tensor) -> Tensor:
        """Each row's probability (B, K, n) of each inferred environment, from raw z (n, d_z)."""
        rho, z = self.partition, as_tensor(z, "z")
        if z.ndim != 2 or z.shape[1] != rho.centre.shape[2]:
            raise ValueError(f"z needs shape (n, {rho.centre.shape[2]}), not {tuple(z.shape)}.")
        return rho(rho.standardised(z))


def distinct(z: Tensor) -> tuple[Tensor, Tensor] | None:
    """Each data set's different rows of z, (S, U, d_z), and which of them each row is, (S, n).

    None unless they are few, as years or attributes are. A data set with fewer is padded.
    """
    codes = z.new_zeros(z.shape[:2], dtype=torch.int64)
    for code, own in zip(codes, z, strict=True):
        for column in own.T:
            pairs = code * len(code) + column.unique(return_inverse=True)[1]
            code.copy_(pairs.unique(return_inverse=True)[1])
            if code.max() >= len(code) // 8:
                return None
    values = z.new_zeros(len(z), int(codes.max()) + 1, z.shape[2])
    return values.scatter_(1, codes.unsqueeze(2).expand_as(z), z), codes


def two_environments(first: Tensor) -> Tensor:
    """ρ (B, 2, n), from each row's probability (B, 1, n) of the first environment."""
    return torch.cat([first, 1 - first], dim=1)


def _logits(k: int) -> int:
    # Two environments need one logit, which halves the work.
    return 1 if k == 2 else k
