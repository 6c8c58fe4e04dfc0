"""The schedule of the ZIN paper's code, and IRM with known environments on it."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import torch
from torch import Tensor

from invlab.engine import Adam, Batch, Predictor, Statistics
from invlab.methods.base import Method
from invlab.methods.collapse import Checked, checked
from invlab.methods.hyper import Hyper, hyper


class Annealed(Method):
    """ERM for a `warmup` fraction of the steps, then (risk + L2 + λ·penalty)/(1 + λ).

    The defaults are the authors' for 10,000 steps: their L2 term 0.001·‖w‖² is a `decay` of 0.002.

    Args:
        lam: λ, the weight of the penalty.
        warmup: The fraction of the steps before the penalty starts.
        convention: `"zin"`, or `"irm"` to follow the code of Arjovsky et al. (2019). Over K
            environments, their penalty is K times as large. It has weight 1 during the warm-up, and
            afterwards the loss is divided by λ.
    """

    steps = 10_000
    lr: Hyper = hyper(0.005)
    decay: Hyper = hyper(0.002)
    lam: Hyper = hyper(10_000.0)
    warmup: float = 0.5
    convention: str = "zin"

    def __post_init__(self) -> None:
        if not 0 <= self.warmup <= 1:
            raise ValueError(f"warmup is a fraction of the steps, from 0 to 1, not {self.warmup}.")
        if self.convention not in ("zin", "irm"):
            raise ValueError(f"No convention {self.convention!r}. Choose from: zin, irm.")

    def strength(self, progress: float) -> Tensor:
        """The penalty's weight, once the warm-up is over.

        Args:
            progress: The fraction of the steps taken.

        Returns:
            λ for each model, (B,).
        """
        return self.lam

    def anneal(
        self,
        batch: Batch,
        gradient: Callable[[Statistics, bool], Tensor],
        steps: int,
        record: Sequence[int],
    ) -> Predictor:
        """Train on this schedule.

        Args:
            batch: The models and their data.
            gradient: `gradient(stats, penalised)` gives the risk's, with λ·penalty's once
                penalised.
            steps: How many steps to take.
            record: The steps at which to keep the models.

        Returns:
            The trained models.
        """

        def direction(stats: Statistics) -> Tensor:
            penalised = stats.progress >= self.warmup
            total = gradient(stats, penalised).addcmul(self.decay, stats.weights.detach())
            if not penalised:
                return total
            lam = self.strength(stats.progress)
            return total / (lam.clamp(min=1) if self.convention == "irm" else 1 + lam)

        return batch.descend(
            direction, Adam(batch.initial(), self.lr), steps, record, self.schedule
        )


class IRM(Annealed):
    """The penalty is Σ_e (mean_e ℓ′·f / E)².

    On E environments of one size, that is the gradient penalty of ZIN with the true partition.
    On mini-batches, each square is estimated without bias.
    """

    name, label, color = "irm", "IRM", "#0072B2"
    untuned: ClassVar = {"lam": 10_000}

    def penalty(self, stats: Statistics) -> Tensor:
        squares = stats.squared_scale_slope
        divisor = len(squares) if self.convention == "irm" else len(squares) ** 2
        return self.strength(stats.progress) / divisor * squares.sum(0)

    def train(self, batch: Batch, steps: int, record: Sequence[int]) -> Checked:
        alone = torch.full((batch.size,), batch.rows.n_envs == 1)
        cause = "The data have no others. Give them env, or use EIIL or ZIN."
        return checked(self, self.descend(batch, steps, record), batch, alone, cause)

    def descend(self, batch: Batch, steps: int, record: Sequence[int]) -> Predictor:
        """Train on the batch's environments.

        Args:
            batch: The models and their data.
            steps: How many steps to take.
            record: The steps at which to keep the models.

        Returns:
            The trained models, not yet checked for collapse.
        """
        ours = (type(self).penalty, type(self).strength) == (IRM.penalty, IRM.strength)
        steady = batch.steady_grad(self.penalty, 1.0) if ours else None

        def gradient(stats: Statistics, penalised: bool) -> Tensor:
            if penalised:
                return steady(stats) if steady else stats.grad(self.penalty(stats))
            early = self.convention == "irm"
            return stats.grad(stats.squared_scale_slope.mean(0) if early else None)

        return self.anneal(batch, gradient, steps, record)
