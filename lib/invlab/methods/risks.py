"""Methods that compare the environments' risks."""

from typing import ClassVar

from torch import Tensor

from invlab import functional as IF
from invlab.engine import Statistics
from invlab.methods.base import Method
from invlab.methods.hyper import Hyper, LogUniform, hyper


class VREx(Method):
    """R̄ + β·mean_e (R_e − R̄)² (Krueger et al., 2021).

    Args:
        beta: β, the weight of the penalty.
        warmup: The fraction of the steps that are ERM's, before the penalty starts.
    """

    name, label, color = "v-rex", "V-REx", "#882255"
    untuned: ClassVar = {"beta": 10_000}
    beta: Hyper = hyper(100.0, LogUniform(-1, 5))
    warmup: float = 0.1

    def penalty(self, stats: Statistics) -> Tensor | None:
        if stats.progress < self.warmup:
            return None
        return self.beta * IF.vrex_penalty(stats.risk)


class GroupDRO(Method):
    """Descend on Σ_e q_e·R_e; each step multiplies q_e by exp(η·R_e) (Sagawa et al., 2020).

    Args:
        eta: η, the step size of the weights q.
    """

    name, label, color = "group-dro", "GroupDRO", "#AA4499"
    eta: Hyper = hyper(0.01, LogUniform(-3, -1))

    def direction(self, stats: Statistics) -> Tensor:
        log_q = stats.memory.get("log_q", 0 * stats.risk.detach())
        stats.memory["log_q"] = log_q = IF.group_dro_update(log_q, stats.risk, self.eta)
        return stats.grad((log_q.exp() * stats.risk).sum(0), risk_weight=0.0)
