"""Judging noisy results against fixed bounds, so that noise can neither confirm nor refute."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


@dataclass(frozen=True)
class Estimate:
    """An uncertain mean.

    Sums and differences assume independence. For paired runs, subtract the runs first.

    Args:
        value: The mean.
        error: Its standard error.
        dof: That error's degrees of freedom.
    """

    value: float
    error: float = 0.0
    dof: float = math.inf

    @staticmethod
    def of(runs: ArrayLike) -> "Estimate":
        """Estimate a mean.

        Args:
            runs: The results of independent runs.

        Returns:
            Their mean, with its error.
        """
        values = np.asarray(runs, float)
        return Estimate.from_summary(values.mean(), values.std(), values.size)

    @staticmethod
    def from_summary(mean: float, sd: float, runs: int) -> "Estimate":
        """Estimate a mean from a summary of its runs.

        Args:
            mean: The runs' mean.
            sd: Their population standard deviation, as the papers and `summary` give it.
            runs: Their number.

        Returns:
            The mean, with its error.
        """
        if runs < 2:
            return Estimate(mean, math.inf)
        return Estimate(mean, sd / math.sqrt(runs - 1), runs - 1)

    def radius(self, tests: int = 1) -> float:
        """How far the true mean may be.

        Args:
            tests: The number of comparisons, for Bonferroni's correction.

        Returns:
            Half of Student's 95% interval.
        """
        return float(stats.t.isf(0.025 / tests, self.dof) * self.error)

    def __add__(self, other: "Estimate | float") -> "Estimate":
        other = other if isinstance(other, Estimate) else Estimate(other)
        error = math.hypot(self.error, other.error)
        # Welch and Satterthwaite's degrees of freedom.
        spread = self.error**4 / self.dof + other.error**4 / other.dof
        dof = error**4 / spread if spread > 0 else math.inf
        return Estimate(self.value + other.value, error, dof)

    def __sub__(self, other: "Estimate | float") -> "Estimate":
        return self + other * -1

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.error * abs(factor), self.dof)

    def __format__(self, spec: str) -> str:
        # These spaces do not break, so that a table keeps each interval on one line.
        return f"{self.value:{spec}}\xa0±\xa0{self.radius():{spec.removeprefix('+')}}"


@dataclass(frozen=True)
class Finding:
    """The outcome of a criterion. Combine two with `&`.

    Args:
        holds: Whether it holds on the means.
        decisive: Whether the intervals settle it.
    """

    holds: bool
    decisive: bool = True

    def __and__(self, other: "Finding") -> "Finding":
        holds = self.holds and other.holds
        agreeing = [part.decisive for part in (self, other) if part.holds == holds]
        return Finding(holds, all(agreeing) if holds else any(agreeing))

    def given(self, protocol: bool) -> "Finding":
        """Allow for a short run: an interval shows noise, not bias.

        Args:
            protocol: Whether the run followed the paper's protocol.

        Returns:
            This finding, but undecided if it did not.
        """
        return Finding(self.holds, self.decisive and bool(protocol))


def judge(
    estimates: Iterable[Estimate], low: float = -math.inf, high: float = math.inf, *, tests: int = 1
) -> Finding:
    """Do all the quantities lie between `low` and `high`?

    Args:
        estimates: The quantities.
        low: The lower bound.
        high: The upper bound.
        tests: Widens the intervals that say yes, for that many comparisons.

    Returns:
        Yes, if every 95% interval lies inside. No, if one lies outside even after it is widened for
        the number of quantities. Otherwise undecided.
    """
    found = list(estimates)
    room = np.array([min(each.value - low, high - each.value) for each in found])
    if found and (room >= 0).all():
        return Finding(True, bool((room >= [each.radius(tests) for each in found]).all()))
    return Finding(False, bool((-room > [each.radius(len(found)) for each in found]).any()))


def judge_any(
    groups: Sequence[Iterable[Estimate]], low: float = -math.inf, high: float = math.inf
) -> Finding:
    """Does some group pass `judge`? Each is a chance to pass by luck, which is allowed for.

    Args:
        groups: The alternatives, each with its quantities.
        low: The lower bound.
        high: The upper bound.

    Returns:
        Yes, if one does. No, if each is refuted. Otherwise undecided.
    """
    findings = [judge(group, low, high, tests=len(groups)) for group in groups]
    if passed := [finding.decisive for finding in findings if finding.holds]:
        return Finding(True, any(passed))
    return Finding(False, bool(findings) and all(finding.decisive for finding in findings))


def signed_means(differences: Sequence[Estimate]) -> list[Estimate]:
    """The mean of independent differences under every choice of signs.

    The largest is their mean absolute value. Noise inflates that, but leaves each signed mean
    unbiased, so to bound the mean absolute difference, `judge` all of these.

    Args:
        differences: The n differences.

    Returns:
        The 2^n means.
    """
    share = 1 / len(differences)
    return [
        sum((each * sign for each, sign in zip(differences, signs, strict=True)), Estimate(0))
        for signs in product((share, -share), repeat=len(differences))
    ]
