"""Optimisers with one learning rate and one L2 decay for each model of a batch."""

import torch
from torch import Tensor


class GradientDescent:
    """Plain gradient descent on B models.

    Args:
        weights: Their weights (P, B), which are updated in place.
        lr: The learning rate: one number, or one for each model.
        decay: The L2 decay, likewise.
    """

    def __init__(self, weights: Tensor, lr: Tensor | float, decay: Tensor | float = 0.0) -> None:
        self.weights = weights.detach()
        self.lr = torch.as_tensor(lr, dtype=weights.dtype, device=weights.device)
        self.decay = torch.as_tensor(decay, dtype=weights.dtype, device=weights.device)

    def step(self, gradient: Tensor, rate: float = 1.0) -> None:
        """Take one step.

        Args:
            gradient: The gradient, or what stands for it, (P, B).
            rate: A factor on the learning rate.
        """
        self._move(gradient.detach().addcmul(self.decay, self.weights), rate)

    def _move(self, gradient: Tensor, rate: float) -> None:
        self.weights.addcmul_(self.lr, gradient, value=-rate)


class Adam(GradientDescent):
    """The update of `torch.optim.Adam`, which cannot vary its settings within a tensor."""

    def __init__(self, weights: Tensor, lr: Tensor | float, decay: Tensor | float = 0.0) -> None:
        super().__init__(weights, lr, decay)
        self._mean = torch.zeros_like(self.weights)
        self._square = torch.zeros_like(self.weights)
        self._count = 0

    def _move(self, gradient: Tensor, rate: float) -> None:
        self._count += 1
        root = (1 - 0.999**self._count) ** 0.5
        self._mean.lerp_(gradient, 0.1)
        self._square.lerp_(gradient.mul_(gradient), 0.001)
        scale = self._square.sqrt().add_(1e-8 * root)
        size = rate * root / (1 - 0.9**self._count)
        self.weights.addcdiv_(self._mean * self.lr, scale, value=-size)
