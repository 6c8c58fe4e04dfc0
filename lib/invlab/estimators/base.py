"""What the predicting estimators share: standardising, fitting one model, and scoring."""

import warnings
from collections.abc import Iterator
from dataclasses import fields, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from invlab.engine import MLP, Dataset, Linear, Predictor, Task
from invlab.engine.data import as_tensor
from invlab.engine.isolation import isolated
from invlab.estimators.exact import solve
from invlab.estimators.inputs import check_lengths, checked_weights
from invlab.methods import ERM, METHODS, ZIN, CollapseWarning, GradientZIN, Method, Oracle, PlainERM
from invlab.methods.untuned import environments_differ, tempered
from invlab.methods.zin.method import NO_ENVIRONMENTS

_FULL_BATCH = 20_000
# Cells handled at once, so that a large or sparse table is never copied in double precision.
_BLOCK = 2**22
_CELLS = 500_000_000
_NUMBERS = {"dtype": [np.float64, np.float32], "accept_sparse": "csr"}


class BasePredictor(BaseEstimator):
    """Standardises the rows, fits one model on the engine, and scores new rows.

    Args:
        hidden: The widths of an MLP's layers; empty for a linear model.
        steps: Training steps. None keeps the method's own.
        batch_size: Rows in each step. None takes all up to 20,000, and 8,192 of more.
        random_state: The seed.
    """

    method: str | Method
    hidden: tuple[int, ...]
    steps: int | None
    batch_size: int | None
    random_state: Any

    def _encode(self, y: np.ndarray, weight: np.ndarray | None) -> tuple[np.ndarray, Task]:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn.

        Args:
            **params: The new values. `method__beta` and the like set the method's own settings.

        Returns:
            This estimator.
        """
        own = {k.removeprefix("method__"): params.pop(k) for k in [*params] if "method__" in k}
        super().set_params(**params)
        if own:
            method = self._chosen()
            if unknown := own.keys() - (known := [field.name for field in fields(method)]):
                raise ValueError(f"{method.name} has no {unknown.pop()!r}. Choose from: {known}.")
            self.method = replace(method, **own)
        return self

    @isolated()
    def to_module(self) -> torch.nn.Module:
        """Convert the model. To keep it across versions of invlab, save the module's
        `state_dict()`.

        Returns:
            An ordinary module from rows of X, in its precision, to the scores (n, C).
        """
        check_is_fitted(self, "support_")
        return self._on_raw_features().to_module().to(self._dtype)

    def _chosen(self) -> Method:
        if self.method == "oracle" or isinstance(self.method, Oracle):
            raise ValueError("The oracle needs to be told the spurious features. Drop them from X.")
        if isinstance(self.method, Method):
            return self.method
        if not isinstance(self.method, str) or self.method not in METHODS:
            raise ValueError(f"method is {self.method!r}. Give a Method, or: {', '.join(METHODS)}.")
        return METHODS[self.method]()

    def _fit(self, X: Any, y: Any, weight: Any, method: Method, **given: np.ndarray) -> Self:
        """`given` holds the rows' encoded `z` and `env`, if there are any."""
        hidden = (self.hidden,) if isinstance(self.hidden, Integral) else tuple(self.hidden)
        for width in hidden:
            check_scalar(width, "hidden", Integral, min_val=1)
        for name in ("steps", "batch_size"):
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=1)
        if any(np.size(getattr(method, name)) > 1 for name in method.hyperparameters()):
            raise ValueError("Give each hyperparameter one value, and search with GridSearchCV.")
        data, model = self._dataset(X, y, weight, given), MLP(hidden) if hidden else Linear()
        method.check(data, model)
        seed = int(check_random_state(self.random_state).randint(2**31))
        batch_size = self.batch_size or (8192 if len(data.x) > _FULL_BATCH else None)

        # Every method reports the shifts that the default ZIN would find.
        zin = method if isinstance(method, ZIN) and method.needs_z else ZIN()
        found = None if data.z is None else zin.search(data, _value(zin, "lam"), seed)

        def fit(method: Method, steps: int | None = None) -> Predictor:
            if isinstance(method, ZIN) and "decay" in method.left_open():
                # A fixed prior on the weights: for a linear classifier, scikit-learn's default.
                rows = len(data.x) if data.weight is None else float(data.weight.sum())
                method = replace(method, decay=(10 if hidden else 1) / rows)
            descends = hidden or steps or self.batch_size or "lr" not in method.left_open()
            if type(method) is ZIN and not descends:
                if method.needs_z and not rho:
                    message = f"zin ended with one environment. {NO_ENVIRONMENTS}"
                    warnings.warn(message, CollapseWarning, stacklevel=4)
                return solve(data, found if method.needs_z else None, _value(method, "decay"))
            return method.fit(data, steps=steps, model=model, seed=seed, batch_size=batch_size)

        rho, grouped = found.environments if found else None, data
        if rho and data.env is None:
            grouped = replace(data, env=torch.from_numpy(rho(np.asarray(data.z))))
        ours = method.__module__.startswith("invlab.")
        guarded = ours and not isinstance(method, ERM | PlainERM | ZIN)
        if guarded:
            self._predictor = erm = fit(ZIN(lam=0))
            erm = replace(erm, weights=erm.weights.float())
        penalised = not guarded or (grouped.n_envs > 1 and environments_differ(grouped, erm))
        if penalised:
            self._predictor = fit(tempered(method), self.steps)
        if self._predictor.failed.any():
            raise ValueError(f"{method.name} diverged. Lower its learning rate or its penalty.")
        width = (*hidden, self._predictor.outputs)[0]
        first_layer = self._predictor.weights[: width * data.dim].view(width, -1)
        self.support_ = first_layer.any(0).numpy() & np.isfinite(self._scaler.scale_)
        self.shift_ = found.strength if found else np.zeros(data.dim)
        self.certainty_ = found.certainty if found else np.zeros(data.dim)
        self.projected_ = bool(method is zin and found and len(found.removed))
        self._rho = rho if method is zin else None
        self._adversary = penalised and isinstance(method, GradientZIN)
        return self

    def _dataset(self, X: Any, y: Any, weight: Any, given: dict[str, np.ndarray]) -> Dataset:
        """The rows that count, with features and target standardised."""
        X, y = validate_data(self, X, y, **_NUMBERS)
        self._dtype = torch.float32 if X.dtype == np.float32 else torch.float64
        if sparse.issparse(X) and X.shape[0] * X.shape[1] > _CELLS:
            raise ValueError(
                f"X would have over {_CELLS:,} cells as a dense table. Use fewer columns, or "
                "ZINSelector with a model for sparse data."
            )
        if weight is not None:
            given = {**given, "weight": (weight := checked_weights(weight, len(y)))}
        check_lengths(len(y), given)
        if weight is not None and not (kept := weight > 0).all():
            X, y, given = X[kept], y[kept], {name: values[kept] for name, values in given.items()}
            weight = given["weight"]
        if "env" in given:
            given["env"] = np.unique(given["env"], return_inverse=True)[1]
        self._scaler, extremes = StandardScaler(), []
        for rows, block in _blocks(X):
            self._scaler.partial_fit(block, sample_weight=None if weight is None else weight[rows])
            extremes += [block.min(0), block.max(0)]
        # A feature that never varied has no effect on later predictions.
        self._scaler.scale_[_constant(np.array(extremes))] = np.inf
        x = np.empty(X.shape, np.float32)
        for rows, block in _blocks(X):
            x[rows] = self._standardised(block)
        target, task = self._encode(y, weight)
        extra: dict[str, Any] = given
        return Dataset(torch.from_numpy(x), as_tensor(target, "y"), task, **extra)

    def _standardised(self, X: np.ndarray) -> np.ndarray:
        return (X - self._scaler.mean_) / self._scaler.scale_

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "support_")
        X = validate_data(self, X, reset=False, **_NUMBERS)
        # In double precision, so that a row's score does not depend on the rows beside it.
        fit = replace(self._predictor, weights=self._predictor.weights.double())
        blocks = (torch.from_numpy(self._standardised(block)) for _, block in _blocks(X))
        return np.vstack([fit.scores(block)[0].T for block in blocks])

    def _on_raw_features(self) -> Predictor:
        """The fit with the standardisation folded in, in double precision."""
        fit = replace(self._predictor, weights=self._predictor.weights.double())
        return fit.after(*map(torch.from_numpy, (1 / self._scaler.scale_, self._scaler.mean_)))

    def _linear(self) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients (C, d) and intercepts (C,) of the scores, in the units of X."""
        check_is_fitted(self, "support_")
        if not isinstance(self._predictor.model, Linear):
            raise AttributeError("Only a linear model has coefficients: set hidden=().")
        layer = self._on_raw_features().to_module().state_dict()
        return layer["weight"].numpy(), layer["bias"].numpy()


def _value(method: Method, name: str) -> float:
    given = getattr(method, name)
    return float(np.ravel(method.hyperparameters()[name]["default"] if given is None else given)[0])


def _blocks(X: Any) -> Iterator[tuple[slice, np.ndarray]]:
    size = max(1, _BLOCK // X.shape[1])
    for start in range(0, X.shape[0], size):
        block = X[start : start + size]
        yield slice(start, start + size), block.toarray() if sparse.issparse(block) else block


def _constant(values: np.ndarray) -> np.ndarray:
    """Which columns vary by no more than rounding does, as between 0.3 and 0.1 + 0.2."""
    rounding = 3e-7 if values.dtype == np.float32 else 1e-13
    return np.ptp(values, axis=0) <= rounding * np.abs(values).max(0)


class BaseClassifier(ClassifierMixin, BasePredictor):
    def _encode(self, y: np.ndarray, weight: np.ndarray | None) -> tuple[np.ndarray, Task]:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and a classifier needs at least two.")
        return codes, "binary" if len(self.classes_) == 2 else "multiclass"

    def decision_function(self, X: Any) -> np.ndarray:
        """Score the rows.

        Args:
            X: The rows, (n, d).

        Returns:
            The log-odds of the second class (n,), or with more classes a score for each, (n, C).
        """
        scores = self._scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate the classes' probabilities.

        Args:
            X: The rows, (n, d).

        Returns:
            (n, C), in the order of `classes_`.
        """
        scores = self._scores(X)
        return softmax(np.pad(scores, ((0, 0), (int(len(self.classes_) == 2), 0))), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Classify the rows.

        Args:
            X: The rows, (n, d).

        Returns:
            Each row's likeliest label, (n,).
        """
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    @property
    def coef_(self) -> np.ndarray:
        """A linear model's coefficients (C, d), or (1, d) for two classes, in the units of X."""
        return self._linear()[0]

    @property
    def intercept_(self) -> np.ndarray:
        """Its intercepts, one for each row of `coef_`."""
        return self._linear()[1]


class BaseRegressor(RegressorMixin, BasePredictor):
    def _encode(self, y: np.ndarray, weight: np.ndarray | None) -> tuple[np.ndarray, Task]:
        constant, y = _constant(y if y.dtype == np.float32 else y.astype(float)), y.astype(float)
        self._centre = np.average(y, weights=weight)
        variance = np.average((y - self._centre) ** 2, weights=weight)
        self._spread = 0.0 if constant else variance**0.5
        return (y - self._centre) / (self._spread or np.inf), "regression"

    def _on_raw_features(self) -> Predictor:
        fit = super()._on_raw_features()
        assert isinstance(fit.model, MLP)
        fit.weights[-1 - (self.n_features_in_, *fit.model.hidden)[-1] :] *= self._spread
        fit.weights[-1] += self._centre
        return fit

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target.

        Args:
            X: The rows, (n, d).

        Returns:
            (n,), in the units of y.
        """
        return self._scores(X)[:, 0] * self._spread + self._centre

    @property
    def coef_(self) -> np.ndarray:
        """A linear model's coefficients (d,), in the units of X and y."""
        return self._linear()[0][0]

    @property
    def intercept_(self) -> float:
        """Its intercept."""
        return self._linear()[1][0]
