"""The closed forms for two classes, from the compiled kernel."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from invlab.engine.kernels import logistic as kernel
from invlab.engine.kernels.lanes import PARTIALS, WIDTH
from invlab.engine.kernels.products import GROUP
from invlab.engine.linear import LinearRisks
from invlab.engine.rows import Rows

_NO_ROWS = np.empty((0, 0), np.float32)


class LogisticRisks(LinearRisks):
    """For single-precision rows on the CPU."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        tiles, lengths = self.tiles(WIDTH)
        self._rows = (tiles.numpy(), np.cumsum([0, *lengths]), rows.counts.numpy())
        self._scratch = _aligned(GROUP * (WIDTH + (tiles.shape[1] + 2) * PARTIALS))
        self._longest = WIDTH * max(lengths)
        # Empty until a Hessian is asked for, so that other methods do not pay for filling it.
        self._kept = _aligned(0)
        self._kept_at = b""

    def values(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        found = self._run(kernel.RISK, weights)
        return found[:, -1].contiguous(), found[:, :-1].contiguous()

    def gradients(self, weights: Tensor) -> Tensor:
        return self._run(kernel.GRADIENT, weights)

    def hessian_product(self, weights: Tensor, vectors: Tensor) -> Tensor:
        if self._kept_at != weights.numpy().tobytes():
            self._make_room(weights)
            self.gradients(weights)
        return self._run(kernel.HESSIAN, vectors).sum(0)

    def scale_slopes(self, weights: Tensor) -> tuple[Tensor, Tensor] | None:
        if self.rows.n_envs > 1:  # The packing has reordered the rows.
            return None
        padded = weights.new_empty(weights.shape[1], self._longest)
        return padded[:, : self.rows.y.shape[1]], self._run(kernel.ROWS, weights, padded.numpy())

    def through_scale_slopes(self, weights: Tensor, factors: Tensor) -> Tensor:
        n = factors.shape[1]
        padded = F.pad(factors, (0, self._longest - n)).contiguous().numpy()
        return n * self._run(kernel.THROUGH_ROWS, weights, padded)[0]

    def dummy_gradient(self, weights: Tensor, factors: Tensor) -> Tensor:
        given = (weights.contiguous().numpy(), factors.numpy(), self._margins, self._scratch)
        return torch.from_numpy(kernel.dummy_gradient(*self._rows, *given))

    @cached_property
    def _margins(self) -> np.ndarray:
        return _aligned(2 * GROUP * self._longest)

    def _make_room(self, weights: Tensor) -> None:
        tiles, _, counts = self._rows
        if len(self._kept) < (size := len(tiles) * WIDTH * weights.shape[1] // len(counts)):
            self._kept = _aligned(size)
        self._kept_at = weights.numpy().tobytes()

    def _run(self, what: int, given: Tensor, rows: np.ndarray = _NO_ROWS) -> Tensor:
        if what != kernel.HESSIAN and len(self._kept):
            self._make_room(given)
        array = given.contiguous().numpy().reshape(-1, *given.shape[-2:])
        found = kernel.derivatives(what, *self._rows, array, self._kept, rows, self._scratch)
        return torch.from_numpy(found)


def _aligned(size: int) -> np.ndarray:
    """Torch aligns its memory to cache lines, and NumPy does not."""
    return torch.empty(size, dtype=torch.float32).numpy()
