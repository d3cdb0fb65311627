"""The learners that have names: the units in which each works, and the estimators among which it is tuned."""

from __future__ import annotations

from typing import Any

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.models.penalties import Ridge

DESCRIPTIONS = {
    "linear": "a linear or logistic regression with a tuned ridge penalty",
    "additive": "a sum of penalised splines, one for each column",
    "kernel": "a local linear fit of numbers on one or two columns, or else a tuned ridge fit with a Gaussian kernel",
    "tree": "one decision tree of tuned size",
    "forest": "a random forest of 100 trees",
    "boosting": "gradient-boosted trees, stopped early",
    "net": "a neural net, with tuned weight decay or stopped early",
}
_TREES = ("tree", "forest", "boosting")
_LEAST_DISTINCT, _MOST_CURVES, _MOST_LOCAL = 7, 15, 2
_STRENGTHS = np.logspace(-8, 5, 27)


class Units:
    """Takes the units and origins out of the columns and the response, and drops constant columns."""

    def __init__(self, name: str, x: Array, y: Array | None) -> None:
        self.varying = np.ptp(x, axis=0) > 1e-14 * np.abs(x).max(0)
        # Trees and nets amplify the last digits, which a change of units alters, so those are rounded away.
        self.rounded = name in (*_TREES, "net")
        self.x = _scale(x[:, self.varying], resistant=name in _TREES)
        self.y = None if y is None else _scale(y, resistant=False)

    def columns(self, x: Array) -> Array:
        """The columns as the estimator sees them."""
        return self._scaled(x[:, self.varying], *self.x)

    def response(self, y: Array) -> Array:
        """The response as the estimator sees it. Classes stay as they are."""
        return y if self.y is None else self._scaled(y, *self.y)

    def restored(self, values: Array) -> Array:
        """Predictions in the response's units."""
        return values if self.y is None else self.y[0] + self.y[1] * values

    def _scaled(self, values: Array, centre: Array, scale: Array) -> Array:
        z = (values - centre) / scale
        return z.clip(-1e30, 1e30).astype(np.float32).astype(float) if self.rounded else z


def _scale(values: Array, *, resistant: bool) -> tuple[Array, Array]:
    """A centre and a spread. Trees cannot split values closer than 1e-7, so no outlier may squeeze the rest."""
    centre = np.quantile(values, 0.5, axis=0, method="lower")
    gaps = np.abs(values - centre)
    if resistant:
        return centre, np.array([np.median(column[column > 0]) for column in gaps.T])
    top = nonzero(gaps.max(0))
    return centre, top * nonzero(((values - centre) / top).std(0))


def constant(classify: bool) -> Any:
    """The mean, or the classes' shares: all that can be learnt where nothing varies."""
    from sklearn.dummy import DummyClassifier, DummyRegressor

    return DummyClassifier() if classify else DummyRegressor()


def candidates(name: str, x: Array, y: Array, classify: bool) -> list[Any]:
    """The estimators among which a learner chooses, simplest first. ``x`` and ``y`` have no units."""
    recipes = {"linear": _linear, "additive": _additive, "kernel": _kernel, "tree": _tree, "forest": _forest}
    return (recipes | {"boosting": _boosting, "net": _net})[name](x, y, classify) if x.size else [constant(classify)]


def _linear(x: Array, y: Array, classify: bool) -> list[Any]:
    from sklearn.linear_model import LogisticRegression, RidgeCV

    if classify:
        return [LogisticRegression(C=c, max_iter=1000) for c in (0.003, 0.03, 0.3, 3, 30, 1000)]
    return [RidgeCV(_STRENGTHS, gcv_mode="svd")]


def _additive(x: Array, y: Array, classify: bool) -> list[Any]:
    """Our additive model tunes each curve, which is slow for many and has no finite optimum if classes separate."""
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import SplineTransformer

    from wilks.learning.adapters import AdditiveRegressor

    (n, p), bends = x.shape, np.flatnonzero(curved(x))
    if not len(bends):
        return _linear(x, y, classify)
    if not classify and len(bends) <= _MOST_CURVES and p <= min(n / 10, 200):
        return [AdditiveRegressor(k=None if len(bends) <= 3 or n < 20 * p else 10, penalty=Ridge())]
    splines = SplineTransformer(int(np.clip(np.sqrt(n / p), 4, 12)), knots="quantile", extrapolation="constant")
    columns = make_column_transformer(("passthrough", np.arange(p)), (splines, bends))
    return [make_pipeline(columns, last) for last in _linear(x, y, classify)]


def curved(x: Array) -> Array:
    """Which columns have enough distinct values to be worth a curve."""
    return np.array([len(np.unique(column)) >= _LEAST_DISTINCT for column in x.T])


def _kernel(x: Array, y: Array, classify: bool) -> list[Any]:
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import LogisticRegression, RidgeCV
    from sklearn.pipeline import make_pipeline

    from wilks.learning.adapters import LocalRegressor

    n, p = x.shape
    if not classify and p <= _MOST_LOCAL and n >= 20 * p and curved(x).all():
        return [LocalRegressor()]
    rank = int(np.clip(5 * np.sqrt(n), 100, 500))
    # The few columns in which a narrow kernel can work need a wider range of widths.
    steps = [(0.02, 3), (0.1, 10), (0.4, 10), (0.4, 300), (1.6, 10), *[(6.4, 10), (25, 10), (100, 10)] * (p <= 4)]
    if not classify:
        steps = list(dict(steps).items())
    return [
        make_pipeline(
            Nystroem(gamma=sharpness / p, n_components=rank),
            LogisticRegression(C=c, max_iter=1000) if classify else RidgeCV(_STRENGTHS, gcv_mode="svd"),
        )
        for sharpness, c in steps
    ]


def _tree(x: Array, y: Array, classify: bool) -> list[Any]:
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    kind, least = DecisionTreeClassifier if classify else DecisionTreeRegressor, int(np.clip(len(x) // 20, 1, 5))
    sizes = 2 ** np.arange(1, max(np.log2(len(x) / least), 2)).astype(int)
    return [kind(max_leaf_nodes=int(size), min_samples_leaf=least) for size in sizes]


def _forest(x: Array, y: Array, classify: bool) -> list[Any]:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    n, p = x.shape
    # With few columns to choose among the trees are alike, so their leaves must do the averaging. In a large sample
    # each tree takes a share of the rows, and has leaves as wide as they would have been.
    share = min(1.0, (5000 / n) ** 0.4)
    leaf = max(1, round(share * np.cbrt(n) * max(2 / p**1.3, 0.22 if classify else 0.33)))
    kind = RandomForestClassifier if classify else RandomForestRegressor
    shape = {"min_samples_leaf": leaf, "max_features": int(np.ceil(max(np.sqrt(p), 0 if classify else p / 3)))}
    return [kind(100, max_samples=round(share * n), n_jobs=-1 if n >= 2000 else None, **shape)]


def _can_stop(y: Array, classify: bool) -> bool:
    """Whether scikit-learn can set rows aside to stop on, for which it needs some of every class."""
    return len(y) >= 40 and (not classify or np.unique(y, return_counts=True)[1].min() >= 10)


def _boosting(x: Array, y: Array, classify: bool) -> list[Any]:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind, n = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor, len(x)
    shape = {"max_leaf_nodes": int(np.clip(n // 60, 4, 31)), "min_samples_leaf": int(np.clip(n // 25, 2, 20))}
    if _can_stop(y, classify):
        return [kind(max_iter=1000, early_stopping=True, validation_fraction=0.15, l2_regularization=1.0, **shape)]
    return [kind(max_iter=rounds, early_stopping=False, l2_regularization=1.0, **shape) for rounds in (10, 30, 90)]


def _net(x: Array, y: Array, classify: bool) -> list[Any]:
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    kind = MLPClassifier if classify else MLPRegressor
    if len(x) >= 4000 and _can_stop(y, classify):
        return [kind(hidden_layer_sizes=(64, 64), learning_rate_init=0.003, early_stopping=True)]
    shape = {"hidden_layer_sizes": (24,), "activation": "tanh", "solver": "lbfgs", "max_iter": 150}
    return [kind(alpha=decay, **shape) for decay in (5.0, 0.5, 0.02)]
