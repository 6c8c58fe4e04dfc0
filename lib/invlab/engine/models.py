"""Architectures, as functions of a flat weight vector, so that many can run side by side."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Protocol

import torch
from torch import Tensor, nn

# Up to this many features, rows are stored column by column, and the fused kernel reads them.
NARROW = 64
# Past this size, a matrix product for each layer is as fast as the fused kernel.
_FUSED_WEIGHTS = 4096
# Past this many hidden values in one model, several together would not stay in the cache.
_APART = 2**18


class Model(Protocol):
    """An architecture for `dim` inputs and `outputs` scores."""

    def initial(self, dim: int, outputs: int, seed: int) -> Tensor:
        """Where training starts.

        Args:
            dim: The features in a row.
            outputs: C, the scores for each row.
            seed: Sets the random start.

        Returns:
            The P weights of one model.
        """

    def scores(self, weights: Tensor, x: Tensor, outputs: int) -> Tensor:
        """Run B models.

        Args:
            weights: The models' weights, (P, B).
            x: The rows of each data set, (S, n, dim).
            outputs: C, the scores for each row.

        Returns:
            The scores, (B, C, n).
        """


@dataclass(frozen=True)
class MLP:
    """ReLU layers, initialised as `torch.nn.Linear` is. It is a `Model`.

    Args:
        hidden: The layers' widths.
        flatten: Whether its module starts by flattening each row. Training on images sets this.
    """

    hidden: tuple[int, ...] = (32,)
    flatten: bool = field(default=False, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.hidden, tuple | list) or any(width < 1 for width in self.hidden):
            raise ValueError(f"hidden must list the layers' widths, as in (32,): {self.hidden!r}.")

    def initial(self, dim: int, outputs: int, seed: int) -> Tensor:
        generator = torch.Generator().manual_seed(seed)
        layers = [
            (2 * torch.rand(width * (inputs + 1), generator=generator) - 1) / inputs**0.5
            for inputs, width in pairwise((dim, *self.hidden, outputs))
        ]
        return torch.cat(layers)

    def scores(self, weights: Tensor, x: Tensor, outputs: int) -> Tensor:
        sets, n, dim = x.shape
        # Torch is as fast on a linear model, unless each of several needs a product of its own.
        gains = self.hidden or 1 < sets == weights.shape[1]
        small = gains and dim <= NARROW and len(weights) <= _FUSED_WEIGHTS and n >= 64
        if small and x.is_cpu and x.dtype == weights.dtype == torch.float32 and not x.requires_grad:
            # Imported here, so that only this path waits for Numba.
            from invlab.engine.kernels.network import FusedScores

            widths = (dim, *self.hidden, outputs)
            return FusedScores.apply(weights, x, widths, lambda w: self._layers(w, x, outputs)[0])
        if x.is_cpu and (count := weights.shape[1]) > 1 and n * sum(self.hidden) > _APART:
            pairs = zip(
                weights.split(1, dim=1), (b * len(x) // count for b in range(count)), strict=True
            )
            return torch.cat([self._layers(w, x[s, None], outputs)[0] for w, s in pairs])
        return self._layers(weights, x, outputs)[0]

    def to_module(self, weights: Tensor, outputs: int) -> nn.Module:
        """Convert one model.

        Args:
            weights: Its weights, (P,).
            outputs: C, the scores for each row.

        Returns:
            The same layers in torch's own classes.
        """
        widths = (*self.hidden, outputs)
        later = sum(width * (inputs + 1) for inputs, width in pairwise(widths))
        dim = (len(weights) - later) // widths[0] - 1
        layers: list[nn.Module] = [nn.Flatten()] if self.flatten else []
        for inputs, width in pairwise((dim, *widths)):
            layers += [nn.Linear(inputs, width), nn.ReLU()]
        module = layers[0] if len(layers) == 2 else nn.Sequential(*layers[:-1])
        for parameter in module.parameters():
            part, weights = weights[: parameter.numel()], weights[parameter.numel() :]
            parameter.data = part.reshape(parameter.shape).clone()
        return module

    def forward(self, weights: Tensor, x: Tensor, outputs: int) -> tuple[Tensor, Tensor]:
        """Run B models layer by layer.

        Args:
            weights: The models' weights, (P, B).
            x: The rows of each data set, (S, n, dim).
            outputs: C, the scores for each row.

        Returns:
            The scores (B, C, n), and the last layer's inputs (B, H, n).
        """
        scores, features = self._layers(weights, x, outputs)
        if len(features) < len(scores):  # The trials of a linear model share their inputs.
            features = features.repeat_interleave(len(scores) // len(features), dim=0)
        return scores, features

    def _layers(self, weights: Tensor, x: Tensor, outputs: int) -> tuple[Tensor, Tensor]:
        _, n, dim = x.shape
        shapes = list(pairwise((dim, *self.hidden, outputs)))
        sizes = [size for inputs, width in shapes for size in (width * inputs, width)]
        parts = weights.T.split(sizes, dim=1)
        h = x.mT
        for layer, (inputs, width) in enumerate(shapes):
            # In the first layer, the trials of a data set share one matrix product.
            matrix = parts[2 * layer].reshape(len(h), -1, inputs)
            bias = parts[2 * layer + 1].reshape(len(h), -1, 1)
            features, h = h, torch.baddbmm(bias, matrix, h)
            h = (h.relu_() if layer < len(self.hidden) else h).view(-1, width, n)
        return h, features


@dataclass(frozen=True)
class Linear(MLP):
    """A linear model. With one output, its weights are the d coefficients and then the bias.

    Args:
        zeros: Whether training starts from zero weights instead of random ones.
    """

    hidden: tuple[int, ...] = field(default=(), init=False, repr=False)
    zeros: bool = False

    def initial(self, dim: int, outputs: int, seed: int) -> Tensor:
        weights = super().initial(dim, outputs, seed)
        return weights.zero_() if self.zeros else weights


class Glorot(MLP):
    """An MLP that starts as the ZIN paper's networks do: Glorot's uniform weights, zero biases."""

    def initial(self, dim: int, outputs: int, seed: int) -> Tensor:
        generator, parts = torch.Generator().manual_seed(seed), []
        for inputs, width in pairwise((dim, *self.hidden, outputs)):
            matrix = torch.nn.init.xavier_uniform_(torch.empty(width, inputs), generator=generator)
            parts += [matrix.flatten(), torch.zeros(width)]
        return torch.cat(parts)
