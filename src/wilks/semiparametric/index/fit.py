"""Single-index and multi-index models."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.display.summary import Summary
from wilks.errors import Note, WilksError, listing, unknown, warn
from wilks.inference.analysis import Analysis
from wilks.inference.dispersion import f_tail
from wilks.inference.intervals import checked_level
from wilks.inference.joint import Test
from wilks.inference.sets import ConfidenceSet, End
from wilks.results import frames
from wilks.results.estimates import Plots
from wilks.results.least_squares import spread
from wilks.results.tabled import Heading, Spread, Tabled
from wilks.semiparametric.index.choice import CLEAR, MOST_DIMENSION, Validation, for_clusters, indices, is_shown
from wilks.semiparametric.index.entries import Entry, best_anchors, unit
from wilks.semiparametric.index.identification import further_direction, rivalled, undone_by_discrete, unshown
from wilks.semiparametric.index.ridge import complement
from wilks.semiparametric.index.sample import Sample, whole
from wilks.semiparametric.index.search import ladder
from wilks.semiparametric.index.uncertainty import Surface, linearised

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_PROMISE = "asymptotic, for the directions that predict best with a smooth link, given their number"


def index_model(
    formula: str,
    data: Any,
    dimension: int | None = 1,
    *,
    anchors: Sequence[str] | None = None,
    cluster: Any = None,
    seed: int | None = None,
) -> IndexFit:
    """Fit ``y = g(b'x) + noise`` for an unknown smooth link g, or the same with several directions b.

    Parameters
    ----------
    dimension
        The number of directions, up to 4. None chooses it by cross-validation.
    anchors
        With several directions, a column for each that has the entry 1 in it and 0 in the others.
    cluster
        The groups of rows that depend on each other.

    Examples
    --------
    >>> a, b = np.random.default_rng(0).normal(size=(2, 200))
    >>> index_model("y ~ a + b", {"a": a, "b": b, "y": (3 * a + 4 * b) ** 2}).params.round(4).tolist()
    [0.6, 0.8]

    References
    ----------
    Ichimura (1993), Journal of Econometrics 58, 71-120.
    """
    dimension = whole("dimension", dimension, MOST_DIMENSION)
    anchors = None if anchors is None else [anchors] if isinstance(anchors, str) else list(anchors)
    options: dict[str, Any] = {"dimension": dimension} if dimension != 1 else {}
    options |= {} if anchors is None else {"anchors": anchors}
    sample = Sample("index_model", formula, data, cluster, seed, **options)
    if anchors is not None:
        if dimension in (None, 1) or len(anchors) != dimension or len(set(map(str, anchors))) < len(anchors):
            raise WilksError("anchors= takes a different column for each direction, and needs dimension= of 2 or more.")
        if absent := [name for name in anchors if name not in sample.names]:
            raise unknown("column of the index named", absent[0], sample.names)
    return IndexFit(sample, dimension, anchors)


class IndexFit(Tabled):
    """Directions with intervals, and the link along them.

    One direction has length 1 and its largest entry positive. Of several, only the span is identified, so each has
    the entry 1 in its own anchor column and 0 in the others'. Their parameters are named as in ``index2.age``.
    """

    METHODS = ("auto", "jackknife", "wald")

    def __init__(self, sample: Sample, dimension: int | None, anchors: list[str] | None) -> None:
        self._sample, most = sample, sample.identified()
        if dimension and dimension > most:
            raise WilksError(f"{dimension} directions need as many continuous columns, not {most}. Lower dimension=.")
        self._errors, self._spreads = dict[int, float](), dict[str | None, Spread]()
        if chosen := dimension is None:
            validation = Validation(sample, indices)
            dimension = validation.chosen(min(most, MOST_DIMENSION), CLEAR, 1)
            self._errors = validation.errors(sample.scale)
        fits = list(itertools.islice(ladder(sample.z, sample.y), dimension or 1))
        self._fit, self._dimension = for_clusters(sample, fits[-1]), dimension or 0
        shown, rivalry = bool(dimension) and (chosen or is_shown(sample, fits)), None
        if shown and dimension == 1:
            self._fit, rivalry = rivalled(sample, self._fit)
        self._normalise(anchors)
        obstacle = self._obstacle(shown) or rivalry
        self._identified = obstacle is None
        notes, k = (*sample.notes, *([obstacle] if obstacle else self._cautions(chosen))), len(fits)
        names = sample.names if k == 1 else [f"index{a + 1}.{name}" for a in range(k) for name in sample.names]
        values = self._entries.ravel() if dimension else np.full(len(names), np.nan)
        super().__init__(dict(zip(names, values)), self._headed(chosen, notes), sample.arguments)

    def _headed(self, chosen: bool, notes: tuple[Note, ...]) -> Heading:
        sample, k, dimension, sampling = self._sample, len(self._entries), self._dimension, self._sample.rows.sampling
        explained = 1 - float(np.mean(self._fit.residuals**2)) if dimension else 0.0
        statistics = {"r_squared": explained, "dimension": self._dimension}
        remark = [f"Dimension {dimension}, chosen by cross-validation"] * chosen
        remark += [f"Anchored on {listing(self.anchors)}"] * (k > 1)
        return Heading(
            f"{'Single' if k == 1 else 'Multi'}-index model: {sample.text}", sample.n, sample.rows.dropped,
            None if sampling.cluster is None else sampling.units, self._fit.converged or not self._identified,
            statistics, ". ".join(remark), notes,
        )  # fmt: skip

    def _normalise(self, anchors: list[str] | None) -> None:
        """Find the entries, the matrix that takes the fitted directions to them, and how they move with a tilt."""
        sample, directions = self._sample, self._fit.ridge.directions
        raw, others = directions @ sample.whitener, complement(directions) @ sample.whitener
        if len(raw) == 1:
            self._anchors: list[int] = []
            self._entries, largest = unit(raw), np.abs(raw).argmax()
            self._mix = self._entries[:, [largest]] / raw[:, [largest]]
        else:
            self._anchors = list(map(sample.names.index, anchors)) if anchors else best_anchors(raw * sample.sd)
            self._mix = np.linalg.inv(raw[:, self._anchors])
            self._entries = self._mix @ raw
            self._entries[:, self._anchors] = np.eye(len(raw))
            others = others - others[:, self._anchors] @ self._entries
        self._tilts = np.kron(self._mix, others.T)

    def _obstacle(self, shown: bool) -> Note | None:
        """Why the entries are not identified, if they are not."""
        sample, k = self._sample, len(self._entries)
        if not shown:
            return unshown(sample, k)
        if k > 1 or not sample.discrete:
            return None
        se = np.sqrt(spread(self._analysis, None).covariance.diagonal())
        return undone_by_discrete(sample, self._indices(sample.z)[0], self._entries[0], se)

    def _cautions(self, chosen: bool) -> list[Note]:
        k, notes = self._dimension, []
        if chosen and k == min(MOST_DIMENSION, self._sample.identified()) < len(self._sample.names):
            text = f"The chosen dimension, {k}, is the most that can be fitted here, and the true one may be higher."
            notes.append(Note("dimension_limit", text, k > 1))
        if k == 1 and (further := further_direction(self._sample, self._fit)):
            notes.append(further)
        if not self._fit.converged:
            text = "The search for the directions did not settle, so do not rely on them. Try fewer columns."
            notes.append(Note("not_converged", text))
        return notes

    @property
    def dimension(self) -> int:
        """The number of directions. It is 0 if it was chosen, and no dependence was found."""
        return self._dimension

    @property
    def anchors(self) -> tuple[str, ...]:
        """With several directions, the column that has the entry 1 in each."""
        return tuple(self._sample.names[j] for j in self._anchors)

    @property
    def directions(self) -> pd.DataFrame:
        """Orthonormal columns that span the directions, in the units of the data."""
        axes = unit(np.linalg.qr(self._entries.T)[0].T) if self._anchors else self._entries.copy()
        return frames.frame(dict(zip(self._index_names(), axes)), frames.by_name(self._sample.names))

    @property
    def projection(self) -> pd.DataFrame:
        """The orthogonal projection on their span, which no choice of basis changes."""
        return self.directions @ self.directions.T

    @property
    def cv_errors(self) -> pd.Series:
        """The held-out root mean squared error of each dimension that was tried. It is empty if one was given."""
        errors = self._errors
        return frames.series(np.array([*errors.values()]), [*errors], "cv_error").rename_axis("dimension")

    def index(self, new: Any = None) -> pd.DataFrame:
        """Each row's sum of entries times columns, for each direction."""
        points = self._sample.at(new)
        warn(points.notes)
        return points.frame(self._index_names(), self._indices(points.z)[: self._dimension])

    def predict(self, new: Any = None, interval: str | None = None, level: float = 0.95) -> pd.DataFrame:
        """The mean response in the column estimate, and with ``interval="mean"`` its lower and upper ends."""
        if interval not in (None, "mean"):
            raise WilksError(f"interval= takes 'mean' or None; got {interval!r}. For a new row's, see wilks.learn.")
        sample, alpha = self._sample, checked_level(level)
        if interval and not self._dimension:
            raise WilksError("No dependence was found, so the prediction is the mean. For its interval, fit 'y ~ 1'.")
        points = sample.at(new)
        warn(sample.beyond(points, self._fit.ridge.directions[: self._dimension]))
        mean = sample.level + sample.scale * bool(self._dimension) * self._fit.ridge(points.z) + points.offset
        if interval is None:
            return points.frame(["estimate"], [mean])
        arm = self._arm(points.z, alpha)
        return points.frame(["estimate", "lower", "upper"], [mean, mean - arm, mean + arm])

    def residuals(self) -> pd.Series:
        """The response less its fitted mean."""
        sample = self._sample
        left = sample.scale * sample.restored(self._fit.residuals if self._dimension else sample.y)
        return frames.series(left, frames.by_row(sample.rows.sampling), "response")

    def plot(self, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """The link: a curve through the data, a map for two directions, or for more a slice along each."""
        from wilks.semiparametric.index.plots import link

        checked_level(level)
        return link(self, level, ax)

    def _index_names(self) -> list[str]:
        return [f"index{a + 1}" for a in range(self._dimension)]

    def _indices(self, z: Array) -> Array:
        return self._mix @ self._fit.ridge.directions @ z + (self._entries @ self._sample.centre)[:, None]

    def _arm(self, z: Array, alpha: float) -> Array:
        return -special.stdtrit(self._surface.df, alpha / 2) * self._sample.scale * self._surface.se(z)

    @functools.cached_property
    def _surface(self) -> Surface:
        return Surface(self._sample, self._fit)

    @functools.cached_property
    def _analysis(self) -> Analysis:
        return linearised(self._sample, self._fit, self._tilts)

    def _raw(self, method: str, cov: str | None) -> Spread:
        """The spread of the entries, before a single direction is brought back to length 1."""
        count, cov = self._entries.size, cov or ("model" if method == "wald" else None)
        if not self._identified or not self._tilts.size:
            free = np.array([not self._is_fixed(k) for k in range(count)])
            covariance = np.where(np.outer(free, free), np.nan, 0.0)
            covariance[free, free] = np.inf
            return Spread(covariance, np.full(count, np.inf), "unidentified", "exact, since it excludes no value")
        equal = ", with equal noise" * (str(cov).lower() in ("model", "observed"))
        if cov not in self._spreads:
            self._spreads[cov] = spread(self._analysis, cov)._replace(guarantee=_PROMISE + equal)
        return self._spreads[cov]

    def _spread(self, method: str, cov: str | None) -> Spread:
        found = self._raw(method, cov)
        if self._anchors or not self._identified:
            return found
        tangent = np.eye(self._entries.size) - self._entries.T @ self._entries
        return found._replace(covariance=tangent @ found.covariance @ tangent)

    def _is_fixed(self, k: int) -> bool:
        return k % len(self._sample.names) in self._anchors

    def _set(self, k: int, alpha: float, method: str, cov: str | None) -> ConfidenceSet:
        usual = super()._set(k, alpha, method, cov)
        if self._is_fixed(k):
            point = ((usual.estimate, usual.estimate),)
            return ConfidenceSet(usual.name, usual.estimate, point, (End.FOUND,) * 2, 1 - alpha, "fixed", "exact")
        if self._anchors:
            return usual
        ends = (-1.0, 1.0)
        if self._identified:
            ends = Entry(self._entries[0], self._raw(method, cov).covariance, k).ends(
                -special.stdtrit(usual.df, alpha / 2)
            )
        lower, upper = (End.AT_BOUND if abs(end) == 1 else End.FOUND for end in ends)
        return replace(usual, pieces=(ends,), ends=(lower, upper))

    def _test(self, places: list[int], values: Array, method: str, cov: str | None) -> Test:
        usual = super()._test(places, values, method, cov)
        if self._anchors or not self._identified or (len(places) > 1 and values.any()):
            return usual
        covariance, q, df = self._raw(method, cov).covariance, len(places), usual.df[1]
        if q == 1:
            f = Entry(self._entries[0], covariance, places[0]).statistic(values[0]) ** 2
        elif q < len(covariance):
            gaps = self._values[places]
            f = float(gaps @ np.linalg.solve(covariance[np.ix_(places, places)], gaps)) / q
        else:
            raise WilksError("A direction has length 1, so its entries cannot all be 0. Leave one out of the test.")
        return replace(usual, statistic=f * (q if np.isinf(df) else 1), p_value=float(f_tail(np.array(f), q, df)))

    def _plots(self, summary: Summary, method: str) -> Plots:
        return {"The link.": lambda ax: self.plot(level=summary.level, ax=ax), **super()._plots(summary, method)}

    def _further(self, summary: Summary) -> list[Any]:
        from wilks.display.grid import Grid

        return [Grid(self.cv_errors.to_frame(), "Held-out error of each dimension")] if self._errors else []
