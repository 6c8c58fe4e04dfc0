"""Which feature mask ZIN's objective (2) prefers on a finite table, at every penalty weight."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from invlab.theory.finite import FiniteModel, Number
from invlab.theory.hypotheses import Check, Guarantee, Mask, check_hypotheses, mask_name

# Risks closer than this share of the label's own risk count as equal.
TOLERANCE = 1e-12


@dataclass(frozen=True)
class Score:
    """A mask's least risk, its penalty, and the environment of each value of z that attains it."""

    risk: Number
    penalty: Number
    partition: tuple[int, ...]

    def objective(self, weight: Number) -> Number:
        return self.risk + weight * self.penalty


@dataclass(frozen=True)
class Regime:
    """The masks with the lowest objective for every λ strictly between `start` and `end`."""

    start: Number
    end: Number
    winners: tuple[Mask, ...]

    def __str__(self) -> str:
        start, end = f"{float(self.start):.6g}", f"{float(self.end):.6g}"
        span = f"{start} < λ < {end}" if self.end < math.inf else f"λ > {start}"
        return f"{span} (tied)" if len(self.winners) > 1 else span


@dataclass(frozen=True)
class Analysis:
    """What `analyse` found. Print it for the whole report.

    Args:
        invariant: The mask of the invariant features.
        scores: Each mask's least risk, its penalty and its best partition.
        regimes: The ranges of λ, in order, each with the masks that win there.
        checks: Each assumption and condition, by its name.
        loss: `"cross-entropy"` or `"squared"`.
        overlap: Whether every value of z occurs with every possible x. Without that, Assumption 3
            may hold for each soft partition and yet have no δ that serves them all.
    """

    invariant: Mask
    scores: Mapping[Mask, Score]
    regimes: tuple[Regime, ...]
    checks: Mapping[str, Check]
    loss: str = "cross-entropy"
    overlap: bool = False

    @property
    def threshold(self) -> Number:
        """The λ above which the invariant mask is always the only winner; infinite if none."""
        last = self.regimes[-1]
        return last.start if last.winners == (self.invariant,) else math.inf

    @property
    def guarantee(self) -> Guarantee | None:
        """Theorem 2's constants under the primed hypotheses, or None if one of those fails."""
        return self._guarantee("Condition 2", "Assumption 3′", "Assumption 4′", "Condition 1′")

    @property
    def printed_guarantee(self) -> Guarantee | None:
        """Theorem 2's constants under the paper's hypotheses, or None if one of those fails."""
        constants = ("Condition 2", "Assumption 3", "Assumption 4")
        return self._guarantee(*constants, "Condition 1", "Assumption 2")

    def _guarantee(self, *needed: str) -> Guarantee | None:
        """The first three hypotheses `needed` give C, δ and γ."""
        if not all(self.checks[name].holds for name in needed):
            return None
        c, delta, gamma = (self.checks[name].constant for name in needed[:3])
        return Guarantee(float(self.scores[()].risk), c, delta, gamma)

    def masks_table(self) -> pd.DataFrame:
        """Tabulate the masks.

        Returns:
            Each mask's risk, penalty and best partition, and the λ at which it wins.
        """
        wins = {mask: str(regime) for regime in self.regimes for mask in regime.winners}
        rows = {
            mask_name(mask): {
                "risk": float(score.risk),
                "penalty": float(score.penalty),
                "best partition": " ".join(map(str, score.partition)) if score.penalty else "any",
                "wins for": wins.get(mask, "never"),
            }
            for mask, score in self.scores.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    def checks_table(self) -> pd.DataFrame:
        """Tabulate the hypotheses.

        Returns:
            Whether each assumption and condition holds, its constant, and what sets it.
        """
        rows = {
            name: {
                "holds": "yes" if check.holds else "no",
                "constant": f"{check.symbol} = {check.constant:.6g}",
                "set by": check.witness,
            }
            for name, check in self.checks.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    def __str__(self) -> str:
        return f"{self.masks_table().to_string()}\n\n{self.checks_table().to_string()}"


def analyse(model: FiniteModel, *, loss: str = "cross-entropy", k: int = 2) -> Analysis:
    """Score every mask of `model` with `k` inferred environments, and check every hypothesis.

    Nothing is searched: the penalty is convex in ρ, so a hard partition attains its maximum, and
    all of those are enumerated. Assumptions 2 and 3 are decided for the soft partitions too.

    Args:
        model: The joint law.
        loss: `"cross-entropy"` or `"squared"`.
        k: The number of inferred environments.

    Returns:
        The masks' scores, the winner at each λ, and the hypotheses that hold.
    """
    if not isinstance(k, Integral) or k < 2:
        raise ValueError(f"k must be a whole number of environments, 2 or more, not {k!r}.")
    n_z = len(model.table)
    k = min(k, n_z)
    partitions = _partitions(n_z, k)
    members = partitions[:, None, :] == np.arange(k)[:, None]
    # Partitions share their blocks, so each block is solved once.
    blocks, index = np.unique(members.reshape(-1, n_z), axis=0, return_inverse=True)
    tolerance = TOLERANCE * float(model.risk((), loss=loss))
    scores, gains = {}, {}
    for size in range(len(model.features) + 1):
        for mask in itertools.combinations(model.features, size):
            risk = model.risk(mask, loss=loss)
            by_block = model.weighted_risks(mask, blocks.astype(float), loss=loss)
            gain = float(risk) - by_block[index].reshape(-1, k).sum(1)
            gains[mask] = np.where(gain > tolerance, gain, 0)
            best = gains[mask].argmax()
            # Solved again in the table's own arithmetic, so that fractions stay exact.
            split = model.risk(mask, members[best].T.astype(int), loss=loss) if best else risk
            scores[mask] = Score(risk, risk - split, tuple(partitions[best].tolist()))
    risks = {mask: float(score.risk) for mask, score in scores.items()}
    checks = check_hypotheses(model, risks, gains, tolerance, loss)
    occurs = model.marginal("z", *model.features) > 0
    overlap = bool((occurs == occurs[0]).all())
    return Analysis(model.invariant, scores, _regimes(scores, tolerance), checks, loss, overlap)


def _partitions(n: int, k: int) -> np.ndarray:
    """Every split of n values into at most k groups, once each; the first is the trivial one."""
    splits = [[0]]
    for _ in range(n - 1):
        splits = [[*split, group] for split in splits for group in range(min(max(split) + 2, k))]
    return np.array(splits)


def _regimes(scores: Mapping[Mask, Score], tolerance: float) -> tuple[Regime, ...]:
    """The lower envelope of the lines risk + λ·penalty, from λ = 0 upwards."""
    regimes: list[Regime] = []
    start: Number = 0
    while start < math.inf:
        lowest = min(score.objective(start) for score in scores.values())
        slack = tolerance * (1 + start)
        tied = {m: s for m, s in scores.items() if s.objective(start) <= lowest + slack}
        best = min(tied.values(), key=lambda score: score.penalty)
        flat = best.penalty + tolerance
        crossings = [
            (score.risk - best.risk) / (best.penalty - score.penalty)
            for score in scores.values()
            if score.penalty < best.penalty - tolerance
        ]
        end = min(crossings, default=math.inf)
        winners = [
            mask
            for mask, score in tied.items()
            if score.penalty <= flat and score.risk <= best.risk + tolerance
        ]
        regimes.append(Regime(start, end, tuple(winners)))
        start = end
    return tuple(regimes)
