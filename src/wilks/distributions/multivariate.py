"""The normal distribution in several dimensions."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.distributions.base import Distribution, Window
from wilks.distributions.parameter import Formula, Parameter
from wilks.distributions.sample import Sample
from wilks.distributions.slots import POSITIVE, REAL
from wilks.distributions.stable import HALF_LOG_TWO_PI, Tails
from wilks.errors import WilksError

MOST_DIMENSIONS = 30


class MultivariateNormal(Distribution):
    """Rows of several numbers that are jointly normal. The data are a table, or an array with a row for each.

    The parameters are ``mean[a]`` and ``cov[a,b]``, named after the columns or numbered from 0. ``mean`` and ``cov``
    each take an array, in which None marks a free entry. ``cov=Parameter("cov")`` shares one covariance among the
    components of a `Mixture`, and ``cov="diagonal"`` fixes the covariances between columns at zero.
    """

    multivariate, closed_form = True, True

    def __init__(self, mean: Any = None, cov: Any = None) -> None:
        self.own, self.given, self.columns = {}, (mean, cov), list[str]()
        if sizes := [len(v) for v in self.given if not (v is None or isinstance(v, Formula | str)) and np.ndim(v)]:
            vars(self).update(vars(self.for_columns([str(k) for k in range(sizes[0])])))

    def for_columns(self, columns: Sequence[str]) -> Distribution:
        if len(columns) > MOST_DIMENSIONS or (self.columns and len(self.columns) != len(columns)):
            limit = f"has {len(self.columns)}" if self.columns else f"takes up to {MOST_DIMENSIONS}"
            raise WilksError(f"This MultivariateNormal {limit} dimensions, not {len(columns)}. Choose the columns.")
        d, (first, second) = len(columns), np.triu_indices(len(columns))
        pairs = zip(first.tolist(), second.tolist())
        layout = {f"mean[{name}]": REAL for name in columns}
        layout |= {f"cov[{columns[i]},{columns[j]}]": POSITIVE if i == j else REAL for i, j in pairs}
        if self.own:
            return self.changed(own=dict(zip(layout, self.own.values())), columns=list(columns))
        mean, cov = self.given
        cov = np.where(np.eye(d), None, 0.0) if isinstance(cov, str) and cov == "diagonal" else cov  # type: ignore[call-overload]
        mean, cov = _entries(mean, (d,), "mean"), _entries(cov, (d, d), "cov")
        values = [*mean, *cov[first, second]]
        for k, name in enumerate(layout):
            if isinstance(whole := self.given[k >= d], Parameter):
                values[k] = copy.copy(whole)
                values[k].name = whole.name and whole.name + name[name.index("[") :]
        if all(isinstance(value, int | float | np.number) for value in cov.flat):
            numbers = cov.astype(float)
            if not (np.allclose(numbers, numbers.T, 1e-10, 0) and np.isfinite(cholesky(numbers)).all()):
                raise WilksError("MultivariateNormal's cov must be symmetric and positive definite.")
        own = {name: slot.holding(v, f"MultivariateNormal's {name}") for (name, slot), v in zip(layout.items(), values)}
        return self.changed(own=own, columns=list(columns))

    def _arguments(self) -> list[str]:
        values = [slot.value for slot in self.own.values()]
        if not (values and all(isinstance(value, float) for value in values)):
            return []
        mean, cov = (np.vectorize(lambda v: float(f"{v:.6g}"))(part).tolist() for part in self.unpacked(*values))
        return [f"mean={mean}", f"cov={cov}"]

    @property
    def mean(self) -> Array:
        """The vector of means."""
        return self.unpacked(*self._values("mean"))[0]

    @property
    def cov(self) -> Array:
        """The covariance matrix."""
        return self.unpacked(*self._values("cov"))[1]

    def unpacked(self, *v: Any) -> tuple[Array, Array]:
        """The means and covariances. A last axis of length one in the values becomes theirs."""
        d, (first, second) = len(self.columns), np.triu_indices(len(self.columns))
        flat = np.concatenate(v, -1) if np.ndim(v[0]) else np.array(v, float)
        cov = np.empty((*flat.shape[:-1], d, d))
        cov[..., first, second] = cov[..., second, first] = flat[..., d:]
        return flat[..., :d], cov

    def possible(self, x: Array, *v: Any) -> Array:
        if x.shape[-1:] != (len(self.columns),):
            raise WilksError(f"Each point needs {len(self.columns)} coordinates, but the shape is {x.shape}.")
        return np.asarray(np.isfinite(x).all(-1))

    def log_density(self, x: Any, *v: Any) -> Any:
        mean, cov = self.unpacked(*v)
        root = cholesky(cov)
        z = (np.atleast_2d(x) - mean[..., None, :]) @ np.linalg.inv(root).mT
        found = -0.5 * np.vecdot(z, z) - (np.log(root.diagonal(0, -2, -1)) + HALF_LOG_TWO_PI).sum(-1, keepdims=True)
        return found if x.ndim > 1 else found[..., 0]

    def tails(self, x: Any, *v: Any) -> Tails:
        from scipy.stats import multivariate_normal

        self.possible(x)
        p = multivariate_normal(*self.unpacked(*v), seed=0).cdf(x)
        return np.log(p), np.log1p(-p)

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        d, weights = len(self.columns), sample.weights
        mean = np.where([v is None for v in known[:d]], weights @ sample.x, [v or 0.0 for v in known[:d]])
        offsets = sample.x - mean[:, None]
        cov = (offsets.mT * weights[:, None]) @ offsets
        # No direction is left narrower than the rounding of the data.
        size = np.maximum(sample.gap / np.sqrt(12), 1e-6 * np.sqrt(cov.diagonal(0, 1, 2)))[..., None]
        spreads, axes = np.linalg.eigh(np.nan_to_num(cov / size / size.mT))
        cov += (axes * np.maximum(1 - spreads, 0)[:, None]) @ axes.mT * size * size.mT
        return list(np.hstack([mean, cov[:, *np.triu_indices(d)]]).T[..., None])

    def draw(self, rng: np.random.Generator, n: int, *v: Any) -> Array:
        mean, cov = self.unpacked(*v)
        return mean + rng.normal(size=(n, len(mean))) @ cholesky(cov).T

    def within(self, window: Window) -> Distribution:
        raise WilksError("A window is for distributions of one dimension.")


def _entries(given: Any, shape: tuple[int, ...], what: str) -> Array:
    if given is None or isinstance(given, Parameter):
        return np.full(shape, None)
    if np.shape(entries := np.array(given, object)) != shape:
        raise WilksError(f"MultivariateNormal's {what} must have the shape {shape}, not {entries.shape}.")
    return entries


def cholesky(matrices: Array) -> Array:
    """The lower factor of each matrix in a stack; NaN for one that is not positive definite."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return np.array([cholesky(one) for one in matrices]) if matrices.ndim > 2 else np.full(matrices.shape, np.nan)
