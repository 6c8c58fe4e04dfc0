"""The logistic risks of many linear models, and their derivatives, summed over the rows.

Each row is multiplied by its label's sign, so that its loss is log(1 + exp(−m)) at the margin
m = w·x. Each environment's rows are packed into tiles, and the last is padded with zeros.
"""

from typing import Any

import numpy as np

from invlab.engine.kernels.lanes import (
    PARTIALS,
    ROUNDER,
    WIDTH,
    add_dot,
    add_up,
    compiled,
    fill,
    fma,
    inlined,
    larger,
    load,
    prefetch,
    smaller,
    store,
    times_power_of_two,
)
from invlab.engine.kernels.products import GROUP, backward, begin, forward

GRADIENT, RISK, ROWS, THROUGH_ROWS, HESSIAN = range(5)
_LOG2 = float(np.log(2))
# On [−1/2, 1/2], 2^r = (a + r² + b·r) / (a + r² − b·r) within 5e-7, for these a and b. A fraction
# is cheaper than a polynomial here, because the sigmoid divides anyway.
_R = np.cos(np.linspace(0, np.pi / 2, 16)) / 2
_TANH = np.tanh(_R * _LOG2 / 2)
_A, _B = np.linalg.lstsq(np.column_stack([-_TANH, _R]), _R**2 * _TANH)[0]


@inlined
def _exp2(t: Any) -> Any:
    """2^t, as a numerator and a denominator."""
    # The limit keeps a saturated sigmoid above zero, so gradients keep their sign.
    t = larger(smaller(t, 58.0), -58.0)
    rounded = t + ROUNDER
    r = t - (rounded - ROUNDER)
    even = fma(r, r, _A)
    return times_power_of_two(fma(r, _B, even), rounded), fma(r, -_B, even)


@inlined
def _loss(t: Any, right: Any, wrong: Any) -> Any:
    """log(1 + 2^−t), where 2^t = right / wrong, from the series of artanh."""
    less = smaller(right, wrong)
    u = less / fma(larger(right, wrong), 2.0, less)
    series = fill(0.0)
    for odd in range(13, 0, -2):
        series = fma(series, u * u, 2.0 / odd)
    return fma(series, u, larger(t * -_LOG2, 0.0))


@compiled
def derivatives(
    what: int, tiles: Any, starts: Any, counts: Any, given: Any, kept: Any, rows: Any, scratch: Any
) -> Any:
    """A vector for each environment and model, (E, P, B).

    GRADIENT: g_e, at the weights `given` (1, P, B). Each row's u = σ(−m) is left in `kept`, if
        that has room.
    RISK: the same, with R_e as one more entry.
    ROWS: g_e, with each row's ℓ′·f = −u·m left in `rows` (B, n), for one environment.
    THROUGH_ROWS: the gradient of the mean of `rows`·ℓ′·f.
    HESSIAN: the Hessian at the u in `kept`, times the vectors `given` (E, P, B).
    """
    (_, size, models), (sets, envs) = given.shape, counts.shape
    trials, place, stride = models // sets, 0, size * WIDTH
    unit = 1 if what == HESSIAN else 1 / _LOG2
    out = np.empty((envs, size + (what == RISK), models), np.float32)
    w = np.zeros((GROUP, size), np.float32)
    dots, sums = scratch[: GROUP * WIDTH], scratch[GROUP * WIDTH :]
    for block in range(sets * envs):
        s, e = divmod(block, envs)
        share = 1 / counts[s, e]
        for first in range(s * trials, (s + 1) * trials, GROUP):
            group = min(GROUP, (s + 1) * trials - first)
            extra = begin(given[e % len(given)], first, group, unit, w, sums)
            # Three short loops, not one long one, so that the processor overlaps models.
            for tile in range(starts[block], starts[block + 1]):
                at = tile * stride
                forward(tiles, at, w, group, dots, kept, place)
                for b in range(group):
                    prefetch(tiles, at + stride + b * WIDTH)
                    t = load(dots, b * WIDTH)
                    if what == HESSIAN:
                        u = load(kept, place + b * WIDTH)
                        store(dots, b * WIDTH, u * (u - 1.0) * t)
                        continue
                    right, wrong = _exp2(t)
                    u = wrong / (right + wrong)
                    store(dots, b * WIDTH, u)
                    if len(kept):
                        store(kept, place + b * WIDTH, u)
                    if what == GRADIENT:
                        continue
                    row = (first + b) * rows.shape[1] + (tile - starts[block]) * WIDTH
                    if what == RISK:
                        # The bias column is ±1 on a row and 0 on padding.
                        signs = load(tiles, at + stride - WIDTH)
                        add_dot(sums, extra + b * PARTIALS, _loss(t, right, wrong) * signs, signs)
                    elif what == ROWS:
                        store(rows, row, u * t * -_LOG2)
                    else:
                        store(dots, b * WIDTH, load(rows, row) * u * fma(u - 1.0, t * _LOG2, 1.0))
                place += group * WIDTH
                backward(tiles, at, size, group, dots, sums)
            for b in range(group):
                for j in range(size):
                    out[e, j, first + b] = -share * add_up(sums, (b * size + j) * PARTIALS)
                if what == RISK:
                    out[e, size, first + b] = share * add_up(sums, extra + b * PARTIALS)
    return out


@compiled
def dummy_gradient(
    tiles: Any, starts: Any, counts: Any, weights: Any, factors: Any, kept: Any, scratch: Any
) -> Any:
    """The gradient of Σ_e [r·R_e + a·(scale slope)² + c·(shift slope)²], for `factors` (3, E, B).

    A first pass finds the two slopes, and leaves each row's m and u = σ(−m) in `kept`. These fix
    the row's factor in the gradient, so two products do the work of a gradient's and a Hessian's
    four.
    """
    (size, models), (sets, envs) = weights.shape, counts.shape
    trials, stride = models // sets, size * WIDTH
    out = np.zeros((size, models), np.float32)
    w, k = np.zeros((GROUP, size), np.float32), np.empty((GROUP, 3), np.float32)
    dots, sums = scratch[: GROUP * WIDTH], scratch[GROUP * WIDTH :]
    for block in range(sets * envs):
        s, e = divmod(block, envs)
        share = 1 / counts[s, e]
        for first in range(s * trials, (s + 1) * trials, GROUP):
            group = min(GROUP, (s + 1) * trials - first)
            extra = begin(weights, first, group, 1 / _LOG2, w, sums)
            for tile in range(starts[block + 1] - starts[block]):
                at, own = (starts[block] + tile) * stride, 2 * tile * group * WIDTH
                forward(tiles, at, w, group, dots, kept[:0], 0)
                signs = load(tiles, at + stride - WIDTH)
                for b in range(group):
                    prefetch(tiles, at + stride + b * WIDTH)
                    t = load(dots, b * WIDTH)
                    right, wrong = _exp2(t)
                    u = wrong / (right + wrong)
                    store(kept, own + 2 * b * WIDTH, t)
                    store(kept, own + (2 * b + 1) * WIDTH, u)
                    add_dot(sums, extra + 2 * b * PARTIALS, u, t)
                    add_dot(sums, extra + (2 * b + 1) * PARTIALS, u, signs)
            for b in range(group):
                r, a, c = factors[:, e, first + b]
                scale = -share * add_up(sums, extra + 2 * b * PARTIALS) * _LOG2
                shift = -share * add_up(sums, extra + (2 * b + 1) * PARTIALS)
                k[b, 0], k[b, 1], k[b, 2] = r + 2 * a * scale, 2 * a * scale * _LOG2, 2 * c * shift
            for tile in range(starts[block + 1] - starts[block]):
                at, own = (starts[block] + tile) * stride, 2 * tile * group * WIDTH
                signs = load(tiles, at + stride - WIDTH)
                for b in range(group):
                    t, u = load(kept, own + 2 * b * WIDTH), load(kept, own + (2 * b + 1) * WIDTH)
                    prefetch(tiles, at + stride + b * WIDTH)
                    t = fma(t, k[b, 1], signs * k[b, 2])
                    store(dots, b * WIDTH, u * fma(u - 1.0, t, k[b, 0]))
                backward(tiles, at, size, group, dots, sums)
            for b in range(group):
                for j in range(size):
                    out[j, first + b] -= share * add_up(sums, (b * size + j) * PARTIALS)
    return out
