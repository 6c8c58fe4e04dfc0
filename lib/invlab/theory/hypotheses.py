"""The assumptions and conditions of the ZIN paper's Theorem 2, and the bounds that follow."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from invlab.theory.finite import FiniteModel

Mask = tuple[str, ...]

# Singular values below this are rounding. The matrices hold probabilities.
_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Check:
    """Whether a hypothesis holds, its best constant, and the case that sets the constant."""

    holds: bool
    symbol: str
    constant: float
    witness: str


@dataclass(frozen=True)
class Guarantee:
    """Theorem 2's bounds.

    Args:
        label_risk: H(Y).
        c: The constant C of Condition 2.
        delta: The constant δ of Assumption 3.
        gamma: The constant γ of Assumption 4.
    """

    label_risk: float
    c: float
    delta: float
    gamma: float

    @property
    def printed_epsilon(self) -> float:
        """The bound on ε in the paper, under which `interval` can still be empty."""
        floor = self.c * self.delta
        return floor * self.gamma / (4 * self.gamma + 2 * floor * self.label_risk)

    @property
    def epsilon(self) -> float:
        """The largest ε for which `interval` is not empty."""
        floor = self.c * self.delta
        return floor * self.gamma / (4 * self.gamma + 2 * floor + 4 * self.label_risk)

    def interval(self, epsilon: float) -> tuple[float, float]:
        """The theorem's range of λ.

        Args:
            epsilon: ε, how far the predictors may be from the best.

        Returns:
            Its lower and upper end.
        """
        floor = self.c * self.delta
        if not 0 <= epsilon < floor / 4:
            raise ValueError(f"epsilon must be in [0, δC/4 = {floor / 4:.6g}), not {epsilon}.")
        upper = self.gamma / (4 * epsilon) - 0.5 if epsilon else np.inf
        return (self.label_risk + 2 * epsilon) / (floor - 4 * epsilon), upper

    def admits(self, epsilon: float) -> bool:
        """Test `interval`.

        Args:
            epsilon: ε, how far the predictors may be from the best.

        Returns:
            Whether the interval contains a λ.
        """
        lower, upper = self.interval(epsilon)
        return lower <= upper


def mask_name(mask: Mask) -> str:
    """Name a mask.

    Args:
        mask: The names of its features.

    Returns:
        The mask as tables print it, such as `{x1, x2}`.
    """
    return "{" + ", ".join(mask) + "}" if mask else "none"


def check_hypotheses(
    model: FiniteModel,
    risks: Mapping[Mask, float],
    gains: Mapping[Mask, np.ndarray],
    tolerance: float,
    loss: str,
) -> dict[str, Check]:
    """Check each hypothesis from every mask's risk and its gain under every hard partition.

    Assumptions 2 and 3 speak of every partition, so they are decided for the soft ones too; their
    constants are those of the hard ones. Assumption 4 is read as the paper explains it: a new
    feature lowers the risk of any set by γ. A prime marks a weaker form that is enough.
    """
    penalty = {mask: gain.max() for mask, gain in gains.items()}
    masks = [mask for mask in risks if mask]
    nested = [(a, b) for a in masks for b in masks if set(a) < set(b)]
    steps = [(a, b) for a in risks for b in masks if set(a) < set(b) and len(b) == len(a) + 1]

    pairs = list(itertools.combinations(masks, 2))
    drift = {mask: _drift(model, mask, loss) for mask in masks}

    def union(a: Mask, b: Mask) -> Mask:
        return tuple(name for name in model.features if name in a + b)

    def softly(check: Check, cases: Sequence[tuple[Mask, ...]]) -> Check:
        """`check`, unless some ρ gains on the last mask of a case, and on none of its others."""
        rows = np.array([[drift[mask] for mask in case] for case in cases])
        without, whole = (
            np.linalg.matrix_rank(part.reshape(len(cases), -1, rows.shape[-1]), _RANK_TOLERANCE)
            for part in (rows[:, :-1], rows)
        )
        if not check.holds or (whole == without).all():
            return check
        *stable, unstable = map(mask_name, cases[int(np.argmax(whole > without))])
        witness = f"a soft partition gains on {unstable}, but not on {' or '.join(stable)}"
        return Check(False, check.symbol, 0, witness)

    def joint_gain(a: Mask, b: Mask) -> tuple[float, str]:
        gain = gains[union(a, b)][(gains[a] == 0) & (gains[b] == 0)].max()
        return gain, f"{mask_name(a)} with {mask_name(b)}"

    def kept(before: np.ndarray, after: np.ndarray) -> float:
        return np.min(after[before > 0] / before[before > 0], initial=1)

    def drop(a: Mask, b: Mask) -> tuple[float, str]:
        return risks[a] - risks[b] if risks[a] - risks[b] > tolerance else 0, _arrow(a, b)

    def penalties(chosen: Iterable[Mask]) -> list[tuple[float, str]]:
        return [(penalty[mask], mask_name(mask)) for mask in chosen]

    exposed = [(a, b) for a, b in nested if len(a) == 1 and a[0] in model.spurious]
    return {
        "Assumption 1": Check(True, "ε", 0, "every predictor is allowed"),
        "Assumption 2": softly(
            _zero(joint_gain(a, b) for a, b in pairs), [(a, b, union(a, b)) for a, b in pairs]
        ),
        "Assumption 3": softly(
            _positive("δ", ((kept(gains[a], gains[b]), _arrow(a, b)) for a, b in nested)),
            [(b, a) for a, b in nested],
        ),
        "Assumption 4": _positive("γ", (drop(a, b) for a, b in steps)),
        "Condition 1": _zero(penalties((name,) for name in model.invariant)),
        "Condition 2": _positive("C", penalties((name,) for name in model.spurious)),
        "Assumption 3′": _positive(
            "δ", ((kept(penalty[a], penalty[b]), _arrow(a, b)) for a, b in exposed)
        ),
        "Assumption 4′": _positive("γ", (drop(a, b) for a, b in steps if b == model.invariant)),
        "Condition 1′": _zero(penalties([model.invariant])),
    }


def _drift(model: FiniteModel, mask: Mask, loss: str) -> np.ndarray:
    """A square matrix whose null space is the weights on z that gain nothing on `mask`.

    Weights gain nothing exactly when the pooled predictor is still the best under them, that is,
    when its weighted residuals vanish at every x. Those are linear in the weights.
    """
    joint = model.marginal("z", *mask, "y").astype(float)
    residuals = joint - joint.sum(-1, keepdims=True) * model.conditional("y", mask).astype(float)
    if loss == "squared":
        labels = np.array(model.values["y"], dtype=float)
        residuals = residuals @ ((labels - labels.min()) / (np.ptp(labels) or 1))
    n_z = len(joint)
    # The zeros keep the result square when there are few values of x.
    return np.linalg.qr(np.vstack([residuals.reshape(n_z, -1).T, np.zeros((n_z, n_z))])).R


def _positive(symbol: str, cases: Iterable[tuple[float, str]]) -> Check:
    constant, witness = min(cases)
    return Check(bool(constant > 0), symbol, float(constant), witness)


def _zero(cases: Iterable[tuple[float, str]]) -> Check:
    constant, witness = max(cases)
    return Check(bool(constant == 0), "gain", float(constant), witness if constant else "")


def _arrow(smaller: Mask, larger: Mask) -> str:
    return f"{mask_name(smaller)} → {mask_name(larger)}"
