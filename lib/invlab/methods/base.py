"""What every method shares: hyperparameters, and fitting on the engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
import torch
from torch import Tensor, nn

from invlab.engine import (
    Adam,
    Batch,
    Dataset,
    GradientDescent,
    Model,
    Predictor,
    Statistics,
    Task,
)
from invlab.engine.isolation import isolated, seeded
from invlab.engine.modules import as_model
from invlab.methods.checks import check_direction
from invlab.methods.hyper import Hyper, hyper, is_open
from invlab.subclassing import declare

Penalty = TypeVar("Penalty")


def steady(penalty: Penalty) -> Penalty:
    """Mark a `penalty` for `Batch.steady_grad`. A subclass that overrides it loses the mark."""
    vars(penalty)["steady"] = True
    return penalty


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclass(frozen=True, kw_only=True)
class Method:
    """A way to train. A subclass is a frozen dataclass, and overrides one of three things.

    `penalty` adds a term to the mean risk, `direction` replaces the gradient, and `train`
    replaces the whole loop, for a method with stages. `label` is its name in figures, and `steps`
    how many steps `fit` takes unless it is told.

    Args:
        lr: The learning rate. Like every hyperparameter, a number, or a list with one for each
            trial.
        decay: The L2 weight decay.
    """

    name: ClassVar[str]
    label: ClassVar[str]
    color: ClassVar[str] = "#777777"
    steps: ClassVar[int] = 1000
    optimizer: ClassVar[type[GradientDescent]] = Adam

    lr: Hyper = hyper(1e-2)  # noqa: RUF009
    decay: Hyper = hyper(0.0)  # noqa: RUF009

    def __init_subclass__(cls) -> None:
        declare(cls)
        if "label" not in vars(cls) and "label" not in cls.__annotations__:
            cls.label = cls.name

    @property
    def risk_weight(self) -> Tensor | float:
        """The factor on the mean risk, beside the penalty."""
        return 1.0

    @property
    def needs_z(self) -> bool:
        """Whether the data must have auxiliary information."""
        return False

    def schedule(self, progress: float) -> float:
        """How the learning rate changes.

        Args:
            progress: The fraction of the steps taken.

        Returns:
            The factor on the learning rate.
        """
        return 1.0

    def penalty(self, stats: Statistics) -> Tensor | None:
        """What is added to the mean risk.

        Args:
            stats: The models' statistics at this step.

        Returns:
            A value for each model, (B,), or None.
        """
        return None

    def direction(self, stats: Statistics) -> Tensor:
        """What the optimiser takes for the gradient.

        Args:
            stats: The models' statistics at this step.

        Returns:
            A value for each weight, (P, B).
        """
        penalty = self.penalty(stats)
        if penalty is not None and penalty.shape != stats.weights.shape[1:]:
            raise ValueError(
                f"The penalty of {self.name} has shape {tuple(penalty.shape)}, but needs one value "
                "per model. Reduce over every axis but the last, as in .sum(0) or .sum((0, 1))."
            )
        return stats.grad(penalty, self.risk_weight)

    def train(self, batch: Batch, steps: int, record: Sequence[int]) -> Predictor:
        """The training loop.

        Args:
            batch: The models and their data.
            steps: How many steps to take.
            record: The steps at which to keep the models.

        Returns:
            The trained models.
        """
        optimizer = self.optimizer(batch.initial(), self.lr, self.decay)
        direction: Callable[[Statistics], Tensor] = self.direction
        if type(self).direction is Method.direction and hasattr(self.penalty, "steady"):
            direction = batch.steady_grad(self.penalty, self.risk_weight)
        return batch.descend(direction, optimizer, steps, record, self.schedule)

    def obstacle(self, task: Task, n_envs: int, dim: int, model: Model) -> str | None:
        """Whether the method can be used on such data with such a model.

        Args:
            task: `"binary"`, `"multiclass"` or `"regression"`.
            n_envs: The number of environments.
            dim: The number of features.
            model: The architecture.

        Returns:
            Why it cannot, or None.
        """
        return None

    @isolated()
    def fit(
        self,
        data: Dataset | Sequence[Dataset],
        *,
        steps: int | None = None,
        model: Model | nn.Module | Callable[[int, int], nn.Module] | None = None,
        seed: int | Sequence[int] = 0,
        batch_size: int | None = None,
        device: str = "cpu",
        record: Sequence[int] = (),
    ) -> Predictor:
        """Train one model for each data set and trial, all together.

        A hyperparameter given as a sequence makes one trial per value.

        Args:
            data: A data set, or S of one shape.
            steps: Training steps. None keeps the method's own.
            model: A `Model`, or a torch module as `Module` takes it. None is `Linear()`.
            seed: One for each data set, or the first of consecutive ones.
            batch_size: Rows in each step, or None for all.
            device: `"cpu"`, `"cuda"` or `"cuda:N"`.
            record: The steps at which to keep the models, in the predictor's `history`.

        Returns:
            The trained models.
        """
        data = [data] if isinstance(data, Dataset) else data
        if not (isinstance(data, Sequence) and data and all(isinstance(d, Dataset) for d in data)):
            raise ValueError("data must be Dataset(x, y, task, env), or a list of such data sets.")
        model, steps = as_model(model), self.steps if steps is None else steps
        if not isinstance(steps, Integral) or steps < 1:
            raise ValueError(f"steps must be a whole number from 1, not {steps!r}.")
        self.check(data[0], model)
        seeds = np.array(seed if np.ndim(seed) else np.arange(len(data)) + seed).tolist()
        values = self._values()
        trials = max(map(len, values.values()))
        batch = Batch(data, seeds, model=model, trials=trials, batch_size=batch_size, device=device)
        if type(self).train is Method.train and not self.__module__.startswith("invlab."):
            pair = Batch([data[0].thinned(64)], [0], model=model, trials=2, device=device)
            check_direction(self.name, self._per_model(values, pair).direction, pair)
        method = self._per_model(values, batch)
        with seeded(seeds[0]):  # For dropout, and for a method that draws numbers of its own.
            return method.train(batch, steps, record)

    def check(self, data: Dataset, model: Model) -> None:
        """Raise the error that `fit` would raise, without training.

        Args:
            data: The data set.
            model: The architecture.
        """
        if reason := self.obstacle(data.task, data.n_envs, data.dim, model):
            raise ValueError(f"{self.name} cannot be used here: {reason}.")
        if self.needs_z and data.z is None:
            raise ValueError(f"{self.name} needs auxiliary information: give the data z.")
        self._values()

    def left_open(self) -> list[str]:
        """What a search may choose.

        Returns:
            The names of the hyperparameters that were given no value.
        """
        return [name for name in self.hyperparameters() if is_open(getattr(self, name))]

    @classmethod
    def hyperparameters(cls) -> dict[str, Mapping[str, Any]]:
        """The fields declared with `hyper`.

        Returns:
            The `default`, `search` and `within` of each, by its name.
        """
        return {field.name: field.metadata for field in fields(cls) if "search" in field.metadata}

    def _values(self) -> dict[str, np.ndarray]:
        values = {}
        for name, declared in self.hyperparameters().items():
            given = getattr(self, name)
            value = np.array(declared["default"] if given is None else given, float, ndmin=1)
            if value.ndim > 1 or not value.size or not np.isfinite(value).all():
                raise ValueError(f"{name} must be a finite number or a list of them: {given!r}.")
            low, high = declared["within"]
            if (outside := value[(value < low) | (value > high)]).size:
                raise ValueError(f"{name} must lie between {low} and {high}, not {outside[0]:g}.")
            values[name] = value
        lengths = {name: len(value) for name, value in values.items() if len(value) > 1}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"Hyperparameter lists must be equally long, but are {lengths}.")
        return values

    def _per_model(self, values: dict[str, np.ndarray], batch: Batch) -> Self:
        tensors = {k: torch.from_numpy(np.resize(v, batch.size)) for k, v in values.items()}
        return replace(
            self, **{k: v.to(batch.device, batch.data[0].x.dtype) for k, v in tensors.items()}
        )
