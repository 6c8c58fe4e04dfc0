"""A joint law of auxiliary variable, features and label on a finite table, and its best risks."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from numbers import Rational, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Number = Fraction | float

MAX_FEATURES, MAX_Z_VALUES, MAX_CELLS = 6, 8, 4096
LOSSES = ("cross-entropy", "squared")


def agree(a: object, b: object, p: Number | str) -> Fraction:
    """The probability of bit `a` when it copies bit `b`.

    Args:
        a: The copy's value.
        b: The original's value.
        p: The probability of a true copy. A decimal is taken exactly: 0.8 is 4/5.

    Returns:
        `p` if they are equal, and otherwise 1 − `p`.
    """
    exact = Fraction(str(p))
    if not 0 <= exact <= 1:
        raise ValueError(f"A probability must be between 0 and 1, not {p}.")
    return exact if a == b else 1 - exact


class FiniteModel:
    """A joint law as a `table`, whose axes are z, the features and y.

    At most 6 features, 8 values of z and 4,096 cells.

    >>> def law(z, x1, y, x2):
    ...     return agree(y, x1, 0.8) * agree(x2, y, [0.7, 0.9][z]) / 4
    >>> FiniteModel(law, invariant=["x1"], spurious=["x2"]).risk(["x1"], loss="squared")
    Fraction(4, 25)

    Args:
        law: Gives a probability from `z`, `y` and the features, by name. Fractions stay exact.
        invariant: The names of the invariant features.
        spurious: The names of the spurious ones.
        values: The values of each variable that is not a bit.
    """

    def __init__(
        self,
        law: Callable[..., Number],
        *,
        invariant: Sequence[str],
        spurious: Sequence[str],
        values: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        for role, names in (("invariant", invariant), ("spurious", spurious)):
            if isinstance(names, str) or not names:
                raise ValueError(f"{role} must be a list of one or more names, not {names!r}.")
        self.invariant, self.spurious = tuple(invariant), tuple(spurious)
        self.features = self.invariant + self.spurious
        self.names = ("z", *self.features, "y")
        if len(set(self.names)) < len(self.names):
            raise ValueError(f"Features need distinct names other than z and y: {self.features}.")
        values = values or {}
        self._axes(values)
        self.values = {name: values.get(name, (0, 1)) for name in self.names}
        self.table = _tabulate(law, self.values)

    def marginal(self, *names: str) -> np.ndarray:
        """P(names).

        Args:
            *names: The variables to keep.

        Returns:
            A table with an axis of length one for every other variable, so that it broadcasts.
        """
        others = set(range(self.table.ndim)) - self._axes(names)
        return self.table.sum(axis=tuple(others), keepdims=True)

    def conditional(self, name: str, given: Sequence[str]) -> np.ndarray:
        """P(name | given).

        Args:
            name: One variable.
            given: The variables of the condition.

        Returns:
            A table shaped as `marginal`'s; zero where the condition is impossible.
        """
        return _divide(self.marginal(name, *given), self.marginal(*given))

    def risk(
        self, mask: Sequence[str], rho: ArrayLike | None = None, *, loss: str = "cross-entropy"
    ) -> Number:
        """The least risk of a predictor.

        Args:
            mask: The names of the features that the predictor sees.
            rho: `rho[z][k]` is the share of a value of z that goes to environment k. Every
                environment then has its own predictor.
            loss: `"cross-entropy"` or `"squared"`.

        Returns:
            For cross-entropy, H(Y | mask) or H(Y | mask, ρ(Z)), in nats.
        """
        n_z = len(self.table)
        shares = np.ones((n_z, 1), dtype=int) if rho is None else np.asarray(rho)
        if shares.ndim != 2 or len(shares) != n_z:
            raise ValueError(f"rho needs a row for each of the {n_z} values of z.")
        if (shares < 0).any() or not (abs(shares.sum(1) - 1) <= 1e-8).all():
            raise ValueError("Each row of rho must be non-negative and sum to 1.")
        return sum(self.weighted_risks(mask, shares.T, loss=loss).tolist())

    def weighted_risks(self, mask: Sequence[str], weights: np.ndarray, *, loss: str) -> np.ndarray:
        """The least risk in each of several environments.

        Args:
            mask: The names of the features that the predictor sees.
            weights: For each environment, a row of weights on the values of z. Floats give floats.
            loss: `"cross-entropy"` or `"squared"`.

        Returns:
            Each environment's least risk, times its probability.
        """
        if loss not in LOSSES:
            raise ValueError(f"No loss {loss!r}. Choose from: {', '.join(LOSSES)}.")
        if isinstance(mask, str) or not set(mask) <= set(self.features):
            raise ValueError(f"A mask is a list of names from {self.features}, not {mask!r}.")
        joint = self.marginal("z", *mask, "y")
        if loss == "cross-entropy" or weights.dtype == float:
            joint, weights = joint.astype(float), weights.astype(float)
        mass = np.tensordot(weights, joint, axes=1)
        posterior = _divide(mass, mass.sum(-1, keepdims=True))
        if loss == "cross-entropy":
            losses = -np.log(np.where(mass > 0, posterior, 1))
        else:
            if not all(isinstance(y, Real) and math.isfinite(y) for y in self.values["y"]):
                raise ValueError("The squared loss needs finite numbers as the values of y.")
            labels = np.array(self.values["y"], dtype=mass.dtype)
            losses = (labels - (posterior * labels).sum(-1, keepdims=True)) ** 2
        return (mass * losses).reshape(len(weights), -1).sum(1)

    def _axes(self, names: Iterable[str]) -> set[int]:
        if unknown := [name for name in names if name not in self.names]:
            raise ValueError(f"No variable {unknown[0]!r}. Choose from: {', '.join(self.names)}.")
        return {self.names.index(name) for name in names}


def _tabulate(law: Callable[..., Number], values: Mapping[str, Sequence[Any]]) -> np.ndarray:
    for name, options in values.items():
        if not isinstance(options, Sequence) or not options:
            raise ValueError(f"values[{name!r}] must list the values, not be {options!r}.")
    shape = [len(options) for options in values.values()]
    for size, limit, what in (
        (len(shape) - 2, MAX_FEATURES, "features"),
        (shape[0], MAX_Z_VALUES, "values of z"),
        (math.prod(shape), MAX_CELLS, "cells"),
    ):
        if size > limit:
            raise ValueError(f"The model has {size:,} {what}; the limit is {limit:,}.")
    if repeated := [name for name, options in values.items() if len(set(options)) < len(options)]:
        raise ValueError(f"values[{repeated[0]!r}] lists a value twice.")
    cells = []
    for combination in itertools.product(*values.values()):
        cell = dict(zip(values, combination, strict=True))
        try:
            p = law(**cell)
        except (TypeError, LookupError) as error:
            raise ValueError(f"The law cannot be evaluated at {cell}: {error}.") from error
        if not isinstance(p, Real) or not 0 <= float(p) <= 1:
            raise ValueError(f"The law gives {p} at {cell}, which is not a probability.")
        cells.append(p)
    if abs((total := math.fsum(cells)) - 1) > 1e-9:
        raise ValueError(
            f"The probabilities sum to {total:.10g}, not 1. "
            "Does the law have a factor for every variable, z included?"
        )
    number = Fraction if all(isinstance(p, Rational) for p in cells) else float
    return np.array([number(p) for p in cells]).reshape(shape)


def _divide(part: np.ndarray, total: np.ndarray) -> np.ndarray:
    return part / np.where(total > 0, total, 1)
