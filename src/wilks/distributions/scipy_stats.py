"""SciPy's distributions."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.settings import overheard
from wilks.core.tape import applied
from wilks.distributions.base import Distribution
from wilks.distributions.parameter import Value
from wilks.distributions.sample import Sample
from wilks.distributions.scatter import NUMBERS, scattered, scores, sizes_in
from wilks.distributions.slots import CENTRE, REAL, WIDTH, Role, Slot
from wilks.distributions.stable import Tails
from wilks.errors import WilksError, unknown

_MOST_FITTED = 2000


class Scipy(Distribution):
    """A distribution of ``scipy.stats``, under SciPy's names for its parameters.

    ``wilks.fit`` takes ``stats.gumbel_r`` itself, with everything free, and a frozen one can be a fixed component.
    This class is for fixing only some, as in ``Scipy(stats.weibull_min, loc=0)``. A discrete one has ``loc=0``.
    """

    def __init__(self, family: Any, **values: Value) -> None:
        from scipy import stats

        self.family = family if isinstance(family, stats.rv_discrete) else getattr(family, "dist", family)
        if not isinstance(self.family, stats.rv_continuous | stats.rv_discrete):
            raise WilksError(f"Scipy takes a distribution such as scipy.stats.gumbel_r; got {family!r}.")
        self.discrete, self.name = isinstance(self.family, stats.rv_discrete), self.family.name
        layout, whole = self._layout()
        if self.family is not family:
            values = {"loc": 0, "scale": 1} | dict(zip(layout, family.args)) | family.kwds | values
        if self.discrete:
            values = {"loc": 0} | {name: value for name, value in values.items() if name != "scale"}
        for name in values:
            if name not in layout:
                raise unknown(f"parameter of {self.name} named", name, layout)
        self.own = {name: slot.holding(values.get(name), f"{self.name}'s {name}") for name, slot in layout.items()}
        for name in whole:
            if not isinstance(self.own[name].value, float):
                raise WilksError(f"{self.name}'s {name} is a whole number, so fix it: dist.Scipy(..., {name}=10).")

    def _layout(self) -> tuple[dict[str, Slot], list[str]]:
        family, whole = self.family, ["loc"] * self.discrete
        layout = dict.fromkeys((family.shapes or "").replace(",", " ").split(), REAL)
        # SciPy's own distributions state their shapes' ranges. For a user's subclass, NaN marks them instead.
        with contextlib.suppress(AttributeError, NotImplementedError):
            for shape in family._shape_info():
                low, high = shape.endpoints
                layout[shape.name] = Slot(float(low), float(high), closed=any(shape.inclusive))
                whole += [shape.name] * shape.integrality
        if self.discrete:
            return layout | {"loc": REAL}, whole
        with np.errstate(all="ignore"):
            lows, highs = family.support(*scattered(list(layout.values()), [None] * len(layout), NUMBERS, 30).T)
        valid = ~np.isnan(lows)
        edge, peak = np.all(lows == 0, where=valid), np.all(np.isinf(lows) & np.isinf(highs), where=valid)
        return layout | {"loc": Slot(role=Role.FIRST) if edge else CENTRE if peak else REAL, "scale": WIDTH}, whole

    def stable(self) -> bool:
        return False

    def form(self) -> tuple[Any, ...]:
        return *super().form(), self.family.name

    def _arguments(self) -> list[str]:
        return [self.name, *super()._arguments()]

    def _method(self, name: str, *arguments: Any) -> Any:
        """SciPy raises where some of its special functions overflow, or its searches fail."""
        try:
            return getattr(self.family, name)(*arguments)
        except (ArithmeticError, RuntimeError, ValueError):
            return np.full(np.broadcast(*arguments).shape, np.nan)

    def _log_density(self, x: Any, *v: Any) -> Array:
        return self._method("logpmf" if self.discrete else "logpdf", x, *v)

    def log_density(self, x: Any, *v: Any) -> Any:
        return applied(self._log_density, x, *v)

    def tails(self, x: Any, *v: Any) -> Tails:
        return self._method("logcdf", x, *v), self._method("logsf", x, *v)

    def inverse(self, log_p: Array, log_q: Array, *v: Any) -> Array:
        # Where SciPy has to search for a quantile, it cannot reach further out than this.
        p = np.exp(np.maximum(np.minimum(log_p, log_q), -36))
        return np.where(log_p < log_q, self._method("ppf", p, *v), self._method("isf", p, *v))

    def support(self, *v: Any) -> tuple[Any, Any]:
        loc, scale = (v[-1], 1.0) if self.discrete else v[-2:]
        widest = [loc + (end * scale if end else 0.0) for end in (self.family.a, self.family.b)]
        low, high = (np.where(np.isnan(end), outer, end) for end, outer in zip(self.family.support(*v), widest))
        return low, high

    def heaviness(self, *v: Any) -> Any:
        return min([*(1 + np.flatnonzero(~np.isfinite(self.family.stats(*v, moments="mvsk")))), np.inf])

    def draw(self, rng: np.random.Generator, n: int, *v: Any) -> Array:
        whole = [int(value) if self.discrete and value % 1 == 0 else value for value in v]
        return self.family.rvs(*whole, size=n, random_state=rng)

    def _candidates(self, sample: Sample, known: Sequence[Any]) -> Array:
        """Scattered shapes, each with a location and scale that match the quartiles and keep every value possible."""
        slots, batch = [slot.narrowed() for slot in self.own.values()], len(sample.weights)
        if self.discrete:
            pool = [*sizes_in(sample), float(sample.mean().mean()), float(1 / (1 + sample.mean().mean()))]
            return scattered(slots, known, pool, 200)[None].repeat(batch, 0)
        shapes = scattered(slots[:-2], known[:-2], NUMBERS, 24).T
        low, middle, high = (np.atleast_1d(self._method("ppf", p, *shapes)) for p in (0.25, 0.5, 0.75))
        (first, last), (median, half), x = self.family.support(*shapes), sample.quartiles(), sample.x
        needed = np.fmax((median - x[0]) / (middle - first), (x[-1] - median) / (last - middle))
        scale = np.fmax(2 * half / (high - low), 1.02 * needed) if known[-1] is None else known[-1]
        if (loc := known[-2]) is None:
            loc = np.fmin(np.fmax(median - scale * middle, x[-1] - scale * last), x[0] - scale * first - 1e-3 * half)
        elif known[-1] is None:
            scale = np.fmax(np.where(first >= 0, (median - loc) / middle, scale), 1.02 * (x[-1] - loc) / last)
        return np.stack(np.broadcast_arrays(*shapes, loc, scale, median)[:-1], -1)

    def guess(self, sample: Sample, *known: Any) -> Sequence[Any]:
        rows = []
        for weights, candidates in zip(sample.weights, self._candidates(sample, known)):
            logs = self._log_density(sample.x, *candidates.T[..., None])
            rows.append(candidates[(np.where(np.isfinite(logs), logs, -1e30) @ weights).argmax()])
        return list(np.array(rows).T[..., None])

    def starts(self, sample: Sample, known: Sequence[Any]) -> Array:
        few = sample if self.discrete else sample.thinned()
        candidates = self._candidates(few, known)[0]
        best = candidates[np.argsort(-scores(few, self._log_density(few.x, *candidates.T[..., None]))[0])[:3]]
        if self.discrete:
            return best
        x = sample.x
        if len(x) > _MOST_FITTED or np.ptp(sample.weights):
            x = np.r_[x[0], sample.quantiles(*np.linspace(0, 1, _MOST_FITTED // 2)[1:-1]).ravel(), x[-1]]
        keys = [*(f"f{k}" for k in range(len(known) - 2)), "floc", "fscale"]
        with contextlib.suppress(ArithmeticError, RuntimeError, ValueError), overheard():
            return np.vstack([best, self.family.fit(x, **{k: v for k, v in zip(keys, known) if v is not None})])
        return best
