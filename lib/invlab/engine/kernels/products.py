"""The two products of linear models with a tile of rows: forwards to scores, and backwards.

A tile holds `WIDTH` rows, column by column, and stays in the processor's cache while a group of
models visits it. A model's result does not depend on the others.
"""

from typing import Any

from invlab.engine.kernels.lanes import (
    PARTIALS,
    WIDTH,
    add_dot,
    fill,
    fma,
    inlined,
    load,
    prefetch,
    store,
)

GROUP = 24  # enough for the usual search of 20 trials
# Models that share each load of x: as many as the registers hold.
_TOGETHER = PARTIALS // 4


@inlined
def begin(given: Any, first: int, group: int, unit: float, w: Any, sums: Any) -> int:
    """Take a group's weights, and clear its sums: P for each model, and then two more for each.

    Returns where the latter start.
    """
    for j in range(len(given)):
        own = given[j, first:]
        for b in range(group):
            w[b, j] = own[b] * unit
    extra = group * len(given) * PARTIALS
    for at in range(0, extra + 2 * group * PARTIALS, WIDTH):
        store(sums, at, fill(0.0))
    return extra


@inlined
def forward(tiles: Any, at: int, w: Any, group: int, dots: Any, kept: Any, place: int) -> None:
    """Put each model's scores on the tile that starts `at` into `dots`."""
    for b in range(0, group - _TOGETHER + 1, _TOGETHER):
        # `kept` outgrows the cache, and the processor does not see in time what is wanted next.
        for ahead in range(_TOGETHER if len(kept) else 0):
            prefetch(kept, place + (b + ahead + 2 * GROUP) * WIDTH)
        _some_forward(_TOGETHER, b, tiles, at, w, dots)
    for b in range(group - group % _TOGETHER, group):
        _some_forward(1, b, tiles, at, w, dots)


@inlined
def _some_forward(count: int, b: int, tiles: Any, at: int, w: Any, dots: Any) -> None:
    """The same for 1, 2 or 4 models from the b-th. A constant `count` leaves no tests behind."""
    p = q = r = s = fill(0.0)
    for j in range(w.shape[1]):
        x = load(tiles, at + j * WIDTH)
        p = fma(x, w[b, j], p)
        if count > 1:
            q = fma(x, w[b + 1, j], q)
        if count > 2:
            r, s = fma(x, w[b + 2, j], r), fma(x, w[b + 3, j], s)
    store(dots, b * WIDTH, p)
    if count > 1:
        store(dots, (b + 1) * WIDTH, q)
    if count > 2:
        store(dots, (b + 2) * WIDTH, r)
        store(dots, (b + 3) * WIDTH, s)


@inlined
def backward(tiles: Any, at: int, size: int, group: int, dots: Any, sums: Any) -> None:
    """Add those rows to each model's `sums`, with its `dots` as their factors."""
    for b in range(0, group - _TOGETHER + 1, _TOGETHER):
        _some_backward(_TOGETHER, b, tiles, at, size, dots, sums)
    for b in range(group - group % _TOGETHER, group):
        _some_backward(1, b, tiles, at, size, dots, sums)


@inlined
def _some_backward(
    count: int, b: int, tiles: Any, at: int, size: int, dots: Any, sums: Any
) -> None:
    p, q = load(dots, b * WIDTH), load(dots, (b + 1) * WIDTH)
    r, s = load(dots, (b + 2) * WIDTH), load(dots, (b + 3) * WIDTH)
    for j in range(size):
        x = load(tiles, at + j * WIDTH)
        add_dot(sums, (b * size + j) * PARTIALS, p, x)
        if count == 1:  # So little work a tile that the rows must be asked for earlier.
            prefetch(tiles, at + (2 * size + j) * WIDTH)
        else:
            add_dot(sums, ((b + 1) * size + j) * PARTIALS, q, x)
        if count > 2:
            add_dot(sums, ((b + 2) * size + j) * PARTIALS, r, x)
            add_dot(sums, ((b + 3) * size + j) * PARTIALS, s, x)
