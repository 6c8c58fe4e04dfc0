"""What a sweep needs of any problem: rows for a seed, and how to score a model on them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, dataclass_transform

from torch import Tensor

from invlab.engine import Dataset, Linear, Model, Predictor
from invlab.engine.isolation import isolated
from invlab.subclassing import declare


@dataclass(frozen=True, eq=False)
class Splits:
    """One draw of a problem.

    Args:
        train: The rows to learn from.
        validation: Other rows from the training environments, or None.
        test: The rows after the shift.
        rotation: For a unit test, the observed features are (x_inv, x_spu) @ `rotation`. Without
            scrambling that is the identity, which is a sparse tensor beyond 1,000 features.
        dim_inv: With a `rotation`, how many of the features under it are invariant.
    """

    train: Dataset
    validation: Dataset | None
    test: Dataset
    rotation: Tensor | None = None
    dim_inv: int = 0

    @isolated()
    def spurious_weight(self, weights: Tensor) -> Tensor:
        """‖w_spu‖∞ of linear models, in the unscrambled coordinates.

        Args:
            weights: (P, B), with the bias last.

        Returns:
            One value for each model, (B,).
        """
        if self.rotation is None:
            raise ValueError("This problem does not say which features are spurious.")
        unscrambled = self.rotation @ weights[:-1].to("cpu", self.rotation.dtype)
        spurious = unscrambled[self.dim_inv :].abs()
        return spurious.amax(0) if len(spurious) else spurious.sum(0)


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """How a problem's authors trained on it. A sweep follows this where it is not told otherwise.

    Args:
        steps: Training steps.
        model: The predictor.
        settings: By a method's name, its published settings. Those under "*" are for every
            method that has them.
        pooled: The methods that see the training rows as one environment.
    """

    steps: int = 10_000
    model: Model = field(default_factory=Linear)
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    pooled: tuple[str, ...] = ()


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """Any problem. A subclass is a frozen dataclass of its settings, and defines `sample`.

    Every seed must give splits of one shape. `has_oracle` says whether `sample` can take the
    spurious features away.
    """

    name: ClassVar[str]
    protocol: ClassVar[Protocol] = Protocol()
    has_oracle: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        declare(cls)

    @property
    def label(self) -> str:
        """Its name in a sweep's rows."""
        return self.name

    def sample(self, seed: int = 0, *, oracle: bool = False) -> Splits:
        """Draw the problem.

        Args:
            seed: Fixes every random choice.
            oracle: Whether to draw the Oracle's rows, in which nothing spurious helps.

        Returns:
            The training, validation and test rows.
        """
        raise NotImplementedError(f"{self.name} must define sample(seed, *, oracle).")

    def measures(self, fit: Predictor, splits: Splits) -> dict[str, Tensor]:
        """Score models on the test rows. A subclass may add names that start with `test_`.

        Args:
            fit: The T models that were trained on one draw.
            splits: That draw.

        Returns:
            T values for each name. `test_error` is the mean over the test environments.
        """
        errors = self.test_errors(fit, splits)
        found = {"test_error": errors.mean(0)}
        if splits.test.task == "regression":
            return found | {"test_worst_error": errors.amax(0)}
        worst = 1 - errors.amax(0)
        return found | {"test_accuracy": 1 - errors.mean(0), "test_worst_accuracy": worst}

    def test_errors(self, fit: Predictor, splits: Splits) -> Tensor:
        """What `measures` summarises.

        Args:
            fit: The T models that were trained on one draw.
            splits: That draw.

        Returns:
            The error in each test environment, (E, T).
        """
        return fit.errors(splits.test)[:, 0]

    def memory(self) -> int:
        """A problem that can be made too large says here how large, so that a sweep can refuse it.

        Returns:
            About how many bytes `sample` needs at its peak, or 0.
        """
        return 0


class Given(Benchmark):
    """Rows of your own. They are the same for every seed, which changes only a model's start.

    Args:
        train: The rows to learn from, with their environments or their `z`.
        test: The rows after the shift, in one environment or several.
        validation: Rows on which to select a trial. Without them, leave one environment out.
    """

    name = "given"
    train: Dataset
    test: Dataset
    validation: Dataset | None = None

    def sample(self, seed: int = 0, *, oracle: bool = False) -> Splits:
        return Splits(self.train, self.validation, self.test)
