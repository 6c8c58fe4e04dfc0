"""B models with their data: where training starts, and what it sees at each step."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import cast

import torch
from torch import Tensor

from invlab.engine.data import Dataset
from invlab.engine.isolation import isolated
from invlab.engine.linear import LinearRisks, LinearStatistics, SquaredRisks, has_closed_form
from invlab.engine.models import MLP, Model
from invlab.engine.modules import Copies, Module
from invlab.engine.optimizers import GradientDescent
from invlab.engine.predictor import Predictor
from invlab.engine.row_statistics import RowStatistics
from invlab.engine.rows import Rows
from invlab.engine.statistics import Statistics
from invlab.engine.tiled import TiledRisks


@dataclass(frozen=True, eq=False)
class Batch:
    """`trials` models on each data set.

    A batch cannot be changed. `dataclasses.replace(batch, data=...)` gives one on other rows.

    Args:
        data: The S data sets, all of one shape.
        seeds: One for each data set. It sets the models' start and their mini-batches.
        model: The architecture.
        trials: T, the models on each data set.
        batch_size: Rows in each step, or None for all.
        device: `"cpu"`, `"cuda"` or `"cuda:N"`.
    """

    data: Sequence[Dataset]
    seeds: Sequence[int]
    _: KW_ONLY
    model: Model
    trials: int = 1
    batch_size: int | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        if len(self.seeds) != len(self.data):
            raise ValueError(f"{len(self.data)} data sets need as many seeds: {self.seeds}.")
        if self.batch_size is not None and self.batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {self.batch_size}.")
        if self.batch_size and self.batch_size >= len(self.data[0].x):
            object.__setattr__(self, "batch_size", None)
        check_device(self.device)

    @property
    def size(self) -> int:
        """B, the number of models."""
        return len(self.data) * self.trials

    @cached_property
    def rows(self) -> Rows:
        """All the rows, with images flattened."""
        return Rows.stack(self.data, torch.device(self.device))

    def pooled(self) -> "Batch":
        """Forget the environments.

        Returns:
            The same models on the same rows, as one environment.
        """
        return replace(self, data=[data.pooled() for data in self.data])

    @isolated()
    def initial(self, model: Model | None = None, dim: int = 0, outputs: int = 0) -> Tensor:
        """Where training starts.

        Args:
            model: Another model beside the predictor, or None for the predictor.
            dim: Its inputs, or 0 for the data's.
            outputs: Its outputs, or 0 for the data's.

        Returns:
            The weights, (P, B).
        """
        dim, outputs = dim or self.data[0].dim, outputs or self.rows.outputs
        # Another model gets other seeds, so that it does not start as a copy of the predictor.
        model, shift = (self.model, 0) if model is None else (model, 1_000_003)
        starts = torch.stack([model.initial(dim, outputs, seed + shift) for seed in self.seeds], 1)
        return starts.repeat_interleave(self.trials, dim=1).to(self.rows.x)

    def draw(self) -> Rows:
        """Choose the rows for one step.

        Returns:
            All of them, or `batch_size` drawn evenly from the environments.
        """
        if self.batch_size is None:
            return self.rows
        # Two rows are the fewest that show an environment's variance.
        return self.rows.sample(max(2, -(-self.batch_size // self.rows.n_envs)), self._generators)

    def statistics(self, weights: Tensor) -> Statistics:
        """Prepare one step.

        Args:
            weights: The models' weights, (P, B).

        Returns:
            Their statistics, in closed form where there is one.
        """
        if self._risks is None:
            return RowStatistics(self._training, weights, self.draw())
        return LinearStatistics(self._risks, weights)

    def steady_grad(
        self, penalty: Callable[[Statistics], Tensor | None], risk_weight: Tensor | float
    ) -> Callable[[Statistics], Tensor]:
        """`Statistics.grad`, for a penalty that is a fixed weighted sum of statistics.

        The closed forms then need autograd only once, to find those weights.

        Args:
            penalty: Gives one for each model, (B,).
            risk_weight: One number, or one for each model.

        Returns:
            The `direction` for `descend`.
        """
        if self._risks is None:
            return lambda stats: stats.grad(penalty(stats), risk_weight)
        start = LinearStatistics(self._risks, self.initial())
        return cast(Callable[[Statistics], Tensor], start.steady_grad(penalty(start), risk_weight))

    @isolated()
    def descend(
        self,
        direction: Callable[[Statistics], Tensor],
        optimizer: GradientDescent,
        steps: int,
        record: Sequence[int] = (),
        schedule: Callable[[float], float] = lambda progress: 1.0,
    ) -> Predictor:
        """Move the optimiser's weights against `direction`.

        Args:
            direction: Gives the gradient, or what stands for it, (P, B).
            optimizer: Holds the weights, and updates them in place.
            steps: How many steps to take.
            record: The steps at which to keep the models, in `history`.
            schedule: Gives the factor on the learning rate, from the fraction of the steps taken.

        Returns:
            The trained models.
        """
        weights, history, wanted = optimizer.weights, {}, set(record)
        memory: dict[str, Tensor] = {}
        # Once it has freed a block this large, glibc keeps smaller ones for reuse. Otherwise each
        # step would return its tensors to the system, and take a third longer to get them back.
        torch.empty(31 * 2**20, dtype=torch.uint8)
        for step in range(steps):
            if step in wanted:
                history[step] = self.predictor(weights.clone())
            stats = self.statistics(weights)
            stats.progress, stats.memory = step / steps, memory
            optimizer.step(direction(stats), schedule(stats.progress))
        if steps in wanted:
            history[steps] = self.predictor(weights)
        return replace(self.predictor(weights), history=history)

    def predictor(self, weights: Tensor) -> Predictor:
        """Finish a fit.

        Args:
            weights: The models' weights, (P, B).

        Returns:
            The models with these weights.
        """
        model = self._training.finished() if isinstance(self._training, Copies) else self._training
        return Predictor(model, weights.detach(), self.rows.outputs, self.trials)

    @cached_property
    def _generators(self) -> list[torch.Generator]:
        return [torch.Generator().manual_seed(seed) for seed in self.seeds]

    @cached_property
    def _training(self) -> Model:
        """The model, once it knows the shape of a row."""
        x = self.data[0].x
        if isinstance(self.model, Module):
            return self.model.copies(self.size, x[:2].to(self.rows.x).clone(), self.rows.outputs)
        images = isinstance(self.model, MLP) and x.ndim > 2
        return replace(self.model, flatten=True) if images else self.model  # type: ignore[type-var]

    @cached_property
    def _risks(self) -> LinearRisks | None:
        rows = self.rows
        _, n, dim = rows.x.shape
        whole = self.batch_size is None and rows.weight is None
        if not (whole and has_closed_form(self.model, rows.task, n // rows.n_envs, dim)):
            return None
        if rows.task == "regression":
            return SquaredRisks(rows)
        if not rows.x.is_cpu or rows.x.dtype != torch.float32:
            return TiledRisks(rows)
        # Imported here, so that only this path waits for Numba.
        from invlab.engine.logistic import LogisticRisks

        return LogisticRisks(rows)


def check_device(device: str) -> torch.device:
    """The device by that name, if this machine has it."""
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdigit():
        raise ValueError(f"Unknown device {device!r}. Choose from: cpu, cuda, cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise ValueError(f"Device {device!r} was asked for, but torch finds no such GPU here.")
    return torch.device(device)
