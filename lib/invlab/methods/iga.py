"""Inter-environmental gradient alignment (Koyama and Yamaguchi, 2020)."""

from typing import ClassVar

from torch import Tensor

from invlab.engine import Statistics
from invlab.methods.base import Method, steady
from invlab.methods.hyper import Hyper, LogUniform, hyper


class IGA(Method):
    """R̄ + λ·Σ_e ‖g_e − ḡ‖².

    Args:
        lam: λ, the weight of the penalty.
    """

    name, label, color = "iga", "IGA", "#E69F00"
    untuned: ClassVar = {"lam": 1000}
    lam: Hyper = hyper(1000.0, LogUniform(1, 5))

    @steady
    def penalty(self, stats: Statistics) -> Tensor:
        return self.lam * stats.gradient_spread
