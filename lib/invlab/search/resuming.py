"""Computing the pieces that the cache lacks, and storing each one as it finishes."""

import io
from contextlib import closing
from typing import Any

import numpy as np
from tqdm import tqdm

from invlab.cache import Cache
from invlab.search import keys, workers
from invlab.search.pieces import Piece


def compute(
    pieces: list[Piece], jobs: int, scheduler: Any, cache: Cache | None, progress: bool
) -> dict[int, np.ndarray]:
    """Each piece's result, by its place in the list."""
    if cache:
        cache.put("writable", b"")  # To fail before the work, and not after it.
    names = keys.keys(pieces) if cache else []
    stored = {i: cache.get(key) for i, key in enumerate(names) if cache}
    # The header names every measure at every recorded step, so it can be long.
    results = {
        i: np.load(io.BytesIO(content), max_header_size=len(content))
        for i, content in stored.items()
        if content
    }
    missing = {i: piece for i, piece in enumerate(pieces) if i not in results}
    bar = tqdm(
        total=sum(piece.models for piece in pieces),
        initial=sum(pieces[i].models for i in results),
        unit="run",
        smoothing=0,
        leave=False,
        disable=not progress,
    )
    with bar, closing(workers.run(missing, jobs, scheduler)) as finished:
        for i, results[i] in finished:
            if cache:
                np.save(content := io.BytesIO(), results[i])
                cache.put(names[i], content.getvalue())
            bar.update(pieces[i].models)
    for key, piece in zip(names, pieces, strict=False):
        if cache and not keys.lasting(piece):
            cache.discard(key)
    return results
