"""The default ZIN's choice of columns, for any model."""

import warnings
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from invlab.engine import Task
from invlab.estimators.inputs import check_lengths, checked_weights, zin_settings
from invlab.methods.collapse import CollapseWarning
from invlab.methods.zin import find_shifts
from invlab.methods.zin.method import NO_ENVIRONMENTS
from invlab.tables.encoding import Encoder

# With task="auto", numbers are classes if there are no more distinct ones than this.
_CLASSES = 10


class ZINSelector(SelectorMixin, BaseEstimator):
    """Drop the columns whose link to the target changes with `z`, before any model.

    Args:
        penalty: λ, where 0 keeps every column. None keeps the default ZIN's own.
        n_environments: The most environments to infer. None keeps the default ZIN's own.
        task: `"classification"` or `"regression"`. `"auto"` takes y for classes if it is not
            numeric or has at most ten values.
        random_state: The seed.
    """

    __metadata_request__fit: ClassVar = {"z": True}

    def __init__(
        self,
        *,
        penalty: float | None = None,
        n_environments: int | None = None,
        task: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.penalty, self.n_environments = penalty, n_environments
        self.task, self.random_state = task, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any, z: Any = None, sample_weight: Any = None) -> Self:
        """Choose the columns.

        Args:
            X: The rows, (n, d). Missing values are allowed, and stay.
            y: The targets, (n,).
            z: A value or a row for each row of X: numbers, dates or categories, with gaps.
            sample_weight: How much each row counts, from 0.

        Returns:
            This selector, with `support_`, `shift_`, `certainty_` and `n_environments_`.
        """
        settings = zin_settings(self.penalty, self.n_environments)
        X, y = validate_data(
            self,
            X,
            y,
            dtype=[np.float64, np.float32],
            accept_sparse="csr",
            ensure_all_finite="allow-nan",
        )
        (y, task), dim = self._encode(y), X.shape[1]
        weight = None if sample_weight is None else checked_weights(sample_weight, len(y))
        self.support_, self.n_environments_ = np.ones(dim, bool), 1
        self.shift_, self.certainty_ = np.zeros((2, dim))
        if z is None:
            warnings.warn("No z was given, so every column is kept.", stacklevel=2)
            return self
        check_lengths(len(y), {"z": (encoded := Encoder.fit(z)(z))})

        # Whether a value is missing can be a shortcut too, so it is examined as another column.
        imputer = SimpleImputer(add_indicator=True, keep_empty_features=True)
        filled = imputer.set_output(transform="default").fit_transform(X)
        filled = filled.tocsr() if sparse.issparse(filled) else filled
        source = np.r_[:dim, imputer.indicator_.features_]
        seed = int(check_random_state(self.random_state).randint(2**31))
        found = find_shifts(filled, y, task, encoded, weight, project=False, seed=seed, **settings)
        self.support_[source[~found.kept]] = False
        np.maximum.at(self.shift_, source, found.strength)
        np.maximum.at(self.certainty_, source, found.certainty)
        if found.environments:
            self.n_environments_ = found.environments.shares(encoded[:1]).size
        elif self.penalty != 0:
            message = f"ZINSelector ended with one environment. {NO_ENVIRONMENTS}"
            warnings.warn(message, CollapseWarning, stacklevel=2)
        return self

    def _encode(self, y: np.ndarray) -> tuple[np.ndarray, Task]:
        if self.task not in ("auto", "classification", "regression"):
            raise ValueError(
                f"task is {self.task!r}. Choose from: auto, classification, regression."
            )
        labels, codes = np.unique(y, return_inverse=True)
        numeric = all(isinstance(label, Real) for label in labels[:_CLASSES])
        if self.task == "regression" or (
            self.task == "auto" and numeric and len(labels) > _CLASSES
        ):
            return y.astype(float), "regression"
        return codes, "multiclass"

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        return self.support_
