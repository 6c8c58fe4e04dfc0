"""ZIN as its authors' code trains it: a gradient penalty in place of objective (2)."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from invlab import functional as IF
from invlab.engine import Adam, Batch, Rows, Statistics
from invlab.engine.models import Glorot
from invlab.methods.annealed import Annealed
from invlab.methods.collapse import checked, undivided
from invlab.methods.hyper import Hyper, hyper
from invlab.methods.partition import Partition, PartitionedPredictor, distinct


class Adversarial(Annealed):
    """The penalty is Σ_k (mean_i ρ_ik·ℓ′_i·f_i)², which ρ ascends by Adam at `partition_lr`.

    As in the authors' code, a mini-batch's own square stands for that of all the rows.

    When every environment would scale the scores the same way, as under a strong L2 term, the
    largest penalty comes from putting all the rows together.

    Args:
        partition_lr: The learning rate of ρ.
        centred: Whether ρ ascends the penalty of ℓ′·f less its mean, and so can gain only from
            differences between environments.
    """

    partition_lr: Hyper = hyper(0.001)
    centred: bool = False

    def contest(
        self,
        batch: Batch,
        rho: Callable[[Rows], Tensor],
        weights: Tensor,
        *,
        freeze: bool,
        groups: Tensor | None = None,
    ) -> Callable[[Statistics, bool], Tensor]:
        """Set ρ against the predictor.

        Args:
            batch: The models and their data.
            rho: Gives (B, K, n) for the step's rows, or (B, 1, n) for the first of two
                environments.
            weights: Those of `rho`.
            freeze: Whether `rho` stops learning when the warm-up ends.
            groups: A number for each row, (S, n), if `rho` gives one value for each such group.

        Returns:
            The `gradient` for `anneal`. Each call also moves the `weights`.
        """
        adversary = Adam(weights, self.partition_lr)
        index = None if groups is None else groups.repeat_interleave(batch.trials, dim=0)

        def penalty_of(slopes: Tensor, shares: Tensor) -> Tensor:
            if index is not None:
                sums = torch.zeros_like(shares[:, 0]).scatter_add(1, index, slopes)
                slopes = sums * (sums.shape[1] / index.shape[1])
            return IF.partition_penalty(slopes, shares, rest=shares.shape[1] == 1)

        def gradient(stats: Statistics, penalised: bool) -> Tensor:
            rows, frozen = stats.by_row().rows, freeze and penalised
            shares = stats.memory.get("frozen")
            if shares is None:
                with torch.set_grad_enabled(not frozen):
                    shares = rho(rows)
                if frozen and batch.batch_size is None:
                    stats.memory["frozen"] = shares
            weight, slopes = rows.weight, stats.scale_slopes
            mass = 1 if weight is None else weight.repeat_interleave(batch.trials, dim=0)
            slopes = slopes if weight is None else slopes * mass
            penalty = penalty_of(slopes, shares)
            lam = self.strength(stats.progress) if penalised else 1
            if self.convention == "irm":
                found = stats.grad(lam * max(2, shares.shape[1]) * penalty)
            else:
                found = stats.grad(lam * penalty if penalised else None)
            if not frozen:
                if self.centred:
                    slopes = slopes.detach() - mass * slopes.detach().mean(1, keepdim=True)
                    penalty = penalty_of(slopes, shares)
                adversary.step(torch.autograd.grad(-penalty.sum(), weights)[0])
            return found

        return gradient


class GradientZIN(Adversarial):
    """ZIN's ρ(z) is a network with one hidden layer, which learns during the warm-up.

    Args:
        k: The number of environments.
        hidden: The width of that layer.
    """

    name, label, color = "zin-gradient", "ZIN (authors' code)", "#44AA99"
    k: int = 2
    hidden: int = 16

    @property
    def needs_z(self) -> bool:
        return True

    def train(self, batch: Batch, steps: int, record: Sequence[int]) -> PartitionedPredictor:
        if self.hidden < 1:
            raise ValueError(f"hidden must be at least 1, not {self.hidden}.")
        rho = Partition.start(batch, Glorot((self.hidden,)), self.k)
        standardised = zip(batch.data, rho.standardised(batch.rows.z), strict=True)
        batch = replace(batch, data=[replace(data, env=None, z=z) for data, z in standardised])
        few, groups = (not batch.batch_size and distinct(batch.rows.z)) or (None, None)

        def shares(rows: Rows) -> Tensor:
            return rho.shares(rows.z if few is None else few)

        gradient = self.contest(batch, shares, rho.weights, freeze=True, groups=groups)
        fit = self.anneal(batch, gradient, steps, record)
        cause = (
            "ρ treats all rows alike. Try centred=True with a larger partition_lr or a longer "
            "warm-up; if that does not help, z may say nothing about the shift."
        )
        alone = undivided(rho(batch.rows.z))
        return PartitionedPredictor.of(checked(self, fit, batch, alone, cause), rho)
