"""The closed forms for two classes, as torch's matrix products: for a GPU, or double precision."""

import torch
from torch import Tensor
from torch.nn import functional as F

from invlab.engine.linear import LinearRisks
from invlab.engine.rows import Rows

# Rows in a tile. One product over a whole environment would leave most of a GPU idle.
_WIDTH = 512


class TiledRisks(LinearRisks):
    """With the rows' signs turned, a row's loss is softplus(t) at t = w·x, and ℓ′ is σ(t)."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        tiles, lengths = self.tiles(min(_WIDTH, rows.y.shape[1] // rows.n_envs))
        blocks = torch.repeat_interleave(torch.tensor(lengths, device=tiles.device))
        self._tiles, self._places = -tiles, (blocks // rows.n_envs, blocks % rows.n_envs)
        self._shares = (1 / rows.counts.double()).to(tiles)[self._places]
        self._numbers = torch.arange(len(tiles), device=tiles.device)
        self._starts = torch.searchsorted(blocks, self._numbers[: len(lengths)])
        self._kept: tuple[Tensor | None, Tensor] = None, tiles

    def values(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        present = self._tiles[:, -1:].abs()  # The bias column is ±1 on a row and 0 on padding.
        risks = self._means(F.softplus(self._products(weights)), present)
        return risks[:, 0], self.gradients(weights)

    def gradients(self, weights: Tensor) -> Tensor:
        self._kept = weights, self._products(weights).sigmoid_()
        return self._means(self._kept[1], self._tiles)

    def hessian_product(self, weights: Tensor, vectors: Tensor) -> Tensor:
        if self._kept[0] is not weights:
            self.gradients(weights)
        # Each product times σ·(1 − σ), in one pass.
        factors = torch.ops.aten.sigmoid_backward(self._products(vectors), self._kept[1])
        return self._means(factors, self._tiles).sum(0)

    def _products(self, vectors: Tensor) -> Tensor:
        """Each tile's rows times its models' vectors, (P, B) or (E, P, B), as (tiles, T, width)."""
        sets, envs = self.rows.counts.shape
        by_block = vectors.expand(envs, -1, -1).unflatten(2, (sets, -1)).permute(2, 0, 3, 1)
        return torch.bmm(by_block[self._places], self._tiles)

    def _means(self, factors: Tensor, columns: Tensor) -> Tensor:
        """Each environment's mean (E, Q, B) of the factors times the columns (tiles, Q, width)."""
        sums = torch.bmm(factors, columns.mT)
        # Unlike `index_add`, this adds in a fixed order on a GPU.
        bags = (self._numbers, sums.flatten(1), self._starts)
        means = F.embedding_bag(*bags, mode="sum", per_sample_weights=self._shares)
        by_env = means.view(*self.rows.counts.shape, *sums.shape[1:]).permute(1, 3, 0, 2)
        return by_env.contiguous().flatten(2)
