"""Which columns ZIN finds unstable, and what a model gains or loses without them."""

import warnings
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler

from invlab.diagnosis import leaks
from invlab.diagnosis.changes import Change, locate
from invlab.diagnosis.preparation import Part, Prepared
from invlab.estimators import ZINClassifier, ZINRegressor, ZINSelector
from invlab.methods import CollapseWarning

# A column that ZIN keeps is named if its shift is this strong, in nats a row, and this
# many standard errors from none. Large tables make trivial shifts certain.
STRONG, LIKELY, SURE = 0.01, 5, 10
SHUFFLES = 199

ZIN = ZINClassifier | ZINRegressor


@dataclass(frozen=True, eq=False)
class Finding:
    """An unstable column. `change` is about its `feature` and, with classes, the class `label`."""

    name: str
    certainty: float
    effect: bool  # ZIN keeps it, as a likely cause. Its link is then taken with the others fixed.
    feature: str
    label: str
    change: Change | None


@dataclass(frozen=True)
class Heterogeneity:
    """How often a shuffled z gives a shift as strong as the strongest along z."""

    p_value: float


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """The fitted `zin`, its `findings` with the strongest first, and the check for a `leak`."""

    data: Prepared
    zin: ZIN
    shifts: pd.Series  # by column: the share of error variance that knowing the environment removes
    findings: list[Finding]
    leak: leaks.Leak

    def dropped(self) -> list[str]:
        """The columns that ZIN gave up."""
        return list(dict.fromkeys(self.data.owners[_dropped(self.zin)]))

    @cached_property
    def heterogeneity(self) -> Heterogeneity:
        train, rng = self.data.train, np.random.default_rng(self.zin.random_state)
        selector, x = ZINSelector(task=self.data.task), train.x
        shuffled = (train.z.iloc[rng.permutation(len(x))] for _ in range(SHUFFLES))
        with _no_shift_is_a_finding():
            chance = [selector.fit(x, train.y, z=z).shift_.max() for z in shuffled]
        return Heterogeneity(float(1 + np.sum(chance >= self.zin.shift_.max())) / (1 + SHUFFLES))

    def error(self, guess: np.ndarray, y: np.ndarray) -> float:
        """The root mean squared error, or the share of rows misclassified."""
        wrong = (guess - y) ** 2 if self.data.task == "regression" else guess != y
        return float(wrong.mean() ** (0.5 if self.data.task == "regression" else 1))

    def errors(self, without: Collection[str], train: Part, *tests: Part) -> list[float]:
        """The errors of an ordinary fit to `train` that does not see some columns."""
        seen = np.array([name not in without for name in self.data.owners])
        model = clone(self.zin).set_params(penalty=0).fit(train.x * seen, train.y)
        return [self.error(model.predict(test.x * seen), test.y) for test in tests]


def diagnose(data: Prepared, *, hidden: int = 0, seed: int = 0) -> Diagnosis:
    """Fit ZIN, which is linear or has one layer of `hidden` units, and date what it finds."""
    kind = ZINRegressor if data.task == "regression" else ZINClassifier
    zin = kind(hidden=(hidden,) if hidden else (), random_state=seed)
    with _no_shift_is_a_finding():
        zin.fit(data.train.x, data.train.y, z=data.train.z)
    unstable, leak = _unstable(zin), leaks.leak(data, seed)
    if data.task == "regression" and leak.alone > 0.01 and unstable.any():
        # A column is not to blame for failing to follow the target's own trend or season.
        level = ZINSelector(task="regression", random_state=seed)
        with _no_shift_is_a_finding():
            level.fit(data.train.x, data.train.y - leak.trend, z=data.train.z)
        unstable &= _unstable(level)
    shifts = pd.Series(1 - np.exp(-2 * zin.shift_)).groupby(data.owners, sort=False).max()
    names = shifts[pd.unique(data.owners[unstable])].sort_values(ascending=False).index
    return Diagnosis(data, zin, shifts, [_finding(data, zin, n, unstable) for n in names], leak)


def _no_shift_is_a_finding() -> AbstractContextManager[None]:
    """The report gives it in its own words, so it needs no warning."""
    return warnings.catch_warnings(action="ignore", category=CollapseWarning)


def _dropped(zin: ZIN | ZINSelector) -> np.ndarray:
    return ~zin.support_ & (zin.shift_ > 0)


def _unstable(zin: ZIN | ZINSelector) -> np.ndarray:
    return _dropped(zin) | ((zin.shift_ >= STRONG) & (zin.certainty_ > LIKELY))


def _finding(data: Prepared, zin: ZIN, name: str, unstable: np.ndarray) -> Finding:
    own, x, y = data.owners == name, data.rows.x, data.rows.y
    targets = {"": y}
    if data.task != "regression":  # A few classes are enough to date a change.
        common = sorted(pd.Series(y).value_counts().index[:5])
        targets = {label: 1.0 * (y == label) for label in common[len(common) == 2 :]}
    places = np.flatnonzero(own & unstable)
    pairs = np.column_stack([x[:, places], *targets.values()])
    effect = not (_dropped(zin)[own].any() or zin.projected_)
    if effect:
        others = StandardScaler().fit_transform(x * ~own)
        pairs += pairs.mean(0) - LinearRegression().fit(others, pairs).predict(others)
    features = [feature for column in data.features for feature in column.features]
    tried = [
        (features[j], label, locate(value, target, data.rows.z, effect))
        for j, value in zip(places, pairs.T, strict=False)
        for label, target in zip(targets, pairs.T[len(places) :], strict=True)
    ]
    best = max(tried, key=lambda each: each[2].gain if each[2] else 0)
    return Finding(name, zin.certainty_[places].max(), effect, *best)
