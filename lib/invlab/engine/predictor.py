"""Trained models, and how well they do."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor, nn

from invlab.engine.data import Dataset, as_tensor
from invlab.engine.isolation import isolated
from invlab.engine.models import MLP, Model
from invlab.engine.modules import Copies
from invlab.engine.rows import Rows
from invlab.functional import Task, row_losses

# Scores held at once while measuring errors.
_BLOCK = 2**20


@dataclass(frozen=True, eq=False)
class Predictor:
    """The B = S·T models of a fit.

    Args:
        model: Their architecture.
        weights: The models' weights, (P, B).
        outputs: C, the scores for each row.
        trials: T, the models on each data set.
        history: The models at each recorded step.
    """

    model: Model
    weights: Tensor
    outputs: int
    trials: int
    history: dict[int, "Predictor"] = field(default_factory=dict, repr=False, kw_only=True)

    @property
    def failed(self) -> Tensor:
        """Which models diverged, (S, T)."""
        return ~self.weights.isfinite().all(0).view(-1, self.trials).cpu()

    @isolated()
    @torch.no_grad()
    def scores(self, x: Tensor) -> Tensor:
        """Run every model.

        Args:
            x: The rows, (n, ...).

        Returns:
            The scores, (B, C, n).
        """
        rows = as_tensor(x, "x").to(self.weights).flatten(1).unsqueeze(0)
        return self.model.scores(self.weights, rows, self.outputs)

    @isolated()
    @torch.no_grad()
    def errors(self, data: Dataset | Sequence[Dataset]) -> Tensor:
        """Measure the error rate, or the mean squared error, in each environment.

        Args:
            data: One data set for all the models, or one for each of the S trained on.

        Returns:
            The errors, (E, S, T); NaN for a model that diverged.
        """
        sets = self.weights.shape[1] // self.trials
        data = [data] * sets if isinstance(data, Dataset) else data
        if len(data) != sets:
            raise ValueError(f"Give one data set or {sets}, not {len(data)}.")
        found = []
        for s, dataset in enumerate(data):
            rows, end = Rows.stack([dataset], self.weights.device), (s + 1) * self.trials
            at_once = max(1, _BLOCK // len(dataset.x))
            for first in range(s * self.trials, end, at_once):
                model, weights = self._some(slice(first, min(end, first + at_once)))
                scores = model.scores(weights, rows.inputs.to(weights), self.outputs)
                found.append(rows.mean(_row_errors(scores, rows.y, rows.task).double()))
        errors = torch.cat(found, dim=1).unflatten(1, (-1, self.trials)).cpu()
        return errors.masked_fill(self.failed | ~errors.isfinite(), torch.nan)

    def error(self, data: Dataset | Sequence[Dataset]) -> Tensor:
        """`errors` averaged over the environments.

        Args:
            data: As for `errors`.

        Returns:
            The errors, (S, T).
        """
        return self.errors(data).mean(0)

    @isolated()
    def to_module(self, index: int = 0) -> nn.Module:
        """Convert one model. To keep it, save the module's `state_dict()`.

        Args:
            index: Which: trial t on data set s has the index s·T + t.

        Returns:
            An ordinary module in evaluation mode, which gives scores (n, C).
        """
        if not 0 <= index < (count := self.weights.shape[1]):
            raise ValueError(f"index must lie between 0 and {count - 1}, not {index}.")
        model, weights = self._some(slice(index, index + 1))
        if not isinstance(model, MLP | Copies):
            raise ValueError("Only a Linear, an MLP or a torch module can become a module.")
        return model.to_module(weights[:, 0], self.outputs).eval()

    def after(self, maps: Tensor, centre: Tensor | None = None) -> Self:
        """Fold a linear map into the first layer, which must be that of a `Linear` or an `MLP`.

        Args:
            maps: One for each model, (B, d, k); or one factor for each feature, (d,).
            centre: What is subtracted first, (d,).

        Returns:
            Models of x that equal these models of (x − centre) @ map.
        """
        assert isinstance(self.model, MLP)
        width = (*self.model.hidden, self.outputs)[0]
        size, maps = width * maps.shape[-1], maps.to(self.weights)
        first, bias, rest = self.weights.T.tensor_split([size, size + width], dim=1)
        first = first.unflatten(1, (width, -1))
        matrix = first * maps if maps.ndim == 1 else first @ maps.mT
        bias = bias if centre is None else bias - matrix @ centre.to(first)
        weights = torch.cat([matrix.flatten(1), bias, rest], dim=1).T.contiguous()
        history = {step: past.after(maps, centre) for step, past in self.history.items()}
        return replace(self, weights=weights, history=history)

    def on(self, index: int) -> "Predictor":
        """The models of one data set.

        Args:
            index: The data set's place among those that were fitted.

        Returns:
            Its T models, without their history.
        """
        model, weights = self._some(slice(index * self.trials, (index + 1) * self.trials))
        return Predictor(model, weights, self.outputs, self.trials)

    def _some(self, which: slice) -> tuple[Model, Tensor]:
        model = self.model.some(which) if isinstance(self.model, Copies) else self.model
        return model, self.weights[:, which]


def _row_errors(scores: Tensor, y: Tensor, task: Task) -> Tensor:
    if task == "regression":
        return row_losses(scores, y, task)
    if task == "multiclass":
        return scores.argmax(1) != y
    # Torch compares floats several times as fast if the result is a float too.
    return torch.gt(scores, 0, out=torch.empty_like(scores)).squeeze(1).ne_(y)
