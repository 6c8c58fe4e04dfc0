"""The four estimators that predict: with auxiliary information, or with known environments."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted

from invlab.estimators.base import BaseClassifier, BasePredictor, BaseRegressor
from invlab.estimators.inputs import zin_settings
from invlab.methods import ZIN, GradientZIN, Method
from invlab.tables.encoding import Encoder, as_frame


def _erm(missing: str) -> Method:
    warnings.warn(f"{missing}, so there is one environment and the fit is ERM.", stacklevel=3)
    return ZIN(lam=0)


class _ZIN(BasePredictor):
    """Learns from auxiliary information.

    Args:
        method: `"zin"`, `"zin-gradient"`, or an instance of one with its own settings.
        penalty: λ, where 0 gives ERM. None keeps the method's own.
        n_environments: The most environments to infer. None keeps the method's own.
    """

    __metadata_request__fit: ClassVar = {"z": True}

    def __init__(
        self,
        method: str | Method = "zin",
        *,
        penalty: float | None = None,
        n_environments: int | None = None,
        hidden: tuple[int, ...] = (),
        steps: int | None = None,
        batch_size: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method, self.penalty, self.n_environments = method, penalty, n_environments
        self.hidden, self.steps, self.batch_size = hidden, steps, batch_size
        self.random_state = random_state

    def fit(self, X: Any, y: Any, z: Any = None, sample_weight: Any = None) -> Self:
        """Infer environments from `z`, and train.

        Args:
            X: The rows, (n, d).
            y: The targets, (n,).
            z: A value or a row for each row of X: numbers, dates or categories, with gaps.
            sample_weight: How much each row counts, from 0.

        Returns:
            This estimator, with `support_`, `shift_`, `certainty_`, `projected_` and
            `n_environments_`.
        """
        method = self._chosen()
        if not isinstance(method, ZIN | GradientZIN):
            raise ValueError(f"{method.name} does not infer environments. Choose a kind of ZIN.")
        settings = zin_settings(self.penalty, self.n_environments)
        self._encoder, self._used = None, np.array([0])
        if z is None:
            self._fit(
                X, y, sample_weight, ZIN(lam=0) if self.penalty == 0 else _erm("No z was given")
            )
        else:
            self._encoder = Encoder.fit(z)
            encoded = self._encoder(z)
            self._fit(X, y, sample_weight, replace(method, **settings), z=encoded)
            spaced = encoded[:: 1 + len(encoded) // 20_000]
            self._used = np.flatnonzero(self._shares(spaced).any(0))
        self.n_environments_ = len(self._used)
        return self

    def predict_environments(self, z: Any) -> np.ndarray:
        """Place rows in the inferred environments.

        Args:
            z: Values of the kind that `fit` was given.

        Returns:
            Each row's probability of each environment, (n, `n_environments_`).
        """
        check_is_fitted(self, "n_environments_")
        if self._encoder is None:
            raise ValueError("There are no inferred environments, because fit was given no z.")
        return self._shares(self._encoder(z))[:, self._used]

    def _shares(self, encoded: np.ndarray) -> np.ndarray:
        if self._adversary:
            predictor: Any = self._predictor
            return predictor.environments(torch.from_numpy(encoded))[0].T.double().numpy()
        return self._rho.shares(encoded) if self._rho else np.ones((len(encoded), 1))


class _Invariant(BasePredictor):
    """Learns from known environments.

    Args:
        method: The name of any method but `"oracle"`, or a `Method` with its own settings.
    """

    __metadata_request__fit: ClassVar = {"env": True}

    def __init__(
        self,
        method: str | Method = "zin",
        *,
        hidden: tuple[int, ...] = (),
        steps: int | None = None,
        batch_size: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method, self.hidden, self.steps = method, hidden, steps
        self.batch_size, self.random_state = batch_size, random_state

    def fit(self, X: Any, y: Any, env: Any = None, sample_weight: Any = None) -> Self:
        """Train on known environments.

        Args:
            X: The rows, (n, d).
            y: The targets, (n,).
            env: Each row's environment, with labels of any type.
            sample_weight: How much each row counts, from 0.

        Returns:
            This estimator, with `support_`, `shift_`, `certainty_` and `projected_`.
        """
        method = self._chosen()
        if env is None:
            return self._fit(X, y, sample_weight, _erm("No env was given"))
        frame = as_frame(env, "env")
        codes, names = frame.iloc[:, 0].factorize(sort=True)
        if frame.shape[1] > 1 or codes.min() < 0:
            raise ValueError("env needs exactly one label for each row, and none missing.")
        if len(names) > max(10, len(codes) / 2):
            raise ValueError("Most rows have an env of their own. Give it as z to ZIN instead.")
        if len(names) == 1:
            method = _erm("env has one value")
        z = pd.Categorical(codes)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Column .* of z has")
            encoded = Encoder.fit(z)(z)
        return self._fit(X, y, sample_weight, method, env=codes.astype(np.int64), z=encoded)


class ZINClassifier(BaseClassifier, _ZIN):
    """A classifier that stops relying on features whose link to the label changes with `z`."""


class ZINRegressor(BaseRegressor, _ZIN):
    """`ZINClassifier` for a numeric target."""


class InvariantClassifier(BaseClassifier, _Invariant):
    """A classifier trained on known environments, by any method."""


class InvariantRegressor(BaseRegressor, _Invariant):
    """`InvariantClassifier` for a numeric target."""
