"""Small ReLU networks in one pass over the rows, forwards and backwards.

Run layer by layer, a small network spends its time moving hidden units to and from memory. Here
a tile of rows goes through every layer while it is in the processor's cache, and the backward
pass recomputes the units instead of storing them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from invlab.engine.kernels import shallow
from invlab.engine.kernels.lanes import (
    PARTIALS,
    WIDTH,
    add_dot,
    add_up,
    compiled,
    fill,
    fma,
    inlined,
    item,
    larger,
    load,
    prefetch,
    store,
    where_positive,
)


@compiled
def _sweep(widths: Any, backward: bool, weights: Any, x: Any, scores: Any, scratch: Any) -> Any:
    """Fill `scores` (B, C, n) from `x` (S, d, n); or, given their gradient, return the weights'."""
    (size, models), (sets, dim, n) = weights.shape, x.shape
    layers, outputs, count = len(widths) - 1, widths[-1], widths.sum()
    units, deltas = scratch[: count * WIDTH], scratch[count * WIDTH : 2 * count * WIDTH]
    sums = scratch[2 * count * WIDTH :]
    w, gradient = np.empty(size, np.float32), np.empty((size, models), np.float32)
    for b in range(models):
        for p in range(size):
            w[p] = weights[p, b]
        if backward:
            sums[:] = 0
        column = b * sets // models * dim
        for start in range(0, n, WIDTH):
            # The last tile ends at the last row, so it may repeat some rows of the one before.
            row = min(start, n - WIDTH)
            for j in range(dim):
                store(units, j * WIDTH, load(x, (column + j) * n + row))
                prefetch(x, (column + j) * n + row + 2 * WIDTH)
            first = p = 0
            for layer in range(layers):
                inputs, width = widths[layer], widths[layer + 1]
                last = layer == layers - 1
                # Units go in pairs, which halves the loads. An odd one out is its own partner.
                for i in range(0, 0 if backward and last else width, 2):
                    k = min(i + 1, width - 1)
                    at, to, bias = p + i * inputs, p + k * inputs, p + width * inputs
                    # The first input stands apart, so that a layer with one needs no loop.
                    unit = load(units, first * WIDTH)
                    t = fma(unit, item(w, at), item(w, bias + i))
                    u = fma(unit, item(w, to), item(w, bias + k))
                    for j in range(1, inputs):
                        unit = load(units, (first + j) * WIDTH)
                        t, u = fma(unit, item(w, at + j), t), fma(unit, item(w, to + j), u)
                    if last:
                        store(scores, (b * outputs + i) * n + row, t)
                        store(scores, (b * outputs + k) * n + row, u)
                    else:
                        store(units, (first + inputs + i) * WIDTH, larger(0.0, t))
                        store(units, (first + inputs + k) * WIDTH, larger(0.0, u))
                first, p = first + inputs, p + width * (inputs + 1)
            if backward:
                for i in range(outputs):
                    store(deltas, (first + i) * WIDTH, load(scores, (b * outputs + i) * n + row))
                    for lane in range(start - row):
                        deltas[(first + i) * WIDTH + lane] = 0
                _propagate(widths, w, first, units, deltas, sums)
        if backward:
            for p in range(size):
                gradient[p, b] = add_up(sums, p * PARTIALS)
    return gradient


@inlined
def _propagate(widths: Any, w: Any, above: int, units: Any, deltas: Any, sums: Any) -> None:
    """Add one tile's gradient to `sums`, from the `deltas` of the outputs, which start `above`."""
    p = len(w)
    for layer in range(len(widths) - 2, -1, -1):
        inputs, width = widths[layer], widths[layer + 1]
        first, p = above - inputs, p - width * (inputs + 1)
        for i in range(0, width, 2):
            t, u = load(deltas, (above + i) * WIDTH), load(deltas, (above + i + 1) * WIDTH)
            paired = i + 1 < width
            add_dot(sums, (p + width * inputs + i) * PARTIALS, t, fill(1.0))
            if paired:
                add_dot(sums, (p + width * inputs + i + 1) * PARTIALS, u, fill(1.0))
            for j in range(inputs):
                unit = load(units, (first + j) * WIDTH)
                add_dot(sums, (p + i * inputs + j) * PARTIALS, t, unit)
                if paired:
                    add_dot(sums, (p + (i + 1) * inputs + j) * PARTIALS, u, unit)
        top = load(deltas, above * WIDTH)
        for j in range(inputs if layer else 0):
            t = top * item(w, p + j)
            for i in range(1, width):
                t = fma(load(deltas, (above + i) * WIDTH), item(w, p + i * inputs + j), t)
            store(deltas, (first + j) * WIDTH, where_positive(load(units, (first + j) * WIDTH), t))
        above = first


class FusedScores(torch.autograd.Function):
    """Scores (B, C, n) for single-precision rows on the CPU, at least 64 of them.

    `plain(weights)` computes the same with torch's own operations, for second derivatives.
    """

    @staticmethod
    def forward(
        ctx: Any, weights: Tensor, x: Tensor, widths: tuple[int, ...], plain: Callable[..., Tensor]
    ) -> Tensor:
        columns = x.mT.contiguous()
        ctx.save_for_backward(weights, columns)
        models, n = weights.shape[1], x.shape[1]
        ctx.widths, ctx.plain, ctx.sweep = widths, plain, partial(_sweep, np.array(widths))
        if widths[2:] == (1,) and widths[1] % 2 == 0:
            active = np.empty((models, -(-n // WIDTH), widths[1]), np.int64)
            ctx.sweep = partial(shallow.sweep, active)
        scores = x.new_empty(models, widths[-1], n)
        _run(ctx, False, weights, columns, scores)
        return scores

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor, None, None, None]:  # type: ignore[override]
        weights, columns = ctx.saved_tensors
        if torch.is_grad_enabled():
            (found,) = torch.autograd.grad(ctx.plain(weights), weights, slopes, create_graph=True)
        else:
            found = _run(ctx, True, weights, columns, slopes)
        return found, None, None, None


def _run(ctx: Any, backward: bool, *tensors: Tensor) -> Tensor:
    # Torch aligns its memory to cache lines, and NumPy does not.
    size = 2 * sum(ctx.widths) * WIDTH + len(tensors[0]) * PARTIALS
    scratch = torch.empty(size, dtype=torch.float32)
    arrays = (tensor.detach().contiguous().numpy() for tensor in (*tensors, scratch))
    return torch.from_numpy(ctx.sweep(backward, *arrays))
