"""The per-environment quantities in which methods are written."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING

from torch import Tensor

from invlab import functional as IF

if TYPE_CHECKING:
    from invlab.engine.row_statistics import RowStatistics


class Statistics(ABC):
    """The state of B models with P weights and C outputs on E environments, at one step.

    Each quantity is computed when first read, and `grad` differentiates through all of them.
    `weights` are the current ones, (P, B), and `progress` is the fraction of the steps taken.
    """

    weights: Tensor
    progress: float = 1.0

    @cached_property
    def memory(self) -> dict[str, Tensor]:
        """Whatever a method wants to keep from one step to the next."""
        return {}

    @abstractmethod
    def by_row(self) -> "RowStatistics":
        """Ask for the rows, which the closed forms do without.

        Returns:
            The same statistics, with values for each row.
        """

    @property
    @abstractmethod
    def risk(self) -> Tensor:
        """R_e, the mean loss, (E, B)."""

    @property
    @abstractmethod
    def gradient(self) -> Tensor:
        """g_e, the gradient of R_e in the weights, (E, P, B)."""

    @property
    @abstractmethod
    def scale_slope(self) -> Tensor:
        """The derivative of R_e in a dummy factor on the score, mean ℓ′·f, (E, B)."""

    @property
    def scale_slopes(self) -> Tensor:
        """Each row's ℓ′·f, (B, n)."""
        return self.by_row().scale_slopes

    @property
    @abstractmethod
    def shift_slope(self) -> Tensor:
        """The derivative of R_e in a dummy offset to the score, mean ℓ′, (E, C, B)."""

    @property
    @abstractmethod
    def score_variance(self) -> Tensor:
        """The variance of the score, averaged over the outputs, (E, B)."""

    @property
    def squared_scale_slope(self) -> Tensor:
        """The square of `scale_slope`. On a mini-batch, an unbiased estimate of all the rows'."""
        return self.scale_slope.square()

    @property
    def squared_shift_slope(self) -> Tensor:
        """The same for `shift_slope`."""
        return self.shift_slope.square()

    @property
    def gradient_spread(self) -> Tensor:
        """Σ_e ‖g_e − ḡ‖², (B,)."""
        return IF.spread(self.gradient).sum(0)

    @abstractmethod
    def grad(self, penalty: Tensor | None = None, risk_weight: Tensor | float = 1.0) -> Tensor:
        """Differentiate risk_weight · (mean of R_e) + penalty.

        Args:
            penalty: One for each model, (B,).
            risk_weight: One number, or one for each model.

        Returns:
            The gradient, (P, B).
        """
