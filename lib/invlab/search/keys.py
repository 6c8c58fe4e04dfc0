"""What a piece's result depends on, so that the cache never gives a result that a run would not.

A problem is known by the rows that it draws, whatever it read to draw them. What a user's method,
model or measure reads cannot be known, so its results are kept only until their sweep completes.
"""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import version

import torch
from torch import Tensor

from invlab.cache import digest, library_digest
from invlab.methods import Oracle
from invlab.problems.base import Problem
from invlab.problems.benchmark import Splits
from invlab.search import user_code
from invlab.search.jobs import Job
from invlab.search.pieces import Piece

# Taken on import, so that it describes the code that runs even if the files change later.
SOURCE = library_digest("functional.py", "engine", "methods", "problems", "search")
_VERSIONS = repr([version(name) for name in ("torch", "numpy", "numba")])


def lasting(piece: Piece) -> bool:
    """Whether the piece's results may outlive their sweep."""
    return all(job.is_ours for job, _ in piece.draws)


def keys(pieces: Sequence[Piece]) -> list[str]:
    """A key for each piece."""
    learner, drawn = cache(_learner), {}

    def rows(job: Job, seed: int) -> str:
        # Our unit tests read no files, and drawing them all here would keep the workers waiting.
        if isinstance(job.problem, Problem) and user_code.is_ours(job.problem):
            return repr((job.problem, seed))
        if (at := (id(job.problem), isinstance(job.method, Oracle), seed)) not in drawn:
            drawn[at] = digest(_rows(job.sample(seed)), repr(seed))
        return drawn[at]

    return [
        digest(
            repr(piece.hyperparameters),
            *(digest(learner(job), rows(job, seed)) for job, seed in piece.draws),
        )
        for piece in pieces
    ]


def _learner(job: Job) -> str:
    leaves_out = job.selection == "leave-one-out"
    settings = digest(
        SOURCE, _VERSIONS, repr((job.steps, job.device, job.record, job.pooled, leaves_out))
    )
    # A problem's settings can reach its measures without showing in its rows.
    own = {name: v for name, v in job.columns().items() if name.startswith("problem.")}
    settings = digest(settings, repr(own), job.problem.measures.__qualname__)
    if job.is_ours:
        return digest(settings, repr((job.method, job.model)))
    # To notice an edit between an interruption and the next run. A short fit shows what the code
    # takes from files, and makes it import all that it needs.
    device = job.device if torch.cuda.is_available() else "cpu"  # Only a cluster may have GPUs.
    fit = job.method.fit(job.sample(0).train, steps=10, model=job.model, device=device)
    code = user_code.fingerprint(job.method, job.model, type(job.problem))
    return digest(settings, _bytes(fit.weights), code)


def _rows(splits: Splits) -> str:
    parts = [vars(data) for data in (splits.train, splits.validation, splits.test) if data]
    values = [splits.rotation, splits.dim_inv, *(v for part in parts for v in part.values())]
    return digest(*(_bytes(v) if isinstance(v, Tensor) else repr(v) for v in values))


def _bytes(tensor: Tensor) -> str:
    values = tensor.coalesce().values() if tensor.is_sparse else tensor
    return digest(repr((tensor.shape, tensor.dtype)), values.detach().cpu().numpy().tobytes())
