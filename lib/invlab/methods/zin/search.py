"""Φ: which columns to drop, or failing that which directions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.linalg import null_space

from invlab.engine import Task
from invlab.methods.zin.environments import Environments, infer_environments
from invlab.methods.zin.information import Columns, Evidence, Measure, Moments, block
from invlab.methods.zin.sample import LINKED, Sample

PENALTY, ENVIRONMENTS = 20.0, 8
# A shift counts for what it has beyond this many standard errors.
_ERRORS = 3
# A cause's doubt is about its gain, which is the most that its shift can count for. This factor
# is the margin for causes whose correlation hides some of their dependence.
_DOUBT = 6
# Using no column is always stable. The rest must explain this share of y's variance.
_KNOWN = 0.04
# A projection removes at most this many directions.
_DIRECTIONS = 3


@dataclass(frozen=True, eq=False)
class Shifts:
    """What ZIN found in d columns.

    Args:
        strength: (d,) How much each column's link to y changes between the environments, in nats a
            row.
        certainty: (d,) The same in standard errors. It is rarely above 3 for a link that does not
            change.
        kept: (d,) Which columns are still read.
        removed: (u, d) The directions that a projection removes from the standardised columns, if
            any.
        environments: The split of z, or None if z revealed nothing.
    """

    strength: np.ndarray
    certainty: np.ndarray
    kept: np.ndarray
    removed: np.ndarray
    environments: Environments | None = None

    @property
    def basis(self) -> np.ndarray:
        """(d, r) Φ, on the standardised columns."""
        return null_space(self.removed) if len(self.removed) else np.diag(self.kept)[:, self.kept]


def find_shifts(
    x: Any,
    y: np.ndarray,
    task: Task,
    z: np.ndarray,
    weight: np.ndarray | None = None,
    *,
    lam: float = PENALTY,
    k: int = ENVIRONMENTS,
    project: bool = True,
    seed: int = 0,
) -> Shifts:
    """Drop the group of columns with the highest `worth` for its size, while that is positive.

    Args:
        x: Finite numbers (n, d), which may be sparse.
        y: The targets, (n,).
        task: `"binary"`, `"multiclass"` or `"regression"`.
        z: Auxiliary information (n, m), in finite numbers.
        weight: How much each row counts, (n,).
        lam: λ, the weight of a shift.
        k: The most environments to infer.
        project: Whether directions compete with the dropped columns.
        seed: The search's seed.

    Returns:
        Each column's shift, and what is kept.
    """
    # A stream of its own: users often make their data with the same seed.
    rng = np.random.default_rng([seed, 2022])
    sample = Sample(x, y, task, z, np.ones(len(y)) if weight is None else weight, rng)
    dim = x.shape[1]
    found, kept, removed = np.zeros((2, dim)), np.ones(dim, bool), np.zeros((0, dim))
    rho = infer_environments(sample, k, rng) if sample.links.any() else None
    if rho is None:
        return Shifts(found[0], found[1], kept, removed)

    names = sample.columns
    columns = everything = Columns(Moments(sample, rho(sample.z), rng), np.arange(len(names)))
    while True:
        groups = _groups(columns)
        evidence = [columns.evidence(np.eye(len(columns.kept))[:, group]) for group in groups]
        values = [
            worth(each, _doubt(columns, group, each), lam) / len(group)
            for group, each in zip(groups, evidence, strict=True)
        ]
        best = int(np.argmax(values))
        if values[best] <= 0:
            break
        found[:, names[columns.kept[groups[best]]]] = _least(evidence[best].bounds)[:, None]
        columns = Columns(columns.moments, np.delete(columns.kept, groups[best]))
    for j, name in enumerate(names[columns.kept]):
        # A column that stays is not blamed for a drift in y's own level or scale.
        found[:, name] = _least([*evidence[j].bounds, *columns.slope_changes(j)])

    dropped = np.delete(everything.kept, columns.kept).tolist()
    if project and (part := _projection(everything, dropped, lam)) is not None:
        removed = np.zeros((part.shape[1], dim))
        removed[:, names] = part.T
        loading = (removed**2).sum(0)
        found = np.outer(_least(everything.evidence(part).bounds), loading / loading.max())
    else:
        kept[names[dropped]] = False
    return Shifts(found[0], found[1], kept, removed, rho)


def worth(evidence: Evidence, doubt: float, lam: float) -> float:
    """λ·(shift − doubt) − gain: what dropping a part of the columns saves, less what it costs.

    Args:
        evidence: The part's shift and gain.
        doubt: The evidence that it is no shortcut. That is measured on the other columns, so it
            weighs more the less they explain.
        lam: λ, the weight of a shift.

    Returns:
        The worth in nats a row, or −∞ if there is no clear shift or the rest explain too little.
    """
    shift = min(each.at_least(_ERRORS) for each in evidence.bounds)
    if evidence.known < _KNOWN or not shift:
        return -np.inf
    return lam * (shift - _DOUBT * doubt / evidence.known) - evidence.gain


def _doubt(columns: Columns, group: list[int], evidence: Evidence) -> float:
    """The evidence that a group is no shortcut. It can be cleared in either of two ways: by leaving
    no shift behind, or by depending on the other columns only through y."""
    # Never quite zero, since columns that explain little have little shift to show.
    doubt = max(evidence.left.at_least(2), evidence.left.error / 2)
    others = np.setdiff1d(
        np.flatnonzero(columns.moments.sample.links[columns.kept] > LINKED), group
    )
    # Independence given y is mutual: beside a shortcut, the real columns together look like one
    # too. So a group must be copies of one column, or clearly the smaller side.
    if _count(columns, group) < max(1.01, _count(columns, others) - 0.5):
        doubt = min(doubt, len(group) * columns.dependence(group))
    return doubt


def _projection(columns: Columns, dropped: list[int], lam: float) -> np.ndarray | None:
    """The fewest directions (m, u) that beat the `dropped` columns, unless those are effects."""
    to_beat = 0.0
    if dropped:
        mask = columns.evidence(np.eye(len(columns.kept))[:, dropped])
        if worth(mask, columns.dependence(dropped), lam) > 0:
            return None
        to_beat = max(0.0, worth(mask, _doubt(columns, dropped, mask), lam))
    directions = columns.directions()
    for count in range(1, min(len(directions), _DIRECTIONS + 1)):
        each = columns.evidence(directions[:, :count])
        # Directions fitted to these rows can cancel most of almost any shift. So sampling error
        # counts against them, and they must leave no shift that is plainly there.
        doubt = each.left.at_least(0) + each.left.error
        if not each.left.at_least(5) and worth(each, doubt, lam) > to_beat:
            return directions[:, :count]
    return None


def _count(columns: Columns, group: np.ndarray | list[int]) -> float:
    """How many independent columns these amount to, given y. Copies count once."""
    return float(len(group) ** 2 / max(1, (block(columns.correlation, group) ** 2).sum()))


def _groups(columns: Columns) -> list[list[int]]:
    """Each column, and then each cluster of columns that move together given y."""
    groups = [[j] for j in range(len(columns.kept))]
    if len(groups) > 1:
        distances = 1 - abs(columns.correlation[np.triu_indices(len(groups), 1)])
        for first, second, *_ in linkage(distances, "average"):
            groups.append(groups[int(first)] + groups[int(second)])
    return groups


def _least(bounds: list[Measure]) -> np.ndarray:
    """The strength and the certainty of a shift."""
    return np.min([(b.at_least(0), b.at_least(0) / (b.error + 1e-12)) for b in bounds], axis=0)
