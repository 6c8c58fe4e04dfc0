"""Noticing the two ways in which a penalty is satisfied and nothing invariant is learned."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from invlab.engine import Batch, Predictor

# The summed variance of the shares, when one of two environments has 1% of the rows.
_LEAST_VARIANCE = 0.02
# The least standard deviation of the scores: in logits, or as a share of a numeric target's.
_LEAST_SPREAD = 0.05
_ROWS = 2000


class CollapseWarning(UserWarning):
    """A fit ended with one environment, or with nearly constant scores."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Checked(Predictor):
    """A predictor that says which of its models collapsed.

    Args:
        one_environment: (S, T). Whether the penalty had no two environments to compare.
        collapsed_scores: (S, T). Whether the training rows all get nearly the same score.
    """

    one_environment: Tensor = field(repr=False)
    collapsed_scores: Tensor = field(repr=False)

    def on(self, index: int) -> "Checked":
        """The models of one data set, with their flags."""
        flags = {
            name: getattr(self, name)[index, None]
            for name in ("one_environment", "collapsed_scores")
        }
        return Checked(**vars(super().on(index)), **flags)


def undivided(shares: Tensor) -> Tensor:
    """Whether each model's `shares` (B, K, n) are nearly the same for all rows, (B,).

    The rows may all be in one environment, or each be divided between them in the same way.
    """
    return shares.detach().var(2, correction=0).sum(1) < _LEAST_VARIANCE


def checked(method: Any, fit: Predictor, batch: Batch, alone: Tensor, cause: str) -> Checked:
    """The `fit` with its flags, and a warning for each that is set where `method.lam` is not 0.

    `alone` (B,) marks the models with one environment, and `cause` says why and what to try.
    """
    flat = []
    for s, data in enumerate(batch.data):
        every = slice(None, None, 1 + len(data.x) // _ROWS)
        unit = data.y[every].double().std(correction=0) if data.task == "regression" else 1.0
        spread = fit.on(s).scores(data.x[every]).std(2, correction=0).amax(1)
        flat.append(spread.cpu() < _LEAST_SPREAD * float(unit))
    alone, collapsed = alone.cpu().view(-1, fit.trials), torch.stack(flat)
    penalised = method.lam.cpu().view_as(alone) > 0
    constant = (
        "A constant has no penalty. Try a smaller lam or more steps; if that does not help, no "
        "feature may be both useful and invariant."
    )
    for flags, what, why in (
        (alone, "one environment", cause),
        (collapsed, "nearly constant scores", constant),
    ):
        if count := int((flags & penalised).sum()):
            share = f" in {count} of {flags.numel()} fits" if flags.numel() > 1 else ""
            message = f"{method.name} ended with {what}{share}. {why}"
            warnings.warn(message, CollapseWarning, stacklevel=5)
    return Checked(**vars(fit), one_environment=alone, collapsed_scores=collapsed)
