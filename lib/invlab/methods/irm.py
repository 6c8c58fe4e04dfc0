"""Invariant risk minimisation (Arjovsky et al., 2019) and IB-IRM (Ahuja et al., 2021)."""

from typing import ClassVar

from torch import Tensor

from invlab.engine import Statistics
from invlab.methods.base import Method, steady
from invlab.methods.hyper import Hyper, NearOne, hyper


class IRMv1(Method):
    """(1 − λ)·R̄ + λ·Σ_e [(mean ℓ′·f)² + (mean ℓ′)²].

    As in Aubin et al.'s code, the dummy classifier has a shift as well as a scale. On
    mini-batches, each square is estimated without bias.

    Args:
        lam: λ, the penalty's share of the objective, from 0 to 1.
    """

    name, label, color = "irmv1", "IRMv1", "#0072B2"
    untuned: ClassVar = {"lam": 0.9999}
    lam: Hyper = hyper(0.9, NearOne(-3, -0.3), within=(0, 1))

    @property
    def risk_weight(self) -> Tensor:
        return 1 - self.lam

    @steady
    def penalty(self, stats: Statistics) -> Tensor:
        return self.lam * (stats.squared_scale_slope.sum(0) + stats.squared_shift_slope.sum((0, 1)))


class IBIRM(IRMv1):
    """IRMv1 + γ·mean_e Var_e(f).

    Args:
        gamma: γ, the weight of the score's variance.
    """

    name, label, color = "ib-irm", "IB-IRM", "#56B4E9"
    untuned: ClassVar = {**IRMv1.untuned, "gamma": 1e-5}
    gamma: Hyper = hyper(0.1, NearOne(-2, 0))

    @steady
    def penalty(self, stats: Statistics) -> Tensor:
        return super().penalty(stats) + self.gamma * stats.score_variance.mean(0)
