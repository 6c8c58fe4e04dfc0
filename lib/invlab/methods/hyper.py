"""Hyperparameters, and the distributions from which a search draws them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

from torch import Tensor


class Hyper(Protocol):
    """A hyperparameter: a number, or a list with one for each trial. In training, a tensor (B,)."""

    def __get__(self, method: object, owner: type) -> Tensor: ...

    def __set__(self, method: object, value: Any) -> None: ...


class Default(float):
    """A value that nobody chose."""


Distribution: TypeAlias = Callable[[float], float]
"""A quantile function: it turns a uniform draw from (0, 1) into a value."""


def hyper(
    default: float,
    search: Distribution | None = None,
    *,
    within: tuple[float, float] = (0, math.inf),
) -> Any:
    """Declare a hyperparameter of a method.

    Args:
        default: What `fit` uses unless it is given a value.
        search: What a sweep draws from. With None, it uses its own range for that name, or else the
            default.
        within: The bounds outside which a value is refused.

    Returns:
        A field for the method's class.
    """
    metadata = {"default": default, "search": search, "within": within}
    return field(default=Default(default), metadata=metadata)


def is_open(value: object) -> bool:
    """Whether a hyperparameter's value was left for a search to choose."""
    return value is None or isinstance(value, Default)


@dataclass(frozen=True)
class Uniform:
    """U(low, high).

    Args:
        low: The lower bound.
        high: The upper bound.
    """

    low: float
    high: float

    def __call__(self, u: float) -> float:
        return self.low + u * (self.high - self.low)


class LogUniform(Uniform):
    """10^U(low, high)."""

    def __call__(self, u: float) -> float:
        return 10 ** super().__call__(u)


class NearOne(LogUniform):
    """1 − 10^U(low, high)."""

    def __call__(self, u: float) -> float:
        return 1 - super().__call__(u)
