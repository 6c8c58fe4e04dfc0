"""The papers' statements that the book tests, each with all of its hypotheses, listed once.

A case counts for or against a statement only through `Evidence`, which checks every hypothesis on
it. `report.claim` accepts nothing else as grounds for correcting a theorem.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from invlab.theory.hypotheses import Guarantee
from invlab.theory.identification import Analysis
from invlab.theory.signs import hoeffding_tail, mask_pass_probability, sign_consistency_probability

Test = Callable[[Any], bool]


@dataclass(frozen=True)
class Statement:
    """If every one of the named `hypotheses` holds in a case, then so does the `conclusion`."""

    hypotheses: Mapping[str, Test]
    conclusion: Test


@dataclass(frozen=True)
class Vote:
    """AND-mask's vote on the spurious weights of Example 3, with balanced classes.

    Args:
        n_envs: The number of environments.
        tau: τ, the least agreement, from 0 to 1.
        dim_inv: The number of invariant features.
        dim_spu: The number of spurious features.
        w_spu: The spurious weights at which the vote is taken.
    """

    n_envs: int
    tau: float = 1
    dim_inv: int = 1
    dim_spu: int = 1
    w_spu: float = 0


class Evidence:
    """What some cases say about a statement.

    `covered` are the cases that meet every hypothesis, and `refuting` those of them in which the
    conclusion fails. The evidence is true if some case is covered and none refutes.

    Args:
        id: The statement's claim id, a key of `STATEMENTS`.
        cases: An `Analysis` or a `Vote` each.
    """

    def __init__(self, id: str, cases: Iterable[Any]) -> None:
        self.id, self.cases = id, tuple(cases)
        self.covered = tuple(case for case in self.cases if not unmet(id, case))
        self.refuting = tuple(case for case in self.covered if not STATEMENTS[id].conclusion(case))

    def __bool__(self) -> bool:
        return bool(self.covered) and not self.refuting

    def __str__(self) -> str:
        return (
            f"{len(self.covered):,} of {len(self.cases):,} cases meet every hypothesis, and the "
            f"conclusion fails in {len(self.refuting):,} of those"
        )


def counterexample(id: str, case: Any) -> Evidence:
    """Offer one case against a statement.

    >>> bool(counterexample("unit-tests/theorem-4.1", Vote(n_envs=3, tau=1)))
    False

    Args:
        id: The statement's claim id, a key of `STATEMENTS`.
        case: An `Analysis` or a `Vote`. It is refused unless it meets every hypothesis.

    Returns:
        Its evidence, which is false if the conclusion fails.
    """
    if missing := unmet(id, case):
        raise ValueError(f"This is no counterexample to {id}. It breaks: {'; '.join(missing)}.")
    return Evidence(id, [case])


def unmet(id: str, case: Any) -> list[str]:
    """Check a case against a statement's hypotheses.

    Args:
        id: The statement's claim id, a key of `STATEMENTS`.
        case: An `Analysis` or a `Vote`.

    Returns:
        The names of those that it breaks.
    """
    if id not in STATEMENTS:
        raise ValueError(f"No statement {id!r}. Choose from: {', '.join(STATEMENTS)}.")
    return [name for name, holds in STATEMENTS[id].hypotheses.items() if not holds(case)]


def _holding(*names: str) -> dict[str, Test]:
    def holds(name: str) -> Test:
        return lambda found: found.checks[name].holds

    return {name: holds(name) for name in names}


def _identifies(found: Analysis, bounds: Guarantee | None) -> bool:
    """The invariant mask wins at both ends of the interval, with every error against it."""
    if bounds is None:
        return False
    epsilon, invariant = bounds.epsilon / 2, found.scores[found.invariant]
    return all(
        invariant.objective(weight) + (1 + weight) * epsilon
        < rival.objective(weight) - weight * epsilon
        for weight in bounds.interval(epsilon)
        for mask, rival in found.scores.items()
        if mask != found.invariant
    )


def _has_room(found: Analysis) -> bool:
    bounds = found.printed_guarantee
    return bounds is not None and bounds.admits(0.999 * bounds.printed_epsilon)


def _beaten(found: Analysis) -> bool:
    """Some mask is strictly better for all large λ, as in the paper's proof of Proposition 1."""
    return found.invariant not in found.regimes[-1].winners


def _drops_a_cause(found: Analysis) -> bool:
    return any(not set(found.invariant) <= set(mask) for mask in found.regimes[-1].winners)


def _flat_masks_win(found: Analysis) -> bool:
    invariant = found.scores[found.invariant]
    weight = 1.001 * found.scores[()].risk / invariant.penalty
    flat = [score for score in found.scores.values() if score.penalty == 0]
    return all(score.objective(weight) < invariant.objective(weight) for score in flat)


# Section 5.2 of the ZIN paper states these once, for the whole of section 5 and for Theorem 3.
_STANDING = _holding("Assumption 1", "Assumption 2", "Assumption 3", "Assumption 4") | {
    # Only then does the check of Assumption 3 prove that one δ serves every soft partition.
    "every value of Z occurs with every possible x": lambda found: found.overlap
}
_ENTROPY = _STANDING | {"cross-entropy loss": lambda found: found.loss == "cross-entropy"}
_CONDITIONS = _holding("Condition 1", "Condition 2")
_FIRST_FAILS = {"Condition 1 fails": lambda found: not found.checks["Condition 1"].holds}
_SECOND_FAILS = {"Condition 2 fails": lambda found: not found.checks["Condition 2"].holds}

STATEMENTS: Mapping[str, Statement] = {
    "unit-tests/theorem-4.1": Statement(
        {
            "one feature of each kind": lambda vote: vote.dim_inv == vote.dim_spu == 1,
            "w_spu = 0": lambda vote: vote.w_spu == 0,
            "0 < τ ≤ 1": lambda vote: 0 < vote.tau <= 1,
        },
        lambda v: mask_pass_probability(v.n_envs, v.tau) <= hoeffding_tail(v.n_envs, v.tau),
    ),
    "unit-tests/proposition-2/value": Statement(
        {
            "(d_inv, d_spu, n_env) = (5, 5, 3)": lambda v: (
                (v.dim_inv, v.dim_spu, v.n_envs) == (5, 5, 3)
            )
        },
        lambda vote: round(sign_consistency_probability(vote.n_envs, vote.dim_spu), 2) == 0.97,
    ),
    "zin/theorem-2/identification": Statement(
        _ENTROPY | _CONDITIONS, lambda found: _identifies(found, found.printed_guarantee)
    ),
    "zin/theorem-2/epsilon": Statement(_ENTROPY | _CONDITIONS, _has_room),
    "zin/proposition-1": Statement(_ENTROPY | _FIRST_FAILS, _beaten),
    "zin/proposition-1/exclusion": Statement(_ENTROPY | _FIRST_FAILS, _drops_a_cause),
    "zin/corollary-1": Statement(
        _ENTROPY
        | {"ρ(Z) can reveal Y": lambda a: math.isclose(a.scores[()].penalty, a.scores[()].risk)},
        _FIRST_FAILS["Condition 1 fails"],
    ),
    "zin/proposition-2": Statement(_ENTROPY | _SECOND_FAILS, _beaten),
    "zin/theorem-3/sufficiency": Statement(
        _STANDING | _CONDITIONS, lambda found: _identifies(found, found.printed_guarantee)
    ),
    "zin/theorem-3/condition-1": Statement(_STANDING | _FIRST_FAILS, _beaten),
    "zin/theorem-3/condition-2": Statement(_STANDING | _SECOND_FAILS, _beaten),
    # The book's own versions of Theorem 2 and Proposition 1.
    "beyond/weaker-hypotheses": Statement(
        _holding("Condition 1′", "Condition 2", "Assumption 3′", "Assumption 4′"),
        lambda found: _identifies(found, found.guarantee),
    ),
    "beyond/flat-rival": Statement(
        {
            "the invariant mask has a penalty": lambda a: a.scores[a.invariant].penalty > 0,
            "some mask has none": lambda a: any(s.penalty == 0 for s in a.scores.values()),
        },
        _flat_masks_win,
    ),
}
