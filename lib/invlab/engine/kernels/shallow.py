"""Networks with one hidden layer and one output, whose backward pass needs no hidden values.

The score is Σ_i v_i·relu(w_i·x). With G_i the sum of slope·x over the rows on which unit i is
active, the gradient in w_i is v_i·G_i, and that in v_i is w_i·G_i. So the forward pass keeps one
bit for each unit and row, and nothing is computed twice.
"""

from typing import Any

import numpy as np

from invlab.engine.kernels.lanes import (
    PARTIALS,
    WIDTH,
    add_dot,
    add_up,
    compiled,
    fill,
    fma,
    item,
    larger,
    load,
    positive_bits,
    prefetch,
    store,
    where_set,
)


@compiled
def sweep(active: Any, backward: bool, weights: Any, x: Any, scores: Any, scratch: Any) -> Any:
    """As `network._sweep`, for an even number H of units. `active` (B, tiles, H) holds the bits."""
    (size, models), (sets, dim, n), width = weights.shape, x.shape, active.shape[2]
    bias, top = width * dim, width * (dim + 1)
    inputs, sums = scratch[: dim * WIDTH], scratch[dim * WIDTH :]
    w, gradient = np.empty(size, np.float32), np.zeros((size, models), np.float32)
    for b in range(models):
        for p in range(size):
            w[p] = weights[p, b]
        if backward:
            sums[: size * PARTIALS] = 0
        column = b * sets // models * dim
        for start in range(0, n, WIDTH):
            row, bits = min(start, n - WIDTH), active[b, start // WIDTH]
            for j in range(dim):
                store(inputs, j * WIDTH, load(x, (column + j) * n + row))
                prefetch(x, (column + j) * n + row + 2 * WIDTH)
            if backward:
                # Without the rows that the last tile repeats.
                slope = where_set(-1 << (start - row), load(scores, b * n + row))
                add_dot(sums, top * PARTIALS, slope, fill(1.0))
                for i in range(0, width, 2):
                    t, u = where_set(item(bits, i), slope), where_set(item(bits, i + 1), slope)
                    add_dot(sums, (bias + i) * PARTIALS, t, fill(1.0))
                    add_dot(sums, (bias + i + 1) * PARTIALS, u, fill(1.0))
                    for j in range(dim):
                        value = load(inputs, j * WIDTH)
                        add_dot(sums, (i * dim + j) * PARTIALS, t, value)
                        add_dot(sums, ((i + 1) * dim + j) * PARTIALS, u, value)
                continue
            score = fill(w[size - 1])
            for i in range(0, width, 2):
                at, to, value = i * dim, (i + 1) * dim, load(inputs, 0)
                t = fma(value, item(w, at), item(w, bias + i))
                u = fma(value, item(w, to), item(w, bias + i + 1))
                for j in range(1, dim):
                    value = load(inputs, j * WIDTH)
                    t, u = fma(value, item(w, at + j), t), fma(value, item(w, to + j), u)
                bits[i], bits[i + 1] = positive_bits(t), positive_bits(u)
                score = fma(larger(0.0, t), item(w, top + i), score)
                score = fma(larger(0.0, u), item(w, top + i + 1), score)
            store(scores, b * n + row, score)
        if backward:
            gradient[size - 1, b] = add_up(sums, top * PARTIALS)
            for p in range(top):
                v, total = top + (p // dim if p < bias else p - bias), add_up(sums, p * PARTIALS)
                gradient[p, b] = w[v] * total
                gradient[v, b] += w[p] * total
    return gradient
