"""Our regressions, smoothers and density as scikit-learn estimators. ``sample_weight`` is wilks's ``weights=``."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin, RegressorMixin
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from wilks import api
from wilks.core.arrays import Array
from wilks.data.splines import USUAL_SIZE
from wilks.errors import WilksError
from wilks.learning.named import curved
from wilks.smoothing.density import density
from wilks.smoothing.local.smooth import smooth


class _Regression(RegressorMixin, BaseEstimator):
    """What the regressors share. The columns go by the names x0, x1 and so on."""

    family: str

    def _checked(self, x: Any, y: Any, weights: Any) -> tuple[Array, Array, Array | None]:
        x, y = validate_data(self, x, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        return x, y, None if weights is None else _check_sample_weight(weights, x)

    def _new(self, x: Any) -> Array:
        check_is_fitted(self)
        return validate_data(self, x, dtype=float, reset=False)

    def _by_formula(self, terms: list[str], x: Array, y: Array, **options: Any) -> Any:
        found = api.fit(f"y ~ {' + '.join(terms)}", _table(x) | {"y": y}, **options)
        if not found.converged:
            raise WilksError(f"The fit has no finite optimum, so it cannot predict. {' '.join(found.notes[:1])}")
        return found

    def predict(self, X: Any) -> Array:
        """The mean response, or the fitted quantile."""
        table = _table(self._new(X))
        return np.array(self.result_.predict(table)["estimate"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags


def _table(x: Array) -> dict[str, Array]:
    return {f"x{j}": column for j, column in enumerate(x.T)}


def _family(name: str) -> str | None:
    """A quantile takes no family, not even the default by name."""
    return None if name == "gaussian" else name


class Regressor(_Regression):
    """A linear, generalised linear or quantile regression. The options are those of `wilks.fit`.

    After ``fit`` it has ``coef_``, ``intercept_`` and ``result_``, which is the fit with its intervals.

    Examples
    --------
    >>> print(Regressor().fit([[0], [1], [2], [3]], [1.0, 2.9, 5.1, 7.0]).coef_.round(2))
    [2.02]
    """

    def __init__(
        self, *, family: str = "gaussian", link: str | None = None, quantile: float | None = None, penalty: Any = None
    ) -> None:
        self.family, self.link, self.quantile, self.penalty = family, link, quantile, penalty

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit. A column that repeats others is dropped, with a warning, and its coefficient is 0."""
        x, y, weights = self._checked(X, y, sample_weight)
        options = {"family": _family(self.family), "link": self.link, "quantile": self.quantile}
        self.result_ = self._by_formula(["."], x, y, penalty=self.penalty, weights=weights, **options)
        params = self.result_.params.fillna(0.0)
        self.intercept_, self.coef_ = float(params["Intercept"]), np.array(params[list(_table(x))])
        return self


class AdditiveRegressor(_Regression):
    """An additive model: ``s(x, k)`` for each column with 7 distinct values or more, and a line for each other one.

    Without ``k``, a small sample gets at most one coefficient for two rows. ``penalty`` is for the lines. After
    ``fit``, ``result_`` is the fit, with its tests and plots.
    """

    def __init__(
        self, *, family: str = "gaussian", link: str | None = None, k: int | None = None, penalty: Any = None
    ) -> None:
        self.family, self.link, self.k, self.penalty = family, link, k, penalty

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit, and choose each curve's smoothness."""
        x, y, weights = self._checked(X, y, sample_weight)
        bends = curved(used := x if weights is None else x[weights > 0])
        room = len(used) // (2 * max(bends.sum(), 1))
        size = f", k={self.k}" if self.k is not None else f", k={max(room, 3)}" * int(room < USUAL_SIZE)
        terms = [f"s({name}{size})" if bent else name for name, bent in zip(_table(x), bends)]
        options = {"family": self.family, "link": self.link, "penalty": None if bends.all() else self.penalty}
        self.result_ = self._by_formula(terms, x, y, weights=weights, **options)
        return self


class LocalRegressor(_Regression):
    """A local polynomial fit, for a few columns. The options are those of `wilks.smooth`.

    After ``fit`` it has ``bandwidth_`` and ``result_``, which is the smooth with its bands.
    """

    def __init__(
        self,
        *,
        degree: int = 1,
        bandwidth: Any = None,
        kernel: str = "epanechnikov",
        family: str = "gaussian",
        quantile: float | None = None,
    ) -> None:
        self.degree, self.bandwidth, self.kernel = degree, bandwidth, kernel
        self.family, self.quantile = family, quantile

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit, and choose the bandwidth unless it was given."""
        x, y, weights = self._checked(X, y, sample_weight)
        options = self.get_params() | {"family": _family(self.family)}
        self.result_ = smooth(_table(x), y, weights=weights, **options)
        self.bandwidth_ = self.result_.bandwidth
        return self

    def predict(self, X: Any) -> Array:
        """The mean response, or the fitted quantile."""
        table = _table(self._new(X))
        return np.asarray(self.result_(table))


class KernelDensity(DensityMixin, BaseEstimator):
    """A kernel density estimate that chooses its bandwidth. The options are those of `wilks.density`.

    After ``fit`` it has ``bandwidth_`` and ``result_``, which is the density with its band.
    """

    def __init__(self, *, bandwidth: Any = None, bounds: Any = None, kernel: str = "gaussian") -> None:
        self.bandwidth, self.bounds, self.kernel = bandwidth, bounds, kernel

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit. ``y`` is ignored."""
        x = validate_data(self, X, dtype=float, ensure_min_samples=2)
        weights = None if sample_weight is None else _check_sample_weight(sample_weight, x)
        self.result_ = density(_table(x), weights=weights, **self.get_params())
        self.bandwidth_ = self.result_.bandwidth
        return self

    def score_samples(self, X: Any) -> Array:
        """The logarithm of the density. It is minus infinity outside the bounds, or the reach of a compact kernel."""
        check_is_fitted(self)
        return np.asarray(self.result_.logpdf(_table(validate_data(self, X, dtype=float, reset=False))))

    def score(self, X: Any, y: Any = None) -> float:
        """The log-likelihood of the rows."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """New rows, as (n_samples, columns). As everywhere in wilks, the same call gives the same rows."""
        check_is_fitted(self)
        seed = random_state.randint(2**31) if isinstance(random_state, np.random.RandomState) else random_state
        return self.result_.sample(n_samples, seed=seed).reshape(n_samples, self.n_features_in_)
