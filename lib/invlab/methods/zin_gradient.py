"""ZIN as its authors' code trains it: a gradient penalty in place of objective (2)."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from invlab import functional as IF
from invlab.engine import Adam, Batch, Predictor, Rows, Statistics
from invlab.engine.models import Glorot
from invlab.methods.annealed import Annealed
from invlab.methods.hyper import Hyper, hyper
from invlab.methods.partition import Partition, PartitionedPredictor


class Adversarial(Annealed):
    """The penalty is Σ_k (mean_i ρ_ik·ℓ′_i·f_i)², which ρ ascends by Adam at `partition_lr`.

    As in the authors' code, a mini-batch's own square stands for that of all the rows.
    """

    partition_lr: Hyper = hyper(0.001)

    def contest(
        self, batch: Batch, rho: Callable[[Rows], Tensor], weights: Tensor, *, freeze: bool
    ) -> Callable[[Statistics, bool], Tensor]:
        """The `gradient` for `anneal`. Each call also moves the `weights` of `rho`.

        `rho` gives (B, K, n) for the step's rows. With `freeze`, it stops when the warm-up ends.
        """
        adversary = Adam(weights, self.partition_lr)

        def gradient(stats: Statistics, penalised: bool) -> Tensor:
            each, frozen = stats.by_row(), freeze and penalised
            shares = stats.memory.get("frozen")
            if shares is None:
                with torch.set_grad_enabled(not frozen):
                    shares = rho(each.rows)
                if frozen and batch.batch_size is None:
                    stats.memory["frozen"] = shares
            weight, slopes = each.rows.weight, each.scale_slopes
            if weight is not None:
                slopes = slopes * weight.repeat_interleave(batch.trials, dim=0)
            penalty = IF.partition_penalty(slopes, shares)
            found = (
                each.grad(self.strength(stats.progress) * penalty) if penalised else stats.grad()
            )
            if not frozen:
                adversary.step(torch.autograd.grad(-penalty.sum(), weights)[0])
            return found

        return gradient


class GradientZIN(Adversarial):
    """ρ(z) has one layer of `hidden` units and `k` environments, and learns during the warm-up."""

    name, label, color = "zin-gradient", "ZIN (authors' code)", "#44AA99"
    k: int = 2
    hidden: int = 16

    @property
    def needs_z(self) -> bool:
        return True

    def train(self, batch: Batch, steps: int, record: Sequence[int]) -> Predictor:
        if self.hidden < 1:
            raise ValueError(f"hidden must be at least 1, not {self.hidden}.")
        rho = Partition.start(batch, Glorot((self.hidden,)), self.k)
        standardised = zip(batch.data, rho.standardised(batch.rows.z), strict=True)
        batch = replace(batch, data=[replace(data, env=None, z=z) for data, z in standardised])
        gradient = self.contest(batch, lambda rows: rho(rows.z), rho.weights, freeze=True)
        return PartitionedPredictor.of(self.anneal(batch, gradient, steps, record), rho)
