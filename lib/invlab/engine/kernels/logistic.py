"""The logistic risks of many linear models, in one pass over the rows.

Each row is multiplied by its label's sign, so that its loss is log(1 + exp(−m)) at the margin
m = w·x. Rows are packed into tiles, padded with zeros, and a tile stays in the processor's
cache while a group of models visits it. A model's result does not depend on the others.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from invlab.engine.kernels.lanes import (
    PARTIALS,
    ROUNDER,
    WIDTH,
    add_dot,
    add_up,
    compiled,
    fill,
    fma,
    larger,
    load,
    prefetch,
    smaller,
    store,
    times_power_of_two,
)
from invlab.engine.linear import LinearRisks
from invlab.engine.rows import Rows

_VALUE, _GRADIENT, _HESSIAN = range(3)
_GROUP = 24  # enough for the usual search of 20 trials
_LOG2 = float(np.log(2))
# On [−1/2, 1/2], 2^r = (a + r² + b·r) / (a + r² − b·r) within 5e-7, for these a and b. A fraction
# is cheaper than a polynomial here, because the sigmoid divides anyway.
_R = np.cos(np.linspace(0, np.pi / 2, 16)) / 2
_TANH = np.tanh(_R * _LOG2 / 2)
_A, _B = np.linalg.lstsq(np.column_stack([-_TANH, _R]), _R**2 * _TANH)[0]


@numba.njit(forceinline=True)
def _exp2(t: Any) -> Any:
    """2^t, as a numerator and a denominator."""
    # The limit keeps a saturated sigmoid above zero, so gradients keep their sign.
    t = larger(smaller(t, 58.0), -58.0)
    rounded = t + ROUNDER
    r = t - (rounded - ROUNDER)
    even = fma(r, r, _A)
    return times_power_of_two(fma(r, _B, even), rounded), fma(r, -_B, even)


@numba.njit(forceinline=True)
def _loss(t: Any) -> Any:
    """log(1 + 2^−t), from the series of artanh."""
    above, below = _exp2(smaller(t, 0.0 - t))
    u = above / fma(below, 2.0, above)
    series = fill(0.0)
    for odd in range(13, 0, -2):
        series = fma(series, u * u, 2.0 / odd)
    return fma(series, u, larger(t * -_LOG2, 0.0))


@compiled
def _sums(
    what: int, tiles: Any, starts: Any, counts: Any, given: Any, kept: Any, scratch: Any
) -> Any:
    """The mean loss, gradient or Hessian-vector product of each environment and model.

    `given` (E or 1, P, B) holds the weights, or the vectors to multiply. A gradient leaves each
    row's σ(−m) in `kept`, if that has room, and a Hessian takes its curvature from there.
    """
    (_, size, models), (sets, envs) = given.shape, counts.shape
    trials, place = models // sets, 0
    unit = 1 if what == _HESSIAN else 1 / _LOG2
    out = np.empty((envs, 1 if what == _VALUE else size, models), np.float32)
    w = np.zeros((_GROUP, size), np.float32)
    dots, sums = scratch[: _GROUP * WIDTH], scratch[_GROUP * WIDTH :]
    for block in range(sets * envs):
        s, e = divmod(block, envs)
        share = (-1 if what == _GRADIENT else 1) / counts[s, e]
        for first in range(s * trials, (s + 1) * trials, _GROUP):
            group = min(_GROUP, (s + 1) * trials - first)
            for j in range(size):
                own = given[e % len(given), j, first:]
                for b in range(group):
                    w[b, j] = own[b] * unit
            for at in range(0, group * size * PARTIALS, WIDTH):
                store(sums, at, fill(0.0))
            for tile in range(starts[block], starts[block + 1]):
                at = tile * size * WIDTH
                # Three short loops, not one long one, so that the processor overlaps models.
                # Two of them take models in pairs, which halves the loads of x. An odd one out is
                # paired with a slot whose result is never read.
                for b in range(0, group, 2):
                    t = u = fill(0.0)
                    # A batch's tiles and `kept` outgrow the cache, and the processor does not see
                    # in time what is wanted next.
                    if len(kept):
                        prefetch(kept, place + (b + 2 * _GROUP) * WIDTH)
                        prefetch(kept, place + (b + 1 + 2 * _GROUP) * WIDTH)
                    for j in range(size):
                        x = load(tiles, at + j * WIDTH)
                        t, u = fma(x, w[b, j], t), fma(x, w[b + 1, j], u)
                    store(dots, b * WIDTH, t)
                    store(dots, (b + 1) * WIDTH, u)
                for b in range(group):
                    prefetch(tiles, at + (size + b) * WIDTH)
                    t = load(dots, b * WIDTH)
                    if what == _GRADIENT:
                        right, wrong = _exp2(t)
                        t = wrong / (right + wrong)
                        if len(kept):
                            store(kept, place + b * WIDTH, t)
                    elif what == _HESSIAN:
                        u = load(kept, place + b * WIDTH)
                        t = u * (1.0 - u) * t
                    else:
                        # The bias column is ±1 on a row and 0 on padding.
                        t = _loss(t) * load(tiles, at + (size - 1) * WIDTH)
                    store(dots, b * WIDTH, t)
                place += group * WIDTH
                for b in range(0, group, 2):
                    t, u = load(dots, b * WIDTH), load(dots, (b + 1) * WIDTH)
                    for j in range(size - out.shape[1], size):
                        x = load(tiles, at + j * WIDTH)
                        add_dot(sums, (b * size + j) * PARTIALS, t, x)
                        add_dot(sums, ((b + 1) * size + j) * PARTIALS, u, x)
            for b in range(group):
                for j in range(out.shape[1]):
                    total = add_up(sums, ((b + 1) * size - out.shape[1] + j) * PARTIALS)
                    out[e, j, first + b] = total * share
    return out


class LogisticRisks(LinearRisks):
    """For single-precision rows on the CPU."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        packed = [
            F.pad(x * (2 * y - 1).unsqueeze(1), (0, 0, 0, -len(x) % WIDTH))
            .unflatten(0, (-1, WIDTH))
            .mT
            for x, y in self.blocks()
        ]
        # Torch aligns its memory to cache lines, and NumPy does not.
        self._tiles = torch.cat(packed).contiguous().numpy()
        self._scratch = rows.x.new_zeros(_GROUP * (WIDTH + packed[0].shape[1] * PARTIALS)).numpy()
        self._starts = np.cumsum([0, *map(len, packed)])
        self._counts = rows.counts.numpy()
        # Empty until a Hessian is asked for, so that other methods do not pay for filling it.
        self._kept = rows.x.new_empty(0).numpy()
        self._kept_at = b""

    def values(self, weights: Tensor) -> Tensor:
        return self._run(_VALUE, weights[None]).squeeze(1)

    def gradients(self, weights: Tensor) -> Tensor:
        if len(self._kept):
            self._make_room(weights)
        return self._run(_GRADIENT, weights[None])

    def hessian_product(self, weights: Tensor, vectors: Tensor) -> Tensor:
        if self._kept_at != weights.numpy().tobytes():
            self._make_room(weights)
            self._run(_GRADIENT, weights[None])
        return self._run(_HESSIAN, vectors).sum(0)

    def _make_room(self, weights: Tensor) -> None:
        size = len(self._tiles) * WIDTH * weights.shape[1] // len(self._counts)
        if len(self._kept) < size:
            self._kept = weights.new_empty(size).numpy()
        self._kept_at = weights.numpy().tobytes()

    def _run(self, what: int, given: Tensor) -> Tensor:
        arrays = (self._starts, self._counts, given.contiguous().numpy(), self._kept, self._scratch)
        return torch.from_numpy(_sums(what, self._tiles, *arrays))
